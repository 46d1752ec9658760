"""Training and adapting a model, with the cross-validation that its card reports."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bayestrees.parallel import scale_progress
from bayestrees.types import Progress
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.predictors import add_custom_predictors
from traumasurv.cohorts.reading import CohortSource, coerce_cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.folds import FitFunction, cross_predict
from traumasurv.evaluation.paired_comparison import has_enough_outcomes
from traumasurv.evaluation.validation.candidate import CANDIDATE_FOLD_COUNT, Candidate, attach_card_metrics
from traumasurv.evaluation.validation.predictor_gain import estimate_predictor_gain
from traumasurv.formatting import label_synthetic
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import DEFAULT_TRAINING_SETTINGS, train_on_cohort
from traumasurv.model.training.trainer import TrainingSettings as TrainingSettings
from traumasurv.workflows.predict import ModelSource, resolve_model

# A short schedule, which suffices for a posterior mean.
_GAIN_FIT_SCHEDULE: dict[str, Any] = {"chains": 2, "burn_in": 200, "samples": 256, "thin": 4}


def train_model(
    patients: CohortSource,
    settings: TrainingSettings = DEFAULT_TRAINING_SETTINGS,
    *,
    predictors: Collection[str] = (),
    insist: bool = False,
    cross_validate: bool = False,
    progress: Progress | None = None,
) -> Candidate:
    """Train a model on `patients` with `settings`. The other options are as in `traumasurv.train`.

    `cross_validate` puts cross-validated metrics on the card, and takes about three times as long.
    """
    is_gain_only = settings.method == "sum" and not cross_validate
    fold_settings = replace(settings, **_GAIN_FIT_SCHEDULE) if is_gain_only else settings
    fit, fit_fold = create_trainer(settings), create_trainer(fold_settings)
    cohort = prepare_cohort(patients, predictors, insist)
    return _fit_candidate(cohort, fit, fit_fold, progress, cross_validate=cross_validate)


def adapt_model(
    model: ModelSource,
    patients: CohortSource,
    *,
    predictors: Collection[str] = (),
    insist: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Candidate:
    """Adapt `model` to `patients`, and cross-validate that. The options are as in `traumasurv.adapt`."""
    base_model, cohort = resolve_model(model), prepare_cohort(patients, predictors, insist)

    def fit(subset: Cohort, callback: Progress | None) -> SurvivalModel:
        return adapt_to_cohort(base_model, subset, seed=seed, progress=callback)

    return _fit_candidate(cohort, fit, fit, progress, cross_validate=True)


def label_model(model: SurvivalModel, name: str | None, population: str | None) -> SurvivalModel:
    """Return `model` with `name` and `population` on its card. An empty value keeps the card's own."""
    card = model.card
    population = label_synthetic(population, card.synthetic) if population else card.population
    return replace(model, card=replace(card, name=name or card.name, population=population))


def prepare_cohort(patients: CohortSource, predictors: Collection[str], insist: bool) -> Cohort:
    """Read `patients`, and add the columns `predictors`. `insist` skips their leakage check."""
    columns = [predictors] if isinstance(predictors, str) and predictors else predictors
    return add_custom_predictors(coerce_cohort(patients), columns, insist=insist)


def create_trainer(settings: TrainingSettings) -> FitFunction:
    """Return a function that trains a model with `settings`."""
    return lambda cohort, progress: train_on_cohort(cohort, settings, progress=progress)


def _fit_candidate(
    cohort: Cohort,
    fit: FitFunction,
    fit_fold: FitFunction,
    progress: Progress | None,
    *,
    cross_validate: bool,
) -> Candidate:
    """Fit `cohort`, and put on the card its metrics if `cross_validate`, and any custom predictors' gain."""
    gain_start = 0.6 if get_custom_predictors(cohort.patients.fields) else 1
    # k training sets hold the cohort k - 1 times.
    folds_start = gain_start / CANDIDATE_FOLD_COUNT if cross_validate else gain_start
    model, survival = fit(cohort, scale_progress(progress, 0, folds_start)), None
    if cross_validate:
        with suppress(InputError):  # the training folds are too small, although the whole cohort is not
            fold_progress = scale_progress(progress, folds_start, gain_start)
            survival = cross_predict(cohort, fit_fold, CANDIDATE_FOLD_COUNT, progress=fold_progress).survival
    gain_progress = scale_progress(progress, gain_start, 1)
    gain = estimate_predictor_gain(
        cohort, fit_fold, CANDIDATE_FOLD_COUNT, survival=survival, progress=gain_progress
    )
    card = replace(model.card, limits=[gain.description, *model.card.limits]) if gain else model.card
    # Rows that the base model was trained on have no out-of-fold prediction, and that may be all of them.
    if survival is None or not has_enough_outcomes(survival, cohort.survived, min_count=1):
        return Candidate(replace(model, card=card), cohort, None, gain)
    card = attach_card_metrics(card, survival, cohort.survived)
    return Candidate(replace(model, card=card), cohort, survival, gain)
