import pickle

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from bayestrees.bart import sampler
from bayestrees.classifier import SingleTreeClassifier, TreeSumClassifier
from bayestrees.ensemble import PROBIT_SCALE, Ensemble, summarize_draws
from bayestrees.jit import normal
from bayestrees.splits import LEAF

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(1500, 3))
TRUTH = stats.norm.cdf(FEATURES[:, 0] - (FEATURES[:, 1] > 0))
LABELS = np.where(RNG.random(len(FEATURES)) < TRUTH, "yes", "no")
TREE_SUM = TreeSumClassifier(trees=20, chains=2, burn_in=200, samples=400, thin=4, monotone=[1, -1, 0])


@pytest.fixture(scope="module")
def fitted_model():
    return clone(TREE_SUM).fit(FEATURES, LABELS)


@pytest.mark.parametrize(
    "model", [TREE_SUM, SingleTreeClassifier(chains=32, burn_in=3000, samples=1000, thin=50)]
)
def test_classifier_works_in_pipelines_and_cross_validation(model):
    pipeline = make_pipeline(SimpleImputer(), model)
    assert cross_val_score(pipeline, FEATURES, LABELS, cv=2, scoring="roc_auc").mean() > 0.82


def test_intervals_and_draws_agree_and_cover_the_truth(fitted_model):
    mean, lower, upper = pickle.loads(pickle.dumps(fitted_model)).predict_summary(FEATURES).T
    assert mean == pytest.approx(fitted_model.predict_draws(FEATURES).mean(axis=1), abs=1e-6)
    assert mean == pytest.approx(
        fitted_model.predict_proba(FEATURES)[:, list(fitted_model.classes_).index("yes")]
    )
    assert np.mean((lower <= TRUTH) & (upper >= TRUTH)) > 0.85


def test_every_draw_is_monotone(fitted_model):
    for feature, step in ((0, 0.3), (1, -0.3)):
        assert (
            fitted_model.predict_draws(FEATURES + step * np.eye(3)[feature])
            >= fitted_model.predict_draws(FEATURES)
        ).all()


def test_invalid_input_error_names_the_cause(fitted_model):
    with pytest.raises(ValueError, match="NaN"):
        fitted_model.predict([[0, np.nan, 0]])
    with pytest.raises(ValueError, match="2 features"):
        fitted_model.predict([[0, 0]])
    with pytest.raises(ValueError, match="1 class"):
        clone(TREE_SUM).fit(FEATURES, np.ones(len(FEATURES)))


leaves = st.integers(-2000, 2000) | st.sampled_from([-(2**15), 2**15 - 1, 30_000])  # some overflow 16 bits
trees = st.recursive(
    leaves, lambda tree: st.tuples(st.integers(0, 2), st.integers(0, 9), tree, tree), max_leaves=12
)


@given(st.lists(trees, min_size=4, max_size=4), st.sampled_from([1, 32, 70]))
def test_compute_sums_matches_recursive_traversal(forest, row_count):
    def flatten(tree):
        return (
            [(LEAF, 0, tree)]
            if isinstance(tree, int)
            else [(*tree[:2], 0), *flatten(tree[2]), *flatten(tree[3])]
        )

    def traverse(tree, row):
        return tree if isinstance(tree, int) else traverse(tree[2 + (row[tree[0]] > tree[1])], row)

    feature, threshold, value = zip(*(node for tree in forest for node in flatten(tree)), strict=True)
    ensemble = Ensemble(np.int16(feature), np.uint8(threshold), np.int16(value), np.int32([7, -7]))
    codes = np.random.default_rng(0).integers(0, 10, (3, 1, row_count), np.uint8)
    by_tree = np.array([[traverse(tree, row) for row in codes[:, 0].T] for tree in forest]).reshape(2, 2, -1)
    expected = by_tree.sum(axis=1) + np.array([[7], [-7]])
    np.testing.assert_array_equal(ensemble.compute_sums(codes), expected)
    np.testing.assert_array_equal(
        (ensemble + ensemble.select_draws([1, 0])).compute_sums(codes), expected + expected[::-1]
    )
    assert pytest.approx(stats.norm.cdf(expected / PROBIT_SCALE), abs=1e-6) == ensemble.predict_draws(codes).T


