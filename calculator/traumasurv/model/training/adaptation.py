"""Adapting a model to one hospital: probit recalibration, plus a few new trees over the frozen ones."""

from dataclasses import replace

import numpy as np

from bayestrees.bart.sampler import WARM_START_THRESHOLD
from bayestrees.chains import Schedule
from bayestrees.ensemble import PROBIT_SCALE, Ensemble, to_probability
from bayestrees.parallel import map_blocks
from bayestrees.splits import LEAF
from bayestrees.types import Array, Progress
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.errors import InputError
from traumasurv.formatting import format_count, label_synthetic
from traumasurv.model.card import ModelCard
from traumasurv.model.imputation.estimation import extend_imputer_inputs, extend_imputer_types
from traumasurv.model.imputation.imputer import build_stratified_quantiles
from traumasurv.model.imputation.preprocessing import mask_unsupported_inputs
from traumasurv.model.store import deserialize_model, serialize_model
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training.data import (
    IMPUTATION_CANDIDATES,
    InputAvailability,
    TrainingData,
    find_common_injury_types,
    find_mostly_missing,
)
from traumasurv.model.training.diagnostics import fit_with_diagnostics
from traumasurv.model.training.priors import build_adaptation_groups
from traumasurv.model.training.sampling import assign_draw_segments, fit_tree_sum
from traumasurv.model.training.trainer import (
    MIN_ADAPTATION_COUNTS,
    add_predictors_to_card,
    compute_cohort_triss_bands,
    require_training_rows,
)
from traumasurv.model.training_coverage import count_coverage
from traumasurv.model.training_overlap import compute_run_digests, find_training_rows

_ADAPTATION_DRAWS, _ADAPTATION_CHAINS = 1024, 4
_MIN_OVERLAP_TO_REFIT = 1 / 3  # a file with this fraction of an adaptation's patients is a later export
_RECALIBRATION_PRIOR_SD = np.array([1.0, 0.3])  # of the probit shift and the log slope
_SLOPE_SHRINKAGE = 0.8  # below 1, because new monotone trees can strengthen an effect but not weaken it
_MAX_RECALIBRATION_ROWS = 20_000  # the new trees capture what additional rows would add


