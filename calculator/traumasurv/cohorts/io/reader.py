"""Loading of a delimited file, workbook or DataFrame as a sheet: a DataFrame of text cells."""

import csv
import zipfile
import zlib
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from bayestrees.types import Progress
from traumasurv.cohorts.io.delimited import read_delimited_file
from traumasurv.cohorts.io.header_detection import DetectedHeaders, HeaderRecognizer
from traumasurv.cohorts.io.raw_table import RawTable, build_row_limit_error, clean_raw_table
from traumasurv.cohorts.io.workbook import read_workbook
from traumasurv.errors import InputError

MAX_COHORT_FILE_BYTES = 2_000_000_000
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKUP_SIGNATURES = (
    b"<html", b"<!doctype", b"<table", b"<?xml", b"<meta", b"<style", b"<div", b"mime-version",
)  # fmt: skip
_CORRUPT_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    csv.Error,
    pd.errors.ParserError,
)


def read_sheet(
    path: Path,
    recognize: HeaderRecognizer,
    max_rows: int | None = None,
    *,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return the non-empty rows below the header of the file at `path`, indexed by source row number.

    `attrs["diagnostics"]` of the result records how the file was read and what was skipped.

    Args:
        recognize: Tests whether a cell is a known header. The delimiter, worksheet and header row with the
            most matches are chosen.
        max_rows: Row limit, above which `InputError` is raised.
        encoding: Encoding of a text file. Detected by default.
    """
    report_progress = progress or (lambda fraction: None)
    try:
        if (size := path.stat().st_size) > MAX_COHORT_FILE_BYTES:
            raise InputError(
                f"{path.name} is {size / 1e9:.1f} GB and the limit is 2 GB. Split the file.",
                code="file_too_large",
            )
        with path.open("rb") as file:
            prefix = file.read(200)
        text_prefix = prefix.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
        if prefix.startswith(_WORKBOOK_SIGNATURES):
            table = read_workbook(path, recognize, report_progress)
        elif text_prefix.startswith(_MARKUP_SIGNATURES):
            raise InputError(
                f"{path.name} is a web page (HTML or XML), whatever its name says. "
                "Open it in a spreadsheet program and save it as xlsx or CSV.",
                code="markup_file",
            )
        else:
            table = read_delimited_file(path, recognize, max_rows, encoding, report_progress)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.", code="unreadable_file") from error
    except _CORRUPT_ERRORS as error:
        raise InputError(
            f"{path.name} is damaged or is not a table: {str(error).strip()}.", code="corrupt_table"
        ) from error
    sheet = clean_raw_table(table, lambda: report_progress(1))
    if sheet.empty:
        message = f"{path.name} has no rows under its headings."
        diagnostics = sheet.attrs["diagnostics"]
        raise InputError(" ".join([message, *diagnostics.summary, *diagnostics.problems]), code="no_rows")
    if max_rows and len(sheet) > max_rows:
        raise build_row_limit_error(path, max_rows)
    return sheet


def convert_frame_to_sheet(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert `frame` as if it were read from a file. A named index is a column; rows are numbered from 1."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if frame.empty:
        raise InputError("The DataFrame has no rows or no columns.", code="no_rows")
    headers = DetectedHeaders([" ".join(str(name).split()) for name in frame.columns], 0)
    columns = [_format_frame_column(column) for _, column in frame.items()]
    return clean_raw_table(RawTable(headers, columns), lambda: None)


def _format_frame_column(column: pd.Series[Any]) -> pd.Series[str]:
    codes, values = pd.factorize(column)
    digits = 7 if column.dtype == np.float32 else 15
    cells = [_format_frame_cell(value, digits) for value in values.tolist()]
    remap, texts = pd.factorize(pd.Index([*cells, ""], dtype=str))
    return pd.Series(pd.Categorical.from_codes(remap[codes], texts))


def _format_frame_cell(value: object, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if isinstance(value, list | tuple):
        return "; ".join(map(str, value))
    return value.isoformat(" ", "seconds") if isinstance(value, datetime) else str(value)
