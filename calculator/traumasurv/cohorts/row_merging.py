"""Merging of the rows that belong to one patient, such as one row per injury, form or duplicate."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.normalization import SCIENTIFIC_PATTERN, normalize_cell
from traumasurv.cohorts.diagnostics import ParseDiagnostics
from traumasurv.cohorts.io.raw_table import CONTINUATION_COLUMN, SHORTFALL_COLUMN
from traumasurv.cohorts.io.text_columns import (
    factorize_column,
    find_duplicate_cells,
    find_nonempty_cells,
    map_cells,
    strip_cells,
)
from traumasurv.cohorts.vocabulary import INJURY_CODE_ROLES, OUTCOME_ROLES, REGION_ROLES, is_missing_cell

_MULTI_VALUE_ROLES = (*INJURY_CODE_ROLES, *REGION_ROLES)  # values accumulate over a patient's rows
# A row that has none of these does not start a separate stay.
_STAY_START_ROLES = ("age", "birth_date", "gender", "arrival_date")
_STAY_END_ROLES = (*OUTCOME_ROLES, "death_date", "discharge_date", "days")
_MAX_STAYS_PER_ID = 10  # an id with more stays is assumed not to identify a person
_MIN_DUPLICATE_COLUMNS = 10  # with fewer columns, distinct patients can have identical rows


def merge_patient_rows(
    sheet: pd.DataFrame, roles: Mapping[str, str], progress: Progress | None = None
) -> tuple[pd.DataFrame, ParseDiagnostics]:
    """Return `sheet` with one row per patient, numbered as the patient's first row, and its diagnostics.

    `roles` maps headers to roles. Rows with the same id are merged unless they describe different stays. Rows
    of one stay that conflict in a mapped column stay separate and are rejected: either could be wrong.
    """
    records, has_ids = _assign_record_indices(sheet, roles)
    rows = np.flatnonzero(np.bincount(records)[records] > 1)
    if len(rows):
        sheet, diagnostics = _merge_shared_records(sheet, roles, records, rows, progress or (lambda _: None))
    else:
        diagnostics = ParseDiagnostics(sheet.index.to_numpy())
    if not has_ids and sheet.shape[1] >= _MIN_DUPLICATE_COLUMNS:
        diagnostics.report_rows(_find_duplicate_rows(sheet), "duplicate_row")
    return sheet, diagnostics


def _merge_shared_records(
    sheet: pd.DataFrame, roles: Mapping[str, str], records: Array, rows: Array, progress: Progress
) -> tuple[pd.DataFrame, ParseDiagnostics]:
    """Merge `rows`, the indices of the rows that share their entry in `records` with another row."""
    scalar_headers = [header for header, role in roles.items() if role not in ("", "id", *_MULTI_VALUE_ROLES)]
    cells = pd.DataFrame({h: _factorize_known_cells(sheet[h].iloc[rows]) for h in scalar_headers}, rows)
    stays = _assign_stay_indices(records[rows], cells, roles)
    conflicts = cells.groupby(stays).transform("nunique") > 1
    is_person = pd.Series(stays).groupby(records[rows]).transform("nunique").to_numpy() <= _MAX_STAYS_PER_ID
    conflicts[~is_person] = False
    mergeable = is_person & ~conflicts.any(axis=1).to_numpy()
    first_rows = np.arange(len(sheet))
    first_rows[rows[mergeable]] = pd.Series(rows[mergeable]).groupby(stays[mergeable]).transform("first")
    is_first = first_rows == np.arange(len(sheet))

    diagnostics = ParseDiagnostics(sheet.index.to_numpy()[is_first])
    diagnostics.report_rows(np.bincount(records[is_first])[records[is_first]] > 1, "duplicate_id")
    for header in conflicts.columns[conflicts.any()]:
        conflicting = np.isin(np.flatnonzero(is_first), rows[conflicts[header]])
        diagnostics.report_rows(conflicting, "conflicting_rows", header, reject=True)
    if not is_first.all():
        merged = np.bincount(first_rows)[first_rows] > 1
        diagnostics.report("merged_rows", row_count=int(merged.sum()), count=int((merged & is_first).sum()))
        sheet = _build_merged_sheet(sheet, roles, first_rows, progress)
    return sheet, diagnostics


def _factorize_known_cells(column: pd.Series[str]) -> Array:
    """Return a float code for each normalized cell of `column`, or NaN where the cell is missing."""
    codes, texts = factorize_column(column.astype(object))
    values = np.array([None if is_missing_cell(x) else x for x in map(normalize_cell, texts)], object)
    indices = pd.factorize(values)[0][codes]
    return np.where(indices < 0, np.nan, indices)


def _find_nonempty_rows(sheet: pd.DataFrame, headers: Iterable[str]) -> Array:
    masks = (find_nonempty_cells(sheet[header]) for header in headers)
    return reduce(np.logical_or, masks, np.zeros(len(sheet), bool))


def _assign_record_indices(sheet: pd.DataFrame, roles: Mapping[str, str]) -> tuple[Array, bool]:
    """Return, per row, the first row that has its id or that it continues; and whether `sheet` has ids."""
    records = np.arange(len(sheet))
    is_continuation = _find_nonempty_rows(sheet, {CONTINUATION_COLUMN} & {*sheet})
    header = next((header for header, role in roles.items() if role == "id"), None)
    if header is not None:
        ids = strip_cells(sheet[header])
        duplicates = np.flatnonzero(find_duplicate_cells(ids))
        duplicates = duplicates[map_cells(ids.iloc[duplicates], _is_valid_patient_id, bool)]
        records[duplicates] = pd.Series(duplicates).groupby(ids.to_numpy()[duplicates]).transform("first")
        missing_id = ids.to_numpy() == ""
        code_headers = [header for header, role in roles.items() if role in INJURY_CODE_ROLES]
        other_headers = [header for header, role in roles.items() if role and role not in INJURY_CODE_ROLES]
        is_continuation &= missing_id
        if missing_id.any():
            rows = sheet[missing_id]
            has_codes = _find_nonempty_rows(rows, code_headers)
            is_continuation[missing_id] |= has_codes & ~_find_nonempty_rows(rows, other_headers)
    start_rows = np.maximum.accumulate(np.where(is_continuation, 0, np.arange(len(sheet))))
    return records[start_rows], header is not None


def _is_valid_patient_id(text: str) -> bool:
    """Exclude missing markers and numbers truncated to scientific notation, which patients could share."""
    return not (is_missing_cell(normalize_cell(text)) or re.fullmatch(SCIENTIFIC_PATTERN, text.lower()))


def _assign_stay_indices(records: Array, cells: pd.DataFrame, roles: Mapping[str, str]) -> Array:
    """Return each row's stay index. Missing cells are filled within their record, forward then backward."""
    start_headers = [header for header in cells if roles[str(header)] in _STAY_START_ROLES]
    end_headers = [header for header in cells if roles[str(header)] in _STAY_END_ROLES]
    stay_cells = cells[start_headers + end_headers].copy()
    if start_headers:
        stay_cells.loc[cells[start_headers].isna().all(axis=1), end_headers] = np.nan
    stay_cells = stay_cells.groupby(records).ffill().groupby(records).bfill()
    keys = [records, *(column.fillna(-1).to_numpy() for _, column in stay_cells.items())]
    return pd.Series(records).groupby(keys).ngroup().to_numpy()


