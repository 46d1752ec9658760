from dataclasses import replace

import numpy as np
import pytest

from traumasurv.clinical.inputs import SCREENING_INPUTS
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import BURN, GCS_PARTS, NOT_TESTABLE, PENETRATING, REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.assessment import assess, is_bimodal
from traumasurv.model.features import encode_features
from traumasurv.model.imputation.totals import add_derived_totals
from traumasurv.model.store import load_model
from traumasurv.model.training.data import InputAvailability, TrainingData
from traumasurv.model.training.priors import build_training_groups
from traumasurv.model.training.sampling import fit_tree_sum
from traumasurv.model.training.trainer import train_on_cohort

PATIENT = {"age": 40, "gender": 1, "injury_type": 0, "sbp": 125, "rr": 18}
PATIENT |= {"gcs_eye": 4, "gcs_verbal": 5, "gcs_motor": 6} | dict.fromkeys(REGIONS, 0) | {"head": 2}


def drop_inputs(patient, *names):
    return {name: value for name, value in patient.items() if name not in names}


def predict(model, patient):
    return assess([model], patient).answers[0].estimate


@pytest.fixture(scope="module")
def india():
    return load_model("india")


def test_missing_input_is_not_treated_as_normal_and_widens_the_interval(india):
    known, no_input = predict(india, PATIENT), predict(india, drop_inputs(PATIENT, *GCS_PARTS))
    assert no_input.survival < known.survival - 0.03
    assert no_input.upper - no_input.lower > 3 * (known.upper - known.lower)
    assert assess([india], drop_inputs(PATIENT, *GCS_PARTS)).unknown == GCS_PARTS


def test_imputation_is_conditional_on_known_inputs(india):
    def compute_tail(patient, name, minimum):
        return np.mean(india.imputer.impute_levels(Patients.from_columns(patient))[name] >= minimum)

    assert compute_tail({"gcs_eye": 1, "gcs_motor": 1}, "gcs_verbal", 3) < 0.02
    assert compute_tail({"gcs_eye": 4, "gcs_motor": 6}, "gcs_verbal", 4) > 0.9
    assert (
        compute_tail({"injury_type": BURN}, "external", 2)
        > 0.8
        > 0.1
        > compute_tail({"injury_type": 0}, "external", 2)
    )


def test_recorded_totals_constrain_their_imputed_components(india):
    totals = np.arange(3, 16)
    levels = india.imputer.impute_levels(Patients.from_columns({"gcs_total": totals}))
    assert (sum(levels[part] for part in GCS_PARTS) == totals).all()
    levels = india.imputer.impute_levels(Patients.from_columns({"iss": 9}))
    assert max(levels[region].max() for region in REGIONS) == 3
    iss_regions = {
        "iss_head_neck": 4,
        "iss_chest": 0,
        "iss_abdomen": 0,
        "iss_extremities": 2,
        "face": 0,
        "external": 0,
    }
    levels = india.imputer.impute_levels(Patients.from_columns(iss_regions))
    assert (np.maximum(levels["head"], levels["neck"]) == 4).all()
    assert (np.maximum(levels["upper_extremity"], levels["lower_extremity"]) == 2).all()
    assert not levels["thorax"].any()


def test_iss_and_spine_level_change_nothing_where_the_regions_are_known(india):
    patient = PATIENT | {"spine": 3}
    assert (
        predict(india, patient | {"iss": 50, "spine_level": 1}).survival == predict(india, patient).survival
    )


def test_not_testable_is_its_own_state_only_where_it_was_learned(india):
    intubated, paralyzed = (PATIENT | {"gcs_verbal": NOT_TESTABLE}, PATIENT | {"gcs_motor": NOT_TESTABLE})
    others = [drop_inputs(PATIENT, "gcs_verbal"), *(PATIENT | {"gcs_verbal": value} for value in range(1, 6))]
    assert predict(india, intubated).survival not in [predict(india, other).survival for other in others]
    assert predict(india, paralyzed).survival == predict(india, drop_inputs(PATIENT, "gcs_motor")).survival
    result = assess([india], paralyzed)
    assert any("GCS motor" in note for note in result.answers[0].notes)
    assert result.triss.low < result.triss.high


