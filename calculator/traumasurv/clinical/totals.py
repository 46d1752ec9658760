"""Rules that relate a recorded total to its component inputs, shared by readers, interfaces and models."""

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.estimated_grades import has_estimated_grades
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import (
    FIELDS,
    GCS_PARTS,
    ISS_REGIONS,
    NOT_TESTABLE,
    REGIONS,
    SPINE_ISS_REGIONS,
)

TOTAL_COMPONENTS = {"gcs_total": GCS_PARTS, "iss": REGIONS} | {
    region: (*names, "spine") if region in SPINE_ISS_REGIONS.values() else names
    for region, names in ISS_REGIONS.items()
    if region not in REGIONS
}
GCS_CONFLICT_NOTE = "The GCS total disagrees with its parts, so the parts were used."


def is_total_informative(patients: Patients, total: str) -> Array:
    """Return the mask of the `patients` for whom the field `total` adds information to its components.

    That is so if a component is missing or, for ISS, if a grade is estimated.
    """
    missing = np.isnan(patients.get_rows(TOTAL_COMPONENTS[total])).any(axis=0)
    return np.asarray(missing | has_estimated_grades(patients) if total == "iss" else missing)


def get_recorded_gcs(patients: Patients) -> Array:
    """Return the recorded GCS total of `patients`; NaN if a part is untestable, as registries then differ."""
    untestable = (patients.get_rows([*GCS_PARTS, "gcs_total"]) == NOT_TESTABLE).any(axis=0)
    return np.where(untestable, np.nan, patients["gcs_total"])


def compute_gcs_bounds(parts: Array, unknown: Array) -> tuple[Array, Array]:
    """Return the minimum and maximum sum of `parts` (3, patients), with any value where `unknown` is set."""
    maxima = np.array([[FIELDS[part].high] for part in GCS_PARTS], parts.dtype)
    return np.where(unknown, 1, parts).sum(axis=0), np.where(unknown, maxima, parts).sum(axis=0)


def drop_conflicting_gcs_total(patients: Patients) -> Array:
    """Set to NaN, in place, each GCS total of `patients` with an untestable part or contradicting parts.

    Return the mask of the contradictions.
    """
    total, parts = get_recorded_gcs(patients), patients.get_rows(GCS_PARTS)
    low, high = compute_gcs_bounds(parts, np.isnan(parts))
    conflicting: Array = (total < low) | (total > high)
    patients["gcs_total"][:] = np.where(conflicting, np.nan, total)
    return conflicting
