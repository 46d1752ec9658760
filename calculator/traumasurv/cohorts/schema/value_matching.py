"""Measures of how well a sample of a column's values fits a role."""

import re
from collections.abc import Callable, Collection

from traumasurv.clinical import injury_codes
from traumasurv.clinical.grading import extract_ais_codes, extract_icd_codes
from traumasurv.clinical.injury_codes import parse_ais_code
from traumasurv.cohorts.parsers.categories import parse_column_categories
from traumasurv.cohorts.parsers.columns import RawColumn, parse_cell_value
from traumasurv.cohorts.parsers.dates import is_date_text
from traumasurv.cohorts.schema.header_matching import tokenize_header
from traumasurv.cohorts.vocabulary import DATE_ROLES, ROLE_CATEGORIES, UNKNOWN
from traumasurv.errors import InputError

BARE_NUMBER_PATTERN = re.compile(r"-?\d*[.,]?\d+")
SENTINEL_PATTERN = re.compile(r"-[12]|-9[0-8]|-?(9+[6-9]|77+|88+)|-[789]|0")  # registries' missing codes
# Value formats that are unique to a role, and so justify a question regardless of the header.
_ROLE_SIGNATURE_PATTERNS = {
    "gcs_total": re.compile(r"e ?\w\w? ?v ?\w\w? ?m ?\w\w?\Z"),
    "sbp": re.compile(r"\d{2,3} ?/ ?\d{2,3}\Z"),
    "ais_codes": re.compile(r"\d{6}\.[1-69]\b"),
}
_ROLE_VALUE_PREDICATES: dict[str, Callable[[str], object]] = {
    "id": bool,
    "ais_codes": lambda text: any(
        parse_ais_code(x) or re.fullmatch(r"\d{6}", x) for x in extract_ais_codes(text)
    ),
    "ais_severity": re.compile(r"\d([ ,;|/]+\d)*").fullmatch,
    "icd_codes": lambda text: any(map(injury_codes.parse_icd_code, extract_icd_codes(text))),
    **dict.fromkeys(DATE_ROLES, is_date_text),
}


def compute_match_fraction(column: RawColumn, predicate: Callable[[str], object]) -> float:
    """Return the fraction of the sampled non-missing cells of `column` that satisfy `predicate`."""
    counts = column.sample_counts
    return sum(count for text, count in counts.items() if predicate(text)) / (counts.total() or 1)


def infer_column_categories(column: RawColumn, role: str, texts: Collection[str]) -> dict[str, str]:
    """Map the normalized `texts` of `column` to categories of `role`, preferring the header's legend."""
    header = tokenize_header(column.header)
    labels = parse_column_categories(role, header.concepts, header.legend.values())
    unlisted = (text for text in column.iter_with_progress(texts) if text not in header.legend)
    categories = parse_column_categories(role, header.concepts, unlisted)
    return categories | {code: labels[label] for code, label in header.legend.items() if label in labels}


def compute_role_fit(column: RawColumn, role: str) -> float:
    """Return the fraction of the sampled cells of `column` that are valid for `role`, ignoring sentinels."""
    if role in ROLE_CATEGORIES:
        return compute_match_fraction(column, infer_column_categories(column, role, column.sample_counts).get)
    if role in _ROLE_VALUE_PREDICATES:
        return compute_match_fraction(column, _ROLE_VALUE_PREDICATES[role])
    sentinel_fraction = compute_match_fraction(
        column, lambda text: SENTINEL_PATTERN.fullmatch(text) and not is_parsable_cell(role, text)
    )
    if sentinel_fraction >= 1:
        return 1
    return compute_match_fraction(column, lambda text: is_parsable_cell(role, text)) / (1 - sentinel_fraction)


def has_role_signature(column: RawColumn, role: str) -> bool:
    """Return whether the values of `column` indicate `role`, regardless of its header."""
    if pattern := _ROLE_SIGNATURE_PATTERNS.get(role):
        return compute_match_fraction(column, pattern.match) >= 0.8 and compute_role_fit(column, role) >= 0.8
    if role in DATE_ROLES:
        is_number = BARE_NUMBER_PATTERN.fullmatch
        return compute_match_fraction(column, lambda text: is_date_text(text) and not is_number(text)) >= 0.8
    letterless_fraction = compute_match_fraction(column, re.compile(r"[^a-z]*").fullmatch)
    if letterless_fraction > 0.2 or compute_role_fit(column, role) < 0.8:
        return False
    if role == "icd_codes":
        return has_icd_injury_codes(column)
    categories = set(infer_column_categories(column, role, column.sample_counts).values()) - {UNKNOWN}
    min_categories = 2 if role == "gender" else 1
    return "dead" in categories if "dead" in ROLE_CATEGORIES[role] else len(categories) >= min_categories


def has_icd_injury_codes(column: RawColumn) -> bool:
    """Return whether any sampled ICD-10 code of `column` is an injury, rather than a cause or a disease."""
    return any(
        injury_codes.is_icd_injury(code) for text in column.sample_counts for code in extract_icd_codes(text)
    )


def get_sampled_numbers(column: RawColumn) -> list[float]:
    """Return the unique plain numbers in the sample of `column`, without missing-value sentinels."""
    return [
        float(text.replace(",", "."))
        for text in column.sample_counts
        if BARE_NUMBER_PATTERN.fullmatch(text) and not SENTINEL_PATTERN.fullmatch(text)
    ]


def is_parsable_cell(role: str, text: str) -> bool:
    """Return whether decoded `text` is a valid or missing value for `role`."""
    try:
        parse_cell_value(role, text)
    except InputError:
        return False
    return True
