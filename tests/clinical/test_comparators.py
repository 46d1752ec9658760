import numpy as np
import pytest

from traumasurv.clinical.comparators import COMPARATORS
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import BLUNT, BURN, NOT_TESTABLE, PENETRATING, REGIONS

HEALTHY = {"age": 30, "injury_type": BLUNT, "sbp": 130, "rr": 16, "gcs_total": 15} | dict.fromkeys(REGIONS, 0)


def compute_range(name, **changes):
    patients = Patients.from_columns(HEALTHY | changes)
    return [
        bound.item() for bound in COMPARATORS[name].compute_range(patients, compute_clinical_scores(patients))
    ]


@pytest.mark.parametrize(
    ("age", "sbp", "gcs", "points"),
    [
        (59.9, 121, 15, 24),
        (60, 121, 15, 21),
        (30, 120, 9, 16),
        (30, 60, 9, 16),
        (30, 59, 9, 12),
        (80, 0, 3, 3),
    ],
)
def test_gap_at_each_boundary(age, sbp, gcs, points):
    assert compute_range("GAP", age=age, sbp=sbp, gcs_total=gcs) == [points, points]


@pytest.mark.parametrize("missing_input", ["age", "sbp", "gcs_total"])
def test_gap_is_nan_if_an_input_is_missing(missing_input):
    assert np.isnan(compute_range("GAP", **{missing_input: np.nan})).all()


def test_untestable_gcs_component_gives_a_range():
    assert compute_range("GAP", gcs_eye=1, gcs_verbal=NOT_TESTABLE, gcs_motor=4) == [15, 19]


@pytest.mark.parametrize(
    ("changes", "points"),
    [
        ({}, 29),
        ({"injury_type": PENETRATING}, 25),
        ({"age": 60}, 24),
        ({"sbp": 120}, 27),
        ({"sbp": 60}, 27),
        ({"sbp": 59}, 24),
        ({"injury_type": PENETRATING, "age": 80, "sbp": 0, "gcs_total": 3}, 3),
        ({"injury_type": BURN}, np.nan),
        ({"injury_type": np.nan}, np.nan),
    ],
)
def test_mgap_at_each_boundary(changes, points):
    np.testing.assert_equal(compute_range("MGAP", **changes), [points, points])
