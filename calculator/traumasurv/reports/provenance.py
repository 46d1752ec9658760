"""Cautions, notes and technical details about the model and the data, shared by several reports."""

import math
from collections.abc import Iterator, Sequence

from traumasurv.formatting import format_count, format_list
from traumasurv.model.card import ModelCard
from traumasurv.reports.rendering.document import Block, Cell, Heading, NumberCell, Paragraph, ReportTable

TRISS_LOWER_BOUND_NOTE = (
    "TRISS is at its lowest where a GCS part was not testable or the spine level is unknown."
)
COMPLETE_RECORD_NOTE = (
    "A complete record has age, GCS and injuries, and those of gender, injury type, systolic BP and "
    "respiratory rate that a third of the rows have."
)
NO_OVERLAP_NOTE = (
    "None of these patients was recognised as one that the model learned from. A separate file that holds "
    "only a scattering of its patients would not be."
)
METHOD_DESCRIPTIONS = {
    "sum": "A Bayesian sum of monotone trees",
    "single-tree": "A Bayesian average of single trees",
}


def build_model_cautions(card: ModelCard, *, in_sample: bool, synthetic: bool) -> Iterator[Paragraph]:
    """Yield the fitting warnings of `card`, and cautions for `in_sample` patients and `synthetic` data."""
    yield from build_in_sample_caution(in_sample)
    yield from (Paragraph(warning, "caution") for warning in card.doubts)
    yield from build_synthetic_caution(patients=synthetic, model=card.synthetic)


def build_in_sample_caution(in_sample: bool) -> Iterator[Paragraph]:
    """Yield a caution if `in_sample`, meaning that the model was fitted to patients who are evaluated."""
    if in_sample:
        yield Paragraph(
            "The model was trained or adapted on patients in this file who are counted here. For them, "
            "agreement with it is built in, and says little.",
            "caution",
        )


def build_parse_warnings(warnings: Sequence[str]) -> Iterator[Paragraph]:
    """Yield a paragraph for each of the `warnings` from reading the cohort file."""
    return (Paragraph(f"From reading the file: {warning}") for warning in warnings)


def build_synthetic_caution(*, patients: bool, model: bool = False) -> Iterator[Paragraph]:
    """Yield a caution if the evaluated `patients` or the training data of the `model` are synthetic."""
    if patients or model:
        subject = "These patients are synthetic" if patients else "The model learned from synthetic patients"
        yield Paragraph(f"{subject}. The figures say nothing about real care.", "caution")


def describe_row_counts(row_count: int, exclusions: dict[str, int]) -> str:
    """Describe how many of `row_count` rows are included. `exclusions` maps each reason to its row count."""
    if not exclusions:
        return f"Every row counts ({row_count:,})."
    reasons = format_list([f"{count:,} {reason}" for reason, count in exclusions.items()])
    return (
        f"Of {format_count(row_count, 'row')}, {row_count - sum(exclusions.values()):,} count. "
        f"Left out of every figure: {reasons}."
    )


def build_technical_section(cards: Sequence[ModelCard]) -> Iterator[Block]:
    """Yield the sampler settings and convergence diagnostics of `cards`: one model, or one per fold.

    This is the only section of a report that uses the sampler's terminology.
    """
    card = cards[0]
    settings = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in card.settings.items())
    yield Heading("Technical details", new_page=True)
    yield Paragraph(f"{METHOD_DESCRIPTIONS[card.method]}: {settings}.")
    if card.convergence:
        yield _build_convergence_table(cards)
        yield Paragraph("R-hat near 1 and many effective draws mean that the chains agree.", "small")


def _build_convergence_table(cards: Sequence[ModelCard]) -> ReportTable:
    """Tabulate the diagnostics of one card, or their minimum and maximum over several `cards`."""
    aggregates = {"Lowest fold": min, "Highest fold": max} if len(cards) > 1 else {"Model": min}
    rows: list[list[Cell]] = []
    for name in cards[0].convergence:
        values = [card.convergence.get(name, math.nan) for card in cards]
        extremes = [aggregate(values) for aggregate in aggregates.values()]
        cells = [NumberCell(value, ",.0f" if value >= 100 else ".4g") for value in extremes]
        label = name.replace("of birth", "of growing").replace("of death", "of pruning")
        rows.append([label[0].upper() + label[1:], *cells])
    return ReportTable(["Convergence", *aggregates], rows, sheet_name="Convergence")
