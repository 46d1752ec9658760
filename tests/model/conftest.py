from dataclasses import replace

import numpy as np
import pytest

from traumasurv.clinical.screening import GCS_PARTS, REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort


@pytest.fixture(scope="session")
def quick_settings():
    return TrainingSettings(trees=30, chains=2, burn_in=200, samples=256, thin=2)


@pytest.fixture(scope="session")
def incomplete_cohort():
    """Return a synthetic cohort in which `sbp`, GCS or the injury grades are often missing."""
    cohort, rng = simulate(5000, seed=11), np.random.default_rng(0)
    masked = {}
    for names, fraction in ((["sbp"], 0.4), (GCS_PARTS, 0.2), (REGIONS, 0.1)):
        missing = rng.random(len(cohort)) < fraction
        masked |= {name: np.where(missing, np.nan, cohort.patients[name]) for name in names}
    return replace(cohort, patients=cohort.patients.replace(masked))


@pytest.fixture(scope="session")
def trained_model(incomplete_cohort, quick_settings):
    return train_on_cohort(incomplete_cohort, quick_settings)


@pytest.fixture(scope="session")
def adapted_model():
    return adapt_to_cohort(load_model("india"), simulate(500, seed=12))


@pytest.fixture(scope="session", params=["india", "us", "trained", "adapted"])
def monotone_model(request):
    name = request.param
    return load_model(name) if name in ("india", "us") else request.getfixturevalue(f"{name}_model")
