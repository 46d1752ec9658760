"""Checks of mapped columns: unrecognized codes, implausible scales, date orders and conflicting outcomes.

Each check yields a `MappingQuestion` for an ambiguity, or a `ColumnMapping` for one that it can resolve.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from difflib import get_close_matches

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.screening import FIELDS, RTS_CODE_FIELDS
from traumasurv.cohorts.mapping import ColumnMapping, MappingQuestion
from traumasurv.cohorts.parsers.categories import ASSAULT_PATTERN, WARD_PATTERN
from traumasurv.cohorts.parsers.columns import MappedColumn, MappedColumns
from traumasurv.cohorts.parsers.dates import DATE_ORDER_KEY, DATE_ORDERS, infer_date_orders
from traumasurv.cohorts.parsers.outcomes import DEATH_DATE_CONFLICT_KEY, has_death_date
from traumasurv.cohorts.schema.header_matching import tokenize_header
from traumasurv.cohorts.schema.role_assignment import is_optional_role
from traumasurv.cohorts.schema.value_matching import (
    BARE_NUMBER_PATTERN,
    SENTINEL_PATTERN,
    compute_match_fraction,
)
from traumasurv.cohorts.vocabulary import (
    DATE_ROLES,
    NO_PATTERN,
    OUTCOME_ROLES,
    REGION_ROLES,
    ROLE_CATEGORIES,
    ROLE_LABELS,
    ROLE_SCALES,
    SCALE_BOOLEAN,
    SCALE_KEY,
    SCALE_OTHER,
    SCALE_RTS_CODES,
    UNINJURED,
    UNKNOWN,
    YES_PATTERN,
    is_missing_cell,
)

MAX_QUESTION_VALUES = 30  # per column
NUMBER_CHOICE = "a number"  # the choice that stands for any numeric meaning of a code
# For these roles, rare unrecognized values raise no question.
_RARE_VALUE_TOLERANT_ROLES = ("gender", "injury_type", "mechanism", "spine_level")
# Role -> sentinel that is also a valid value -> (neighboring values, excess count allowed by chance).
_SENTINEL_SPIKE_RULES = {
    "age": {"0": (range(1, 15), 2), "99": (range(94, 99), 2)},
    "rr": {"77": (range(70, 77), 2), "88": (range(80, 88), 2), "99": (range(94, 99), 0)},
}
_EMPTY_MARKER_PATTERN = re.compile(r"|[-–—]+|\.")
_NULL_MARKER_PATTERN = re.compile(r"n[./]?a|nan|null|<na>")  # an exported empty cell, or a typed "unknown"
# Role -> ceiling -> minimum sample size at which 90% of the values at or below the ceiling is implausible.
_LOW_VALUE_THRESHOLDS = {
    "age": {10: 5, 20: 60},
    "sbp": {19: 1, 29: 2},
    "rr": {5: 3},
    "gcs_total": {2: 1, 5: 8},
    "iss": {1: 5, 6: 20},
}
_MAX_MINOR_ONLY_INJURIES = 4  # plausible count of AIS 1 grades in a file without a higher grade
_MAX_MINOR_ONLY_PATIENTS = 20  # largest cohort that plausibly has only superficial injuries
_SUPERFICIAL_REGIONS = ("face", "external", "upper_extremity", "lower_extremity", "iss_extremities")
_MAX_YOUNG_CHILD_YEARS = 5
_PEDIATRIC_MEDIAN_RANGES = {"sbp": (60, 115), "rr": (22, 60)}  # typical of young children, rare in adults
_MAX_MEDIAN_RR = 60  # a higher median suggests a heart rate


def check_unknown_categories(columns: MappedColumns) -> Iterator[MappingQuestion]:
    """Yield a question for each categorical column among `columns` that has unrecognized values."""
    for column in columns.filter_roles(*ROLE_CATEGORIES):
        invalid = column.count_invalid_values()
        if column.role == "mechanism" and columns.find_role("injury_type"):
            continue
        if column.role in _RARE_VALUE_TOLERANT_ROLES:
            present_count = invalid.total() + column.raw.text_counts[~np.isnan(column.parsed[0])].sum()
            common = {
                x: n
                for x, n in invalid.items()
                if n >= max(3, present_count / 100) or ASSAULT_PATTERN.search(x)
            }
            is_coded = len(invalid) <= MAX_QUESTION_VALUES and (common or invalid.total() > present_count / 2)
            invalid = invalid if is_coded else Counter(common)
        if values := tuple(sorted(value for value, _ in invalid.most_common(MAX_QUESTION_VALUES))):
            suggested = {
                value: meaning for value in values if (meaning := _suggest_category(column, value, invalid))
            }
            choices = (*ROLE_CATEGORIES[column.role], UNKNOWN)
            yield MappingQuestion("unknown_categories", (column.header,), values, choices, suggested)


def _suggest_category(column: MappedColumn, value: str, invalid: Counter[str]) -> str | None:
    """Suggest a meaning for `value`, treating it as a misspelling or an initial of a category.

    Of two numeric codes, the clearly more frequent one is taken to be alive, or male.
    """
    role, pair = column.role, {"outcome": ("alive", "dead"), "gender": ("male", "female")}.get(column.role)
    is_binary = len(invalid) == 2 and invalid.total() >= max(30, 0.8 * column.raw.value_counts.total())
    if pair and is_binary and value.isdigit() and max(invalid.values()) >= 0.65 * invalid.total():
        majority, minority = pair
        return minority if invalid[value] < invalid.total() / 2 else majority
    if not re.search("[a-z]", value):
        return None
    meanings = {meaning: meaning for meaning in ROLE_CATEGORIES[role]} | dict(column.codes)
    if matches := get_close_matches(value, meanings, 1, 0.75):
        return meanings[matches[0]]
    if role in ("injury_type", "mechanism") and ASSAULT_PATTERN.search(value):
        return "blunt"
    if role in OUTCOME_ROLES and re.fullmatch(WARD_PATTERN, value):
        return UNKNOWN
    return next((meaning for meaning in ROLE_CATEGORIES[role][:2] if meaning[0] == value), None)


def check_sentinel_codes(columns: MappedColumns) -> Iterator[MappingQuestion]:
    """Yield one question per suspected missing-value code, covering all numeric `columns` that have it."""
    headers_by_code, roles = defaultdict(list), {column.role for column in columns}
    for column in columns.filter_roles(*FIELDS.keys() - ROLE_CATEGORIES.keys()):
        if column.role in ("niss", "rts") and is_optional_role(column.role, roles):
            continue
        one_percent = column.raw.value_counts.total() / 100
        for value, count in column.count_invalid_values().most_common(MAX_QUESTION_VALUES):
            is_sentinel = SENTINEL_PATTERN.fullmatch(value) and count >= min(3, one_percent)
            if is_sentinel or count >= max(3, one_percent):
                meaning = ">89" if (column.role, value) == ("age", "-99") else UNKNOWN
                headers_by_code[value, meaning].append(column.header)
        for value in _find_suspected_sentinels(column, columns):
            headers_by_code[value, UNKNOWN].append(column.header)
    for (value, meaning), headers in headers_by_code.items():
        yield MappingQuestion(
            "sentinel_code", tuple(headers), (value,), (UNKNOWN, NUMBER_CHOICE), {value: meaning}
        )


def _find_suspected_sentinels(column: MappedColumn, columns: MappedColumns) -> Iterator[str]:
    """Yield valid values that may be sentinels: a frequency spike, or a vital sign of 0 in alert patients."""
    counts = column.raw.value_counts
    for value, (neighbors, tolerance) in _SENTINEL_SPIKE_RULES.get(column.role, {}).items():
        is_spike = counts[value] > 2 * sum(counts[str(neighbor)] for neighbor in neighbors) + tolerance
        if is_spike and value not in column.codes and (value != "0" or counts[value] < counts.total() / 2):
            yield value
    if column.role in ("sbp", "rr") and "0" not in column.codes and counts["0"] >= 3:
        is_zero = column.values == 0
        for role, min_alert_score in (("gcs_total", 13), ("gcs_motor", 6)):
            if (gcs := columns.find_role(role)) and np.mean(gcs.values[is_zero] >= min_alert_score) > 0.5:
                yield "0"
                return


def check_empty_regions(columns: MappedColumns) -> Iterator[MappingQuestion | ColumnMapping]:
    """Resolve or ask whether empty cells in the region `columns` mean uninjured, by how often 0 is used."""
    regions = columns.filter_roles(*REGION_ROLES)
    markers = {value for column in regions for value in column.decoded_texts if is_missing_cell(value)}
    empties, nulls = (
        [value for value in sorted(markers) if pattern.fullmatch(value)]
        for pattern in (_EMPTY_MARKER_PATTERN, _NULL_MARKER_PATTERN)
    )
    if not (empties or nulls):
        return
    graded = np.any(
        [c.map_rows(lambda value: not is_missing_cell(value) and value != "0") for c in regions], 0
    )
    zero_count, empty_count, null_count = (
        sum(int((column.match_rows(*values) & graded).sum()) for column in regions)
        for values in (["0"], empties, nulls)
    )
    values, marker_count = (nulls, null_count) if null_count > empty_count else (empties, empty_count)
    if marker_count > 2 * zero_count:
        headers = tuple(column.header for column in regions if set(values) & set(column.decoded_texts))
        suggestions = dict.fromkeys(values, UNINJURED)
        question = MappingQuestion("empty_regions", headers, tuple(values), (UNINJURED, UNKNOWN), suggestions)
        yield question.to_mapping() if values is empties and marker_count > 4 * zero_count else question


def check_date_order(columns: MappedColumns) -> Iterator[MappingQuestion | ColumnMapping]:
    """Resolve each ambiguous date order in `columns` from the header or the other dates, or ask about it.

    Ambiguous columns are unmapped instead if none of them is required.
    """
    date_columns = columns.filter_roles(*DATE_ROLES)
    inferred = {
        column: ([column.codes[DATE_ORDER_KEY]], "")
        if DATE_ORDER_KEY in column.codes
        else infer_date_orders(column.raw.unique_texts)
        for column in date_columns
    }
    known_orders = {orders[0] for orders, _ in inferred.values() if len(orders) == 1}
    ambiguous = []
    order_by_part = dict(zip(("dd", "mm", "yy"), DATE_ORDERS, strict=True))
    for column, (orders, _) in inferred.items():
        header_order = order_by_part.get(tokenize_header(column.header).first_date_part)
        remaining = (
            [o for o in orders if o == header_order] or [o for o in orders if {o} == known_orders] or orders
        )
        if len(remaining) > 1:
            ambiguous.append(column)
        elif remaining:
            yield ColumnMapping(codes={column.header: {DATE_ORDER_KEY: remaining[0]}})
    roles = {column.role for column in columns}
    required = [c for c in ambiguous if c.role == "arrival_date" or not is_optional_role(c.role, roles)]
    if required:
        orders, example = inferred[required[0]]
        headers = tuple(column.header for column in ambiguous)
        parts = " or ".join(f"the {order.split()[0]}" for order in orders)
        yield MappingQuestion(
            "date_order",
            headers,
            (DATE_ORDER_KEY,),
            DATE_ORDERS,
            {DATE_ORDER_KEY: orders[0]},
            (example,),
            {"parts": parts},
        )
    else:
        yield ColumnMapping({column.header: "" for column in ambiguous})


def check_death_columns(columns: MappedColumns) -> Iterator[MappingQuestion]:
    """Ask whether empty means alive if `columns` record only deaths, and about survivors' death dates."""
    outcomes, death_dates = columns.filter_roles(*OUTCOME_ROLES), columns.find_role("death_date")
    alive = np.any([column.match_rows("alive", "hospice") for column in outcomes], axis=0)
    sources = outcomes or ([death_dates] if death_dates else [])
    if not alive.any() and len(sources) == 1:
        column = sources[0]
        deaths = has_death_date(column) if column is death_dates else column.match_rows("dead")
        empty = [
            value
            for value in column.raw.value_counts
            if value == "" or (column is death_dates and is_missing_cell(value))
        ]
        if deaths.any() and (values := tuple(value for value in empty if value not in column.codes)):
            suggestions = dict.fromkeys(values, "alive")
            yield MappingQuestion("deaths_only", (column.header,), values, ("alive", UNKNOWN), suggestions)
    if not death_dates or DEATH_DATE_CONFLICT_KEY in death_dates.codes or columns.find_role("discharge_date"):
        return
    if count := int((alive & has_death_date(death_dates)).sum()):
        has_deaths = any("dead" in column.decoded_texts for column in outcomes)
        suggestions = {DEATH_DATE_CONFLICT_KEY: "alive" if has_deaths else "dead"}
        yield MappingQuestion(
            "survivor_death_date",
            (death_dates.header,),
            (DEATH_DATE_CONFLICT_KEY,),
            ("dead", "alive"),
            suggestions,
            details={"count": count},
        )


