"""Two writers, and a file that a synced copy replaces, must lose and misfile nothing."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from traumasurv.cohorts.messages import WITHHELD
from traumasurv.errors import InputError
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.database import ReviewDatabase


@pytest.fixture
def open_writer(review, export_frame, read_export):
    """Return a function that opens the review as another window would."""
    cohort = read_export(export_frame)

    def open_index(frame=None, path=review.path):
        return CaseIndex(ReviewDatabase.open(path), cohort if frame is None else read_export(frame))

    return open_index


@pytest.fixture
def copy_review(review, tmp_path):
    return lambda: shutil.copy(review.path, tmp_path / "synced.review")


def save_row(writer, row, **fields):
    return writer.update_entry(writer.get_by_row(row), **fields)


def load_actions(review):
    """Return the (patient id, action, conflicting actions...) of each stored case, sorted."""
    return sorted(
        (case.patient_id, case.entry.action, *case.conflicts.get("action", ()))
        for case in review.load_cases()
    )


def test_edits_of_different_fields_merge(open_writer):
    first, second = open_writer(), open_writer()
    save_row(first, 6, judgement="Preventable")
    match = save_row(second, 6, owner="Matron", judgement="")
    assert (match.entry.judgement, match.entry.owner, match.case.conflicts) == ("Preventable", "Matron", {})
    assert open_writer().cases == [match]


def test_edits_of_one_field_are_both_kept_until_one_is_chosen(open_writer, review):
    first, second = open_writer(), open_writer()
    for writer, text in [(first, "Buy"), (second, "Train"), (first, "Buy more"), (second, "Train more")]:
        save_row(writer, 6, action=text)
    assert load_actions(review) == [("007316", "Train more", "Buy more")]
    restarted = open_writer()
    restarted.resolve_conflict(save_row(restarted, 6, owner="Matron"), "action", "Buy more")
    assert load_actions(review) == [("007316", "Buy more")]


def test_resolution_keeps_a_value_that_the_user_has_not_seen(open_writer, review):
    first, second, third = open_writer(), open_writer(), open_writer()
    save_row(first, 6, action="Buy")
    match = save_row(second, 6, action="Train")
    save_row(third, 6, action="Audit")
    second.resolve_conflict(match, "action", "Train")
    assert load_actions(review) == [("007316", "Train", "Audit")]


def test_case_is_listed_if_its_only_value_is_a_conflict(open_writer):
    save_row(first := open_writer(), 6, judgement="Preventable")
    second = open_writer()
    save_row(first, 6, judgement="Not preventable")
    save_row(second, 6, judgement="")
    assert [match.case.conflicts for match in second.cases] == [{"judgement": ("Not preventable",)}]


def test_chosen_text_keeps_the_checked_form_from_its_own_export(open_writer, export_frame):
    export_frame.loc[6, "Patient name"] = "Ysolde Trevanion"
    first, second = open_writer(export_frame), open_writer()
    save_row(first, 6, action="Write to Trevanion")
    save_row(second, 6, action="Train")
    next_quarter = open_writer(export_frame.drop(6))
    match = next_quarter.resolve_conflict(next_quarter.cases[0], "action", "Write to Trevanion")
    assert match.case.checked_texts == {"action": f"Write to {WITHHELD}"}


def test_successive_autosaves_from_a_stale_match_do_not_conflict(open_writer, review):
    writer = open_writer()
    match = writer.get_by_row(6)
    for text in ("B", "Buy", "", "Buy a warmer"):
        writer.update_entry(match, action=text)
        assert load_actions(review) == [("007316", text)]


def test_stale_match_does_not_overwrite_an_edit_that_the_index_has_since_loaded(open_writer, review):
    first, second = open_writer(), open_writer()
    match = save_row(first, 6, action="Buy")
    save_row(second, 6, action="Train")
    save_row(first, 12, action="Audit")
    first.update_entry(match, action="Buy more")
    assert load_actions(review)[0] == ("007316", "Buy more", "Train")


def test_slightly_different_exports_create_one_case(open_writer, export_frame, review):
    ids = export_frame["Patient ID"]
    first = open_writer(export_frame.assign(**{"Patient ID": "00Tr" + ids}))
    second = open_writer(export_frame.assign(**{"Patient ID": "TR" + ids, "RR": "20"}))
    save_row(first, 6, action="Buy")
    assert save_row(second, 6, action="Train").record_status == "Changed"
    assert load_actions(review) == [("00Tr007316", "Train", "Buy")]


def test_two_stays_with_one_id_get_two_cases(open_writer, export_frame, review):
    export_frame.loc[0, ["Patient ID", "DOB"]] = export_frame.loc[6, ["Patient ID", "DOB"]]
    first, second = open_writer(export_frame), open_writer(export_frame)
    save_row(first, 6, action="Buy")
    save_row(second, 0, action="Train")
    assert load_actions(review) == [("007316", "Buy"), ("007316", "Train")]


def test_simultaneous_threads_lose_nothing(open_writer, review, monkeypatch):
    monkeypatch.setattr("traumasurv.review.database._LOCK_TIMEOUT_SECONDS", 30)
    writers, barrier = {"Buy": open_writer(), "Train": open_writer()}, Barrier(2, timeout=30)

    def type_actions(text):
        for row in range(4):
            match = writers[text].get_by_row(row)
            barrier.wait()
            for length in (1, 2, len(text)):
                match = writers[text].update_entry(match, action=text[:length])

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(type_actions, writers))
    assert [(patient_id, *sorted(actions)) for patient_id, *actions in load_actions(review)] == [
        (f"00731{row}", "Buy", "Train") for row in range(4)
    ]


@pytest.mark.parametrize("has_row", [True, False])
@pytest.mark.parametrize("copy_has_patient", [True, False])
def test_copy_that_reuses_the_case_number_misfiles_nothing(
    open_writer, copy_review, review, export_frame, has_row, copy_has_patient
):
    remote = open_writer(path=copy_review())
    save_row(remote, 12, action="Train")
    if copy_has_patient:
        save_row(remote, 6, owner="Matron")
    save_row(open_writer(), 6, judgement="Preventable", action="Buy")
    local = open_writer(None if has_row else export_frame.drop(6))
    (match,) = local.cases
    remote.database.path.replace(review.path)
    saved = local.update_entry(match, action="Buy more")
    assert load_actions(review) == [("007316", "Buy more"), ("007322", "Train")]
    assert (saved.entry.judgement, saved.entry.owner) == ("Preventable", "Matron" if copy_has_patient else "")
    assert local.get_latest(match) == saved


def test_next_write_restores_what_an_older_copy_lacks(open_writer, copy_review, review):
    writer = open_writer()
    save_row(writer, 6, action="Buy")
    copy_path = copy_review()
    save_row(writer, 6, action="Buy more")
    save_row(writer, 12, action="Train")
    copy_path.replace(review.path)
    save_row(writer, 18, action="Audit")
    assert load_actions(review) == [("007316", "Buy more"), ("007322", "Train"), ("007328", "Audit")]


def test_diverged_copy_with_more_writes_keeps_both_texts(open_writer, copy_review, review):
    local = open_writer()
    save_row(local, 6, is_selected=True)
    remote = open_writer(path=copy_review())
    for text in ("T", "Tr", "Train"):
        save_row(remote, 6, action=text)
    save_row(local, 6, action="Buy")
    remote.database.path.replace(review.path)
    save_row(local, 6, owner="Matron")
    assert load_actions(review) == [("007316", "Buy", "Train")]


def test_failed_commit_leaves_the_index_unchanged(open_writer, review, monkeypatch, has_code):
    monkeypatch.setattr("traumasurv.review.database._LOCK_TIMEOUT_SECONDS", 0.01)
    writer = open_writer()
    # A reader's shared lock lets the write begin, and blocks its commit.
    with review._open_transaction(), pytest.raises(InputError, check=has_code("review_locked")):
        save_row(writer, 6, action="Buy")
    assert not writer.cases
