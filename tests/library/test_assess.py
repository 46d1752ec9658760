import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.errors import InputError
from traumasurv.model.store import load_model

INDIA = load_model("india")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ({"age": 45, "gender": "male", "head": 4}, "--age 45 --gender male --head 4"),
        ({"age": 1 / 3, "sbp": np.float32(80), "gcs_verbal": "NT"}, "--age 0.3333 --sbp 80 --gcs-verbal nt"),
        ({"age": "70", "gender": None, "rr": np.nan, "sbp": pd.NA}, "--age 70"),
        ({"thorax": np.int64(3), "no_other_injuries": True}, "--thorax 3 --no-other-injuries"),
    ],
)
def test_assess_matches_the_cli(values, options):
    output = CliRunner().invoke(app, f"predict --model india --json {options}").output
    (row,), result = json.loads(output), INDIA.assess(**values)
    assert (result.survival, result.lower, result.upper) == (row["survival"], row["lower"], row["upper"])


def test_explicitly_missing_region_stays_missing():
    assert "head" in INDIA.assess(pd.Series({"head": np.nan, "face": 1}), no_other_injuries=True).unknown


@pytest.mark.parametrize(
    ("values", "code", "named"),
    [
        ({"gender": 1}, "invalid_value", "female, male"),
        ({"gcs_verbal": -1}, "invalid_value", "GCS verbal"),
        ({"head": True}, "invalid_value", "Head"),
        ({"head": 3.5}, "invalid_value", "Head.*3.5"),
        ({"age": [45, 50]}, "invalid_value", "Age"),
        ({"age": float("inf")}, "invalid_value", "Age"),
        ({"sex": "male"}, "unknown_input", "'sex'"),
        ({"age": None}, "no_values", None),
        ({"age": 45, "level": 95}, "invalid_argument", "`level`"),
        ({"age": 45, "triss_set": 2009}, "invalid_argument", "'1995'"),
    ],
)
def test_invalid_value_raises_input_error_with_the_cause(has_code, values, code, named):
    with pytest.raises(InputError, match=named, check=has_code(code)):
        INDIA.assess(**values)


def test_unsupported_patient_has_a_reason_and_no_prediction():
    result = load_model("us").assess(age=30, injury_type="burn")
    assert result.survival is None
    assert "blunt injury only" in repr(result)


def test_reprs_are_short():
    result = INDIA.assess(age=45, head=4)
    assert f"{result.survival:.0%}" in repr(result)
    for value in (INDIA, INDIA.card, result, result.answers[0].estimate):
        assert len(repr(value)) < 500
