"""The state of a single tree: its nodes, the lists from which moves select them, and trials.

A trial routes rows through a modified subtree and records the result as one visit per node, without
overwriting the nodes' row counts or bitsets. `commit_trial` applies it if the move is accepted. A `visit` is
a `VISIT_DTYPE` record; `negatives` and `positives` count rows with outcome 0 and 1.
"""

from typing import NamedTuple

import numpy as np

from bayestrees.cart.sparse_bitsets import TILE_WORDS, count_sparse_left, partition_sparse
from bayestrees.jit.decorators import jit_inline, to_signed
from bayestrees.jit.simd import allocate_aligned
from bayestrees.rules import SplitRules
from bayestrees.splits import LEAF
from bayestrees.types import Array

CART_ROOT = 0
NO_SMALL_LEAF, TOO_MANY_SMALL_LEAVES = -1, -2
CART_NODE_DTYPE = np.dtype(  # indices are unsigned, which avoids numba's check for a negative index
    [
        ("rule", "i4"),  # LEAF at a leaf
        ("left", "u4"),
        ("right", "u4"),
        ("parent", "u4"),
        ("depth", "u4"),
        ("leaf_count", "u4"),  # in its subtree
        ("negatives", "u4"),  # rows with outcome 0
        ("positives", "u4"),  # rows with outcome 1
        ("slot", "u4"),  # index of its sparse bitset in `row_masks` and `tile_indices`
        ("tile_count", "u4"),  # length of that bitset
        ("log_marginal", "f8"),  # its log marginal likelihood as a leaf
    ]
)
VISIT_DTYPE = np.dtype(  # a node's rows under a trial
    [
        ("node", "u4"),
        ("negatives", "u4"),
        ("positives", "u4"),
        ("slot", "u4"),  # a spare slot, swapped with the node's if the trial is committed
        ("tile_count", "u4"),
        ("rerouted", "u4"),  # whether its rows were written to the spare slot
    ]
)

# Indices into `node_lists`. A split is prunable if both of its children are leaves.
PREORDER_LIST, LEAF_LIST, SPLIT_LIST, PRUNABLE_LIST, FREE_LIST = range(5)
VISIT_LIST = 5  # index of the visit count in `list_lengths`


class CartTree(NamedTuple):
    nodes: Array  # CART_NODE_DTYPE (nodes,)
    visits: Array  # VISIT_DTYPE (nodes,): the latest trial, parents first
    node_lists: Array  # uint32 (5, nodes)
    list_indices: Array  # uint32 (5, nodes): each node's index in each list
    list_lengths: Array  # uint32 (6,): of the five lists and of `visits`
    row_masks: Array  # uint64 (2 * nodes, words): the tiles of each slot's sparse bitset
    tile_indices: Array  # uint32 (2 * nodes, tiles): the dense index of each of those tiles
    rule_ranges: Array  # uint32 (nodes, 2 * features): start and stop of the rules that no ancestor decides
    log_gamma: Array  # float64 (2, rows + 1): Beta-binomial terms by count, for one outcome and for both


@jit_inline
def compute_log_marginal(tree: CartTree, negatives: int, positives: int) -> float:
    """Return the log marginal likelihood of a leaf whose outcome counts are `negatives` and `positives`."""
    per_outcome, total = tree.log_gamma[0], tree.log_gamma[1]
    log_numerator = per_outcome[np.uint32(negatives)] + per_outcome[np.uint32(positives)]
    return float(log_numerator - total[np.uint32(negatives + positives)])


@jit_inline
def push_node(tree: CartTree, list_id: int, node: int) -> None:
    """Append the index `node` to the list `list_id`, such as `LEAF_LIST`."""
    length = tree.list_lengths[list_id]
    tree.node_lists[list_id, length], tree.list_indices[list_id, node] = node, length
    tree.list_lengths[list_id] += 1


@jit_inline
def pop_node(tree: CartTree, list_id: int) -> int:
    """Remove and return the last node index of the list `list_id`."""
    tree.list_lengths[list_id] -= 1
    return int(tree.node_lists[list_id, tree.list_lengths[list_id]])


