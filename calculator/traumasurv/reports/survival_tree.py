"""The report of a survival tree."""

import math
from collections.abc import Iterator

import numpy as np

from traumasurv.evaluation.early_deaths import SurvivalGroup, SurvivalTree
from traumasurv.reports import provenance
from traumasurv.reports.rendering.document import (
    MISSING_CELL,
    PROBABILITY_FORMAT,
    Block,
    Cell,
    ChartRow,
    Heading,
    MetricTiles,
    NumberCell,
    Paragraph,
    ReportDocument,
    ReportTable,
    build_count_cells,
    format_metric,
)

CURVES_PER_ROW = 4
EARLY_SURVIVAL_DAYS = (1, 7)


def build_survival_tree_report(result: SurvivalTree, *, paper: bool) -> ReportDocument:
    """Build the report of `result`: with charts if `paper` is true, else with the tree as a text outline."""
    root, selected = result.groups[0], result.selection.chosen
    row_count = root.patients + sum(result.left_out.values())
    row_summary = provenance.describe_row_counts(row_count, result.left_out)
    blocks: list[Block] = [
        Paragraph(f"A survival tree of {result.cohort}. {row_summary}", "muted"),
        *provenance.build_synthetic_caution(patients=result.synthetic),
        MetricTiles(
            [
                (f"{root.patients:,}", "Patients"),
                (f"{root.deaths:,}", f"Died within {result.horizon:g} days"),
                (f"{selected.leaves}", "Groups"),
                (format_metric(selected.cross_validated), "Cross-validated concordance"),
            ]
        ),
        ChartRow(["tree"], 50 + 32 * selected.leaves) if paper else _build_tree_outline_table(result),
    ]
    if selected.leaves == 1:
        blocks.append(Paragraph("No question separates these patients better than chance."))
    blocks += [
        Heading("The groups"),
        _build_leaf_table(result),
        Paragraph(
            f"A patient discharged alive counts as alive to day {result.horizon:g}. Unknown includes not "
            "testable. The groups describe this cohort: they show association, and are no triage rule.",
            "small",
        ),
        *(_build_kaplan_meier_section(result) if paper else ()),
        *_build_tree_size_section(result),
    ]
    return ReportDocument("Who dies early?", blocks)


def _build_tree_outline_table(result: SurvivalTree) -> ReportTable:
    def build_row(group: SurvivalGroup) -> list[Cell]:
        label = "|   " * (len(group.conditions) - 1) + (group.conditions or ("All patients",))[-1]
        mortality = NumberCell(group.deaths / group.patients, PROBABILITY_FORMAT)
        return [label, *build_count_cells(group.patients), mortality, group.name]

    return ReportTable(["Tree", "Patients", "Died", "Group"], [build_row(group) for group in result.groups])


def _build_leaf_table(result: SurvivalTree) -> ReportTable:
    days = [*(day for day in EARLY_SURVIVAL_DAYS if day < result.horizon), result.horizon]
    rows: list[list[Cell]] = [
        [
            group.name or "All",
            *build_count_cells(group.patients, group.deaths),
            *(NumberCell(group.curve.at(day), PROBABILITY_FORMAT) for day in days),
            MISSING_CELL if group.median_day is None else NumberCell(group.median_day, ".1f"),
        ]
        for group in result.leaves + [group for group in result.groups[:1] if not group.name]
    ]
    header = ["Group", "Patients", "Died", *(f"Alive at day {day:g}" for day in days), "Median day of death"]
    return ReportTable(header, rows)


def _build_kaplan_meier_section(result: SurvivalTree) -> Iterator[Block]:
    names = [leaf.name for leaf in result.leaves]
    row_count = math.ceil(len(names) / CURVES_PER_ROW)
    yield Heading("Kaplan-Meier curves", new_page=True)
    yield Paragraph(
        "The share of each group still alive, by day from arrival. The dashed line is the whole cohort.",
        "muted",
    )
    yield from (
        ChartRow(row.tolist(), 146 if row_count > 3 else 172) for row in np.array_split(names, row_count)
    )


def _build_tree_size_section(result: SurvivalTree) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [
            f"{candidate.leaves} (chosen)"
            if candidate is result.selection.chosen
            else NumberCell(candidate.leaves, "g"),
            NumberCell(candidate.alpha, ".4f"),
            *map(NumberCell, (candidate.concordance, candidate.cross_validated, candidate.standard_error)),
        ]
        for candidate in reversed(result.selection.candidates)
    ]
    yield Heading(f"Size, by {result.folds}-fold cross-validation")
    yield ReportTable(["Groups", "Penalty", "Harrell's C", "Cross-validated", "Standard error"], rows)
    yield Paragraph("The chosen tree is the smallest within one standard error of the best.", "small")
