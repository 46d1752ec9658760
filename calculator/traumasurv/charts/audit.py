"""The charts of an audit."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np

from bayestrees.types import Array
from traumasurv.charts.base import DASHED, Chart, Theme
from traumasurv.charts.calibration import build_calibration_chart
from traumasurv.evaluation.audit.analysis import Audit
from traumasurv.evaluation.audit.funnel import Funnel
from traumasurv.evaluation.audit.trend import CusumCurve, VladCurve
from traumasurv.evaluation.statistics.observed_expected import ObservedExpected

_RATIO_AXIS_LABEL = "Deaths / expected"
_MAX_FUNNEL_LABELS = 20  # with more units, only outliers are labeled
_MAX_PERIOD_TICKS = 12
_DATE_TICK_QUANTILES = (np.arange(3) + 0.5) / 3


def build_audit_charts(audit: Audit, theme: Theme) -> dict[str, Chart]:
    """Build every chart that `audit` has data for, keyed by the name that the report uses."""
    return {name: build_chart(theme) for name, build_chart in get_audit_chart_builders(audit).items()}


def get_audit_chart_builders(audit: Audit) -> dict[str, Callable[[Theme], Chart]]:
    """Return a builder for each chart that `audit` has data for, keyed by the name that the report uses."""
    curves = {"Model": audit.calibration} if audit.card else {}
    curves |= {"TRISS": audit.triss_calibration} if audit.triss_calibration else {}
    builders: dict[str, Callable[[Theme], Chart]] = {
        "vlad": partial(build_vlad_chart, vlad=audit.vlad, name="Model" if audit.card else "TRISS"),
        "calibration": partial(build_calibration_chart, curves=curves),
    }
    if audit.subgroups:
        builders["subgroups"] = partial(build_subgroup_chart, groups=audit.subgroups)
    if len((earlier := audit.earlier_periods) | audit.periods) > 1:
        builders["periods"] = partial(build_period_chart, earlier=earlier, audited=audit.periods)
    if audit.cusum:
        builders["cusum"] = partial(build_cusum_chart, cusum=audit.cusum)
    if audit.funnel:
        builders["funnel"] = partial(build_funnel_chart, funnel=audit.funnel)
    return builders


def build_subgroup_chart(theme: Theme, groups: Mapping[str, ObservedExpected]) -> Chart:
    """Plot the observed/expected death ratio and its interval for each of `groups`, one per row."""
    chart = Chart(theme, x_label=f"{_RATIO_AXIS_LABEL}, with its interval")
    results = list(groups.values())
    positions, x_max = -np.arange(len(groups)), _compute_ratio_axis_max(results)
    chart.plotItem.showGrid(x=True, y=False)
    chart.add_reference_line(1, 90)
    y, x = _build_interval_segments(results, positions)
    chart.add_line(x, y, theme.muted, width=1.2)
    _add_ratio_markers(chart, results, np.array([group.ratio for group in results]), positions)
    chart.set_rows(groups, (-0.02 * x_max, x_max))
    return chart


def build_period_chart(
    theme: Theme, earlier: Mapping[str, ObservedExpected], audited: Mapping[str, ObservedExpected]
) -> Chart:
    """Plot the observed/expected death ratio of the `audited` periods, after the `earlier` ones in gray."""
    chart = Chart(theme, title="Deaths against those expected (1 is as expected)", y_label=_RATIO_AXIS_LABEL)
    names, groups = [*earlier, *audited], [*earlier.values(), *audited.values()]
    positions, ratios = np.arange(len(groups)), np.array([group.ratio for group in groups])
    y_max, start = _compute_ratio_axis_max(groups), len(earlier)
    chart.add_reference_line(1)
    chart.add_line(*_build_interval_segments(groups, positions), theme.border, width=2)
    chart.add_line(positions, ratios, theme.muted, width=1)
    chart.add_points(positions[:start], ratios[:start], theme.muted, size=6)
    _add_ratio_markers(chart, groups[start:], positions[start:], ratios[start:])
    ticks = list(zip(positions.tolist(), names, strict=True))[:: math.ceil(len(names) / _MAX_PERIOD_TICKS)]
    chart.plotItem.getAxis("bottom").setTicks([ticks])
    chart.plotItem.setRange(xRange=(-0.5, len(groups) - 0.5), yRange=(-0.04 * y_max, y_max), padding=0)
    return chart


def build_cusum_chart(theme: Theme, cusum: CusumCurve) -> Chart:
    """Plot `cusum` and its alarm limit by arrival date."""
    chart = Chart(theme, title="CUSUM", x_label="Day of arrival", y_label="Evidence of a rise")
    days = np.array([day.toordinal() for day in cusum.dates])
    chart.add_reference_line(cusum.limit)
    chart.add_text("Limit", days[0], cusum.limit, theme.muted, anchor=(0, 1))
    chart.add_line(days, cusum.values, theme.accent, width=1.4)
    tick_days = set(np.quantile([days[0], days[-1]], _DATE_TICK_QUANTILES).astype(int).tolist())
    chart.plotItem.getAxis("bottom").setTicks([[(day, str(date.fromordinal(day))) for day in tick_days]])
    chart.plotItem.setYRange(0, 1.15 * max(cusum.limit, cusum.values.max(), 1))
    return chart


def build_vlad_chart(theme: Theme, vlad: VladCurve, name: str) -> Chart:
    """Plot the variable life-adjusted display `vlad`. `name` is the legend entry of its main curve."""
    x_label = "Patients in order of arrival" if vlad.dates else "Patients in row order"
    chart = Chart(theme, title="Running total (VLAD)", x_label=x_label, y_label="Survivors above expected")
    chart.add_reference_line(0)
    final_values = [curve[-1] for curve in (vlad.model, vlad.triss) if curve is not None]
    chart.add_legend((10, -6) if sum(final_values) < 0 else (10, 6))
    chart.add_band(vlad.patients, vlad.low, vlad.high, theme.accent)
    chart.add_line(vlad.patients, vlad.model, theme.accent, name=name, width=1.6)
    if vlad.triss is not None:
        chart.add_line(vlad.patients, vlad.triss, theme.triss, name="TRISS", width=1)
    if vlad.dates:
        indices = (_DATE_TICK_QUANTILES * len(vlad.dates)).astype(int)
        ticks = {str(vlad.dates[index] or "no date"): vlad.patients[index] for index in indices}
        chart.plotItem.getAxis("bottom").setTicks([[(x, day) for day, x in ticks.items()]])
    return chart


def build_funnel_chart(theme: Theme, funnel: Funnel) -> Chart:
    """Plot the units of `funnel`. The limits lie half a death outside each unit's expected range."""
    chart = Chart(theme, title="Funnel plot", x_label="Expected deaths", y_label=_RATIO_AXIS_LABEL)
    units = sorted(funnel.units.values(), key=lambda unit: unit.expected)
    expected, ratios, shrunk_ratios = np.array(
        [(unit.expected, unit.ratio, unit.shrunk_ratio) for unit in units]
    ).T
    low, high = np.array([(unit.fewest - 0.5, unit.most + 0.5) for unit in units]).T / expected
    x_max, y_max = 1.15 * expected.max(), 1.3 * max(np.median(high), ratios.max())
    chart.add_reference_line(1)
    chart.add_legend((-6, 2)).setColumnCount(4)
    for limits, name in ((high, "Limits"), (low.clip(min=0), None)):
        chart.add_line(expected, limits, theme.muted, name=name, width=1, style=DASHED)
        chart.add_points(expected, limits, theme.muted, symbol="+", size=6)
    chart.add_points(expected, shrunk_ratios, theme.series[1], name="Shrunk", symbol="s", size=5)
    _add_ratio_markers(chart, units, expected, ratios)
    _add_unit_labels(chart, funnel, x_max, y_max)
    chart.plotItem.setRange(xRange=(0, x_max), yRange=(-0.03 * y_max, y_max), padding=0)
    return chart


