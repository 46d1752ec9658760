"""Export of a report's charts and tables as files for publication."""

from collections.abc import Mapping
from pathlib import Path

from PySide6.QtGui import QImage

from traumasurv.charts.base import PIXELS_PER_INCH
from traumasurv.charts.export import CHART_ENCODERS, EXPORT_DPI, JOURNAL_COLUMN_SIZE, ExportableChart
from traumasurv.errors import InputError
from traumasurv.files import write_atomically
from traumasurv.reports.rendering.document import ReportDocument
from traumasurv.reports.rendering.spreadsheet import write_report_workbook

_IDENTIFYING_CHART_NAME = "funnel"  # the only chart that can show names
_SVG_SIGNATURES = (b'baseProfile="full"', b'<clipPath id="frame">')  # written by `encode_svg`


def write_figures(document: ReportDocument, charts: Mapping[str, ExportableChart], directory: Path) -> None:
    """Write `charts` to `directory` as NAME.svg and NAME.png, and the tables of `document` as tables.xlsx.

    Remove the funnel plot of an earlier export if `charts` has none, because it may show names.
    """
    try:
        directory.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {directory}: {error.strerror}.") from error
    if _IDENTIFYING_CHART_NAME not in charts:
        for suffix in CHART_ENCODERS:
            _remove_exported_chart(directory / f"{_IDENTIFYING_CHART_NAME}.{suffix}")
    write_report_workbook(document, directory / "tables.xlsx")
    for name, chart in charts.items():
        for suffix, encode in CHART_ENCODERS.items():
            with write_atomically(directory / f"{name}.{suffix}") as temporary_path:
                temporary_path.write_bytes(encode(chart, JOURNAL_COLUMN_SIZE.expandedTo(chart.minimumSize())))


def _remove_exported_chart(path: Path) -> None:
    try:
        if path.is_file() and _is_exported_chart(path):
            path.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot remove {path}, which may show names: {error.strerror}.", code="stale_figure"
        ) from error


def _is_exported_chart(path: Path) -> bool:
    """Return whether `path` has the markup, or the pixel size and resolution, that `write_figures` writes."""
    content = path.read_bytes()
    if path.suffix == ".svg":
        return all(signature in content for signature in _SVG_SIGNATURES)
    image = QImage.fromData(content)
    expected_size = JOURNAL_COLUMN_SIZE * (EXPORT_DPI / PIXELS_PER_INCH)
    return image.size() == expected_size and round(image.dotsPerMeterX() * 0.0254) == EXPORT_DPI
