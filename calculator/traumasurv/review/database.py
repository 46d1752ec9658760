"""The review file: an SQLite database of cases and settings, with one transaction per change.

No connection stays open, so the file can be copied at any time, and several users can share it.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from annotated_types import Predicate
from pydantic import TypeAdapter

from traumasurv.clinical.normalization import normalize_cell
from traumasurv.clinical.scores import DEFAULT_TRISS_SET, TRISS_SETS
from traumasurv.cohorts.mapping import ColumnMapping, parse_mapping
from traumasurv.errors import InputError
from traumasurv.files import write_atomically
from traumasurv.model.store import deserialize_model, serialize_model
from traumasurv.model.survival import SurvivalModel
from traumasurv.review import tables
from traumasurv.review.merging import StoredCase

_AUDIT_DEFAULT_KEYS = ("benchmark", "last", "against_earlier", "funnel", "threshold", "triss_set")  # stored
CUSTOM_BENCHMARK = "own"  # `AuditDefaults.benchmark` value that selects `ReviewSettings.model`


@dataclass(frozen=True)
class AuditDefaults:
    """The audit options that persist from one quarter to the next."""

    benchmark: str = ""  # a shipped model's name, "triss" or CUSTOM_BENCHMARK
    last: Literal["quarter", "year", ""] = ""  # audit period; empty for the whole file
    against_earlier: bool = False
    funnel: str = ""
    threshold: float = 0.5
    triss_set: Annotated[str, Predicate(TRISS_SETS.__contains__)] = DEFAULT_TRISS_SET

    def to_json(self) -> str:
        return json.dumps({key: getattr(self, key) for key in _AUDIT_DEFAULT_KEYS})

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the output of `to_json`. Raises pydantic's `ValidationError` for any other `text`."""
        return TypeAdapter(cls).validate_json(text, strict=True)


@dataclass(frozen=True)
class ReviewSettings:
    """The stored settings that let the next export be read and audited without prompts."""

    hospital: str = ""
    mapping: ColumnMapping = field(default_factory=ColumnMapping)
    audit_defaults: AuditDefaults = field(default_factory=AuditDefaults)
    model: SurvivalModel | None = (
        None  # the most recently chosen custom model, even if it is not the benchmark
    )
    has_injury_file: bool = False  # injuries are in a second file, which must be supplied with each export
    safe_columns: tuple[str, ...] = ()  # headers that the user ticked as free of identifiers

    @property
    def benchmark(self) -> SurvivalModel | str | None:
        """The custom model, the name of a shipped model or TRISS, or None if no benchmark is set."""
        name = self.audit_defaults.benchmark
        return self.model if name == CUSTOM_BENCHMARK else name or None


_LOCK_TIMEOUT_SECONDS = 1.0  # for another program's lock
_SETTING_SERIALIZERS: dict[str, tuple[str, Callable[[Any], int | str | bytes]]] = {
    # attribute of ReviewSettings: (stored name, serializer)
    "hospital": ("hospital", str),
    "has_injury_file": ("injuries_apart", int),
    "mapping": ("mapping", ColumnMapping.to_json),
    "audit_defaults": ("habits", AuditDefaults.to_json),
    "model": ("model", serialize_model),
    "safe_columns": ("safe_columns", lambda headers: json.dumps(list(headers))),
}
_OPTIONAL_SETTING_KEYS = {"model", "safe_columns"}
_FILE_ERROR_MESSAGES = {
    "newer_review": "was written by a newer trauma-survival, and is left as it is. "
    "Update the program to open it",
    "corrupt_review": "is damaged, and is left as it is. Go back to a copy of it",
    "not_a_review": "is not a review file, or is damaged. It is left as it is",
    "review_locked": "is locked by another program. Close it there, and try again",
    "review_read_only": "is read-only, or its folder is",
    "review_unavailable": "cannot be opened. It may have been moved, or its drive disconnected",
    "review_replaced": "was replaced by another copy while in use. Try again",
    "disk_full": "cannot grow, as its disk is full",
    "review_io_error": "cannot be read or written. Check its drive, and try again",
}
_SQLITE_ERROR_CODES = {
    sqlite3.SQLITE_BUSY: "review_locked",
    sqlite3.SQLITE_READONLY: "review_read_only",
    sqlite3.SQLITE_CANTOPEN: "review_unavailable",
    sqlite3.SQLITE_FULL: "disk_full",
    sqlite3.SQLITE_IOERR: "review_io_error",
    sqlite3.SQLITE_NOTADB: "not_a_review",
    sqlite3.SQLITE_CORRUPT: "corrupt_review",
}
_BAD_HEADER_MESSAGE = "unsupported file format"  # SQLite has no specific error code for it


