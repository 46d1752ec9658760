"""Screening inputs that derive from several columns: age, GCS, vital signs and region grades."""

import re

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.clinical.notation import UNITS_PER_YEAR, parse_gcs_parts
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_gcs_range
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, NOT_TESTABLE, RTS_CODE_FIELDS
from traumasurv.cohorts.diagnostics import ParseDiagnostics
from traumasurv.cohorts.parsers.columns import MappedColumn, MappedColumns, RawColumn
from traumasurv.cohorts.parsers.dates import read_date_column
from traumasurv.cohorts.parsers.numbers import OVER_89_PATTERN, split_grade_list
from traumasurv.cohorts.vocabulary import REGION_ROLES, SCALE_BOOLEAN, SCALE_KEY, UNINJURED

_NORMAL_RTS_CODE, _MIN_NORMAL_RTS = 4, 7.8
_UNTESTABLE_QUALIFIERS = {
    "gcs_eye": ("eyes closed", "intubated and eyes closed", "paralysed"),
    "gcs_verbal": ("intubated", "intubated and eyes closed", "paralysed"),
    "gcs_motor": ("paralysed",),
}


def append_age_units(age: MappedColumn, unit: MappedColumn) -> MappedColumn:
    """Return the `age` column with each row's `unit` appended to its number, unless the unit is years."""
    pair_indices, pairs = pd.factorize(
        age.raw.text_indices.astype(int) * len(unit.decoded_texts) + unit.raw.text_indices
    )
    texts = []
    for age_index, unit_index in zip(*np.divmod(pairs, len(unit.decoded_texts)), strict=True):
        text, unit_name = age.decoded_texts[age_index], unit.decoded_texts[unit_index]
        needs_unit = unit_name in UNITS_PER_YEAR and unit_name != "years" and re.fullmatch(r"[\d.,]+", text)
        texts.append(f"{text} {unit_name}" if needs_unit else age.raw.unique_texts[age_index])
    cells = pd.Series(pd.Categorical(texts)[pair_indices], index=age.raw.series.index, name=age.header)
    return MappedColumn(RawColumn(cells), age.role, age.codes)


def read_ages(columns: MappedColumns, arrival_dates: Array | None, diagnostics: ParseDiagnostics) -> Array:
    """Return float32 ages in years: recorded in `columns`, else from birth dates and `arrival_dates`."""
    ages = np.full(len(diagnostics.row_numbers), np.nan, np.float32)
    if recorded := columns.find_role("age"):
        ages = recorded.read_values(diagnostics)
        if any(re.fullmatch(OVER_89_PATTERN, text) for text in recorded.decoded_texts):
            diagnostics.report("age_over_89", recorded.header)
        if unit := columns.find_role("age_unit"):
            unitless = np.isnan(unit.values) & ~np.isnan(ages)
            diagnostics.report_rows(unitless, "age_without_unit", unit.header)
    birth = columns.find_role("birth_date")
    if birth and arrival_dates is None:
        diagnostics.report("birth_date_without_arrival", birth.header)
    elif birth and arrival_dates is not None and (missing := np.isnan(ages)).any():
        derived = _compute_age_at_date(arrival_dates, read_date_column(birth, diagnostics), birth)
        invalid = missing & ((derived < 0) | (derived > FIELDS["age"].high))
        diagnostics.report_rows(invalid, "impossible_age", birth.header)
        filled = missing & ~invalid & ~np.isnan(derived)
        ages[filled] = derived[filled]
        diagnostics.report("age_from_birth_date", birth.header, count=int(filled.sum()))
    return ages


def _compute_age_at_date(dates: Array, birth_dates: Array, birth_column: MappedColumn) -> Array:
    """Return completed years, as registries record them, but fractional years under the age of 2."""
    date, born = pd.DatetimeIndex(dates), pd.DatetimeIndex(birth_dates)
    before_birthday = date.month * 100 + date.day < born.month * 100 + born.day
    years = (date.year - born.year).to_numpy(float) - before_birthday
    has_two_digit_year = birth_column.map_rows(lambda text: not re.search(r"\d{4}", text))
    years[(years < 0) & has_two_digit_year] += 100
    exact = (dates - birth_dates) / np.timedelta64(1, "D") / UNITS_PER_YEAR["days"]
    return np.asarray(np.where((years >= 0) & (years < 2), exact.round(2), years))


