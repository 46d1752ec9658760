"""Reversible-jump moves that change a tree's structure at any of its nodes.

A birth inserts a split above a node, with a new leaf on one side and the node's subtree on the other. A
death is its reverse: it removes a leaf, and the sibling's subtree replaces their parent. A change gives a
split another rule. Moves at the bottom of the tree alone could not remove an uninformative split that has
an informative one below it.

Each leaf keeps the z-score of its value under its unconstrained posterior, and a new leaf draws one. The
acceptance ratio is then that of the marginal likelihoods, and a proposal that is not monotone has prior
zero, so no truncated integral is needed.
"""

import math

from numpy import float32

from bayestrees.bart.leaves import compute_leaf_bounds, compute_leaf_posterior
from bayestrees.bart.residuals import update_child_totals
from bayestrees.bart.state import (
    BART_ROOT,
    MAX_BART_DEPTH,
    NODE_DEPTHS,
    BartState,
    KernelPrior,
    count_mask_rows,
    is_leaf,
    list_subtree_nodes,
    update_node_masks,
)
from bayestrees.ensemble import PROBIT_SCALE
from bayestrees.jit import normal
from bayestrees.jit.decorators import jit_inline
from bayestrees.jit.random_streams import draw_integer, draw_uniform
from bayestrees.rules import SplitRules, partition_bitset
from bayestrees.splits import LEAF
from bayestrees.types import Array

BART_MOVES = ("birth", "death", "change")
BART_BIRTH, BART_DEATH, BART_CHANGE = range(3)
_CHANGE_PROBABILITY = 0.5  # births and deaths each get half of the remainder
_SHIFT_PROBABILITY = 0.35  # the fraction of change moves that shift only the threshold
_MAX_THRESHOLD_SHIFT = 3
_INVALID_PROPOSAL = (0, 0.0)


