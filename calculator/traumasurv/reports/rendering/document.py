"""The blocks of a report, independent of the output format, and their text form. Does not import Qt."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from traumasurv.formatting import format_percent, format_percent_range

TEXT_WRAP_WIDTH = 100
MISSING_CELL = "–"
COUNT_FORMAT = ",.0f"
# Number formats that no format spec can express.
PROBABILITY_FORMAT, P_VALUE_FORMAT, FOUR_DIGIT_FORMAT = "probability", "p value", "four digits"
_NAMED_FORMATTERS: dict[str, Callable[[float], str]] = {
    PROBABILITY_FORMAT: format_percent,
    P_VALUE_FORMAT: lambda value: "<0.001" if value < 0.001 else f"{value:.3f}",
    FOUR_DIGIT_FORMAT: lambda value: f"{float(f'{value:.4g}'):g}",  # unlike '.4g', no exponent at 10,000
}


@dataclass(frozen=True)
class NumberCell:
    """An unrounded `value`, with the bounds `low` and `high` if it is an estimate. `str` formats it.

    `number_format` is a format spec, such as '+z.1f', or a named format, such as `PROBABILITY_FORMAT`.
    """

    value: float
    number_format: str = "z.3f"
    low: float = math.nan
    high: float = math.nan

    @property
    def has_interval(self) -> bool:
        return math.isfinite(self.low + self.high)

    def __str__(self) -> str:
        text = format_metric(self.value, self.number_format)
        if not self.has_interval:
            return text
        if self.number_format == PROBABILITY_FORMAT:
            return f"{text} ({format_percent_range(self.low, self.high)})"
        low, high = (format_metric(bound, self.number_format) for bound in (self.low, self.high))
        return f"{text} ({low} to {high})"


Cell = str | NumberCell


@dataclass(frozen=True)
class Heading:
    text: str
    new_page: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["", "lead", "muted", "small", "caution"] = ""


@dataclass(frozen=True)
class MetricTiles:
    """A row of headline metrics, as (formatted value, label) pairs."""

    metrics: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: Sequence[int] = (0,)  # indices of the left-aligned columns; the others are numeric
    column_widths: Sequence[int] = ()  # in percent of the page width
    has_tall_rows: bool = False  # in an appendix, leave space for handwriting
    sheet_name: str = ""  # worksheet name; defaults to the preceding heading

    def format_rows(self) -> list[list[str]]:
        """Return the text of each cell in `rows`."""
        return [list(map(str, row)) for row in self.rows]


@dataclass(frozen=True)
class ChartRow:
    """A row of charts, referenced by name. Text output omits it."""

    names: Sequence[str]
    height: int = 250
    width: int = 0  # of the whole row, in pixels; 0 means the page width
    caption: str = ""


Block = Heading | Paragraph | MetricTiles | ReportTable | ChartRow


@dataclass(frozen=True)
class ReportDocument:
    title: str
    blocks: Sequence[Block]
    appendix: Sequence[Block] = ()  # long lists, which start a new page

    def text(self) -> str:
        """Render the document as plain text."""
        texts = ("\n".join(_render_text_lines(block)) for block in (*self.blocks, *self.appendix))
        return "\n\n".join([self.title, *filter(None, texts)])

    def to_markdown(self) -> str:
        """Render the document as Markdown. Nothing is escaped, so use it only for the project's docs."""
        texts = map(render_markdown_block, (*self.blocks, *self.appendix))
        return "\n\n".join([f"# {self.title}", *filter(None, texts)]) + "\n"


def format_metric(value: float, number_format: str = "z.3f") -> str:
    """Format `value` with `number_format`, as in `NumberCell`. Return `MISSING_CELL` if it is not finite."""
    if not math.isfinite(value):
        return MISSING_CELL
    formatter = _NAMED_FORMATTERS.get(number_format)
    return formatter(value) if formatter else format(value, number_format)


def build_count_cells(*counts: float) -> list[Cell]:
    """Return a cell for each of `counts`, with thousands separators."""
    return [NumberCell(count, COUNT_FORMAT) for count in counts]


def _render_text_lines(block: Block) -> Iterator[str]:
    match block:
        case Heading(text):
            yield from (_replace_unprintable(text), "-" * len(text))
        case Paragraph(text, style):
            prefix = "Caution: " if style == "caution" else ""
            yield from textwrap.wrap(prefix + _replace_unprintable(text), TEXT_WRAP_WIDTH)
        case MetricTiles(metrics):
            yield from (f"{label}: {value}" for value, label in metrics)
        case ReportTable(header, text_columns=text_columns):
            cells = [list(map(_replace_unprintable, row)) for row in (header, *block.format_rows()) if row]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            aligners = [str.ljust if i in text_columns else str.rjust for i in range(len(widths))]
            for row in cells:
                yield "  ".join(aligners[i](cell, widths[i]) for i, cell in enumerate(row)).rstrip()


def render_markdown_block(block: Block) -> str:
    """Render `block` as unescaped Markdown. A `ChartRow` gives an empty string."""
    match block:
        case Heading(text):
            return f"## {text}"
        case MetricTiles(metrics):
            table = ReportTable([label for _, label in metrics], [[value for value, _ in metrics]])
            return render_markdown_block(table)
        case ReportTable(header):
            rows = header, ["---"] * len(header), *block.format_rows()
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n".join(_render_text_lines(block))


def _replace_unprintable(text: str) -> str:
    """Replace unprintable characters in `text` with spaces, so that user input cannot control a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
