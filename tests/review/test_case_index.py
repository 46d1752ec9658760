from datetime import date

import pytest

from traumasurv.cohorts.messages import WITHHELD
from traumasurv.errors import InputError
from traumasurv.reports.review import describe_stale_cases
from traumasurv.review.case_index import CaseIndex


@pytest.fixture
def index_export(review, export_frame, read_export):
    """Record three verdicts, and return a function that builds the `CaseIndex` of a later export."""
    review.update_settings(safe_columns=["Lactate"])
    case_index = CaseIndex(review, read_export(export_frame))
    for row in (6, 12, 54):
        case_index.update_entry(case_index.get_by_row(row), judgement="Preventable")
    return lambda frame: CaseIndex(review, read_export(frame))


def get_rows_and_statuses(case_index):
    return [(match.row, match.record_status) for match in case_index.cases]


def test_verdicts_match_ids_after_reordering_and_float_conversion(index_export, export_frame):
    later_export = export_frame[::-1].assign(
        **{"Patient ID": export_frame["Patient ID"].astype(float), "Extra": "1"}
    )
    later_export["Lactate"] += "0"
    case_index = index_export(later_export.drop(columns="Team"))
    assert get_rows_and_statuses(case_index) == [(53, ""), (47, ""), (5, "")]
    assert not describe_stale_cases(case_index)


def test_changed_record_keeps_its_verdict_and_is_flagged_until_accepted(index_export, export_frame):
    export_frame.loc[6, ["Outcome", "Lactate"]] = ["alive", "9.1"]
    case_index = index_export(export_frame)
    match = case_index.update_entry(case_index.get_by_row(6), is_closed=True)
    assert match.changes == (("outcome", "dead", "alive"), ("column:Lactate", "7.5", "9.1"))
    assert match.record_status == "Changed" and "case 1." in describe_stale_cases(case_index)[0]
    assert case_index.update_entry(match, accept_changes=True).entry.judgement == "Preventable"
    assert not describe_stale_cases(index_export(export_frame))


def test_removed_record_keeps_its_verdict_and_can_be_closed(index_export, export_frame):
    case_index = index_export(export_frame.drop(12)[:40])
    assert get_rows_and_statuses(case_index) == [(6, ""), (None, "Gone"), (None, "Outside this export")]
    case_index.update_entry(case_index.cases[1], is_closed=True)
    entry = index_export(export_frame).get_by_row(12).entry
    assert (entry.judgement, entry.is_closed) == ("Preventable", True)


def test_reused_id_does_not_inherit_a_verdict(index_export, export_frame):
    case_index = index_export(
        export_frame.assign(**{"Patient ID": export_frame["Patient ID"].shift(6, fill_value="x")})[6:]
    )
    assert [match.row for match in case_index.cases] == [None] * 3
    assert case_index.update_entry(case_index.get_by_row(6), is_selected=True).case.number == 4


def test_verdict_matches_the_correct_stay_for_a_duplicate_id(index_export, export_frame):
    export_frame.loc[1, ["Patient ID", "DOB", "Sex"]] = export_frame.loc[6, ["Patient ID", "DOB", "Sex"]]
    assert get_rows_and_statuses(index_export(export_frame))[0] == (6, "")


@pytest.mark.parametrize("counter_column", [{}, {"S.No": range(1, 61)}, {"#": range(1, 61)}])
def test_row_numbers_are_rejected_as_case_ids(review, export_frame, read_export, counter_column, has_code):
    case_index = CaseIndex(
        review, read_export(export_frame.drop(columns=["Patient ID", "MRN"]).assign(**counter_column))
    )
    with pytest.raises(InputError, check=has_code("unstable_ids")):
        case_index.update_entry(case_index.get_by_row(6), judgement="Preventable")
    assert not review.load_cases()


def test_verdict_is_rejected_for_a_missing_id(review, export_frame, read_export, has_code):
    export_frame.loc[6, "Patient ID"] = ""
    case_index = CaseIndex(review, read_export(export_frame))
    with pytest.raises(InputError, check=has_code("missing_id")):
        case_index.update_entry(case_index.get_by_row(6), is_selected=True)


def test_database_stores_ids_but_no_name_birth_date_or_comment(index_export, review):
    stored = review.path.read_bytes()
    assert b"007316" in stored
    assert not [word for word in (b"Okonkwo", b"1937", b"55501042", b"Zebedee") if word in stored]


def test_closing_sets_the_closed_date_and_reopening_clears_it(index_export, export_frame):
    case_index, earliest_date = index_export(export_frame), str(date.today())
    match = case_index.update_entry(case_index.get_by_row(6), action="Buy a warmer", is_closed=True)
    assert earliest_date <= match.entry.closed_date <= str(date.today())
    match = case_index.update_entry(match, is_closed=False)
    assert match.entry.closed_date == ""
    match = case_index.update_entry(match, is_closed=True, closed_date="2025-06-01")
    assert match.entry.closed_date == "2025-06-01"


def test_name_stays_withheld_in_texts_edited_after_its_row_left_the_export(
    index_export, export_frame, review
):
    export_frame.loc[6, "Patient name"] = "Ysolde Trevanion"
    case_index = index_export(export_frame)
    case_index.update_entry(case_index.get_by_row(6), action="Write to Trevanion")
    case_index = index_export(export_frame.drop(6))
    case_index.update_entry(
        case_index.cases[0], action="Write to Trevanion soon", evidence="TREVANION replied"
    )
    assert review.load_cases()[0].checked_texts == {
        "action": f"Write to {WITHHELD} soon",
        "evidence": f"{WITHHELD} replied",
    }


def test_unchecked_text_without_a_row_stays_unchecked_until_retyped(
    review, insert_case, export_frame, read_export
):
    insert_case("404", action="Write to Trevanion")
    case_index = CaseIndex(review, read_export(export_frame))
    match = case_index.update_entry(case_index.cases[0], action="Write to Trevanion soon")
    assert match.case.checked_texts == {}
    match = case_index.update_entry(case_index.update_entry(match, action=""), action="Write soon")
    assert match.case.checked_texts == {"action": "Write soon"}


def test_text_check_follows_the_safe_columns(index_export, export_frame, review):
    case_index = index_export(export_frame)
    assert case_index.check_text("Kestrel") == WITHHELD
    review.update_settings(safe_columns=["Team"])
    assert (case_index.safe_columns, case_index.check_text("Kestrel")) == (("Team",), "Kestrel")
