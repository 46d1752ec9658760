"""Validation of a model on a cohort, and cross-validation of a training procedure."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.inputs import ModelInputs, get_custom_predictors
from traumasurv.clinical.scores import DEFAULT_TRISS_SET, ClinicalScores, compute_clinical_scores
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, REGIONS, SCREENING_FIELDS, Field
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.diagnostics import Diagnostics
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.errors import InputError
from traumasurv.evaluation import subgroups
from traumasurv.evaluation.folds import (
    FitFunction,
    assign_stratified_folds,
    compute_mean_by_input,
    fit_fold_models,
)
from traumasurv.evaluation.metrics import Scorer
from traumasurv.evaluation.ranking import ScoreRanking, rank_against_scores
from traumasurv.evaluation.statistics.calibration import CalibrationCurve
from traumasurv.evaluation.statistics.observed_expected import ObservedExpected
from traumasurv.evaluation.validation.performance import (
    DecisionCurve,
    IntervalCoverage,
    PerformanceMetrics,
    PredictiveEntropy,
    TrissComparison,
    compute_coverage_by_risk,
)
from traumasurv.evaluation.validation.predictor_gain import PredictorGain, estimate_predictor_gain
from traumasurv.formatting import format_brief_repr
from traumasurv.model.card import ModelCard
from traumasurv.model.prediction import Prediction
from traumasurv.model.survival import SurvivalModel

SERIOUS_AIS_THRESHOLD = 3
SUBGROUP_LEVEL = 0.99
ENTROPY_SAMPLE_SIZE = 2000  # patients per model
MAX_INJURY_COUNT = 20  # higher counts are grouped with this one


@dataclass(frozen=True)
class DescriptiveStatistics:
    """One characteristic in one group: quartiles if it is numeric, counts if it is categorical."""

    known: int
    missing: int
    quartiles: list[float]
    counts: dict[str, int]


def compute_characteristics(
    cohort: Cohort, scores: ClinicalScores, included: Array
) -> dict[str, dict[str, DescriptiveStatistics]]:
    """Return the baseline characteristics ("Table 1") of the rows of `cohort` in the mask `included`.

    The result is keyed by label, then by "All", "Survived" and "Died".
    """
    patients, died = cohort.patients, cohort.survived == 0
    groups = {"All": included, "Survived": included & ~died, "Died": included & died}

    def summarize(values: Array, categories: dict[str, Array]) -> dict[str, DescriptiveStatistics]:
        return {name: _summarize_values(values, categories, rows) for name, rows in groups.items()}

    def summarize_field(field: Field) -> tuple[str, dict[str, DescriptiveStatistics]]:
        values = patients[field.name]
        masks = {label: values == code for code, label in field.value_labels.items() if field.is_categorical}
        return f"{field.label}, {field.unit}" if field.unit else field.label, summarize(values, masks)

    standard = [field for field in SCREENING_FIELDS if field.name not in (*GCS_PARTS, *REGIONS)]
    custom = [field for name, field in patients.fields.items() if name not in FIELDS]
    return {
        **dict(map(summarize_field, [*standard, *custom])),
        "GCS total": summarize(scores.gcs_low, {}),
        "GCS part": summarize(scores.gcs_low, {"not testable": scores.gcs_low < scores.gcs_high}),
        "ISS": summarize(scores.iss_high, {}),
        **{
            FIELDS[name].label: summarize(
                patients[name], {f"AIS {SERIOUS_AIS_THRESHOLD}+": patients[name] >= SERIOUS_AIS_THRESHOLD}
            )
            for name in REGIONS
        },
    }


def _summarize_values(values: Array, categories: dict[str, Array], rows: Array) -> DescriptiveStatistics:
    known = values[rows & ~np.isnan(values)]
    has_quartiles = known.size and not categories
    return DescriptiveStatistics(
        known.size,
        int(rows.sum()) - known.size,
        np.quantile(known, [0.25, 0.5, 0.75]).tolist() if has_quartiles else [],
        {name: int((rows & mask).sum()) for name, mask in categories.items()},
    )


@dataclass(frozen=True, eq=False)
class SubgroupResult:
    model: ObservedExpected
    model_with_triss: ObservedExpected | None  # this and `triss` cover only patients with a TRISS value
    triss: ObservedExpected | None


@dataclass(frozen=True, eq=False)
class InjuryCountCalibration:
    counted: str  # "injuries", or "injured regions" where the file does not give their number
    counts: Array
    model: CalibrationCurve
    triss: CalibrationCurve | None


@dataclass(frozen=True, eq=False)
class Validation:
    """Validation results. `decision_curve` and `by_injuries` cover the patients with TRISS, or else all."""

    cohort: str
    synthetic: bool
    reading: tuple[str, ...]
    doubts: tuple[str, ...]  # warnings from reading the file
    rows: int
    left_out: dict[str, int]
    labels: dict[str, str]  # of the model's inputs, by name
    unknown: dict[str, float]  # each input's missing fraction among the included patients
    characteristics: dict[str, dict[str, DescriptiveStatistics]]
    folds: int | None
    seed: int
    in_sample: bool
    triss_set: str
    against_triss: TrissComparison | None
    ranking: ScoreRanking | None
    gain: PredictorGain | None  # from custom predictors; set only by cross-validation
    groups: dict[str, PerformanceMetrics]
    subgroups: dict[str, SubgroupResult]
    decision_curve: DecisionCurve
    by_injuries: InjuryCountCalibration | None
    coverage: dict[str, IntervalCoverage]
    interval_width: float
    entropy: PredictiveEntropy
    importance: dict[str, float]
    cards: list[ModelCard]  # the model's, or each fold's
    checksums: list[str]
    diagnostics: Diagnostics = field(repr=False)  # the records behind `reading` and `doubts`

    __repr__ = format_brief_repr


@dataclass(frozen=True, eq=False)
class _FoldResult:
    """The results of evaluating one model on the rows in `row_mask`."""

    row_mask: Array
    inputs: ModelInputs
    prediction: Prediction
    entropy: PredictiveEntropy
    importance: dict[str, float]
    card: ModelCard
    checksum: str


def validate(
    model: SurvivalModel,
    cohort: Cohort,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    seed: int = 0,
    progress: Progress | None = None,
) -> Validation:
    """Evaluate `model` on the usable rows of `cohort`.

    `triss_set` selects the coefficients of the TRISS baseline, and `seed` seeds all resampling.
    """
    if not cohort.usable.any():
        raise InputError(
            f"No readable row of {cohort.name} has an outcome, so there is nothing to validate.",
            code="no_outcomes",
        )
    result = _evaluate_fold(model, cohort, cohort.usable, seed, scale_progress(progress, 0, 0.9))
    in_sample = subgroups.has_training_overlap(model.card, cohort)
    return _build_validation(cohort, [result], None, triss_set, seed, in_sample=in_sample)


def cross_validate_fit(
    cohort: Cohort,
    fit: FitFunction,
    folds: int = 3,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    seed: int = 0,
    progress: Progress | None = None,
) -> Validation:
    """Cross-validate the training function `fit` on `cohort` in `folds` stratified folds.

    `triss_set` selects the coefficients of the TRISS baseline, and `seed` seeds the folds and resampling.
    """
    fold_labels = assign_stratified_folds(cohort, folds, seed)
    # The remaining progress is for refitting the same folds without the custom predictors.
    midpoint = 0.5 if get_custom_predictors(cohort.patients.fields) else 1
    models = fit_fold_models(cohort, fit, fold_labels, scale_progress(progress, 0, midpoint))
    results = [_evaluate_fold(model, cohort, held_out, seed, None) for held_out, model in models]
    survival = _merge_fold_predictions(results, len(cohort)).survival
    gain = estimate_predictor_gain(
        cohort, fit, fold_labels, seed, survival=survival, progress=scale_progress(progress, midpoint, 1)
    )
    return replace(
        _build_validation(cohort, results, fold_labels, triss_set, seed, in_sample=False), gain=gain
    )


def _evaluate_fold(
    model: SurvivalModel, cohort: Cohort, rows: Array, seed: int, progress: Progress | None
) -> _FoldResult:
    patients = attach_custom_predictors(cohort, model.inputs).patients.take(rows)
    prediction = model.predict(patients, progress=progress)
    covered = np.flatnonzero(~np.isnan(prediction.survival))
    if not covered.size:
        raise InputError(
            f"The model covers the injury type of no patient in {cohort.name}.", code="no_covered_patients"
        )
    rng = np.random.default_rng(seed)
    sample = rng.choice(covered, min(covered.size, ENTROPY_SAMPLE_SIZE), replace=False)
    entropy = PredictiveEntropy.from_draws(model.predict_draws(patients.take(sample)))
    importance = model.compute_importance()
    return _FoldResult(rows, model.inputs, prediction, entropy, importance, model.card, model.checksum)


def _build_validation(
    cohort: Cohort,
    results: list[_FoldResult],
    labels: Array | None,
    triss_set: str,
    seed: int,
    *,
    in_sample: bool,
) -> Validation:
    inputs = results[0].inputs
    cohort = attach_custom_predictors(cohort, inputs)
    prediction = _merge_fold_predictions(results, len(cohort))
    survival, survived = prediction.survival, cohort.survived
    included = ~np.isnan(survival)
    scores = compute_clinical_scores(cohort.patients, triss_set)
    complete = subgroups.find_complete_records(cohort, scores)
    triss = np.where(included, scores.triss_low, np.nan)
    has_triss = bool((triss >= 0).any())
    shared = triss >= 0 if has_triss else included

    def create_scorer(rows: Array) -> Scorer:
        return Scorer(survived[rows], seed=seed)

    return Validation(
        cohort=cohort.name,
        synthetic=cohort.is_synthetic,
        reading=cohort.summary,
        doubts=cohort.problems,
        diagnostics=cohort.diagnostics,
        rows=len(cohort),
        left_out=subgroups.count_excluded_rows(cohort, survival),
        labels={name: model_input.label for name, model_input in inputs.items()},
        unknown={name: float(np.isnan(cohort.patients[name][included]).mean()) for name in inputs},
        characteristics=compute_characteristics(cohort, scores, included),
        folds=len(results) if len(results) > 1 else None,
        seed=seed,
        in_sample=in_sample,
        triss_set=triss_set,
        against_triss=TrissComparison.from_predictions(create_scorer(shared), survival[shared], triss[shared])
        if has_triss
        else None,
        gain=None,
        ranking=rank_against_scores(survival, cohort, scores, labels, seed),
        groups={
            name: PerformanceMetrics.from_predictions(create_scorer(rows), survival[rows])
            for name, rows in subgroups.group_by_completeness(complete, included).items()
        },
        subgroups=_evaluate_subgroups(
            subgroups.build_validation_masks(cohort, scores, complete), survived, survival, triss
        ),
        decision_curve=DecisionCurve.from_predictions(
            survived[shared], survival[shared], triss[shared] if has_triss else None
        ),
        by_injuries=_calibrate_by_injury_count(cohort, shared, survival, triss if has_triss else None),
        coverage=compute_coverage_by_risk(prediction, subgroups.get_numeric_column(cohort, "true_survival")),
        interval_width=float(np.mean((prediction.upper - prediction.lower)[included])),
        entropy=PredictiveEntropy.from_folds([result.entropy for result in results]),
        importance=_rank_mean_importance([result.importance for result in results]),
        cards=[result.card for result in results],
        checksums=[result.checksum for result in results],
    )


def _merge_fold_predictions(results: Iterable[_FoldResult], row_count: int) -> Prediction:
    columns = np.full((3, row_count), np.nan)
    for result in results:
        prediction = result.prediction
        columns[:, result.row_mask] = prediction.survival, prediction.lower, prediction.upper
    return Prediction(*columns)


def _evaluate_subgroups(
    masks: dict[str, Array], survived: Array, survival: Array, triss: Array
) -> dict[str, SubgroupResult]:
    def compare(predicted: Array, rows: Array) -> ObservedExpected | None:
        return ObservedExpected.from_predictions(predicted[rows], survived[rows], SUBGROUP_LEVEL)

    return {
        name: SubgroupResult(model, compare(survival, rows & (triss >= 0)), compare(triss, rows))
        for name, rows in masks.items()
        if (model := compare(survival, rows))
    }


def _calibrate_by_injury_count(
    cohort: Cohort, rows: Array, survival: Array, triss: Array | None
) -> InjuryCountCalibration | None:
    unit, counts = "injuries", subgroups.get_injury_counts(cohort)
    if np.isnan(counts[rows]).all():
        unit, counts = "injured regions", np.sign(cohort.patients.get_rows(REGIONS)).sum(axis=0)
    rows = rows & (counts >= 0)
    if not rows.any():
        return None
    group = np.minimum(counts[rows], MAX_INJURY_COUNT).astype(int)

    def build_curve(predicted: Array) -> CalibrationCurve:
        return CalibrationCurve.from_groups(predicted[rows], cohort.survived[rows], group)

    triss_curve = None if triss is None else build_curve(triss)
    return InjuryCountCalibration(unit, np.unique(group), build_curve(survival), triss_curve)


def _rank_mean_importance(importances: list[dict[str, float]]) -> dict[str, float]:
    """Return each input's mean over the folds' `importances`, in descending order."""
    mean = compute_mean_by_input(importances)
    return dict(sorted(mean.items(), key=lambda item: -item[1]))
