"""The custom predictor workflow of docs/guide/own-model.md."""

import numpy as np
from PySide6.QtCore import Qt

from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame, write_table

TIMEOUT_MS = 120_000


def test_selected_column_becomes_a_model_input_in_the_patient_form(qtbot, window, tmp_path):
    cohort, rng = simulate(400, seed=8), np.random.default_rng(0)
    lactate = np.exp(rng.normal(0.6 + 0.7 * (cohort.survived == 0), 0.45)).round(1)
    custom = {"Lactate": lactate, "ICU days": rng.integers(9, size=400), "Surname": "Made-up"}
    write_table(build_export_frame(cohort).assign(**custom), tmp_path / "export.csv")
    window.open_cohort(tmp_path / "export.csv")
    qtbot.waitUntil(lambda: window.session.cohort.name == "export.csv", timeout=TIMEOUT_MS)

    view = window.show_view("Model")
    page = view.predictors_page
    view.tabs.setCurrentWidget(page)
    qtbot.waitUntil(lambda: page.column_tree.topLevelItemCount() > 0, timeout=TIMEOUT_MS)
    rows = {header: page.column_tree.findItems(header, Qt.MatchFlag.MatchExactly)[0] for header in custom}
    assert rows["Lactate"].text(1).startswith("A number from")
    assert "known only later" in rows["ICU days"].text(1)
    assert [row.isDisabled() for row in rows.values()] == [False, True, True]
    page.insist_checkbox.click()
    assert [row.isDisabled() for row in rows.values()] == [False, False, True]
    rows["ICU days"].setCheckState(0, Qt.CheckState.Checked)
    page.insist_checkbox.click()

    page.column_tree.setCurrentItem(rows["Lactate"])
    qtbot.keyClick(page.column_tree, Qt.Key.Key_Space)
    qtbot.keyClick(page.column_tree.itemWidget(rows["Lactate"], 2), Qt.Key.Key_Down)
    assert page.selected_predictors == ["Lactate:worse"]
    qtbot.mouseClick(view.adapt_button, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: view.candidate is not None, timeout=TIMEOUT_MS)
    assert "Adding Lactate improves the predictions" in view.candidate_page.text_browser.toPlainText()

    with qtbot.waitSignal(window.session.models_changed, timeout=TIMEOUT_MS):
        view.save_candidate(tmp_path / "ours.pkl")
    assert "higher is worse" in view.card_page.text_browser.toPlainText()
    patient_view, survival = window.show_view("Patient"), []
    for text in ("1", "6.5"):
        patient_view.form_state.apply_changes({"age": "60", "+Lactate": text})
        assert patient_view.form.editors["+Lactate"].text() == text
        survival.append(patient_view.result.answers[0].estimate.survival)
    assert survival[1] < survival[0] - 0.1
