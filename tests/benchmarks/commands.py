"""Wall time and peak memory of each command, run in its own process."""

import subprocess
import sys

import numpy as np
from timing import SEED, format_duration, time_call

from traumasurv.clinical.screening import REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame, write_table

PATIENT_OPTIONS = "--age 61 --gender female --injury-type blunt --sbp 88 --gcs-motor 5 --head 3 --abdomen 4"
COMMAND_TEMPLATES = {
    "score": "score {size}.csv --model india --out scored.csv",
    "score, from ICD-10 codes": "score {size}-icd.csv --model india --out scored.csv",
    "score, xlsx to xlsx": "score {size}.xlsx --model india --out scored.xlsx",
    "adapt": "adapt {size}.csv --model india --out adapted.pkl",
    "adapt with a column, and its gain": "adapt {size}.csv --model india --out a.pkl --with lactate",
    "validate, with PDF and figures": "validate {size}.csv --model india --pdf out.pdf --figures figures",
    "audit, with units and PDF": "audit {size}.csv --model india --funnel unit --pdf out.pdf",
    "audit against earlier patients": "audit {size}.csv --model india --last year --against-earlier",
}
MAX_XLSX_ROWS = 15_000
_ICD_CODES = {
    "head": "S06.5",
    "face": "S02.4",
    "thorax": "S27.1",
    "abdomen": "S36.0",
    "lower_extremity": "S72.3",
}


def time_command(command, directory):
    """Return (seconds, formatted peak memory) of `command`, run in `directory`.

    A small wrapper process starts it, because a child's peak RSS starts at its parent's RSS.
    """
    wrapper = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
    wrapper += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    argv = [sys.executable, "-S", "-c", wrapper, sys.executable, "-m", "traumasurv", *command.split()]
    seconds, kilobytes = time_call(lambda: subprocess.check_output(argv, cwd=directory))
    result = seconds, f"{int(kilobytes) * 1024 / 1e6:,.0f} MB"
    print(command, format_duration(seconds), result[1], sep=", ", file=sys.stderr)
    return result


def measure_common_commands(directory, titco_path):
    """Return the table of common commands. Times are the best of several runs, as the first may compile."""
    (directory / "titco.csv").write_bytes(titco_path.read_bytes())
    time_command(f"simulate 100000 --out 100000.csv --seed {SEED}", directory)
    commands = {
        "`--help`": ("--help", 5),
        "`predict`": (f"predict {PATIENT_OPTIONS}", 5),
        "`predict --pdf`": (f"predict {PATIENT_OPTIONS} --pdf a.pdf", 2),
        "`score`, 100,000 synthetic patients": ("score 100000.csv --model india --out a.csv", 2),
        "`score` on TITCO": ("score titco.csv --model india --out a.csv", 2),
        "`train` on TITCO": ("train titco.csv --out a.pkl", 2),
        "`train` on TITCO, single trees": ("train titco.csv --method single-tree --out a.pkl", 2),
    }
    best = {
        name: min(time_command(command, directory) for _ in range(repeats))
        for name, (command, repeats) in commands.items()
    }
    rows = [[name, format_duration(seconds), memory] for name, (seconds, memory) in best.items()]
    return [["Whole process", "Time", "Memory"], *rows]


def write_cohort_files(size, directory):
    """Write a synthetic cohort with a custom column as CSV, as xlsx, and as CSV with ICD codes for grades."""
    cohort = simulate(size, SEED)
    lactate = np.random.default_rng(SEED).lognormal(1.2 - 0.6 * cohort.survived, 0.5).round(1)
    table = build_export_frame(cohort).assign(lactate=lactate)
    write_table(table, directory / f"{size}.csv")
    if size <= MAX_XLSX_ROWS:
        write_table(table, directory / f"{size}.xlsx")
    region_codes = [
        np.where(cohort.patients[region] > 0, f"{code};", "") for region, code in _ICD_CODES.items()
    ]
    codes = ["".join([*row_codes, "S00.0"]) for row_codes in zip(*region_codes, strict=True)]
    coded = table.drop(columns=[*REGIONS, "spine_level"]).assign(icd_codes=codes)
    write_table(coded, directory / f"{size}-icd.csv")


def measure_commands(size, directory):
    """Return the time and memory of each command for `size` patients. The files remain in `directory`."""
    write_cohort_files(size, directory)
    commands = {
        name: command
        for name, command in COMMAND_TEMPLATES.items()
        if size <= MAX_XLSX_ROWS or "xlsx" not in command
    }
    return {name: time_command(command.format(size=size), directory) for name, command in commands.items()}
