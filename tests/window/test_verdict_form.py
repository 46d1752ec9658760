"""The review dialog's dates, case list, printed texts and conflicts, and the export preview."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from pypdf import PdfReader
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QPushButton

from traumasurv.cohorts.messages import WITHHELD
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.cases import CaseEntry, ReviewCase
from traumasurv.review.database import ReviewDatabase
from traumasurv.window.audit.export_preview import ExportPreviewDialog
from traumasurv.window.audit.review_dialog import ReviewDialog
from traumasurv.window.audit.review_table import REVIEW_TABLE_HEADERS

PREVIEW_BUTTON_TEXT = "What i&s printed…"


@pytest.fixture
def load_cases(tmp_path):
    return lambda: ReviewDatabase.open(tmp_path / "small.review").load_cases()


def get_column_texts(dialog, header):
    model, column = dialog.table_model, REVIEW_TABLE_HEADERS.index(header)
    return [model.index(row, column).data() for row in range(model.rowCount())]


def select_filter(dialog, name):
    dialog.filter_combo.setCurrentText(name)
    dialog.filter_combo.activated.emit(dialog.filter_combo.currentIndex())


def test_dates_and_evidence_are_saved_and_the_list_is_searched(
    review_dialog, load_cases, type_keys, press_shortcut
):
    form, fields, today = review_dialog.form, review_dialog.form.fields, str(date.today())
    fields.closed_checkbox.click()
    assert not load_cases() and not fields.selected_checkbox.isChecked()

    press_shortcut("Ctrl+2")
    assert load_cases()[0].entry.meeting_date == fields.meeting_date_edit.text() == today
    fields.meeting_date_edit.setText("2020-01-15")
    press_shortcut("Ctrl+0")
    press_shortcut("Ctrl+3")
    fields.action_edit.setFocus()
    type_keys("Buy a warmer\tMatron\t2020-02-30")
    press_shortcut("PgDown")
    assert (review_dialog.table.currentIndex().row(), fields.due_date_edit.text()) == (0, "2020-02-30")
    assert form.status_label.property("role") == "error" and "2020-02-30" in form.status_label.text()
    entry = load_cases()[0].entry
    assert (entry.meeting_date, entry.owner, entry.due_date) == ("2020-01-15", "Matron", "")
    fields.due_date_edit.selectAll()
    type_keys("2020/2/3\t")
    assert load_cases()[0].entry.due_date == "2020-02-03"
    assert get_column_texts(review_dialog, "Review")[0].startswith("Overdue")

    for query, expected in (("t20", "T20\nage 50"), ("AGE 60", "T30\nage 60"), ("warmer", "T0\nage 30")):
        press_shortcut("Ctrl+F")
        review_dialog.search_edit.clear()
        type_keys(query)
        assert get_column_texts(review_dialog, "Id\nAge") == [expected]
    review_dialog.search_edit.clear()
    select_filter(review_dialog, "Overdue actions")
    assert get_column_texts(review_dialog, "Case") == ["1"]

    fields.closed_checkbox.click()
    assert fields.closed_date_edit.text() == today
    assert get_column_texts(review_dialog, "Review") == ["Preventable"]
    fields.closed_date_edit.setText("2020-03-01")
    fields.evidence_edit.setText("Invoice seen")
    assert form.save_changes()
    entry = load_cases()[0].entry
    assert (entry.is_closed, entry.closed_date, entry.evidence) == (True, "2020-03-01", "Invoice seen")
    fields.closed_checkbox.click()
    assert load_cases()[0].entry.closed_date == fields.closed_date_edit.text() == ""


def test_two_windows_keep_both_texts_until_one_is_chosen(
    review_dialog, open_window, open_small_audit, open_dialog, load_cases, tmp_path
):
    window = open_window()
    window.session.set_review(ReviewDatabase.open(tmp_path / "small.review"))
    second_dialog = open_dialog(open_small_audit(window), "&Review the deaths…", ReviewDialog)
    first, second = review_dialog.form, second_dialog.form
    first.fields.action_edit.setPlainText("Buy a warmer")
    first.fields.owner_edit.setText("Matron")
    assert first.save_changes()
    for text in ("Run a", "Run a <b>drill</b>"):  # typing continues after the conflict appears
        second.fields.action_edit.setPlainText(text)
        assert second.save_changes()
        assert second.fields.action_edit.toPlainText() == text
    assert second.fields.owner_edit.text() == "Matron"

    second_dialog.select_case(1)
    assert not second.conflict_panel.isVisible()
    select_filter(second_dialog, "Conflicts")
    assert [text.split(",")[0] for text in get_column_texts(second_dialog, "Review")] == ["Conflict"]
    assert "Saved" not in second.status_label.text() and second.status_label.property("role") == "error"
    labels = [label.text() for label in second.conflict_panel.findChildren(QLabel) if not label.isHidden()]
    assert labels[1:] == ["Run a <b>drill</b>", "Buy a warmer"]
    assert load_cases()[0].conflicts and second_dialog.alerts_label.isVisible()

    second.conflict_panel.findChildren(QPushButton)[-1].click()
    (case,) = load_cases()
    assert case.entry.action == second.fields.action_edit.toPlainText() == "Buy a warmer"
    assert not case.conflicts and not second.conflict_panel.isVisible()
    assert second.status_label.text().startswith("Saved") and not second_dialog.alerts_label.isVisible()


def test_verdict_follows_its_patient_when_a_copy_replaces_the_file(
    review_dialog, window, load_cases, tmp_path
):
    form, path = review_dialog.form, tmp_path / "small.review"
    copy_path = Path(shutil.copy(path, tmp_path / "copy.review"))
    copy_index = CaseIndex(ReviewDatabase.open(copy_path), window.session.cohort)
    copy_index.update_entry(copy_index.get_by_row(10), action="Run a drill")
    form.fields.action_edit.setPlainText("Buy a warmer")
    assert form.save_changes()
    copy_path.replace(path)
    form.fields.owner_edit.setText("Matron")
    assert form.save_changes()
    entries = {case.patient_id: (case.entry.action, case.entry.owner) for case in load_cases()}
    assert entries == {"T10": ("Run a drill", ""), "T0": ("Buy a warmer", "Matron")}
    assert get_column_texts(review_dialog, "Case") == ["2", "1", "", ""]


def test_printed_texts_and_safe_columns_are_previewed(
    review_dialog, window, open_dialog, wait_for_jobs, monkeypatch, tmp_path
):
    audit, fields, path = review_dialog.parent(), review_dialog.form.fields, tmp_path / "small.review"
    fields.action_edit.setPlainText("Ask okonkwo to teach")
    fields.owner_edit.setText("Matron")
    assert review_dialog.form.save_changes()
    assert [field for field, label in fields.printed_labels.items() if label.isVisible()] == ["action"]
    assert fields.printed_labels["action"].text().endswith(f"Ask {WITHHELD} to teach")
    review_dialog.close()
    window.session.review.update_settings(safe_columns=("absent column",))

    preview = open_dialog(audit, PREVIEW_BUTTON_TEXT, ExportPreviewDialog)
    wait_for_jobs(window)
    assert f"Ask {WITHHELD} to teach" in preview.text_browser.toPlainText()
    team, surgeon = map(preview.column_tree.topLevelItem, range(preview.column_tree.topLevelItemCount()))
    assert (surgeon.text(0), surgeon.text(2)) == ("surgeon", "Lindqvist; Okonkwo")
    monkeypatch.setattr("traumasurv.review.database._LOCK_TIMEOUT_SECONDS", 0.01)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        surgeon.setCheckState(0, Qt.CheckState.Checked)
    assert surgeon.checkState(0) == Qt.CheckState.Unchecked
    team.setCheckState(0, Qt.CheckState.Checked)
    preview.close()
    assert ReviewDatabase.open(path).settings.safe_columns == ("absent column", "team")

    wait_for_jobs(window)
    audit.export_panel.save_pdf(tmp_path / "report.pdf")
    text = " ".join(
        word for page in PdfReader(tmp_path / "report.pdf").pages for word in page.extract_text().split()
    )
    assert "team: Red" in text and "okonkwo" not in text.casefold()


def test_columns_ticked_without_a_review_are_stored_in_the_new_one(
    window, open_small_audit, open_dialog, wait_for_jobs, mock_save_path
):
    audit = open_small_audit(window)
    preview = open_dialog(audit, PREVIEW_BUTTON_TEXT, ExportPreviewDialog)
    wait_for_jobs(window)
    preview.column_tree.topLevelItem(0).setCheckState(0, Qt.CheckState.Checked)
    preview.close()
    path = mock_save_path("small.review")
    open_dialog(audit, "&Review the deaths…", ReviewDialog).create_file_button.click()
    assert ReviewDatabase.open(path).settings.safe_columns == ("team",)


def test_unchecked_text_is_shown_as_withheld(review_dialog):
    entry = CaseEntry(action="Ask Mrs Abara")
    review_dialog.form.show_item(CaseMatch(None, ReviewCase(9, "T99", {}, entry, "2020-01-01")))
    text = review_dialog.form.fields.printed_labels["action"].text()
    assert WITHHELD in text and "could not be checked" in text and "Abara" not in text
