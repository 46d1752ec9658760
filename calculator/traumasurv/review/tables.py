"""The review file's tables: their schema, migration from version 1, row checksums and stored keys."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from traumasurv.review.cases import JUDGEMENTS, PatientRecord
from traumasurv.review.merging import StoredCase

APPLICATION_ID, SCHEMA_VERSION = int.from_bytes(b"TSrv"), 2
_VERSION_1_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE setup (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE cases (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    patient TEXT NOT NULL,
    record TEXT NOT NULL,
    edited TEXT NOT NULL DEFAULT '',
    picked INTEGER NOT NULL DEFAULT 0,
    judgement TEXT NOT NULL DEFAULT '',
    opportunities TEXT NOT NULL DEFAULT '',
    action TEXT NOT NULL DEFAULT '',
    owner TEXT NOT NULL DEFAULT '',
    closed INTEGER NOT NULL DEFAULT 0
);
"""
_VERSION_2_COLUMNS = (  # (table, text column, default)
    ("setup", "checksum", ""),
    ("cases", "meeting_date", ""),
    ("cases", "due_date", ""),
    ("cases", "closed_date", ""),
    ("cases", "evidence", ""),
    ("cases", "checked_texts", "{}"),  # JSON: {column: text}
    ("cases", "conflicts", "{}"),  # JSON: {column: [[value, checked text or null], ...]}
    ("cases", "version_vector", "{}"),  # JSON: {writer id: write count}
    ("cases", "checksum", ""),
)
_ENTRY_COLUMNS = {  # attribute of CaseEntry: column of `cases`
    "is_selected": "picked",
    "judgement": "judgement",
    "opportunities": "opportunities",
    "action": "action",
    "owner": "owner",
    "is_closed": "closed",
    "meeting_date": "meeting_date",
    "due_date": "due_date",
    "closed_date": "closed_date",
    "evidence": "evidence",
}
_SCHEMA_QUERIES = {  # by format version
    1: "SELECT type, name, tbl_name, sql FROM sqlite_master",  # ALTER TABLE needs the exact text
    2: "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'",
}
_CASE_ADAPTER, _RECORD_ADAPTER = TypeAdapter(StoredCase), TypeAdapter(PatientRecord)
_TEXTS_ADAPTER, _VECTOR_ADAPTER = TypeAdapter(dict[str, str]), TypeAdapter(dict[str, int])
_CONFLICTS_ADAPTER = TypeAdapter(dict[str, list[tuple[str, str | None]]])


class CorruptReviewError(Exception):
    """The file is valid SQLite, but its content is not what this program wrote."""


@contextmanager
def detect_corruption() -> Iterator[None]:
    """Raise `CorruptReviewError` for decoding errors. The block must decode only the file's content."""
    try:
        yield
    except (ValidationError, UnicodeDecodeError) as error:
        raise CorruptReviewError from error


def create_tables(connection: sqlite3.Connection) -> None:
    """Create the current schema in the empty database of `connection`."""
    connection.executescript(_VERSION_1_SCHEMA)
    migrate_tables(connection)


def validate_tables(connection: sqlite3.Connection, version: int) -> None:
    """Raise `CorruptReviewError` unless the database of `connection` has the schema of format `version`."""
    query = _SCHEMA_QUERIES.get(version)
    if not (query and _get_expected_schema(version) <= set(map(tuple, connection.execute(query)))):
        raise CorruptReviewError


def migrate_tables(connection: sqlite3.Connection) -> None:
    """Migrate the database of `connection` from version 1, within its open transaction."""
    settings = connection.execute("SELECT name, value FROM setup").fetchall()
    for table, column, default in _VERSION_2_COLUMNS:
        connection.execute(f"ALTER TABLE {table} ADD COLUMN {column} TEXT NOT NULL DEFAULT '{default}'")
    write_settings(connection, dict(settings))
    for row in map(dict, connection.execute("SELECT * FROM cases").fetchall()):
        # The content is the writer id, so that two copies share an ancestor only if their rows were equal.
        _write_row(connection, "cases", row | {"version_vector": json.dumps({_compute_checksum(row): 1})})
    connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def read_settings(connection: sqlite3.Connection) -> dict[str, Any]:
    """Return the stored value of each setting in the database of `connection`, by stored name."""
    with detect_corruption():
        return {row["name"]: row["value"] for row in _read_rows(connection, "setup")}


def write_settings(connection: sqlite3.Connection, values: Mapping[str, int | str | bytes]) -> None:
    """Store `values`, keyed by stored name, in the database of `connection`."""
    for name, value in values.items():
        _write_row(connection, "setup", {"name": name, "value": value})