class ReviewDatabase:
    """An open review file. Each write is durable on return, or raises `InputError` and changes nothing."""

    def __init__(self, path: Path, settings: ReviewSettings) -> None:
        self.path, self.settings = path.resolve(), settings

    @classmethod
    def create(cls, path: Path, settings: ReviewSettings) -> Self:
        """Create a review file with `settings` at `path`, which must not exist."""
        if path.exists():
            raise InputError(
                f"{path} exists, so it is kept. Open it, or choose another name.", code="review_exists"
            )
        with write_atomically(path) as temporary_path:
            with _translate_errors(path), closing(sqlite3.connect(temporary_path)) as connection, connection:
                tables.create_tables(connection)
            cls(temporary_path, settings).update_settings(**vars(settings))
        return cls(path, settings)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open the review file at `path`, after validating all of its content."""
        review = cls(path, ReviewSettings())
        with review._open_transaction() as connection:
            tables.CaseTable(connection).load_cases()
            review.settings = _deserialize_settings(tables.read_settings(connection), path)
        return review

    def update_settings(self, **fields: Any) -> None:
        """Replace the given `fields` of `settings`. A None value is not written to the file."""
        stored = {
            key: serialize(fields[attribute])
            for attribute, (key, serialize) in _SETTING_SERIALIZERS.items()
            if fields.get(attribute) is not None
        }
        with self._open_transaction(is_write=True) as connection:
            tables.write_settings(connection, stored)
        settings = replace(self.settings, **fields)
        self.settings = replace(settings, safe_columns=tuple(settings.safe_columns))

    def update_mapping(self, mapping: ColumnMapping, headers: Collection[str], has_injury_file: bool) -> None:
        """Store the `mapping` used to read an export, and whether it `has_injury_file`.

        Stored entries for columns that are not among the export's `headers` are kept.
        """
        old, present = self.settings.mapping, set(map(normalize_cell, headers))
        absent = [header for header in (*old.columns, *old.codes) if normalize_cell(header) not in present]
        mapping = replace(old.match_headers(absent) | mapping, encoding=mapping.encoding)
        if (mapping, has_injury_file) != (old, self.settings.has_injury_file):
            self.update_settings(mapping=mapping, has_injury_file=has_injury_file)

    def load_cases(self) -> list[StoredCase]:
        with self._open_transaction() as connection:
            return tables.CaseTable(connection).load_cases()

    @contextmanager
    def edit_cases(self) -> Iterator[tables.CaseTable]:
        """Yield the case table, locked against other writers. Commits only if the block succeeds."""
        with self._open_transaction(is_write=True) as connection:
            yield tables.CaseTable(connection)

    @contextmanager
    def _open_transaction(self, *, is_write: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection to the validated content, in the current format.

        A version 1 file is migrated as part of the transaction if `is_write`, and otherwise in memory.
        """
        # The URI has an empty host, because SQLite expects a network share's server in the path.
        uri = f"file:///{quote(self.path.absolute().as_posix().removeprefix('/'))}?mode=rw"
        with _translate_errors(self.path), ExitStack() as stack:
            connection = file_connection = stack.enter_context(_connect(uri))
            opened_status = self._stat_file()
            with tables.detect_corruption():
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE" if is_write else "BEGIN")
                if self._validate_file(connection, opened_status, is_write) < tables.SCHEMA_VERSION:
                    if not is_write:
                        connection = stack.enter_context(_connect(":memory:"))
                        file_connection.backup(connection)
                    tables.migrate_tables(connection)
            yield connection
            file_connection.execute("COMMIT")
            if is_write:
                self._stat_file(opened_status)  # a commit to a replaced file saved nothing

    def _validate_file(
        self, connection: sqlite3.Connection, opened_status: os.stat_result, is_write: bool
    ) -> int:
        """Validate the file's structure, and return its format version."""

        def read_pragma(name: str) -> Any:
            return connection.execute(f"PRAGMA {name}").fetchone()[0]

        if read_pragma("application_id") != tables.APPLICATION_ID:
            raise _build_file_error(self.path, "not_a_review")
        version: int = read_pragma("user_version")
        if version > tables.SCHEMA_VERSION:
            raise _build_file_error(self.path, "newer_review")
        # SQLite reads the missing end of a truncated last page as zeros.
        expected_size = read_pragma("page_count") * read_pragma("page_size")
        if self._stat_file(opened_status).st_size < expected_size:
            raise tables.CorruptReviewError
        # The integrity check reads the whole file, which an autosave to a network share must not wait for.
        is_covered_by_checksums = is_write and version == tables.SCHEMA_VERSION
        if not is_covered_by_checksums and read_pragma("integrity_check") != "ok":
            raise tables.CorruptReviewError
        tables.validate_tables(connection, version)
        return version

    def _stat_file(self, opened_status: os.stat_result | None = None) -> os.stat_result:
        """Return the file's status. Raises `InputError` if it is no longer the file of `opened_status`."""
        try:
            status = self.path.stat()
        except OSError as error:
            raise _build_file_error(self.path, "review_unavailable") from error
        if opened_status and not os.path.samestat(status, opened_status):
            raise _build_file_error(self.path, "review_replaced")
        return status


