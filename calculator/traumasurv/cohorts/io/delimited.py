"""Reader for delimited text files, with detection of the encoding and delimiter."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.cohorts.diagnostics import Diagnostic
from traumasurv.cohorts.io import text_columns
from traumasurv.cohorts.io.header_detection import (
    HEADER_SEARCH_ROWS,
    HeaderRecognizer,
    detect_headers,
    find_best_header_row,
)
from traumasurv.cohorts.io.raw_table import SHORTFALL_COLUMN, RawTable, build_row_limit_error
from traumasurv.errors import InputError

_CANDIDATE_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ENCODING_HINT = (
    'Save it as CSV in UTF-8 or as xlsx, or name its encoding in a mapping, such as "encoding": "gbk".'
)
_NON_ASCII_WORD_PATTERN = r"[a-zA-Z]{0,19}[^\0-\x7f][^\s,;|\"]{0,20}"
_EOF_SENTINEL = "\0"  # appended as a last line, which only an unclosed quote absorbs
_CANDIDATE_DELIMITERS = ",;\t|"
_DIALECT_SAMPLE_LINES, _OVERFLOW_COLUMN_COUNT, _TEXT_BLOCK_BYTES = 1000, 8, 1 << 20


@dataclass(frozen=True)
class _DelimitedFile:
    path: Path
    encoding: str
    delimiter: str = ","
    quoting: Any = csv.QUOTE_MINIMAL

    def iter_lines(self, progress: Progress | None = None) -> Iterator[str]:
        with self.path.open(encoding=self.encoding, newline="") as file:
            while lines := file.readlines(_TEXT_BLOCK_BYTES):
                if progress:
                    progress(1)
                yield from lines

    def parse_lines(self, lines: Iterator[str] | list[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, quoting=self.quoting)


class EncodingError(InputError):
    """The file cannot be decoded, but may be readable in an encoding that the user specifies."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {_ENCODING_HINT}", code="unknown_encoding")
        self.reason = reason


class _StrayQuoteError(InputError):
    def __init__(self, path: Path, line_number: int) -> None:
        super().__init__(
            f'{path.name} is damaged: a quotation mark (") on line {line_number} is not closed on that line, '
            "so the rows after it would be lost. Remove the mark, or save the file as xlsx.",
            code="unclosed_quote",
        )


def read_delimited_file(
    path: Path, recognize: HeaderRecognizer, max_rows: int | None, encoding: str | None, progress: Progress
) -> RawTable:
    """Read the text file at `path`, detecting its encoding unless `encoding` is set.

    `recognize` tests whether a cell is a known header. A file far over `max_rows` is rejected before parsing.
    """
    line_count, sample = _scan_text_file(path, progress)
    if max_rows and line_count > max_rows + HEADER_SEARCH_ROWS:
        raise build_row_limit_error(path, max_rows)
    encoding, diagnostics = (encoding, ()) if encoding else _detect_encoding(path, sample)
    file = _DelimitedFile(path, re.sub("(?i)^utf[-_]?8$", "utf_8_sig", encoding))
    encoding_error = EncodingError(f"{path.name} cannot be read in the encoding {encoding!r}.")
    try:
        path.open(encoding=file.encoding).close()
    except LookupError as error:
        raise encoding_error from error
    try:
        return replace(
            _detect_dialect_and_parse(file, recognize, line_count, progress), diagnostics=diagnostics
        )
    except UnicodeError as error:
        raise encoding_error from error


def _scan_text_file(path: Path, progress: Progress) -> tuple[int, bytes]:
    """Return the line count and a sample for encoding detection: the first non-ASCII block, if any."""
    line_count, sample, block = 0, b"", b""
    with path.open("rb") as file:
        while file.peek(1):
            progress(0)
            block = file.read(_TEXT_BLOCK_BYTES)
            block += b"" if b"\0" in block else file.readline(_TEXT_BLOCK_BYTES)
            line_count += block.count(b"\n")
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block
    return line_count + (not block.rstrip(b"\0").endswith(b"\n")), sample


def _detect_encoding(path: Path, sample: bytes) -> tuple[str, tuple[Diagnostic, ...]]:
    """Almost any bytes decode as Windows-1252, so that result comes with a word for the user to check."""
    match = charset_normalizer.from_bytes(sample, cp_isolation=_CANDIDATE_ENCODINGS, threshold=1).best()
    if match is None:
        raise EncodingError(f"{path.name} is not text in UTF-8 or a Western European encoding.")
    if match.encoding == "cp1252" and (word := re.search(_NON_ASCII_WORD_PATTERN, str(match))):
        return match.encoding, (
            Diagnostic("assumed_encoding", values={"hint": _ENCODING_HINT}, cells=[word[0]]),
        )
    return match.encoding, ()


