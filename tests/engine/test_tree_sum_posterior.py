"""Compare the tree-sum sampler with posteriors computed without a Markov chain."""

import itertools

import numpy as np
import pytest
from scipy.stats import binom, norm

from bayestrees.bart.sampler import BartChain, BartPrior, TreeGroup, compute_split_odds
from bayestrees.chains import Schedule, run_chains
from bayestrees.ensemble import PROBIT_SCALE

CELLS = np.array(list(itertools.product(range(3), range(2))), np.uint8)
ROW_COUNTS = np.array([5, 3, 4, 6, 3, 4])
POSITIVES = np.array([2, 0, 1, 4, 3, 2])
TREE_COUNT, SCALE, BASE, POWER = 2, 1.2, 0.8, 0.7
ODDS = compute_split_odds(BASE, POWER)


def enumerate_trees(cells, depth=0):
    """Yield each tree on the mask `cells` with no empty leaf as (cell mask per leaf, prior probability)."""
    split_probability = BASE / (1 + depth) ** POWER
    yield [cells], 1 - split_probability
    for feature, cut_count in enumerate((2, 1)):
        for threshold in range(cut_count):
            left = cells & (CELLS[:, feature] <= threshold)
            if 0 < left.sum() < cells.sum():
                branches = enumerate_trees(left, depth + 1), enumerate_trees(cells & ~left, depth + 1)
                for (first, first_prior), (second, second_prior) in itertools.product(*branches):
                    yield first + second, split_probability / (2 * cut_count) * first_prior * second_prior


def draw_importance_sample(direction, size=1_500_000):
    """Rejection-sample the prior, and return cell probabilities, mean leaf counts and likelihood weights."""
    rng = np.random.default_rng(0)
    shapes, priors = zip(*enumerate_trees(np.ones(len(CELLS), bool)), strict=True)
    leaf_of_cell = np.array([np.argmax(shape, axis=0) for shape in shapes])
    leaves = leaf_of_cell[rng.choice(len(shapes), size, p=np.array(priors) / sum(priors))]
    values = np.take_along_axis(rng.normal(0, SCALE / TREE_COUNT**0.5, leaves.shape), leaves, axis=1)
    grid = values.reshape(-1, 3, 2)
    allowed = np.all(
        [(np.diff(grid, axis=1 + f) * d >= 0).all(axis=(1, 2)) for f, d in enumerate(direction)], 0
    )
    usable = np.flatnonzero(allowed)[: allowed.sum() // TREE_COUNT * TREE_COUNT].reshape(TREE_COUNT, -1)
    probability = norm.cdf(values[usable].sum(axis=0))
    weight = (probability**POSITIVES * (1 - probability) ** (ROW_COUNTS - POSITIVES)).prod(axis=1)
    return probability, (leaves.max(axis=1)[usable] + 1).mean(axis=0), weight / weight.sum()


@pytest.mark.parametrize(
    "direction", [(0, 0), (1, 0), (1, -1)], ids=["free", "one monotone", "both monotone"]
)
def test_the_chains_match_importance_sampling(direction):
    codes = np.repeat(CELLS, ROW_COUNTS, axis=0).T
    outcome = np.concatenate(
        [np.arange(rows) < positives for rows, positives in zip(ROW_COUNTS, POSITIVES, strict=True)]
    )
    prior = BartPrior([TreeGroup(TREE_COUNT, [0, 1], SCALE, ODDS)], direction)
    offset = np.zeros(len(outcome))
    fit = run_chains(
        lambda _, rng: BartChain(codes, outcome, prior, rng, offset), Schedule(2, 200, 100_000, 10), seed=1
    )
    draws = fit.ensemble.predict_draws(CELLS.T[:, None]).T

    probability, leaves, weight = draw_importance_sample(direction)
    mean = weight @ probability
    assert draws.mean(axis=0) == pytest.approx(mean, abs=0.006)
    assert draws.std(axis=0) == pytest.approx(np.sqrt(weight @ (probability - mean) ** 2), abs=0.005)
    assert np.sum(fit.ensemble.feature == -1) / (TREE_COUNT * len(draws)) == pytest.approx(
        weight @ leaves, abs=0.025
    )


@pytest.mark.parametrize("direction", [0, 1], ids=["free", "at its bound"])
def test_overrelaxation_keeps_a_narrow_posterior_of_rare_outcomes(direction):
    """Integrate the posterior of one tree on two cells over a grid. The data oppose `direction`."""
    rows, positives, scale = np.array([3000, 1000]), np.array([90, 20]), 1.5
    codes = np.repeat(np.uint8([0, 1]), rows)[None]
    outcome = np.concatenate([np.arange(n) < k for n, k in zip(rows, positives, strict=True)])
    prior, offset = BartPrior([TreeGroup(1, [0], scale, ODDS)], [direction]), np.zeros(len(outcome))
    fit = run_chains(
        lambda _, rng: BartChain(codes, outcome, prior, rng, offset), Schedule(2, 500, 75_000, 15), seed=1
    )
    draws = fit.ensemble.compute_sums(np.uint8([[[0, 1]]])) / PROBIT_SCALE

    grid = np.arange(-2.6, -1.4, 0.002)
    prior_mass = norm.pdf(grid, 0, scale) * 0.002
    first, second = (binom.pmf(k, n, norm.cdf(grid)) for k, n in zip(positives, rows, strict=True))
    allowed = np.heaviside(grid - grid[:, None], 0.5) if direction else 1
    split = BASE * (1 - BASE / 2**POWER) ** 2 * allowed * np.outer(prior_mass * first, prior_mass * second)
    joint = split + (1 - BASE) * np.diag(prior_mass * first * second)
    for cell_draws, marginal in zip(draws.T, (joint.sum(axis=1), joint.sum(axis=0)), strict=True):
        mean = np.average(grid, weights=marginal)
        sd = np.sqrt(np.average((grid - mean) ** 2, weights=marginal))
        assert cell_draws.mean() == pytest.approx(mean, abs=0.05 * sd)
        assert cell_draws.std() == pytest.approx(sd, rel=0.04)
    assert np.mean(fit.ensemble.count_splits(1) / len(draws)) == pytest.approx(
        split.sum() / joint.sum(), rel=0.25
    )
