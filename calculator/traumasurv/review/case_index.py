"""Matching a review's cases to the rows of one export, and saving each entry to its patient's case."""

import re
import secrets
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from traumasurv.clinical.normalization import normalize_cell, normalize_header
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.vocabulary import is_missing_cell
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.scope import find_date_range
from traumasurv.review.cases import (
    CaseEntry,
    PatientRecord,
    build_patient_record,
    get_storable_columns,
    is_different_patient,
    iter_changed_keys,
)
from traumasurv.review.database import ReviewDatabase
from traumasurv.review.entry_editor import EntryEditor
from traumasurv.review.merging import StoredCase, increment_version, merge_replicas
from traumasurv.review.tables import CaseTable
from traumasurv.review.text_check import get_text_checker

_ROW_COUNTER_PATTERN = r"(row|line|s|sl|sr|serial)?(no|nr|num|number)?|index|n"  # matches a normalized header
_MAX_ROWS_PER_ID = 50  # candidate rows compared per id


@dataclass(frozen=True)
class CaseMatch:
    """A row of the export, a case of the review, or a matched pair of both."""

    row: int | None
    case: StoredCase | None = None
    changes: tuple[tuple[str, str, str], ...] = ()  # (record key, reviewed value, current value)
    is_outside_period: bool = False  # no row matches, and the arrival date is outside the export's range

    @property
    def entry(self) -> CaseEntry:
        return self.case.entry if self.case else CaseEntry()

    @property
    def record_status(self) -> str:
        """The display label for how the record differs from the reviewed one; empty if it does not."""
        if self.row is None:
            return "Outside this export" if self.is_outside_period else "Gone"
        return "Changed" if self.changes else ""


