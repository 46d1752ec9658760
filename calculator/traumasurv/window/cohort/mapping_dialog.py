"""The dialog in which the user maps a file's columns and codes, with a preview of the parsed rows."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QKeyEvent, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QGridLayout,
    QHBoxLayout,
    QInputDialog,
    QLabel,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from bayestrees.types import Progress
from traumasurv.charts.base import Theme
from traumasurv.clinical.normalization import normalize_cell
from traumasurv.cohorts.mapping import ColumnMapping, load_mapping, save_mapping
from traumasurv.cohorts.parsers.outcomes import OUTCOME_PRECEDENCE_NOTE
from traumasurv.cohorts.reading import CohortFile
from traumasurv.cohorts.schema.inference import InferredSchema, get_mapping_choices
from traumasurv.cohorts.schema.overview import ColumnOverview, ColumnRequirement, SchemaOverview
from traumasurv.cohorts.schema.value_checks import NUMBER_CHOICE
from traumasurv.cohorts.vocabulary import OUTCOME_ROLES, PREDICTOR_ROLE_PREFIX, ROLE_LABELS
from traumasurv.errors import InputError
from traumasurv.files import validate_output_path
from traumasurv.window.cohort.table import PatientTableView
from traumasurv.window.cohort.table_data import CohortTableData
from traumasurv.window.dialogs import COHORT_FILE_FILTER, ask_open_path, ask_save_path
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.widgets import create_button, create_label

_ENCODING_CHOICES = {
    "Unicode (UTF-8)": "utf-8",
    "Western European": "cp1252",
    "Central European": "cp1250",
    "Cyrillic": "cp1251",
    "Greek": "cp1253",
    "Turkish": "cp1254",
    "Hebrew": "cp1255",
    "Arabic": "cp1256",
    "Baltic": "cp1257",
    "Vietnamese": "cp1258",
    "Thai": "cp874",
    "Simplified Chinese (GBK)": "gb18030",
    "Traditional Chinese (Big5)": "cp950",
    "Japanese (Shift JIS)": "cp932",
    "Korean": "cp949",
}
MappingItemKey = tuple[str, str | None]  # (header, code); the code is None for the column's role
type _Preview = tuple[CohortFile, InferredSchema, SchemaOverview, CohortTableData]
_TYPEAHEAD_TIMEOUT_SECONDS = 1.5  # a longer pause starts a new prefix
_CODE_DISPLAY_TEXT = {
    "": "(empty)",
    "hospice": "hospice (counts as alive)",
    "mmhg": "mmHg",
    "kpa": "kPa",
    "cmhg": "cmHg",
}
_PREVIEW_ROW_COUNT = 100
_MAX_VISIBLE_QUESTIONS, _REQUIREMENTS_PER_ROW = 4, 5


@Job.defer_results()
def ask_encoding(parent: QWidget, reason: str = "") -> str:
    """Ask for a file's encoding, with `reason` above the prompt. Return the codec, or "" if cancelled."""
    prompt = f"{reason}\nWhich encoding was the file saved in?".strip()
    name, accepted = QInputDialog.getItem(parent, "Encoding", prompt, list(_ENCODING_CHOICES), editable=False)
    return _ENCODING_CHOICES[name] if accepted else ""


