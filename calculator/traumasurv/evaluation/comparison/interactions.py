"""Interactions by the minimal depth of second-order maximal subtrees (Ishwaran and others, 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayestrees.jit.decorators import jit_kernel
from bayestrees.types import Array

MAX_INTERACTION_DEPTH = 4  # a forest's deeper splits are mostly on noise, which would rank first


@dataclass(frozen=True, eq=False)
class InteractionDepths:
    names: tuple[str, ...]
    depth: Array  # symmetric (names, names); MAX_INTERACTION_DEPTH for a pair that never shares a branch

    def rank_pairs(self) -> list[tuple[str, str, float]]:
        """Return (name, name, depth) for each pair that shares a branch, in ascending order of depth."""
        pairs = zip(*np.nonzero(np.triu(self.depth < MAX_INTERACTION_DEPTH, 1)), strict=True)
        named_pairs = [(self.names[a], self.names[b], float(self.depth[a, b])) for a, b in pairs]
        return sorted(named_pairs, key=lambda pair: pair[2])


def compute_interactions(feature: Array, names: Sequence[str]) -> InteractionDepths:
    """Return the mean minimal depth of each pair of variables.

    Args:
        feature: Each node's feature index, negative for a leaf, for trees concatenated in preorder.
        names: Each feature's name. Features with the same name count as one variable.
    """
    variables = tuple(dict.fromkeys(names))
    variable_by_feature = np.array([*map(variables.index, names), -1], np.int16)
    variable = variable_by_feature[np.maximum(feature, -1)]
    depth, stack = np.zeros((2, len(variable) + 1), np.int32)
    _fill_node_depths(variable, stack, depth)
    roots, count = np.flatnonzero(depth == 0), len(variables)  # the last root is an end sentinel
    min_depths = np.full((len(roots) - 1, count, count), MAX_INTERACTION_DEPTH, np.int8)
    _fill_minimal_depths(variable, depth, roots, np.full((MAX_INTERACTION_DEPTH + 1, count), -1), min_depths)
    mean_depths = min_depths.mean(axis=0)
    return InteractionDepths(variables, (mean_depths + mean_depths.T) / 2)


@jit_kernel
def _fill_node_depths(variable: Array, stack: Array, depth: Array) -> None:
    """Write each node's depth to `depth`, given the preorder `variable` (nodes,), negative for a leaf.

    `stack` is a zeroed int32 (nodes + 1,) work array. It holds the depths of a tree's pending nodes,
    above a 0 for the next root.
    """
    top = 0
    for node in range(len(variable)):
        depth[node] = stack[top]
        top = max(top - 1, 0)
        if variable[node] >= 0:
            stack[top + 1] = stack[top + 2] = depth[node] + 1
            top += 2


@jit_kernel
def _fill_minimal_depths(
    variable: Array, depth: Array, roots: Array, subtree_depths: Array, min_depths: Array
) -> None:
    """Write the minimal depth of each pair of variables in each tree to `min_depths`.

    Args:
        variable: int16 (nodes,), each node's split variable, negative for a leaf.
        depth: int32 (nodes + 1,), each node's depth.
        roots: (trees + 1,), each tree's first node, then the node count.
        subtree_depths: Work array (MAX_INTERACTION_DEPTH + 1, variables) filled with -1. [d, a] is the
            root depth of the maximal a-subtree that contains the current node of depth d, or -1.
        min_depths: int8 (trees, variables, variables) filled with MAX_INTERACTION_DEPTH. [tree, a, b] is
            the distance from the root of a maximal a-subtree to its nearest split on b.
    """
    for tree in range(len(min_depths)):
        for node in range(roots[tree], roots[tree + 1]):
            inner, level = variable[node], depth[node]
            if inner < 0 or level >= MAX_INTERACTION_DEPTH:
                continue
            for outer in range(subtree_depths.shape[1]):
                root_depth = subtree_depths[level, outer]
                subtree_depths[level + 1, outer] = level if root_depth < 0 and outer == inner else root_depth
                if root_depth >= 0 and outer != inner:
                    min_depths[tree, outer, inner] = min(min_depths[tree, outer, inner], level - root_depth)
