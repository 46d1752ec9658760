"""The state of one BART chain.

Throughout this package, `tree` is a `BART_NODE_DTYPE` array of shape (HEAP_SIZE,), in which the root is
node 1 and node n has the children 2n and 2n + 1. `nodes` is an int64 array of the node indices of a tree or
subtree, in breadth-first order.
"""

from typing import NamedTuple

import numpy as np

from bayestrees.jit.decorators import jit_inline
from bayestrees.rules import SplitRules, count_intersection, partition_bitset
from bayestrees.splits import LEAF
from bayestrees.types import Array

BART_ROOT = 1
MAX_BART_DEPTH = 6
HEAP_SIZE = 2 << MAX_BART_DEPTH
NODE_DEPTHS = np.array([node.bit_length() - 1 for node in range(HEAP_SIZE)], np.int8)
PENDING_SHIFT, RESIDUAL_SUM, SWEEP_COUNT = range(3)  # indices into BartState.counters

BART_NODE_DTYPE = np.dtype(
    [
        ("rule", "i4"),  # LEAF at a leaf
        ("row_count", "i4"),
        ("value", "i4"),  # a leaf's term of the sum, as a fixed-point probit
        ("z_score", "f4"),  # of that value under its conditional posterior, which structure moves preserve
        ("residual_sum", "i8"),  # of its rows' partial residuals, which exclude this tree
    ]
)


class KernelPrior(NamedTuple):
    """A `BartPrior` as arrays that kernels can read."""

    log_split_odds: Array  # float64 (trees, MAX_BART_DEPTH): the log prior term of a split at each depth
    feature_cdf: Array  # float64 (trees, features): the cumulative distribution of a rule's feature
    direction: Array  # int64 (features,): +1 for non-decreasing, -1 for non-increasing, 0 for unconstrained
    is_constrained: bool  # whether any direction is nonzero
    leaf_precision: Array  # float64 (trees,)


class TreeWorkspace(NamedTuple):
    """Buffers for the tree that is being updated."""

    row_masks: Array  # uint64 (HEAP_SIZE, words): the rows at each node
    node_buffer: Array  # int64 (2 * HEAP_SIZE,): output of `list_subtree_nodes`


class BartState(NamedTuple):
    """The outcome is 1 where the latent value, the sum of trees plus standard normal noise, is positive."""

    trees: Array  # BART_NODE_DTYPE (trees, HEAP_SIZE)
    latent: Array  # int16 (padded rows,): fixed-point probits
    residual: Array  # int16 (padded rows,): latent - sum - counters[PENDING_SHIFT]
    counters: Array  # int64 (3,): a deferred shift of all residuals, their sum with it, completed sweeps
    tree_workspace: TreeWorkspace  # of the tree being updated
    proposal: Array  # BART_NODE_DTYPE (HEAP_SIZE,): that tree after a move
    proposal_workspace: TreeWorkspace
    stream: Array  # uint64 (1,)
    move_counts: Array  # int64 (2, moves): proposed and accepted


@jit_inline
def is_leaf(tree: Array, node: int) -> bool:
    """Return whether `node` is a leaf of `tree`."""
    return bool(tree[np.uint32(node)]["rule"] == LEAF)


@jit_inline
def list_subtree_nodes(tree: Array, root: int, buffer: Array) -> int:
    """Write the indices of the subtree at `root` to `buffer`, breadth first, and return their count.

    `buffer` is int64 of shape (at least count + 2,).
    """
    buffer[0], count, index = root, 1, 0
    while index < count:
        node = buffer[index]
        buffer[count], buffer[count + 1] = 2 * node, 2 * node + 1
        count += 2 * (not is_leaf(tree, node))  # branchless: a leaf's children are written but not counted
        index += 1
    return count


@jit_inline
def update_node_masks(tree: Array, nodes: Array, rules: SplitRules, masks: Array) -> None:
    """Propagate the rows of `nodes[0]` to the other `nodes` in `masks`, uint64 (HEAP_SIZE, words)."""
    for node in nodes:
        if not is_leaf(tree, node):
            left_mask = rules.left_masks[tree[node]["rule"]]
            partition_bitset(masks[node], left_mask, masks[2 * node], masks[2 * node + 1])


@jit_inline
def count_mask_rows(mask: Array) -> int:
    """Return the number of rows in the bitset `mask`, uint64 of shape (words,)."""
    return count_intersection(mask, mask, 0, len(mask))
