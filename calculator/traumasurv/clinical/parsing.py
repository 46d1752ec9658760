"""Parsing of one patient from named values and from typed or pasted injury codes."""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical import injury_codes
from traumasurv.clinical.estimated_grades import iter_estimated_regions
from traumasurv.clinical.grading import (
    CodedInjuries,
    estimate_grades,
    extract_ais_codes,
    extract_icd_codes,
    grade_ais_injuries,
)
from traumasurv.clinical.injury_codes import UNGRADED_NOTE, parse_ais_code, parse_icd_code
from traumasurv.clinical.inputs import ModelInputs, find_custom_predictor, get_custom_predictors
from traumasurv.clinical.normalization import normalize_cell
from traumasurv.clinical.notation import is_ambiguous_notation, parse_gcs_parts, parse_notation
from traumasurv.clinical.patients import Patient, Patients
from traumasurv.clinical.scores import compute_iss_range
from traumasurv.clinical.screening import (
    FIELDS,
    GCS_PARTS,
    GRADE_CDF_FIELDS,
    NOT_TESTABLE,
    PARENT_REGIONS,
    REGIONS,
    Field,
)
from traumasurv.errors import InputError
from traumasurv.formatting import format_list

_MAX_LISTED_CODES = 5
_GRADE_FIELD_NAMES = (*REGIONS, "spine_level")


class GradedCodes(NamedTuple):
    values: Patient  # the graded regions, the spine level, and the packed CDF of each estimated grade
    estimated_regions: tuple[str, ...]  # the regions whose grade comes from ICD-10
    notes: tuple[str, ...]
    ungraded_regions: tuple[str, ...]  # the regions whose only injuries have an unknown severity
    has_unlocated_injury: bool  # whether an ICD-10 injury code, such as T07, names no region
    iss: float  # from AIS codes, where the region grades imply another; otherwise NaN

    def select_worse_grades(self, current: Patient) -> Patient:
        """Return the values of each region whose coded grade exceeds its grade, if any, in `current`.

        An ungraded region is NaN, unless `current` has a grade above 0 for it.
        """
        worse = [name for name in REGIONS if self.values.get(name, 0) > np.fmax(current.get(name, 0), 0)]
        values = {name: x for name, x in self.values.items() if PARENT_REGIONS.get(name, name) in worse}
        return values | {region: np.nan for region in self.ungraded_regions if not current.get(region, 0) > 0}

    def list_uninjured_regions(self, current: Patient) -> list[str]:
        """Return the regions absent from `current` that "no other injuries" sets to grade 0.

        An ungraded region is excluded. So is every region, if the only injury has no region.
        """
        is_located = self.ungraded_regions or any(current.get(region, 0) > 0 for region in REGIONS)
        if self.has_unlocated_injury and not is_located:
            return []
        return [region for region in REGIONS if region not in current and region not in self.ungraded_regions]

    def select_iss(self, current: Patient) -> Patient:
        """Return `iss` by field name, if `current` has no ISS and exactly the coded grades in all regions."""
        has_coded_grades = all(current.get(region) == self.values.get(region, 0) for region in REGIONS)
        is_applicable = has_coded_grades and np.isnan(current.get("iss", np.nan)) and not np.isnan(self.iss)
        return {"iss": self.iss} if is_applicable else {}


@lru_cache(maxsize=4)
def grade_code_text(text: str) -> GradedCodes:
    """Grade one patient from the AIS or ICD-10 codes in `text`. AIS takes precedence within a region."""
    codes = [code for token in extract_icd_codes(text) for code in extract_ais_codes(token)]
    if invalid := [repr(code[:40]) for code in codes if not (parse_ais_code(code) or parse_icd_code(code))]:
        listing = _format_code_list(invalid)
        raise InputError(
            f"Not an AIS code such as 140602.3, or an ICD-10 code such as S06.5: {listing}.",
            code="invalid_injury_code",
        )
    ais_codes, icd_codes = list(filter(parse_ais_code, codes)), list(filter(parse_icd_code, codes))
    columns, ungraded = grade_ais_injuries(_build_patient_injuries(ais_codes), 1)
    grades = {name: columns[name][0] or np.nan for name in REGIONS}
    grades["spine_level"] = columns["spine_level"][0]
    patients = estimate_grades(Patients.from_columns(grades), _build_patient_injuries(icd_codes))
    estimated = tuple(region for region, _ in iter_estimated_regions(patients) if patients[region][0])
    field_names = [*(region for region in REGIONS if patients[region][0]), "spine_level"]
    field_names += [GRADE_CDF_FIELDS[region].name for region in estimated]
    notes = [UNGRADED_NOTE] if ungraded[0] else []
    if unused := [code for code in icd_codes if not _is_gradable(code)]:
        notes.append(f"Left out, as they place no fresh injury: {_format_code_list(unused)}.")
    values = {name: value for name, value in patients.get_patient(0).items() if name in field_names}
    ungraded_regions = tuple(
        region for region in REGIONS if ais_codes and np.isnan(columns[region][0]) and region not in values
    )
    has_unlocated_injury = any(map(injury_codes.is_icd_injury, unused))
    iss = np.nan if estimated else _find_iss_override(columns)
    return GradedCodes(values, estimated, tuple(notes), ungraded_regions, has_unlocated_injury, iss)


