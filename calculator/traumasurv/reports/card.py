"""The report of a model card."""

import math
from collections.abc import Iterator, Mapping

from traumasurv.clinical.screening import FIELDS
from traumasurv.formatting import format_list, format_percent
from traumasurv.model.card import MetricValues, ModelCard
from traumasurv.reports import provenance
from traumasurv.reports.rendering.document import (
    Block,
    Cell,
    Heading,
    MetricTiles,
    NumberCell,
    Paragraph,
    ReportDocument,
    ReportTable,
)
from traumasurv.reports.validation import METRIC_LABELS

_CARD_METRIC_FORMATS = {
    "patients": ("Patients", ",.0f"),
    "deaths": ("Deaths", ",.0f"),
    "expected deaths": ("Expected deaths", ",.1f"),
    **{name: (label, "z.3f") for name, label in METRIC_LABELS.items()},
}


def build_card_report(card: ModelCard, checksum: str) -> ReportDocument:
    """Build the report of `card`. `checksum` identifies its model file."""
    blocks = [
        *_build_card_scope(card),
        *_build_card_performance(card),
        *_build_card_credit(card, checksum),
        *provenance.build_technical_section([card]),
    ]
    return ReportDocument(card.population, blocks)


def _build_card_scope(card: ModelCard) -> Iterator[Block]:
    yield Paragraph(card.description, "muted")
    yield from provenance.build_model_cautions(card, in_sample=False, synthetic=False)
    mortality = format_percent(card.deaths / card.patients)
    yield MetricTiles(
        [(f"{card.patients:,}", "Patients"), (f"{card.deaths:,}", "Deaths"), (mortality, "Mortality")]
    )
    yield Paragraph(
        f"Outcome: {card.outcome.removesuffix('.')}. Injury types: {format_list(card.injury_types)}."
    )
    if card.ignored_tests:
        ignored = [FIELDS[name].label if name in FIELDS else name for name in card.ignored_tests]
        yield Paragraph(f"It ignores {format_list(ignored)}.")
    borrowed = [FIELDS[name].inline_label for name in card.borrowed_tests]
    if card.borrowed_untestable:
        borrowed.append("a GCS part being not testable")
    if borrowed:
        yield Paragraph(f"The effect of {format_list(borrowed)} is borrowed from another cohort.")
    if card.predictors:
        yield ReportTable(["Added predictor", "Values"], list(card.predictors.items()))
    if card.limits:
        yield Heading("Limits")
        yield from map(Paragraph, card.limits)


def _build_card_performance(card: ModelCard) -> Iterator[Block]:
    if card.performance:
        yield Heading("Cross-validated on its own cohort")
        yield _build_card_metrics_table(card.performance)
    if card.external:
        yield Heading("On cohorts that it was not fitted to")
        yield _build_card_metrics_table(card.external)


def _build_card_metrics_table(groups: Mapping[str, MetricValues]) -> ReportTable:
    rows: list[list[Cell]] = [
        [label, *(NumberCell(metrics.get(name, math.nan), format_spec) for metrics in groups.values())]
        for name, (label, format_spec) in _CARD_METRIC_FORMATS.items()
        if any(name in metrics for metrics in groups.values())
    ]
    return ReportTable(["", *groups], rows)


def _build_card_credit(card: ModelCard, checksum: str) -> Iterator[Block]:
    yield Heading("Credit")
    yield Paragraph(card.credit)
    yield Paragraph(f"Model {card.name}, checksum {checksum[:12]}.", "muted")
