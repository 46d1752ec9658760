"""Review files of format version 1 open whole, and become version 2 with their first write."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.database import ReviewDatabase

TESTS_DIRECTORY = Path(__file__).parents[1]
LEAK_REVIEW = "cases/leak.review"


@pytest.fixture
def copy_review(tmp_path):
    return lambda name: shutil.copyfile(TESTS_DIRECTORY / name, tmp_path / "copy.review")


def query_file(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("review_name", "export_name"),
    [("released/2.0.0/deaths.review", "released/2.0.0/cohort.csv"), (LEAK_REVIEW, "cases/leak.csv")],
)
def test_reading_modifies_nothing_and_the_first_write_keeps_every_value(
    copy_review, review_name, export_name
):
    path = copy_review(review_name)
    content = path.read_bytes()
    queries = ["SELECT name, value FROM setup ORDER BY name", "SELECT * FROM cases"]
    old_settings, old_rows = (query_file(path, query) for query in queries)
    review = ReviewDatabase.open(path)
    case_index = CaseIndex(review, read_cohort(TESTS_DIRECTORY / export_name))
    assert [match.record_status for match in case_index.cases] == [""] * len(old_rows)
    assert path.read_bytes() == content

    review.update_settings(hospital=review.settings.hospital)
    settings, rows = (query_file(path, query) for query in queries)
    assert query_file(path, "PRAGMA user_version") == [(2,)]
    assert (settings, [row[: len(old_rows[0])] for row in rows]) == (old_settings, old_rows)
    assert ReviewDatabase.open(path).load_cases() == [match.case for match in case_index.cases]

    match = case_index.cases[0]
    saved = case_index.update_entry(match, action="Buy a warmer", due_date="2027-03-01")
    assert (saved.case.record, saved.case.conflicts) == (match.case.record, {})


def test_stored_keys_and_checksums_are_stable(copy_review):
    path = copy_review(LEAK_REVIEW)
    ReviewDatabase.open(path).update_settings()
    assert query_file(path, "SELECT checksum FROM cases WHERE number = 1") == [("152ad78cace92b90",)]


def test_failed_first_write_leaves_version_1(copy_review):
    path = copy_review(LEAK_REVIEW)
    content = path.read_bytes()
    with pytest.raises(KeyError), ReviewDatabase.open(path).edit_cases():
        raise KeyError
    assert path.read_bytes() == content


def test_version_1_copy_with_another_edit_keeps_both_texts(copy_review):
    path = copy_review(LEAK_REVIEW)
    case_index = CaseIndex(ReviewDatabase.open(path), read_cohort(TESTS_DIRECTORY / "cases/leak.csv"))
    match = case_index.update_entry(case_index.cases[0], action="Buy")
    query_file(copy_review(LEAK_REVIEW), "UPDATE cases SET action = 'Train'")
    saved = case_index.update_entry(match, is_closed=True)
    assert (saved.entry.action, saved.case.conflicts) == ("Buy", {"action": ("Train",)})


@pytest.mark.parametrize(
    "corrupt_file",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"TABLE cases", b"TABLE Cases")),
        lambda path: query_file(path, "UPDATE cases SET record = '{'"),
        lambda path: query_file(path, "UPDATE cases SET judgement = 'Preventible'"),
        lambda path: query_file(path, "UPDATE cases SET action = CAST(x'ff' AS TEXT)"),
    ],
)
def test_damaged_version_1_file_is_rejected(copy_review, corrupt_file, has_code):
    path = copy_review(LEAK_REVIEW)
    corrupt_file(path)
    with pytest.raises(InputError, check=has_code("corrupt_review")):
        ReviewDatabase.open(path)
