"""Posterior draws of trees from either sampler."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayestrees.errors import InvalidModelError
from bayestrees.jit.decorators import jit_kernel
from bayestrees.splits import LEAF, SplitTable
from bayestrees.types import Array

PROBIT_SCALE = 2048  # probits are fixed-point integers in units of 1 / PROBIT_SCALE, so sums are exact

_MAX_SUM = 5 * PROBIT_SCALE  # sums are clipped here, so that no probability is 0 or 1
_PROBABILITY_TABLE = np.array(
    [math.erfc(-x / PROBIT_SCALE / 2**0.5) / 2 for x in range(-_MAX_SUM, _MAX_SUM + 1)], np.float32
)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """In each draw, the intercept and one leaf value from every tree sum to the probit of outcome 1.

    Nodes are ordered by draw, then by tree, with each tree in preorder.
    """

    feature: Array  # int16 (nodes,); LEAF at a leaf
    threshold: Array  # uint8 (nodes,); a row goes left if its code is at most this
    value: Array  # int16 (nodes,); a fixed-point probit at a leaf
    intercept: Array  # int32 (draws,); a fixed-point probit

    def __post_init__(self) -> None:
        """Reject arrays that do not encode whole trees, because kernels index without bounds checks."""
        size, arrays = self.feature.size, (*self._node_arrays, self.intercept)
        names = "feature, threshold, value and intercept"
        if (dtypes := [array.dtype for array in arrays]) != [np.int16, np.uint8, np.int16, np.int32]:
            raise InvalidModelError(f"{names} must be int16, uint8, int16 and int32, got {dtypes}")
        if (shapes := [array.shape for array in arrays]) != [(size,)] * 3 + [(self.intercept.size,)]:
            raise InvalidModelError(f"{names} must be 1-D, the first three of equal length, got {shapes}")
        if not size or not self.draw_count or self.feature.min() < LEAF or self.tree_starts[-1] != size:
            raise InvalidModelError(f"feature ({size} nodes) must encode whole trees for 1 or more draws")
        if (total := len(self.tree_starts) - 1) % self.draw_count:
            raise InvalidModelError(f"{total} trees cannot be divided equally among {self.draw_count} draws")
        _ = self._split_table

    @property
    def draw_count(self) -> int:
        return len(self.intercept)

    @property
    def tree_count(self) -> int:
        """The number of trees per draw."""
        return (len(self.tree_starts) - 1) // self.draw_count

    @cached_property
    def tree_starts(self) -> Array:
        """Each tree's node offset, shape (draws * trees + 1,). A tree ends when leaves outnumber splits."""
        leaf_excess = np.cumsum(np.where(self.feature == LEAF, np.int32(1), np.int32(-1)), dtype=np.int32)
        complete_trees = np.maximum.accumulate(np.maximum(leaf_excess, 0))
        return np.concatenate([[0], np.flatnonzero(np.diff(complete_trees, prepend=0)) + 1])

    def count_splits(self, feature_count: int) -> Array:
        """Return the number of splits on each of `feature_count` features, over all draws."""
        return np.bincount(self.feature[self.feature != LEAF], minlength=feature_count)

    @cached_property
    def _min_feature_count(self) -> int:
        return int(self.feature.max()) + 1

    @cached_property
    def _split_table(self) -> SplitTable:
        return SplitTable.from_nodes(*self._node_arrays, self.intercept, self.tree_count)

    @property
    def _node_arrays(self) -> tuple[Array, Array, Array]:
        return self.feature, self.threshold, self.value

    def validate_feature_count(self, feature_count: int) -> None:
        """Raise `InvalidModelError` if a split uses a feature index of `feature_count` or more."""
        if self._min_feature_count > feature_count:
            raise InvalidModelError(f"the trees need {self._min_feature_count} features, got {feature_count}")

    def compute_sums(self, codes: Array) -> Array:
        """Return int32 fixed-point probits (draws, rows) for uint8 `codes` (features, draws or 1, rows)."""
        self.validate_feature_count(len(codes))
        if codes.ndim != 3 or codes.shape[1] not in (1, self.draw_count):
            raise ValueError(
                f"codes must have shape (features, 1 or {self.draw_count}, rows), got {codes.shape}"
            )
        return self._split_table.compute_sums(codes)

    def predict_draws(self, codes: Array) -> Array:
        """Return float32 probabilities (rows, draws) of outcome 1, for `codes` as in `compute_sums`."""
        return to_probability(self.compute_sums(codes).T)

    def select_trees(self, trees: slice) -> Self:
        """Return the ensemble that has only the slice `trees` of each draw's trees."""
        selected = np.zeros((self.draw_count, self.tree_count), bool)
        selected[:, trees] = True
        return self._filter_nodes(np.repeat(selected.ravel(), np.diff(self.tree_starts)))

    def drop_features(self, features: Array) -> Self:
        """Return a copy with every split on an index in `features` replaced by its left subtree."""
        node_mask = np.ones(len(self.feature), bool)
        _drop_right_branches(self.feature, np.isin(self.feature, features), node_mask)
        return self._filter_nodes(node_mask)

    def _filter_nodes(self, mask: Array) -> Self:
        return type(self)(self.feature[mask], self.threshold[mask], self.value[mask], self.intercept)

    def select_draws(self, draws: Array) -> Self:
        """Return the ensemble of the draws whose indices are `draws`, in that order."""
        starts = self.tree_starts[:: self.tree_count]
        nodes = np.concatenate([np.arange(starts[draw], starts[draw + 1]) for draw in draws])
        feature, threshold, value = (array[nodes] for array in self._node_arrays)
        return type(self)(feature, threshold, value, self.intercept[draws])

    def thin_draws(self, draw_count: int) -> Self:
        """Return the ensemble of `draw_count` evenly spaced draws."""
        return self.select_draws(np.arange(draw_count) * self.draw_count // draw_count)

    def scale_sums(self, slopes: Array) -> Self:
        """Return a copy with the sums multiplied by `slopes` (draws,). Positive slopes keep it monotone."""
        scaled = np.rint(self.value * slopes[self._map_nodes_to_draws()])
        value = scaled.clip(-(2**15), 2**15 - 1).astype(np.int16)
        return replace(self, value=value, intercept=np.rint(self.intercept * slopes).astype(np.int32))

    def shift_sums(self, shifts: Array) -> Self:
        """Return a copy with the fixed-point probits `shifts` (draws,) added to the sums."""
        return replace(self, intercept=np.rint(self.intercept + shifts).astype(np.int32))

    def __add__(self, other: Ensemble) -> Ensemble:
        """Return the ensemble whose sums are those of `self` plus those of `other`, draw by draw."""
        order = np.argsort(np.r_[self._map_nodes_to_draws(), other._map_nodes_to_draws()], kind="stable")
        pairs = zip(self._node_arrays, other._node_arrays, strict=True)
        feature, threshold, value = (np.concatenate(pair)[order] for pair in pairs)
        return Ensemble(feature, threshold, value, self.intercept + other.intercept)

    def _map_nodes_to_draws(self) -> Array:
        return np.repeat(np.arange(self.draw_count), np.diff(self.tree_starts[:: self.tree_count]))


def to_probability(sums: Array) -> Array:
    """Return float32 probabilities for the fixed-point probits `sums`, which has one or two dimensions."""
    probabilities = np.empty(sums.shape, np.float32)
    transposed = np.atleast_2d(sums).T.astype(np.int32, "C", copy=False)
    _look_up_probabilities(transposed, _PROBABILITY_TABLE, np.atleast_2d(probabilities))
    return probabilities


def to_probit(probabilities: Array | np.floating) -> Array:
    """Return the fixed-point probits of `probabilities`. This is the inverse of `to_probability`."""
    indices = np.searchsorted(_PROBABILITY_TABLE, probabilities.astype(np.float32))
    return np.minimum(indices, 2 * _MAX_SUM) - _MAX_SUM


def summarize_draws(probabilities: Array, level: float) -> Array:
    """Return the mean and the lower and upper bound of the equal-tailed interval of probability `level`.

    `probabilities` has shape (rows, draws), and the result has shape (3, rows).
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}")
    tail_count = max(round((1 - level) / 2 * (probabilities.shape[1] + 1)) - 1, 0)
    ranks = tail_count, probabilities.shape[1] - 1 - tail_count
    bounds = (np.partition(probabilities, rank, axis=1)[:, rank] for rank in ranks)
    return np.array([probabilities.mean(axis=1, dtype=float), *bounds])


@jit_kernel
def _look_up_probabilities(transposed: Array, table: Array, probabilities: Array) -> None:
    """Fill float32 `probabilities` (rows, draws) from `table`, for int32 sums `transposed` (draws, rows)."""
    for row in range(len(probabilities)):
        for draw in range(len(transposed)):
            index = min(max(transposed[draw, row] + _MAX_SUM, 0), 2 * _MAX_SUM)
            probabilities[row, draw] = table[np.uint32(index)]


@jit_kernel
def _drop_right_branches(feature: Array, is_dropped: Array, node_mask: Array) -> None:
    """Clear `node_mask` for each split that `is_dropped` and its right subtree. All have shape (nodes,)."""
    for split in range(len(feature)):
        if is_dropped[split]:
            node_mask[split], node = False, split + 1
            for side in range(2):
                open_subtrees = 1
                while open_subtrees:
                    open_subtrees += -1 if feature[node] == LEAF else 1
                    node_mask[node] &= side == 0
                    node += 1
