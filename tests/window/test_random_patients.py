from dataclasses import replace

import numpy as np

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.reports.patient import PatientDetails


def test_a_random_patient_shows_its_outcome_until_it_is_edited(window, click_by_text, type_keys):
    view, cohort = window.patient_view, window.session.cohort
    view.sampler_label.rng = np.random.default_rng(1)
    click_by_text(view, "Random patient")
    (row,) = view.sampler_label.sampled_rows
    text = view.sampler_label.text()
    assert view.result.patient == cohort.patients.get_patient(row)
    outcome = "survived" if cohort.survived[row] else "died"
    assert f"Synthetic patient {cohort.metadata['id'][row]} {outcome}" in text
    assert view.predictions_panel.cards[0].survival_label.text() in text
    assert "TRISS" in text
    assert "Running score" not in text
    view.form.editors["age"].setFocus()
    type_keys("\x7f")
    assert view.sampler_label.text().endswith("since edited.")


def test_real_cohort_shows_a_running_score_marked_in_sample(window, press_shortcut, qtbot):
    session = window.session
    triss = compute_clinical_scores(session.cohort.patients).testable_triss
    rows = np.flatnonzero(~np.isnan(triss) & (session.cohort.patients["injury_type"] == 0))[:5]
    cohort = replace(session.cohort.take(rows), is_synthetic=False)
    india, us = session.models
    session.models = (
        replace(india, card=replace(india.card, fingerprints=[cohort.compute_fingerprint()])),
        us,
    )
    session.set_cohort(cohort)
    for _ in rows:
        press_shortcut("Ctrl+R")
    label = window.patient_view.sampler_label
    qtbot.waitUntil(lambda: "Running score" in label.text())
    _, first, second = label.text().splitlines()
    correct_count = sum((india.predict(cohort.patients).survival >= 0.5) == cohort.survived)
    assert f"of 5, india (in-sample) against TRISS: {correct_count} and " in first
    assert f"{np.mean((triss[rows] - cohort.survived) ** 2):.3f}" in first
    assert "in-sample" not in second


def test_recorded_total_is_cleared_by_a_conflicting_edit(window, type_keys):
    session, view = window.session, window.patient_view
    session.set_cohort(replace(session.cohort, patients=session.cohort.patients.replace({"iss": 50})))
    session.row_requested.emit(0)
    assert view.form.editors["iss"].text() == view.scores_panel.score_labels["ISS"].text() == "50"
    view.form.editors["head"].setFocus()
    type_keys("6")
    assert view.scores_panel.score_labels["ISS"].text() == "75"


def test_recorded_rts_is_cleared_when_sbp_changes(window, type_keys):
    view = window.patient_view
    view.form_state.replace_patient({"sbp": 120, "rts": 7.84}, PatientDetails())
    assert view.scores_panel.score_labels["RTS"].text() == "7.84"
    view.form.editors["sbp"].setFocus()
    type_keys("\x7f40")
    assert view.scores_panel.score_labels["RTS"].text() == "no value"
