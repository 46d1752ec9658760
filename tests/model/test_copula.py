"""Fit the imputer's copula to patients drawn from a known copula."""

import numpy as np
import pytest
from scipy import stats

from traumasurv.clinical.inputs import SCREENING_INPUTS
from traumasurv.clinical.patients import Patients
from traumasurv.model.imputation.estimation import fit_imputer
from traumasurv.model.imputation.imputer import CopulaVariables

NAMES = ["age", "sbp", "gcs_motor", "head", "thorax"]
# Each variable depends only on the previous one, so no partial correlation is negative.
CHAIN = np.cumprod([1, 0.3, 0.5, 0.8, 0.6])
TRUTH = np.minimum.outer(CHAIN, CHAIN) / np.maximum.outer(CHAIN, CHAIN)
HEAD_THRESHOLDS = [0.3, 0.6, 0.9, 1.3, 1.8]


@pytest.fixture(scope="module")
def imputer():
    """Fit to skewed, heavily tied values, a third of them missing. Higher latent values are worse."""
    rng = np.random.default_rng(0)
    age, sbp, motor, head, thorax = rng.multivariate_normal(np.zeros(5), TRUTH, 40_000).T
    columns = {
        "age": np.floor(15 + 80 * stats.norm.cdf(age)),
        "sbp": np.floor(130 - 130 * stats.norm.cdf(sbp) ** 3),
        "gcs_motor": 6 - np.digitize(motor, [0.8, 1.0, 1.2, 1.4, 1.6]),
        "head": np.digitize(head, HEAD_THRESHOLDS),
        "thorax": np.digitize(thorax, [1.0, 1.5, 2.0]),
    }
    masked = {name: np.where(rng.random(len(x)) < 1 / 3, np.nan, x) for name, x in columns.items()}
    return fit_imputer(CopulaVariables(SCREENING_INPUTS), Patients.from_columns(masked), 4096)


def test_correlation_is_recovered_despite_ties_and_missing_values(imputer):
    rows = [imputer.variables.names.index(name) for name in NAMES]
    np.testing.assert_allclose(imputer.correlation[np.ix_(rows, rows)], TRUTH, atol=0.03)


def test_missing_value_is_imputed_from_its_conditional_distribution(imputer):
    latent, slope = stats.norm.ppf((90.5 - 15) / 80), TRUTH[0, 3]
    exact = stats.norm.sf(HEAD_THRESHOLDS, slope * latent, np.sqrt(1 - slope**2))
    head = imputer.impute_levels(Patients.from_columns({"age": 90}))["head"]
    np.testing.assert_allclose([np.mean(head > grade) for grade in range(5)], exact, atol=0.02)
