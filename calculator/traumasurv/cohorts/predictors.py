"""Custom predictors: source columns that a model uses in addition to the screening inputs."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.inputs import (
    DECREASING,
    INCREASING,
    MAX_CUSTOM_PREDICTORS,
    NO_YES_CATEGORIES,
    SCREENING_INPUTS,
    UNCONSTRAINED,
    CustomPredictor,
    ModelInputs,
    get_custom_predictors,
    normalize_category,
)
from traumasurv.clinical.normalization import normalize_cell, to_header_key
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import FIELDS
from traumasurv.clinical.totals import TOTAL_COMPONENTS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.column_kinds import ColumnKind, infer_column_kind
from traumasurv.cohorts.diagnostics import (
    Diagnostic,
    Diagnostics,
    ParseDiagnostics,
    join_row_notes,
    select_invalid_cells,
)
from traumasurv.cohorts.leakage import detect_leakage
from traumasurv.cohorts.shareable_values import IDENTIFIER_REASON, has_shareable_values
from traumasurv.cohorts.vocabulary import PREDICTOR_ROLE_PREFIX, is_missing_cell
from traumasurv.errors import InputError

PREDICTOR_DIRECTIONS = {"worse": DECREASING, "better": INCREASING}  # effect of a higher value, or of yes
MIN_PATIENTS_PER_LEVEL = 10  # per category, and at or beyond each end of a numeric range
MIN_PREDICTOR_VALUES = 30
MAX_PREDICTOR_CATEGORIES = 16
_PREDICTOR_QUANTILE_COUNT = 48
_COMMON_MISSING_CODES = (-9999, -999, -99, -9, -2, -1, 99, 999, 9999, 99999)
_LAB_AFFIX_PATTERN = r"^[<>≤≥]=? ?| ?%$"  # a censored result such as '<0.5' is at the range's end anyway
_IDENTIFYING_KIND_LABELS = {
    ColumnKind.ID: "ids",
    ColumnKind.NAME: "names",
    ColumnKind.DATE: "dates or times",
    ColumnKind.TEXT: "free text",
}
_GENERIC_NUMERIC_PREDICTOR = CustomPredictor.from_definition("", "", 0, quantiles=(0, 1))


def get_source_columns(cohort: Cohort) -> dict[str, pd.Series[str]]:
    """Return every source column of `cohort`, unparsed, by header."""
    return {
        str(name): column
        for frame in (cohort.unmapped_columns, cohort.mapped_columns)
        for name, column in frame.items()
    }


def infer_custom_predictor(column: pd.Series[str], direction: int) -> CustomPredictor:
    """Define a numeric, yes/no or categorical predictor from the values of `column`.

    `direction` is its monotonic constraint. Raise `InputError` if the column is unsuitable.
    """
    header, (codes, texts) = str(column.name), _factorize_predictor_column(column)
    stripped = np.array([re.sub(_LAB_AFFIX_PATTERN, "", text) for text in texts], object)
    kind = infer_column_kind(pd.Series(stripped[codes], name=header))
    if kind.is_identifying:
        raise InputError(
            f"'{header}' holds {_IDENTIFYING_KIND_LABELS[kind]}, which cannot be a predictor.",
            code=f"{kind.name.lower()}_predictor",
        )
    counts = np.bincount(codes, minlength=len(texts))
    if counts[[bool(text) for text in texts]].sum() < MIN_PREDICTOR_VALUES:
        raise InputError(
            f"'{header}' is recorded for under {MIN_PREDICTOR_VALUES} of the patients with an outcome.",
            code="sparse_predictor",
        )
    name = f"{header} (added)" if header in FIELDS else header
    is_boolean = set(map(normalize_category, texts)) <= {*NO_YES_CATEGORIES, ""}
    if kind is ColumnKind.NUMBER and not is_boolean:
        values = _parse_predictor_texts(_GENERIC_NUMERIC_PREDICTOR, texts)[0][codes]
        return _build_numeric_predictor(name, header, direction, values)
    text_counts = Counter(dict(zip(texts, counts.tolist(), strict=True)))
    return _build_category_predictor(name, header, direction, text_counts)


def parse_predictor_column(predictor: CustomPredictor, column: pd.Series[str]) -> Array:
    """Return `column` as float32 values of `predictor`, shape (n,), with NaN where missing or invalid."""
    codes, texts = _factorize_predictor_column(column)
    return np.asarray(_parse_predictor_texts(predictor, texts)[0][codes])


def attach_custom_predictors(cohort: Cohort, inputs: ModelInputs) -> Cohort:
    """Return `cohort` with values for the custom predictors among `inputs`.

    A predictor without a column is missing for every patient, and is reported in `problems`.
    """
    fields = cohort.patients.fields
    pending = {name: x for name, x in get_custom_predictors(inputs).items() if fields.get(name) != x}
    if not pending:
        return cohort
    values, diagnostics = {}, ParseDiagnostics(cohort.get_row_numbers())
    for name, predictor in pending.items():
        if (column := _find_predictor_column(cohort, predictor)) is None:
            continue
        codes, texts = _factorize_predictor_column(column)
        numbers, invalid = _parse_predictor_texts(predictor, texts)
        values[name], (mask, cells) = numbers[codes], select_invalid_cells(texts, invalid, codes)
        diagnostics.report_rows(
            mask, "invalid_predictor_value", str(column.name), cells=cells, label=predictor.label
        )
    added = Diagnostics([*_find_absent_predictors(cohort, pending), *diagnostics.records])
    row_notes = pd.Categorical(cohort.metadata["note"])
    notes = [(row_notes.codes, row_notes.categories.tolist()), *added.iter_row_notes(diagnostics.row_numbers)]
    return replace(
        cohort,
        patients=cohort.patients.add_fields(values, pending),
        metadata=cohort.metadata.assign(note=join_row_notes(len(cohort), notes)),
        diagnostics=Diagnostics(cohort.diagnostics + added),
    )


def describe_absent_predictors(cohort: Cohort, inputs: ModelInputs) -> list[str]:
    """Return a warning for each custom predictor among `inputs` that has no column in `cohort`."""
    return list(_find_absent_predictors(cohort, inputs).problems)


def _find_absent_predictors(cohort: Cohort, inputs: ModelInputs) -> Diagnostics:
    return Diagnostics(
        Diagnostic("absent_predictor", predictor.label)
        for predictor in get_custom_predictors(inputs).values()
        if _find_predictor_column(cohort, predictor) is None
    )


def _find_predictor_column(cohort: Cohort, predictor: CustomPredictor) -> pd.Series[str] | None:
    """Return the column mapped to `predictor`, otherwise the one whose header matches its label."""
    columns, key = get_source_columns(cohort), to_header_key(predictor.label)
    role_key = to_header_key(PREDICTOR_ROLE_PREFIX + key)
    mapped = [header for header, role in cohort.roles.items() if to_header_key(role) == role_key]
    similar = [header for header in columns if to_header_key(header) == key]
    exact = [header for header in similar if header == predictor.label]
    return next((columns[header] for header in (*mapped, *exact, *similar) if header in columns), None)


def _factorize_predictor_column(column: pd.Series[str]) -> tuple[Array, list[str]]:
    """Return each row's text index and the unique texts, with all missing markers merged into ""."""
    codes, uniques = pd.factorize(column, use_na_sentinel=False)
    texts = ["" if pd.isna(text) else " ".join(str(text).replace("−", "-").split()) for text in uniques]
    # Keep every number: a negative one can be a measurement, such as a base excess of -1.
    cleaned = [x if re.match(r"-?\d", x) or not is_missing_cell(normalize_cell(x)) else "" for x in texts]
    remap, unique_texts = pd.factorize(pd.Index(cleaned, dtype=object))
    return remap[codes], unique_texts.tolist()


