import json

import pytest
from pypdf import PdfReader
from PySide6.QtGui import QGuiApplication
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.clinical.estimated_grades import ICD_GRADES_NOTE
from traumasurv.clinical.screening import CERVICAL, REGIONS
from traumasurv.cohorts.reading import read_cohort
from traumasurv.model.explanation.local_effects import compute_contributions, compute_what_if
from traumasurv.model.scoring import score_cohort


@pytest.fixture
def view(window, type_keys):
    type_keys("45\nm\nb")
    window.patient_view.form.codes_editor.setFocus()
    return window.patient_view


def get_grades(view):
    return {
        region: view.form_state.patient[region] for region in REGIONS if region in view.form_state.patient
    }


def get_survival(view):
    return [answer.estimate.survival for answer in view.result.answers]


def test_ais_codes_set_region_grades_and_undo_reverts_them(view, type_keys, press_shortcut):
    type_keys("140602.3, 140652.4 650216.2 4502")
    assert view.result is None
    assert "'4502'" in view.error_label.text()
    type_keys("03.3")
    assert get_grades(view) == {"head": 4, "spine": 2, "thorax": 3}
    assert view.result.patient["spine_level"] == CERVICAL
    assert view.form_state.estimated_regions == []
    press_shortcut("Ctrl+Z")
    assert (get_grades(view), view.form.codes_editor.text()) == ({}, "")


def test_codes_never_lower_a_manual_grade_and_deleting_them_restores_it(view, type_keys, press_shortcut):
    view.form_state.set_text("head", "5")
    view.form_state.set_text("thorax", "2")
    press_shortcut("Ctrl+0")
    before = view.form_state.nonempty_texts
    QGuiApplication.clipboard().setText("140652.4\n450203.3\n650216.2\nS72.0")
    press_shortcut("Ctrl+V")
    assert (get_grades(view)["head"], get_grades(view)["thorax"], view.form_state.estimated_regions) == (
        5,
        3,
        ["lower_extremity"],
    )
    press_shortcut("Ctrl+A")
    type_keys("\x7f")
    assert view.form_state.nonempty_texts == before


def test_icd_grades_are_marked_estimated_until_set_manually(view, type_keys, press_shortcut, qtbot, tmp_path):
    type_keys("S06.5; S72.0; I10")
    press_shortcut("Ctrl+0")
    assert view.form_state.estimated_regions == ["head", "lower_extremity"]
    assert all(phrase in view.scores_panel.notes_label.text() for phrase in (ICD_GRADES_NOTE, "I10"))
    view.export_pdf(tmp_path / "report.pdf")
    qtbot.waitUntil((tmp_path / "report.pdf").exists, timeout=60_000)
    assert PdfReader(tmp_path / "report.pdf").pages[0].extract_text().count("(estimated)") == 2

    model, estimated = view._session.models[0], view.result
    assert not [name for name in compute_contributions(model, estimated.patient).by_input if "doubt" in name]
    view.form.editors["head"].setFocus()
    type_keys(view.form_state.texts["head"])
    assert view.form_state.estimated_regions == ["lower_extremity"]
    curve = compute_what_if(model, estimated.patient, "head")
    assert curve.survival[int(get_grades(view)["head"])] == pytest.approx(get_survival(view)[0], abs=1e-6)
    assert get_survival(view)[0] != estimated.answers[0].estimate.survival


def test_codes_give_the_same_prediction_in_window_saved_file_cli_and_cohort(
    view, type_keys, press_shortcut, tmp_path
):
    type_keys("S06.5 S27.1")
    press_shortcut("Ctrl+0")
    expected, texts = get_survival(view), view.form_state.nonempty_texts
    view.save_patient(tmp_path / "saved.json")
    press_shortcut("Ctrl+N")
    assert view.form.codes_editor.text() == ""
    view.open_patient(tmp_path / "saved.json")
    assert (get_survival(view), view.form_state.nonempty_texts) == (expected, texts)

    options = [
        "--age=45",
        "--gender=male",
        "--injury-type=blunt",
        "--codes=S06.5 S27.1",
        "--no-other-injuries",
    ]
    rows = json.loads(CliRunner().invoke(app, ["predict", *options, "--json"]).stdout)
    assert [row["survival"] for row in rows] == expected

    (tmp_path / "ward.csv").write_text("id,age,gender,injury_type,icd_codes\n1,45,male,blunt,S06.5 S27.1\n")
    cohort = read_cohort(tmp_path / "ward.csv")
    view._session.set_cohort(cohort)
    view.open_row(0)
    scored = score_cohort(view._session.models[0], cohort)["survival"][0]
    assert [get_survival(view)[0], expected[0]] == pytest.approx([scored] * 2, abs=1e-6)


@pytest.mark.parametrize("is_marked_first", [False, True])
def test_no_other_injuries_leaves_an_ungraded_region_unknown(
    view, type_keys, press_shortcut, is_marked_first
):
    if is_marked_first:
        press_shortcut("Ctrl+0")
    type_keys("100999.9")
    press_shortcut("Ctrl+0")
    assert get_grades(view) == {region: 0 for region in REGIONS if region != "head"}


def test_iss_counts_a_penetrating_injury_as_external_until_a_grade_is_edited(view, type_keys, press_shortcut):
    type_keys("416006.3 450203.3")
    press_shortcut("Ctrl+0")
    assert view.result.patient["iss"] == 18
    view.form_state.set_text("head", "4")
    assert "iss" not in view.form_state.patient


def test_error_for_many_invalid_codes_is_truncated(view, press_shortcut):
    QGuiApplication.clipboard().setText(" ".join(map(str, range(1000, 1500))))
    press_shortcut("Ctrl+V")
    assert view.error_label.text().endswith("'1004' and 495 more.")
