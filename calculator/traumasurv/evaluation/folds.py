"""Fold assignment and out-of-fold prediction for cross-validation."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.errors import InputError
from traumasurv.model.prediction import Prediction
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training_overlap import find_inherited_rows

FitFunction = Callable[[Cohort, Progress | None], SurvivalModel]

NO_FOLD = -1


def assign_stratified_folds(cohort: Cohort, folds: int = 3, seed: int = 0) -> Array:
    """Return each row's fold index in [0, `folds`), stratified by outcome and shuffled with `seed`.

    Unusable rows of `cohort` get `NO_FOLD`.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(cohort.usable))
    deaths, survivors = (rows[cohort.survived[rows] == outcome] for outcome in (0, 1))
    if folds < 2:
        raise InputError("Cross-validation needs at least 2 folds.", "too_few_folds")
    if min(len(deaths), len(survivors)) < folds:
        raise InputError(
            f"{folds} folds need at least {folds} deaths and {folds} survivors. "
            f"{cohort.name} has {len(deaths):,} and {len(survivors):,}.",
            code="too_few_outcomes",
        )
    labels = np.full(len(cohort), NO_FOLD)
    labels[np.concatenate([deaths, survivors])] = np.arange(len(rows)) % folds
    return labels


def fit_fold_models(
    cohort: Cohort, fit: FitFunction, fold_labels: Array, progress: Progress | None = None
) -> Iterator[tuple[Array, SurvivalModel]]:
    """Yield the row mask of each fold in `fold_labels`, with the model that `fit` returns for the others.

    `fit` may adapt a base model, so the masks exclude the rows that the base model was trained on.
    """
    assigned = cohort.usable & (fold_labels != NO_FOLD)
    folds = np.unique(fold_labels[assigned])
    for index, fold in enumerate(folds):
        fold_progress = scale_progress(progress, index / len(folds), (index + 1) / len(folds))
        training = cohort.take(assigned & (fold_labels != fold))
        model = fit(training, fold_progress)
        yield assigned & (fold_labels == fold) & ~find_inherited_rows(model.card, training, cohort), model
        if fold_progress:
            fold_progress(1)


def cross_predict(
    cohort: Cohort, fit: FitFunction, folds: int | Array = 3, seed: int = 0, progress: Progress | None = None
) -> Prediction:
    """Return out-of-fold predictions for `cohort`, with NaN for rows in no fold.

    Args:
        fit: Function that fits a model to the training folds.
        folds: The number of folds, or each row's fold index.
        seed: Seed of the fold assignment, if `folds` is a number.
    """
    labels = assign_stratified_folds(cohort, folds, seed) if isinstance(folds, int) else np.asarray(folds)
    columns = np.full((3, len(cohort)), np.nan)
    for held_out, model in fit_fold_models(cohort, fit, labels, progress):
        prediction = model.predict(attach_custom_predictors(cohort, model.inputs).patients.take(held_out))
        columns[:, held_out] = prediction.survival, prediction.lower, prediction.upper
    return Prediction(*columns)


def compute_mean_by_input(folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return each input's mean over `folds`, counting 0 for a fold that lacks the input."""
    names = dict.fromkeys(name for fold in folds for name in fold)
    return {name: float(np.mean([fold.get(name, 0) for fold in folds])) for name in names}
