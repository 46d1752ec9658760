"""Times to death: Harrell's concordance and the Kaplan-Meier curve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayestrees.types import Array


@dataclass(frozen=True, eq=False)
class KaplanMeierCurve:
    """A step function of the surviving fraction, which starts at 1 on day 0."""

    days: Array
    alive: Array

    def at(self, day: float) -> float:
        """Return the fraction of patients alive on `day`."""
        return float(self.alive[np.searchsorted(self.days, day, side="right") - 1])


@dataclass(frozen=True, eq=False)
class TimeToEvent:
    """Each patient's day of death, or last day known alive (censoring).

    A patient who dies is outlived by all who die later, and by all who are censored on or after that day.
    """

    days: Array
    died: Array

    def take_rows(self, rows: Array) -> Self:
        """Return the patients selected by `rows`, a mask or an index array."""
        return type(self)(self.days[rows], self.died[rows])

    @cached_property
    def _ranks(self) -> Array:
        """Each patient's rank in time. A death ranks before a censoring on the same day."""
        return 2 * np.unique(self.days, return_inverse=True)[1] + ~self.died

    def _count_by_rank(self, rows: Array | slice) -> tuple[Array, Array]:
        """Return, for each rank, the number of `rows` that die at it and the number with a later rank."""
        ranks, rank_count = self._ranks[rows], self._ranks.max() + 1
        deaths = np.bincount(ranks, self.died[rows], rank_count)
        return deaths, len(ranks) - np.bincount(ranks, minlength=rank_count).cumsum()

    def compute_gehan_scores(self, rows: Array | slice = slice(None)) -> Array:
        """Return, within `rows`, how many patients outlive each patient minus how many that one outlives."""
        deaths, later_counts = self._count_by_rank(rows)
        ranks = self._ranks[rows]
        return np.asarray(self.died[rows] * later_counts[ranks] - (deaths.cumsum() - deaths)[ranks])

    def count_ordered_pairs(self, group_masks: Array) -> Array:
        """Return a matrix whose [a, b] counts the pairs in which a patient of group b outlives one of a.

        `group_masks` is boolean, shape (groups, patients).
        """
        counts = np.array([self._count_by_rank(mask) for mask in group_masks], float)
        deaths, later_counts = counts.swapaxes(0, 1)
        return np.asarray(deaths @ later_counts.T)

    def compute_concordance(self, risk: Array) -> float:
        """Return Harrell's C for `risk`, shape (patients,), with few distinct values. Ties count half."""
        pairs = self.count_ordered_pairs(risk == np.unique(risk)[:, None])
        return float((np.tril(pairs, -1).sum() + pairs.trace() / 2) / pairs.sum())

    def fit_kaplan_meier(self) -> KaplanMeierCurve:
        days, deaths = np.unique(self.days[self.died], return_counts=True)
        at_risk = len(self.days) - np.searchsorted(np.sort(self.days), days)
        return KaplanMeierCurve(np.r_[0, days], np.r_[1, np.cumprod(1 - deaths / at_risk)])
