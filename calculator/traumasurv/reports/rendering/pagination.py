"""Pagination of a `ReportDocument`.

Appendix tables can have thousands of rows, and are painted directly: Qt's rich text is ten times slower.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QStaticText, QTextOption, QTransform

from traumasurv.charts.base import PRINT_THEME, Theme, create_font
from traumasurv.reports.rendering.document import Block, ReportDocument, ReportTable
from traumasurv.reports.rendering.pdf import (
    CONTENT_WIDTH,
    PaintCallback,
    PrintableChart,
    PrintableReport,
    build_text_document,
    draw_document_region,
)

_CELL_PADDING = 6.0  # pixels on the left and on the right
_MAX_CELL_TEXT_WIDTH = 130  # pixels; wider text wraps
_BLOCK_SPACING = 5  # pixels below text; doubled below a table
_KEEP_WITH_NEXT_HEIGHT = 90  # pixels that must remain on the page below a heading or paragraph
_MAX_APPENDIX_CELL_CHARS = 600  # so that a row fits on a page


@dataclass(frozen=True)
class _LayoutBox:
    height: float
    draw: PaintCallback


def paginate_blocks(
    blocks: Sequence[PrintableReport | ReportTable], height: float
) -> Iterator[PaintCallback]:
    """Split `blocks` into pages of `height` pixels, and yield a paint callback for each page.

    Tables are left-aligned, their last column takes the remaining width, and their header repeats.
    """
    page: list[_LayoutBox] = []
    free_height = height
    for box, header, min_space_below in _iter_layout_boxes(blocks):
        if page and box.height + min_space_below > free_height:
            yield partial(_draw_layout_boxes, page)
            page = [header] if header else []
            free_height = height - sum(page_box.height for page_box in page)
        page.append(box)
        free_height -= box.height
    if page:
        yield partial(_draw_layout_boxes, page)


def _iter_layout_boxes(
    blocks: Sequence[PrintableReport | ReportTable],
) -> Iterator[tuple[_LayoutBox, _LayoutBox | None, float]]:
    """Yield (box, header to repeat if the box starts a page, minimum space below the box) for `blocks`."""
    for block in blocks:
        if isinstance(block, PrintableReport):
            document = build_text_document(block)
            area = QRectF(QPointF(), document.size())
            draw = partial(draw_document_region, document, {}, area)
            yield _LayoutBox(area.height() + _BLOCK_SPACING, draw), None, _KEEP_WITH_NEXT_HEIGHT
            continue
        rows = block.format_rows()
        widths = _compute_column_widths(block.header, rows)
        header = _TableRowRenderer(widths, 3, PRINT_THEME.border, is_header=True).build_box(block.header)
        padding, border_color = (7, PRINT_THEME.border) if block.has_tall_rows else (2, PRINT_THEME.grid)
        renderer = _TableRowRenderer(widths, padding, border_color)
        yield header, None, 0
        yield from ((renderer.build_box(cells), header, 0) for cells in rows)
        yield _LayoutBox(2 * _BLOCK_SPACING, lambda painter: None), None, -math.inf


def _compute_column_widths(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[float]:
    measure_plain = QFontMetricsF(create_font(11)).horizontalAdvance
    measure_bold = QFontMetricsF(create_font(11, bold=True)).horizontalAdvance
    widths = [
        min(max([measure_bold(header), *map(measure_plain, set(cells))]), _MAX_CELL_TEXT_WIDTH)
        for header, *cells in zip(headers, *rows, strict=True)
    ][:-1]
    return [*widths, CONTENT_WIDTH - sum(widths) - 2 * _CELL_PADDING * len(headers)]


def _draw_layout_boxes(boxes: Sequence[_LayoutBox], painter: QPainter) -> None:
    painter.save()
    for box in boxes:
        box.draw(painter)
        painter.translate(0, box.height)
    painter.restore()


class _TableRowRenderer:
    """Lays out and paints table rows with the same column `widths`, vertical `padding` and border color."""

    def __init__(self, widths: Sequence[float], padding: int, color: str, *, is_header: bool = False) -> None:
        self._column_widths = widths
        left_edges = accumulate((width + 2 * _CELL_PADDING for width in widths), initial=_CELL_PADDING)
        self._cell_origins = [QPointF(left, padding) for left in left_edges]
        self._padding, self._border_color, self._is_header = padding, QColor(color), is_header
        self._font = create_font(11, bold=is_header)
        self._font_metrics = QFontMetricsF(self._font)
        self._line_height = self._font_metrics.height()
        self._baseline_offset = QPointF(0, self._font_metrics.ascent())
        self._measure_cell_cached = cache(self._measure_cell)

    def build_box(self, cells: Sequence[str]) -> _LayoutBox:
        """Measure one row of `cells` and return its layout box."""
        measured = map(self._measure_cell_cached, cells, self._column_widths, strict=False)
        texts, heights = zip(*measured, strict=True)
        height = max(heights) + 2 * self._padding + 1
        return _LayoutBox(height, partial(self._draw_row, texts, height))

    def _measure_cell(self, text: str, width: float) -> tuple[str | QStaticText, float]:
        """Return `text`, wrapped in a `QStaticText` if it is wider than `width`, and its height."""
        text = " ".join(text.split())
        if self._font_metrics.horizontalAdvance(text) <= width:
            return text, self._line_height
        if len(text) > _MAX_APPENDIX_CELL_CHARS:
            text = text[:_MAX_APPENDIX_CELL_CHARS] + "…"
        wrapped, option = QStaticText(text), QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        wrapped.setTextFormat(Qt.TextFormat.PlainText)
        wrapped.setTextOption(option)
        wrapped.setTextWidth(width)
        wrapped.prepare(QTransform(), self._font)
        return wrapped, wrapped.size().height()

    def _draw_row(self, texts: Sequence[str | QStaticText], height: float, painter: QPainter) -> None:
        if self._is_header:
            painter.fillRect(QRectF(0, 0, CONTENT_WIDTH, height), QColor(PRINT_THEME.window))
        painter.fillRect(QRectF(0, height - 1, CONTENT_WIDTH, 1), self._border_color)
        painter.setFont(self._font)
        painter.setPen(QColor(PRINT_THEME.text))
        for text, origin in zip(texts, self._cell_origins, strict=False):
            if isinstance(text, QStaticText):
                painter.drawStaticText(origin, text)
            elif text:
                painter.drawText(origin + self._baseline_offset, text)


def build_printable_report(
    document: ReportDocument, charts: Mapping[str, PrintableChart], theme: Theme = PRINT_THEME
) -> PrintableReport:
    """Convert `document` to a printable report. `charts` must contain every chart that it names."""

    def build_part(title: str, blocks: Sequence[Block]) -> PrintableReport:
        typed_blocks = [(type(block).__name__, block) for block in blocks]
        context = {"blocks": typed_blocks, "theme": theme, "content_width": CONTENT_WIDTH}
        return PrintableReport(title, "document.html", context, charts)

    parts = [
        block if isinstance(block, ReportTable) else build_part("", [block]) for block in document.appendix
    ]
    body = build_part(document.title, document.blocks)
    return replace(body, paginate_appendix=partial(paginate_blocks, parts))
