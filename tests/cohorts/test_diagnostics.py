"""Diagnostic records, and the summary, problems and notes that are formatted from them."""

import numpy as np
import pandas as pd
from numpy.testing import assert_equal

from traumasurv.cohorts.diagnostics import Diagnostic, Diagnostics
from traumasurv.cohorts.messages import WITHHELD
from traumasurv.model.store import load_model

INJURIES = "id,ais_code\nc,Szabo\na,140602.3\na,Quill\nb,450202.2\na,Okonkwo\n"


def test_each_invalid_code_is_recorded_with_its_row(read_csv, find_diagnostic):
    cohort = read_csv("id,age\na,30\nb,40\nc,50\n", injuries=INJURIES)
    record = find_diagnostic(cohort, "invalid_ais_code")
    assert list(zip(record.rows, record.cells, strict=True)) == [(2, "Quill"), (2, "Okonkwo"), (4, "Szabo")]
    first, second, third = cohort.metadata["note"]
    assert "'Quill'" in first and "'Okonkwo'" in first and not second and "'Szabo'" in third
    assert "'Okonkwo'" in cohort.problems[0] and "Szabo" not in cohort.problems[0]
    assert cohort.diagnostics.select_row(4).format_row_notes(np.array([4]))[0] == third
    assert not cohort.diagnostics.select_row(3)


def test_withheld_diagnostics_hold_no_cell(read_csv):
    text = "id,age,arrival date,by\na,Quill,2024-01-01,Peña\nb,40,Szabo,\nc,50,2024-01-02,\n"
    cohort = read_csv(text, injuries=INJURIES, encoding="cp1252")

    def format_all(diagnostics):
        notes = diagnostics.format_row_notes(cohort.row_numbers)
        return " ".join([*diagnostics.summary, *diagnostics.problems, *notes])

    expected = format_all(cohort.diagnostics)
    for cell in ("Quill", "Szabo", "Okonkwo", "Peña"):
        assert repr(cell) in expected and cell not in repr(cohort.diagnostics.withhold_cells())
        expected = expected.replace(repr(cell), WITHHELD)
    assert format_all(cohort.diagnostics.withhold_cells()) == expected


def test_rows_past_the_numbered_errors_share_their_notes():
    rows, cells = np.arange(2, 3002), np.array(["x", "{y}"] * 1500, object)
    notes = Diagnostics([Diagnostic("invalid_date", "seen", rows=rows, cells=cells)]).format_row_notes(rows)
    assert len(notes.categories) == 1002 and "1001" in notes[999]
    assert all(repr(cell) in note for cell, note in zip(cells, notes, strict=True))


def test_scored_grades_and_gcs_parts_are_numbers():
    frame = pd.DataFrame(
        {"age": [30, 0.5, 50], "head": [4, 0, None], "gcs_motor": ["NT", "5", ""], "iss": 25}, index=[7, 3, 5]
    )
    scored = load_model("india").score(frame)
    assert (scored["head"] >= 3).tolist() == [True, False, False]
    assert (scored["gcs_motor"] < 6).tolist() == [False, True, False]
    assert scored["gcs_motor_not_testable"].tolist() == [True, False, False]
    assert_equal(
        scored[["age", "gcs_motor", "face"]].to_numpy().T, [[30, 0.5, 50], [np.nan, 5, np.nan], [np.nan] * 3]
    )


def test_untestable_gcs_part_survives_rescoring():
    frame = pd.DataFrame({"age": [30, 40], "gcs_verbal": ["NT", ""], "outcome": ["dead", "alive"]})
    model = load_model("india")
    scored = model.score(frame)
    rescored = model.score(scored)
    assert rescored["gcs_verbal_not_testable"].tolist() == [True, False]
    assert rescored["survival"].tolist() == scored["survival"].tolist()