def _parse_predictor_texts(predictor: CustomPredictor, texts: list[str]) -> tuple[Array, Array]:
    """Return the float32 value of each of `texts`, and a mask of the invalid ones."""
    values, invalid = np.full(len(texts), np.nan, np.float32), np.zeros(len(texts), bool)
    for i, text in enumerate(texts):
        try:
            values[i] = predictor.parse_value(
                text if predictor.is_categorical else re.sub(_LAB_AFFIX_PATTERN, "", text)
            )
        except InputError:
            invalid[i] = True
    return values, invalid


def _build_numeric_predictor(name: str, header: str, direction: int, values: Array) -> CustomPredictor:
    """Space the quantiles evenly in z-score, to resolve the tails, where risk changes most."""
    values = np.sort(values[~np.isnan(values)])
    missing_codes = _detect_missing_codes(values)
    values = values[~np.isin(values, missing_codes)]
    quantiles: list[float] = []
    if len(values) > 2 * MIN_PATIENTS_PER_LEVEL:
        max_z = -NormalDist().inv_cdf(max((MIN_PATIENTS_PER_LEVEL - 0.5) / len(values), 0.002))
        z_scores = np.linspace(-max_z, max_z, _PREDICTOR_QUANTILE_COUNT)
        fractions = np.array([NormalDist().cdf(z) for z in z_scores])
        quantiles = sorted({float(f"{value:.4g}") for value in values[(fractions * len(values)).astype(int)]})
    if len(quantiles) < 2:
        raise _build_low_variance_error(header)
    return CustomPredictor.from_definition(
        name, header, direction, quantiles=tuple(quantiles), missing_codes=missing_codes
    )


