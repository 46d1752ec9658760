import json
import math
import os
import subprocess
import sys

import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.clinical.screening import FIELDS
from traumasurv.errors import InputError

PATIENT_OPTIONS = "--age 45 --injury-type blunt --sbp 96 --rr 24 --gcs-total 13 --head 4 --thorax 2 --spine 3"


def run_predict(options):
    return CliRunner().invoke(app, ["predict", *options.split()], catch_exceptions=False).stdout


def test_every_field_has_an_option():
    help_text = run_predict("--help")
    assert [name for name in FIELDS if f"--{name.replace('_', '-')} " not in help_text] == []


def test_every_population_predicts_and_omitted_inputs_are_missing():
    rows = json.loads(run_predict(f"{PATIENT_OPTIONS} --json"))
    assert [row["model"] for row in rows] == ["india", "us"]
    assert all(0 < row["lower"] < row["survival"] < row["upper"] <= 1 for row in rows)
    assert (rows[0]["iss"], rows[0]["triss"]) == (None, None)
    assert "TRISS needs ISS" in rows[0]["note"]
    assert "ISS at least 20" in run_predict(PATIENT_OPTIONS)


def test_spine_level_and_coefficient_set_determine_triss():
    options = f"{PATIENT_OPTIONS} --no-other-injuries --model india --json"
    (no_level,) = json.loads(run_predict(options))
    assert no_level["iss"] == 29
    assert no_level["triss"] < no_level["triss_high"]
    (row,) = json.loads(run_predict(f"{options} --spine-level cervical --triss-set 1987"))
    assert (row["iss"], row["rts"]) == (20, 7.8408)
    assert row["triss"] == pytest.approx(1 / (1 + math.exp(1.2470 - 0.9544 * 7.8408 + 0.0768 * 20)))


def test_unsupported_injury_type_has_no_prediction():
    (row,) = json.loads(run_predict("--injury-type burn --model us --json"))
    assert row["survival"] is None
    assert "blunt" in row["note"]


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ("--age 130", "invalid_value", "Age.*0-120"),
        ("--gcs-eye 5", "invalid_value", "GCS eye.*1-4"),
        ("--age 3 --pdf nowhere/report.pdf", "output_directory_missing", "report.pdf"),
        ("", "no_values", None),
    ],
)
def test_invalid_input_is_rejected_by_name(has_code, options, code, named):
    with pytest.raises(InputError, match=named, check=has_code(code)):
        run_predict(options)


def test_qt_loads_only_for_a_pdf_which_needs_no_display(tmp_path):
    script = (
        "import sys; from traumasurv.cli.app import app\n"
        "app(['predict', '--age', '45'], standalone_mode=False)\n"
        "assert not {'PySide6', 'pandas'} & set(sys.modules)\n"
        "app(['predict', '--age', '45', '--pdf', 'report.pdf'])"
    )
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in display_variables}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=tmp_path, check=True)
    assert "Provisional" in PdfReader(tmp_path / "report.pdf").pages[0].extract_text()


def test_unknown_coefficient_set_error_lists_the_valid_sets():
    result = CliRunner().invoke(app, ["predict", "--age", "3", "--triss-set", "2020"])
    assert (result.exit_code, "'1995', '1987'" in result.output) == (2, True)
