"""Convergence diagnostics of Vehtari et al. (2021), vectorized over quantities."""

from statistics import NormalDist

import numpy as np

from bayestrees.types import Array

MIN_DRAWS_PER_CHAIN = 4


def convergence(draws: Array) -> tuple[Array, Array]:
    """Return the rank-normalized split R-hat and the bulk effective sample size.

    `draws` has shape (quantities, chains, draws), and each result has shape (quantities,). R-hat is the
    larger of that of the draws and that of their distances from the median, which compares scales.
    """
    half_length = draws.shape[2] // 2
    halves = np.concatenate([draws[:, :, :half_length], draws[:, :, -half_length:]], axis=1).astype(float)
    bulk = _compute_blom_scores(halves)
    folded = _compute_blom_scores(abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    return np.maximum(_compute_r_hat(bulk), _compute_r_hat(folded)), _compute_ess(bulk)


def _compute_blom_scores(draws: Array) -> Array:
    """Return Blom's normal score of each draw's rank within its quantity. Ties get their mean rank."""
    draw_count = draws[0].size
    ranks = np.arange(1, draw_count + 0.5, 0.5)
    scores = np.array([NormalDist().inv_cdf(p) for p in (ranks - 3 / 8) / (draw_count + 1 / 4)])
    indices = [
        np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") - 1
        for values, ordered in zip(draws, np.sort(draws.reshape(-1, draw_count)), strict=True)
    ]
    return np.asarray(scores[np.array(indices)])


def _compute_chain_variances(draws: Array) -> tuple[Array, Array]:
    """Return each quantity's within-chain and pooled variance, which are equal for a constant quantity."""
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    pooled = within * (1 - 1 / draws.shape[2]) + draws.mean(axis=2).var(axis=1, ddof=1)
    return within + 1e-12, pooled + 1e-12


def _compute_r_hat(draws: Array) -> Array:
    within, pooled = _compute_chain_variances(draws)
    return np.asarray(np.sqrt(pooled / within))


def _compute_ess(draws: Array) -> Array:
    """Return the effective sample size (quantities,) of `draws` of shape (quantities, chains, draws)."""
    length, draw_count = draws.shape[2], draws[0].size
    spectrum = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * length)
    autocovariance = np.fft.irfft(np.mean(abs(spectrum) ** 2, axis=1))[:, :length] / length
    within, pooled = _compute_chain_variances(draws)
    correlation = 1 - (within[:, None] - autocovariance) / pooled[:, None]
    correlation[:, 0] = 1

    # Geyer's initial monotone sequence: sum pairs of lags while positive, forced to be non-increasing.
    even = correlation[:, : max(length - 2, 1) : 2]
    pairs = even + correlation[:, 1 : max(length - 1, 2) : 2]
    monotone = np.minimum.accumulate(pairs[:, :-1], axis=1).clip(0)
    next_pair = (
        np.arange(len(monotone)),
        np.count_nonzero(monotone, axis=1),
    )  # this pair's even lag counts once
    next_lag = np.where(pairs[next_pair] < 0, even[next_pair].clip(0), even[next_pair])
    autocorrelation_time = 2 * monotone.sum(axis=1) - 1 + next_lag
    return np.asarray(draw_count / np.maximum(autocorrelation_time, 1 / np.log10(draw_count)))