class CaseTable:
    """The `cases` table, within the open transaction of `connection`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def load_cases(self) -> list[StoredCase]:
        """Return all cases, ordered by number."""
        with detect_corruption():
            cases = [_deserialize_case(row) for row in _read_rows(self._connection, "cases")]
        if any(map(_find_invalid_values, cases)):
            raise CorruptReviewError
        return cases

    def save_case(self, case: StoredCase) -> StoredCase:
        """Store `case` and return it as stored. If its number is 0, it is inserted under a new number."""
        if not case.number:
            cursor = self._connection.execute("INSERT INTO cases (patient, record) VALUES ('', '')")
            case = replace(case, number=cursor.lastrowid or 0)
        row = _serialize_case(case)
        stored = _deserialize_case(row)  # a caller's bug must raise here, and not later read as corruption
        if invalid := _find_invalid_values(stored):
            raise ValueError(f"case {case.number} has invalid entry values: {invalid}")
        _write_row(self._connection, "cases", _serialize_case(stored))
        return stored


@cache
def _get_expected_schema(version: int) -> set[tuple[str, ...]]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(_VERSION_1_SCHEMA)
        if version > 1:
            migrate_tables(connection)
        return set(connection.execute(_SCHEMA_QUERIES[version]))


def _compute_checksum(row: Mapping[str, Any]) -> str:
    """Return the checksum of all columns of `row` but its own. The algorithm is part of the file format."""
    content = {column: value for column, value in row.items() if column != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=bytes.hex).encode()).hexdigest()[:16]


def _read_rows(connection: sqlite3.Connection, table: str) -> Iterable[dict[str, Any]]:
    rows = [dict(row) for row in connection.execute(f"SELECT * FROM {table} ORDER BY rowid")]
    if any(row["checksum"] != _compute_checksum(row) for row in rows):
        raise CorruptReviewError
    return rows


def _write_row(connection: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    row = row | {"checksum": _compute_checksum(row)}
    placeholders = ", ".join(f":{column}" for column in row)
    connection.execute(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({placeholders})", row)


def _find_invalid_values(case: StoredCase) -> dict[str, str]:
    """Return the entry's judgement and dates, by field, if they are neither empty nor well-formed."""
    patterns = dict.fromkeys(("meeting_date", "due_date", "closed_date"), r"\d{4}-\d\d-\d\d")
    return {
        name: value
        for name, pattern in (patterns | {"judgement": "|".join(JUDGEMENTS)}).items()
        if (value := getattr(case.entry, name)) and not re.fullmatch(pattern, value)
    }


def _serialize_case(case: StoredCase) -> dict[str, Any]:
    entry = {column: getattr(case.entry, name) for name, column in _ENTRY_COLUMNS.items()}
    json_columns = {
        "record": case.record,
        "checked_texts": {_ENTRY_COLUMNS[name]: text for name, text in case.checked_texts.items()},
        "conflicts": {
            _ENTRY_COLUMNS[name]: list(zip(values, case.checked_conflicts[name], strict=True))
            for name, values in case.conflicts.items()
        },
        "version_vector": case.version_vector,
    }
    return {
        "number": case.number,
        "patient": case.patient_id,
        "edited": case.modified_date,
        **{column: int(value) if isinstance(value, bool) else value for column, value in entry.items()},
        **{column: json.dumps(value, ensure_ascii=False) for column, value in json_columns.items()},
    }


def _deserialize_case(row: Mapping[str, Any]) -> StoredCase:
    def key_by_field[T](by_column: Mapping[str, T]) -> dict[str, T]:
        return {name: by_column[column] for name, column in _ENTRY_COLUMNS.items() if column in by_column}

    conflicts = key_by_field(_CONFLICTS_ADAPTER.validate_json(row["conflicts"]))
    version_vector = _VECTOR_ADAPTER.validate_json(row["version_vector"])
    return _CASE_ADAPTER.validate_python(
        {
            "number": row["number"],
            "patient_id": row["patient"],
            "record": _RECORD_ADAPTER.validate_json(row["record"]),
            "entry": key_by_field(row),
            "modified_date": row["edited"],
            "version": sum(version_vector.values()),
            "version_vector": version_vector,
            "checked_texts": key_by_field(_TEXTS_ADAPTER.validate_json(row["checked_texts"])),
            "conflicts": {name: [value for value, _ in pairs] for name, pairs in conflicts.items()},
            "checked_conflicts": {name: [text for _, text in pairs] for name, pairs in conflicts.items()},
        }
    )
