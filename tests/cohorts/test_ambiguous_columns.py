"""Synthetic files with misleading columns, and valid files with unusual values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from traumasurv.cohorts.mapping import MappingNeededError

NAN = np.nan


@pytest.fixture
def read_rows(tmp_path, read_with_defaults):
    """Return a function that reads CSV lines and returns the cohort and the headers that raised questions."""

    def read_lines(*rows):
        (tmp_path / "export.csv").write_text("\n".join(rows))
        cohort, questions = read_with_defaults(tmp_path / "export.csv")
        return cohort, {header for question in questions for header in question.headers}

    return read_lines


@pytest.mark.parametrize(
    ("rows", "expected_queried", "field", "expected"),
    [
        (["age,BP", "30,12/8", "40,9/6"], {"BP"}, "sbp", [120, 90]),
        (["age,Units", "6,Months", "35,Years"], {"Units"}, "age", [0.5, 35]),
        (["age,Unit", "6,kg", "35,kg"], set(), "age", [6, 35]),
        (["age,sbp", "6/12,90", "26/52,80"], set(), "age", [0.5, 0.5]),
        (["age,sbp", "1980,120", "2001,120"], {"age"}, "age", [NAN, NAN]),
        (["age,sbp", *["0,130"] * 3, *["40,130"] * 4], {"age"}, "age", [NAN] * 3 + [40] * 4),
        (["age,rr", *["30,88"] * 3, *["40,16"] * 4], {"rr"}, "rr", [NAN] * 3 + [16] * 4),
        (["age,RR", "30,95", "40,80", "50,90"], {"RR"}, "rr", [NAN] * 3),
        (["age,rr,Ventilated on arrival", "30,14,Yes", "30,18,No"], set(), "rr", [NAN, 18]),
        (["age,GCS", "30,E2M4V3", "30,GCS 14"], set(), "gcs_total", [9, 14]),
        (["age,GCS", "30,E2M4V3"], set(), "gcs_motor", [4]),
        (["age,GCS,SBP,RR", "30,3,4,4"], {"GCS", "SBP", "RR"}, "rts_gcs", [3]),
        (["age;RTS", "30;7,841"], set(), "rts", [7.841]),
        (["age,M,F", "30,1,", "40,,1"], set(), "gcs_motor", [NAN, NAN]),
        (["age,M/F", "30,F"], set(), "gender", [0]),
        (["age,Injury type", "30,B", "40,P"], {"Injury type"}, "injury_type", [0, 1]),
        (["age,head,face,neck", *["30,1,2,2"] * 5], {"head", "face", "neck"}, "head", [NAN] * 5),
        (["age,head,face", "30,16,1", "30,4,25"], {"head", "face"}, "head", [NAN, NAN]),
    ],
)
def test_ambiguous_column_is_parsed_correctly(read_rows, rows, expected_queried, field, expected):
    cohort, queried = read_rows(*rows)
    assert queried == expected_queried
    assert_allclose(cohort.patients[field], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("headers", "rows", "expected_queried"),
    [
        ("age,sbp,rr", [f"{1 + n % 5},95,28" for n in range(40)], set()),
        ("age,sbp,rr", [f"{n % 18},{90 + n % 18 * 2},{32 - n % 18}" for n in range(200)], set()),
        ("age,sbp", [f"{12 + n % 6},120" for n in range(100)], set()),
        ("age,sbp,rr", [f"{1 + n % 5},130,18" for n in range(40)], {"age"}),
        ("age,iss", [f"30,{(1, 2, 4)[n % 3]}" for n in range(40)], set()),
        ("age,iss", [f"30,{1 + n % 4}" for n in range(40)], {"iss"}),
        ("age,face,external,outcome", ["30,1,1,alive"] * 8, set()),
        ("age,face,external,outcome", ["30,1,1,dead"] * 8, {"face", "external"}),
    ],
)
def test_young_ages_and_low_grades_are_distinguished_from_category_codes(
    read_rows, headers, rows, expected_queried
):
    assert read_rows(headers, *rows)[1] == expected_queried


@pytest.mark.parametrize(
    ("rows", "survived"),
    [
        (["age,Died in OR,Died in ICU,Died on ward", "30,1,0,0", "30,0,1,0", "30,0,0,0"], [0, 0, 1]),
        (["age,ICU mortality", "30,1", "30,0"], [NAN, NAN]),
        (["age,Non-survivor", "30,1", "30,0"], [0, 1]),
        (["age,died", "30.00,1.00", "30.00,.00"], [0, 1]),
        (["age,outcome", "30,D.O.A.", "30,Home"], [NAN, 1]),
    ],
)
def test_deaths_are_found_wherever_they_are_marked(read_rows, rows, survived):
    cohort, queried = read_rows(*rows)
    assert not queried
    assert_equal(cohort.survived, survived)


def test_unmapped_column_that_could_supply_missing_values_is_reported(read_rows, find_diagnostic):
    cohort, _ = read_rows(
        "Age (years),Age (months),Time of death,outcome,sbp", ",9,,home,90", "30,,14:05,,60"
    )
    for code, header in {"unread_age_column": "Age (months)", "unread_death_column": "Time of death"}.items():
        record = find_diagnostic(cohort, code)
        assert (record.column, record.values) == (header, {"count": 1})
        assert any(header in problem for problem in cohort.problems)


@pytest.mark.parametrize(("key", "expected_queried"), [("Encounter", set()), ("Folio", {"Folio"})])
def test_injury_rows_are_merged_under_any_id_header(read_rows, key, expected_queried):
    rows = ["A1,x,30,140656.5,dead", "A1,x,30,450203.3,dead", "A2,x,50,450202.2,alive"]
    cohort, queried = read_rows(f"{key},Team,age,AIS code,outcome", *rows)
    assert queried == expected_queried
    assert_equal(cohort.patients["iss"], [34, 4])


def test_ids_in_scientific_notation_are_not_merged(read_rows):
    assert len(read_rows("MRN,age", "1.23457E+11,50", "1.23457E+11,50")[0]) == 2


def test_sex_codes_m_and_h_raise_a_question(read_csv, has_question):
    with pytest.raises(MappingNeededError, check=has_question("unknown_categories", values=("h", "m"))):
        read_csv("age,Sex\n30,M\n40,H\n50,M\n")


def test_systolic_below_diastolic_is_rejected(read_rows):
    cohort, _ = read_rows("age,BP", "30,120/80", "40,80/120", "50,135/85")
    assert cohort.rejected.tolist() == [False, True, False]


def test_eye_scores_under_a_gcs_total_header_raise_a_question(read_rows):
    assert "GCS" in read_rows("age,GCS,,", "30,4,5,6", "40,4,4,6", "50,3,4,5")[1]
    assert not read_rows("age,GCS", "30,3", "40,4", "50,3")[1]
