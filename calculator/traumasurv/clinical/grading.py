"""Region grades and severity scores from AIS or ICD-10 injury codes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical import injury_codes
from traumasurv.clinical.estimated_grades import compute_median_grade, pack_grade_cdf, unpack_grade_cdf
from traumasurv.clinical.injury_codes import BURN_EXTENT_PATTERN, BURN_SITE_PATTERN, AisInjury, parse_ais_code
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import MAX_ISS, compute_iss
from traumasurv.clinical.screening import GRADE_CDF_FIELDS, ISS_REGIONS, REGIONS, SPINE_ISS_REGIONS

_TableEntries = list[injury_codes.IcdDiagnosis | None]  # one per code, None if the ICD table lacks it
_ISS_REGION_NAMES = tuple(ISS_REGIONS)
_AIS_TOKEN_PATTERN = re.compile(r"\d{5,6},\d(?![\d.])|[^,;|/\s\[\]'\"]+")
_ICD_TOKEN_PATTERN = re.compile(r"[^,;|/+&:\s()\[\]'\"]+(?:,\d(?![\d.]))?")


@dataclass(frozen=True)
class CodedInjuries:
    """The injuries of several patients, as parallel arrays of patient and code indices."""

    patient_indices: Array  # (injuries,)
    code_indices: Array  # (injuries,): indices into `codes`
    codes: list[str]

    def select_injuries(self, mask: Array) -> Self:
        """Return the injuries that `mask`, of shape (injuries,), selects."""
        return type(self)(self.patient_indices[mask], self.code_indices[mask], self.codes)

    def mark_patients(self, mask: Array, patient_count: int) -> Array:
        """Return whether each of `patient_count` patients has an injury in `mask`, of shape (injuries,)."""
        return np.bincount(self.patient_indices[mask], minlength=patient_count) > 0

    def mark_injuries(self, code_flags: Iterable[object]) -> Array:
        """Return a mask (injuries,) from the truth values of `code_flags`, one for each of `codes`."""
        return np.asarray(np.array(list(map(bool, code_flags)), bool)[self.code_indices])


def extract_ais_codes(text: str) -> list[str]:
    """Split `text` into candidate AIS codes, keeping a decimal comma within its code."""
    return _AIS_TOKEN_PATTERN.findall(text)


def extract_icd_codes(text: str) -> list[str]:
    """Return the candidate codes in `text`, or the whole stripped text if there are none.

    Descriptions are skipped, because a token such as T12 in one means a vertebra.
    """
    codes = []
    for segment in re.split(r"[;|\n]", text):
        in_description = False
        for token in _ICD_TOKEN_PATTERN.findall(segment):
            in_description |= not any(map(str.isdigit, token)) and token.lower() != "and"
            if re.match(r"[A-Za-z]\d\d[.\d]\w*$|\d{5,6}\.\d" if in_description else r".*\d", token):
                codes.append(token)
    return codes or [text.strip()]


def grade_ais_injuries(injuries: CodedInjuries, patient_count: int) -> tuple[dict[str, Array], Array]:
    """Grade `patient_count` patients from their AIS-coded `injuries`.

    Returns:
        Arrays of shape (patients,) by field name for the nine regions, spine level, ISS and NISS, NaN
        where the codes do not determine them; and the mask of the patients who have an ungraded injury.
    """
    encoded = [_encode_injury(parse_ais_code(text)) for text in injuries.codes]
    attributes = np.array(encoded, np.int8).reshape(-1, 4)
    has_code = injuries.mark_patients(np.ones(len(injuries.code_indices), bool), patient_count)
    injuries = injuries.select_injuries(attributes[injuries.code_indices, 0] >= 0)
    region, grade, level, iss_region = attributes[injuries.code_indices].T

    def compute_max_grades(group: Array, group_count: int) -> Array:
        """Return maxima of shape (`group_count`, patients) by each injury's `group`, ignoring group -1."""
        max_grades = np.zeros((group_count + 1, patient_count), np.int8)
        np.maximum.at(max_grades, (group, injuries.patient_indices), grade)
        return max_grades[:-1]

    by_region = compute_max_grades(region, len(REGIONS))
    by_level = compute_max_grades(level, len(SPINE_ISS_REGIONS))
    columns = {}
    for index, name in enumerate(REGIONS):
        only_ungraded = (by_region[index] == 0) & injuries.mark_patients(region == index, patient_count)
        columns[name] = np.where(~has_code | only_ungraded, np.nan, by_region[index])
    spine, graded = by_region[REGIONS.index("spine")], ~np.isnan(list(columns.values())).any(axis=0)
    has_level, ungraded = by_level.max(axis=0) == spine, injuries.mark_patients(grade == 0, patient_count)
    columns["spine_level"] = np.where(has_level & (spine > 0), by_level.argmax(axis=0), np.nan)
    iss = compute_iss(compute_max_grades(iss_region, len(_ISS_REGION_NAMES)).astype(np.int16))
    columns["iss"] = np.where(has_level & graded & (iss > 0), iss, np.nan)
    # The nth highest grade equals the number of thresholds 0 to 5 that at least n injuries exceed.
    exceeding = [np.bincount(injuries.patient_indices[grade > k], minlength=patient_count) for k in range(6)]
    niss = compute_iss(np.greater(exceeding, rank).sum(axis=0) for rank in range(3))
    columns["niss"] = np.where(~ungraded & (niss > 0), niss, np.nan)
    return columns, ungraded