def test_missingness_is_not_a_predictor(quick_settings):
    """With `rr` missing for half the deaths, the fit must match the complete records for every patient."""
    cohort = simulate(6000, seed=3)
    missing = (cohort.survived == 0) & (np.random.default_rng(0).random(len(cohort)) < 0.5)
    patients = cohort.patients.replace({"rr": np.where(missing, np.nan, 18)})
    recorded = InputAvailability.from_patients(patients, SCREENING_INPUTS)
    training = TrainingData(patients, cohort.survived == 1, recorded.build_imputer(256), seed=0)
    groups = build_training_groups(training, recorded.usable_features, quick_settings.trees)
    trees = fit_tree_sum(training, groups, quick_settings.resolve_size(len(cohort))[1], None).ensemble
    risk = 1 - trees.predict_draws(
        encode_features(training.imputer.impute_levels(patients), training.features)
    ).mean(axis=1)
    assert risk[~missing].sum() == pytest.approx(np.sum(cohort.survived[~missing] == 0), rel=0.1)
    assert risk[missing].mean() == pytest.approx(risk[~missing & (cohort.survived == 0)].mean(), abs=0.07)


def test_missing_training_values_do_not_dilute_an_effect(trained_model):
    holdout = simulate(30_000, seed=4)
    shocked = holdout.take(holdout.patients["sbp"] < 70)
    predicted = trained_model.predict(shocked.patients).survival
    assert predicted.mean() == pytest.approx(shocked.metadata["true_survival"].mean(), abs=0.05)


def test_input_absent_from_training_is_ignored_with_a_note(quick_settings):
    cohort = simulate(2000, seed=5)
    model = train_on_cohort(
        replace(cohort, patients=cohort.patients.replace({"sbp": np.nan})), quick_settings
    )
    assert model.card.ignored_tests == ["sbp"]
    assert predict(model, PATIENT | {"sbp": 40}).survival == predict(model, PATIENT).survival
    assert any("Systolic BP" in note for note in assess([model], PATIENT).answers[0].notes)


@pytest.mark.parametrize(
    "total_names", [["iss"], ["iss_head_neck", "iss_chest", "iss_abdomen", "iss_extremities"]]
)
def test_model_trained_on_totals_accepts_screening_inputs(quick_settings, total_names):
    cohort, holdout = simulate(6000, seed=6), simulate(3000, seed=7)
    totals = add_derived_totals(cohort.patients)
    names = ["age", "injury_type", "sbp", "rr", "gcs_total", *total_names]
    if len(total_names) > 1:
        names += ["face", "external"]
    model = train_on_cohort(
        replace(cohort, patients=Patients.from_columns({name: totals[name] for name in names})),
        quick_settings,
    )
    assert model.card.ignored_tests == ["gender"]
    predicted, truth = model.predict(holdout.patients).survival, holdout.metadata["true_survival"]
    assert abs(predicted - truth).mean() < 0.05


def test_iss_alone_helps_a_model_of_nine_regions(trained_model):
    holdout = simulate(3000, seed=8)
    no_input = holdout.patients.replace(dict.fromkeys(REGIONS, np.nan))
    with_iss = no_input.replace({"iss": compute_clinical_scores(holdout.patients).iss_high})
    errors = [
        abs(trained_model.predict(p).survival - holdout.metadata["true_survival"]).mean()
        for p in (no_input, with_iss)
    ]
    assert errors[1] < 0.85 * errors[0]


def test_us_model_has_a_note_and_no_prediction_for_non_blunt_injury():
    answer = assess([load_model("us")], PATIENT | {"injury_type": PENETRATING}).answers[0]
    assert answer.estimate is None
    (note,) = answer.notes
    assert "blunt" in note
    assert "TRISS" in note
    assert "burn" not in note


def test_patients_outside_training_coverage_are_flagged(india):
    assert not predict(india, PATIENT).is_extrapolated
    assert predict(india, PATIENT | {"head": 6}).is_extrapolated
    assert predict(india, PATIENT | {"age": 95}).is_extrapolated


def test_similar_patients_are_counted_only_where_age_and_injuries_are_known(india):
    assert 30 <= predict(india, PATIENT).similar_patients < india.card.patients / 10
    for patient in ({}, drop_inputs(PATIENT, "age"), drop_inputs(PATIENT, "thorax")):
        assert predict(india, patient).similar_patients is None
        assert not predict(india, patient).is_extrapolated


def test_no_model_holds_a_count_under_ten(monotone_model):
    assert monotone_model.coverage_counts[monotone_model.coverage_counts > 0].min() >= 10


def test_is_bimodal_distinguishes_two_modes_from_one():
    rng = np.random.default_rng(0)
    assert is_bimodal(np.r_[rng.normal(0.3, 0.04, 300), rng.normal(0.8, 0.04, 700)])
    assert not any(is_bimodal(rng.beta(*shape, 1000)) for shape in [(2, 1), (5, 2), (300, 3), (2, 2)])


def test_invalid_correlations_impute_levels_within_bounds(india):
    imputer = replace(india.imputer, correlation=india.imputer.correlation * 1e300)
    assert imputer.impute_levels(Patients.from_columns({"age": 40, "head": 3}))["thorax"].max() <= 6