class MappingTree(QTreeWidget):
    """Lists a file's columns, with editors for the role of each and the meanings of its codes.

    Items are updated in place, so that keyboard focus survives an answer.
    """

    answered = Signal(str, object, str)  # header, code or None, answer

    def __init__(self, roles: Mapping[str, str], caution_color: str) -> None:
        """Create the tree. `roles` maps each role to its label; `caution_color` shades unresolved items."""
        super().__init__()
        self.editors: dict[MappingItemKey, MappingComboBox] = {}
        self.new_code_combos: dict[str, MappingComboBox] = {}  # by header; each selects a code to define
        self._roles, self._caution_brush = roles, QBrush(QColor(caution_color))
        self._items: dict[MappingItemKey, QTreeWidgetItem] = {}
        self._displayed_columns: dict[str, ColumnOverview] = {}
        self.setAccessibleName("Columns of the file")
        self.setHeaderLabels(["Column or code in the file", "Read as", "Values"])
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.setColumnWidth(0, 300)
        self.setColumnWidth(1, 260)

    def show_columns(self, overview: SchemaOverview) -> None:
        """Update the items of the columns in `overview` that changed, or rebuild all if the headers did."""
        if self._displayed_columns.keys() != {column.header for column in overview.columns}:
            self.clear()
            self.editors.clear()
            self.new_code_combos.clear()
            self._items.clear()
            self._displayed_columns.clear()
        for column in overview.columns:
            if column != (previous := self._displayed_columns.get(column.header)):
                self._show_column(column, previous)
                self._displayed_columns[column.header] = column

    def _show_column(self, column: ColumnOverview, previous: ColumnOverview | None) -> None:
        header = column.header
        if previous is None:
            item = QTreeWidgetItem(self, [header, "", column.examples])
            self._attach_editor(item, (header, None), self._roles)
        item = self._items[header, None]
        if previous is None or previous.role != column.role:
            for key in [key for key in self._items if key[0] == header and key[1] is not None]:
                del self._items[key], self.editors[key]
            item.takeChildren()
            self.new_code_combos.pop(header, None)
            if column.selectable_values:
                self._add_new_code_combo(item, column)
        self._set_item_value((header, None), column.role, None in column.unresolved_values)
        for code in column.value_mapping:
            if (header, code) not in self._items:
                self._add_code_item(column, code)
        for code in [code for owner, code in self._items if owner == header and code is not None]:
            is_unresolved = code in column.unresolved_values
            self._set_item_value((header, code), column.value_mapping.get(code), is_unresolved)
        if column.unresolved_values or (previous is None and column.role in OUTCOME_ROLES):
            item.setExpanded(True)
        if previous and column.unresolved_values and not previous.unresolved_values:
            self.scrollToItem(item, QTreeWidget.ScrollHint.PositionAtTop)

    def _add_code_item(self, column: ColumnOverview, code: str) -> None:
        parent, cell_count = self._items[column.header, None], column.value_counts.get(code)
        child = QTreeWidgetItem(
            [_CODE_DISPLAY_TEXT.get(code, code), "", f"{cell_count:,}×" if cell_count else ""]
        )
        trailing_count = 1 if column.header in self.new_code_combos else 0
        parent.insertChild(parent.childCount() - trailing_count, child)
        options = get_mapping_choices(column.role, code)
        labels = {
            option: _CODE_DISPLAY_TEXT.get(option, option) for option in options if option != NUMBER_CHOICE
        }
        self._attach_editor(child, (column.header, code), labels, allow_number=NUMBER_CHOICE in options)

    def _add_new_code_combo(self, parent: QTreeWidgetItem, column: ColumnOverview) -> None:
        def define_code(code: str) -> None:
            if (column.header, code) not in self._items:
                self._add_code_item(column, code)
            combo.set_value(None)
            self.editors[column.header, code].setFocus()

        labels = {code: _CODE_DISPLAY_TEXT.get(code, code) for code in column.selectable_values}
        combo = MappingComboBox(labels, f"Define a code of {column.header}")
        self.new_code_combos[column.header] = combo
        combo.setPlaceholderText("Define a code…")
        combo.activated.connect(lambda: define_code(combo.currentData()))
        self.setItemWidget(QTreeWidgetItem(parent), 0, combo)

    def _attach_editor(
        self,
        item: QTreeWidgetItem,
        key: MappingItemKey,
        options: Mapping[str, str],
        allow_number: bool = False,
    ) -> None:
        name = f"Read {' '.join(filter(None, key))} as"
        editor = self.editors[key] = MappingComboBox(options, name, allow_number=allow_number)
        editor.value_selected.connect(lambda answer: self.answered.emit(*key, answer))
        self._items[key] = item
        self.setItemWidget(item, 1, editor)

    def _set_item_value(self, key: MappingItemKey, value: str | None, is_unresolved: bool) -> None:
        self.editors[key].set_value(value)
        for column in range(self.columnCount()):
            self._items[key].setBackground(column, self._caution_brush if is_unresolved else QBrush())


