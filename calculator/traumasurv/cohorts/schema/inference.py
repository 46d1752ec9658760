"""Schema inference, in order of precedence: the user's mapping, a registry preset, headers and values."""

from dataclasses import dataclass
from functools import lru_cache, partial

from bayestrees.types import Progress
from traumasurv.clinical.normalization import match_first_rule, normalize_cell, normalize_header
from traumasurv.clinical.screening import FIELDS, RTS_CODE_FIELDS
from traumasurv.cohorts.mapping import ColumnMapping, MappingQuestion
from traumasurv.cohorts.parsers.categories import parse_category
from traumasurv.cohorts.parsers.columns import MappedColumns, RawColumn, RawColumns
from traumasurv.cohorts.parsers.dates import DATE_ORDER_KEY, DATE_ORDERS
from traumasurv.cohorts.parsers.outcomes import DEATH_DATE_CONFLICT_KEY
from traumasurv.cohorts.parsers.screening_inputs import append_age_units
from traumasurv.cohorts.schema.header_matching import get_default_role, tokenize_header
from traumasurv.cohorts.schema.presets import REGISTRY_PRESETS, RegistryPreset
from traumasurv.cohorts.schema.role_assignment import assign_roles
from traumasurv.cohorts.schema.value_checks import (
    NUMBER_CHOICE,
    check_date_order,
    check_death_columns,
    check_empty_regions,
    check_outcome_conflicts,
    check_sentinel_codes,
    check_unknown_categories,
    check_value_scales,
)
from traumasurv.cohorts.schema.value_matching import infer_column_categories, is_parsable_cell
from traumasurv.cohorts.vocabulary import (
    QUANTITY_ROLES,
    REGION_ROLES,
    ROLE_CATEGORIES,
    ROLE_LABELS,
    ROLE_SCALES,
    SCALE_KEY,
    SCALE_OTHER,
    SCALE_RTS_CODES,
    UNINJURED,
    UNKNOWN,
    is_missing_cell,
)
from traumasurv.errors import InputError

# Each check yields questions or resolved mappings, and sees the suggested answers of earlier checks.
_VALUE_CHECKS = (
    check_unknown_categories,
    check_value_scales,
    check_sentinel_codes,
    check_empty_regions,
    check_date_order,
    check_death_columns,
)


@dataclass(frozen=True)
class InferredSchema:
    """The mapping under which a file is read, and the questions that remain about it."""

    mapping: ColumnMapping  # all roles and resolved codes, including the suggested answers to `questions`
    questions: tuple[MappingQuestion, ...]

    @property
    def roles(self) -> dict[str, str]:
        """The effective role of each header, after applying the column's scale."""
        roles = {}
        for header, role in self.mapping.columns.items():
            role_by_scale = {SCALE_RTS_CODES: RTS_CODE_FIELDS.get(role, ""), SCALE_OTHER: ""}
            roles[header] = role_by_scale.get(self.mapping.codes.get(header, {}).get(SCALE_KEY, ""), role)
        return roles

    def map_columns(self, raw_columns: RawColumns) -> MappedColumns:
        """Apply the roles and codes to `raw_columns`, omitting the columns without a built-in role."""
        columns = MappedColumns(
            raw_columns[header].map_to_role(role, self.mapping.codes.get(header, {}))
            for header, role in self.roles.items()
            if role in ROLE_LABELS
        )
        if (age := columns.find_role("age")) and (unit := columns.find_role("age_unit")):
            columns[columns.index(age)] = append_age_units(age, unit)
        return columns


@lru_cache(1000)
def is_known_header(header: str) -> bool:
    """Return whether `header` matches a role and is not also a cell value, such as 'dead' or 'M'.

    The second condition keeps a data row from being detected as the header row.
    """
    text = normalize_cell(header)
    is_short_or_type = len(text) == 1 or text in ROLE_CATEGORIES["injury_type"]
    if text.isalpha() and (is_short_or_type or parse_category("outcome", text)):
        return False
    key = normalize_header(header)
    return bool(get_default_role(header)) or any(key in preset.roles for preset in REGISTRY_PRESETS)


