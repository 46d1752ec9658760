"""Timing utilities for the benchmarks."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

SEED = 77  # no hyperparameter was tuned on the cohort with this seed


def time_call(function, repeats=1):
    """Return the minimum seconds over `repeats` calls of `function`, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def format_duration(seconds):
    decimals = 2 if seconds < 2 else 1 if seconds < 100 else 0
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.{decimals}f} s"


def run_script(script, *arguments):
    """Run `script` in a subprocess with the CLI's BLAS thread limit, and return its output parsed as JSON."""
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ, "OPENBLAS_NUM_THREADS": "1"}
    argv = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    return json.loads(subprocess.check_output(argv, env=environment))
