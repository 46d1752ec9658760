"""Observed against expected deaths in one group of patients."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from bayestrees.types import Array
from traumasurv.evaluation.statistics.distributions import (
    clip_probability,
    compute_critical_z,
    from_log_odds,
    pool_by_log_odds,
    to_log_odds,
)

DistributionTail = Literal["above", "below"] | None
MIN_EXPECTED_FOR_Z = 5  # expected deaths
_MAX_LOG_ODDS_SHIFT = 40.0  # large enough to move any risk to 0 or 1
_MAX_LOG_HAZARD_RATIO = 20.0  # likewise
_SHIFT_TOLERANCE = 1e-6


class DeathCountDistribution:
    """The predictive distribution of the death count in a group of patients.

    Sampling variation is Poisson-binomial, with tails from the saddlepoint approximation
    (Barndorff-Nielsen's r*, with Daniels's second continuity correction). Model uncertainty in the expected
    count is log-normal and is added in quadrature. Ranges, intervals and outlier flags all derive from the
    same z-score, so they are consistent.

    Args:
        risks: Each patient's probability of death, shape (patients,).
        shared_sd: Standard deviation of the log-odds error that all the patients share.
        variance_fraction: If `risks` were recalibrated to the deaths of a larger group, this group's
            fraction of that group's variance. The fit has removed that fraction of its sampling variance.
    """

    def __init__(self, risks: Array, shared_sd: float = 0, variance_fraction: float = 0) -> None:
        risks = clip_probability(risks)
        self.patient_count, self.mean, self.shared_sd = len(risks), float(risks.sum()), shared_sd
        self.variance = float(risks @ (1 - risks))  # sampling variance only
        self._bin_sizes, bin_risks = pool_by_log_odds(to_log_odds(risks), risks)
        self._log_odds = to_log_odds(bin_risks)
        self._relative_sd = shared_sd * self.variance / self.mean
        self._residual_fraction = max(1 - variance_fraction, _SHIFT_TOLERANCE)

    def find_tail(self, deaths: int, level: float = 0.95) -> DistributionTail:
        """Return the tail that contains `deaths`, or None if it is within the central range at `level`."""
        critical_z = compute_critical_z(level)
        if deaths > self.mean:
            return "above" if self._compute_z(deaths - 0.5, self._log_odds) > critical_z else None
        if deaths < self.mean:
            return "below" if self._compute_z(deaths + 0.5, self._log_odds) < -critical_z else None
        return None

    def compute_central_range(self, level: float) -> tuple[int, int]:
        """Return the minimum and maximum death counts that are in neither tail at confidence `level`."""
        counts = range(self.patient_count + 1)
        low = bisect_left(counts, True, key=lambda deaths: self.find_tail(deaths, level) != "below")
        high = bisect_left(counts, True, key=lambda deaths: self.find_tail(deaths, level) == "above") - 1
        return low, high

    def compute_ratio_interval(self, deaths: int, level: float) -> tuple[float, float]:
        """Return the interval at `level` for the ratio of true to expected deaths, given observed `deaths`.

        With equal risks it is the Clopper-Pearson interval.
        """
        z = compute_critical_z(level)
        low = self._solve_mean(deaths - 0.5, z) if deaths else 0
        high = self._solve_mean(deaths + 0.5, -z) if deaths < self.patient_count else self.patient_count
        return low / self.mean, high / self.mean

    def solve_shift(self, deaths: float) -> float:
        """Return the shift of all log odds that makes the expected count equal `deaths`."""
        return self._solve_saddlepoint(deaths, self._log_odds)

    def _solve_saddlepoint(self, count: float, log_odds: Array) -> float:
        """Return the shift of `log_odds` that makes the mean equal `count`, by bracketed Newton iteration."""
        low, high, shift = -_MAX_LOG_ODDS_SHIFT, _MAX_LOG_ODDS_SHIFT, 0.0
        while high - low > _SHIFT_TOLERANCE:
            mean, variance = self._compute_moments(log_odds + shift)
            step = math.log(count / mean) * mean / variance if variance else math.inf
            if abs(step) < _SHIFT_TOLERANCE:
                return shift + step
            low, high = (shift, high) if mean < count else (low, shift)
            shift = shift + step if low < shift + step < high else (low + high) / 2
        return shift

    def _compute_moments(self, log_odds: Array) -> tuple[float, float]:
        risks = from_log_odds(log_odds)
        return float(self._bin_sizes @ risks), float(self._bin_sizes @ (risks * (1 - risks)))

    def _compute_z(self, count: float, log_odds: Array) -> float:
        """Return the z-score of P(deaths < `count`), where `count` is a half-integer."""
        shift = self._solve_saddlepoint(count, log_odds)
        cumulant = self._bin_sizes @ (np.logaddexp(0, log_odds + shift) - np.logaddexp(0, log_odds))
        root = math.sqrt(max(2 * (shift * count - cumulant), 0))
        if root < 0.1:  # the correction is unstable near the mean, where no tail test needs it
            return 0
        sd = math.sqrt(self._compute_moments(log_odds + shift)[1])
        sampling_z = root + math.log(2 * math.sinh(abs(shift) / 2) * sd / root) / root
        if sampling_z <= 0:
            return 0
        inverse_model_z = self._relative_sd / math.log(count / self._compute_moments(log_odds)[0])
        return math.copysign((self._residual_fraction / sampling_z**2 + inverse_model_z**2) ** -0.5, shift)

    def _solve_mean(self, count: float, z: float) -> float:
        """Return the expected death count at which `count` has z-score `z`, scaling all hazards equally.

        Scaling hazards is intermediate between scaling risks and scaling odds, so the interval is
        approximately valid for both.
        """
        hazards, low, high = np.logaddexp(0, self._log_odds), -_MAX_LOG_HAZARD_RATIO, _MAX_LOG_HAZARD_RATIO
        while high - low > 10 * _SHIFT_TOLERANCE:
            middle = (low + high) / 2
            log_odds = to_log_odds(-np.expm1(-math.exp(middle) * hazards))
            low, high = (middle, high) if self._compute_z(count, log_odds) > z else (low, middle)
        return self._compute_moments(log_odds)[0]


@dataclass(frozen=True)
class ObservedExpected:
    patients: int
    observed: int
    expected: float
    level: float  # confidence level of the range and of the ratio's interval
    fewest: int  # with `most`, the central predictive range of the death count
    most: int
    ratio: float  # observed / expected
    ratio_low: float
    ratio_high: float
    w: float  # excess survivors per 100 patients
    z: float  # from sampling variance only; NaN below MIN_EXPECTED_FOR_Z
    outside: DistributionTail  # equals `tail`, unless an audit suppresses the flag

    @classmethod
    def from_predictions(cls, survival: Array, survived: Array, level: float = 0.95) -> Self | None:
        """Compare the outcomes `survived` with predicted `survival` at `level`, without model uncertainty.

        Patients with NaN in either array are excluded. Return None if no patient remains.
        """
        included = (survival >= 0) & (survived >= 0)
        if not included.any():
            return None
        observed = int((survived[included] == 0).sum())
        return cls.from_distribution(DeathCountDistribution(1 - survival[included]), observed, level)

    @classmethod
    def from_distribution(
        cls, distribution: DeathCountDistribution, observed: int, level: float = 0.95
    ) -> Self:
        """Compare the `observed` death count with `distribution` at confidence `level`."""
        patient_count, expected = distribution.patient_count, distribution.mean
        excess_survivors, sampling_sd = expected - observed, math.sqrt(distribution.variance)
        return cls(
            patient_count,
            observed,
            expected,
            level,
            *distribution.compute_central_range(level),
            observed / expected,
            *distribution.compute_ratio_interval(observed, level),
            w=100 * excess_survivors / patient_count,
            z=excess_survivors / sampling_sd if expected >= MIN_EXPECTED_FOR_Z else math.nan,
            outside=distribution.find_tail(observed, level),
        )

    @property
    def tail(self) -> DistributionTail:
        """The tail that contains the observed count, or None if it is within the range."""
        return "above" if self.observed > self.most else "below" if self.observed < self.fewest else None

    @property
    def is_in_range(self) -> bool:
        return self.tail is None
