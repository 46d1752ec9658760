from dataclasses import replace

import numpy as np
import pytest

from bayestrees import parallel
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort


@pytest.mark.parametrize("method", ["sum", "single-tree"])
def test_seeded_training_is_independent_of_thread_count(incomplete_cohort, monkeypatch, method):
    cohort = incomplete_cohort.take(np.arange(1000))
    settings = TrainingSettings(method, chains=3, burn_in=40, samples=40, thin=4)
    checksums = []
    for count, seed in ((1, 0), (3, 0), (3, 1)):
        monkeypatch.setattr(parallel, "get_cpu_count", lambda count=count: count)
        checksums.append(train_on_cohort(cohort, replace(settings, seed=seed)).ensemble.value.tobytes())
    assert checksums[0] == checksums[1] != checksums[2]


def test_the_card_counts_every_row_with_an_outcome(trained_model, incomplete_cohort):
    card = trained_model.card
    assert (card.patients, card.deaths) == (len(incomplete_cohort), np.sum(incomplete_cohort.survived == 0))
    assert card.fingerprints == [
        incomplete_cohort.take(np.arange(len(incomplete_cohort))[::-1]).compute_fingerprint()
    ]
    assert card.synthetic
    assert 1 <= card.convergence["median R-hat of predictions"] < 1.5


def test_predictions_are_close_to_the_true_risk(trained_model):
    holdout = simulate(3000, seed=1)
    assert (
        abs(trained_model.predict(holdout.patients).survival - holdout.metadata["true_survival"]).mean()
        < 0.03
    )


def test_raising_from_progress_cancels(incomplete_cohort):
    def cancel(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_on_cohort(incomplete_cohort, TrainingSettings(burn_in=5000), progress=cancel)


def test_too_few_patients_error_suggests_a_remedy(has_code):
    cohort = simulate(200)
    with pytest.raises(InputError, check=has_code("too_few_patients_to_train")):
        train_on_cohort(cohort)
    with pytest.raises(InputError, match=r"\b0 died", check=has_code("too_few_patients")):
        adapt_to_cohort(load_model("india"), cohort.take(cohort.survived == 1))


@pytest.mark.parametrize(
    "settings",
    [{"strategy": "published"}, {"samples": 5, "thin": 9}, {"samples": 10**6, "thin": 1}, {"trees": 0}],
)
def test_invalid_settings_are_rejected(incomplete_cohort, settings):
    with pytest.raises(InputError):
        train_on_cohort(incomplete_cohort, TrainingSettings(**settings))


def test_adapting_moves_a_model_to_the_new_hospital(adapted_model):
    india, holdout = load_model("india"), simulate(3000, seed=2)
    truth = holdout.metadata["true_survival"].to_numpy()
    before, after = (model.predict(holdout.patients).survival for model in (india, adapted_model))
    assert abs(after - truth).mean() < 0.8 * abs(before - truth).mean()
    assert after.mean() == pytest.approx(truth.mean(), abs=0.03)
    assert adapted_model.card.fingerprints[:-1] == india.card.fingerprints


def test_fewer_patients_give_wider_adapted_intervals(trained_model):
    def compute_width(count):
        prediction = adapt_to_cohort(trained_model, simulate(count, seed=13)).predict(simulate(300).patients)
        return np.mean(prediction.upper - prediction.lower)

    assert compute_width(100) > 1.15 * compute_width(2000)


def test_sampled_patients_resemble_the_cohort(trained_model):
    sampled, real = trained_model.sample_patients(4000), simulate(4000).patients
    for name in ("age", "sbp", "head", "gcs_motor"):
        assert sampled[name].mean() == pytest.approx(real[name].mean(), rel=0.08)
    assert len(trained_model.predict(Patients.from_columns({"age": []})).survival) == 0


def test_importance_follows_the_effect(trained_model):
    importance = trained_model.compute_importance()
    assert sum(importance.values()) == pytest.approx(1)
    assert min(importance["head"], importance["age"]) > 3 * max(importance["gender"], importance["face"])
