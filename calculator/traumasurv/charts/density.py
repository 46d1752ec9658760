"""Histogram of the posterior draws of one patient's survival probability."""

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen

from bayestrees.types import Array
from traumasurv.charts.base import DASHED, Theme, apply_opacity
from traumasurv.charts.painted_chart import ALIGN_CENTER, PaintedChart, draw_text, measure_text_width
from traumasurv.formatting import format_percent, format_percent_range
from traumasurv.model.result import Estimate, ScoreRange

DENSITY_BIN_COUNT = 50
ZOOM_WIDTHS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
TEXT_LINE_HEIGHT = 14  # pixels
DENSITY_MARGIN = 18  # pixels at each end of the axis
DRAG_TOLERANCE = 8  # maximum distance in pixels from the threshold at which a drag starts


def compute_visible_range(draws: Array) -> tuple[float, float]:
    """Return the narrowest zoom range that starts at 0 or ends at 1 and contains 99.5% of `draws`.

    `draws` holds survival probabilities, shape (draw_count,).
    """
    outlier_count = len(draws) // 200
    sorted_draws = np.sort(draws)
    for width in ZOOM_WIDTHS:
        if sorted_draws[outlier_count] >= 1 - width:
            return 1 - width, 1
        if sorted_draws[-1 - outlier_count] <= width:
            return 0, width
    return 0, 1


def describe_threshold_probability(draws: Array, threshold: float) -> str:
    """Describe the fraction of `draws`, shape (draw_count,), on the more probable side of `threshold`."""
    fraction_below = float(np.mean(draws < threshold))
    side, fraction = ("below", fraction_below) if fraction_below > 0.5 else ("above", 1 - fraction_below)
    certainty = "Over 99%" if fraction > 0.99 else f"{fraction:.0%}"
    return f"{certainty} sure that survival is {side} {100 * threshold:g}%."


