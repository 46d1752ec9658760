"""Clinical notations, such as 'M', '120/80' and 'E4V5M6', in a typed value or a file's cell.

These parsers take normalized text and raise `InputError` if it is invalid. Conventions that discard
information, such as a registry's missing codes, apply to files only: see `cohorts.parsers.numbers`.
"""

import math
import re

from traumasurv.clinical.normalization import PatternRules, match_first_rule
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, ISS_REGIONS, NOT_TESTABLE, REGIONS
from traumasurv.errors import InputError

UNITS_PER_YEAR = {"years": 1, "months": 12, "weeks": 52.18, "days": 365.25, "hours": 8766, "minutes": 525_960}
AGE_UNIT_RULES = {
    "y|yo|y/o|yrs?|years?": "years",
    "m|mos?|mths?|months?": "months",
    "w|wks?|weeks?": "weeks",
    "d|days?": "days",
    "h|hrs?|hours?": "hours",
    "mins?|minutes?": "minutes",
}
_MMHG_PER_UNIT = {"kpa": 7.50062, "cmhg": 10}
_AFFIX_PATTERNS = {
    "sbp": r"( ?/ ?(\d+|p|palp))?( ?mm ?hg)?$",
    "rr": r" ?(/ ?min|bpm)$",
    "gcs_eye": "^e(?=.{1,2}$)",
    "gcs_verbal": "^v(?=.{1,2}$)",
    "gcs_motor": "^m(?=.{1,2}$)",
    "gcs_total": "^gcs[ =:]*| ?/ ?15$",
}
_GCS_RESPONSE_RULES = {
    "gcs_eye": {"spontaneous(ly)?": "4", "to (speech|voice|sound|command)": "3", "to (pain|pressure)": "2"},
    "gcs_verbal": {
        "orient(at)?ed": "5",
        "confused": "4",
        "(inappropriate )?words|inappropriate": "3",
        "(incomprehensible )?sounds|incomprehensible": "2",
        "intubated|ett?": "nt",
    },
    "gcs_motor": {
        "obeys( commands?)?": "6",
        "locali[sz](es|ing)( to)?( pain)?": "5",
        "withdraw(s|al)( (from|to) pain)?|normal flexion": "4",
        "abnormal flexion|flexion to pain": "3",
        "extension( to pain)?": "2",
        "paraly[sz]ed": "nt",
    },
}
_GCS_NO_RESPONSE_RULES = {"none|nil|no( \\w+)? response": "1", "untestable|not assessable": "nt"}
_GRADE_RULES = {label: str(grade) for grade, label in FIELDS["head"].value_labels.items()} | {
    "no injury": "0"
}
# Field name -> the rules that map a synonym to text that `Field.parse_value` accepts.
SYNONYM_RULES: dict[str, PatternRules] = {
    "gender": {"f|female|woman|girl": "female", "m|male|man|boy": "male"},
    "spine_level": {"c|c[1-7]|cervical": "cervical", r"t\d*|thoracic": "thoracic", r"l\d?|lumbar": "lumbar"},
    **{part: rules | _GCS_NO_RESPONSE_RULES for part, rules in _GCS_RESPONSE_RULES.items()},
    **dict.fromkeys([*REGIONS, *ISS_REGIONS], _GRADE_RULES),
}
_GCS_PART_PATTERN = r"([evm])[ =:-]?(\d[tc]?|n?t|ett?|c)[ ,/+]*"
_GCS_EVM_PATTERN = rf"(?:\d+t? ?[(=]? ?)?{_GCS_PART_PATTERN * 3}\)?(?: ?[=(] ?\d+t?\)?)?"
_DECIMAL_PATTERN = r"\d+(?:[.,]\d+)?"
_AGE_DENOMINATOR_UNITS = {"12": "months", "52": "weeks", "7": "days", "365": "days"}  # 6/12 is six months


def parse_notation(name: str, text: str, unit: str = "") -> float:
    """Parse `text` as a value of the field `name`. `unit` applies to an age or pressure that has none."""
    if name == "age":
        return _parse_age(text, unit or "years")
    if name == "gcs_total" and (parts := parse_gcs_parts(text)):
        return NOT_TESTABLE if NOT_TESTABLE in parts else sum(parts)
    text = match_first_rule(SYNONYM_RULES.get(name, {}), text) or text
    if name == "sbp" and (pair := re.match(r"(\d+) ?/ ?(\d+)", text)) and int(pair[1]) < int(pair[2]):
        raise InputError(text)  # systolic below diastolic: swapped or mistyped
    if unit in _MMHG_PER_UNIT:
        text = str(round(parse_decimal(text.partition("/")[0].strip()) * _MMHG_PER_UNIT[unit]))
    text = re.sub(_AFFIX_PATTERNS.get(name, "$"), "", text) or text
    return FIELDS[name].parse_value(text.replace(",", ".") if name == "rts" else text)


def parse_gcs_parts(text: str) -> list[float]:
    """Return [eye, verbal, motor] from `text` such as 'e4v5m6' or 'e4m6v5', otherwise []."""
    match = re.fullmatch(_GCS_EVM_PATTERN, text)
    parts = dict(zip(match.groups()[::2], match.groups()[1::2], strict=True)) if match else {}
    if len(parts) < len(GCS_PARTS):
        return []
    return [parse_notation(name, parts[letter]) for name, letter in zip(GCS_PARTS, "evm", strict=True)]


def is_ambiguous_notation(name: str, text: str) -> bool:
    """Return whether `text` has a second reading as the field `name`, which `parse_notation` ignores."""
    if name == "age":
        return bool(re.fullmatch(rf"{_DECIMAL_PATTERN} ?[mw]", text))  # months or male; weeks or woman
    if name == "gcs_total" and parse_gcs_parts(text):
        stated_totals = re.findall(r"\d+", re.sub(_GCS_PART_PATTERN, " ", text))
        return any(int(total) != parse_notation(name, text) for total in stated_totals)
    return False


def parse_decimal(text: str) -> float:
    """Parse `text` as a decimal. A comma before three digits could separate thousands, so it is rejected."""
    if len(text) > 30 or not re.fullmatch(r"\d*\.?\d+|0,\d+|\d+,(\d\d?|\d{4,})", text):
        raise InputError(text)
    return float(text.replace(",", "."))


def _parse_age(text: str, unit: str) -> float:
    if (fraction := text.partition("/"))[2] in _AGE_DENOMINATOR_UNITS:
        text, unit = fraction[0], _AGE_DENOMINATOR_UNITS[fraction[2]]
    if re.fullmatch(rf"({_DECIMAL_PATTERN} ?[a-z/]+[ ,]*)+(old)?", text):
        amounts = [
            (n, match_first_rule(AGE_UNIT_RULES, name))
            for n, name in re.findall(rf"({_DECIMAL_PATTERN}) ?([a-z/]+)", text)
        ]
    else:
        amounts = [(text, unit)]
    years = sum(parse_decimal(number) / UNITS_PER_YEAR.get(name or "", math.nan) for number, name in amounts)
    if not years <= FIELDS["age"].high:
        raise InputError(text)
    return years if amounts[-1][1] == "years" else round(years, 2)
