"""Probability transforms and distributions used by validation and audit."""

import math
from statistics import NormalDist

import numpy as np

from bayestrees.types import Array

PROBABILITY_EPSILON = 1e-7  # minimum distance of a scored probability from 0 and 1
Z_95 = NormalDist().inv_cdf(0.975)
_LOGIT_BIN_WIDTH = 0.01


def clip_probability(probability: Array) -> Array:
    """Return `probability` as float64, at least `PROBABILITY_EPSILON` away from 0 and 1."""
    return np.asarray(np.clip(np.asarray(probability, float), PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON))


def to_log_odds(probability: Array) -> Array:
    """Return the logit of `probability`, which is clipped so that the result is finite."""
    clipped = clip_probability(probability)
    return np.asarray(np.log(clipped / (1 - clipped)))


def from_log_odds(log_odds: Array) -> Array:
    """Return the logistic function of `log_odds`, without overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def pool_by_log_odds(log_odds: Array, *values: Array) -> tuple[Array, ...]:
    """Bin patients by `log_odds`. Return the non-empty bins' sizes, then their means of each of `values`."""
    bins = ((log_odds - log_odds.min(initial=0)) / _LOGIT_BIN_WIDTH).astype(np.intp)
    sizes = np.bincount(bins)
    nonempty = sizes > 0
    return sizes[nonempty], *(np.bincount(bins, value)[nonempty] / sizes[nonempty] for value in values)


def compute_critical_z(confidence_level: float) -> float:
    """Return the two-sided standard normal critical value for `confidence_level` in (0, 1)."""
    return NormalDist().inv_cdf((1 + confidence_level) / 2)


def compute_chi_square_p(statistic: float, degrees_of_freedom: int) -> float:
    """Return the upper-tail probability of `statistic` under chi-square with `degrees_of_freedom`."""
    if statistic <= 0:
        return 1.0
    half, odd = statistic / 2, degrees_of_freedom % 2
    powers = (step + odd / 2 for step in range(degrees_of_freedom // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(1.0, (math.erfc(math.sqrt(half)) if odd else 0.0) + sum(terms))


def compute_wilson_interval(events: Array, trials: Array) -> tuple[Array, Array]:
    """Return the lower and upper bounds of the 95% Wilson interval for each `events / trials`."""
    center = events + Z_95**2 / 2
    margin = Z_95 * np.sqrt(events * (trials - events) / trials + Z_95**2 / 4)
    low, high = np.clip(np.array([center - margin, center + margin]) / (trials + Z_95**2), 0, 1)
    return low, high
