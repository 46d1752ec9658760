"""Diagnostics from reading a file: records that are formatted last, as summary, problems and row notes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.cohorts.messages import (
    CELL_TEMPLATES,
    NOTE_TEMPLATES,
    PROBLEM_TEMPLATES,
    SUMMARY_TEMPLATES,
    WITHHELD,
    format_message,
)
from traumasurv.formatting import format_count

RowNotes = tuple[Array, Sequence[str]]  # (message index of each row, messages)
_MAX_NUMBERED_CELL_ERRORS = 1000  # per column; further errors are reported without a row number


def build_row_notes(mask: Array, message: str) -> RowNotes:
    """Return notes that attach `message` to the rows in the boolean `mask`."""
    return mask, ("", message)


def join_row_notes(row_count: int, sources: Iterable[RowNotes]) -> pd.Categorical[str]:
    """Concatenate the messages from all `sources` into one text for each of `row_count` rows."""
    codes, selected = (
        np.zeros(row_count, np.int64),
        list[Array](),
    )  # per source, its message in each unique note
    for indices, messages in sources:
        if messages[0] or indices.any():
            codes, pairs = pd.factorize(codes * len(messages) + indices)
            previous, current = np.divmod(pairs, len(messages))
            selected = [*(column[previous] for column in selected), np.array(messages, object)[current]]
    texts = [" ".join(filter(None, note)) for note in zip(*selected, strict=True)] or [""]
    remap, uniques = pd.factorize(pd.Index(texts))
    return pd.Categorical.from_codes(remap[codes], uniques)


def build_constant_column(text: str, row_count: int) -> pd.Categorical[str]:
    """Return a categorical column that repeats `text` `row_count` times."""
    return pd.Categorical.from_codes(np.zeros(row_count, np.int8), pd.Index([text]))


@dataclass(frozen=True, eq=False)
class Diagnostic:
    """One finding about a file. `code` selects its templates in `messages`."""

    code: str
    column: str = ""  # header
    values: Mapping[str, Any] = field(default_factory=dict)  # counts and labels; never text from a cell
    rows: Array = field(default_factory=lambda: np.zeros(0, int))  # 1-based source row numbers, ascending
    # Text from the file. If there are `rows`, it is parallel to them: a row repeats for each of its cells.
    cells: Sequence[str] | Array = ()
    file: str = ""  # name of the injury table, if the finding is about that file

    def format_line(self, template: str) -> str:
        """Fill in `template` for the file as a whole, with the first affected row as the example."""
        if not len(self.rows):
            text = self._fill_template(template, cells=list(map(_quote_cell, self.cells)))
            return f"{self.file}: {text}" if self.file else text
        first, other_count = self.rows[0], int(np.count_nonzero(np.diff(self.rows)))
        rows = f"Row {first} and {format_count(other_count, 'other')}" if other_count else f"Row {first}"
        cells = list(map(_quote_cell, self.cells[: self.rows.searchsorted(first, "right")])) or [""]
        line = self._fill_template(template, rows=rows, count=other_count + 1, cell=cells[0])
        further_reasons = (self._fill_template(CELL_TEMPLATES[self.code], cell=cell) for cell in cells[1:])
        return " ".join([line, *further_reasons])

    def format_notes(self, row_numbers: Array) -> RowNotes:
        """Return this diagnostic's note for each of the source rows `row_numbers`."""
        positions = self.rows.searchsorted(row_numbers).clip(max=len(self.rows) - 1)
        is_affected = self.rows[positions] == row_numbers
        if self.code not in CELL_TEMPLATES:
            return build_row_notes(is_affected, self._fill_template(NOTE_TEMPLATES[self.code]))
        prefix, suffix = map(self._fill_template, CELL_TEMPLATES[self.code].split("{cell}"))
        codes, cells = pd.factorize(np.asarray(self.cells, object))
        reasons = np.array([f" {prefix}{_quote_cell(cell)}{suffix}" for cell in cells], object)[codes]
        is_start = np.diff(self.rows, prepend=-1) > 0
        starts = np.flatnonzero(is_start)
        numbered, rest = np.split(np.add.reduceat(reasons, starts), [_MAX_NUMBERED_CELL_ERRORS])
        rest_codes, rest_reasons = pd.factorize(rest)
        notes = [
            f"Row {self.rows[start]}, column '{self.column}':{reason}"
            for start, reason in zip(starts, numbered, strict=False)
        ]
        notes += [f"Column '{self.column}':{reason}" for reason in rest_reasons]
        indices = np.zeros(len(self.rows), np.int32)
        indices[is_start] = 1 + np.append(np.arange(len(numbered)), len(numbered) + rest_codes)
        return np.where(is_affected, indices[positions], 0), ["", *notes]

    def _fill_template(self, template: str, **fields: object) -> str:
        return format_message(template, column=self.column, **self.values, **fields)


