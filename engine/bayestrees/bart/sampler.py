"""The prior, the backfitting sweep and the Markov chain of a sum of trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from bayestrees.bart.leaves import compute_leaf_bounds, compute_leaf_posterior, overrelax_leaf
from bayestrees.bart.moves import BART_MOVES, update_tree_structure
from bayestrees.bart.residuals import (
    add_tree_to_residuals,
    compute_bart_log_likelihood,
    update_child_totals,
    update_latent,
)
from bayestrees.bart.state import (
    BART_NODE_DTYPE,
    BART_ROOT,
    HEAP_SIZE,
    MAX_BART_DEPTH,
    RESIDUAL_SUM,
    SWEEP_COUNT,
    BartState,
    KernelPrior,
    TreeWorkspace,
    count_mask_rows,
    is_leaf,
    list_subtree_nodes,
    update_node_masks,
)
from bayestrees.chains import PosteriorDraw, Schedule
from bayestrees.ensemble import PROBIT_SCALE
from bayestrees.jit.decorators import jit_inline, jit_kernel
from bayestrees.jit.random_streams import create_stream
from bayestrees.jit.simd import WORD_BITS, allocate_aligned
from bayestrees.rules import SplitRules, arrange_by_outcome, build_split_rules
from bayestrees.splits import LEAF
from bayestrees.types import Array

WARM_START_THRESHOLD = 100_000  # rows above which a chain starts from trees fitted to a subsample
_WARM_START_FRACTION, _MAX_WARM_START_ROWS, _WARM_START_SWEEPS = 0.3, 120_000, 400
_MOVES_PER_TREE = 4  # several moves amortize the cost of computing a tree's partial residuals


@jit_inline
def _compute_partial_residuals(
    state: BartState, rules: SplitRules, tree: Array, nodes: Array, precision: float
) -> None:
    """Exclude `tree` from the residuals, and set its nodes' masks, residual sums and leaf z-scores."""
    update_node_masks(tree, nodes, rules, state.tree_workspace.row_masks)
    add_tree_to_residuals(state, tree, nodes, +1)
    tree[BART_ROOT]["residual_sum"] = state.counters[RESIDUAL_SUM]
    for node in nodes:
        if is_leaf(tree, node):
            mean, sd = compute_leaf_posterior(tree[node], precision)
            tree[node]["z_score"] = (tree[node]["value"] - mean) / sd
        else:
            update_child_totals(state, tree, state.tree_workspace.row_masks, node)


@jit_kernel
def run_sweeps(state: BartState, rules: SplitRules, prior: KernelPrior, sweep_count: int) -> None:
    """Run `sweep_count` backfitting sweeps on `state`, in place. See `BartState` for its array shapes.

    A sweep updates the latent values, and then each tree given the others.
    """
    buffer = state.tree_workspace.node_buffer
    for _ in range(sweep_count):
        update_latent(state, rules)
        for tree_index in range(len(state.trees)):
            tree, precision = state.trees[tree_index], prior.leaf_precision[tree_index]
            node_count = list_subtree_nodes(tree, BART_ROOT, buffer)
            _compute_partial_residuals(state, rules, tree, buffer[:node_count], precision)
            for _ in range(_MOVES_PER_TREE):
                node_count = update_tree_structure(state, rules, prior, tree_index, node_count)
            for node in buffer[:node_count]:
                if is_leaf(tree, node):
                    low, high = compute_leaf_bounds(tree, buffer[:node_count], rules, prior, node)
                    overrelax_leaf(tree[node], precision, low, high, state.stream)
            add_tree_to_residuals(state, tree, buffer[:node_count], -1)
        state.counters[SWEEP_COUNT] += 1


@jit_kernel
def initialize_residuals(state: BartState, rules: SplitRules) -> None:
    """Recount the rows at each node, and subtract every tree from `state.residual`, which must be zero.

    The trees may have been fitted to other rows than those of `rules`.
    """
    masks, buffer = state.tree_workspace
    for index in range(len(state.trees)):
        tree = state.trees[index]
        nodes = buffer[: list_subtree_nodes(tree, BART_ROOT, buffer)]
        update_node_masks(tree, nodes, rules, masks)
        for node in nodes:
            tree[node]["row_count"] = count_mask_rows(masks[node])
        add_tree_to_residuals(state, tree, nodes, -1)


