"""The report for a review meeting: an audit, the follow-up of actions, and a page for each selected death.

The window shows the same blocks as the PDF. This module does not import Qt.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import batched, chain
from pathlib import Path
from typing import Self

import pandas as pd

from bayestrees.types import Progress
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.clinical.patients import Patient
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, ISS_REGIONS, REGIONS, Field
from traumasurv.cohorts.messages import WITHHELD
from traumasurv.cohorts.vocabulary import INJURY_CODE_ROLES
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.analysis import Audit
from traumasurv.evaluation.audit.scope import AuditScope
from traumasurv.formatting import format_count, format_percent, format_percent_range
from traumasurv.model.explanation.local_effects import Contributions
from traumasurv.model.result import Result
from traumasurv.reports import patient as patient_text
from traumasurv.reports.audit import AUDIT_SECTIONS, AUDIT_TITLE, PREVENTABILITY_NOTE, build_case_lists
from traumasurv.reports.follow_up import (
    CONFLICT_NOTE,
    FollowUp,
    build_case_key_cells,
    deidentify_case_entry,
    format_case_numbers,
)
from traumasurv.reports.rendering.document import (
    MISSING_CELL,
    Block,
    ChartRow,
    Heading,
    MetricTiles,
    Paragraph,
    ReportDocument,
    ReportTable,
)
from traumasurv.reports.rendering.spreadsheet import write_report_workbook
from traumasurv.review.case_details import CaseDetails
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.cases import CUSTOM_COLUMN_PREFIX, JUDGEMENTS, PatientRecord, get_record_label
from traumasurv.review.database import ReviewDatabase
from traumasurv.review.deidentification import NullDeidentifier, create_deidentifier

_CASE_CHART_HEIGHT = 126
_MAX_EXTRA_CELLS = 30  # supplementary cells on a de-identified page
_MAX_EXTRA_CELL_CHARS = 60  # a longer cell becomes a paragraph, or is omitted from a de-identified page
_EXTRA_CELLS_PER_ROW = 3
_CONFIDENTIALITY_NOTICE = "Confidential: for the review of care only. Do not copy it or pass it on."
_IDENTIFIED_NOTICE = "It identifies patients and units."
_DEIDENTIFIED_NOTICE = "Patients appear as numbers, and units as letters."
_APPENDIX_SECTIONS = ("Statistics", "Model and file")  # keys of AUDIT_SECTIONS that follow the case pages


def format_case_title(match: CaseMatch) -> str:
    """Return the case number of `match` as a title, or its 1-based row number if it has no case."""
    return f"Case {match.case.number}" if match.case else f"Patient no. {(match.row or 0) + 1}"


def format_demographics(record: PatientRecord) -> str:
    """Format the gender and age in `record`, such as 'Male, 71 years'."""
    age = record.get("age")
    age_text = "age unknown" if not age else "under 1 year" if age == "0" else format_count(int(age), "year")
    return ", ".join(filter(None, [record.get("gender"), age_text])).capitalize()


def describe_record_state(match: CaseMatch, deidentifier: NullDeidentifier) -> str:
    """Describe how the record of `match` changed since the panel reviewed it; empty if it is unchanged.

    `deidentifier` redacts the values of custom columns.
    """

    def format_value(name: str, text: str) -> str:
        if text and name.startswith(CUSTOM_COLUMN_PREFIX):
            return deidentifier.redact_cell(get_record_label(name), text)
        return text or "blank"

    if match.row is None:
        cause = "which covers other dates" if match.is_outside_period else "or has another id there"
        return f"The record is not in this export, {cause}. What the panel recorded is kept."
    changes = [
        f"{get_record_label(name)} was {format_value(name, old)}, and is {format_value(name, new)}"
        for name, old, new in match.changes
    ]
    return f"The record has changed since the panel saw it: {'; '.join(changes)}." if changes else ""


def build_case_sheet_blocks(
    case_index: CaseIndex, match: CaseMatch, details: CaseDetails | None, deidentifier: NullDeidentifier
) -> Iterator[Block]:
    """Yield the description of the case `match`, redacted by `deidentifier`.

    If `details` is None, only the patient record from `case_index` is described.
    """
    record = case_index.get_record(match)
    roles, cells = case_index.cohort.roles, details.supplementary_cells if details else {}
    cells = {name: deidentifier.redact_cell(name, text) for name, text in cells.items()}

    def pop_cells(*target_roles: str) -> list[str]:
        """Remove and return the visible cells with any of `target_roles`, which are shown separately."""
        names = [name for name, text in cells.items() if roles.get(name) in target_roles and text != WITHHELD]
        return [cells.pop(name) for name in names]

    yield Paragraph(_describe_case(record, pop_cells("mechanism")), "lead")
    yield Paragraph(_describe_case_source(case_index, match, record, deidentifier), "muted")
    if state := describe_record_state(match, deidentifier):
        yield Paragraph(state, "caution")
    if not details:
        return
    yield from _build_probability_blocks(details, deidentifier)
    yield from _build_clinical_blocks(details.result, pop_cells(*INJURY_CODE_ROLES))
    yield from _build_extra_column_blocks(cells, deidentifier)


def build_contribution_blocks(match: CaseMatch, details: CaseDetails) -> Iterator[Block]:
    """Yield the contributions chart of the case `match`, if `details` has contributions."""
    if details.contributions:
        yield Heading("Why this probability")
        caption = format_contribution_caption(details.contributions)
        yield ChartRow([get_case_chart_name(match)], _CASE_CHART_HEIGHT, caption=caption)


def format_contribution_caption(contributions: Contributions) -> str:
    """Return the chart caption, which states the baseline of `contributions`."""
    return f"From an average of {format_percent(contributions.baseline)}. {patient_text.CONTRIBUTIONS_LEGEND}"


def get_case_chart_name(match: CaseMatch) -> str:
    """Return the name by which the report refers to the contributions chart of `match`."""
    return f"why{match.row}"


def deidentify_chart_inputs(
    details: CaseDetails, deidentifier: NullDeidentifier
) -> tuple[Patient, dict[str, Field]]:
    """Return the patient and fields of `details` that label its chart, redacted by `deidentifier`."""
    patient, fields = dict(details.result.patient), {**FIELDS, **details.result.inputs}
    if "age" in patient and not deidentifier.is_identified:
        patient["age"] = math.floor(patient["age"])
    for name, predictor in get_custom_predictors(details.result.inputs).items():
        fields[name] = deidentifier.redact_predictor(predictor)
    return patient, fields


def build_panel_findings(
    match: CaseMatch, action_status: str, deidentifier: NullDeidentifier
) -> Iterator[Block]:
    """Yield the panel's findings on `match`, with space for handwriting where nothing is recorded."""
    entry = deidentify_case_entry(match, deidentifier)
    rows = [
        ["Meeting", entry.meeting_date],
        ["Judgement", entry.judgement or " / ".join(JUDGEMENTS)],
        ["Opportunities for improvement", entry.opportunities or "\n" * 4],
        ["Action", entry.action or "\n" * 2],
        ["Owner", entry.owner],
        ["Due", entry.due_date],
    ]
    if entry.has_open_action:
        rows.append(["The action is", action_status.lower()])
    elif action_status:
        rows.append(["The action is", f"closed, on {entry.closed_date or 'an unrecorded date'}"])
    if entry.evidence or action_status:
        rows.append(["Evidence", entry.evidence])
    yield Heading("The panel’s findings")
    if match.case and match.case.conflicts:
        yield Paragraph(f"{CONFLICT_NOTE}. Only one entry is shown.", "caution")
    yield ReportTable([], rows, (0, 1), (27, 73))


