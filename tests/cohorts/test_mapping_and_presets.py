import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from traumasurv.clinical.screening import BLUNT, BURN, FEMALE, MALE, NOT_TESTABLE
from traumasurv.cohorts.mapping import ColumnMapping, MappingNeededError, load_mapping, save_mapping
from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError

nan = np.nan


@pytest.mark.parametrize(
    ("header", "cells"), [("outcome", "01"), ("sex", "12"), ("sex", "11"), ("died", "12"), ("outcome", "yn")]
)
def test_unlabeled_codes_raise_a_question(read_csv, header, cells, has_code):
    with pytest.raises(MappingNeededError, match="`mapping`", check=has_code("mapping_needed")) as raised:
        read_csv(f"age,{header}\n30,{cells[0]}\n40,{cells[1]}\n")
    (question,) = raised.value.questions
    assert (question.headers, set(question.values)) == ((header,), set(cells))
    assert set(json.loads(str(raised.value).splitlines()[-1])["codes"][header]) == set(cells)


@pytest.mark.parametrize(("header", "survived"), [("died", [1, 0]), ("survived", [0, 1])])
def test_binary_died_or_survived_column_is_unambiguous(read_csv, header, survived):
    assert read_csv(f"age,{header}\n30,0\n40,1\n").survived.tolist() == survived


def test_rare_unknown_value_is_rejected_and_frequent_one_raises_a_question(read_csv, has_question):
    text = "age,injury_type\n" + "30,blunt\n" * 20
    assert read_csv(text + "40,zzz\n").rejected.sum() == 1
    with pytest.raises(
        MappingNeededError, match="zzz", check=has_question("unknown_categories", values=("zzz",))
    ):
        read_csv(text + "40,zzz\n" * 3)


def test_mapping_resolves_columns_and_codes(read_csv):
    cohort = read_csv(
        "Export\nAlder,Kön,Tryck\n30,1,999\n40,2,90\n",
        columns={"alder": "age", "Kön": "gender", "Tryck": "sbp"},
        codes={"Kön": {"1": "male", "2": "female"}, "Tryck": {"999": "unknown"}},
    )
    assert_equal(cohort.patients.get_rows(["age", "gender", "sbp"]), [[30, 40], [MALE, FEMALE], [nan, 90]])


@pytest.mark.parametrize("second_header", ["Systolic BP", "SBP"])
def test_two_columns_for_one_input_raise_a_question(read_csv, second_header, has_question):
    text = f"age,SBP,{second_header}\n30,80,120\n"
    with pytest.raises(MappingNeededError, match="Systolic BP", check=has_question("role_conflict")):
        read_csv(text)
    assert read_csv(text, columns={"SBP": ""}).patients["sbp"] == [120]


def test_day_and_month_are_never_guessed(read_csv, has_question):
    def get_first_day(cohort):
        return str(cohort.metadata["arrival_date"][0].date())

    text = "age,Arrived\n30,01/02/2024\n"
    with pytest.raises(MappingNeededError, match="01/02/2024", check=has_question("date_order")):
        read_csv(text)
    assert get_first_day(read_csv(text, codes={"Arrived": {"date order": "month first"}})) == "2024-01-02"
    assert get_first_day(read_csv(text + "40,13/02/2024 10:15\n")) == "2024-02-01"
    assert get_first_day(read_csv(text + "40,2/13/24\n")) == "2024-01-02"
    for date_text in ("1 Feb 2024", "20240201", "2024-02-01T23:00:00+05:30", "45323"):
        assert get_first_day(read_csv(f"age,Arrived\n30,{date_text}\n")) == "2024-02-01"


def test_a_saved_mapping_loads_unchanged(tmp_path):
    mapping = ColumnMapping({"Kön": "gender", "Date": ""}, {"Kön": {"1": "male"}})
    save_mapping(mapping, tmp_path / "m.json")
    assert load_mapping(tmp_path / "m.json") == mapping


@pytest.mark.parametrize(
    ("mapping", "code", "named"),
    [
        ({"version": 2}, "newer_mapping", None),
        ({"format": "other", "version": 1}, "invalid_mapping", None),
        ({"columns": ["age"]}, "invalid_mapping", None),
        ({"columns": {"sex": "height"}}, "unknown_role", "'height'"),
        ({"codes": {"sex": {"1": "man"}}}, "invalid_mapping_code", "female, male, unknown"),
    ],
)
def test_invalid_mapping_is_rejected(read_csv, tmp_path, mapping, code, named, has_code):
    with pytest.raises(InputError, match=named, check=has_code(code)):
        read_csv("age,sex\n30,1\n", **mapping)
    with pytest.raises(InputError, match=named, check=has_code(code)):
        read_cohort(tmp_path / "cohort.csv", mapping=mapping)


