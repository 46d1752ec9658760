"""A cohort's survival tree, with a Kaplan-Meier curve for each node.

The tree is grown, pruned and selected by concordance (see docs/reference/survival-tree.md).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np

from bayestrees.types import Array
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.folds import assign_stratified_folds
from traumasurv.evaluation.statistics.time_to_event import KaplanMeierCurve, TimeToEvent
from traumasurv.evaluation.subgroups import count_excluded_rows, get_numeric_column
from traumasurv.formatting import format_brief_repr
from traumasurv.model.explanation.decision_tree import (
    DecisionTree,
    SplitCriterion,
    SplitValues,
    compute_node_membership,
    compute_split_values,
    grow_decision_tree,
    prune_to_leaves,
)

DEFAULT_HORIZON_DAYS, SURVIVAL_TREE_FOLD_COUNT, MAX_SURVIVAL_TREE_DEPTH = 30, 10, 4
MIN_DEATHS_PER_FOLD = 3
MIN_SURVIVAL_LEAF_SIZE, MIN_SURVIVAL_LEAF_FRACTION = 20, 0.01
MIN_GEHAN_Z = 3.5  # for a candidate split, because cross-validation alone often keeps splits on noise
OR_UNKNOWN_SUFFIX = " or unknown"


@dataclass(frozen=True, eq=False)
class PrunedSubtree:
    alpha: float  # the minimum penalty per leaf at which this subtree is optimal in its sequence
    leaf_indices: Array  # node indices in the full tree
    concordance: float  # on the training patients


@dataclass(frozen=True)
class SubtreeCandidate:
    leaves: int
    alpha: float
    concordance: float
    cross_validated: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class SubtreeSelection:
    tree: DecisionTree
    chosen: SubtreeCandidate
    candidates: tuple[SubtreeCandidate, ...]  # from the full tree to the root alone


def select_subtree(
    values: SplitValues, follow_up: TimeToEvent, fold_labels: Array, max_depth: int
) -> SubtreeSelection:
    """Return the smallest subtree whose cross-validated concordance is within one standard error of the best.

    `values` holds the split variables, `follow_up` the outcomes, and `fold_labels` each patient's fold.
    """
    tree, subtrees = grow_and_prune_tree(values, follow_up, max_depth)
    alphas = np.array([subtree.alpha for subtree in subtrees])
    fold_alphas = [*np.sqrt(alphas[:-1] * alphas[1:]), np.inf]
    fold_masks = [fold_labels == fold for fold in np.unique(fold_labels)]
    scores = np.array([_score_fold(values, follow_up, mask, fold_alphas, max_depth) for mask in fold_masks])
    means, errors = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(len(scores))
    candidates = tuple(
        SubtreeCandidate(len(subtree.leaf_indices), subtree.alpha, subtree.concordance, mean, error)
        for subtree, mean, error in zip(subtrees, means.tolist(), errors.tolist(), strict=True)
    )
    best = np.flatnonzero(means >= means.max() - errors[means.argmax()])[-1]
    pruned = prune_to_leaves(tree, subtrees[best].leaf_indices)
    return SubtreeSelection(pruned, candidates[best], candidates)


def grow_and_prune_tree(
    values: SplitValues, follow_up: TimeToEvent, max_depth: int
) -> tuple[DecisionTree, list[PrunedSubtree]]:
    """Grow a tree of at most `max_depth` on `values`. Return it and its nested subtrees down to the root."""

    def compute_scores(rows: Array) -> Array:
        gehan = follow_up.compute_gehan_scores(rows)
        return np.asarray(gehan / (gehan.std() or 1))

    criterion = SplitCriterion(compute_scores, _compute_concordance_gain)
    min_size = max(MIN_SURVIVAL_LEAF_SIZE, round(MIN_SURVIVAL_LEAF_FRACTION * len(follow_up.days)))
    tree = grow_decision_tree(
        values, criterion, max_depth=max_depth, max_leaves=2**max_depth, min_leaf_size=min_size
    )
    pair_counts = follow_up.count_ordered_pairs(compute_node_membership(tree, values))
    return tree, _prune_weakest_links(tree, pair_counts)


def compute_node_risks(tree: DecisionTree, values: SplitValues, follow_up: TimeToEvent) -> Array:
    """Return the mean Gehan score of `follow_up` in each node of `tree`. Higher means earlier death."""
    scores = follow_up.compute_gehan_scores()
    return np.array([scores[mask].mean() for mask in compute_node_membership(tree, values)])


def _compute_concordance_gain(score_sum: Array, yes_count: Array, no_count: Array) -> Array:
    """Return each split's gain, or 0 below `MIN_GEHAN_Z`.

    `score_sum`, the sum of Gehan scores on one side, is proportional to concordant minus discordant pairs.
    """
    null_sd = np.sqrt(yes_count * no_count / (yes_count + no_count))
    return np.where(np.abs(score_sum) >= MIN_GEHAN_Z * null_sd, np.abs(score_sum), 0)


def _prune_weakest_links(tree: DecisionTree, pair_counts: Array) -> list[PrunedSubtree]:
    """Repeatedly collapse the branch that loses the least concordance per leaf removed."""
    separation = np.abs(pair_counts - pair_counts.T) / (4 * pair_counts[0, 0])
    in_branch = np.eye(len(tree), dtype=bool)  # [a, b]: node b is node a or one of its descendants
    for index, node in reversed(list(enumerate(tree))):
        if node.question:
            in_branch[index] |= in_branch[node.yes] | in_branch[node.no]

    def build_subtree(alpha: float, leaves: Array) -> PrunedSubtree:
        return PrunedSubtree(alpha, leaves, float(0.5 + separation[np.ix_(leaves, leaves)].sum()))

    def collapse(branch: int, current: PrunedSubtree) -> PrunedSubtree:
        leaves = current.leaf_indices
        pruned = build_subtree(0, np.r_[leaves[~in_branch[branch, leaves]], branch])
        loss = (current.concordance - pruned.concordance) / (len(leaves) - len(pruned.leaf_indices))
        return replace(pruned, alpha=max(loss, current.alpha))

    subtrees = [build_subtree(0, np.flatnonzero([node.question is None for node in tree]))]
    while len((current := subtrees[-1]).leaf_indices) > 1:
        branches = np.flatnonzero(in_branch[:, current.leaf_indices].sum(axis=1) > 1).tolist()
        subtrees.append(min((collapse(branch, current) for branch in branches), key=lambda s: s.alpha))
    return subtrees


def _score_fold(
    values: SplitValues, follow_up: TimeToEvent, held_out: Array, alphas: Sequence[float], max_depth: int
) -> list[float]:
    """Return the concordance on the `held_out` rows of the other rows' subtree at each of `alphas`."""
    train_values, test_values = (
        {name: column[rows] for name, column in values.items()} for rows in (~held_out, held_out)
    )
    train_times, test_times = follow_up.take_rows(~held_out), follow_up.take_rows(held_out)
    tree, subtrees = grow_and_prune_tree(train_values, train_times, max_depth)
    risks = compute_node_risks(tree, train_values, train_times)
    membership = compute_node_membership(tree, test_values)
    best = np.searchsorted([subtree.alpha for subtree in subtrees], alphas, side="right") - 1
    leaf_sets = [subtrees[i].leaf_indices for i in best]
    return [test_times.compute_concordance(risks[leaves] @ membership[leaves]) for leaves in leaf_sets]


