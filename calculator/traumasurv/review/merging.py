"""Merging of concurrent writes to a case, without discarding any writer's value."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from traumasurv.review.cases import CaseEntry, ReviewCase

# The values of one entry field, each with its checked form or None. The first is the entry's own value,
# and any others conflict with it.
Candidates = dict[Any, str | None]


@dataclass(frozen=True)
class StoredCase(ReviewCase):
    """A case with the metadata that merging needs. Its `version` is the sum of `version_vector`."""

    checked_conflicts: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)  # as `conflicts`
    version_vector: Mapping[str, int] = field(default_factory=dict)  # writer id -> write count


def get_candidates(case: StoredCase, name: str) -> Candidates:
    """Return the candidates for the entry field `name` of `case`."""
    conflicts = zip(case.conflicts.get(name, ()), case.checked_conflicts.get(name, ()), strict=True)
    return {getattr(case.entry, name): case.checked_texts.get(name), **dict(conflicts)}


def replace_candidates(case: StoredCase, name: str, candidates: Candidates) -> StoredCase:
    """Return `case` with `candidates` for its entry field `name`."""

    def replace_item[T](mapping: Mapping[str, T], item: T | None) -> dict[str, T]:
        others = {key: value for key, value in mapping.items() if key != name}
        return others if item is None else others | {name: item}

    value, *conflicts = candidates
    checked_text, *checked_conflicts = candidates.values()
    return replace(
        case,
        entry=replace(case.entry, **{name: value}),
        checked_texts=replace_item(case.checked_texts, checked_text),
        conflicts=replace_item(case.conflicts, tuple(conflicts) or None),
        checked_conflicts=replace_item(case.checked_conflicts, tuple(checked_conflicts) or None),
    )


def merge_edit(
    case: StoredCase, name: str, value: Any, checked_text: str | None, superseded: Collection[Any]
) -> StoredCase:
    """Return `case` with `value` and its `checked_text` in the entry field `name`.

    The field's existing candidates become conflicts, except those in `superseded`, which the user replaced.
    """
    others = {
        other: checked
        for other, checked in get_candidates(case, name).items()
        if other != value and other not in superseded
    }
    return replace_candidates(case, name, {value: checked_text, **others})


def merge_replicas(stored: StoredCase, known: StoredCase) -> StoredCase:
    """Return `stored` with whatever it lacks of `known`, an earlier read of the same patient's case.

    It lacks something only if a copy has replaced the file. If each has writes that the other lacks, their
    common ancestor is unknown, so all non-empty values are kept, as conflicts where they differ.
    """
    if _is_descendant(stored, known):
        return stored
    if _is_descendant(known, stored):
        return replace(known, number=stored.number)
    merged = stored
    for name, empty in asdict(CaseEntry()).items():
        candidates = get_candidates(known, name)
        for value, checked_text in get_candidates(stored, name).items():
            candidates[value] = candidates.get(value) or checked_text
        candidates.pop(empty, None)
        merged = replace_candidates(merged, name, candidates or {empty: None})
    first, second = stored.version_vector, known.version_vector
    vector = {writer: max(first.get(writer, 0), second.get(writer, 0)) for writer in {*first, *second}}
    return _replace_version_vector(merged, vector)


def increment_version(case: StoredCase, writer_id: str) -> StoredCase:
    """Return `case` with one more write by `writer_id`."""
    vector = case.version_vector
    return _replace_version_vector(case, {**vector, writer_id: vector.get(writer_id, 0) + 1})


def _replace_version_vector(case: StoredCase, vector: Mapping[str, int]) -> StoredCase:
    return replace(case, version_vector=vector, version=sum(vector.values()))


def _is_descendant(case: StoredCase, ancestor: StoredCase) -> bool:
    """Return whether `case` includes every write of `ancestor`."""
    return all(case.version_vector.get(key, 0) >= count for key, count in ancestor.version_vector.items())
