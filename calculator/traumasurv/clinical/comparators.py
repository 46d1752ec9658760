"""The published scores that a model is compared with. A score listed here appears in every ranking."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.clinical.screening import BLUNT, PENETRATING


@dataclass(frozen=True)
class Comparator:
    """A published score. `compute_range` returns each patient's minimum and maximum, NaN if undefined."""

    name: str
    title: str
    required_inputs: str
    scale: str
    compute_range: Callable[[Patients, ClinicalScores], tuple[Array, Array]]
    higher_is_worse: bool = False
    is_probability: bool = False  # of survival; the other scores only rank patients

    def compute_signed_score(self, patients: Patients, scores: ClinicalScores) -> Array:
        """Return the worst score that each of `patients` may have, signed to increase with survival."""
        low, high = self.compute_range(patients, scores)
        return -high if self.higher_is_worse else low


def _assign_points(values: Array, *bands: tuple[Array, int]) -> Array:
    """Return the points of the first (mask, points) of `bands` that holds, or 0; NaN where `values` is."""
    return np.where(np.isnan(values), np.nan, np.select(*zip(*bands, strict=True)))


def _compute_gap_range(patients: Patients, scores: ClinicalScores) -> tuple[Array, Array]:
    age, sbp = patients.get_rows(["age", "sbp"])
    points = _assign_points(age, (age < 60, 3)) + _assign_points(sbp, (sbp > 120, 6), (sbp >= 60, 4))
    return scores.gcs_low + points, scores.gcs_high + points


def _compute_mgap_range(patients: Patients, scores: ClinicalScores) -> tuple[Array, Array]:
    age, injury_type, sbp = patients.get_rows(["age", "injury_type", "sbp"])
    mechanism = np.select([injury_type == BLUNT, injury_type == PENETRATING], [4, 0], np.nan)
    points = mechanism + _assign_points(age, (age < 60, 5))
    points += _assign_points(sbp, (sbp > 120, 5), (sbp >= 60, 3))
    return scores.gcs_low + points, scores.gcs_high + points


_PUBLISHED_COMPARATORS = (
    Comparator(
        "TRISS",
        "Trauma and Injury Severity Score",
        "age, a blunt or penetrating injury, systolic BP, respiratory rate, GCS and ISS",
        "0–1",
        lambda _, scores: (scores.triss_low, scores.triss_high),
        is_probability=True,
    ),
    Comparator(
        "RTS",
        "Revised Trauma Score",
        "GCS, systolic BP and respiratory rate",
        "0–7.84",
        lambda _, scores: (scores.rts_low, scores.rts_high),
    ),
    Comparator(
        "ISS",
        "Injury Severity Score",
        "the worst AIS of every region, or the registry's own ISS",
        "0–75",
        lambda _, scores: (scores.iss_low, scores.iss_high),
        higher_is_worse=True,
    ),
    Comparator(
        "NISS",
        "New Injury Severity Score",
        "the AIS of each injury, or the registry's own NISS",
        "0–75",
        lambda patients, _: (patients["niss"], patients["niss"]),
        higher_is_worse=True,
    ),
    Comparator(
        "GAP", "GCS, age and pressure (Kondo 2011)", "GCS, age and systolic BP", "3–24", _compute_gap_range
    ),
    Comparator(
        "MGAP",
        "Mechanism, GCS, age and pressure (Sartorius 2010)",
        "a blunt or penetrating injury, GCS, age and systolic BP",
        "3–29",
        _compute_mgap_range,
    ),
)
COMPARATORS = {comparator.name: comparator for comparator in _PUBLISHED_COMPARATORS}
