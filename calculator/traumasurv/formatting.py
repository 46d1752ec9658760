"""Text formatting shared by the window, the reports, the terminal and the reprs of results."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

_MAX_REPR_VALUE_LENGTH = 40  # characters


def format_brief_repr(result: Any) -> str:
    """Return a repr of the dataclass `result`: its short scalar fields, then the names of the others."""
    pairs, omitted = [], []
    for name in (field.name for field in fields(result) if not field.name.startswith("_")):
        text = _format_repr_value(getattr(result, name))
        if 0 < len(text) <= _MAX_REPR_VALUE_LENGTH:
            pairs.append(f"{name}={text}")
        else:
            omitted.append(name)
    separator = "; also " if pairs and omitted else ""
    return f"<{type(result).__name__} {', '.join(pairs)}{separator}{', '.join(omitted)}>"


def _format_repr_value(value: object) -> str:
    if isinstance(value, str):
        return repr(str(value))
    return f"{value:.4g}" if isinstance(value, float) else str(value) if isinstance(value, int) else ""


def format_percent(probability: float) -> str:
    """Format `probability` as a whole percentage, with a decimal below 1% or above 99%, never 0% or 100%."""
    percent = 100 * probability
    if percent > 99.9:
        return ">99.9%"
    if percent < 0.1:
        return "<0.1%"
    return f"{percent:.0f}%" if 1 <= round(percent, 1) <= 99 else f"{percent:.1f}%"


def format_percent_range(low: float, high: float) -> str:
    """Format the probabilities `low` and `high` as '70–83%', or as one value if they format alike."""
    low_text, high_text = format_percent(low), format_percent(high)
    if low_text == high_text:
        return low_text
    if low_text[0] == "<" or high_text[0] == ">":
        return f"{low_text} to {high_text}"
    return f"{low_text.removesuffix('%')}–{high_text}"


def format_list(items: Sequence[str]) -> str:
    """Join `items` as 'a, b and c'."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular `noun`, pluralized as needed: '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def label_synthetic(name: str, synthetic: bool) -> str:
    """Append '(synthetic)' to a cohort's or population's `name` if `synthetic`, unless it has that word."""
    return f"{name} (synthetic)" if synthetic and "synthetic" not in name.lower() else name


def to_lower_initial(text: str) -> str:
    """Lowercase the first letter of `text` for use mid-sentence, unless it starts with an abbreviation."""
    return text if text[:2].isupper() else text[:1].lower() + text[1:]
