"""Removal of identifiers from typed text, by comparison with the values of an export."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from weakref import WeakKeyDictionary

from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.common_words import COMMON_WORDS, FUNCTION_WORDS
from traumasurv.cohorts.io.text_columns import factorize_column
from traumasurv.cohorts.messages import WITHHELD
from traumasurv.cohorts.predictors import get_source_columns
from traumasurv.cohorts.vocabulary import INJURY_CODE_ROLES
from traumasurv.review.cases import get_supplementary_columns

_MAX_NAME_WORDS = 4  # mean per cell, in a column of names
_MIN_UNCOMMON_FRACTION = 1 / 3  # of the words in a column of names
_SAMPLE_CELL_COUNT = 500
_CELLS_PER_BATCH = 5_000  # limits how long one call holds the GIL

_DAY = r"\d\d?(?:st|nd|rd|th)?"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may(?! [a-z])|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)(?![a-z])"
)
_IDENTIFIER_SHAPE_PATTERN = re.compile(
    "|".join(
        [
            r"(?<![\w.+-])[\w.+-]+@\w[\w-]*(?:\.[\w-]+)+",  # email address
            r"(?<!\d)\d{1,4}(?P<separator>[./-])\d\d?(?P=separator)(?:\d{4}|\d\d?)(?!\d)",  # numeric date
            rf"(?<!\d){_DAY}(?: of |[ ./-]*){_MONTH}(?:[ ,./-]*(?:\d{{4}}|\d\d)(?![\d:]))?",  # 3 May 1950
            rf"\b{_MONTH}[ ./-]*{_DAY}\b(?:,? \d{{4}})?",  # May 3, 1950
            r"[+(]*\d(?:[ ().\xa0–-]{0,2}\d){6,}",  # phone number
            r"\d{5,}",
            r"(?:(?<=\bid )|(?<=\bmrn )|(?<=\bpatient )|(?<=\brecord )|(?<=#))\d+",  # a short id
        ]
    ),
    re.IGNORECASE,
)
_MARKS = "\u0300-\u036f\u0900-\u0dff"  # combining accents and Indic vowel signs, which \w does not match
_TOKEN_PATTERN = re.compile(rf"[\w{_MARKS}]+(?:['’/-][\w{_MARKS}]+)*")
_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")
_NUMBER_PATTERN = re.compile(r"(?=\d{4})0*(\d+)")  # a shorter number could equally be a measurement
_COMPOUND_ID_PATTERN = re.compile(r"\b(?=[^\W\d]*\d)(?=\w{4})0*(\w+)")  # such as A123, or 24-017 once joined
_CJK_BIGRAM_PATTERN = re.compile("(?=([\u3040-\u9fff]{2}))")  # these scripts have no spaces between words
# A word with a letter or a short number, such as "Team A" or "3 West". Neither part identifies by itself.
_UNIT_NAME_PATTERN = re.compile(r"[^\W\d_]+ (?:[^\W\d_]|\d{1,3})|(?:[^\W\d_]|\d{1,3}) [^\W\d_]+")
_WORD_PAIR_PATTERN = re.compile(r"\b(?=(\w+)\s+(\w+))")
_MID_SENTENCE_CAPITAL_PATTERN = re.compile(r" (?<=[a-z] )([A-Z][a-z]+)")


class TextChecker:
    """Withholds the words of a text that an export's private columns hold, and dates and long numbers.

    A word of `COMMON_WORDS` is withheld only if the export uses it as a name: in a column of names, or
    capitalized within a sentence and never in lower case. Construction scans the whole export.
    """

    def __init__(self, cohort: Cohort, safe_columns: Collection[str] = ()) -> None:
        """Index the ids, birth dates, invalid cells and unread columns of `cohort`, except `safe_columns`."""
        self._private_keys, self._unit_names = set[str](), set[str]()
        for cells in _iter_private_cells(cohort, safe_columns):
            self._private_keys |= _collect_private_keys(cells)
            self._unit_names.update(map(str.casefold, filter(_UNIT_NAME_PATTERN.fullmatch, cells)))

    def check_text(self, text: str) -> str:
        """Return `text` with each possible identifier replaced by `WITHHELD`."""

        def check_token(token: re.Match[str]) -> str:
            return token[0] if self._private_keys.isdisjoint(_extract_keys(token[0])) else WITHHELD

        checked = _IDENTIFIER_SHAPE_PATTERN.sub(WITHHELD, text)
        for first, second in _WORD_PAIR_PATTERN.findall(checked):
            if f"{first} {second}".casefold() in self._unit_names:
                checked = re.sub(rf"\b{first}\s+{second}\b", WITHHELD, checked)
        checked = _TOKEN_PATTERN.sub(check_token, checked)
        return re.sub(rf"(?:{re.escape(WITHHELD)}[ /-]?)+(?={re.escape(WITHHELD)})", "", checked)


_checker_cache = WeakKeyDictionary[Cohort, tuple[frozenset[str], TextChecker]]()


def get_text_checker(cohort: Cohort, safe_columns: Collection[str]) -> TextChecker:
    """Return the checker for `cohort` and `safe_columns`. Each cohort's latest one is cached."""
    key, cached = frozenset(safe_columns), _checker_cache.get(cohort)
    if cached is None or cached[0] != key:
        cached = _checker_cache[cohort] = key, TextChecker(cohort, key)
    return cached[1]


