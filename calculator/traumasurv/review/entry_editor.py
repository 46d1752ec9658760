"""Applying one writer's edits to a stored case: conflicts, checked texts and the closing date."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from traumasurv.cohorts.messages import WITHHELD
from traumasurv.review.cases import TEXT_FIELDS, CaseEntry
from traumasurv.review.merging import StoredCase, get_candidates, merge_edit, replace_candidates

_WORD_PATTERN = re.compile(r"\w+")


class EntryEditor:
    """Edits one patient's entry for one writer, whose successive edits never conflict with each other."""

    def __init__(self, check_text: Callable[[str], str], has_row: bool) -> None:
        """`check_text` checks a text against the current export, and `has_row` if that has the patient."""
        self._check_text, self._has_row = check_text, has_row
        self._saved_values: dict[str, tuple[int, Any]] = {}  # entry field -> (case version, value)

    def merge_fields(
        self, stored: StoredCase, seen: StoredCase | None, fields: Mapping[str, Any], is_resolution: bool
    ) -> StoredCase:
        """Return `stored` with the entry `fields`.

        Args:
            seen: The version that the user edited, or None if the patient had no case.
            is_resolution: Whether `fields` also replace the conflicting values in `seen`.
        """
        case = stored
        for name, value in fields.items():
            base_value = self._get_base_value(seen, name)
            if not is_resolution and value == base_value != getattr(stored.entry, name):
                continue  # only another writer has changed this field
            resolved = seen.conflicts.get(name, ()) if is_resolution and seen else ()
            checked_text = self._check_edited_text(stored, name, value) if name in TEXT_FIELDS else None
            case = merge_edit(case, name, value, checked_text, (base_value, *resolved))
        if stored.entry.is_closed and not case.entry.is_closed:
            return replace_candidates(case, "closed_date", {"": None})
        if fields.get("is_closed") and case.entry.is_closed and not case.entry.closed_date:
            return merge_edit(case, "closed_date", str(date.today()), None, ("",))
        return case

    def record_write(self, previous: CaseEntry, saved: StoredCase, fields: Mapping[str, Any]) -> None:
        """Remember that writing `fields` to the `previous` entry was committed as `saved`."""
        changed = {name: value for name, value in vars(saved.entry).items() if value != vars(previous)[name]}
        self._saved_values |= {name: (saved.version, value) for name, value in {**fields, **changed}.items()}

    def _get_base_value(self, seen: StoredCase | None, name: str) -> Any:
        """Return the value of field `name` that the user last saw: in `seen`, or in their own later write."""
        version, value = self._saved_values.get(name, (0, None))
        if version > (seen.version if seen else 0):
            return value
        return getattr(seen.entry if seen else CaseEntry(), name)

    def _check_edited_text(self, case: StoredCase, name: str, text: str) -> str | None:
        """Return the checked form of `text` for the field `name` of `case`, or None if it cannot be checked.

        The current export cannot reveal the names of patients who have left it. So words that an earlier
        check withheld stay withheld, and without the patient's row, unchecked text stays unchecked.
        """
        candidates = get_candidates(case, name)
        if earlier_form := candidates.get(text):
            return self._check_text(earlier_form)
        if not self._has_row and any(old.strip() and checked is None for old, checked in candidates.items()):
            return None
        withheld_words = {
            word
            for field in TEXT_FIELDS
            for old, checked in get_candidates(case, field).items()
            if checked
            for word in _collect_words(self._check_text(old)) - _collect_words(checked)
        }
        return _WORD_PATTERN.sub(
            lambda word: WITHHELD if word[0].casefold() in withheld_words else word[0], self._check_text(text)
        )


def _collect_words(text: str) -> set[str]:
    return {word.casefold() for word in _WORD_PATTERN.findall(text)}