def _describe_case(record: PatientRecord, mechanisms: list[str]) -> str:
    injury_type = f"{record['injury_type']} injury" if "injury_type" in record else ""
    injury = ": ".join(filter(None, [injury_type.capitalize(), ", ".join(mechanisms)])) or "Mechanism unknown"
    days = float(record.get("days", "nan"))
    if math.isnan(days):
        death = "Died; time to death unknown"
    else:
        death = "Died within a day" if days < 1 else f"Died after {format_count(math.floor(days), 'day')}"
    outcome = {"dead": death, "alive": "Survived"}.get(record.get("outcome", ""), "No outcome")
    return f"{format_demographics(record)}. {injury}. {outcome}."


def _describe_case_source(
    case_index: CaseIndex, match: CaseMatch, record: PatientRecord, deidentifier: NullDeidentifier
) -> str:
    """Describe the arrival date, and the row and id if identified. A row number often reveals the id."""
    sentences = [f"Arrived {record.get('arrival_date', 'on an unknown day')}."]
    if deidentifier.is_identified and match.row is not None:
        sentences.append(f"Patient no. {match.row + 1} of {case_index.cohort.name}.")
    if deidentifier.is_identified and (patient_id := case_index.get_patient_id(match)):
        sentences.append(f"Id {patient_id}.")
    return " ".join(sentences)


