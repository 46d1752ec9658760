"""Counts of training patients by age band, injury type, and worst region and grade."""

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import REGIONS

MIN_SIMILAR_PATIENTS = 30
COVERAGE_AGE_EDGES = (5, 15, 35, 55, 65, 75, 85)  # lower edges of all bands but the first
_COVERAGE_GRADE_COUNT, _MIN_STORED_COUNT = 6, 10

# Axes: age band, injury type, worst injury (none, or region and grade). The last index of each is "missing".
COVERAGE_SHAPE = (len(COVERAGE_AGE_EDGES) + 2, 4, len(REGIONS) * _COVERAGE_GRADE_COUNT + 2)


def compute_coverage_indices(patients: Patients) -> tuple[Array, ...]:
    """Return the index of each of `patients` along each axis of `COVERAGE_SHAPE`."""
    age, grades = patients["age"], patients.get_rows(REGIONS)
    known_grades = np.fmax(grades, 0)
    injury_index = known_grades.argmax(axis=0) * _COVERAGE_GRADE_COUNT + known_grades.max(axis=0)
    worst = np.where(known_grades.any(axis=0), injury_index, grades.max(axis=0))
    indices = (
        np.where(np.isnan(age), age, np.digitize(age, COVERAGE_AGE_EDGES)),
        patients["injury_type"],
        worst,
    )
    return tuple(
        np.fmin(index, size - 1).astype(np.intp) for index, size in zip(indices, COVERAGE_SHAPE, strict=True)
    )


def has_age_and_regions(patients: Patients) -> Array:
    """Return a mask of the `patients` with known age and regions.

    A count of similar patients is meaningful only for them, because a missing value matches every patient.
    """
    return np.asarray(~np.isnan(patients.get_rows(["age", *REGIONS])).any(axis=0))


def count_coverage(patients: Patients) -> Array:
    """Count `patients` in an array of shape `COVERAGE_SHAPE`, with small counts suppressed."""
    flat_indices = np.ravel_multi_index(compute_coverage_indices(patients), COVERAGE_SHAPE)
    counts = np.bincount(flat_indices, minlength=np.prod(COVERAGE_SHAPE))
    return suppress_small_counts(counts.reshape(COVERAGE_SHAPE))


def suppress_small_counts(counts: Array) -> Array:
    """Zero the `counts` below `_MIN_STORED_COUNT`, which could identify a patient in a shared file."""
    return np.asarray(counts * (counts >= _MIN_STORED_COUNT))


def compute_match_counts(coverage_counts: Array) -> Array:
    """Return the number of training patients that match each cell of `coverage_counts`.

    A value that is missing for the patient, or for the whole training cohort, matches every value.
    """
    matches = coverage_counts.copy()
    for axis in range(matches.ndim):
        cells = np.moveaxis(matches, axis, 0)
        cells[slice(-1, None) if cells[:-1].any() else slice(None)] = cells.sum(axis=0)
    return matches
