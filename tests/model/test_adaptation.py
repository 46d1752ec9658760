"""Adaptation to new injury types, and repeated adaptation as a registry grows."""

from pathlib import Path

import numpy as np
import pytest

from traumasurv.clinical.screening import BLUNT, BURN, PENETRATING
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError
from traumasurv.evaluation.folds import cross_predict
from traumasurv.model.store import load_model, save_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import train_on_cohort
from traumasurv.model.training_overlap import find_training_rows

REGISTRY = simulate(1500, seed=51)


def slice_registry(start, stop):
    return REGISTRY.take(np.arange(start, stop))


@pytest.fixture(scope="module")
def us():
    return load_model("us")


@pytest.fixture(scope="module")
def partial_model(us):
    return adapt_to_cohort(us, slice_registry(0, 600))


@pytest.fixture(scope="module")
def full_model(us):
    return adapt_to_cohort(us, REGISTRY)


def test_new_injury_types_are_learned_with_wider_intervals(full_model):
    holdout = simulate(6000, seed=52)
    prediction, truth = full_model.predict(holdout.patients), holdout.metadata["true_survival"].to_numpy()
    covered = (prediction.lower <= truth) & (truth <= prediction.upper)
    width = np.log((1 - prediction.lower) / (1 - prediction.upper))
    for injury_type in (PENETRATING, BURN):
        mask = holdout.patients["injury_type"] == injury_type
        assert np.sum(1 - prediction.survival[mask]) == pytest.approx(np.sum(1 - truth[mask]), rel=0.4)
        assert covered[mask].mean() > 0.85
    by_type = [
        np.median(width[holdout.patients["injury_type"] == injury_type])
        for injury_type in (PENETRATING, BLUNT)
    ]
    assert by_type[0] > by_type[1]
    burn_count = np.sum(REGISTRY.patients["injury_type"] == BURN)
    assert any("burn" in limit and f" {burn_count} " in limit for limit in full_model.card.limits)


def test_injury_type_with_under_ten_patients_stays_unsupported(us):
    cohort = slice_registry(0, 400)
    burns = cohort.patients["injury_type"] == BURN
    model = adapt_to_cohort(us, cohort.take(~burns | (np.cumsum(burns) < 10)))
    assert model.card.injury_types == ["blunt", "penetrating"]
    assert model.card.patients == np.sum(~burns)


def test_readapting_on_an_extended_file_equals_adapting_once(partial_model, full_model, tmp_path):
    save_model(partial_model, tmp_path / "first.pkl")
    readapted = adapt_to_cohort(load_model(tmp_path / "first.pkl"), REGISTRY)
    np.testing.assert_array_equal(readapted.ensemble.value, full_model.ensemble.value)
    np.testing.assert_array_equal(readapted.coverage_counts, full_model.coverage_counts)
    note, *limits = readapted.card.limits
    assert limits == full_model.card.limits
    assert partial_model.card.name in note
    assert " 600 " in note


def test_cross_validation_of_a_readapted_model_does_not_leak(us, partial_model):
    readapted, once = (
        cross_predict(
            slice_registry(0, 600), lambda subset, _, base=base: adapt_to_cohort(base, subset), 2
        ).survival
        for base in (partial_model, us)
    )
    np.testing.assert_array_equal(readapted, once)


def test_partly_overlapping_file_adds_only_its_new_patients(partial_model):
    model = adapt_to_cohort(partial_model, slice_registry(500, 900))
    assert model.card.patients == 300
    assert model.ensemble.tree_count > partial_model.ensemble.tree_count


def test_adaptation_and_testing_exclude_training_patients(quick_settings, has_code):
    model = train_on_cohort(slice_registry(0, 1000), quick_settings)
    survival = cross_predict(REGISTRY, lambda subset, _: adapt_to_cohort(model, subset), 2).survival
    np.testing.assert_array_equal(np.isnan(survival), np.arange(1500) < 1000)
    with pytest.raises(InputError, match=r"\b1,000\b.*\b20\b", check=has_code("too_few_new_patients")):
        adapt_to_cohort(model, slice_registry(0, 1020))


def test_training_rows_are_found_in_the_next_quarterly_export(us):
    cases = Path(__file__).parents[1] / "cases"
    model = adapt_to_cohort(us, read_cohort(cases / "export-first.xlsx"))
    extended = read_cohort(cases / "export-next-quarter.xlsx")
    old = (extended.metadata["arrival_date"] < "2026-10-01").to_numpy()
    covered = extended.usable & model.supports_injury_type(extended.patients)
    assert "penetrating" in model.card.injury_types
    np.testing.assert_array_equal(find_training_rows(model.card, extended), old & covered)