@dataclass(frozen=True, eq=False)
class SurvivalGroup:
    """The patients in one node."""

    name: str  # a leaf's letter, from A for the lowest survival at the horizon; empty for a split
    conditions: tuple[str, ...]  # from the root down
    patients: int
    deaths: int
    median_day: float | None  # of those deaths
    curve: KaplanMeierCurve


@dataclass(frozen=True, eq=False)
class SurvivalTree:
    cohort: str
    synthetic: bool
    horizon: float
    folds: int
    selection: SubtreeSelection
    groups: tuple[SurvivalGroup, ...]  # one for each node of the tree
    left_out: dict[str, int]  # excluded row counts by reason

    __repr__ = format_brief_repr

    @property
    def leaves(self) -> list[SurvivalGroup]:
        return sorted((group for group in self.groups if group.name), key=lambda group: group.name)


def survival_tree(
    cohort: Cohort,
    horizon: float = DEFAULT_HORIZON_DAYS,
    folds: int = SURVIVAL_TREE_FOLD_COUNT,
    seed: int = 0,
) -> SurvivalTree:
    """Fit a survival tree to the deaths in `cohort` within `horizon` days.

    The tree's size is selected by cross-validation in `folds` folds, assigned with `seed`.
    """
    censored, follow_up = censor_at_horizon(cohort, horizon)
    death_count = int(follow_up.died.sum())
    if death_count < MIN_DEATHS_PER_FOLD * folds:
        raise InputError(
            f"{folds} folds need at least {MIN_DEATHS_PER_FOLD * folds} deaths within {horizon:g} days, and "
            f"{cohort.name} has {death_count:,} with a time. "
            "Use fewer folds, a longer horizon or more patients.",
            code="too_few_outcomes",
        )
    values = compute_split_values(censored.patients)
    fold_labels = assign_stratified_folds(censored, folds, seed)
    selection = select_subtree(values, follow_up, fold_labels, MAX_SURVIVAL_TREE_DEPTH)
    reasons = count_excluded_rows(cohort, cohort.survived)
    if untimed_count := int(cohort.usable.sum()) - len(censored):
        reasons["who died at an unknown time"] = untimed_count
    groups = _build_survival_groups(selection.tree, values, follow_up)
    return SurvivalTree(cohort.name, cohort.is_synthetic, horizon, folds, selection, groups, reasons)


