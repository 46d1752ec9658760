"""Starting the program through run.py, and as the installed command in a subprocess."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path
from unittest.mock import Mock

import pytest
from pypdf import PdfReader

from traumasurv.cli.app import main
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame, write_table
from traumasurv.review.database import ReviewDatabase

ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 240  # a new installation compiles its kernels


@pytest.fixture
def launcher(tmp_path):
    """The globals of a copy of run.py in an empty project."""
    (tmp_path / "pyproject.toml").touch()
    return runpy.run_path(shutil.copy(ROOT / "run.py", tmp_path))


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run")
def test_installed_command_completes_the_gui_scenario(tmp_path):
    write_table(build_export_frame(simulate(200)), tmp_path / "cohort.xlsx")
    startup_code = f"import gui_scenario; gui_scenario.install_scenario({str(tmp_path)!r}, fits_models=False)"
    (tmp_path / "sitecustomize.py").write_text(startup_code)
    import_path = os.pathsep.join([str(tmp_path), str(ROOT / "packaging/runtime")])
    process = subprocess.run(
        [
            "xvfb-run",
            "-a",
            "-s",
            "-screen 0 1440x900x24",
            Path(sysconfig.get_path("scripts"), "trauma-survival"),
        ],
        env=os.environ | {"PYTHONPATH": import_path, "QT_QPA_PLATFORM": "xcb"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    record = json.loads((tmp_path / "scenario.json").read_text())
    assert record["typed_patient"] == {"age": 40}
    assert len(record["random_patient"]) > 1
    assert "TRISS" in PdfReader(tmp_path / "window.pdf").pages[0].extract_text()
    assert "cohort.xlsx" in PdfReader(tmp_path / "window-audit.pdf").pages[0].extract_text()
    (case,) = ReviewDatabase.open(tmp_path / "window.review").load_cases()
    assert case.entry.judgement == "Preventable"
    assert b"<svg" in (tmp_path / "window.svg").read_bytes()


def test_launcher_names_the_required_version_on_an_older_python(launcher, monkeypatch):
    requirement = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["requires-python"]
    monkeypatch.setattr(sys, "version_info", (3, 13, 9))
    with pytest.raises(SystemExit, match=f"Python {requirement.removeprefix('>=')} or later"):
        launcher["main"]([])
    assert not launcher["ENVIRONMENT"].exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows environments hold no symlinks")
def test_launcher_accepts_only_a_symlinked_environment_of_its_own_python(launcher, monkeypatch):
    is_current, environment = launcher["is_environment_current"], launcher["ENVIRONMENT"]
    assert not is_current()
    venv.create(environment, symlinks=False)
    assert not is_current()
    venv.create(environment, symlinks=True, clear=True)
    assert is_current()
    monkeypatch.setattr(sys, "version", "3.99.0")
    assert not is_current()


def test_wildcards_in_arguments_are_not_expanded_on_windows(monkeypatch):
    typer_main = Mock()
    monkeypatch.setattr("typer.core._main", typer_main)
    monkeypatch.setattr("traumasurv.cli.app.install_cleanup_handlers", Mock())
    main()
    assert typer_main.call_args.kwargs["windows_expand_args"] is False