def _quote_cell(cell: str) -> str:
    return cell if cell == WITHHELD else repr(cell[:40])


class Diagnostics(tuple[Diagnostic, ...]):
    """The diagnostics of one file, in the order in which they are shown."""

    @property
    def summary(self) -> tuple[str, ...]:
        """Sentences that describe how the file was read."""
        return self._format_lines(SUMMARY_TEMPLATES)

    @property
    def problems(self) -> tuple[str, ...]:
        """Errors and warnings, each with its first row and row count."""
        return self._format_lines(PROBLEM_TEMPLATES)

    def iter_row_notes(self, row_numbers: Array) -> Iterator[RowNotes]:
        """Yield the notes of each diagnostic for the source rows `row_numbers`, for `join_row_notes`."""
        return (record.format_notes(row_numbers) for record in self if len(record.rows))

    def format_row_notes(self, row_numbers: Array) -> pd.Categorical[str]:
        """Return the whole note of each of the source rows `row_numbers`."""
        return join_row_notes(len(row_numbers), self.iter_row_notes(row_numbers))

    def select_row(self, row_number: int) -> Diagnostics:
        """Return the parts of these diagnostics that apply to the source row `row_number`."""
        spans = (slice(*record.rows.searchsorted([row_number, row_number + 1])) for record in self)
        return Diagnostics(
            replace(record, rows=record.rows[span], cells=record.cells[span])
            for record, span in zip(self, spans, strict=True)
            if span.start < span.stop
        )

    def withhold_cells(self) -> Diagnostics:
        """Return these diagnostics with all text from the file, except headers, replaced by `WITHHELD`."""
        return Diagnostics(replace(record, cells=[WITHHELD] * len(record.cells)) for record in self)

    def _format_lines(self, templates: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(
            record.format_line(templates[record.code]) for record in self if record.code in templates
        )


class ParseDiagnostics:
    """Accumulator for the diagnostics and the rejected rows of one file."""

    def __init__(self, row_numbers: Array) -> None:
        """Start with no diagnostics. `row_numbers` holds each row's 1-based number in the source file."""
        self.row_numbers = row_numbers
        self.records: list[Diagnostic] = []
        self.rejected = np.zeros(len(row_numbers), bool)

    def report(self, code: str, column: str = "", **values: object) -> None:
        """Record the diagnostic `code` about the whole file, or about `column`, with its `values`."""
        self.records.append(Diagnostic(code, column, values))

    def report_rows(
        self,
        selection: Array,
        code: str,
        column: str = "",
        *,
        cells: Array | None = None,
        reject: bool = False,
        **values: object,
    ) -> None:
        """Record the diagnostic `code` about `column`, with its `values`, unless `selection` is empty.

        Args:
            selection: A boolean mask of the affected rows, or their indices, which may repeat.
            cells: The offending text of each selected row, as an object array.
            reject: Whether the rows get no prediction.
        """
        if len(rows := self.row_numbers[selection]):
            order = rows.argsort(kind="stable")
            sorted_cells = () if cells is None else cells[order]
            self.records.append(Diagnostic(code, column, values, rows[order], sorted_cells))
            self.rejected[selection] |= reject


def select_invalid_cells(texts: Sequence[str], invalid: Array, text_indices: Array) -> tuple[Array, Array]:
    """Return a mask of the rows whose text is invalid, and those rows' texts as an object array.

    `invalid` is a mask over the unique `texts`, and `text_indices` holds each row's index into them.
    """
    mask = invalid[text_indices]
    return mask, np.array(texts if mask.any() else (), object)[text_indices[mask]]
