"""Context menus that copy or save a chart, or copy a table as tab-separated text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QContextMenuEvent, QTextTable
from PySide6.QtWidgets import QApplication, QMenu, QTableView, QTextBrowser, QWidget

from traumasurv.charts.export import CHART_ENCODERS, ExportableChart, render_chart_image
from traumasurv.errors import InputError
from traumasurv.files import validate_output_path, write_atomically
from traumasurv.window import dialogs
from traumasurv.window.jobs import describe_exception

MAX_COPIED_CELLS = 200_000  # copying more would block the UI thread


def install_context_menus(window: QWidget) -> None:
    """Enable context menus for all current and future charts and tables in `window`."""
    window.installEventFilter(_ContextMenuFilter(window))


class _ContextMenuFilter(QObject):
    """Handles the context menu events that propagate to the window because no child widget accepted them."""

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QContextMenuEvent) and isinstance(window, QWidget)):
            return False
        widget = window.childAt(event.pos())
        while widget and not isinstance(widget, ExportableChart | QTableView):
            widget = widget.parentWidget()
        if isinstance(widget, QTableView):
            _show_context_menu(QMenu(widget), {"Copy table": partial(_copy_table_view, widget)}, event)
        elif isinstance(widget, ExportableChart):
            clipboard = QApplication.clipboard()
            actions: dict[str, Callable[[], None]] = {
                "Copy chart": lambda: clipboard.setImage(render_chart_image(widget, widget.size())),
                "Save as SVG…": partial(_save_chart_as, widget, "svg"),
                "Save as PNG…": partial(_save_chart_as, widget, "png"),
            }
            _show_context_menu(QMenu(widget), actions, event)
        return widget is not None


class ReportBrowser(QTextBrowser):
    """A report viewer whose context menu can copy the table under the cursor."""

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        table = self.cursorForPosition(event.pos()).currentTable()
        actions = {"Copy table": partial(_copy_rows, list(_iter_text_table_rows(table)))} if table else {}
        _show_context_menu(self.createStandardContextMenu(), actions, event)


def _show_context_menu(
    menu: QMenu, actions: Mapping[str, Callable[[], None]], event: QContextMenuEvent
) -> None:
    for text, callback in actions.items():
        menu.addAction(text, callback)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    menu.popup(event.globalPos())


def _save_chart_as(chart: ExportableChart, suffix: str) -> None:
    window, name = chart.window(), "-".join(re.findall(r"\w+", chart.accessibleName().lower()))
    default_path = Path(f"{name or 'chart'}.{suffix}")
    content = CHART_ENCODERS[suffix](chart, chart.size())  # the chart may be replaced during the dialog
    if path := dialogs.ask_save_path(window, "Save the chart", default_path):
        try:
            validate_output_path(path)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
        except InputError as error:
            dialogs.show_message(window, describe_exception(error))


def _copy_rows(rows: Iterable[list[str]]) -> None:
    from traumasurv.reports.rendering.spreadsheet import format_tsv  # importing pandas would slow startup

    QApplication.clipboard().setText(format_tsv(rows))


def _copy_table_view(view: QTableView) -> None:
    """Copy the rows of `view` as currently filtered and sorted."""
    model = view.model()
    rows, columns = range(model.rowCount()), range(model.columnCount())
    if len(rows) * len(columns) > MAX_COPIED_CELLS:
        advice = "Narrow them down, or export them."
        return dialogs.show_message(view.window(), f"{len(rows):,} rows are too many to copy. {advice}")
    header = [model.headerData(column, Qt.Orientation.Horizontal) for column in columns]
    cells = ([model.data(model.index(row, column)) for column in columns] for row in rows)
    return _copy_rows([" ".join((cell or "").split()) for cell in row] for row in (header, *cells))


def _iter_text_table_rows(table: QTextTable) -> Iterator[list[str]]:
    def get_cell_text(row: int, column: int) -> str:
        cell = table.cellAt(row, column)
        cursor = cell.firstCursorPosition()
        cursor.setPosition(cell.lastPosition(), cursor.MoveMode.KeepAnchor)
        return " ".join(cursor.selectedText().split())

    for row in range(table.rows()):
        yield [get_cell_text(row, column) for column in range(table.columns())]
