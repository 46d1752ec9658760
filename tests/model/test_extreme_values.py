"""Predictions for the most severely injured patients, and for contradictory inputs."""

from dataclasses import replace

import numpy as np
import pytest

from traumasurv.clinical.consistency import CONFLICT_ADVICE, LOW_ISS_NOTE, LOW_REGION_NOTE
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import GCS_PARTS, NOT_TESTABLE, REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.assessment import assess
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.store import load_model
from traumasurv.model.training.trainer import train_on_cohort

UNINJURED = {"age": 18, "gender": 0, "injury_type": 0, "sbp": 125, "rr": 18} | dict.fromkeys(REGIONS, 0)
COMA, ALERT = dict.fromkeys(GCS_PARTS, 1), {"gcs_eye": 4, "gcs_verbal": 5, "gcs_motor": 6}


@pytest.fixture(scope="module", params=POPULATIONS)
def model(request):
    return load_model(request.param)


def predict_max(model, patient):
    return model.predict(Patients.from_columns(patient)).survival.max()


@pytest.mark.parametrize("gcs", [COMA, {"gcs_total": 3}, {}])
def test_maximal_injury_or_arrest_has_low_survival_in_a_young_patient(model, gcs):
    """By monotonicity, the bounds also hold for older adults and additional injuries."""
    patient = UNINJURED | gcs | {"gender": [0, 1]}
    for region in ("head", "thorax", "abdomen"):
        assert predict_max(model, patient | {region: 6}) <= 0.08
    assert predict_max(model, patient | {"sbp": 0, "rr": 0}) <= 0.1


def test_untestable_gcs_with_severe_head_injury_lowers_survival(model):
    patient = UNINJURED | {"age": 40, "head": 4}
    paralyzed = predict_max(model, patient | dict.fromkeys(GCS_PARTS, NOT_TESTABLE))
    assert 0.3 < paralyzed < min(0.8, predict_max(model, patient) - 0.15)


def test_training_finds_a_large_effect_in_a_few_patients(quick_settings):
    cohort = simulate(3000, seed=31)
    rare = np.isin(np.arange(len(cohort)), np.flatnonzero(cohort.metadata["true_survival"] > 0.9)[:15])
    patients = cohort.patients.replace({"neck": np.where(rare, 6, cohort.patients["neck"])})
    model = train_on_cohort(
        replace(cohort, patients=patients, survived=cohort.survived * ~rare), quick_settings
    )
    assert model.predict(patients.take(rare)).survival.mean() < 0.25


def test_deaths_with_undiagnosed_injuries_get_low_survival(quick_settings):
    cohort = simulate(4000, seed=32)
    index = np.arange(len(cohort))
    comatose, unexamined = index < 300, index < 100
    changes = {part: np.where(comatose, 1, cohort.patients[part]) for part in GCS_PARTS}
    changes |= {region: np.where(comatose, ~unexamined, cohort.patients[region]) for region in REGIONS}
    changes["head"] = np.where(comatose, np.where(unexamined, 1, 3), cohort.patients["head"])
    survived = np.where(comatose, index % np.where(unexamined, 5, 2) == 0, cohort.survived)
    model = train_on_cohort(
        replace(cohort, patients=cohort.patients.replace(changes), survived=survived), quick_settings
    )
    assert any("GCS 3" in limit for limit in model.card.limits)
    assert model.predict(cohort.patients.replace(changes).take(unexamined)).survival.mean() < 0.5


@pytest.mark.parametrize(
    ("injuries", "total"),
    [({"head": 5}, {"iss": 1}), ({"head": 5, "thorax": 4}, {"iss": 25}), ({"head": 5}, {"iss_head_neck": 1})],
)
def test_a_total_below_what_the_injuries_allow_is_not_used(model, injuries, total):
    baseline, contradicted = (assess([model], {"age": 40} | injuries | extra) for extra in ({}, total))
    assert contradicted.answers[0].estimate.survival == baseline.answers[0].estimate.survival
    assert predict_max(model, {"age": 40} | injuries | total) == predict_max(model, {"age": 40} | injuries)
    assert (LOW_ISS_NOTE if "iss" in total else LOW_REGION_NOTE) in contradicted.notes
    assert not baseline.notes


@pytest.mark.parametrize("conflict", [{"sbp": 0}, {"rr": 0}, {"head": 6}, {"head": 2, "iss": 41}])
def test_contradictory_values_get_a_note(conflict):
    assert [note for note in assess([], UNINJURED | ALERT | conflict).notes if CONFLICT_ADVICE in note]
    assert not assess([], UNINJURED | COMA | {"sbp": 0, "rr": 0, "head": 6, "iss": 75}).notes
