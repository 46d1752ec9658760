import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, brier_score_loss, log_loss, roc_auc_score

from traumasurv.evaluation.metrics import METRICS, Scorer, compute_metrics
from traumasurv.evaluation.statistics.calibration import compute_calibration_curve
from traumasurv.evaluation.statistics.distributions import (
    compute_chi_square_p,
    compute_wilson_interval,
    from_log_odds,
    to_log_odds,
)


def make_predictions(count, seed=0):
    """Return miscalibrated predictions with many ties, noisier predictions, and the outcomes."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(1.5, 2, count)
    survival = from_log_odds(np.round(1.3 * truth + 0.5, 1))
    noisy = from_log_odds(truth + rng.normal(0, 1, count))
    return survival, noisy, (rng.random(count) < from_log_odds(truth)).astype(float)


def test_metrics_match_scikit_learn():
    survival, _, survived = make_predictions(5000)
    metrics = compute_metrics(survival, survived)
    regression = LogisticRegression(alpha=0, tol=1e-10).fit(to_log_odds(survival)[:, None], survived)
    assert metrics["auc"] == pytest.approx(roc_auc_score(survived, survival))
    assert metrics["log_loss"] == pytest.approx(log_loss(survived, survival))
    assert metrics["brier"] == pytest.approx(brier_score_loss(survived, survival))
    assert metrics["accuracy"] == pytest.approx(accuracy_score(survived, survival > 0.5))
    assert metrics["slope"] == pytest.approx(regression.coef_[0, 0], abs=1e-5)
    assert from_log_odds(to_log_odds(survival) + metrics["intercept"]).sum() == pytest.approx(survived.sum())


def test_predictions_of_0_and_1_are_scored():
    survival, _, survived = make_predictions(2000)
    votes = (survival > 0.5).astype(float)
    regression = LogisticRegression(alpha=0, tol=1e-10).fit(to_log_odds(votes)[:, None], survived)
    metrics = compute_metrics(votes, survived)
    assert np.isfinite(list(metrics.values())).all()
    assert metrics["slope"] == pytest.approx(regression.coef_[0, 0], abs=1e-5)


def test_confusion_counts_death_as_positive():
    survived = np.array([0, 0, 0, 1, 1, 1, 1, 1])
    table = Scorer(survived).compute_confusion(np.array([0.1, 0.5, 0.7, 0.2, 0.6, 0.8, 0.9, 0.9]))
    cells = table.true_positive, table.false_negative, table.true_negative, table.false_positive
    assert [8 * cell.value for cell in cells] == [2, 1, 4, 1]
    assert (table.sensitivity.value, table.specificity.value) == (2 / 3, 4 / 5)


def test_a_threshold_matches_a_sensitivity():
    survival, noisy, survived = make_predictions(3000)
    scorer = Scorer(survived, resample_count=0)
    expected = scorer.compute_confusion(survival).sensitivity.value
    assert (
        scorer.compute_confusion(noisy, scorer.find_threshold(noisy, expected)).sensitivity.value == expected
    )


@pytest.mark.parametrize("count", [600, 5000])
def test_intervals_match_a_naive_bootstrap(count):
    survival, noisy, survived = make_predictions(count)
    resamples = np.random.default_rng(1).integers(count, size=(300, count))
    resampled = [compute_metrics(survival[rows], survived[rows]) for rows in resamples]
    scorer = Scorer(survived)
    for name in ("auc", "log_loss", "brier", "slope", "intercept", "accuracy"):
        estimate, sd = METRICS[name](scorer, survival), np.std([metrics[name] for metrics in resampled])
        assert estimate.high - estimate.low == pytest.approx(3.92 * sd, rel=0.15), name
        assert estimate.low < estimate.value < estimate.high

    paired = stats.ttest_rel((survival - survived) ** 2, (noisy - survived) ** 2).confidence_interval()
    difference = scorer.compute_brier(survival) - scorer.compute_brier(noisy)
    assert (difference.low, difference.high) == pytest.approx(paired, abs=0.08 * (paired.high - paired.low))


def test_paired_test_distinguishes_a_better_model_from_an_identical_one():
    survival, noisy, survived = make_predictions(5000)
    scorer = Scorer(survived)
    assert (scorer.compute_auc(survival) - scorer.compute_auc(noisy)).p_value < 0.001
    assert (scorer.compute_auc(survival) - scorer.compute_auc(survival)).p_value == 1


def test_undefined_metrics_are_nan():
    one_outcome = compute_metrics(np.array([0.9, 0.8]), np.ones(2))
    assert np.isnan([one_outcome[name] for name in ("auc", "slope", "intercept")]).all()
    assert np.isnan(compute_metrics(np.array([0.2, 0.8, 0.9]), np.array([0, 1, 1]))["slope"])


def test_a_missing_prediction_is_never_scored():
    with pytest.raises(ValueError, match=r"survival.* 1 NaN"):
        Scorer(np.array([0, 1])).compute_auc(np.array([0.5, np.nan]))


def test_uneven_calibration_bins_stay_in_risk_order():
    survival = np.random.default_rng(0).permutation(np.arange(1, 11) / 11)
    groups = compute_calibration_curve(survival, np.ones(10), 3)
    assert groups.patients.tolist() == [3, 4, 3]
    assert groups.predicted * 11 == pytest.approx([2, 5.5, 9])


def test_hosmer_lemeshow_is_pearsons_statistic_on_equal_groups():
    _, survival, survived = make_predictions(3000)
    order = np.argsort(survival)
    alive, expected = (values[order].reshape(30, 100).sum(axis=1) for values in (survived, survival))
    pearson = stats.chisquare([*alive, *(100 - alive)], [*expected, *(100 - expected)]).statistic
    assert compute_calibration_curve(survival, survived).hosmer_lemeshow == pytest.approx(pearson)
    assert compute_metrics(survival, survived)["hosmer_lemeshow"] == pytest.approx(pearson)


def test_ties_do_not_make_hosmer_lemeshow_depend_on_row_order():
    survival, _, survived = make_predictions(1000)
    survival, order = survival.round(1), np.argsort(survived)
    unsorted = compute_calibration_curve(survival, survived).hosmer_lemeshow
    assert compute_calibration_curve(survival[order], survived[order]).hosmer_lemeshow == pytest.approx(
        unsorted
    )


def test_distributions_match_scipy():
    for statistic, degrees in [(0.3, 1), (25, 30), (60, 29), (5000, 30)]:
        assert compute_chi_square_p(statistic, degrees) == pytest.approx(stats.chi2.sf(statistic, degrees))
    wilson = stats.binomtest(3, 20).proportion_ci(method="wilson")
    assert compute_wilson_interval(np.array(3), np.array(20)) == pytest.approx(wilson)
