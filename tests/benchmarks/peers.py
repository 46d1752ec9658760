"""Other tree packages. Each `run_*` function returns the fit time in seconds and the draws for `x_test`.

Draws are probabilities of shape (rows, draws), ordered by chain. Times include setup and burn-in, and
exclude compilation and prediction.
"""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import time_call

from bayestrees.parallel import get_cpu_count

TREES = 50


def fit_bartz(x_train, y_train, schedule, devices):
    """Return (seconds, model). `devices` is "auto" for a JAX device per core, or None for one device."""
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    import jax

    if jax.config.jax_num_cpu_devices != get_cpu_count():
        jax.config.update("jax_num_cpu_devices", get_cpu_count())
    from bartz import Bart

    def fit(burn_in, thin):
        model = Bart(
            x_train.T.astype("f4"), y_train.astype("f4"), outcome_type="binary", num_trees=TREES,
            num_chains=schedule.chains, n_burn=burn_in, n_save=schedule.samples // schedule.thin, n_skip=thin,
            num_chain_devices=devices, printevery=None, pbar=False,
        )  # fmt: skip
        return jax.block_until_ready(model)

    def record_compile_time(event, seconds, **_):
        if event.startswith("/jax/core/compile/"):
            compile_times.append(seconds)

    compile_times = []
    fit(0, 1)  # compiles everything but the main loop, which is specialized on its length
    jax.monitoring.register_event_duration_secs_listener(record_compile_time)
    seconds, model = time_call(partial(fit, schedule.burn_in, schedule.thin))
    jax.monitoring.unregister_event_duration_listener(record_compile_time)
    return seconds - sum(compile_times), model


def run_bartz(x_train, y_train, x_test, schedule, devices="auto"):
    seconds, model = fit_bartz(x_train, y_train, schedule, devices)
    return seconds, np.asarray(model.predict(x_test.T.astype("f4"), kind="mean_samples")).T


def run_stochtree(x_train, y_train, x_test, schedule):
    from stochtree import BARTModel, OutcomeModel

    model = BARTModel()
    general_params = {"outcome_model": OutcomeModel("binary", "probit"), "sample_sigma2_global": False}
    general_params |= {
        "num_threads": get_cpu_count(),
        "random_seed": 0,
        "num_chains": schedule.chains,
        "keep_every": schedule.thin,
    }
    sample = partial(
        model.sample, x_train, y_train, num_gfr=0, num_burnin=schedule.burn_in,
        num_mcmc=schedule.samples // schedule.thin, general_params=general_params,
        mean_forest_params={"num_trees": TREES},
    )  # fmt: skip
    return time_call(sample)[0], model.predict(x_test, type="posterior", terms="y_hat", scale="probability")


def run_dbarts(x_train, y_train, x_test, schedule):
    script = f"""
        set.seed(0)
        read <- function(name) as.matrix(read.table(name, colClasses = "numeric"))
        x <- read("x_train"); y <- read("y_train")[, 1]
        seconds <- system.time(model <- dbarts::bart(x, y, ntree = {TREES}, nchain = {schedule.chains},
            nskip = {schedule.burn_in}, ndpost = {schedule.samples}, keepevery = {schedule.thin},
            nthread = {get_cpu_count()}, keeptrees = TRUE, keeptrainfits = FALSE, combinechains = FALSE,
            verbose = FALSE))[["elapsed"]]
        draws <- predict(model, read("x_test"), combineChains = FALSE)
        writeBin(c(seconds, aperm(draws, c(2, 1, 3))), "result")
    """
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {"x_train": x_train, "y_train": y_train, "x_test": x_test}.items():
            np.savetxt(Path(directory, name), values, "%g")
        subprocess.check_call(["Rscript", "-e", script], cwd=directory)
        result = np.fromfile(Path(directory, "result"))
    return result[0], result[1:].reshape(len(x_test), -1)


def has_dbarts():
    probe = ["Rscript", "-e", "library(dbarts)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode


def fit_lightgbm(x_train, y_train, **settings):
    from lightgbm import LGBMClassifier

    defaults = {"n_estimators": 300, "learning_rate": 0.03, "num_leaves": 8, "colsample_bytree": 0.6}
    model = LGBMClassifier(**defaults | settings, min_child_samples=30, verbose=-1).fit(x_train, y_train)
    return lambda x_test: model.predict_proba(x_test)[:, 1]
