from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from pypdf import PdfReader
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressDialog

from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.subgroups import ALL_PATIENTS
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.store import load_model
from traumasurv.review.database import ReviewDatabase, ReviewSettings
from traumasurv.window.audit.dialog import AuditDialog
from traumasurv.window.session import Session


@pytest.fixture
def dialog(qtbot, tmp_path, shipped_models):
    session, cohort = Session(), simulate(400)
    session.shipped_models = {name: shipped_models[name] for name in POPULATIONS}
    session.models = tuple(session.shipped_models.values())
    metadata = cohort.metadata.assign(arrival_date=pd.date_range("2024-01-01", periods=len(cohort)))
    (tmp_path / "synthetic.csv").write_text("kept")
    session.set_cohort(replace(cohort, metadata=metadata), tmp_path / "synthetic.csv")
    audit_dialog = AuditDialog(session, session.cohort)
    qtbot.addWidget(audit_dialog)
    audit_dialog.show()
    yield audit_dialog
    audit_dialog.audit_job.close()


def wait_for_audit(qtbot, dialog):
    qtbot.waitUntil(lambda: not dialog.audit_job.is_busy, timeout=60_000)
    return dialog.audit


def replace_text(qtbot, editor, text):
    editor.selectAll()
    qtbot.keyClicks(editor, text)


def test_audit_waits_for_a_benchmark_selection(qtbot, dialog):
    assert wait_for_audit(qtbot, dialog) is None
    assert not dialog.export_panel.isEnabled()
    dialog.options_panel.benchmark_combo.setCurrentIndex(1)
    audit = wait_for_audit(qtbot, dialog)
    assert (
        audit.groups[ALL_PATIENTS].expected
        == audit_cohort(load_model("us"), dialog.cohort).groups[ALL_PATIENTS].expected
    )
    assert (
        f"about {audit.groups[ALL_PATIENTS].expected:.0f} would"
        in dialog.result_tabs.pages["Findings"].text_browser.toPlainText()
    )
    assert dialog.result_tabs.deaths_table.model().rowCount() == (dialog.cohort.survived == 0).sum()


def test_audit_and_pdf_use_the_selected_options(qtbot, dialog, tmp_path):
    dialog.options_panel.benchmark_combo.setCurrentIndex(0)
    replace_text(qtbot, dialog.options_panel.period_selector.last_day_edit, "2024-06-30")
    dialog.options_panel.funnel_combo.setCurrentText("quarter")
    dialog.options_panel.threshold_spinbox.setValue(75)
    audit = wait_for_audit(qtbot, dialog)
    assert (audit.rows, list(audit.funnel.units), audit.options.threshold) == (
        182,
        ["2024Q1", "2024Q2"],
        0.75,
    )
    dialog.export_panel.save_pdf(tmp_path / "audit.pdf")
    assert "2024-06-30" in PdfReader(tmp_path / "audit.pdf").pages[0].extract_text()
    dialog.export_panel.save_pdf(tmp_path / "synthetic.csv")
    assert (tmp_path / "synthetic.csv").read_text() == "kept"


def test_cancelling_pdf_export_keeps_the_existing_file(qtbot, dialog, tmp_path):
    dialog.options_panel.benchmark_combo.setCurrentIndex(0)
    wait_for_audit(qtbot, dialog)
    (tmp_path / "audit.pdf").write_text("earlier")
    QTimer.singleShot(0, lambda: dialog.findChild(QProgressDialog).cancel())
    dialog.export_panel.save_pdf(tmp_path / "audit.pdf")
    assert (tmp_path / "audit.pdf").read_text() == "earlier"
    assert "Cancelled" in dialog.status_label.text()


def test_invalid_period_clears_the_results(qtbot, dialog):
    dialog.options_panel.benchmark_combo.setCurrentIndex(0)
    assert wait_for_audit(qtbot, dialog)
    replace_text(qtbot, dialog.options_panel.period_selector.first_day_edit, "2030-01-01")
    assert wait_for_audit(qtbot, dialog) is None
    assert "before it starts" in dialog.message_label.text()
    assert not dialog.export_panel.isEnabled()
    assert not dialog.result_tabs.isVisible()


