"""Constraints that a recorded GCS total, ISS or six-region grade puts on its missing components."""

import itertools
from functools import reduce

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import MAX_ISS, compute_gcs_range, compute_iss, compute_iss_range
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, ISS_REGIONS, REGIONS, SPINE_ISS_REGIONS
from traumasurv.clinical.totals import TOTAL_COMPONENTS, is_total_informative

_COMPOSITE_REGIONS = [region for region in ISS_REGIONS if region in TOTAL_COMPONENTS]

# Eye, verbal and motor scores for each GCS total from 3, in a common order of recovery.
_TYPICAL_GCS_PARTS = np.array([[int(part) for part in parts] for parts in
    ["111", "112", "113", "114", "124", "125", "225", "235", "335", "345", "346", "446", "456"]])  # fmt: skip


def drop_redundant_totals(patients: Patients) -> Patients:
    """Return `patients` with each total set to missing where it adds nothing to its components."""
    if np.isnan(patients.get_rows(TOTAL_COMPONENTS)).all():
        return patients
    has_total = ~np.isnan(patients["iss"]) | ~np.isnan(patients.get_rows(ISS_REGIONS)).any(axis=0)
    with_iss = patients.replace({"iss": np.where(has_total, compute_iss_range(patients)[1], np.nan)})
    masks = {total: is_total_informative(patients, total) for total in TOTAL_COMPONENTS}
    return patients.replace({total: np.where(masks[total], with_iss[total], np.nan) for total in masks})


def enforce_totals(levels: dict[str, Array], patients: Patients) -> None:
    """Adjust the imputed `levels` in place, minimally, to agree with the totals of `patients`.

    `patients` must come from `drop_redundant_totals`. Also sets `levels["recorded_iss"]`.
    """
    levels["recorded_iss"] = np.fmax(patients["iss"], 0).astype(np.uint8)[None]
    if np.isnan(patients.get_rows(TOTAL_COMPONENTS)).all():
        return

    def to_int8(values: Array) -> Array:
        """Convert `values` to int8, with NaN as 0, so that the per-draw arithmetic is fast."""
        return np.asarray(np.nan_to_num(values).astype(np.int8))

    def clamp_levels(name: str, operation: np.ufunc, limit: Array, mask: Array) -> None:
        active, field = mask & np.isnan(patients[name]), FIELDS[name]
        if active.any():
            neutral = field.low if operation is np.maximum else field.high
            low, high = to_int8(np.where(active, [[field.low], [field.high]], neutral))
            levels[name] = operation(levels[name], np.minimum(np.maximum(limit, low), high).view(np.uint8))

    if (has_gcs := ~np.isnan(patients["gcs_total"])).any():
        remainder = to_int8(patients["gcs_total"] - np.nansum(patients.get_rows(GCS_PARTS), axis=0))
        missing = np.isnan(patients.get_rows(GCS_PARTS)).view(np.int8)
        capacity = missing * np.array([[FIELDS[part].high] for part in GCS_PARTS], np.int8)
        for index, part in enumerate(GCS_PARTS):
            clamp_levels(part, np.maximum, remainder - to_int8(capacity[index + 1 :].sum(axis=0)), has_gcs)
            clamp_levels(part, np.minimum, remainder - to_int8(missing[index + 1 :].sum(axis=0)), has_gcs)
            remainder = remainder - levels[part].view(np.int8) * missing[index]

    iss = patients["iss"]
    iss_bound = np.where(iss == MAX_ISS, np.nan, np.floor(np.sqrt(iss)).clip(max=5))
    spine_grade = patients.get_rows(SPINE_ISS_REGIONS.values()).max(axis=0)
    max_grades = dict.fromkeys(REGIONS, np.nan) | {"spine": spine_grade}
    max_grades |= {name: patients[region] for region in _COMPOSITE_REGIONS for name in ISS_REGIONS[region]}
    for name, grade in max_grades.items():
        max_grade = np.fmin(grade, iss_bound)
        clamp_levels(name, np.minimum, to_int8(max_grade), ~np.isnan(max_grade))
    for region in _COMPOSITE_REGIONS:
        if (has_grade := ~np.isnan(patients[region])).any():
            parts, grade = ISS_REGIONS[region], to_int8(patients[region])
            is_below = reduce(np.maximum, (levels[name] for name in parts)).view(np.int8) < grade
            clamp_levels(parts[0], np.maximum, grade * is_below.view(np.int8), has_grade)


def add_derived_totals(patients: Patients) -> Patients:
    """Return `patients` with every total that their inputs determine, for fitting the copula."""
    low, high = compute_gcs_range(patients)
    totals = {"gcs_total": np.where(low == high, low, np.nan), "iss": compute_iss_range(patients)[1]}
    for region in _COMPOSITE_REGIONS:
        totals[region] = np.fmax(patients[region], patients.get_rows(ISS_REGIONS[region]).max(axis=0))
    return patients.replace(totals)


def decompose_totals(patients: Patients, unrecorded: set[str], rng: np.random.Generator) -> Patients:
    """Fill the `unrecorded` inputs of `patients` with typical values implied by their totals.

    `rng` chooses the regions when only ISS is recorded.
    """
    values: dict[str, Array] = {}
    if unrecorded >= set(GCS_PARTS):
        gcs_parts = _take_rows_or_nan(_TYPICAL_GCS_PARTS, patients["gcs_total"] - 3).T
        values |= dict(zip(GCS_PARTS, gcs_parts, strict=True))
    for region in _COMPOSITE_REGIONS:
        primary, *others = TOTAL_COMPONENTS[region]
        if not np.isnan(patients[region]).all():
            values |= {primary: patients[region]} | dict.fromkeys(others, 0 * patients[region])
    if unrecorded >= set(REGIONS) and not values.keys() & set(REGIONS):
        triples = np.array(list(itertools.combinations_with_replacement(range(7), 3)))
        nearest = abs(compute_iss(triples.T) - np.arange(MAX_ISS + 1)[:, None]).argmin(axis=1)
        top_grades = _take_rows_or_nan(triples[nearest], patients["iss"])
        six_grades = rng.permuted(np.hstack([top_grades, 0 * top_grades]), axis=1).T
        values |= dict.fromkeys(REGIONS, 0 * patients["iss"])
        values |= {parts[0]: grades for parts, grades in zip(ISS_REGIONS.values(), six_grades, strict=True)}
    return patients.replace({name: column for name, column in values.items() if name in unrecorded})


def _take_rows_or_nan(table: Array, indices: Array) -> Array:
    return np.where(np.isnan(indices)[:, None], np.nan, table[np.nan_to_num(indices).astype(int)])
