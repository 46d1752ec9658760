"""A small decision tree of clinically worded conditions, grown greedily by an additive criterion."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_gcs_range, compute_iss_range
from traumasurv.clinical.screening import (
    BURN,
    FIELDS,
    GCS_PARTS,
    MALE,
    NOT_TESTABLE,
    PENETRATING,
    REGIONS,
    SCREENING_NAMES,
)


class CategoryIndicator(NamedTuple):
    """One category of a field, with the label of each branch."""

    name: str
    code: int
    yes_label: str
    no_label: str


SplitVariable = str | CategoryIndicator  # a str is the name of a numeric field
SplitValues = dict[SplitVariable, Array]  # each of shape (patients,), NaN if missing

CATEGORY_INDICATORS = (
    CategoryIndicator("gender", MALE, "male", "female"),
    CategoryIndicator("injury_type", PENETRATING, "penetrating injury", "no penetrating injury"),
    CategoryIndicator("injury_type", BURN, "burn", "no burn"),
)
UPPER_BOUND_VARIABLES = ("sbp", "rr", "gcs_total", *GCS_PARTS)


@dataclass(frozen=True)
class SplitCondition:
    """A comparison of `measure` with `limit`: ≤ for `UPPER_BOUND_VARIABLES`, otherwise ≥."""

    measure: SplitVariable
    limit: float
    blank_is_yes: bool = False  # branch for missing values, when every patient must reach a leaf

    def evaluate_values(self, values: Array) -> Array:
        """Return whether each of `values` takes the yes branch. NaN follows `blank_is_yes`."""
        is_yes = values <= self.limit if self.measure in UPPER_BOUND_VARIABLES else values >= self.limit
        return np.asarray(np.where(np.isnan(values), self.blank_is_yes, is_yes))

    @property
    def variable_label(self) -> str:
        """The display label of the split variable."""
        name = self.measure.name if isinstance(self.measure, CategoryIndicator) else self.measure
        return FIELDS[name].label if name in FIELDS else name

    @property
    def text(self) -> str:
        """The condition as a question, such as 'GCS total ≤ 8?'."""
        statement = self.describe_branch(True)
        return f"{statement[0].upper()}{statement[1:]}?"

    def describe_branch(self, yes: bool) -> str:
        """Describe the yes branch if `yes`, otherwise the no branch, as in 'Head AIS < 4'."""
        if isinstance(self.measure, CategoryIndicator):
            return self.measure.yes_label if yes else self.measure.no_label
        yes_sign, no_sign = ("≤", ">") if self.measure in UPPER_BOUND_VARIABLES else ("≥", "<")
        scale = " AIS" if self.measure in REGIONS else ""
        return f"{self.variable_label}{scale} {yes_sign if yes else no_sign} {self.limit:g}"


def compute_split_values(patients: Patients) -> SplitValues:
    """Return every split variable of `patients`. Untestable values are NaN; ISS is its upper bound."""
    numeric = {name: patients[name] for name in SCREENING_NAMES if not FIELDS[name].is_categorical}
    gcs_low, gcs_high = compute_gcs_range(patients)
    values: SplitValues = {
        "gcs_total": np.where(gcs_low == gcs_high, gcs_low, np.nan),
        "iss": compute_iss_range(patients)[1],
        **{name: np.where(column == NOT_TESTABLE, np.nan, column) for name, column in numeric.items()},
        "age": np.floor(patients["age"]),
    }
    indicators = list(CATEGORY_INDICATORS)
    for name, predictor in get_custom_predictors(patients.fields).items():
        categories = list(predictor.value_labels.items())
        for code, label in categories[1:] if len(categories) == 2 else categories:
            yes_label, no_label = f"{predictor.label}: {label}", f"{predictor.label}: not {label}"
            indicators.append(CategoryIndicator(name, code, yes_label, no_label))
        if not categories:
            values[name] = patients[name]
    for indicator in indicators:
        codes = patients[indicator.name]
        values[indicator] = np.where(codes >= 0, codes == indicator.code, np.nan)
    return values


@dataclass(frozen=True)
class DecisionNode:
    depth: int
    question: SplitCondition | None = None  # None in a leaf
    yes: int = -1  # child indices, always greater than the parent's
    no: int = -1


DecisionTree = tuple[DecisionNode, ...]  # the root has index 0


class SplitCriterion(NamedTuple):
    compute_scores: Callable[[Array], Array]  # a node's row indices -> scores that sum to zero
    compute_gain: Callable[[Array, Array, Array], Array]  # (yes score sum, yes count, no count) -> gain


class _SplitCandidate(NamedTuple):
    gain: float
    condition: SplitCondition | None


def grow_decision_tree(
    values: SplitValues, criterion: SplitCriterion, *, max_depth: int, max_leaves: int, min_leaf_size: int
) -> DecisionTree:
    """Grow a tree on `values`, always splitting the leaf with the highest gain under `criterion`.

    Growth stops at `max_leaves`, or when no split with a gain satisfies `max_depth` and `min_leaf_size`.
    """
    ranked = {variable: _rank_split_thresholds(variable, column) for variable, column in values.items()}

    def find_best_split(rows: Array, depth: int) -> _SplitCandidate:
        if depth == max_depth or len(rows) < 2 * min_leaf_size:
            return _SplitCandidate(0, None)
        scores = criterion.compute_scores(rows)
        splits = (
            _find_best_threshold(variable, thresholds, ranks[rows], scores, criterion, min_leaf_size)
            for variable, (thresholds, ranks) in ranked.items()
        )
        return max(splits, key=lambda split: split.gain)

    nodes, node_rows = [DecisionNode(0)], [np.arange(len(next(iter(values.values()))))]
    candidates = {0: find_best_split(node_rows[0], 0)}
    while len(candidates) < max_leaves:
        parent = max(candidates, key=lambda leaf: candidates[leaf].gain)
        condition, rows, depth = candidates.pop(parent).condition, node_rows[parent], nodes[parent].depth
        if condition is None:
            break
        nodes[parent] = DecisionNode(depth, condition, len(nodes), len(nodes) + 1)
        is_yes = condition.evaluate_values(values[condition.measure][rows])
        for child_rows in (rows[is_yes], rows[~is_yes]):
            candidates[len(nodes)] = find_best_split(child_rows, depth + 1)
            nodes.append(DecisionNode(depth + 1))
            node_rows.append(child_rows)
    return tuple(nodes)


def compute_node_membership(
    tree: DecisionTree, values: SplitValues, *, stop_at_missing: bool = False
) -> Array:
    """Return whether each patient of `values` reaches each node of `tree`: bool (nodes, patients).

    With `stop_at_missing`, a patient stops at the first condition whose variable is missing.
    """
    membership = np.ones((len(tree), len(next(iter(values.values())))), bool)
    for index, node in enumerate(tree):
        if node.question:
            column = values[node.question.measure]
            active = membership[index] & ~np.isnan(column) if stop_at_missing else membership[index]
            is_yes = node.question.evaluate_values(column)
            membership[node.yes], membership[node.no] = active & is_yes, active & ~is_yes
    return membership


def prune_to_leaves(tree: DecisionTree, leaves: Collection[int]) -> DecisionTree:
    """Return the subtree of `tree` that ends at the node indices `leaves`, in preorder (yes first)."""
    nodes: list[DecisionNode] = []

    def copy_subtree(source_index: int) -> int:
        node, index = tree[source_index], len(nodes)
        nodes.append(DecisionNode(node.depth))
        if node.question and source_index not in leaves:
            nodes[index] = replace(node, yes=copy_subtree(node.yes), no=copy_subtree(node.no))
        return index

    copy_subtree(0)
    return tuple(nodes)


def _rank_split_thresholds(variable: SplitVariable, column: Array) -> tuple[Array, Array]:
    """Return the thresholds, most restrictive first, and the rank of the first that each value meets.

    Missing values in `column` rank last.
    """
    sign = 1 if variable in UPPER_BOUND_VARIABLES else -1
    thresholds = np.unique(sign * column[~np.isnan(column)])
    return sign * thresholds, np.searchsorted(thresholds, sign * column).astype(np.int16)


def _find_best_threshold(
    variable: SplitVariable,
    thresholds: Array,
    ranks: Array,
    scores: Array,
    criterion: SplitCriterion,
    min_size: int,
) -> _SplitCandidate:
    counts, totals = (np.bincount(ranks, weights, len(thresholds) + 1) for weights in (None, scores))
    # Row 0 sends missing values to the no branch, and row 1 to the yes branch.
    yes_count, yes_sum = (np.cumsum(bins[:-1]) + np.array([[0], [bins[-1]]]) for bins in (counts, totals))
    divides = (counts[:-1] > 0) & (yes_count[0] < len(ranks) - counts[-1])
    allowed = divides & (np.minimum(yes_count, len(ranks) - yes_count) >= min_size)
    gains = np.zeros(yes_count.shape)
    gains[allowed] = criterion.compute_gain(
        yes_sum[allowed], yes_count[allowed], len(ranks) - yes_count[allowed]
    )
    if gains.max(initial=0) <= 1e-12:
        return _SplitCandidate(0, None)
    side, rank = np.unravel_index(gains.argmax(), gains.shape)
    missing_is_yes = side == 1 if counts[-1] else 2 * yes_count[0, rank] > len(ranks)
    condition = SplitCondition(variable, float(thresholds[rank]), bool(missing_is_yes))
    return _SplitCandidate(gains[side, rank], condition)
