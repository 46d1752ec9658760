"""The editors of the verdict form: one for each field of a `CaseEntry`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QRadioButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from traumasurv.errors import InputError
from traumasurv.review.cases import JUDGEMENTS, TEXT_FIELDS
from traumasurv.window.audit.date_edit import DateLineEdit
from traumasurv.window.audit.entry_text import ENTRY_LABELS, get_entry_label
from traumasurv.window.widgets import create_label, set_label_text

_JUDGEMENT_CHOICES = ("", *JUDGEMENTS)
_MIN_TEXT_EDIT_HEIGHT = 56  # pixels


class VerdictFields(QWidget):
    """Gets and sets the editors' values by field name. Setting a value emits no signal."""

    field_edited = Signal(str)  # the field whose value the user changed
    edit_finished = Signal()  # the changed values are final, so they can be saved without delay
    typing_continued = Signal()  # the changed values can be saved if no further keystroke follows

    def __init__(self) -> None:
        super().__init__()
        self.selected_checkbox = QCheckBox(ENTRY_LABELS["is_selected"])
        self.selected_checkbox.setToolTip("A picked case has its own page in the papers.")
        self.judgement_group = QButtonGroup(self)
        for index, name in enumerate(_JUDGEMENT_CHOICES):
            button = QRadioButton(f"{name or 'Not yet judged'}  (Ctrl+{index})")
            self.judgement_group.addButton(button, index)
            QShortcut(QKeySequence(f"Ctrl+{index}"), self).activated.connect(button.click)
        self.opportunities_edit, self.action_edit = (QPlainTextEdit(tabChangesFocus=True) for _ in range(2))
        self.owner_edit = QLineEdit()
        self.evidence_edit = QLineEdit(placeholderText="That the action was done")
        self.meeting_date_edit, self.due_date_edit, self.closed_date_edit = (DateLineEdit() for _ in range(3))
        self.closed_checkbox = QCheckBox(f"{ENTRY_LABELS['is_closed']}, on")
        self.printed_labels = {field: create_label(role="caution", wrap=True) for field in TEXT_FIELDS}
        self._editors: dict[str, QCheckBox | QButtonGroup | QPlainTextEdit | QLineEdit] = {
            "is_selected": self.selected_checkbox,
            "judgement": self.judgement_group,
            "meeting_date": self.meeting_date_edit,
            "opportunities": self.opportunities_edit,
            "action": self.action_edit,
            "owner": self.owner_edit,
            "due_date": self.due_date_edit,
            "is_closed": self.closed_checkbox,
            "closed_date": self.closed_date_edit,
            "evidence": self.evidence_edit,
        }
        self._build_layout()
        for field, editor in self._editors.items():
            on_changed = partial(self._on_editor_changed, field)
            if isinstance(editor, QCheckBox):
                editor.toggled.connect(on_changed)
            elif isinstance(editor, QButtonGroup):
                editor.idClicked.connect(on_changed)
            else:
                editor.textChanged.connect(on_changed)
            if isinstance(editor, DateLineEdit):
                editor.editingFinished.connect(self.edit_finished)

    def get_value(self, field: str) -> Any:
        """Return the value of `field` as `CaseEntry` holds it. Raises InputError for an invalid date."""
        match self._editors[field]:
            case QCheckBox() as checkbox:
                return checkbox.isChecked()
            case QButtonGroup() as group:
                return _JUDGEMENT_CHOICES[group.checkedId()]
            case QPlainTextEdit() as text_edit:
                return text_edit.toPlainText()
            case DateLineEdit() as date_edit:
                try:
                    return str(date_edit.parsed_date or "")
                except InputError as error:
                    raise InputError(f"{get_entry_label(field)}: {error}", code=error.code) from None
            case line_edit:
                return line_edit.text()

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Show `values`, by field."""
        with QSignalBlocker(self):
            for field, value in values.items():
                match self._editors[field]:
                    case QCheckBox() as checkbox:
                        checkbox.setChecked(value)
                    case QButtonGroup() as group:
                        group.button(_JUDGEMENT_CHOICES.index(value)).setChecked(True)
                    case QPlainTextEdit() as text_edit:
                        text_edit.setPlainText(value)
                    case line_edit:
                        line_edit.setText(value)
                        line_edit.setCursorPosition(0)
        self._update_action_editors()

    def show_printed_texts(self, texts: Mapping[str, str]) -> None:
        """Show each of `texts` under the editor of its field, and nothing under the other editors."""
        for field, label in self.printed_labels.items():
            set_label_text(label, f"Printed as: {texts[field]}" if field in texts else "")

    def _on_editor_changed(self, field: str, *_signal_arguments: object) -> None:
        editor = self._editors[field]
        self._update_action_editors()
        self.field_edited.emit(field)
        if isinstance(editor, QCheckBox | QButtonGroup):
            self.edit_finished.emit()
        elif not isinstance(editor, DateLineEdit) or editor.is_complete or not editor.text():
            self.typing_continued.emit()

    def _update_action_editors(self) -> None:
        """Enable the editors that describe an action if there is one. A non-empty editor can be cleared."""
        has_action, is_closed = bool(self.get_value("action").strip()), self.get_value("is_closed")
        self.closed_checkbox.setEnabled(has_action or is_closed)
        for editor, is_applicable in (
            (self.due_date_edit, has_action),
            (self.closed_date_edit, is_closed),
            (self.evidence_edit, has_action),
        ):
            editor.setEnabled(is_applicable or bool(editor.text()) or editor.hasFocus())

    def _build_layout(self) -> None:
        def create_field_label(field: str, editor: QWidget) -> QLabel:
            label = create_label(ENTRY_LABELS[field], "heading")
            label.setBuddy(editor)
            return label

        def add_row(label: QWidget, editor: QLineEdit) -> None:
            row = QHBoxLayout()
            row.addWidget(label, 1 if isinstance(editor, DateLineEdit) else 0)
            row.addWidget(editor)
            layout.addLayout(row)

        def add_line_field(field: str, editor: QLineEdit) -> None:
            add_row(create_field_label(field, editor), editor)
            if field in self.printed_labels:
                layout.addWidget(self.printed_labels[field])

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.selected_checkbox)
        layout.addWidget(create_label(ENTRY_LABELS["judgement"], "heading"))
        for button in self.judgement_group.buttons():
            layout.addWidget(button)
        add_line_field("meeting_date", self.meeting_date_edit)
        for field, text_edit in (("opportunities", self.opportunities_edit), ("action", self.action_edit)):
            text_edit.setMinimumHeight(_MIN_TEXT_EDIT_HEIGHT)
            text_edit.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            layout.addWidget(create_field_label(field, text_edit))
            layout.addWidget(text_edit, 1)
            layout.addWidget(self.printed_labels[field])
        add_line_field("owner", self.owner_edit)
        add_line_field("due_date", self.due_date_edit)
        add_row(self.closed_checkbox, self.closed_date_edit)
        self.closed_date_edit.setAccessibleName(get_entry_label("closed_date"))
        add_line_field("evidence", self.evidence_edit)
