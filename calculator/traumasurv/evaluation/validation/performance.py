"""Performance metrics of predictions, comparison with TRISS, predictive entropy and interval coverage."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayestrees.types import Array
from traumasurv.evaluation.metrics import ConfusionMetrics, Scorer
from traumasurv.evaluation.paired_comparison import subtract_metrics
from traumasurv.evaluation.statistics.bootstrap import BootstrapEstimate, PairedDifference
from traumasurv.evaluation.statistics.calibration import CalibrationCurve, compute_calibration_curve
from traumasurv.evaluation.statistics.distributions import clip_probability, compute_chi_square_p
from traumasurv.model.prediction import Prediction

DECISION_THRESHOLDS = np.arange(1, 81) / 100
COVERAGE_RISK_BANDS = {"under 1%": 0.01, "1–5%": 0.05, "5–20%": 0.2, "20–50%": 0.5, "50% and over": np.inf}


@dataclass(frozen=True, eq=False)
class PerformanceMetrics:
    patients: int
    deaths: int
    expected_deaths: float
    auc: BootstrapEstimate
    log_loss: BootstrapEstimate
    brier: BootstrapEstimate
    slope: BootstrapEstimate
    intercept: BootstrapEstimate
    hosmer_lemeshow: float
    hosmer_lemeshow_p: float
    calibration: CalibrationCurve
    confusion: ConfusionMetrics

    @classmethod
    def from_predictions(cls, scorer: Scorer, survival: Array) -> Self:
        """Compute every metric of predicted `survival` against the outcomes in `scorer`."""
        calibration = compute_calibration_curve(survival, scorer.survived)
        return cls(
            patients=scorer.patient_count,
            deaths=scorer.death_count,
            expected_deaths=float((1 - survival).sum()),
            auc=scorer.compute_auc(survival),
            log_loss=scorer.compute_log_loss(survival),
            brier=scorer.compute_brier(survival),
            slope=scorer.compute_slope(survival),
            intercept=scorer.compute_intercept(survival),
            hosmer_lemeshow=calibration.hosmer_lemeshow,
            hosmer_lemeshow_p=compute_chi_square_p(calibration.hosmer_lemeshow, len(calibration.patients)),
            calibration=calibration,
            confusion=scorer.compute_confusion(survival),
        )


@dataclass(frozen=True, eq=False)
class TrissComparison:
    """A model and TRISS on the same patients. Each difference is the model's metric minus that of TRISS."""

    model: PerformanceMetrics
    triss: PerformanceMetrics
    differences: dict[str, PairedDifference]
    confusion_differences: dict[str, PairedDifference]
    matched: ConfusionMetrics | None  # the model, at the threshold that matches the sensitivity of TRISS
    matched_differences: dict[str, PairedDifference]

    @classmethod
    def from_predictions(cls, scorer: Scorer, survival: Array, triss_survival: Array) -> Self:
        """Compare the model's `survival` with `triss_survival` on the resamples of `scorer`."""
        model = PerformanceMetrics.from_predictions(scorer, survival)
        triss = PerformanceMetrics.from_predictions(scorer, triss_survival)
        matched = None
        if (sensitivity := triss.confusion.sensitivity.value) > 0:
            matched = scorer.compute_confusion(survival, scorer.find_threshold(survival, sensitivity))
        return cls(
            model,
            triss,
            subtract_metrics(vars(model), vars(triss)),
            subtract_metrics(vars(model.confusion), vars(triss.confusion)),
            matched,
            subtract_metrics(vars(matched), vars(triss.confusion)) if matched else {},
        )


@dataclass(frozen=True, eq=False)
class DecisionCurve:
    """Net benefit of treating the patients whose risk of death reaches each threshold in `risks`."""

    risks: Array
    model: Array
    everyone: Array
    triss: Array | None

    @classmethod
    def from_predictions(cls, survived: Array, survival: Array, triss: Array | None) -> Self:
        """Compute the curves of the model's `survival`, of treating all patients, and of `triss`, if any."""
        treat_all = compute_net_benefit(np.zeros(len(survived)), survived)
        triss_benefit = None if triss is None else compute_net_benefit(triss, survived)
        return cls(DECISION_THRESHOLDS, compute_net_benefit(survival, survived), treat_all, triss_benefit)


def compute_net_benefit(survival: Array, survived: Array, thresholds: Array = DECISION_THRESHOLDS) -> Array:
    """Return the net benefit per patient of predicted `survival` at each of the ascending risk `thresholds`.

    Net benefit is true positives minus false positives weighted by the odds of the threshold.
    """
    bins = np.searchsorted(thresholds, 1 - survival, side="right")
    deaths, survivors = (
        np.bincount(bins[survived == outcome], minlength=len(thresholds) + 1)[:0:-1].cumsum()[::-1]
        for outcome in (0, 1)
    )
    return np.asarray((deaths - survivors * thresholds / (1 - thresholds)) / len(survival))


@dataclass(frozen=True)
class PredictiveEntropy:
    """Mean entropy of the predictions, in bits per patient."""

    patients: int
    total: float  # of the ensemble's averaged prediction
    between_draws: float  # the component of `total` due to disagreement between draws

    @classmethod
    def from_draws(cls, draws: Array) -> Self:
        """Compute the entropy from `draws`, survival probabilities of shape (patients, draws)."""
        total = _compute_mean_entropy(draws.mean(axis=1))
        return cls(len(draws), total, total - _compute_mean_entropy(draws))

    @classmethod
    def from_folds(cls, folds: list[Self]) -> Self:
        """Average the entropies of `folds`, weighted by patient count."""
        sizes = [fold.patients for fold in folds]
        total, between = np.average([(fold.total, fold.between_draws) for fold in folds], 0, sizes)
        return cls(sum(sizes), float(total), float(between))


@dataclass(frozen=True)
class IntervalCoverage:
    patients: int
    covered: float  # the fraction of patients whose interval contains the true probability
    width: float


def compute_coverage_by_risk(prediction: Prediction, true_survival: Array) -> dict[str, IntervalCoverage]:
    """Return how often the intervals of `prediction` contain `true_survival`, overall and by true risk band.

    Patients with NaN in either are excluded.
    """
    known = ~np.isnan(prediction.survival + true_survival)
    covered = (prediction.lower <= true_survival) & (true_survival <= prediction.upper)
    width = prediction.upper - prediction.lower
    band = np.digitize(1 - true_survival, list(COVERAGE_RISK_BANDS.values()))
    groups = {"all": known} | {name: known & (band == i) for i, name in enumerate(COVERAGE_RISK_BANDS)}
    return {
        name: IntervalCoverage(int(rows.sum()), float(covered[rows].mean()), float(width[rows].mean()))
        for name, rows in groups.items()
        if rows.any()
    }


def _compute_mean_entropy(probability: Array) -> float:
    p = clip_probability(probability)
    return float(-np.mean(p * np.log2(p) + (1 - p) * np.log2(1 - p)))
