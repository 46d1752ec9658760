"""Extraction of AIS and ICD-10 codes from list cells or an injury table, and grading of patients by them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical import injury_codes
from traumasurv.clinical.estimated_grades import has_estimated_grades
from traumasurv.clinical.grading import (
    CodedInjuries,
    estimate_grades,
    extract_ais_codes,
    extract_icd_codes,
    grade_ais_injuries,
)
from traumasurv.clinical.injury_codes import parse_ais_code
from traumasurv.clinical.normalization import normalize_cell, normalize_header
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import FIELDS, REGIONS
from traumasurv.cohorts.diagnostics import Diagnostic, ParseDiagnostics
from traumasurv.cohorts.estimate_flags import clear_flagged_estimates
from traumasurv.cohorts.io.raw_table import OVERFLOW_COLUMN, SHORTFALL_COLUMN
from traumasurv.cohorts.io.reader import read_sheet
from traumasurv.cohorts.io.text_columns import factorize_column, find_nonempty_cells, map_cells
from traumasurv.cohorts.parsers.categories import parse_injury_type
from traumasurv.cohorts.schema.header_matching import get_default_role
from traumasurv.cohorts.vocabulary import is_missing_cell
from traumasurv.errors import InputError


@dataclass(frozen=True)
class InjuryCodeSource:
    """Injury codes of one coding system, with their origin for error messages."""

    name: str  # column header or file name
    codes: CodedInjuries


def iter_code_sources(
    sheet: pd.DataFrame, roles: Mapping[str, str], patient_indices: Array, progress: Progress | None
) -> Iterator[tuple[str, InjuryCodeSource]]:
    """Yield (role, source) for the AIS codes and for the ICD-10 codes in `sheet`, where present.

    `roles` maps headers to roles. `patient_indices` holds each row's patient index, or -1 to skip the row.
    """
    ais, severities, diagnoses = (
        [sheet[header] for header, role in roles.items() if role == target]
        for target in ("ais_codes", "ais_severity", "icd_codes")
    )
    if len(severities) == len(ais):
        ais = list(map(_join_ais_severities, ais, severities, strict=True))
    sources = (("ais_codes", ais, extract_ais_codes), ("icd_codes", diagnoses, extract_icd_codes))
    for role, columns, split in sources:
        if columns:
            coded = extract_injury_codes(columns, split, progress)
            coded = replace(coded, patient_indices=patient_indices[coded.patient_indices])
            matched = coded.select_injuries(coded.patient_indices >= 0)
            yield role, InjuryCodeSource(str(columns[0].name), matched)


def extract_injury_codes(
    columns: Sequence[pd.Series[str]], split: Callable[[str], list[str]], progress: Progress | None = None
) -> CodedInjuries:
    """Return the codes in each row of `columns`. `split` extracts the list of codes from one cell."""
    code_index: dict[str, int] = {}
    rows, codes = [], []
    for column in columns:
        text_indices, texts = factorize_column(column)
        code_lists = []
        for index, text in enumerate(texts):
            if progress and index % 10_000 == 0:
                progress(1)
            cell_codes = [] if _is_missing_code_cell(text) else split(text)
            code_lists.append([code_index.setdefault(code, len(code_index)) for code in cell_codes])
        lengths = np.array(list(map(len, code_lists)))
        counts, starts = lengths[text_indices], (lengths.cumsum() - lengths)[text_indices]
        flat_indices = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        rows.append(np.repeat(np.arange(len(text_indices)), counts))
        codes.append(np.fromiter(chain.from_iterable(code_lists), int)[flat_indices])
    return CodedInjuries(np.concatenate(rows), np.concatenate(codes), list(code_index))


def _is_missing_code_cell(cell: str) -> bool:
    """Return whether `cell` is a missing marker or a negative number, which registries use as one."""
    return len(cell) < 30 and (
        is_missing_cell(text := normalize_cell(cell)) or (text[0] == "-" and text[1:].isdigit())
    )


def _join_ais_severities(codes: pd.Series[str], severities: pd.Series[str]) -> pd.Series[str]:
    """Append `severities` to the six-digit AIS `codes` of the same row. Cells may hold lists."""

    def append_severities(cell: str, severity: str) -> str:
        digits, grades = (list(map(normalize_cell, extract_ais_codes(text))) for text in (cell, severity))
        if _is_missing_code_cell(cell) or len(digits) != len(grades):
            return cell
        return "; ".join(x if parse_ais_code(x) else f"{x}.{y}" for x, y in zip(digits, grades, strict=True))

    (code_indices, code_texts), (severity_indices, severity_texts) = (
        factorize_column(codes),
        factorize_column(severities),
    )
    pair_indices, pairs = pd.factorize(code_indices.astype(np.int64) * len(severity_texts) + severity_indices)
    joined_texts = [
        append_severities(code_texts[x // len(severity_texts)], severity_texts[x % len(severity_texts)])
        for x in pairs
    ]
    remap, cells = pd.factorize(pd.Index(joined_texts))
    return pd.Series(pd.Categorical.from_codes(remap[pair_indices], cells), name=codes.name)


def read_injury_table(
    path: Path, ids: pd.Series[str], diagnostics: ParseDiagnostics, progress: Progress | None
) -> dict[str, InjuryCodeSource]:
    """Read the file at `path`, with one row per injury, join it to `ids`, and return its codes by role.

    `ids` holds the patients' ids, and is named after their header.
    """
    id_header = str(ids.name)
    sheet = read_sheet(path, lambda header: _match_injury_header(header, id_header), progress=progress)
    roles = {header: _infer_injury_column_role(sheet[header], id_header) for header in sheet.columns}
    for role in ("ais_codes", "ais_severity"):  # one injury per row, so further columns are redundant
        roles |= dict.fromkeys([header for header in roles if roles[header] == role][1:], "")
    id_headers = [header for header in roles if roles[header] == "id"]
    id_headers.sort(key=lambda header: normalize_header(header) != normalize_header(id_header))
    if not id_headers or not {"ais_codes", "icd_codes"} & set(roles.values()):
        raise InputError(
            f"{path.name} needs a column 'id', and 'ais_code', 'icd_code' or both 'predot' and 'severity'.",
            code="injury_columns_absent",
        )
    duplicated = ids.duplicated(keep=False).to_numpy()
    diagnostics.report_rows(duplicated, "ambiguous_injury_id", reject=True)
    text_indices, texts = factorize_column(sheet[id_headers[0]])
    id_indices = pd.Index(ids[~duplicated]).get_indexer(pd.Index(texts).str.strip())
    patient_indices = np.append(np.flatnonzero(~duplicated), -1)[id_indices][text_indices]
    matched = patient_indices >= 0
    if not matched.any():
        raise InputError(
            f"None of the {len(sheet):,} injuries in {path.name} has the id of a patient.",
            code="no_matching_injuries",
        )
    for marker, code in (
        (SHORTFALL_COLUMN, "truncated_injury_row"),
        (OVERFLOW_COLUMN, "overlong_injury_row"),
    ):
        if marker in sheet:
            malformed = np.isin(np.arange(len(ids)), patient_indices[find_nonempty_cells(sheet[marker])])
            diagnostics.report_rows(malformed, code, reject=True, file=path.name)
    if not matched.all():
        values = {"count": int((~matched).sum()), "first_row": int(sheet.index[~matched][0])}
        diagnostics.records.append(Diagnostic("unmatched_injuries", values=values, file=path.name))
    diagnostics.records += [replace(record, file=path.name) for record in sheet.attrs["diagnostics"]]
    return {
        role: InjuryCodeSource(path.name, source.codes)
        for role, source in iter_code_sources(sheet, roles, patient_indices, progress)
    }


def _match_injury_header(header: str, id_header: str) -> str:
    special_roles = {"code": "either", normalize_header(id_header): "id"}
    return special_roles.get(normalize_header(header)) or get_default_role(header) or ""


def _infer_injury_column_role(column: pd.Series[str], id_header: str) -> str:
    """Return the role of an injury table's `column`. Values decide on ICD-10 if the header is ambiguous."""
    role = _match_injury_header(str(column.name), id_header)
    if role in ("", "either", "icd_codes"):
        sample = column.head(1000).astype(str)
        is_injury = map_cells(sample, lambda x: injury_codes.is_icd_injury(extract_icd_codes(x)[0]), bool)
        min_fraction = 0 if role == "icd_codes" else 0.5
        if is_injury.mean() > min_fraction and (role or "icd" in normalize_header(str(column.name))):
            return "icd_codes"
        return "ais_codes" if role == "either" else ""
    return role


