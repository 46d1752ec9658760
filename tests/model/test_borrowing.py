"""Borrowing of vital sign and "not testable" effects between synthetic cohorts with known risk."""

from dataclasses import replace

import numpy as np
import pytest

from bayestrees.ensemble import to_probit
from model_build import borrowing
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import GCS_PARTS, NOT_TESTABLE, REGIONS
from traumasurv.cohorts.simulation import simulate, true_survival
from traumasurv.model.assessment import assess
from traumasurv.model.training.trainer import TrainingSettings

SETTINGS = TrainingSettings(trees=30, chains=2, burn_in=150, samples=1024, thin=8)
INJURED = {"age": 50, "gender": 1, "injury_type": 0, "sbp": 120, "rr": 18} | dict.fromkeys(REGIONS, 0)
INJURED |= {"head": 4, "thorax": 4, "gcs_eye": 2, "gcs_verbal": 3, "gcs_motor": 5}


@pytest.fixture(scope="module")
def recipient():
    """Return a cohort without vital signs, in which "not testable" is recorded as 1."""
    cohort = simulate(5000, seed=61)
    changes = {"sbp": np.nan, "rr": np.nan, "gcs_verbal": abs(cohort.patients["gcs_verbal"])}
    return replace(cohort, patients=cohort.patients.replace(changes))


@pytest.fixture(scope="module")
def donor():
    """Return a cohort whose first 40 patients are in cardiac arrest and died."""
    cohort = simulate(6000, seed=62)
    arrest = np.arange(len(cohort)) < 40
    signs = {"sbp": 0, "rr": 0} | dict.fromkeys(GCS_PARTS, 1)
    changes = {name: np.where(arrest, value, cohort.patients[name]) for name, value in signs.items()}
    return replace(cohort, patients=cohort.patients.replace(changes), survived=cohort.survived * ~arrest)


@pytest.fixture(scope="module")
def model(recipient, donor):
    return borrowing.train_with_borrowed_vitals(recipient, donor, SETTINGS)


def test_shock_has_its_true_effect_and_is_not_counted_twice(model, recipient):
    holdout = simulate(20_000, seed=63)
    risk, truth = 1 - model.predict(holdout.patients).survival, 1 - true_survival(holdout.patients)
    for mask in (holdout.patients["sbp"] < 70, holdout.patients["sbp"] >= 110):
        assert risk[mask].sum() == pytest.approx(truth[mask].sum(), rel=0.15)
    training_risk = 1 - model.predict(recipient.patients).survival
    assert training_risk.sum() == pytest.approx(np.sum(recipient.survived == 0), rel=0.08)


def test_interval_includes_borrowing_uncertainty(model, recipient, donor, monkeypatch):
    monkeypatch.setattr(borrowing, "BORROWED_EFFECT_SD", 0)
    zero_sd_model = borrowing.train_with_borrowed_vitals(recipient, donor, SETTINGS)

    def compute_effect_sd(model):
        shocked, normal = to_probit(model.predict_draws(Patients.from_columns(INJURED | {"sbp": [40, 120]})))
        return np.std(shocked - normal)

    assert compute_effect_sd(model) > 1.25 * compute_effect_sd(zero_sd_model)


@pytest.mark.parametrize(("recorded", "missing"), [("sbp", "rr"), ("rr", "sbp")])
def test_fully_recorded_vital_sign_is_kept_while_the_other_is_imputed(model, recorded, missing):
    patients = Patients.from_columns(INJURED | {recorded: np.arange(20, 70), missing: np.nan})
    imputed = borrowing._impute_vitals(patients, model.imputer)
    np.testing.assert_array_equal(imputed[recorded], patients[recorded])
    assert np.std(imputed[missing]) > 0


def test_cardiac_arrest_effect_is_borrowed(model):
    arrest = INJURED | dict.fromkeys(["sbp", "rr", *REGIONS], 0) | dict.fromkeys(GCS_PARTS, 1)
    assert model.predict(Patients.from_columns(arrest)).survival[0] < 0.1


def test_not_testable_effect_is_borrowed_with_a_note(model):
    assert model.card.borrowed_untestable == model.card.untestable_tests == ["gcs_verbal"]
    intubated = INJURED | {"gcs_verbal": NOT_TESTABLE}
    answer = assess([model], intubated).answers[0]
    assert answer.estimate.survival == pytest.approx(
        true_survival(Patients.from_columns(intubated))[0], abs=0.15
    )
    assert sum("borrowed" in note for note in answer.notes) == 2
