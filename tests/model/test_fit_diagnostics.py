"""A fitted model is calibrated on its training cohort, or its card reports why not."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from traumasurv.clinical.screening import GCS_PARTS, REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort
from traumasurv.reports.card import build_card_report

COHORT = simulate(3000, seed=41)
DIED = COHORT.survived == 0
QUICK_SETTINGS = TrainingSettings(trees=20, chains=2, burn_in=80, samples=64, thin=2)
INPUT_GROUPS = [("age",), ("gender",), ("injury_type",), ("sbp",), ("rr",), ("head",), GCS_PARTS, REGIONS]


def mask_inputs(input_names, fraction, odds_ratio):
    """Return the cohort with `input_names` recorded for only `fraction` of patients, and their row mask.

    A death is `odds_ratio` times as likely to be sampled for recording as a survivor.
    """
    keys = np.random.default_rng(0).exponential(size=len(COHORT)) / np.where(DIED, odds_ratio, 1)
    recorded = keys <= np.quantile(keys, fraction)
    masked = {name: np.where(recorded, COHORT.patients[name], np.nan) for name in input_names}
    return replace(COHORT, patients=COHORT.patients.replace(masked)), recorded


def fit_and_check(fit, input_names, fraction, odds_ratio):
    cohort, recorded = mask_inputs(input_names, fraction, odds_ratio)
    model = fit(cohort)
    risk = 1 - model.predict(cohort.patients).survival
    assert risk.sum() <= 1.15 * DIED.sum()
    if set(input_names) <= set(model.card.ignored_tests):
        assert any(model.inputs[input_names[0]].label in warning for warning in model.card.doubts)
        assert risk.sum() == pytest.approx(DIED.sum(), rel=0.1)
    else:
        assert risk[recorded].sum() == pytest.approx(DIED[recorded].sum(), rel=0.1)
    return model


given_missingness = given(
    input_names=st.sampled_from(INPUT_GROUPS),
    fraction=st.integers(1, 99).map(lambda percent: percent / 100),
    odds_ratio=st.sampled_from([1, 1 / 10, 1 / 2, 2, 10]),
)


@settings(max_examples=12)
@given_missingness
@example(input_names=("rr",), fraction=80 / 3000, odds_ratio=8)
@example(input_names=REGIONS, fraction=0.6, odds_ratio=10)
def test_training_stays_calibrated_or_ignores_the_sparse_input(input_names, fraction, odds_ratio):
    fit_and_check(lambda cohort: train_on_cohort(cohort, QUICK_SETTINGS), input_names, fraction, odds_ratio)


@pytest.mark.parametrize(
    ("input_names", "fraction", "odds_ratio"), [(("rr",), 80 / 3000, 8), (("sbp",), 0.6, 1 / 3)]
)
def test_adapt_stays_calibrated_with_sparse_inputs(input_names, fraction, odds_ratio):
    fit_and_check(lambda cohort: adapt_to_cohort(load_model("us"), cohort), input_names, fraction, odds_ratio)


def test_input_missing_at_random_is_kept_without_a_calibration_warning():
    card = fit_and_check(lambda cohort: train_on_cohort(cohort, QUICK_SETTINGS), GCS_PARTS, 0.5, 1).card
    assert not card.ignored_tests
    assert not [warning for warning in card.doubts if "deaths" in warning]


def test_card_reports_informative_missingness_and_non_convergence():
    model = fit_and_check(lambda cohort: train_on_cohort(cohort, QUICK_SETTINGS), GCS_PARTS, 0.85, 1 / 4)
    text = " ".join(build_card_report(model.card, model.checksum).text().split())
    assert f"deaths in its own cohort, which had {DIED.sum()}. Deaths gather" in text
    assert "sampler has not settled" in text


def test_valid_fit_has_no_warnings(adapted_model):
    assert adapted_model.card.doubts == []
