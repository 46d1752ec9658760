"""Column roles, their categories and scales, and the spellings of a missing cell."""

import re

from traumasurv.clinical.notation import UNITS_PER_YEAR
from traumasurv.clinical.screening import FIELDS, ISS_REGIONS, REGIONS

# Column role -> display label.
ROLE_LABELS = {
    "id": "Patient id",
    "outcome": "Outcome",
    "ed_outcome": "Outcome in one department",
    "death_date": "Date of death",
    "signs_of_life": "Signs of life on arrival",
    **{name: f"{f.label} (ISS region)" if name.startswith("iss_") else f.label for name, f in FIELDS.items()},
    "age_unit": "Unit of age",
    "birth_date": "Date of birth",
    "mechanism": "Mechanism or cause code",
    "gcs_qualifier": "GCS qualifier",
    "breathing": "Breathing assisted",
    "ais_codes": "AIS codes",
    "ais_severity": "AIS severity, beside its code",
    "icd_codes": "ICD-10 injury codes",
    "arrival_date": "Arrival date",
    "discharge_date": "Discharge date",
    "days": "Days to death or discharge",
    "injuries": "Number of injuries",
    "true_survival": "True survival (synthetic)",
}
PREDICTOR_ROLE_PREFIX = "predictor:"  # followed by a label, the role of a custom predictor's column
REGION_ROLES = tuple(dict.fromkeys([*REGIONS, *ISS_REGIONS]))
DATE_ROLES = ("arrival_date", "birth_date", "death_date", "discharge_date")
QUANTITY_ROLES = ("days", "injuries", "true_survival")
INJURY_CODE_ROLES = ("ais_codes", "ais_severity", "icd_codes")
OUTCOME_ROLES = ("outcome", "ed_outcome")
MULTI_COLUMN_ROLES = (*OUTCOME_ROLES, *INJURY_CODE_ROLES, "mechanism", "gcs_qualifier")

UNKNOWN = "unknown"
UNINJURED = "uninjured"  # a meaning of an empty region cell; applies only if another region is graded
EXCLUDED_OUTCOMES = ("dead on arrival", "transferred out", "still admitted")

# The categories of each categorical role. A category's index is its numeric code.
ROLE_CATEGORIES = {
    name: tuple(field.value_labels.values()) for name, field in FIELDS.items() if field.is_categorical
}
ROLE_CATEGORIES |= dict.fromkeys(OUTCOME_ROLES, ("dead", "alive", *EXCLUDED_OUTCOMES, "hospice")) | {
    "signs_of_life": ("no signs of life", "signs of life"),
    "age_unit": tuple(UNITS_PER_YEAR),
    "mechanism": ROLE_CATEGORIES["injury_type"],
    "gcs_qualifier": ("valid", "intubated", "eyes closed", "intubated and eyes closed", "paralysed"),
    "breathing": ("unassisted", "assisted"),
}

# The scales (units or codings) of numeric columns. A mapping stores a column's scale under SCALE_KEY.
SCALE_KEY = "values are"
SCALE_RTS_CODES, SCALE_BOOLEAN, SCALE_OTHER = "rts codes", "yes or no", "something else"
ROLE_SCALES = {
    role: (*scales, SCALE_OTHER)
    for role, scales in {
        "age": tuple(UNITS_PER_YEAR),
        "sbp": ("mmhg", "kpa", "cmhg", SCALE_RTS_CODES),
        "rr": ("breaths a minute", SCALE_RTS_CODES),
        "gcs_total": ("gcs points", SCALE_RTS_CODES),
        "iss": ("iss points",),
        "rts": ("weighted rts",),
        "days": ("days", "hours"),
        **dict.fromkeys(REGION_ROLES, ("ais grades", SCALE_BOOLEAN)),
    }.items()
}

YES_PATTERN, NO_PATTERN = r"1|y|yes|true|t|x|checked", r"0|n|no|false|f|unchecked"
_MISSING_CELL_PATTERN = re.compile(
    r"[*<(\[ ]*("
    r"|[-–—]+|[.?]+|n[./]?a|nan|nat|null|blank|bl|unk|ukn|unkn(own)?|missing|n/?[kdr]|uto"
    r"|no (data|information)"
    r"|(not|un) ?(known|recorded|documented|done|available|applicable|assessed|measured|stated|valued)"
    r"(/not \w+)?|unable to (obtain|assess)|.*\bbiu ?[12]|#[\w/]+[!?]|#n/a|#{3,}"
    r")[*>)\] ]*"
)


def is_missing_cell(text: str) -> bool:
    """Return whether normalized `text` is empty, a registry's or vendor's null, or a spreadsheet error."""
    return _MISSING_CELL_PATTERN.fullmatch(text) is not None
