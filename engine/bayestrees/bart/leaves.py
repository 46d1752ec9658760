"""Updates of leaf values, whose conditional posterior is normal, within their monotonicity bounds."""

import math

from bayestrees.bart.state import KernelPrior, is_leaf
from bayestrees.ensemble import PROBIT_SCALE
from bayestrees.jit.decorators import jit_inline
from bayestrees.jit.random_streams import accept_proposal, draw_truncated_normal
from bayestrees.rules import SplitRules
from bayestrees.types import Array

MAX_LEAF_VALUE = 4 * PROBIT_SCALE


@jit_inline
def compute_leaf_posterior(leaf: Array, precision: float) -> tuple[float, float]:
    """Return the fixed-point mean and standard deviation of the value of `leaf`, a `BART_NODE_DTYPE` record.

    They are conditional on the other trees and the latent values. `precision` is that of the leaf's prior.
    """
    variance = 1 / (leaf["row_count"] + precision)
    return leaf["residual_sum"] * variance, PROBIT_SCALE * math.sqrt(variance)


@jit_inline
def overrelax_leaf(leaf: Array, precision: float, low: int, high: int, stream: Array) -> None:
    """Reflect the value of `leaf` about its posterior mean (Adler, 1981), staying within [`low`, `high`].

    Trees overlap, so their values are strongly correlated. Independent draws then make a slow random walk,
    whereas reflected ones keep their direction from sweep to sweep.
    """
    mean, sd = compute_leaf_posterior(leaf, precision)
    value, pivot = leaf["value"], math.floor(2 * mean + 0.5)
    reflected = pivot - value
    if low <= reflected <= high:  # only rounding of the pivot can lower the reflected value's density
        if accept_proposal(stream, (reflected - value) * (mean - pivot / 2) / sd**2):
            leaf["value"] = reflected
        return
    # A Gibbs draw among the values whose reflection is out of bounds on the same side.
    low, high = (low, min(high, pivot - high - 1)) if reflected > high else (max(low, pivot - low + 1), high)
    noise = draw_truncated_normal(stream, (low - 0.5 - mean) / sd, (high + 0.5 - mean) / sd)
    leaf["value"] = min(max(math.floor(mean + sd * noise + 0.5), low), high)


@jit_inline
def _find_common_ancestor(first: int, second: int) -> tuple[int, int]:
    """Return the lowest common ancestor of two leaves, and the side that `first` is on (0 left, 1 right)."""
    side = 0
    while first != second:
        if first > second:
            first, side = first >> 1, first & 1
        else:
            second >>= 1
    return first, side


@jit_inline
def _are_leaves_adjacent(tree: Array, rules: SplitRules, first: int, second: int, ancestor: int) -> bool:
    """Return whether changing only the feature of `ancestor` can move a row from `first` to `second`."""
    split_feature = rules.feature[tree[ancestor]["rule"]]
    while first >> 1 != ancestor:
        rule, other = tree[first >> 1]["rule"], second
        while other >> 1 != ancestor:
            other_rule = tree[other >> 1]["rule"]
            if rules.feature[rule] == rules.feature[other_rule] != split_feature and (first ^ other) & 1:
                upper_bound, lower_bound = (other_rule, rule) if first & 1 else (rule, other_rule)
                if upper_bound <= lower_bound:
                    return False
            other >>= 1
        first >>= 1
    return True


@jit_inline
def compute_leaf_bounds(
    tree: Array, nodes: Array, rules: SplitRules, prior: KernelPrior, leaf: int
) -> tuple[int, int]:
    """Return the inclusive range of values of node `leaf` that keeps `tree` monotone, given its other leaves.

    `nodes` must list the whole tree.
    """
    low, high = -MAX_LEAF_VALUE, MAX_LEAF_VALUE
    if not prior.is_constrained:
        return low, high
    for other in nodes:
        if other == leaf or not is_leaf(tree, other):
            continue
        ancestor, side = _find_common_ancestor(leaf, other)
        sign = prior.direction[rules.feature[tree[ancestor]["rule"]]]
        if sign and _are_leaves_adjacent(tree, rules, leaf, other, ancestor):
            if (sign > 0) == (side == 1):
                low = max(low, tree[other]["value"])
            else:
                high = min(high, tree[other]["value"])
    return low, high
