"""Logistic regression with a small number of terms."""

import numpy as np

from bayestrees.types import Array
from traumasurv.evaluation.statistics.distributions import from_log_odds


def fit_logistic_regression(
    design: Array, observed: Array, offset: Array, sizes: Array | float = 1.0, ridge: float = 0.0
) -> Array:
    """Return the coefficients, shape (terms,), fitted by Newton's method with step halving.

    Args:
        design: Design matrix, shape (terms, observations).
        observed: Outcome or success fraction of each observation.
        offset: Fixed log odds to which the fitted terms are added.
        sizes: Number of trials in each observation.
        ridge: L2 penalty on the coefficients.
    """

    def compute_loss(coefficients: Array) -> float:
        log_odds = offset + coefficients @ design
        penalty = ridge * coefficients @ coefficients / 2
        return float(np.sum(sizes * (np.logaddexp(0, log_odds) - observed * log_odds)) + penalty)

    coefficients = np.zeros(len(design))
    for _ in range(100):
        fitted = from_log_odds(offset + coefficients @ design)
        gradient = design @ (sizes * (observed - fitted)) - ridge * coefficients
        step = compute_fit_covariance(design, sizes * fitted * (1 - fitted), ridge) @ gradient
        current_loss = compute_loss(coefficients)
        while compute_loss(coefficients + step) > current_loss:
            step /= 2
        coefficients += step
        if np.abs(step).max() < 1e-8:
            break
    return coefficients


def compute_fit_covariance(design: Array, weights: Array, ridge: float = 0.0) -> Array:
    """Return the inverse information matrix for `design` (terms, observations), `weights` and `ridge`."""
    return np.linalg.pinv((design * weights) @ design.T + ridge * np.eye(len(design)))
