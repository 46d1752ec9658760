"""Smoke-test the artifacts in dist/ as an end user, and compare their predictions with the source's."""

import csv
import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import exercise
from exercise import require
from layout import ARCHIVE, ARTIFACTS, CONSOLE_EXE, DIST, GUI_EXE, IMPORT_PATH, IS_WINDOWS, NAME, SYSTEM
from python_calamine import CalamineWorkbook

MAX_ARTIFACT_BYTES = 170e6
TOLERANCE = 1e-6
NOBODY_ID = 65534
PREDICTION_COLUMNS = ("survival", "lower", "upper")
REPORTS = ("patient", "validation", "audit", "survival-tree", "window", "window-audit")


def unpack_archive(directory: Path) -> Path:
    shutil.unpack_archive(ARCHIVE, directory, **({} if IS_WINDOWS else {"filter": "data"}))  # type: ignore[arg-type]
    return directory / NAME


def set_writable(program: Path, writable: bool) -> None:
    """Add or remove write permission on the directory `program` and its contents, according to `writable`."""
    for path in (program, *program.rglob("*")):
        mode = path.stat().st_mode
        path.chmod(mode | 0o200 if writable else mode & ~0o222)


def create_user_options(home: Path) -> dict[str, Any]:
    """Create `home` and return the `exercise.run` options of an unprivileged user.

    Root ignores file permissions, so under root the commands run as `nobody`.
    """
    home.mkdir()
    environment = exercise.build_clean_environment(home)
    if sys.platform == "win32" or os.getuid():
        return {"env": environment}
    if "XAUTHORITY" in environment:  # the cookie of the test's Xvfb display
        environment["XAUTHORITY"] = str(shutil.copy(environment["XAUTHORITY"], home))
    for path in (home, *home.iterdir()):
        os.chown(path, NOBODY_ID, NOBODY_ID)
    return {"env": environment, "user": NOBODY_ID, "group": NOBODY_ID, "extra_groups": []}


def collect_predictions(program: list[str | Path], directory: Path, **options: Any) -> list[float]:
    """Return the shipped models' predictions for one incomplete patient and for cohort.csv in `directory`."""
    rows = json.loads(
        exercise.run(program, f"predict {exercise.PATIENT_OPTIONS} --json", directory, **options)
    )
    exercise.run(program, "score cohort.csv --model india --out scored.csv", directory, **options)
    with (directory / "scored.csv").open(encoding="utf-8-sig", newline="") as file:
        rows += csv.DictReader(file)
    return [float(row[name]) for row in rows for name in PREDICTION_COLUMNS if row[name] not in ("", None)]


def collect_source_predictions(directory: Path, cohort_path: Path) -> list[float]:
    """Return `collect_predictions` of the source tree for `cohort_path`, run in the new `directory`."""
    directory.mkdir()
    shutil.copy(cohort_path, directory)
    variables = {
        "PYTHONPATH": os.pathsep.join(IMPORT_PATH),
        "PYTHONUTF8": "1",
        "NUMBA_CACHE_DIR": str(directory),
    }
    return collect_predictions([sys.executable, "-m", "traumasurv"], directory, env=os.environ | variables)


def check_commands(program: Path, home: Path, run_options: dict[str, Any]) -> None:
    """Run every command of the build in `program`, and compare its predictions with the source's."""
    console: list[str | Path] = [program / CONSOLE_EXE]
    exercise.make_inputs(console, home, **run_options)
    with ThreadPoolExecutor() as pool:
        source = pool.submit(collect_source_predictions, home.parent / "source", home / "cohort.csv")
        for command in exercise.COMMANDS:
            exercise.run(console, command, home, **run_options)
            print(f"ok: {command}", flush=True)
        frozen = collect_predictions(console, home, **run_options)
    max_error = max(abs(a - b) for a, b in zip(frozen, source.result(), strict=True))
    require(
        max_error <= TOLERANCE, f"{len(frozen):,} values differ from the source's by at most {max_error:.1e}"
    )


def check_window(program: Path, home: Path, run_options: dict[str, Any]) -> None:
    """Run the GUI scenario with the build in `program`, and check the files that it writes to `home`."""
    options = run_options | {"env": run_options["env"] | {"TRAUMA_SURVIVAL_TOUR": str(home)}}
    exercise.run([program / GUI_EXE], "", home, **options)
    shutil.copy(home / "window.png", DIST / f"screenshot-{SYSTEM}.png")
    record = json.loads((home / "scenario.json").read_text())
    require(record["typed_patient"] == {"age": 40}, "a typed patient")
    require(len(record["random_patient"]) > 1, "a random patient")
    require("cohort.xlsx" in record["cohort"], "the window opened a workbook")
    require(b"<svg" in (home / "window.svg").read_bytes(), "the window saved a chart")
    require((home / "window.pkl").exists(), "the window validated, adapted, trained and saved a model")
    review = "audit cohort.xlsx --model triss --review window.review --verdicts verdicts.xlsx"
    exercise.run([program / CONSOLE_EXE], review, home, **run_options)
    verdict_rows = CalamineWorkbook.from_path(home / "verdicts.xlsx").get_sheet_by_index(0).to_python()
    has_verdict = any("Preventable" in row for row in verdict_rows)
    require(has_verdict, "a command read the window's verdict from its review file")


def run_smoke_test(directory: Path) -> None:
    """Unpack the build into the empty `directory` and run all checks."""
    for artifact in ARTIFACTS:
        size = artifact.stat().st_size
        require(size <= MAX_ARTIFACT_BYTES, f"{artifact.name} is {size / 1e6:.1f} MB")
    program, home = unpack_archive(directory / "Hôpital général"), directory / "Zoë Müller"
    run_options, shipped = create_user_options(home), set(program.rglob("*"))
    set_writable(program, False)
    try:
        check_commands(program, home, run_options)
        check_window(program, home, run_options)
    finally:
        set_writable(program, True)
    for name in REPORTS:
        pdf = (home / f"{name}.pdf").read_bytes()
        require(pdf.startswith(b"%PDF") and b"/FontFile" in pdf, f"{name}.pdf has text")
    require({".svg", ".png", ".xlsx"} <= {path.suffix for path in home.glob("figures/*")}, "the figures")
    require(set(program.rglob("*")) == shipped, "nothing was compiled, or added to the program's directory")
    if sys.platform == "win32":
        from smoke_installer import check_installer

        check_installer(directory / "Programmes installés", home, run_options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary).chmod(0o755)
        run_smoke_test(Path(temporary))
    print("The smoke test passed.")
