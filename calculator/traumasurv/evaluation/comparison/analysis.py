"""Cross-validation of every method on the same folds and patients, paired with the default model."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.scores import DEFAULT_TRISS_SET, compute_clinical_scores
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.comparison import methods
from traumasurv.evaluation.comparison.interactions import InteractionDepths, compute_interactions
from traumasurv.evaluation.comparison.methods import TREE_SUMS_LABEL, MethodFit
from traumasurv.evaluation.folds import assign_stratified_folds, compute_mean_by_input
from traumasurv.evaluation.paired_comparison import (
    MIN_COMPARISON_CLASS_SIZE,
    PairedComparison,
    has_enough_outcomes,
)
from traumasurv.evaluation.ranking import ScoreRanking, rank_against_scores
from traumasurv.evaluation.refitted_triss import (
    REFITTED_TRISS_LABEL,
    find_unrecorded_vitals,
    predict_refitted_triss,
)
from traumasurv.evaluation.subgroups import count_excluded_rows
from traumasurv.formatting import format_brief_repr, format_list
from traumasurv.model.training.trainer import TrainingSettings

PUBLISHED_TRISS_LABEL = "TRISS, published"


@dataclass(frozen=True, eq=False)
class Comparison:
    cohort: str
    synthetic: bool
    rows: int
    left_out: dict[str, int]
    folds: int
    standings: PairedComparison  # against the default model
    ranking: ScoreRanking | None  # of the default model among the published scores
    seconds: dict[str, float]  # training and prediction time by method, summed over folds
    importance: dict[str, dict[str, float]]  # by method and input
    interactions: dict[str, InteractionDepths]  # by method
    triss_note: str

    __repr__ = format_brief_repr


def compare(
    cohort: Cohort, folds: int = 3, settings: TrainingSettings | None = None, progress: Progress | None = None
) -> Comparison:
    """Cross-validate the tree methods and TRISS on `cohort` in `folds` folds.

    `settings` configures the Bayesian methods, and its seed also applies to the folds and other methods.
    """
    settings = settings or TrainingSettings()
    usable = cohort.take(cohort.usable)
    labels = assign_stratified_folds(usable, folds, settings.seed)
    fits, seconds = _cross_fit_methods(usable, labels, settings, progress)
    survival = {name: _restore_row_order([fit.survival[name] for fit in fits[name]], labels) for name in fits}
    scores = compute_clinical_scores(usable.patients)
    equations: dict[str, Callable[[], Array]] = {
        REFITTED_TRISS_LABEL: lambda: predict_refitted_triss(usable, labels),
        PUBLISHED_TRISS_LABEL: lambda: scores.triss_low,
    }
    for name, predict in equations.items():
        start = time.perf_counter()
        if has_enough_outcomes(predicted := predict(), usable.survived):
            survival[name], seconds[name] = predicted, time.perf_counter() - start
    with_splits = [name for name in fits if fits[name][0].split_features is not None]
    return Comparison(
        cohort=cohort.name,
        synthetic=cohort.is_synthetic,
        rows=len(cohort),
        left_out=count_excluded_rows(cohort, cohort.survived),
        folds=folds,
        standings=PairedComparison.from_predictions(
            survival, usable.survived, TREE_SUMS_LABEL, settings.seed
        ),
        ranking=rank_against_scores(survival[TREE_SUMS_LABEL], usable, scores, labels, settings.seed),
        seconds=seconds,
        importance={name: compute_mean_by_input([f.importance for f in fits[name]]) for name in with_splits},
        interactions={name: _pool_interactions(fits[name]) for name in with_splits},
        triss_note=_describe_triss_inclusion(list(survival), find_unrecorded_vitals(usable)),
    )


def _cross_fit_methods(
    cohort: Cohort, fold_labels: Array, settings: TrainingSettings, progress: Progress | None
) -> tuple[dict[str, list[MethodFit]], dict[str, float]]:
    """Return each method's fit for each fold in `fold_labels`, and its total time in seconds."""
    fits: dict[str, list[MethodFit]] = {}
    seconds: dict[str, float] = {}
    fold_masks = [fold_labels == fold for fold in np.unique(fold_labels)]
    runs = [(run, mask) for run in methods.build_method_runners(settings) for mask in fold_masks]
    for index, (run, held_out) in enumerate(runs):
        run_progress = scale_progress(progress, index / len(runs), (index + 1) / len(runs))
        training, patients = cohort.take(~held_out), cohort.patients.take(held_out)
        start = time.perf_counter()
        try:
            fitted = run(training, patients, run_progress)
        except InputError as error:
            message = f"Each fold learns from {len(training):,} of the patients. {error}"
            raise InputError(message, code=error.code) from error
        for name in fitted.survival:
            fits.setdefault(name, []).append(fitted)
            seconds[name] = seconds.get(name, 0) + time.perf_counter() - start
        if run_progress:
            run_progress(1)
    return fits, seconds


def _restore_row_order(fold_predictions: list[Array], fold_labels: Array) -> Array:
    survival = np.empty(len(fold_labels))
    survival[np.argsort(fold_labels, kind="stable")] = np.concatenate(fold_predictions)
    return survival


def _pool_interactions(fits: list[MethodFit]) -> InteractionDepths:
    """Compute the interactions over the trees of all `fits`, each of which has its own feature indices."""
    names: list[str] = []
    splits = []
    for fit in fits:
        feature = np.asarray(fit.split_features)
        splits.append(np.where(feature < 0, -1, feature + len(names)))
        names.extend(map(methods.get_variable_label, fit.feature_names))
    return compute_interactions(np.concatenate(splits), names)


def _describe_triss_inclusion(method_names: list[str], unrecorded: list[str]) -> str:
    if PUBLISHED_TRISS_LABEL in method_names:
        return f"Published TRISS uses the {DEFAULT_TRISS_SET} coefficients."
    if REFITTED_TRISS_LABEL in method_names and unrecorded:
        missing = format_list([FIELDS[name].inline_label for name in unrecorded])
        return f"The cohort lacks {missing}: published TRISS has no value, and the refitted one does without."
    return f"TRISS is left out: it has a value for under {MIN_COMPARISON_CLASS_SIZE} deaths or survivors."
