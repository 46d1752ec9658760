"""Files in tests/cases whose columns and cells are easy to misinterpret."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import BURN, GCS_PARTS, NOT_TESTABLE, PENETRATING
from traumasurv.cohorts.reading import read_cohort

CASES = Path(__file__).parents[1] / "cases"
nan, NT = np.nan, NOT_TESTABLE


def read_case(name):
    cohort = read_cohort(CASES / f"{name}.csv")
    assert not cohort.rejected.any()
    return cohort


def are_equal(cohort, *ids):
    first, second = (cohort.patients.get_patient(id_ - 1) for id_ in ids)
    return first == second


def test_banded_vital_signs_raise_questions_and_stay_missing(read_with_defaults):
    cohort, questions = read_with_defaults(CASES / "banded-vitals.csv")
    assert [question.headers for question in questions] == [("bp",), ("rr",)]
    assert np.isnan(cohort.patients.get_rows(["sbp", "rr"])).all()


def test_rts_codes_raise_questions_and_give_only_rts(read_with_defaults, find_diagnostic):
    cohort, questions = read_with_defaults(CASES / "rts-coded-vitals.csv")
    assert len(questions) == 3 and np.isnan(cohort.patients.get_rows(["sbp", "rr", "gcs_total"])).all()
    assert_allclose(compute_clinical_scores(cohort.patients).rts_low, [7.8408, 7.8408, 6.8174, 6.904])
    assert_equal(find_diagnostic(cohort, "rts_without_measurements").rows, cohort.row_numbers[2:])


def test_yes_no_regions_raise_one_question(read_with_defaults):
    cohort, (_,) = read_with_defaults(CASES / "regions-yes-no.csv")
    assert_equal(cohort.patients.get_rows(["iss_head_neck", "iss"]), [[nan, 0, 0], [50, 25, 9]])


def test_age_in_other_units():
    assert read_case("age-in-days").patients["age"] == [0.25]
    cohort = read_case("age-unit")
    assert_allclose(cohort.patients["age"], [0.16, 60, 1.5, 1.5])
    assert are_equal(cohort, 3, 4)


def test_gcs_qualifiers_and_assisted_breathing():
    cohort = read_case("tqp-gcs-qualifiers")
    assert are_equal(cohort, 1, 3) and not are_equal(cohort, 1, 2)
    assert_equal(
        cohort.patients.get_rows(["gcs_verbal", "rr"]), [[NT, 1, NT, NT, NT], [nan, 16, nan, nan, 16]]
    )


def test_no_signs_of_life_is_dead_on_arrival(find_diagnostic):
    cohort = read_case("tqp-no-signs-of-life")
    assert cohort.excluded.tolist() == [True, True, False] and not cohort.missing_outcome.any()
    record = find_diagnostic(cohort, "excluded_outcome")
    assert (record.values, len(record.rows)) == ({"outcome": "Dead on arrival"}, 2)


def test_utstein_codes_and_categories():
    cohort = read_case("utstein-99")
    assert are_equal(cohort, 1, 2) and are_equal(cohort, 7, 8) and cohort.patients["gcs_motor"][3] == NT
    rts = compute_clinical_scores(cohort.patients).rts_low
    assert rts[9] == rts[10] == pytest.approx(5.643)


def test_injury_type_from_a_cause_code():
    assert read_case("tqp-ecode-gunshot").patients["injury_type"].tolist() == [PENETRATING, BURN]


def test_triss_from_a_recorded_rts():
    assert_allclose(
        compute_clinical_scores(read_case("recorded-rts").patients).triss_low, [0.992, 0.637], atol=5e-4
    )


def test_gcs_is_parsed_from_text():
    patients = read_case("gcs-as-text").patients
    assert_equal(patients.get_rows([*GCS_PARTS, "gcs_total"]).T[1:], [[4, 5, 6, 15], [1, NT, 4, nan]])
    assert read_case("gcs-labels").patients.get_rows(GCS_PARTS).ravel().tolist() == [4, 5, 6]


def test_age_of_minus_99_raises_a_question(read_with_defaults):
    cohort, (_,) = read_with_defaults(CASES / "ntdb-age-minus-99.csv")
    assert are_equal(cohort, 1, 2)


@pytest.mark.parametrize(
    ("name", "patient_count", "death_count"),
    [
        ("death-only-as-date", 5, 2),
        ("rare-death-words", 400, 10),
        ("ntds-hospital-disposition-spelt-out", 4, 2),
    ],
)
def test_every_death_is_counted(name, patient_count, death_count):
    cohort = read_case(name)
    assert (cohort.usable.sum(), (cohort.survived == 0).sum()) == (patient_count, death_count)


@pytest.mark.parametrize(
    ("name", "expected"), [("near-miss-headings", [70, 32, 4]), ("ntds-element-names", [60, 8, 4])]
)
def test_header_synonyms_are_recognized(name, expected):
    cohort = read_case(name)
    assert cohort.unmapped_columns.empty and cohort.survived.tolist() == [0, 1]
    assert cohort.patients.get_rows(["sbp", "rr", "gcs_total"])[:, 0].tolist() == expected


def test_vendor_null_markers_are_missing():
    assert read_case("bracketed-missing").patients.get_patient(1).keys() == {
        "age",
        "gender",
        "injury_type",
        "iss",
    }


@pytest.mark.parametrize(
    ("name", "codes"), [("numeric-missing-codes", ["999", "997", "97", "99"]), ("gcs-parts-zero", ["0"])]
)
def test_each_missing_value_code_raises_one_question(read_with_defaults, name, codes):
    cohort, questions = read_with_defaults(CASES / f"{name}.csv")
    assert [value for question in questions for value in question.values] == codes and cohort.usable.all()


@pytest.mark.parametrize("name", ["region-question-mark.csv", "region-error-cell.xlsx"])
def test_question_mark_or_error_cell_is_missing_not_uninjured(name):
    patients = read_cohort(CASES / name).patients
    assert np.isnan(patients["head"][0]) and (patients["face"] == 0).all()
    assert np.isnan(patients["head"]).all() or name.endswith("xlsx")


def test_two_digit_years_raise_a_question(read_with_defaults):
    cohort, (_,) = read_with_defaults(CASES / "two-digit-years.csv")
    assert str(cohort.metadata["arrival_date"][0].date()) == "2024-02-01"


@pytest.mark.parametrize("name", ["export-first", "export-icd-only"])
def test_full_export_opens_without_questions(name, find_diagnostic):
    cohort = read_cohort(CASES / f"{name}.xlsx")
    patients = cohort.patients
    assert (len(cohort), cohort.usable.sum(), (cohort.survived == 0).sum()) == (600, 570, 48)
    assert (patients["injury_type"] == PENETRATING).sum() == 82 and (patients["gcs_motor"] == NT).sum() == 8
    assert (
        not np.isnan(patients.get_rows(["age", "injury_type", "head"])).any() and cohort.excluded.sum() == 30
    )
    assert patients.get_rows(["age", "sbp"])[:, 0].tolist() == [93, 187]  # the pressure on arrival
    rows = find_diagnostic(cohort, "hospice_discharge").rows
    assert (rows[0], len(rows), len(cohort.problems)) == (183, 4, 1)


def test_hospice_outcome_follows_the_mapping(read_with_defaults):
    cohort, _ = read_with_defaults(
        CASES / "export-next-quarter.xlsx", codes={"Hospital Disposition": {"hospice": "dead"}}
    )
    hospice_count = (cohort.mapped_columns["Hospital Disposition"] == "Hospice").sum()
    assert hospice_count >= 4 and (len(cohort), (cohort.survived == 0).sum()) == (680, 58 + hospice_count)