@jit_kernel
def write_preorder(trees: Array, rule: Array, value: Array) -> int:
    """Write the nodes of `trees` (trees, HEAP_SIZE) in preorder, and return their count.

    The outputs `rule` and `value` are int32 of shape (trees * HEAP_SIZE,).
    """
    node_count = 0
    for index in range(len(trees)):
        node = BART_ROOT
        while node:
            rule[node_count] = trees[index, node]["rule"]
            value[node_count] = trees[index, node]["value"] if rule[node_count] == LEAF else 0
            if rule[node_count] == LEAF:
                while node & 1:
                    node >>= 1
                node += node > 0
            else:
                node *= 2
            node_count += 1
    return node_count


def compute_split_odds(base: float = 0.95, power: float = 1.0) -> tuple[float, ...]:
    """Return the `split_odds` of Chipman et al. (2010): P(split at depth d) = `base` / (1 + d) ** `power`."""
    probability = np.r_[base / (1 + np.arange(MAX_BART_DEPTH)) ** power, 0]
    return tuple(probability[:-1] / (1 - probability[:-1]) * (1 - probability[1:]) ** 2)


@dataclass(frozen=True)
class TreeGroup:
    """Trees that share a prior. Their sum has standard deviation `scale` on the probit scale."""

    tree_count: int
    features: Sequence[int]  # indices of the features that the trees may split on
    scale: float = 1.3
    split_odds: Sequence[float] = compute_split_odds()  # by depth: the prior odds of two leaves against one


@dataclass(frozen=True)
class BartPrior:
    groups: Sequence[TreeGroup]
    direction: Sequence[int] | None = None  # by feature: +1 non-decreasing, -1 non-increasing, 0 neither


def choose_bart_defaults(row_count: int) -> tuple[int, Schedule]:
    """Return the default tree count and schedule for `row_count` training rows.

    More rows slow mixing, so chains get longer, until their cost shortens them again. Above
    `WARM_START_THRESHOLD` a chain stays near the mode that its warm start found, so more chains are run, and
    the variance between them keeps the intervals calibrated.
    """
    if row_count > WARM_START_THRESHOLD:
        return 150, Schedule(chains=16, burn_in=100, samples=192, thin=3)
    thin = round(min(max(row_count**0.5 / 6, 6), 20, 3500 / row_count**0.5))
    return 150, Schedule(chains=8, burn_in=150 + 10 * thin, samples=128 * thin, thin=thin)


