import json

import pytest
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.errors import InputError
from traumasurv.model.store import load_model

QUICK_OPTIONS = "--chains 2 --burn-in 50 --samples 40 --thin 4"


def run_cli(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def cohort_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_cli("simulate 600 --out made-up.csv")
    return tmp_path / "made-up.csv"


@pytest.mark.parametrize("method", ["sum", "single-tree"])
def test_trained_model_predicts_and_is_labeled_synthetic(method):
    output = run_cli(f"train made-up.csv --out ours.pkl --method {method} --population Ward {QUICK_OPTIONS}")
    assert "600 patients" in output
    assert load_model("ours.pkl").ensemble.draw_count == 20
    (answer,) = json.loads(run_cli("predict --age 40 --head 3 --model ours.pkl --json"))
    assert (answer["model"], answer["population"]) == ("ours", "Ward (synthetic)")
    assert 0 < answer["lower"] < answer["upper"] < 1


def test_adapting_keeps_the_credit_and_never_overwrites_an_input(cohort_file, has_code):
    run_cli("adapt made-up.csv --model india --out ours.pkl")
    assert load_model("india").card.credit in load_model("ours.pkl").card.credit
    for output_name in ("ours.pkl", "made-up.csv"):
        with pytest.raises(InputError, check=has_code("output_is_input")):
            run_cli(f"adapt made-up.csv --model ours.pkl --out {output_name}")
