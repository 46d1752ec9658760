"""Column names and codes of known registries, and conversion of the TITCO-I data set."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.clinical.normalization import PatternRules, normalize_header
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.io.text_columns import map_cells
from traumasurv.cohorts.vocabulary import (
    INJURY_CODE_ROLES,
    QUANTITY_ROLES,
    REGION_ROLES,
    ROLE_LABELS,
    UNKNOWN,
)

_EXPORTED_HEADERS = ("id", "outcome", *FIELDS, "arrival_date", *QUANTITY_ROLES)

TITCO_SUMMARY = (
    "Read as the TITCO-I data set. Neck, spine and the two extremities were split out of its six regions by "
    "their ICD-10 codes, which is a heuristic. Its dates are disguised, so they give only the length of stay."
)
_TITCO_RENAMES = {
    "pid": "id",
    "sbp_1": "sbp",
    "rr_1": "rr",
    "gcs_t_1": "gcs_total",
    "gcs_e_1": "gcs_eye",
    "gcs_v_1": "gcs_verbal",
    "gcs_m_1": "gcs_motor",
}
_TITCO_REGION_HEADERS = (
    "head_and_neck",
    "face",
    "chest",
    "abdomen_and_pelvic_contents",
    "extremities",
    "external",
)
_TITCO_STAY_HEADERS = ("doar", "toar", "dodd", "todd")
_TITCO_HOSPITAL_HEADER = "hos"  # the data set's policy forbids results by hospital
_TITCO_ICD_PATTERNS = {
    "head": r"s02\.[01789]|s0[4678]|s09",
    "neck": r"s1[015-9]",
    "cervical": r"s1[234]",
    "thorax": r"s22\.[2-9]|s2[5-9]",
    "thoracic": r"s22\.[01]|s23\.[0-3]|s24",
    "abdomen": r"s3[5-9]",
    "lumbar": r"s32\.[07]|s33\.[015]|s34",
    "upper": r"s[456][2-9]|t02\.[246]|t10|t11\.[2-9]",
    "lower": r"s32\.[1-58]|s33\.[2-46]|s[789][2-9]|t02\.[356]|t12|t13\.[2-9]",
}


def is_titco_sheet(sheet: pd.DataFrame) -> bool:
    """Return whether `sheet` has the headers of the TITCO-I data set."""
    return {*_TITCO_RENAMES, *_TITCO_REGION_HEADERS, "moi", "ti"} <= set(map(str.lower, sheet.columns))


def convert_titco_sheet(sheet: pd.DataFrame) -> pd.DataFrame:
    """Convert the TITCO-I `sheet` to this program's column names and nine regions."""
    sheet = sheet.rename(columns=str.lower)
    is_burn = map_cells(sheet["moi"], lambda text: text.strip().lower() == "burn", bool)
    derived = _split_titco_regions(sheet)
    derived["injury_type"] = np.where(is_burn, "burn", sheet["ti"].astype(str))
    if set(_TITCO_STAY_HEADERS) <= set(sheet.columns):
        derived["days"] = _compute_titco_stay_days(sheet)
    retained = sheet.drop(columns=[*_TITCO_REGION_HEADERS, "ti", _TITCO_HOSPITAL_HEADER], errors="ignore")
    retained = retained.rename(columns=_TITCO_RENAMES)
    return retained.assign(**{name: pd.Categorical(column) for name, column in derived.items()})


