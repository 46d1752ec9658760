"""Subgroup membership and missing items, on hand-made patients at each boundary."""

import numpy as np
import pandas as pd
import pytest

from traumasurv.clinical.completeness import compute_missing_masks
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import (
    BLUNT,
    BURN,
    FEMALE,
    GCS_PARTS,
    MALE,
    NOT_TESTABLE,
    PENETRATING,
    REGIONS,
)
from traumasurv.cohorts.cohort import Cohort
from traumasurv.evaluation.audit.subgroups import AUDIT_SUBGROUPS
from traumasurv.evaluation.subgroups import build_validation_masks, find_complete_records, select_subgroups
from traumasurv.model.training.data import find_mostly_missing

BASELINE = dict.fromkeys(REGIONS, 0) | {  # a complete record that is in no subgroup
    "age": 40,
    "gender": MALE,
    "injury_type": BLUNT,
    "sbp": 120,
    "rr": 16,
    "gcs_eye": 4,
    "gcs_verbal": 5,
    "gcs_motor": 6,
}
MIN_GCS, NO_GCS_PARTS = dict.fromkeys(GCS_PARTS, 1), dict.fromkeys(GCS_PARTS, np.nan)
ALL_MISSING = dict.fromkeys(BASELINE, np.nan)
OLDER_WITH_HIP_FRACTURE = {"age": 65, "lower_extremity": 3}

VALIDATION_CASES = [  # (differences from BASELINE, expected subgroups)
    ({}, []),
    (ALL_MISSING, []),
    ({"sbp": 0}, ["Blood pressure under 70"]),
    ({"sbp": 69}, ["Blood pressure under 70"]),
    ({"sbp": 70}, ["Blood pressure 70–89"]),
    ({"sbp": 89}, ["Blood pressure 70–89"]),
    ({"sbp": 90}, []),
    (MIN_GCS, ["GCS 3"]),
    (NO_GCS_PARTS | {"gcs_total": 3}, ["GCS 3"]),
    (MIN_GCS | {"gcs_motor": 2}, []),
    (MIN_GCS | {"gcs_verbal": NOT_TESTABLE}, ["GCS part not testable"]),
    ({"age": 0}, ["Age under 15"]),
    ({"age": 14.9}, ["Age under 15"]),
    ({"age": 15}, []),
    ({"age": 64.9}, []),
    ({"age": 65}, ["Age 65 and over"]),
    ({"gender": FEMALE}, ["Women"]),
    ({"injury_type": BURN}, ["Burns"]),
    ({"injury_type": PENETRATING}, ["Penetrating"]),
    ({"head": 4, "thorax": 2, "abdomen": 2}, []),
    ({"head": 5}, ["ISS 25 and over"]),
    ({"head": 5, "thorax": np.nan}, ["ISS 25 and over"]),
    ({"head": 4, "spine": 3}, ["ISS 25 and over"]),  # 16 to 25, by the level of the spine injury
    ({"injuries": 10}, []),
    ({"injuries": 11}, ["11–15 injuries", "11–15 injuries, complete"]),
    ({"injuries": 15, "age": np.nan}, ["11–15 injuries"]),
    ({"injuries": 16}, []),
]
AUDIT_CASES = [
    ({}, []),
    (ALL_MISSING, []),
    ({"sbp": 0}, ["Shock"]),
    ({"sbp": 90}, ["Shock"]),
    ({"sbp": 91}, []),
    (MIN_GCS | {"head": 3}, ["Severe head injury"]),
    (MIN_GCS | {"head": 2}, []),
    (NO_GCS_PARTS | {"head": 3, "gcs_total": 8}, ["Severe head injury"]),
    (NO_GCS_PARTS | {"head": 3, "gcs_total": 9}, []),
    ({"head": 3, "gcs_eye": 1, "gcs_verbal": NOT_TESTABLE}, ["Severe head injury"]),
    ({"thorax": 3, "spine": 3}, ["Blunt multisystem"]),
    ({"thorax": 5, "spine": 2}, []),
    ({"thorax": 3, "spine": 3, "injury_type": PENETRATING}, ["Penetrating"]),
    ({"injury_type": BURN}, ["Burn"]),
    ({"age": 14.9}, ["Children"]),
    ({"age": 15}, []),
    (OLDER_WITH_HIP_FRACTURE | {"age": 64.9}, []),
    (OLDER_WITH_HIP_FRACTURE | {"face": 1}, ["Older patients", "Older, isolated hip or leg"]),
    (OLDER_WITH_HIP_FRACTURE | {"face": 2}, ["Older patients"]),
    (OLDER_WITH_HIP_FRACTURE | {"lower_extremity": 2}, ["Older patients"]),
    (OLDER_WITH_HIP_FRACTURE | {"lower_extremity": 4}, ["Older patients"]),
    (OLDER_WITH_HIP_FRACTURE | {"injury_type": PENETRATING}, ["Penetrating", "Older patients"]),
]


def make_patient(changes):
    """Return a cohort of one patient, who differs from `BASELINE` by `changes`, and its clinical scores."""
    values = BASELINE | changes
    metadata = pd.DataFrame({"injuries": [values.pop("injuries", np.nan)]})
    cohort = Cohort("hand-made", Patients.from_columns(values), np.ones(1), np.zeros(1, bool), metadata)
    return cohort, compute_clinical_scores(cohort.patients)


def list_matches(masks):
    return [name for name, mask in masks.items() if mask[0]]


@pytest.mark.parametrize(("changes", "expected"), VALIDATION_CASES)
def test_validation_subgroup_membership(changes, expected):
    patient = make_patient(changes)
    assert list_matches(build_validation_masks(*patient, find_complete_records(*patient))) == expected


@pytest.mark.parametrize(("changes", "expected"), AUDIT_CASES)
def test_audit_subgroup_membership(changes, expected):
    assert list_matches(select_subgroups(AUDIT_SUBGROUPS, *make_patient(changes))) == expected


def test_every_subgroup_has_a_member_among_the_cases():
    validation_labels = build_validation_masks(*make_patient({}), np.ones(1, bool))
    for labels, cases in ((validation_labels, VALIDATION_CASES), (AUDIT_SUBGROUPS, AUDIT_CASES)):
        assert set(labels) == {label for _, expected in cases for label in expected}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, []), ({"sbp": np.nan, "head": np.nan}, ["Shock"]), (ALL_MISSING, list(AUDIT_SUBGROUPS))],
)
def test_include_missing_treats_a_missing_value_as_a_match(changes, expected):
    masks = select_subgroups(AUDIT_SUBGROUPS, *make_patient(changes), include_missing=True)
    assert list_matches(masks) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"gcs_verbal": NOT_TESTABLE}, []),
        ({"gender": np.nan, "gcs_eye": np.nan, "face": np.nan}, ["gender", "GCS", "injuries"]),
        (
            ALL_MISSING | {"gcs_total": 9, "iss": 16},
            ["age", "gender", "injury type", "systolic BP", "respiratory rate"],
        ),
    ],
)
def test_item_is_missing_without_its_inputs_or_their_total(changes, expected):
    cohort, scores = make_patient(changes)
    assert list_matches(compute_missing_masks(cohort.patients, scores)) == expected


def test_essential_item_is_mostly_missing_above_half_of_the_patients():
    columns = {"age": [40, 40, np.nan, np.nan], "gcs_eye": [4, np.nan, np.nan, np.nan], "sbp": np.nan}
    assert find_mostly_missing(Patients.from_columns(BASELINE | columns)) == ["GCS"]
