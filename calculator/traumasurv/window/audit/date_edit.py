"""The date editor of the audit and review dialogs."""

import re
from datetime import date

from PySide6.QtWidgets import QLineEdit

from traumasurv.errors import InputError

_TYPED_DATE_PATTERN = re.compile(r"(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)")


class DateLineEdit(QLineEdit):
    """A plain-text date field, since QDateEdit turns typed digits into other dates."""

    def __init__(self) -> None:
        super().__init__(placeholderText="YYYY-MM-DD")
        self.setFixedWidth(110)

    @property
    def parsed_date(self) -> date | None:
        """The entered date, or None if the field is empty. Raises InputError if it is invalid."""
        if not (text := self.text().strip()):
            return None
        try:
            if match := _TYPED_DATE_PATTERN.fullmatch(text):
                return date(*map(int, match.groups()))
            return date.fromisoformat(text)
        except ValueError:
            raise InputError(
                f"'{text}' is not a date. Type the year first, as in 2026-10-01.", "invalid_date"
            ) from None

    @property
    def is_complete(self) -> bool:
        """Whether the text has the length of a full date, so that it can be used while the user types."""
        return len(self.text()) == len(self.placeholderText())