def infer_schema(
    columns: RawColumns, overrides: ColumnMapping, preset: RegistryPreset, progress: Progress
) -> InferredSchema:
    """Infer the roles and codes of `columns`. `overrides` takes precedence over `preset`."""
    overrides = overrides.match_headers(columns)
    for column in columns.values():
        column.progress = progress
    preset_roles = {header: role for header in columns if (role := preset.get_role(header)) is not None}
    assigned = set(overrides.columns.values()) - {"outcome"}
    preset_roles = {header: role for header, role in preset_roles.items() if not role or role not in assigned}
    roles, questions = assign_roles(
        columns, preset_roles | overrides.columns, overrides.codes, preset.inferable_roles, progress
    )
    codes = {}
    for header, role in roles.items():
        progress(1)
        if role in ROLE_LABELS:
            _validate_mapping_codes(header, role, explicit := overrides.codes.get(header, {}))
            codes[header] = _infer_default_codes(columns[header], role, preset) | explicit
    mapping = ColumnMapping(roles, codes, overrides.encoding)
    for check in (*_VALUE_CHECKS, partial(check_outcome_conflicts, explicit_headers=overrides.columns)):
        progress(1)
        for result in list(check(InferredSchema(mapping, ()).map_columns(columns))):
            if isinstance(result, MappingQuestion):
                questions.append(result)
            mapping |= result.to_mapping() if isinstance(result, MappingQuestion) else result
    return InferredSchema(mapping, tuple(questions))


def get_mapping_choices(role: str, key: str) -> tuple[str, ...]:
    """Return the meanings allowed for `key`, a normalized cell or column-level key of a `role` column."""
    column_choices = {
        SCALE_KEY: ROLE_SCALES.get(role, ()),
        DATE_ORDER_KEY: DATE_ORDERS,
        DEATH_DATE_CONFLICT_KEY: ("dead", "alive"),
    }
    if key in column_choices:
        return column_choices[key]
    if role in ROLE_CATEGORIES:
        return (*ROLE_CATEGORIES[role], UNKNOWN)
    choices = [UNKNOWN]
    if role == "death_date":
        choices += ["alive", "dead"]
    if role in REGION_ROLES:
        choices.append(UNINJURED)
    if role.startswith("gcs_"):
        choices.append("not testable")
    if role in FIELDS or role in QUANTITY_ROLES:
        choices.append(NUMBER_CHOICE)
    return tuple(choices)


def _infer_default_codes(column: RawColumn, role: str, preset: RegistryPreset) -> dict[str, str]:
    """Return the codes of `column` by precedence: `preset`, the header's legend and unit, default rules."""
    header, rules = tokenize_header(column.header), preset.get_rules(column.header)
    if role in ROLE_CATEGORIES:
        codes = infer_column_categories(column, role, set(column.normalized_texts) - {""})
    else:
        codes = {code: UNKNOWN for code, label in header.legend.items() if is_missing_cell(label)}
        units = [unit for unit in ROLE_SCALES.get(role, ()) if unit in header.concepts]
        codes |= {SCALE_KEY: units[0]} if units and units[0] != ROLE_SCALES[role][0] else {}
    if rules and role != "id":
        texts = set(column.normalized_texts)
        codes |= {text: meaning for text in texts if (meaning := match_first_rule(rules, text))}
    return codes


def _validate_mapping_codes(header: str, role: str, codes: dict[str, str]) -> None:
    for text, meaning in codes.items():
        allowed = get_mapping_choices(role, text)
        if not (is_parsable_cell(role, meaning) if NUMBER_CHOICE in allowed else meaning in allowed):
            raise InputError(
                f"The mapping reads '{text}' in '{header}' as '{meaning}'. Use one of: {', '.join(allowed)}.",
                code="invalid_mapping_code",
            )