def resolve_physiology(patients: Patients, columns: MappedColumns, diagnostics: ParseDiagnostics) -> None:
    """Update the GCS and vital signs of `patients` in place from the totals, qualifiers and RTS `columns`."""
    _split_gcs_totals(patients, columns)
    _apply_qualifiers(patients, columns, diagnostics)
    for name, code_field in RTS_CODE_FIELDS.items():
        if columns.find_role(code_field):  # RTS code 0 corresponds to exactly one value
            value, code = patients[name], patients[code_field]
            value[np.isnan(value) & (code == 0)] = FIELDS[name].low
            code[~np.isnan(value)] = np.nan
    if columns.filter_roles("rts", *RTS_CODE_FIELDS.values()):
        unmeasured = np.isnan([compute_gcs_range(patients)[0], patients["sbp"], patients["rr"]])
        codes = patients.get_rows(RTS_CODE_FIELDS.values())
        low = (codes < _NORMAL_RTS_CODE) | (patients["rts"] < _MIN_NORMAL_RTS)
        diagnostics.report_rows((unmeasured & low).sum(axis=0) > 0, "rts_without_measurements")


def _split_gcs_totals(patients: Patients, columns: MappedColumns) -> None:
    """Fill in GCS components from a total such as 'E4V5M6'. A total such as '8T' makes verbal untestable."""
    if not (column := columns.find_role("gcs_total")):
        return
    values, invalid = column.parsed
    pairs = zip(column.decoded_texts, invalid, strict=True)
    components = [[] if is_invalid else parse_gcs_parts(text) for text, is_invalid in pairs]
    intubated = (values == NOT_TESTABLE) & np.array([not parts for parts in components])
    verbal = patients["gcs_verbal"]
    verbal[intubated[column.raw.text_indices] & ~(verbal > 1)] = NOT_TESTABLE
    if any(components):
        by_text = np.array([parts or [np.nan] * 3 for parts in components], np.float32)
        for name, part in zip(GCS_PARTS, by_text[column.raw.text_indices].T, strict=True):
            np.copyto(patients[name], part, where=np.isnan(patients[name]))


def _apply_qualifiers(patients: Patients, columns: MappedColumns, diagnostics: ParseDiagnostics) -> None:
    """Mark qualified GCS components untestable, unless at their maximum, and clear assisted rates."""
    any_untestable, assisted = np.zeros((2, len(patients)), bool)
    for column in columns.filter_roles("gcs_qualifier"):
        for name, meanings in _UNTESTABLE_QUALIFIERS.items():
            has_max_total = patients["gcs_total"] == FIELDS["gcs_total"].high
            untestable = column.match_rows(*meanings) & (patients[name] != FIELDS[name].high) & ~has_max_total
            patients[name][untestable] = NOT_TESTABLE
            any_untestable |= untestable
    for column in columns.filter_roles("breathing"):
        assisted |= column.match_rows("assisted")
    for rows, cleared_fields, code in (
        (any_untestable, ("rts", "rts_gcs"), "untestable_gcs"),
        (assisted, ("rts", "rts_rr", "rr"), "assisted_breathing"),
    ):
        for name in cleared_fields:
            patients[name][rows] = np.nan
        diagnostics.report_rows(rows, code)


def read_region_grades(patients: Patients, columns: MappedColumns, diagnostics: ParseDiagnostics) -> None:
    """Set the region grades of `patients` in place from `columns`.

    A cell that decodes to `UNINJURED` is grade 0 if another region is injured, and missing otherwise.
    """
    regions = columns.filter_roles(*REGION_ROLES)
    injured, ungraded, filled = np.zeros((3, len(patients)), bool)
    for column in regions:
        grades = patients[column.role][:] = column.read_values(diagnostics)
        ungraded |= column.map_rows(lambda text: "9" in split_grade_list(text))
        injured |= grades > 0
        if column.codes.get(SCALE_KEY) == SCALE_BOOLEAN:
            injured |= column.map_rows(lambda text: text != UNINJURED) & np.isnan(grades)
    diagnostics.report_rows(ungraded, "ungraded_injury")
    for column in regions:
        if UNINJURED in column.decoded_texts:
            empty = column.match_rows(UNINJURED) & injured
            patients[column.role][empty] = 0
            filled |= empty
    if filled.any():
        diagnostics.report("empty_region_uninjured", count=int(filled.sum()))
