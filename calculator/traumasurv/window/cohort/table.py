"""The patient table. Only visible cells are formatted, so its cost is independent of the row count."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTableView, QWidget

from bayestrees.types import Array
from traumasurv.charts.base import Theme
from traumasurv.window.cohort.table_data import DisplayColumn

PatientModelIndex = QModelIndex | QPersistentModelIndex
_ROOT_INDEX = QModelIndex()
_WIDTH_SAMPLE_ROWS = 60
_MAX_TABLE_COLUMN_PIXELS = 420
_HANDLED_ROLES = _DISPLAY_ROLE, _ALIGNMENT_ROLE, _BACKGROUND_ROLE, _FOREGROUND_ROLE = (
    Qt.ItemDataRole.DisplayRole,
    Qt.ItemDataRole.TextAlignmentRole,
    Qt.ItemDataRole.BackgroundRole,
    Qt.ItemDataRole.ForegroundRole,
)
_CELL_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_CELL_ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter


class PatientTableModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.columns: Sequence[DisplayColumn] = ()
        self.row_indices: Array = np.arange(0)  # the visible cohort rows, in display order
        self.invalid_mask: Array = np.zeros(0, bool)
        self.caution_color, self.death_color = QColor(), QColor()

    def rowCount(self, parent: PatientModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.row_indices)

    def columnCount(self, parent: PatientModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: PatientModelIndex, role: int = _DISPLAY_ROLE) -> Any:
        """Return the cell's data. Qt queries seven roles per visible cell, so unhandled ones return first."""
        if role not in _HANDLED_ROLES:
            return None
        row, column = self.row_indices[index.row()], self.columns[index.column()]
        if role == _DISPLAY_ROLE:
            return column.format_cell(row)
        if role == _ALIGNMENT_ROLE:
            return _get_column_alignment(column)
        if role == _BACKGROUND_ROLE:
            return self.caution_color if self.invalid_mask[row] else None
        return self.death_color if column.label == "Outcome" and column.format_cell(row) == "dead" else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY_ROLE) -> Any:
        if orientation == Qt.Orientation.Horizontal and section < len(self.columns):
            if role == _DISPLAY_ROLE:
                return self.columns[section].label
            if role == _ALIGNMENT_ROLE:
                return _get_column_alignment(self.columns[section])
        return None


def _get_column_alignment(column: DisplayColumn) -> Qt.AlignmentFlag:
    return _CELL_ALIGN_LEFT if column.label.startswith("Note") else _CELL_ALIGN_CENTER


class PatientTableView(QTableView):
    enter_pressed = Signal(QModelIndex)  # Enter was pressed on this row

    def __init__(self, name: str) -> None:
        super().__init__()
        self.table_model = PatientTableModel(self)
        self.setModel(self.table_model)
        self.setAccessibleName(name)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setStretchLastSection(True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self.enter_pressed.emit(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Disable Qt's keyboard search, which would format every row. The filter replaces it."""

    def set_colors(self, theme: Theme) -> None:
        """Take the colors of invalid rows and of deaths from `theme`."""
        self.table_model.caution_color = QColor(theme.caution)
        self.table_model.death_color = QColor(theme.died)
        self.viewport().update()

    def show_rows(self, columns: Sequence[DisplayColumn], row_indices: Array, invalid_mask: Array) -> None:
        """Show `columns` for the cohort rows `row_indices` (int array), in that order.

        `invalid_mask` is a bool array of shape (cohort rows,) that marks the rows to shade as invalid.
        """
        model = self.table_model
        columns_changed = columns is not model.columns
        model.beginResetModel()
        model.columns, model.row_indices, model.invalid_mask = columns, row_indices, invalid_mask
        model.endResetModel()
        if columns_changed:
            self._fit_columns()

    def clear_rows(self) -> None:
        self.show_rows((), np.arange(0), np.zeros(0, bool))

    def _fit_columns(self) -> None:
        row_count = len(self.table_model.invalid_mask)
        sample_rows = np.linspace(0, row_count - 1, min(row_count, _WIDTH_SAMPLE_ROWS), dtype=int)
        measure_width = self.fontMetrics().horizontalAdvance
        for index, column in enumerate(self.table_model.columns):
            cell_width = max((measure_width(column.format_cell(row)) for row in sample_rows), default=0) + 22
            header_width = max(map(measure_width, column.label.split("\n"))) * 11 // 10 + 26
            self.setColumnWidth(index, min(max(cell_width, header_width), _MAX_TABLE_COLUMN_PIXELS))
