"""The table of deaths or unexpected survivors. Rows are formatted lazily, as they become visible."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pandas as pd
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTableView

from traumasurv.reports.audit import CASE_TABLE_HEADER, format_case_row

CaseModelIndex = QModelIndex | QPersistentModelIndex
ItemRole = Qt.ItemDataRole
CASE_TABLE_HEADERS = ("Finding", *CASE_TABLE_HEADER, "Note")
_CASE_COLUMN_WIDTHS = (120, 70, 120, 100, 55, 60, 50, 170, 90, 160)


class CaseTableModel(QAbstractTableModel):
    def __init__(self, cases: pd.DataFrame, highlight_color: str, parent: QTableView) -> None:
        super().__init__(parent)
        self.cases = cases
        self._highlight_color = QColor(highlight_color)
        self._get_row_cells = lru_cache(256)(self._format_row)

    def rowCount(self, parent: CaseModelIndex | None = None) -> int:
        return len(self.cases)

    def columnCount(self, parent: CaseModelIndex | None = None) -> int:
        return len(CASE_TABLE_HEADERS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = ItemRole.DisplayRole) -> Any:
        is_label = role == ItemRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return CASE_TABLE_HEADERS[section] if is_label else None

    def data(self, index: CaseModelIndex, role: int = ItemRole.DisplayRole) -> Any:
        if role == ItemRole.DisplayRole:
            return self._get_row_cells(index.row())[index.column()]
        return self._highlight_color if role == ItemRole.ForegroundRole and index.column() == 0 else None

    def _format_row(self, row: int) -> list[str]:
        case: Any = next(self.cases.iloc[[row]].itertuples())
        finding = "Unexpected" if case.unexpected else "" if case.classed_by else "No probability"
        return [finding, *format_case_row(case), case.note]


class SingleRowTableView(QTableView):
    """A table view with single-row selection and the accessible name `name`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)

    def set_column_widths(self, widths: Sequence[int]) -> None:
        """Set the leading columns to `widths`, in pixels."""
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)


class CaseTableView(SingleRowTableView):
    row_requested = Signal(int)  # the patient's row index in the cohort

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.activated.connect(self._on_activated)

    def show_cases(self, cases: pd.DataFrame, highlight_color: str) -> None:
        """Show `cases`, with the Finding column in `highlight_color`."""
        previous_model = self.model()
        self.setModel(CaseTableModel(cases, highlight_color, self))
        if previous_model:
            previous_model.deleteLater()
        else:
            self.set_column_widths(_CASE_COLUMN_WIDTHS)

    def _on_activated(self, index: QModelIndex) -> None:
        self.row_requested.emit(int(index.siblingAtColumn(CASE_TABLE_HEADERS.index("No.")).data()) - 1)
