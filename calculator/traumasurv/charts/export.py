"""Export of charts as SVG or 300 dpi PNG files that render the same in other programs."""

import re
from xml.etree import ElementTree

from PySide6.QtCore import QBuffer, QPointF, QRectF, QSize
from PySide6.QtGui import QColor, QImage, QPainter, QTransform
from PySide6.QtSvg import QSvgGenerator

from traumasurv.charts.base import PIXELS_PER_INCH, Chart
from traumasurv.charts.painted_chart import PaintedChart

ExportableChart = Chart | PaintedChart

EXPORT_DPI = 300
# 95 by 90 mm. Scaled to an 85 mm column, the smallest font is still over 7 points.
JOURNAL_COLUMN_SIZE = QSize(360, 340)
_SVG_NAMESPACE = "http://www.w3.org/2000/svg"


def render_chart_image(chart: ExportableChart, size: QSize) -> QImage:
    """Render `chart` at `EXPORT_DPI`, with `size` in logical pixels."""
    scale = EXPORT_DPI / PIXELS_PER_INCH
    image = QImage(size * scale, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        painter.scale(scale, scale)
        _paint_chart(chart, painter, size)
    image.setDotsPerMeterX(round(EXPORT_DPI / 0.0254))
    image.setDotsPerMeterY(image.dotsPerMeterX())
    return image


def encode_png(chart: ExportableChart, size: QSize) -> bytes:
    """Return `chart` as the bytes of a PNG file, with `size` in logical pixels."""
    buffer = QBuffer()
    render_chart_image(chart, size).save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


def encode_svg(chart: ExportableChart, size: QSize) -> bytes:
    """Return `chart` as the bytes of an SVG file, with `size` in logical pixels."""
    buffer, generator = QBuffer(), QSvgGenerator()
    generator.setOutputDevice(buffer)
    generator.setResolution(PIXELS_PER_INCH)
    generator.setSize(size)
    generator.setViewBox(QRectF(QPointF(), size))
    generator.setTitle(chart.accessibleName())
    generator.setDescription("")
    with QPainter(generator) as painter:
        _paint_chart(chart, painter, size)
    frame = chart.plotItem.vb.sceneBoundingRect() if isinstance(chart, Chart) else generator.viewBoxF()
    return _normalize_svg(buffer.data().data().decode(), frame)  # type: ignore[union-attr]


def _paint_chart(chart: ExportableChart, painter: QPainter, size: QSize) -> None:
    area = QRectF(QPointF(), size)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillRect(area.adjusted(0, 0, 1, 1), QColor(chart.theme.surface))
    chart.render_to(painter, area)


def _normalize_svg(svg: str, frame: QRectF) -> bytes:
    """Transform the shapes in `svg` to page coordinates, and clip the data to `frame`.

    Qt writes shapes in local coordinates with non-scaling strokes, which many editors scale regardless.
    """
    root = ElementTree.fromstring("".join(c for c in svg if c >= " " or c == "\n"))
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG_NAMESPACE}}}")
        if "font-family" in element.attrib:
            element.attrib["font-family"] += ", Arial, Helvetica, sans-serif"
    root.attrib |= {"xmlns": _SVG_NAMESPACE, "version": "1.1", "baseProfile": "full"}
    clip = ElementTree.SubElement(root.findall("defs")[0], "clipPath", id="frame")
    ElementTree.SubElement(clip, "path", d=_format_rect_path(frame))
    (root_group,) = root.findall("g")
    root_group[:] = [group for group in root_group if len(group)]
    for group in root_group:
        transform = group.attrib.pop("transform")
        matrix = QTransform(*map(float, transform.removeprefix("matrix(").removesuffix(")").split(",")))
        if matrix.determinant() < 0:  # only the data's y axis points up
            group.set("clip-path", "url(#frame)")
        for shape in group:
            is_non_scaling = shape.attrib.pop("vector-effect", "none") != "none"
            if is_non_scaling and shape.tag in ("path", "polyline", "rect"):
                _transform_svg_shape(shape, matrix)
            else:
                shape.set("transform", transform)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _transform_svg_shape(shape: ElementTree.Element, matrix: QTransform) -> None:
    def transform_point(match: re.Match[str]) -> str:
        point = matrix.map(QPointF(float(match[1]), float(match[2])))
        return f"{point.x():.2f},{point.y():.2f}"

    if shape.tag == "rect":
        rect = QRectF(*(float(shape.attrib.pop(name)) for name in ("x", "y", "width", "height")))
        shape.tag, shape.attrib["d"] = "path", _format_rect_path(rect)
    for name in shape.attrib.keys() & {"d", "points"}:
        shape.set(name, re.sub(r"([-+.\de]+),([-+.\de]+)", transform_point, shape.attrib[name]))


def _format_rect_path(rect: QRectF) -> str:
    corners = rect.topLeft(), rect.topRight(), rect.bottomRight(), rect.bottomLeft()
    return f"M{' L'.join(f'{corner.x()},{corner.y()}' for corner in corners)} Z"


CHART_ENCODERS = {"svg": encode_svg, "png": encode_png}
