import csv
import json

import numpy as np
import pytest
from pypdf import PdfReader
from PySide6.QtGui import QGuiApplication
from PySide6.QtPrintSupport import QPrintDialog
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.clinical.totals import GCS_CONFLICT_NOTE
from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError
from traumasurv.formatting import format_percent, format_percent_range
from traumasurv.model.scoring import score_cohort
from traumasurv.reports.patient import PatientDetails, format_model_outcome
from traumasurv.window.patient.patient_file import PATIENT_FILE_FORMAT, read_patient_file, write_patient_file


def read_page_text(path):
    (page,) = PdfReader(path).pages
    return " ".join(page.extract_text().split())


@pytest.fixture
def wait_for_file(qtbot):
    return lambda path: qtbot.waitUntil(path.exists, timeout=60_000)


def get_displayed_texts(view):
    cards = [card for card in view.predictions_panel.cards if card.density_chart.isVisible()]
    texts = [
        f"{card.survival_label.text()} {card.interval_label.text().replace(', provisional', '')}"
        for card in cards
    ]
    texts += [f"{name} {value.text()}" for name, value in view.scores_panel.score_labels.items()]
    return [
        " ".join(text.split())
        for text in [*texts, *(f"{mark.name} {mark.text}" for mark in view.scores_panel.scale_chart.rows)]
    ]


def test_exported_pdf_matches_the_displayed_values(
    filled_window, click_by_text, mock_save_path, wait_for_file
):
    view = filled_window.patient_view
    view.sampler_label.rng = np.random.default_rng(0)
    for name in ("typed.pdf", "random.pdf"):
        path = mock_save_path(name)
        click_by_text(view, "Export PDF")
        displayed = get_displayed_texts(view)
        click_by_text(view, "Random patient")  # while the report is being prepared
        wait_for_file(path)
        assert [text for text in displayed if text not in read_page_text(path)] == []
    assert "Synthetic patient" in read_page_text(path)


def test_window_pdf_score_and_predict_give_identical_numbers(filled_window, tmp_path, wait_for_file):
    view = filled_window.patient_view
    values = {name: text for name, text in view.form_state.texts.items() if text}
    (tmp_path / "in.csv").write_text(f"{','.join(values)}\n{','.join(values.values())}\n")
    options = [f"--{name.replace('_', '-')}={text}" for name, text in values.items()]
    predicted = json.loads(CliRunner().invoke(app, ["predict", *options, "--json"]).stdout)
    view.export_pdf(tmp_path / "report.pdf")
    wait_for_file(tmp_path / "report.pdf")

    for answer, card, row in zip(view.result.answers, view.predictions_panel.cards, predicted, strict=True):
        output_path = tmp_path / "out.csv"
        CliRunner().invoke(
            app, ["score", str(tmp_path / "in.csv"), "--model", row["model"], "--out", str(output_path)]
        )
        (scored,) = csv.DictReader(output_path.read_text("utf-8-sig").splitlines())
        assert set(scored) - set(values) <= set(row)
        displayed = {key: getattr(answer.estimate, key) for key in ("survival", "lower", "upper")}
        for key, value in (displayed | {"triss": view.result.triss.low, "iss": 34}).items():
            assert row[key] == value
            assert float(scored[key]) == pytest.approx(value, abs=1e-6)
        assert card.survival_label.text() == format_percent(row["survival"])
        interval = format_percent_range(row["lower"], row["upper"])
        caption = f"{format_model_outcome(answer.card)} 95% credible interval {interval}"
        assert f"{card.survival_label.text()} {caption}" in read_page_text(tmp_path / "report.pdf")


def test_window_score_and_predict_ignore_a_gcs_total_that_conflicts_with_its_parts(window, tmp_path):
    values, view = {"age": 40, "gcs_motor": 1, "gcs_total": 15}, window.patient_view
    write_patient_file(tmp_path / "saved.json", values, PatientDetails())
    view.open_patient(tmp_path / "saved.json")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    predicted, _ = json.loads(CliRunner().invoke(app, ["predict", *options, "--json"]).stdout)
    (tmp_path / "in.csv").write_text("age,gcs_motor,gcs_total\n40,1,15\n40,1,\n")
    scored = score_cohort(window.session.models[0], read_cohort(tmp_path / "in.csv"))
    survival = [view.result.answers[0].estimate.survival, predicted["survival"], scored["survival"][0]]
    assert survival == pytest.approx([scored["survival"][1]] * 3, abs=1e-6)
    assert all(
        GCS_CONFLICT_NOTE in notes for notes in (view.result.notes, predicted["note"], scored["note"][0])
    )


def test_the_summary_is_copied_and_the_report_printed(
    filled_window, press_shortcut, monkeypatch, tmp_path, wait_for_file
):
    press_shortcut("Ctrl+Shift+C")
    survival_text = filled_window.patient_view.predictions_panel.cards[0].survival_label.text()
    assert f"survival {survival_text}" in QGuiApplication.clipboard().text()
    printed = tmp_path / "printed.pdf"
    monkeypatch.setattr(QPrintDialog, "exec", lambda box: box.printer().setOutputFileName(str(printed)) or 1)
    press_shortcut("Ctrl+P")
    wait_for_file(printed)
    assert f"{survival_text} survival" in read_page_text(printed)


def test_saved_patient_reopens_and_settings_store_no_patient_data(
    filled_window, press_shortcut, mock_save_path, settings_directory, click_menu
):
    view, path = filled_window.patient_view, mock_save_path("saved.json")
    view.form_state.set_text("reference", "Zoe Example")
    before = dict(view.form_state.texts)
    press_shortcut("Ctrl+S")
    press_shortcut("Ctrl+N")
    click_menu(filled_window, "File", "Recent files", "saved.json")
    assert view.form_state.texts == before
    assert json.loads(path.read_text())["version"] == 1
    filled_window.close()
    (stored,) = settings_directory.rglob("*.ini")
    assert set(filled_window.session.settings.allKeys()) == {"geometry", "model", "recent"}
    assert "Zoe" not in stored.read_text()


def test_the_recent_files_can_be_cleared(window, click_menu, tmp_path):
    window.session.add_recent_file(tmp_path / "ward.csv")
    click_menu(window, "File", "Recent files", "Clear the list")
    assert window.session.recent_files == []


@pytest.mark.parametrize(
    ("content", "code", "field"),
    [
        ('{"format": ', "damaged_patient_file", ""),
        ("[1]", "not_a_patient_file", ""),
        (json.dumps({"format": PATIENT_FILE_FORMAT, "version": 2}), "newer_patient_file", ""),
        (
            json.dumps({"format": PATIENT_FILE_FORMAT, "version": 1, "values": {"age": 400}, "details": {}}),
            "invalid_value",
            "Age",
        ),
        (
            json.dumps({"format": PATIENT_FILE_FORMAT, "version": 1, "values": {"pulse": 4}, "details": {}}),
            "unknown_input",
            "pulse",
        ),
    ],
)
def test_invalid_patient_file_is_rejected_with_the_reason(tmp_path, has_code, content, code, field):
    (tmp_path / "patient.json").write_text(content)
    with pytest.raises(InputError, match=field or None, check=has_code(code)):
        read_patient_file(tmp_path / "patient.json")
