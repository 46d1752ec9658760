"""Startup time, memory, size and training speed of the build that packaging/linux.sh writes to dist/.

xvfb-run -a -s "-screen 0 1440x900x24" .venv/bin/python tests/benchmarks/frozen.py [--repeats 5]
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging"))

import exercise
import layout


def evict_page_cache(directory):
    """Evict the files under `directory` from the page cache, so that the next read is from disk."""
    os.sync()
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_launch(program, home, cohort_path):
    """Run the GUI scenario as a new user in `home`.

    Returns the seconds to the first paint and to the first prediction, then the peak MB after the patient PDF
    and over the whole run.
    """
    home.mkdir()
    shutil.copy(cohort_path, home)
    environment = exercise.build_clean_environment(home) | {"TRAUMA_SURVIVAL_TOUR": str(home)}
    start = time.time()
    process = subprocess.Popen([program], cwd=home, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The GUI scenario failed.")
    record = json.loads((home / "scenario.json").read_text())
    peaks = int(re.search(r"VmHWM:\s*(\d+)", record["status_after_patient"])[1]), usage.ru_maxrss
    return record["shown"] - start, record["answered"] - start, *(peak * 1024 / 1e6 for peak in peaks)


def report_launches(program, directory, repeats):
    exercise.make_inputs([program], directory)
    evict_page_cache(program.parent)
    first, *later = (
        measure_launch(program, directory / f"home{n}", directory / "cohort.xlsx") for n in range(1 + repeats)
    )
    medians = map(statistics.median, zip(*later, strict=True))
    for name, (paint_time, prediction_time, patient_mb, total_mb) in (
        ("Very first launch", first),
        ("Later launches", medians),
    ):
        print(
            f"{name}: window {paint_time:.2f} s, answer {prediction_time:.2f} s; "
            f"peak memory {patient_mb:.0f} MB for a patient and PDF, "
            f"{total_mb:.0f} MB after every view, training and an audit"
        )


def time_command(program, command, directory):
    start = time.perf_counter()
    exercise.run(program, command, directory)
    return time.perf_counter() - start


def report_training(program, directory, repeats, patient_count):
    """Time `train` alternately in the frozen and source installs, after warming the source's kernel cache."""
    source = [sys.executable, "-m", "traumasurv"]
    exercise.run([program], f"simulate {patient_count} --out training.csv", directory)
    for method in ("sum", "single-tree"):
        command = f"train training.csv --method {method} --out model.pkl"
        exercise.run(source, f"{command} --chains 2 --burn-in 20 --samples 20 --thin 1", directory)
        times = [
            [time_command(argv, command, directory) for argv in ([program], source)] for _ in range(repeats)
        ]
        frozen, installed = map(statistics.median, zip(*times, strict=True))
        print(
            f"Training ({method}, {patient_count:,} synthetic patients): frozen {frozen:.1f} s, "
            f"source {installed:.1f} s, so {installed / frozen:.0%} of its speed"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dist", type=Path, default=layout.DIST)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patients", type=int, default=10_000)
    arguments = parser.parse_args()
    for artifact in sorted(arguments.dist.iterdir()):
        if artifact.suffix in (".gz", ".zip", ".exe"):
            print(f"{artifact.name}: {artifact.stat().st_size / 1e6:.1f} MB")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        shutil.unpack_archive(arguments.dist / layout.ARCHIVE.name, directory)
        program = directory / layout.NAME / layout.CONSOLE_EXE
        report_launches(program, directory, arguments.repeats)
        report_training(program, directory, arguments.repeats, arguments.patients)


if __name__ == "__main__":
    main()
