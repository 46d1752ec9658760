"""Ranking of a model among the published scores that can be computed for a cohort."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.comparators import COMPARATORS
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.cohorts.cohort import Cohort
from traumasurv.evaluation.folds import assign_stratified_folds
from traumasurv.evaluation.metrics import RocCurve
from traumasurv.evaluation.paired_comparison import PairedScorer, has_enough_outcomes, subtract_metrics
from traumasurv.evaluation.refitted_triss import (
    REFITTED_TRISS_LABEL,
    find_unrecorded_vitals,
    predict_refitted_triss,
)
from traumasurv.evaluation.statistics.bootstrap import BootstrapEstimate, PairedDifference

RANKED_MODEL_LABEL = "Model"
MIN_RANKING_CLASS_SIZE = 5  # applies to deaths and to survivors


@dataclass(frozen=True, eq=False)
class MethodMetrics:
    figures: dict[str, BootstrapEstimate]  # "auc", and "log_loss" for a probability
    differences: dict[str, PairedDifference]  # the model minus this method; empty for the model
    roc: RocCurve


@dataclass(frozen=True, eq=False)
class RankedComparison:
    """The model and some scores on the patients who have all of them, in descending order of AUC."""

    patients: int
    deaths: int
    entrants: dict[str, MethodMetrics]

    @classmethod
    def from_scores(cls, scores: dict[str, Array], survived: Array, seed: int) -> Self:
        """Rank `scores`, which increase with survival and include `RANKED_MODEL_LABEL`, on `survived`."""
        scorer, metrics = PairedScorer(scores, survived, seed), {}
        for name in scores:
            is_probability = name not in COMPARATORS or COMPARATORS[name].is_probability
            metrics[name] = scorer.estimate_metrics(name, ("auc", "log_loss") if is_probability else ("auc",))
        methods = {
            name: MethodMetrics(
                estimates,
                {}
                if name == RANKED_MODEL_LABEL
                else subtract_metrics(metrics[RANKED_MODEL_LABEL], estimates),
                RocCurve.from_scores(scorer.predictions[name], scorer.survived),
            )
            for name, estimates in sorted(metrics.items(), key=lambda item: -item[1]["auc"].value)
        }
        return cls(scorer.patient_count, scorer.death_count, methods)


@dataclass(frozen=True, eq=False)
class ScoreRanking:
    together: RankedComparison  # omits any score that would halve the patient count
    apart: dict[str, RankedComparison]  # each score that `together` omits or covers only in part
    absent: list[str]  # the scores that too few patients have
    unrecorded: list[str]  # the vital signs that refitted TRISS omits


def rank_against_scores(
    survival: Array, cohort: Cohort, scores: ClinicalScores, fold_labels: Array | None = None, seed: int = 0
) -> ScoreRanking | None:
    """Rank a model's `survival` among the published scores, or return None with too few of either outcome.

    TRISS is refitted on the folds in `fold_labels`, or by default on three folds assigned with `seed`.
    """

    def is_rankable(values: Array) -> bool:
        return has_enough_outcomes(values, cohort.survived, MIN_RANKING_CLASS_SIZE)

    def compare_with(comparators: dict[str, Array]) -> RankedComparison:
        predictions = {RANKED_MODEL_LABEL: survival} | comparators
        return RankedComparison.from_scores(predictions, cohort.survived, seed)

    if not is_rankable(survival):
        return None
    signed_scores = {
        name: score.compute_signed_score(cohort.patients, scores) for name, score in COMPARATORS.items()
    }
    folds = assign_stratified_folds(cohort, seed=seed) if fold_labels is None else fold_labels
    signed_scores[REFITTED_TRISS_LABEL] = predict_refitted_triss(cohort, folds)
    eligible = {name: values for name, values in signed_scores.items() if is_rankable(survival + values)}
    joint: dict[str, Array] = {}
    shared = survival  # NaN where a patient lacks any score in `joint`
    for name, values in eligible.items():
        combined = shared + values
        if not joint or (
            is_rankable(combined) and 2 * np.isfinite(combined).sum() > np.isfinite(shared).sum()
        ):
            joint[name], shared = values, combined
    return ScoreRanking(
        together=compare_with(joint),
        apart={
            name: compare_with({name: values})
            for name, values in eligible.items()
            if name not in joint or np.isfinite(survival + values).sum() > np.isfinite(shared).sum()
        },
        absent=[name for name in signed_scores if name not in eligible],
        unrecorded=find_unrecorded_vitals(cohort),
    )
