"""A paired bootstrap whose cost is nearly independent of the cohort size.

Every statistic is a function of sums over patients. Patients are randomly assigned to blocks,
each sum is computed once per block, and a resample is a vector of block weights.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayestrees.types import Array

RESAMPLE_COUNT = 2000
MAX_BOOTSTRAP_BLOCKS = 2000  # up to this patient count, each block holds one patient


@dataclass(frozen=True, eq=False)
class BootstrapEstimate:
    """A statistic with its 95% percentile interval. Undefined values are NaN."""

    value: float
    low: float
    high: float
    replicates: Array = field(repr=False)  # on the original sample, then on each resample

    @classmethod
    def from_replicates(cls, replicates: Array) -> Self:
        """Summarize `replicates`, shape (1 + resample_count,), whose first entry is the point estimate."""
        finite = replicates[1:][np.isfinite(replicates[1:])]
        low, high = np.quantile(finite, [0.025, 0.975]) if finite.size else (math.nan, math.nan)
        return cls(float(replicates[0]), float(low), float(high), replicates)

    def __sub__(self, other: Self) -> PairedDifference:
        """Return the paired difference from `other`, which must come from the same resamples."""
        difference = BootstrapEstimate.from_replicates(self.replicates - other.replicates)
        finite = difference.replicates[1:][np.isfinite(difference.replicates[1:])]
        tail = (min(np.sum(finite <= 0), np.sum(finite >= 0)) + 1) / (finite.size + 1)
        p_value = min(1, 2 * float(tail)) if finite.size else math.nan
        return PairedDifference(difference.value, difference.low, difference.high, p_value)


@dataclass(frozen=True)
class PairedDifference:
    value: float
    low: float
    high: float
    p_value: float  # two-sided, against no difference; at least 2 / (resample_count + 1)


class PairedBootstrap:
    """A fixed set of resamples of `patient_count` patients. Statistics computed on it are paired."""

    def __init__(self, patient_count: int, resample_count: int = RESAMPLE_COUNT, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        block_count = max(1, min(patient_count, MAX_BOOTSTRAP_BLOCKS))
        self._block_indices = rng.permutation(patient_count) % block_count
        self._weights = np.ones((1 + resample_count, block_count))
        for weights in self._weights[1:]:
            weights[:] = np.bincount(rng.integers(block_count, size=block_count), minlength=block_count)

    def compute_sums(self, values: Array) -> Array:
        """Sum `values`, shape (patients,), over the original sample and then over each resample."""
        return np.asarray(self._weights @ np.bincount(self._block_indices, values, self._weights.shape[1]))

    def compute_group_sums(self, values: Array | None, group_indices: Array, group_count: int) -> Array:
        """Return `compute_sums` within each group, shape (group_count, 1 + resample_count).

        `group_indices` holds each patient's group. If `values` is None, count the patients.
        """
        block_count = self._weights.shape[1]
        cell_indices = group_indices.astype(np.intp) * block_count + self._block_indices
        sums = np.bincount(cell_indices, values, group_count * block_count)
        return np.asarray(sums.reshape(group_count, block_count) @ self._weights.T)


def divide_or_nan(numerator: Array, denominator: Array | float) -> Array:
    """Return `numerator / denominator`, with NaN where `denominator` is zero."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))