def _split_titco_regions(sheet: pd.DataFrame) -> dict[str, Array]:
    """Split the six ISS regions of `sheet` into nine, without changing ISS.

    This is a heuristic: the ICD-10 codes identify the injured parts of a region, but not the grade of each.
    """
    injured = _find_injured_parts(sheet)
    head_neck, face, chest, abdominal, limbs, external = (
        _parse_grade_extremes(sheet[name]) for name in _TITCO_REGION_HEADERS
    )
    head, cervical, neck = _allocate_region_grades(
        head_neck, injured["head"], injured["cervical"], injured["neck"]
    )
    thorax, thoracic = _allocate_region_grades(chest, injured["thorax"], injured["thoracic"])
    abdomen, lumbar = _allocate_region_grades(abdominal, injured["abdomen"], injured["lumbar"])
    lower, upper = _allocate_region_grades(limbs, injured["lower"], injured["upper"])
    by_level = np.array([cervical, thoracic, lumbar])
    spine, level = by_level.max(axis=0), by_level.argmax(axis=0)
    # There is one spine input, so a lesser injury at another level counts toward the adjacent region.
    neck, thorax, abdomen = (
        np.maximum(grade, by_level[index] * (level != index))
        for index, grade in enumerate((neck, thorax, abdomen))
    )
    grades = {"head": head, "face": face[0], "neck": neck, "thorax": thorax, "spine": spine}
    grades |= {
        "abdomen": abdomen,
        "upper_extremity": upper,
        "lower_extremity": lower,
        "external": external[0],
    }
    graded = np.any(list(grades.values()), axis=0)
    levels = np.array(list(FIELDS["spine_level"].value_labels.values()))
    columns = {name: np.where(graded, grade.astype(str), "") for name, grade in grades.items()}
    return columns | {"spine_level": np.where(spine > 0, levels[level], "")}


def _find_injured_parts(sheet: pd.DataFrame) -> dict[str, Array]:
    def parse_bitmask(cell: str) -> int:
        patterns = _TITCO_ICD_PATTERNS.values()
        return sum(1 << index for index, pattern in enumerate(patterns) if re.search(pattern, cell.lower()))

    bitmasks = np.zeros(len(sheet), int)
    for header in sheet.columns[sheet.columns.str.endswith("_icd")]:
        bitmasks |= map_cells(sheet[header], parse_bitmask, int)
    return {part: bitmasks >> index & 1 == 1 for index, part in enumerate(_TITCO_ICD_PATTERNS)}


def _parse_grade_extremes(column: pd.Series[str]) -> tuple[Array, Array]:
    """Return each cell's highest and lowest listed grade. The lowest is 0 unless there are at least two."""

    def parse_grades(cell: str) -> list[int]:
        return sorted(map(int, re.findall("[1-6]", cell)))

    max_grades = map_cells(column, lambda cell: max(parse_grades(cell), default=0), int)
    return max_grades, map_cells(column, lambda cell: min(parse_grades(cell)[:-1], default=0), int)


def _allocate_region_grades(grades: tuple[Array, Array], *injured: Array) -> list[Array]:
    """Give the highest of `grades` to the first `injured` part (default: the first), the lowest to others."""
    max_grades, min_grades = grades
    first = np.argmax(injured, axis=0)
    return [np.where(first == i, max_grades, min_grades * mask) for i, mask in enumerate(injured)]


def _compute_titco_stay_days(sheet: pd.DataFrame) -> Array:
    """Return the days from arrival to death or discharge as text, from dates alone if a time is missing."""
    start_date, start_time, end_date, end_time = (
        pd.to_datetime(sheet[header].astype(str), format=date_format, errors="coerce")
        for header, date_format in zip(_TITCO_STAY_HEADERS, ("ISO8601", "%H:%M") * 2, strict=True)
    )
    day_fraction = ((end_time - start_time).dt.total_seconds() / 86400).fillna(0)
    days = ((end_date - start_date).dt.days + day_fraction).round(3)
    return np.where(days.notna(), days.clip(lower=0).astype(str), "")


@dataclass(frozen=True)
class RegistryPreset:
    """The roles and codes of a registry's export. Headers are in `normalize_header` form."""

    summary: str = ""  # sentence for `Cohort.summary`
    signature_headers: tuple[str, ...] = ()  # any one of these headers identifies the registry
    roles: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, PatternRules] = field(default_factory=dict)  # a meaning of "" leads to a question
    missing_rules: PatternRules = field(default_factory=dict)  # apply to every column except the id
    inferable_roles: tuple[str, ...] = tuple(ROLE_LABELS)  # other roles need a header of their exact name

    def get_role(self, header: str) -> str | None:
        """Return the preset role of `header`: "" to leave it unmapped, or None to infer it."""
        is_fixed = header in _EXPORTED_HEADERS and header not in self.inferable_roles
        return self.roles.get(normalize_header(header), header if is_fixed else None)

    def get_rules(self, header: str) -> PatternRules:
        """Return the code rules for the column `header`, including the missing-value rules."""
        return {**self.codes.get(normalize_header(header), {}), **self.missing_rules}


