"""The rows of a cohort that an audit covers: a period, and a selection within it."""

import operator
import re
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.clinical.normalization import normalize_header
from traumasurv.clinical.scores import DEFAULT_TRISS_SET
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.errors import InputError

PERIOD_FREQUENCIES = {"year": "Y", "quarter": "Q", "month": "M"}
OUTCOME_COLUMNS = ("outcome", "days")
_ORDERING_OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION_PATTERN = re.compile(r"(.+?)\s*(<=|>=|!=|==?|<|>)\s*(.*)")
_MAX_SUGGESTED_VALUES = 12


@dataclass(frozen=True, eq=False)
class RowSelection:
    name: str  # as shown in the report
    row_mask: Array = field(repr=False)  # whether each row of the cohort is selected
    by_outcome: bool = False

    @classmethod
    def from_conditions(cls, cohort: Cohort, *conditions: str) -> Self:
        """Select the rows of `cohort` that meet all `conditions`, such as 'team=Red' or 'age>=65'."""
        named_columns = [*cohort.mapped_columns.items(), *build_export_frame(cohort).items()]
        columns = {normalize_header(str(name)): values for name, values in named_columns}
        outcomes = {normalize_header(name) for name, role in cohort.roles.items() if role in OUTCOME_COLUMNS}
        rows, by_outcome = np.ones(len(cohort), bool), False
        for condition in conditions:
            if not (match := _CONDITION_PATTERN.fullmatch(condition.strip())):
                raise InputError(
                    f"'{condition}' is not a condition such as team=Red or age>=65.", code="invalid_condition"
                )
            header, relation, value = match.groups()
            if (name := normalize_header(header)) not in columns:
                choices = ", ".join(str(values.name) for values in columns.values())
                raise InputError(
                    f"There is no column '{header}' to select by. Choose from: {choices}.",
                    code="unknown_column",
                )
            rows &= _evaluate_condition(columns[name], relation, value)
            by_outcome |= name in (*outcomes, *OUTCOME_COLUMNS)
        return cls(" and ".join(map(str.strip, conditions)), rows, by_outcome)


@dataclass(frozen=True)
class AuditOptions:
    first_day: date | None = None
    last_day: date | None = None
    funnel: str | None = None
    threshold: float = 0.5  # a death above this probability of survival is unexpected, as is a survivor below
    triss_set: str = DEFAULT_TRISS_SET
    selection: RowSelection | None = None
    against_earlier: bool = False  # adapt the model on every row before `first_day`


@dataclass(frozen=True, eq=False)
class AuditScope:
    """The audited and earlier rows, as indices into the cohort."""

    rows: Array
    earlier_rows: Array  # the rows before the period, selected or not
    selected_earlier_rows: Array
    parent_row_count: int  # the rows in the period, if a selection leaves some out; otherwise 0
    undated_count: int  # selected rows excluded from the period because they have no date

    @classmethod
    def from_cohort(cls, cohort: Cohort, options: AuditOptions) -> Self:
        """Apply the period and selection in `options` to `cohort`."""
        dates, in_period = get_arrival_dates(cohort), _compute_period_mask(cohort, options)
        selected = options.selection.row_mask if options.selection else np.ones(len(cohort), bool)
        if options.selection and not (in_period & selected).any():
            raise InputError(f"The selection ({options.selection.name}) leaves no patient to audit.")
        before = dates < np.datetime64(options.first_day or date.min)
        masks = in_period & selected, before, before & selected
        rows, earlier, selected_earlier = map(np.flatnonzero, masks)
        parent_row_count = 0 if selected[in_period].all() else int(in_period.sum())
        undated_count = int((selected & ~in_period & np.isnat(dates)).sum())
        return cls(rows, earlier, selected_earlier, parent_row_count, undated_count)


def get_arrival_dates(cohort: Cohort) -> Array:
    """Return the arrival date of each row of `cohort` as datetime64[D], with NaT where it is missing."""
    dates: Array = np.full(len(cohort), "NaT", "datetime64[D]")
    if "arrival_date" in cohort.metadata:
        dates[:] = cohort.metadata["arrival_date"].to_numpy()
    return dates


def find_date_range(cohort: Cohort) -> tuple[date, date] | None:
    """Return the first and last arrival dates in `cohort`, or None if it has no dates."""
    dates = get_arrival_dates(cohort)
    dates = dates[~np.isnat(dates)]
    return (dates.min().item(), dates.max().item()) if dates.size else None


def find_last_period(cohort: Cohort, unit: Literal["quarter", "year"], today: date) -> tuple[date, date]:
    """Return the first and last day of the latest calendar `unit` with arrivals that ended before `today`."""
    _require_date_range(cohort)
    dates = get_arrival_dates(cohort)
    past = dates[dates < np.datetime64(pd.Period(today, PERIOD_FREQUENCIES[unit]).start_time.date())]
    if not past.size:
        raise InputError(f"No patient of {cohort.name} arrived in a {unit} that is over.")
    period = pd.Period(past.max().item(), PERIOD_FREQUENCIES[unit])
    return period.start_time.date(), period.end_time.date()


def _require_date_range(cohort: Cohort) -> tuple[date, date]:
    if not (date_range := find_date_range(cohort)):
        raise InputError(f"{cohort.name} has no arrival dates, so no period can be picked from it.")
    return date_range


def _compute_period_mask(cohort: Cohort, options: AuditOptions) -> Array:
    if not (options.first_day or options.last_day):
        return np.ones(len(cohort), bool)
    date_range, dates = _require_date_range(cohort), get_arrival_dates(cohort)
    first, last = np.datetime64(options.first_day or date.min), np.datetime64(options.last_day or date.max)
    if first > last:
        raise InputError(f"The period ends ({last}) before it starts ({first}).", code="reversed_period")
    if not (in_period := (first <= dates) & (dates <= last)).any():
        raise InputError(
            f"No patient arrived in that period. The dates run from {date_range[0]} to {date_range[1]}.",
            code="empty_period",
        )
    return np.asarray(in_period)


def _evaluate_condition(column: pd.Series[Any], relation: str, value: str) -> Array:
    """Return a mask of the cells in `column` that have `relation` to `value`.

    Numbers are compared numerically, and other values as case-insensitive text. A missing cell fails
    every ordering relation.
    """
    codes, unique_values = pd.factorize(column, use_na_sentinel=False)
    texts = pd.Series(unique_values).astype("str").fillna("").str.strip()
    numbers, number = pd.to_numeric(texts, errors="coerce"), pd.to_numeric(value, errors="coerce")
    if relation in _ORDERING_OPERATORS:
        if np.isnan(number) or numbers.isna().all():
            raise InputError(
                f"'{column.name}{relation}{value}' needs numbers. For dates, pick a period.",
                code="non_numeric_condition",
            )
        return np.asarray(_ORDERING_OPERATORS[relation](numbers, number))[codes]
    equal = (texts.str.casefold() == value.casefold()) | (numbers == number)
    if not equal.any():
        examples = ", ".join(sorted(set(texts) - {""})[:_MAX_SUGGESTED_VALUES])
        raise InputError(
            f"No row has '{value}' in the column '{column.name}'. Its values include: {examples}.",
            code="unknown_value",
        )
    return np.asarray(equal != (relation == "!="))[codes]
