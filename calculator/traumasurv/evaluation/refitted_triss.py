"""TRISS with coefficients refitted to a cohort: a fair baseline for a model trained on that cohort."""

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.scores import TRISS_ADULT_AGE, compute_clinical_scores
from traumasurv.clinical.screening import PENETRATING
from traumasurv.cohorts.cohort import Cohort
from traumasurv.evaluation.folds import NO_FOLD
from traumasurv.evaluation.paired_comparison import has_enough_outcomes
from traumasurv.evaluation.statistics.distributions import from_log_odds, to_log_odds
from traumasurv.evaluation.statistics.regression import fit_logistic_regression

REFITTED_TRISS_LABEL = "TRISS, refitted"
TRISS_NORMAL_VITALS = {"sbp": 120, "rr": 20}
TRISS_RIDGE_PENALTY = 0.25  # toward the published coefficients; a rare group's could otherwise diverge


def find_unrecorded_vitals(cohort: Cohort) -> list[str]:
    """Return the names of the TRISS vital signs that are missing in every usable row of `cohort`."""
    return [name for name in TRISS_NORMAL_VITALS if np.isnan(cohort.patients[name][cohort.usable]).all()]


def predict_refitted_triss(cohort: Cohort, fold_labels: Array) -> Array:
    """Return each patient's survival from TRISS refitted to the other folds in `fold_labels`.

    The result is NaN for patients without a TRISS value, and for all patients if too few have one.
    A vital sign that is missing in all of `cohort` is held constant, which removes it from the fit.
    """
    constants = {name: TRISS_NORMAL_VITALS[name] for name in find_unrecorded_vitals(cohort)}
    patients = cohort.patients.replace(constants)
    scores, age = compute_clinical_scores(patients), patients["age"]
    survival = np.where(cohort.usable & (fold_labels != NO_FOLD), scores.triss_low, np.nan)
    if not has_enough_outcomes(survival, cohort.survived):
        return np.full(len(cohort), np.nan)
    rows = np.flatnonzero(~np.isnan(survival))
    terms = np.array([np.ones(len(age)), scores.rts_low, scores.iss_high, age >= 55])[:, rows]
    penetrating = (patients["injury_type"] == PENETRATING) & (age >= TRISS_ADULT_AGE)
    design = np.vstack([terms, terms * penetrating[rows]])
    published, survived = to_log_odds(survival[rows]), cohort.survived[rows]
    for fold in np.unique(fold_labels[rows]):
        held_out = fold_labels[rows] == fold
        coefficients = fit_logistic_regression(
            design[:, ~held_out], survived[~held_out], published[~held_out], ridge=TRISS_RIDGE_PENALTY
        )
        survival[rows[held_out]] = from_log_odds(published[held_out] + coefficients @ design[:, held_out])
    return survival
