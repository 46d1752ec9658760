import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from traumasurv.cohorts.mapping import ColumnMapping
from traumasurv.errors import InputError
from traumasurv.files import write_atomically
from traumasurv.review import tables
from traumasurv.review.database import ReviewDatabase, ReviewSettings

WRITER_SCRIPT = """
import itertools, pathlib, sys
from traumasurv.review.cases import CaseEntry
from traumasurv.review.database import ReviewDatabase
from traumasurv.review.merging import StoredCase
file = ReviewDatabase.open(pathlib.Path(sys.argv[1]))
for count in itertools.count(1):
    entry = CaseEntry(judgement="Preventable", action=str(count) * 5000)
    with file.edit_cases() as table:
        case = table.save_case(StoredCase(0, str(count), {}, entry, ""))
    print(case.number, flush=True)
"""


@pytest.fixture(autouse=True)
def short_lock_timeout(monkeypatch):
    monkeypatch.setattr("traumasurv.review.database._LOCK_TIMEOUT_SECONDS", 0.01)


def test_killing_the_process_loses_no_committed_case(review):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, review.path], stdout=subprocess.PIPE
    ) as process:
        saved = [process.stdout.readline() for _ in range(20)]
        journal, deadline = review.path.with_name(f"{review.path.name}-journal"), time.monotonic() + 5
        while not journal.exists() and time.monotonic() < deadline:
            pass  # busy-wait for an open write transaction
        process.kill()
        saved += process.stdout.readlines()
    cases = ReviewDatabase.open(review.path).load_cases()
    assert len(cases) - int(saved[-1]) in (0, 1)
    assert all(case.entry.action == str(case.number) * 5000 for case in cases)


def make_sql_runner(statement):
    def execute(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)

    return execute


def make_setting_writer(name, value):
    def write_setting(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            tables.write_settings(connection, {name: value})

    return write_setting


def make_byte_replacer(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


def corrupt_schema_format(path):
    content = path.read_bytes()
    path.write_bytes(content[:47] + b"\x7f" + content[48:])


@pytest.mark.parametrize(
    ("corrupt_file", "code", "named"),
    [
        (make_sql_runner("PRAGMA user_version = 3"), "newer_review", None),
        (make_sql_runner("PRAGMA application_id = 7"), "not_a_review", None),
        (make_sql_runner("DROP TABLE cases"), "corrupt_review", None),
        (make_sql_runner("UPDATE cases SET record = '{'"), "corrupt_review", None),
        (make_sql_runner("UPDATE cases SET judgement = 'Preventible'"), "corrupt_review", None),
        (make_sql_runner("PRAGMA user_version = 1"), "corrupt_review", None),
        (make_sql_runner("PRAGMA user_version = 0"), "corrupt_review", None),
        (make_sql_runner("UPDATE cases SET number = 9"), "corrupt_review", None),
        (make_setting_writer("habits", '{"threshold": "high"}'), "corrupt_review", None),
        (make_setting_writer("safe_columns", "[1]"), "corrupt_review", None),
        (make_setting_writer("model", b"\0"), "invalid_review_setting", "Its model"),
        (make_setting_writer("mapping", "["), "invalid_review_setting", "Its mapping"),
        (make_byte_replacer(b"warmer", b"farmer"), "corrupt_review", None),
        (make_byte_replacer(b"warmer", b"\xffarmer"), "corrupt_review", None),
        (make_byte_replacer(b"Elsewhere", b"Elsewhare"), "corrupt_review", None),
        (corrupt_schema_format, "corrupt_review", None),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "corrupt_review", None),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "corrupt_review", None),
        (lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 20_000), "corrupt_review", None),
        (lambda path: path.write_text("id,age\n1,40\n" * 50), "not_a_review", None),
        (lambda path: path.write_bytes(b""), "not_a_review", None),
    ],
)
def test_invalid_file_is_rejected_and_not_modified(review, insert_case, corrupt_file, code, named, has_code):
    insert_case("1", judgement="Preventable", action="Buy a warmer")
    corrupt_file(review.path)
    before = review.path.read_bytes()
    with pytest.raises(InputError, match=named, check=has_code(code)):
        ReviewDatabase.open(review.path)
    assert review.path.read_bytes() == before
    assert list(review.path.parent.iterdir()) == [review.path]


