"""Parsing of AIS and ICD-10 injury codes.

The digits of an Abbreviated Injury Scale code give its region and grade, so the AIS dictionary is not needed.
An ICD-10 diagnosis, WHO or CM, is looked up in a table of regions and grade probabilities.
"""

import csv
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from traumasurv.clinical.screening import CERVICAL, FIELDS, ISS_REGIONS, LUMBAR, SPINE_ISS_REGIONS, THORACIC

UNGRADED_NOTE = "An injury of unknown severity (such as AIS 9) was left out of the grades and of ISS."

# By the first digit. Abdomen comes before spine here, unlike in REGIONS.
_AIS_CHAPTERS = ("head", "face", "neck", "thorax", "abdomen", "spine", "upper_extremity", "lower_extremity")
_REGION_BY_CHAPTER = dict(zip("123456789", (*_AIS_CHAPTERS, "external"), strict=True))
# Asphyxia and drowning. The rest of chapter 0 is external.
_OTHER_TRAUMA_REGIONS = {"02": "head", "06": "thorax"}
_AIS_SPINE_LEVELS = {"02": CERVICAL, "04": THORACIC, "06": LUMBAR}
_ISS_REGION_BY_INPUT = {name: region for region, names in ISS_REGIONS.items() for name in names}
_SKIN_INJURY_PATTERN = re.compile(r".(9|10)")  # in NASS-CDS and in standard AIS
# Penetrating injuries that involve no underlying structure count as external in ISS, at any grade. AAAM
# excepts the head (chapter 1) and 216008 (the whole face). AIS 98's 416008 involves the pleural cavity.
_EXTERNAL_PENETRATING_PATTERN = re.compile(r"(?![24]16008)[^1]160")
# A spreadsheet drops chapter 0's leading zero. Localisers may follow the severity.
_AIS_CODE_PATTERN = re.compile(
    r"((?P<digits>[1-9]\d{5}|0?[12468][02]0\d\d)[.,]|(?P<undotted>[1-9]\d{5}|0[12468][02]0\d\d)(?=\d$))"
    r"(?P<severity>[1-79])(0*|(\.\d{2,4})+)",
    re.ASCII,
)


ICD_TABLE_PATH = Path(__file__).with_name("icd_grades.csv")
SPINE_LEVEL_CODES = {label: level for level, label in FIELDS["spine_level"].value_labels.items()}
BURN_SITE_PATTERN, BURN_EXTENT_PATTERN = re.compile(r"T2[0-59]|T30"), re.compile(r"T3[12]\d")
BURN_EXTENT_CODES = tuple(f"T31{tenths}" for tenths in range(10))  # tenths of the body surface

_ICD_CODE_PATTERN = re.compile(r"([A-Z]\d[\dA-Z])[.,]?([\dA-Z]{0,4})[-+*!†.]?", re.ASCII)
_ICD_INJURY_PATTERN = re.compile(r"S\d|T0|T1[0-4]|T2[0-79]|T3[0-5]|T68|T71|T75[014]")
_SUBSEQUENT_CARE_PATTERN = re.compile(r".{6}[D-S]")  # CM's seventh character, after the initial encounter


class AisInjury(NamedTuple):
    region: str  # one of REGIONS
    grade: int | None  # None where the severity is unknown: 9, or 7 in NASS-CDS
    spine_level: int | None
    iss_region: str | None  # None for a spine injury at no stated level


def parse_ais_code(code: str) -> AisInjury | None:
    """Return the injury that an AIS `code` such as 140602.3 denotes, or None if it is invalid."""
    match = _AIS_CODE_PATTERN.fullmatch(code.strip())
    if not match:
        return None
    digits, severity = (match["digits"] or match["undotted"]).zfill(6), int(match["severity"])
    grade = severity if severity <= 6 else None
    region = _REGION_BY_CHAPTER.get(digits[0]) or _OTHER_TRAUMA_REGIONS.get(digits[:2], "external")
    if region == "spine":
        level = _AIS_SPINE_LEVELS.get(digits[2:4])
        return AisInjury(region, grade, level, None if level is None else SPINE_ISS_REGIONS[level])
    is_external = _SKIN_INJURY_PATTERN.match(digits) or _EXTERNAL_PENETRATING_PATTERN.match(digits)
    return AisInjury(region, grade, None, "external" if is_external else _ISS_REGION_BY_INPUT[region])


class IcdDiagnosis(NamedTuple):
    region: str  # one of REGIONS
    spine_level: int | None
    grade_probabilities: tuple[float, ...]  # of grades 1 to 6


IcdTable = Mapping[str, IcdDiagnosis]  # by stem: the first three, four or six characters of a code


def parse_icd_code(text: str) -> str | None:
    """Return `text` as an ICD-10 code of any chapter, in upper case and without its dot; None if invalid."""
    match = _ICD_CODE_PATTERN.fullmatch(text.strip().upper())
    return match[1] + match[2] if match else None


def is_icd_injury(text: str) -> bool:
    """Return whether `text` is the ICD-10 code of an acute injury, even one that has no region."""
    code = parse_icd_code(text)
    return bool(code and not _SUBSEQUENT_CARE_PATTERN.match(code) and _ICD_INJURY_PATTERN.match(code))


def list_icd_stems(code: str) -> list[str]:
    """Return the prefixes of `code` to look up, longest first.

    Five characters are not a stem, because the fifth differs between countries. After its fourth character,
    a brain injury's code records whether the patient woke or died. That leaks the outcome, so it is ignored.
    """
    lengths = (4, 3) if code.startswith("S06") else (6, 4, 3)
    return [code[:length] for length in lengths if length <= len(code)]


def find_diagnosis(code: str, table: IcdTable | None = None) -> IcdDiagnosis | None:
    """Return the entry for the longest stem of `code` in `table` (by default the shipped one), or None."""
    table = load_icd_table() if table is None else table
    return next((table[stem] for stem in list_icd_stems(code) if stem in table), None)


@cache
def load_icd_table() -> IcdTable:
    return parse_icd_table(ICD_TABLE_PATH.read_text(encoding="utf-8").splitlines())


def parse_icd_table(lines: Iterable[str]) -> IcdTable:
    """Parse CSV `lines`: a region or spine level, the percentage of each grade, and the stems with those."""
    table: dict[str, IcdDiagnosis] = {}
    _, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    for site, *percentages, stems in rows:
        probabilities = tuple(int(percentage) / 100 for percentage in percentages)
        region = "spine" if site in SPINE_LEVEL_CODES else site
        table |= dict.fromkeys(
            stems.split(), IcdDiagnosis(region, SPINE_LEVEL_CODES.get(site), probabilities)
        )
    return table
