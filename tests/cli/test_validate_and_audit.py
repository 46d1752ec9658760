import json

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame

UNSAFE_TEXT = "<b>A&E</b>\x1b[31m"


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def read_pdf_text(path):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


@pytest.fixture(scope="module")
def synthetic_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "synthetic.csv"
    table = build_export_frame(simulate(800))
    table["id"] = [f"P{row:04}" for row in table.index]
    table["arrival_date"] = pd.date_range("2023-01-01", periods=len(table))
    table["crew"] = [UNSAFE_TEXT, "night"] * 400
    table.to_csv(path, index=False)
    return path


def test_validate_json_and_pdf_have_the_same_metrics(qapp, synthetic_file, tmp_path):
    result = run_cli("validate", synthetic_file, "--model", "india", "--json", "--pdf", tmp_path / "v.pdf")
    metrics = json.loads(result.stdout, parse_constant=pytest.fail)
    text = read_pdf_text(tmp_path / "v.pdf")
    assert f"{metrics['against_triss']['triss']['auc']['value']:.3f}" in text
    assert f"{metrics['coverage']['all']['covered']:.1%}" in text
    for heading in ("Abstract", "Missing data", "Fairness", "Decision curve", "Discussion", "Open science"):
        assert heading in text


def test_validate_cross_validates_the_requested_method(synthetic_file):
    options = "--folds 2 --method single-tree --chains 2 --burn-in 200 --samples 200 --json"
    result = run_cli("validate", synthetic_file, *options.split())
    assert [card["method"] for card in json.loads(result.stdout)["cards"]] == ["single-tree"] * 2


def test_validate_rejects_training_options_with_a_model(synthetic_file):
    error = run_cli("validate", synthetic_file, "--model", "india", "--folds", 3).exception
    assert error.code == "conflicting_options"


@pytest.mark.parametrize(("options", "threshold"), [([], 0.5), (["--threshold", 0.9], 0.9)])
def test_audit_threshold_selects_the_unexpected_outcomes(synthetic_file, options, threshold):
    audit = json.loads(run_cli("audit", synthetic_file, "--model", "india", "--json", *options).stdout)
    survival = np.array([death["survival"] for death in audit["deaths"]], float)
    assert ((survival > 0.5) & (survival < 0.9)).any()
    assert [death["unexpected"] for death in audit["deaths"]] == list(survival > threshold)
    assert threshold - 0.1 < max(row["survival"] for row in audit["unexpected_survivors"]) < threshold


def test_audit_requires_a_model(synthetic_file):
    result = run_cli("audit", synthetic_file)
    assert result.exit_code == 2
    assert "--model" in result.stderr


def test_the_audit_pdf_lists_every_death_of_the_period(qapp, synthetic_file, tmp_path):
    options = "--model us --from 2023-01-01 --to 2023-12-31 --funnel crew --identify"
    result = run_cli("audit", synthetic_file, *options.split(), "--pdf", tmp_path / "a.pdf")
    year = pd.read_csv(synthetic_file).head(365)
    died, text = year["id"][year["outcome"] == "dead"], read_pdf_text(tmp_path / "a.pdf")
    assert len(died) > 10
    assert all(patient in text for patient in died)
    assert all(phrase in text for phrase in ("Verdict", "VLAD", "Funnel plot", "synthetic", "<b>A&E</b>"))
    assert "<b>A&E</b>" in result.stdout
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize("command", ["audit", "validate"])
def test_a_pdf_never_overwrites_the_cohort(synthetic_file, command):
    error = run_cli(command, synthetic_file, "--model", "us", "--pdf", synthetic_file).exception
    assert error.code == "output_is_input"
