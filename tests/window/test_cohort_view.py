import numpy as np
import openpyxl
import pandas as pd
import pytest
from PySide6.QtCore import Qt

from traumasurv.cohorts.mapping import load_mapping
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.formatting import format_percent
from traumasurv.model.scoring import score_cohort
from traumasurv.model.store import load_model
from traumasurv.window.audit.dialog import AuditDialog
from traumasurv.window.cohort.table import PatientTableView
from traumasurv.window.cohort.table_data import DisplayColumn, RowFilter
from traumasurv.window.cohort.view import CohortView
from traumasurv.window.jobs import Job
from traumasurv.window.session import Session

TIMEOUT_MS = 60_000
IRREGULAR_ROWS = [
    ["Trauma registry, spring"],
    [],
    ["Patient ID", "Age", "Sex", "Pressure", "GCS", "ISS", "Died"],
    ["007", 45, 1, 120, 15, 9, "No"],
    ["008", 80, 2, 70, 6, 34, "Yes"],
    ["009", 450, 2, 110, 15, 4, "No"],
]


@pytest.fixture
def view(qtbot, shipped_models):
    session = Session()
    session.models = (shipped_models["india"],)
    session.set_cohort(simulate(200))
    widget = CohortView(session)
    qtbot.addWidget(widget)
    widget.resize(1300, 700)
    widget.show()
    wait_for_jobs(qtbot, widget)
    yield widget
    for job in widget.findChildren(Job):
        job.close()


@pytest.fixture
def workbook_path(tmp_path):
    workbook = openpyxl.Workbook()
    for row in IRREGULAR_ROWS:
        workbook.active.append(row)
    workbook.save(tmp_path / "messy.xlsx")
    return tmp_path / "messy.xlsx"


def wait_for_jobs(qtbot, view):
    qtbot.waitUntil(lambda: not any(job.is_busy for job in view.findChildren(Job)), timeout=TIMEOUT_MS)


def find_column(table, label):
    return [column.label for column in table.table_model.columns].index(label)


def get_column_texts(table, label):
    return [
        table.table_model.index(row, find_column(table, label)).data()
        for row in range(len(table.table_model.row_indices))
    ]


def double_click(qtbot, table, row):
    point = table.visualRect(table.table_model.index(row, 0)).center()
    qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=point)
    qtbot.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=point)


def open_and_map(qtbot, view, path):
    view.loader.open_cohort(path)
    wait_for_jobs(qtbot, view)
    dialog = view.loader.mapping_dialog
    choices = {("Sex", "1"): "male", ("Sex", "2"): "female"}
    for key, choice in choices.items():
        assert not dialog.open_button.isEnabled()
        dialog.mapping_tree.editors[key].setCurrentText(choice)
        wait_for_jobs(qtbot, view)
    dialog.mapping_tree.editors["Pressure", None].setCurrentText("Systolic BP")
    wait_for_jobs(qtbot, view)
    return dialog


def test_table_shows_predictions_and_outcomes(view):
    cohort, table = view.session.cohort, view.browser.table
    expected = view.session.model.predict(cohort.patients).survival
    assert get_column_texts(table, "Survival\n(india)") == [format_percent(value) for value in expected]
    assert get_column_texts(table, "Outcome") == ["alive" if alive else "dead" for alive in cohort.survived]
    assert "ynthetic" in view.title_label.text()


def test_sorting_and_filtering_preserve_row_identity(qtbot, view, tmp_path):
    cohort, browser, table = view.session.cohort, view.browser, view.browser.table
    browser.group_combo.setCurrentText(RowFilter.DEAD.value)
    browser.column_combo.setCurrentText("Age")
    browser.query_edit.setText(">= 40")
    browser.header_view.setSortIndicator(find_column(table, "Age"), Qt.SortOrder.DescendingOrder)
    wait_for_jobs(qtbot, view)
    ages = cohort.patients["age"]
    expected = sorted(np.flatnonzero((cohort.survived == 0) & (ages >= 40)), key=lambda row: -ages[row])
    assert get_column_texts(table, "Id") == [str(row + 1) for row in expected]
    with qtbot.waitSignal(view.session.row_requested) as request:
        double_click(qtbot, table, 1)
    assert request.args == [expected[1]]
    view.export_rows(tmp_path / "deaths.csv", "india")
    wait_for_jobs(qtbot, view)
    survival = score_cohort(view.session.model, cohort)["survival"][expected]
    assert pd.read_csv(tmp_path / "deaths.csv")["survival"].tolist() == pytest.approx(survival.tolist())


