from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

from traumasurv.clinical.scores import compute_clinical_scores, compute_iss_range
from traumasurv.clinical.screening import LUMBAR, REGIONS
from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError

nan = np.nan
CASES = Path(__file__).parents[1] / "cases"
TWO_PATIENTS = "id,age\na,30\nb,40\n"


def test_table_without_valid_codes_is_rejected_with_counts(read_csv, has_code):
    with pytest.raises(InputError, match=" 2 ", check=has_code("no_valid_injury_codes")):
        read_csv(TWO_PATIENTS, injuries="id,ais_code\na,S06.5\nb,S72.0\n")


def test_invalid_code_among_valid_codes_is_reported(read_csv, find_diagnostic):
    cohort = read_csv(TWO_PATIENTS, injuries="id,ais_code\na,140602.3\na,S06.5\nb,450202.2\n")
    assert list(find_diagnostic(cohort, "invalid_ais_code").cells) == ["S06.5"]
    assert "'S06.5'" in cohort.metadata["note"][0]
    assert cohort.rejected.tolist() == [True, False]


def test_an_intubated_patient_never_scores_gcs_15(read_csv):
    scores = compute_clinical_scores(read_csv("gcs_eye,gcs_verbal,gcs_motor,gcs_total\n1,1T,1,15\n").patients)
    assert (scores.gcs_low, scores.gcs_high) == (3, 7)


def test_ais_6_gives_iss_75(read_csv):
    assert compute_clinical_scores(read_csv("head,thorax,abdomen\n0,6,1\n").patients).iss_high == [75]
    assert read_csv('age,ais_codes\n30,"441016.6, 540099.1"\n').patients["iss"] == [75]


@pytest.mark.parametrize("text", ['age,head\n30,"3,9"\n', "age,AIS1,AIS2\n30,140602.3,115099.9\n"])
def test_ais_9_is_never_the_worst_injury(read_csv, text, find_diagnostic):
    cohort = read_csv(text)
    assert cohort.patients["head"] == [3]
    assert find_diagnostic(cohort, "ungraded_injury").rows.tolist() == [2]


def test_region_graded_only_9_is_missing(read_csv):
    for text in ("head,thorax,face\n9,2,\n", "age,ais_codes\n30,115099.9 450202.2\n"):
        assert_equal(read_csv(text).patients.get_rows(["head", "thorax", "face"]).T, [[nan, 2, 0]])


def test_an_empty_region_is_uninjured_only_where_the_file_never_writes_0(read_csv, find_diagnostic):
    implicit, explicit = (
        read_csv("age,head,thorax\n30,3,\n40,,\n"),
        read_csv("age,head,thorax\n30,3,\n40,0,2\n"),
    )
    assert_equal(implicit.patients["thorax"], [0, nan])
    assert find_diagnostic(implicit, "empty_region_uninjured").values == {"count": 1}
    assert_equal(explicit.patients["thorax"], [nan, 2])


def test_six_iss_regions_are_not_read_as_nine_regions(read_csv):
    patients = read_csv("Head,Face,Chest,Abdomen,Extremities,External\n4,0,3,2,1,1\n").patients
    assert np.isnan(patients.get_rows(["head", "thorax", "abdomen"])).all()
    assert compute_clinical_scores(patients).iss_high == [29]


def test_codes_give_regions_spine_level_exact_iss_and_count(read_csv, find_diagnostic):
    codes = "650630.3", "650216.2", "544222.2", "810202.1"  # lumbar, cervical, spleen, skin of the leg
    cohort = read_csv(
        TWO_PATIENTS, injuries="id,ais_code\n" + "".join(f"a,{code}\n" for code in codes) + "z,140602.3\n"
    )
    first = cohort.patients.get_patient(0)
    assert {r: first[r] for r in REGIONS if first[r]} == {"spine": 3, "abdomen": 2, "lower_extremity": 1}
    assert (first["spine_level"], first["iss"], cohort.metadata["injuries"][0]) == (LUMBAR, 9 + 4 + 1, 4)
    assert cohort.patients.get_patient(1) == {"age": 40}
    unmatched = find_diagnostic(cohort, "unmatched_injuries")
    assert (unmatched.file, unmatched.values) == ("injuries.csv", {"count": 1, "first_row": 6})
    assert find_diagnostic(cohort, "no_ais_code").rows.tolist() == [3]
    assert len(cohort.problems) == 2 and cohort.problems[0].startswith("injuries.csv")


def test_injuries_are_not_given_to_rows_that_share_an_id(read_csv):
    cohort = read_csv(TWO_PATIENTS + "a,50\n", injuries="id,ais_code\na,140602.3\nb,450202.2\n")
    assert cohort.rejected.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("patients", "injuries", "code"),
    [
        (TWO_PATIENTS, "id,ais_code\nx,140602.3\n", "no_matching_injuries"),
        (TWO_PATIENTS, "id,what\na,140602.3\n", "injury_columns_absent"),
        ("age,sbp\n30,120\n", "id,ais_code\n1,140602.3\n", "id_column_absent"),
    ],
)
def test_unjoinable_injury_table_is_rejected(read_csv, patients, injuries, code, has_code):
    with pytest.raises(InputError, check=has_code(code)):
        read_csv(patients, injuries=injuries)


@pytest.mark.parametrize(
    ("name", "iss_low", "iss_high"),
    [
        ("ais-chapter-0.csv", [4, 25, 18, 10], [4, 25, 18, 10]),
        ("ais-superficial-penetrating.csv", [10, 1, 26], [10, 1, 26]),
        ("ais-code-forms.csv", [25, 9, 9, 4], [25, 9, 9, nan]),
    ],
)
def test_iss_from_unusual_ais_codes(name, iss_low, iss_high):
    cohort = read_cohort(CASES / name)
    assert not cohort.rejected.any()
    assert_equal(compute_iss_range(cohort.patients), (iss_low, iss_high))


@pytest.mark.parametrize("code", ["14060.3", "140602", "140602.35", "1406020", "000000.1"])
def test_malformed_ais_code_is_rejected(read_csv, code):
    assert read_csv(f"age,ais_codes\n30,{code}\n40,450202.2\n").rejected.tolist() == [True, False]


def test_niss_uses_the_three_highest_grades_in_any_region(read_csv):
    cohort = read_csv(
        "age,ais_codes\n1,140656.5 140652.4 140651.3 450202.2\n2,450202.2\n3,450202.2 415099.9\n"
    )
    assert_equal(cohort.patients["niss"], [25 + 16 + 9, 4, nan])


def test_injury_table_may_have_a_separate_severity_column(read_csv):
    cohort = read_csv(
        TWO_PATIENTS, injuries="id,predot,severity\na,140602,3\na,20006,5\nb,450202.0,2.0\nb,-2,-2\n"
    )
    assert cohort.patients["iss"].tolist() == [25, 4]
    assert cohort.metadata["injuries"].tolist() == [2, 1]
    redundant = read_csv(TWO_PATIENTS, injuries="id,ais_code,predot,severity\na,140602.3,140602,3\n")
    assert (redundant.metadata["injuries"][0], redundant.rejected[0]) == (1, False)
