"""The patient form: the 17 screening inputs, totals and injury codes, and the models' custom inputs.

Every editor exchanges its field's value as text, through `text_entered` and `display_text`.
"""

from functools import partial
from html import escape
from itertools import pairwise

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QKeySequence, QStandardItem, QStandardItemModel, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QSizePolicy,
    QTreeView,
    QWidget,
)

from traumasurv.clinical.grade_examples import GRADE_EXAMPLES_CAVEAT, get_grade_examples
from traumasurv.clinical.screening import FIELDS, NOT_TESTABLE, REGIONS, SCREENING_FIELDS, Field
from traumasurv.window.patient.form_state import CUSTOM_KEY_PREFIX, EDITABLE_TOTALS, PatientFormState
from traumasurv.window.widgets import create_label, set_style_property

ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
SHORTCUT_MODIFIERS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
GROUP_START_INPUTS = ("sbp", "gcs_eye")
FORM_ROW_HEIGHT_RANGE = 22, 30
CUSTOM_LABEL_WIDTH = 176  # pixels; a longer label of a custom input is elided


class TextEditor(QLineEdit):
    text_entered = Signal(str)

    def __init__(self, placeholder: str, max_length: int) -> None:
        super().__init__(placeholderText=placeholder, maxLength=max_length)
        self.setAcceptDrops(False)  # the main window handles dropped files
        self.textEdited.connect(self.text_entered)

    def display_text(self, text: str) -> None:
        """Show `text` without emitting `text_entered`, keeping the cursor if the text is unchanged."""
        if text != self.text():
            self.setText(text)

    def event(self, event: QEvent) -> bool:
        """Pass the undo and redo shortcuts on to the form's undo stack."""
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            keys = QKeySequence.StandardKey
            if event.matches(keys.Undo) or event.matches(keys.Redo):
                return False
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            self.focusNextChild()
        else:
            super().keyPressEvent(event)


class NumberEditor(TextEditor):
    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder, 12)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Delete:
            self.text_entered.emit("")
        else:
            super().keyPressEvent(event)


