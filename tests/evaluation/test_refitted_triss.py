from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import PENETRATING
from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.folds import assign_stratified_folds
from traumasurv.evaluation.refitted_triss import predict_refitted_triss


@pytest.fixture(scope="module")
def cohort():
    return simulate(20_000, seed=2)


def test_refitted_triss_matches_out_of_fold_logistic_regression(cohort):
    labels, age = assign_stratified_folds(cohort), cohort.patients["age"]
    scores = compute_clinical_scores(cohort.patients)
    known = ~np.isnan(scores.triss_low)
    rows = known & ~((cohort.patients["injury_type"] == PENETRATING) & (age >= 15))
    terms = np.column_stack([scores.rts_low, scores.iss_high, age >= 55])
    train, held_out = rows & (labels > 0), rows & (labels == 0)
    regression = LogisticRegression(alpha=1e-9, solver="newton-cholesky").fit(
        terms[train], cohort.survived[train]
    )
    actual = predict_refitted_triss(cohort, labels)
    assert (np.isnan(actual) == ~known).all()
    assert actual[held_out] == pytest.approx(regression.predict_proba(terms[held_out])[:, 1], abs=0.01)


def test_no_patient_is_predicted_from_their_own_outcome(cohort):
    labels = assign_stratified_folds(cohort)
    flipped = replace(cohort, survived=np.where(labels == 0, 1 - cohort.survived, cohort.survived))
    np.testing.assert_equal(
        *(predict_refitted_triss(data, labels)[labels == 0] for data in (cohort, flipped))
    )


def test_a_group_without_deaths_is_not_certain_to_survive(cohort):
    subset = cohort.take(np.arange(600))
    penetrating = subset.patients["injury_type"] == PENETRATING
    subset = replace(subset, survived=np.where(penetrating, 1, subset.survived))
    assert np.nanmin(predict_refitted_triss(subset, assign_stratified_folds(subset))[penetrating]) < 0.999