class BartChain:
    move_names: tuple[str, ...] = BART_MOVES

    def __init__(
        self,
        codes: Array,
        outcome: Array,
        prior: BartPrior,
        rng: np.random.Generator,
        offset: Array | None = None,
        base_rules: SplitRules | None = None,
    ) -> None:
        """Create a chain whose trees start as single leaves, or from a warm start if there are many rows.

        Args:
            codes: uint8 of shape (features, rows).
            outcome: bool of shape (rows,).
            offset: Fixed-point probits of shape (rows,) to which the trees add. None uses an intercept.
            base_rules: For a warm-start chain, the main chain's rules, whose thresholds it reuses.
        """
        features = [feature for group in prior.groups for feature in group.features]
        self._outcome, self._rules = outcome, build_split_rules(codes, outcome, base_rules, features)
        self._prior = _build_kernel_prior(prior, self._rules)
        self._outcome_sign = arrange_by_outcome(np.where(outcome, np.int8(1), np.int8(-1)), outcome)
        rate = (np.count_nonzero(outcome) + 0.5) / (len(outcome) + 1)
        self._intercept = round(NormalDist().inv_cdf(rate) * PROBIT_SCALE) if offset is None else 0
        offset = np.full(len(outcome), self._intercept) if offset is None else offset
        self.move_counts = np.zeros((2, len(BART_MOVES)), np.int64)
        tree_count = len(self._prior.leaf_precision)
        self._state = _create_bart_state(tree_count, self._rules, rng, self.move_counts)
        if len(outcome) > WARM_START_THRESHOLD and not base_rules:
            sample_size = min(round(_WARM_START_FRACTION * len(outcome)), _MAX_WARM_START_ROWS)
            rows = np.sort(rng.choice(len(outcome), sample_size, replace=False))
            pilot = BartChain(codes.take(rows, axis=1), outcome[rows], prior, rng, offset[rows], self._rules)
            pilot.run_steps(_WARM_START_SWEEPS, burning_in=True)
            self._state.trees[:] = pilot._state.trees
        self.set_data(None, offset)

    def set_data(self, codes: Array | None, offset: Array | None) -> None:
        """Replace `codes` (features, rows) or `offset` (rows,), keeping the trees, thresholds and outcome.

        None leaves either unchanged. Death moves soon remove any leaf that becomes empty.
        """
        if codes is not None:
            self._rules = build_split_rules(codes, self._outcome, self._rules)
        if offset is not None:
            clipped = offset.clip(-8 * PROBIT_SCALE, 8 * PROBIT_SCALE).astype(np.int16)
            self._offset = arrange_by_outcome(clipped, self._outcome)
        state = self._state
        state.latent[:], state.residual[:], state.counters[:] = self._offset, 0, 0
        initialize_residuals(state, self._rules)

    def run_steps(self, steps: int, burning_in: bool) -> None:
        """Run `steps` sweeps. `burning_in` has no effect on this sampler."""
        run_sweeps(self._state, self._rules, self._prior, steps)

    def build_draw(self) -> PosteriorDraw:
        rule, value = np.empty((2, self._state.trees.size), np.int32)
        size = write_preorder(self._state.trees, rule, value)
        return PosteriorDraw.from_rules(self._rules, rule[:size], value[:size], self._intercept)

    def get_log_likelihood(self) -> float:
        return compute_bart_log_likelihood(self._state, self._outcome_sign)


def _create_bart_state(
    tree_count: int, rules: SplitRules, rng: np.random.Generator, move_counts: Array
) -> BartState:
    def create_workspace() -> TreeWorkspace:
        masks = allocate_aligned((HEAP_SIZE, len(rules.row_mask)), np.uint64)
        masks[BART_ROOT] = rules.row_mask
        return TreeWorkspace(masks, np.zeros(2 * HEAP_SIZE, np.int64))

    trees = np.zeros((tree_count, HEAP_SIZE), BART_NODE_DTYPE)
    trees["rule"] = LEAF
    latent, residual = allocate_aligned((2, len(rules.row_mask) * WORD_BITS), np.int16)
    return BartState(
        trees=trees,
        latent=latent,
        residual=residual,
        counters=np.zeros(3, np.int64),
        tree_workspace=create_workspace(),
        proposal=np.zeros(HEAP_SIZE, BART_NODE_DTYPE),
        proposal_workspace=create_workspace(),
        stream=create_stream(rng),
        move_counts=move_counts,
    )


def _build_kernel_prior(prior: BartPrior, rules: SplitRules) -> KernelPrior:
    has_rules = np.diff(rules.rule_starts) > 0
    features = np.arange(len(has_rules))
    allowed = [has_rules & np.isin(features, group.features) for group in prior.groups]
    cdf = np.cumsum(allowed, axis=1) / np.maximum(np.sum(allowed, axis=1, keepdims=True), 1)
    counts = [group.tree_count for group in prior.groups]
    direction = np.zeros_like(features) if prior.direction is None else np.array(prior.direction, np.int64)
    if direction.shape != features.shape:
        raise ValueError(f"prior.direction must have shape {features.shape}, got {direction.shape}")
    return KernelPrior(
        log_split_odds=np.repeat(np.log([group.split_odds for group in prior.groups]), counts, axis=0),
        feature_cdf=np.repeat(cdf, counts, axis=0),
        direction=direction,
        is_constrained=bool(direction.any()),
        leaf_precision=np.repeat([group.tree_count / group.scale**2 for group in prior.groups], counts),
    )
