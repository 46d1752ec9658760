"""A registrar's complete workflow in the real window, using only keyboard and mouse events."""

import threading

import openpyxl
import pandas as pd
import pytest
from pypdf import PdfReader
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QLineEdit

from traumasurv.cohorts.simulation import simulate
from traumasurv.model.training import trainer
from traumasurv.window.audit.dialog import AuditDialog
from traumasurv.window.jobs import Job
from traumasurv.workflows import fit

PATIENT_COUNT = 700


def write_irregular_workbook(path, cohort):
    """Write `cohort` with a title row, numeric sex codes, a nonstandard header and one invalid age."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Synthetic trauma registry"])
    workbook.active.append([])
    workbook.active.append(["Patient ID", "Age", "Sex", "Pressure", "Head", "Thorax", "Died"])
    for row in range(len(cohort)):
        patient = cohort.patients.get_patient(row)
        age, sbp, head, thorax = (patient.get(name) for name in ("age", "sbp", "head", "thorax"))
        died = "No" if cohort.survived[row] else "Yes"
        workbook.active.append([f"{row:04}", age, 1 + row % 2, sbp, head, thorax, died])
    workbook.active.append(["9999", 450, 1, 120, 0, 0, "No"])
    workbook.save(path)


def test_irregular_workbook_is_mapped_audited_adapted_and_exported(
    window, qtbot, click_by_text, click_menu, drop_on, tmp_path, monkeypatch, get_messages
):
    def wait_for_jobs():
        qtbot.waitUntil(lambda: not any(job.is_busy for job in window.findChildren(Job)), timeout=120_000)

    def schedule_file_name(name):
        def type_path():
            field = QApplication.activeModalWidget().findChild(QLineEdit, "fileNameEdit")
            qtbot.waitUntil(field.hasFocus)
            qtbot.keySequence(field, "Ctrl+A")
            qtbot.keyClicks(field, str(tmp_path / name))
            qtbot.keyClick(field, Qt.Key.Key_Return)

        QTimer.singleShot(0, type_path)

    session, source = window.session, simulate(PATIENT_COUNT, seed=3)
    write_irregular_workbook(tmp_path / "registry.xlsx", source)
    drop_on(window, tmp_path / "registry.xlsx")
    wait_for_jobs()

    cohort_view = window.show_view("Cohort")
    mapping = cohort_view.loader.mapping_dialog
    for key, letter in {("Sex", "1"): "m", ("Sex", "2"): "f"}.items():
        qtbot.keyClick(mapping.mapping_tree.editors[key], letter)
        wait_for_jobs()
    click_by_text(mapping, "Open")
    wait_for_jobs()
    assert session.cohort.patients.get_patient(1)["sbp"] == source.patients.get_patient(1)["sbp"]
    assert "'450'" in cohort_view.summary_edit.toPlainText()

    click_by_text(cohort_view, "Audit…")
    audit = window.findChild(AuditDialog)
    qtbot.keyClick(audit.options_panel.benchmark_combo, Qt.Key.Key_Down)
    wait_for_jobs()
    assert len(audit.audit.deaths) == (source.survived == 0).sum()
    schedule_file_name("audit.pdf")
    click_by_text(audit, "&Export PDF…")
    wait_for_jobs()
    assert "registry.xlsx" in PdfReader(tmp_path / "audit.pdf").pages[0].extract_text()
    click_by_text(audit, "Close")

    click_by_text(window, "Model")
    view = window.show_view("Model")
    qtbot.waitUntil(view.isVisible)
    click_by_text(view, "Adapt")
    wait_for_jobs()
    adapted = view.candidate

    cancelled, events = threading.Event(), []

    def train_once_cancelled(cohort, settings, progress):
        """Block until cancelled, so that the real training cannot finish before the click."""
        cancelled.wait(60)
        events.append("started")
        events.append(trainer.train_on_cohort(cohort, settings, progress=progress))

    monkeypatch.setattr(fit, "train_on_cohort", train_once_cancelled)
    click_by_text(view, "Train")
    click_by_text(view, "Cancel")
    cancelled.set()
    view.job.close()
    assert (events, view.candidate) == (["started"], adapted)
    assert view.status_label.text().startswith("Cancelled")

    schedule_file_name("ours.pkl")
    click_by_text(view, "Save and use…")
    wait_for_jobs()
    click_by_text(window, "Cohort")
    wait_for_jobs()
    click_by_text(cohort_view, "Export…")
    schedule_file_name("scored.xlsx")
    click_menu(QApplication.activePopupWidget(), "as a workbook")
    wait_for_jobs()
    scored = pd.read_excel(tmp_path / "scored.xlsx", dtype={"id": str}, engine="openpyxl")
    expected = adapted.model.predict(session.cohort.patients).survival
    assert scored["id"].tolist() == [f"{row:04}" for row in range(PATIENT_COUNT)] + ["9999"]
    assert scored["survival"][:PATIENT_COUNT].tolist() == pytest.approx(
        expected[:PATIENT_COUNT].tolist(), abs=1e-6
    )
    assert pd.isna(scored["survival"][PATIENT_COUNT]) and "'450'" in scored["note"][PATIENT_COUNT]
    assert get_messages(window) == []
