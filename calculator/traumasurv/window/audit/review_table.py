"""The case list of the review dialog, with its filters and search."""

import html
import math
from collections.abc import Callable
from datetime import date
from typing import Any

import pandas as pd
from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from traumasurv.formatting import format_percent
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.cases import TEXT_FIELDS, format_whole_years
from traumasurv.window.audit.case_table import CaseModelIndex, ItemRole
from traumasurv.workflows.audit import Audit

REVIEW_TABLE_HEADERS = ("Case", "Id\nAge", "Arrival\nSurvival", "Review")  # each row has two lines
REVIEW_COLUMN_WIDTHS = (36, 74, 80)


def _is_overdue(item: CaseMatch) -> bool:
    return item.entry.is_overdue(date.today())


def _has_conflict(item: CaseMatch) -> bool:
    return bool(item.case and item.case.conflicts)


def _is_stale(item: CaseMatch) -> bool:
    return item.record_status in ("Changed", "Gone")


REVIEW_CASE_FILTERS: dict[str, Callable[[CaseMatch], bool]] = {  # label: predicate
    "This audit’s deaths, then other cases": lambda item: True,
    "Picked for review": lambda item: item.entry.is_selected,
    "Open actions": lambda item: item.entry.has_open_action,
    "Overdue actions": _is_overdue,
    "Conflicts": _has_conflict,
    "Changed or gone": _is_stale,
}


class ReviewTableModel(QAbstractTableModel):
    """Lists the deaths of `audit`, followed by the other cases in `case_index`."""

    def __init__(self, audit: Audit, case_index: CaseIndex, highlight_color: str, parent: QWidget) -> None:
        super().__init__(parent)
        self._case_index, self._highlight_color = case_index, QColor(highlight_color)
        self._deaths = audit.deaths.set_index(audit.deaths["number"] - 1)
        self._items: list[CaseMatch] = []
        self._record_cells: dict[int, list[str]] = {}  # cached cells of a death, by row index in the cohort

    @property
    def unexpected_items(self) -> list[CaseMatch]:
        rows = self._deaths.index[self._deaths["unexpected"]].tolist()
        return [self._case_index.get_by_row(row) for row in rows]

    def apply_filter(self, name: str, query: str) -> None:
        """List the cases that satisfy `REVIEW_CASE_FILTERS[name]` and contain every word of `query`.

        The search covers the table's cells and the typed texts, and ignores case.
        """

        def matches_query(item: CaseMatch) -> bool:
            typed_texts = (getattr(item.entry, field) for field in TEXT_FIELDS)
            text = " ".join([*self._format_row(item), *typed_texts]).casefold()
            return all(word in text for word in words)

        words = query.casefold().split()
        deaths = [self._case_index.get_by_row(row) for row in self._deaths.index.tolist()]
        others = [item for item in self._case_index.cases if item.row not in self._deaths.index]
        items = filter(REVIEW_CASE_FILTERS[name], deaths + others)
        self.beginResetModel()
        self._items = list(filter(matches_query, items) if words else items)
        self.endResetModel()

    def refresh_rows(self) -> None:
        self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))

    def get_item(self, row: int) -> CaseMatch | None:
        """Return the latest state of the case in table row `row`, or None if `row` is out of range."""
        return self._case_index.get_latest(self._items[row]) if 0 <= row < len(self._items) else None

    def rowCount(self, parent: CaseModelIndex | None = None) -> int:
        return len(self._items)

    def columnCount(self, parent: CaseModelIndex | None = None) -> int:
        return len(REVIEW_TABLE_HEADERS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = ItemRole.DisplayRole) -> Any:
        is_label = role == ItemRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return REVIEW_TABLE_HEADERS[section] if is_label else None

    def data(self, index: CaseModelIndex, role: int = ItemRole.DisplayRole) -> Any:
        is_handled = role in (ItemRole.DisplayRole, ItemRole.ToolTipRole, ItemRole.ForegroundRole)
        if not (is_handled and (item := self.get_item(index.row()))):
            return None
        if role == ItemRole.DisplayRole:
            return self._format_row(item)[index.column()]
        if role == ItemRole.ToolTipRole:  # for an elided cell; Qt parses a tooltip as markup
            return f"<qt>{html.escape(self._format_row(item)[index.column()])}</qt>"
        is_highlighted = {
            "Arrival\nSurvival": self._deaths["unexpected"].get(item.row),
            "Review": _has_conflict(item) or _is_overdue(item) or _is_stale(item),
        }
        return self._highlight_color if is_highlighted.get(REVIEW_TABLE_HEADERS[index.column()]) else None

    def _format_row(self, item: CaseMatch) -> list[str]:
        number = str(item.case.number) if item.case else ""
        return [number, *self._format_record_cells(item), _format_review_status(item)]

    def _format_record_cells(self, item: CaseMatch) -> list[str]:
        if item.row is None or item.row not in self._deaths.index:
            record = item.case.record if item.case else {}
            return [self._format_patient(item, record.get("age", "")), record.get("arrival_date", "")]
        if item.row not in self._record_cells:
            death: dict[Any, Any] = self._deaths.loc[item.row].to_dict()
            death = {name: value for name, value in death.items() if not pd.isna(value)}
            survival, arrival = death.get("survival") or death.get("triss"), death.get("arrival_date")
            self._record_cells[item.row] = [
                self._format_patient(item, format_whole_years(death.get("age", math.nan))),
                _join_lines(arrival and f"{arrival:%Y-%m-%d}", survival and format_percent(survival)),
            ]
        return self._record_cells[item.row]

    def _format_patient(self, item: CaseMatch, age: str) -> str:
        return _join_lines(self._case_index.get_patient_id(item), age and f"age {age}")


def _join_lines(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))


def _format_review_status(item: CaseMatch) -> str:
    """Format the state of `item`. The warnings come first, since a narrow column elides the rest."""
    entry, is_overdue = item.entry, _is_overdue(item)
    labels = [
        "conflict" if _has_conflict(item) else "",
        "overdue" if is_overdue else "",
        item.record_status,
        entry.judgement or ("picked" if entry.is_selected else ""),
        "action open" if entry.has_open_action and not is_overdue else "",
    ]
    return ", ".join(filter(None, labels)).capitalize()
