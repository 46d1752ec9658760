"""Export of report tables to spreadsheets, with numeric cells as numbers and no text as a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from traumasurv.cohorts.writing import WorksheetCell, create_workbook, escape_formula, write_worksheet
from traumasurv.files import write_atomically
from traumasurv.reports.rendering.document import (
    P_VALUE_FORMAT,
    PROBABILITY_FORMAT,
    Cell,
    Heading,
    NumberCell,
    Paragraph,
    ReportDocument,
    ReportTable,
)

_NAMED_EXCEL_FORMATS = {
    PROBABILITY_FORMAT: '[>0.999]">99.9%";[<0.001]"<0.1%";0.0%',
    P_VALUE_FORMAT: '[<0.001]"<0.001";0.000',
}
# Displayed text that starts with a sign but is not a formula, and so needs no escaping on the clipboard.
_SIGNED_METRIC_PATTERN = re.compile(r"[-+][\d.,]+%?( \([-+\d.,%]+ to [-+\d.,%]+\))?")
_MAX_SHEET_NAME_CHARS, _MAX_SHEET_COLUMN_WIDTH = 28, 60


def format_tsv(rows: Iterable[Sequence[str]]) -> str:
    """Format `rows` as tab-separated text for the clipboard, with formulas escaped."""
    buffer = io.StringIO()
    escaped_rows = (
        [cell if _SIGNED_METRIC_PATTERN.fullmatch(cell) else escape_formula(cell) for cell in row]
        for row in rows
    )
    csv.writer(buffer, "excel-tab", lineterminator="\n").writerows(escaped_rows)
    return buffer.getvalue()


def write_report_workbook(document: ReportDocument, path: Path) -> None:
    """Write each table of `document` to a worksheet at `path`, with unrounded numbers.

    A final worksheet lists the paragraphs, because they include the cautions.
    """
    with write_atomically(path) as temporary_path, create_workbook(temporary_path) as workbook:
        for index, (name, table) in enumerate(_iter_named_tables(document), start=1):
            title = " ".join(re.findall(r"[\w-]+", name))[:_MAX_SHEET_NAME_CHARS]
            columns = list(_iter_sheet_columns(table))
            widths = [
                min(max(len(str(cell)) for cell in cells) + 2, _MAX_SHEET_COLUMN_WIDTH) for cells in columns
            ]
            header, *rows = zip(*columns, strict=True)
            cells = [list(map(_to_worksheet_cell, row)) for row in rows]
            sheet = write_worksheet(
                workbook, f"{index} {title}".strip(), header, widths, cells, wrap_text=True
            )
            sheet.freeze_panes(1, 0)


def _iter_named_tables(document: ReportDocument) -> Iterator[tuple[str, ReportTable]]:
    heading, notes = document.title, []
    for block in (*document.blocks, *document.appendix):
        match block:
            case Heading(text):
                heading = text
            case Paragraph(text):
                notes.append([heading, text])
            case ReportTable():
                yield block.sheet_name or heading, block
    yield "Notes", ReportTable(["Section", "Note"], notes)


def _iter_sheet_columns(table: ReportTable) -> Iterator[list[Cell]]:
    """Yield the columns of `table`, header first. One with intervals is followed by one for each bound."""
    for header, *cells in zip(table.header, *table.rows, strict=True):
        columns = zip((header, f"{header}: from", f"{header}: to"), *map(_split_interval, cells), strict=True)
        yield list(next(columns))
        yield from (list(bounds) for bounds in columns if any(bounds[1:]))


def _split_interval(cell: Cell) -> Sequence[Cell]:
    """Return cells for the value and the two bounds of `cell`. The bounds are empty if it has none."""
    if isinstance(cell, str) or not cell.has_interval:
        return cell, "", ""
    return [NumberCell(value, cell.number_format) for value in (cell.value, cell.low, cell.high)]


def _to_worksheet_cell(cell: Cell) -> WorksheetCell:
    if isinstance(cell, str) or not math.isfinite(cell.value):
        return str(cell) or None
    return cell.value, _to_excel_format(cell.number_format)


def _to_excel_format(number_format: str) -> str:
    """Translate the `number_format` of a `NumberCell`. Excel has no format for significant digits."""
    if not number_format.endswith(("f", "%")):
        return _NAMED_EXCEL_FORMATS.get(number_format, "General")
    flags, _, precision = number_format[:-1].partition(".")
    digits = ("#,##" if "," in flags else "") + format(0, f".{precision}{number_format[-1]}")
    return f"+{digits};-{digits}" if "+" in flags else digits
