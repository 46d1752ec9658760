"""Parsing of registry dates. The order of day, month and year is never guessed."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.clinical.normalization import normalize_cell
from traumasurv.cohorts.diagnostics import ParseDiagnostics, select_invalid_cells
from traumasurv.cohorts.parsers.columns import MappedColumn
from traumasurv.cohorts.vocabulary import is_missing_cell

DATE_ORDER_KEY = "date order"  # key of a column's date order in `ColumnMapping.codes`
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = DATE_ORDERS = ("day first", "month first", "year first")
_NUMERIC_DATE_PATTERN = re.compile(r"\s*(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)(?!\d)")
_TIME_SUFFIX_PATTERN = re.compile(r"[T ,]+\d\d?:\d\d.*|:\d\d:\d\d:\d\d.*")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")


def infer_date_orders(texts: Sequence[str]) -> tuple[list[str], str]:
    """Return the date orders consistent with `texts`, most likely first, and a date on which they differ.

    The list is empty if no date depends on the order. The date is "" unless there are several orders.
    """
    dates = sorted({match[0].strip() for match in map(_NUMERIC_DATE_PATTERN.match, texts) if match})
    if not dates:
        return [], ""
    parsed = {order: parse_date_texts(dates, order) for order in DATE_ORDERS}
    valid = {order: ~np.isnat(days) for order, days in parsed.items()}
    spans = {order: np.ptp(parsed[order][valid[order]]) for order in DATE_ORDERS if valid[order].any()}
    # A date that is valid in only one order is evidence for it. Evidence for both leads to a question.
    evidenced = [a for a, b in (DATE_ORDERS[:2], DATE_ORDERS[1::-1]) if (valid[a] & ~valid[b]).any()]
    orders = evidenced or [order for order in DATE_ORDERS[:2] if order in spans]
    if valid[YEAR_FIRST].all():  # rare, so accepted only if it narrows the span of the dates
        min_span = min((spans[order] for order in orders if valid[order].all()), default=None)
        if (
            min_span is None
            or spans[YEAR_FIRST] < min_span
            or (spans[YEAR_FIRST] == min_span and "-" in dates[0])
        ):
            orders = [YEAR_FIRST, *(order for order in orders if valid[order].all())]
    orders.sort(key=lambda order: (-valid[order].sum(), spans[order]))
    if len(orders) < 2:
        return orders, ""
    both = valid[orders[0]] & valid[orders[1]]
    differ = both & (parsed[orders[0]] != parsed[orders[1]])
    return (orders, dates[differ.argmax()]) if differ.any() else (orders[:1] if evidenced else [], "")


def parse_date_texts(texts: Sequence[str], order: str | None) -> Array:
    """Parse `texts` as datetime64[s] days, NaT if invalid. `order` is in `DATE_ORDERS`; None: month first."""
    dates = [_TIME_SUFFIX_PATTERN.sub("", text.strip()) for text in texts]
    codes, uniques = pd.factorize(np.array(dates, object))
    formats = pd.DataFrame([_detect_date_format(text, order) for text in uniques], columns=["text", "format"])
    parsed = np.full(len(uniques), "NaT", "datetime64[s]")
    for date_format, group in formats.groupby("format"):
        parsed[group.index] = pd.to_datetime(group["text"], format=str(date_format), errors="coerce")
    return parsed[codes]


def is_date_text(text: str) -> bool:
    """Return whether normalized `text` has the form of a date."""
    return _detect_date_format(_TIME_SUFFIX_PATTERN.sub("", text.upper()), MONTH_FIRST)[1] is not None


def read_date_column(column: MappedColumn, diagnostics: ParseDiagnostics) -> Array:
    """Return each row's date in `column`. Invalid dates reject no row, since dates are not model inputs."""
    texts = column.raw.unique_texts
    if column.codes.keys() - {DATE_ORDER_KEY}:
        texts = list(map(column.codes.get, column.raw.normalized_texts, texts, strict=True))
    days = parse_date_texts(texts, column.codes.get(DATE_ORDER_KEY))
    invalid = np.isnat(days)
    invalid[invalid] = [
        not is_missing_cell(normalize_cell(texts[index])) for index in np.flatnonzero(invalid)
    ]
    mask, cells = select_invalid_cells(texts, invalid, column.raw.text_indices)
    diagnostics.report_rows(mask, "invalid_date", column.header, cells=cells)
    return np.asarray(days[column.raw.text_indices])


def _detect_date_format(text: str, order: str | None) -> tuple[str, str | None]:
    """Return the text and format to pass to `pd.to_datetime`. The format is None if `text` is not a date."""
    if serial := re.fullmatch(r"([1-6]\d{4}|(?!8888|999)[3-9]\d{3})([.,]\d+)?", text):
        return str(_SPREADSHEET_EPOCH + np.timedelta64(int(serial[1]), "D")), "ISO8601"
    if match := _NUMERIC_DATE_PATTERN.match(text):
        year = "%Y" if len(match[4]) == 4 else "%y"
        date_format = {DAY_FIRST: f"%d %m {year}", YEAR_FIRST: "%y %m %d"}.get(order or "", f"%m %d {year}")
        return f"{match[1]} {match[3]} {text[match.start(4) :]}", date_format
    if re.fullmatch(r"(19|20)\d{6}|\d{4}[./-]\d\d?[./-]\d\d?", text):
        return text, "ISO8601"
    months = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    named_month = re.search(months, text.lower()) and len(re.findall(r"\d+", text)) == 2
    return text, "mixed" if named_month else None
