import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from traumasurv.clinical.consistency import find_implausible_values
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, NOT_TESTABLE, REGIONS, SCREENING_NAMES
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import load_demo_cohort, simulate, true_survival
from traumasurv.cohorts.writing import build_export_frame, write_table


@pytest.fixture(scope="module")
def cohort():
    return simulate(20_000, seed=3)


def test_patients_are_complete_varied_and_correlated(cohort):
    patients = cohort.patients
    assert not np.isnan(patients.get_rows(SCREENING_NAMES)).any()
    assert set(patients["injury_type"]) == {0, 1, 2}
    for group in (patients["age"] < 15, patients["age"] >= 65, patients["gcs_verbal"] == NOT_TESTABLE):
        assert 0.02 < group.mean() < 0.25
    assert np.corrcoef(patients["head"], patients["gcs_motor"])[0, 1] < -0.4
    assert np.corrcoef(patients["abdomen"], patients["sbp"])[0, 1] < -0.15


def test_outcomes_follow_the_true_risk(cohort):
    truth = cohort.metadata["true_survival"].to_numpy()
    assert 0.15 < 1 - cohort.survived.mean() < 0.17
    for band in np.array_split(np.argsort(truth), 10):
        sd = np.sqrt((truth[band] * (1 - truth[band])).sum())
        assert abs((cohort.survived[band] - truth[band]).sum()) < 3.5 * sd


@pytest.mark.parametrize("name", [*REGIONS, *GCS_PARTS, "age", "sbp"])
def test_a_worse_value_never_raises_true_survival(cohort, name):
    patients, field = cohort.patients.take(slice(500)), FIELDS[name]
    values = range(18 if name == "age" else field.low, field.high + 1, 1 + field.high // 30)
    steps = np.diff([true_survival(patients.replace({name: value})) for value in values], axis=0)
    assert ((steps if name in (*GCS_PARTS, "sbp") else -steps) >= 0).all()


def test_seed_determines_the_cohort():
    assert (
        simulate(50, 1).compute_fingerprint()
        == simulate(50, 1).compute_fingerprint()
        != simulate(50, 2).compute_fingerprint()
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_simulated_file_round_trips_as_synthetic(tmp_path, suffix):
    original = simulate(300)
    write_table(build_export_frame(original), tmp_path / f"made.{suffix}")
    reloaded = read_cohort(tmp_path / f"made.{suffix}")
    assert reloaded.is_synthetic and not reloaded.problems
    assert_equal(reloaded.patients.values, original.patients.values)
    assert reloaded.compute_fingerprint() == original.compute_fingerprint()
    assert_allclose(reloaded.metadata["true_survival"], original.metadata["true_survival"], atol=1e-7)
    for name in ("id", "arrival_date", "days", "injuries"):
        assert reloaded.metadata[name].tolist() == original.metadata[name].tolist()


def test_demo_cohort_matches_the_simulator():
    bundled = load_demo_cohort()
    assert bundled.is_synthetic and "Synthetic" in bundled.name
    assert_allclose(bundled.metadata["true_survival"], true_survival(bundled.patients), atol=1e-6)


def test_simulated_patients_have_no_implausible_values():
    assert not any(row_mask.any() for row_mask, _ in find_implausible_values(simulate(20_000).patients))
    assert not load_demo_cohort().problems
