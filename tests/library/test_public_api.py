import subprocess
import sys
from datetime import date

import pandas as pd
import pytest
from typer.testing import CliRunner

import traumasurv
from traumasurv import InputError
from traumasurv.cli.app import app
from traumasurv.cohorts.writing import build_export_frame, write_table

QUICK_SETTINGS = {"trees": 10, "chains": 2, "burn_in": 40, "samples": 40}
COHORT = traumasurv.simulate(600)


@pytest.fixture(scope="module")
def cohort_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "registry.csv"
    write_table(build_export_frame(COHORT), path)
    return path


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_import_loads_no_numerical_library():
    script = "import sys, traumasurv; sys.exit(bool({'numpy', 'pandas', 'numba'} & set(sys.modules)))"
    assert subprocess.call([sys.executable, "-c", script]) == 0


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(traumasurv, name).__doc__ for name in traumasurv.__all__)


def test_train_matches_the_cli(cohort_path, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK_SETTINGS.items()]
    run_cli("train", cohort_path, "--out", tmp_path / "command.pkl", "--seed=3", *options)
    traumasurv.save_model(
        traumasurv.train(pd.read_csv(cohort_path), seed=3, name="ours", population="Here", **QUICK_SETTINGS),
        str(tmp_path / "own"),
    )
    library_model, cli_model = (traumasurv.load_model(tmp_path / name) for name in ("own", "command.pkl"))
    assert library_model.assess(age=45, head=4).survival == cli_model.assess(age=45, head=4).survival
    assert (library_model.card.name, library_model.card.population) == ("ours", "Here (synthetic)")


@pytest.mark.parametrize("day", ["2024-03-01", date(2024, 3, 1), pd.Timestamp("2024-03-01 09:30")])
def test_audit_applies_the_period_and_selection(day):
    table = build_export_frame(COHORT)
    expected = (table["arrival_date"] >= "2024-03-01") & (table["age"].astype(float) >= 40)
    result = traumasurv.audit("TRISS", COHORT, first_day=day, where="age>=40")
    assert 0 < result.rows == expected.sum() < len(table)
    assert len(repr(result)) < 600


def test_validate_matches_the_cli(cohort_path):
    result = traumasurv.validate("us", str(cohort_path))
    assert traumasurv.summary(result) in run_cli("validate", cohort_path, "--model", "us")
    assert len(repr(result)) < 600


def test_parse_problems_raise_a_warning(cohort_path):
    frame = pd.read_csv(cohort_path)
    frame.loc[5, "age"] = 450
    with pytest.warns(UserWarning, match="450"):
        traumasurv.train(frame, **QUICK_SETTINGS)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "code", "named"),
    [
        ("train", [COHORT], {"tres": 3}, "invalid_call", "'tres'.*method"),
        ("train", [COHORT], {"trees": 2.5}, "invalid_argument", "`trees`.*2.5"),
        ("train", [COHORT], {"method": "forest"}, "invalid_settings", "single-tree"),
        ("train", [COHORT], {"predictors": "lactate"}, "unknown_column", "lactate"),
        ("train", [[1, 2]], {}, "invalid_argument", "`patients`.*DataFrame"),
        ("adapt", [COHORT, "india"], {}, "invalid_argument", "`model`"),
        ("adapt", ["india"], {}, "invalid_call", "patients"),
        ("validate", ["france", COHORT], {}, "unknown_model", "'france'"),
        ("validate", ["us", COHORT], {"seed": -1}, "invalid_argument", "`seed`.*-1"),
        ("cross_validate", [COHORT], {"folds": 1}, "too_few_folds", "2 folds"),
        ("audit", ["us", COHORT], {"first_day": "1/2/2024"}, "invalid_argument", "`first_day`.*1/2/2024"),
        (
            "audit",
            ["us", COHORT],
            {"last": "year", "last_day": "2024-01-01"},
            "conflicting_options",
            "`last`",
        ),
        ("audit", ["us", COHORT], {"last": "month"}, "invalid_argument", "'quarter'.*'year'.*'month'"),
        ("audit", ["us", COHORT], {"against_earlier": "no"}, "invalid_argument", "`against_earlier`.*'no'"),
        ("audit", ["us", COHORT], {"triss_set": "2009"}, "invalid_argument", "'1995'"),
        ("load_model", [None], {}, "invalid_argument", "`name_or_path`.*None"),
    ],
)
def test_invalid_argument_raises_input_error_with_the_cause(has_code, name, arguments, keywords, code, named):
    with pytest.raises(InputError, match=named, check=has_code(code)):
        getattr(traumasurv, name)(*arguments, **keywords)
