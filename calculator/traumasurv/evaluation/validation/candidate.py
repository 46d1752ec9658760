"""Comparison of a cross-validated candidate model with the current model and TRISS, before it is adopted."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayestrees.types import Array, Progress
from traumasurv.clinical.scores import DEFAULT_TRISS_SET, compute_clinical_scores
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.errors import InputError
from traumasurv.evaluation import subgroups
from traumasurv.evaluation.metrics import compute_metrics
from traumasurv.evaluation.paired_comparison import CHART_GROUP_COUNT, PairedComparison, has_enough_outcomes
from traumasurv.evaluation.statistics.calibration import compute_calibration_curve
from traumasurv.evaluation.validation.predictor_gain import PredictorGain
from traumasurv.model.card import ModelCard
from traumasurv.model.survival import SurvivalModel

NEW_MODEL_LABEL, CURRENT_MODEL_LABEL, TRISS_METHOD_LABEL = "New model", "Current model", "TRISS"
CANDIDATE_FOLD_COUNT = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    model: SurvivalModel  # fitted to the whole cohort
    cohort: Cohort
    survival: Array | None  # out-of-fold predictions, if it was cross-validated
    gain: PredictorGain | None  # from the cohort's custom predictors


@dataclass(frozen=True, eq=False)
class CandidateEvaluation:
    model: SurvivalModel  # fitted to the whole cohort, with the cross-validated metrics on its card
    cohort_name: str
    current_card: ModelCard
    is_current_in_sample: bool  # the current model was trained on these patients, so its metrics are biased
    overall_comparison: PairedComparison  # without the current model where it covers none of the patients
    triss_comparison: PairedComparison | None
    triss_set: str
    gain: PredictorGain | None  # from the cohort's custom predictors


def evaluate_candidate(
    candidate: Candidate,
    current: SurvivalModel,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    progress: Progress | None = None,
) -> CandidateEvaluation:
    """Compare the out-of-fold predictions of `candidate` with the baselines.

    The baselines are the `current` model and TRISS with the coefficients of `triss_set`.
    """
    cohort, new = candidate.cohort, candidate.survival
    if new is None:
        raise InputError(
            f"{cohort.name} is enough to fit this model but not to test it, since each test learns from two "
            "thirds of it. Half as many patients again would do. Adapting needs far fewer than training.",
            "too_few_to_cross_validate",
        )
    survived = np.where(np.isnan(new), np.nan, cohort.survived)
    survival = {NEW_MODEL_LABEL: new}
    patients = attach_custom_predictors(cohort, current.inputs).patients
    current_survival = current.predict(patients, progress=progress).survival
    if not np.isnan(current_survival + survived).all():
        survival[CURRENT_MODEL_LABEL] = current_survival
    triss = compute_clinical_scores(cohort.patients, triss_set).triss_low
    has_triss = has_enough_outcomes(triss + sum(survival.values()), survived)
    compare = partial(PairedComparison.from_predictions, survived=survived, reference=NEW_MODEL_LABEL)
    return CandidateEvaluation(
        model=candidate.model,
        cohort_name=cohort.name,
        current_card=current.card,
        is_current_in_sample=subgroups.has_training_overlap(current.card, cohort),
        overall_comparison=compare(survival),
        triss_comparison=compare(survival | {TRISS_METHOD_LABEL: triss}) if has_triss else None,
        triss_set=triss_set,
        gain=candidate.gain,
    )


def attach_card_metrics(card: ModelCard, survival: Array, survived: Array) -> ModelCard:
    """Return `card` with the metrics and calibration of `survival` where it and `survived` are known."""
    known = ~np.isnan(survival + survived)
    survival, survived = survival[known], survived[known]
    curve = compute_calibration_curve(survival, survived, CHART_GROUP_COUNT)
    pairs = np.column_stack([curve.predicted, curve.observed]).tolist()
    performance = {subgroups.ALL_PATIENTS: compute_metrics(survival, survived)}
    return replace(card, performance=performance, calibration=pairs)
