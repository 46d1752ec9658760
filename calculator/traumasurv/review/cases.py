"""Review cases, the patient records stored with them, and the comparison of two records."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pandas as pd

from traumasurv.clinical.normalization import normalize_cell
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.io.text_columns import parse_numeric_texts
from traumasurv.cohorts.predictors import get_source_columns
from traumasurv.cohorts.vocabulary import (
    INJURY_CODE_ROLES,
    PREDICTOR_ROLE_PREFIX,
    ROLE_LABELS,
    is_missing_cell,
)

JUDGEMENTS = ("Not preventable", "Potentially preventable", "Preventable")  # WHO categories
TEXT_FIELDS = ("opportunities", "action", "owner", "evidence")  # of `CaseEntry`: typed by the panel
CUSTOM_COLUMN_PREFIX = "column:"  # prefixes a header, to distinguish it from the roles among a record's keys
_MAX_AMENDED_FIELDS = 4  # changed fields allowed for the same patient, if one identity field is among them

PatientRecord = dict[str, str]  # a patient's clinical inputs, and the cells of the safe columns


@dataclass(frozen=True)
class CaseEntry:
    """The panel's decisions about one case."""

    is_selected: bool = False  # for a page in the review report
    judgement: str = ""
    opportunities: str = ""  # for improvement
    action: str = ""
    owner: str = ""
    is_closed: bool = False
    meeting_date: str = ""  # this and the other dates: YYYY-MM-DD, or empty
    due_date: str = ""
    closed_date: str = ""
    evidence: str = ""  # that the action was carried out

    @property
    def has_open_action(self) -> bool:
        return bool(self.action.strip()) and not self.is_closed

    def is_overdue(self, day: date) -> bool:
        """Return whether the action is open and was due before `day`."""
        return self.has_open_action and "" < self.due_date < str(day)

    @property
    def action_status(self) -> str:
        return "Open" if self.has_open_action else "Closed" if self.action.strip() else ""


@dataclass(frozen=True)
class ReviewCase:
    number: int  # unique, and never reused
    patient_id: str
    record: PatientRecord  # as reviewed by the panel
    entry: CaseEntry
    modified_date: str  # YYYY-MM-DD
    version: int = 0  # incremented by each write
    # By text field: its form without identifiers, as checked when it was saved. Absent if never checked.
    checked_texts: Mapping[str, str] = field(default_factory=dict)
    # By entry field: values that other writers saved concurrently, kept until the user chooses one.
    conflicts: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)


def get_supplementary_columns(cohort: Cohort) -> dict[str, pd.Series[str]]:
    """Return the source columns of `cohort` that hold more than the parsed values, by header.

    These are the unmapped columns, and those whose text was reduced to a category or grade.
    """
    roles = ("", "mechanism", "ed_outcome", *INJURY_CODE_ROLES)
    return {
        header: cells
        for header, cells in get_source_columns(cohort).items()
        if (role := cohort.roles.get(header, "")) in roles or role.startswith(PREDICTOR_ROLE_PREFIX)
    }


def get_storable_columns(cohort: Cohort, safe_columns: Collection[str] = ()) -> dict[str, pd.Series[str]]:
    """Return the supplementary columns of `cohort` that are among `safe_columns`, by header."""
    columns = get_supplementary_columns(cohort)
    return {header: cells for header, cells in columns.items() if header in safe_columns}


def format_record_cell(cell: Any) -> str:
    """Return `cell` as text with normalized whitespace, or an empty string if it denotes missing."""
    text = "" if pd.isna(cell) else " ".join(str(cell).split())
    return "" if is_missing_cell(normalize_cell(text)) else text


def build_patient_record(cohort: Cohort, row: int, columns: dict[str, pd.Series[str]]) -> PatientRecord:
    """Build the record for index `row` of `cohort`. `columns` comes from `get_storable_columns`."""
    patient, metadata = cohort.patients.get_patient(row), cohort.metadata.iloc[row]
    arrival, days = metadata.get("arrival_date"), metadata.get("days")
    parsed = {
        "outcome": {0: "dead", 1: "alive"}.get(cohort.survived[row], ""),
        "arrival_date": "" if pd.isna(arrival) else f"{arrival:%Y-%m-%d}",
        "days": "" if pd.isna(days) else f"{days:g}",
        **{name: spec.format_value(patient.get(name, math.nan)) for name, spec in FIELDS.items()},
        "age": format_whole_years(patient.get("age", math.nan)),
    }
    custom = {
        CUSTOM_COLUMN_PREFIX + name: format_record_cell(cells.iloc[row]) for name, cells in columns.items()
    }
    return {name: text for name, text in parsed.items() if text} | custom


def format_whole_years(age: float) -> str:
    """Format `age` rounded down. A finer age and the arrival date would reveal the date of birth."""
    return "" if math.isnan(age) else str(math.floor(age))


def iter_changed_keys(old: PatientRecord, new: PatientRecord) -> Iterator[str]:
    """Yield the keys whose values differ in `old` and `new`, except custom columns that only one has."""
    for key in old | new:
        comparable = not key.startswith(CUSTOM_COLUMN_PREFIX) or (key in old and key in new)
        if comparable and not _are_values_equivalent(old.get(key, ""), new.get(key, "")):
            yield key


def is_different_patient(old: PatientRecord, new: PatientRecord) -> bool:
    """Return whether `old` and `new` differ by more than an amendment would.

    Registries reuse ids, for example by numbering from 1 each year.
    """
    changed = [key for key in iter_changed_keys(old, new) if key in old and key in new and key in ROLE_LABELS]
    identity_changes = sum(key in ("arrival_date", "age", "gender") for key in changed)
    return identity_changes > 1 or (identity_changes == 1 and len(changed) > _MAX_AMENDED_FIELDS)


def get_record_label(key: str) -> str:
    """Return the display label for the record key `key`."""
    return ROLE_LABELS.get(key, key.removeprefix(CUSTOM_COLUMN_PREFIX))


def _are_values_equivalent(old: str, new: str) -> bool:
    if normalize_cell(old) == normalize_cell(new):
        return True
    first, second = parse_numeric_texts([old.replace(",", "."), new.replace(",", ".")])
    return bool(first == second)
