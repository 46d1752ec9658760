import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader
from sklearn import metrics
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.evaluation.comparison.analysis import compare
from traumasurv.evaluation.comparison.methods import build_method_runners
from traumasurv.evaluation.folds import cross_predict
from traumasurv.model.training.trainer import train_on_cohort
from traumasurv.reports.rendering.json_output import render_json

METHODS_MODULE = "traumasurv.evaluation.comparison.methods"


def test_every_method_is_scored_on_the_same_patients_and_folds(comparison_cohort, comparison, quick_settings):
    triss = compute_clinical_scores(comparison_cohort.patients).triss_low
    sums = cross_predict(
        comparison_cohort, lambda subset, _: train_on_cohort(subset, quick_settings), 2
    ).survival
    shared, methods = ~np.isnan(triss + sums), comparison.standings.methods
    triss_loss, model_loss = (
        metrics.log_loss(comparison_cohort.survived[shared], p[shared]) for p in (triss, sums)
    )
    assert len(methods) == 10
    assert {method.calibration.patients.sum() for method in methods.values()} == {shared.sum()}
    assert methods["Tree sums"].figures["log_loss"].value == pytest.approx(model_loss)
    assert methods["TRISS, published"].differences["log_loss"].value == pytest.approx(
        triss_loss - model_loss, abs=1e-6
    )
    assert all(
        methods[name].figures["auc"].value > 0.7
        for name in methods
        if "ingle" not in name and "CART" not in name
    )


def test_the_ranking_has_the_default_model_and_triss_refitted_on_its_folds(comparison):
    ranked_methods, methods = comparison.ranking.together.entrants, comparison.standings.methods
    for ranked, compared in {"Model": "Tree sums", "TRISS, refitted": "TRISS, refitted"}.items():
        assert ranked_methods[ranked].figures["auc"].value == pytest.approx(
            methods[compared].figures["auc"].value
        )


def test_importances_are_fractions_over_the_17_inputs(comparison):
    assert (
        list(comparison.importance)
        == list(comparison.interactions)
        == ["Tree sums", "Single trees", "Random forest"]
    )
    for fractions in comparison.importance.values():
        assert (len(fractions), sum(fractions.values())) == (17, pytest.approx(1))


def test_triss_is_refitted_without_missing_vital_signs(comparison_cohort, quick_settings, monkeypatch):
    monkeypatch.setattr(f"{METHODS_MODULE}.build_method_runners", lambda *a: build_method_runners(*a)[:1])
    no_vitals = replace(
        comparison_cohort, patients=comparison_cohort.patients.replace({"sbp": np.nan, "rr": np.nan})
    )
    comparison = compare(no_vitals, 2, quick_settings)
    assert [name for name in comparison.standings.methods if "TRISS" in name] == ["TRISS, refitted"]
    assert all(label in comparison.triss_note for label in ("systolic BP", "respiratory rate"))


@pytest.fixture(scope="module")
def cohort_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("research") / "synthetic.csv"
    assert CliRunner().invoke(app, ["simulate", "3000", "--out", str(path)]).exit_code == 0
    return path


def read_pages(path):
    return [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]


def test_compare_prints_json_and_writes_four_pages(qapp, cohort_path, comparison, monkeypatch, tmp_path):
    monkeypatch.setattr("traumasurv.evaluation.comparison.analysis.compare", lambda *_: comparison)
    process = CliRunner().invoke(
        app, ["compare", str(cohort_path), "--json", "--pdf", str(tmp_path / "c.pdf")]
    )
    forest = comparison.standings.methods["Random forest"].figures["auc"].value
    assert (
        json.loads(process.stdout)["standings"]["methods"]["Random forest"]["figures"]["auc"]["value"]
        == forest
    )
    assert json.loads(process.stdout) == json.loads(render_json(comparison))
    first, scores, importance, pairs = read_pages(tmp_path / "c.pdf")
    assert all(name in scores for name in ("ROC", "MGAP", "TRISS, refitted"))
    assert f"Random forest {forest:.3f}" in first
    assert "Gini" in importance
    assert " × ".join(comparison.interactions["Tree sums"].rank_pairs()[0][:2]) in pairs


def test_survival_tree_gives_the_same_groups_in_text_json_and_pdf(qapp, cohort_path, tmp_path):
    command = ["survival-tree", str(cohort_path), "--horizon", "14"]
    groups = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["groups"]
    text = CliRunner().invoke(app, [*command, "--pdf", str(tmp_path / "t.pdf")]).stdout
    leaves, curves = [group for group in groups if group["name"]], read_pages(tmp_path / "t.pdf")[1]
    assert len(leaves) > 1
    assert sum(leaf["patients"] for leaf in leaves) == groups[0]["patients"]
    for leaf in leaves:
        assert leaf["conditions"][-1] in text
        assert f"{leaf['name']}: {leaf['patients']:,} patients" in curves


@pytest.mark.parametrize("command", ["compare", "survival-tree"])
def test_a_report_never_overwrites_its_cohort(cohort_path, command):
    process = CliRunner().invoke(app, [command, str(cohort_path), "--pdf", str(cohort_path)])
    assert process.exception.code == "output_is_input"


def test_compare_error_explains_how_to_install_scikit_learn(cohort_path):
    script = "import sys; sys.modules['sklearn'] = None; from traumasurv.cli.app import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", script, "compare", cohort_path], capture_output=True, text=True
    )
    assert process.returncode == 2
    assert "pip install scikit-learn" in process.stderr
