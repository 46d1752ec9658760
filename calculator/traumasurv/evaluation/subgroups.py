"""Row masks for subgroups, record completeness and exclusions."""

from collections.abc import Collection, Mapping

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.completeness import ESSENTIAL_ITEMS, compute_missing_masks
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.clinical.screening import BLUNT, BURN, FEMALE, PENETRATING, REGIONS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.model.card import ModelCard
from traumasurv.model.training_overlap import find_training_rows

ALL_PATIENTS, PATIENTS_WITH_TRISS = "All patients", "Patients with TRISS"
COMPLETE_RECORDS, INCOMPLETE_RECORDS = "Complete records", "Incomplete records"
UNCOVERED_REASON = "with an injury type that the model does not cover"
VALIDATION_SUBGROUPS = {  # label: key in `select_subgroups`; miscalibration often goes undetected in these
    "Blood pressure under 70": "sbp_under_70",
    "Blood pressure 70–89": "sbp_70_to_89",
    "GCS 3": "gcs_3",
    "GCS part not testable": "gcs_untestable",
    "Age under 15": "children",
    "Age 65 and over": "older",
    "Women": "women",
    "Burns": "burn",
    "Penetrating": "penetrating",
    "ISS 25 and over": "iss_25_and_over",
    "11–15 injuries": "many_injuries",
}
_MIN_COLLECTED_FRACTION = 1 / 3  # a registry is taken to collect an item that this fraction of rows has


def find_missing_items(
    cohort: Cohort, scores: ClinicalScores, required: Collection[str] = ESSENTIAL_ITEMS
) -> dict[str, Array]:
    """Return a mask of missing values for each item that is `required` or that `cohort` collects."""
    return {
        name: mask
        for name, mask in compute_missing_masks(cohort.patients, scores).items()
        if name in required or (~mask).mean() >= _MIN_COLLECTED_FRACTION
    }


def find_complete_records(cohort: Cohort, scores: ClinicalScores) -> Array:
    """Return a mask of the rows of `cohort` that have every essential or collected item."""
    return compute_complete_mask(find_missing_items(cohort, scores), len(cohort))


def compute_complete_mask(missing_masks: dict[str, Array], row_count: int) -> Array:
    """Return a mask, shape (row_count,), of the rows that are in none of `missing_masks`."""
    return np.asarray(~np.any([np.zeros(row_count, bool), *missing_masks.values()], axis=0))


def group_by_completeness(complete: Array, rows: Array) -> dict[str, Array]:
    """Return the mask `rows`, then its `complete` and incomplete subsets if neither is empty."""
    subsets = {COMPLETE_RECORDS: rows & complete, INCOMPLETE_RECORDS: rows & ~complete}
    return {ALL_PATIENTS: rows} | (subsets if all(mask.any() for mask in subsets.values()) else {})


def select_subgroups(
    keys_by_label: Mapping[str, str], cohort: Cohort, scores: ClinicalScores, *, include_missing: bool = False
) -> dict[str, Array]:
    """Return a row mask of `cohort` for each label in `keys_by_label`. Every subgroup is defined here.

    If `include_missing` is true, a missing value satisfies any condition.
    """

    def is_between(values: Array, low: float, high: float = np.inf) -> Array:
        return np.where(np.isnan(values), include_missing, (low <= values) & (values <= high))

    patients = cohort.patients
    age, injury_type, sbp = patients.get_rows(["age", "injury_type", "sbp"])
    other_regions = patients.get_rows(region for region in REGIONS if region != "lower_extremity")
    isolated_leg = is_between(patients["lower_extremity"], 3, 3) & is_between(other_regions, 0, 1).all(axis=0)
    older, blunt = is_between(age, 65), is_between(injury_type, BLUNT, BLUNT)
    masks = {
        "children": is_between(np.floor(age), 0, 14),
        "older": older,
        "women": is_between(patients["gender"], FEMALE, FEMALE),
        "penetrating": is_between(injury_type, PENETRATING, PENETRATING),
        "burn": is_between(injury_type, BURN, BURN),
        "shock": is_between(sbp, 0, 90),
        "sbp_under_70": is_between(np.floor(sbp), 0, 69),
        "sbp_70_to_89": is_between(np.floor(sbp), 70, 89),
        "gcs_3": is_between(scores.gcs_high, 3, 3),
        "gcs_untestable": is_between(scores.gcs_high - scores.gcs_low, 1),
        "severe_head_injury": is_between(patients["head"], 3) & is_between(scores.gcs_low, 3, 8),
        "blunt_multisystem": blunt & (is_between(patients.get_rows(REGIONS), 3).sum(axis=0) >= 2),
        "older_isolated_leg": older & blunt & isolated_leg,
        "iss_25_and_over": is_between(np.fmax(scores.iss_low, scores.iss_high), 25),
        "many_injuries": is_between(get_injury_counts(cohort), 11, 15),
    }
    return {label: masks[key] for label, key in keys_by_label.items()}


def build_validation_masks(cohort: Cohort, scores: ClinicalScores, complete: Array) -> dict[str, Array]:
    """Return masks of `cohort` for `VALIDATION_SUBGROUPS`, and for `complete` records with many injuries."""
    masks = select_subgroups(VALIDATION_SUBGROUPS, cohort, scores)
    return masks | {"11–15 injuries, complete": masks["11–15 injuries"] & complete}


def get_injury_counts(cohort: Cohort) -> Array:
    """Return the number of injuries in each row of `cohort`, with NaN where it is missing."""
    return get_numeric_column(cohort, "injuries")


def get_numeric_column(cohort: Cohort, name: str) -> Array:
    """Return the metadata column `name` of `cohort` as float64, all NaN if there is no such column."""
    if name not in cohort.metadata:
        return np.full(len(cohort), np.nan)
    return cohort.metadata[name].to_numpy(float, na_value=np.nan)


def count_excluded_rows(
    cohort: Cohort, survival: Array, unscored_reason: str = UNCOVERED_REASON
) -> dict[str, int]:
    """Count the rows of `cohort` that are excluded from all statistics, by reason.

    Usable rows whose `survival` is NaN are counted under `unscored_reason`.
    """
    reasons = {
        "with an unreadable cell": cohort.rejected,
        "without an outcome": ~cohort.rejected & cohort.missing_outcome,
        "set apart (dead on arrival, transferred out or still admitted)": ~cohort.rejected & cohort.excluded,
        unscored_reason: cohort.usable & np.isnan(survival),
    }
    return {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()}


def has_training_overlap(card: ModelCard, cohort: Cohort) -> bool:
    """Return whether the model of `card` was trained or adapted on any patient in `cohort`."""
    return bool(find_training_rows(card, cohort).any())
