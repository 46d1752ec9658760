"""Export of tables as CSV or xlsx, with protection against formula injection."""

import csv
import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.estimated_grades import has_estimated_grades
from traumasurv.clinical.screening import FIELDS, NOT_TESTABLE, SCREENING_NAMES, Field
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.estimate_flags import ESTIMATED_COLUMN, format_estimate_flags
from traumasurv.errors import InputError
from traumasurv.files import write_atomically

CellConverter = Callable[[str], object]
WorksheetCell = str | float | tuple[float, str] | None  # a tuple is a number and its Excel number format
MAX_WORKSHEET_ROWS = 1_048_575
_WRITE_BATCH_ROWS = 5000
_format_seven_digits = "{:.7g}".format
# A formula can begin at the start of a non-numeric cell, or after any locale's field separator.
_FORMULA_SIGN = r"[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20]"  # ASCII or full-width
_FORMULA_PATTERN = re.compile(
    rf"^(?![-+]?\d*[.,]?\d*$)(?={_FORMULA_SIGN}|[\t\r])|(?<=[;\t\r\n])(?={_FORMULA_SIGN})"
)
_ROUND_TRIP_NUMBER_PATTERN = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d{0,5}[1-9])?")


def build_export_frame(cohort: Cohort, results: dict[str, Any] | None = None) -> pd.DataFrame:
    """Return a table of the id, the `results` columns, and the parsed and source columns of `cohort`."""
    outcome = np.nan_to_num(cohort.survived, nan=-1).astype(np.int8)
    columns = {"id": cohort.metadata["id"], **(results or {})}
    if has_estimated_grades(cohort.patients).any():
        columns[ESTIMATED_COLUMN] = format_estimate_flags(cohort.patients)
    columns["outcome"] = pd.Categorical.from_codes(outcome, pd.Index(["dead", "alive"]))
    for name, field in FIELDS.items():
        if name not in columns and (name in SCREENING_NAMES or not np.isnan(cohort.patients[name]).all()):
            columns[name] = _format_field_column(field, cohort.patients[name])
    columns |= {
        str(name): values for name, values in cohort.metadata.items() if name not in (*columns, "note")
    }
    for header, values in (*cohort.unmapped_columns.items(), *cohort.mapped_columns.items()):
        name = str(header)
        if cohort.roles.get(name) == name and name in columns and _is_redundant_column(columns[name], values):
            continue
        while name in columns:
            name += " (input)"
        columns[name] = values
    return pd.DataFrame(columns, copy=False)


def _is_redundant_column(values: Any, cells: pd.Series[str]) -> bool:
    """Return whether the exported `values` reproduce the source `cells` exactly."""
    exported = pd.Series(values)
    rows = ~pd.DataFrame({"exported": exported.array, "source": cells.array}).duplicated().to_numpy()
    return [text or "" for text in _convert_column_cells(exported[rows], str, str)] == cells[rows].tolist()


def _format_field_column(field: Field, values: Array) -> pd.Categorical:
    """Format `values` of `field` as numbers or labels, with the categories ordered by value."""
    codes, uniques = pd.factorize(values, sort=True)
    formatted = [
        field.format_value(v) if field.is_categorical or v == NOT_TESTABLE else _round_export_number(float(v))
        for v in uniques
    ]
    remap, cells = pd.factorize(pd.Index(formatted, dtype=object))  # rounding can create duplicates
    return pd.Categorical.from_codes(np.append(remap, -1)[codes], cells)


def _round_export_number(value: float) -> float:
    return int(value) if value.is_integer() else float(_format_seven_digits(value))


def validate_table_format(path: Path, row_count: int = 0) -> None:
    """Raise `InputError` unless `path` ends in .csv or .xlsx and that format can hold `row_count` rows."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(
            f"Cannot write {path.name}: the name must end in .csv or .xlsx.", code="unsupported_output_format"
        )
    if path.suffix.lower() == ".xlsx" and row_count > MAX_WORKSHEET_ROWS:
        raise InputError(
            f"A worksheet holds {MAX_WORKSHEET_ROWS:,} rows, not {row_count:,}. Write a .csv file.",
            code="too_many_worksheet_rows",
        )


def write_table(frame: pd.DataFrame, path: Path, *, progress: Progress | None = None) -> None:
    """Write `frame` atomically to `path`, as CSV or xlsx according to its suffix."""
    validate_table_format(path, len(frame))
    write = _write_table_csv if path.suffix.lower() == ".csv" else _write_table_xlsx
    with write_atomically(path) as temporary_path:
        write(frame, temporary_path, progress or (lambda fraction: None))


def _convert_column_cells(
    column: pd.Series[Any], convert_text: CellConverter, convert_number: CellConverter
) -> list[Any]:
    """Return the cells of `column`, with None where missing. Each unique value is converted once."""
    codes, uniques = pd.factorize(column)
    if isinstance(uniques, pd.DatetimeIndex):
        uniques = uniques.strftime("%Y-%m-%d" if uniques.is_normalized else "%Y-%m-%d %H:%M:%S")
    if uniques.dtype.kind == "f":
        values = list(map(convert_number, map(_format_seven_digits, uniques.tolist())))
    else:
        values = [convert_text(v) if isinstance(v, str) else convert_number(str(v)) for v in uniques.tolist()]
    cells: list[Any] = np.array([*values, None], object)[codes].tolist()
    return cells


def escape_formula(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet could read the start of a formula in `text`."""
    return _FORMULA_PATTERN.sub("'", text)