class MappingComboBox(QComboBox):
    """A combo box of `options` (value: label). With `allow_number`, a number may be typed instead."""

    value_selected = Signal(str)

    def __init__(self, options: Mapping[str, str], name: str, *, allow_number: bool = False) -> None:
        super().__init__(
            placeholderText="Choose…", editable=allow_number, insertPolicy=self.InsertPolicy.NoInsert
        )
        self._typed_prefix, self._last_key_time = "", 0.0
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        for value, text in options.items():
            self.addItem(text, value)
        self.set_value(None)
        for signal in (self.currentIndexChanged, self.activated):  # `activated` confirms a suggested answer
            signal.connect(lambda: self.value_selected.emit(self.currentData()))
        if line_edit := self.lineEdit():
            line_edit.setPlaceholderText("Choose, or type a number")
            line_edit.editingFinished.connect(
                lambda: self.value_selected.emit(line_edit.text()) if line_edit.isModified() else None
            )

    def set_value(self, value: str | None) -> None:
        """Show `value`, or the placeholder for None, without emitting `value_selected`."""
        with QSignalBlocker(self):
            self.setCurrentIndex(-1 if value is None else self.findData(value))
            if self.currentIndex() < 0:
                self.setEditText(value or "")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Select the first option with the typed prefix. Qt would skip to the next, such as past 'dead'."""
        continues_prefix = time.monotonic() - self._last_key_time < _TYPEAHEAD_TIMEOUT_SECONDS
        character = event.text() if event.text().isprintable() else ""
        if self.isEditable() or not character or (character == " " and not continues_prefix):
            super().keyPressEvent(event)
            return
        self._typed_prefix = self._typed_prefix + character if continues_prefix else character
        self._last_key_time = time.monotonic()
        if (index := self.findText(self._typed_prefix, Qt.MatchFlag.MatchStartsWith)) >= 0:
            self.setCurrentIndex(index)
            self.activated.emit(index)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Ignore the wheel, so that scrolling the tree cannot change an answer."""
        event.ignore()