def _encode_injury(injury: AisInjury | None) -> tuple[int, int, int, int]:
    """Return the region index, grade (0 if unknown), spine level and ISS region index, -1 where absent."""
    if injury is None:
        return -1, 0, -1, -1
    level = -1 if injury.spine_level is None else injury.spine_level
    iss_region = _ISS_REGION_NAMES.index(injury.iss_region) if injury.iss_region else -1
    return REGIONS.index(injury.region), injury.grade or 0, level, iss_region


def select_injury_diagnoses(diagnoses: CodedInjuries, patient_count: int) -> CodedInjuries:
    """Return the injuries among the `diagnoses` of `patient_count` patients, each stem once per patient.

    A patient's burn extents are combined into one. It determines the grade, so the burn sites are dropped.
    """
    codes = [injury_codes.parse_icd_code(text) or "" for text in diagnoses.codes]
    injuries = diagnoses.select_injuries(diagnoses.mark_injuries(map(injury_codes.is_icd_injury, codes)))
    code_stems = [
        code[:4] if BURN_EXTENT_PATTERN.match(code) else next(iter(injury_codes.list_icd_stems(code)), "")
        for code in codes
    ]
    stems, stem_indices = np.unique(code_stems + list(injury_codes.BURN_EXTENT_CODES), return_inverse=True)
    keys = np.unique(
        injuries.patient_indices.astype(np.int64) * len(stems) + stem_indices[injuries.code_indices]
    )
    injuries = CodedInjuries(*np.divmod(keys, len(stems)), stems.tolist())
    extents = injuries.mark_injuries(map(BURN_EXTENT_PATTERN.match, injuries.codes))
    burned, tenths = _sum_burn_extents(injuries.select_injuries(extents), patient_count)
    sites = injuries.mark_injuries(map(BURN_SITE_PATTERN.match, injuries.codes))
    injuries = injuries.select_injuries(~extents & ~(sites & np.isin(injuries.patient_indices, burned)))
    code_indices = np.r_[injuries.code_indices, stem_indices[len(code_stems) + tenths]]
    return CodedInjuries(np.r_[injuries.patient_indices, burned], code_indices, injuries.codes)


def _sum_burn_extents(extents: CodedInjuries, patient_count: int) -> tuple[Array, Array]:
    """Return the indices of the patients in `extents`, and the tenths of body surface burned in each.

    A patient's codes are summed at their midpoints, up to 8, but the result is at least the largest code.
    """
    tenths_by_code = [int(code[3]) if BURN_EXTENT_PATTERN.match(code) else 0 for code in extents.codes]
    tenths = np.array(tenths_by_code)[extents.code_indices]
    totals = np.bincount(extents.patient_indices, tenths + 0.5, patient_count).clip(max=8).astype(int)
    np.maximum.at(totals, extents.patient_indices, tenths)
    burn_patients = np.unique(extents.patient_indices)
    return burn_patients, totals[burn_patients]


