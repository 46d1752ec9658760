"""Columns, filtering and sorting for the cohort table, independent of any widget."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.estimate_flags import ESTIMATED_COLUMN, label_estimated_columns
from traumasurv.cohorts.io.text_columns import parse_numeric_texts
from traumasurv.cohorts.vocabulary import ROLE_LABELS
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.formatting import format_percent, format_percent_range
from traumasurv.model.survival import SurvivalModel
from traumasurv.workflows.score import score_rows

_QUERY_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
_QUERY_NUMBER_PATTERN = r"(\d+(?:[.,]\d+)?) *%?"
_DISPLAY_LABELS = {name: field.label for name, field in FIELDS.items()} | {
    "id": "Id",
    "sbp": "SBP",
    "rr": "RR",
    "rts": "RTS",
    "days": "Days",
    "injuries": "Injuries",
    "note": "Note",
    ESTIMATED_COLUMN: "Estimated\nfrom ICD-10",
}


class RowFilter(Enum):
    ALL = "All patients"
    DEAD = "Deaths"
    ALIVE = "Survivors"
    UNEXPECTED_DEATHS = "Deaths with survival over 50%"
    UNEXPECTED_SURVIVORS = "Survivors with survival under 50%"
    NO_PREDICTION = "Rows without a number"
    HAS_NOTE = "Rows with a note from reading"


@dataclass(frozen=True, eq=False)
class DisplayColumn:
    label: str
    values: pd.Series[Any]
    is_probability: bool = False
    upper_values: pd.Series[float] | None = None  # if set, `values` holds the lower bounds of ranges

    def format_cell(self, row: int) -> str:
        """Return the display text for cohort row `row`, which is empty for a missing value."""
        value = self.values.array[row]
        if pd.isna(value):
            return ""
        if self.upper_values is not None:
            return format_percent_range(value, self.upper_values.array[row])
        return format_percent(value) if self.is_probability else _format_display_value(value)

    def compute_sort_keys(self) -> Array:
        """Return float keys, shape (rows,): numbers by value, then text alphabetically; NaN if missing."""
        if self.values.dtype.kind == "f":
            return self.values.to_numpy()
        codes, texts = self._factorize_values()
        numbers = parse_numeric_texts(texts)
        text_indices = np.flatnonzero(np.isnan(numbers))
        order = np.argsort(numbers, kind="stable")
        order[len(order) - len(text_indices) :] = sorted(text_indices, key=lambda i: texts[i].casefold())
        ranks = np.where(np.array(texts, object) == "", np.nan, order.argsort())
        return np.asarray(np.append(ranks, np.nan)[codes])

    def match_query(self, query: str) -> Array:
        """Return the bool mask, shape (rows,), of the cells that match the non-empty `query`.

        A number must satisfy a condition such as '>= 65' or '16-24'. Text must contain a word that starts
        with `query`. Probabilities are compared as percentages, rounded unless `query` is an inequality.
        """
        predicate = _parse_numeric_query(query)
        if self.values.dtype.kind == "f":
            values = self.values.to_numpy() * (100 if self.is_probability else 1)
            is_exact = query[0] in "<>" or not self.is_probability
            if not predicate:
                return np.zeros(len(values), bool)
            return predicate(values if is_exact else values.round())
        codes, texts = self._factorize_values()
        find_prefix = re.compile(rf"(?<!\w){re.escape(query)}", re.IGNORECASE).search
        matches = np.array([bool(find_prefix(text)) for text in texts], bool)
        if predicate:
            numbers = parse_numeric_texts(texts)
            matches = np.where(np.isnan(numbers), matches, predicate(numbers))
        return np.asarray(np.append(matches, False)[codes])

    def _factorize_values(self) -> tuple[Array, list[str]]:
        codes, values = pd.factorize(self.values)
        return codes, list(map(_format_display_value, values.tolist()))


def _format_display_value(value: object) -> str:
    if isinstance(value, pd.Timestamp):
        return value.date().isoformat()
    return f"{round(value, 2):g}" if isinstance(value, float) else str(value)


def _parse_numeric_query(query: str) -> Callable[[Array], Array] | None:
    if match := re.fullmatch(rf"([<>]=?|=)? *{_QUERY_NUMBER_PATTERN}", query):
        compare, limit = _QUERY_OPERATORS[match[1] or "="], float(match[2].replace(",", "."))
        return lambda values: compare(values, limit)
    if match := re.fullmatch(rf"{_QUERY_NUMBER_PATTERN} *[-–] *{_QUERY_NUMBER_PATTERN}", query):
        low, high = (float(bound.replace(",", ".")) for bound in match.groups())
        return lambda values: (values >= low) & (values <= high)
    return None


def build_display_columns(frame: pd.DataFrame) -> list[DisplayColumn]:
    """Return a labelled DisplayColumn for each column of `frame`."""
    estimated = label_estimated_columns(frame)

    def format_label(name: str) -> str:
        text = _DISPLAY_LABELS.get(name) or ROLE_LABELS.get(name, name)
        return f"{text}\n({estimated[name]})" if name in estimated else text

    return [
        DisplayColumn(format_label(str(name)), values, name == "true_survival")
        for name, values in frame.items()
    ]


@dataclass(frozen=True, eq=False)
class CohortTableData:
    cohort: Cohort
    columns: list[DisplayColumn]
    scores_by_model: dict[str, pd.DataFrame]  # by model name; empty until the cohort is scored

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> Self:
        """Create the table data of `cohort` without predictions."""
        frame = build_export_frame(cohort, {"note": cohort.metadata["note"]})
        return cls(cohort, build_display_columns(frame[[*frame.columns.drop("note"), "note"]]), {})

    @classmethod
    def from_models(
        cls, cohort: Cohort, models: Sequence[SurvivalModel], triss_set: str, level: float, progress: Progress
    ) -> Self:
        """Score `cohort` with each of `models`, and insert the predictions after the outcome column.

        `triss_set` names the TRISS coefficients, and `level` is the credible interval level in (0, 1).
        """
        scores_by_model: dict[str, pd.DataFrame] = {}

        def report_progress(fraction: float) -> None:
            progress((len(scores_by_model) + fraction) / len(models))

        for model in models:
            frame, _ = score_rows(model, cohort, triss_set=triss_set, level=level, progress=report_progress)
            scores_by_model[model.card.name] = frame
        columns = build_display_columns(frame[["id", "outcome"]])
        age_index = list(frame.columns).index("age")
        for name, scores in scores_by_model.items():
            columns.append(DisplayColumn(f"Survival\n({name})", scores["survival"], True))
            interval_label = f"{level:.0%} interval\n({name})"
            columns.append(DisplayColumn(interval_label, scores["lower"], True, scores["upper"]))
        columns.append(DisplayColumn(f"TRISS\n({triss_set})", frame["triss"], True, frame["triss_high"]))
        leading = [name for name in (ESTIMATED_COLUMN, "iss", "rts") if name in frame.columns[:age_index]]
        columns += build_display_columns(frame[[*leading, *frame.columns[age_index:]]])
        columns += [
            DisplayColumn(f"Note\n({name})", scores["note"]) for name, scores in scores_by_model.items()
        ]
        return cls(cohort, columns, scores_by_model)

    def get_note(self, row: int) -> str:
        """Return the distinct notes of all models for cohort row `row`, one per line."""
        frames = self.scores_by_model.values() or [self.cohort.metadata]
        notes = [frame["note"].array[row] for frame in frames]
        return "\n".join(filter(None, dict.fromkeys(notes)))

    def select_rows(
        self, row_filter: RowFilter, column: int | None, query: str, sort_column: int | None, descending: bool
    ) -> Array:
        """Return the cohort row indices to show, as an int array in display order.

        Args:
            row_filter: The group of patients to include.
            column: Index of the column to search. If None, a numeric `query` searches the id column, and
                any other searches every column.
            query: As for `DisplayColumn.match_query`. If empty, it matches every row.
            sort_column: Index of the column to sort by, or None for file order.
        """
        mask = self._compute_filter_mask(row_filter)
        if query and column is not None:
            mask &= self.columns[column].match_query(query)
        elif query:
            searched = self.columns[:1] if _parse_numeric_query(query) else self.columns
            mask &= np.any([candidate.match_query(query) for candidate in searched], axis=0)
        rows = np.flatnonzero(mask)
        if sort_column is None:
            return rows
        keys = self.columns[sort_column].compute_sort_keys()[rows]
        return np.asarray(rows[np.argsort(-keys if descending else keys, kind="stable")])

    def _compute_filter_mask(self, row_filter: RowFilter) -> Array:
        dead, alive = self.cohort.survived == 0, self.cohort.survived == 1
        frames = self.scores_by_model.values()
        survival = np.array([frame["survival"] for frame in frames]).reshape(-1, len(dead))
        mask_builders: dict[RowFilter, Callable[[], Array]] = {
            RowFilter.ALL: lambda: np.ones(len(dead), bool),
            RowFilter.DEAD: lambda: dead,
            RowFilter.ALIVE: lambda: alive,
            RowFilter.UNEXPECTED_DEATHS: lambda: dead & (survival > 0.5).any(axis=0),
            RowFilter.UNEXPECTED_SURVIVORS: lambda: alive & (survival < 0.5).any(axis=0),
            RowFilter.NO_PREDICTION: lambda: self.cohort.rejected | np.isnan(survival).any(axis=0),
            RowFilter.HAS_NOTE: lambda: (self.cohort.metadata["note"] != "").to_numpy(copy=True),
        }
        return mask_builders[row_filter]()
