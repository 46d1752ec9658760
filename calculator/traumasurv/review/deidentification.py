"""De-identification of reports: only clinical inputs and the columns marked as safe are shown."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import count, product
from typing import Any

import numpy as np
import pandas as pd

from traumasurv.clinical.injury_codes import is_icd_injury, parse_ais_code
from traumasurv.clinical.inputs import CustomPredictor
from traumasurv.clinical.normalization import normalize_header, to_header_key
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.diagnostics import Diagnostic, Diagnostics
from traumasurv.cohorts.io.text_columns import factorize_column
from traumasurv.cohorts.messages import UNREAD_COLUMN_CODES, WITHHELD
from traumasurv.cohorts.predictors import get_source_columns
from traumasurv.cohorts.shareable_values import has_shareable_values, is_shareable_category
from traumasurv.cohorts.vocabulary import DATE_ROLES, INJURY_CODE_ROLES
from traumasurv.evaluation.audit.analysis import Audit
from traumasurv.evaluation.audit.cases import UNCOVERED_CASE_NOTE
from traumasurv.evaluation.audit.funnel import MISSING_UNIT_LABEL
from traumasurv.evaluation.validation.analysis import Validation
from traumasurv.review.cases import TEXT_FIELDS, CaseEntry, ReviewCase, get_supplementary_columns
from traumasurv.review.text_check import TextChecker, get_text_checker

_FILTER_CONDITION_PATTERN = re.compile(r"(.*?)(\s*(?:[<>!=]=?|:)\s*)(.*?)( and (?=[^=<>]+[=<>])|$)")
_PSEUDONYM_ALPHABET = "ABCDEFGHJKLMPQRSTUVWXZ"  # omits letters that resemble digits or mean yes or no
_CODE_TOKEN_PATTERN = re.compile(r"\w+(?:\.\w+)*")


class _WithheldPredictor(CustomPredictor):
    def describe_value(self, value: float) -> str:
        return WITHHELD


class NullDeidentifier:
    """A de-identifier that changes nothing, for the window and for identified reports."""

    is_identified = True

    def redact_audit(self, audit: Audit) -> Audit:
        """Return `audit` with its identifying values removed or pseudonymized."""
        return audit

    def redact_cell(self, header: str, text: str) -> str:
        """Return the cell `text` of column `header` as it may be shown, which may be `WITHHELD`."""
        return text

    def redact_predictor(self, predictor: CustomPredictor) -> CustomPredictor:
        """Return the benchmark's `predictor`, changed to describe only the values that may be shown."""
        return predictor

    def redact_note(self, diagnostics: Diagnostics) -> str:
        """Format `diagnostics`, which are those of a single row, as the note that may be shown."""
        return str(diagnostics.format_row_notes(diagnostics[0].rows[:1])[0]) if diagnostics else ""

    def redact_entry(self, case: ReviewCase, row: int | None) -> CaseEntry:
        """Return the entry of `case` as it is printed. `row` is its index in the export, if any."""
        return case.entry

    def describe_pseudonyms(self) -> list[str]:
        """Return one sentence per pseudonymized column, mapping its pseudonyms to their values."""
        return []


