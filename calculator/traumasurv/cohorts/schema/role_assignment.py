"""Assignment of roles to columns.

A role is assigned if both the header and the values match it. If only one matches, the role is suggested in a
question.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bayestrees.types import Progress
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, SCREENING_NAMES
from traumasurv.cohorts.mapping import MappingQuestion
from traumasurv.cohorts.parsers.columns import RawColumn, RawColumns
from traumasurv.cohorts.schema.header_matching import HeaderMatch, find_header_matches, tokenize_header
from traumasurv.cohorts.schema.value_matching import (
    BARE_NUMBER_PATTERN,
    compute_match_fraction,
    compute_role_fit,
    get_sampled_numbers,
    has_icd_injury_codes,
    has_role_signature,
    infer_column_categories,
)
from traumasurv.cohorts.vocabulary import (
    INJURY_CODE_ROLES,
    MULTI_COLUMN_ROLES,
    NO_PATTERN,
    OUTCOME_ROLES,
    REGION_ROLES,
    ROLE_CATEGORIES,
    ROLE_LABELS,
    ROLE_SCALES,
    YES_PATTERN,
)

# Roles that affect a prediction, so that uncertainty about them justifies a question.
_SIGNIFICANT_ROLES = {
    *SCREENING_NAMES, *REGION_ROLES, *OUTCOME_ROLES, "gcs_total", "iss", "rts", "birth_date", "death_date",
    "signs_of_life", "mechanism", "gcs_qualifier", "breathing", "ais_codes", "icd_codes",
}  # fmt: skip
# A role is optional, and raises no question, if every role in one of its sets is assigned.
_ROLE_SUBSTITUTES = {
    "age": [{"birth_date"}],
    "birth_date": [{"age"}],
    "injury_type": [{"mechanism"}],
    "mechanism": [{"injury_type"}],
    "gcs_total": [set(GCS_PARTS)],
    "rts": [{"sbp", "rr", "gcs_total"}, {"sbp", "rr", *GCS_PARTS}],
    "ais_codes": [{"head"}, {"iss_head_neck"}],
    "icd_codes": [{"ais_codes"}, {"head"}, {"iss_head_neck"}],
    **{region: [{"ais_codes"}] for region in REGION_ROLES},
}
_VALUE_DETECTABLE_ROLES = (
    *OUTCOME_ROLES, "gender", "ais_codes", "icd_codes", "mechanism", "gcs_total", "sbp", "arrival_date",
)  # fmt: skip
_CUMULATIVE_ROLES = ("ais_codes", "icd_codes", "gcs_qualifier")  # every column adds data, so none is skipped
_ISS_REGION_ROLES = {"head": "iss_head_neck", "thorax": "iss_chest", "abdomen": "iss_abdomen"}
_MAX_CATEGORY_CODES = 30
_KEY_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class RoleCandidate:
    """A column whose header matches a role, and whether its values match too."""

    header: str
    header_match: HeaderMatch
    values_match: bool


def is_optional_role(role: str, assigned_roles: set[str]) -> bool:
    """Return whether `role` adds nothing to a prediction, given `assigned_roles`."""
    if role == "arrival_date":
        return "age" in assigned_roles or "birth_date" not in assigned_roles
    if role == "age_unit":
        return "age" not in assigned_roles
    substitutes = _ROLE_SUBSTITUTES.get(role, ())
    return role not in _SIGNIFICANT_ROLES or any(roles <= assigned_roles for roles in substitutes)


def guess_roles(
    candidates: list[RoleCandidate],
    skipped: set[str],
    roles: Mapping[str, str],
    columns: RawColumns,
    inferable_roles: tuple[str, ...],
) -> dict[str, str]:
    """Return the suggested role of each column that needs a question, or "" if it probably has none.

    Args:
        candidates: Header matches that were not accepted outright.
        skipped: Headers whose role is fixed or already in a question.
        roles: The roles assigned so far, by header.
        inferable_roles: The roles that may be suggested.
    """
    assigned, guesses = set(roles.values()), dict[str, str]()

    def is_needed(role: str) -> bool:
        is_open = role in _CUMULATIVE_ROLES or (role not in assigned and role not in guesses.values())
        return is_open and role in inferable_roles and not is_optional_role(role, assigned)

    def detect_role(column: RawColumn) -> str:
        needed_roles = filter(is_needed, _VALUE_DETECTABLE_ROLES)
        return next((role for role in needed_roles if has_role_signature(column, role)), "")

    for candidate in sorted(candidates, key=lambda c: (not c.values_match, c.header_match.rank)):
        match, column = candidate.header_match, columns[candidate.header]
        role = match.role
        if (
            is_needed(role)
            and candidate.values_match
            and (role != "gcs_qualifier" or _is_arrival_gcs_qualifier(column, roles, columns))
        ):
            guesses[candidate.header] = role
        elif is_needed(role) and match.is_exact and match.rank == 0 and role in FIELDS:
            guesses[candidate.header] = detect_role(column)
    for header, column in columns.items():
        is_other_time = tokenize_header(header).concepts & {"other", "department", "days", "months", "years"}
        is_unassigned = not (roles[header] or header in skipped or header in guesses or is_other_time)
        if is_unassigned and (role := detect_role(column)):
            guesses[header] = role
    if "id" not in assigned and assigned & {"ais_codes", "icd_codes"} and assigned & {"age", "birth_date"}:
        unmapped = [columns[h] for h in columns if not (roles[h] or h in skipped or h in guesses)]
        per_patient = [columns[h] for h in columns if roles[h] not in ("", *INJURY_CODE_ROLES, *REGION_ROLES)]
        if key := _find_patient_key(unmapped, per_patient):
            guesses[key] = "id"
    return guesses


def build_role_questions(guesses: Mapping[str, str], columns: RawColumns) -> Iterator[MappingQuestion]:
    """Yield a question for each role in `guesses` (header -> role), with a single one for all regions."""
    groups = defaultdict(list)
    for header, role in guesses.items():
        label = "AIS grades by region" if role in REGION_ROLES else ROLE_LABELS.get(role, "")
        groups[label or header, bool(role)].append(header)
    for (label, has_role), headers in groups.items():
        first, suggestions = headers[0], {header: guesses[header] for header in headers}
        if has_role:
            timing = " on arrival" if guesses[first].startswith(("gcs", "sbp", "rr")) else ""
            details = {"verb": "Do" if headers[1:] else "Does", "label": label, "timing": timing}
            yield MappingQuestion("uncertain_role", tuple(headers), suggestions=suggestions, details=details)
        else:
            examples = tuple(value for value, _ in columns[first].sample_counts.most_common(3))
            yield MappingQuestion("unexpected_values", (first,), suggestions=suggestions, examples=examples)


def _find_patient_key(unmapped: list[RawColumn], per_patient: list[RawColumn]) -> str | None:
    """With one row per injury, find the `unmapped` column that repeats only when all `per_patient` do."""

    def get_first_cells(column: RawColumn) -> list[str]:
        return column.series.iloc[:_KEY_SAMPLE_ROWS].tolist()

    patients = list(zip(*map(get_first_cells, per_patient), strict=True))
    if not 1 < len(set(patients)) < len(patients):
        return None
    keys = {column.header: get_first_cells(column) for column in unmapped}
    counts = {
        header: len(set(key))
        for header, key in keys.items()
        if all(key) and len(set(key)) == len(set(zip(key, patients, strict=True))) < len(key)
    }
    return max(counts, key=counts.__getitem__, default=None)


def _is_arrival_gcs_qualifier(flag: RawColumn, roles: Mapping[str, str], columns: RawColumns) -> bool:
    """Return whether the patients marked in `flag` were nonverbal. If not, it refers to a later time."""
    codes = infer_column_categories(flag, "gcs_qualifier", flag.value_counts)
    flagged = flag.map_to_role("gcs_qualifier", codes).values > 0
    for role, max_score in (("gcs_verbal", 1), ("gcs_total", 11)):
        for header in (header for header in roles if roles[header] == role):
            scores = columns[header].map_to_role(role, {}).values[flagged]
            return bool((scores > 0).any() and np.mean(scores > max_score) < 0.2)
    return False


def assign_roles(
    columns: RawColumns,
    fixed_roles: Mapping[str, str],
    coded_headers: Collection[str],
    inferable_roles: tuple[str, ...],
    progress: Progress,
) -> tuple[dict[str, str], list[MappingQuestion]]:
    """Return the role of each of `columns`, which is the suggested one if uncertain, and the questions.

    Args:
        fixed_roles: Roles by header, from the user's mapping or a preset.
        coded_headers: Columns with user-defined codes, whose raw values need not match their role.
        inferable_roles: The roles that may be assigned to the other columns.
    """
    roles = {header: fixed_roles.get(header, "") for header in columns}
    by_role = defaultdict(list)
    for header, column in columns.items():
        progress(1)
        if header in fixed_roles:
            continue
        if candidate := _find_role_candidate(column, header in coded_headers, inferable_roles):
            by_role[candidate.header_match.role].append(candidate)
    uncertain = []
    for role, candidates in by_role.items():
        is_fixed = role in fixed_roles.values()
        is_available = role in MULTI_COLUMN_ROLES or not is_fixed
        selected = _select_role_candidates(role, candidates, columns, is_fixed) if is_available else []
        roles |= {candidate.header: role for candidate in selected}
        uncertain += [candidate for candidate in candidates if candidate not in selected]
    _drop_unusable_roles(roles, fixed_roles, columns)
    questions = list(_resolve_role_conflicts(roles, columns))
    skipped = {*fixed_roles, *(header for question in questions for header in question.headers)}
    guesses = guess_roles(
        [c for c in uncertain if c.header not in skipped], skipped, roles, columns, inferable_roles
    )
    roles |= guesses
    assigned = set(roles.values())
    if assigned & {"iss_head_neck", "iss_extremities"} and not assigned & {"neck", "spine"}:
        roles |= {h: _ISS_REGION_ROLES.get(role, role) for h, role in roles.items() if h not in fixed_roles}
    questions += build_role_questions({header: roles[header] for header in guesses}, columns)
    if not assigned & {*FIELDS, "ais_codes", "icd_codes", "id"} and not questions:
        questions.append(MappingQuestion("no_known_header", (next(iter(roles)),), examples=tuple(roles)[:8]))
    return roles, questions


def _find_role_candidate(
    column: RawColumn, has_codes: bool, inferable_roles: tuple[str, ...]
) -> RoleCandidate | None:
    """Return the best header match of `column`, preferring exact matches and then matching values."""
    candidates = [
        RoleCandidate(column.header, c, _has_matching_values(column, c) or (has_codes and c.is_exact))
        for c in find_header_matches(column.header)
        if c.role in inferable_roles
    ]
    return max(candidates, key=lambda c: (c.header_match.is_exact, c.values_match), default=None)


def _has_matching_values(column: RawColumn, match: HeaderMatch) -> bool:
    if not match.is_exact:
        if match.role in GCS_PARTS and "gcs" not in tokenize_header(column.header).concepts:
            return False  # such as "Verbal consent"
        # A region column of only 0 and 1, such as "Head CT", is a flag rather than a grade.
        graded = match.role not in REGION_ROLES or max(get_sampled_numbers(column), default=0) > 1
        return graded and compute_role_fit(column, match.role) >= 0.8
    if not column.sample_counts or compute_role_fit(column, match.role) >= 0.5:
        return True
    if match.role in REGION_ROLES:
        return compute_match_fraction(column, re.compile(f"{YES_PATTERN}|{NO_PATTERN}").fullmatch) >= 0.5
    # Out-of-range numbers may be in another scale, which `check_value_scales` evaluates.
    return match.role in ROLE_SCALES and compute_match_fraction(column, BARE_NUMBER_PATTERN.fullmatch) >= 0.5


def _select_role_candidates(
    role: str, candidates: list[RoleCandidate], columns: RawColumns, is_fixed: bool
) -> list[RoleCandidate]:
    """Return the `candidates` that get `role` without a question. Their codes may still raise one."""

    def is_coded(candidate: RoleCandidate) -> bool:
        if role not in ROLE_CATEGORIES:
            return False
        column = columns[candidate.header]
        numbers = get_sampled_numbers(column)
        is_enum = len(column.sample_counts) <= _MAX_CATEGORY_CODES and all(x.is_integer() for x in numbers)
        # Under these headers, unrecognized words usually belong to a different variable.
        if role == "injury_type" or candidate.header_match.rank:
            return is_enum and all(re.fullmatch(r".|\d+", text) for text in column.sample_counts)
        return is_enum or not numbers

    def is_ais_column(candidate: RoleCandidate) -> bool:
        """Accept invalid AIS codes too, so that they are reported instead of read as uninjured."""
        if role != "ais_codes" or not candidate.header_match.is_exact:
            return False
        names_codes = bool(tokenize_header(candidate.header).concepts & {"code", "predot"})
        return names_codes or any(c.values_match for c in candidates)

    if role in ("ais_codes", "icd_codes"):  # the values are conclusive, even with an inexact header
        return [c for c in candidates if c.values_match or is_ais_column(c)]
    accepted = [c for c in candidates if c.header_match.is_exact and (c.values_match or is_coded(c))]
    if role == "id" and not accepted:
        return [c for c in candidates if set(columns[c.header].sample_counts.values()) == {1}][:1]
    if role in MULTI_COLUMN_ROLES:
        best_rank = 0 if is_fixed else min((c.header_match.rank for c in accepted), default=0)
        return [c for c in accepted if c.header_match.rank == best_rank]
    if role == "id":  # keep all for comparison, since a key with duplicates may be the patient's
        return sorted(accepted, key=lambda c: (not columns[c.header].sample_counts, c.header_match.rank))

    def rank_candidate(candidate: RoleCandidate) -> tuple[bool, bool, int]:
        return (
            not candidate.values_match,
            not columns[candidate.header].sample_counts,
            candidate.header_match.rank,
        )

    return [c for c in accepted if rank_candidate(c) == min(map(rank_candidate, accepted))]


def _drop_unusable_roles(roles: dict[str, str], fixed_roles: Mapping[str, str], columns: RawColumns) -> None:
    """Clear, in place, the `roles` that depend on an absent column, and ICD-10 columns without injuries."""

    def get_columns(role: str) -> list[RawColumn]:
        return [columns[header] for header in roles if roles[header] == role]

    age_units = set(ROLE_SCALES["age"])
    unitless_ages = [c for c in get_columns("age") if not tokenize_header(c.header).concepts & age_units]
    # A department's deaths, such as those in the operating room, do not identify survivors.
    outcomes = get_columns("outcome") + get_columns("ed_outcome")
    usable = {
        "age_unit": bool(unitless_ages),
        "ed_outcome": any("department" not in tokenize_header(c.header).concepts for c in outcomes),
        "icd_codes": any(map(has_icd_injury_codes, get_columns("icd_codes"))),
        "ais_severity": len(get_columns("ais_codes")) == len(get_columns("ais_severity")),
    }
    parts = [role for role in GCS_PARTS if get_columns(role)]
    if len(parts) == 1:  # a lone 'M' or 'Eye' column may be a flag
        column = get_columns(parts[0])[0]
        names_gcs = bool(tokenize_header(column.header).concepts & {"gcs", "response"})
        usable[parts[0]] = names_gcs or max(get_sampled_numbers(column), default=0) > 1
    roles |= {h: "" for h, role in roles.items() if h not in fixed_roles and not usable.get(role, True)}


def _resolve_role_conflicts(roles: dict[str, str], columns: RawColumns) -> Iterator[MappingQuestion]:
    """Keep each single-column role on its best column, in place, and yield a question where it matters."""
    for role, label in ROLE_LABELS.items():
        headers = [header for header in roles if roles[header] == role]
        if len(headers) < 2 or role in MULTI_COLUMN_ROLES:
            continue
        headers.sort(key=lambda header: _rank_column(columns[header], role))
        needs_question = not is_optional_role(role, set(roles.values())) or role == "arrival_date"
        if role == "id":
            id_columns = [
                columns[h] for h in headers if _rank_column(columns[h], role)[0] <= 2 or h == headers[0]
            ]
            needs_question = any(
                len(id_columns[0].unique_texts) > 1.25 * len(c.unique_texts) for c in id_columns
            )
            headers.sort(key=lambda header: needs_question and len(columns[header].unique_texts))
        roles |= dict.fromkeys(headers[1:], "")
        if needs_question:
            suggestions, details = {header: roles[header] for header in headers}, {"label": label}
            yield MappingQuestion("role_conflict", tuple(headers), suggestions=suggestions, details=details)


def _rank_column(column: RawColumn, role: str) -> tuple[int, bool]:
    """Return a sort key, lowest first, that prefers non-empty columns, better matches and arrival values."""
    rank = min((match.rank for match in find_header_matches(column.header) if match.role == role), default=0)
    is_on_arrival = bool(tokenize_header(column.header).concepts & {"ed", "first", "arrival"})
    return rank if column.sample_counts else rank + 9, not is_on_arrival
