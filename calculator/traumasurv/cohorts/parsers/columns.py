"""Source columns and their parsed values, computed once per unique text."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.normalization import normalize_cell
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.diagnostics import ParseDiagnostics, select_invalid_cells
from traumasurv.cohorts.io.text_columns import factorize_column, parse_numeric_texts
from traumasurv.cohorts.parsers.numbers import parse_role_number
from traumasurv.cohorts.vocabulary import (
    QUANTITY_ROLES,
    ROLE_CATEGORIES,
    ROLE_LABELS,
    SCALE_KEY,
    UNKNOWN,
    is_missing_cell,
)
from traumasurv.errors import InputError

_COLUMN_SAMPLE_ROWS, _COLUMN_SAMPLE_VALUES, _CELL_PROGRESS_INTERVAL = 2000, 100, 10_000


class RawColumn:
    """A source column, factorized into unique texts. Derived values are cached across mappings."""

    def __init__(self, series: pd.Series[str], patient_rows: Array | slice = slice(None)) -> None:
        """Wrap `series`. Only `patient_rows` are counted, so that a totals row raises no question."""
        self.series, self.header, self._patient_rows = series, str(series.name), patient_rows
        self._cached_column: MappedColumn | None = None
        self.progress: Progress | None = None  # callback of the current operation; raises to cancel it

    def iter_with_progress[T](self, items: Iterable[T]) -> Iterator[T]:
        """Yield `items`, calling `self.progress` periodically so that the operation can be cancelled."""
        for index, item in enumerate(items):
            if self.progress and index % _CELL_PROGRESS_INTERVAL == _CELL_PROGRESS_INTERVAL - 1:
                self.progress(1)
            yield item

    def map_to_role(self, role: str, codes: Mapping[str, str]) -> MappedColumn:
        """Return this column under `role` and `codes`. The most recent result is cached."""
        if not self._cached_column or (self._cached_column.role, self._cached_column.codes) != (role, codes):
            self._cached_column = MappedColumn(self, role, codes)
        return self._cached_column

    @cached_property
    def _factorized(self) -> tuple[Array, list[str]]:
        return factorize_column(self.series)

    @property
    def text_indices(self) -> Array:
        """Each row's index into `unique_texts`."""
        return self._factorized[0]

    @property
    def unique_texts(self) -> list[str]:
        return self._factorized[1]

    @cached_property
    def normalized_texts(self) -> list[str]:
        return list(map(normalize_cell, self.iter_with_progress(self.unique_texts)))

    @cached_property
    def text_counts(self) -> Array:
        return np.bincount(self.text_indices[self._patient_rows], minlength=len(self.unique_texts))

    @cached_property
    def value_counts(self) -> Counter[str]:
        """Row count of each normalized text."""
        counts: Counter[str] = Counter()
        for text, count in zip(self.normalized_texts, self.text_counts.tolist(), strict=True):
            counts[text] += count
        return +counts

    @cached_property
    def sample_counts(self) -> Counter[str]:
        """Counts of the most frequent non-missing normalized texts, in evenly spaced sample rows."""
        cells = self.series.iloc[:: len(self.series) // _COLUMN_SAMPLE_ROWS + 1]
        sample: Counter[str] = Counter()
        for text, count in Counter(cells.tolist()).most_common(_COLUMN_SAMPLE_VALUES):
            if not is_missing_cell(normalized := normalize_cell(text)):
                sample[normalized] += count
        return sample


@dataclass(frozen=True, eq=False)
class MappedColumn:
    """A source column with a role. `codes` maps normalized cells to meanings, and holds column-level keys."""

    raw: RawColumn
    role: str
    codes: Mapping[str, str] = field(default_factory=dict)

    @property
    def header(self) -> str:
        return self.raw.header

    @cached_property
    def decoded_texts(self) -> list[str]:
        """The unique texts, normalized and translated through `codes`."""
        return [self.codes.get(text, text) for text in self.raw.normalized_texts]

    @cached_property
    def parsed(self) -> tuple[Array, Array]:
        """The float value of each unique text, and a mask of the invalid texts."""
        texts = self.raw.unique_texts
        values = np.full(len(texts), np.nan, float if self.role in QUANTITY_ROLES else np.float32)
        invalid = np.zeros(len(texts), bool)
        # These columns can have a unique value per row, so parse small plain numbers in bulk first.
        if self.role in (*QUANTITY_ROLES, "age") and not self.codes:
            numbers = parse_numeric_texts(texts)
            np.copyto(values, numbers, where=(numbers >= 0) & (numbers <= FIELDS["age"].high))
        scale = self.codes.get(SCALE_KEY, "")
        for index in self.raw.iter_with_progress(np.flatnonzero(np.isnan(values))):
            text = normalize_cell(texts[index])
            try:
                values[index] = parse_cell_value(self.role, self.codes.get(text, text), scale)
            except InputError:
                invalid[index] = True
        return values, invalid

    @property
    def values(self) -> Array:
        return np.asarray(self.parsed[0][self.raw.text_indices])

    def count_invalid_values(self) -> Counter[str]:
        """Return the row count of each invalid normalized text."""
        texts = (self.raw.normalized_texts[index] for index in np.flatnonzero(self.parsed[1]))
        return +Counter({text: self.raw.value_counts[text] for text in texts})

    def map_rows(self, convert: Callable[[str], object], dtype: type = bool) -> Array:
        """Return `convert` of each row's decoded text, as an array of `dtype`."""
        return np.asarray(np.array(list(map(convert, self.decoded_texts)), dtype)[self.raw.text_indices])

    def match_rows(self, *meanings: str) -> Array:
        """Return a mask of the rows whose decoded text is one of `meanings`."""
        return self.map_rows(meanings.__contains__)

    def mask_missing_cells(self) -> pd.Series[str]:
        """Return the source cells, with "" for those that decode to `UNKNOWN`."""
        return self.raw.series.astype(str).mask(self.match_rows(UNKNOWN), "")

    def read_values(self, diagnostics: ParseDiagnostics, *, reject: bool = True) -> Array:
        """Return each row's value, with NaN for invalid cells.

        Report those cells to `diagnostics`, and reject their rows if `reject` is set.
        """
        if (invalid := self.parsed[1]).any():
            texts = [text.strip() for text in self.raw.unique_texts]
            mask, cells = select_invalid_cells(texts, invalid, self.raw.text_indices)
            values = {"label": ROLE_LABELS[self.role], "expected": _describe_accepted_cells(self.role)}
            diagnostics.report_rows(mask, "invalid_value", self.header, cells=cells, reject=reject, **values)
        return self.values


RawColumns = Mapping[str, RawColumn]  # source columns by header


class MappedColumns(list[MappedColumn]):
    """The columns that have a role, in file order."""

    def filter_roles(self, *roles: str) -> list[MappedColumn]:
        """Return the columns that have one of `roles`."""
        return [column for column in self if column.role in roles]

    def find_role(self, role: str) -> MappedColumn | None:
        """Return the first column that has `role`, or None."""
        return next(iter(self.filter_roles(role)), None)


def parse_cell_value(role: str, text: str, scale: str = "") -> float:
    """Return decoded `text` as a number in `scale` or a category index of `role`, or NaN if it is missing.

    Raise `InputError` if it is invalid.
    """
    if role not in ROLE_CATEGORIES:
        return parse_role_number(role, text, scale)
    if text in ROLE_CATEGORIES[role]:
        return ROLE_CATEGORIES[role].index(text)
    if text not in ("", UNKNOWN):
        raise InputError(text)
    return math.nan


def _describe_accepted_cells(role: str) -> str:
    if role in ROLE_CATEGORIES:
        return f"one of {', '.join(ROLE_CATEGORIES[role])}"
    if role in QUANTITY_ROLES:
        return "a number from 0 up"
    return f"a {'whole number' if FIELDS[role].integer_only else 'number'} in {FIELDS[role].accepted}"
