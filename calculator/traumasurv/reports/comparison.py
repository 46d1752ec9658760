"""The report of a comparison of methods."""

from collections.abc import Iterator
from itertools import zip_longest

from traumasurv.clinical.screening import FIELDS
from traumasurv.evaluation.comparison.analysis import Comparison
from traumasurv.evaluation.comparison.interactions import MAX_INTERACTION_DEPTH
from traumasurv.evaluation.comparison.methods import FOREST_LABEL
from traumasurv.reports import provenance
from traumasurv.reports.paired_comparison import (
    build_differences_table,
    build_method_metrics_table,
    build_ranking_blocks,
    describe_ranking,
)
from traumasurv.reports.rendering.document import (
    Block,
    Cell,
    ChartRow,
    Heading,
    NumberCell,
    Paragraph,
    ReportDocument,
    ReportTable,
)

MAX_LISTED_INTERACTIONS = 6


def build_comparison_report(comparison: Comparison) -> ReportDocument:
    """Build the performance, ranking, importance and interaction sections for `comparison`."""
    blocks = [
        *_build_method_performance(comparison),
        *_build_comparison_ranking(comparison),
        *_build_importance_section(comparison),
        *_build_interactions_section(comparison),
    ]
    return ReportDocument("Comparison of methods", blocks)


def _build_method_performance(comparison: Comparison) -> Iterator[Block]:
    paired = comparison.standings
    row_summary = provenance.describe_row_counts(comparison.rows, comparison.left_out)
    yield Paragraph(
        f"{comparison.folds}-fold cross-validation on {comparison.cohort}. {row_summary}", "muted"
    )
    yield from provenance.build_synthetic_caution(patients=comparison.synthetic)
    yield Paragraph(
        f"All methods are scored on the {paired.patients:,} patients for whom each has an answer, "
        f"of whom {paired.deaths:,} died. {comparison.triss_note}"
    )
    yield build_method_metrics_table(paired, comparison.seconds)
    yield Heading(f"Each method less the default, {paired.reference.lower()}")
    yield build_differences_table(paired)
    yield Paragraph(
        "Paired bootstrap 95% intervals. Higher is better for AUC and accuracy, and lower for the others. "
        "Seconds are for learning and predicting in all folds. " + provenance.TRISS_LOWER_BOUND_NOTE,
        "small",
    )
    yield ChartRow(["calibration"], 400)


def _build_comparison_ranking(comparison: Comparison) -> Iterator[Block]:
    if comparison.ranking:
        yield Heading("The default model against published scores", new_page=True)
        yield Paragraph(describe_ranking(comparison.ranking))
        yield from build_ranking_blocks(comparison.ranking, "the same folds")


def _build_importance_section(comparison: Comparison) -> Iterator[Block]:
    columns = list(comparison.importance.values())
    input_names = sorted(columns[0], key=lambda input_name: -columns[0][input_name])
    headers = [f"{name} ({'Gini' if name == FOREST_LABEL else 'splits'})" for name in comparison.importance]
    yield Heading("Importance of each test", new_page=True)
    yield ChartRow(["importance"], 500)
    rows: list[list[Cell]] = [
        [FIELDS[input_name].label, *(NumberCell(column[input_name], ".1%") for column in columns)]
        for input_name in input_names
    ]
    yield ReportTable(["Test", *headers], rows)
    yield Paragraph(
        "Bayesian trees: the share of splits, whatever their effect. In tree sums many splits are slight, so "
        "a weak test can rank high. Forest: the share of the decrease in Gini impurity, which favours tests "
        "with many values. A split on a score, such as ISS, is shared among its tests.",
        "small",
    )


def _build_interactions_section(comparison: Comparison) -> Iterator[Block]:
    top_pairs = [depths.rank_pairs()[:MAX_LISTED_INTERACTIONS] for depths in comparison.interactions.values()]
    columns = [[f"{first} × {second} ({depth:.3f})" for first, second, depth in pairs] for pairs in top_pairs]
    rows: list[list[Cell]] = [
        [NumberCell(rank, "g"), *pairs]
        for rank, pairs in enumerate(zip_longest(*columns, fillvalue=""), start=1)
    ]
    yield Heading("Interactions, by minimal depth", new_page=True)
    yield ReportTable(["Rank", *comparison.interactions], rows, text_columns=range(len(columns) + 1))
    yield Paragraph(
        "The mean number of levels from a split on one test down to a split on the other; "
        f"{MAX_INTERACTION_DEPTH} means never. Compare within a method only. "
        "In single trees and forests, two strong tests rank high even "
        "where they act independently; in tree sums, so do tests that are often split on.",
        "small",
    )
    yield from (ChartRow([name], 245) for name in comparison.interactions)
