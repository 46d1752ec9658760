"""Run several Markov chains of either sampler, and pool their draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayestrees.ensemble import Ensemble
from bayestrees.parallel import run_parallel
from bayestrees.rules import SplitRules
from bayestrees.splits import LEAF
from bayestrees.types import Array, Progress

TRACE_POINT_COUNT = 50


class PosteriorDraw(NamedTuple):
    """The arrays of an `Ensemble`, for one draw."""

    feature: Array
    threshold: Array
    value: Array
    intercept: Array

    @classmethod
    def from_rules(cls, rules: SplitRules, rule: Array, value: Array, intercept: int = 0) -> PosteriorDraw:
        """Build a draw from each node's index `rule` into `rules` and its `value`, both (nodes,) in preorder.

        A leaf's index is `LEAF` (-1), which selects the entry appended to each lookup array.
        """
        feature = np.append(rules.feature, LEAF)[rule].astype(np.int16)
        threshold = np.append(rules.threshold, np.uint8(0))[rule]
        return cls(feature, threshold, value.astype(np.int16), np.array([intercept], np.int32))


# Draws, log-likelihood trace, move names and move counts.
_ChainResult = tuple[list[PosteriorDraw], list[float], tuple[str, ...], Array]


class Chain(Protocol):
    move_names: tuple[str, ...]
    move_counts: Array  # int64 (2, moves): proposed and accepted

    def run_steps(self, steps: int, burning_in: bool) -> None: ...
    def build_draw(self) -> PosteriorDraw: ...
    def get_log_likelihood(self) -> float: ...


ChainFactory = Callable[[int, np.random.Generator], Chain]  # takes the chain's index and its rng


@dataclass(frozen=True)
class Schedule:
    """`burn_in` and `samples` count steps per chain. Every `thin`-th of the samples is kept as a draw."""

    chains: int
    burn_in: int
    samples: int
    thin: int

    def __post_init__(self) -> None:
        if self.chains < 1 or self.burn_in < 0 or not 1 <= self.thin <= self.samples:
            raise ValueError("a schedule needs chains >= 1, burn_in >= 0 and 1 <= thin <= samples")

    def apply_overrides(
        self, chains: int | None, burn_in: int | None, samples: int | None, thin: int | None
    ) -> Schedule:
        """Return a copy with those of `chains`, `burn_in`, `samples` and `thin` that are not None.

        If `thin` is None, it is chosen to keep `draw_count` approximately unchanged.
        """
        chains = self.chains if chains is None else chains
        samples = self.samples if samples is None else samples
        if thin is None:
            thin = max(min(chains * samples // self.draw_count, samples), 1)
        return Schedule(chains, self.burn_in if burn_in is None else burn_in, samples, thin)

    @property
    def draw_count(self) -> int:
        return self.chains * (self.samples // self.thin)


@dataclass(frozen=True, eq=False)
class PooledChains:
    ensemble: Ensemble  # with its draws ordered by chain
    log_likelihood: Array  # (chains, points), evenly spaced over burn-in and samples
    acceptance: dict[str, float]  # acceptance rate by move name, after burn-in


def run_chains(
    create_chain: ChainFactory,
    schedule: Schedule,
    seed: int,
    progress: Progress | None = None,
    thread_count: int | None = None,
) -> PooledChains:
    """Run the chains that `create_chain` returns according to `schedule`, and pool their draws.

    `thread_count` defaults to one per CPU. Each chain has its own generator, so the result depends on `seed`
    and not on `thread_count`.
    """
    rngs = np.random.default_rng(seed).spawn(schedule.chains)
    step_count = schedule.burn_in + schedule.samples
    draw_steps = set(range(schedule.burn_in + schedule.thin, step_count + 1, schedule.thin))
    trace_steps = set(np.linspace(0, step_count, TRACE_POINT_COUNT + 1)[1:].astype(int).tolist())

    def run_chain(index: int, report_progress: Progress) -> _ChainResult:
        chain, step = create_chain(index, rngs[index]), 0
        draws, trace = [], []
        for stop in sorted(draw_steps | trace_steps | {schedule.burn_in}):
            chain.run_steps(stop - step, burning_in=stop <= schedule.burn_in)
            step = stop
            if stop == schedule.burn_in:
                chain.move_counts[:] = 0
            if stop in draw_steps:
                draws.append(chain.build_draw())
            if stop in trace_steps:
                trace.append(chain.get_log_likelihood())
            report_progress(step / step_count)
        return draws, trace, chain.move_names, chain.move_counts

    results = run_parallel(run_chain, schedule.chains, progress, thread_count)
    draws, traces, move_names, move_counts = zip(*results, strict=True)
    arrays = zip(*(draw for chain in draws for draw in chain), strict=True)
    proposed, accepted = np.sum(move_counts, axis=0)
    acceptance = dict(zip(move_names[0], (accepted / np.maximum(proposed, 1)).tolist(), strict=True))
    return PooledChains(Ensemble(*map(np.concatenate, arrays)), np.array(traces), acceptance)
