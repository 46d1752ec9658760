"""The gain and cost of custom predictors: the table of docs/measurements.md.

python tests/benchmarks/own_predictors.py TITCO.csv EXTRAS.csv
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import commands
import numpy as np
import pandas as pd
from timing import run_script

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.cohorts.predictors import add_custom_predictors, attach_custom_predictors
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.folds import cross_predict
from traumasurv.evaluation.validation.predictor_gain import estimate_predictor_gain
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import train_on_cohort

NOISE_COLUMNS = [f"noise {letter}" for letter in "abcdefghij"]
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
WEIGHTS /= WEIGHTS.sum()


def logistic(x):
    return 1 / (1 + np.exp(-x))


def compute_log_loss(survival, truth):
    return float(np.mean(-truth * np.log(survival) - (1 - truth) * np.log(1 - survival)))


def add_noise_columns(cohort, seed):
    noise = (
        np.random.default_rng([seed, 1]).normal(size=(len(NOISE_COLUMNS), len(cohort))).round(2).astype(str)
    )
    return replace(
        cohort,
        unmapped_columns=cohort.unmapped_columns.assign(**dict(zip(NOISE_COLUMNS, noise, strict=True))),
    )


def simulate_predictor(kind, count, seed):
    """Simulate `count` patients with a column of type `kind` that affects their risk.

    Returns the cohort, the true survival conditional on that column, and the true survival marginal over it.
    """
    cohort, rng = simulate(count, seed), np.random.default_rng([seed, 2])
    truth = cohort.metadata["true_survival"].to_numpy()
    log_odds, z = np.log(truth / (1 - truth)), rng.normal(size=count)
    if kind == "Yes or no":
        column, effect = np.where(z > 0.8416, "yes", "no"), 1.5 * (z > 0.8416)
        marginal = 0.8 * truth + 0.2 * logistic(log_odds - 1.5)
    else:
        severity = (2.3 - log_odds) / 2 if kind == "A number that rises with severity" else 0
        column, effect = np.exp(0.6 + 0.5 * (z + 0.7 * severity)).round(2).astype(str), 0.8 * z
        marginal = logistic(log_odds[:, None] - 0.8 * NODES) @ WEIGHTS
    truth = logistic(log_odds - effect)
    survived = (rng.random(count) < truth).astype(np.float32)
    cohort = replace(
        cohort, survived=survived, unmapped_columns=cohort.unmapped_columns.assign(planted=column)
    )
    return add_noise_columns(cohort, seed), truth, marginal


def measure_adaptation_gain(kind, columns, seed_count):
    """Return the log loss gain from `columns`, the true gain and the coverage, averaged over seeds."""
    india, (test_cohort, truth, marginal), metrics = (
        load_model("india"),
        simulate_predictor(kind, 3000, 999),
        [],
    )
    for seed in range(seed_count):
        cohort = simulate_predictor(kind, 1000, seed)[0]
        baseline, model = (
            adapt_to_cohort(india, add_custom_predictors(cohort, names)) for names in ([], columns)
        )
        survival, lower, upper = model.predict(attach_custom_predictors(test_cohort, model.inputs).patients)
        gain = compute_log_loss(baseline.predict(test_cohort.patients).survival, truth) - compute_log_loss(
            survival, truth
        )
        metrics.append(
            [
                gain,
                compute_log_loss(marginal, truth) - compute_log_loss(truth, truth),
                np.mean((lower <= truth) & (truth <= upper)),
            ]
        )
    return np.mean(metrics, axis=0)


def report_titco_gain(titco_path, extras):
    cohort = add_noise_columns(
        replace(read_cohort(titco_path), unmapped_columns=extras, mapped_columns=pd.DataFrame()), 0
    )
    has_triss = cohort.usable & ~np.isnan(compute_clinical_scores(cohort.patients).triss_low)
    directed = ["hr_1", "spo2_1:better", "hb:better", "sc", "bgl:worse", "niss:worse", "tran", "moi"]
    column_sets = {
        "None": [],
        "The extras": list(extras),
        "With four directions": directed,
        "Ten of noise": NOISE_COLUMNS,
    }

    def fit(training, _):
        return train_on_cohort(training)

    for name, columns in column_sets.items():
        extended = add_custom_predictors(cohort, columns)
        survival = cross_predict(extended, fit).survival
        gain = estimate_predictor_gain(extended, fit, survival=survival) if columns is NOISE_COLUMNS else None
        log_loss = compute_log_loss(survival[has_triss], cohort.survived[has_triss])
        print(f"| {name} | {log_loss:.4f} |", gain.description if gain else "")


def report_speed(titco_path, extras):
    """Time the `train` command, including its gain estimate, and the key latency with the resulting model."""
    table = pd.read_csv(titco_path, dtype=str, keep_default_na=False).assign(**extras)
    with TemporaryDirectory() as directory:
        table.to_csv(Path(directory, "joined.csv"), index=False)
        commands.time_command(f"train joined.csv --out a.pkl --with {' --with '.join(extras)}", directory)
        print(run_script("window_latency.py", Path(directory, "a.pkl")))


def main(titco_path, extras):
    extras = pd.read_csv(extras, dtype=str, keep_default_na=False).drop(columns="pid")
    report_speed(titco_path, extras)
    report_titco_gain(Path(titco_path), extras)
    for kind in ("A number", "A number that rises with severity", "Yes or no"):
        gain, true_gain, coverage = measure_adaptation_gain(kind, ["planted"], seed_count=8)
        print(f"| {kind} | {gain / true_gain:.0%} of {true_gain:.3f} | {coverage:.1%} |")
    noise_cost = -measure_adaptation_gain("A number", NOISE_COLUMNS, seed_count=8)[0]
    print(f"Ten columns of noise cost an adaptation {noise_cost:.4f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