def test_activating_a_death_requests_its_cohort_row(qtbot, dialog):
    dialog.options_panel.benchmark_combo.setCurrentIndex(0)
    replace_text(qtbot, dialog.options_panel.period_selector.first_day_edit, "2024-07-01")
    first_id = wait_for_audit(qtbot, dialog).deaths["id"][0]
    table = dialog.result_tabs.deaths_table
    with qtbot.waitSignal(dialog.session.row_requested) as request:
        table.activated.emit(table.model().index(0, 0))
    assert dialog.cohort.metadata["id"][request.args[0]] == first_id


@pytest.mark.parametrize("text", ["2024-10-01", "2024/10/1", "20241001"])
def test_year_first_date_formats_are_parsed(qtbot, dialog, text):
    dialog.options_panel.benchmark_combo.setCurrentText("TRISS alone")
    replace_text(qtbot, dialog.options_panel.period_selector.first_day_edit, text)
    qtbot.keyClick(dialog.options_panel.period_selector.first_day_edit, Qt.Key.Key_Return)
    assert wait_for_audit(qtbot, dialog).options.first_day == date(2024, 10, 1)
    assert dialog.isVisible()


def test_ambiguous_date_clears_the_results(qtbot, dialog):
    dialog.options_panel.benchmark_combo.setCurrentText("TRISS alone")
    replace_text(qtbot, dialog.options_panel.period_selector.first_day_edit, "01/10/2024")
    assert wait_for_audit(qtbot, dialog) is None
    assert "year first" in dialog.message_label.text()


def test_against_earlier_defaults_to_the_last_quarter(qtbot, dialog):
    dialog.options_panel.against_earlier_checkbox.click()
    dialog.options_panel.benchmark_combo.setCurrentIndex(0)
    audit = wait_for_audit(qtbot, dialog)
    assert (audit.options.first_day, audit.options.last_day) == (date(2025, 1, 1), date(2025, 3, 31))
    assert (audit.rows, audit.card.patients, audit.in_sample) == (34, 366, False)
    for tab in range(dialog.result_tabs.count()):
        dialog.result_tabs.setCurrentIndex(tab)
    assert [len(page.charts) for page in dialog.result_tabs.pages.values()] == [1, 1, 1, 0, 2, 0]


def test_opening_another_cohort_closes_the_audit(dialog):
    dialog.session.set_cohort(simulate(50))
    assert not dialog.isVisible()


def test_options_persist_and_custom_dates_reset_with_the_cohort(qtbot, dialog):
    def reopen_audit():
        new_dialog = AuditDialog(dialog.session, dialog.cohort)
        qtbot.addWidget(new_dialog)
        return wait_for_audit(qtbot, new_dialog)

    dialog.options_panel.benchmark_combo.setCurrentText("TRISS alone")
    dialog.options_panel.funnel_combo.setCurrentText("quarter")
    dialog.options_panel.threshold_spinbox.setValue(75)
    replace_text(qtbot, dialog.options_panel.period_selector.first_day_edit, "2024-07-01")
    options = wait_for_audit(qtbot, dialog).options
    assert (reopen_audit().options, reopen_audit().card) == (options, None)
    dialog.session.set_cohort(dialog.cohort)
    assert reopen_audit().options == replace(options, first_day=None, last_day=None)


def test_review_keeps_its_custom_model_after_a_benchmark_change(qtbot, dialog, tmp_path):
    session, india = dialog.session, dialog.session.shipped_models["india"]
    session.models = (replace(india, card=replace(india.card, population="Ours")),)
    session.set_review(ReviewDatabase.create(tmp_path / "ours.review", ReviewSettings()))
    assert wait_for_audit(qtbot, dialog).card.population == "Ours"
    dialog.options_panel.benchmark_combo.setCurrentText("TRISS alone")
    wait_for_audit(qtbot, dialog)
    session.models = (india,)
    session.set_review(ReviewDatabase.open(tmp_path / "ours.review"))
    assert wait_for_audit(qtbot, dialog).card is None
    dialog.options_panel.benchmark_combo.setCurrentText("Ours (india)")
    assert wait_for_audit(qtbot, dialog).card.population == "Ours"
    assert ReviewDatabase.open(tmp_path / "ours.review").settings.benchmark.card.population == "Ours"