def check_outcome_conflicts(
    columns: MappedColumns, explicit_headers: Collection[str]
) -> Iterator[MappingQuestion]:
    """Ask which outcome `columns` to use if they disagree, since one may count deaths after discharge.

    There is no question if all of them are in `explicit_headers`, the headers that the user mapped.
    """
    outcomes = columns.filter_roles("outcome")
    if len(outcomes) < 2 or all(column.header in explicit_headers for column in outcomes):
        return
    alive = np.any([column.match_rows("alive") for column in outcomes], axis=0)
    conflicts = {column.header: int((column.match_rows("dead") & alive).sum()) for column in outcomes}
    if count := max(conflicts.values()):
        suggestions = {header: "" if count > 2 else "outcome" for header, count in conflicts.items()}
        yield MappingQuestion(
            "outcome_conflict", tuple(conflicts), suggestions=suggestions, details={"count": count}
        )


def check_value_scales(columns: MappedColumns) -> Iterator[MappingQuestion | ColumnMapping]:
    """Ask for the scale of the numeric `columns` whose distribution is implausible for their role."""
    unscaled = [c for c in columns.filter_roles(*_LOW_VALUE_THRESHOLDS, "rts") if SCALE_KEY not in c.codes]
    sbp_samples = ((c, _sample_numeric_values(c)) for c in unscaled if c.role == "sbp")
    banded_sbp = next((sample for c, sample in sbp_samples if _is_implausibly_low(c, sample, False)), None)
    for column in unscaled:
        values = _sample_numeric_values(column)
        if not len(values) or (column.role == "age" and columns.find_role("age_unit")):
            continue
        is_low = _is_implausibly_low(column, values, banded_sbp is not None)
        is_too_low = is_low and not _is_low_range_corroborated(column, values, columns)
        if is_too_low or _is_implausibly_high(column, values):
            suggestions = {SCALE_KEY: _suggest_scale(column.role, values, banded_sbp)}
            question = MappingQuestion(
                "implausible_scale",
                (column.header,),
                (SCALE_KEY,),
                ROLE_SCALES[column.role],
                suggestions,
                examples=(values.min(), values.max()),
                details={"label": ROLE_LABELS[column.role]},
            )
            optional = column.role != "age" and is_optional_role(column.role, {c.role for c in columns})
            yield question.to_mapping() if optional else question
    regions = [column for column in columns.filter_roles(*REGION_ROLES) if SCALE_KEY not in column.codes]
    non_ais = _has_non_ais_values(regions)
    if suspects := regions if non_ais else _find_boolean_regions(regions, columns):
        headers = tuple(column.header for column in suspects)
        alternative = SCALE_OTHER if non_ais else "only yes or no for an injury"
        choices, details = ROLE_SCALES[suspects[0].role], {"alternative": alternative}
        suggestions = {SCALE_KEY: SCALE_OTHER if non_ais else SCALE_BOOLEAN}
        yield MappingQuestion("region_scale", headers, (SCALE_KEY,), choices, suggestions, details=details)


