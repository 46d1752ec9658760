"""The gain from custom predictors: the same fit with and without them, on the same folds."""

from dataclasses import dataclass

import numpy as np

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.predictors import drop_custom_predictors
from traumasurv.errors import InputError
from traumasurv.evaluation.folds import FitFunction, cross_predict
from traumasurv.evaluation.metrics import Scorer
from traumasurv.evaluation.statistics.bootstrap import PairedDifference
from traumasurv.formatting import format_list


@dataclass(frozen=True)
class PredictorGain:
    """Paired differences, each positive if the custom `columns` improve the predictions."""

    columns: list[str]
    log_loss: PairedDifference
    auc: PairedDifference
    found: bool  # the interval of the gain in log loss lies above zero

    @property
    def description(self) -> str:
        def format_gain(gain: PairedDifference) -> str:
            return f"{gain.value:z.3f} (95% interval {gain.low:z.3f} to {gain.high:z.3f})"

        columns = format_list(self.columns)
        no_gain = f"No gain: adding {columns} does not clearly improve"
        verdict = f"Adding {columns} improves" if self.found else no_gain
        return (
            f"{verdict} the predictions. Cross-validated, the gain is {format_gain(self.log_loss)} "
            f"in log loss and {format_gain(self.auc)} in AUC."
        )


def estimate_predictor_gain(
    cohort: Cohort,
    fit: FitFunction,
    folds: int | Array = 3,
    seed: int = 0,
    *,
    survival: Array | None = None,
    progress: Progress | None = None,
) -> PredictorGain | None:
    """Cross-validate `fit` with and without the custom predictors of `cohort`. Return None if it has none.

    Args:
        folds: The number of folds, or each row's fold index.
        seed: Seed of the fold assignment and the bootstrap.
        survival: Out-of-fold predictions with the custom predictors, if already computed.
    """
    if not (custom := get_custom_predictors(cohort.patients.fields)):
        return None
    midpoint = 0.5 if survival is None else 0.0
    try:
        if survival is None:
            survival = cross_predict(cohort, fit, folds, seed, scale_progress(progress, 0, midpoint)).survival
        baseline = cross_predict(
            drop_custom_predictors(cohort), fit, folds, seed, scale_progress(progress, midpoint, 1)
        ).survival
    except InputError as error:
        raise InputError(
            f"{cohort.name} is too small to test whether added columns help, since each test learns from "
            "a part of it. Leave them out, or add half as many patients again.",
            "too_few_to_cross_validate",
        ) from error
    shared = ~np.isnan(survival + baseline)
    scorer, survival, baseline = (
        Scorer(cohort.survived[shared], seed=seed),
        survival[shared],
        baseline[shared],
    )
    log_loss = scorer.compute_log_loss(baseline) - scorer.compute_log_loss(survival)
    auc = scorer.compute_auc(survival) - scorer.compute_auc(baseline)
    return PredictorGain([predictor.label for predictor in custom.values()], log_loss, auc, log_loss.low > 0)
