"""Grades that were estimated from ICD-10 codes, and their distributions.

A region's field holds the median grade. Its field in `GRADE_CDF_FIELDS` holds the cumulative probabilities of
grades 1 to 5, packed as the five digits of one number in base `GRADE_CDF_STEPS` + 1. That field is missing
where a coder supplied the grade.
"""

from collections.abc import Iterator

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import GRADE_CDF_FIELDS, GRADE_CDF_STEPS, ISS_REGIONS

ICD_GRADES_NOTE = "Injury grades are estimated from ICD-10 codes, and the interval allows for the doubt."
ICD_ISS_NOTE = "ISS, and so TRISS, is estimated too."
_CDF_DIGIT_WEIGHTS = (GRADE_CDF_STEPS + 1) ** np.arange(5)[:, None]


def pack_grade_cdf(cdf: Array) -> Array:
    """Pack `cdf` of shape (5, patients) into one number per patient."""
    return np.asarray((np.rint(cdf * GRADE_CDF_STEPS) * _CDF_DIGIT_WEIGHTS).sum(axis=0))


def unpack_grade_cdf(packed: Array) -> Array:
    """Return the cumulative probabilities (5, patients) in `packed`, of shape (patients,) without NaN."""
    return np.asarray(packed.astype(np.int64) // _CDF_DIGIT_WEIGHTS % (GRADE_CDF_STEPS + 1) / GRADE_CDF_STEPS)


def compute_median_grade(cdf: Array) -> Array:
    """Return the median grade, from 1 to 6, for `cdf` of shape (5, patients)."""
    return np.asarray(1 + (cdf < 0.5).sum(axis=0))


def iter_estimated_regions(patients: Patients) -> Iterator[tuple[str, Array]]:
    """Yield each region that is estimated for any of `patients`, with the mask of those patients."""
    for region, cdf in GRADE_CDF_FIELDS.items():
        if cdf.name in patients.fields and (mask := ~np.isnan(patients[cdf.name] + patients[region])).any():
            yield region, mask


def has_estimated_grades(patients: Patients) -> Array:
    """Return the mask of the `patients` who have at least one estimated grade."""
    estimated = np.zeros(len(patients), bool)
    for _, mask in iter_estimated_regions(patients):
        estimated |= mask
    return estimated


def has_estimated_iss(patients: Patients) -> Array:
    """Return the mask of the `patients` with estimated grades and neither an ISS nor all six ISS regions."""
    recorded = ~np.isnan(patients["iss"]) | ~np.isnan(patients.get_rows(ISS_REGIONS)).any(axis=0)
    return np.asarray(has_estimated_grades(patients) & ~recorded)


def list_estimate_notes(patients: Patients) -> list[tuple[Array, str]]:
    """Return the notes on estimated grades, each with the mask of the `patients` that it applies to."""
    return [(has_estimated_grades(patients), ICD_GRADES_NOTE), (has_estimated_iss(patients), ICD_ISS_NOTE)]
