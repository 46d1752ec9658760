"""Per-row operations: latent value updates, and sums and shifts of the residuals.

`latent` and `residual` are the int16 arrays of `BartState` or slices of them, and `shift` is the pending
shift of the residuals.
"""

import numpy as np
from numpy import float32, int16, int32

from bayestrees.bart.state import BART_ROOT, PENDING_SHIFT, RESIDUAL_SUM, SWEEP_COUNT, BartState, is_leaf
from bayestrees.ensemble import PROBIT_SCALE
from bayestrees.jit import normal
from bayestrees.jit.decorators import jit_fastmath, jit_inline, jit_kernel
from bayestrees.jit.random_streams import draw_uint64, hash_to_uniform
from bayestrees.jit.simd import TILE_ROWS, WORD_BITS, add_masked, sum_masked
from bayestrees.rules import SplitRules
from bayestrees.types import Array

_MAX_TILES_PER_SUM = 1024  # the most that a 32-bit lane can accumulate without overflow
_SWEEPS_PER_RESAMPLE = 4


@jit_inline
def sum_residuals(state: BartState, mask: Array, row_count: int) -> int:
    """Return the sum of the residuals of the `row_count` rows in `mask`, uint64 of shape (words,)."""
    total, tile_count = row_count * state.counters[PENDING_SHIFT], len(state.residual) // TILE_ROWS
    for start in range(0, tile_count, _MAX_TILES_PER_SUM):
        total += sum_masked(state.residual, mask, start, min(start + _MAX_TILES_PER_SUM, tile_count))
    return int(total)


@jit_inline
def update_child_totals(state: BartState, tree: Array, masks: Array, node: int) -> None:
    """Divide the residual sum of the split `node` between its children, with one pass over the rows.

    `masks` is uint64 of shape (HEAP_SIZE, words).
    """
    left = tree[2 * node]
    left["residual_sum"] = sum_residuals(state, masks[2 * node], left["row_count"])
    tree[2 * node + 1]["residual_sum"] = tree[node]["residual_sum"] - left["residual_sum"]


@jit_inline
def add_tree_to_residuals(state: BartState, tree: Array, nodes: Array, sign: int) -> None:
    """Add `sign` times `tree`, whose indices are `nodes`, to the residuals, with one row pass per split.

    The last leaf's value is a baseline for every row. It accumulates in the pending shift, which is applied
    only when it is large enough to risk an overflow.
    """
    baseline, tile_count = tree[nodes[-1]]["value"], len(state.residual) // TILE_ROWS
    masks = state.tree_workspace.row_masks
    for node in nodes:
        if is_leaf(tree, node):
            state.counters[RESIDUAL_SUM] += sign * tree[node]["row_count"] * tree[node]["value"]
            if node != nodes[-1]:
                add_masked(state.residual, masks[node], tile_count, sign * (tree[node]["value"] - baseline))
    state.counters[PENDING_SHIFT] += sign * baseline
    if abs(state.counters[PENDING_SHIFT]) > 3 * PROBIT_SCALE:
        add_masked(state.residual, masks[BART_ROOT], tile_count, state.counters[PENDING_SHIFT])
        state.counters[PENDING_SHIFT] = 0


@jit_fastmath
def _resample_latent(latent: Array, residual: Array, shift: int, sign: float32, key: np.uint64) -> None:
    """Redraw `latent` (rows,), truncated to the side `sign` of zero, from the random sequence for `key`."""
    for row in range(len(latent)):
        fitted = int16(latent[row] - residual[row] - shift)
        margin = sign * float32(fitted) * float32(1 / PROBIT_SCALE)
        noise = normal.compute_fast_quantile(hash_to_uniform(key, row) * normal.compute_fast_cdf(margin))
        new_residual = int16(int32(np.rint(noise * sign * float32(-PROBIT_SCALE))))
        latent[row], residual[row] = fitted + new_residual, new_residual


@jit_inline
def _overrelax_latent(latent: Array, residual: Array, shift: int, positive: bool) -> None:
    """Reflect each of `latent` (rows,) about its mean, if it stays positive (negative unless `positive`)."""
    for row in range(len(latent)):
        noise = int16(residual[row] + shift)
        fitted = int16(latent[row] - noise)
        is_valid = (latent[row] > 0) & (fitted > noise) if positive else (latent[row] < 0) & (fitted < noise)
        noise = int16(-noise) if is_valid else noise
        latent[row], residual[row] = fitted + noise, noise


@jit_inline
def update_latent(state: BartState, rules: SplitRules) -> None:
    """Update `state.latent`: normal about the sum, on the outcome's side of zero (Albert and Chib, 1993).

    Every `_SWEEPS_PER_RESAMPLE`-th sweep redraws all values. The others overrelax: they reflect a value
    about its sum if that keeps its sign. This is far cheaper, and improves mixing where an outcome is rare.
    """
    boundary, shift = rules.negative_word_count * WORD_BITS, state.counters[PENDING_SHIFT]
    for start, stop, sign in ((0, boundary, -1), (boundary, len(state.latent), 1)):
        latent, residual = state.latent[start:stop], state.residual[start:stop]
        if state.counters[SWEEP_COUNT] % _SWEEPS_PER_RESAMPLE:
            _overrelax_latent(latent, residual, shift, sign > 0)
        else:
            _resample_latent(latent, residual, shift, float32(sign), draw_uint64(state.stream))
    state.counters[PENDING_SHIFT] = 0
    row_count = rules.negative_count + rules.positive_count
    state.counters[RESIDUAL_SUM] = sum_residuals(state, rules.row_mask, row_count)


@jit_fastmath
def _sum_log_likelihood(latent: Array, residual: Array, shift: int, sign: Array) -> float:
    total = 0.0
    for row in range(len(latent)):
        fitted = int16(latent[row] - residual[row] - shift)
        margin = float32(sign[row]) * float32(fitted) * float32(1 / PROBIT_SCALE)
        total += float(normal.compute_fast_log(normal.compute_fast_cdf(margin))) if sign[row] else 0.0
    return total


@jit_kernel
def compute_bart_log_likelihood(state: BartState, sign: Array) -> float:
    """Return the probit log likelihood of `state`.

    `sign` is int8 of shape (padded rows,): +1 for outcome 1, -1 for outcome 0 and 0 for padding.
    """
    return _sum_log_likelihood(state.latent, state.residual, state.counters[PENDING_SHIFT], sign)