class ChoiceEditor(QComboBox):
    text_entered = Signal(str)

    def __init__(self, field: Field, placeholder: str) -> None:
        super().__init__()
        self._field = field
        self._typed_prefix = ""
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.addItem(placeholder, "")
        for code in [*field.value_labels, NOT_TESTABLE] if field.untestable_aliases else field.value_labels:
            self.addItem(field.describe_value(code), field.format_value(code))
        self.activated.connect(lambda index: self.text_entered.emit(self.itemData(index)))
        self.view().installEventFilter(self)

    def display_text(self, text: str) -> None:
        """Select the choice whose value is `text`. Invalid text is shown as the placeholder."""
        index = self.findData(text)
        if index < 0:
            self.setPlaceholderText(text)
        self.setCurrentIndex(index)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            self.focusNextChild()
        elif not self._handle_key(event):
            super().keyPressEvent(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Handle the same keys while the popup is open."""
        if event.type() == QEvent.Type.KeyPress and isinstance(event, QKeyEvent) and self._handle_key(event):
            self.hidePopup()
            return True
        return False

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._typed_prefix = ""
        super().focusOutEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling past a value must not change it

    def _handle_key(self, event: QKeyEvent) -> bool:
        key = event.text().lower()
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._typed_prefix = ""
            self.text_entered.emit("")
        elif key.isalnum() and not event.modifiers() & SHORTCUT_MODIFIERS:
            self.text_entered.emit(self._resolve_key(key))
        else:
            return False
        return True

    def _resolve_key(self, key: str) -> str:
        """Return the text that `key` selects. It extends or restarts the prefix; a repeat cycles matches."""
        is_repeated = key == self._typed_prefix
        extended_prefix = self._typed_prefix + key
        self._typed_prefix = extended_prefix if self._find_prefix_matches(extended_prefix) else key
        if self._typed_prefix.isdigit() and not self._field.is_categorical:
            return key
        matches = self._find_prefix_matches(self._typed_prefix) or [key]
        if is_repeated and self.currentData() in matches:
            return matches[(matches.index(self.currentData()) + 1) % len(matches)]
        return matches[0]

    def _find_prefix_matches(self, prefix: str) -> list[str]:
        field = self._field
        labels = [*field.value_labels.items(), *((NOT_TESTABLE, alias) for alias in field.untestable_aliases)]
        matches = (field.format_value(code) for code, label in labels if label.lower().startswith(prefix))
        return list(dict.fromkeys(matches))


class GradeEditor(ChoiceEditor):
    """Editor for a region's maximum AIS grade. Its popup shows examples beside each grade."""

    def __init__(self, field: Field, placeholder: str) -> None:
        super().__init__(field, placeholder)
        item_model = self.model()
        assert isinstance(item_model, QStandardItemModel)
        examples = [get_grade_examples(field.name, grade) for grade in field.value_labels]
        item_model.appendColumn([QStandardItem(text) for text in ("Not yet examined or scanned", *examples)])
        item_model.setHorizontalHeaderLabels([field.label, GRADE_EXAMPLES_CAVEAT])
        self._popup_view = QTreeView(rootIsDecorated=False, allColumnsShowFocus=True)
        self.setView(self._popup_view)
        self._popup_view.installEventFilter(self)

    def showPopup(self) -> None:
        header = self._popup_view.header()
        header.setStretchLastSection(False)
        header.resizeSections(header.ResizeMode.ResizeToContents)
        self._popup_view.setMinimumWidth(header.length() + 12)
        header.setStretchLastSection(True)
        super().showPopup()


class PatientForm(QWidget):
    def __init__(self, form_state: PatientFormState) -> None:
        super().__init__()
        self._form_state = form_state
        self._displayed_texts: dict[str, str] = {}
        self._range_labels: dict[str, QLabel] = {}
        self.editors: dict[str, NumberEditor | ChoiceEditor] = {}
        self.codes_editor = TextEditor("AIS or ICD-10: 140652.4, S72.0", 30_000)
        self.codes_editor.setAccessibleName("Injury codes")
        self.codes_editor.setToolTip(
            "Type or paste codes to fill the regions. Grades from ICD-10 are estimates."
        )
        self._custom_widgets: list[QWidget] = []
        self._grid = grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 2, 0)
        grid.setVerticalSpacing(1)
        grid.setHorizontalSpacing(8)
        grid.setColumnStretch(2, 1)
        grid.setSizeConstraint(QGridLayout.SizeConstraint.SetMinAndMaxSize)
        for column, title in enumerate(("Screening test", "Range", "Value")):
            grid.addWidget(_create_form_heading(title, 18), 0, column)
        for field in SCREENING_FIELDS:
            if field.name in GROUP_START_INPUTS:
                grid.setRowMinimumHeight(grid.rowCount(), 3)
            if field.name == REGIONS[0]:
                self._add_regions_heading()
            self._add_input_row(field)
            if field.name == "spine":
                self._spine_level_row = grid.rowCount()
                self._add_input_row(FIELDS["spine_level"])
        self._add_alternative_rows()
        self._first_custom_row = grid.rowCount()
        for editor, next_editor in pairwise([*self.editors.values(), self.codes_editor]):
            self.setTabOrder(editor, next_editor)
        self.codes_editor.text_entered.connect(form_state.set_injury_codes)
        form_state.values_changed.connect(self._sync_editors)
        self._sync_editors()

    def focus_first_editor(self) -> None:
        self.editors[SCREENING_FIELDS[0].name].setFocus()

    def rebuild_custom_rows(self) -> None:
        """Recreate one row for each custom field of the form state."""
        grid, first_row = self._grid, self._first_custom_row
        for widget in self._custom_widgets:
            grid.removeWidget(widget)
            widget.hide()
            widget.deleteLater()
        for key in self.editors.keys() - FIELDS.keys():
            del self.editors[key], self._displayed_texts[key]
        fields = self._form_state.fields
        custom_fields = {key: field for key, field in fields.items() if key.startswith(CUSTOM_KEY_PREFIX)}
        self._custom_widgets = [_create_form_heading("Added by this model")] if custom_fields else []
        for heading in self._custom_widgets:
            grid.addWidget(heading, first_row, 0, 1, 3)
        for row in range(first_row + 1, max(grid.rowCount(), first_row + 1 + len(custom_fields))):
            grid.setRowStretch(row, 1 if row <= first_row + len(custom_fields) else 0)
        previous_editor: QWidget = self.codes_editor
        font_metrics = self.fontMetrics()
        for row, (key, field) in enumerate(custom_fields.items(), first_row + 1):
            text = font_metrics.elidedText(field.label, Qt.TextElideMode.ElideMiddle, CUSTOM_LABEL_WIDTH)
            label = create_label(text)
            label.setToolTip(_format_input_tooltip(field))
            placeholder = "unknown" if field.value_labels else f"unknown ({field.accepted})"
            editor = self._create_editor(key, placeholder)
            grid.addWidget(label, row, 0, 1, 2)
            grid.addWidget(editor, row, 2)
            self.setTabOrder(previous_editor, editor)
            self._custom_widgets += [label, editor]
            previous_editor = editor
        self._sync_editors()

    def _add_regions_heading(self) -> None:
        row = self._grid.rowCount()
        self._grid.addWidget(_create_form_heading("Worst AIS"), row, 0)
        hint_label = _create_form_heading("Open a list for examples of each grade", role="muted")
        self._grid.addWidget(hint_label, row, 1, 1, 2)

    def _add_input_row(self, field: Field) -> None:
        grid, row = self._grid, self._grid.rowCount()
        self._range_labels[field.name] = create_label(_format_input_range(field), "muted")
        for column, label in enumerate((create_label(field.label), self._range_labels[field.name])):
            label.setToolTip(field.definition)
            grid.addWidget(label, row, column)
        grid.addWidget(self._create_editor(field.name), row, 2)
        grid.setRowStretch(row, 1)

    def _add_alternative_rows(self) -> None:
        grid, row = self._grid, self._grid.rowCount() + 1
        grid.setRowMinimumHeight(row - 1, 5)
        totals = QHBoxLayout()
        totals.setSpacing(6)
        for total in (FIELDS[name] for name in EDITABLE_TOTALS):
            totals.addWidget(create_label(total.label))
            totals.addWidget(self._create_editor(total.name, _format_input_range(total)), 1)
        grid.addWidget(create_label("Parts unknown?", "muted"), row, 0)
        grid.addLayout(totals, row, 1, 1, 2)
        grid.addWidget(create_label("Have codes?", "muted"), row + 1, 0)
        grid.addWidget(_constrain_row_height(self.codes_editor), row + 1, 1, 1, 2)
        grid.setRowStretch(row, 1)
        grid.setRowStretch(row + 1, 1)

    def _create_editor(self, key: str, placeholder: str = "unknown") -> QWidget:
        field = self._form_state.fields[key]
        editor_type = GradeEditor if key in REGIONS else ChoiceEditor
        editor = editor_type(field, placeholder) if field.value_labels else NumberEditor(placeholder)
        editor.setAccessibleName(field.label)
        editor.setToolTip(_format_input_tooltip(field))
        editor.text_entered.connect(partial(self._form_state.set_text, key))
        self.editors[key] = editor
        return _constrain_row_height(editor)

    def _sync_editors(self) -> None:
        state = self._form_state
        for name, editor in self.editors.items():
            text = state.texts[name]
            if text != self._displayed_texts.get(name):
                self._displayed_texts[name] = text
                editor.display_text(text)
                editor.setAccessibleDescription(state.errors.get(name, state.fields[name].definition))
                valid_style = "" if text else "unknown"
                set_style_property(editor, "state", "refused" if name in state.errors else valid_style)
        self._set_spine_level_visible(bool(state.patient.get("spine") or state.texts["spine_level"]))
        set_style_property(self.codes_editor, "state", "refused" if "codes" in state.errors else "")
        self.codes_editor.display_text(state.texts["codes"])
        estimated = state.estimated_regions
        for region in REGIONS:
            label = self._range_labels[region]
            label.setText("estimated" if region in estimated else _format_input_range(FIELDS[region]))
            set_style_property(label, "role", "caution" if region in estimated else "muted")

    def _set_spine_level_visible(self, visible: bool) -> None:
        """Show or hide the spine level row, which applies only to a spine injury."""
        if visible != bool(self._grid.rowStretch(self._spine_level_row)):
            self._grid.setRowStretch(self._spine_level_row, int(visible))
            for column in range(3):
                cell = self._grid.itemAtPosition(self._spine_level_row, column)
                if cell and (widget := cell.widget()):
                    widget.setVisible(visible)


def _create_form_heading(text: str, height: int = 21, role: str = "heading") -> QLabel:
    heading = create_label(text, role)
    heading.setFixedHeight(height)
    return heading


def _format_input_range(field: Field) -> str:
    """Return the valid range of `field`, or "" if it is categorical."""
    if field.is_categorical:
        return ""
    return f"{field.low:g}–{field.high:g} {field.unit}{'or NT' if field.untestable_aliases else ''}"


def _format_input_tooltip(field: Field) -> str:
    """Return the definition of `field` as escaped HTML, because it may contain a header from a file."""
    return f"<p>{escape(field.definition)}</p>"


def _constrain_row_height(editor: QWidget) -> QWidget:
    editor.setMinimumHeight(FORM_ROW_HEIGHT_RANGE[0])
    editor.setMaximumHeight(FORM_ROW_HEIGHT_RANGE[1])
    editor.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    return editor