def apply_injury_codes(
    sheet: pd.DataFrame,
    roles: Mapping[str, str],
    injury_path: Path | None,
    patients: Patients,
    metadata: dict[str, Any],
    diagnostics: ParseDiagnostics,
    progress: Progress | None = None,
) -> Patients:
    """Grade `patients` from the injury codes in `sheet` and in the optional file at `injury_path`.

    AIS codes overwrite a patient's region grades, but not a recorded ISS or NISS. ICD-10 codes fill in
    missing values. `patients` and `metadata["injuries"]` are modified in place; use the returned patients.
    """
    sources = dict(iter_code_sources(sheet, roles, np.arange(len(sheet)), progress))
    if injury_path:
        header = next((header for header, role in roles.items() if role == "id"), None)
        if header is None:
            raise InputError(
                f"The patients need an id column to be matched with {injury_path.name}.",
                code="id_column_absent",
            )
        sources |= read_injury_table(injury_path, metadata["id"].rename(header), diagnostics, progress)
    clear_flagged_estimates(sheet, patients, diagnostics)
    if not sources:
        return patients
    injury_counts = np.zeros(len(patients), int)
    if ais := sources.get("ais_codes"):
        injury_counts = _apply_ais_codes(ais, patients, diagnostics, is_only_source=len(sources) == 1)
        metadata["injuries"] = np.where(injury_counts > 0, injury_counts, metadata.get("injuries", np.nan))
    if diagnoses := sources.get("icd_codes"):
        _apply_cause_codes(diagnoses.codes, patients, diagnostics)
        patients = _apply_icd_codes(diagnoses, injury_counts == 0, patients, diagnostics)
        unlocated = np.isnan(patients.get_rows(REGIONS)).all(axis=0) & (injury_counts == 0)
        diagnostics.report_rows(unlocated, "no_located_injury")
    else:
        diagnostics.report_rows(injury_counts == 0, "no_ais_code")
    return patients