def _write_table_csv(frame: pd.DataFrame, path: Path, progress: Progress) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without a BOM, Excel assumes ANSI
        writer = csv.writer(file)
        writer.writerow(escape_formula(str(name)) for name in frame.columns)
        for start in range(0, len(frame), _WRITE_BATCH_ROWS):
            progress(start / len(frame))
            batch = frame.iloc[start : start + _WRITE_BATCH_ROWS]
            columns = [_convert_column_cells(column, escape_formula, str) for _, column in batch.items()]
            writer.writerows(zip(*columns, strict=True))


def _convert_xlsx_text(text: str) -> object:
    """Convert `text` to a number only if it round-trips, so that leading zeros are preserved."""
    return float(text) if _ROUND_TRIP_NUMBER_PATTERN.fullmatch(text) else text or None


def _convert_xlsx_number(text: str) -> object:
    """Convert `text` to a number, unless it is infinite, which xlsx cannot store."""
    return float(text) if math.isfinite(float(text)) else text


def _write_table_xlsx(frame: pd.DataFrame, path: Path, progress: Progress) -> None:
    header = list(map(str, frame.columns))
    widths = [50 if name == "note" else max(11, len(name) + 4) for name in header]
    with create_workbook(path) as workbook:
        sheet = write_worksheet(workbook, "Sheet1", header, widths, _iter_xlsx_rows(frame, progress))
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(frame), len(header) - 1)


def _iter_xlsx_rows(frame: pd.DataFrame, progress: Progress) -> Iterator[Sequence[WorksheetCell]]:
    for start in range(0, len(frame), _WRITE_BATCH_ROWS):
        columns = [
            _convert_column_cells(column, str if name == "id" else _convert_xlsx_text, _convert_xlsx_number)
            for name, column in frame.iloc[start : start + _WRITE_BATCH_ROWS].items()
        ]
        for row, cells in enumerate(zip(*columns, strict=True), start + 1):
            if row % 200 == 1:
                progress(row / len(frame))
            yield cells


@contextmanager
def create_workbook(path: Path) -> Iterator[Any]:
    """Yield an XlsxWriter workbook, and save it to `path`, which must come from `write_atomically`.

    Rows are spooled next to `path` and zipped in memory, so that a full disk leaves no archive open.
    """
    import xlsxwriter

    buffer = BytesIO()
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    workbook = xlsxwriter.Workbook(buffer, options)
    try:
        yield workbook
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)
        raise error.args[0] from None
    finally:
        for sheet in workbook.worksheets():
            with suppress(OSError):
                sheet.row_data_fh.close()
    path.write_bytes(buffer.getbuffer())


def write_worksheet(
    workbook: Any,
    name: str,
    header: Sequence[str],
    widths: Sequence[int],
    rows: Iterable[Sequence[WorksheetCell]],
    *,
    wrap_text: bool = False,
) -> Any:
    """Stream `header` and `rows` to a new worksheet `name` of `workbook`, and return that worksheet.

    A string is never written as a number or a formula. `widths` are in characters, and longer text wraps
    if `wrap_text` is true.
    """
    sheet, bold = workbook.add_worksheet(name), workbook.add_format({"bold": True})
    style = {"text_wrap": True, "valign": "top"} if wrap_text else {}
    get_format = cache(lambda number_format: workbook.add_format({**style, "num_format": number_format}))
    for column, (text, width) in enumerate(zip(header, widths, strict=True)):
        sheet.set_column(column, column, width, get_format("General") if wrap_text else None)
        sheet.write_string(0, column, text, bold)
    for row, cells in enumerate(rows, start=1):
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                status = sheet.write_string(row, column, cell)
            elif isinstance(cell, tuple):
                status = sheet.write_number(row, column, cell[0], get_format(cell[1]))
            else:
                status = cell is not None and sheet.write_number(row, column, cell)
            if status:
                raise InputError(
                    f"Row {row} has more columns or text than a worksheet holds. "
                    "Shorten it or, for a cohort, use .csv.",
                    code="worksheet_row_too_large",
                )
    return sheet