def recalibrate_ensemble(
    base: Ensemble, training: TrainingData, supported: Array, segments: Array
) -> Ensemble:
    """Apply a probit shift and slope to `base`, sampled from their posterior (Laplace approximation).

    Args:
        supported: bool (patients,); whether `base` covers each injury type in `training`. The fit uses only
            the complete records among these, if they are the majority of all patients.
        segments: From `assign_draw_segments`. The draws of a segment share one shift and slope.
    """
    rng = np.random.default_rng(training.seed)
    eligible = supported & ~training.missing_indicators.any(axis=0)
    candidates = np.flatnonzero(eligible) if eligible.mean() > 0.5 else len(eligible)
    rows = rng.permutation(candidates)[:_MAX_RECALIBRATION_ROWS]
    thinned = base.thin_draws(IMPUTATION_CANDIDATES)

    def compute_block_sums(block: slice) -> Array:
        block_rng = np.random.default_rng([training.seed, block.start])
        return thinned.compute_sums(training.sample_candidates(rows[block], block_rng))

    sums = map_blocks(compute_block_sums, len(rows)) / PROBIT_SCALE
    mode, covariance = _fit_laplace_posterior(sums, np.where(training.survived[rows], 1, -1))
    noise = rng.standard_normal((segments.max() // 2 + 1, 2)) @ np.linalg.cholesky(covariance).T
    shift, log_slope = (mode + np.vstack([noise, -noise]))[segments.ravel()].T
    slope = _SLOPE_SHRINKAGE * np.exp(log_slope)
    return base.scale_sums(slope).shift_sums((shift + sums.mean() * (1 - slope)) * PROBIT_SCALE)


def _fit_laplace_posterior(sums: Array, sign: Array) -> tuple[Array, Array]:
    """Return the posterior mode and covariance of (shift, log slope), by Fisher scoring.

    `sums` holds probits of shape (imputations, patients), and the likelihood averages over imputations.
    `sign` is 1 for a survivor and -1 for a death.
    """
    center, mode = sums.mean(), np.zeros(2)
    for _ in range(20):
        scaled = np.exp(mode[1]) * (sums - center)
        fitted = center + mode[0] + scaled
        probits = np.rint(sign * fitted * PROBIT_SCALE).astype(int)
        p = to_probability(probits).mean(axis=0, dtype=float)
        density = np.exp(-(fitted.clip(-5, 5) ** 2) / 2) / np.sqrt(2 * np.pi)
        jacobian = np.array([density.mean(axis=0), (density * scaled).mean(axis=0)])
        information = jacobian / (p * (1 - p)) @ jacobian.T + np.diag(_RECALIBRATION_PRIOR_SD**-2)
        step = np.linalg.solve(information, jacobian @ (sign / p) - mode / _RECALIBRATION_PRIOR_SD**2)
        mode += step.clip(-0.5, 0.5)
        if abs(step).max() < 1e-3:
            break
    return mode, np.linalg.inv(information)


def adapt_to_cohort(
    model: SurvivalModel, cohort: Cohort, *, seed: int = 0, progress: Progress | None = None
) -> SurvivalModel:
    """Return `model` adapted to `cohort`. No patient is used twice, even over repeated adaptations.

    `seed` makes the sampling reproducible, and `progress` receives the completed fraction.
    """
    full_cohort = attach_custom_predictors(cohort, model.inputs)
    model, cohort, notes = _select_base_model(model, full_cohort)
    predictors = get_custom_predictors(cohort.patients.fields)
    new_inputs = {name: predictor for name, predictor in predictors.items() if name not in model.inputs}
    type_labels = model.inputs["injury_type"].value_labels
    common_types = find_common_injury_types(cohort.take(cohort.usable).patients)
    new_types = [label for label in common_types if label not in model.card.injury_types]
    types = [label for label in type_labels.values() if label in model.card.injury_types + new_types]
    extended = replace(model, card=replace(model.card, injury_types=types))
    cohort = cohort.take(extended.supports_injury_type(cohort.patients))
    cohort = require_training_rows(cohort, MIN_ADAPTATION_COUNTS, "adapt a model")
    base_card = replace(
        _build_adapted_card(extended.card, cohort, [*notes, *_describe_new_types(cohort, new_types)]),
        fingerprints=[*model.card.fingerprints, full_cohort.compute_fingerprint()],
        run_digests=[*model.card.run_digests, *compute_run_digests(full_cohort)],
    )
    thin = 5 if len(cohort) <= 5_000 else 3 if len(cohort) <= WARM_START_THRESHOLD else 1
    schedule = Schedule(_ADAPTATION_CHAINS, 100, thin * _ADAPTATION_DRAWS // _ADAPTATION_CHAINS, thin)
    base_model = replace(model, base_model_bytes=model.base_model_bytes[:0])
    base_bytes = np.frombuffer(serialize_model(base_model), np.uint8)

    def fit_model(masked: Patients) -> SurvivalModel:
        availability = InputAvailability.from_patients(masked, {**model.inputs, **new_inputs})
        imputer = extend_imputer_inputs(model.imputer, new_inputs, masked)
        imputer = extend_imputer_types(imputer, new_types, availability.patient_sample)
        training = TrainingData(masked, cohort.survived == 1, imputer, seed)
        indices = np.array([*map(list(training.features).index, model.feature_names), LEAF], np.int16)
        base = replace(model.ensemble, feature=indices[model.ensemble.feature]).thin_draws(_ADAPTATION_DRAWS)
        segments = assign_draw_segments(schedule, len(cohort))
        base = recalibrate_ensemble(base, training, model.supports_injury_type(masked), segments)
        groups = build_adaptation_groups(training, availability.usable_features, new_types)
        fitted = fit_tree_sum(training, groups, schedule, progress, base)
        card = replace(
            add_predictors_to_card(base_card, new_inputs),
            settings=base_card.settings | {"adaptation seed": seed, "trees": fitted.ensemble.tree_count},
            mostly_absent=find_mostly_missing(masked),
            convergence=fitted.convergence,
            log_likelihood=fitted.log_likelihood,
        )
        imputer = replace(imputer, quantiles=build_stratified_quantiles(imputer.variables, _ADAPTATION_DRAWS))
        coverage = model.coverage_counts + count_coverage(masked)
        return SurvivalModel(card, tuple(training.features), fitted.ensemble, imputer, coverage, base_bytes)

    patients = mask_unsupported_inputs(cohort.patients, base_card.ignored_tests, base_card.untestable_tests)
    return fit_with_diagnostics(fit_model, patients, cohort.survived == 0, {**model.inputs, **new_inputs})


def _select_base_model(model: SurvivalModel, cohort: Cohort) -> tuple[SurvivalModel, Cohort, list[str]]:
    """Return the model to adapt, the rows of `cohort` that it was not trained on, and card notes."""
    overlap, notes = find_training_rows(model.card, cohort), []
    if model.base_model_bytes.size and overlap.sum() >= _MIN_OVERLAP_TO_REFIT * model.card.patients:
        old_name = model.card.name
        model = deserialize_model(model.base_model_bytes.tobytes(), old_name)
        notes.append(
            f"{old_name} had already learned from {overlap.sum():,} of these patients, so its adaptation "
            f"was done afresh from {model.card.name}."
        )
        overlap = find_training_rows(model.card, cohort)
    if not overlap.any():
        return model, cohort, notes
    message = f"{model.card.name} had already learned from {overlap.sum():,} of the patients in {cohort.name}"
    try:
        unseen = require_training_rows(cohort.take(~overlap), MIN_ADAPTATION_COUNTS, "adapt a model")
    except InputError as error:
        raise InputError(
            f"{message}, and the other {np.sum(cohort.usable & ~overlap):,} are too few to adapt it on. "
            "Train on the whole file instead, or adapt a model that has not seen it.",
            code="too_few_new_patients",
        ) from error
    return model, unseen, [*notes, f"{message}. They were not used again."]


def _describe_new_types(cohort: Cohort, new_types: list[str]) -> list[str]:
    codes, parse = cohort.patients["injury_type"], cohort.patients.fields["injury_type"].parse_value
    outcomes = {label: cohort.survived[codes == parse(label)] for label in new_types}
    return [
        f"What is particular to {label} injury was learned from {format_count(len(survived), 'patient')} "
        f"alone, of whom {np.sum(survived == 0):,} died, so its intervals are wide."
        for label, survived in outcomes.items()
    ]


def _build_adapted_card(card: ModelCard, cohort: Cohort, notes: list[str]) -> ModelCard:
    death_count = int(np.sum(cohort.survived == 0))
    return replace(
        card,
        name=f"{card.name} adapted to {cohort.name}",
        population=f"{label_synthetic(cohort.name, cohort.is_synthetic)}, adapted from {card.population}",
        description=f"{card.name} ({card.patients:,} patients), adapted to the patients of {cohort.name}.",
        outcome="Survival as that file records it",
        patients=len(cohort),
        deaths=death_count,
        limits=[
            *notes,
            f"Adapted on {len(cohort):,} patients, of whom {death_count:,} died. For kinds of patient that "
            f"they hardly include, it extrapolates from {card.population}, whose limits follow.",
            *card.limits,
        ],
        credit=f"{card.credit} Adapted on {cohort.name}.",
        triss_bands=compute_cohort_triss_bands(cohort),
        synthetic=card.synthetic or cohort.is_synthetic,
        performance={},
        external={},
        calibration=[],
    )