@jit_inline
def _remove_node(tree: CartTree, list_id: int, node: int) -> None:
    last, index = pop_node(tree, list_id), tree.list_indices[list_id, node]
    tree.node_lists[list_id, index], tree.list_indices[list_id, last] = last, index


@jit_inline
def _update_leaf_counts(tree: CartTree, index: int, delta: int) -> None:
    """Add `delta` to the leaf count of node `index` and of its ancestors, and update the prunable list."""
    while True:
        node = tree.nodes[index]
        if node["leaf_count"] == 2:
            _remove_node(tree, PRUNABLE_LIST, index)
        node["leaf_count"] += delta
        if node["leaf_count"] == 2:
            push_node(tree, PRUNABLE_LIST, index)
        if index == CART_ROOT:
            return
        index = node["parent"]


@jit_inline
def split_leaf(tree: CartTree, index: int, rule: int) -> None:
    """Split the leaf `index` by `rule`, without routing its rows to the new children."""
    node = tree.nodes[index]
    node["rule"], node["left"], node["right"] = rule, pop_node(tree, FREE_LIST), pop_node(tree, FREE_LIST)
    _remove_node(tree, LEAF_LIST, index)
    push_node(tree, SPLIT_LIST, index)
    for child_index in (node["left"], node["right"]):
        child = tree.nodes[child_index]
        child["rule"], child["leaf_count"] = LEAF, 1
        child["parent"], child["depth"] = index, node["depth"] + 1
        push_node(tree, LEAF_LIST, child_index)
    _update_leaf_counts(tree, index, 1)


@jit_inline
def prune_split(tree: CartTree, index: int) -> None:
    """Turn the prunable split `index` into a leaf."""
    node = tree.nodes[index]
    for child in (node["left"], node["right"]):
        _remove_node(tree, LEAF_LIST, child)
        push_node(tree, FREE_LIST, child)
    node["rule"] = LEAF
    _remove_node(tree, SPLIT_LIST, index)
    push_node(tree, LEAF_LIST, index)
    _update_leaf_counts(tree, index, -1)


@jit_inline
def rebuild_node_lists(tree: CartTree) -> None:
    """Recompute the lists of `tree` but the free list, and each node's parent, depth and leaf count."""
    nodes, stack, stack_size = tree.nodes, tree.node_lists[PRUNABLE_LIST], 1  # that list is filled last
    for list_id in range(FREE_LIST):
        tree.list_lengths[list_id] = 0
    stack[0] = CART_ROOT
    while stack_size:
        stack_size -= 1
        index = stack[stack_size]
        node = nodes[index]
        push_node(tree, PREORDER_LIST, index)
        push_node(tree, LEAF_LIST if node["rule"] == LEAF else SPLIT_LIST, index)
        if node["rule"] == LEAF:
            node["leaf_count"] = 1
            continue
        for child in (node["right"], node["left"]):
            nodes[child]["parent"], nodes[child]["depth"] = index, node["depth"] + 1
            stack[stack_size] = child
            stack_size += 1
    for i in range(tree.list_lengths[SPLIT_LIST] - 1, -1, -1):
        index = tree.node_lists[SPLIT_LIST, i]
        node = nodes[index]
        left, right = nodes[node["left"]], nodes[node["right"]]
        node["leaf_count"] = left["leaf_count"] + right["leaf_count"]
        if node["leaf_count"] == 2:
            push_node(tree, PRUNABLE_LIST, index)


