"""Base class and text helpers for charts that are painted directly, in pixel coordinates."""

from functools import cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QWidget

from traumasurv.charts.base import Theme, create_font, ensure_qt_application

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter
REGULAR_ROW_HEIGHT = 17


class PaintedChart(QWidget):
    """A chart that implements `draw_content` and is cached as a pixmap. `name` is its accessible name."""

    def __init__(self, theme: Theme, color: str, name: str) -> None:
        ensure_qt_application()
        super().__init__()
        self.theme, self.color = theme, color
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)  # Qt skips painting the background
        self._cached_pixmap = QPixmap()  # cached because an overlay forces a repaint on every key press

    def invalidate_pixmap(self) -> None:
        self._cached_pixmap = QPixmap()
        self.update()

    def draw_content(self, painter: QPainter, area: QRectF) -> None:
        """Draw the chart within `area` with `painter`."""
        raise NotImplementedError

    def render_to(self, painter: QPainter, area: QRectF) -> None:
        """Draw the chart within `area` with antialiasing, preserving the state of `painter`."""
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.draw_content(painter, area)
        painter.restore()

    def paintEvent(self, event: QPaintEvent) -> None:
        pixel_ratio = self.devicePixelRatioF()
        if self._cached_pixmap.size() != self.size() * pixel_ratio:
            self._cached_pixmap = QPixmap(self.size() * pixel_ratio)
            self._cached_pixmap.setDevicePixelRatio(pixel_ratio)
            self._cached_pixmap.fill(QColor(self.theme.surface))
            with QPainter(self._cached_pixmap) as painter:
                self.render_to(painter, QRectF(self.rect()))
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._cached_pixmap)


@cache
def _get_label_font(is_regular: bool, bold: bool) -> QFont:
    return create_font(12 if is_regular else 11, bold=bold)


def measure_text_width(text: str, row_height: float = REGULAR_ROW_HEIGHT, bold: bool = False) -> float:
    """Return the width in pixels of `text` as `draw_text` renders it in a row of `row_height`."""
    return QFontMetricsF(_get_label_font(row_height >= REGULAR_ROW_HEIGHT, bold)).horizontalAdvance(text)


def truncate_to_width(text: str, width: float) -> str:
    """Elide the middle of `text` if it is wider than `width` pixels in the regular label font."""
    font_metrics = QFontMetricsF(_get_label_font(is_regular=True, bold=False))
    return font_metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, width + 1)


def draw_text(
    painter: QPainter,
    area: QRectF,
    text: str,
    color: str,
    alignment: Qt.AlignmentFlag = ALIGN_LEFT,
    bold: bool = False,
) -> None:
    """Draw one line of `text`, in a smaller font if `area` is shorter than `REGULAR_ROW_HEIGHT`."""
    painter.setFont(_get_label_font(area.height() >= REGULAR_ROW_HEIGHT, bold))
    painter.setPen(QColor(color))
    painter.drawText(area, alignment | Qt.TextFlag.TextDontClip, text)
