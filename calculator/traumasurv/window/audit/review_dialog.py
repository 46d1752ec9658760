"""The dialog in which a review panel steps through the deaths of an audit and records its verdicts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QHBoxLayout,
    QLineEdit,
    QVBoxLayout,
    QWidget,
)

from traumasurv.errors import InputError
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.database import ReviewDatabase, ReviewSettings
from traumasurv.review.deidentification import NullDeidentifier
from traumasurv.window import dialogs
from traumasurv.window.audit.case_sheet import CaseSheetPane
from traumasurv.window.audit.case_table import SingleRowTableView
from traumasurv.window.audit.entry_text import describe_alerts
from traumasurv.window.audit.review_table import REVIEW_CASE_FILTERS, REVIEW_COLUMN_WIDTHS, ReviewTableModel
from traumasurv.window.audit.verdict_form import VerdictForm
from traumasurv.window.context_menus import install_context_menus
from traumasurv.window.jobs import JobCancelledError, describe_exception
from traumasurv.window.session import REVIEW_SUFFIX, Session
from traumasurv.window.widgets import create_dialog_button, create_label, set_label_text
from traumasurv.workflows.audit import Audit

_NO_REVIEW_FILE_MESSAGE = (
    "To record verdicts, start a review file. If you have one, choose File > Open review in the main window."
)
_MIN_TABLE_WIDTH, _MAX_ID_COLUMN_WIDTH = 310, 130  # pixels
_CASE_NAVIGATION_KEYS = {"PgDown": 1, "Ctrl+Down": 1, "PgUp": -1, "Ctrl+Up": -1}


class ReviewDialog(QDialog):
    def __init__(
        self,
        session: Session,
        audit: Audit,
        case_index: CaseIndex,
        deidentifier: NullDeidentifier,
        initial_settings: ReviewSettings,
        parent: QWidget,
    ) -> None:
        """Create the dialog for the deaths of `audit` and the other cases in `case_index`.

        Args:
            deidentifier: Gives the printed form of the typed texts.
            initial_settings: The settings of a review file that is created from the dialog.
        """
        super().__init__(parent)
        self.setWindowTitle(f"Review of the deaths in {audit.cohort}")
        install_context_menus(self)
        self._session, self._case_index, self._initial_settings = session, case_index, initial_settings
        self._current_row = -1
        self.hospital_edit = QLineEdit(placeholderText="Its name, for the papers")
        self.create_file_button = create_dialog_button("Start a &review file…", self._create_review_file)
        self.create_file_button.setProperty("role", "primary")
        self.select_unexpected_button = create_dialog_button(
            "Pick the &unexpected deaths", self._select_unexpected_deaths
        )
        self.path_label = create_label(role="muted", wrap=True)
        self.alerts_label = create_label(role="caution", wrap=True)
        self.alerts_label.setMargin(6)
        self.filter_combo = QComboBox()
        self.filter_combo.setAccessibleName("Cases to list")
        self.filter_combo.addItems(list(REVIEW_CASE_FILTERS))
        self.search_edit = QLineEdit(placeholderText="Search (Ctrl+F)", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Search the cases")
        self.table_model = ReviewTableModel(audit, case_index, session.theme.died, self)
        self.table = SingleRowTableView("Cases")
        self.table.setModel(self.table_model)
        self.table.set_column_widths(REVIEW_COLUMN_WIDTHS)
        self.table.verticalHeader().setDefaultSectionSize(2 * self.fontMetrics().lineSpacing() + 8)
        self.sheet_pane = CaseSheetPane(audit, case_index, session.theme)
        self.form = VerdictForm(case_index, deidentifier)
        self._build_layout()
        self.resize(parent.size())

        self.table.selectionModel().currentRowChanged.connect(self._on_current_row_changed)
        self.filter_combo.activated.connect(self._apply_filter)
        self.search_edit.textChanged.connect(self._apply_filter)
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search_edit.setFocus)
        self.hospital_edit.editingFinished.connect(self._save_hospital_name)
        self.form.saved.connect(self._on_saved)
        for keys, step in _CASE_NAVIGATION_KEYS.items():
            shortcut = QShortcut(QKeySequence(keys), self)
            shortcut.activated.connect(lambda step=step: self.select_case(self._current_row + step))
        self._update_file_controls()
        self._apply_filter()
        self._fit_id_column()
        self.table.setFocus()

    def select_case(self, row: int) -> None:
        """Show the case in table row `row`, unless the changes to the current case cannot be saved."""
        if row != self._current_row and self.table_model.get_item(row) and self.form.save_changes():
            self._show_case(row)
        self.table.selectRow(self._current_row)

    def describe_unsaved_work(self) -> list[str]:
        """Try to save pending changes, and return a sentence about them if that fails."""
        return [] if self.form.save_changes() else ["The last change to a verdict could not be saved."]

    def done(self, result: int) -> None:
        self._save_hospital_name()
        if unsaved := self.describe_unsaved_work():
            dialogs.confirm_discard(self, unsaved, self._discard_changes, "Close")
            return
        self.sheet_pane.job.close()
        super().done(result)

    def _fit_id_column(self) -> None:
        """Widen the id column, and the table with it, to fit the ids of the first rows."""
        column, default_width = 1, REVIEW_COLUMN_WIDTHS[1]
        self.table.setWordWrap(False)
        width = min(max(self.table.sizeHintForColumn(column), default_width), _MAX_ID_COLUMN_WIDTH)
        self.table.setWordWrap(True)
        self.table.setColumnWidth(column, width)
        self.table.setMinimumWidth(_MIN_TABLE_WIDTH + width - default_width)

    def _discard_changes(self) -> None:
        self.form.show_item(None)
        self.reject()

    def _on_current_row_changed(self, index: QModelIndex) -> None:
        if index.isValid() and index.row() != self._current_row:
            QTimer.singleShot(0, self, lambda: self.select_case(self.table.currentIndex().row()))

    def _apply_filter(self) -> None:
        if self.form.save_changes():
            self.table_model.apply_filter(self.filter_combo.currentText(), self.search_edit.text())
            self._show_case(0)
            self.table.selectRow(0)

    def _show_case(self, row: int) -> None:
        self._current_row, item = row, self.table_model.get_item(row)
        self.form.show_item(item)
        self.sheet_pane.show_item(item)

    def _on_saved(self) -> None:
        self.table_model.refresh_rows()
        self.sheet_pane.render_sheet(self.form.item)
        set_label_text(self.alerts_label, describe_alerts(self._case_index))

    def _update_file_controls(self) -> None:
        review, id_error = self._case_index.database, self._case_index.id_error
        self.hospital_edit.setText(review.settings.hospital if review else "")
        self.hospital_edit.setEnabled(bool(review))
        self.select_unexpected_button.setEnabled(bool(review and not id_error))
        self.create_file_button.setVisible(not (review or id_error))
        hint = "" if id_error else _NO_REVIEW_FILE_MESSAGE
        self.path_label.setText(f"Each change is saved in {review.path}" if review else hint)
        set_label_text(self.alerts_label, describe_alerts(self._case_index))

    def _create_review_file(self) -> None:
        path = dialogs.ask_save_path(self, "Start a review file", Path(f"deaths{REVIEW_SUFFIX}"))
        if path and (
            review := self._try_action(partial(ReviewDatabase.create, path, self._initial_settings))
        ):
            self._case_index.database = review
            self._session.set_review(review)
            self._update_file_controls()
            self._show_case(self._current_row)
            self.hospital_edit.setFocus()

    def _save_hospital_name(self) -> None:
        review, name = self._case_index.database, " ".join(self.hospital_edit.text().split())
        if review and name != review.settings.hospital:
            self._try_action(lambda: review.update_settings(hospital=name))

    def _select_unexpected_deaths(self) -> None:
        def select_items() -> None:
            with dialogs.show_modal_progress(self, "Picking…") as progress:
                for index, item in enumerate(items):
                    progress(index / len(items))
                    self._case_index.update_entry(item, is_selected=True)

        if self.form.save_changes():
            items = [
                item
                for item in self.table_model.unexpected_items
                if not (item.entry.is_selected or self._case_index.get_write_error(item))
            ]
            self._try_action(select_items)
            self._show_case(self._current_row)
            self._on_saved()

    def _try_action[T](self, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except InputError as error:
            dialogs.show_message(self, describe_exception(error))
        except JobCancelledError:
            pass
        return None

    def _build_layout(self) -> None:
        label = create_label("&Hospital")
        label.setBuddy(self.hospital_edit)
        self.hospital_edit.setFixedWidth(280)
        top_row, body, bottom_row, list_column = QHBoxLayout(), QHBoxLayout(), QHBoxLayout(), QVBoxLayout()
        for widget in (label, self.hospital_edit, self.path_label, self.create_file_button):
            top_row.addWidget(widget, 1 if widget is self.path_label else 0)
        self.path_label.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        for control in (self.filter_combo, self.search_edit, self.table, self.select_unexpected_button):
            list_column.addWidget(control)
        body.addLayout(list_column, 29)
        body.addWidget(self.sheet_pane, 47)
        body.addWidget(self.form, 24)
        hint = "Page Down and Page Up step through the cases, wherever you are typing."
        bottom_row.addWidget(create_label(hint, "muted"), 1)
        bottom_row.addWidget(create_dialog_button("Close", self.reject))
        layout = QVBoxLayout(self)
        layout.addLayout(top_row)
        layout.addWidget(self.alerts_label)
        layout.addLayout(body, 1)
        layout.addLayout(bottom_row)
