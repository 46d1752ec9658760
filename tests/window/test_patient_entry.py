import json
import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLineEdit, QPlainTextEdit, QSpinBox, QTextBrowser
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.clinical.screening import NOT_TESTABLE, REGIONS, SCREENING_NAMES


def get_survival_texts(window):
    return [card.survival_label.text() for card in window.patient_view.predictions_panel.cards]


def test_empty_form_has_no_prediction_and_all_editors_visible(window):
    assert window.patient_view.result is None
    assert get_survival_texts(window) == ["–", "–"]
    assert window.height() == 700
    for name in SCREENING_NAMES:
        editor = window.patient_view.form.editors[name]
        assert editor.visibleRegion().boundingRect() == editor.rect()
        assert editor.toolTip()


def test_complete_patient_is_entered_by_keyboard(filled_window):
    view = filled_window.patient_view
    vitals = {"age": 45, "gender": 1, "injury_type": 0, "sbp": 96, "rr": 24}
    gcs = {"gcs_eye": 3, "gcs_verbal": 4, "gcs_motor": 6}
    injuries = dict.fromkeys(REGIONS, 0) | {"head": 4, "thorax": 3, "lower_extremity": 3}
    assert view.result.patient == vitals | gcs | injuries
    assert [view.scores_panel.score_labels[name].text() for name in ("GCS", "RTS", "ISS")] == [
        "13",
        "7.84",
        "34",
    ]
    # GAP: GCS 13, +3 for age < 60, +4 for SBP. MGAP: GCS 13, +4 for blunt, +5 for age < 60, +3 for SBP.
    assert [view.scores_panel.score_labels[name].text() for name in ("GAP", "MGAP")] == ["20", "25"]
    assert view.scores_panel.scale_chart.rows[-1][:2] == ("TRISS (1995)", "95%")
    assert view.form.editors["head"].currentText() == "4 - severe"
    first, second = view.predictions_panel.cards
    assert abs(first.width() - second.width()) <= 1
    assert view.result.answers[0].card.population == first.title_label.text()
    assert "survival to hospital discharge" in first.interval_label.text()
    assert "survival to 30 days" in second.interval_label.text()


def test_keyboard_selects_and_clears_choices(window, type_keys):
    for name, text, value in [
        ("gender", "female", 0),
        ("injury_type", "bb", 2),
        ("injury_type", "\x7fburn", 2),
        ("gcs_eye", "nt", NOT_TESTABLE),
        ("gcs_verbal", "1t", NOT_TESTABLE),
        ("gcs_motor", "15", 5),
        ("head", "sev", 4),
        ("head", "\x7f", None),
        ("sbp", "0", 0),
        ("sbp", "\x7f", None),
    ]:
        window.patient_view.form.editors[name].setFocus()
        type_keys(text)
        assert window.patient_view.result.patient.get(name) == value, (name, text)


def test_mouse_selects_a_choice(window, qtbot):
    editor = window.patient_view.form.editors["gcs_verbal"]
    editor.showPopup()
    row = editor.view().visualRect(editor.model().index(editor.findText("not testable"), 0))
    qtbot.mouseClick(editor.view().viewport(), Qt.MouseButton.LeftButton, pos=row.center())
    assert window.patient_view.result.patient == {"gcs_verbal": NOT_TESTABLE}


@pytest.mark.parametrize(
    ("name", "text", "pattern"), [("age", "0", "Age.*0-120"), ("head", "7", "Head.*0-6")]
)
def test_invalid_value_clears_the_result(
    filled_window, type_keys, press_shortcut, get_messages, name, text, pattern
):
    view, before = filled_window.patient_view, get_survival_texts(filled_window)
    view.form.editors[name].setFocus()
    type_keys(text)
    assert re.search(pattern, view.error_label.text())
    assert get_survival_texts(filled_window) == ["–", "–"]
    assert not any(card.density_chart.isVisible() for card in view.predictions_panel.cards)
    press_shortcut("Ctrl+Z")
    assert get_survival_texts(filled_window) == before
    press_shortcut("Ctrl+Y")
    press_shortcut("Ctrl+E")
    assert re.search(pattern, get_messages(filled_window)[0])


def test_the_result_is_provisional_until_every_region_is_graded(window, type_keys, click_by_text):
    view = window.patient_view
    type_keys("\t" * 8 + "4")
    assert "provisional" in view.predictions_panel.cards[0].interval_label.text()
    assert view.scores_panel.score_labels["ISS"].text() == "at least 16"
    assert "TRISS needs" in view.scores_panel.notes_label.text()
    click_by_text(view, "No other injuries")
    assert (
        "rovisional"
        not in view.predictions_panel.cards[0].interval_label.text()
        + view.scores_panel.provisional_label.text()
    )
    assert view.scores_panel.score_labels["ISS"].text() == "16"