def create_cart_tree(rules: SplitRules, max_leaves: int, log_gamma: Array) -> CartTree:
    """Return a one-leaf tree with capacity for `max_leaves`. `log_gamma` has shape (2, rows + 1)."""
    size = 2 * max_leaves - 1
    nodes, visits = np.zeros(size, CART_NODE_DTYPE), np.zeros(size, VISIT_DTYPE)
    nodes["rule"], nodes["leaf_count"] = LEAF, 1
    root, negatives, positives = nodes[CART_ROOT], rules.negative_count, rules.positive_count
    tile_count = len(rules.row_mask) // TILE_WORDS
    root["negatives"], root["positives"], root["tile_count"] = negatives, positives, tile_count
    root["log_marginal"] = (
        log_gamma[0, negatives] + log_gamma[0, positives] - log_gamma[1, negatives + positives]
    )
    nodes["slot"], visits["slot"] = np.arange(2 * size).reshape(2, size)
    lists, lengths = np.zeros((FREE_LIST + 1, size), np.uint32), np.zeros(VISIT_LIST + 1, np.uint32)
    lists[FREE_LIST, : size - 1], lengths[FREE_LIST] = np.arange(size - 1, 0, -1), size - 1
    masks = allocate_aligned((2 * size, len(rules.row_mask)), np.uint64)
    indices = np.empty((2 * size, tile_count), np.uint32)
    masks[CART_ROOT], indices[CART_ROOT] = rules.row_mask, np.arange(tile_count)
    ranges = np.zeros((size, 2 * (len(rules.rule_starts) - 1)), np.uint32)
    ranges[CART_ROOT] = np.repeat(rules.rule_starts, 2)[1:-1]
    return CartTree(nodes, visits, lists, np.zeros_like(lists), lengths, masks, indices, ranges, log_gamma)


@jit_inline
def _append_visit(tree: CartTree, index: int, negatives: int, positives: int, rerouted: bool) -> None:
    visit = tree.visits[tree.list_lengths[VISIT_LIST]]
    visit["node"], visit["rerouted"] = index, rerouted
    visit["negatives"], visit["positives"] = negatives, positives
    tree.list_lengths[VISIT_LIST] += 1


@jit_inline
def begin_trial(tree: CartTree, root: int) -> None:
    """Start a trial whose first visit holds the current rows of node `root`."""
    tree.list_lengths[VISIT_LIST] = 0
    _append_visit(tree, root, tree.nodes[root]["negatives"], tree.nodes[root]["positives"], False)


@jit_inline
def _get_row_slot(tree: CartTree, visit: Array) -> tuple[int, int]:
    """Return the slot that holds the rows of `visit`, and its tile count."""
    node = tree.nodes[visit["node"]]
    location = (
        (visit["slot"], visit["tile_count"]) if visit["rerouted"] else (node["slot"], node["tile_count"])
    )
    return to_signed(location[0]), to_signed(location[1])


@jit_inline
def count_left_rows(tree: CartTree, rules: SplitRules, visit: Array, rule: int) -> tuple[int, int]:
    """Return the counts of the negative and the positive rows of `visit` that `rule` sends left."""
    (slot, length), boundary = _get_row_slot(tree, visit), rules.negative_word_count // TILE_WORDS
    mask, indices, left_mask = (
        tree.row_masks[slot],
        tree.tile_indices[slot],
        rules.left_masks[np.uint32(rule)],
    )
    negatives, positives = count_sparse_left(mask, indices, length, left_mask, boundary)
    return negatives, positives


@jit_inline
def _partition_node_rows(tree: CartTree, rules: SplitRules, visit: Array, left: Array, right: Array) -> None:
    """Partition the rows of the split `visit` into the slots of `left` and `right`, visits or nodes."""
    (slot, length), masks, indices = _get_row_slot(tree, visit), tree.row_masks, tree.tile_indices
    rule, left_slot, right_slot = np.uint32(tree.nodes[visit["node"]]["rule"]), left["slot"], right["slot"]
    left["tile_count"], right["tile_count"] = partition_sparse(
        masks[slot], indices[slot], length, rules.left_masks[rule],
        masks[left_slot], indices[left_slot], masks[right_slot], indices[right_slot],
    )  # fmt: skip


@jit_inline
def visit_children(tree: CartTree, visit: Array, negatives: int, positives: int, rerouted: bool) -> None:
    """Append visits for the children of `visit`, of whose rows `negatives` and `positives` go left.

    `rerouted` says whether their rows were written to the spare slots.
    """
    node = tree.nodes[visit["node"]]
    _append_visit(tree, node["left"], negatives, positives, rerouted)
    _append_visit(
        tree, node["right"], visit["negatives"] - negatives, visit["positives"] - positives, rerouted
    )