def censor_at_horizon(cohort: Cohort, horizon: float) -> tuple[Cohort, TimeToEvent]:
    """Return the patients of `cohort` whose status is known up to `horizon` days, and their times.

    The returned cohort holds the outcome at `horizon`. Discharge is not random censoring, so a survivor
    counts as alive until `horizon`.
    """
    if not 0 < horizon < np.inf:
        raise InputError("The horizon must be a positive number of days.")
    days = get_numeric_column(cohort, "days")
    if np.isnan(days).all():
        raise InputError(
            f"{cohort.name} has no times. Add a column 'days', from arrival to death.", code="no_death_times"
        )
    included = cohort.usable & ((cohort.survived == 1) | (days >= 0))
    died = (cohort.survived == 0) & (days <= horizon)
    at_horizon = replace(cohort, survived=(~died).astype(np.float32))
    return at_horizon.take(included), TimeToEvent(np.where(died, days, horizon), died).take_rows(included)


def _build_survival_groups(
    tree: DecisionTree, values: SplitValues, follow_up: TimeToEvent
) -> tuple[SurvivalGroup, ...]:
    membership = compute_node_membership(tree, values)
    conditions: dict[int, tuple[str, ...]] = {0: ()}
    for index, node in enumerate(tree):
        if question := node.question:
            has_missing = np.isnan(values[question.measure][membership[index]]).any()
            for child, answer in ((node.yes, True), (node.no, False)):
                suffix = OR_UNKNOWN_SUFFIX if has_missing and answer == question.blank_is_yes else ""
                conditions[child] = (*conditions[index], question.describe_branch(answer) + suffix)
    leaves = [index for index, node in enumerate(tree) if not node.question]
    leaves.sort(key=lambda leaf: -follow_up.died[membership[leaf]].mean())
    names = dict(zip(leaves, ascii_uppercase, strict=False))
    groups = []
    for index, mask in enumerate(membership):
        times = follow_up.take_rows(mask)
        days = times.days[times.died]
        median = float(np.median(days)) if len(days) else None
        name, curve = names.get(index, ""), times.fit_kaplan_meier()
        groups.append(SurvivalGroup(name, conditions[index], len(times.days), len(days), median, curve))
    return tuple(groups)
