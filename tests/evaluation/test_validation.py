import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError
from traumasurv.evaluation.folds import NO_FOLD, assign_stratified_folds, cross_predict
from traumasurv.evaluation.subgroups import ALL_PATIENTS, COMPLETE_RECORDS, INCOMPLETE_RECORDS
from traumasurv.evaluation.validation.analysis import cross_validate_fit, validate
from traumasurv.evaluation.validation.performance import (
    PredictiveEntropy,
    compute_coverage_by_risk,
    compute_net_benefit,
)
from traumasurv.model.prediction import Prediction
from traumasurv.model.training.trainer import train_on_cohort
from traumasurv.reports.provenance import build_in_sample_caution
from traumasurv.reports.rendering.json_output import render_json
from traumasurv.reports.validation import validation_summary


@pytest.fixture(scope="module")
def cohort():
    """Return a synthetic cohort with ten outcomes and a tenth of the `sbp` values missing."""
    complete = simulate(2000, seed=5)
    rows = np.arange(len(complete))
    patients = complete.patients.replace({"sbp": np.where(rows % 10 == 0, np.nan, complete.patients["sbp"])})
    return replace(complete, patients=patients, survived=np.where(rows < 10, np.nan, complete.survived))


@pytest.fixture(scope="module")
def training_cohort():
    return simulate(2000, seed=6)


@pytest.fixture(scope="module")
def model(training_cohort, quick_settings):
    return train_on_cohort(training_cohort, quick_settings)


@pytest.fixture(scope="module")
def result(model, cohort):
    return validate(model, cohort)


def test_folds_are_seeded_stratified_and_leave_out_unusable_rows(cohort, has_code):
    labels = assign_stratified_folds(cohort, 4, seed=1)
    assert (labels == assign_stratified_folds(cohort, 4, seed=1)).all()
    assert (labels != assign_stratified_folds(cohort, 4, seed=2)).any()
    assert ((labels == NO_FOLD) == ~cohort.usable).all()
    assert max(np.ptp(np.bincount(labels[cohort.survived == outcome])) for outcome in (0, 1)) <= 1
    with pytest.raises(InputError, check=has_code("too_few_outcomes")):
        assign_stratified_folds(cohort.take(cohort.survived == 1))


def test_each_patient_is_predicted_from_the_other_folds_only(model, cohort):
    def fit(subset, progress):
        progress(0.5)
        return SimpleNamespace(
            predict=lambda patients: Prediction(*np.full((3, len(patients)), len(subset))),
            card=model.card,
            inputs={},
        )

    labels, progress_values = (np.arange(len(cohort)) >= 500).astype(int), []
    trained_on = cross_predict(cohort, fit, labels, progress=progress_values.append).survival
    np.testing.assert_equal(trained_on, np.repeat([np.nan, 1500, 490], [10, 490, 1500]))
    assert progress_values == [0.25, 0.5, 0.75, 1]


def test_the_model_and_triss_are_scored_on_the_same_patients(model, cohort, result):
    triss = compute_clinical_scores(cohort.patients).triss_low
    rows = cohort.usable & ~np.isnan(triss)
    survival, survived = model.predict(cohort.patients).survival[rows].astype(float), cohort.survived[rows]
    paired = result.against_triss
    assert np.isnan(compute_clinical_scores(cohort.patients).testable_triss[rows]).any()
    assert paired.model.patients == paired.triss.patients == rows.sum() < result.groups[ALL_PATIENTS].patients
    assert paired.triss.auc.value == pytest.approx(roc_auc_score(survived, triss[rows]))
    difference = log_loss(survived, survival) - log_loss(survived, triss[rows])
    assert paired.differences["log_loss"].value == pytest.approx(difference)
    assert paired.matched.sensitivity.value == pytest.approx(
        paired.triss.confusion.sensitivity.value, abs=0.01
    )


def test_complete_and_incomplete_records_add_up_to_all(result):
    groups = result.groups
    assert (
        groups[COMPLETE_RECORDS].patients + groups[INCOMPLETE_RECORDS].patients
        == groups[ALL_PATIENTS].patients
        == 1990
    )
    assert groups[INCOMPLETE_RECORDS].patients >= 199
    assert result.left_out == {"without an outcome": 10}


def test_a_subgroup_sums_its_own_patients_risks(model, cohort, result):
    rows = cohort.usable & (cohort.patients["age"] >= 65)
    deaths = result.subgroups["Age 65 and over"].model
    assert deaths.observed == (cohort.survived[rows] == 0).sum()
    assert deaths.expected == pytest.approx(
        (1 - model.predict(cohort.patients).survival[rows]).sum(), rel=1e-5
    )


def test_a_cohort_without_triss_is_validated_alone(model, cohort):
    result = validate(model, replace(cohort, patients=cohort.patients.replace({"sbp": np.nan, "rr": np.nan})))
    assert result.against_triss is None
    assert result.groups.get(COMPLETE_RECORDS, result.groups[ALL_PATIENTS]).patients > 1000
    assert "No patient has a TRISS value" in validation_summary(result, paper=True).text()


def test_a_cohort_of_survivors_gives_strict_json_and_no_nan_in_text(model, cohort):
    result = validate(model, cohort.take(np.flatnonzero(cohort.survived == 1)[:30]))
    assert (
        json.loads(render_json(result), parse_constant=pytest.fail)["groups"][ALL_PATIENTS]["auc"]["value"]
        is None
    )
    assert "nan" not in validation_summary(result, paper=False).text().split()


def test_validation_on_training_patients_is_reported(model, training_cohort, result):
    assert not result.in_sample
    shuffled = training_cohort.take(np.arange(len(training_cohort))[::-1])
    in_sample = validate(model, shuffled)
    assert in_sample.in_sample
    (caution,) = build_in_sample_caution(True)
    assert caution in validation_summary(in_sample, paper=False).blocks


def test_cross_validation_scores_the_out_of_fold_predictions(training_cohort, quick_settings):
    def fit(subset, progress):
        return train_on_cohort(subset, quick_settings, progress=progress)

    result = cross_validate_fit(training_cohort, fit, 2, seed=3)
    survival = cross_predict(training_cohort, fit, 2, seed=3).survival
    assert result.groups[ALL_PATIENTS].auc.value == pytest.approx(
        roc_auc_score(training_cohort.survived, survival)
    )
    assert (result.folds, result.in_sample, result.coverage["all"].patients) == (2, False, 2000)


def test_net_benefit_weighs_false_alarms_by_the_odds():
    actual = compute_net_benefit(
        np.array([0.5, 0.9, 0.5, 0.99]), np.array([0, 0, 1, 1]), np.array([0.05, 0.2, 0.5, 0.6])
    )
    assert 4 * actual == pytest.approx([2 - 1 / 19, 1 - 1 / 4, 0, 0])


def test_entropy_separates_disagreement_from_risk():
    entropy = PredictiveEntropy.from_draws(np.array([[0.2, 0.8]]))
    assert (entropy.total, entropy.between_draws) == pytest.approx((1, 1 - stats.entropy([0.2, 0.8], base=2)))


def test_coverage_is_counted_by_true_risk():
    prediction = Prediction(np.full(4, 0.9), np.full(4, 0.85), np.full(4, 0.95))
    actual = compute_coverage_by_risk(prediction, np.array([0.9, 0.82, 0.3, np.nan]))
    assert {band: (c.patients, c.covered) for band, c in actual.items()} == {
        "all": (3, 1 / 3),
        "5–20%": (2, 0.5),
        "50% and over": (1, 0),
    }