def _find_iss_override(columns: dict[str, Array]) -> float:
    """Return the ISS in one patient's `columns` from `grade_ais_injuries`; NaN if the regions imply it.

    They differ where an injury counts in another ISS region than its chapter's, as a skin wound does.
    """
    iss = float(columns["iss"][0])
    low, high = compute_iss_range(Patients.from_columns({name: columns[name] for name in _GRADE_FIELD_NAMES}))
    return np.nan if low[0] == high[0] == iss else iss


def _is_gradable(code: str) -> bool:
    return injury_codes.is_icd_injury(code) and bool(injury_codes.find_diagnosis(parse_icd_code(code) or ""))


def _format_code_list(codes: list[str]) -> str:
    """Format at most `_MAX_LISTED_CODES` of `codes`, so that a long paste yields a short message."""
    omitted_count = len(codes[_MAX_LISTED_CODES:])
    return format_list([*codes[:_MAX_LISTED_CODES], f"{omitted_count:,} more"] if omitted_count else codes)


def _build_patient_injuries(codes: list[str]) -> CodedInjuries:
    return CodedInjuries(np.zeros(len(codes), int), np.arange(len(codes)), codes)


def parse_patient(
    values: Mapping[str, object], inputs: ModelInputs, no_other_injuries: bool, codes: str = ""
) -> dict[str, float]:
    """Return one patient's numeric values by field name, or raise `InputError`.

    Args:
        values: Values by field name or custom predictor header. Each is parsed as typed text, so a
            categorical field takes its label and never its code.
        inputs: The model's inputs, which define the custom predictors.
        no_other_injuries: Whether the regions that are neither supplied nor coded get grade 0.
        codes: Injury codes, which may raise the regions' grades.
    """
    if not isinstance(no_other_injuries, bool | np.bool):
        message = f"`no_other_injuries` must be True or False, not {reprlib.repr(no_other_injuries)}."
        raise InputError(message, code="invalid_argument")
    supplied: dict[str, float] = {}
    for name, value in values.items():
        field = _resolve_field(str(name), inputs)
        for key, number in _parse_typed_text(field, _to_input_text(value)).items():
            previous = supplied.get(key, np.nan)
            if np.isnan(previous):
                supplied[key] = number
            elif not np.isnan(number) and number != previous:
                raise InputError(f"{FIELDS.get(key, field).label} is given twice.", code="duplicate_value")
    graded = grade_code_text(codes)
    supplied |= graded.select_worse_grades(supplied)
    patient = dict.fromkeys(graded.list_uninjured_regions(supplied) if no_other_injuries else (), 0.0)
    patient |= supplied
    patient |= graded.select_iss(patient)
    if np.isnan(list(patient.values())).all():
        raise InputError("Give at least one value, such as the age.", code="no_values")
    return patient


def _parse_typed_text(field: Field, text: str) -> dict[str, float]:
    """Return the values in `text` by field name: that of `field`, and the parts of a GCS such as 'E4V5M6'."""
    try:
        value = field.parse_value(text)
    except InputError:
        name, normalized = field.name, normalize_cell(text)
        with suppress(InputError):  # the outer error names the field and the accepted values
            # Normalization changes some non-ASCII numbers: '10²' becomes '102'.
            if name in FIELDS and text.isascii() and not is_ambiguous_notation(name, normalized):
                value = parse_notation(name, normalized)
                if name != "gcs_total":
                    return {name: value}
                parts = dict(zip(GCS_PARTS, parse_gcs_parts(normalized), strict=False))
                return parts if value == NOT_TESTABLE else parts | {name: value}
        raise
    if np.isnan(value) and text.strip():  # one of a custom predictor's `missing_codes`
        message = f"{field.label} cannot be '{text.strip()}', the registry's code for unknown. Leave it out."
        raise InputError(message, code="invalid_value")
    return {field.name: value}


def _resolve_field(name: str, inputs: ModelInputs) -> Field:
    try:
        return FIELDS.get(name) or find_custom_predictor(inputs, name)
    except InputError:
        names = [*FIELDS, *(predictor.label for predictor in get_custom_predictors(inputs).values())]
        raise InputError(
            f"The model takes no '{name}'. It takes {', '.join(names)}.", code="unknown_input"
        ) from None


def _to_input_text(value: object) -> str:
    if not isinstance(value, str) and str(value) in ("None", "nan", "<NA>"):
        return ""
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, precision=9, trim="-")
    return str(value)
