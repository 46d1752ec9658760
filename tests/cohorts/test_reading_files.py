from datetime import datetime

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_equal

from traumasurv.clinical.screening import NOT_TESTABLE
from traumasurv.cohorts.io import reader
from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError

nan = np.nan


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ";\t|")
def test_irregular_export_is_parsed_in_any_encoding_and_separator(read_csv, separator, encoding):
    text = (
        "Registry export, spring\r\n\r\n"
        "Surgeon;Patient ID;AGE (years);Sex;Systolic BP;Died;\r\n"
        "Müller;007;0,5;F;80,0;Yes;\r\n;;;;;;\r\n"
        "Peña;008;>89;m;N/A;no;\r\n"
    )
    cohort = read_csv(text.replace(";", separator), encoding=encoding)
    assert cohort.metadata["id"].tolist() == ["007", "008"]
    assert_equal(cohort.patients.get_rows(["age", "gender", "sbp"]), [[0.5, 90], [0, 1], [80, nan]])
    assert cohort.survived.tolist() == [0, 1]
    assert cohort.unmapped_columns.to_dict("list") == {"Surgeon": ["Müller", "Peña"]}
    assert not cohort.problems


def test_a_workbook_is_read_from_the_worksheet_that_holds_patients(tmp_path, find_diagnostic):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Patients")
    for row in (["Title"], [], [None, "ID", "Age", "Survived", "Arrival date", "AIS codes"]):
        sheet.append(row)
    sheet.append([None, "007", 45, True, datetime(2024, 2, 3, 14, 30), 140602.3])
    sheet.append([None, 8, "old", False, None, "450202.2"])
    workbook.save(tmp_path / "book.xlsx")
    cohort = read_cohort(tmp_path / "book.xlsx")
    assert cohort.metadata["id"].tolist() == ["007", "8"]
    assert_equal(cohort.patients.get_rows(["age", "head"]), [[45, nan], [3, 0]])
    assert cohort.survived.tolist() == [1, 0]
    assert str(cohort.metadata["arrival_date"][0].date()) == "2024-02-03"
    assert cohort.metadata["note"][1].startswith("Row 5, column 'Age'")
    assert find_diagnostic(cohort, "single_worksheet").cells == ["Patients"]


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("age", "6 months", 0.5),
        ("age", "4.5E+01", 45),
        ("age", "45 yrs", 45),
        ("sbp", "120/80", 120),
        ("sbp", "0", 0),
        ("rr", "unknown", nan),
        ("gcs_eye", "1c", NOT_TESTABLE),
        ("gcs_motor", "M5", 5),
        ("gender", "non-binary", nan),
        ("injury_type", "Burn.", 2),
        ("head", "2; 4", 4),
    ],
)
def test_common_value_formats_are_parsed(read_csv, column, cell, value):
    cohort = read_csv(f'iss,{column}\n25,"{cell}"\n')
    assert_equal(cohort.patients[column], [value])
    assert not cohort.problems


@pytest.mark.parametrize("cell", ["301", "-5", "12.5", "1,200", "inf", "high"])
def test_invalid_cell_rejects_only_its_row(read_csv, cell, find_diagnostic):
    cohort = read_csv(f'id,age,sbp,outcome\na,30,120,alive\n\nb,40,"{cell}",dead\nc,50,90,dead\n')
    assert cohort.usable.tolist() == [True, False, True]
    record = find_diagnostic(cohort, "invalid_value")
    assert (record.rows.tolist(), record.column, list(record.cells)) == ([4], "sbp", [cell])
    for text in (cohort.metadata["note"][1], cohort.problems[0]):
        assert all(field in text for field in ("Row 4", "'sbp'", "Systolic BP", "0-300", repr(cell)))


def test_shifted_empty_and_total_rows_are_rejected(read_csv):
    cohort = read_csv("id,age,sbp\na,30,120\nb,4,5,120\nc,,\nTotal,34,240\n")
    assert cohort.rejected.tolist() == [False, True, True, True]
    assert len(cohort.problems) == 3


def test_duplicate_ids_are_reported_and_kept(read_csv, find_diagnostic):
    cohort = read_csv("id,age\n1,30\n01,40\n1,50\n")
    assert find_diagnostic(cohort, "duplicate_id").rows.tolist() == [2, 4] and len(cohort.problems) == 1
    assert [bool(note) for note in cohort.metadata["note"]] == [True, False, True]
    assert not cohort.rejected.any()


def test_absent_columns_are_missing_and_totals_are_kept(read_csv, find_diagnostic):
    cohort = read_csv("Age,GCS,ISS,Head injury\n30,9,25,1\n")
    assert cohort.patients.get_patient(0) == {"age": 30, "gcs_total": 9, "iss": 25}
    assert "Head" in find_diagnostic(cohort, "absent_inputs").values["labels"]


