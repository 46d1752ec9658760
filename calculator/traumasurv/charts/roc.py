"""The ROC curves of a model and of the published scores."""

import numpy as np
import pyqtgraph as pg

from traumasurv.charts.base import DASHED, DOTTED, MARKER_SYMBOLS, SOLID, Chart, Theme
from traumasurv.evaluation.ranking import RANKED_MODEL_LABEL, RankedComparison

_ROC_LINE_STYLES = (DASHED, SOLID, DOTTED)
_MIN_ROC_HEIGHT = 450
_ROC_MARKER_POSITIONS = np.array([0.3, 0.8, 1.3])  # values of x + y, which runs from 0 to 2 along a curve


def build_roc_chart(theme: Theme, comparison: RankedComparison) -> Chart:
    """Plot the ROC curves in `comparison`. Each score has a distinct marker, for reading without color."""
    title = f"ROC curves and AUC, {comparison.patients:,} patients"
    chart = Chart(
        theme, title=title, x_label="1 − specificity", y_label="Sensitivity for death", percent_axes="xy"
    )
    chart.add_reference_line((0, 0), 45).setPen(chart.create_scaled_pen(theme.border))
    legend = chart.add_legend(offset=None)
    legend.setColumnCount(2)
    chart.plotItem.layout.addItem(legend, 4, 0, 1, 3)  # under the axis, where it hides no curve
    chart.setMinimumHeight(_MIN_ROC_HEIGHT)
    score_names = sorted(name for name in comparison.entrants if name != RANKED_MODEL_LABEL)
    score_colors = theme.series[1:]
    for name, method in comparison.entrants.items():
        x, y = method.roc.false_positive_rate, method.roc.sensitivity
        label = f"{name} ({method.figures['auc'].value:.3f})"
        if name == RANKED_MODEL_LABEL:
            chart.add_line(x, y, theme.accent, name=label, width=2.4).setZValue(1)
            continue
        index = score_names.index(name)
        color = theme.triss if name.startswith("TRISS") else score_colors[index % len(score_colors)]
        line = chart.add_line(x, y, color, width=1.1, style=_ROC_LINE_STYLES[index % len(_ROC_LINE_STYLES)])
        symbol = MARKER_SYMBOLS[index % len(MARKER_SYMBOLS)]
        distances = _ROC_MARKER_POSITIONS + 0.5 * index / len(score_names)
        marker_x, marker_y = np.interp(distances, x + y, x), np.interp(distances, x + y, y)
        chart.add_points(marker_x, marker_y, color, symbol=symbol, size=8)
        marker_style = {"symbol": symbol, "symbolSize": 8, "symbolBrush": color, "symbolPen": None}
        legend.addItem(pg.PlotDataItem([0], [0], pen=line.opts["pen"], **marker_style), label)
    chart.plotItem.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.04)
    return chart
