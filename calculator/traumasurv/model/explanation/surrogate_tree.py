"""A single decision tree that approximates a model's ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from traumasurv.clinical.patients import Patient, Patients
from traumasurv.clinical.screening import Field
from traumasurv.model.explanation.decision_tree import (
    DecisionTree,
    SplitCriterion,
    compute_node_membership,
    compute_split_values,
    grow_decision_tree,
)

if TYPE_CHECKING:
    from traumasurv.model.survival import SurvivalModel

SURROGATE_MAX_LEAVES, SURROGATE_MAX_DEPTH = 10, 4
SURROGATE_TRAIN_SIZE, SURROGATE_TEST_SIZE = 4000, 2000


@dataclass(frozen=True)
class DecisionPath:
    node_indices: tuple[int, ...]  # from the root
    note: str  # why the path stops early; empty if it reaches a leaf


@dataclass(frozen=True)
class SurrogateTree:
    nodes: DecisionTree
    survival: tuple[float, ...]  # per node: the ensemble's mean over the synthetic patients in it
    patient_fractions: tuple[float, ...]  # per node: the fraction of synthetic patients in it
    explained_variance: float  # R² for the ensemble's predictions, on held-out synthetic patients
    mean_absolute_error: float  # from the ensemble's predictions, on the same held-out patients
    fields: Mapping[str, Field]  # fields that the conditions may refer to

    @property
    def fidelity_text(self) -> str:
        return (
            f"On typical patients this tree is {100 * self.mean_absolute_error:.1f} points from the full "
            f"model on average, and explains {self.explained_variance:.0%} of its variation."
        )

    def trace_path(self, patient: Patient) -> DecisionPath:
        """Return the path of `patient` from the root. It stops at a condition whose variable is missing."""
        values = compute_split_values(Patients.from_columns(patient, self.fields))
        membership = compute_node_membership(self.nodes, values, stop_at_missing=True)
        node_indices = tuple(np.flatnonzero(membership).tolist())
        condition = self.nodes[node_indices[-1]].question
        note = f"The path stops early: {condition.variable_label} is not known." if condition else ""
        return DecisionPath(node_indices, note)


def fit_surrogate_tree(model: SurvivalModel) -> SurrogateTree:
    """Fit a least-squares tree to the predictions of `model` for synthetic patients like its cohort."""
    train = model.sample_patients(SURROGATE_TRAIN_SIZE, seed=0)
    test = model.sample_patients(SURROGATE_TEST_SIZE, seed=1)
    target, test_target = (model.predict(patients).survival.astype(float) for patients in (train, test))
    values = compute_split_values(train)
    least_squares = SplitCriterion(
        compute_scores=lambda rows: target[rows] - target[rows].mean(),
        compute_gain=lambda yes_sum, yes_count, no_count: yes_sum**2 * (1 / yes_count + 1 / no_count),
    )
    nodes = grow_decision_tree(
        values,
        least_squares,
        max_depth=SURROGATE_MAX_DEPTH,
        max_leaves=SURROGATE_MAX_LEAVES,
        min_leaf_size=SURROGATE_TRAIN_SIZE // 100,
    )
    membership = compute_node_membership(nodes, values, stop_at_missing=True)
    survival = membership @ target / membership.sum(axis=1).clip(1)

    test_membership = compute_node_membership(nodes, compute_split_values(test), stop_at_missing=True)
    final_nodes = (test_membership * np.arange(len(nodes))[:, None]).max(axis=0)
    errors = survival[final_nodes] - test_target
    r_squared = 1 - np.mean(errors**2) / test_target.var() if test_target.var() else 1
    fractions, mean_error = tuple(membership.mean(axis=1).tolist()), float(np.abs(errors).mean())
    return SurrogateTree(
        nodes, tuple(survival.tolist()), fractions, float(r_squared), mean_error, train.fields
    )