class CaseIndex:
    """The cases of `database`, matched to the rows of `cohort`.

    Each index is one writer. Construction scans the whole export, so run it in a background thread.
    """

    def __init__(self, database: ReviewDatabase | None, cohort: Cohort) -> None:
        self.database, self.cohort = database, cohort
        self.id_error = _describe_unstable_ids(cohort)  # why cases cannot be linked to this export, if so
        self._matches: dict[int, CaseMatch] = {}  # by case number
        self._case_numbers: dict[int, int] = {}  # row index -> case number
        self._writer_id = secrets.token_hex(8)
        self._editors: dict[Hashable, EntryEditor] = {}  # by `_get_patient_key`
        self._saved_matches: dict[Hashable, CaseMatch] = {}  # this writer's latest writes, by the same key
        self._get_columns = lru_cache(1)(partial(get_storable_columns, cohort))
        if database:
            self._index_cases(database.load_cases())
            get_text_checker(self.cohort, self.safe_columns)  # so that no autosave waits for the scan

    @property
    def hospital(self) -> str:
        return self.database.settings.hospital if self.database else ""

    @property
    def safe_columns(self) -> tuple[str, ...]:
        """The headers that the review remembers as free of identifiers."""
        return self.database.settings.safe_columns if self.database else ()

    @property
    def cases(self) -> list[CaseMatch]:
        """The cases with a non-empty entry or a conflict, ordered by number."""
        return [
            match
            for match in self._matches.values()
            if match.entry != CaseEntry() or (match.case and match.case.conflicts)
        ]

    def check_text(self, text: str) -> str:
        """Return `text` with the identifiers that this export reveals replaced by `WITHHELD`."""
        return get_text_checker(self.cohort, self.safe_columns).check_text(text)

    def get_by_row(self, row: int) -> CaseMatch:
        """Return the match for index `row` of the cohort. Its `case` is None if it has not been reviewed."""
        return self._matches[self._case_numbers[row]] if row in self._case_numbers else CaseMatch(row)

    def get_latest(self, match: CaseMatch) -> CaseMatch:
        """Return the current version of `match`, including any later updates."""
        latest = self._find_patient(match)
        return latest if latest.case else match

    def get_record(self, match: CaseMatch) -> PatientRecord:
        """Return the record of `match` from the export if it has a row, otherwise from the review."""
        if match.row is not None:
            return self._build_record(match.row)
        return match.case.record if match.case else {}

    def get_patient_id(self, match: CaseMatch) -> str:
        """Return the patient id of `match`, or an empty string if there is none."""
        if match.case:
            return match.case.patient_id
        if match.row is None or not self.cohort.has_ids:
            return ""
        text = str(self.cohort.metadata["id"].iloc[match.row])
        return "" if is_missing_cell(normalize_cell(text)) else text

    def get_write_error(self, match: CaseMatch) -> str:
        """Return why no entry can be saved for `match`, or an empty string if one can."""
        if match.case or match.row is None:
            return ""
        if not self.id_error and not self.get_patient_id(match):
            return "This patient has no id, so a verdict could not follow them into the next export."
        return self.id_error

    def update_entry(self, match: CaseMatch, *, accept_changes: bool = False, **fields: Any) -> CaseMatch:
        """Save the `CaseEntry` `fields`, and return the updated match, which includes other writers' edits.

        Args:
            match: The version that the user saw. If another writer has since changed one of `fields`, that
                writer's value is kept in the case's `conflicts`.
            accept_changes: Whether the export's current record replaces the reviewed one.
        """
        return self._save_entry(match, fields, accept_changes=accept_changes)

    def resolve_conflict(self, match: CaseMatch, field: str, value: Any) -> CaseMatch:
        """Save `value` in place of the values of `field` that `match` shows, and return the updated match."""
        return self._save_entry(match, {field: value}, is_resolution=True)

    def _save_entry(
        self,
        seen: CaseMatch,
        fields: Mapping[str, Any],
        *,
        accept_changes: bool = False,
        is_resolution: bool = False,
    ) -> CaseMatch:
        if error := self.get_write_error(seen):
            raise InputError(error, code="unstable_ids" if self.id_error else "missing_id")
        assert self.database, "saving an entry requires a database, got None"
        patient_key = _get_patient_key(seen)
        editor = self._editors.setdefault(patient_key, EntryEditor(self.check_text, seen.row is not None))
        previous_state = self._matches, self._case_numbers
        try:
            with self.database.edit_cases() as table:
                self._index_cases(table.load_cases())
                for known in (*self._saved_matches.values(), seen):
                    self._restore_case(table, known)
                current = self._find_patient(seen)
                case = current.case or StoredCase(
                    0, self.get_patient_id(seen), self.get_record(seen), CaseEntry(), ""
                )
                case = editor.merge_fields(case, seen.case, fields, is_resolution)
                if accept_changes:
                    case = replace(case, record=self.get_record(current))
                case = replace(increment_version(case, self._writer_id), modified_date=str(date.today()))
                saved = self._link_case(table.save_case(case), current.row)
        except BaseException:
            self._matches, self._case_numbers = previous_state
            raise
        editor.record_write(current.entry, case, fields)
        self._saved_matches[patient_key] = saved
        return saved

    def _restore_case(self, table: CaseTable, known: CaseMatch) -> None:
        """Write whatever `table` lacks of the `known` case, because a copy has replaced the file."""
        if known.case:
            current = self._find_patient(known)
            case = merge_replicas(current.case, known.case) if current.case else replace(known.case, number=0)
            if case != current.case:
                self._link_case(table.save_case(case), current.row)

    def _find_patient(self, match: CaseMatch) -> CaseMatch:
        """Return the indexed match for the patient of `match`. Its `case` is None if the file has none.

        A case number alone identifies no one, as a copy of the file may have given it to another patient.
        """
        if match.row is not None or not (case := match.case):
            return self.get_by_row(match.row or 0)
        if same_match := _get_unchanged_match(self._matches, case):
            return same_match
        others = [
            other.case
            for number, other in self._matches.items()
            if other.case and (other.row is None or number == case.number)
        ]
        case_id, *other_ids = _normalize_case_ids(pd.Series([item.patient_id for item in (case, *others)]))
        candidates = [
            (len(list(iter_changed_keys(case.record, other.record))), other.number)
            for other, other_id in zip(others, other_ids, strict=True)
            if other_id == case_id and not is_different_patient(case.record, other.record)
        ]
        return self._matches[min(candidates)[1]] if candidates else CaseMatch(None)

    def _build_record(self, row: int) -> PatientRecord:
        return build_patient_record(self.cohort, row, self._get_columns(self.safe_columns))

    @cached_property
    def _date_range(self) -> list[str]:
        return [str(day) for day in find_date_range(self.cohort) or ()]

    def _link_case(self, case: StoredCase, row: int | None) -> CaseMatch:
        """Index `case` as the match of `row`, or as unmatched if `row` is None."""
        if row is None:
            arrival, dates = case.record.get("arrival_date"), self._date_range
            is_outside_period = bool(arrival and dates and not dates[0] <= arrival <= dates[1])
            return self._add_match(CaseMatch(None, case, is_outside_period=is_outside_period))
        old, new = case.record, self._build_record(row)
        changes = tuple((key, old.get(key, ""), new.get(key, "")) for key in iter_changed_keys(old, new))
        return self._add_match(CaseMatch(row, case, changes))

    def _add_match(self, match: CaseMatch) -> CaseMatch:
        assert match.case
        self._matches[match.case.number] = match
        if match.row is not None:
            self._case_numbers[match.row] = match.case.number
        return match

    def _index_cases(self, cases: list[StoredCase]) -> None:
        """Replace the index with `cases`. Those whose patient and record are unchanged keep their rows."""
        previous, has_new_cases = self._matches, False
        self._matches, self._case_numbers = {}, {}
        for case in cases:
            if match := _get_unchanged_match(previous, case):
                self._add_match(replace(match, case=case))
            else:
                self._link_case(case, None)
                has_new_cases = True
        if has_new_cases and not self.id_error:
            self._match_cases([case for case in cases if self._matches[case.number].row is None])

    def _match_cases(self, cases: list[StoredCase]) -> None:
        """Link `cases` to rows by id. Among duplicate ids, the most similar records are paired first."""
        row_ids = _normalize_case_ids(self.cohort.metadata["id"])
        case_ids = _normalize_case_ids(pd.Series([case.patient_id for case in cases]))
        rows_by_id: dict[str, list[int]] = defaultdict(list)
        for row in np.flatnonzero(row_ids.isin(case_ids)).tolist():
            rows_by_id[row_ids.iloc[row]].append(row)
        pairs = [
            (len(list(iter_changed_keys(case.record, record))), index, row)
            for index, (case, case_id) in enumerate(zip(cases, case_ids, strict=True))
            for row in rows_by_id[case_id][:_MAX_ROWS_PER_ID]
            if not is_different_patient(case.record, record := self._build_record(row))
        ]
        for _, index, row in sorted(pairs):
            if row not in self._case_numbers and self._matches[cases[index].number].row is None:
                self._link_case(cases[index], row)


