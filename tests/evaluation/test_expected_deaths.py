import numpy as np
import pytest
from scipy import special, stats

from traumasurv.clinical.screening import GCS_PARTS
from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.audit import trend
from traumasurv.evaluation.audit.funnel import recalibrate_risks, shrink_unit_shifts
from traumasurv.evaluation.statistics.observed_expected import DeathCountDistribution, ObservedExpected
from traumasurv.model.prediction import predict_joint_draws
from traumasurv.model.store import load_model


def test_a_patient_without_a_probability_is_not_counted_in_w():
    deaths = ObservedExpected.from_predictions(np.array([0.9, np.nan]), np.array([1, 1]))
    assert (deaths.patients, deaths.w) == (1, pytest.approx(10))


def test_w_and_z_follow_their_formulas():
    deaths = ObservedExpected.from_predictions(np.full(100, 0.8), np.repeat([0, 1], [28, 72]))
    assert (deaths.w, deaths.z, deaths.ratio) == pytest.approx((-8, -2, 1.4))
    assert np.isnan(ObservedExpected.from_predictions(np.full(40, 0.9), np.ones(40)).z)


@pytest.mark.parametrize("count", [1, 7, 60, 2000])
@pytest.mark.parametrize("level", [0.95, 0.998])
def test_the_range_of_deaths_is_that_of_the_poisson_binomial(count, level):
    risks = np.random.default_rng(count).beta(0.4, 1.5, count)
    pmf = np.ones(1)
    for risk in risks:
        pmf = np.convolve(pmf, [1 - risk, risk])
    exact = np.searchsorted(np.cumsum(pmf), [(1 - level) / 2, (1 + level) / 2])
    assert DeathCountDistribution(risks).compute_central_range(level) == tuple(exact)


def test_the_range_of_deaths_holds_on_a_large_cohort():
    assert DeathCountDistribution(np.full(500_000, 0.2)).compute_central_range(0.99) == stats.binom(
        500_000, 0.2
    ).interval(0.99)


@pytest.mark.parametrize(
    ("patient_count", "death_count"), [(400, 40), (400, 2), (40, 0), (5, 5), (50_000, 1500)]
)
def test_with_equal_risks_the_interval_is_clopper_and_pearsons(patient_count, death_count):
    interval = 0.03 * np.array(
        DeathCountDistribution(np.full(patient_count, 0.03)).compute_ratio_interval(death_count, 0.95)
    )
    assert interval == pytest.approx(stats.binomtest(death_count, patient_count).proportion_ci(), rel=0.015)


@pytest.mark.parametrize("shared_sd", [0.05, 0.3])
def test_shared_sd_widens_the_range_to_that_of_the_mixture(shared_sd):
    rng = np.random.default_rng(0)
    risks = rng.beta(0.4, 3, 1000)
    sampled = special.expit(special.logit(risks) + rng.normal(0, shared_sd, (4000, 1)))
    deaths = (rng.random(sampled.shape) < sampled).sum(axis=1)
    actual = DeathCountDistribution(risks, shared_sd).compute_central_range(0.95)
    assert actual == pytest.approx(np.quantile(deaths, [0.025, 0.975]), rel=0.03)


def test_interval_excludes_1_exactly_when_deaths_are_outside_the_range():
    distribution = DeathCountDistribution(np.random.default_rng(1).beta(0.4, 3, 120), shared_sd=0.3)
    for observed in range(40):
        deaths = ObservedExpected.from_distribution(distribution, observed)
        by_interval = "above" if deaths.ratio_low > 1 else "below" if deaths.ratio_high < 1 else None
        assert by_interval == deaths.tail == deaths.outside


@pytest.mark.parametrize("ratio", [0.5, 1, 2, 4])
def test_the_interval_covers_a_true_ratio_away_from_1(ratio):
    rng = np.random.default_rng(2)
    risks = rng.uniform(0.005, 0.2, 300)
    deaths, frequencies = np.unique((rng.random((4000, 300)) < ratio * risks).sum(axis=1), return_counts=True)
    low, high = np.array(
        [DeathCountDistribution(risks).compute_ratio_interval(count, 0.95) for count in deaths]
    ).T
    assert 0.92 < frequencies[(low <= ratio) & (ratio <= high)].sum() / 4000 < 0.98


def test_joint_draws_impute_each_patient_independently():
    model, patients = load_model("india"), simulate(600).patients
    no_gcs = patients.replace(dict.fromkeys(GCS_PARTS, np.nan))
    joint, shared = predict_joint_draws(model, no_gcs), model.predict_draws(no_gcs)
    assert joint.mean(axis=1) == pytest.approx(shared.mean(axis=1), abs=0.04)
    assert joint.sum(axis=0).std() < shared.sum(axis=0).std() / 4
    assert predict_joint_draws(model, no_gcs.take(np.arange(600)[::-1])).sum(axis=0) == pytest.approx(
        joint.sum(axis=0), rel=1e-5
    )
    assert predict_joint_draws(model, patients).sum(axis=0).std() == pytest.approx(
        model.predict_draws(patients).sum(axis=0).std(), rel=0.15
    )


def test_the_cusum_follows_steiners_recursion():
    rng = np.random.default_rng(3)
    risks, died, total, totals = rng.uniform(0, 0.5, 50), rng.random(50) < 0.3, 0, []
    for risk, death in zip(risks, died, strict=True):
        totals.append(total := max(0, total + np.log((2 if death else 1) / (1 + risk))))
    assert trend.compute_cusum(risks, died, np.arange(50)) == pytest.approx(totals)


@pytest.mark.parametrize(("per_step", "shared_sd"), [(1, 0), (8, 0), (4, 0.3)])
def test_cusum_false_alarm_rate_is_nominal(per_step, shared_sd):
    rng = np.random.default_rng(4)
    risks, step = rng.beta(0.3, 2, 400).clip(1e-6), np.arange(400) // per_step
    truths = special.expit(special.logit(risks) + rng.normal(0, shared_sd, (3000, 1)))
    maxima = np.array([trend.compute_cusum(risks, rng.random(400) < truth, step).max() for truth in truths])
    assert np.mean(maxima > trend.simulate_cusum_limit(risks, step, shared_sd)) == pytest.approx(
        trend.CUSUM_FALSE_ALARM_RATE, abs=0.015
    )


def test_recalibration_corrects_intercept_and_slope():
    rng = np.random.default_rng(5)
    truth = rng.normal(-2, 1.5, 20_000)
    died = rng.random(20_000) < special.expit(truth)
    risks = recalibrate_risks(special.expit(2 * truth - 1), died)
    assert risks.sum() == pytest.approx(died.sum(), rel=1e-4)
    assert risks == pytest.approx(special.expit(truth), abs=0.04)


def test_shrinkage_increases_with_unit_variance():
    rng = np.random.default_rng(6)
    truth, variances = rng.normal(0, 0.3, 200), np.tile([0.02, 0.5], 100)
    shifts = rng.normal(truth, np.sqrt(variances))
    shrinkage = shrink_unit_shifts(shifts, variances) / shifts
    assert shrinkage[:2] == pytest.approx(0.09 / (0.09 + variances[:2]), abs=0.05)