def _detect_dialect_and_parse(
    file: _DelimitedFile, recognize: HeaderRecognizer, line_count: int, progress: Progress
) -> RawTable:
    head = list(islice(file.iter_lines(), _DIALECT_SAMPLE_LINES))
    if not any(map(str.strip, head)) or "\0" in "".join(head):
        raise InputError(
            f"{file.path.name} is empty or is not a table. Use CSV, TSV, xlsx, xls or ods.", code="empty_file"
        )

    def score_dialect(candidate: _DelimitedFile) -> tuple[int, int]:
        rows = [next(candidate.parse_lines([line])) for line in head[:HEADER_SEARCH_ROWS]]
        return find_best_header_row(rows, recognize)[0]

    file = max((replace(file, delimiter=delimiter) for delimiter in _CANDIDATE_DELIMITERS), key=score_dialect)
    try:
        return _parse_delimited_file(file, head, recognize, line_count, progress)
    except _StrayQuoteError:
        counts = [line.count(file.delimiter) for line in file.iter_lines(progress) if line.strip()]
        header_index = next(i for i, count in enumerate(counts) if count == max(counts[:HEADER_SEARCH_ROWS]))
        if len(set(counts[header_index:])) > 1 or head[header_index].startswith('"'):
            raise
    # Every line has the same number of delimiters, so the quotes are literal characters.
    return _parse_delimited_file(replace(file, quoting=csv.QUOTE_NONE), head, recognize, line_count, progress)


def _parse_delimited_file(
    file: _DelimitedFile, head: list[str], recognize: HeaderRecognizer, line_count: int, progress: Progress
) -> RawTable:
    try:
        rows = list(file.parse_lines(head))
        headers = detect_headers(rows, recognize)
        max_width = max(map(len, rows)) + _OVERFLOW_COLUMN_COUNT
        columns = _read_delimited_columns(file, headers.row_count, max_width, line_count, progress)
    except csv.Error, pd.errors.ParserError:
        # Raise the more specific _StrayQuoteError if an unclosed quote is the cause.
        width = max(line.count(file.delimiter) for line in head[:HEADER_SEARCH_ROWS]) + 1
        _count_row_cells(file, width, progress)
        raise
    width = max((index + 1 for index, name in enumerate(headers.names) if name), default=1)
    # pandas silently pads short rows and lets a quote span lines. Count cells unless both are ruled out.
    has_row_per_line = headers.row_count + len(columns[0]) == line_count
    if has_row_per_line and text_columns.find_nonempty_cells(columns[width - 1]).all():
        return RawTable(headers, columns)
    cell_counts = _count_row_cells(file, width, progress)[headers.row_count :]
    if len(cell_counts) != len(columns[0]):
        raise csv.Error("its quotation marks or line ends leave the number of rows in doubt")
    return RawTable(headers, columns, {SHORTFALL_COLUMN: np.maximum(width - cell_counts, 0)})


def _read_delimited_columns(
    file: _DelimitedFile, skip_rows: int, width: int, line_count: int, progress: Progress
) -> list[pd.Series[str]]:
    chunks: list[list[text_columns.ColumnChunk]] = [[] for _ in range(width)]
    with pd.read_csv(
        file.path,
        sep=file.delimiter,
        encoding=file.encoding,
        quoting=file.quoting,
        compression=None,
        header=None,
        names=range(width),
        dtype=object,
        skiprows=skip_rows,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=text_columns.CELLS_PER_CHUNK // width + 1,
    ) as reader:
        rows_read = 0
        for chunk in reader:
            progress(min((rows_read := rows_read + len(chunk)) / line_count, 1))
            for column, (_, cells) in zip(chunks, chunk.items(), strict=True):
                column.append(_factorize_csv_chunk(cells.to_numpy()))
    return text_columns.assemble_columns(chunks, progress)


def _factorize_csv_chunk(cells: Array) -> text_columns.ColumnChunk:
    """Factorize `cells` by object address, which is faster than by text: pandas interns equal cells."""
    codes, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.intp), size_hint=256)
    representatives = np.empty(len(addresses), np.intp)
    representatives[codes] = np.arange(len(codes))
    return text_columns.pack_column_chunk(codes, cells[representatives])


def _count_row_cells(file: _DelimitedFile, width: int, progress: Progress) -> Array:
    """Return each row's cell count. Raise `_StrayQuoteError` if a quote absorbs rows or is never closed."""
    counts, line_number = [], 0
    rows = file.parse_lines(chain(file.iter_lines(progress), ["\n", _EOF_SENTINEL]))
    try:
        for row in rows:
            if rows.line_num > line_number + 1 and _has_runaway_quote(row, file.delimiter, width):
                raise _StrayQuoteError(file.path, line_number + 1)
            # If the quoted delimiters account exactly for the missing cells, the rest are shifted.
            shifted = len(row) < width == len(row) + "".join(row).count(file.delimiter)
            counts.append(0 if shifted else len(row))
            line_number = rows.line_num
    except csv.Error as error:  # the csv module's field size limit was exceeded
        raise _StrayQuoteError(file.path, line_number + 1) from error
    return np.array(counts[:-2])


def _has_runaway_quote(row: list[str], delimiter: str, width: int) -> bool:
    """Return whether a continuation line of a quoted cell, with the cells after it, resembles a full row."""
    if row[-1].endswith(_EOF_SENTINEL):
        return True
    for index, cell in enumerate(row):
        extra_lines = cell.splitlines()[1:]
        for line_number, line in enumerate(extra_lines, 1):
            cells = line.split(delimiter)
            count = len(cells) + (len(row) - index - 1 if line_number == len(extra_lines) else 0)
            if len(cells) > 1 and count >= 0.75 * width and any(x.strip('"').isdigit() for x in cells):
                return True
    return False