@jit_inline
def route_rows(
    tree: CartTree, rules: SplitRules, root: int, min_rows: int, sweeping: bool, same_feature: bool
) -> tuple[float, int]:
    """Run a trial that routes the rows at node `root` through its subtree's current rules.

    Args:
        min_rows: The minimum row count of a leaf. A leaf with fewer is small.
        sweeping: Whether one small leaf is tolerated.
        same_feature: Whether the split at `root` kept its feature. Rows then cross it in one direction
            only, so a node whose row count is unchanged needs no recount.

    Returns:
        The gain in log marginal likelihood, and the small leaf's index, `NO_SMALL_LEAF` or
        `TOO_MANY_SMALL_LEAVES`.
    """
    nodes, gain, small_leaf, visit_count = tree.nodes, 0.0, NO_SMALL_LEAF, 0
    begin_trial(tree, root)
    while visit_count < tree.list_lengths[VISIT_LIST]:
        visit = tree.visits[visit_count]
        visit_count += 1
        node, row_count = nodes[visit["node"]], to_signed(visit["negatives"] + visit["positives"])
        if node["rule"] == LEAF:
            if row_count < min_rows:
                if small_leaf != NO_SMALL_LEAF or not sweeping:
                    return 0.0, TOO_MANY_SMALL_LEAVES
                small_leaf = to_signed(visit["node"])
            gain += compute_log_marginal(tree, visit["negatives"], visit["positives"]) - node["log_marginal"]
            continue
        left, right = nodes[node["left"]], nodes[node["right"]]
        unchanged = same_feature and visit_count > 1 and row_count == node["negatives"] + node["positives"]
        if unchanged:
            negatives, positives = to_signed(left["negatives"]), to_signed(left["positives"])
        else:
            negatives, positives = count_left_rows(tree, rules, visit, node["rule"])
        min_left = min_rows * (to_signed(left["leaf_count"]) - sweeping)
        min_right = min_rows * (to_signed(right["leaf_count"]) - sweeping)
        if not min_left <= negatives + positives <= row_count - min_right:
            return 0.0, TOO_MANY_SMALL_LEAVES
        # The rows of a prunable split are partitioned only in `commit_trial`.
        rerouted = not (unchanged or (left["rule"] == LEAF and right["rule"] == LEAF))
        if rerouted:
            end = tree.list_lengths[VISIT_LIST]
            _partition_node_rows(tree, rules, visit, tree.visits[end], tree.visits[end + 1])
        visit_children(tree, visit, negatives, positives, rerouted)
    return gain, small_leaf


@jit_inline
def commit_trial(tree: CartTree, rules: SplitRules) -> None:
    """Apply the latest trial's row counts and bitsets to the nodes of `tree`, and update the rule ranges."""
    for i in range(tree.list_lengths[VISIT_LIST]):
        visit = tree.visits[i]
        node = tree.nodes[visit["node"]]
        node["negatives"], node["positives"] = visit["negatives"], visit["positives"]
        node["log_marginal"] = compute_log_marginal(tree, node["negatives"], node["positives"])
        if node["rule"] != LEAF:
            _update_child_rule_ranges(tree, rules, visit["node"])
            if node["leaf_count"] == 2 and (visit["rerouted"] or i == 0):
                _partition_node_rows(tree, rules, visit, tree.nodes[node["left"]], tree.nodes[node["right"]])
        if visit["rerouted"]:
            node["slot"], visit["slot"], node["tile_count"] = visit["slot"], node["slot"], visit["tile_count"]


@jit_inline
def _update_child_rule_ranges(tree: CartTree, rules: SplitRules, index: int) -> None:
    node, ranges = tree.nodes[index], tree.rule_ranges
    parent, left, right = ranges[index], ranges[node["left"]], ranges[node["right"]]
    for i in range(len(parent)):
        left[i] = right[i] = parent[i]
    feature = np.uint32(rules.feature[np.uint32(node["rule"])])
    left[2 * feature + 1], right[2 * feature] = node["rule"], node["rule"] + 1


@jit_inline
def get_rule_range(tree: CartTree, index: int, feature: int) -> tuple[int, int]:
    """Return the start and stop of the rules of `feature` that no ancestor of node `index` decides."""
    ranges = tree.rule_ranges[index]
    return to_signed(ranges[2 * feature]), to_signed(ranges[2 * feature + 1])
