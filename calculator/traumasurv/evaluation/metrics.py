"""Metrics of predicted survival against outcomes, each with a bootstrap interval.

scorer = Scorer(survived)
scorer.compute_auc(survival).value
(scorer.compute_log_loss(survival) - scorer.compute_log_loss(triss)).p_value
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayestrees.types import Array
from traumasurv.evaluation.statistics.bootstrap import (
    RESAMPLE_COUNT,
    BootstrapEstimate,
    PairedBootstrap,
    divide_or_nan,
)
from traumasurv.evaluation.statistics.calibration import (
    CALIBRATION_GROUP_COUNT,
    assign_quantile_groups,
    compute_hl_statistic,
)
from traumasurv.evaluation.statistics.distributions import (
    clip_probability,
    from_log_odds,
    pool_by_log_odds,
    to_log_odds,
)
from traumasurv.evaluation.statistics.regression import compute_fit_covariance, fit_logistic_regression

_ROC_RESOLUTION = 200  # maximum number of steps per unit of either axis


@dataclass(frozen=True)
class ConfusionMetrics:
    """Classification metrics. Death is the positive class, predicted where survival <= `threshold`."""

    threshold: float
    accuracy: BootstrapEstimate
    true_positive: BootstrapEstimate  # this and the next three are fractions of all patients
    false_negative: BootstrapEstimate
    true_negative: BootstrapEstimate
    false_positive: BootstrapEstimate
    sensitivity: BootstrapEstimate
    specificity: BootstrapEstimate


class Scorer:
    """Scores predictions of the same outcomes on the same resamples, so that differences are paired.

    Each method takes `survival`, the predicted probabilities, shape (patients,), without NaN.

    Args:
        survived: Outcomes, shape (patients,): 1 for alive, 0 for dead.
        resample_count: Number of bootstrap resamples. With 0, intervals are NaN.
        seed: Seed of the resamples.
    """

    def __init__(self, survived: Array, resample_count: int = RESAMPLE_COUNT, seed: int = 0) -> None:
        self.survived = np.asarray(survived, float)
        if np.isnan(self.survived).any():
            raise ValueError(f"survived has {np.isnan(self.survived).sum()} missing outcomes; expected none")
        self.patient_count, self.death_count = len(self.survived), int((self.survived == 0).sum())
        self._bootstrap = PairedBootstrap(len(survived), resample_count, seed)
        self._survivor_counts = self._bootstrap.compute_sums(self.survived)
        self._death_counts = self._bootstrap.compute_sums(1 - self.survived)
        self._patient_counts = self._death_counts + self._survivor_counts

    def compute_log_loss(self, survival: Array) -> BootstrapEstimate:
        """Return the mean negative log likelihood of `survival`, in nats."""
        return self._estimate_mean(-np.log(np.abs(1 - self.survived - self._validate_and_clip(survival))))

    def compute_brier(self, survival: Array) -> BootstrapEstimate:
        """Return the mean squared error of `survival`."""
        return self._estimate_mean((self._validate_and_clip(survival) - self.survived) ** 2)

    def compute_auc(self, survival: Array) -> BootstrapEstimate:
        """Return the AUC of `survival`, which may be any score that increases with survival.

        Ties count half. Resamples reuse each patient's rank among the patients with the other outcome.
        """
        self._validate_and_clip(survival)
        _, inverse, sizes = np.unique(survival, return_inverse=True, return_counts=True)
        alive = np.bincount(inverse, self.survived)
        dead = sizes - alive
        deaths_below = divide_or_nan(np.cumsum(dead) - dead / 2, dead.sum())[inverse]
        survivors_above = 1 - divide_or_nan(np.cumsum(alive) - alive / 2, alive.sum())[inverse]
        compute_sums = self._bootstrap.compute_sums
        by_survivors = divide_or_nan(compute_sums(deaths_below * self.survived), self._survivor_counts)
        by_deaths = divide_or_nan(compute_sums(survivors_above * (1 - self.survived)), self._death_counts)
        return BootstrapEstimate.from_replicates(np.clip(by_survivors + by_deaths - by_deaths[0], 0, 1))

    def compute_slope(self, survival: Array) -> BootstrapEstimate:
        """Return the calibration slope of the outcome on the log odds of `survival`.

        Below 1, predictions are too extreme. It is NaN unless the two outcomes' predictions overlap.
        """
        log_odds = to_log_odds(self._validate_and_clip(survival))
        alive, dead = log_odds[self.survived == 1], log_odds[self.survived == 0]
        if not (alive.size and dead.size and alive.min() < dead.max() and dead.min() < alive.max()):
            return self._create_nan_estimate()
        return BootstrapEstimate.from_replicates(1 + self._fit_recalibration(log_odds, 2)[1])

    def compute_intercept(self, survival: Array) -> BootstrapEstimate:
        """Return the best-fitting shift of the log odds of `survival`, with the slope fixed at 1.

        Below 0, fewer patients survive than predicted.
        """
        if not (self._survivor_counts[0] and self._death_counts[0]):
            return self._create_nan_estimate()
        log_odds = to_log_odds(self._validate_and_clip(survival))
        return BootstrapEstimate.from_replicates(self._fit_recalibration(log_odds, 1)[0])

    def compute_hosmer_lemeshow(
        self, survival: Array, group_count: int = CALIBRATION_GROUP_COUNT
    ) -> BootstrapEstimate:
        """Return the Hosmer-Lemeshow statistic over `group_count` quantile groups of `survival`.

        Resampling inflates it by about `group_count`, so its interval is valid only in paired differences.
        """
        group_indices = assign_quantile_groups(survival, group_count)
        sizes, expected, survivors = (
            self._bootstrap.compute_group_sums(values, group_indices, group_count)
            for values in (None, self._validate_and_clip(survival), self.survived)
        )
        predicted, observed = divide_or_nan(expected, sizes), divide_or_nan(survivors, sizes)
        return BootstrapEstimate.from_replicates(compute_hl_statistic(sizes, predicted, observed))

    def compute_accuracy(self, survival: Array) -> BootstrapEstimate:
        """Return the accuracy of `survival` at a threshold of 0.5."""
        return self.compute_confusion(survival).accuracy

    def compute_confusion(self, survival: Array, threshold: float = 0.5) -> ConfusionMetrics:
        """Return the metrics of predicting death where `survival` <= `threshold`."""
        self._validate_and_clip(survival)
        cell = 2 * (self.survived == 1) + (survival > threshold)
        tp, fn, fp, tn = self._bootstrap.compute_group_sums(None, cell, 4)
        fractions = divide_or_nan(np.array([tp + tn, tp, fn, tn, fp]), self._patient_counts)
        rates = divide_or_nan(tp, self._death_counts), divide_or_nan(tn, self._survivor_counts)
        return ConfusionMetrics(threshold, *map(BootstrapEstimate.from_replicates, (*fractions, *rates)))

    def find_threshold(self, survival: Array, sensitivity: float) -> float:
        """Return the lowest threshold on `survival` that reaches `sensitivity`. Requires a death."""
        death_scores = np.sort(survival[self.survived == 0])
        required_count = int(np.ceil(sensitivity * len(death_scores) - 1e-6))
        return float(death_scores[required_count - 1]) if required_count else 0.0

    def _validate_and_clip(self, survival: Array) -> Array:
        if survival.shape != self.survived.shape or np.isnan(survival).any():
            raise ValueError(
                f"survival must hold one probability per patient, shape {self.survived.shape}; "
                f"got shape {survival.shape} with {np.isnan(survival).sum()} NaN values"
            )
        return clip_probability(survival)

    def _estimate_mean(self, values: Array) -> BootstrapEstimate:
        means = divide_or_nan(self._bootstrap.compute_sums(values), self._patient_counts)
        return BootstrapEstimate.from_replicates(means)

    def _create_nan_estimate(self) -> BootstrapEstimate:
        return BootstrapEstimate.from_replicates(np.full_like(self._death_counts, np.nan))

    def _fit_recalibration(self, log_odds: Array, term_count: int) -> Array:
        """Return the fitted offsets from intercept 0 and slope 1, shape (term_count, 1 + resample_count).

        A fit to binned `log_odds` is refined by one Newton step on the original sample and on each resample.
        """
        sizes, bin_odds, observed = pool_by_log_odds(log_odds, log_odds, self.survived)
        flat = np.array([0.0, -1.0][:term_count])  # slope 0: a stable start even for extreme predictions
        bin_design = np.array([np.ones_like(bin_odds), bin_odds][:term_count])
        start = flat + fit_logistic_regression(bin_design, observed, bin_odds + flat @ bin_design, sizes)
        design = np.array([np.ones_like(log_odds), log_odds][:term_count])
        fitted = from_log_odds(log_odds + start @ design)
        gradients = np.array([self._bootstrap.compute_sums(row * (self.survived - fitted)) for row in design])
        return np.asarray(start[:, None] + compute_fit_covariance(design, fitted * (1 - fitted)) @ gradients)


METRICS = {  # the keys appear in JSON output and in stored model cards
    "auc": Scorer.compute_auc,
    "log_loss": Scorer.compute_log_loss,
    "brier": Scorer.compute_brier,
    "slope": Scorer.compute_slope,
    "intercept": Scorer.compute_intercept,
    "hosmer_lemeshow": Scorer.compute_hosmer_lemeshow,
    "accuracy": Scorer.compute_accuracy,
}


def compute_metrics(survival: Array, survived: Array) -> dict[str, float]:
    """Return the point estimate of each of `METRICS` for predicted `survival` and outcomes `survived`."""
    scorer = Scorer(survived, resample_count=0)
    return {name: compute(scorer, survival).value for name, compute in METRICS.items()}


@dataclass(frozen=True, eq=False)
class RocCurve:
    """An ROC curve from (0, 0) to (1, 1) as the threshold on survival rises. Death is the positive class."""

    false_positive_rate: Array
    sensitivity: Array

    @classmethod
    def from_scores(cls, scores: Array, survived: Array) -> Self:
        """Build the curve for `scores` that increase with survival. Ties form one diagonal segment.

        `survived` must contain both outcomes.
        """
        inverse = np.unique(scores, return_inverse=True)[1]
        survivors, deaths = (np.r_[0, np.bincount(inverse, survived == x).cumsum()] for x in (1, 0))
        x, y = survivors / survivors[-1], deaths / deaths[-1]
        is_step = np.diff(np.floor(_ROC_RESOLUTION * (x + y))) > 0
        mask = np.r_[True, is_step] | np.r_[is_step, True]
        return cls(x[mask], y[mask])