def _connect(uri: str) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, uri=True)
    connection.row_factory, connection.text_factory = sqlite3.Row, bytes.decode
    return closing(connection)


def _build_file_error(path: Path, code: str) -> InputError:
    return InputError(f"{path} {_FILE_ERROR_MESSAGES[code]}.", code=code)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Raise `InputError` for errors that the file at `path` caused. Any other is a bug, and propagates."""
    try:
        yield
    except sqlite3.Error as error:
        if code := _SQLITE_ERROR_CODES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
            raise _build_file_error(path, code) from error
        if str(error) == _BAD_HEADER_MESSAGE:
            raise _build_file_error(path, "corrupt_review") from error
        raise
    except tables.CorruptReviewError as error:
        raise _build_file_error(path, "corrupt_review") from error


def _deserialize_settings(stored: dict[str, Any], path: Path) -> ReviewSettings:
    if not stored.keys() >= {key for key, _ in _SETTING_SERIALIZERS.values()} - _OPTIONAL_SETTING_KEYS:
        raise tables.CorruptReviewError
    try:
        mapping = parse_mapping(stored["mapping"], "Its mapping")
        model = deserialize_model(stored["model"], "Its model") if "model" in stored else None
    except InputError as error:
        raise InputError(
            f"{path} cannot be used, and is left as it is. {error}", code="invalid_review_setting"
        ) from error
    with tables.detect_corruption():
        defaults = AuditDefaults.from_json(stored["habits"])
        safe_columns = TypeAdapter(tuple[str, ...]).validate_json(stored.get("safe_columns", "[]"))
    has_injury_file = bool(stored["injuries_apart"])
    return ReviewSettings(str(stored["hospital"]), mapping, defaults, model, has_injury_file, safe_columns)