def _build_probability_blocks(details: CaseDetails, deidentifier: NullDeidentifier) -> Iterator[Block]:
    result, note = details.result, deidentifier.redact_note(details.parse_note)
    if not details.is_readable:
        yield Paragraph(f"No probability, as the row cannot be read. {note}", "caution")
        return
    # A model's note on a custom predictor lists that column's values, so de-identified output omits it.
    custom_labels = tuple(predictor.label for predictor in get_custom_predictors(result.inputs).values())
    hidden_prefixes = () if deidentifier.is_identified else custom_labels
    tiles, sentences = [], []
    for answer in result.answers:
        if estimate := answer.estimate:
            interval = format_percent_range(estimate.lower, estimate.upper)
            tiles.append((format_percent(estimate.survival), f"Survival ({interval})"))
            sentences.append(f"Model: {patient_text.format_population(answer.card)}, with its 95% interval.")
        sentences += [text for text in answer.notes if not text.startswith(hidden_prefixes)]
    scores = patient_text.format_scores(result)
    tiles.append((patient_text.format_triss(result) or MISSING_CELL, f"TRISS ({result.triss_set})"))
    tiles += [(scores[name].replace("no value", MISSING_CELL), name) for name in ("ISS", "GCS", "RTS")]
    yield MetricTiles(tiles)
    if not result.triss:
        sentences.append(f"{result.missing_triss_reason}.")
    yield Paragraph(" ".join([*sentences, *result.notes, note, PREVENTABILITY_NOTE]), "muted")


def _build_clinical_blocks(result: Result, codes: list[str]) -> Iterator[Block]:
    patient, signs = result.patient, [FIELDS[name] for name in ("sbp", "rr", *GCS_PARTS)]
    yield Heading("On arrival")
    values = [sign.describe_value(patient.get(sign.name, math.nan)) for sign in signs]
    yield ReportTable([sign.label for sign in signs], [values], range(len(signs)))
    regions = REGIONS if any(name in patient for name in REGIONS) else ISS_REGIONS
    injured = sorted((name for name in regions if patient.get(name)), key=lambda name: -patient[name])
    descriptions = dict(patient_text.group_input_values(result)["Worst AIS"])
    injuries = [
        f"{region.label} {descriptions.get(region.label) or region.describe_value(patient[region.name])}"
        for region in (FIELDS[name] for name in injured)
    ]
    missing = [FIELDS[name].inline_label for name in REGIONS if name not in patient]
    text = f"{'; '.join(injuries) or 'None is recorded'}."
    if 0 < len(missing) < len(REGIONS):
        text += f" Unknown: {', '.join(missing)}."
    yield Heading("Injuries, by worst AIS")
    yield Paragraph(f"{text} Codes: {'; '.join(codes)}." if codes else text)


