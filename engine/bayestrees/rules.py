"""Training data as bitsets: for each split rule, the rows that go left."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayestrees.jit.decorators import jit_inline, jit_kernel
from bayestrees.jit.simd import LANE_COUNT, TILE_ROWS, WORD_BITS, allocate_aligned, count_set_bits
from bayestrees.types import Array

MAX_THRESHOLDS = 64


class SplitRules(NamedTuple):
    """Rule r sends a row left if its code for `feature[r]` is at most `threshold[r]`.

    Rows with outcome 0 come first, and the rows of each outcome are padded to whole tiles.
    """

    left_masks: Array  # uint64 (rules, words): the rows that each rule sends left, padding included
    row_mask: Array  # uint64 (words,): the bits that are rows, not padding
    negative_count: int  # rows with outcome 0
    positive_count: int  # rows with outcome 1
    negative_word_count: int  # words that hold the rows with outcome 0
    feature: Array  # int64 (rules,)
    threshold: Array  # uint8 (rules,), ascending within a feature
    rule_starts: Array  # int64 (features + 1,): feature f has rules rule_starts[f]:rule_starts[f + 1]


def arrange_by_outcome(values: Array, outcome: Array) -> Array:
    """Return `values` (rows,) or (features, rows) in the bitsets' row order, with zeros as padding.

    `outcome` is bool of shape (rows,).
    """
    negatives, positives = np.flatnonzero(~outcome), np.flatnonzero(outcome)
    boundary = _round_up_to_tile(len(negatives))
    padded_length = boundary + _round_up_to_tile(len(positives))
    arranged = allocate_aligned((*values.shape[:-1], padded_length), values.dtype.type)
    # Copy row by row, to avoid a large temporary array.
    for source, row in zip(np.atleast_2d(values), np.atleast_2d(arranged), strict=True):
        source.take(negatives, out=row[: len(negatives)], mode="clip")
        source.take(positives, out=row[boundary : boundary + len(positives)], mode="clip")
    return arranged


def build_split_rules(
    codes: Array, outcome: Array, base: SplitRules | None = None, features: Sequence[int] | None = None
) -> SplitRules:
    """Build the rules for uint8 `codes` of shape (features, rows) and a bool `outcome` of shape (rows,).

    The thresholds of `base` are reused if it is supplied. Otherwise they are selected from `codes` for
    each index in `features`, by default all.
    """
    feature, threshold = (base.feature, base.threshold) if base else _select_thresholds(codes, features)
    padding = 1 - arrange_by_outcome(np.ones((1, len(outcome)), np.uint8), outcome)
    positive_count = int(np.count_nonzero(outcome))
    return SplitRules(
        left_masks=_build_left_masks(arrange_by_outcome(codes, outcome), feature, threshold),
        row_mask=_build_left_masks(padding, np.zeros(1, int), np.zeros(1, np.uint8))[0],
        negative_count=len(outcome) - positive_count,
        positive_count=positive_count,
        negative_word_count=_round_up_to_tile(len(outcome) - positive_count) // WORD_BITS,
        feature=feature,
        threshold=threshold,
        rule_starts=np.searchsorted(feature, np.arange(len(codes) + 1)),
    )


def _round_up_to_tile(row_count: int) -> int:
    return row_count + -row_count % TILE_ROWS


def _select_thresholds(codes: Array, features: Sequence[int] | None) -> tuple[Array, Array]:
    """Return each rule's feature and threshold: every code but the largest, or an evenly spaced subset."""
    present = np.zeros((len(codes), 256), bool)
    _mark_present_codes(np.ascontiguousarray(codes), present)
    present[np.arange(len(codes)), codes.max(axis=1)] = False
    if features is not None:
        present[~np.isin(range(len(codes)), features)] = False
    for index in np.flatnonzero(present.sum(axis=1) > MAX_THRESHOLDS):
        values = np.flatnonzero(present[index])
        selected = np.linspace(0, len(values) - 1, MAX_THRESHOLDS).round().astype(int)
        present[index, np.delete(values, selected)] = False
    feature, threshold = np.divmod(np.flatnonzero(present), 256)
    return feature, threshold.astype(np.uint8)


@jit_kernel
def _mark_present_codes(codes: Array, present: Array) -> None:
    """Set `present`, bool of shape (features, 256), for each value in uint8 `codes` (features, rows)."""
    for feature in range(len(codes)):
        for code in codes[feature]:
            present[feature, code] = True


def _build_left_masks(codes: Array, feature: Array, threshold: Array) -> Array:
    """Return uint64 bitsets of shape (rules, words) for `codes` of shape (features, padded rows)."""
    bitsets = allocate_aligned((len(feature), codes.shape[1] // WORD_BITS), np.uint64)
    tile_count = codes.shape[1] // TILE_ROWS
    lanes = bitsets.view(np.uint16).reshape(len(feature), tile_count, LANE_COUNT)
    _pack_left_masks(codes.reshape(len(codes), tile_count, TILE_ROWS), feature, threshold, lanes)
    return bitsets


@jit_kernel
def _pack_left_masks(codes: Array, feature: Array, threshold: Array, lanes: Array) -> None:
    """Pack each rule's comparison into `lanes`, uint16 of shape (rules, tiles, LANE_COUNT).

    `codes` is uint8 of shape (features, tiles, TILE_ROWS). `feature` and `threshold` have shape (rules,).
    """
    for rule in range(len(lanes)):
        max_code = threshold[rule]
        for tile in range(lanes.shape[1]):
            tile_codes, tile_lanes = codes[feature[rule], tile], lanes[rule, tile]
            for lane in range(len(tile_lanes)):
                bits = np.uint16(0)
                for bit in range(LANE_COUNT):
                    bits = np.uint16(bits | (tile_codes[LANE_COUNT * bit + lane] <= max_code) << bit)
                tile_lanes[lane] = bits


@jit_inline
def count_intersection(first: Array, second: Array, start: int, stop: int) -> int:
    """Count the bits set in both `first` and `second`, uint64 (words,), within words `start`:`stop`."""
    total = 0
    for word in range(np.uint64(start), np.uint64(stop)):
        total += count_set_bits(first[word] & second[word])
    return total


@jit_inline
def partition_bitset(mask: Array, left_mask: Array, left: Array, right: Array) -> None:
    """Write the rows of `mask` that are in `left_mask` to `left`, and the others to `right`.

    All four are uint64 of shape (words,).
    """
    for word in range(len(mask)):
        left_bits = mask[word] & left_mask[word]
        left[word], right[word] = left_bits, mask[word] ^ left_bits
