"""Forest plot of each model's survival estimate and of TRISS, on one axis from 0 to 100%."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from traumasurv.charts.base import Theme, apply_opacity
from traumasurv.charts.painted_chart import (
    ALIGN_CENTER,
    ALIGN_RIGHT,
    PaintedChart,
    draw_text,
    measure_text_width,
    truncate_to_width,
)
from traumasurv.model.result import ScoreRange

FOREST_ROW_HEIGHT, FOREST_AXIS_HEIGHT = 17, 15  # pixels
FOREST_TICKS = (0, 0.25, 0.5, 0.75, 1)


class ForestPlotRow(NamedTuple):
    name: str
    text: str  # the formatted value
    color: str
    span: ScoreRange | None = None  # drawn as a bar
    point: float | None = None


def compute_forest_plot_height(row_count: int) -> int:
    """Return the height in pixels of a forest plot with `row_count` rows."""
    return FOREST_ROW_HEIGHT * row_count + FOREST_AXIS_HEIGHT


class ForestPlot(PaintedChart):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, theme.accent, "Survival on one scale")
        self.rows: Sequence[ForestPlotRow] = ()

    def show_rows(self, rows: Sequence[ForestPlotRow]) -> None:
        """Show `rows`, repainting only if they changed."""
        if rows != self.rows:
            self.rows = rows
            self.setAccessibleDescription("; ".join(f"{row.name} {row.text}" for row in rows))
            self.invalidate_pixmap()

    def draw_content(self, painter: QPainter, area: QRectF) -> None:
        name_width = max((measure_text_width(row.name) for row in self.rows), default=0)
        name_width = min(name_width, 0.4 * area.width())
        values = ["no number", *(row.text for row in self.rows)]
        value_width = max(measure_text_width(text, bold=True) for text in values)
        plot = area.adjusted(name_width + value_width + 26, 0, -16, 0)
        plot.setHeight(FOREST_ROW_HEIGHT * len(self.rows))

        def map_to_x(probability: float) -> float:
            return plot.left() + probability * plot.width()

        for tick in FOREST_TICKS:
            painter.setPen(QColor(self.theme.border))
            painter.drawLine(QLineF(map_to_x(tick), plot.top(), map_to_x(tick), plot.bottom()))
            label_rect = QRectF(map_to_x(tick) - 20, plot.bottom(), 40, FOREST_AXIS_HEIGHT)
            text = f"{100 * tick:g}{'%' if 0 < tick < 1 else ''}"
            draw_text(painter, label_rect, text, self.theme.muted, ALIGN_CENTER)
        title_rect = QRectF(area.left(), plot.bottom(), name_width, FOREST_AXIS_HEIGHT)
        draw_text(painter, title_rect, "Survival (%)", self.theme.muted)
        for index, row in enumerate(self.rows):
            top = area.top() + index * FOREST_ROW_HEIGHT
            row_rect = QRectF(area.left(), top, name_width + value_width + 10, FOREST_ROW_HEIGHT)
            draw_text(painter, row_rect, truncate_to_width(row.name, name_width), self.theme.text)
            draw_text(painter, row_rect, row.text, self.theme.text, ALIGN_RIGHT, bold=row.span is not None)
            center_y = row_rect.center().y()
            if row.span:
                left, right = map_to_x(row.span.low), map_to_x(row.span.high)
                bar = QRectF(left - 1, center_y - 3, right - left + 2, 6)
                painter.fillRect(bar, apply_opacity(row.color, 0.5))
            if row.point is not None:
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(row.color))
                painter.drawEllipse(QPointF(map_to_x(row.point), center_y), 5, 5)