def _build_merged_sheet(
    sheet: pd.DataFrame, roles: Mapping[str, str], first_rows: Array, progress: Progress
) -> pd.DataFrame:
    kept_rows = np.flatnonzero(first_rows == np.arange(len(sheet)))
    rows = np.flatnonzero(np.bincount(first_rows)[first_rows] > 1)
    rows = rows[np.argsort(first_rows[rows], kind="stable")]
    patients = np.searchsorted(kept_rows, first_rows[rows])
    columns = {}
    for header, column in sheet.items():
        progress(1)
        codes, texts = factorize_column(column)
        role = roles.get(str(header), "")
        cells = column.iloc[rows]
        present = ~np.isnan(_factorize_known_cells(cells)) if role else find_nonempty_cells(cells)
        pairs = pd.DataFrame({"patient": patients[present], "code": codes[rows[present]]})
        if header == SHORTFALL_COLUMN:
            pairs = pairs.iloc[np.argsort(-map_cells(column.iloc[rows[present]].astype(str), int, int))]
        if role not in INJURY_CODE_ROLES:
            is_scalar = header == SHORTFALL_COLUMN or role not in ("", *_MULTI_VALUE_ROLES)
            pairs = pairs.drop_duplicates("patient" if is_scalar else None)
            pairs = pairs.sort_values("patient", kind="stable")
        columns[header] = _build_merged_column(
            codes[kept_rows], texts, pairs["patient"].to_numpy(), pairs["code"].to_numpy()
        )
    return pd.DataFrame(columns, sheet.index[kept_rows])


def _build_merged_column(
    codes: Array, texts: list[str], patients: Array, text_indices: Array
) -> pd.Categorical[str]:
    """Build the column `texts[codes]`, with each row in `patients` replaced by a list of its texts.

    `patients` (sorted) and `text_indices` are parallel arrays, with one entry per list item.
    """
    codes = codes.astype(np.int64)
    codes[patients] = text_indices
    multiple, starts, counts = np.unique(patients, return_index=True, return_counts=True)
    multiple, starts, counts = multiple[counts > 1], starts[counts > 1], counts[counts > 1]
    text_array = np.array(texts, object)
    joined_texts = [
        "; ".join(text_array[text_indices[start:stop]])
        for start, stop in zip(starts, starts + counts, strict=True)
    ]
    codes[multiple] = len(texts) + np.arange(len(multiple))
    codes, used = pd.factorize(codes)
    remap, uniques = pd.factorize(pd.Index(texts + joined_texts, dtype=str)[used])
    return pd.Categorical.from_codes(remap[codes], uniques)


def _find_duplicate_rows(sheet: pd.DataFrame) -> Array:
    rows, groups = np.arange(len(sheet)), np.zeros(len(sheet), np.int64)
    for _, column in sheet.items():
        codes, texts = factorize_column(column.iloc[rows])
        groups = pd.factorize(groups * len(texts) + codes)[0]
        duplicated = np.bincount(groups)[groups] > 1
        rows, groups = rows[duplicated], groups[duplicated]
    return np.isin(np.arange(len(sheet)), rows[pd.Index(groups).duplicated()])
