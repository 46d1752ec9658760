"""Running the MCMC samplers on patients with missing values.

Missingness is informative in some cohorts, so trees may split on its indicators during fitting, and only the
recorded branch is kept. A BART chain runs in segments that cycle through the imputations and through the
draws of any base ensemble, which the new trees never update (a cut posterior). So every chain samples the
same distribution.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayestrees.bart.sampler import WARM_START_THRESHOLD, BartChain, BartPrior, TreeGroup
from bayestrees.cart.sampler import CartChain, CartSettings, build_clustered_rules
from bayestrees.chains import Chain, PooledChains, PosteriorDraw, Schedule, run_chains
from bayestrees.diagnostics import MIN_DRAWS_PER_CHAIN, convergence
from bayestrees.ensemble import Ensemble
from bayestrees.parallel import CACHE_BLOCK_ROWS, run_parallel, scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.inputs import UNCONSTRAINED
from traumasurv.model.card import MetricValues
from traumasurv.model.training.data import IMPUTATION_CANDIDATES, TrainingData

MEDIAN_R_HAT_KEY, MEDIAN_ESS_KEY = "median R-hat of predictions", "median effective draws"
SAMPLING_ERROR_KEY = "Monte Carlo error, 90th percentile"

_MAX_IMPUTATIONS, _MAX_IMPUTATION_BYTES = 32, 400 * 2**20
_MIN_SEGMENT_SWEEPS, _SEGMENT_BURN_IN = 20, 10  # minimum sweeps per segment, and before its first draw
_MONITORED_PATIENT_COUNT = 500

ChainSegment = tuple[Array, Array | None]  # feature codes of one imputation, and the base ensemble's sums


@dataclass(frozen=True, eq=False)
class SamplingResult:
    ensemble: Ensemble  # indexes `TrainingData.features`
    convergence: MetricValues
    log_likelihood: list[list[float]]


def assign_draw_segments(schedule: Schedule, patient_count: int) -> Array:
    """Return the segment index of each draw of `schedule`, with shape (chains, draws per chain).

    If `patient_count` exceeds `WARM_START_THRESHOLD`, switching is too slow, so each chain has one segment.
    """
    per_chain = schedule.draw_count // schedule.chains
    length = (
        per_chain if patient_count > WARM_START_THRESHOLD else math.ceil(_MIN_SEGMENT_SWEEPS / schedule.thin)
    )
    ordinals = np.arange(per_chain) // length
    return np.asarray(ordinals * schedule.chains + np.arange(schedule.chains)[:, None])


def fit_tree_sum(
    training: TrainingData,
    groups: Sequence[TreeGroup],
    schedule: Schedule,
    progress: Progress | None,
    base: Ensemble | None = None,
) -> SamplingResult:
    """Sample a sum of the trees in `groups`, in that order, on `training`.

    If `base` is given, the trees add to it draw by draw, and the result includes it.
    """
    directions = [feature.direction for feature in training.features.values()]
    prior = BartPrior(groups, directions + [UNCONSTRAINED] * len(training.missing_indicators))

    def run_sampler(plan: Schedule, imputations: Array, callback: Progress | None) -> PooledChains:
        frozen = base.thin_draws(plan.draw_count) if base else None
        segments = assign_draw_segments(plan, len(training.patients))
        count = imputations.shape[1]

        def create_chain(chain: int, rng: np.random.Generator) -> Chain:
            def iter_segments() -> Iterator[ChainSegment]:
                for segment in np.unique(segments[chain]):
                    codes = imputations[:, (chain + segment // plan.chains) % count]
                    draws = chain * segments.shape[1] + np.flatnonzero(segments[chain] == segment)
                    yield codes, _compute_mean_tree_sum(frozen.select_draws(draws), codes) if frozen else None

            is_last_draw = np.diff(segments[chain], append=segments[chain, -1]) > 0
            switch_flags = is_last_draw & (frozen is not None or count > 1)
            return _SegmentedChain(iter_segments(), map(bool, switch_flags), training.survived, prior, rng)

        pooled = run_chains(create_chain, plan, training.seed, callback)
        return replace(pooled, ensemble=frozen + pooled.ensemble) if frozen else pooled

    segment_count = int(assign_draw_segments(schedule, len(training.patients)).max()) + 1
    imputation_count = min(segment_count, _compute_imputation_limit(training, 1))
    return _fit_with_imputations(training, run_sampler, imputation_count, schedule, progress)


def fit_single_tree(
    training: TrainingData,
    feature_indices: Sequence[int],
    settings: CartSettings,
    schedule: Schedule,
    progress: Progress | None,
) -> SamplingResult:
    """Sample single trees that split on `feature_indices`. Each chain uses one imputation of `training`."""
    indices = [*feature_indices, *training.indicator_indices]

    def run_sampler(plan: Schedule, imputations: Array, callback: Progress | None) -> PooledChains:
        rules = run_parallel(
            lambda index, _: build_clustered_rules(imputations[:, index], training.survived, indices),
            imputations.shape[1],
        )

        def create_chain(index: int, rng: np.random.Generator) -> Chain:
            return CartChain(rules[index % len(rules)], settings, rng)

        return run_chains(create_chain, plan, training.seed, callback)

    imputation_count = min(schedule.chains, _compute_imputation_limit(training, 3))
    return _fit_with_imputations(training, run_sampler, imputation_count, schedule, progress)


class _SegmentedChain(BartChain):
    """A BART chain that moves to the next of `segments` after each draw whose switch flag is True."""

    def __init__(
        self,
        segments: Iterator[ChainSegment],
        switch_flags: Iterator[bool],
        outcome: Array,
        prior: BartPrior,
        rng: np.random.Generator,
    ) -> None:
        codes, offset = next(segments)
        super().__init__(codes, outcome, prior, rng, offset)
        self._segments, self._switch_flags, self._is_switch_pending = segments, switch_flags, False

    def run_steps(self, steps: int, burning_in: bool) -> None:
        if self._is_switch_pending:
            self.set_data(*next(self._segments))
            self._is_switch_pending, steps = False, max(steps, _SEGMENT_BURN_IN)
        super().run_steps(steps, burning_in)

    def build_draw(self) -> PosteriorDraw:
        self._is_switch_pending = next(self._switch_flags)
        return super().build_draw()


def _compute_imputation_limit(training: TrainingData, bytes_per_code: int) -> int:
    """Return how many imputations fit in `_MAX_IMPUTATION_BYTES`, clipped to [2, `_MAX_IMPUTATIONS`]."""
    byte_count = bytes_per_code * training.indicator_indices.stop * len(training.patients)
    return min(max(_MAX_IMPUTATION_BYTES // byte_count, 2), _MAX_IMPUTATIONS)


def _fit_with_imputations(
    training: TrainingData,
    run_sampler: Callable[[Schedule, Array, Progress | None], PooledChains],
    imputation_count: int,
    schedule: Schedule,
    progress: Progress | None,
) -> SamplingResult:
    """Call `run_sampler` on imputations, which a short pilot fit weights if any input is missing."""
    pilot, pilot_end = None, 0.0
    if np.isnan(training.patients.get_rows(training.inputs)).any():
        thin = max(schedule.burn_in // (4 * IMPUTATION_CANDIDATES), 1)
        pilot_schedule = Schedule(2, schedule.burn_in // 2, thin * IMPUTATION_CANDIDATES // 2, thin)
        pilot_end = min(1 / schedule.chains, 0.3)
        imputations = training.sample_imputations(pilot_schedule.chains, None)
        pilot = run_sampler(pilot_schedule, imputations, scale_progress(progress, 0, pilot_end / 2)).ensemble
    imputations = training.sample_imputations(
        imputation_count if pilot else 1, pilot, scale_progress(progress, pilot_end / 2, pilot_end)
    )
    pooled = run_sampler(schedule, imputations, scale_progress(progress, pilot_end, 1))
    pooled = replace(pooled, ensemble=pooled.ensemble.drop_features(np.array(training.indicator_indices)))
    monitored = imputations[:, :1, :: max(imputations.shape[2] // _MONITORED_PATIENT_COUNT, 1)]
    traces = pooled.log_likelihood[:32].round(1).tolist()
    return SamplingResult(pooled.ensemble, _summarize_convergence(pooled, monitored), traces)


def _compute_mean_tree_sum(ensemble: Ensemble, codes: Array) -> Array:
    starts = range(0, codes.shape[1], 8 * CACHE_BLOCK_ROWS)
    blocks = (codes[:, None, start : start + starts.step] for start in starts)
    return np.concatenate([ensemble.compute_sums(block).mean(axis=0) for block in blocks])


def _summarize_convergence(pooled: PooledChains, codes: Array) -> MetricValues:
    metrics = {f"acceptance of {move}": rate for move, rate in pooled.acceptance.items()}
    metrics["draws"] = pooled.ensemble.draw_count
    draws = pooled.ensemble.predict_draws(codes).reshape(codes.shape[2], len(pooled.log_likelihood), -1)
    if draws.shape[2] >= MIN_DRAWS_PER_CHAIN:
        r_hat, ess = convergence(draws)
        metrics |= {
            MEDIAN_R_HAT_KEY: np.median(r_hat),
            "highest R-hat of predictions": r_hat.max(),
            MEDIAN_ESS_KEY: np.median(ess),
            "fewest effective draws": ess.min(),
            SAMPLING_ERROR_KEY: np.quantile(draws.std(axis=(1, 2)) / np.sqrt(ess), 0.9),
        }
    return {name: round(float(value), 3) for name, value in metrics.items()}
