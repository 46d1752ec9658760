from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.early_deaths import (
    censor_at_horizon,
    compute_node_risks,
    grow_and_prune_tree,
    survival_tree,
)
from traumasurv.evaluation.statistics.time_to_event import TimeToEvent
from traumasurv.model.explanation.decision_tree import compute_node_membership, compute_split_values


def make_cohort(patients, survived, days):
    table = pd.DataFrame({"id": np.arange(len(days)).astype(str), "note": "", "days": days})
    return Cohort("planted", patients, np.array(survived, np.float32), np.zeros(len(days), bool), table)


def simulate_cohort(count=3000, strength=1, seed=0):
    """Simulate deaths within days for a low GCS motor score, else within weeks for a severe head injury."""
    rng = np.random.default_rng(seed)
    ranges = {"gcs_motor": (1, 7), "head": (0, 7), "age": (0, 90), "sbp": (60, 180), "thorax": (0, 5)}
    columns = {name: rng.integers(*bounds, count) for name, bounds in ranges.items()}
    scale = np.select([columns["gcs_motor"] <= 3, columns["head"] >= 4], [0.05, 0.5], 5) ** strength
    days = rng.exponential(40 * scale)
    return make_cohort(
        Patients.from_columns(columns), days > 30, np.where(days > 30, rng.uniform(0, 9, count), days)
    )


@pytest.fixture
def censored_data():
    """Return follow-up times and risks. Times are whole days, so deaths tie with deaths and censorings."""
    rng = np.random.default_rng(1)
    risk = rng.integers(0, 5, 400)
    return TimeToEvent(np.floor(rng.exponential(12 / (1 + risk))), rng.random(400) < 0.7), risk


def test_concordance_agrees_with_lifelines(censored_data):
    lifelines = pytest.importorskip("lifelines")
    follow_up, risk = censored_data
    expected = lifelines.utils.concordance_index(follow_up.days, -risk, follow_up.died)
    assert follow_up.compute_concordance(risk) == pytest.approx(expected, abs=1e-12)


def test_concordance_agrees_with_scikit_survival(censored_data):
    metrics = pytest.importorskip("sksurv.metrics")
    follow_up, risk = censored_data
    expected = metrics.concordance_index_censored(follow_up.died, follow_up.days, risk)[0]
    assert follow_up.compute_concordance(risk) == pytest.approx(expected, abs=1e-12)


def test_kaplan_meier_agrees_with_lifelines(censored_data):
    lifelines = pytest.importorskip("lifelines")
    follow_up, days = censored_data[0], np.arange(0, 60, 0.5)
    expected = lifelines.KaplanMeierFitter().fit(follow_up.days, follow_up.died).predict(days)
    assert [follow_up.fit_kaplan_meier().at(day) for day in days] == pytest.approx(expected.to_numpy())


def test_the_first_split_has_the_highest_concordance_of_any(censored_data):
    follow_up, risk = censored_data
    values = {"head": np.where(np.arange(400) % 9, risk, np.nan), "thorax": np.arange(400.0) % 4}
    tree, subtrees = grow_and_prune_tree(values, follow_up, max_depth=1)
    splits = [np.nan_to_num(x, nan=fill) >= t for x in values.values() for t in (1, 2, 3) for fill in (0, 9)]
    assert subtrees[0].concordance == pytest.approx(max(map(follow_up.compute_concordance, splits)))
    assert tree[0].question.measure == "head"


def test_pruning_gives_nested_subtrees_whose_concordance_is_that_of_their_risks():
    cohort, follow_up = censor_at_horizon(simulate_cohort(seed=1), 30)
    values = compute_split_values(cohort.patients)
    tree, subtrees = grow_and_prune_tree(values, follow_up, max_depth=2)
    risks, membership = compute_node_risks(tree, values, follow_up), compute_node_membership(tree, values)
    assert [len(subtree.leaf_indices) for subtree in subtrees] == [3, 2, 1]
    for larger, subtree in zip([subtrees[0], *subtrees], subtrees, strict=False):
        risk = risks[subtree.leaf_indices] @ membership[subtree.leaf_indices]
        assert subtree.concordance == pytest.approx(follow_up.compute_concordance(risk))
        assert subtree.alpha == pytest.approx(larger.concordance - subtree.concordance)


def test_true_tree_structure_is_recovered():
    assert [leaf.conditions for leaf in survival_tree(simulate_cohort(seed=1)).leaves] == [
        ("GCS motor ≤ 3",),
        ("GCS motor > 3", "Head AIS ≥ 4"),
        ("GCS motor > 3", "Head AIS < 4"),
    ]


def test_noise_seldom_gives_a_split():
    assert sum(len(survival_tree(simulate_cohort(1000, 0, seed)).leaves) > 1 for seed in range(10)) <= 1


def test_branch_with_missing_values_is_labeled():
    cohort = simulate_cohort(seed=1)
    motor = cohort.patients["gcs_motor"]
    masked = cohort.patients.replace({"gcs_motor": np.where(motor == 1, np.nan, motor)})
    worst = survival_tree(replace(cohort, patients=masked)).leaves[0]
    assert worst.conditions == ("GCS motor ≤ 3 or unknown",)


def test_survivors_and_late_deaths_are_alive_at_the_horizon():
    survived, days = [1, 1, 0, 0, 0, 0, np.nan], [2, np.nan, 0, 30, 45, np.nan, 3]
    _, follow_up = censor_at_horizon(
        make_cohort(Patients.from_columns({"age": [40] * 7}), survived, days), 30
    )
    assert follow_up.days.tolist() == [30, 30, 0, 30, 30]
    assert follow_up.died.tolist() == [False, False, True, True, False]


def test_cohort_without_times_or_with_few_deaths_is_rejected(has_code):
    cohort = simulate_cohort(30)
    with pytest.raises(InputError, check=has_code("too_few_outcomes"), match="30"):
        survival_tree(cohort)
    with pytest.raises(InputError, check=has_code("no_death_times"), match="'days'"):
        survival_tree(replace(cohort, metadata=cohort.metadata.drop(columns="days")))
