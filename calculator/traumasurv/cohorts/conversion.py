"""Conversion of a sheet of text cells to a `Cohort` under an inferred schema."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.consistency import drop_conflicting_totals, find_implausible_values
from traumasurv.clinical.normalization import normalize_cell, normalize_header
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, NOT_TESTABLE, SCREENING_FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.diagnostics import Diagnostic, Diagnostics, ParseDiagnostics
from traumasurv.cohorts.injuries import apply_injury_codes
from traumasurv.cohorts.io.raw_table import CONTINUATION_COLUMN, OVERFLOW_COLUMN, SHORTFALL_COLUMN
from traumasurv.cohorts.io.text_columns import find_nonempty_cells, map_cells, strip_cells
from traumasurv.cohorts.parsers.columns import MappedColumns, RawColumn, RawColumns
from traumasurv.cohorts.parsers.dates import read_date_column
from traumasurv.cohorts.parsers.outcomes import read_outcomes
from traumasurv.cohorts.parsers.screening_inputs import read_ages, read_region_grades, resolve_physiology
from traumasurv.cohorts.row_merging import merge_patient_rows
from traumasurv.cohorts.schema.inference import InferredSchema
from traumasurv.cohorts.vocabulary import (
    INJURY_CODE_ROLES,
    QUANTITY_ROLES,
    REGION_ROLES,
    ROLE_LABELS,
    SCALE_KEY,
    SCALE_RTS_CODES,
)

NOT_TESTABLE_COLUMNS = {f"{name}_not_testable": name for name in GCS_PARTS}  # flags from `score_patients`
_TOTALS_ROW_LABELS = ("total", "totals", "total:", "grand total", "sum", "mean", "average", "median")
_NON_REJECTING_ROLES = ("gender", "niss", "rts")  # an invalid cell is missing, and the row is still scored
_FOOTER_ROW_COUNT = 10  # trailing rows that are searched for totals


def build_raw_columns(sheet: pd.DataFrame) -> RawColumns:
    """Wrap the source columns of `sheet`. Shifted, truncated and totals rows do not affect inference."""
    malformed = np.zeros(len(sheet), bool)
    if OVERFLOW_COLUMN in sheet:
        malformed |= find_nonempty_cells(sheet[OVERFLOW_COLUMN])
    malformed[-_FOOTER_ROW_COUNT:] |= _find_totals_rows(strip_cells(sheet.iloc[-_FOOTER_ROW_COUNT:, 0]))
    malformed[-1] |= SHORTFALL_COLUMN in sheet and bool(sheet[SHORTFALL_COLUMN].iloc[-1])
    patient_rows = ~malformed if 0 < malformed.sum() < len(sheet) else slice(None)
    headers = sheet.columns.difference([OVERFLOW_COLUMN, SHORTFALL_COLUMN, CONTINUATION_COLUMN], sort=False)
    return {header: RawColumn(sheet[header], patient_rows) for header in headers}


def convert_sheet(
    name: str,
    sheet: pd.DataFrame,
    raw_columns: RawColumns,
    schema: InferredSchema,
    injury_path: Path | None,
    progress: Progress,
) -> Cohort:
    """Parse `sheet` into a cohort called `name`, with the roles and codes of `schema`.

    `raw_columns` is `build_raw_columns(sheet)`, whose cached parses are reused unless rows are merged.
    `injury_path` is an optional file with one row per injury.
    """
    roles = {header: role if role in ROLE_LABELS else "" for header, role in schema.roles.items()}
    merged, diagnostics = merge_patient_rows(sheet, roles, progress)
    columns = schema.map_columns(raw_columns if merged is sheet else build_raw_columns(merged))
    metadata, died_after_discharge = _read_row_metadata(columns, diagnostics)
    progress(1)
    survived, excluded = read_outcomes(columns, died_after_discharge, diagnostics)
    patients = _read_screening_inputs(columns, metadata.get("arrival_date"), diagnostics, progress)
    for header in NOT_TESTABLE_COLUMNS.keys() & set(merged):
        scores = patients[NOT_TESTABLE_COLUMNS[header]]
        is_flagged = map_cells(merged[header], lambda text: normalize_cell(text) == "true", bool)
        scores[is_flagged & np.isnan(scores)] = NOT_TESTABLE
    masked_sheet = merged.assign(
        **{c.header: c.mask_missing_cells() for c in columns.filter_roles(*INJURY_CODE_ROLES) if c.codes}
    )
    patients = apply_injury_codes(masked_sheet, roles, injury_path, patients, metadata, diagnostics, progress)
    for mask, reason in drop_conflicting_totals(patients):
        diagnostics.report_rows(mask, "conflicting_total", reason=reason)
    for mask, reason in find_implausible_values(patients):
        diagnostics.report_rows(mask, "implausible_values", reason=reason)
    _check_row_lengths(merged, list(roles.values()), diagnostics)
    empty = np.isnan(np.fmax.reduce(patients.values)) & ~diagnostics.rejected
    diagnostics.report_rows(empty, "empty_row", reject=True)
    metadata["note"] = Diagnostics(diagnostics.records).format_row_notes(diagnostics.row_numbers)
    unmapped_headers = [header for header, role in roles.items() if not role]
    cohort = Cohort(
        name=name,
        patients=patients,
        survived=survived,
        rejected=diagnostics.rejected,
        metadata=pd.DataFrame(metadata, copy=False),
        unmapped_columns=merged[unmapped_headers].reset_index(drop=True),
        mapped_columns=merged[[header for header, role in roles.items() if role]].reset_index(drop=True),
        roles={header: role for header, role in schema.roles.items() if role},
        is_synthetic=_is_synthetic_sheet(merged, columns),
        has_ids=bool(columns.find_role("id")),
        exclusion_mask=excluded,
        row_numbers=diagnostics.row_numbers,
    )
    return replace(
        cohort, diagnostics=Diagnostics([*_summarize_conversion(cohort, columns), *diagnostics.records])
    )


def _read_row_metadata(columns: MappedColumns, diagnostics: ParseDiagnostics) -> tuple[dict[str, Any], Array]:
    """Return the columns of `Cohort.metadata`, and a mask of the deaths dated after discharge."""
    metadata: dict[str, Any] = {}
    if column := columns.find_role("id"):
        metadata["id"] = strip_cells(column.raw.series)
        diagnostics.report_rows(_find_totals_rows(metadata["id"]), "totals_row", reject=True)
    else:
        metadata["id"] = pd.Series(np.arange(1, len(diagnostics.row_numbers) + 1)).astype(str)
        diagnostics.report("no_id_column")
    for column in columns.filter_roles("arrival_date", *QUANTITY_ROLES):
        if column.role == "arrival_date":
            metadata[column.role] = read_date_column(column, diagnostics)
        else:
            metadata[column.role] = column.read_values(diagnostics, reject=False)
    no_dates = np.full(len(diagnostics.row_numbers), "NaT", "datetime64[s]")
    death, discharge = (
        read_date_column(column, diagnostics) if (column := columns.find_role(role)) else no_dates
        for role in ("death_date", "discharge_date")
    )
    if "days" not in metadata and "arrival_date" in metadata and discharge is not no_dates:
        days = (np.fmin(death, discharge) - metadata["arrival_date"]) / np.timedelta64(1, "D")
        metadata["days"] = np.where(days >= 0, days, np.nan).astype(np.float32)
    return metadata, death > discharge


def _find_totals_rows(ids: pd.Series[str]) -> Array:
    labels = [case(label) for label in _TOTALS_ROW_LABELS for case in (str.lower, str.title, str.upper)]
    return ids.isin(labels).to_numpy()


def _read_screening_inputs(
    columns: MappedColumns, arrival_dates: Array | None, diagnostics: ParseDiagnostics, progress: Progress
) -> Patients:
    patients = Patients(np.full((len(FIELDS), len(diagnostics.row_numbers)), np.nan, np.float32))
    patients["age"][:] = read_ages(columns, arrival_dates, diagnostics)
    for column in columns.filter_roles(*FIELDS.keys() - {"age", *REGION_ROLES}):
        progress(1)
        reject = column.role not in _NON_REJECTING_ROLES
        patients[column.role][:] = column.read_values(diagnostics, reject=reject)
    for column in columns.filter_roles("mechanism"):
        if (missing := np.isnan(patients["injury_type"])).any():
            np.copyto(patients["injury_type"], column.values, where=missing)
    for column in columns.filter_roles("mechanism"):
        invalid = column.parsed[1][column.raw.text_indices] & np.isnan(patients["injury_type"])
        cells = column.raw.series[invalid].to_numpy(object)
        diagnostics.report_rows(invalid, "unknown_mechanism", column.header, cells=cells)
    read_region_grades(patients, columns, diagnostics)
    resolve_physiology(patients, columns, diagnostics)
    return patients


def _check_row_lengths(sheet: pd.DataFrame, roles: list[str], diagnostics: ParseDiagnostics) -> None:
    """Report rows of the wrong length. Some exporters omit trailing empty cells: harmless if unmapped."""
    if OVERFLOW_COLUMN in sheet:
        overflowing = find_nonempty_cells(sheet[OVERFLOW_COLUMN])
        diagnostics.report_rows(overflowing, "overlong_row", reject=True)
    if SHORTFALL_COLUMN in sheet:
        unmapped_tail_length = next((count for count, role in enumerate(reversed(roles)) if role), 0)
        shortfall = map_cells(sheet[SHORTFALL_COLUMN], lambda text: int(text or 0), int)
        truncated = shortfall > unmapped_tail_length
        diagnostics.report_rows(truncated, "truncated_row", reject=True)
        diagnostics.report_rows((shortfall > 0) & ~truncated, "short_row")


def _is_synthetic_sheet(sheet: pd.DataFrame, columns: MappedColumns) -> bool:
    flag_columns = [sheet[header] for header in sheet.columns if normalize_header(header) == "synthetic"]
    flagged = any(map_cells(c, lambda text: normalize_cell(text) == "yes", bool).any() for c in flag_columns)
    return flagged or bool(columns.find_role("true_survival"))


def _summarize_conversion(cohort: Cohort, columns: MappedColumns) -> Iterator[Diagnostic]:
    dead, alive = (int((cohort.survived == code).sum()) for code in (0, 1))
    counts = {"count": len(cohort), "alive": alive, "dead": dead, "unknown": len(cohort) - alive - dead}
    noun = "synthetic patient" if cohort.is_synthetic else "patient"
    yield Diagnostic("patient_counts", values={**counts, "noun": noun})
    if rejected_count := int(cohort.rejected.sum()):
        yield Diagnostic("rejected_rows", values={"count": rejected_count})
    renamed = [
        f"{column.header!r} as {ROLE_LABELS[column.role]}"
        + (f" ({scale})" if scale and scale != SCALE_RTS_CODES else "")
        for column in columns
        if (scale := column.codes.get(SCALE_KEY))
        or normalize_header(column.header) != normalize_header(column.role)
    ]
    if renamed:
        yield Diagnostic("renamed_columns", values={"columns": renamed})
    if absent := [field.label for field in SCREENING_FIELDS if np.isnan(cohort.patients[field.name]).all()]:
        yield Diagnostic("absent_inputs", values={"labels": absent})
