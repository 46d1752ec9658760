"""Classification of source columns, used to withhold values that could identify a patient."""

import re
from enum import Enum

import numpy as np
import pandas as pd

from traumasurv.clinical.normalization import normalize_cell, split_header_words
from traumasurv.cohorts.io.text_columns import parse_numeric_texts
from traumasurv.cohorts.vocabulary import is_missing_cell


class ColumnKind(Enum):
    ID = "id"
    NAME = "name"
    DATE = "date"  # or a time
    TEXT = "free text"
    NUMBER = "number"
    CATEGORY = "category"

    @property
    def is_identifying(self) -> bool:
        return self not in (ColumnKind.NUMBER, ColumnKind.CATEGORY)


_KIND_SAMPLE_ROWS = 2000
_PROVIDER_TERMS = (
    "surgeon|consultant|attending|doctor|physician|provider|team|unit|ward|site|cent(re|er)|facility|service"
    "|nurse|resident|registrar|an(a?esthetist|esthesiologist)|operator|leader|crew|firm|agency|by$"
)
# These headers name care providers, which group patients without identifying them.
_PROVIDER_HEADER_PATTERN = rf"\b({_PROVIDER_TERMS})\b|^hospital( id| name| code)?$"
_KIND_HEADER_PATTERNS = {
    ColumnKind.NAME: r"(sur|fore|first|last|full|given|family|patient|pt|\b)name\b|\binitials\b|next of kin",
    ColumnKind.DATE: r"\b[dy] ?o ?[bd]\b|birth ?da(te|y)|\bborn\b|(year|date) ?of ?birth"
    r"|birth ?year|\bdate\b",
    ColumnKind.ID: r"\b(id|pid|uid|uhid|mrn|ssn|nhs|key|identifier|passport|zip|address|e ?mail)\b"
    r"|phone|post ?code|(patient|case|record|study)id|(?<=.)(#|\b(no|nr|number))$",
}
_DATE_CELL_PATTERN = (
    r"(\d{1,4}[./-]\d\d?[./-]\d|\d\d?:\d\d|\d\d?[ -][a-z]{3,9}[ ,-]+\d\d|[a-z]{3,9} \d\d?, \d{4}).*"
)


def is_provider_header(header: str) -> bool:
    """Return whether `header` names a column of care providers, such as teams, wards or surgeons."""
    return bool(re.search(_PROVIDER_HEADER_PATTERN, split_header_words(header)))


def infer_column_kind(column: pd.Series[str]) -> ColumnKind:
    """Classify `column` by its header and a sample of its values. Ambiguous cases count as identifying."""
    header = split_header_words(str(column.name))
    sample = column.iloc[:: len(column) // _KIND_SAMPLE_ROWS + 1].dropna().astype(str)
    texts = [text for text in map(normalize_cell, sample) if not is_missing_cell(text)]
    unique_texts = list(set(texts))
    if not is_provider_header(header):
        for kind, pattern in _KIND_HEADER_PATTERNS.items():
            if re.search(pattern, header):
                return kind

    def matches_majority(pattern: str) -> bool:
        return sum(bool(re.fullmatch(pattern, text)) for text in unique_texts) > len(unique_texts) / 2

    if matches_majority(_DATE_CELL_PATTERN):
        return ColumnKind.DATE
    is_diverse = len(unique_texts) > np.clip(len(texts) / 2, 10, 150)
    is_numeric = np.isfinite(parse_numeric_texts([text.replace(",", ".") for text in texts]))
    if is_numeric.sum() > 0.9 * len(texts):
        is_serial = len(unique_texts) == len(texts) >= 50 and matches_majority(r"\d+")
        is_rounded = len(unique_texts) < 0.8 * len(texts) and matches_majority(r"\d+000")  # e.g. platelets
        is_code = (matches_majority(r"\d{6,}") and not is_rounded) or (
            is_diverse and matches_majority(r"0\d+")
        )
        return ColumnKind.ID if is_serial or is_code else ColumnKind.NUMBER
    if is_diverse:
        return ColumnKind.ID if matches_majority(r"\S*\d\S*") else ColumnKind.TEXT
    return ColumnKind.TEXT if matches_majority(r".{60,}") else ColumnKind.CATEGORY
