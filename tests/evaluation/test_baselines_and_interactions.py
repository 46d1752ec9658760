import numpy as np
import pytest

from bayestrees.classifier import SingleTreeClassifier, TreeSumClassifier
from traumasurv.evaluation.comparison.interactions import MAX_INTERACTION_DEPTH, compute_interactions

pytest.importorskip("sklearn")
from traumasurv.evaluation.comparison import methods

LEAF = -1


def make_waveform(count, rng):
    """Simulate Breiman's three classes: each mixes two of three triangular waves, plus noise at 21 points.

    The noise has unit variance.
    """
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[11], [15], [7]])), 0)
    classes, mix = rng.integers(3, size=count), rng.random((count, 1))
    first, second = np.array([[0, 1], [0, 2], [1, 2]])[classes].T
    return mix * waves[first] + (1 - mix) * waves[second] + rng.normal(size=(count, 21)), classes


def test_bagging_reduces_single_tree_error_on_the_waveform_problem():
    errors = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        training, (features, classes) = make_waveform(300, rng), make_waveform(1500, rng)
        tree, bagged = methods.fit_pruned_tree(*training, seed), methods.fit_bagged_trees(*training, seed)
        predictions = [
            tree.predict(features),
            methods.compute_vote_fractions(bagged, features).argmax(axis=1),
        ]
        errors.append((np.array([*predictions, bagged.predict(features)]) != classes).mean(axis=1))
    single, by_vote, by_probability = np.mean(errors, axis=0)
    print(f"single tree {single:.1%}, vote {by_vote:.1%}, averaged probability {by_probability:.1%}")
    assert single == pytest.approx(0.29, abs=0.02)
    assert max(by_vote, by_probability) <= 0.21


def test_single_pass_pruning_matches_scikit_learn_refits():
    from sklearn.metrics import brier_score_loss
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(0)
    training, (features, classes) = make_waveform(600, rng), make_waveform(400, rng)
    penalties = np.array([0, 0.001, 0.004, 0.01, 0.03, 1])
    trees = [
        DecisionTreeClassifier(min_samples_leaf=5, ccp_alpha=penalty, random_state=0).fit(*training)
        for penalty in penalties
    ]
    expected = [brier_score_loss(classes, tree.predict_proba(features), scale_by_half=True) for tree in trees]
    assert methods.compute_brier_by_penalty(trees[0], features, classes, penalties) == pytest.approx(expected)


def test_minimal_depth_counts_from_the_root_of_the_maximal_subtree():
    chain = [0, LEAF, 0, LEAF, 1, LEAF, 2, LEAF, LEAF]  # a, a, b and c down one branch
    fork = [1, 0, LEAF, LEAF, 2, LEAF, LEAF]  # b over a and c, which share no branch
    actual = compute_interactions(np.array([*chain, *fork, LEAF]), "abcd")
    expected = {
        ("b", "c"): 1 + 1 + 4 * MAX_INTERACTION_DEPTH,
        ("a", "b"): 2 + 1 + 4 * MAX_INTERACTION_DEPTH,
        ("a", "c"): 3 + 5 * MAX_INTERACTION_DEPTH,
    }
    assert actual.rank_pairs() == [(*pair, pytest.approx(total / 6)) for pair, total in expected.items()]


def test_features_of_one_name_are_one_variable():
    actual = compute_interactions(np.array([0, LEAF, 1, LEAF, 2, LEAF, LEAF]), ["age", "age", "head"])
    assert actual.rank_pairs() == [("age", "head", pytest.approx((2 + MAX_INTERACTION_DEPTH) / 2))]


@pytest.fixture(scope="module")
def interaction_data():
    """Return features a to h and labels, where c and e interact and a and b have only main effects."""
    rng = np.random.default_rng(0)
    features = rng.integers(0, 6, (2000, 8))
    high = features >= 3
    logit = -1.5 + 3 * (high[:, 2] & high[:, 4]) + 0.5 * high[:, 0] - 0.5 * high[:, 1]
    return features, (rng.logistic(size=len(logit)) < logit).astype(int)


def test_true_interaction_ranks_first_in_the_forest(interaction_data):
    splits = methods.get_forest_split_features(methods.fit_random_forest(*interaction_data, seed=0))
    assert compute_interactions(splits, "abcdefgh").rank_pairs()[0][:2] == ("c", "e")


def test_true_interaction_ranks_first_in_bayesian_tree_sums(interaction_data):
    sums = TreeSumClassifier(trees=20, chains=4, burn_in=200, samples=200, thin=4).fit(*interaction_data)
    assert compute_interactions(sums.ensemble_.feature, "abcdefgh").rank_pairs()[0][:2] == ("c", "e")


def test_true_interaction_ranks_first_in_bayesian_single_trees(interaction_data):
    trees = SingleTreeClassifier(chains=32, burn_in=5000, samples=1000, thin=100).fit(*interaction_data)
    assert compute_interactions(trees.ensemble_.feature, "abcdefgh").rank_pairs()[0][:2] == ("c", "e")
