"""Assessment of one patient, producing the `Result` that every front end displays."""

from collections.abc import Sequence

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.comparators import COMPARATORS
from traumasurv.clinical.consistency import drop_conflicting_totals, find_implausible_values
from traumasurv.clinical.estimated_grades import list_estimate_notes
from traumasurv.clinical.inputs import SCREENING_INPUTS
from traumasurv.clinical.patients import Patient, Patients
from traumasurv.clinical.scores import (
    DEFAULT_TRISS_SET,
    TRISS_ADULT_AGE,
    ClinicalScores,
    compute_clinical_scores,
    describe_missing_triss,
)
from traumasurv.clinical.screening import BURN, GCS_PARTS, NOT_TESTABLE, REGIONS
from traumasurv.model.caveats import find_model_caveats
from traumasurv.model.prediction import (
    Prediction,
    PredictiveModel,
    build_output_columns,
    compute_credible_interval,
)
from traumasurv.model.result import Estimate, ModelAnswer, Result, ScoreRange
from traumasurv.model.training_coverage import MIN_SIMILAR_PATIENTS, has_age_and_regions

_MODE_BIN_COUNT = 100
_MIN_MODE_FRACTION = 0.1
_MIN_MODE_DISTANCE = 0.1
_MAX_TROUGH_RATIO = 0.6


def assess(
    models: Sequence[PredictiveModel],
    patient: Patient,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    level: float = 0.95,
) -> Result:
    """Predict one patient's survival with each of `models`, and compute the clinical scores.

    Args:
        patient: Known values by input name. Categories use the codes of `clinical.screening`.
        triss_set: Name of the TRISS coefficient set.
        level: Probability mass of the credible interval, in (0, 1).
    """
    inputs = {name: spec for model in models for name, spec in model.inputs.items()} or SCREENING_INPUTS
    patients = Patients.from_columns(patient, inputs)
    masked_notes = [
        *drop_conflicting_totals(patients),
        *find_implausible_values(patients),
        *list_estimate_notes(patients),
    ]
    known_values = patients.get_patient(0)
    scores = compute_clinical_scores(patients, triss_set)
    return Result(
        patient=known_values,
        inputs=inputs,
        answers=tuple(_build_model_answer(model, patients, scores, level) for model in models),
        gcs=_build_score_range(scores.gcs_low, scores.gcs_high),
        rts=_build_score_range(scores.rts_low, scores.rts_high),
        gap=_build_score_range(*COMPARATORS["GAP"].compute_range(patients, scores)),
        mgap=_build_score_range(*COMPARATORS["MGAP"].compute_range(patients, scores)),
        iss=_build_score_range(scores.iss_low, scores.iss_high),
        iss_lower_bound=int(scores.iss_low[0]),
        triss=_build_score_range(scores.triss_low, scores.triss_high),
        triss_set=triss_set,
        missing_triss_reason=describe_missing_triss(int(scores.triss_missing_flags[0])),
        unknown=tuple(name for name in inputs if name not in known_values),
        provisional=any(region not in known_values for region in REGIONS),
        notes=(*(note for mask, note in masked_notes if mask[0]), *_build_assessment_notes(known_values)),
    )


def _build_score_range(low: Array, high: Array) -> ScoreRange | None:
    return None if np.isnan(high[0]) else ScoreRange(float(low[0]), float(high[0]))


def _build_model_answer(
    model: PredictiveModel, patients: Patients, scores: ClinicalScores, level: float
) -> ModelAnswer:
    estimate, summary = None, np.full((3, 1), np.nan)
    if model.supports_injury_type(patients)[0]:
        draws, match_count = model.predict_draws(patients), int(model.count_similar_patients(patients)[0])
        summary = compute_credible_interval(draws, level)
        survival, lower, upper = summary[:, 0].tolist()
        is_rare = match_count < MIN_SIMILAR_PATIENTS
        shown_count = match_count if has_age_and_regions(patients)[0] and not is_rare else None
        estimate = Estimate(
            survival, lower, upper, level, draws[0], is_bimodal(draws[0]), shown_count, is_rare
        )
    notes = tuple(note for mask, note in find_model_caveats(model, patients) if mask[0])
    columns = build_output_columns(Prediction(*summary), scores)
    row = {name: None if np.isnan(value) else float(value) for name, (value,) in columns.items()}
    return ModelAnswer(model.card, model.checksum, estimate, row, notes)


def is_bimodal(draws: Array) -> bool:
    """Return whether the kernel density of `draws`, probabilities of shape (draws,), has two modes.

    The modes must be `_MIN_MODE_DISTANCE` apart and separated by a trough, with at least
    `_MIN_MODE_FRACTION` of the draws on each side of it.
    """
    counts = np.bincount((draws * _MODE_BIN_COUNT).astype(int), minlength=_MODE_BIN_COUNT)[:_MODE_BIN_COUNT]
    bandwidth = max(float(np.std(draws)) * len(draws) ** -0.2 * _MODE_BIN_COUNT, 1)
    kernel = np.exp(-0.5 * (np.arange(1 - _MODE_BIN_COUNT, _MODE_BIN_COUNT) / bandwidth) ** 2)
    density = np.convolve(kernel, counts, "valid")
    lower_peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    cdf = np.cumsum(counts) / len(draws)
    is_trough = (density < _MAX_TROUGH_RATIO * lower_peak) & (np.minimum(cdf, 1 - cdf) >= _MIN_MODE_FRACTION)
    distances = (i + density[i:].argmax() - density[:i].argmax() for i in np.flatnonzero(is_trough))
    return any(distance >= _MIN_MODE_DISTANCE * _MODE_BIN_COUNT for distance in distances)


def _build_assessment_notes(patient: Patient) -> tuple[str, ...]:
    notes = []
    if patient.get("injury_type") == BURN:
        notes.append("A burn's grade goes under External. Burn size and inhalation are not modelled.")
    if patient.get("age", TRISS_ADULT_AGE) < TRISS_ADULT_AGE:
        notes.append("RTS, and so TRISS, uses adult normal values for a child.")
    if any(patient.get(part) == NOT_TESTABLE for part in GCS_PARTS):
        notes.append("A GCS part is not testable, so GCS, RTS and TRISS span all that it could be.")
    return tuple(notes)
