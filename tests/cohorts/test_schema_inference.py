"""Inference of column roles, mapping questions, and parsing of registry terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from traumasurv.clinical.screening import BLUNT, BURN, NOT_TESTABLE, PENETRATING
from traumasurv.cohorts.column_kinds import ColumnKind, infer_column_kind
from traumasurv.cohorts.mapping import MappingNeededError
from traumasurv.cohorts.parsers.categories import parse_category, parse_injury_type
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.schema.header_matching import get_default_role
from traumasurv.cohorts.writing import build_export_frame, write_table

nan = np.nan


def make_frame(**columns):
    """Build a frame from comma-separated cells. Every row has an ISS, so that none is empty."""
    return pd.DataFrame({header: cells.split(",") for header, cells in columns.items()}).assign(iss="25")


@pytest.mark.parametrize(
    ("role", "headers"),
    [
        ("sbp", "BP (systolic); SYSBP; First ED SBP [mmHg]; Triage blood pressure; sbp_1"),
        ("gcs_total", "Glasgow Coma Score on arrival; GCS (3-15); TotalGCS; admission.gcs"),
        ("age", "Age at injury; AGE_YRS; Pt age (months)"),
        ("outcome", "Died in hospital?; Discharge destination; Outcome (0=alive, 1=dead)"),
        ("iss_head_neck", "Max AIS Head/Neck"),
        (None, "Scene SBP; Prehospital GCS; GCS at discharge; Lowest SBP; Diastolic BP; Age group; Stage"),
        (None, "ICU days; Head CT; Cause of death; Probability of survival; SBP 24h; Mother's age"),
        (None, "ISS>15; GCS <= 8; Age 65+; OR SBP; OR_disposition; Not intubated; BP dia"),
        ("ed_outcome", "Died in OR; ICU mortality; Death in theatre"),
        ("days", "Days to death or discharge"),
    ],
)
def test_role_is_inferred_from_header_tokens(role, headers):
    assert {header: get_default_role(header) for header in headers.split("; ")} == dict.fromkeys(
        headers.split("; "), role
    )


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"SBP cuff": "120,80"}, {"SBP cuff": "sbp"}),
        ({"Fate": "Home,Expired"}, {"Fate": "outcome"}),
        ({"age": "20-29,30-39"}, {"age": ""}),
        ({"Head": "140602.3,", "Chest": ",450202.2"}, {"Head": "ais_codes", "Chest": "ais_codes"}),
        ({"A": "S06.5,S72.0", "B": "S22.4,"}, {"A": "icd_codes", "B": "icd_codes"}),
        ({"ICD-10": "W19,X95"}, {"ICD-10": "mechanism"}),
        ({"Intubated": "y,n", "gcs_verbal": "1,5"}, {"Intubated": "gcs_qualifier"}),
        ({"DOB": "1980-01-02", "Seen": "2024-02-03"}, {"Seen": "arrival_date"}),
        ({"Record ID": "1,2,3", "MRN": "7,7,8"}, {"Record ID": "", "MRN": "id"}),
        ({"Outcome": "alive,alive,alive", "Died": "1,1,1"}, {"Outcome": "outcome", "Died": ""}),
    ],
)
def test_partial_match_raises_a_question_with_a_suggested_role(read_with_defaults, columns, expected):
    _, (question,) = read_with_defaults(make_frame(**columns))
    assert question.suggestions == expected


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("age", "1,2,3,3,4,5", "something else"),
        ("age", "240,600,30", "months"),
        ("sbp", "12,13,9", "cmhg"),
        ("rr", "80,95,70,110,66", "something else"),
        ("GCS (0-4)", "4,4", "rts codes"),
        ("head", "yes,no", "yes or no"),
        ("rts", "12,11,12", "something else"),
    ],
)
def test_implausible_column_raises_a_question(read_with_defaults, column, cells, expected):
    _, (question,) = read_with_defaults(make_frame(**{column: cells}))
    assert question.suggestions == {"values are": expected}


@pytest.mark.parametrize(
    "text",
    [
        "age,head,face,external,iss\n30,0,0,1,1\n",
        "age,sbp,rr,gcs\n30,0,0,3\n41,0,0,3\n52,0,0,3\n",
        "age,sbp\n2,90\n5,95\n9,100\n",
        "age,gcs_verbal,Intubated,Chest tube\n30,5,yes,1\n40,4,yes,0\n",
    ],
)
def test_small_valid_file_raises_no_question(read_csv, text):
    assert not read_csv(text).rejected.any()


def test_mapped_column_is_validated_and_accepts_custom_codes(read_csv, has_question):
    text, columns = "age,Tryck\n30,1\n40,2\n", {"Tryck": "sbp"}
    with pytest.raises(MappingNeededError, check=has_question("implausible_scale", examples=(1, 2))):
        read_csv(text, columns=columns)
    cohort = read_csv(text, columns=columns, codes={"Tryck": {"1": "120", "2": "unknown"}})
    assert_equal(cohort.patients["sbp"], [120, nan])
    coded = read_csv("age,ais_codes\n30,0\n40,140602.3\n", codes={"ais_codes": {"0": "unknown"}})
    assert_equal(coded.patients["head"], [nan, 3])


def test_header_units_and_legends_are_applied():
    cohort = read_cohort(make_frame(**{"SBP (kPa)": "16,8", "Sex (1=F, 2=M)": "1,2", "LOS (hours)": "12,48"}))
    assert_equal(cohort.patients.get_rows(["sbp", "gender"]), [[120, 60], [0, 1]])
    assert cohort.metadata["days"].tolist() == [0.5, 2]


def test_age_from_the_date_of_birth(read_with_defaults, find_diagnostic):
    births = "15/06/69,14/06/1969,15/12/2023,13/01/30,01/01/1900"
    cohort, questions = read_with_defaults(make_frame(DOB=births, Arrived=",".join(["2024-06-14"] * 5)))
    assert_allclose(cohort.patients["age"], [54, 55, 0.5, 94, nan])
    assert not questions and find_diagnostic(cohort, "impossible_age").rows.tolist() == [5]


@pytest.mark.parametrize(
    ("expected", "values"),
    [
        ("dead", "died in or; 5 - deceased/expired; discharged to morgue; funeral home; did not survive"),
        ("alive", "transferred to rehab; lama; long-term acute care hospital; home with no home services"),
        ("transferred out", "referred; discharged/transferred to a short-term general hospital"),
        ("dead on arrival", "doa; brought in dead; died at scene"),
        ("hospice", "home hospice"),
        (None, "not dead; died after discharge; brain dead; other; comfort care; icu; alive - transferred"),
    ],
)
def test_outcome_terms_are_parsed(expected, values):
    assert {parse_category("outcome", value) for value in values.split("; ")} == {expected}


def test_rare_unrecognized_outcome_raises_a_question(read_with_defaults):
    cohort, (question,) = read_with_defaults(make_frame(outcome="alive," * 500 + "decesed,deceased"))
    assert question.values == ("decesed",) and (cohort.survived == 0).sum() == 2


def test_a_row_of_totals_raises_no_question(read_csv):
    assert read_csv("id,age,outcome\n1,30,alive\n2,40,dead\nTotal,70,2\n").rejected.tolist() == [
        False,
        False,
        True,
    ]


def test_emergency_and_ward_columns_give_one_outcome():
    columns = {"ED dispo": "ICU,Morgue,Home,Transferred,Admitted,OR", "Hosp dispo": "Died,,,,Home,"}
    cohort = read_cohort(make_frame(**columns))
    assert_equal(cohort.survived, [0, 0, 1, nan, 1, nan])
    assert (np.flatnonzero(cohort.excluded), np.flatnonzero(cohort.missing_outcome)) == ([3], [5])


def test_deaths_are_inferred_from_a_date_or_a_mark(read_with_defaults):
    for columns in ({"Date of death": "2024-02-03,"}, {"Died": "x,"}):
        cohort, (_,) = read_with_defaults(make_frame(**columns))
        assert cohort.survived.tolist() == [0, 1]
    dates = {"outcome": "alive,discharged", "Death date": "2024-09-01,2024-02-03"}
    cohort, questions = read_with_defaults(make_frame(**dates, Discharged="2024-02-03,2024-02-03"))
    assert cohort.survived.tolist() == [1, 0] and not questions
    assert read_with_defaults(make_frame(**dates))[1][0].code == "survivor_death_date"


def test_placeholder_date_is_not_a_death():
    dates = "1900-01-01,9999-12-31,9999,2024-02-03"
    assert read_cohort(make_frame(outcome="alive,alive,alive,", DOD=dates)).survived.tolist() == [1, 1, 1, 0]


def test_mapped_codes_confirm_a_header_match(read_csv):
    codes = {"age": {"20-29": "25"}, "Type": {"stumpf": "blunt"}}
    assert read_csv("age,Type\n20-29,stumpf\n", codes=codes).patients.get_patient(0) == {
        "age": 25,
        "injury_type": BLUNT,
    }


def test_every_injury_code_column_is_read():
    assert read_cohort(make_frame(AIS1="140602.3,140602.3", AIS2=",45O202.2")).rejected.tolist() == [
        False,
        True,
    ]
    roles = read_cohort(make_frame(Dx1="S06.5", Dx2="I10", Diagnosis="Subdural", State="Ohio")).roles
    assert roles == {"Dx1": "icd_codes", "Dx2": "icd_codes", "iss": "iss"}


def test_injury_type_is_parsed_from_free_text(read_with_defaults):
    cohort, questions = read_with_defaults(
        make_frame(MOI="Fall from ladder,RTA,GSW,Assault,Assault with knife,Scald,Drowning")
    )
    assert_equal(cohort.patients["injury_type"], [BLUNT, BLUNT, PENETRATING, BLUNT, PENETRATING, BURN, nan])
    assert not questions and read_with_defaults(make_frame(MOI="Fall,Assault"))[1][0].suggestions == {
        "assault": "blunt"
    }
    assert parse_injury_type("fell on a knife") is None


def test_the_cause_rule_agrees_with_the_cdc_matrix(reference):
    matrix = pd.read_csv(reference / "data/icd/icd10cm-causes.csv")
    types = {
        "penetrating": "Firearm|Cut",
        "burn": "Fire/|Hot",
        "blunt": "Fall|MVT|Motor|Transport|Pedal|Pedestrian|Struck|Machinery",
        "unknown": "Drowning",
    }
    for expected, mechanisms in types.items():
        codes = matrix["icd10cm"][matrix["mechanism"].str.contains(mechanisms)].str.lower()
        codes = codes[codes.str[0] != "t"] if expected == "unknown" else codes
        forms = [form for code in codes for form in (code, f"{code[:3]}.{code[3:]}a")]
        assert len(codes) > 100 and [code for code in forms if parse_injury_type(code) != expected] == []


def test_who_cause_codes_whose_fourth_character_is_the_place():
    actual = list(map(parse_injury_type, ["x74.0", "x95.0", "w18.4", "w16.1", "x09"]))
    assert actual == ["penetrating", "penetrating", "blunt", "blunt", "burn"]


def test_gcs_qualifier_keeps_a_maximum_score_and_clears_recorded_rts():
    columns = {"GCS qualifier": "Sedated,Intubated,Intubated", "gcs": "15,10,E4VTM6", "RTS": "7.8408,6.9,6.9"}
    patients = read_cohort(make_frame(**columns)).patients
    assert_equal(patients.get_rows(["gcs_total", "gcs_verbal"]).T, [[15, nan], *[[nan, NOT_TESTABLE]] * 2])
    assert np.isnan(patients["rts"]).tolist() == [False, True, True]


def test_empty_region_is_missing_only_if_zeros_are_common(read_with_defaults):
    grades = {"head": "3,3,3,3,3,3", "face": ",,,,,"}
    assert (read_with_defaults(make_frame(**grades, neck="0,,,,,"))[0].patients["face"] == 0).all()
    assert np.isnan(read_with_defaults(make_frame(**grades, neck="0,0,0,0,0,0"))[0].patients["face"]).all()
    assert read_with_defaults(make_frame(head="3,NA", face="NA,2"))[1][0].suggestions == {"na": "uninjured"}


@pytest.mark.parametrize("columns", [{"rr": "16,99,18"}, {"sbp": "0,0,0,120", "gcs": "15,15,14,15"}])
def test_probable_missing_value_code_raises_a_question(read_with_defaults, columns):
    cohort, (_,) = read_with_defaults(make_frame(**columns))
    assert np.isnan(cohort.patients[next(iter(columns))][1])


def test_export_keeps_source_columns_and_round_trips(tmp_path):
    source = make_frame(Age="6,40", **{"Age unit": "months,years"}, sbp="120/80,*NA", rr="16,20", Fate2="a,b")
    cohort = read_cohort(source)
    table = build_export_frame(cohort, {"triss_set": ["1995"] * 2})
    assert (
        table[["Age", "Age unit", "sbp (input)"]].to_numpy().tolist()
        == source.iloc[:, :3].to_numpy().tolist()
    )
    assert "rr (input)" not in table
    write_table(table, tmp_path / "out.csv")
    assert_equal(read_cohort(str(tmp_path / "out.csv")).patients.values, cohort.patients.values)


def test_a_dataframe_is_read_like_its_file(tmp_path):
    columns = {"Age": [30.5, nan], "Died": [True, False], "SBP": pd.array([120, 80], "Int64")}
    source = pd.DataFrame(columns, pd.Index(["007", "008"], name="Patient ID"))
    source["Arrived"] = pd.to_datetime(["2024-02-03", None])
    source.to_csv(tmp_path / "same.csv")
    from_frame, from_file = read_cohort(source), read_cohort(tmp_path / "same.csv")
    assert_equal(from_frame.patients.values, from_file.patients.values)
    assert from_frame.metadata.equals(from_file.metadata) and from_frame.survived.tolist() == [0, 1]


def test_column_kind_detects_identifying_columns():
    indices = range(60)
    columns = {
        "Surname": (["Ng", "Li"] * 30, ColumnKind.NAME),
        "Ref": ([f"AB{index}" for index in indices], ColumnKind.ID),
        "When": ([f"{1 + index % 28}/02/2024" for index in indices], ColumnKind.DATE),
        "Story": ([f"fell from step {index}" for index in indices], ColumnKind.TEXT),
        "Lactate": ([f"{index / 10}" for index in indices], ColumnKind.NUMBER),
        "Surgeon name": (["Ng", "Li"] * 30, ColumnKind.CATEGORY),
    }
    for header, (cells, kind) in columns.items():
        assert infer_column_kind(pd.Series(cells, name=header)) == kind, header
