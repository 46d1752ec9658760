"""Effective sample size of a prediction per second, against other tree-sum samplers in the same run."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import peers
from accuracy import find_complete_nass
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from timing import SEED, time_call

from bayestrees import TreeSumClassifier
from bayestrees.chains import Schedule
from bayestrees.diagnostics import convergence
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.features import build_feature_matrix

SCHEDULE = Schedule(chains=8, burn_in=1000, samples=2000, thin=10)
SHORT_SCHEDULE = Schedule(chains=2, burn_in=100, samples=200, thin=1)  # stochtree is too slow for more
MONITORED_COUNT = 500  # held-out patients
HEADERS = ["Seconds", "Median ESS", "Lowest decile", "Median R-hat", "Highest", "Log loss", "ESS a second"]


def run_bayestrees(x_train, y_train, x_test, schedule):
    TreeSumClassifier(chains=1, burn_in=0, samples=1).fit(x_train, y_train)  # JIT warm-up
    model = TreeSumClassifier(trees=peers.TREES, **asdict(schedule))
    return time_call(partial(model.fit, x_train, y_train))[0], model.predict_draws(x_test)


def check_against_arviz(draws, r_hat, ess):
    import arviz

    for chains, *diagnostics in zip(draws[:20], r_hat, ess, strict=False):
        np.testing.assert_allclose(diagnostics, [arviz.rhat(chains), arviz.ess(chains)], rtol=1e-4)


def build_comparison_table(title, runs, y_test):
    rows, rates = [[title, *HEADERS, "bayestrees is"]], []
    for name, (schedule, seconds, draws) in runs.items():
        monitored = draws[:MONITORED_COUNT].reshape(MONITORED_COUNT, schedule.chains, -1).astype(float)
        r_hat, ess = convergence(monitored)
        check_against_arviz(monitored, r_hat, ess)
        rates.append(np.median(ess) / seconds)
        rows.append(
            [
                name,
                f"{seconds:.1f}",
                *(f"{size:.0f}" for size in np.quantile(ess, [0.5, 0.1])),
                *(f"{value:.2f}" for value in np.quantile(r_hat, [0.5, 1])),
                f"{log_loss(y_test, draws.mean(axis=1, dtype=float)):.4f}",
                f"{rates[-1]:.3g}",
                f"{rates[0] / rates[-1]:.0f}×",
            ]
        )
    return rows


def measure_prediction_rate(x_train, y_train, devices):
    schedule = Schedule(chains=8, burn_in=250, samples=250, thin=1)
    model = TreeSumClassifier(trees=peers.TREES, **asdict(schedule)).fit(x_train, y_train)
    bartz_model = peers.fit_bartz(x_train, y_train, schedule, devices)[1]
    predictors = {
        "bayestrees, with intervals": lambda: model.predict_summary(x_train),
        "bartz, mean only": lambda: np.asarray(bartz_model.predict(x_train.T.astype("f4"))),
    }
    rates = [
        len(x_train) * peers.TREES * schedule.draw_count / 1e6 / time_call(predict, 2)[0]
        for predict in predictors.values()
    ]
    rows = [
        [name, f"{rate:,.0f}", f"{rates[0] / rate:.0f}×"]
        for name, rate in zip(predictors, rates, strict=True)
    ]
    return [["Batch prediction", "Million tree evaluations a second", "bayestrees is"], *rows]


def split_cohort(cohort):
    """Return a stratified 2:1 train/test split of the median-imputed features and the outcome."""
    cohort = cohort.take(cohort.usable)
    x = build_feature_matrix(cohort.patients)[0]
    x = SimpleImputer(strategy="median").fit_transform(x[:, ~np.isnan(x).all(axis=0)])
    y = cohort.survived.astype(int)
    return train_test_split(x.astype(float), y, test_size=1 / 3, stratify=y, random_state=0)


def compare_samplers(titco, nass):
    """Yield a table per cohort, then the prediction throughput table.

    bartz runs in both device modes on the first cohort, and in the faster mode afterwards.
    """
    cohorts = {
        "TITCO": titco,
        "NASS, complete records": nass.take(find_complete_nass(nass)),
        "Simulated": simulate(15_000, SEED),
    }
    samplers = {"stochtree": (peers.run_stochtree, SHORT_SCHEDULE)}
    if peers.has_dbarts():
        samplers["dbarts"] = peers.run_dbarts, replace(SCHEDULE, chains=2)
    modes = ["auto", None]
    for title, cohort in cohorts.items():
        x_train, x_test, y_train, y_test = split_cohort(cohort)
        bartz_runs = {mode: peers.run_bartz(x_train, y_train, x_test, SCHEDULE, mode) for mode in modes}
        modes = [min(modes, key=lambda mode: bartz_runs[mode][0])]
        runs = {
            "bayestrees": (SCHEDULE, *run_bayestrees(x_train, y_train, x_test, SCHEDULE)),
            "bartz": (SCHEDULE, *bartz_runs[modes[0]]),
        }
        runs |= {
            name: (schedule, *sample(x_train, y_train, x_test, schedule))
            for name, (sample, schedule) in samplers.items()
        }
        yield build_comparison_table(f"{title} ({len(x_train):,})", runs, y_test)
    yield measure_prediction_rate(x_train, y_train, modes[0])
