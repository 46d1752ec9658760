"""Reader for xlsx, xls and ods workbooks."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bayestrees.types import Array, Progress
from traumasurv.cohorts.diagnostics import Diagnostic
from traumasurv.cohorts.io import text_columns
from traumasurv.cohorts.io.header_detection import (
    HEADER_SEARCH_ROWS,
    HeaderRecognizer,
    MergedRange,
    detect_headers,
    find_best_header_row,
)
from traumasurv.cohorts.io.raw_table import CONTINUATION_COLUMN, RawTable
from traumasurv.errors import InputError

CellCoordinates = tuple[int, int]  # (row, column), 1-based

MAX_UNPACKED_WORKBOOK_BYTES = 1_000_000_000  # about 25 million cells
_BASE_CELL_LIMIT = 5_000_000  # a bounding box up to this size may be arbitrarily sparse
_CELLS_PER_BYTE = 0.2  # a larger one must have about an eighth of its cells filled
_MAX_WORKSHEET_CELLS = 40_000_000
_XLSX_CELL_TEMPLATE = rb' r="([A-Z]+)(%s\d+)"[^>/]*><[^/]'
_XLSX_COLUMN_PATTERN = re.compile(_XLSX_CELL_TEMPLATE % b"?:")
_XLSX_LAST_CELL_PATTERN = re.compile(rb"(?s).*" + _XLSX_CELL_TEMPLATE % b"")
_ODS_TAG_PATTERN = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)([ />][^<]*)")
_ODS_REPEAT_PATTERN = re.compile(rb'-repeated="(\d+)"')
_XML_BLOCK_BYTES = 1 << 21


def validate_workbook_size(path: Path, progress: Progress) -> None:
    """Raise `InputError` if the workbook at `path` would not fit in memory, without loading it.

    A worksheet is loaded as the full bounding box of its non-empty cells, however sparse that is.
    """
    if not is_zipfile(path):
        return  # the xls format itself limits the worksheet size
    with ZipFile(path) as archive:
        if (size := sum(part.file_size for part in archive.infolist())) > MAX_UNPACKED_WORKBOOK_BYTES:
            raise InputError(
                f"{path.name} unpacks to {size / 1e9:.1f} GB, and the limit for a workbook is 1 GB "
                "(about 25 million cells). Save the worksheet as CSV.",
                code="workbook_too_large",
            )
        is_ods = "content.xml" in archive.namelist()
        iter_bounds = _iter_ods_bounds if is_ods else _iter_xlsx_bounds
        for name, part in ({"": "content.xml"} if is_ods else _find_visible_worksheets(archive)).items():
            xml_bytes = archive.getinfo(part).file_size
            max_cells = min(_BASE_CELL_LIMIT + _CELLS_PER_BYTE * xml_bytes, _MAX_WORKSHEET_CELLS)
            for bottom, rightmost in iter_bounds(_iter_xml_blocks(archive, part, progress)):
                if bottom[0] * rightmost[1] > max_cells:
                    # Report the more extreme cell. A worksheet has 64 times as many rows as columns.
                    row, column = bottom if bottom[0] > 64 * rightmost[1] else rightmost
                    raise InputError(
                        f"The cell {_format_column_letters(column)}{row} makes "
                        f"{repr(name) if name else 'a worksheet'} in {path.name} too large to load. "
                        "Clear it if it is a stray, or save as CSV.",
                        code="distant_cell",
                    )


def _find_visible_worksheets(archive: ZipFile) -> dict[str, str]:
    """Map each visible worksheet's name to its member in the xlsx `archive`."""
    book_part, links_part, parts = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", set(archive.namelist())
    if not {book_part, links_part} <= parts:
        return {}
    targets = {
        link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/").removeprefix("xl/")
        for link in ElementTree.fromstring(archive.read(links_part))
    }
    return {
        sheet.get("name", ""): targets[value]
        for sheet in ElementTree.fromstring(archive.read(book_part)).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and sheet.get("state", "visible") == "visible" and targets.get(value) in parts
    }


def _iter_xml_blocks(archive: ZipFile, part: str, progress: Progress) -> Iterator[bytes]:
    """Yield the member `part` of `archive` in blocks that end at a row boundary."""
    remainder = b""
    with archive.open(part) as file:
        while block := file.read(_XML_BLOCK_BYTES):
            progress(0)
            complete_rows, _, remainder = (remainder + block).rpartition(b"row>")
            yield complete_rows


def _iter_xlsx_bounds(blocks: Iterator[bytes]) -> Iterator[tuple[CellCoordinates, CellCoordinates]]:
    """Yield the bottom and the rightmost non-empty cell so far, after each of `blocks`."""
    rightmost = 0, 0
    for block in blocks:
        if last := _XLSX_LAST_CELL_PATTERN.match(block):
            letters = max(set(_XLSX_COLUMN_PATTERN.findall(block)), key=_parse_column_letters)
            if _parse_column_letters(letters) > rightmost[1]:
                first = next(cell for cell in _XLSX_COLUMN_PATTERN.finditer(block) if cell[1] == letters)
                rightmost = int(re.findall(rb"\d+", first[0])[0]), _parse_column_letters(letters)
            yield (int(last[2]), _parse_column_letters(last[1])), rightmost


def _iter_ods_bounds(blocks: Iterator[bytes]) -> Iterator[tuple[CellCoordinates, CellCoordinates]]:
    row, column, rightmost = 0, 0, (0, 0)
    for block in blocks:
        for tag, attributes in _ODS_TAG_PATTERN.findall(block):
            count = int(repeats[1]) if (repeats := _ODS_REPEAT_PATTERN.search(attributes)) else 1
            if tag == b"table":
                row, rightmost = 0, (0, 0)
            elif tag == b"table-row":
                row, column = row + count, 0
            else:
                column += count
                if b"value-type" in attributes:
                    rightmost = rightmost if rightmost[1] >= column else (row, column)
                    yield (row, column), rightmost


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _format_column_letters(column: int) -> str:
    return _format_column_letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""