class MappingDialog(QDialog):
    """Once accepted, `cohort_file`, `resolved_mapping` and `injuries_path` hold the user's choices."""

    def __init__(
        self,
        file: CohortFile,
        mapping: ColumnMapping,
        injuries_path: Path | None,
        predictors: Sequence[str],
        theme: Theme,
        parent: QWidget,
    ) -> None:
        """Create the dialog for `file`, starting from `mapping`.

        `predictors` holds the labels of the models' custom predictors, which are offered as extra roles.
        """
        super().__init__(parent)
        self.cohort_file, self.mapping, self.injuries_path, self.theme = file, mapping, injuries_path, theme
        self.pending_notice = ""  # the reason for opening the dialog, displayed once
        self._schema = InferredSchema(ColumnMapping(), ())  # the schema last displayed
        self.preview_job = Job(self)
        self.requirement_labels: dict[str, QLabel] = {}
        self._requirements: list[ColumnRequirement] = []
        self._requirements_grid = QGridLayout()
        self.message_label = create_label(wrap=True)
        predictor_roles = {f"{PREDICTOR_ROLE_PREFIX}{name}": f"{name} (predictor)" for name in predictors}
        self.mapping_tree = MappingTree({"": "Keep as it is"} | ROLE_LABELS | predictor_roles, theme.caution)
        self.mapping_tree.answered.connect(self._on_answered)
        self.preview_table = PatientTableView("Preview")
        self.preview_table.set_colors(theme)
        self.injuries_label = create_label(role="muted")
        self.open_button = create_button("Open", self.accept, "primary")
        self.open_button.setDefault(True)
        self.finished.connect(self.preview_job.close)
        self.setWindowTitle(f"How to read {file.path.name}")
        self._build_layout()
        self.set_injuries_path(injuries_path)
        self._apply_mapping(mapping)

    @property
    def resolved_mapping(self) -> ColumnMapping:
        """The user's answers, merged with the suggested answers that they did not change."""
        mapping = self.mapping
        for question in self._schema.questions:
            mapping |= question.to_mapping()
        return mapping

    def _build_layout(self) -> None:
        self.remove_injuries_button = create_button("Remove", lambda: self.set_injuries_path(None))
        button_row = QHBoxLayout()
        button_row.addWidget(create_button("Load mapping…", self._ask_load_mapping))
        button_row.addWidget(create_button("Save mapping…", self._ask_save_mapping))
        button_row.addWidget(create_button("Encoding…", self._ask_encoding))
        button_row.addSpacing(16)
        button_row.addWidget(create_button("Injuries table…", self._ask_injuries_path))
        button_row.addWidget(self.injuries_label)
        button_row.addWidget(self.remove_injuries_button)
        button_row.addStretch()
        button_row.addWidget(create_button("Cancel", self.reject))
        button_row.addWidget(self.open_button)
        layout = QVBoxLayout(self)
        layout.addLayout(self._requirements_grid)
        layout.addWidget(self.message_label)
        layout.addWidget(self.mapping_tree, 5)
        layout.addWidget(create_label(f"Outcome: {OUTCOME_PRECEDENCE_NOTE}", "muted", wrap=True))
        layout.addWidget(create_label("Preview: the first rows as they will be read", "heading"))
        layout.addWidget(self.preview_table, 3)
        layout.addLayout(button_row)
        self.resize(1020, 720)

    def show_message(self, text: str, *, is_warning: bool = True) -> None:
        """Show `text` above the tree, on the caution color if `is_warning`."""
        background = self.theme.caution if is_warning else self.theme.surface
        self.message_label.setStyleSheet(f"background: {background}; padding: 8px; border-radius: 4px")
        self.message_label.setText(text)

    def set_injuries_path(self, path: Path | None) -> None:
        """Use `path` as the table with one row per injury. None removes the table."""
        self.injuries_path = path
        self.injuries_label.setText(path.name if path else "optional: a row per injury")
        self.remove_injuries_button.setVisible(path is not None)
        self._show_requirements()

    def load_mapping(self, path: Path) -> None:
        """Apply the mapping file at `path`, or show the error."""
        try:
            self._apply_mapping(load_mapping(path))
        except InputError as error:
            self.show_message(describe_exception(error))

    def save_mapping(self, path: Path) -> None:
        """Write `resolved_mapping` to `path`, and show the status or the error."""
        try:
            validate_output_path(path, self.cohort_file.path, self.injuries_path)
            save_mapping(self.resolved_mapping, path)
            message = f"Saved {path.name}. Load it next time, or give it to --mapping."
            self.show_message(message, is_warning=False)
        except InputError as error:
            self.show_message(describe_exception(error))

    def _ask_load_mapping(self) -> None:
        if path := ask_open_path(self, "Load mapping", "Mappings (*.json)"):
            self.load_mapping(path)

    def _ask_save_mapping(self) -> None:
        if path := ask_save_path(self, "Save mapping", self.cohort_file.path.with_name("mapping.json")):
            self.save_mapping(path)

    def _ask_encoding(self) -> None:
        if encoding := ask_encoding(self):
            self._apply_mapping(replace(self.mapping, encoding=encoding))

    def _ask_injuries_path(self) -> None:
        if path := ask_open_path(self, "Open the injuries table", COHORT_FILE_FILTER):
            self.set_injuries_path(path)

    def _on_answered(self, header: str, code: str | None, answer: str) -> None:
        """Record `answer`. Only explicit answers are stored, so that a saved mapping fits later exports."""
        mapping = self.mapping.match_headers(self.cohort_file.raw_columns)
        if code is None:
            codes = {other: meanings for other, meanings in mapping.codes.items() if other != header}
            role_changed = self._schema.mapping.columns.get(header) != answer
            self.mapping = replace(mapping, codes=codes if role_changed else mapping.codes)
            self.mapping |= ColumnMapping({header: answer})
        else:
            groups = (q.headers for q in self._schema.questions if header in q.headers and code in q.values)
            answers = {name: {code: normalize_cell(answer)} for name in next(groups, (header,))}
            self.mapping = mapping | ColumnMapping(codes=answers)
        self._apply_mapping(self.mapping)

    def _apply_mapping(self, mapping: ColumnMapping) -> None:
        def build_preview(progress: Progress) -> _Preview:
            file = self.cohort_file
            if mapping.encoding != file.encoding:
                file = CohortFile.from_path(file.path, mapping, progress)
            schema = file.infer_schema(mapping, progress)
            preview = replace(file.preview_rows(schema, _PREVIEW_ROW_COUNT), mapped_columns=pd.DataFrame())
            overview = SchemaOverview.from_schema(file.raw_columns, schema)
            return file, schema, overview, CohortTableData.from_cohort(preview)

        def on_success(result: _Preview) -> None:
            self.cohort_file, self._schema, overview, table_data = result
            self.mapping, self._requirements = mapping, overview.requirements
            self._show_questions()
            self._show_requirements()
            self.mapping_tree.show_columns(overview)
            cohort = table_data.cohort
            self.preview_table.show_rows(table_data.columns, np.arange(len(cohort)), cohort.rejected)

        def on_error(error: Exception) -> None:
            # If the initial mapping fails, no columns are listed yet in which to correct it.
            if not self._requirements and mapping != ColumnMapping():
                self.pending_notice = describe_exception(error)
                self._apply_mapping(ColumnMapping())
                return
            self.show_message(describe_exception(error))
            self.open_button.setEnabled(was_enabled and mapping is not self.mapping)

        was_enabled = self.open_button.isEnabled()
        self.open_button.setEnabled(False)
        self.preview_job.start(build_preview, on_success, on_error)

    def _show_questions(self) -> None:
        questions = [question.text for question in self._schema.questions]
        hidden_count = len(questions) - _MAX_VISIBLE_QUESTIONS
        overflow = f"And {hidden_count} more." if hidden_count > 0 else ""
        can_open = all(question.is_fully_suggested for question in self._schema.questions)
        if not questions:
            advice = "Check the preview, then open the file."
        elif can_open:
            advice = "The likely answers are filled in and shaded. Check them, then open the file."
        else:
            advice = "Answer in the shaded rows."
        lines = list(filter(None, [self.pending_notice, *questions[:_MAX_VISIBLE_QUESTIONS], overflow]))
        self.pending_notice = ""
        self.show_message("\n".join([*lines, advice]), is_warning=bool(lines))
        self.open_button.setEnabled(can_open)

    def _show_requirements(self) -> None:
        for index, requirement in enumerate(self._requirements):
            name, headers, candidates = (
                requirement.label,
                requirement.mapped_headers,
                requirement.candidate_headers,
            )
            if self.injuries_path and name == "Injuries":
                headers = [self.injuries_path.name, *headers]
            if name not in self.requirement_labels:
                self.requirement_labels[name] = create_label(wrap=True)
                row, column = divmod(index, _REQUIREMENTS_PER_ROW)
                self._requirements_grid.addWidget(self.requirement_labels[name], row, column)
                self._requirements_grid.setColumnStretch(column, 1)
            hint = f"In {' or '.join(candidates[:2])}?" if candidates else "No column was found"
            overflow = f" and {len(headers) - 2} more" if len(headers) > 2 else ""
            source = (", ".join(headers[:2]) + overflow) or hint
            label, theme = self.requirement_labels[name], self.theme
            color = theme.survived if headers else theme.died
            label.setText(f"{name}: {'found' if headers else 'MISSING'}\n{source[:70]}")
            label.setStyleSheet(f"background: {theme.surface}; border-left: 4px solid {color}; padding: 3px")
