"""Checks for contradictory values within a patient, so that none silently improves a prediction.

A grade that was estimated from a diagnosis never counts as a contradiction.
"""

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.estimated_grades import has_estimated_grades
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import MAX_ISS, compute_gcs_range, compute_iss_range
from traumasurv.clinical.screening import ISS_REGIONS, REGIONS
from traumasurv.clinical.totals import GCS_CONFLICT_NOTE, TOTAL_COMPONENTS, drop_conflicting_gcs_total

MaskedNote = tuple[Array, str]  # a bool mask of shape (patients,), and the note for those patients

LOW_REGION_NOTE = "An ISS region is graded below an injury in it, so it was not used."
LOW_ISS_NOTE = "The ISS is lower than the graded injuries allow, so it was not used."
CONFLICT_ADVICE = "Check both, as the answer may be too hopeful."
_MIN_SERIOUS_GRADE = 3  # a lower grade may be of the skin, which registries count in another ISS region
_MIN_RESPONSIVE_GCS, _MIN_ALERT_GCS = 9, 13


def drop_conflicting_totals(patients: Patients) -> list[MaskedNote]:
    """Set each total of `patients` that conflicts with its components to NaN, in place, and return notes."""
    # Fast path: most key presses in the form have no totals, and each calls this three times.
    if np.isnan(patients.get_rows(TOTAL_COMPONENTS)).all():
        return []
    return [
        (drop_conflicting_gcs_total(patients), GCS_CONFLICT_NOTE),
        (_drop_low_regions(patients), LOW_REGION_NOTE),
        (_drop_low_iss(patients), LOW_ISS_NOTE),
    ]


def find_implausible_values(patients: Patients) -> list[MaskedNote]:
    """Return notes on conflicts in `patients` where either value may be wrong, so that both are kept."""
    gcs, max_grade = compute_gcs_range(patients)[0], patients.get_rows(REGIONS).max(axis=0)
    max_iss = np.where(has_estimated_grades(patients), np.nan, 3 * max_grade**2)
    is_responsive, is_alert = gcs >= _MIN_RESPONSIVE_GCS, gcs >= _MIN_ALERT_GCS
    conflicts = [
        ((patients["sbp"] == 0) & is_responsive, "A blood pressure of 0 does not go with this GCS"),
        ((patients["rr"] == 0) & is_alert, "A respiratory rate of 0 does not go with this GCS"),
        ((patients["head"] == 6) & is_responsive, "Head AIS 6 does not go with this GCS"),
        (patients["iss"] > max_iss, "The ISS is higher than the graded injuries allow"),
    ]
    return [(mask, f"{text}. {CONFLICT_ADVICE}") for mask, text in conflicts]


def _drop_low_regions(patients: Patients) -> Array:
    dropped = np.zeros(len(patients), bool)
    for region in ISS_REGIONS.keys() & TOTAL_COMPONENTS.keys():
        max_grade = np.fmax.reduce(patients.get_rows(ISS_REGIONS[region]))
        too_low = (
            (patients[region] < max_grade)
            & (max_grade >= _MIN_SERIOUS_GRADE)
            & ~has_estimated_grades(patients)
        )
        patients[region][too_low] = np.nan
        dropped |= too_low
    return dropped


def _drop_low_iss(patients: Patients) -> Array:
    indices = np.flatnonzero((patients["iss"] < MAX_ISS) & ~has_estimated_grades(patients))
    subset = patients.take(indices)
    serious = {name: np.where(subset[name] >= _MIN_SERIOUS_GRADE, subset[name], 0) for name in REGIONS}
    min_iss = compute_iss_range(subset.replace(serious | {"iss": np.nan, "spine_level": np.nan}))[0]
    too_low = np.zeros(len(patients), bool)
    too_low[indices] = subset["iss"] < np.fmax(min_iss, np.fmax.reduce(subset.get_rows(REGIONS)) ** 2)
    patients["iss"][too_low] = np.nan
    return too_low
