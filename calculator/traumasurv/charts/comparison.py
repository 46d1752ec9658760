"""The charts of a comparison of methods."""

from collections.abc import Mapping

import numpy as np
import pyqtgraph as pg

from traumasurv.charts.base import DASHED, SOLID, Chart, Theme, apply_opacity, create_pen
from traumasurv.charts.roc import build_roc_chart
from traumasurv.clinical.screening import FIELDS
from traumasurv.evaluation.comparison.analysis import Comparison
from traumasurv.evaluation.comparison.interactions import MAX_INTERACTION_DEPTH, InteractionDepths
from traumasurv.evaluation.statistics.calibration import CalibrationCurve

MAX_HEATMAP_VARIABLES = 10


def build_comparison_charts(comparison: Comparison, theme: Theme) -> dict[str, Chart]:
    """Build the charts of `comparison`, keyed by chart name. A heatmap's key is its method's name."""
    curves = {name: method.calibration for name, method in comparison.standings.methods.items()}
    charts = {"calibration": build_calibration_error_chart(theme, curves)}
    if comparison.ranking:
        charts["roc"] = build_roc_chart(theme, comparison.ranking.together)
    charts["importance"] = build_method_importance_chart(theme, comparison.importance)
    for name, interactions in comparison.interactions.items():
        charts[name] = build_interaction_heatmap(theme, name, interactions)
    return charts


def build_calibration_error_chart(theme: Theme, curves: Mapping[str, CalibrationCurve]) -> Chart:
    """Plot observed minus predicted survival by decile for `curves`, the first with the thickest line.

    On a standard calibration chart, this many curves would overlap in one corner.
    """
    chart = Chart(
        theme,
        title="Calibration",
        x_label="Tenth of the patients, from the lowest predicted survival to the highest",
        y_label="Observed less predicted survival",
        percent_axes="y",
    )
    chart.add_reference_line(0)
    chart.add_legend((-1, 1))
    for index, (name, curve) in enumerate(curves.items()):
        decile = 0.5 + 10 * (curve.patients.cumsum() - curve.patients / 2) / curve.patients.sum()
        cycle, color_index = divmod(index, len(theme.series))
        width, style = 1.5 if index else 3, DASHED if cycle else SOLID
        error = curve.observed - curve.predicted
        chart.add_line(decile, error, theme.series[color_index], name=name, width=width, style=style)
    chart.plotItem.getAxis("bottom").setTicks([[(decile, str(decile)) for decile in range(1, 11)]])
    chart.plotItem.setXRange(0.6, 13.6, padding=0)  # leave space for the legend on the right
    return chart


def build_method_importance_chart(theme: Theme, importance: Mapping[str, Mapping[str, float]]) -> Chart:
    """Plot `importance[method][input_name]` as one group of bars per input, sorted by the first method."""
    reference = next(iter(importance.values()))
    names = sorted(reference, key=lambda name: -reference[name])
    positions, height = -np.arange(len(names)), 0.78 / len(importance)
    chart = Chart(theme, x_label="Share of importance", percent_axes="x")
    chart.add_legend((-10, -10))
    for index, (method, fractions) in enumerate(importance.items()):
        bars = {"y0": positions + 0.39 - (index + 1) * height, "width": [fractions[name] for name in names]}
        color = theme.series[index]
        chart.add_item(pg.BarGraphItem(x0=0, height=height, brush=color, pen=pg.mkPen(None), **bars))
        chart.add_points([], [], color, name=method, symbol="s", size=9)
    chart.plotItem.showGrid(x=True, y=False)
    max_fraction = max(max(fractions.values()) for fractions in importance.values())
    chart.set_rows((FIELDS[name].label for name in names), (0, 1.05 * max_fraction or 1))
    return chart


def build_interaction_heatmap(theme: Theme, title: str, interactions: InteractionDepths) -> Chart:
    """Plot the pairwise minimal depths of the most interacting variables in `interactions`.

    A smaller depth has a stronger color.
    """
    closeness = MAX_INTERACTION_DEPTH - interactions.depth
    indices = np.argsort(-closeness.sum(axis=0), kind="stable")[:MAX_HEATMAP_VARIABLES]
    rows, columns = np.tril_indices(len(indices), -1)
    cells = closeness[indices[rows], indices[columns]]
    strengths = cells / (cells.max() or 1)
    chart = Chart(theme, title=title)
    brushes = [apply_opacity(theme.accent, 0.04 + 0.96 * strength) for strength in strengths]
    chart.add_item(
        pg.BarGraphItem(x=columns, y=-rows, width=1, height=1, brushes=brushes, pen=create_pen(theme.surface))
    )
    for row, column, cell, strength in zip(rows.tolist(), columns.tolist(), cells, strengths, strict=True):
        color = theme.surface if strength > 0.66 else theme.text
        chart.add_text(f"{MAX_INTERACTION_DEPTH - cell:.3f}", column, -row, color, anchor=(0.5, 0.5))
    for index, variable in enumerate(indices[:-1]):
        chart.add_text(interactions.names[variable], index - 0.5, -index, theme.muted)
    chart.set_row_labels({-row: interactions.names[indices[row]] for row in rows.tolist()})
    chart.plotItem.hideAxis("bottom")
    chart.plotItem.showGrid(y=False)
    chart.plotItem.setRange(xRange=(-0.5, len(indices) - 0.9), yRange=(0.5 - len(indices), 0.5), padding=0)
    return chart
