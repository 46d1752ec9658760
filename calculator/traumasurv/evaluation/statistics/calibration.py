"""Predicted against observed survival in groups of patients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayestrees.types import Array
from traumasurv.evaluation.statistics.distributions import clip_probability, compute_wilson_interval

CALIBRATION_GROUP_COUNT = 30


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """One entry per group in each array. `low` and `high` bound the observed survival at 95%."""

    patients: Array
    predicted: Array
    observed: Array
    low: Array
    high: Array

    @classmethod
    def from_groups(cls, survival: Array, survived: Array, group: Array) -> Self:
        """Build the curve from each patient's predicted `survival`, outcome `survived` and `group` index.

        Groups are in index order, and empty groups are omitted.
        """
        sizes = np.bincount(group)
        expected, survivors = np.bincount(group, clip_probability(survival)), np.bincount(group, survived)
        return cls._from_totals(sizes[sizes > 0], expected[sizes > 0], survivors[sizes > 0])

    def merge_groups(self, start_indices: list[int]) -> Self:
        """Return the curve with the groups from each of `start_indices` up to the next merged into one."""
        sizes, expected, survivors = (
            np.add.reduceat(self.patients * fraction, start_indices)
            for fraction in (1, self.predicted, self.observed)
        )
        return self._from_totals(sizes, expected, survivors.round())

    @classmethod
    def _from_totals(cls, sizes: Array, expected: Array, survivors: Array) -> Self:
        return cls(sizes, expected / sizes, survivors / sizes, *compute_wilson_interval(survivors, sizes))

    @property
    def hosmer_lemeshow(self) -> float:
        return float(compute_hl_statistic(self.patients, self.predicted, self.observed))


def compute_calibration_curve(
    survival: Array, survived: Array, group_count: int = CALIBRATION_GROUP_COUNT
) -> CalibrationCurve:
    """Return the curve for `group_count` equal-sized groups, in ascending order of predicted `survival`."""
    return CalibrationCurve.from_groups(survival, survived, assign_quantile_groups(survival, group_count))


def assign_quantile_groups(survival: Array, group_count: int = CALIBRATION_GROUP_COUNT) -> Array:
    """Return each patient's index among `group_count` quantile groups of `survival`.

    Tied patients are all assigned to the group of their middle rank.
    """
    _, inverse, sizes = np.unique(survival, return_inverse=True, return_counts=True)
    return np.asarray(((2 * np.cumsum(sizes) - sizes) * group_count // (2 * len(survival)))[inverse])


def compute_hl_statistic(sizes: Array, predicted: Array, observed: Array) -> Array:
    """Return the Hosmer-Lemeshow statistic, summed over the groups on axis 0.

    `sizes` holds patient counts, and `predicted` and `observed` hold survival fractions.
    """
    terms = sizes * (observed - predicted) ** 2 / (predicted * (1 - predicted))
    return np.asarray(np.nansum(terms, axis=0))
