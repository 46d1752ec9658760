"""Charts that explain one patient's estimate: an icon array, a surrogate tree and a what-if curve."""

from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from traumasurv.charts.base import Chart, Theme, apply_opacity
from traumasurv.charts.painted_chart import ALIGN_RIGHT, PaintedChart, draw_text, measure_text_width
from traumasurv.clinical.screening import Field
from traumasurv.formatting import format_percent
from traumasurv.model.explanation.local_effects import WhatIfCurve
from traumasurv.model.explanation.surrogate_tree import SurrogateTree

ICON_COLUMN_COUNT, ICON_ROW_COUNT, ICON_LEGEND_HEIGHT = 20, 5, 28
OUTLINE_INDENT, OUTLINE_VALUE_WIDTH, MAX_OUTLINE_ROW_HEIGHT = 20, 50, 22
PERCENT_TICKS = [[(tick / 100, str(tick)) for tick in range(0, 101, 25)]]
SURVIVAL_AXIS_LABEL = "Survival (%)"


class IconArray(PaintedChart):
    """A probability as 100 person icons: solid for survivors and hollow for deaths, to need no color."""

    def __init__(self, theme: Theme, color: str) -> None:
        super().__init__(theme, color, "100 patients")
        self.survivor_count = 0
        self._legend_labels: list[str] = []

    def show_survival(self, survival: float, legend_labels: list[str]) -> None:
        """Show the probability `survival`. `legend_labels` describes the survivors, then the deaths."""
        self.survivor_count, self._legend_labels = round(100 * survival), legend_labels
        self.setAccessibleDescription(", ".join(self._legend_labels))
        self.invalidate_pixmap()

    def draw_content(self, painter: QPainter, area: QRectF) -> None:
        max_height = (area.height() - ICON_LEGEND_HEIGHT) / ICON_ROW_COUNT
        width = min(area.width() / ICON_COLUMN_COUNT, max_height / 1.7)
        height = 1.7 * width
        icon = _create_person_icon(width)
        for index in range(ICON_COLUMN_COUNT * ICON_ROW_COUNT):
            row, column = divmod(index, ICON_COLUMN_COUNT)
            survives = index < self.survivor_count
            self._draw_icon(painter, icon.translated(column * width, row * height), survives)
        legend_rect = QRectF(4, ICON_ROW_COUNT * height + 6, area.width(), 20)
        for index, text in enumerate(self._legend_labels):
            self._draw_icon(painter, _create_person_icon(12).translated(legend_rect.topLeft()), index == 0)
            draw_text(painter, legend_rect.adjusted(18, 0, 0, 0), text, self.theme.text)
            legend_rect.translate(measure_text_width(text) + 28, 0)

    def _draw_icon(self, painter: QPainter, icon: QPainterPath, survives: bool) -> None:
        painter.setPen(Qt.PenStyle.NoPen if survives else QPen(QColor(self.theme.died), 1.3))
        painter.setBrush(QColor(self.color) if survives else apply_opacity(self.theme.died, 0.1))
        painter.drawPath(icon)


def _create_person_icon(width: float) -> QPainterPath:
    icon = QPainterPath()
    icon.addEllipse(QRectF(0.29 * width, 0.08 * width, 0.42 * width, 0.42 * width))
    body = QRectF(0.2 * width, 0.58 * width, 0.6 * width, 0.9 * width)
    icon.addRoundedRect(body, 0.2 * width, 0.2 * width)
    return icon


class OutlineRow(NamedTuple):
    node_index: int
    parent_index: int
    text: str


def iter_outline_rows(tree: SurrogateTree, row: OutlineRow) -> Iterator[OutlineRow]:
    """Yield `row` and then its descendants in `tree`, in pre-order."""
    yield row
    node = tree.nodes[row.node_index]
    if node.question:
        for child_index, answer in ((node.yes, True), (node.no, False)):
            text = node.question.describe_branch(answer)
            yield from iter_outline_rows(tree, OutlineRow(child_index, row.node_index, text))