def estimate_grades(
    patients: Patients, diagnoses: CodedInjuries, table: injury_codes.IcdTable | None = None
) -> Patients:
    """Return `patients` with each missing region estimated from `diagnoses`, bounded by recorded totals.

    Regions without a diagnosis are set to uninjured, unless the patient has a recorded grade (so a coder
    left them missing), an invalid code or no diagnosis with a region. `table` defaults to the shipped one.
    """
    patient_count = len(patients)
    is_valid = diagnoses.mark_injuries(map(injury_codes.parse_icd_code, diagnoses.codes))
    has_invalid = diagnoses.mark_patients(~is_valid, patient_count)
    diagnoses = select_injury_diagnoses(diagnoses, patient_count)
    entries = [injury_codes.find_diagnosis(stem, table) for stem in diagnoses.codes]
    has_region = diagnoses.mark_patients(diagnoses.mark_injuries(entries), patient_count)
    complete = has_region & ~has_invalid & np.isnan(patients.get_rows(REGIONS)).all(axis=0)
    probabilities = [entry.grade_probabilities[:5] if entry else [0.0] * 5 for entry in entries]
    code_cdfs = np.cumsum(probabilities, axis=-1).reshape(-1, 5)
    columns = {}
    for region in REGIONS:
        injuries = _select_region(diagnoses, entries, region)
        cdf = np.ones((patient_count, 5))
        # The CDF of the maximum of independent grades is the product of their CDFs.
        np.multiply.at(cdf, injuries.patient_indices, code_cdfs[injuries.code_indices])
        max_grade = _compute_max_grade(patients, region)
        packed = pack_grade_cdf(np.where(np.arange(1, 6)[:, None] >= max_grade, 1, cdf.T))
        injured = np.bincount(injuries.patient_indices, minlength=patient_count) > 0
        to_fill = np.isnan(patients[region]) & (injured | complete)
        grade = np.where(injured & (max_grade != 0), compute_median_grade(unpack_grade_cdf(packed)), 0)
        columns[region] = np.where(to_fill, grade, patients[region])
        columns[GRADE_CDF_FIELDS[region].name] = np.where(to_fill, packed, np.nan)
    level = _find_worst_spine_level(diagnoses, entries, code_cdfs, patient_count)
    to_fill = np.isnan(patients["spine_level"]) & np.isnan(patients["spine"])
    columns["spine_level"] = np.where(to_fill, level, patients["spine_level"])
    return patients.add_fields(columns, {field.name: field for field in GRADE_CDF_FIELDS.values()})


def _select_region(diagnoses: CodedInjuries, entries: _TableEntries, region: str) -> CodedInjuries:
    in_region = (entry is not None and entry.region == region for entry in entries)
    return diagnoses.select_injuries(diagnoses.mark_injuries(in_region))


def _compute_max_grade(patients: Patients, region: str) -> Array:
    """Return the highest grade of `region` that the recorded ISS and ISS regions allow; NaN without them."""
    iss = patients["iss"]
    max_grade = np.where((iss == MAX_ISS) | (iss == 0), np.nan, np.floor(np.sqrt(iss)).clip(max=5))
    containing = [name for name, members in ISS_REGIONS.items() if region in members]
    iss_regions = SPINE_ISS_REGIONS.values() if region == "spine" else containing
    return np.asarray(np.fmin(max_grade, patients.get_rows(iss_regions).max(axis=0)))


def _find_worst_spine_level(
    diagnoses: CodedInjuries, entries: _TableEntries, code_cdfs: Array, patient_count: int
) -> Array:
    """Return each patient's level of the spine injury with the highest mean grade; NaN if there is none."""
    spinal = _select_region(diagnoses, entries, "spine")
    order = np.lexsort([code_cdfs.sum(axis=1)[spinal.code_indices], spinal.patient_indices])
    patient_indices, first = np.unique(spinal.patient_indices[order], return_index=True)
    levels = np.full(patient_count, np.nan)
    level_by_code = np.array([entry.spine_level if entry else None for entry in entries], float)
    levels[patient_indices] = level_by_code[spinal.code_indices[order][first]]
    return levels