class DensityChart(PaintedChart):
    """The predictive density of one patient's survival, with a draggable threshold.

    It is redrawn on every key press, and direct painting is several times faster than pyqtgraph.
    """

    threshold_dragged = Signal(float)  # the new threshold, as a probability

    def __init__(self, theme: Theme, color: str) -> None:
        super().__init__(theme, color, "Predictive density")
        self.setMouseTracking(True)
        self.threshold = 0.5
        self._estimate: Estimate | None = None
        self._triss: ScoreRange | None = None
        self._visible_range = (0.0, 1.0)
        self._is_dragging = False

    def show_estimate(self, estimate: Estimate, triss: ScoreRange | None) -> None:
        """Show the draws of `estimate`, and the `triss` range if there is one."""
        self._estimate, self._triss = estimate, triss
        self._visible_range = compute_visible_range(estimate.draws)
        self.invalidate_pixmap()

    def show_threshold(self, threshold: float) -> None:
        """Move the dashed line to the probability `threshold`."""
        self.threshold = threshold
        self.invalidate_pixmap()

    def map_to_x(self, probability: float, area: QRectF) -> float:
        """Return the x coordinate in pixels of `probability` when the chart fills `area`."""
        low, high = self._visible_range
        fraction = (probability - low) / (high - low)
        return area.left() + DENSITY_MARGIN + fraction * (area.width() - 2 * DENSITY_MARGIN)

    def draw_content(self, painter: QPainter, area: QRectF) -> None:
        if not (estimate := self._estimate):
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # all shapes are axis-aligned
        plot = area.adjusted(0, 2 * TEXT_LINE_HEIGHT + 1, 0, -2 * TEXT_LINE_HEIGHT - 2)
        interval_rect = self._map_to_rect(estimate.lower, estimate.upper, plot)
        painter.fillRect(interval_rect, apply_opacity(self.color, 0.14))
        self._draw_bars(painter, plot, estimate.draws)
        self._draw_axis(painter, plot)
        self._draw_vertical_line(painter, plot, self.threshold, 0, QPen(QColor(self.theme.muted), 1, DASHED))
        if triss := self._triss:
            triss_rect = self._map_to_rect(triss.low, triss.high, plot.adjusted(0, plot.height() - 3, 0, 0))
            painter.fillRect(triss_rect, apply_opacity(self.theme.triss, 0.6))
            ends = (
                (triss.high, triss.low) if triss.high <= self._visible_range[1] else (triss.low, triss.high)
            )
            label = f"TRISS {format_percent_range(triss.low, triss.high)}"
            self._draw_marker(painter, plot, label, ends, 2, self.theme.triss)
        mean = estimate.survival
        self._draw_marker(painter, plot, f"estimate {format_percent(mean)}", (mean,), 1, self.theme.text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._is_dragging = event.button() == Qt.MouseButton.LeftButton and self._is_near_threshold(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._is_dragging:
            zero_x, one_x = (self.map_to_x(end, QRectF(self.rect())) for end in (0, 1))
            threshold = (event.position().x() - zero_x) / (one_x - zero_x)
            self.threshold_dragged.emit(float(np.clip(threshold, *self._visible_range)))
        can_drag = self._is_dragging or self._is_near_threshold(event)
        self.setCursor(Qt.CursorShape.SizeHorCursor if can_drag else Qt.CursorShape.ArrowCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._is_dragging = False

    def _is_near_threshold(self, event: QMouseEvent) -> bool:
        threshold_x = self.map_to_x(self.threshold, QRectF(self.rect()))
        return abs(event.position().x() - threshold_x) <= DRAG_TOLERANCE

    def _map_to_rect(self, low: float, high: float, plot: QRectF) -> QRectF:
        axis_min, axis_max = self._visible_range
        left, right = (self.map_to_x(min(max(end, axis_min), axis_max), plot) for end in (low, high))
        return QRectF(left, plot.top(), right - left, plot.height())

    def _draw_bars(self, painter: QPainter, plot: QRectF, draws: Array) -> None:
        edges = np.linspace(*self._visible_range, DENSITY_BIN_COUNT + 1)
        counts, _ = np.histogram(draws, edges)
        heights = (plot.height() - 2) * counts / counts.max()
        start, bottom = plot.left() + DENSITY_MARGIN, plot.bottom()
        step = (plot.width() - 2 * DENSITY_MARGIN) / DENSITY_BIN_COUNT
        is_below = edges[:-1] + edges[1:] < 2 * self.threshold
        painter.setPen(Qt.PenStyle.NoPen)
        for color, mask in ((self.theme.died, is_below), (self.color, ~is_below)):
            if (indices := np.flatnonzero(mask & (counts > 0))).size:
                bars = zip((start + (indices + 0.07) * step).tolist(), heights[indices].tolist(), strict=True)
                painter.setBrush(QColor(color))
                painter.drawRects(
                    [QRectF(left, bottom - height, 0.86 * step, height) for left, height in bars]
                )

    def _draw_axis(self, painter: QPainter, plot: QRectF) -> None:
        low, high = self._visible_range
        painter.setPen(QColor(self.theme.border))
        painter.drawLine(QLineF(plot.bottomLeft(), plot.bottomRight()))
        for tick in (round(low + (high - low) * index / 5, 5) for index in range(6)):
            label_rect = QRectF(self.map_to_x(tick, plot) - 25, plot.bottom() + 2, 50, TEXT_LINE_HEIGHT)
            label = f"{100 * tick:g}{'%' if 0 < tick < 1 else ''}"
            draw_text(painter, label_rect, label, self.theme.muted, ALIGN_CENTER)
        title = f"Probability of survival (%){', zoomed in' if high - low < 1 else ''}"
        title_rect = QRectF(plot.left(), plot.bottom() + 2 + TEXT_LINE_HEIGHT, plot.width(), TEXT_LINE_HEIGHT)
        draw_text(painter, title_rect, title, self.theme.muted, ALIGN_CENTER)

    def _draw_vertical_line(
        self, painter: QPainter, plot: QRectF, probability: float, line_count: int, pen: QPen
    ) -> None:
        """Draw a line at `probability`, if visible, from the axis to `line_count` text lines above `plot`."""
        if self._visible_range[0] - 1e-9 <= probability <= self._visible_range[1] + 1e-9:
            x = self.map_to_x(probability, plot)
            painter.setPen(pen)
            painter.drawLine(QLineF(x, plot.bottom(), x, plot.top() - line_count * TEXT_LINE_HEIGHT))

    def _draw_marker(
        self, painter: QPainter, plot: QRectF, text: str, ends: tuple[float, ...], line_count: int, color: str
    ) -> None:
        """Draw a line at each of `ends`, with `text` beside the first on the side that has more space.

        If the first is outside the visible range, `text` is drawn at the edge with an arrow.
        """
        for end in ends:
            self._draw_vertical_line(painter, plot, end, line_count, QPen(QColor(color), 2))
        low, high = self._visible_range
        text = f"← {text}" if ends[0] < low else f"{text} →" if ends[0] > high else text
        x = self.map_to_x(min(max(ends[0], low), high), plot)
        width = measure_text_width(text, TEXT_LINE_HEIGHT) + 4
        left = x - width - 2 if x > plot.center().x() else x + 2
        label_rect = QRectF(left, plot.top() - line_count * TEXT_LINE_HEIGHT, width, TEXT_LINE_HEIGHT)
        painter.fillRect(label_rect, apply_opacity(self.theme.surface, 0.85))
        draw_text(painter, label_rect, text, color, ALIGN_CENTER)
