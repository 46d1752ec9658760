"""The 17 screening inputs, and the totals that a registry may record instead of them.

Every value is a number: a measurement, a grade, or the code of a category.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from traumasurv.errors import InputError
from traumasurv.formatting import to_lower_initial

if TYPE_CHECKING:
    from bayestrees.types import Array

NOT_TESTABLE = -1
FEMALE, MALE = 0, 1
BLUNT, PENETRATING, BURN = 0, 1, 2
CERVICAL, THORACIC, LUMBAR = 0, 1, 2


@dataclass(frozen=True)
class Field:
    """The specification of one recorded patient variable."""

    name: str
    label: str
    low: float
    high: float
    definition: str
    unit: str = ""
    value_labels: Mapping[int, str] = field(default_factory=dict)
    is_categorical: bool = False  # the value is a label, and its number only an internal code
    untestable_aliases: tuple[str, ...] = ()  # spellings of "not testable", in lower case
    integer_only: bool = True

    @property
    def accepted(self) -> str:
        """The accepted range or categories, formatted for users."""
        return ", ".join(self.value_labels.values()) if self.is_categorical else f"{self.low}-{self.high}"

    @property
    def inline_label(self) -> str:
        """The label for use mid-sentence, such as 'systolic BP' or 'GCS eye'."""
        return to_lower_initial(self.label)

    def find_invalid(self, values: Array) -> Array:
        """Return the mask of the `values` that the field cannot take. NaN is valid."""
        invalid = (values < self.low) | (values > self.high) | (self.integer_only & (values % 1 > 0))
        return invalid & (values != NOT_TESTABLE) if self.untestable_aliases else invalid

    def parse_value(self, text: str) -> float:
        """Parse `text`, a plain number or label; NaN if it is empty. Raise `InputError` if it is invalid."""
        token = text.strip().lower()
        if not token:
            return math.nan
        if token in self.untestable_aliases:
            return NOT_TESTABLE
        if self.is_categorical:
            for code, label in self.value_labels.items():
                if token == label:
                    return code
        elif re.fullmatch(r"\d+[.,]?\d{0,2}|\d*\.\d+", token):
            value = float(token.replace(",", "."))
            if self.low <= value <= self.high and (value.is_integer() or not self.integer_only):
                return value
        number_kind = "a whole number in" if self.integer_only else "a number in"
        kind = "one of" if self.is_categorical else number_kind
        suffix = " or NT (not testable)" if self.untestable_aliases else ""
        raise InputError(
            f"{self.label} must be {kind} {self.accepted}{suffix}, not '{text.strip()}'.",
            code="invalid_value",
        )

    def format_value(self, value: float) -> str:
        """Return the shortest text that `parse_value` reads back as `value`."""
        if math.isnan(value):
            return ""
        if value == NOT_TESTABLE:
            return "NT"
        if self.is_categorical:
            return self.value_labels[int(value)]
        return format(value, ".0f" if self.integer_only else "g")

    def describe_value(self, value: float) -> str:
        """Return `value` with its label or unit, such as '4 - severe'."""
        if math.isnan(value):
            return "unknown"
        if value == NOT_TESTABLE:
            return "not testable"
        if self.value_labels and not self.is_categorical:
            return f"{value:g} - {self.value_labels[int(value)]}"
        return f"{self.format_value(value)} {self.unit}".strip()


def _build_choice_field(name: str, label: str, categories: str, definition: str) -> Field:
    labels = dict(enumerate(categories.split()))
    return Field(name, label, 0, len(labels) - 1, definition, value_labels=labels, is_categorical=True)


def _build_gcs_field(
    part: str, responses: str, extra_aliases: tuple[str, ...], untestable_reason: str
) -> Field:
    labels = dict(enumerate(responses.split(", "), start=1))
    definition = f"Best {part} response on arrival, before sedation. Not testable: {untestable_reason}."
    aliases = ("nt", "not testable", *extra_aliases)
    name, label = f"gcs_{part}", f"GCS {part}"
    return Field(name, label, 1, len(labels), definition, value_labels=labels, untestable_aliases=aliases)


def _build_region_field(name: str, label: str, anatomy: str) -> Field:
    grades = dict(enumerate(["none", "minor", "moderate", "serious", "severe", "critical", "maximal"]))
    definition = f"Worst Abbreviated Injury Scale (AIS) grade: {anatomy}."
    return Field(name, label, 0, 6, definition, value_labels=grades)


_REGION_FIELDS = (
    _build_region_field("head", "Head", "skull and brain"),
    _build_region_field("face", "Face", "facial bones, eyes, ears and mouth"),
    _build_region_field("neck", "Neck", "the neck, without the cervical spine"),
    _build_region_field("thorax", "Thorax", "chest wall and organs, without the spine"),
    _build_region_field("spine", "Spine", "vertebrae and cord, at any level"),
    _build_region_field("abdomen", "Abdomen", "abdominal and pelvic organs"),
    _build_region_field("upper_extremity", "Upper extremity", "shoulder girdle, arm and hand"),
    _build_region_field("lower_extremity", "Lower extremity", "bony pelvis, leg and foot"),
    _build_region_field("external", "External", "skin injuries and burns, wherever they are"),
)
SCREENING_FIELDS = (
    Field("age", "Age", 0, 120, "Age in years.", unit="years", integer_only=False),
    _build_choice_field("gender", "Gender", "female male", "Female or male. Leave anything else unknown."),
    _build_choice_field(
        "injury_type", "Injury type", "blunt penetrating burn", "The dominant mechanism of injury."
    ),
    Field("sbp", "Systolic BP", 0, 300, "First systolic pressure on arrival. 0 is a reading.", "mmHg"),
    Field("rr", "Respiratory rate", 0, 100, "First unassisted rate on arrival. 0 is a reading.", "/min"),
    _build_gcs_field("eye", "none, to pain, to speech, spontaneous", ("1c", "c"), "eyes closed by swelling"),
    _build_gcs_field("verbal", "none, sounds, words, confused, oriented", ("1t", "t", "1v"), "intubated"),
    _build_gcs_field(
        "motor", "none, extension, abnormal flexion, withdrawal, localises, obeys", (), "paralysed"
    ),
    *_REGION_FIELDS,
)

AUXILIARY_FIELDS = (
    _build_choice_field(
        "spine_level", "Spine level", "cervical thoracic lumbar", "Level of the worst spine injury."
    ),
    Field("gcs_total", "GCS total", 3, 15, "The sum of the three parts, where they were not recorded."),
    Field("iss", "ISS", 0, 75, "The registry's own Injury Severity Score, which TRISS prefers."),
    _build_region_field("iss_head_neck", "Head and neck", "head, neck and cervical spine"),
    _build_region_field("iss_chest", "Chest", "thorax and thoracic spine"),
    _build_region_field("iss_abdomen", "Abdomen and pelvic contents", "abdomen and lumbar spine"),
    _build_region_field("iss_extremities", "Extremities", "both extremities and the bony pelvis"),
    Field("niss", "NISS", 0, 75, "The registry's own New Injury Severity Score. No model uses it."),
    Field(
        "rts", "RTS", 0, 7.85, "The registry's own Revised Trauma Score, for TRISS alone.", integer_only=False
    ),
    *(
        Field(f"rts_{name}", f"RTS code of {label}", 0, 4, "For RTS, where only the code was recorded.")
        for name, label in (("gcs", "GCS"), ("sbp", "blood pressure"), ("rr", "respiration rate"))
    ),
)

FIELDS = {spec.name: spec for spec in SCREENING_FIELDS + AUXILIARY_FIELDS}
SCREENING_NAMES = tuple(spec.name for spec in SCREENING_FIELDS)
GCS_PARTS = ("gcs_eye", "gcs_verbal", "gcs_motor")
REGIONS = tuple(spec.name for spec in _REGION_FIELDS)
RTS_CODE_FIELDS = {"gcs_total": "rts_gcs", "sbp": "rts_sbp", "rr": "rts_rr"}  # ordered as RTS_WEIGHTS

# The six ISS regions and their screening inputs, most frequent first. The spine's depends on its level.
ISS_REGIONS = {
    "iss_head_neck": ("head", "neck"),
    "iss_chest": ("thorax",),
    "iss_abdomen": ("abdomen",),
    "iss_extremities": ("lower_extremity", "upper_extremity"),
    "face": ("face",),
    "external": ("external",),
}
SPINE_ISS_REGIONS = {CERVICAL: "iss_head_neck", THORACIC: "iss_chest", LUMBAR: "iss_abdomen"}

# The CDF of a grade estimated from ICD-10 codes, as `pack_grade_cdf` packs it. No file or form shows these.
GRADE_CDF_STEPS = 25
_MAX_PACKED_CDF = (GRADE_CDF_STEPS + 1) ** 5 - 1
GRADE_CDF_FIELDS = {
    name: Field(f"{name}_doubt", f"Doubt about {name}", 0, _MAX_PACKED_CDF, "The chances of its grades.")
    for name in REGIONS
}
BUILTIN_FIELDS = FIELDS | {spec.name: spec for spec in GRADE_CDF_FIELDS.values()}  # all but custom predictors
# Fields that qualify a region's grade, and are copied or cleared with it, mapped to that region.
PARENT_REGIONS = {"spine_level": "spine"} | {spec.name: region for region, spec in GRADE_CDF_FIELDS.items()}