def _sample_numeric_values(column: MappedColumn) -> Array:
    """Return the plain numbers of `column`, thinned to about 5,000, without sentinels or uninformative 0."""
    counts = [(column.codes.get(text, text), n) for text, n in column.raw.value_counts.most_common(5000)]
    if column.role == "sbp":
        counts = [(text.partition("/")[0].strip(), count) for text, count in counts]
    numbers = [
        (x, n) for x, n in counts if BARE_NUMBER_PATTERN.fullmatch(x) and not SENTINEL_PATTERN.fullmatch(x)
    ]
    stride = column.raw.value_counts.total() // 5000 + 1
    return np.repeat([float(x.replace(",", ".")) for x, _ in numbers], [-(-n // stride) for _, n in numbers])


def _is_implausibly_low(column: MappedColumn, values: Array, has_banded_sbp: bool) -> bool:
    """Return whether `values` are too low for the role of `column`.

    No minimum sample size applies if the header states a low range, or to vital signs if `has_banded_sbp`.
    """
    ceilings = _LOW_VALUE_THRESHOLDS.get(column.role, {})
    if not (ceilings and len(values)):
        return False
    if column.role == "age":  # age group codes repeat, and have no fractions or units
        text_fraction = compute_match_fraction(
            column.raw, lambda text: not BARE_NUMBER_PATTERN.fullmatch(text)
        )
        if text_fraction or (values % 1).any() or len(set(values)) == len(values):
            return False
    if column.role == "gcs_total" and values.max() == 4 and np.sum(values == 4) >= max(len(values) / 2, 2):
        return True  # 4 is a rare total, but the normal eye score
    header_max = tokenize_header(column.header).max_value
    has_low_header_max = header_max is not None and header_max <= max(ceilings)
    has_evidence = has_low_header_max or (has_banded_sbp and column.role in RTS_CODE_FIELDS)
    return any(
        np.mean(values <= ceiling) >= 0.9 and (has_evidence or len(values) >= min_count)
        for ceiling, min_count in ceilings.items()
    )


def _is_low_range_corroborated(column: MappedColumn, values: Array, columns: MappedColumns) -> bool:
    """Return whether low `values` are real rather than group codes: young children, or minor injuries."""
    if tokenize_header(column.header).max_value is not None:
        return False
    if column.role == "iss":  # group codes are consecutive, but an ISS of 3 is rare
        return bool(np.mean(values == 3) < 0.05 < np.mean(values == 4))
    if column.role != "age":
        return False
    is_young = column.values <= _MAX_YOUNG_CHILD_YEARS
    is_pediatric = []
    for vital in columns.filter_roles(*_PEDIATRIC_MEDIAN_RANGES):
        low, high = _PEDIATRIC_MEDIAN_RANGES[vital.role]
        if len(measured := vital.values[is_young & (vital.values > 0)]):
            is_pediatric.append(low <= np.median(measured) <= high)
    return not is_young.any() or (bool(is_pediatric) and all(is_pediatric))


def _is_implausibly_high(column: MappedColumn, values: Array) -> bool:
    excess_fraction = np.mean(values > FIELDS[column.role].high)
    is_heart_rate = column.role == "rr" and len(values) >= 3 and np.median(values) > _MAX_MEDIAN_RR
    return bool(
        is_heart_rate or excess_fraction > 0.5 or (excess_fraction > 0.2 and len(np.unique(values)) >= 10)
    )


def _suggest_scale(role: str, values: Array, banded_sbp: Array | None) -> str:
    samples = [values] if banded_sbp is None else [values, banded_sbp]
    if role in RTS_CODE_FIELDS and values.max() <= 4 and any(np.mean(x == 4) >= 0.5 for x in samples):
        return SCALE_RTS_CODES
    if role == "sbp" and 10 <= np.median(values) < 30:
        return "kpa" if np.median(values) >= 15 else "cmhg"
    if role == "age" and 1900 <= values.min() <= values.max() <= 2100:  # years of birth
        return SCALE_OTHER
    if role == "age" and values.max() > FIELDS["age"].high:
        return "months" if values.max() <= 12 * FIELDS["age"].high else "days"
    return "years" if role == "age" and values.max() > 10 else SCALE_OTHER


def _has_non_ais_values(regions: list[MappedColumn]) -> bool:
    """Return whether `regions` hold only 1 and 2 (yes/no codes), or often exceed 6 (squares, burn areas)."""
    counts = sum((column.raw.value_counts for column in regions), Counter[str]())
    if len(regions) > 2 and counts.keys() - {"9"} == {"1", "2"}:
        return counts.total() >= 5 * len(regions)
    values = np.concatenate([[], *map(_sample_numeric_values, regions)])
    out_of_range = values[(values > 6) & (values != 9)]
    return len(set(out_of_range)) > 1 and len(out_of_range) >= 0.1 * len(values)


def _find_boolean_regions(regions: list[MappedColumn], columns: MappedColumns) -> list[MappedColumn]:
    """Return the `regions` that hold yes/no flags: all of them if they have many 1s and no higher grade."""

    def is_yes_no_word(text: str) -> bool:
        return not text.isdigit() and bool(re.fullmatch(f"{YES_PATTERN}|{NO_PATTERN}", text))

    def count_ones(column: MappedColumn) -> int:
        return int(column.raw.text_counts[column.parsed[0] == 1].sum())

    minor = [column for column in regions if not (column.parsed[0] > 1).any()]
    if len(minor) == len(regions) and any(map(count_ones, regions)):
        iss = columns.find_role("iss")
        died = any("dead" in column.decoded_texts for column in columns.filter_roles(*OUTCOME_ROLES))
        exempt = () if died or len(regions[0].values) > _MAX_MINOR_ONLY_PATIENTS else _SUPERFICIAL_REGIONS
        count = sum(count_ones(column) for column in regions if column.role not in exempt)
        if count > _MAX_MINOR_ONLY_INJURIES or (iss and (iss.parsed[0] > 3).any()):
            return regions
    return [
        column
        for column in minor
        if any(map(is_yes_no_word, column.count_invalid_values()))
        or (column.role in ("head", "thorax") and count_ones(column) >= 20)
    ]
