import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import BURN, NOT_TESTABLE, REGIONS
from traumasurv.errors import InputError
from traumasurv.model.explanation.local_effects import compute_contributions, compute_what_if
from traumasurv.model.explanation.surrogate_tree import fit_surrogate_tree
from traumasurv.model.store import load_model

VITALS = {"age": 62, "sbp": 80, "gcs_eye": 2, "gcs_verbal": 2, "gcs_motor": 4}
INJURED = VITALS | {"head": 4, "thorax": 3, "abdomen": 2}
COMPLETE = dict.fromkeys(REGIONS, 0) | INJURED | {"gender": 1, "injury_type": 0, "rr": 32}


@pytest.fixture(scope="module")
def india():
    return load_model("india")


@pytest.fixture(scope="module")
def us():
    return load_model("us")


def compute_shapley(model, patient):
    """Return exact Shapley values by enumerating every coalition of the inputs in `patient`."""
    count, codes = len(patient), np.arange(2 ** len(patient))
    included = (codes >> np.arange(count)[:, None]) & 1
    columns = {name: np.where(included[i], value, np.nan) for i, (name, value) in enumerate(patient.items())}
    survival = model.predict(Patients.from_columns(columns)).survival.astype(float)
    weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    values = {}
    for i, name in enumerate(patient):
        without = codes[included[i] == 0]
        values[name] = weights[included.sum(axis=0)[without]] @ (
            survival[without | 1 << i] - survival[without]
        )
    return values


@pytest.mark.parametrize("count", [1, 2, 3, 8, 11])
def test_contributions_of_few_inputs_are_exact(india, count):
    patient = dict(list((INJURED | COMPLETE).items())[:count])
    assert compute_contributions(india, patient).by_input == pytest.approx(
        compute_shapley(india, patient), abs=1e-6
    )


def test_sampled_contributions_are_within_half_a_point_of_brute_force(india):
    patient = dict(list((INJURED | COMPLETE).items())[:12])
    assert compute_contributions(india, patient).by_input == pytest.approx(
        compute_shapley(india, patient), abs=0.005
    )


@pytest.mark.parametrize(
    "patient", [{}, COMPLETE, COMPLETE | {"gcs_verbal": NOT_TESTABLE}, {"gcs_total": 6, "iss": 29}]
)
def test_contributions_sum_from_the_baseline_to_the_prediction(india, patient):
    result = compute_contributions(india, patient)
    assert result.baseline == pytest.approx(india.predict(Patients.from_columns({})).survival[0], abs=1e-6)
    assert result.survival == pytest.approx(
        india.predict(Patients.from_columns(patient)).survival[0], abs=1e-6
    )
    assert result.baseline + sum(result.by_input.values()) == pytest.approx(result.survival, abs=1e-12)
    assert result.by_input.keys() == patient.keys()
    assert result == compute_contributions(india, patient)


def test_redundant_totals_do_not_change_contributions(india):
    with_totals = compute_contributions(india, COMPLETE | {"gcs_total": 8, "iss": 29})
    assert with_totals.by_input == pytest.approx(compute_contributions(india, COMPLETE).by_input)


def test_ignored_input_contributes_zero(india):
    without_rr = replace(india, card=replace(india.card, ignored_tests=["rr"]))
    assert compute_contributions(without_rr, VITALS | {"rr": 5}).by_input["rr"] == 0


def test_explaining_an_unsupported_injury_type_is_rejected(us, has_code):
    with pytest.raises(InputError, check=has_code("unsupported_injury_type")):
        compute_contributions(us, {"injury_type": BURN})
    with pytest.raises(InputError, check=has_code("unsupported_injury_type")):
        compute_what_if(us, {"injury_type": BURN}, "age")
    assert BURN not in compute_what_if(us, {"injury_type": BURN}, "injury_type").values


def test_what_if_passes_through_the_patients_own_result(india):
    curve, prediction = (
        compute_what_if(india, COMPLETE, "sbp", 0.8),
        india.predict(Patients.from_columns(COMPLETE), level=0.8),
    )
    assert curve.values.tolist() == list(range(301))
    expected = [prediction.survival[0], prediction.lower[0], prediction.upper[0]]
    assert [curve.survival[80], curve.lower[80], curve.upper[80]] == pytest.approx(expected)


def test_what_if_ignores_a_conflicting_total(india):
    curve = compute_what_if(india, {"age": 40, "gcs_total": 3}, "gcs_motor")
    assert curve.ignored_totals == ("gcs_total",)
    assert curve.survival == pytest.approx(compute_what_if(india, {"age": 40}, "gcs_motor").survival)


def test_surrogate_tree_recovers_a_tree_model():
    def sample_patients(count, seed):
        rng = np.random.default_rng(seed)
        return Patients.from_columns(
            {"age": rng.integers(0, 100, count), "sbp": rng.integers(40, 180, count)}
        )

    def predict(patients):
        age, sbp = patients.get_rows(["age", "sbp"])
        return SimpleNamespace(survival=np.where(sbp < 90, 0.25, np.where(age >= 65, 0.75, 0.875)))

    tree = fit_surrogate_tree(SimpleNamespace(sample_patients=sample_patients, predict=predict))
    assert [node.question.text for node in tree.nodes if node.question] == ["Systolic BP ≤ 89?", "Age ≥ 65?"]
    assert (tree.explained_variance, tree.mean_absolute_error) == pytest.approx((1, 0))
    assert tree.survival[tree.trace_path({"age": 70, "sbp": 120}).node_indices[-1]] == 0.75
    partial_path = tree.trace_path({"sbp": 120})
    assert partial_path.node_indices == (0, tree.nodes[0].no)
    assert "Age" in partial_path.note


def test_surrogate_tree_of_a_shipped_model_is_small_and_accurate(india):
    tree = fit_surrogate_tree(india)
    leaves = [index for index, node in enumerate(tree.nodes) if not node.question]
    assert 8 <= len(leaves) <= 12
    assert max(node.depth for node in tree.nodes) <= 4
    assert tree.explained_variance > 0.6
    assert tree.trace_path(COMPLETE).node_indices[-1] in leaves
