"""Detection of a model's training patients from digests that identify no individual."""

from dataclasses import replace

import numpy as np
import pytest

from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.store import load_model
from traumasurv.model.training_overlap import RUN_LENGTH, compute_run_digests, find_training_rows

TRAINING_COUNT, ROW_COUNT = 603, 700


def export_rows(cohort, rows, dropped=()):
    """Return `rows` of `cohort` as a standalone cohort, without the metadata columns in `dropped`."""
    subset = cohort.take(np.asarray(rows))
    return replace(subset, parent_selection=None, metadata=subset.metadata.drop(columns=list(dropped)))


def make_card(cohort):
    return replace(
        load_model("india").card,
        fingerprints=[cohort.compute_fingerprint()],
        run_digests=compute_run_digests(cohort),
    )


@pytest.fixture(scope="module")
def registry():
    """Return a cohort with one arrival per day, so that no two quarters share a date."""
    cohort = simulate(ROW_COUNT, seed=21)
    days = np.datetime64("2024-01-01") + np.arange(ROW_COUNT)
    return replace(cohort, metadata=cohort.metadata.assign(arrival_date=days))


@pytest.fixture(scope="module")
def card(registry):
    return make_card(export_rows(registry, range(TRAINING_COUNT)))


def test_training_rows_are_detected_despite_amendments(registry, card):
    age, survived = registry.patients["age"].copy(), registry.survived.copy()
    age[[30, 31, 45, 300]] += 1
    survived[::7] = 1 - survived[::7]
    amended = replace(
        registry, patients=registry.patients.replace({"age": age, "head": 1}), survived=survived
    )
    np.testing.assert_array_equal(find_training_rows(card, amended), np.arange(ROW_COUNT) < TRAINING_COUNT)


@pytest.mark.parametrize("key_column", ["id", "arrival_date"])
def test_shuffled_file_is_detected_by_ids_or_dates(registry, card, key_column):
    order = np.random.default_rng(0).permutation(ROW_COUNT)
    shuffled = export_rows(registry, order, dropped={"arrival_date"} - {key_column})
    if key_column != "id":
        shuffled.metadata["id"] = np.arange(ROW_COUNT).astype(str)
    np.testing.assert_array_equal(find_training_rows(card, shuffled), order < TRAINING_COUNT)


def test_exported_period_and_row_selection_are_detected(registry, card):
    assert find_training_rows(card, export_rows(registry, range(200, 400))).all()
    assert not find_training_rows(card, export_rows(registry, range(TRAINING_COUNT, ROW_COUNT))).any()
    scattered = np.arange(0, ROW_COUNT, 9)
    np.testing.assert_array_equal(
        find_training_rows(card, registry.take(scattered)), scattered < TRAINING_COUNT
    )


def test_held_out_patients_are_never_detected_as_training_rows(registry):
    held_out = np.random.default_rng(1).random(ROW_COUNT) < 0.05
    detected = find_training_rows(make_card(registry.take(~held_out)), registry)
    assert not detected[held_out].any()
    assert detected[~held_out].mean() > 0.5


def test_unrelated_patients_are_not_detected_in_files_with_few_columns():
    def make_sparse(seed, *names):
        cohort = simulate(5000, seed)
        return replace(
            cohort, patients=Patients.from_columns({name: cohort.patients[name] for name in names})
        )

    for names in (["age", "gender"], ["gender", *REGIONS]):
        assert not find_training_rows(make_card(make_sparse(1, *names)), make_sparse(2, *names)).any()


def test_fewer_than_ten_training_patients_are_not_detectable(registry, card):
    unseen_rows = [ROW_COUNT - 1]
    assert find_training_rows(card, export_rows(registry, range(RUN_LENGTH))).all()
    assert not find_training_rows(card, export_rows(registry, [*range(RUN_LENGTH - 1), *unseen_rows])).any()
    assert not find_training_rows(card, export_rows(registry, [0] * RUN_LENGTH)).any()


def test_run_digest_algorithm_is_stable():
    cohort = replace(
        simulate(RUN_LENGTH), patients=Patients.from_columns({"age": np.arange(RUN_LENGTH), "sbp": 120})
    )
    assert compute_run_digests(cohort)[0] == {"4f043f6bd9f8e9ba": 0}
