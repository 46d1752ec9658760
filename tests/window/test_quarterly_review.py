import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
from pypdf import PdfReader
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from traumasurv.review.database import ReviewDatabase
from traumasurv.window.audit.dialog import AuditDialog
from traumasurv.window.audit.review_dialog import ReviewDialog

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"
AMENDED_ID = "20260591"  # a death that has additional injuries in the later export


def test_verdicts_and_options_persist_across_two_quarters(
    qtbot,
    open_window,
    wait_for_jobs,
    open_dialog,
    click_by_text,
    type_keys,
    press_shortcut,
    mock_save_path,
    monkeypatch,
    tmp_path,
):
    window = open_window()
    window.open_file(Path(shutil.copy(CASES_DIRECTORY / "export-first.xlsx", tmp_path)))
    audit = open_dialog(window, "Audit…", AuditDialog)
    audit.options_panel.benchmark_combo.setCurrentIndex(0)
    audit.options_panel.period_selector.preset_combo.setCurrentText("Last quarter")
    audit.options_panel.funnel_combo.setCurrentText("Team")
    review_dialog = open_dialog(audit, "&Review the deaths…", ReviewDialog)
    review = mock_save_path("deaths.review")
    click_by_text(review_dialog, "Start a &review file…")
    type_keys("St Elsewhere\t")
    ids = audit.audit.deaths["id"].tolist()
    start = min(ids.index(AMENDED_ID), len(ids) - 3)
    for _ in range(start):
        press_shortcut("PgDown")
    for key in (1, 2, 3):
        press_shortcut(f"Ctrl+{key}")
        review_dialog.form.fields.action_edit.setFocus()
        type_keys(f"Drill {key}\tMatron")
        if key < 3:  # quitting saves the last
            press_shortcut("PgDown")
    window.close()
    assert not [widget for widget in (window, audit, review_dialog) if widget.isVisible()]
    assert (tmp_path / "export-first.xlsx").read_bytes() == (
        CASES_DIRECTORY / "export-first.xlsx"
    ).read_bytes()

    window = open_window()
    monkeypatch.setattr(
        "traumasurv.window.cohort.loader.ask_open_path",
        lambda *_: CASES_DIRECTORY / "export-next-quarter.xlsx",
    )
    window.open_file(review)
    audit = open_dialog(window, "Audit…", AuditDialog)
    assert (len(audit.cohort), audit.options_panel.funnel_combo.currentText()) == (680, "Team")
    audit.options_panel.against_earlier_checkbox.click()
    review_dialog = open_dialog(audit, "&Review the deaths…", ReviewDialog)
    assert (str(audit.audit.options.first_day), len(audit.audit.deaths)) == ("2026-10-01", 10)
    assert "own patients before 2026-10-01" in audit.audit.standing.against
    matches = [
        review_dialog.table_model.get_item(row) for row in range(10, review_dialog.table_model.rowCount())
    ]
    assert [(x.case.patient_id, x.entry.judgement, x.entry.action, x.entry.owner) for x in matches] == [
        (ids[start], "Not preventable", "Drill 1", "Matron"),
        (ids[start + 1], "Potentially preventable", "Drill 2", "Matron"),
        (ids[start + 2], "Preventable", "Drill 3", "Matron"),
    ]
    assert [item.case.patient_id for item in matches if item.record_status] == [AMENDED_ID]
    wait_for_jobs(window)
    first_death = audit.audit.deaths.iloc[0]
    assert (
        f"{first_death.survival:.0%}" in review_dialog.sheet_pane.text_browser.toPlainText()
        and first_death.id in review_dialog.sheet_pane.text_browser.toPlainText()
    )
    press_shortcut("Alt+P")
    qtbot.waitUntil(review_dialog.form.fields.selected_checkbox.isChecked)
    review_dialog.select_case(11)
    review_dialog.form.fields.closed_checkbox.click()
    review_dialog.close()

    wait_for_jobs(window)
    report_path = mock_save_path("papers.pdf")
    click_by_text(audit, "&Export PDF…")
    pages = [" ".join(page.extract_text().split()) for page in PdfReader(report_path).pages]
    (actions,) = [page for page in pages if "Open actions" in page]
    open_actions, closed_actions = actions.partition("Open actions")[2].split("Actions closed")
    assert ("Drill 1" in open_actions, "Drill 2" in open_actions) == (True, False)
    assert "Drill 2" in closed_actions and "has changed" in actions
    assert pages[0].startswith("St Elsewhere") and [page[:6] for page in pages if page[:5] == "Case "] == [
        "Case 4"
    ]
    assert not [
        identifier for identifier in (*audit.cohort.metadata["id"], "Team A") if identifier in " ".join(pages)
    ]
    workbook = mock_save_path("verdicts.xlsx")
    click_by_text(audit, "Export &verdicts…")
    assert [sheet.max_row for sheet in openpyxl.load_workbook(workbook)][:2] == [5, 4]


def test_failed_save_is_reported_and_the_change_stays_pending(
    qtbot, review_dialog, get_messages, monkeypatch, tmp_path
):
    monkeypatch.setattr("traumasurv.review.database._LOCK_TIMEOUT_SECONDS", 0.01)
    with closing(sqlite3.connect(tmp_path / "small.review", isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        review_dialog.form.fields.action_edit.setPlainText("Buy a warmer")
        assert "Saved" not in review_dialog.form.status_label.text()
        review_dialog.select_case(1)
        assert (
            "Not saved" in review_dialog.form.status_label.text()
            and "locked" in review_dialog.form.status_label.text()
        )
        assert (
            review_dialog.form.fields.action_edit.toPlainText(),
            review_dialog.table.currentIndex().row(),
        ) == (
            "Buy a warmer",
            0,
        )
        assert not review_dialog.close() and "could not be saved" in get_messages(review_dialog)[0]
    review_dialog.form.fields.owner_edit.setText("Matron")
    qtbot.waitUntil(lambda: review_dialog.form.status_label.text().startswith("Saved"))
    (case,) = ReviewDatabase.open(tmp_path / "small.review").load_cases()
    assert (case.entry.action, case.entry.owner, case.entry.is_selected) == ("Buy a warmer", "Matron", True)


def test_review_mapping_resolves_the_open_mapping_dialog(
    review_dialog, open_window, wait_for_jobs, small_export
):
    window = open_window()
    window.open_file(small_export)
    wait_for_jobs(window)
    loader = window.show_view("Cohort").loader
    assert loader.mapping_dialog
    window.open_file(small_export.with_suffix(".review"))
    wait_for_jobs(window)
    assert loader.mapping_dialog is None
    assert window.session.cohort.patients["gender"][:2].tolist() == [0, 1]


def test_corrupt_review_is_rejected_and_the_current_one_is_kept(
    review_dialog, window, wait_for_jobs, get_messages, tmp_path
):
    review_dialog.close()
    (tmp_path / "bad.review").write_text("not a database, but long enough to look like one" * 9)
    window.open_file(tmp_path / "bad.review")
    wait_for_jobs(window)
    assert "left as it is" in get_messages(window)[0]
    assert window.session.review.path.name == "small.review"


def test_opening_a_case_raises_the_main_window(qtbot, review_dialog, window):
    audit = review_dialog.parent()
    review_dialog.close()
    audit.activateWindow()
    qtbot.waitUntil(audit.isActiveWindow)
    audit.result_tabs.deaths_table.activated.emit(audit.result_tabs.deaths_table.model().index(0, 0))
    qtbot.waitUntil(lambda: QApplication.activeWindow() is window)
    assert audit.windowType() == Qt.WindowType.Window and audit.windowHandle().transientParent() is None
