"""The form for the verdict on one case, which saves each change automatically."""

from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QVBoxLayout, QWidget

from traumasurv.errors import InputError
from traumasurv.formatting import format_list
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.deidentification import NullDeidentifier
from traumasurv.window.audit.conflict_panel import ConflictPanel
from traumasurv.window.audit.entry_text import ENTRY_LABELS, describe_printed_texts, get_entry_label
from traumasurv.window.audit.verdict_fields import VerdictFields
from traumasurv.window.jobs import describe_exception
from traumasurv.window.widgets import (
    create_dialog_button,
    create_label,
    create_scroll_area,
    set_style_property,
)

_AUTOSAVE_DELAY_MS = 300  # from the last keystroke until the text is saved
_MIN_FORM_WIDTH = 250  # pixels


class VerdictForm(QWidget):
    """Edits the entry of `item`, and shows the save status, the conflicts and the printed texts.

    The editors always show `item`, except for unsaved fields. Each write passes `item`, so that
    `CaseIndex` detects a value that another writer saved and that the user has not seen.
    """

    saved = Signal()

    def __init__(self, case_index: CaseIndex, deidentifier: NullDeidentifier) -> None:
        """Create a form that writes to `case_index`. `deidentifier` gives the printed form of a text."""
        super().__init__()
        self._case_index, self._deidentifier = case_index, deidentifier
        self.item: CaseMatch | None = None
        self._unsaved_fields: set[str] = set()
        self._autosave_timer = QTimer(self, singleShot=True, interval=_AUTOSAVE_DELAY_MS)
        self.fields, self.conflict_panel = VerdictFields(), ConflictPanel()
        self.acknowledge_button = create_dialog_button("The panel has &seen the change", self._accept_changes)
        self.status_label = create_label(wrap=True)
        self._content = QWidget()
        self._scroll_area = create_scroll_area(self._content)
        self._build_layout()

        self._autosave_timer.timeout.connect(self.save_changes)
        self.fields.field_edited.connect(self._on_field_edited)
        self.fields.typing_continued.connect(self._autosave_timer.start)
        self.fields.edit_finished.connect(self.save_changes)
        self.conflict_panel.value_chosen.connect(self._resolve_conflict)

    def show_item(self, item: CaseMatch | None) -> None:
        """Fill the form from `item`, or disable it for None. This discards any unsaved changes."""
        self._autosave_timer.stop()
        self.item, self._unsaved_fields = item, set()
        self.conflict_panel.show_case(None)
        self.fields.set_values(vars((item or CaseMatch(None)).entry))
        write_error = self._case_index.get_write_error(item) if item else ""
        self._content.setEnabled(bool(item and self._case_index.database and not write_error))
        self._show_case_state(f"Saved on {item.case.modified_date}." if item and item.case else "")
        if write_error:
            self._show_status(write_error, is_error=True)

    def save_changes(self) -> bool:
        """Save the valid unsaved fields, and return whether none remains. The rest stay for a retry."""
        self._autosave_timer.stop()
        values, errors = {}, []
        for field in self._unsaved_fields:
            try:
                values[field] = self.fields.get_value(field)
            except InputError as error:
                errors.append(describe_exception(error))
        if self.item and values:
            update = partial(self._case_index.update_entry, accept_changes="judgement" in values, **values)
            if not self._write_entry(update, set(values)):
                return False
        if errors:
            self._show_status(" ".join(["Not saved.", *sorted(errors)]), is_error=True)
        return not errors

    def _on_field_edited(self, field: str) -> None:
        """Mark `field` as unsaved. The first edit selects a new case, and the first judgement dates it."""
        assert self.item
        defaults: dict[str, Any] = {}
        if not (self.item.case or self._unsaved_fields or field == "is_selected"):
            defaults["is_selected"] = True
        is_first_judgement = field == "judgement" and not self.item.entry.judgement
        if is_first_judgement and self.fields.get_value(field) and not self.fields.meeting_date_edit.text():
            defaults["meeting_date"] = str(date.today())
        self.fields.set_values(defaults)
        self._unsaved_fields |= {field, *defaults}
        self._autosave_timer.stop()
        self._show_status("Saving…")

    def _accept_changes(self) -> None:
        if self.save_changes():
            self._write_entry(partial(self._case_index.update_entry, accept_changes=True), set())

    def _resolve_conflict(self, field: str, value: Any) -> None:
        if self.save_changes():
            self._write_entry(lambda item: self._case_index.resolve_conflict(item, field, value), set())

    def _write_entry(self, write: Callable[[CaseMatch], CaseMatch], written_fields: set[str]) -> bool:
        """Call `write(item)`, which saves `written_fields`, and return whether it succeeded."""
        assert self.item
        try:
            self.item = write(self.item)
        except InputError as error:
            reason = describe_exception(error)
            message = f"Not saved. {reason} Your entries are kept, and the next change tries again."
            self._show_status(message, is_error=True)
            return False
        self._unsaved_fields -= written_fields
        # The entry includes other writers' changes. An unchanged editor keeps its cursor and undo stack.
        self.fields.set_values(
            {
                field: value
                for field in ENTRY_LABELS.keys() - self._unsaved_fields
                if (value := getattr(self.item.entry, field)) != self.fields.get_value(field)
            }
        )
        self._show_case_state(f"Saved at {datetime.now():%H:%M:%S}.")
        self.saved.emit()
        return True

    def _show_case_state(self, saved_status: str) -> None:
        """Show what derives from `item`. The status is `saved_status`, unless there is a conflict."""
        item = self.item or CaseMatch(None)
        printed = describe_printed_texts(item, self._deidentifier)
        self.fields.show_printed_texts(
            {field: text for field, text in printed.items() if text != getattr(item.entry, field)}
        )
        self.acknowledge_button.setVisible(bool(item.changes))
        if self.conflict_panel.isHidden() and item.case and item.case.conflicts:
            self._scroll_area.verticalScrollBar().setValue(0)
        self.conflict_panel.show_case(item.case)
        if item.case and item.case.conflicts:
            labels = format_list([get_entry_label(field).lower() for field in item.case.conflicts])
            message = f"Conflict with another window ({labels}). Both entries are kept until you choose one."
            self._show_status(message, is_error=True)
        else:
            self._show_status(saved_status)

    def _show_status(self, text: str, is_error: bool = False) -> None:
        self.status_label.setText(text)
        set_style_property(self.status_label, "role", "error" if is_error else "muted")

    def _build_layout(self) -> None:
        content_layout, layout = QVBoxLayout(self._content), QVBoxLayout(self)
        content_layout.addWidget(self.conflict_panel)
        content_layout.addWidget(self.acknowledge_button)
        content_layout.addWidget(self.fields, 1)
        layout.addWidget(self._scroll_area, 1)
        layout.addWidget(self.status_label)
        for box in (content_layout, layout):
            box.setContentsMargins(0, 0, 0, 0)
        self.setMinimumWidth(_MIN_FORM_WIDTH)
