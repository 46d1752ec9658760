"""Injury grades from ICD-10: code parsing, the grade table, and grade uncertainty in predictions."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from model_build.icd_table import (
    ICD_CORRECTIONS,
    extract_titco_diagnoses,
    find_correction,
    fit_icd_table,
    read_crosswalk,
)
from traumasurv.clinical import injury_codes
from traumasurv.clinical.estimated_grades import has_estimated_grades, unpack_grade_cdf
from traumasurv.clinical.grading import CodedInjuries, estimate_grades, extract_icd_codes
from traumasurv.clinical.parsing import grade_code_text
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_iss_range
from traumasurv.clinical.screening import CERVICAL, REGIONS
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.writing import write_table
from traumasurv.errors import InputError
from traumasurv.model.scoring import score_cohort
from traumasurv.model.store import load_model

CASES = Path(__file__).parents[1] / "cases"
VITALS = {"age": 60, "gender": 1, "injury_type": 0, "sbp": 110, "rr": 20}
VITALS |= {"gcs_eye": 3, "gcs_verbal": 4, "gcs_motor": 5}


@pytest.fixture(scope="module")
def model():
    return load_model("india")


def make_patients(*code_lists, table=None, **values):
    texts, code = np.unique([code for codes in code_lists for code in codes], return_inverse=True)
    patient = np.repeat(np.arange(len(code_lists)), list(map(len, code_lists)))
    patients = Patients.from_columns(values | {"age": np.full(len(code_lists), 60)})
    return estimate_grades(patients, CodedInjuries(patient, code, texts.tolist()), table)


def get_grades(patients, index=0):
    return {name: grade for name, grade in patients.get_patient(index).items() if name in REGIONS and grade}


@pytest.mark.parametrize(
    ("code", "grades"),
    [
        ("S72.3", {"lower_extremity": 3}),
        ("s723", {"lower_extremity": 3}),
        ("S72.301A", {"lower_extremity": 3}),
        ("S72301B", {"lower_extremity": 3}),
        ("S32.0", {"spine": 2}),
        ("S32.5", {"lower_extremity": 2}),
        ("S02.2XXA", {"face": 1}),
        ("S36.030A", {"abdomen": 2}),
        ("S36.032A", {"abdomen": 4}),
        ("S80.01XA", {"external": 1}),
        ("T31.20", {"external": 3}),
    ],
)
def test_who_and_cm_codes_with_or_without_dots(code, grades):
    assert get_grades(make_patients([code])) == grades


def test_lethal_codes_have_a_higher_iss_and_lower_survival_than_concussion(model):
    cohort = read_cohort(CASES / "icd-lethal.csv")
    assert compute_iss_range(cohort.patients)[1].tolist() == [75, 25, 4, 9]
    decapitation, transection, concussion, asphyxia = score_cohort(model, cohort)["survival"]
    assert decapitation < transection < asphyxia < concussion


@pytest.mark.parametrize(
    ("code", "expected_grades"),
    [
        ("S07.1XXA", {"head": 5}),
        ("S28.0", {"thorax": 4}),
        ("T04.1", {"thorax": 4}),
        ("S01.92XA", {"external": 1}),
        ("S81.842A", {"external": 1}),
        ("S14.113A", {"spine": 6}),
        ("S14.114A", {"spine": 5}),
        ("S14.119A", {"spine": 5}),
        ("S14.6", {"neck": 2}),
        ("S16.1XXA", {"spine": 1}),
    ],
)
def test_corrected_codes_have_the_grades_of_their_titles(code, expected_grades):
    assert get_grades(make_patients([code])) == expected_grades


def test_every_correction_is_a_distribution_that_the_shipped_table_contains():
    table = injury_codes.load_icd_table()
    applied_patterns = set()
    for stem, diagnosis in table.items():
        if correction := find_correction(stem, ICD_CORRECTIONS):
            assert_allclose(diagnosis.grade_probabilities, correction.distribution, err_msg=stem)
            assert correction.distribution.sum() == pytest.approx(1)
            applied_patterns.add(correction.pattern)
    assert applied_patterns == {correction.pattern for correction in ICD_CORRECTIONS}


@pytest.mark.parametrize("stem", ["S06.0X", "S06.2X", "S06.33", "S06.38", "S06.5X", "S06.89", "S06.9X"])
def test_outcome_digit_does_not_change_grades(stem):
    patients = make_patients(*([f"{stem}{digit}A"] for digit in range(10)), [f"{stem}7A", f"{stem}9A"])
    assert all(patients.get_patient(index) == patients.get_patient(0) for index in range(11))


def test_only_acute_injuries_are_graded():
    patients = make_patients(["I10", "W19.XXXA", "S06.5X0S", "T79.4", "S42.0"], ["I10"], ["T07"])
    assert get_grades(patients) == {"upper_extremity": 2}
    assert has_estimated_grades(patients).tolist() == [True, False, False]


def test_the_extent_of_a_burn_sets_its_grade():
    patients = make_patients(
        ["T21.0", "T29.0", "T31.0"], ["T31.1", "T31.10"], ["T31.1", "T31.2"], ["T31.7", "T31.3"]
    )
    assert patients["external"].tolist() == [1, 2, 5, 5]


def test_the_spine_level_is_that_of_the_worst_injury():
    assert make_patients(["S32.0", "S14.1", "S23.3"])["spine_level"] == [CERVICAL]


def test_recorded_grades_override_estimates():
    patients = make_patients(["S06.5", "S27.1"], head=1, face=0)
    assert get_grades(patients) == {"head": 1, "thorax": 3}
    assert np.isnan(patients.get_rows(["head_doubt", "abdomen"])).all()
    capped = make_patients(["S36.032A"], iss=9)
    assert (capped["abdomen"], unpack_grade_cdf(capped["abdomen_doubt"])[2]) == (3, 1)


def test_descriptions_are_not_codes():
    text = "S22.08 - Fracture of T11-T12 vertebra, closed; Subdural (S06.5X0A)|s72,3 S42.0,S42.1"
    assert extract_icd_codes(text) == ["S22.08", "S06.5X0A", "s72,3", "S42.0", "S42.1"]


def test_injury_table_may_mix_ais_and_icd_codes(read_csv, find_diagnostic):
    cohort = read_csv(
        "id,age\na,30\nb,40\nc,50\n",
        injuries="id,ais_code,ICD-10 code\na,450202.2,S06.5\nb,,S06.5\nb,,S27.1\nc,,S06.5\nc,,852.20\n",
    )
    assert [get_grades(cohort.patients, index) for index in range(2)] == [
        {"thorax": 2},
        {"head": 3, "thorax": 3},
    ]
    assert_equal(cohort.patients["thorax"][2], np.nan)
    assert list(find_diagnostic(cohort, "invalid_icd_code").cells) == ["852.20"]
    assert "'852.20'" in cohort.metadata["note"][2]


def test_cause_codes_among_the_diagnoses_give_a_missing_injury_type(read_csv):
    cohort = read_csv(
        "age,injury_type,icd_codes\n"
        "30,,S27.1 X95.9XXA Y92.410\n40,,S72.0 W19\n50,blunt,S27.1 W26\n60,,S27.1 W19 W26\n70,,S27.1\n"
    )
    assert_equal(cohort.patients["injury_type"], [1, 0, 0, np.nan, np.nan])


def test_icd_only_export_approximates_the_ais_grades():
    coded, estimated = (read_cohort(CASES / f"export-{name}.xlsx").patients for name in ("first", "icd-only"))
    assert has_estimated_grades(estimated).all()
    assert ((coded.get_rows(REGIONS) > 1) == (estimated.get_rows(REGIONS) > 1)).all(axis=0).mean() > 0.8
    assert (abs(compute_iss_range(estimated)[1] - coded["iss"]) <= 5).mean() > 0.7


def test_draws_follow_the_distribution_of_the_worst_grade(model):
    table = injury_codes.parse_icd_table(["", "head,0,20,40,40,0,0,S065", "head,0,60,0,0,40,0,S066"])
    patients = make_patients(["S06.5", "S06.6"], table=table, **VITALS)
    grades = model.imputer.impute_levels(patients)["head"][:, 0]
    assert_allclose(
        np.bincount(grades, minlength=7) / len(grades), [0, 0, 0.12, 0.24, 0.24, 0.4, 0], atol=0.01
    )


def test_grade_uncertainty_widens_the_interval(model):
    estimated = make_patients(["S06.9"], **VITALS)
    exact = estimated.replace({"head_doubt": np.nan})
    (_, *wide), (_, *narrow) = model.predict(estimated), model.predict(exact)
    assert wide[1] - wide[0] > 1.1 * (narrow[1] - narrow[0])


@pytest.mark.parametrize("missing_inputs", [(), ("sbp", "gcs_motor")])
def test_additional_injury_or_higher_grade_never_raises_survival(model, missing_inputs):
    codes = (
        np.random.default_rng(0)
        .choice([s for s in injury_codes.load_icd_table() if s[0] == "S"], (60, 4))
        .tolist()
    )
    vitals = {name: value for name, value in VITALS.items() if name not in missing_inputs}
    fewer, more = make_patients(*(row[:3] for row in codes), **vitals), make_patients(*codes, **vitals)
    worse = more.replace({region: np.minimum(more[region] + 1, 6) for region in REGIONS})
    assert (
        np.diff([model.predict_draws(patients) for patients in (fewer, more, worse)], axis=0) <= 1e-6
    ).all()


def test_exported_estimates_are_flagged_and_reload_as_estimates(read_csv, model, tmp_path):
    cohort = read_csv("id,age,iss\na,30,\nb,40,9\nc,50,\n", injuries="id,code\na,S06.5\nb,S27.1\n")
    scored = score_cohort(model, cohort)
    assert scored["estimated"].tolist() == ["regions, iss", "regions", ""]
    assert [note.count("estimated") for note in scored["note"]] == [2, 1, 0]
    write_table(scored, tmp_path / "scored.csv")
    reloaded = read_cohort(tmp_path / "scored.csv", injuries=tmp_path / "injuries.csv")
    assert_equal(reloaded.patients.values, cohort.patients.values)


def test_grade_code_text_parses_ais_and_icd_codes():
    graded = grade_code_text("140602.3 contusion, S06.9 s27.1; I10\n650216.2")
    assert graded.values.keys() == {"head", "spine", "spine_level", "thorax", "thorax_doubt"}
    assert (graded.values["head"], graded.estimated_regions) == (3, ("thorax",))
    assert "I10" in graded.notes[0]
    with pytest.raises(InputError, match=r"'S6\.5'"):
        grade_code_text("S6.5; S27.1")


def test_fit_icd_table_recovers_grades_from_region_maxima():
    truth = {"S065": [0, 0, 0.2, 0.7, 0.1, 0], "S020": [0, 0.7, 0.3, 0, 0, 0]}
    rng, size = np.random.default_rng(1), 4000
    grades = [rng.choice(6, size, p=probabilities) + 1 for probabilities in truth.values()]
    has_both = np.arange(size) % 2 == 0  # S065 never occurs without S020
    coded = CodedInjuries(
        np.r_[np.flatnonzero(has_both), np.arange(size)], np.repeat([0, 1], [size // 2, size]), [*truth]
    )
    patients = Patients.from_columns({"head": np.maximum(grades[0] * has_both, grades[1])})
    table = injury_codes.parse_icd_table(fit_icd_table(patients, coded, {}).splitlines())
    for stem, probabilities in truth.items():
        assert_allclose(table[stem].grade_probabilities, probabilities, atol=0.07)


def test_shipped_table_is_reproduced_from_the_data(titco, reference):
    text = fit_icd_table(
        titco.patients, extract_titco_diagnoses(titco), read_crosswalk(reference / "data/icd")
    )
    assert text == injury_codes.ICD_TABLE_PATH.read_text(encoding="utf-8")
