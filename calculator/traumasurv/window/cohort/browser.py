"""The patient table and its filter controls. Rows are filtered and sorted in the background."""

from functools import partial

import numpy as np
from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QVBoxLayout, QWidget

from bayestrees.types import Array
from traumasurv.evaluation.audit.scope import OUTCOME_COLUMNS, RowSelection
from traumasurv.window.cohort.table import PatientTableView
from traumasurv.window.cohort.table_data import CohortTableData, RowFilter
from traumasurv.window.jobs import Job
from traumasurv.window.widgets import create_label


class CohortBrowser(QWidget):
    row_opened = Signal(int)  # the cohort row index of the activated patient
    note_changed = Signal(str)  # the note of the current row

    def __init__(self) -> None:
        super().__init__()
        self.table_data: CohortTableData | None = None
        self.selection: RowSelection | None = None  # the visible rows; None if no row is filtered out
        self.filter_job = Job(self)
        self.group_combo, self.column_combo = QComboBox(), QComboBox(maxVisibleItems=20)
        self.group_combo.addItems([row_filter.value for row_filter in RowFilter])
        self.column_combo.setMinimumWidth(200)
        self.query_edit = QLineEdit(clearButtonEnabled=True)
        self.group_combo.setAccessibleName("Patients to show")
        self.column_combo.setAccessibleName("Column to filter")
        self.query_edit.setAccessibleName("Filter")
        self.query_edit.setPlaceholderText(
            "Filter by an id or a word; in a column also by 15, >= 65 or 16-24"
        )
        self.count_label = create_label()
        self.table = PatientTableView("Patients")
        self.header_view = self.table.horizontalHeader()
        self.header_view.setSortIndicatorShown(True)
        self.header_view.setSortIndicatorClearable(True)
        self.header_view.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)

        filter_row = QHBoxLayout()
        for widget in (self.group_combo, self.column_combo, self.query_edit, self.count_label):
            filter_row.addWidget(widget)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(filter_row)
        layout.addWidget(self.table)

        for signal in (self.group_combo.currentIndexChanged, self.column_combo.currentIndexChanged):
            signal.connect(self._apply_filters)
        self.query_edit.textChanged.connect(self._apply_filters)
        self.header_view.sortIndicatorChanged.connect(self._apply_filters)
        self.table.doubleClicked.connect(self._open_row)
        self.table.enter_pressed.connect(self._open_row)
        self.table.selectionModel().currentRowChanged.connect(self._emit_row_note)

    def clear_table(self) -> None:
        self.filter_job.cancel()
        self.table_data = self.selection = None
        self.table.clear_rows()
        self.count_label.clear()

    def reset_filters(self) -> None:
        self.group_combo.setCurrentIndex(0)
        self.column_combo.setCurrentIndex(0)
        self.query_edit.clear()
        self.header_view.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)

    def set_table_data(self, table_data: CohortTableData) -> None:
        """Show `table_data`. The filter and sort order carry over to the columns with the same labels."""
        self.table_data = None
        filter_label, sort_column = self.column_combo.currentText(), self.header_view.sortIndicatorSection()
        sort_label = self.column_combo.itemText(sort_column + 1)
        self.column_combo.clear()
        labels = [column.label.replace("\n", " ") for column in table_data.columns]
        self.column_combo.addItems(["Any column", *labels])
        self.column_combo.setCurrentIndex(max(self.column_combo.findText(filter_label), 0))
        sort_column = max(self.column_combo.findText(sort_label), 0) - 1
        self.header_view.setSortIndicator(sort_column, self.header_view.sortIndicatorOrder())
        self.table_data = table_data
        self._apply_filters()

    def _apply_filters(self) -> None:
        if (table_data := self.table_data) is None:
            return
        column = self.column_combo.currentIndex() - 1
        sort_column = self.header_view.sortIndicatorSection()
        select_rows = partial(
            table_data.select_rows,
            RowFilter(self.group_combo.currentText()),
            column if column >= 0 else None,
            self.query_edit.text().strip(),
            sort_column if 0 <= sort_column < len(table_data.columns) else None,
            self.header_view.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
        )

        name, by_outcome = self._describe_filter()

        def on_success(rows: Array) -> None:
            row_mask = np.bincount(rows, minlength=len(table_data.cohort)) > 0
            self.selection = None if row_mask.all() else RowSelection(name, row_mask, by_outcome)
            self.table.show_rows(table_data.columns, rows, table_data.cohort.rejected)
            self.count_label.setText(f"{len(rows):,} of {len(table_data.cohort):,} shown")

        self.filter_job.start(lambda _: select_rows(), on_success)

    def _describe_filter(self) -> tuple[str, bool]:
        """Return a description of the current filter, and whether it depends on the outcome."""
        row_filter = RowFilter(self.group_combo.currentText())
        terms = [row_filter.value] if row_filter != RowFilter.ALL else []
        by_outcome = row_filter not in (RowFilter.ALL, RowFilter.NO_PREDICTION, RowFilter.HAS_NOTE)
        if query := self.query_edit.text().strip():
            column = self.column_combo.currentText()
            terms.append(f"{column}: {query}")
            by_outcome |= column.lower() in OUTCOME_COLUMNS
        return ", ".join(terms), by_outcome

    def _open_row(self, index: QModelIndex) -> None:
        """Emit `row_opened`, unless the row is invalid: a prediction without its bad cell would mislead."""
        row = int(self.table.table_model.row_indices[index.row()])
        if self.table.table_model.invalid_mask[row]:
            self._emit_row_note(index)
        else:
            self.row_opened.emit(row)

    def _emit_row_note(self, index: QModelIndex) -> None:
        if self.table_data and index.isValid():
            self.note_changed.emit(self.table_data.get_note(self.table.table_model.row_indices[index.row()]))
