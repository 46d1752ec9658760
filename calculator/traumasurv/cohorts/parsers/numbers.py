"""Parsing of a normalized cell as a number: the conventions of registries, on top of `clinical.notation`."""

import math
import re

from traumasurv.clinical.normalization import match_first_rule
from traumasurv.clinical.notation import (
    SYNONYM_RULES,
    parse_decimal,
    parse_notation,
)
from traumasurv.clinical.screening import FIELDS, NOT_TESTABLE
from traumasurv.cohorts.vocabulary import (
    NO_PATTERN,
    QUANTITY_ROLES,
    REGION_ROLES,
    SCALE_BOOLEAN,
    UNINJURED,
    YES_PATTERN,
    is_missing_cell,
)

OVER_89_PATTERN = r"> ?89|(>=|≥) ?90|90 ?\+|over 89"
_CENSORED_AGE_RULES = {rf"({OVER_89_PATTERN})( ?y\w*)?": "90", r"(< ?1)( ?y\w*)?|newborn|neonate": "0"}
_LABELED_NUMBER_PATTERN = re.compile(r"(\d+) ?[-–=:.,(] ?[a-z][a-z ,/'-]{2,}\)?|[a-z][a-z ,/'-]+ ?\((\d+)\)")


def parse_role_number(role: str, text: str, scale: str = "") -> float:
    """Parse normalized `text` as a value of `role`: NaN if it is missing, and `InputError` if it is invalid.

    `scale` is the unit of bare numbers.
    """
    if text.isdecimal() and role in FIELDS and not scale and role not in REGION_ROLES:
        return FIELDS[role].parse_value(text)
    if is_missing_cell(text) or (text == UNINJURED and role in REGION_ROLES):
        return math.nan
    if role in QUANTITY_ROLES:
        return parse_decimal(text) / (24 if scale == "hours" else 1)
    if role == "age":
        censored_age = match_first_rule(_CENSORED_AGE_RULES, text)
        return float(censored_age) if censored_age else parse_notation(role, text, scale)
    if labeled := _LABELED_NUMBER_PATTERN.fullmatch(text):
        text = labeled[1] or labeled[2]
    if role in REGION_ROLES:
        return _parse_grade_cell(role, text, scale)
    if role == "gcs_total" and re.fullmatch(r"([2-9]|1[01]) ?t|nt|not testable|intubated", text):
        return NOT_TESTABLE
    return parse_notation(role, text, scale)


def split_grade_list(text: str) -> list[str]:
    """Split `text` at commas, semicolons, slashes, vertical bars and spaces."""
    return re.findall(r"[^,;/| ]+", text)


def _parse_grade_cell(role: str, text: str, scale: str) -> float:
    """Return the highest grade in `text`. AIS 9 (unknown severity) is ignored, and 'yes' counts as AIS 9."""
    if scale == SCALE_BOOLEAN:
        text = match_first_rule({f"{YES_PATTERN}|9": "9", NO_PATTERN: "0"}, text) or "neither"
    grades = split_grade_list(match_first_rule(SYNONYM_RULES[role], text) or text)
    return max((FIELDS[role].parse_value(grade) for grade in grades if grade != "9"), default=math.nan)
