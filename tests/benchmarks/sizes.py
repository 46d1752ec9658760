"""Timings of each interface by cohort size, and trained models compared with LightGBM."""

import tempfile
from pathlib import Path

import commands
import numpy as np
from peers import fit_lightgbm
from sklearn.metrics import log_loss
from timing import SEED, format_duration, run_script, time_call

from traumasurv.cohorts.simulation import simulate
from traumasurv.model.features import build_feature_matrix
from traumasurv.model.store import load_model

INTERFACES = {
    "Command line": commands.measure_commands,
    "Library": lambda size, directory: run_script("library.py", size, directory),
    "Window": lambda size, directory: run_script("window_jobs.py", size, directory),
}
TEST_COHORT_SIZE = 100_000


def compare_with_lightgbm(size, directory):
    commands.time_command(f"simulate {size} --out {size}.csv --seed {SEED}", directory)
    train_seconds, memory = commands.time_command(f"train {size}.csv --out {size}.pkl", directory)
    training, test_cohort = simulate(size, SEED), simulate(TEST_COHORT_SIZE, SEED + 1)
    prediction = load_model(directory / f"{size}.pkl").predict(test_cohort.patients)
    truth = test_cohort.metadata["true_survival"]
    features = build_feature_matrix(training.patients)[0]
    tree_count = int(np.interp(np.log10(size), [4, 6.3], [150, 500]))
    settings = {
        "num_leaves": 31,
        "n_estimators": tree_count,
        "learning_rate": 0.05 if size > 100_000 else 0.03,
    }
    seconds, predict_lightgbm = time_call(lambda: fit_lightgbm(features, training.survived, **settings))
    lightgbm_survival = predict_lightgbm(build_feature_matrix(test_cohort.patients)[0])
    is_covered = (prediction.lower <= truth) & (truth <= prediction.upper)
    return {
        "Time and memory of `train`": f"{format_duration(train_seconds)}, {memory}",
        "Log loss of the true risks": f"{log_loss(test_cohort.survived, truth):.4f}",
        "Log loss of `train`": f"{log_loss(test_cohort.survived, prediction.survival):.4f}",
        "Log loss of 31-leaf LightGBM": f"{log_loss(test_cohort.survived, lightgbm_survival):.4f}",
        "Time of LightGBM": format_duration(seconds),
        "Coverage of the 95% interval": f"{is_covered.mean():.1%}",
        "Its mean width": f"{np.mean(prediction.upper - prediction.lower):.3f}",
    }


def measure_interfaces(sizes):
    headers = [f"{size:,}" for size in sizes]
    with tempfile.TemporaryDirectory() as directory:
        for interface, measure_interface in INTERFACES.items():
            columns, rows = {size: measure_interface(size, Path(directory)) for size in sizes}, []
            for task in columns[sizes[0]]:
                results = {size: column[task] for size, column in columns.items() if task in column}
                cells = {
                    size: f"{format_duration(s)}, {detail}".rstrip(", ")
                    for size, (s, detail) in results.items()
                }
                rows.append([task, *(cells.get(size, "") for size in sizes)])
            yield [[interface, *headers], *rows]


def measure_training(sizes):
    """Yield the time and memory of the `train` command, and its model's accuracy against LightGBM."""
    with tempfile.TemporaryDirectory() as directory:
        columns = [compare_with_lightgbm(size, Path(directory)) for size in sizes]
    headers = ["Patients", *(f"{size:,}" for size in sizes)]
    yield [headers] + [[row, *(column[row] for column in columns)] for row in columns[0]]
