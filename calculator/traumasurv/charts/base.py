"""Themes, fonts, pens and the pyqtgraph base class shared by on-screen and exported charts."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QCoreApplication, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontMetrics, QImage, QPainter, QPen, QWheelEvent
from PySide6.QtWidgets import QAbstractGraphicsShapeItem, QApplication, QGraphicsItem

ASSETS_DIRECTORY = files("traumasurv_assets")
SOLID, DASHED, DOTTED = Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine
MARKER_SYMBOLS = ("o", "s", "t1", "d", "t", "x", "+", "p")
PIXELS_PER_INCH = 96  # the resolution that all pixel sizes assume


@dataclass(frozen=True)
class Theme:
    """A color scheme based on Okabe and Ito's color-blind-safe palette.

    In `PRINT_THEME`, adjacent `series` colors also differ in lightness.
    """

    name: str
    window: str
    surface: str  # background of charts, tables and editors
    text: str
    muted: str
    border: str
    grid: str
    series: tuple[str, ...]  # one per model or group
    triss: str
    survived: str
    died: str  # also used for errors
    caution: str  # background of a warning

    @property
    def accent(self) -> str:
        return self.series[0]


LIGHT_THEME = Theme(
    "light", "#eef1f5", "#ffffff", "#1b2430", "#586474", "#cfd6df", "#e8ecf1",
    ("#0072b2", "#00825f", "#a8508a", "#8a6d00", "#3d9bd1", "#586474"),
    triss="#a86500", survived="#0072b2", died="#c24e00", caution="#fff3d6",
)  # fmt: skip
DARK_THEME = Theme(
    "dark", "#14181e", "#1e242d", "#e8ecf1", "#9eaab9", "#39434f", "#2b333e",
    ("#56b4e9", "#3cc9a0", "#e09cc4", "#f0e442", "#a9d8f5", "#9eaab9"),
    triss="#f0b030", survived="#56b4e9", died="#ff8a4c", caution="#3d3319",
)  # fmt: skip
PRINT_THEME = Theme(
    "print", "#f0f2f5", "#ffffff", "#000000", "#48505a", "#aab1ba", "#e4e7eb",
    ("#004a78", "#3fae8c", "#8c3f72", "#c9a800", "#7fc1e8", "#48505a"),
    triss="#a86500", survived="#004a78", died="#ee8a3c", caution="#fff3d6",
)  # fmt: skip


@cache
def ensure_qt_application() -> QCoreApplication:
    """Return the running Qt application, or create one that needs no display."""
    platform = ["-platform", "offscreen"] if sys.platform == "linux" else []
    if running_application := QApplication.instance():
        return running_application
    new_application = QApplication(["trauma-survival", *platform])
    new_application.setFont(create_font(13))
    return new_application


@cache
def _load_font_family() -> str:
    """Register the bundled font and return its family. A system font may not fit the pages and the form."""
    for weight in ("Regular", "Bold"):
        font_file = ASSETS_DIRECTORY / "font" / f"LiberationSans-{weight}.ttf"
        QFontDatabase.addApplicationFontFromData(font_file.read_bytes())
    return "Liberation Sans"


def create_font(pixel_size: int = 12, *, bold: bool = False) -> QFont:
    """Create an unhinted font of `pixel_size`, so that text has the same extent on any screen or page."""
    font = QFont(_load_font_family())
    font.setPixelSize(pixel_size)
    font.setBold(bold)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font


def apply_opacity(color: str, opacity: float) -> QColor:
    """Return `color` with its alpha set to `opacity` in [0, 1]."""
    result = QColor(color)
    result.setAlphaF(opacity)
    return result


def create_pen(color: str | QColor, width: float = 1, style: Qt.PenStyle = SOLID) -> QPen:
    """Create a cosmetic pen, whose `width` is in device pixels."""
    pen: QPen = pg.mkPen(color, width=width, style=style)
    return pen


@contextmanager
def enable_export_mode(items: Sequence[Any], painter: QPainter, pixel_ratio: float) -> Iterator[None]:
    """Temporarily configure the pyqtgraph `items` for off-screen rendering with `painter`.

    Cached pictures are disabled. Pens and markers are sized in device pixels, so they are scaled up for a
    high-resolution image. `pixel_ratio` is the device pixel ratio for which the pens were created.
    """
    scale = painter.transform().m11() if isinstance(painter.device(), QImage) else 1
    pen_scale = scale / pixel_ratio
    with ExitStack() as stack:
        for item in items:
            if hasattr(item, "setExportMode"):
                item.setExportMode(True, {"antialias": True, "painter": painter, "resolutionScale": scale})
                stack.callback(item.setExportMode, False)
            if isinstance(item, QAbstractGraphicsShapeItem):  # a native Qt item, whose pen() returns a copy
                stack.callback(item.setPen, item.pen())
                item.setPen(_scale_pen_width(item.pen(), pen_scale))
        for pen in {id(pen): pen for item in items for pen in _get_item_pens(item)}.values():
            stack.callback(pen.setWidthF, pen.widthF())
            _scale_pen_width(pen, pen_scale)
        yield


def _get_item_pens(item: Any) -> list[QPen]:
    values = [*vars(item).values(), *getattr(item, "opts", {}).values()]
    return [value for value in values if isinstance(value, QPen)]


def _scale_pen_width(pen: QPen, factor: float) -> QPen:
    if pen.isCosmetic():
        pen.setWidthF(pen.widthF() * factor)
    return pen


class ChartAxis(pg.AxisItem):  # type: ignore[misc]
    """An axis with one level of ticks, which shows fractions as percentages if `is_percent` is set."""

    def __init__(self, side: str, tick_font: QFont, label_font: QFont) -> None:
        super().__init__(side)
        self.is_percent = False
        self.enableAutoSIPrefix(False)
        self.setStyle(tickFont=tick_font, tickLength=0, tickTextOffset=6, maxTickLevel=0, tickAlpha=255)
        self.setStyle(hideOverlappingLabels=False)
        self.setTickDensity(1.4)
        self.label.setFont(label_font)

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            return list(super().tickStrings(values, scale, spacing))
        return [
            f"{round(100 * v, 6) + 0:g}%" if self.is_percent else f"{round(v, 9) + 0:,.10g}" for v in values
        ]

    def generateDrawSpecs(self, painter: QPainter) -> Any:
        """Return the draw specs for `painter`, without bottom labels that overlap their predecessor."""
        specs = super().generateDrawSpecs(painter)
        if specs and self.orientation == "bottom":
            labels, min_left = specs[2], -np.inf
            for label in sorted(labels, key=lambda label: label[0].left()):
                if label[0].left() < min_left:
                    labels.remove(label)
                else:
                    min_left = label[0].right() + 3
        return specs

    def paint(self, painter: QPainter, option: Any, widget: Any) -> None:
        if widget is not None:
            super().paint(painter, option, widget)
        elif specs := self.generateDrawSpecs(painter):  # in an export, the cached picture would be rescaled
            painter.setFont(self.style["tickFont"])
            self.drawPicture(painter, *specs)


class Chart(pg.PlotWidget):  # type: ignore[misc]
    """A non-interactive plot in the colors of `theme`.

    `percent_axes` names the axes that show fractions as percentages: "x", "y" or "xy".
    """

    def __init__(
        self, theme: Theme, *, title: str = "", x_label: str = "", y_label: str = "", percent_axes: str = ""
    ) -> None:
        ensure_qt_application()
        axes = {side: ChartAxis(side, create_font(11), create_font(12)) for side in ("bottom", "left")}
        super().__init__(background=theme.surface, axisItems=axes, enableMenu=False)
        self.theme = theme
        self._pixel_ratio = 1 if theme is PRINT_THEME else self.devicePixelRatioF()
        self.scene().setFont(create_font())
        self.setAccessibleName(title or y_label or x_label)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAntialiasing(True)
        self.setMouseEnabled(False, False)
        self.plotItem.hideButtons()
        self.plotItem.layout.setContentsMargins(4, 10, 18, 4)
        self.plotItem.showGrid(y=True, alpha=1)
        for axis, axis_name, label in zip(axes.values(), "xy", (x_label, y_label), strict=True):
            axis.is_percent = axis_name in percent_axes
            axis.setPen(create_pen(theme.border if axis_name == "x" else apply_opacity(theme.border, 0)))
            axis.setTickPen(create_pen(theme.grid))
            axis.setTextPen(create_pen(theme.muted))
            axis.setZValue(-1000)
            if label:
                axis.setLabel(label, color=theme.muted)
        if title:
            self.plotItem.titleLabel.item.setFont(create_font(13, bold=True))
            self.plotItem.setTitle(title, color=theme.text, size="13px", bold=True, justify="left")

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # let the enclosing view scroll

    def create_scaled_pen(self, color: str | QColor, width: float = 1, style: Qt.PenStyle = SOLID) -> QPen:
        """Create a pen whose `width` is in logical pixels. pyqtgraph itself uses device pixels."""
        return create_pen(color, width * self._pixel_ratio, style)

    def add_item[ItemT](self, item: ItemT) -> ItemT:
        """Add the graphics `item` to the plot and return it."""
        self.plotItem.addItem(item)
        return item

    def add_line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str | QColor,
        *,
        name: str | None = None,
        width: float = 2,
        style: Qt.PenStyle = SOLID,
    ) -> Any:
        """Add a line through `x` and `y`, shape (n,), broken at NaN values. `name` is its legend entry."""
        pen = self.create_scaled_pen(color, width, style)
        return self.add_item(pg.PlotDataItem(x, y, pen=pen, name=name, antialias=True, connect="finite"))

    def add_points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        color: str,
        *,
        name: str | None = None,
        symbol: str = "o",
        size: float = 7,
    ) -> Any:
        """Add markers of `size` pixels at `x` and `y`, shape (n,). `name` is their legend entry."""
        return self.add_item(
            pg.ScatterPlotItem(x, y, pen=None, brush=color, symbol=symbol, size=size, name=name)
        )

    def add_band(self, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, color: str) -> Any:
        """Shade the region between `lower` and `upper` along `x`, all of shape (n,)."""
        edges = (pg.PlotCurveItem(np.asarray(x), np.asarray(edge)) for edge in (lower, upper))
        return self.add_item(pg.FillBetweenItem(*edges, brush=apply_opacity(color, 0.18)))

    def add_reference_line(self, position: float | tuple[float, float], angle: float = 0) -> Any:
        """Add a dashed line through `position`. `angle` is in degrees: 0 is horizontal and 90 vertical."""
        line = pg.InfiniteLine(position, angle, pen=self.create_scaled_pen(self.theme.muted, 1, DASHED))
        self.plotItem.addItem(line, ignoreBounds=True)
        return line

    def add_text(
        self, text: str, x: float, y: float, color: str = "", anchor: tuple[float, float] = (0, 0.5)
    ) -> Any:
        """Add plain `text` at the data point (`x`, `y`). `anchor` is in fractions of the text's size."""
        item = pg.TextItem(text, color or self.theme.text, anchor=anchor)
        item.setFont(create_font(11))
        item.setPos(x, y)
        self.plotItem.addItem(item, ignoreBounds=True)
        return item

    def set_row_labels(self, labels: Mapping[int, str]) -> None:
        """Show `labels`, keyed by y coordinate, on the left axis, and widen it so that none is dropped."""
        axis = self.plotItem.getAxis("left")
        axis.setTicks([list(labels.items())])
        font_metrics = QFontMetrics(create_font(11))
        axis.setWidth(max(map(font_metrics.horizontalAdvance, labels.values()), default=0) + 12)

    def set_rows(self, labels: Iterable[str], x_range: tuple[float, float]) -> None:
        """Show one row for each of `labels`, at y = 0, -1, -2 and so on, over `x_range`."""
        labels_by_y = {-row: label for row, label in enumerate(labels)}
        self.set_row_labels(labels_by_y)
        self.plotItem.setRange(xRange=x_range, yRange=(min(labels_by_y) - 0.6, 0.6), padding=0)

    def add_legend(self, offset: tuple[int, int] | None = (10, 6)) -> Any:
        """Add a legend of the named items that are added after this call.

        `offset` is in pixels. Negative values are measured from the right and bottom edges.
        """
        legend = self.plotItem.addLegend(
            offset, labelTextColor=self.theme.text, labelTextSize="11px", verticalSpacing=-4
        )
        legend.setBrush(apply_opacity(self.theme.surface, 0.8))
        legend.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIgnoresTransformations, False)
        return legend

    def render_to(self, painter: QPainter, area: QRectF) -> None:
        """Render as vectors and text with `painter`. A hidden chart is first resized to fit `area`."""
        is_hidden = not self.isVisible()
        if is_hidden:
            self.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
            self.resize(area.size().toSize())
            self.show()
            for _ in range(2):  # an axis measures its labels only while drawing them
                self.grab()
                self.plotItem.layout.activate()
        with enable_export_mode(self.scene().items(), painter, self._pixel_ratio):
            self.scene().render(painter, area, QRectF(0, 0, area.width(), area.height()))
        if is_hidden:
            self.hide()
