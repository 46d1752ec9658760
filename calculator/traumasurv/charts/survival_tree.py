"""Charts of a survival tree: its diagram and the Kaplan-Meier curve of each leaf."""

import numpy as np
import pyqtgraph as pg

from bayestrees.types import Array
from traumasurv.charts.base import DASHED, Chart, Theme, create_font
from traumasurv.evaluation.early_deaths import OR_UNKNOWN_SUFFIX, SurvivalGroup, SurvivalTree
from traumasurv.formatting import format_percent
from traumasurv.model.explanation.decision_tree import DecisionTree

_LEAF_BAR_START, _LEAF_BAR_LENGTH = 1.045, 0.16  # as multiples of the tree's width


def build_survival_tree_charts(result: SurvivalTree, theme: Theme) -> dict[str, Chart]:
    """Build the diagram of `result` under the key "tree", and each leaf's curve under the leaf's name."""
    curves = {
        leaf.name: build_kaplan_meier_chart(theme, leaf, result.groups[0], result.horizon)
        for leaf in result.leaves
    }
    return {"tree": build_tree_diagram(theme, result), **curves}


def build_tree_diagram(theme: Theme, result: SurvivalTree) -> Chart:
    """Draw `result` from left to right, with a condition on each branch and a mortality bar at each leaf."""
    tree, chart = result.selection.tree, Chart(theme)
    y_positions, step = _compute_node_positions(tree), 1 / max(1, *(node.depth for node in tree))
    for node, group, y in zip(tree, result.groups, y_positions, strict=True):
        x = node.depth * step
        if group.conditions:
            chart.add_line([x - step, x if node.question else 1], [y, y], theme.muted, width=1)
            condition, suffix, _ = group.conditions[-1].partition(OR_UNKNOWN_SUFFIX)
            chart.add_text(condition, x - step, y, anchor=(0, 0.9))
            chart.add_text(suffix.strip(), x - step, y, theme.muted, anchor=(0, 0.15))
        if node.question:
            chart.add_line([x, x], [y_positions[node.yes], y_positions[node.no]], theme.muted, width=1)
        else:
            _draw_leaf_bar(chart, group, y)
    chart.add_text(f"Died within {result.horizon:g} days", _LEAF_BAR_START - 0.008, 0.7, theme.muted)
    for side in ("left", "bottom"):
        chart.plotItem.hideAxis(side)
    chart.plotItem.setRange(xRange=(-0.005, 1.28), yRange=(min(y_positions) - 0.6, 1), padding=0)
    return chart


def build_kaplan_meier_chart(theme: Theme, leaf: SurvivalGroup, root: SurvivalGroup, horizon: float) -> Chart:
    """Plot the survival of `leaf` up to `horizon` days, with that of the `root` group as a dashed line."""
    chart = Chart(theme, title=f"{leaf.name}: {leaf.patients:,} patients", percent_axes="y")
    chart.add_line(*_compute_step_points(root, horizon), theme.muted, width=1, style=DASHED)
    chart.add_line(*_compute_step_points(leaf, horizon), theme.accent)
    chart.plotItem.getAxis("left").setTickSpacing(levels=[(0.25, 0)])
    chart.plotItem.setRange(xRange=(0, horizon), yRange=(-0.07, 1.07), padding=0.01)
    return chart


def _compute_node_positions(tree: DecisionTree) -> list[float]:
    """Return each node's y coordinate: leaves are 1 apart, and a split is midway between its children."""
    y_positions = (1.0 - np.cumsum([node.question is None for node in tree])).tolist()
    for index, node in reversed(list(enumerate(tree))):
        if node.question:
            y_positions[index] = (y_positions[node.yes] + y_positions[node.no]) / 2
    return list(y_positions)


def _draw_leaf_bar(chart: Chart, leaf: SurvivalGroup, y: float) -> None:
    theme, mortality = chart.theme, leaf.deaths / leaf.patients
    chart.add_text(leaf.name, 1.02, y, theme.accent, anchor=(0.5, 0.5)).setFont(create_font(13, bold=True))
    bars = {"width": _LEAF_BAR_LENGTH * np.array([1, mortality]), "brushes": [theme.grid, theme.died]}
    chart.add_item(
        pg.BarGraphItem(x0=[_LEAF_BAR_START] * 2, y=[y, y], height=0.45, pen=pg.mkPen(None), **bars)
    )
    chart.add_text(format_percent(mortality), _LEAF_BAR_START + _LEAF_BAR_LENGTH, y)


def _compute_step_points(group: SurvivalGroup, horizon: float) -> tuple[Array, Array]:
    return np.repeat(np.r_[group.curve.days, horizon], 2)[1:-1], np.repeat(group.curve.alive, 2)
