"""GCS, RTS, ISS and TRISS.

The published formulas take arrays without missing values. The functions that take `Patients` apply them to
recorded data, and give an exact score, a range, or NaN.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import (
    BURN,
    GCS_PARTS,
    ISS_REGIONS,
    NOT_TESTABLE,
    PENETRATING,
    REGIONS,
    RTS_CODE_FIELDS,
    SPINE_ISS_REGIONS,
)
from traumasurv.clinical.totals import compute_gcs_bounds, get_recorded_gcs
from traumasurv.errors import InputError
from traumasurv.formatting import format_list

# The intercept and the coefficients of RTS, ISS and age >= 55, for blunt and for penetrating injury.
TRISS_SETS = {
    "1995": ((-0.4499, 0.8085, -0.0835, -1.7430), (-2.5355, 0.9934, -0.0651, -1.1360)),
    "1987": ((-1.2470, 0.9544, -0.0768, -1.9052), (-0.6029, 1.1430, -0.1516, -2.6676)),
}
DEFAULT_TRISS_SET = "1995"
RTS_WEIGHTS = (0.9368, 0.7326, 0.2908)
MAX_ISS = 75
TRISS_ADULT_AGE = 15
TRISS_INPUT_LABELS = ("age", "injury type", "blood pressure", "respiration rate", "GCS", "ISS")
_BURN_FLAG = 1 << len(TRISS_INPUT_LABELS)


def compute_iss(grades: Iterable[Array]) -> Array:
    """Return ISS from `grades`, one array of worst AIS per ISS region, in their shape and dtype."""
    first, *others = grades
    second = third = np.zeros_like(first)
    for grade in others:
        first, grade = np.maximum(first, grade), np.minimum(first, grade)
        second, grade = np.maximum(second, grade), np.minimum(second, grade)
        third = np.maximum(third, grade)
    squares = first * first + second * second + third * third
    # Any grade of 6 gives MAX_ISS. The arithmetic form avoids a per-element branch.
    return np.asarray(squares + np.equal(first, 6).view(np.uint8) * (MAX_ISS - squares))


def compute_iss_by_spine_level(grades: Mapping[str, Array]) -> list[Array]:
    """Return ISS for a cervical, a thoracic and a lumbar spine injury, from `grades` keyed by `REGIONS`."""
    worst = {key: reduce(np.maximum, (grades[name] for name in names)) for key, names in ISS_REGIONS.items()}
    return [
        compute_iss((worst | {region: np.maximum(worst[region], grades["spine"])}).values())
        for region in SPINE_ISS_REGIONS.values()
    ]


def compute_rts_codes(gcs: Array, sbp: Array, rr: Array) -> tuple[Array, Array, Array]:
    """Return the RTS codes of `gcs`, `sbp` and `rr`, as uint8 arrays with values from 0 to 4."""

    def count_reached(values: Array, *cutoffs: int) -> Array:
        return np.asarray(reduce(np.add, (np.greater_equal(values, x).view(np.uint8) for x in cutoffs)))

    rr_code = count_reached(rr, 1, 6, 10, 10) - count_reached(rr, 30)
    return count_reached(gcs, 4, 6, 9, 13), count_reached(sbp, 1, 50, 76, 90), rr_code


def compute_rts(codes: Iterable[Array]) -> Array:
    """Return the weighted RTS from the three `codes` of `compute_rts_codes`."""
    return np.asarray(sum(weight * code for weight, code in zip(RTS_WEIGHTS, codes, strict=True)))


def compute_triss(rts: Array, iss: Array, age: Array, penetrating: Array, coefficients: str) -> Array:
    """Return the TRISS probability of survival. Children use the blunt equation for any mechanism.

    `penetrating` is a bool mask, `age` is in years, and `coefficients` is a key of `TRISS_SETS`.
    """
    if coefficients not in TRISS_SETS:
        raise InputError(
            f"`triss_set` must be {' or '.join(map(repr, TRISS_SETS))}, not {coefficients!r}.",
            code="invalid_argument",
        )
    blunt_logit, penetrating_logit = (
        intercept + per_rts * rts + per_iss * iss + age_term * (age >= 55)
        for intercept, per_rts, per_iss, age_term in TRISS_SETS[coefficients]
    )
    logit = np.where(penetrating & (age >= TRISS_ADULT_AGE), penetrating_logit, blunt_logit)
    return np.asarray(1 / (1 + np.exp(-logit)))


def compute_triss_band_fractions(probabilities: Array) -> Array:
    """Return the fraction of `probabilities` in each of the six bands of the M statistic."""
    bands = np.digitize(probabilities, [0.26, 0.51, 0.76, 0.91, 0.96])
    return np.bincount(bands, minlength=6) / max(len(probabilities), 1)


@dataclass(frozen=True, eq=False)
class ClinicalScores:
    """Arrays of shape (patients,), NaN where a score is undefined. Low equals high where it is exact."""

    gcs_low: Array
    gcs_high: Array
    rts_low: Array
    rts_high: Array
    iss_low: Array  # where regions are missing, the minimum that the others allow
    iss_high: Array  # NaN where regions are missing
    triss_low: Array
    triss_high: Array
    triss_missing_flags: Array  # 0, or bit flags for `describe_missing_triss`

    @property
    def testable_triss(self) -> Array:
        """`triss_low`, but NaN where a GCS part was not testable. Audits, M and the running score use it."""
        return np.where(self.gcs_low == self.gcs_high, self.triss_low, np.nan)


def compute_clinical_scores(patients: Patients, triss_set: str = DEFAULT_TRISS_SET) -> ClinicalScores:
    """Return the scores of `patients`, with the TRISS coefficients `triss_set`, a key of `TRISS_SETS`."""
    age, injury_type = patients.get_rows(["age", "injury_type"])
    gcs_low, gcs_high = compute_gcs_range(patients)
    iss_low, iss_high = compute_iss_range(patients)
    rts_low, missing_codes = _resolve_rts(patients, gcs_low)
    rts_high, _ = _resolve_rts(patients, gcs_high)
    no_gcs, no_sbp, no_rr = missing_codes & np.isnan(rts_low)
    missing = np.array([np.isnan(age), np.isnan(injury_type), no_sbp, no_rr, no_gcs, np.isnan(iss_high)])
    flags = np.where(injury_type == BURN, _BURN_FLAG, np.packbits(missing, axis=0, bitorder="little")[0])

    def compute_bound(rts: Array, iss: Array) -> Array:
        return np.where(flags, np.nan, compute_triss(rts, iss, age, injury_type == PENETRATING, triss_set))

    triss_range = compute_bound(rts_low, iss_high), compute_bound(rts_high, iss_low)
    return ClinicalScores(gcs_low, gcs_high, rts_low, rts_high, iss_low, iss_high, *triss_range, flags)


def _resolve_rts(patients: Patients, gcs: Array) -> tuple[Array, Array]:
    """Return RTS and the mask (3, patients) of its missing codes.

    Each code comes from its measurement, or else from its recorded code. If one is still missing, the
    recorded RTS is used.
    """
    measured = np.array([gcs, patients["sbp"], patients["rr"]], np.float32)
    recorded_codes = patients.get_rows(RTS_CODE_FIELDS.values())
    codes = np.where(np.isnan(measured), recorded_codes, compute_rts_codes(*measured))
    score = compute_rts(codes.astype(float))
    return np.where(np.isnan(score), patients["rts"].astype(float).round(4), score), np.isnan(codes)


def describe_missing_triss(flags: int) -> str:
    """Return why TRISS is undefined for `flags`, a value of `triss_missing_flags`; empty if it is defined."""
    if flags == _BURN_FLAG:
        return "TRISS has no equation for burns"
    missing = [name for bit, name in enumerate(TRISS_INPUT_LABELS) if flags >> bit & 1]
    return f"TRISS needs {format_list(missing)}" if missing else ""


def compute_gcs_range(patients: Patients) -> tuple[Array, Array]:
    """Return the minimum and maximum GCS of `patients`, or the recorded total where a part is missing.

    An untestable part may have any value.
    """
    parts = patients.get_rows(GCS_PARTS).astype(float)
    low, high = compute_gcs_bounds(parts, parts == NOT_TESTABLE)
    total = get_recorded_gcs(patients)
    return np.where(np.isnan(low), total, low), np.where(np.isnan(high), total, high)


def compute_iss_range(patients: Patients) -> tuple[Array, Array]:
    """Return the minimum and maximum ISS of `patients`.

    The source is the recorded ISS, or else the six ISS regions, or else the nine regions over the possible
    spine levels.
    """
    grades = dict(zip(REGIONS, np.fmax(patients.get_rows(REGIONS), 0).astype(np.uint8), strict=True))
    by_level = np.array(compute_iss_by_spine_level(grades), float)
    level = patients["spine_level"]
    possible = np.isnan(level) | (level == np.arange(len(by_level))[:, None])
    low = by_level.min(axis=0, where=possible, initial=MAX_ISS)
    high = by_level.max(axis=0, where=possible, initial=0)
    high[np.isnan(patients.get_rows(REGIONS)).any(axis=0) & (low < MAX_ISS)] = np.nan

    iss_grades = patients.get_rows(ISS_REGIONS)
    min_iss = compute_iss(np.fmax(iss_grades, 0))
    recorded = np.where(np.isnan(iss_grades).any(axis=0), np.nan, min_iss)
    recorded = np.where(np.isnan(patients["iss"]), recorded, patients["iss"])
    missing = np.isnan(recorded)
    return np.where(missing, np.maximum(low, min_iss), recorded), np.where(missing, high, recorded)
