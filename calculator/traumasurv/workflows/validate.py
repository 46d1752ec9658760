"""Validating a fitted model, and cross-validating training."""

from collections.abc import Collection
from typing import Any

from bayestrees.types import Progress
from traumasurv.arguments import validate_arguments
from traumasurv.clinical.scores import DEFAULT_TRISS_SET
from traumasurv.cohorts.reading import CohortSource, coerce_cohort
from traumasurv.evaluation.validation import analysis
from traumasurv.evaluation.validation.analysis import Validation as Validation
from traumasurv.workflows.fit import TrainingSettings, create_trainer, prepare_cohort
from traumasurv.workflows.predict import ModelSource, resolve_model


def validate(
    model: ModelSource,
    patients: CohortSource,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    seed: int = 0,
    progress: Progress | None = None,
) -> Validation:
    """Evaluate a fitted `model` on `patients`, and compare it with the published scores.

    `triss_set` selects the TRISS coefficients, "1995" or "1987", and `seed` seeds the resampling.
    """
    return analysis.validate(
        resolve_model(model), coerce_cohort(patients), triss_set=triss_set, seed=seed, progress=progress
    )


def cross_validate(
    patients: CohortSource,
    *,
    folds: int = 3,
    predictors: Collection[str] = (),
    insist: bool = False,
    triss_set: str = DEFAULT_TRISS_SET,
    progress: Progress | None = None,
    **settings: Any,
) -> Validation:
    """Evaluate `train` on `patients` by cross-validation with `folds` folds.

    `triss_set` is as in `validate`, and the other options are as in `train`.
    """
    training = validate_arguments(TrainingSettings)(**settings)
    cohort = prepare_cohort(patients, predictors, insist)
    return analysis.cross_validate_fit(
        cohort, create_trainer(training), folds, triss_set=triss_set, seed=training.seed, progress=progress
    )
