"""Release 1.0.0 wrote the files in 1.0.0/, from synthetic patients. They must always open."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.errors import InputError
from traumasurv.model.store import load_model, save_model
from traumasurv.window.patient.patient_file import read_patient_file

RELEASE_DIR = Path(__file__).with_name("1.0.0")
MODEL_NAMES = ["trained.pkl", "single-tree.pkl", "adapted.pkl"]
PREDICTION_COLUMNS = ["survival", "lower", "upper"]


def run_score(model, directory):
    arguments = [RELEASE_DIR / "cohort.csv", "--mapping", RELEASE_DIR / "mapping.json", "--model", model]
    result = CliRunner().invoke(app, ["score", *map(str, arguments), "--out", str(directory / "scored.csv")])
    assert result.exit_code == 0, result.output
    return pd.read_csv(directory / "scored.csv")[PREDICTION_COLUMNS].to_numpy()


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_and_mapping_give_the_released_predictions(name, tmp_path):
    expected = pd.read_csv(RELEASE_DIR / "answers.csv").query("file == @name")[PREDICTION_COLUMNS].to_numpy()
    actual = run_score(RELEASE_DIR / name, tmp_path)
    np.testing.assert_allclose(actual[:30], expected[:30], atol=1e-6)
    np.testing.assert_allclose(actual[30:], expected[30:], atol=0.005)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_a_released_model_keeps_its_card_and_checksum_and_can_be_saved_again(name, tmp_path):
    model, stored = (load_model(RELEASE_DIR / name), pickle.loads((RELEASE_DIR / name).read_bytes()))
    assert {key: getattr(model.card, key) for key in stored["card"]} == stored["card"]
    assert model.checksum == stored["checksum"]
    save_model(model, tmp_path / "again.pkl")
    np.testing.assert_array_equal(
        run_score(tmp_path / "again.pkl", tmp_path), run_score(RELEASE_DIR / name, tmp_path)
    )


def test_corrupt_released_model_is_rejected(tmp_path, has_code):
    stored = pickle.loads((RELEASE_DIR / "trained.pkl").read_bytes())
    stored["card"]["deaths"] += 1
    (tmp_path / "edited.pkl").write_bytes(pickle.dumps(stored))
    with pytest.raises(InputError, match="checksum", check=has_code("damaged_model_file")):
        load_model(tmp_path / "edited.pkl")


def test_released_patient_opens_with_all_fields():
    patient, details, _ = read_patient_file(RELEASE_DIR / "patient.json")
    assert patient == {
        "age": 45, "gender": 1, "injury_type": 0, "sbp": 96, "gcs_eye": 3, "gcs_verbal": -1,
        "head": 4, "spine": 2, "spine_level": 0,
    }  # fmt: skip
    assert (details.reference, details.author, details.note) == ("A12", "Ward 3", "Made-up patient. Süd, <b>")
