"""One patient's typed injury codes give the same grades and ISS as those codes in a file."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from traumasurv.clinical.parsing import parse_patient
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_iss_range
from traumasurv.clinical.screening import FIELDS, REGIONS


def parse_codes(codes, *, no_other_injuries=True, **values):
    patient = parse_patient({"age": 40, **values}, FIELDS, no_other_injuries, codes)
    return Patients.from_columns({name: np.array([value]) for name, value in patient.items()})


@pytest.mark.parametrize(
    "codes", ["100999.9", "100999.9 450203.3", "100999.9 140602.3", "616099.9", "410202.1 450203.3", "T07"]
)
def test_no_other_injuries_gives_the_grades_and_iss_of_a_file(read_csv, codes):
    header = "ais_codes" if codes[0].isdigit() else "icd_codes"
    expected, patients = read_csv(f"age,{header}\n40,{codes}\n").patients, parse_codes(codes)
    assert_equal(patients.get_rows(REGIONS), expected.get_rows(REGIONS))
    assert_equal(compute_iss_range(patients), compute_iss_range(expected))


@pytest.mark.parametrize(
    ("codes", "values", "expected_grade"),
    [
        ("100999.9", {}, np.nan),
        ("100999.9", {"head": 0}, np.nan),
        ("100999.9", {"head": 2}, 2),
        ("100999.9 S72.3", {}, np.nan),
        ("100999.9 S06.5", {}, 3),
        ("T07", {"thorax": 2}, 0),
        ("I10", {}, 0),
    ],
)
def test_an_ungraded_region_is_unknown_unless_another_source_grades_it(codes, values, expected_grade):
    patients = parse_codes(codes, **values)
    assert_equal((patients["head"][0], patients["face"][0]), (expected_grade, 0))


@pytest.mark.parametrize(
    ("codes", "expected_iss"),
    [
        ("416006.3 450203.3", 18),
        ("516004.2 541820.2", 8),
        ("816016.3 853221.3", 18),
        ("216006.3 250800.2", 13),
        ("116002.3 140602.3", 9),
        ("216008.4 250800.2", 16),
        ("416008.3 450203.3", 9),
    ],
)
def test_penetrating_injuries_count_as_external_in_iss(read_csv, codes, expected_iss):
    for patients in (read_csv(f"age,ais_codes\n40,{codes}\n").patients, parse_codes(codes)):
        assert_equal(compute_iss_range(patients), ([expected_iss], [expected_iss]))


@pytest.mark.parametrize(
    ("arguments", "expected_iss"),
    [({"iss": 22}, 22), ({"head": 4}, np.nan), ({"no_other_injuries": False}, np.nan)],
)
def test_coded_iss_requires_complete_codes_and_no_recorded_iss(arguments, expected_iss):
    assert_equal(parse_codes("416006.3 450203.3", **arguments)["iss"], [expected_iss])
