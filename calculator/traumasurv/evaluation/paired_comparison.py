"""Paired comparison of several methods' predictions with those of a reference method."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayestrees.types import Array
from traumasurv.evaluation.metrics import METRICS, Scorer
from traumasurv.evaluation.statistics.bootstrap import BootstrapEstimate, PairedDifference
from traumasurv.evaluation.statistics.calibration import CalibrationCurve, compute_calibration_curve

PAIRED_METRIC_NAMES = ("auc", "log_loss", "hosmer_lemeshow", "accuracy")
CHART_GROUP_COUNT = 10
MIN_COMPARISON_CLASS_SIZE = 20


class PairedScorer(Scorer):
    """Scores several methods on the patients who have an outcome and a prediction from each.

    Args:
        predictions: Each method's predictions, shape (patients,), with NaN where it has none.
        survived: Outcomes, shape (patients,): 1 for alive, 0 for dead, NaN for missing.
        seed: Seed of the resamples.
    """

    def __init__(self, predictions: Mapping[str, Array], survived: Array, seed: int = 0) -> None:
        shared = ~np.isnan([survived, *predictions.values()]).any(axis=0)
        super().__init__(survived[shared], seed=seed)
        self.predictions = {method: values[shared] for method, values in predictions.items()}

    def estimate_metrics(self, method: str, metric_names: Iterable[str]) -> dict[str, BootstrapEstimate]:
        """Return the estimates for `method` of `metric_names`, which are keys of `METRICS`."""
        return {name: METRICS[name](self, self.predictions[method]) for name in metric_names}


def subtract_metrics(left: Mapping[str, object], right: Mapping[str, object]) -> dict[str, PairedDifference]:
    """Return `left` minus `right` for each key at which both hold a `BootstrapEstimate`."""
    return {
        name: estimate - other
        for name, estimate in left.items()
        if isinstance(estimate, BootstrapEstimate) and isinstance(other := right.get(name), BootstrapEstimate)
    }


@dataclass(frozen=True, eq=False)
class MethodResult:
    figures: dict[str, BootstrapEstimate]
    differences: dict[str, PairedDifference]  # this method minus the reference; empty for the reference
    calibration: CalibrationCurve


@dataclass(frozen=True, eq=False)
class PairedComparison:
    patients: int  # those with a prediction from every method
    deaths: int
    reference: str
    methods: dict[str, MethodResult]

    @classmethod
    def from_predictions(
        cls, survival: dict[str, Array], survived: Array, reference: str, seed: int = 0
    ) -> Self:
        """Compare each method in `survival` with the one named `reference`.

        Only patients with an outcome in `survived` and a prediction from every method are scored.
        """
        scorer = PairedScorer(survival, survived, seed)
        metrics = {name: scorer.estimate_metrics(name, PAIRED_METRIC_NAMES) for name in survival}
        methods = {
            name: MethodResult(
                metrics[name],
                {} if name == reference else subtract_metrics(metrics[name], metrics[reference]),
                compute_calibration_curve(values, scorer.survived, CHART_GROUP_COUNT),
            )
            for name, values in scorer.predictions.items()
        }
        return cls(scorer.patient_count, scorer.death_count, reference, methods)


def has_enough_outcomes(survival: Array, survived: Array, min_count: int = MIN_COMPARISON_CLASS_SIZE) -> bool:
    """Return whether at least `min_count` deaths and `min_count` survivors have a non-NaN `survival`."""
    outcomes = survived[~np.isnan(survival)]
    return all((outcomes == outcome).sum() >= min_count for outcome in (0, 1))