@jit_inline
def _sample_node(tree: Array, nodes: Array, select_leaf: bool, stream: Array) -> int:
    """Draw uniformly from the leaves among `nodes` if `select_leaf`, and otherwise from the splits."""
    remaining = draw_integer(stream, (len(nodes) + select_leaf) // 2)
    index = 0
    for node in nodes:
        remaining -= is_leaf(tree, node) == select_leaf
        index += remaining >= 0
    return int(nodes[index])


@jit_inline
def _sample_prior_rule(rules: SplitRules, feature_cdf: Array, stream: Array) -> int:
    """Draw a rule index from the prior `feature_cdf` (features,). Return `LEAF` if no feature is allowed."""
    uniform, feature = draw_uniform(stream), 0
    for index in range(len(feature_cdf)):
        feature += feature_cdf[index] < uniform
    if feature == len(feature_cdf):
        return LEAF
    start, stop = rules.rule_starts[feature], rules.rule_starts[feature + 1]
    return int(start + draw_integer(stream, stop - start))


@jit_inline
def _shift_threshold(old_rule: int, rules: SplitRules, stream: Array) -> int:
    """Draw a symmetric step from `old_rule`. Return `LEAF` if it leaves the rules of that feature."""
    rule = old_rule + (1 + draw_integer(stream, _MAX_THRESHOLD_SHIFT)) * (2 * draw_integer(stream, 2) - 1)
    feature = rules.feature[old_rule]
    return rule if rules.rule_starts[feature] <= rule < rules.rule_starts[feature + 1] else LEAF


@jit_inline
def _copy_subtree(state: BartState, tree: Array, source: int, target: int) -> bool:
    """Copy the subtree at `source` to `target` in the proposal. Return False if it would be too deep."""
    buffer = state.proposal_workspace.node_buffer
    subtree = buffer[: list_subtree_nodes(tree, source, buffer)]
    if target > source and NODE_DEPTHS[subtree[-1]] == MAX_BART_DEPTH:
        return False
    for node in subtree:
        state.proposal[node + ((target - source) << (NODE_DEPTHS[node] - NODE_DEPTHS[source]))] = tree[node]
    return True


@jit_inline
def _propose_structure(
    state: BartState, rules: SplitRules, feature_cdf: Array, tree: Array, nodes: Array, move: int
) -> tuple[int, float]:
    """Write the result of `move` to `state.proposal`. Return the changed subtree's root and Hastings ratio.

    The ratio is 0 for an invalid proposal. A new rule is drawn from its prior, so its probability cancels.
    """
    proposal, stream, node_count = state.proposal, state.stream, len(nodes)
    for node in nodes:
        proposal[node] = tree[node]
    if move == BART_BIRTH:
        root, rule = nodes[draw_integer(stream, node_count)], _sample_prior_rule(rules, feature_cdf, stream)
        new_leaf = 2 * root + draw_integer(stream, 2)
        if rule == LEAF or not _copy_subtree(state, tree, root, new_leaf ^ 1):
            return _INVALID_PROPOSAL
        proposal[root]["rule"], proposal[new_leaf]["rule"] = rule, LEAF
        proposal[new_leaf]["z_score"] = normal.compute_fast_quantile(float32(draw_uniform(stream)))
        return root, _compute_birth_ratio(node_count)
    if node_count == 1:
        return _INVALID_PROPOSAL
    if move == BART_DEATH:
        old_leaf = _sample_node(tree, nodes, True, stream)
        root = old_leaf >> 1
        _copy_subtree(state, tree, old_leaf ^ 1, root)
        proposal[root]["row_count"] = tree[root]["row_count"]
        proposal[root]["residual_sum"] = tree[root]["residual_sum"]
        return root, 1 / _compute_birth_ratio(node_count - 2)
    root = _sample_node(tree, nodes, False, stream)
    if draw_uniform(stream) < _SHIFT_PROBABILITY:
        rule = _shift_threshold(tree[root]["rule"], rules, stream)
    else:
        rule = _sample_prior_rule(rules, feature_cdf, stream)
    proposal[root]["rule"] = rule
    return _INVALID_PROPOSAL if rule == LEAF else (root, 1.0)


@jit_inline
def _compute_birth_ratio(node_count: int) -> float:
    """Return the Hastings ratio of a birth in a tree of `node_count` nodes.

    The birth selects a node and a side, and the death that reverses it selects a leaf.
    """
    return 2 * node_count / ((node_count + 3) // 2)


@jit_inline
def _compute_subtree_totals(state: BartState, rules: SplitRules, subtree: Array) -> bool:
    """Set the row counts and residual sums of the proposed `subtree`. Return False if a leaf is empty."""
    proposal, masks = state.proposal, state.proposal_workspace.row_masks
    for node in subtree:
        if not is_leaf(proposal, node):
            mask = state.tree_workspace.row_masks[node] if node == subtree[0] else masks[node]
            left_mask = rules.left_masks[proposal[node]["rule"]]
            partition_bitset(mask, left_mask, masks[2 * node], masks[2 * node + 1])
            left, right = proposal[2 * node], proposal[2 * node + 1]
            left["row_count"] = count_mask_rows(masks[2 * node])
            right["row_count"] = proposal[node]["row_count"] - left["row_count"]
            if left["row_count"] == 0 or right["row_count"] == 0:
                return False
            update_child_totals(state, proposal, masks, node)
    return True


@jit_inline
def _compute_marginal_posterior(
    tree: Array, nodes: Array, prior: KernelPrior, tree_index: int
) -> tuple[float, float]:
    """Return (a, b), where the prior times the marginal likelihood of `nodes` is c * exp(a) * sqrt(b)."""
    exponent, shrinkage, precision = 0.0, 1.0, prior.leaf_precision[tree_index]
    for node in nodes:
        if is_leaf(tree, node):
            variance = 1 / (tree[node]["row_count"] + precision)
            exponent += 0.5 * variance * (tree[node]["residual_sum"] / PROBIT_SCALE) ** 2
            shrinkage *= precision * variance
        else:
            exponent += prior.log_split_odds[tree_index, NODE_DEPTHS[node]]
    return exponent, shrinkage


@jit_inline
def update_tree_structure(
    state: BartState, rules: SplitRules, prior: KernelPrior, tree_index: int, node_count: int
) -> int:
    """Try one move on tree `tree_index`, and return its new node count.

    `state.tree_workspace` must hold the tree's `node_count` nodes and their masks, and the nodes' residual
    sums and z-scores must be current.
    """
    tree, proposal, precision = state.trees[tree_index], state.proposal, prior.leaf_precision[tree_index]
    nodes, buffer = state.tree_workspace.node_buffer[:node_count], state.proposal_workspace.node_buffer
    move = BART_CHANGE if draw_uniform(state.stream) < _CHANGE_PROBABILITY else draw_integer(state.stream, 2)
    state.move_counts[0, move] += 1
    root, hastings_ratio = _propose_structure(state, rules, prior.feature_cdf[tree_index], tree, nodes, move)
    if not hastings_ratio:
        return node_count
    old_subtree = buffer[: list_subtree_nodes(tree, root, buffer)]
    before = _compute_marginal_posterior(tree, old_subtree, prior, tree_index)
    subtree = buffer[: list_subtree_nodes(proposal, root, buffer)]
    if not _compute_subtree_totals(state, rules, subtree):
        return node_count
    after = _compute_marginal_posterior(proposal, subtree, prior, tree_index)
    ratio = hastings_ratio * math.exp(after[0] - before[0]) * math.sqrt(after[1] / before[1])
    if draw_uniform(state.stream) >= ratio:
        return node_count

    for node in subtree:
        if is_leaf(proposal, node):
            mean, sd = compute_leaf_posterior(proposal[node], precision)
            proposal[node]["value"] = math.floor(mean + sd * proposal[node]["z_score"] + 0.5)
    all_nodes = buffer[len(subtree) :]
    all_nodes = all_nodes[: list_subtree_nodes(proposal, BART_ROOT, all_nodes)]
    for node in subtree:
        if is_leaf(proposal, node):
            low, high = compute_leaf_bounds(proposal, all_nodes, rules, prior, node)
            if not low <= proposal[node]["value"] <= high:
                return node_count

    for node in subtree:
        tree[node] = proposal[node]
    update_node_masks(tree, subtree, rules, state.tree_workspace.row_masks)
    state.move_counts[1, move] += 1
    return list_subtree_nodes(tree, BART_ROOT, state.tree_workspace.node_buffer)