def _build_extra_column_blocks(cells: dict[str, str], deidentifier: NullDeidentifier) -> Iterator[Block]:
    visible = [(name, text) for name, text in cells.items() if text != WITHHELD]
    if not cells:
        return
    yield Heading("Other columns")
    table_cells = [pair for pair in visible if len(pair[1]) <= _MAX_EXTRA_CELL_CHARS]
    table_cells = table_cells if deidentifier.is_identified else table_cells[:_MAX_EXTRA_CELLS]
    texts = [f"{name}: {text}" for name, text in table_cells]
    texts += [""] * (-len(texts) % _EXTRA_CELLS_PER_ROW)  # pad the last row
    if texts:
        rows = list(batched(texts, _EXTRA_CELLS_PER_ROW, strict=True))
        widths = [100 // _EXTRA_CELLS_PER_ROW] * _EXTRA_CELLS_PER_ROW
        yield ReportTable([], rows, range(_EXTRA_CELLS_PER_ROW), widths)
    if deidentifier.is_identified:
        yield from (
            Paragraph(f"{name}: {text}") for name, text in visible if len(text) > _MAX_EXTRA_CELL_CHARS
        )
    elif omitted_count := len(cells) - len(table_cells):
        yield Paragraph(
            f"The window shows {omitted_count:,} more, which are not ticked as safe or do not fit.", "muted"
        )


def build_follow_up_section(follow_up: FollowUp, deidentifier: NullDeidentifier) -> Iterator[Block]:
    """Yield the actions in `follow_up`, redacted by `deidentifier`, and the cautions on stale cases."""
    yield from follow_up.build_blocks(deidentifier)
    yield from (Paragraph(sentence, "caution") for sentence in describe_stale_cases(follow_up.case_index))


def format_follow_up(case_index: CaseIndex, audit: Audit) -> str:
    """Format the follow-up of `case_index` as plain text, without de-identification.

    The text starts with the number of deaths in `audit` that were reviewed.
    """
    follow_up = FollowUp.from_case_index(case_index, date.today())
    blocks: list[Block] = [Paragraph(follow_up.describe_progress(audit))]
    blocks += build_follow_up_section(follow_up, NullDeidentifier())
    return ReportDocument(f"\nThe review of {case_index.hospital or 'deaths'}", blocks).text()


def describe_stale_cases(case_index: CaseIndex) -> list[str]:
    """Describe the cases in `case_index` whose records changed or disappeared after their review."""
    if case_index.id_error:
        return [case_index.id_error]
    sentences = {
        "Changed": "The record has changed since the panel saw it",
        "Gone": "The record is gone from this export",
        "Outside this export": "This export does not reach the date",
    }
    cases = [(match.case.number, match.record_status) for match in case_index.cases if match.case]
    return [
        f"{sentence}: {format_case_numbers(numbers)}. What the panel recorded is kept."
        for status, sentence in sentences.items()
        if (numbers := [number for number, case_status in cases if case_status == status])
    ]


def write_verdicts(case_index: CaseIndex, deidentifier: NullDeidentifier, path: Path) -> None:
    """Write a workbook to `path` with one sheet of the cases in `case_index` and one of their actions."""
    validate_verdicts_export(case_index.database, path)
    verdicts = [
        [
            *build_case_key_cells(match),
            format_demographics(match.case.record),
            *([match.case.patient_id] if deidentifier.is_identified else []),
            entry.judgement,
            entry.opportunities,
            match.case.modified_date,
            describe_record_state(match, deidentifier),
            entry.meeting_date,
            f"{CONFLICT_NOTE}." if match.case.conflicts else "",
        ]
        for match in case_index.cases
        if match.case and (entry := deidentify_case_entry(match, deidentifier))
    ]
    header = ["Case", "Arrival", "Patient", *(["Id"] if deidentifier.is_identified else []), "Judgement"]
    header += ["Opportunities for improvement", "Last edited", "Record", "Meeting", "Conflict"]
    follow_up = FollowUp.from_case_index(case_index, date.today())
    note = f"Confidential. {format_count(len(verdicts), 'case')}, checked against {case_index.cohort.name}"
    blocks: list[Block] = [
        ReportTable(header, verdicts, sheet_name="Verdicts"),
        follow_up.build_action_sheet(deidentifier),
        Paragraph(f"{note} on {follow_up.today}."),
    ]
    write_report_workbook(ReportDocument(case_index.hospital or "Review", blocks), path)


def validate_verdicts_export(database: ReviewDatabase | None, path: Path) -> None:
    """Raise `InputError` if `database` is None or `path` does not end in .xlsx."""
    if not database:
        raise InputError("Verdicts come from a review file, and none was given.", code="review_required")
    if path.suffix.lower() != ".xlsx":
        raise InputError(
            f"Cannot write {path.name}: the name must end in .xlsx.", code="unsupported_output_format"
        )


@dataclass(frozen=True, eq=False)
class ReviewReport:
    audit: Audit  # already redacted by `deidentifier`
    deidentifier: NullDeidentifier
    case_index: CaseIndex | None = None
    case_sheets: list[tuple[CaseMatch, CaseDetails]] = field(default_factory=list)  # selected, audited cases

    @classmethod
    def from_audit(
        cls,
        audit: Audit,
        case_index: CaseIndex | None = None,
        *,
        identified: bool = False,
        safe_columns: Collection[str] = (),
        progress: Progress | None = None,
    ) -> Self:
        """Build the report of `audit`, with a page for each audited case that is selected in `case_index`.

        Patients and units are de-identified unless `identified` is true. The columns with the headers
        `safe_columns` are shown even so, as are those that the review remembers as safe.
        """
        if case_index and case_index.database:
            safe_columns = {*safe_columns, *case_index.database.settings.safe_columns}
        deidentifier = create_deidentifier(audit, identified=identified, safe_columns=safe_columns)
        sheets = []
        if case_index:
            audited_rows = set(AuditScope.from_cohort(audit.source, audit.options).rows.tolist())
            selected = [
                match for match in case_index.cases if match.entry.is_selected and match.row in audited_rows
            ]
            for index, match in enumerate(selected):
                if progress:
                    progress(index / len(selected))
                sheets.append((match, CaseDetails.from_audit(audit, match.row or 0)))
            audit = replace(audit, deaths=_add_verdict_column(audit.deaths, case_index))
        return cls(deidentifier.redact_audit(audit), deidentifier, case_index, sheets)

    def build_document(self) -> ReportDocument:
        """Assemble the audit's findings, the actions, the case pages and the appendix."""
        notice = _IDENTIFIED_NOTICE if self.deidentifier.is_identified else _DEIDENTIFIED_NOTICE
        sections = {name: list(build_section(self.audit)) for name, build_section in AUDIT_SECTIONS.items()}
        first_heading, *appendix = (block for name in _APPENDIX_SECTIONS for block in sections.pop(name))
        assert isinstance(first_heading, Heading)
        blocks: list[Block] = [Paragraph(f"{_CONFIDENTIALITY_NOTICE} {notice}", "muted")]
        blocks += sections.pop("Findings")
        review_blocks: list[Block] = []
        if self.case_index:
            follow_up = FollowUp.from_case_index(self.case_index, date.today())
            blocks += [Heading("The review"), Paragraph(follow_up.describe_progress(self.audit))]
            review_blocks += self._build_review_blocks(follow_up)
        blocks += chain(*sections.values(), review_blocks)
        blocks += [replace(first_heading, text=f"Appendix: {first_heading.text.lower()}"), *appendix]
        hospital = self.case_index.hospital if self.case_index else ""
        title = f"{hospital}: {AUDIT_TITLE.lower()}" if hospital else AUDIT_TITLE
        return ReportDocument(title, blocks, list(build_case_lists(self.audit, paper=True)))

    def _build_review_blocks(self, follow_up: FollowUp) -> Iterator[Block]:
        yield from build_follow_up_section(follow_up, self.deidentifier)
        for match, details in self.case_sheets:
            yield Heading(f"{format_case_title(match)} (confidential)", new_page=True)
            yield from build_case_sheet_blocks(follow_up.case_index, match, details, self.deidentifier)
            yield from build_contribution_blocks(match, details)
            yield from build_panel_findings(match, follow_up.get_action_status(match), self.deidentifier)


def _add_verdict_column(deaths: pd.DataFrame, case_index: CaseIndex) -> pd.DataFrame:
    def format_verdict(match: CaseMatch) -> str:
        if not match.case:
            return ""
        verdict = ": ".join(filter(None, [format_case_title(match), match.entry.judgement.lower()]))
        return f"{verdict} (unresolved conflict)" if match.case.conflicts else verdict

    matches = (case_index.get_by_row(number - 1) for number in deaths["number"].tolist())
    return deaths.assign(verdict=list(map(format_verdict, matches)))