def read_workbook(path: Path, recognize: HeaderRecognizer, progress: Progress) -> RawTable:
    """Read the visible worksheet at `path` whose header row has the most cells that `recognize` accepts."""
    validate_workbook_size(path, progress)
    try:
        workbook = _run_cancellable(partial(_open_workbook, path), progress)
    except PasswordError as error:
        raise InputError(
            f"{path.name} is protected by a password. Save a copy without one.", code="encrypted_workbook"
        ) from error
    worksheets = [info for info in workbook.sheets_metadata if info.typ == SheetTypeEnum.WorkSheet]
    hidden = [info.name for info in worksheets if info.visible != SheetVisibleEnum.Visible]
    scores, best = {}, None
    for name in (info.name for info in worksheets if info.name not in hidden):
        sheet, merges = _run_cancellable(partial(_load_worksheet, workbook, name), progress)
        rows = islice(_iter_worksheet_rows(sheet), HEADER_SEARCH_ROWS + 1)
        if head := [list(map(_format_worksheet_cell, row)) for row in rows]:
            scores[name] = find_best_header_row(head, recognize)[0]
            if max(scores, key=scores.__getitem__) == name:
                best = sheet, merges, head
    if best is None:
        raise InputError(
            f"{path.name} is empty{', except for hidden worksheets' if hidden else ''}.", code="empty_file"
        )
    sheet, merges, head = best
    headers = detect_headers(head, recognize, merges)
    columns = _read_worksheet_columns(sheet, headers.row_count, len(head[0]), progress)
    continuations = _fill_merged_cells(columns, merges, headers.row_count)
    worksheet_names = {
        "single_worksheet": [sheet.name] if len(scores) > 1 or hidden else [],
        "similar_worksheets": [x for x in scores if x != sheet.name and scores[x] == scores[sheet.name]],
        "hidden_worksheets": hidden,
    }
    diagnostics = tuple(Diagnostic(code, cells=names) for code, names in worksheet_names.items() if names)
    return RawTable(headers, columns, {CONTINUATION_COLUMN: continuations}, diagnostics)


def _run_cancellable[T](function: Callable[[], T], progress: Progress) -> T:
    """Run the uninterruptible `function` in a daemon thread, which is abandoned if `progress` raises."""
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    while not wait([future], 0.1).done:
        progress(0)
    return future.result()


def _open_workbook(path: Path) -> CalamineWorkbook:
    """Open `path` in the format of its content, since its extension may be wrong."""
    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file)


def _load_worksheet(workbook: CalamineWorkbook, name: str) -> tuple[CalamineSheet, list[MergedRange]]:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _iter_worksheet_rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Iterate over the rows of `sheet`, padded so that they start at cell A1."""
    if sheet.start is None:
        return iter(())
    padding: list[Any] = [""] * sheet.start[1]
    rows = sheet.iter_rows(preserve_errors=True)
    return (padding + row for row in rows) if padding else rows


def _read_worksheet_columns(
    sheet: CalamineSheet, skip_rows: int, width: int, progress: Progress
) -> list[pd.Series[str]]:
    chunks: list[list[text_columns.ColumnChunk]] = [[] for _ in range(width)]
    rows, rows_read = islice(_iter_worksheet_rows(sheet), skip_rows, None), 0
    while batch := list(islice(rows, text_columns.CELLS_PER_CHUNK // 4 // width + 1)):
        progress(min((rows_read := rows_read + len(batch)) / sheet.height, 1))
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(_factorize_worksheet_chunk(cells))
    return text_columns.assemble_columns(chunks, progress)


def _factorize_worksheet_chunk(cells: tuple[Any, ...]) -> text_columns.ColumnChunk:
    if not {bool, CellError}.isdisjoint(map(type, cells)):  # otherwise True would be factorized as 1
        cells = tuple(map(_format_worksheet_cell, cells))
    codes, values = pd.factorize(np.fromiter(cells, object, len(cells)), use_na_sentinel=False)
    texts = np.fromiter(map(_format_worksheet_cell, values), object, len(values))
    return text_columns.pack_column_chunk(codes, texts)


def _format_worksheet_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, CellError):
        return cell.value
    return cell.isoformat(" ", "seconds") if isinstance(cell, datetime) else str(cell)


def _fill_merged_cells(columns: list[pd.Series[str]], merges: list[MergedRange], skip_rows: int) -> Array:
    """Copy the text of vertically merged cells to each of their rows, in place in `columns`.

    Return an int array that is 1 for the rows in which most non-empty cells were copied.
    """
    row_count = len(columns[0])
    sources: dict[int, Array] = {}
    for (first, index), (last, _) in merges:
        if skip_rows <= first < last and index < len(columns):
            if index not in sources:
                sources[index] = np.arange(row_count)
            sources[index][first - skip_rows : last - skip_rows + 1] = first - skip_rows
    copied_counts = np.zeros(row_count, int)
    for index, source in sources.items():
        columns[index] = columns[index].iloc[source].reset_index(drop=True)
        copied_counts += source != np.arange(row_count)
    if not sources:
        return copied_counts
    nonempty_counts = sum(text_columns.find_nonempty_cells(column).astype(int) for column in columns)
    return np.asarray(2 * copied_counts > nonempty_counts, int)
