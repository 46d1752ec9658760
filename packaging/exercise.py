"""Commands that together cover every kernel, file format and report, and utilities to run them."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PATIENT_OPTIONS = "--age 62 --gender male --injury-type blunt --sbp 95 --gcs-motor 5 --head 4 --thorax 3"
_SHORT_SCHEDULE = "--chains 2 --burn-in 100 --samples 100 --thin 2"
_ICD_CSV = "id,age,sex,icd_codes\n1,45,M,S06.5X0A; S27.1\n2,70,F,S72.0\n"
COMMANDS = [
    f"predict {PATIENT_OPTIONS} --pdf patient.pdf",
    f"train cohort.csv --with unit --trees 10 {_SHORT_SCHEDULE} --out sum.pkl",
    f"train cohort.csv --method single-tree {_SHORT_SCHEDULE} --out tree.pkl",
    "adapt cohort.csv --model us --out adapted.pkl",
    "score cohort.xlsx --model sum.pkl --out scored.xlsx",
    "score coded.csv --model india --out estimated.csv",
    "validate cohort.csv --model tree.pkl --pdf validation.pdf --figures figures",
    "audit cohort.csv --model adapted.pkl --funnel unit --pdf audit.pdf",
    "survival-tree cohort.csv --folds 2 --pdf survival-tree.pdf",
]


def require(condition: object, description: str) -> None:
    """Print `description` as passed, or exit with it if `condition` is false."""
    if not condition:
        raise SystemExit(f"FAILED: {description}")
    print(f"ok: {description}", flush=True)


def run(program: Sequence[str | Path], command: str, directory: Path, **options: Any) -> str:
    """Run `program` with the arguments in `command`, in `directory`, and return its stdout.

    `options` are passed to `subprocess.run`. Exits if the command fails or has to compile a kernel.
    """
    process = subprocess.run(
        [*program, *command.split()],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=900,
        **options,
    )
    if process.returncode or "this build lacks" in process.stderr or "Traceback" in process.stderr:
        raise SystemExit(
            f"`{command}` failed with status {process.returncode}:\n{process.stdout}{process.stderr}"
        )
    return str(process.stdout)


def make_inputs(program: Sequence[str | Path], directory: Path, **options: Any) -> None:
    """Write the input files of `COMMANDS` to `directory`, using `program` and the `options` of `run`."""
    (directory / "coded.csv").write_text(_ICD_CSV)
    for name in ("cohort.csv", "cohort.xlsx"):
        run(program, f"simulate 600 --out {name}", directory, **options)


def build_clean_environment(home: Path) -> dict[str, str]:
    """Return the environment of a new user whose home directory is `home`, with no Python on PATH."""
    inherited = ("DISPLAY", "XAUTHORITY", "LC_ALL", "SYSTEMROOT", "SYSTEMDRIVE", "WINE")
    environment = {name: value for name, value in os.environ.items() if name.startswith(inherited)}
    environment.pop("WINEPATH", None)
    overridden = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP", "PATH")
    return environment | dict.fromkeys(overridden, str(home))
