"""Rendering of an HTML template with vector charts to a PDF file or a printer.

A template in templates/ extends base.html. It embeds a chart with `<img src="name" width=688 height=240>`,
and a table's `<thead>` repeats on each page that the table spans.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import jinja2
from PySide6.QtCore import QBuffer, QLocale, QMarginsF, QRectF, QSizeF, Qt
from PySide6.QtGui import (
    QAbstractTextDocumentLayout,
    QColor,
    QPagedPaintDevice,
    QPageLayout,
    QPageSize,
    QPainter,
    QPalette,
    QPdfWriter,
    QPyTextObject,
    QTextDocument,
    QTextFormat,
)

from bayestrees.types import Progress
from traumasurv import INTENDED_USE, __version__, formatting
from traumasurv.charts.base import PIXELS_PER_INCH, PRINT_THEME, create_font, ensure_qt_application
from traumasurv.errors import InputError
from traumasurv.files import write_atomically

CONTENT_WIDTH = 688  # pixels, on both A4 and Letter
PAGE_MARGIN = 44
FOOTER_HEIGHT = 22
LETTER_PAPER_COUNTRIES = {"US", "CA", "MX", "PH", "CL", "CO", "CR", "GT", "PA", "PR", "SV", "VE", "NI", "BZ"}

PaintCallback = Callable[[QPainter], None]


class PrintableChart(Protocol):
    def render_to(self, painter: QPainter, area: QRectF) -> None: ...


@dataclass(frozen=True)
class PrintableReport:
    """A template with its `context` and `charts`, which must be built with `PRINT_THEME`.

    The footer of each page states the intended use.
    """

    title: str
    template_name: str
    context: Mapping[str, Any]
    charts: Mapping[str, PrintableChart] = field(default_factory=dict)
    # Takes the page height and returns the pages that follow those of the template.
    paginate_appendix: Callable[[float], Iterable[PaintCallback]] = lambda height: ()

    def render_html(self) -> str:
        template = _get_template_environment().get_template(self.template_name)
        return template.render({"title": self.title, **self.context})


def get_local_page_size() -> QPageSize:
    uses_letter = QLocale.territoryToCode(QLocale().territory()) in LETTER_PAPER_COUNTRIES
    return QPageSize(QPageSize.PageSizeId.Letter if uses_letter else QPageSize.PageSizeId.A4)


def write_pdf(report: PrintableReport, path: Path, progress: Progress = lambda fraction: None) -> None:
    """Write `report` to `path` atomically, in the locale's page size. `progress` receives a fraction."""
    ensure_qt_application()
    buffer = QBuffer()  # Qt would not report a failed write to a file
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setTitle(report.title)
    writer.setCreator(f"Trauma survival calculator {__version__}")
    writer.setResolution(PIXELS_PER_INCH)
    writer.setPageLayout(QPageLayout(get_local_page_size(), QPageLayout.Orientation.Portrait, QMarginsF()))
    print_report(report, writer, progress)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.data().data())


def print_report(
    report: PrintableReport, device: QPagedPaintDevice, progress: Progress = lambda fraction: None
) -> None:
    """Draw every page of `report` on `device`: a PDF writer, or a printer set to use the full page."""
    page_rect = device.pageLayout().fullRectPixels(PIXELS_PER_INCH)
    fit_scale = min(1, page_rect.width() / (CONTENT_WIDTH + 2 * PAGE_MARGIN))
    height = page_rect.height() / fit_scale - 2 * PAGE_MARGIN - FOOTER_HEIGHT
    document = build_text_document(report, height)
    regions = (QRectF(0, index * height, CONTENT_WIDTH, height) for index in range(document.pageCount()))
    pages: list[PaintCallback] = [
        partial(draw_document_region, document, report.charts, region) for region in regions
    ]
    for draw in report.paginate_appendix(height):
        pages.append(draw)
        progress(0)
    painter = QPainter()
    if not painter.begin(device):
        raise InputError("The printer could not be started. Check that it is connected, or export a PDF.")
    try:
        scale = fit_scale * device.logicalDpiX() / PIXELS_PER_INCH
        painter.scale(scale, scale)
        painter.translate((page_rect.width() / fit_scale - CONTENT_WIDTH) / 2, PAGE_MARGIN)
        for index, draw in enumerate(pages):
            if index:
                device.newPage()
            draw(painter)
            _draw_footer(painter, height, f"Page {index + 1} of {len(pages)}")
            progress(index / len(pages))
    finally:
        painter.end()


def count_pages(report: PrintableReport) -> int:
    """Return the page count of `report`, without its appendix, on Letter paper (shorter than A4)."""
    ensure_qt_application()
    return build_text_document(report, 11 * PIXELS_PER_INCH - 2 * PAGE_MARGIN - FOOTER_HEIGHT).pageCount()


@cache
def _get_template_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("traumasurv.reports.rendering"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=formatting.format_percent)
    environment.globals.update(theme=PRINT_THEME)
    return environment


class _ChartPlaceholderHandler(QPyTextObject):
    """Records the area of each `<img>`. It replaces Qt's image loader, so an `<img>` cannot load a file."""

    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self.areas: dict[str, QRectF] = {}

    def intrinsicSize(self, document: QTextDocument, position: int, text_format: QTextFormat) -> QSizeF:
        return QSizeF(text_format.toImageFormat().width(), text_format.toImageFormat().height())

    def drawObject(
        self, painter: QPainter, area: Any, document: QTextDocument, position: int, text_format: QTextFormat
    ) -> None:
        self.areas[text_format.toImageFormat().name()] = QRectF(area)


def build_text_document(report: PrintableReport, height: float = -1) -> QTextDocument:
    """Lay out `report` in pages of `height` pixels, or without page breaks if `height` is -1."""
    document = QTextDocument()
    document.setDefaultFont(create_font(11))
    document.setUseDesignMetrics(True)
    document.setDocumentMargin(0)
    handler = _ChartPlaceholderHandler(document)
    document.documentLayout().registerHandler(QTextFormat.ObjectTypes.ImageObject, handler)
    document.setHtml(report.render_html())
    document.setPageSize(QSizeF(CONTENT_WIDTH, height))
    return document


def draw_document_region(
    document: QTextDocument, charts: Mapping[str, PrintableChart], region: QRectF, painter: QPainter
) -> None:
    """Draw `region` of `document`, and the `charts` centered within it, at the origin of `painter`."""
    context: Any = QAbstractTextDocumentLayout.PaintContext()
    context.clip = region
    context.palette = QPalette(QColor(PRINT_THEME.surface))
    painter.save()
    painter.translate(0, -region.top())
    painter.setClipRect(region)
    document.documentLayout().draw(painter, context)
    for handler in document.findChildren(_ChartPlaceholderHandler):
        for name, area in handler.areas.items():
            if region.contains(area.center()):
                charts[name].render_to(painter, area)
    painter.restore()


def _draw_footer(painter: QPainter, top: float, page_label: str) -> None:
    area = QRectF(0, top + 10, CONTENT_WIDTH, FOOTER_HEIGHT)
    painter.setPen(QColor(PRINT_THEME.border))
    painter.drawLine(0, int(top) + 6, CONTENT_WIDTH, int(top) + 6)
    painter.setPen(QColor(PRINT_THEME.muted))
    painter.setFont(create_font(10))
    painter.drawText(area, Qt.AlignmentFlag.AlignLeft, INTENDED_USE)
    painter.drawText(area, Qt.AlignmentFlag.AlignRight, page_label)