@pytest.mark.parametrize("classifier", [TreeSumClassifier, SingleTreeClassifier])
def test_constant_features_predict_the_base_rate(classifier):
    model = classifier(chains=2, burn_in=50, samples=200, thin=1).fit(np.ones((400, 2)), np.arange(400) < 100)
    assert model.predict_proba([[1, 5]])[0, 1] == pytest.approx(0.25, abs=0.02)
    assert model.predict_summary(np.ones((0, 2))).shape == (0, 3)


def test_tree_too_deep_for_the_kernel_is_rejected():
    feature = np.int16([0] * 70 + [LEAF] * 71)
    with pytest.raises(ValueError, match="deeper"):
        Ensemble(feature, np.zeros(141, np.uint8), np.zeros(141, np.int16), np.int32([0]))


def test_the_fast_normal_functions_agree_with_scipy():
    cdf, quantile = (
        numba.njit(lambda x: normal.compute_fast_cdf(x)),
        numba.njit(lambda p: normal.compute_fast_quantile(p)),
    )
    points = np.linspace(-9, 3, 97, dtype=np.float32)
    assert [cdf(x) for x in points] == pytest.approx(stats.norm.cdf(points), rel=2e-5, abs=0)
    assert [quantile(np.float32(stats.norm.cdf(x))) for x in points] == pytest.approx(points, abs=2e-5)


def test_interval_is_equal_tailed():
    assert summarize_draws(np.arange(1, 1000)[None] / 1000, 0.9)[:, 0] == pytest.approx([0.5, 0.05, 0.95])


def test_chain_uses_all_rows_after_a_subsampled_warm_start(monkeypatch):
    monkeypatch.setattr(sampler, "WARM_START_THRESHOLD", 1000)
    codes, outcome = (FEATURES.T * 20 + 100).astype(np.uint8), LABELS == "yes"
    prior = sampler.BartPrior([sampler.TreeGroup(20, range(3))])
    chain = sampler.BartChain(codes, outcome, prior, np.random.default_rng(0))
    for step_count in (0, 30):
        chain.run_steps(step_count, burning_in=False)
        probability = Ensemble(*chain.build_draw()).predict_draws(codes[:, None])[:, 0]
        assert chain.get_log_likelihood() == pytest.approx(
            stats.bernoulli.logpmf(outcome, probability).sum(), rel=1e-4
        )
        assert abs(probability - TRUTH).mean() < abs(outcome.mean() - TRUTH).mean() / 2


def test_set_data_keeps_the_trees_and_updates_the_likelihood():
    codes, outcome = (FEATURES.T * 20 + 100).astype(np.uint8), LABELS == "yes"
    offset = np.zeros(len(outcome))
    prior = sampler.BartPrior([sampler.TreeGroup(20, range(3))])
    chain = sampler.BartChain(codes, outcome, prior, np.random.default_rng(0), offset)
    chain.run_steps(50, burning_in=True)
    clipped_codes = codes.clip(90, 110)
    for new_codes, new_offset in (None, np.rint(FEATURES[:, 2] * PROBIT_SCALE)), (clipped_codes, None):
        before = chain.build_draw()
        chain.set_data(new_codes, new_offset)
        assert np.array_equal(chain.build_draw().value, before.value)
        codes, offset = (new_codes, offset) if new_offset is None else (codes, new_offset)
        for step_count in (0, 30):
            chain.run_steps(step_count, burning_in=False)
            probability = stats.norm.cdf(
                (Ensemble(*chain.build_draw()).compute_sums(codes[:, None])[0] + offset) / PROBIT_SCALE
            )
            expected = stats.bernoulli.logpmf(outcome, probability).sum()
            assert chain.get_log_likelihood() == pytest.approx(expected, rel=1e-4)
    draw = chain.build_draw()
    assert np.isin(draw.threshold[draw.feature != LEAF], range(90, 110)).all()  # no empty leaf is left
