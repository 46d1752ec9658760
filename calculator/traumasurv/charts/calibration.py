"""Calibration charts: observed against predicted survival, on smoothed logit axes."""

from collections.abc import Mapping

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike

from bayestrees.types import Array
from traumasurv.charts.base import MARKER_SYMBOLS, Chart, Theme, apply_opacity
from traumasurv.evaluation.statistics.calibration import CalibrationCurve

_MAX_CURVES_WITH_INTERVALS = 2
_CALIBRATION_TICKS = (1, 0, 0.5, 0.95, 0.8, 0.99, 0.2, 0.05, 0.01, 0.9, 0.98, 0.1, 0.7, 0.3)  # by priority
_MIN_TICK_SPACING = 0.105  # as a fraction of the axis length
_LOGIT_SMOOTHING = 0.004  # keeps 0% and 100% on the chart
_MIN_BIN_VARIANCE = 2.5  # of a bin's death count: about three expected deaths or survivors
_MIN_BIN_SPACING = 0.6  # between adjacent bins, in smoothed logits


def build_calibration_chart(
    theme: Theme, curves: Mapping[str, CalibrationCurve], title: str = "Calibration"
) -> Chart:
    """Plot `curves`, keyed by legend name. A curve named "TRISS" has the TRISS color.

    Intervals are omitted if there are more than `_MAX_CURVES_WITH_INTERVALS` curves.
    """
    merged = {name: merge_sparse_bins(curve) for name, curve in curves.items()}
    show_intervals = len(curves) <= _MAX_CURVES_WITH_INTERVALS
    plotted_values = [
        (curve.predicted, curve.observed, *((curve.low, curve.high) if show_intervals else ()))
        for curve in merged.values()
    ]
    chart = build_calibration_axes(theme, title, np.concatenate(plotted_values, axis=1))
    chart.add_legend((6, 2))
    for index, (name, curve) in enumerate(merged.items()):
        color = theme.triss if name == "TRISS" else theme.series[index % len(theme.series)]
        if show_intervals:
            x, low, high = map(to_smoothed_logit, (curve.predicted, curve.low, curve.high))
            add_error_bars(chart, x, low, high, color)
        add_calibration_curve(chart, curve.predicted, curve.observed, color, name, index)
    return chart


def build_calibration_axes(theme: Theme, title: str, probabilities: Array) -> Chart:
    """Create a chart whose axes run from the minimum of `probabilities` (any shape), at most 90%, to 100%."""
    chart = Chart(
        theme, title=title, x_label="Predicted survival (log odds scale)", y_label="Observed survival"
    )
    chart.add_reference_line((0, 0), 45)
    low, high = float(to_smoothed_logit(min(probabilities.min(), 0.9))), float(to_smoothed_logit(1))
    ticks: dict[float, str] = {}
    min_spacing = _MIN_TICK_SPACING * (high - low)
    for tick in _CALIBRATION_TICKS:
        position = float(to_smoothed_logit(tick))
        if position >= low and all(abs(position - other) > min_spacing for other in ticks):
            ticks[position] = f"{tick:.0%}"
    for side in ("bottom", "left"):
        chart.plotItem.getAxis(side).setTicks([list(ticks.items())])
    chart.plotItem.setRange(xRange=(low, high), yRange=(low, high), padding=0.04)
    return chart


def add_calibration_curve(
    chart: Chart, predicted: Array, observed: Array, color: str, name: str | None = None, index: int = 0
) -> None:
    """Plot the `observed` against the `predicted` probabilities, both of shape (bin_count,).

    `index` selects the marker symbol. Odd indices have hollow markers, for reading without color.
    """
    x, y = to_smoothed_logit(predicted), to_smoothed_logit(observed)
    chart.add_line(x, y, color, width=1)
    pen, brush = chart.create_scaled_pen(color, 1.2), chart.theme.surface if index % 2 else color
    symbol = MARKER_SYMBOLS[index % len(MARKER_SYMBOLS)]
    chart.add_item(pg.ScatterPlotItem(x, y, name=name, symbol=symbol, size=6, pen=pen, brush=brush))


def add_error_bars(chart: Chart, x: Array, low: Array, high: Array, color: str) -> None:
    """Add a vertical bar from `low` to `high` at each `x`, all of shape (n,)."""
    y = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    chart.add_line(np.repeat(x, 3), y, apply_opacity(color, 0.55), width=1)


def to_smoothed_logit(probability: ArrayLike) -> Array:
    """Return the elementwise log odds of `probability` as float64, smoothed to be finite at 0 and 1."""
    probability = np.asarray(probability, float)
    return np.asarray(np.log((probability + _LOGIT_SMOOTHING) / (1 - probability + _LOGIT_SMOOTHING)))


def merge_sparse_bins(curve: CalibrationCurve) -> CalibrationCurve:
    """Merge adjacent bins of `curve` until each reaches `_MIN_BIN_VARIANCE` and `_MIN_BIN_SPACING`.

    The bin boundaries depend on the predictions only, not on the observed outcomes.
    """
    logits = to_smoothed_logit(curve.predicted)
    variance = curve.patients * curve.predicted * (1 - curve.predicted)
    starts = [0]
    for index in range(1, len(logits)):
        is_large_enough = min(variance[starts[-1] : index].sum(), variance[index:].sum()) >= _MIN_BIN_VARIANCE
        if is_large_enough and logits[index] - logits[starts[-1]] >= _MIN_BIN_SPACING:
            starts.append(index)
    return curve.merge_groups(starts)