def _detect_missing_codes(values: Array) -> tuple[float, ...]:
    """Return the common missing-value codes that occur at least 3 times and lie far from other `values`."""
    others = values[~np.isin(values, _COMMON_MISSING_CODES)]
    if not len(others):
        return ()
    low, high = np.quantile(others, [0.01, 0.99])
    outliers = [
        c for c in _COMMON_MISSING_CODES if not 2 * low - high <= c <= 2 * high - low or c < 0 <= others.min()
    ]
    return tuple(float(code) for code in outliers if np.count_nonzero(values == code) >= 3)


def _build_category_predictor(
    name: str, header: str, direction: int, counts: Counter[str]
) -> CustomPredictor:
    """Label each category with its most frequent spelling. Rare categories count as missing."""
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for text, count in counts.most_common():
        if key := normalize_category(text):
            spellings.setdefault(key, text)
            totals[key] += count
    common = sorted(key for key, count in totals.items() if count >= MIN_PATIENTS_PER_LEVEL)
    if len(common) > MAX_PREDICTOR_CATEGORIES or sum(totals[key] for key in common) < totals.total() / 2:
        raise InputError(
            f"'{header}' has {len(totals):,} different values. A predictor takes a number, or up to "
            f"{MAX_PREDICTOR_CATEGORIES} categories of at least {MIN_PATIENTS_PER_LEVEL} patients each.",
            code="too_many_categories",
        )
    if len(common) < 2:
        raise _build_low_variance_error(header)
    if tuple(common) == NO_YES_CATEGORIES:
        return CustomPredictor.from_definition(name, header, direction, categories=NO_YES_CATEGORIES)
    if direction:
        raise InputError(
            f"'{header}' holds categories, which have no order, so it can have no direction.",
            code="unordered_predictor",
        )
    categories = tuple(spellings[key] for key in common)
    return CustomPredictor.from_definition(name, header, direction, categories=categories)


def _build_low_variance_error(header: str) -> InputError:
    return InputError(
        f"'{header}' hardly varies: under {MIN_PATIENTS_PER_LEVEL} patients differ from the rest. "
        "If an empty cell there means no, write that in.",
        code="constant_predictor",
    )


@dataclass(frozen=True)
class PredictorCandidate:
    """A source column, evaluated as a potential custom predictor."""

    header: str
    predictor: CustomPredictor | None  # None if the column cannot be a predictor
    rejection_reason: str  # the error if `predictor` is None, otherwise its leakage reason or ""


