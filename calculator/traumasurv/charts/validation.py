"""The charts of a validation and of a model card."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyqtgraph as pg

from traumasurv.charts.base import DASHED, DOTTED, Chart, Theme
from traumasurv.charts.calibration import (
    add_calibration_curve,
    add_error_bars,
    build_calibration_axes,
    build_calibration_chart,
)
from traumasurv.charts.roc import build_roc_chart
from traumasurv.evaluation.subgroups import ALL_PATIENTS
from traumasurv.evaluation.validation.analysis import InjuryCountCalibration, Validation
from traumasurv.evaluation.validation.performance import DecisionCurve
from traumasurv.model.survival import SurvivalModel

_MAX_PLOTTED_TRACES = 8


def build_validation_charts(validation: Validation, theme: Theme) -> dict[str, Chart]:
    """Build every chart that `validation` has data for, keyed by the name that the report uses."""
    paired = validation.against_triss
    curves = {"Model": validation.groups[ALL_PATIENTS].calibration}
    if paired:
        curves = {"Model": paired.model.calibration, "TRISS": paired.triss.calibration}
    group_curves = {name: group.calibration for name, group in validation.groups.items()}
    subset_curves = {name: curve for name, curve in group_curves.items() if name != ALL_PATIENTS}
    charts = {"roc": build_roc_chart(theme, validation.ranking.together)} if validation.ranking else {}
    charts["calibration"] = build_calibration_chart(theme, curves)
    if paired or subset_curves:
        charts["records"] = build_calibration_chart(
            theme, subset_curves or group_curves, "Calibration by kind of record"
        )
    charts["decision"] = build_decision_chart(theme, validation.decision_curve)
    if validation.by_injuries:
        charts["injuries"] = build_injury_count_chart(theme, validation.by_injuries)
    charts["importance"] = build_importance_chart(theme, validation.importance, validation.labels)
    charts["traces"] = build_trace_chart(theme, validation.cards[0].log_likelihood)
    return charts


def build_decision_chart(theme: Theme, curve: DecisionCurve) -> Chart:
    """Plot the net benefit in `curve` against the risk threshold."""
    x_label = "Risk of death at which one acts"
    chart = Chart(theme, title="Decision curve", x_label=x_label, y_label="Net benefit", percent_axes="x")
    chart.add_legend((-6, 6))
    chart.add_line(curve.risks, curve.model, theme.accent, name="Model")
    if curve.triss is not None:
        chart.add_line(curve.risks, curve.triss, theme.triss, name="TRISS", style=DASHED)
    chart.add_line(curve.risks, curve.everyone, theme.muted, name="Act on all", width=1, style=DOTTED)
    chart.add_line(curve.risks, 0 * curve.risks, theme.muted, name="Act on none", width=1)
    y_max = max(curve.model.max(), curve.everyone.max(), 0.01)
    chart.plotItem.setRange(xRange=(0, curve.risks[-1]), yRange=(-0.1 * y_max, 1.05 * y_max), padding=0)
    return chart


def build_injury_count_chart(theme: Theme, calibration: InjuryCountCalibration) -> Chart:
    """Plot the observed and predicted survival in `calibration` against the number of injuries."""
    title, x_label = f"Survival by number of {calibration.counted}", f"Number of {calibration.counted}"
    chart = Chart(theme, title=title, x_label=x_label, y_label="Survival", percent_axes="y")
    chart.add_legend((10, -6))
    counts, model = calibration.counts, calibration.model
    add_error_bars(chart, counts, model.low, model.high, theme.text)
    chart.add_points(counts, model.observed, theme.text, name="Observed", size=6)
    chart.add_line(counts, model.predicted, theme.accent, name="Model")
    if calibration.triss:
        chart.add_line(counts, calibration.triss.predicted, theme.triss, name="TRISS", style=DASHED)
    chart.add_points(counts[:1], [1], theme.surface, size=0)  # so that the axis reaches 100%
    step = 1 if np.ptp(counts) < 10 else 2
    chart.plotItem.getAxis("bottom").setTickSpacing(levels=[(step, 0)])
    return chart


def build_importance_chart(theme: Theme, importance: Mapping[str, float], labels: Mapping[str, str]) -> Chart:
    """Plot one bar per fraction in `importance`. It and `labels` are keyed by input name."""
    chart = Chart(
        theme, title="Importance of each test", x_label="Share of the effect on survival", percent_axes="x"
    )
    positions, widths = [-y for y in range(len(importance))], list(importance.values())
    chart.add_item(
        pg.BarGraphItem(x0=0, y=positions, height=0.68, width=widths, brush=theme.accent, pen=pg.mkPen(None))
    )
    for y, fraction in zip(positions, widths, strict=True):
        chart.add_text(f"{fraction:.1%}", fraction, y, theme.muted)
    chart.plotItem.showGrid(y=False)
    chart.set_rows((labels[name] for name in importance), (0, 1.25 * max(*widths, 0.01)))
    return chart


def build_trace_chart(theme: Theme, traces: Sequence[Sequence[float]]) -> Chart:
    """Plot the first log-likelihood `traces`, one per chain. The y range ignores the first 10% of each."""
    plotted = traces[:_MAX_PLOTTED_TRACES]
    title = "Technical details: how the fit settled"
    chart = Chart(theme, title=title, x_label="Share of the run", y_label="Log-likelihood", percent_axes="x")
    for index, trace in enumerate(plotted):
        color = theme.series[index % len(theme.series)]
        chart.add_line(np.linspace(0, 1, len(trace)), np.array(trace), color, width=1)
    if later_values := [value for trace in plotted for value in trace[len(trace) // 10 :]]:
        chart.plotItem.setYRange(min(later_values) - 0.5 * np.ptp(later_values), max(later_values))
    return chart


def build_card_charts(model: SurvivalModel, theme: Theme) -> list[Chart]:
    """Build the importance chart of `model`, then its calibration and traces if its card has them."""
    importance = dict(sorted(model.compute_importance().items(), key=lambda item: -item[1]))
    labels = {name: model_input.label for name, model_input in model.inputs.items()}
    charts = [build_importance_chart(theme, importance, labels)]
    if model.card.calibration:
        charts.append(_build_card_calibration(theme, model.card.calibration))
    if model.card.log_likelihood:
        charts.append(build_trace_chart(theme, model.card.log_likelihood))
    return charts


def _build_card_calibration(theme: Theme, pairs: list[list[float]]) -> Chart:
    predicted, observed = np.transpose(pairs)
    chart = build_calibration_axes(theme, "Cross-validated calibration", np.array(pairs))
    add_calibration_curve(chart, predicted, observed, theme.accent)
    return chart
