from dataclasses import replace
from datetime import date

import openpyxl
import pytest

from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.audit.scope import AuditOptions
from traumasurv.reports.follow_up import CONFLICT_NOTE, FollowUp
from traumasurv.reports.rendering.document import Heading, ReportTable
from traumasurv.reports.review import (
    ReviewReport,
    describe_record_state,
    format_follow_up,
    write_verdicts,
)
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.deidentification import WITHHELD, Deidentifier

ENTRIES = [  # for every sixth row, in order of case number
    {"action": "Pending", "due_date": "2999-01-01", "meeting_date": "2025-10-10"},
    {"action": "Late", "due_date": "2025-10-09", "meeting_date": "2025-07-10", "is_selected": True},
    {"action": "Old", "is_closed": True, "closed_date": "2025-07-09", "meeting_date": "2025-04-10"},
    {"action": "Done", "is_closed": True, "closed_date": "2025-07-10", "evidence": "Drill held by Szabo"},
    {"judgement": "Preventable"},
    {"judgement": "Not preventable"},
    {"judgement": "Preventable"},  # arrived after the audited period
]


@pytest.fixture
def case_index(review, export_frame, read_export):
    case_index = CaseIndex(review, read_export(export_frame))
    for index, fields in enumerate(ENTRIES):
        case_index.update_entry(case_index.get_by_row(6 * index), **fields)
    return case_index


@pytest.fixture
def audit(case_index):
    return audit_cohort("triss", case_index.cohort, AuditOptions(last_day=date(2025, 4, 1)), populations=[])


def list_grouped_actions(follow_up):
    groups = follow_up.overdue, follow_up.pending, follow_up.recently_closed
    return [[match.entry.action for match in group] for group in groups]


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (date(2025, 4, 10), [[], ["Late", "Pending"], ["Old", "Done"]]),  # the first meeting
        (date(2025, 10, 9), [[], ["Late", "Pending"], ["Done"]]),  # before the third, and on the due date
        (date(2025, 10, 10), [["Late"], ["Pending"], ["Done"]]),  # the third meeting
        (date(2025, 10, 11), [["Late"], ["Pending"], []]),
    ],
)
def test_actions_are_grouped_by_due_date_and_last_meeting(case_index, today, expected):
    assert list_grouped_actions(FollowUp.from_case_index(case_index, today)) == expected


def test_closed_action_without_a_closing_date_is_always_listed(case_index, monkeypatch):
    match = case_index.get_by_row(12)
    undated = replace(match, case=replace(match.case, entry=replace(match.entry, closed_date="")))
    monkeypatch.setattr(CaseIndex, "cases", [case_index.get_by_row(0), undated])
    assert FollowUp.from_case_index(case_index, date(2030, 1, 1)).recently_closed == [undated]


def test_pdf_workbook_and_terminal_show_the_same_follow_up(case_index, audit, tmp_path):
    today = date.today().isoformat()
    case_index.update_entry(case_index.get_by_row(18), closed_date=today, is_selected=True)
    report = ReviewReport.from_audit(audit, case_index)
    document = report.build_document()
    tables = [
        block for block in document.blocks if isinstance(block, ReportTable) and "Owner" in block.header
    ]
    assert [table.rows[0][table.header.index("Action")] for table in tables] == ["Late", "Pending", "Done"]
    assert tables[-1].rows[0][-2:] == [today, f"Drill held by {WITHHELD}"]
    findings = [
        block.rows for block in document.blocks if isinstance(block, ReportTable) and not block.header
    ]
    findings = [dict(rows) for rows in findings if rows[0][0] == "Meeting"]
    assert {"2025-07-10", "2025-10-09", "overdue"} <= set(findings[0].values())
    assert today in findings[1]["The action is"] and findings[1]["Evidence"] == f"Drill held by {WITHHELD}"

    terminal_text = format_follow_up(case_index, audit)
    assert terminal_text.index("Late") < terminal_text.index("Pending") < terminal_text.index("Szabo")
    assert all("2 of the 6 deaths" in text for text in (document.text(), terminal_text))

    write_verdicts(case_index, report.deidentifier, tmp_path / "verdicts.xlsx")
    _, *rows = openpyxl.load_workbook(tmp_path / "verdicts.xlsx").worksheets[1].values
    assert [row[2] for row in rows] == ["Late", "Pending", "Done", "Old"]
    assert rows[0][4:7] == ("Overdue", "2025-07-10", "2025-10-09")
    assert rows[2][7:] == (today, f"Drill held by {WITHHELD}")


def test_unresolved_conflict_is_reported_without_the_other_text(case_index, audit, monkeypatch, tmp_path):
    match = case_index.get_by_row(6)
    conflicted = replace(match, case=replace(match.case, conflicts={"action": ("Ring Szabo",)}))
    monkeypatch.setattr(CaseIndex, "cases", [conflicted])
    report = ReviewReport.from_audit(audit, case_index)
    text = report.build_document().text()
    assert text.count(CONFLICT_NOTE) == 2 and "Szabo" not in text  # the follow-up, and the case page
    write_verdicts(case_index, report.deidentifier, tmp_path / "verdicts.xlsx")
    _, row = openpyxl.load_workbook(tmp_path / "verdicts.xlsx").worksheets[0].values
    assert CONFLICT_NOTE in row[-1] and "Szabo" not in str(row)


def test_old_and_new_values_of_a_changed_column_are_withheld(case_index, audit):
    changes = (("column:Comment", "Son rang", "Wife rang"), ("sbp", "90", "95"))
    text = describe_record_state(replace(case_index.get_by_row(0), changes=changes), Deidentifier(audit))
    assert "rang" not in text and "90" in text and "95" in text


def test_first_page_has_no_other_benchmark_and_no_row_warning(export_frame, read_export):
    export_frame.loc[12, "SBP"] = "high"
    audit = audit_cohort("triss", read_export(export_frame))
    document = ReviewReport.from_audit(audit, identified=True).build_document()
    page_break_index = next(
        index for index, block in enumerate(document.blocks) if isinstance(block, Heading) and block.new_page
    )
    first_page = replace(document, blocks=document.blocks[:page_break_index], appendix=())
    for detail in (audit.benchmarks[1].against, audit.doubts[0]):
        assert detail in " ".join(document.text().split())
        assert detail not in " ".join(first_page.text().split())
