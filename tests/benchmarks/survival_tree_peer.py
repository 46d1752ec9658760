"""Compare the survival tree with scikit-survival's log-rank tree of equal size, on the same outer folds.

    python tests/benchmarks/survival_tree_peer.py COHORT

The survival tree is grown, pruned and selected inside each outer fold. scikit-survival scores both trees.
"""

import sys
import time
from pathlib import Path

import numpy as np
from sksurv.metrics import concordance_index_censored
from sksurv.tree import SurvivalTree
from sksurv.util import Surv

from traumasurv.cohorts.reading import read_cohort
from traumasurv.evaluation.early_deaths import (
    DEFAULT_HORIZON_DAYS,
    SURVIVAL_TREE_FOLD_COUNT,
    censor_at_horizon,
    compute_node_risks,
    survival_tree,
)
from traumasurv.evaluation.folds import assign_stratified_folds
from traumasurv.model.explanation.decision_tree import compute_node_membership, compute_split_values


def evaluate_fold(cohort, follow_up, held_out):
    x_train, x_test = (compute_split_values(cohort.patients.take(rows)) for rows in (~held_out, held_out))
    y_train, y_test = follow_up.take_rows(~held_out), follow_up.take_rows(held_out)
    tree = survival_tree(cohort.take(~held_out)).selection.tree
    leaves = [index for index, node in enumerate(tree) if not node.question]
    risks = compute_node_risks(tree, x_train, y_train)[leaves] @ compute_node_membership(tree, x_test)[leaves]

    peer = SurvivalTree(max_leaf_nodes=len(leaves), low_memory=True, random_state=0)
    peer.fit(np.column_stack(list(x_train.values())), Surv.from_arrays(y_train.died, y_train.days + 1))
    peer_risks = peer.predict(np.column_stack(list(x_test.values())))
    return len(leaves), *(
        concordance_index_censored(y_test.died, y_test.days, r)[0] for r in (risks, peer_risks)
    )


def main(path):
    full_cohort = read_cohort(path)
    start = time.perf_counter()
    selected = survival_tree(full_cohort).selection.chosen
    print(f"Whole cohort: {selected.leaves} leaves in {time.perf_counter() - start:.1f} s")
    cohort, follow_up = censor_at_horizon(full_cohort, DEFAULT_HORIZON_DAYS)
    folds = assign_stratified_folds(cohort, SURVIVAL_TREE_FOLD_COUNT, seed=1)
    leaves, concordance, peer_concordance = np.array(
        [evaluate_fold(cohort, follow_up, folds == fold) for fold in range(SURVIVAL_TREE_FOLD_COUNT)]
    ).T
    print(f"{SURVIVAL_TREE_FOLD_COUNT} outer folds, {leaves.min():.0f} to {leaves.max():.0f} leaves")
    print(f"Concordance: ours {concordance.mean():.4f}, scikit-survival {peer_concordance.mean():.4f}")
    error = np.std(concordance - peer_concordance, ddof=1) / SURVIVAL_TREE_FOLD_COUNT**0.5
    print(f"Difference {np.mean(concordance - peer_concordance):+.4f}, standard error {error:.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
