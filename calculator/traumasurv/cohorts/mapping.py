"""User-supplied column roles and value codes, questions about them, and the mapping file format."""

import json
import reprlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, Literal, TypedDict

# Importing StrictInt loads pydantic.types now. Loaded after PySide6, its import hook can fail on that module.
from pydantic import StrictInt, TypeAdapter, ValidationError

from traumasurv.clinical.normalization import normalize_cell
from traumasurv.cohorts.messages import QUESTION_TEMPLATES, format_message
from traumasurv.cohorts.vocabulary import PREDICTOR_ROLE_PREFIX, ROLE_LABELS
from traumasurv.errors import InputError
from traumasurv.files import write_atomically

_MAPPING_FORMAT, _MAPPING_VERSION = "trauma-survival mapping", 1


class _MappingHeader(TypedDict):
    format: Literal["trauma-survival mapping"]
    version: StrictInt


class _MappingContent(TypedDict, total=False):
    columns: dict[str, str]
    codes: dict[str, dict[str, object]]
    encoding: str


@dataclass(frozen=True)
class ColumnMapping:
    """Explicit roles and codes. Anything that it omits is inferred from the headers and values."""

    columns: dict[str, str] = field(default_factory=dict)  # header -> role, or "" to pass the column through
    codes: dict[str, dict[str, str]] = field(default_factory=dict)  # header -> normalized cell -> meaning
    encoding: str = ""  # of a text file; "" to detect it

    def __or__(self, other: ColumnMapping) -> ColumnMapping:
        """Merge two mappings. `other` takes precedence."""
        codes = {header: self.codes.get(header, {}) | entries for header, entries in other.codes.items()}
        encoding = other.encoding or self.encoding
        return ColumnMapping(self.columns | other.columns, self.codes | codes, encoding)

    def match_headers(self, headers: Collection[str]) -> ColumnMapping:
        """Return the entries for `headers`, matched case-insensitively and keyed by their spelling."""

        def select_entries[T](entries: dict[str, T]) -> dict[str, T]:
            folded = {normalize_cell(header): value for header, value in entries.items()}
            return {
                h: entries.get(h, folded[normalize_cell(h)]) for h in headers if normalize_cell(h) in folded
            }

        return ColumnMapping(select_entries(self.columns), select_entries(self.codes), self.encoding)

    def to_json(self, indent: int | None = None) -> str:
        """Serialize to the mapping file format. `indent` is passed to `json.dumps`."""
        content = {"format": _MAPPING_FORMAT, "version": _MAPPING_VERSION}
        content |= {"columns": self.columns, "codes": self.codes}
        if self.encoding:
            content["encoding"] = self.encoding
        return json.dumps(content, indent=indent, ensure_ascii=False)


@dataclass(frozen=True)
class MappingQuestion:
    """An ambiguity for the user to resolve.

    Each of `values` in the columns `headers` needs one of `choices`. If there are none, `headers` need roles.
    """

    code: str  # key of `QUESTION_TEMPLATES`
    headers: tuple[str, ...]
    values: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    suggestions: Mapping[str, str] = field(default_factory=dict)  # value -> meaning, or header -> role
    examples: tuple[str | float, ...] = ()  # further content of the file that the question quotes
    details: Mapping[str, object] = field(default_factory=dict)  # counts and labels; never text from a cell

    @property
    def text(self) -> str:
        fields = {"headers": self.headers, "values": self.values, "examples": self.examples}
        return format_message(QUESTION_TEMPLATES[self.code], **fields, **self.details)

    @property
    def is_fully_suggested(self) -> bool:
        return set(self.suggestions) >= set(self.values or self.headers)

    def to_mapping(self, *, with_placeholders: bool = False) -> ColumnMapping:
        """Return the suggested answer. `with_placeholders` lists the choices where nothing is suggested."""
        if not self.values:
            placeholder = "ROLE, or nothing to pass it through"
            defaults = dict.fromkeys(self.headers, placeholder) if with_placeholders else {}
            return ColumnMapping(defaults | dict(self.suggestions))
        defaults = dict.fromkeys(self.values, " | ".join(self.choices)) if with_placeholders else {}
        return ColumnMapping(codes={header: defaults | dict(self.suggestions) for header in self.headers})


