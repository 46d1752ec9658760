import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import traumasurv
from traumasurv.cli.app import app
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.predictors import add_custom_predictors, attach_custom_predictors
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.errors import InputError
from traumasurv.model.explanation.surrogate_tree import fit_surrogate_tree
from traumasurv.model.store import load_model, save_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import train_on_cohort

OPTIONS = ["--trees", "20", "--chains", "2", "--burn-in", "60", "--samples", "64"]


def make_cohort(count, seed):
    """Return a synthetic cohort and its true survival. Of its custom columns, only lactate affects risk."""
    cohort, rng = simulate(count, seed), np.random.default_rng([seed, 1])
    baseline, latent = cohort.metadata["true_survival"].to_numpy(), rng.normal(size=count)
    truth = 1 / (1 + (1 - baseline) / baseline * np.exp(1.3 * latent))
    columns = {
        "lactate": np.exp(0.7 + 0.5 * latent).round(1).astype(str),
        "ward": np.where(np.arange(count) < 6, "Secret", rng.choice(["North", "South", "East"], count)),
    }
    survived = (rng.random(count) < truth).astype(np.float32)
    return replace(
        cohort, survived=survived, unmapped_columns=cohort.unmapped_columns.assign(**columns)
    ), truth


def compute_loss(survival, truth):
    return np.mean(-truth * np.log(survival) - (1 - truth) * np.log(1 - survival))


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "ours.pkl"
    save_model(
        adapt_to_cohort(
            load_model("india"), add_custom_predictors(make_cohort(1000, 1)[0], ["lactate:worse", "ward"])
        ),
        path,
    )
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return load_model(model_path)


def test_adaptation_recovers_most_of_the_true_gain_and_covers_the_truth(model):
    holdout, truth = make_cohort(1500, 2)
    survival, lower, upper = model.predict(attach_custom_predictors(holdout, model.inputs).patients)
    baseline_loss = compute_loss(holdout.metadata["true_survival"].to_numpy(), truth)
    assert baseline_loss - compute_loss(survival, truth) > 2 / 3 * (
        baseline_loss - compute_loss(truth, truth)
    )
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.9


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), input_name=st.sampled_from(["lactate", "head", "thorax"]))
def test_monotonicity_holds_with_any_missing_inputs(model, seed, input_name):
    patient, rng = model.sample_patients(1, seed).get_patient(0), np.random.default_rng(seed)
    known = {name: value for name, value in patient.items() if rng.random() < 0.6}
    curves = model.predict(
        Patients.from_columns(known | {input_name: model.inputs[input_name].grid}, model.inputs)
    )
    assert (np.diff(curves) <= 0).all()


def test_missing_value_widens_the_interval_and_outlier_gets_a_note(model):
    patient = {"age": 70, "sbp": 90, "rr": 20, "gcs_total": 9, "head": 4, "no_other_injuries": True}
    missing, known, highest, outlier = (
        model.assess(**patient, lactate=value) for value in (None, 2, model.inputs["lactate"].high, 1e6)
    )
    assert missing.upper - missing.lower > 1.3 * (known.upper - known.lower)
    assert outlier.survival == highest.survival
    range_note, category_note = (
        model.inputs[name].find_unseen(np.empty(0))[1] for name in ("lactate", "ward")
    )
    assert [range_note in result.answers[0].notes for result in (highest, outlier)] == [False, True]
    assert category_note in model.assess(**patient, ward="West").answers[0].notes


def test_the_file_holds_no_rare_category(model_path):
    assert b"North" in model_path.read_bytes()
    assert b"Secret" not in model_path.read_bytes()


def test_importance_and_surrogate_tree_include_the_predictor(model):
    importance = model.compute_importance()
    assert importance["lactate"] > 5 * importance["ward"]
    assert any(
        node.question and "lactate" in node.question.describe_branch(True)
        for node in fit_surrogate_tree(model).nodes
    )


def test_patients_without_the_custom_predictors_are_rejected(model, has_code):
    with pytest.raises(InputError, match="lactate", check=has_code("predictors_not_attached")):
        model.predict(simulate(3).patients)


@pytest.mark.parametrize("fraction", [0.15, 0.5])
def test_predictor_recorded_mainly_at_high_risk_stays_calibrated(quick_settings, fraction):
    cohort, truth = make_cohort(2500, 3)
    noisy_survival = truth + np.random.default_rng(0).normal(0, 0.03, len(truth))
    lactate = cohort.unmapped_columns["lactate"].where(
        noisy_survival < np.quantile(noisy_survival, fraction), ""
    )
    cohort = add_custom_predictors(
        replace(cohort, unmapped_columns=cohort.unmapped_columns.assign(lactate=lactate)), ["lactate"]
    )
    expected = np.sum(1 - train_on_cohort(cohort, quick_settings).predict(cohort.patients).survival)
    assert expected == pytest.approx(np.sum(1 - cohort.survived), rel=0.13)


def test_score_and_audit_map_the_predictor_and_report_its_absence(model_path, model, tmp_path):
    table = build_export_frame(make_cohort(200, 4)[0])
    table.rename(columns={"lactate": "LAC"}).to_csv(export := tmp_path / "export.csv", index=False)
    mapping = {"format": "trauma-survival mapping", "version": 1, "columns": {"LAC": "predictor:lactate"}}
    (tmp_path / "mapping.json").write_text(json.dumps(mapping))
    scoring = ["score", export, "--model", model_path, "--out", tmp_path / "scored.csv"]
    assert "no column 'lactate'" in run_cli(*scoring).output
    assert "no column 'lactate'" in " ".join(run_cli("audit", export, "--model", model_path).output.split())
    assert "no column" not in run_cli(*scoring, "--mapping", tmp_path / "mapping.json").output
    scored = pd.read_csv(tmp_path / "scored.csv")
    np.testing.assert_allclose(scored["survival"], model.score(table)["survival"], atol=1e-6)


def test_cli_reports_predictor_gain_and_use_of_insist(tmp_path):
    export, output = tmp_path / "export.csv", tmp_path / "new.pkl"
    build_export_frame(make_cohort(900, 5)[0]).to_csv(export, index=False)
    gain = json.loads(run_cli("validate", export, "--with", "lactate", "--json", *OPTIONS).stdout)["gain"]
    assert gain["found"]
    summary, _, technical = run_cli(
        "train", export, "--with", "ward", "--out", output, *OPTIONS
    ).output.partition("Technical")
    assert "Read 'ward' as one of East, North, South." in summary
    assert "No gain: adding ward" in summary
    assert ("R-hat of" in summary, "R-hat of" in technical) == (False, True)
    assert (
        run_cli("train", export, "--with", "days", "--out", output, *OPTIONS).exception.code
        == "outcome_leakage"
    )
    run_cli("train", export, "--with", "days", "--insist", "--out", output, *OPTIONS)
    assert any("'days'" in limit and "insist" in limit for limit in traumasurv.load_model(output).card.limits)
