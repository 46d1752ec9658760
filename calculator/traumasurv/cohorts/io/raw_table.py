"""The raw output of a file reader, and its conversion to a clean sheet."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.cohorts.diagnostics import Diagnostic, Diagnostics
from traumasurv.cohorts.io.header_detection import DetectedHeaders
from traumasurv.cohorts.io.text_columns import find_nonempty_cells
from traumasurv.errors import InputError

# Marker columns, added to a sheet only if some row needs them.
OVERFLOW_COLUMN = "(beyond the last heading)"  # the row's cells past the last header
SHORTFALL_COLUMN = "(cells lacking)"  # how many cells a line of text is missing
CONTINUATION_COLUMN = "(merged with the row above)"  # 1 if most of the row's cells are merged from above


@dataclass(frozen=True, eq=False)
class RawTable:
    """The headers and text columns of a file, before cleaning."""

    headers: DetectedHeaders
    columns: list[pd.Series[str]]  # the cells below the headers
    marker_columns: dict[str, Array] = field(default_factory=dict)  # name -> integer for each row
    diagnostics: tuple[Diagnostic, ...] = ()  # how the file was read, and what was skipped


def build_row_limit_error(path: Path, max_rows: int) -> InputError:
    """Return the error for a file at `path` that has more than `max_rows` rows."""
    return InputError(
        f"{path.name} has more than {max_rows:,} rows, which is the limit. Split the file.",
        code="too_many_rows",
    )


def clean_raw_table(table: RawTable, check_cancelled: Callable[[], object]) -> pd.DataFrame:
    """Convert `table` to a sheet with unique column names, indexed by 1-based source row number.

    Drop empty rows, repeated header rows and unnamed empty columns. `check_cancelled` is called periodically.
    """
    names, columns = table.headers.names, dict[str, "pd.Series[str]"]()
    name_counts: Counter[str] = Counter()
    for index, column in enumerate(table.columns):
        if index >= len(names):
            if find_nonempty_cells(column).any():
                columns[OVERFLOW_COLUMN] = column.astype(str) + columns.get(OVERFLOW_COLUMN, "")
        elif names[index] or find_nonempty_cells(column).any():
            name = names[index] or f"Column {index + 1}"
            name_counts[name] += 1
            columns[name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"] = column
    keep = np.ones(len(table.columns[0]) if table.columns else 0, bool)
    keep[_find_rows_equal_to([""] * len(table.columns), table, check_cancelled)] = False
    keep[_find_rows_equal_to(names, table, check_cancelled)] = False
    for name, counts in table.marker_columns.items():
        if counts[keep].any():
            codes, uniques = pd.factorize(counts)
            labels = pd.Index([str(count or "") for count in uniques])
            columns[name] = pd.Series(pd.Categorical.from_codes(codes, labels))
    if not keep.all():
        for name, column in columns.items():
            check_cancelled()
            columns[name] = _drop_unused_categories(column[keep])
    sheet = pd.DataFrame(columns, copy=False)
    sheet.index += table.headers.row_count + 1
    sheet.attrs = {"diagnostics": Diagnostics(table.diagnostics)}
    return sheet


def _drop_unused_categories(column: pd.Series[Any]) -> pd.Series[Any]:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    used = np.bincount(column.cat.codes, minlength=len(column.cat.categories)) > 0
    return column if used.all() else column.cat.set_categories(column.cat.categories[used])


def _find_rows_equal_to(cells: list[str], table: RawTable, check_cancelled: Callable[[], object]) -> Array:
    """Return the indices of the rows equal to `cells`. Categorical columns go first, as they are cheapest."""
    rows = np.arange(len(table.columns[0]) if table.columns else 0)
    pairs = zip(cells, table.columns, strict=False)
    for cell, column in sorted(pairs, key=lambda pair: pair[1].dtype != "category"):
        if len(rows):
            check_cancelled()
            subset = column.iloc[rows]
            rows = rows[(subset.str.strip() == cell).to_numpy() if cell else ~find_nonempty_cells(subset)]
    return rows
