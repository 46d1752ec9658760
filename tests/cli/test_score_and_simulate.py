import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError
from traumasurv.model import scoring
from traumasurv.model.assessment import assess
from traumasurv.model.store import load_model

REGISTRY_CSV = """\
ID,Age,Sex,Injury type,SBP,RR,GCS,Head,Face,Neck,Thorax,Spine,Abdomen,Upper limb,Lower limb,External,note
007,45,M,blunt,120,18,13,4,0,0,2,3,0,0,0,0,=1+1
008,450,F,blunt,120,18,15,0,0,0,2,0,0,0,0,0,
009,30,F,burn,,18,15,0,0,0,0,0,0,0,0,4,seen
"""


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.fixture
def registry_path(tmp_path):
    path = tmp_path / "registry.csv"
    path.write_text(REGISTRY_CSV)
    return path


def test_every_row_has_a_prediction_or_a_reason(registry_path, tmp_path):
    output = run_cli("score", registry_path, "--model", "india", "--out", tmp_path / "out.csv")
    first, invalid, burn = pd.read_csv(tmp_path / "out.csv", dtype={"id": str}).to_dict("records")
    assert (first["id"], first["model"], first["iss"], first["rts"]) == ("007", "india", 29, 7.8408)
    logits = -0.4499 + 0.8085 * 7.8408 - 0.0835 * np.array([29, 20])
    assert [first["triss"], first["triss_high"]] == pytest.approx(1 / (1 + np.exp(-logits)))
    assert "spine level" in first["note"] and first["note (input)"] == "'=1+1"
    assert np.isnan([invalid[name] for name in ("survival", "lower", "upper", "iss", "rts", "triss")]).all()
    assert invalid["note"].startswith("Row 3, column 'Age'") and "'450'" in invalid["note"]
    assert 0 < burn["survival"] < 1 and np.isnan(burn["triss"])
    assert "burns" in burn["note"] and "sbp" in burn["note"]
    assert "Row 3, column 'Age'" in output and "2 of 3 rows have a number" in output


def test_unsupported_injury_type_has_no_prediction(registry_path, tmp_path):
    run_cli("score", registry_path, "--model", "us", "--out", tmp_path / "out.xlsx")
    burn = pd.read_excel(tmp_path / "out.xlsx", engine="openpyxl").iloc[2]
    assert np.isnan(burn["survival"]) and "blunt" in burn["note"]


def test_score_cohort_matches_assess(registry_path):
    model, cohort = load_model("india"), read_cohort(registry_path)
    scored = scoring.score_cohort(model, cohort)
    for row in (0, 2):
        estimate = assess([model], cohort.patients.get_patient(row)).answers[0].estimate
        expected = [estimate.survival, estimate.lower, estimate.upper]
        assert scored.loc[row, ["survival", "lower", "upper"]].tolist() == pytest.approx(expected, abs=1e-6)


def test_batch_size_does_not_change_scores(monkeypatch):
    model, cohort, progress_values = load_model("india"), simulate(100), []
    unbatched = scoring.score_cohort(model, cohort)
    monkeypatch.setattr(scoring, "_SCORING_BATCH_SIZE", 40)
    pd.testing.assert_frame_equal(
        scoring.score_cohort(model, cohort, progress=progress_values.append), unbatched
    )
    assert progress_values == [0, 0.4, 0.8]


def test_the_output_never_overwrites_the_input(registry_path, has_code):
    with pytest.raises(InputError, check=has_code("output_is_input")):
        run_cli("score", registry_path, "--model", "india", "--out", registry_path)
    assert registry_path.read_text() == REGISTRY_CSV


def test_simulate_writes_the_seeded_cohort(tmp_path, has_code):
    assert "40 synthetic patients" in run_cli("simulate", 40, "--out", tmp_path / "made.csv", "--seed", 5)
    assert read_cohort(tmp_path / "made.csv").compute_fingerprint() == simulate(40, 5).compute_fingerprint()
    with pytest.raises(InputError, match="5,000,000", check=has_code("invalid_patient_count")):
        run_cli("simulate", 0, "--out", tmp_path / "none.csv")