@pytest.mark.parametrize(
    ("target", "error_type"),
    [
        ("sqlite3.connect", TypeError),
        ("traumasurv.review.tables._read_rows", KeyError),
        ("traumasurv.review.tables._read_rows", sqlite3.ProgrammingError),
        ("traumasurv.review.tables._read_rows", sqlite3.OperationalError),
        ("traumasurv.review.database.parse_mapping", ValueError),
    ],
)
def test_programming_error_is_not_reported_as_corruption(review, monkeypatch, target, error_type):
    monkeypatch.setattr(target, Mock(side_effect=error_type))
    with pytest.raises(error_type) as raised:
        ReviewDatabase.open(review.path)
    assert not isinstance(raised.value, InputError)


def test_write_fails_if_the_file_is_upgraded_or_deleted(review, insert_case, has_code):
    make_sql_runner("PRAGMA user_version = 3")(review.path)
    before = review.path.read_bytes()
    with pytest.raises(InputError, check=has_code("newer_review")):
        insert_case("1", is_selected=True)
    assert review.path.read_bytes() == before
    review.path.unlink()
    with pytest.raises(InputError, check=has_code("review_unavailable")):
        insert_case("1", is_selected=True)
    assert not review.path.exists()


def test_locked_file_raises_and_recovers_after_unlock(review, insert_case, has_code):
    before = review.path.read_bytes()
    with closing(sqlite3.connect(review.path, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        for operation in (
            lambda: ReviewDatabase.open(review.path),
            lambda: review.update_settings(hospital="Ours"),
        ):
            with pytest.raises(InputError, check=has_code("review_locked")):
                operation()
    assert (review.path.read_bytes(), review.settings.hospital) == (before, "St Elsewhere")
    assert insert_case("1", is_selected=True).number == 1


def test_existing_review_is_never_overwritten(review, has_code):
    before = review.path.read_bytes()
    with pytest.raises(InputError, check=has_code("review_exists")):
        ReviewDatabase.create(review.path, ReviewSettings())
    with (
        pytest.raises(InputError, check=has_code("output_not_replaceable")),
        write_atomically(review.path) as temporary_path,
    ):
        temporary_path.write_text("id,age")
    assert review.path.read_bytes() == before


@pytest.mark.parametrize("fields", [{"judgement": "Preventible"}, {"due_date": "May"}, {"action": None}])
def test_invalid_value_from_a_caller_is_neither_stored_nor_reported_as_corruption(
    review, insert_case, fields
):
    with pytest.raises(ValueError, check=lambda error: not isinstance(error, InputError)):
        insert_case("1", **fields)
    assert not review.load_cases()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace an open file")
def test_file_replaced_during_a_write_is_not_reported_as_saved(review, tmp_path, has_code):
    copy_path = shutil.copy(review.path, tmp_path / "copy.review")
    with pytest.raises(InputError, check=has_code("review_replaced")), review.edit_cases():
        copy_path.replace(review.path)


def test_safe_columns_are_stored(review):
    review.update_settings(safe_columns=["Lactate", "Équipe"])
    assert review.settings == ReviewDatabase.open(review.path).settings
    assert review.settings.safe_columns == ("Lactate", "Équipe")


def test_update_mapping_keeps_columns_absent_from_the_export(review):
    review.update_settings(mapping=ColumnMapping({"Pressure": "sbp", "Breaths": "rr"}))
    review.update_mapping(ColumnMapping({"BP": "sbp"}), ["pressure", "BP"], False)
    assert ReviewDatabase.open(review.path).settings.mapping.columns == {"Breaths": "rr", "BP": "sbp"}