def _compute_ratio_axis_max(groups: Sequence[ObservedExpected]) -> float:
    """Return an axis maximum that covers every ratio in `groups`, but may clip the widest intervals."""
    max_ratio = 1.15 * max(group.ratio for group in groups)
    return max(max_ratio, float(np.clip(1.05 * max(group.ratio_high for group in groups), 1.5, 4)))


def _build_interval_segments(groups: Sequence[ObservedExpected], positions: Array) -> tuple[Array, Array]:
    """Return positions and ratios, shape (3 * len(groups),), of all intervals as a NaN-separated line."""
    ratios = np.ravel([(group.ratio_low, group.ratio_high, np.nan) for group in groups])
    return np.repeat(positions, 3), ratios


def _add_ratio_markers(chart: Chart, groups: Sequence[ObservedExpected], x: Array, y: Array) -> None:
    theme = chart.theme
    outside, within = np.array([(bool(group.outside), group.is_in_range) for group in groups]).T
    for mask, color, name, symbol, size in (
        (within, theme.accent, "Within range", "o", 8),
        (outside, theme.died, "Outside", "d", 12),
        (~within & ~outside, theme.muted, "Unconfirmed", "x", 9),
    ):
        if mask.any():
            chart.add_points(x[mask], y[mask], color, name=name, symbol=symbol, size=size)


def _add_unit_labels(chart: Chart, funnel: Funnel, x_max: float, y_max: float) -> None:
    """Label the units, outliers first: above the point, else below it, else not at all if both overlap."""
    labels = funnel.labels
    width = 0.015 * max(map(len, labels.values()))
    occupied: list[tuple[float, float]] = []
    for name, unit in sorted(funnel.units.items(), key=lambda item: (item[1].is_in_range, -item[1].expected)):
        x = unit.expected / x_max
        for offset in (0.04, -0.04) if len(labels) <= _MAX_FUNNEL_LABELS or not unit.is_in_range else ():
            y = unit.ratio / y_max + offset
            if all(abs(x - other_x) > width or abs(y - other_y) > 0.05 for other_x, other_y in occupied):
                chart.add_text(labels[name], unit.expected, y * y_max, anchor=(0 if x < width else 0.5, 0.5))
                occupied.append((x, y))
                break