def _apply_ais_codes(
    source: InjuryCodeSource, patients: Patients, diagnostics: ParseDiagnostics, *, is_only_source: bool
) -> Array:
    """Grade `patients` in place from `source`, and return each patient's injury count."""
    coded = source.codes
    invalid = coded.select_injuries(~coded.mark_injuries(list(map(parse_ais_code, coded.codes))))
    if is_only_source and len(invalid.code_indices) == len(coded.code_indices) > 0:
        raise InputError(
            f"0 of the {len(coded.code_indices):,} injury codes in '{source.name}' can be read. "
            "An AIS code is six digits, a dot and the severity, such as 140602.3, "
            f"not {coded.codes[coded.code_indices[0]][:40]!r}.",
            code="no_valid_injury_codes",
        )
    _report_invalid_codes(source.name, invalid, "invalid_ais_code", diagnostics, reject=True)
    columns, ungraded = grade_ais_injuries(coded, len(patients))
    counts = np.bincount(coded.patient_indices, minlength=len(patients))
    for name, values in columns.items():
        np.copyto(patients[name], values, where=np.isnan(patients[name]) if "iss" in name else counts > 0)
    diagnostics.report_rows(ungraded, "ungraded_injury")
    diagnostics.report("graded_from_ais", count=int((counts > 0).sum()))
    return counts


def _apply_icd_codes(
    source: InjuryCodeSource, without_ais: Array, patients: Patients, diagnostics: ParseDiagnostics
) -> Patients:
    """Estimate missing grades of the patients in the mask `without_ais`. AIS coding is assumed complete."""
    eligible = without_ais & np.isnan(patients.get_rows(REGIONS)).any(axis=0)
    coded = source.codes.select_injuries(eligible[source.codes.patient_indices])
    valid = coded.mark_injuries(list(map(injury_codes.parse_icd_code, coded.codes)))
    _report_invalid_codes(
        source.name, coded.select_injuries(~valid), "invalid_icd_code", diagnostics, reject=False
    )
    estimated = estimate_grades(patients, coded)
    if not (count := int(has_estimated_grades(estimated).sum())):
        return patients
    diagnostics.report("estimated_from_icd", count=count)
    return estimated


def _apply_cause_codes(coded: CodedInjuries, patients: Patients, diagnostics: ParseDiagnostics) -> None:
    """Fill in a missing injury type from a patient's external cause codes, if they all agree."""
    injury_types = [
        parse_injury_type(code.lower()) if (code := injury_codes.parse_icd_code(text)) else None
        for text in coded.codes
    ]
    labels = FIELDS["injury_type"].value_labels.values()
    injury_masks = [coded.mark_injuries([x == label for x in injury_types]) for label in labels]
    has_type = np.array([coded.mark_patients(mask, len(patients)) for mask in injury_masks])
    if (inferred := np.isnan(patients["injury_type"]) & (has_type.sum(axis=0) == 1)).any():
        patients["injury_type"][inferred] = has_type.argmax(axis=0)[inferred]
        diagnostics.report("type_from_cause_codes", count=int(inferred.sum()))


def _report_invalid_codes(
    header: str, invalid: CodedInjuries, code: str, diagnostics: ParseDiagnostics, *, reject: bool
) -> None:
    cells = np.array(invalid.codes, object)[invalid.code_indices]
    diagnostics.report_rows(invalid.patient_indices, code, header, cells=cells, reject=reject)
