"""The follow-up of a review: which deaths were reviewed, and which actions are overdue, open or closed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

from traumasurv.evaluation.audit.analysis import Audit
from traumasurv.evaluation.audit.scope import AuditScope
from traumasurv.formatting import format_count, format_list
from traumasurv.reports.rendering.document import (
    MISSING_CELL,
    Block,
    Cell,
    Heading,
    NumberCell,
    Paragraph,
    ReportTable,
)
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.cases import JUDGEMENTS, CaseEntry
from traumasurv.review.deidentification import NullDeidentifier

CONFLICT_NOTE = "Two people saved different entries, and the conflict is unresolved"
_MAX_LISTED_CASE_NUMBERS = 20
_OPEN_ACTION_COLUMN_WIDTHS = {"Case": 7, "Arrival": 13, "Action": 49, "Owner": 18, "Due": 13}  # in percent
_CLOSED_ACTION_COLUMN_WIDTHS = {"Case": 7, "Action": 27, "Owner": 14, "Due": 13, "Closed": 13, "Evidence": 26}
_ACTION_COLUMNS = ("Case", "Arrival", "Action", "Owner", "State", "Meeting", "Due", "Closed", "Evidence")


@dataclass(frozen=True, eq=False)
class FollowUp:
    """The actions of a review, whatever the audited period, grouped by their state on the date `today`."""

    case_index: CaseIndex
    today: str  # YYYY-MM-DD
    last_meeting_date: str  # empty if no meeting preceded `today`
    overdue: list[CaseMatch]  # by due date, as is `pending`
    pending: list[CaseMatch]  # open and not overdue
    recently_closed: list[CaseMatch]  # on or after `last_meeting_date`, or on an unrecorded date
    previously_closed: list[CaseMatch]

    @classmethod
    def from_case_index(cls, case_index: CaseIndex, today: date) -> Self:
        """Group the actions in `case_index`.

        The last meeting is the latest before `today`, so a report is the same before a meeting and on its
        day. An action closed on the day of the last meeting is recent: that meeting's report preceded it.
        """
        day, cases = today.isoformat(), case_index.cases
        meeting_dates = (match.entry.meeting_date for match in cases)
        last_meeting_date = max((text for text in meeting_dates if text < day), default="")
        follow_up = cls(case_index, day, last_meeting_date, [], [], [], [])
        for match in sorted(cases, key=lambda match: (not match.entry.due_date, match.entry.due_date)):
            entry = match.entry
            if entry.has_open_action:
                (follow_up.overdue if entry.is_overdue(today) else follow_up.pending).append(match)
            elif entry.action_status:
                is_recent = not entry.closed_date or entry.closed_date >= last_meeting_date
                (follow_up.recently_closed if is_recent else follow_up.previously_closed).append(match)
        return follow_up

    def describe_progress(self, audit: Audit) -> str:
        """Describe how many of the deaths in `audit` have a judgement, and count the actions by state."""
        rows = AuditScope.from_cohort(audit.source, audit.options).rows
        death_rows = rows[audit.source.survived[rows] == 0].tolist()
        reviewed_count = sum(bool(self.case_index.get_by_row(row).entry.judgement) for row in death_rows)
        deaths = format_count(len(death_rows), "death")
        coverage = (
            "The reviewed deaths cannot be counted, as this export has no stable ids."
            if self.case_index.id_error
            else f"Reviewed, with a judgement: {reviewed_count:,} of the {deaths} in this audit."
        )
        undated_count = sum(not match.entry.closed_date for match in self.recently_closed)
        counts = [
            f"{len(self.overdue):,} overdue",
            f"{len(self.pending):,} {'more ' if self.overdue else ''}open",
            f"{len(self.recently_closed) - undated_count:,} closed {self._describe_closing_period()}",
            *([f"{undated_count:,} closed without a date"] if undated_count else []),
        ]
        return f"{coverage} Actions on {self.today}: {format_list(counts)}."

    def build_blocks(self, deidentifier: NullDeidentifier) -> Iterator[Block]:
        """Yield the actions, the judgement counts and the cautions, redacted by `deidentifier`."""

        def build_table(matches: list[CaseMatch], widths: dict[str, int]) -> ReportTable:
            header = list(widths)
            rows = self._build_action_rows(matches, header, deidentifier)
            return ReportTable(header, rows, range(len(header)), list(widths.values()))

        if self.overdue:
            yield Heading("Overdue actions", new_page=True)
            yield build_table(self.overdue, _OPEN_ACTION_COLUMN_WIDTHS)
        yield Heading(
            "Open actions", new_page=not self.overdue and bool(self.pending or self.recently_closed)
        )
        if self.pending:
            yield build_table(self.pending, _OPEN_ACTION_COLUMN_WIDTHS)
        else:
            yield Paragraph(f"No {'other ' if self.overdue else ''}action is open.")
        if self.recently_closed:
            yield Heading(f"Actions closed {self._describe_closing_period()}")
            yield build_table(self.recently_closed, _CLOSED_ACTION_COLUMN_WIDTHS)
            if not all(match.entry.closed_date for match in self.recently_closed):
                yield Paragraph("A closed action stays in this list until it has a closing date.", "muted")
        cases = self.case_index.cases
        counts = Counter(match.entry.judgement for match in cases)
        if totals := [f"{counts[name]:,} {name.lower()}" for name in JUDGEMENTS if counts[name]]:
            yield Paragraph(f"Deaths judged since this review began: {format_list(totals)}.")
        if numbers := [match.case.number for match in cases if match.case and match.case.conflicts]:
            yield Paragraph(
                f"{CONFLICT_NOTE}: {format_case_numbers(numbers)}. Only one entry is shown. "
                "Open the review to choose.",
                "caution",
            )

    def build_action_sheet(self, deidentifier: NullDeidentifier) -> ReportTable:
        """Tabulate every action for a workbook, overdue ones first, redacted by `deidentifier`."""
        matches = [*self.overdue, *self.pending, *self.recently_closed, *self.previously_closed]
        rows = self._build_action_rows(matches, _ACTION_COLUMNS, deidentifier)
        return ReportTable(_ACTION_COLUMNS, rows, sheet_name="Actions")

    def get_action_status(self, match: CaseMatch) -> str:
        """Return the `action_status` of the entry of `match`, or 'Overdue'."""
        return "Overdue" if match in self.overdue else match.entry.action_status

    def _describe_closing_period(self) -> str:
        return f"since the meeting of {self.last_meeting_date}" if self.last_meeting_date else "so far"

    def _build_action_rows(
        self, matches: list[CaseMatch], header: Sequence[str], deidentifier: NullDeidentifier
    ) -> list[list[Cell]]:
        def build_row(match: CaseMatch) -> list[Cell]:
            assert match.case
            entry = deidentify_case_entry(match, deidentifier)
            missing_text = "Not recorded" if entry.is_closed else ""
            cells = [
                *build_case_key_cells(match),
                f"{entry.action} (unresolved conflict)" if match.case.conflicts else entry.action,
                entry.owner,
                self.get_action_status(match),
                entry.meeting_date,
                entry.due_date,
                entry.closed_date or missing_text,
                entry.evidence.strip() or missing_text,
            ]
            return [cells[_ACTION_COLUMNS.index(name)] for name in header]

        return list(map(build_row, matches))


def deidentify_case_entry(match: CaseMatch, deidentifier: NullDeidentifier) -> CaseEntry:
    """Return the panel's entry for `match`, with its typed text redacted by `deidentifier`."""
    return deidentifier.redact_entry(match.case, match.row) if match.case else match.entry


def build_case_key_cells(match: CaseMatch) -> list[Cell]:
    """Return the case number and the arrival date of `match`, which must have a case."""
    assert match.case
    return [NumberCell(match.case.number, ".0f"), match.case.record.get("arrival_date", MISSING_CELL)]


def format_case_numbers(numbers: list[int]) -> str:
    """Format case `numbers`, such as 'cases 1, 4 and 7'. A long list is truncated."""
    labels = [str(number) for number in numbers[:_MAX_LISTED_CASE_NUMBERS]]
    if omitted_count := len(numbers) - len(labels):
        labels.append(f"{omitted_count:,} more")
    return f"{'cases' if len(numbers) > 1 else 'case'} {format_list(labels)}"