def _iter_private_cells(cohort: Cohort, safe_columns: Collection[str]) -> Iterator[Sequence[str]]:
    """Yield the distinct cells of each column of `cohort` that could identify someone."""
    supplementary = get_supplementary_columns(cohort)
    for header, column in get_source_columns(cohort).items():
        role = cohort.roles.get(header)
        is_unread = header in supplementary and role not in INJURY_CODE_ROLES
        if role in ("id", "birth_date") or (is_unread and header not in safe_columns):
            yield factorize_column(column)[1]
    yield from (list(set(record.cells)) for record in cohort.diagnostics if len(record.rows))


def _collect_private_keys(cells: Sequence[str]) -> set[str]:
    """Return the keys to withhold for the distinct `cells` of one column."""
    keys, capitalized, words = set[str](), set[str](), set[str]()
    for batch in batched(cells, _CELLS_PER_BATCH, strict=False):
        text = "\n".join(batch)
        new_words = set(text.split()) - words
        words |= new_words
        capitalized.update(_MID_SENTENCE_CAPITAL_PATTERN.findall(text))
        keys |= _extract_keys(" ".join(new_words))
    if _is_name_column(cells):
        return keys - FUNCTION_WORDS
    names = {word.lower() for word in capitalized} - words - FUNCTION_WORDS
    return keys - (COMMON_WORDS - names)


def _is_name_column(cells: Sequence[str]) -> bool:
    """Return whether the distinct `cells` are short, and many of their words are uncommon."""
    sample = cells[:: len(cells) // _SAMPLE_CELL_COUNT + 1]
    words = _WORD_PATTERN.findall(" ".join(sample).casefold())
    uncommon_count = sum(word not in COMMON_WORDS for word in words)
    return len(words) <= _MAX_NAME_WORDS * len(sample) and uncommon_count >= _MIN_UNCOMMON_FRACTION * len(
        words
    )


def _extract_keys(text: str) -> set[str]:
    """Return the words, numbers and ids in `text`, without letter case, accents or leading zeros."""
    text, keys = text.casefold(), set[str]()
    if not text.isascii():
        keys.update(_CJK_BIGRAM_PATTERN.findall(text))
        text = unicodedata.normalize("NFKD", text)
        text = text.translate({ord(char): None for char in set(text) if unicodedata.category(char)[0] == "M"})
    keys.update(_WORD_PATTERN.findall(text), _NUMBER_PATTERN.findall(text))
    keys.update(_COMPOUND_ID_PATTERN.findall(text.replace("-", "").replace("/", "")))
    return keys
