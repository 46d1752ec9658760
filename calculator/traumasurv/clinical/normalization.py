"""Normalization of cell and header text, and matching of normalized text against rules."""

import re
import unicodedata
from collections.abc import Mapping

PatternRules = Mapping[str, str]  # regex for a whole normalized cell -> meaning; the first match applies

SCIENTIFIC_PATTERN = r"\d(?:[.,]\d+)?e[-+]\d\d?"  # a long number as abbreviated by a spreadsheet


def normalize_cell(cell: str) -> str:
    """Return `cell` with canonical case, whitespace and number format, and without a trailing period."""
    if cell.isascii() and cell.isalnum():
        return cell.lower()
    text = " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").casefold().split())
    text = text.strip("\u200b\ufeff")
    if re.fullmatch(rf"{SCIENTIFIC_PATTERN}|[.,]0+", text):
        return f"{float(text.replace(',', '.')):.15g}"
    return re.sub(r"^'?(-?\d+)([.,]00?|\.0+)?$|(?<=[a-z])\.$", r"\1", text)


def match_first_rule(rules: PatternRules, text: str) -> str | None:
    """Return the meaning of the first of `rules` that matches all of `text`, or None."""
    return next((meaning for pattern, meaning in rules.items() if re.fullmatch(pattern, text)), None)


def split_header_words(header: str) -> str:
    """Split `header` into lowercase words: 'HospitalLOS' becomes 'hospital los'."""
    return re.sub(r"[\s_.]+", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", header)).strip().lower()


def to_header_key(header: str) -> str:
    """Return `header` case-folded and without punctuation or spaces: 'Heart rate' gives 'heartrate'.

    Stored models find their custom columns by this key. It keeps bracketed text, because 'Lactate (mg/dL)'
    must not match 'Lactate (mmol/L)'.
    """
    return re.sub(r"[\W_]+", "", header.casefold())


def normalize_header(header: str) -> str:
    """Return the key of `header` without its bracketed text: 'Age (years)' gives 'age'."""
    return to_header_key(re.sub(r"\(.*?\)|\[.*?\]", "", normalize_cell(header)))
