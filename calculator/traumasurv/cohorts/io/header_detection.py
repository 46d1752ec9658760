"""Detection of the header, which may span two rows, among the first rows of a table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

TextRow = Sequence[str]
MergedRange = tuple[tuple[int, int], tuple[int, int]]  # (row, column) of the first and last cell
HeaderRecognizer = Callable[[str], object]

HEADER_SEARCH_ROWS = 50
_UNIT_SUBHEADER_PATTERN = re.compile(
    r"[(\[].*[)\]]|years?|yrs|months|days|mm ?hg|(breaths)? ?(/|per) ?min|bpm|[-=]+", re.I
)
_NON_ARRIVAL_GROUP_PATTERN = re.compile(
    r"scene|pre-?\s?hosp|\bems\b|field|ambulance|referr|discharge|\bicu\b", re.I
)


class DetectedHeaders(NamedTuple):
    names: list[str]
    row_count: int  # rows before the first data row


def find_best_header_row(rows: Sequence[TextRow], recognize: HeaderRecognizer) -> tuple[tuple[int, int], int]:
    """Return the score and index of the most likely header among `rows`.

    The score is (count of cells that `recognize` accepts, or 0 if under 2; count of cells with letters).
    """

    def score_row(row: TextRow) -> tuple[int, int]:
        text_cells = [cell for cell in row if any(map(str.isalpha, cell))]
        known_count = _count_known_headers(text_cells, recognize) if len(text_cells) > 1 else 0
        return known_count if known_count > 1 else 0, len(text_cells)

    scores = [score_row(row) for row in rows[:HEADER_SEARCH_ROWS]] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def detect_headers(
    rows: Sequence[TextRow], recognize: HeaderRecognizer, merges: Sequence[MergedRange] = ()
) -> DetectedHeaders:
    """Find the header among `rows`, joining it with a row of group names or subheaders if there is one.

    `recognize` tests whether a cell is a known header. `merges` lists the worksheet's merged ranges; if none
    is in the header, a group name extends over the empty cells to its right.
    """
    _, index = find_best_header_row(rows, recognize)
    merges = [merge for merge in merges if index - 1 <= merge[0][0] <= index]
    fill_right, rows = not merges, [list(row) for row in rows[: index + 2]]
    for (top, first), (_, last) in merges:
        cells = rows[top][first : last + 1]
        rows[top] = [*rows[top][:first], *cells[:1] * len(cells), *rows[top][last + 1 :]]
    above, row, below = (
        [" ".join(cell.split()) for cell in _get_row_or_empty(rows, index + offset)] for offset in (-1, 0, 1)
    )
    two_row_cells = ["".join(row[first[1] :][:1]) for first, last in merges if first[0] == index < last[0]]
    if any(map(recognize, filter(None, two_row_cells))) or _is_subheader_row(below, row, recognize):
        return DetectedHeaders(_join_header_rows(row, below, recognize, fill_right), index + 2)
    if _is_group_header_row(above, row):
        names = _join_header_rows(above, row, recognize, fill_right)
        if _is_more_informative(names, row, recognize):
            return DetectedHeaders(names, index + 1)
    return DetectedHeaders(row, index + 1)


def _count_known_headers(row: TextRow, recognize: HeaderRecognizer) -> int:
    return sum(bool(cell and recognize(cell)) for cell in set(row))


def _get_row_or_empty(rows: Sequence[TextRow], index: int) -> TextRow:
    return rows[index] if 0 <= index < len(rows) else ()


def _is_subheader_row(below: TextRow, row: TextRow, recognize: HeaderRecognizer) -> bool:
    """Return whether `below` has no numbers, and holds either units or the subheaders of groups in `row`."""
    if not any(below) or any(re.match(r"[-+<>]?\d[\d.,:/ -]*$", cell) for cell in below):
        return False
    pairs = list(zip_longest(row, below, fillvalue=""))
    grouped = any(bottom and top in ("", left) for (left, _), (top, bottom) in pairwise(pairs))
    no_id = below[0] in ("", pairs[0][0])
    names_parts = grouped and (no_id or _count_known_headers(below, recognize) > 1)
    return names_parts or all(map(_UNIT_SUBHEADER_PATTERN.fullmatch, filter(None, below)))


def _is_group_header_row(above: TextRow, row: TextRow) -> bool:
    """Return whether `above` holds group names rather than a title, which is alone in the first column."""
    names = list(dict.fromkeys(filter(None, above)))
    return len(names) > 1 or (bool(names) and any(row[: above.index(names[0])]))


def _is_more_informative(names: TextRow, row: TextRow, recognize: HeaderRecognizer) -> bool:
    return _count_known_headers(names, recognize) > _count_known_headers(row, recognize) or any(
        recognize(label) and (row.count(label) > 1 or _NON_ARRIVAL_GROUP_PATTERN.search(name))
        for name, label in zip(names, row, strict=False)
        if label and name != label
    )


def _join_header_rows(
    upper: TextRow, lower: TextRow, recognize: HeaderRecognizer, fill_right: bool
) -> list[str]:
    """Prefix `lower` headers with their `upper` group, unless they are recognized and unambiguous alone."""
    pairs, counts = list(zip_longest(upper, lower, fillvalue="")), Counter(lower)
    if fill_right:
        for index in range(1, len(pairs)):
            (left_group, left_label), (group, label) = pairs[index - 1], pairs[index]
            if not group and left_label and label:
                pairs[index] = left_group, label

    def join_names(group: str, label: str) -> str:
        if not group or label.strip("-=") in ("", group):
            return group or label
        joined = f"{group} {label}"
        is_unambiguous = counts[label] == 1 and not (
            _UNIT_SUBHEADER_PATTERN.fullmatch(label) or _NON_ARRIVAL_GROUP_PATTERN.search(group)
        )
        return label if is_unambiguous and recognize(label) and not recognize(joined) else joined

    return [join_names(*pair) for pair in pairs]