_NTDS_INJURY_TYPE_CODES = {"1": "blunt", "2": "penetrating", "3": "burn", "4": UNKNOWN}
_NTDS_DISCHARGE_CODES = {"5": "dead", "1": "transferred out", "8": "hospice", "[2-9]|1[0-4]": "alive"}
_NTDS_ED_DISCHARGE_CODES = {
    "5": "dead",
    "11": "transferred out",
    "4|6|9|10|other.*": "alive",
    "[1-378]": UNKNOWN,
}
_NTDS_SIGNS_OF_LIFE_CODES = {"1": "no signs of life", "2": "signs of life"}
_NTDS_GCS_QUALIFIER_CODES = {"1": "paralysed", "2": "eyes closed", "3": "intubated", "4": "valid"}
NTDS_PRESET = RegistryPreset(
    "Read as a US NTDS / TQP export.",
    signature_headers=("inckey",),
    roles={"inckey": "id", "deathined": "signs_of_life", "rraq": "breathing"},
    codes={
        "sex": {"1": "male", "2": "female", "3": UNKNOWN},
        "age": {"-99": ""},
        "respiratoryassistance": {"1": "unassisted", "2": "assisted"},
        **dict.fromkeys(["traumatype", "injtype"], _NTDS_INJURY_TYPE_CODES),
        **dict.fromkeys(
            ["hospdischargedisposition", "hospitaldischargedisposition", "hospdisp"], _NTDS_DISCHARGE_CODES
        ),
        **dict.fromkeys(["eddischargedisposition", "eddisp"], _NTDS_ED_DISCHARGE_CODES),
        **dict.fromkeys(["deathined", "signsoflife"], _NTDS_SIGNS_OF_LIFE_CODES),
        **dict.fromkeys(["gcsq1", "gcsq2", "gcsq3"], _NTDS_GCS_QUALIFIER_CODES),
    },
    missing_rules={"-1|-2|-99": UNKNOWN},
)

# The template and Swedish exports code sex in opposite ways, so the user must define its codes.
UTSTEIN_PRESET = RegistryPreset(
    "Read as an Utstein export.",
    signature_headers=("ptageyrs", "injdominant", "edsbpvalue", "edrrvalue", "ressurvival"),
    roles={"injdominant": "injury_type", "ressurvival": "outcome"}
    | dict.fromkeys(["injmechanism", "hospdischgdest", "deceased"], ""),
    codes={
        "injdominant": {"1": "blunt", "2": "penetrating", "3": UNKNOWN},
        "ressurvival": {"1": "dead", "2": "alive", "3": UNKNOWN},
        "edrrvalue": {"99": UNKNOWN},
        "edgcssum": {"99": "not testable"},
        "edgcsmotor": {"99": "not testable"},
    },
    missing_rules={"999": UNKNOWN},
)

# Both formats hold the parsed inputs next to their source columns, so inference is restricted.
SCORED_EXPORT_PRESET = RegistryPreset(
    signature_headers=("trissset",),
    roles={"rts": ""},
    codes={normalize_header(role): {"": UNKNOWN} for role in REGION_ROLES},  # uninjured is written as 0
    inferable_roles=INJURY_CODE_ROLES,
)
TITCO_PRESET = RegistryPreset(TITCO_SUMMARY, roles={"died": "outcome", "sex": "gender"}, inferable_roles=())
REGISTRY_PRESETS = (SCORED_EXPORT_PRESET, NTDS_PRESET, UTSTEIN_PRESET)


def detect_registry_preset(headers: Iterable[str]) -> RegistryPreset:
    """Return the preset that `headers` identify, or an empty preset."""
    names = set(map(normalize_header, headers))
    matches = (preset for preset in REGISTRY_PRESETS if names.intersection(preset.signature_headers))
    return next(matches, RegistryPreset())
