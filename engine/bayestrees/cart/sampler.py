"""The settings and the Markov chain of the single-tree sampler."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from bayestrees.cart.moves import CART_BIRTH, CART_DEATH, CART_MOVES, ProposalContext, VariateBatch, run_moves
from bayestrees.cart.tree import PREORDER_LIST, create_cart_tree
from bayestrees.chains import PosteriorDraw, Schedule
from bayestrees.ensemble import Ensemble, to_probit
from bayestrees.jit.random_streams import create_stream
from bayestrees.parallel import CACHE_BLOCK_ROWS, map_blocks
from bayestrees.rules import MAX_THRESHOLDS, SplitRules, build_split_rules
from bayestrees.splits import LEAF
from bayestrees.types import Array

_PILOT_MOVE_COUNT, _PILOT_BLOCK_ROWS = 8000, 200 * CACHE_BLOCK_ROWS


@dataclass(frozen=True)
class CartSettings:
    """Sampler settings. Sweeping has no reverse move, so its draws are not from the exact posterior."""

    move_weights: tuple[float, float, float, float] = (0.1, 0.1, 0.24, 0.56)  # ordered as CART_MOVES
    sweeping: Literal["never", "burn-in", "always"] = "burn-in"
    min_leaf_rows: int = 10  # the paper's pmin
    shift_sd: float = 1.0  # the paper's s
    size_penalty: float = 0.0  # decrease in log prior per leaf; a negative value favors large trees
    leaf_prior: float = 1.0  # both shape parameters of a leaf probability's Beta prior; 1 is uniform
    max_leaves: int = 256
    as_published: bool = False
    ignore_outcome: bool = False  # disables the likelihood, to sample from the prior


CART_STRATEGIES = {
    "default": (CartSettings(size_penalty=-2.5, leaf_prior=0.5), Schedule(160, 30_000, 12_000, 1_500)),
    "published": (
        CartSettings((0.2, 0.2, 0.1, 0.5), "always", as_published=True),
        Schedule(1, 20_000, 5_000, 5),
    ),
    # Chipman, George and McCulloch (1998): many short chains, which end before a tree grows too large.
    "restarting": (CartSettings((0.2, 0.2, 0.1, 0.5), "never"), Schedule(50, 2_000, 2_000, 100)),
}


class CartChain:
    move_names: tuple[str, ...] = CART_MOVES

    def __init__(self, rules: SplitRules, settings: CartSettings, rng: np.random.Generator) -> None:
        """Create a chain over the training data in `rules`, starting from a one-leaf tree."""
        self._rules, self._settings, self._rng = rules, settings, rng
        row_count = rules.negative_count + rules.positive_count
        log_gamma = _build_log_gamma_table(row_count, settings.leaf_prior, settings.ignore_outcome)
        self._tree = create_cart_tree(rules, settings.max_leaves, log_gamma)
        self.move_counts = np.zeros((2, len(CART_MOVES)), np.int64)
        self._context = ProposalContext(
            move_cdf=(np.cumsum(settings.move_weights) / sum(settings.move_weights)).astype(np.float32),
            log_birth_odds=compute_log_birth_odds(settings),
            log_table=np.log(np.arange(max(settings.max_leaves, MAX_THRESHOLDS) + 1).clip(1)),
            features=np.flatnonzero(np.diff(rules.rule_starts)),
            min_leaf_rows=max(settings.min_leaf_rows, 1),
            shift_sd=float(settings.shift_sd),
            as_published=settings.as_published,
            stream=create_stream(rng),
            move_counts=self.move_counts,
        )
        self._variates = VariateBatch.allocate_batch()
        self.run_steps(0, burning_in=True)

    def run_steps(self, steps: int, burning_in: bool) -> None:
        """Run `steps` moves. `burning_in` enables sweeping if `settings.sweeping` is "burn-in"."""
        mode = self._settings.sweeping
        sweeping = mode == "always" or (mode == "burn-in" and burning_in)
        self._log_likelihood = run_moves(
            self._tree, self._rules, self._context, self._variates, steps, sweeping
        )

    def build_draw(self) -> PosteriorDraw:
        """Return the current tree, with each leaf's probability drawn from its Beta posterior."""
        tree = self._tree
        nodes = tree.nodes.take(tree.node_lists[PREORDER_LIST, : tree.list_lengths[PREORDER_LIST]])
        rule, value = nodes["rule"], np.zeros(len(nodes), np.int16)
        is_leaf, prior = rule == LEAF, self._settings.leaf_prior
        alpha, beta = nodes["positives"][is_leaf] + prior, nodes["negatives"][is_leaf] + prior
        value[is_leaf] = to_probit(self._rng.beta(alpha, beta))
        return PosteriorDraw.from_rules(self._rules, rule, value)

    def get_log_likelihood(self) -> float:
        return self._log_likelihood


def build_clustered_rules(codes: Array, outcome: Array, features: Sequence[int] | None = None) -> SplitRules:
    """Return `build_split_rules` of uint8 `codes` (features, rows) and bool `outcome` (rows,), reordered.

    Rows are sorted by their leaves in two pilot trees, so that a node's rows occupy few tiles. The order
    changes no draw. `features` restricts the rules to those feature indices.
    """
    rules, settings = build_split_rules(codes, outcome, features=features), CartSettings(size_penalty=-2)

    def assign_leaves(seed: int) -> Array:
        chain = CartChain(rules, settings, np.random.default_rng(seed))
        chain.run_steps(_PILOT_MOVE_COUNT, burning_in=True)
        tree = chain.build_draw()
        indexed = Ensemble(*tree._replace(value=np.arange(len(tree.value), dtype=np.int16)))
        sums = map_blocks(
            lambda rows: indexed.compute_sums(codes[:, None, rows]),
            len(outcome),
            block_size=_PILOT_BLOCK_ROWS,
        )
        return np.asarray(sums[0], np.int16)

    order = np.lexsort([assign_leaves(0), assign_leaves(1)])
    return build_split_rules(codes.take(order, axis=1), outcome[order], rules)


@lru_cache(1)
def _build_log_gamma_table(row_count: int, shape: float, ignore_outcome: bool) -> Array:
    """Return log(Γ(a + n) / Γ(a)) for a = `shape` and 2 * `shape`, with shape (2, `row_count` + 1)."""
    log_rising = np.log(np.arange(row_count) + np.array([[shape], [2 * shape]])).cumsum(axis=1)
    return np.zeros((2, row_count + 1)) if ignore_outcome else np.pad(log_rising, [(0, 0), (1, 0)])


def compute_log_birth_odds(settings: CartSettings) -> Array:
    """Return log(prior(k + 1) / prior(k) * P(death) / P(birth) * k) by leaf count k, for `settings`."""
    k = np.arange(settings.max_leaves + 1).clip(1)
    catalan_ratio = 2 * (2 * k - 1) / (k + 1)  # Catalan(k) / Catalan(k - 1)
    odds = settings.move_weights[CART_DEATH] / settings.move_weights[CART_BIRTH] * k / catalan_ratio
    return np.asarray(np.log(odds) - settings.size_penalty)
