"""Typed values take a file's clinical notations, but none of its conventions that discard information."""

import re

import numpy as np
import pandas as pd
import pytest

from traumasurv.clinical.inputs import SCREENING_INPUTS, CustomPredictor, find_custom_predictor
from traumasurv.clinical.parsing import parse_patient
from traumasurv.clinical.screening import FIELDS, MALE, NOT_TESTABLE
from traumasurv.errors import InputError
from traumasurv.model.store import load_model

LACTATE = CustomPredictor.from_definition("Lactate (mmol/L)", "Lactate (mmol/L)", 0, (1, 9), (), (999,))
INPUTS = {**SCREENING_INPUTS, LACTATE.name: LACTATE}


def parse_values(**values):
    return parse_patient(values, INPUTS, False)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("gender", "M", MALE),
        ("sbp", "120/80", 120),
        ("rr", "18 /min", 18),
        ("age", "6 months", 0.5),
        ("head", "Severe", 4),
        ("gcs_verbal", "intubated", NOT_TESTABLE),
        ("gcs_total", "13/15", 13),
    ],
)
def test_notation_is_parsed(name, text, expected):
    assert parse_values(**{name: text}) == {name: expected}


@pytest.mark.parametrize("gcs", ["E3V4M6", "13 (E3 V4 M6)", "E2VTM5"])
def test_assess_and_score_read_notations_alike(gcs):
    model = load_model("india")
    values = {"age": "70 y", "gender": "M", "sbp": "85/50", "gcs_total": gcs, "head": 4}
    scored = model.score(pd.DataFrame([values]))
    assert model.assess(values).survival == pytest.approx(scored["survival"][0], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "999") for name in ("age", "sbp", "rr", "head", "gcs_total", LACTATE.name)),
        *(("age", text) for text in ("unknown", "-", ">89", "<1", "45 M")),
        *(("head", text) for text in ("9", "3,5", "2/3", "3 - severe")),
        *(("sbp", text) for text in ("80/120", "0 - not recorded", "10²", "1,200")),
        *(("gcs_total", text) for text in ("8T", "14 (E4V5M6)", "E2VTM5 = 8T", "E5V5M6")),
        ("gender", "other"),
    ],
)
def test_text_that_would_become_missing_or_another_number_is_rejected(name, text, has_code):
    pattern = f"{re.escape((FIELDS | INPUTS)[name].label)}.*'{re.escape(text)}'"
    with pytest.raises(InputError, match=pattern, check=has_code("invalid_value")):
        parse_values(thorax=1, **{name: text})


def test_gcs_notation_must_agree_with_a_separate_part(has_code):
    assert parse_values(gcs_eye=None, gcs_total="E4V5M6", gcs_verbal=None, gcs_motor=6) == parse_values(
        gcs_eye=4, gcs_verbal=5, gcs_motor=6, gcs_total=15
    )
    with pytest.raises(InputError, match="GCS eye", check=has_code("duplicate_value")):
        parse_values(gcs_eye=2, gcs_total="E4V5M6")


@pytest.mark.parametrize("flag", ["no", "", 0, 1, None, np.nan])
def test_no_other_injuries_must_be_a_bool(flag, has_code):
    with pytest.raises(InputError, match="`no_other_injuries`", check=has_code("invalid_argument")):
        load_model("india").assess(age=45, no_other_injuries=flag)


def test_custom_header_ignores_punctuation_but_not_its_unit(has_code):
    assert find_custom_predictor(INPUTS, "lactate_mmol_l") is LACTATE
    with pytest.raises(InputError, check=has_code("unknown_input")):
        find_custom_predictor(INPUTS, "Lactate (mg/dL)")