def test_non_final_outcomes_are_counted_separately(read_csv):
    cohort = read_csv("age,Outcome\n1,Expired\n2,DOA\n3,Transferred\n4,still admitted\n5,\n6,Alive\n")
    assert_equal(cohort.survived, [0, nan, nan, nan, nan, 1])
    records = [record for record in cohort.diagnostics if record.code == "excluded_outcome"]
    assert [record.rows.tolist() for record in records] == [[3], [4], [5]]
    assert records[0].values == {"outcome": "Dead on arrival"}


def test_gcs_components_override_a_conflicting_total(read_csv, find_diagnostic):
    cohort = read_csv("gcs_eye,gcs_verbal,gcs_motor,gcs_total\n1,1,1,15\n4,5,6,15\n,,1,14\n,,6,14\n,,,8T\n")
    assert_equal(cohort.patients["gcs_total"], [nan, 15, nan, 14, nan])
    assert find_diagnostic(cohort, "conflicting_total").rows.tolist() == [2, 4]
    assert cohort.patients["gcs_verbal"][4] == NOT_TESTABLE


def test_chunks_of_a_long_file_are_concatenated(read_csv, monkeypatch):
    monkeypatch.setattr("traumasurv.cohorts.io.text_columns.CELLS_PER_CHUNK", 3000)
    ages = np.arange(1000) * 7 % 100
    cohort = read_csv("id,age\n" + "".join(f"{index:05},{age}\n" for index, age in enumerate(ages)))
    assert_equal(cohort.patients["age"], ages)
    assert cohort.metadata["id"].tolist() == [f"{index:05}" for index in range(1000)]


@pytest.mark.parametrize(
    ("name", "content", "code", "named"),
    [
        ("a.csv", b"", "empty_file", None),
        ("a.csv", b"age,sbp\n", "no_rows", None),
        ("a.csv", b"age,sbp\nold,90\n40,high\n", "no_readable_rows", "a.csv.*'old'"),
        ("a.csv", b"colour,size\nred,4\n", "mapping_needed", "'colour' and 'size'"),
        ("a.csv", b'age,sbp\n"4,5\n6\n', "unclosed_quote", "line 2"),
        ("a.csv", bytes(range(256)), "unknown_encoding", None),
        ("a.xlsx", b"PK\x03\x04 cut short", "corrupt_table", None),
    ],
)
def test_file_without_patients_is_rejected_with_the_cause(tmp_path, name, content, code, named, has_code):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=named, check=has_code(code)):
        read_cohort(tmp_path / name)


def test_missing_file_error_names_the_file(tmp_path, has_code):
    with pytest.raises(InputError, match="gone", check=has_code("unreadable_file")):
        read_cohort(tmp_path / "gone.csv")


def test_oversized_files_are_rejected_before_parsing(tmp_path, monkeypatch, has_code):
    monkeypatch.setattr(
        "traumasurv.cohorts.io.delimited._detect_dialect_and_parse", lambda *_: pytest.fail("parsed")
    )
    path = tmp_path / "large.csv"
    path.write_bytes(b"age\n" + b"1\n" * 5_000_100)
    with pytest.raises(InputError, match="5,000,000", check=has_code("too_many_rows")):
        read_cohort(path)
    monkeypatch.setattr(reader, "MAX_COHORT_FILE_BYTES", 10_000_000)
    with pytest.raises(InputError, check=has_code("file_too_large")):
        read_cohort(path)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_truncated_row_is_not_read_as_uninjured(read_csv, newline, find_diagnostic):
    lines = ["Title", "id,age,head,thorax,abdomen,", '"a,\nb",40,3,,', "", "c,50,,2,4", "d,60,2"]
    cohort = read_csv(newline.join(lines))
    assert cohort.rejected.tolist() == [False, False, True]
    assert cohort.patients["abdomen"][:2].tolist() == [0, 4]
    assert find_diagnostic(cohort, "truncated_row").rows.tolist() == [6] and len(cohort.problems) == 1


def test_row_truncated_in_unmapped_columns_is_kept_with_a_note(read_csv, find_diagnostic):
    cohort = read_csv("id,age,head,remark\na,40,3,seen\nb,50,2\nc,60,2,\n")
    assert not cohort.rejected.any()
    assert find_diagnostic(cohort, "short_row").rows.tolist() == [3]


def test_truncated_injury_row_rejects_its_patient(read_csv):
    cohort = read_csv("id,age\na,40\nb,50\n", injuries="id,ais_code,side\na,140602.3,\nb,140602.3")
    assert cohort.rejected.tolist() == [False, True]
