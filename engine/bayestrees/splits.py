"""Trees as a flat table of splits, each applied to a whole block of rows at once."""

from typing import NamedTuple

import numpy as np

from bayestrees.errors import InvalidModelError
from bayestrees.jit.decorators import jit_inline, jit_kernel, to_signed
from bayestrees.jit.simd import STRIP_ROWS, allocate_aligned, apply_split
from bayestrees.types import Array

LEAF = -1
MAX_TREE_DEPTH = 64
_MAX_SUBTOTAL = 2**15 - 1  # subtotals are int16, so a vector holds twice as many as of int32

# A split adds `delta` to the rows that it sends left. `mask_index` is 2 * depth, plus 1 for a right child.
_SPLIT_DTYPE = np.dtype([("delta", "i4"), ("feature", "u2"), ("threshold", "u1"), ("mask_index", "u1")])


class SplitTable(NamedTuple):
    records: Array  # _SPLIT_DTYPE (splits,), ordered by draw
    draw_starts: Array  # int64 (draws + 1,): each draw's offset into `records`
    base_sums: Array  # int32 (draws,): the sum for a row that goes right at every split

    @classmethod
    def from_nodes(
        cls, feature: Array, threshold: Array, value: Array, intercept: Array, tree_count: int
    ) -> SplitTable:
        """Build the table from the arrays of an `Ensemble` that has `tree_count` trees per draw."""
        records = np.zeros(np.count_nonzero(feature != LEAF), _SPLIT_DTYPE)
        table = cls(records, np.zeros(len(intercept) + 1, np.int64), intercept.copy())
        stack = np.zeros((MAX_TREE_DEPTH, 2), np.int64)
        if not _flatten_splits(feature, threshold, value, tree_count, *table, stack):
            raise InvalidModelError(f"a tree is deeper than MAX_TREE_DEPTH ({MAX_TREE_DEPTH})")
        return table

    def compute_sums(self, codes: Array) -> Array:
        """Return int32 sums (draws, rows) for uint8 `codes` of shape (features, draws or 1, rows)."""
        row_count = codes.shape[2]
        padding = -row_count % STRIP_ROWS
        padded = np.pad(codes, [(0, 0), (0, 0), (0, padding)]) if padding else codes
        masks = allocate_aligned((2 * MAX_TREE_DEPTH + 2, padded.shape[2]), np.int8)
        masks[0] = -1
        subtotal = allocate_aligned(padded.shape[2:], np.int16)
        sums = np.empty((len(self.base_sums), row_count), np.int32)
        _evaluate_split_table(*self, np.ascontiguousarray(padded, np.uint8), masks, subtotal, sums)
        return sums


@jit_kernel
def _flatten_splits(
    feature: Array,
    threshold: Array,
    value: Array,
    tree_count: int,
    splits: Array,
    starts: Array,
    base_sums: Array,
    stack: Array,
) -> bool:
    """Fill the arrays of a `SplitTable`. Return False if a tree is too deep for `stack`.

    A split's delta is the value of its left subtree's last leaf minus that of its right subtree's last leaf.

    Args:
        feature, threshold, value: Shape (nodes,), as in `Ensemble`, with `tree_count` trees per draw.
        splits: Zeroed output, `_SPLIT_DTYPE` of shape (splits,).
        starts: Zeroed output, int64 of shape (draws + 1,).
        base_sums: int32 of shape (draws,): the intercepts, to which each tree's last leaf is added.
        stack: int64 workspace of shape (max depth, 2): each ancestor's index in `splits`, and whether
            the traversal is in its right subtree.
    """
    depth = split_count = tree_index = 0
    for node in range(len(feature)):
        if feature[node] != LEAF:
            if depth == len(stack):
                return False
            split = splits[split_count]
            split["feature"], split["threshold"] = feature[node], threshold[node]
            split["mask_index"] = 2 * depth + stack[depth - 1, 1] if depth else 0
            stack[depth, 0], stack[depth, 1] = split_count, 0
            depth, split_count = depth + 1, split_count + 1
            continue
        while depth and stack[depth - 1, 1]:
            depth -= 1
            splits[stack[depth, 0]]["delta"] -= value[node]
        if depth:
            splits[stack[depth - 1, 0]]["delta"] += value[node]
            stack[depth - 1, 1] = 1
        else:
            base_sums[tree_index // tree_count] += value[node]
            starts[tree_index // tree_count + 1] = split_count
            tree_index += 1
    return True


@jit_inline
def _flush_subtotal(subtotal: Array, total: Array) -> None:
    """Add the int16 `subtotal` (padded rows,) to the int32 `total` (rows,), and reset it."""
    for row in range(len(total)):
        total[row] += subtotal[row]
        subtotal[row] = 0


@jit_inline
def _accumulate_draw(
    splits: Array, codes: Array, masks: Array, subtotal: Array, total: Array, strip_count: int
) -> None:
    """Add the deltas of one draw's `splits` to `total` (rows,), for `codes` of shape (features, padded rows).

    `masks[2 * d + side]` flags the rows at the latest node of depth d. `subtotal` is flushed before it can
    overflow.
    """
    headroom = _MAX_SUBTOTAL
    for index in range(len(splits)):
        split = splits[index]
        column, mask, delta = codes[split["feature"]], masks[split["mask_index"]], to_signed(split["delta"])
        odd_index = np.uint32(split["mask_index"] | 1)
        left, right = masks[odd_index + 1], masks[odd_index + 2]
        while abs(delta) > headroom:
            step = headroom if delta > 0 else -headroom
            apply_split(column, mask, left, right, subtotal, strip_count, split["threshold"], step)
            _flush_subtotal(subtotal, total)
            delta, headroom = delta - step, _MAX_SUBTOTAL
        apply_split(column, mask, left, right, subtotal, strip_count, split["threshold"], delta)
        headroom -= abs(delta)
    _flush_subtotal(subtotal, total)


@jit_kernel
def _evaluate_split_table(
    splits: Array, starts: Array, base_sums: Array, codes: Array, masks: Array, subtotal: Array, sums: Array
) -> None:
    """Write each draw's sum for each row to `sums`, int32 of shape (draws, rows).

    Args:
        splits, starts, base_sums: The fields of a `SplitTable`.
        codes: uint8 of shape (features, draws or 1, padded rows), padded to a multiple of `STRIP_ROWS`.
        masks: int8 workspace of shape (2 * MAX_TREE_DEPTH + 2, padded rows), whose first row is all -1.
        subtotal: Zeroed int16 workspace of shape (padded rows,).
    """
    for draw in range(len(base_sums)):
        total, draw_codes = sums[draw], codes[:, min(draw, codes.shape[1] - 1)]
        for row in range(len(total)):
            total[row] = base_sums[draw]
        records = splits[starts[draw] : starts[draw + 1]]
        if len(subtotal) == STRIP_ROWS:  # a constant strip count compiles without the loop's overhead
            _accumulate_draw(records, draw_codes, masks, subtotal, total, 1)
        else:
            _accumulate_draw(records, draw_codes, masks, subtotal, total, len(subtotal) // STRIP_ROWS)
