import csv
import io

import pytest
from PySide6.QtGui import QContextMenuEvent, QImage
from PySide6.QtWidgets import QApplication, QTableView

from traumasurv.charts.base import Chart
from traumasurv.charts.painted_chart import PaintedChart
from traumasurv.window import context_menus


@pytest.fixture
def click_context_menu(click_menu):
    def click_action(widget, text, position=None):
        position, top_level = position or widget.rect().center(), widget.window()
        target = top_level.childAt(widget.mapTo(top_level, position))
        global_pos = widget.mapToGlobal(position)
        event = QContextMenuEvent(
            QContextMenuEvent.Reason.Mouse, target.mapFromGlobal(global_pos), global_pos
        )
        QApplication.sendEvent(target, event)
        click_menu(QApplication.activePopupWidget(), text)

    return click_action


@pytest.fixture
def find_visible(qtbot):
    def find_first(window, widget_type):
        qtbot.waitUntil(lambda: any(widget.isVisible() for widget in window.findChildren(widget_type)))
        return next(widget for widget in window.findChildren(widget_type) if widget.isVisible())

    return find_first


def read_clipboard_rows():
    return list(csv.reader(io.StringIO(QApplication.clipboard().text()), "excel-tab"))


@pytest.mark.parametrize("widget_type", [Chart, PaintedChart])
def test_copying_and_saving_a_chart_leave_it_unchanged(
    filled_window, click_by_text, find_visible, click_context_menu, mock_save_path, widget_type
):
    if widget_type is Chart:
        click_by_text(filled_window, "Model")
    chart = find_visible(filled_window, widget_type)
    before = chart.geometry()
    click_context_menu(chart, "Copy chart")
    assert QApplication.clipboard().image().width() == pytest.approx(chart.width() * 300 / 96, abs=1)
    svg_path = mock_save_path("chart.svg")
    click_context_menu(chart, "Save as SVG")
    assert "</svg>" in svg_path.read_text(encoding="utf-8")
    png_path = mock_save_path("chart.png")
    click_context_menu(chart, "Save as PNG")
    assert QImage(png_path).size() == QApplication.clipboard().image().size()
    assert (chart.isVisible(), chart.geometry()) == (True, before)


def test_failed_chart_save_shows_the_error(
    window, click_by_text, find_visible, click_context_menu, mock_save_path, get_messages
):
    click_by_text(window, "Model")
    mock_save_path("absent/chart.svg")
    click_context_menu(find_visible(window, Chart), "Save as SVG")
    assert "its folder does not exist" in get_messages(window)[0]


def test_report_table_is_copied_cell_by_cell(window, click_by_text, find_visible, click_context_menu):
    click_by_text(window, "Model")
    page = find_visible(window, context_menus.ReportBrowser)
    page.setTextCursor(page.document().find("Brier score"))
    click_context_menu(page.viewport(), "Copy table", page.cursorRect().center())
    rows = {name: cells for name, *cells in read_clipboard_rows()}
    metrics = next(iter(window.session.models[0].card.performance.values()))
    assert rows["AUC"][0] == f"{metrics['auc']:.3f}"


def test_cohort_table_is_copied_up_to_the_cell_limit(
    qtbot, window, demo_cohort, click_by_text, find_visible, click_context_menu, get_messages, monkeypatch
):
    window.session.set_cohort(demo_cohort.take(list(range(40))))
    click_by_text(window, "Cohort")
    qtbot.waitUntil(
        lambda: any(t.isVisible() and t.model().rowCount() for t in window.findChildren(QTableView))
    )
    table = find_visible(window, QTableView)
    click_context_menu(table, "Copy table")
    header, *rows = read_clipboard_rows()
    assert [float(row[header.index("Age")]) for row in rows] == demo_cohort.patients["age"][:40].tolist()
    monkeypatch.setattr(context_menus, "MAX_COPIED_CELLS", 100)
    click_context_menu(table, "Copy table")
    assert "40 rows are too many" in get_messages(window)[0]
