"""Release 2.0.0 wrote the files in 2.0.0/, from synthetic patients. They must always open."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.model.store import load_model, save_model
from traumasurv.review.cases import CaseEntry
from traumasurv.review.database import ReviewDatabase
from traumasurv.window.patient.patient_file import read_patient_file, write_patient_file

RELEASE_DIRECTORY = Path(__file__).with_name("2.0.0")
MODEL_NAMES = ["trained.pkl", "adapted.pkl"]
PREDICTION_COLUMNS = ["survival", "lower", "upper"]


@pytest.fixture
def review_path(tmp_path):
    return Path(shutil.copy(RELEASE_DIRECTORY / "deaths.review", tmp_path))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_gives_the_released_predictions(name):
    expected = pd.read_csv(RELEASE_DIRECTORY / "answers.csv").query("file == @name")[PREDICTION_COLUMNS]
    actual = load_model(RELEASE_DIRECTORY / name).score(RELEASE_DIRECTORY / "cohort.csv")[PREDICTION_COLUMNS]
    np.testing.assert_allclose(actual[:100], expected[:100], atol=1e-6)
    np.testing.assert_allclose(actual[100:], expected[100:], atol=0.005)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_is_saved_again_with_the_same_content(name, tmp_path):
    save_model(load_model(RELEASE_DIRECTORY / name), tmp_path / name)
    actual, expected = (pickle.loads((path / name).read_bytes()) for path in (tmp_path, RELEASE_DIRECTORY))
    assert actual == expected


def test_patient_opens_and_is_saved_again_with_the_same_content(tmp_path):
    patient, details, custom_values = read_patient_file(RELEASE_DIRECTORY / "patient.json")
    assert patient == {"age": 67, "gender": 0, "sbp": 104, "gcs_verbal": -1, "head": 4}
    assert (details.reference, custom_values) == ("A12", {"Lactate": "4.2"})
    write_patient_file(tmp_path / "patient.json", patient, details, custom_values)
    actual, expected = (
        json.loads((path / "patient.json").read_bytes()) for path in (tmp_path, RELEASE_DIRECTORY)
    )
    assert actual == expected


def test_review_opens_with_its_settings_and_verdicts(review_path):
    review = ReviewDatabase.open(review_path)
    assert review.settings.hospital == "Example Hospital"
    assert json.loads(review.settings.audit_defaults.to_json()) == {
        "benchmark": "own", "last": "", "against_earlier": False, "funnel": "", "threshold": 0.6,
        "triss_set": "1995",
    }  # fmt: skip
    assert review.settings.benchmark.checksum == load_model(RELEASE_DIRECTORY / "adapted.pkl").checksum
    opportunities = "Late CT – 95 min\nSecond line"
    assert {case.patient_id: case.entry for case in review.load_cases()} == {
        "20": CaseEntry(True, "Not preventable", "", "", "", False),
        "27": CaseEntry(
            True,
            "Potentially preventable",
            opportunities,
            "=Audit scan times (Potentially preventable)",
            "Radiology",
            False,
        ),
        "33": CaseEntry(
            True, "Preventable", opportunities, "=Audit scan times (Preventable)", "Radiology", True
        ),
    }
    assert review_path.read_bytes() == (RELEASE_DIRECTORY / "deaths.review").read_bytes()


def test_audit_uses_the_review_and_exports_its_verdicts(review_path, tmp_path):
    verdicts_path = tmp_path / "verdicts.xlsx"
    arguments = [RELEASE_DIRECTORY / "cohort.csv", "--review", review_path, "--verdicts", verdicts_path]
    result = CliRunner().invoke(app, ["audit", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["options"]["threshold"] == 0.6
    judgements = pd.read_excel(verdicts_path, engine="openpyxl")["Judgement"].tolist()
    assert judgements == ["Not preventable", "Potentially preventable", "Preventable"]
