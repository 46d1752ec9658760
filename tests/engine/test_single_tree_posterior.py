"""Compare the single-tree sampler with the exact distribution over all trees of a small problem."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import betaln

from bayestrees.cart import sampler
from bayestrees.cart.sampler import CartChain, CartSettings
from bayestrees.classifier import SingleTreeClassifier
from bayestrees.rules import build_split_rules

LEVELS = (4, 2)
MIN_LEAF_ROWS = 5
GRID = np.array([(a, b) for a in range(LEVELS[0]) for b in range(LEVELS[1])], np.uint8)
CODES = np.repeat(GRID, [6, 3, 5, 6, 3, 7, 6, 5], axis=0).T
OUTCOME = np.random.default_rng(3).random(CODES.shape[1]) < 0.2 + 0.2 * CODES[0] * CODES[1]
SETTINGS = CartSettings(min_leaf_rows=MIN_LEAF_ROWS, size_penalty=0.3)
TOLERANCE = 0.035  # total variation distance; sampling noise alone gives about 0.02


def compute_log_marginal(outcomes, shape):
    ones = outcomes.sum()
    return betaln(ones + shape, len(outcomes) - ones + shape) - betaln(shape, shape)


def enumerate_trees(rows, use_likelihood):
    """Yield each tree on the mask `rows` as (preorder nodes, weight without the size-dependent terms)."""
    row_count = int(rows.sum())
    if row_count < MIN_LEAF_ROWS:
        return
    yield (
        ((-1, 0),),
        math.exp(compute_log_marginal(OUTCOME[rows], SETTINGS.leaf_prior)) if use_likelihood else 1,
    )
    for feature, levels in enumerate(LEVELS):
        for threshold in range(levels - 1):
            left = rows & (CODES[feature] <= threshold)
            if 0 < left.sum() < row_count:
                for left_tree, left_weight in enumerate_trees(left, use_likelihood):
                    for right_tree, right_weight in enumerate_trees(rows & ~left, use_likelihood):
                        rule_prior = 1 / (len(LEVELS) * (levels - 1))
                        yield (
                            ((feature, threshold), *left_tree, *right_tree),
                            rule_prior * left_weight * right_weight,
                        )


def compute_exact_distribution(use_likelihood):
    weights = {}
    for tree, weight in enumerate_trees(np.ones(len(OUTCOME), bool), use_likelihood):
        split_count = len(tree) // 2
        catalan = math.comb(2 * split_count, split_count) // (split_count + 1)
        weights[tree] = weight / catalan * math.exp(-SETTINGS.size_penalty * split_count)
    return {tree: weight / sum(weights.values()) for tree, weight in weights.items()}


def compute_total_variation(use_likelihood, draw_count=20_000):
    chain = CartChain(
        build_split_rules(CODES, OUTCOME),
        replace(SETTINGS, ignore_outcome=not use_likelihood),
        np.random.default_rng(0),
    )
    chain.run_steps(1000, burning_in=True)
    counts = Counter()
    for _ in range(draw_count):
        chain.run_steps(300, burning_in=False)
        draw = chain.build_draw()
        counts[tuple(zip(draw.feature.tolist(), draw.threshold.tolist(), strict=True))] += 1
    exact = compute_exact_distribution(use_likelihood)
    assert set(counts) <= set(exact)
    return sum(abs(counts[tree] / draw_count - p) for tree, p in exact.items()) / 2


@pytest.mark.parametrize("use_likelihood", [True, False], ids=["posterior", "prior"])
def test_visit_frequencies_match_the_exact_distribution(use_likelihood):
    assert compute_total_variation(use_likelihood) < TOLERANCE


@pytest.mark.parametrize(
    "log_factor",
    [lambda k: np.log(k), lambda k: np.log((k + 1) / (4 * k - 2)), lambda k: -SETTINGS.size_penalty],
    ids=["choice of leaf", "Catalan ratio", "size penalty"],
)
def test_dropping_an_acceptance_ratio_factor_is_detected(monkeypatch, log_factor):
    log_odds = sampler.compute_log_birth_odds(SETTINGS)
    monkeypatch.setattr(
        sampler, "compute_log_birth_odds", lambda _: log_odds - log_factor(np.arange(len(log_odds)).clip(1))
    )
    assert compute_total_variation(True, draw_count=10_000) > 2 * TOLERANCE


@pytest.mark.parametrize("strategy", sampler.CART_STRATEGIES)
def test_every_strategy_fits_a_step_function_and_respects_min_leaf_size(strategy):
    rng = np.random.default_rng(0)
    features = rng.integers(0, 10, (2000, 3))
    truth = np.where(features[:, 1] > 6, 0.8, 0.1)
    model = SingleTreeClassifier(strategy=strategy, chains=2, burn_in=5000, samples=1000, min_samples_leaf=50)
    draws = model.fit(features, rng.random(2000) < truth).predict_draws(features)
    assert abs(draws.mean(axis=1) - truth).mean() < 0.03
    assert min(np.unique(draw, return_counts=True)[1].min() for draw in draws.T) >= 50


@pytest.mark.parametrize("strategy", sampler.CART_STRATEGIES)
def test_incremental_log_likelihood_matches_recomputation(strategy):
    rng = np.random.default_rng(1)
    codes = rng.integers(0, [[3], [12], [90]], (3, 1500)).astype(np.uint8)
    outcome = rng.random(1500) < 0.1 + codes[1] * codes[2] / 1400

    def sum_leaves(nodes, rows):
        feature, threshold = next(nodes)
        if feature < 0:
            return compute_log_marginal(outcome[rows], settings.leaf_prior)
        left = codes[feature] <= threshold
        return sum_leaves(nodes, rows & left) + sum_leaves(nodes, rows & ~left)

    settings = replace(sampler.CART_STRATEGIES[strategy][0], size_penalty=-2)
    chain = CartChain(build_split_rules(codes, outcome), settings, rng)
    for step in range(60):
        chain.run_steps(500, burning_in=step % 2 == 0)
        draw = chain.build_draw()
        nodes = zip(draw.feature, draw.threshold, strict=True)
        assert chain.get_log_likelihood() == pytest.approx(sum_leaves(nodes, np.ones(1500, bool)))
    assert chain.move_counts[1].all()


def test_the_order_of_the_rows_changes_no_draw():
    rng = np.random.default_rng(2)
    codes = rng.integers(0, 20, (4, 3000)).astype(np.uint8)
    outcome = rng.random(3000) < codes[0] / 20
    draws = []
    for rules in (build_split_rules(codes, outcome), sampler.build_clustered_rules(codes, outcome)):
        chain = CartChain(rules, CartSettings(size_penalty=-2), np.random.default_rng(0))
        chain.run_steps(20_000, burning_in=True)
        draws.append(np.concatenate(chain.build_draw()))
    assert len(draws[0]) > 50
    np.testing.assert_array_equal(*draws)


def test_the_draws_of_one_chain_differ():
    model = SingleTreeClassifier(chains=1, burn_in=500, samples=5000, thin=50, min_samples_leaf=MIN_LEAF_ROWS)
    ensemble = model.fit(CODES.T, OUTCOME).ensemble_
    shapes = {tree.tobytes() for tree in np.split(ensemble.feature, ensemble.tree_starts[1:-1])}
    assert ensemble.draw_count == 100
    assert len(shapes) > 5
