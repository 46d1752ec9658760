from pathlib import Path

import openpyxl
import pytest
from numpy.testing import assert_equal

from traumasurv.clinical.scores import compute_iss_range
from traumasurv.cohorts.reading import read_cohort

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize(("name", "iss"), [("one-row-per-injury.csv", 43), ("merged-injury-rows.xlsx", 54)])
def test_one_row_per_injury_is_merged(name, iss, find_diagnostic):
    cohort = read_cohort(CASES / name)
    assert cohort.survived.tolist() == [0, 1]
    assert compute_iss_range(cohort.patients)[1].tolist() == [iss, 4]
    assert cohort.metadata["injuries"].tolist() == [3, 1]
    assert find_diagnostic(cohort, "merged_rows").values == {"row_count": 3, "count": 1}


def test_redcap_repeat_rows_are_merged(read_csv):
    codes = {name: {"999": "unknown"} for name in ("systolic_blood_pressure", "respiratory_rate")}
    cohort = read_csv((CASES / "redcap-repeat-rows.csv").read_text(), codes=codes)
    assert cohort.survived.tolist() == [1, 0, 1]
    assert cohort.patients["age"].tolist() == [30, 44, 27]
    assert cohort.usable.all()


def test_non_adjacent_rows_of_a_patient_are_merged(read_csv):
    cohort = read_csv(
        "id,age,head,thorax,outcome,team,part\n"
        "a,,2,NA,dead,Red,skull\nb,40,0,1,alive,Blue,rib\na,30,4,0,,Red,brain\na,30.0,0,3,Dead,,lung\n"
    )
    assert_equal(cohort.patients.get_rows(["age", "head", "thorax"]).T, [[30, 4, 3], [40, 0, 1]])
    assert cohort.survived.tolist() == [0, 1]
    assert cohort.unmapped_columns.to_dict("list") == {
        "team": ["Red", "Blue"],
        "part": ["skull; brain; lung", "rib"],
    }


def test_a_row_of_codes_without_an_id_continues_the_one_above(read_csv):
    cohort = read_csv("id,age,ais_code\na,30,450202.2\n,,140656.5\n,50,450202.2\n")
    assert cohort.patients["head"].tolist() == [5, 0]


def test_merged_rows_are_one_patient_without_an_id(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["age", "sbp", "ais_code"], [30, 120, 450202.2], [None, None, 140656.5], [30, 120, 450202.2]):
        workbook.active.append(row)
    for cells in ("A2:A3", "B2:B3"):
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "a.xlsx")
    assert read_cohort(tmp_path / "a.xlsx").patients["head"].tolist() == [5, 0]


def test_duplicate_row_counts_once(read_csv):
    assert read_csv("id,age,outcome\na,30,dead\nb,40,alive\na,30,dead\n").survived.tolist() == [0, 1]


def test_two_admissions_of_one_patient_keep_separate_injuries(read_csv):
    cohort = read_csv(
        "id,age,arrival_date,ais_code\n"
        "a,30,2024-01-05,450202.2\na,,,140602.3\na,30,2024-06-20,450203.3\na,30,2024-06-20,140656.5\n"
    )
    assert cohort.patients.get_rows(["head", "thorax"]).T.tolist() == [[3, 2], [5, 3]]
    assert cohort.usable.tolist() == [False, False] and not cohort.rejected.any()


def test_conflicting_rows_of_one_admission_are_not_usable(read_csv, find_diagnostic):
    cohort = read_csv("id,age,sbp,outcome\na,30,120,dead\na,30,60,dead\nb,40,110,alive\n")
    assert cohort.usable.tolist() == [False, False, True]
    assert find_diagnostic(cohort, "conflicting_rows").column == "sbp"
    assert "'sbp'" in cohort.metadata["note"][0]


def test_rows_with_a_missing_id_are_never_merged(read_csv):
    assert len(read_csv("id,age\n,30\n,30\nunknown,30\nunknown,30\n")) == 4


def test_duplicate_row_without_an_id_is_reported(read_csv, find_diagnostic):
    row = "30," + ",".join("abcdefghi") + "\n"
    cohort = read_csv("age," + ",".join(f"x{index}" for index in range(9)) + f"\n{row}4{row[1:]}{row}")
    assert find_diagnostic(cohort, "duplicate_row").rows.tolist() == [4]


def test_id_shared_by_many_patients_merges_no_rows(read_csv, find_diagnostic):
    cohort = read_csv("id,age\n" + "".join(f"1,{20 + index % 15}\n" for index in range(30)))
    assert (len(cohort), len(cohort.problems)) == (30, 1)
    assert find_diagnostic(cohort, "duplicate_id").rows.tolist() == list(range(2, 32))