class Deidentifier(NullDeidentifier):
    """A de-identifier that withholds every cell that is neither a clinical input nor in a safe column."""

    is_identified = False

    def __init__(self, audit: Audit, safe_columns: Collection[str] = ()) -> None:
        """De-identify the reports of `audit`. The columns with the headers `safe_columns` are shown whole."""
        self._cohort = cohort = audit.source
        self._safe_columns = safe_columns
        columns, optional_headers = get_supplementary_columns(cohort), list_optional_columns(cohort)
        self._safe_headers = {header for header in optional_headers if header in safe_columns}
        self._input_headers = {
            header
            for header, role in cohort.roles.items()
            if header not in columns and role not in ("id", *DATE_ROLES)
        }
        self._funnel_header, self._pseudonyms = "", {}
        if audit.funnel and audit.funnel.column in columns:
            self._funnel_header = audit.funnel.column
            names = {text.strip() for text in factorize_column(columns[self._funnel_header])[1]}
            self._pseudonyms = _assign_pseudonyms(names - {"", MISSING_UNIT_LABEL})

    def redact_audit(self, audit: Audit) -> Audit:
        def redact_cases(frame: pd.DataFrame) -> pd.DataFrame:
            parse_notes = audit.diagnostics.format_row_notes(
                audit.source.get_row_numbers()[frame["number"] - 1]
            )
            notes = np.where(frame["note"] == UNCOVERED_CASE_NOTE, UNCOVERED_CASE_NOTE, parse_notes)
            numbers = "" if number_is_id else frame["number"]
            return frame.assign(id="", number=numbers, age=np.floor(frame["age"]), note=notes)

        audit = withhold_quoted_cells(audit)
        number_is_id = audit.source.has_ids and _has_ids_ending_in_row_numbers(audit.source)
        funnel, options = audit.funnel, audit.options
        if funnel and (aliases := self._pseudonyms):
            units = {alias: funnel.units[name] for name, alias in aliases.items() if name in funnel.units}
            if MISSING_UNIT_LABEL in funnel.units:
                units[MISSING_UNIT_LABEL] = funnel.units[MISSING_UNIT_LABEL]
            funnel = replace(funnel, units=units)
        if selection := options.selection:
            name, condition_count = _FILTER_CONDITION_PATTERN.subn(self._redact_condition, selection.name)
            name = name if condition_count else self._text_checker.check_text(name)
            options = replace(options, selection=replace(selection, name=name))
        return replace(
            audit,
            options=options,
            funnel=funnel,
            records=replace(audit.records, without_outcome=[]) if number_is_id else audit.records,
            deaths=redact_cases(audit.deaths),
            unexpected_survivors=redact_cases(audit.unexpected_survivors),
        )

    def redact_cell(self, header: str, text: str) -> str:
        if header == self._funnel_header:
            return self._pseudonyms.get(text, WITHHELD)
        if header in self._safe_headers:
            return text
        return "; ".join(self._extract_valid_codes(self._cohort.roles.get(header, ""), text)) or WITHHELD

    def redact_predictor(self, predictor: CustomPredictor) -> CustomPredictor:
        patients = self._cohort.patients
        values = patients[predictor.name] if predictor.name in patients.fields else np.zeros(0)
        is_safe = predictor.label in self._safe_headers or has_shareable_values(predictor, values)
        is_funnel_column = to_header_key(predictor.label) == to_header_key(self._funnel_header)
        return predictor if is_safe and not is_funnel_column else _WithheldPredictor(**vars(predictor))

    def redact_note(self, diagnostics: Diagnostics) -> str:
        return super().redact_note(_withhold_file_text(diagnostics))

    def redact_entry(self, case: ReviewCase, row: int | None) -> CaseEntry:
        def redact_field(name: str) -> str:
            text: str = getattr(case.entry, name)
            if not text.strip():
                return text
            # Without the patient's row, the export cannot reveal that patient's name in unchecked text.
            checked_text = case.checked_texts.get(name, WITHHELD if row is None else text)
            return self._text_checker.check_text(checked_text)

        texts: dict[str, Any] = {name: redact_field(name) for name in TEXT_FIELDS}
        return replace(case.entry, **texts)

    def describe_pseudonyms(self) -> list[str]:
        key = "; ".join(f"{alias} is {name}" for name, alias in self._pseudonyms.items())
        return [f"{self._funnel_header} in the papers: {key}."] if key else []

    @cached_property
    def _text_checker(self) -> TextChecker:
        return get_text_checker(self._cohort, self._safe_columns)

    def _extract_valid_codes(self, role: str, text: str) -> list[str]:
        """Return the injury codes in the cell `text` of a column with `role`; none for any other role."""
        has_severity_column = "ais_severity" in self._cohort.roles.values()

        def is_valid(code: str) -> bool:
            if role == "ais_codes":
                return bool(parse_ais_code(code) or (has_severity_column and parse_ais_code(f"{code}.1")))
            return is_icd_injury(code) if role == "icd_codes" else len(code) == 1 and code.isdigit()

        return list(filter(is_valid, _CODE_TOKEN_PATTERN.findall(text))) if role in INJURY_CODE_ROLES else []

    def _redact_condition(self, condition: re.Match[str]) -> str:
        """Redact the value of a selection's `condition`, such as 'team=Red' or 'Any column: red'."""
        prefix, operator, value, separator = condition.groups()
        key = normalize_header(prefix.rpartition(", ")[2])
        headers = {header for header in get_source_columns(self._cohort) if normalize_header(header) == key}
        field_keys = {normalize_header(name) for x in FIELDS.values() for name in (x.name, x.label)}
        if self._funnel_header in headers:
            aliases = {name.casefold(): alias for name, alias in self._pseudonyms.items()}
            value = aliases.get(value.casefold(), WITHHELD)
        elif headers <= self._safe_headers | self._input_headers and (headers or key in field_keys):
            value = self._text_checker.check_text(value)
        else:
            value = WITHHELD
        return (prefix if headers else self._text_checker.check_text(prefix)) + operator + value + separator


