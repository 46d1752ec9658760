"""Schema overview for the mapping dialog, checks for required columns, and redaction of stored mappings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from traumasurv.clinical.normalization import normalize_cell
from traumasurv.clinical.screening import FIELDS, GCS_PARTS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.column_kinds import infer_column_kind
from traumasurv.cohorts.diagnostics import Diagnostic
from traumasurv.cohorts.io.text_columns import map_cells
from traumasurv.cohorts.mapping import ColumnMapping
from traumasurv.cohorts.parsers.columns import RawColumn, RawColumns
from traumasurv.cohorts.parsers.dates import DATE_ORDER_KEY
from traumasurv.cohorts.parsers.outcomes import DEATH_DATE_CONFLICT_KEY
from traumasurv.cohorts.schema.header_matching import has_role_concepts, tokenize_header
from traumasurv.cohorts.schema.inference import InferredSchema
from traumasurv.cohorts.schema.value_matching import compute_role_fit, get_sampled_numbers, has_role_signature
from traumasurv.cohorts.vocabulary import (
    DATE_ROLES,
    INJURY_CODE_ROLES,
    NO_PATTERN,
    OUTCOME_ROLES,
    REGION_ROLES,
    ROLE_CATEGORIES,
    ROLE_LABELS,
    ROLE_SCALES,
    SCALE_KEY,
    is_missing_cell,
)

# The data that predictions and audits require -> the roles that can supply it.
_REQUIREMENT_ROLES = {
    "Age": ("age", "birth_date"),
    "Gender": ("gender",),
    "Injury type": ("injury_type", "mechanism"),
    "Systolic BP": ("sbp", "rts_sbp", "rts"),
    "Respiratory rate": ("rr", "rts_rr", "rts"),
    "GCS": ("gcs_total", *GCS_PARTS, "rts_gcs", "rts"),
    "Injuries": ("iss", *REGION_ROLES, *INJURY_CODE_ROLES),
    "Outcome": (*OUTCOME_ROLES, "death_date"),
    "Id": ("id",),
    "Arrival date": ("arrival_date",),
}
_ESSENTIAL_REQUIREMENTS = ("Age", "GCS", "Injuries", "Outcome")
_MAX_CANDIDATE_COLUMNS = 5
_MAX_OVERVIEW_VALUES, _MAX_SELECTABLE_VALUES, _EXAMPLE_CELL_COUNT = 30, 500, 8
# Keys of `ColumnMapping.codes` that contain no cell content.
_COLUMN_LEVEL_KEYS = (DATE_ORDER_KEY, SCALE_KEY, DEATH_DATE_CONFLICT_KEY, "")


@dataclass(frozen=True)
class ColumnRequirement:
    """One kind of required data, such as age, and the columns that supply it or might."""

    label: str
    mapped_headers: list[str]  # the columns that supply it
    candidate_headers: list[str]  # unmapped columns that might, if it is essential and not supplied


def list_column_requirements(columns: RawColumns, roles: Mapping[str, str]) -> list[ColumnRequirement]:
    """Return each requirement with the `columns` that supply it under `roles` (header -> role)."""
    unmapped = [columns[header] for header, role in roles.items() if not role]
    unusable = () if "arrival_date" in roles.values() else ("birth_date",)
    usable = {
        h: role for h, role in roles.items() if role and role not in unusable and columns[h].sample_counts
    }
    requirements = []
    for label, accepted_roles in _REQUIREMENT_ROLES.items():
        mapped = [header for header, role in usable.items() if role in accepted_roles]
        needs_candidates = not mapped and label in _ESSENTIAL_REQUIREMENTS
        candidates = _find_candidate_columns(unmapped, accepted_roles) if needs_candidates else []
        requirements.append(ColumnRequirement(label, mapped, candidates))
    return requirements


def find_overlooked_columns(cohort: Cohort) -> Iterator[Diagnostic]:
    """Yield a warning for each unmapped age or death column of `cohort` that fills gaps in mapped ones."""
    missing = {"age": np.isnan(cohort.patients["age"]) & ~cohort.rejected, "dead": cohort.missing_outcome}
    for header, column in cohort.unmapped_columns.items():
        for concept in missing.keys() & tokenize_header(str(header)).concepts:
            if 0 < missing[concept].sum() < len(cohort):
                has_value = map_cells(column, _is_informative_cell, bool)
                if count := int((has_value & missing[concept]).sum()):
                    code = "unread_age_column" if concept == "age" else "unread_death_column"
                    yield Diagnostic(code, str(header), {"count": count})


def _is_informative_cell(text: str) -> bool:
    return not (is_missing_cell(normalized := normalize_cell(text)) or re.fullmatch(NO_PATTERN, normalized))


def _find_candidate_columns(unmapped: list[RawColumn], roles: tuple[str, ...]) -> list[str]:
    """Return the headers of `unmapped` columns that may have one of `roles`, header matches first."""
    nonempty = [column for column in unmapped if column.sample_counts]
    by_header = [c for c in nonempty if any(has_role_concepts(c.header, role) for role in roles)]
    by_values = (column for column in nonempty if _is_plausible_for_role(column, roles[0]))
    return [column.header for column in dict.fromkeys([*by_header, *by_values])][:_MAX_CANDIDATE_COLUMNS]


def _is_plausible_for_role(column: RawColumn, role: str) -> bool:
    if role == "outcome":
        is_short = all(len(text) <= 12 for text in column.sample_counts)
        is_binary = is_short and len(column.sample_counts) == 2 < column.sample_counts.total()
        return is_binary or has_role_signature(column, role)
    if compute_role_fit(column, role) < 0.9 or infer_column_kind(column.series).is_identifying:
        return False
    values = get_sampled_numbers(column)
    if role == "gcs_total":
        return 15 in values
    is_typical = role == "age" or bool({4, 9, 16, 25} & set(values[:3]))  # the most frequent ISS values
    return max(values, default=0) > 15 and is_typical


@dataclass(frozen=True)
class ColumnOverview:
    """One source column, as the mapping dialog displays it."""

    header: str
    role: str
    examples: str
    unresolved_values: frozenset[str | None]  # values with an open question; None stands for the role
    value_mapping: dict[str, str | None]  # listed values -> meaning, or None if there is none yet
    selectable_values: tuple[str, ...]  # values that the user can assign a meaning to
    value_counts: dict[str, int]


@dataclass(frozen=True)
class SchemaOverview:
    """The requirements and columns that the mapping dialog displays."""

    requirements: list[ColumnRequirement]
    columns: list[ColumnOverview]  # ordered: with questions, candidates for a requirement, mapped, others

    @classmethod
    def from_schema(cls, raw_columns: RawColumns, schema: InferredSchema) -> Self:
        """Build the overview of `raw_columns` under `schema`."""
        requirements = list_column_requirements(raw_columns, schema.roles)
        candidates = {header for requirement in requirements for header in requirement.candidate_headers}
        columns = [_build_column_overview(column, schema) for column in raw_columns.values()]
        columns.sort(key=lambda c: (not c.unresolved_values, c.header not in candidates, not c.role))
        return cls(requirements, columns)


def _build_column_overview(column: RawColumn, schema: InferredSchema) -> ColumnOverview:
    header = column.header
    role, codes = schema.mapping.columns[header], schema.mapping.codes.get(header, {})
    questions = [question for question in schema.questions if header in question.headers]
    unresolved = [value for question in questions for value in question.values or [None]]
    has_values = role in ROLE_LABELS and role != "id"
    counts = dict(column.value_counts.most_common(_MAX_SELECTABLE_VALUES)) if has_values else {}
    listed = list(codes)
    if role in ROLE_CATEGORIES:
        listed = [value for value in counts if value][:_MAX_OVERVIEW_VALUES]
    elif role in FIELDS:
        invalid = column.map_to_role(role, codes).count_invalid_values()
        listed += [value for value, _ in invalid.most_common(_MAX_OVERVIEW_VALUES)]
    roles_by_key = {SCALE_KEY: ROLE_SCALES, DATE_ORDER_KEY: DATE_ROLES}
    column_keys = [key for key, roles in roles_by_key.items() if role in roles]
    examples = column.series.head(100).unique()[:_EXAMPLE_CELL_COUNT]
    return ColumnOverview(
        header=header,
        role=role,
        examples=",  ".join(text[:60] for text in examples if text),
        unresolved_values=frozenset(unresolved),
        value_mapping={value: codes.get(value) for value in (*unresolved, *listed) if value is not None},
        selectable_values=(*column_keys, *sorted(counts, key=lambda value: (len(value), value))),
        value_counts=counts,
    )


def redact_mapping(mapping: ColumnMapping, columns: RawColumns, roles: Mapping[str, str]) -> ColumnMapping:
    """Return the part of `mapping` that is safe to store, given the file's `columns` and their `roles`.

    Drop the cell values of id, name, date and free-text columns, and all entries for absent columns.
    """
    mapping = mapping.match_headers(columns)
    codes = {}
    for header, entries in mapping.codes.items():
        series = columns[header].series
        is_private = roles.get(header) in ("id", *DATE_ROLES) or infer_column_kind(series).is_identifying
        codes[header] = {key: entries[key] for key in entries if key in _COLUMN_LEVEL_KEYS or not is_private}
    return ColumnMapping(mapping.columns, codes, mapping.encoding)