class TreeOutline(PaintedChart):
    """A surrogate tree as an indented outline, with one patient's decision path highlighted."""

    def __init__(self, theme: Theme, color: str) -> None:
        super().__init__(theme, color, "Summary tree")
        self.tree: SurrogateTree | None = None
        self.decision_path: tuple[int, ...] = ()
        self._rows: list[OutlineRow] = []

    def show_tree(self, tree: SurrogateTree, path: tuple[int, ...]) -> None:
        """Show `tree` and highlight the node indices in `path`."""
        self.tree, self.decision_path = tree, path
        self._rows = list(iter_outline_rows(tree, OutlineRow(0, 0, "All patients")))
        self.setAccessibleDescription(", ".join(row.text for row in self._rows if row.node_index in path))
        self.invalidate_pixmap()

    def draw_content(self, painter: QPainter, area: QRectF) -> None:
        if not self.tree:
            return
        height = min(MAX_OUTLINE_ROW_HEIGHT, area.height() / len(self._rows))
        node_points = {}
        for index, row in enumerate(self._rows):
            row_rect = QRectF(area.left(), area.top() + index * height, area.width(), height)
            x = row_rect.left() + 8 + OUTLINE_INDENT * self.tree.nodes[row.node_index].depth
            node_points[row.node_index] = QPointF(x, row_rect.center().y())
            self._draw_row(painter, self.tree, row, row_rect, x + 8)
        # The decision path is drawn last, on top of the other edges.
        for row in sorted(self._rows, key=lambda row: row.node_index in self.decision_path):
            is_on_path = row.node_index in self.decision_path
            color = self.color if is_on_path else self.theme.border
            start, end = node_points[row.parent_index], node_points[row.node_index]
            painter.setPen(QPen(QColor(color), 2 if is_on_path else 1))
            painter.setBrush(QColor(color))
            painter.drawPolyline([start, QPointF(start.x(), end.y()), end])
            painter.drawEllipse(end, 2, 2)

    def _draw_row(
        self, painter: QPainter, tree: SurrogateTree, row: OutlineRow, row_rect: QRectF, indent: float
    ) -> None:
        is_on_path = row.node_index in self.decision_path
        is_path_end = row.node_index == self.decision_path[-1]
        text_color = self.theme.text if is_on_path else self.theme.muted
        if is_path_end:
            painter.fillRect(row_rect, apply_opacity(self.color, 0.15))
        draw_text(painter, row_rect.adjusted(indent, 0, 0, 0), row.text, text_color, bold=is_on_path)
        if is_path_end or not tree.nodes[row.node_index].question:
            width, survival = 0.25 * row_rect.width(), tree.survival[row.node_index]
            bar = QRectF(row_rect.right() - OUTLINE_VALUE_WIDTH - width, row_rect.center().y() - 4, width, 8)
            painter.fillRect(bar, QColor(self.theme.grid))
            bar.setWidth(width * survival)
            painter.fillRect(bar, apply_opacity(self.color, 1 if is_on_path else 0.45))
            text_rect = row_rect.adjusted(0, 0, -4, 0)
            draw_text(painter, text_rect, format_percent(survival), text_color, ALIGN_RIGHT, is_on_path)


def compute_what_if_height(field: Field) -> int:
    """Return the minimum height in pixels at which a `WhatIfChart` of `field` shows every label."""
    return max(130, 52 + 17 * len(field.value_labels)) if field.is_categorical else 130


class WhatIfChart(Chart):
    """One patient's survival probability across the range of one input."""

    def __init__(self, theme: Theme, color: str) -> None:
        super().__init__(theme, y_label=SURVIVAL_AXIS_LABEL)
        self.color = color
        self.setAccessibleName("Survival across the range of one test")
        self.plotItem.layout.setContentsMargins(4, 2, 12, 0)
        self.getAxis("bottom").setHeight(36)

    def show_curve(
        self, curve: WhatIfCurve, field: Field, value: float | None, survival: float | None
    ) -> None:
        """Plot `curve` for the input `field`, with a ring at the patient's `value` and `survival`.

        The values of a categorical input are not connected, and go on the y axis, where their labels fit.
        """
        self.plotItem.clear()
        order = -1 if field.is_categorical else 1  # slice step that maps (input, survival) to (x, y)
        if field.is_categorical:
            error_widths = {"right": curve.upper - curve.survival, "left": curve.survival - curve.lower}
            pen = self.create_scaled_pen(apply_opacity(self.color, 0.3), 8)
            self.add_item(pg.ErrorBarItem(x=curve.survival, y=curve.values, pen=pen, **error_widths))
        else:
            self.add_band(curve.values, curve.lower, curve.upper, self.color)
            self.add_line(curve.values, curve.survival, self.color)
        if field.value_labels:
            x, y = (curve.values, curve.survival)[::order]
            self.add_points(x, y, self.color)
        is_plottable = value is not None and (value in field.value_labels or not field.value_labels)
        if is_plottable and survival is not None:
            x, y = (np.clip([value], field.low, field.high), np.array([survival]))[::order]
            ring = self.add_points(x, y, self.color, size=14)
            ring.setBrush(None)
            ring.setPen(self.create_scaled_pen(self.theme.text, 2))

        input_axis, survival_axis = map(self.getAxis, ("bottom", "left")[::order])
        ticks = [(code, field.format_value(code)) for code in field.value_labels]
        input_axis.setTicks([ticks] if ticks else None)
        survival_axis.setTicks(PERCENT_TICKS)
        input_axis.setLabel(escape(f"{field.label} ({field.unit})" if field.unit else field.label))
        survival_axis.setLabel(SURVIVAL_AXIS_LABEL)
        margin = 0.5 if field.is_categorical else 0.04 * (field.high - field.low)
        x_range, y_range = ((field.low - margin, field.high + margin), (-0.1, 1.1))[::order]
        self.plotItem.invertY(field.is_categorical)
        self.setRange(xRange=x_range, yRange=y_range, padding=0)
