"""The panel in which the user chooses between the values that two writers saved for one field."""

from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QVBoxLayout

from traumasurv.review.cases import ReviewCase
from traumasurv.window.audit.entry_text import get_entry_label
from traumasurv.window.widgets import create_dialog_button, create_label


class ConflictPanel(QFrame):
    """Shows every value of each conflicting field, with a button that keeps it. Hidden without conflicts."""

    value_chosen = Signal(str, object)  # the `CaseEntry` field, and the value to keep

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "caution")
        self._layout = QVBoxLayout(self)
        self._layout.setSpacing(4)
        self._values: dict[str, list[Any]] = {}
        self.hide()

    def show_case(self, case: ReviewCase | None) -> None:
        """Show the conflicts of `case`. The widgets are kept if the values are unchanged."""
        values = {
            field: list(dict.fromkeys([getattr(case.entry, field), *others]))
            for field, others in (case.conflicts.items() if case else ())
            if case
        }
        if values == self._values:
            return
        self._values = values
        while (item := self._layout.takeAt(0)) and (widget := item.widget()):
            widget.hide()
            widget.deleteLater()
        for field, field_values in values.items():
            self._layout.addWidget(
                create_label(f"{get_entry_label(field)}: choose one", "heading", wrap=True)
            )
            for value in field_values:
                self._add_choice(field, value)
        self.setVisible(bool(values))

    def _add_choice(self, field: str, value: Any) -> None:
        text = ("Yes" if value else "No") if isinstance(value, bool) else value or "(empty)"
        label = create_label(text, "card", wrap=True)
        label.setMargin(4)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        button = create_dialog_button("Keep this one", partial(self.value_chosen.emit, field, value))
        button.setAccessibleDescription(text)
        self._layout.addWidget(label)
        self._layout.addWidget(button, alignment=Qt.AlignmentFlag.AlignRight)
