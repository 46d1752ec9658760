"""On-screen text about case entries: field labels, the printed form of typed texts, and alerts."""

from traumasurv.cohorts.messages import WITHHELD
from traumasurv.reports.follow_up import CONFLICT_NOTE, format_case_numbers
from traumasurv.reports.review import describe_stale_cases
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.cases import TEXT_FIELDS
from traumasurv.review.deidentification import NullDeidentifier

ENTRY_LABELS = {  # by field; '&' marks the mnemonic
    "is_selected": "&Picked for review",
    "judgement": "Judgement",
    "meeting_date": "&Meeting date",
    "opportunities": "Opportunities for &improvement",
    "action": "&Action",
    "owner": "&Owner",
    "due_date": "&Due date",
    "is_closed": "Action &closed",
    "closed_date": "Closing date",
    "evidence": "&Evidence",
}


def get_entry_label(field: str) -> str:
    """Return the label of the `CaseEntry` `field`, without its mnemonic."""
    return ENTRY_LABELS[field].replace("&", "")


def describe_alerts(case_index: CaseIndex) -> str:
    """Describe the cases in `case_index` that have a conflict, or whose record has changed or gone."""
    numbers = [match.case.number for match in case_index.cases if match.case and match.case.conflicts]
    conflicts = [f"{CONFLICT_NOTE}: {format_case_numbers(numbers)}."] if numbers else []
    return " ".join([*conflicts, *describe_stale_cases(case_index)])


def describe_printed_texts(match: CaseMatch, deidentifier: NullDeidentifier) -> dict[str, str]:
    """Return the non-blank typed texts of `match` as `deidentifier` prints them, by field.

    A text that is withheld because it could not be checked is followed by that reason.
    """
    if not (case := match.case):
        return {}
    entry = deidentifier.redact_entry(case, match.row)
    texts = {field: text for field in TEXT_FIELDS if (text := getattr(entry, field)).strip()}
    for field, text in texts.items():
        if text == WITHHELD and field not in case.checked_texts and match.row is None:
            texts[field] += " (it could not be checked for names, as this export lacks the patient)"
    return texts