def _get_patient_key(match: CaseMatch) -> Hashable:
    """Return a key for the patient of `match` that does not depend on the case number."""
    if match.row is None and match.case:
        return match.case.patient_id, frozenset(match.case.record.items())
    return match.row


def _get_unchanged_match(matches: Mapping[int, CaseMatch], case: StoredCase) -> CaseMatch | None:
    """Return the one of `matches` that has the number, patient id and record of `case`, if any."""
    match = matches.get(case.number)
    other = match.case if match else None
    return match if other and (other.patient_id, other.record) == (case.patient_id, case.record) else None


def _normalize_case_ids(ids: pd.Series[Any]) -> pd.Series[str]:
    """Normalize `ids` so that they survive a spreadsheet, which drops leading zeros and appends '.0'."""
    return ids.astype(str).str.strip().str.casefold().str.removesuffix(".0").str.lstrip("'0")


def _describe_unstable_ids(cohort: Cohort) -> str:
    counters = [
        header
        for header, role in cohort.roles.items()
        if role == "id" and re.fullmatch(_ROW_COUNTER_PATTERN, normalize_header(header))
    ]
    is_counter = (
        bool(counters) and (pd.to_numeric(cohort.metadata["id"], errors="coerce").diff()[1:] == 1).all()
    )
    if cohort.has_ids and not is_counter:
        return ""
    prefix = (
        f"The column '{counters[0]}' only counts the rows of" if is_counter else "No column holds an id in"
    )
    return (
        f"{prefix} {cohort.name}, so a verdict could not follow its patient into the next export. "
        "Export the registry's own number for each patient, and read that column as the patient id."
    )