def test_spine_level_is_shown_for_a_spine_injury_and_resolves_iss(window, type_keys, press_shortcut):
    view = window.patient_view
    assert not view.form.editors["spine_level"].isVisible()
    type_keys("\t" * 8 + "4\t\t\t2\t3")
    press_shortcut("Ctrl+0")
    assert view.scores_panel.score_labels["ISS"].text() == "20–29"
    type_keys("\tt")
    assert view.scores_panel.score_labels["ISS"].text() == "25"
    view.form.editors["spine"].setFocus()
    type_keys("0")
    assert "spine_level" not in view.result.patient


def test_new_patient_clears_the_form_and_undo_restores_it(
    filled_window, type_keys, press_shortcut, click_by_text
):
    view = filled_window.patient_view
    click_by_text(view, "Report")
    view.export_panel.reference_edit.setFocus()
    type_keys("A12\tme\tfell")
    before = dict(view.form_state.texts)
    press_shortcut("Ctrl+N")
    assert not any(view.form_state.texts.values())
    assert (
        view.result,
        view.export_panel.reference_edit.text(),
        view.export_panel.note_edit.toPlainText(),
    ) == (None, "", "")
    press_shortcut("Ctrl+Z")
    assert view.form_state.texts == before
    assert view.export_panel.note_edit.toPlainText() == "fell"


def test_pediatric_burn_shows_notes_and_no_prediction_from_an_unsupported_model(window, type_keys):
    type_keys("4\t\tbu")
    notes = window.patient_view.scores_panel.notes_label.text()
    assert all(
        pattern in notes for pattern in ("External", "inhalation", "adult normal", "no equation for burns")
    )
    assert get_survival_texts(window)[0].endswith("%")
    assert get_survival_texts(window)[1] == "–"


def test_unexpected_error_keeps_the_values_and_clears_the_result(
    filled_window, monkeypatch, qtbot, type_keys
):
    monkeypatch.setattr("traumasurv.workflows.predict.assess", lambda *_, **__: 1 / 0)
    with qtbot.captureExceptions() as errors:
        type_keys("5")
    assert len(errors) == 1
    assert get_survival_texts(filled_window) == ["–", "–"]
    assert filled_window.patient_view.form_state.patient["age"] == 45


def test_every_control_has_an_accessible_name(filled_window):
    widget_types = (QAbstractButton, QComboBox, QLineEdit, QPlainTextEdit, QSpinBox)
    controls = [
        control
        for widget_type in widget_types
        for control in filled_window.patient_view.findChildren(widget_type)
    ]
    standalone = [control for control in controls if not isinstance(control.parent(), QSpinBox)]
    assert len(standalone) > 25
    assert [control for control in standalone if not control.accessibleName()] == []


def test_totals_substitute_for_missing_components_as_in_the_cli(window, type_keys):
    view, editors = window.patient_view, window.patient_view.form.editors
    type_keys("45\nm\nb\n96\n24")
    editors["gcs_total"].setFocus()
    type_keys("13\n34")
    options = "--age 45 --gender male --injury-type blunt --sbp 96 --rr 24 --gcs-total 13 --iss 34 --json"
    rows = json.loads(CliRunner().invoke(app, ["predict", *options.split()]).stdout)
    assert [answer.estimate.survival for answer in view.result.answers] == [row["survival"] for row in rows]
    assert view.scores_panel.scale_chart.rows[-1].text == "95%"
    for part, total in (("gcs_eye", "13"), ("gcs_verbal", "13"), ("gcs_motor", "")):
        editors[part].setFocus()
        type_keys("4")
        assert editors["gcs_total"].text() == total
    editors["head"].setFocus()
    type_keys("4")
    assert editors["iss"].text() == "34"
    type_keys("5")  # changing a grade invalidates the recorded ISS
    assert editors["iss"].text() == ""


def test_region_popup_shows_examples_with_a_disclaimer(window, qtbot, click_menu):
    editor = window.patient_view.form.editors["lower_extremity"]
    editor.showPopup()
    table, popup = editor.model(), editor.view()
    assert "not reviewed by a clinician" in table.headerData(1, Qt.Orientation.Horizontal)
    assert popup.header().isVisible()
    hip_row = next(row for row in range(table.rowCount()) if "Broken hip" in table.index(row, 1).data())
    assert popup.viewport().rect().contains(popup.visualRect(table.index(table.rowCount() - 1, 1)))
    qtbot.mouseClick(
        popup.viewport(), Qt.MouseButton.LeftButton, pos=popup.visualRect(table.index(hip_row, 1)).center()
    )
    assert window.patient_view.result.patient == {"lower_extremity": 3}
    assert editor.currentText() == "3 - serious"
    click_menu(window, "Help", "Grading injuries")
    assert any("Broken hip" in page.toPlainText() for page in window.findChildren(QTextBrowser))