def list_optional_columns(cohort: Cohort) -> list[str]:
    """Return the headers of the columns of `cohort` that reports withhold unless they are marked as safe."""
    headers = get_supplementary_columns(cohort)
    return [header for header in headers if cohort.roles.get(header) not in INJURY_CODE_ROLES]


def create_deidentifier(
    audit: Audit, *, identified: bool, safe_columns: Collection[str] = ()
) -> NullDeidentifier:
    """Return a de-identifier for `audit` that shows `safe_columns`, or all columns if `identified`."""
    return NullDeidentifier() if identified else Deidentifier(audit, safe_columns)


def redact_validation(validation: Validation) -> Validation:
    """Return `validation` without quoted cells, and with letters for categories that could be names."""
    characteristics = dict(validation.characteristics)
    for label in (label for name, label in validation.labels.items() if name not in FIELDS):
        groups = characteristics.get(label, {})
        categories = {category for statistics in groups.values() for category in statistics.counts}
        if not all(map(is_shareable_category, categories)):
            aliases = _assign_pseudonyms(categories).items()
            characteristics[label] = {
                group: replace(statistics, counts={alias: statistics.counts[name] for name, alias in aliases})
                for group, statistics in groups.items()
            }
    return replace(withhold_quoted_cells(validation), characteristics=characteristics)


def withhold_quoted_cells[T: (Audit, Validation)](result: T) -> T:
    """Return `result` without the file's cells in its `diagnostics`, `reading` and `doubts`."""
    diagnostics = _withhold_file_text(result.diagnostics)
    return replace(result, diagnostics=diagnostics, reading=diagnostics.summary, doubts=diagnostics.problems)


def _has_ids_ending_in_row_numbers(cohort: Cohort) -> bool:
    """Return whether some id of `cohort` equals its row's number, or many end in it, as 20250207 in 207."""
    ids = cohort.metadata["id"].astype(str).fillna("").str.removesuffix(".0").tolist()
    matches = [(str(number), text) for number, text in enumerate(ids, start=1) if text.endswith(str(number))]
    return len(matches) > len(ids) / 10 or any(text.lstrip("0") == number for number, text in matches)


def _withhold_file_text(diagnostics: Diagnostics) -> Diagnostics:
    """Withhold the cells in `diagnostics`, and the headers of unread columns, which could be names."""

    def withhold_headers(record: Diagnostic) -> Diagnostic:
        if "headers" in record.values:
            return replace(record, values={**record.values, "headers": [WITHHELD]})
        return replace(record, column=WITHHELD) if record.code in UNREAD_COLUMN_CODES else record

    return Diagnostics(map(withhold_headers, diagnostics.withhold_cells()))


def _assign_pseudonyms(names: Iterable[str]) -> dict[str, str]:
    """Assign letters to `names` in hash order, skipping any that is a word of a name, as in 'Team A'."""
    shuffled = sorted(names, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    reserved = {word.upper() for name in shuffled for word in re.findall(r"[^\W\d_]+", name)}
    aliases = ("".join(chars) for n in count(1) for chars in product(_PSEUDONYM_ALPHABET, repeat=n))
    return dict(zip(shuffled, (alias for alias in aliases if alias not in reserved), strict=False))