def test_column_sorts_and_filters_numbers_text_and_missing_values():
    column = DisplayColumn("Any", pd.Series(["10", "", "male", "9", "Female"]))
    assert np.argsort(column.compute_sort_keys()).tolist() == [3, 0, 4, 2, 1]
    assert column.match_query("male").tolist() == [False, False, True, False, False]
    assert column.match_query("9-12").tolist() == [True, False, False, True, False]


def test_irregular_workbook_is_mapped_previewed_and_opened(qtbot, view, workbook_path, tmp_path):
    dialog = open_and_map(qtbot, view, workbook_path)
    assert get_column_texts(dialog.preview_table, "Gender") == ["male", "female", "female"]
    assert get_column_texts(dialog.preview_table, "SBP") == ["120", "70", "110"]
    dialog.save_mapping(tmp_path / "mapping.json")
    dialog.open_button.click()
    wait_for_jobs(qtbot, view)
    assert get_column_texts(view.browser.table, "Id") == ["007", "008", "009"]
    assert [bool(text) for text in get_column_texts(view.browser.table, "Survival\n(india)")] == [
        True,
        True,
        False,
    ]
    assert "Row 6, column 'Age'" in view.summary_edit.toPlainText()
    assert load_mapping(tmp_path / "mapping.json").columns == {"Pressure": "sbp"}
    reloaded = read_cohort(workbook_path, mapping=tmp_path / "mapping.json")
    assert reloaded.compute_fingerprint() == view.session.cohort.compute_fingerprint()

    with qtbot.assertNotEmitted(view.session.row_requested):
        double_click(qtbot, view.browser.table, 2)
    assert "'450'" in view.status_label.text()
    before = workbook_path.read_bytes()
    with qtbot.waitSignal(view.session.error_occurred, timeout=TIMEOUT_MS):
        view.export_rows(workbook_path, "india")
    assert workbook_path.read_bytes() == before


def test_invalid_injuries_file_reopens_the_mapping_dialog(qtbot, view, workbook_path, tmp_path):
    injuries = tmp_path / "injuries.csv"
    injuries.write_text("id,ais_code\n007,S06.5\n")
    dialog = open_and_map(qtbot, view, workbook_path)
    dialog.set_injuries_path(injuries)
    dialog.open_button.click()
    wait_for_jobs(qtbot, view)
    assert "0 of the 1 injury codes" in view.loader.mapping_dialog.message_label.text()
    injuries.write_text("id,ais_code\n007,140602.3\n")
    view.loader.mapping_dialog.open_button.click()
    wait_for_jobs(qtbot, view)
    assert get_column_texts(view.browser.table, "Head") == ["3", "", ""]
    assert view.session.cohort_paths == (workbook_path, injuries)


def test_failed_or_cancelled_load_keeps_the_current_cohort(qtbot, view, workbook_path, tmp_path):
    cohort = view.session.cohort
    with qtbot.waitSignal(view.session.error_occurred, timeout=TIMEOUT_MS):
        view.loader.open_cohort(tmp_path / "absent.csv")
    view.loader.open_cohort(workbook_path)
    wait_for_jobs(qtbot, view)
    view.loader.mapping_dialog.reject()
    assert view.session.cohort is cohort and len(get_column_texts(view.browser.table, "Id")) == 200


def test_model_change_rescores_and_can_be_cancelled(qtbot, view):
    view.session.models = (load_model("us"),)
    view.session.models_changed.emit()
    view.cancel_button.click()
    assert not view.browser.table.table_model.columns and not view.export_button.isEnabled()
    view.score_button.click()
    wait_for_jobs(qtbot, view)
    assert any(get_column_texts(view.browser.table, "Survival\n(us)"))


def test_audit_dialog_uses_the_current_cohort(view):
    view.audit_button.click()
    assert view.findChild(AuditDialog).cohort is view.session.cohort


def test_large_table_formats_only_visible_cells(qtbot, monkeypatch):
    row_count, formatted, format_cell = 5_000_000, [], DisplayColumn.format_cell
    monkeypatch.setattr(
        DisplayColumn, "format_cell", lambda self, row: formatted.append(row) or format_cell(self, row)
    )
    table = PatientTableView("Patients")
    qtbot.addWidget(table)
    table.show_rows(
        [DisplayColumn("Id", pd.Series(np.arange(row_count)))],
        np.arange(row_count),
        np.zeros(row_count, bool),
    )
    table.show()
    table.scrollToBottom()
    table.grab()
    assert row_count - 1 == formatted[-1] and len(formatted) < 1000