def add_custom_predictors(cohort: Cohort, columns: Iterable[str], *, insist: bool = False) -> Cohort:
    """Return `cohort` with `columns` added as predictors for `train` and `adapt`.

    Each of `columns` is a header, optionally suffixed with ':worse' or ':better' for the effect of a higher
    value. Unless `insist` is set, a column is rejected if it is recorded after arrival, reveals the outcome
    or could hold identifiers.
    """
    directions = dict(_parse_predictor_spec(cohort, spec) for spec in columns)
    if len(directions) > MAX_CUSTOM_PREDICTORS:
        raise InputError(
            f"A model takes at most {MAX_CUSTOM_PREDICTORS} added columns, not {len(directions)}.",
            code="too_many_predictors",
        )
    predictors = {}
    for header, direction in directions.items():
        predictor = _build_custom_predictor(cohort, header, direction)
        if predictor.leakage_reason == IDENTIFIER_REASON and not insist:
            raise InputError(
                f"'{header}' is refused as a predictor: {IDENTIFIER_REASON}, and the model file would hold "
                "them. If they identify no one, or the model will not be shared, say so with `insist`.",
                code="identifying_predictor",
            )
        if predictor.leakage_reason and not insist:
            raise InputError(
                f"'{header}' is refused as a predictor: {predictor.leakage_reason}. The model would look "
                "better than it is, and would excuse the deaths that an audit is to find. If it really is "
                "known on arrival, say so with `insist`.",
                code="outcome_leakage",
            )
        predictors[predictor.name] = predictor
    return attach_custom_predictors(cohort, predictors)


def drop_custom_predictors(cohort: Cohort) -> Cohort:
    """Return `cohort` without its custom predictors."""
    fields = {name: x for name, x in cohort.patients.fields.items() if not isinstance(x, CustomPredictor)}
    return replace(cohort, patients=Patients(cohort.patients.get_rows(fields), fields))


def list_predictor_candidates(cohort: Cohort, progress: Progress | None = None) -> list[PredictorCandidate]:
    """Evaluate every source column of `cohort` that is not a built-in model input."""
    headers = [h for h in get_source_columns(cohort) if not _is_builtin_input_column(cohort, h)]
    candidates = []
    for index, header in enumerate(headers):
        if progress:
            progress(index / len(headers))
        try:
            predictor = _build_custom_predictor(cohort, header, UNCONSTRAINED)
            candidates.append(PredictorCandidate(header, predictor, predictor.leakage_reason))
        except InputError as error:
            candidates.append(PredictorCandidate(header, None, str(error)))
    return candidates


def _parse_predictor_spec(cohort: Cohort, spec: str) -> tuple[str, int]:
    """Parse `spec`, of the form 'header[:worse|:better]', into a header and a direction."""
    headers = list(get_source_columns(cohort))
    column, _, suffix = spec.rpartition(":")
    if spec in headers or not column:
        column, suffix = spec, ""
    elif suffix.strip().lower() not in PREDICTOR_DIRECTIONS:
        raise InputError(
            f"After '{column}:' comes worse or better, for what a higher value is, not '{suffix}'.",
            code="invalid_direction",
        )
    matches = [header for header in headers if to_header_key(header) == to_header_key(column)]
    if not matches:
        others = ", ".join(h for h in headers if not _is_builtin_input_column(cohort, h)) or "none"
        raise InputError(
            f"{cohort.name} has no column '{column}'. Its other columns are: {others}.", code="unknown_column"
        )
    direction = PREDICTOR_DIRECTIONS.get(suffix.strip().lower(), UNCONSTRAINED)
    return column if column in matches else matches[0], direction


def _is_builtin_input_column(cohort: Cohort, header: str) -> bool:
    return cohort.roles.get(header) in (*SCREENING_INPUTS, *TOTAL_COMPONENTS)


def _build_custom_predictor(cohort: Cohort, header: str, direction: int) -> CustomPredictor:
    if _is_builtin_input_column(cohort, header):
        label = FIELDS[cohort.roles[header]].label
        raise InputError(f"'{header}' is read as {label}, which every model uses.", code="builtin_predictor")
    column, survived = get_source_columns(cohort)[header][cohort.usable], cohort.survived[cohort.usable]
    predictor = infer_custom_predictor(column, direction)
    role, values = cohort.roles.get(header, ""), parse_predictor_column(predictor, column)
    reasons = [
        detect_leakage(predictor, role, values, survived),
        "" if has_shareable_values(predictor, values) else IDENTIFIER_REASON,
    ]
    return replace(predictor, leakage_reason=", and ".join(filter(None, reasons)))