@pytest.mark.parametrize(
    "mapping",
    [
        {"Alder": "age", "codes": "sbp"},
        {"columns": {"Alder": "age", "codes": "sbp"}},
        {"columns": {"Alder": "age", "codes": "sbp"}, "codes": {"codes": {80: 80}}},
        json.loads(ColumnMapping({"Alder": "age", "codes": "sbp"}).to_json()),
    ],
)
def test_mapping_may_be_a_dict(mapping):
    cohort = read_cohort(pd.DataFrame({"Alder": [30, 40], "codes": [120, 80]}), mapping=mapping)
    assert_equal(cohort.patients.get_rows(["age", "sbp"]), [[30, 40], [120, 80]])


def test_dict_mapping_may_hold_only_the_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes("age,ward\n30,急诊\n".encode("gbk"))
    assert read_cohort(tmp_path / "a.csv", mapping={"encoding": "gbk"}).unmapped_columns["ward"][0] == "急诊"


@pytest.mark.parametrize("mapping", [{"Alder": "age", "codes": {}}, {"Alder": None}, {"columns": {"Alder"}}])
def test_malformed_dict_mapping_is_rejected(mapping, has_code):
    with pytest.raises(InputError, match="`mapping`", check=has_code("invalid_mapping")):
        read_cohort(pd.DataFrame({"age": [30]}), mapping=mapping)


def test_ntds_export(read_csv):
    cohort = read_csv(
        "INC_KEY,AgeYears,SEX,TRAUMATYPE,SBP,RESPIRATORYRATE,GCSEYE,GCSVERBAL,GCSMOTOR,TOTALGCS,"
        "EDDISCHARGEDISPOSITION,HOSPDISCHARGEDISPOSITION\n"
        "11,30,1,1,120,18,4,5,6,15,1,6\n12,40,2,3,-1,-2,1,1,1,3,5,\n13,50,3,4,90,20,4,5,6,15,8,5\n"
        "14,60,1,1,90,20,4,5,6,15,11,\n",
        injuries="inc_key,AISPREDOT,AISSEVERITY\n11,140602,3\n12,912030,5\n13,450202,2\n14,450202,2\n",
    )
    assert_equal(cohort.patients["gender"], [MALE, FEMALE, nan, MALE])
    assert_equal(cohort.patients["injury_type"], [BLUNT, BURN, nan, BLUNT])
    assert_equal(cohort.patients.get_rows(["sbp", "iss"]), [[120, nan, 90, 90], [9, 25, 4, 4]])
    assert_equal(cohort.survived, [1, 0, 0, nan])
    assert not cohort.problems


def test_earlier_ntds_export(read_csv):
    cohort = read_csv(
        "INC_KEY,AGE,GENDER,INJTYPE,RR,GCSVERB,GCSMOT,EDDISP,HOSPDISP\n"
        "1,70,Male,Blunt,18,5,6,Operating Room,Deceased/Expired\n"
        "2,40,Not Known/Not Recorded BIU 2,Burn,-2,4,5,Deceased/Expired,Not Applicable BIU 1\n"
    )
    assert cohort.patients.get_patient(1) == {"age": 40, "injury_type": BURN, "gcs_verbal": 4, "gcs_motor": 5}
    assert cohort.usable.all() and cohort.survived.tolist() == [0, 0]


def test_utstein_export_always_asks_about_sex(read_csv, has_question):
    text = (
        "pt_age_yrs,pt_Gender,inj_dominant,ed_sbp_value,ed_rr_value,ed_gcs_sum,ed_gcs_motor,res_survival\n"
        "30,1,1,120,999,15,6,2\n40,2,3,999,20,99,999,1\n"
    )
    with pytest.raises(MappingNeededError, check=has_question("unknown_categories", headers=("pt_Gender",))):
        read_csv(text)
    cohort = read_csv(text, codes={"pt_Gender": {"1": "female", "2": "male"}})
    assert cohort.patients.get_patient(1) == {"age": 40, "gender": MALE, "rr": 20, "gcs_verbal": NOT_TESTABLE}
    assert cohort.survived.tolist() == [1, 0]