class MappingNeededError(InputError):
    """The file is ambiguous. `questions` holds what the user must resolve."""

    def __init__(
        self, file_name: str, questions: tuple[MappingQuestion, ...], mapping: ColumnMapping
    ) -> None:
        self.questions = questions
        template = reduce(or_, (q.to_mapping(with_placeholders=True) for q in questions), mapping)
        bullet_list = "".join(f"\n- {question.text}" for question in questions)
        super().__init__(
            f"{file_name} cannot be read without guessing.{bullet_list}\n"
            "The mapping below holds the likely answers, and the choices where there is none. Check it, save "
            f"it in a file and give that with `mapping`; or open {file_name} in the window.\n"
            f"{template.to_json()}",
            code="mapping_needed",
        )


def save_mapping(mapping: ColumnMapping, path: Path) -> None:
    """Write `mapping` atomically to `path` as JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(mapping.to_json(indent=2) + "\n", encoding="utf-8")


def load_mapping(path: Path) -> ColumnMapping:
    """Read the mapping file at `path`. Raise `InputError` if it is unreadable or invalid."""
    try:
        return parse_mapping(path.read_bytes(), path.name)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.", code="unreadable_file") from error


def convert_dict_to_mapping(content: dict[str, Any]) -> ColumnMapping:
    """Convert `content`: header -> role, or a mapping file's content, with format and version optional."""
    if all(isinstance(role, str) for role in content.values()) and content.keys() != {"encoding"}:
        content = {"columns": content}
    keys = _MappingHeader.__annotations__.keys() | _MappingContent.__annotations__.keys()
    if content.keys() <= keys:
        with suppress(TypeError):  # from a key or value that JSON cannot hold
            text = json.dumps({"format": _MAPPING_FORMAT, "version": _MAPPING_VERSION} | content)
            return parse_mapping(text, "`mapping`")
    raise InputError(
        f"`mapping` must be a dict of heading: role, or have the keys columns, codes and encoding, "
        f"not {reprlib.repr(content)}.",
        code="invalid_mapping",
    )


def parse_mapping(text: str | bytes, source: str) -> ColumnMapping:
    """Parse `text` written by `ColumnMapping.to_json`. `source` names its origin in error messages."""
    try:
        document = json.loads(text)
        if TypeAdapter(_MappingHeader).validate_python(document)["version"] > _MAPPING_VERSION:
            raise InputError(
                f"{source} was saved by a newer version of this program. Update the program.",
                code="newer_mapping",
            )
        content = TypeAdapter(_MappingContent).validate_python(document)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source} is not a mapping file. It is not valid JSON: {error}.", code="invalid_mapping"
        ) from error
    except (ValidationError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{source} is not a mapping file. Save one from the window.", code="invalid_mapping"
        ) from error
    columns = {
        header: role if role.startswith(PREDICTOR_ROLE_PREFIX) else normalize_cell(role)
        for header, role in content.get("columns", {}).items()
    }
    codes = {
        header: {normalize_cell(cell): normalize_cell(str(meaning)) for cell, meaning in entries.items()}
        for header, entries in content.get("codes", {}).items()
    }
    for header, role in columns.items():
        if role and role not in ROLE_LABELS and not role.startswith(PREDICTOR_ROLE_PREFIX):
            raise InputError(
                f"{source} reads '{header}' as '{role}'. The roles are {', '.join(ROLE_LABELS)}.",
                code="unknown_role",
            )
    return ColumnMapping(columns, codes, content.get("encoding", "").strip())
