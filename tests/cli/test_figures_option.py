import json

import openpyxl
import pytest
from typer.testing import CliRunner

from traumasurv.cli.app import app


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def cohort_path(qapp, tmp_path):
    run_cli("simulate", 600, "--out", tmp_path / "tables.xlsx")
    return tmp_path / "tables.xlsx"


def test_validate_writes_svg_and_png_charts_and_one_workbook(cohort_path, tmp_path):
    directory = tmp_path / "figures"
    result = json.loads(
        run_cli("validate", cohort_path, "--model", "india", "--json", "--figures", directory).stdout
    )
    chart_names = [{path.stem for path in directory.glob(pattern)} for pattern in ("*.svg", "*.png")]
    assert chart_names[0] == chart_names[1] >= {"roc", "calibration", "decision", "importance"}
    workbook = openpyxl.load_workbook(directory / "tables.xlsx")
    assert workbook["1 Patient characteristics"]["B2"].value == result["groups"]["All patients"]["patients"]
    assert [row[0] for row in workbook["2 Published scores"].values][1:] == list(
        result["ranking"]["together"]["entrants"]
    )


def test_audit_writes_its_figures(cohort_path, tmp_path):
    directory = tmp_path / "figures"
    assert run_cli("audit", cohort_path, "--model", "india", "--figures", directory).exit_code == 0
    assert {path.name for path in directory.iterdir()} >= {"calibration.svg", "vlad.png", "tables.xlsx"}


@pytest.mark.parametrize("command", ["validate", "audit"])
def test_tables_never_overwrite_the_cohort(cohort_path, command):
    error = run_cli(command, cohort_path, "--model", "us", "--figures", cohort_path.parent).exception
    assert error.code == "output_is_input"
