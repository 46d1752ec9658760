"""The message template of each diagnostic code and question code, and the formatter that fills them in.

Text from the user's file enters a diagnostic only through `{cell}` (the cell of one row) or `{cells}`.
"""

import string
from typing import Any

from traumasurv.clinical.injury_codes import UNGRADED_NOTE
from traumasurv.cohorts.vocabulary import PREDICTOR_ROLE_PREFIX
from traumasurv.formatting import format_count, format_list

WITHHELD = "[withheld]"
_UNTESTABLE_GCS = "Intubated, sedated or eyes closed, so part of the GCS is not testable"
_ASSISTED_BREATHING = "Breathing was assisted, so the rate is unknown"

SUMMARY_TEMPLATES = {
    "patient_counts": "{count:{noun}}: {alive:,} alive, {dead:,} dead, {unknown:,} without an outcome.",
    "simulated": "{count:,} synthetic patients. None of them is a real person.",
    "registry_preset": "{description}",
    "single_worksheet": "Only the worksheet {cells} was read.",
    "assumed_encoding": "The file is not UTF-8, so its encoding was taken to be Windows-1252. "
    "If {cells} looks wrong, the encoding is the cause. {hint}",
    "rejected_rows": "{count:row} kept without a number, with the reason in the note.",
    "renamed_columns": "Read {columns}.",
    "absent_inputs": "Not in the file, so unknown: {labels}.",
    "merged_rows": "{row_count:,} rows were joined into {count:patient}.",
    "no_id_column": "There is no id column, so the patients were numbered from 1.",
    "excluded_outcome": "{outcome}, so left out of statistics: {count:,}.",
    "several_outcome_columns": "Several columns give the outcome. {precedence}",
    "age_over_89": "An age given as over 89 was read as 90.",
    "age_from_birth_date": "Age was worked out from {column!r} and the arrival date ({count:patient}).",
    "empty_region_uninjured": "An empty region beside a graded one was read as uninjured ({count:patient}).",
    "untestable_gcs": _UNTESTABLE_GCS + ": {count:patient}.",
    "assisted_breathing": _ASSISTED_BREATHING + ": {count:patient}.",
    "estimates_cleared": "Grades that the column '{column}' names were not taken as given.",
    "graded_from_ais": "Injuries were graded from the AIS codes of {count:patient}.",
    "estimated_from_icd": "Injury grades were estimated from the ICD-10 codes of {count:patient}, "
    "and so was ISS where the file has none.",
    "type_from_cause_codes": "Cause codes gave the injury type of {count:patient}.",
}
# These two groups appear in the note of each affected row, and once among the problems.
CELL_TEMPLATES = {
    "invalid_value": "{label} must be {expected}, not {cell}.",
    "invalid_date": "{cell} is not a date.",
    "invalid_ais_code": "{cell} is not an AIS code.",
    "invalid_icd_code": "{cell} is not an ICD-10 code, so regions without a code are unknown.",
}
_ROW_TEMPLATES = {
    "duplicate_id": "Duplicate id.",
    "duplicate_row": "The row is a copy of an earlier one, and may be the same patient.",
    "conflicting_rows": "Rows of this id seem to be one stay, but differ in '{column}'. "
    "Keep the row from arrival, or give each stay its own id or arrival date.",
    "totals_row": "This looks like a row of totals, not a patient.",
    "empty_row": "None of the tests has a value.",
    "overlong_row": "The row has more cells than headings.",
    "truncated_row": "The row has too few cells: it may be cut off.",
    "short_row": "The row ends early, in columns that go unread.",
    "conflicting_outcomes": "One column says alive and another dead: read as dead.",
    "death_after_discharge": "The death was after discharge: not counted.",
    "hospice_discharge": "Discharged to a hospice, which counts as alive.",
    "age_without_unit": "The age has no unit, so it was read as years.",
    "impossible_age": "The dates of birth and arrival give no possible age, so it is unknown.",
    "unknown_mechanism": "{column!r} does not tell the injury type, so it is unknown.",
    "rts_without_measurements": "RTS is low, but lacks its measurements. "
    "TRISS uses it; the model cannot, and may be too hopeful.",
    "conflicting_total": "{reason}",
    "implausible_values": "{reason}",
    "ungraded_injury": UNGRADED_NOTE,
    "no_ais_code": "No AIS code was found for this patient.",
    "no_located_injury": "No code places an injury for this patient.",
    "ambiguous_injury_id": "Injuries cannot be matched to an id that several rows share.",
    "truncated_injury_row": "A row of {file} for this patient has too few cells.",
    "overlong_injury_row": "A row of {file} for this patient has too many cells.",
}
NOTE_TEMPLATES = _ROW_TEMPLATES | {
    "excluded_outcome": "{outcome}: left out of statistics.",
    "untestable_gcs": f"{_UNTESTABLE_GCS}.",
    "assisted_breathing": f"{_ASSISTED_BREATHING}.",
    "invalid_predictor_value": "{label} is not a number, and counts as unknown.",
}
PROBLEM_TEMPLATES = {
    **{code: "{rows}: " + template for code, template in _ROW_TEMPLATES.items()},
    **{code: "{rows}, column '{column}': " + template for code, template in CELL_TEMPLATES.items()},
    "similar_worksheets": "The rows of {cells}, with like headings, are not among the patients.",
    "hidden_worksheets": "Hidden, so not read: {cells}.",
    "required_column_absent": "{label}: not found. Unread columns that might hold it: {headers:quoted}.",
    "unread_age_column": "{column!r} is not read, but has an entry for {count:patient} without an age.",
    "unread_death_column": "{column!r} is not read, but has an entry for {count:patient} without an outcome.",
    "birth_date_without_arrival": "{column!r} gives no age, as there is no arrival date.",
    "unmatched_injuries": "{count:row} matched no patient, the first being row {first_row}.",
    "invalid_predictor_value": "Column '{column}' is not a number in {count:row} (such as {cell}), "
    "where it counts as unknown.",
    "absent_predictor": "The file has no column '{column}', which the model uses, so it is unknown for "
    "everyone. If it has another heading, map that to '" + PREDICTOR_ROLE_PREFIX + "{column}'.",
}
UNREAD_COLUMN_CODES = ("unread_age_column", "unread_death_column")  # their `column` has no role
QUESTION_TEMPLATES = {
    "unknown_categories": "In {headers[0]!r}, what is meant by {values:quoted}?",
    "sentinel_code": "In {headers:quoted}, what is meant by {values:quoted}?",
    "empty_regions": "In the regions, does {values:quoted} mean uninjured, or unknown?",
    "date_order": "In {headers:quoted}, is {parts} first in {examples[0]!r}?",
    "deaths_only": "{headers[0]!r} marks only deaths. Does {values:quoted} mean alive?",
    "survivor_death_date": "{headers[0]!r} has a date for {count:patient} whose outcome is alive. "
    "Did they leave hospital alive, or dead?",
    "outcome_conflict": "{headers:quoted} disagree on whether {count:patient} died. "
    "Which of them give the outcome in hospital?",
    "implausible_scale": "{headers[0]!r} runs from {examples[0]:g} to {examples[1]:g}, which is unlikely for "
    "'{label}'. What are its values?",
    "region_scale": "Are the values of {headers:quoted} AIS grades, or {alternative}?",
    "uncertain_role": "{verb} {headers:quoted} hold '{label}'{timing}?",
    "unexpected_values": "{headers[0]!r} has {examples:quoted}, unlike what its heading suggests. "
    "What does it hold?",
    "role_conflict": "{headers:quoted} could each hold '{label}'. Which one does?",
    "no_known_header": "No heading is one that is known, such as age, sbp or head. Found: {examples:quoted}.",
}


class _MessageFormatter(string.Formatter):
    """Formats a sequence as 'a, b and c', and adds the format specs `quoted`, `row` and `patient`."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple):
            return format_list([self.format_field(item, format_spec) for item in value])
        if format_spec == "quoted":
            return repr(value[:60]) if value else "an empty cell"
        if format_spec.endswith(("row", "patient")):
            return format_count(value, format_spec)
        return format(value, format_spec)


format_message = _MessageFormatter().format
