import numpy as np
import pytest

import traumasurv
from traumasurv import InputError
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.evaluation.validation.candidate import evaluate_candidate
from traumasurv.workflows import fit

QUICK_SETTINGS = fit.TrainingSettings(trees=10, chains=2, burn_in=40, samples=40)


def simulate_with_lactate(patient_count):
    table = build_export_frame(traumasurv.simulate(patient_count, seed=1))
    return table.assign(lactate=np.random.default_rng(0).lognormal(size=patient_count).round(1))


@pytest.mark.parametrize(
    ("predictors", "cross_validate", "expected_fit_count"),
    [([], False, 1), ([], True, 4), (["lactate"], False, 7), (["lactate"], True, 7)],
)
def test_training_fits_each_fold_only_when_needed(
    monkeypatch, predictors, cross_validate, expected_fit_count
):
    train_on_cohort, row_counts, fractions = fit.train_on_cohort, [], []

    def train_quickly(cohort, settings, progress):
        row_counts.append(len(cohort))
        return train_on_cohort(cohort, QUICK_SETTINGS, progress=progress)

    monkeypatch.setattr(fit, "train_on_cohort", train_quickly)
    candidate = fit.train_model(
        simulate_with_lactate(600),
        predictors=predictors,
        cross_validate=cross_validate,
        progress=fractions.append,
    )
    assert row_counts == [600] + [400] * (expected_fit_count - 1)
    assert bool(candidate.model.card.performance) == cross_validate
    assert bool(candidate.gain) == bool(predictors)
    assert max(fractions) == pytest.approx(1)


def test_cohort_too_small_to_cross_validate_adapts_without_metrics(has_code):
    patients = simulate_with_lactate(70)
    candidate = fit.adapt_model("india", patients)
    card = candidate.model.card
    assert (card.patients, card.performance, card.calibration) == (70, {}, [])
    with pytest.raises(InputError, check=has_code("too_few_to_cross_validate")):
        evaluate_candidate(candidate, traumasurv.load_model("india"))
    with pytest.raises(InputError, check=has_code("too_few_to_cross_validate")):
        fit.adapt_model("india", patients, predictors="lactate")


def test_small_adaptation_keeps_its_metrics_in_the_model_file(tmp_path):
    model = traumasurv.adapt("india", traumasurv.simulate(90, seed=1))
    assert model.card.deaths < 20 and model.card.performance
    traumasurv.save_model(model, tmp_path / "ours.pkl")
    assert traumasurv.load_model(tmp_path / "ours.pkl").card.performance == model.card.performance
