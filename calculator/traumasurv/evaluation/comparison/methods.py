"""The tree methods to compare. Each is trained on one cohort and predicts for other patients.

The scikit-learn baselines take `features`, shape (rows, features) with NaN for missing values,
and integer `classes`, shape (rows,).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayestrees.parallel import run_parallel
from bayestrees.types import Array, Progress
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import FIELDS, SCREENING_NAMES
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.model.features import FEATURE_INPUTS, FEATURE_LABELS, build_feature_matrix
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort

try:
    from joblib import parallel_config
    from sklearn.base import clone
    from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
    from sklearn.model_selection import StratifiedKFold
    from sklearn.tree import DecisionTreeClassifier
except ImportError as error:
    raise InputError(
        "The comparison needs scikit-learn, which the standalone program leaves out. "
        "In an installation from source: pip install scikit-learn",
        code="missing_dependency",
    ) from error

SklearnClassifier = Any  # a fitted scikit-learn estimator

TREE_SUMS_LABEL, SINGLE_TREES_LABEL, FOREST_LABEL = "Tree sums", "Single trees", "Random forest"
BASELINE_EPSILON = 0.001  # a pure leaf or a unanimous vote could otherwise have an infinite log loss
BASELINE_MIN_LEAF_SIZE = 5
BAGGING_TREE_COUNT, FOREST_TREE_COUNT = 50, 500
PRUNING_FOLD_COUNT, PRUNING_PENALTY_COUNT = 10, 10


def fit_pruned_tree(features: Array, classes: Array, seed: int) -> SklearnClassifier:
    """Fit CART to `features` and `classes`, with the pruning penalty of best cross-validated Brier score."""
    tree = DecisionTreeClassifier(min_samples_leaf=BASELINE_MIN_LEAF_SIZE, random_state=seed)
    path = tree.cost_complexity_pruning_path(features, classes).ccp_alphas.clip(0)[::-1]
    # Step 1 of the reversed path is the stump. Geometric steps try small trees more finely than large ones.
    steps = np.unique(np.geomspace(1, len(path), PRUNING_PENALTY_COUNT).round().astype(int)) - 1
    penalties = np.sqrt(path * np.r_[path[0], path[:-1]])[steps]
    splitter = StratifiedKFold(PRUNING_FOLD_COUNT, shuffle=True, random_state=seed)
    folds = list(splitter.split(features, classes))

    def score_fold(fold: int, _: Progress) -> Array:
        train_rows, test_rows = folds[fold]
        full_tree = clone(tree).fit(features[train_rows], classes[train_rows])
        return compute_brier_by_penalty(full_tree, features[test_rows], classes[test_rows], penalties)

    best = penalties[np.mean(run_parallel(score_fold, len(folds)), axis=0).argmin()]
    return tree.set_params(ccp_alpha=best).fit(features, classes)


def compute_brier_by_penalty(
    tree: SklearnClassifier, features: Array, classes: Array, penalties: Array
) -> Array:
    """Return the Brier score on `features` and `classes` of the fitted `tree` pruned at each of `penalties`.

    Pruning is bottom-up, without refitting.
    """
    nodes, depths = tree.tree_, tree.tree_.compute_node_depths()
    counts = tree.decision_path(features).T @ (classes[:, None] == tree.classes_).astype(float)
    fractions = nodes.value[:, 0]
    class_errors = 1 - 2 * fractions + (fractions**2).sum(axis=1, keepdims=True)
    errors = (counts * class_errors).sum(axis=1, keepdims=True)
    cost = (nodes.impurity * nodes.n_node_samples / nodes.n_node_samples[0])[:, None] + penalties
    errors = errors.repeat(len(penalties), axis=1)
    for depth in range(depths.max(), 0, -1):
        splits = np.flatnonzero((depths == depth) & (nodes.children_left >= 0))
        left, right = nodes.children_left[splits], nodes.children_right[splits]
        keep_split = cost[left] + cost[right] < cost[splits]
        for total in (cost, errors):
            total[splits] = np.where(keep_split, total[left] + total[right], total[splits])
    return np.asarray(errors[0] / len(classes) / 2)


def fit_bagged_trees(features: Array, classes: Array, seed: int) -> SklearnClassifier:
    """Fit Breiman's bagging to `features` and `classes`. `predict_proba` averages over the trees."""
    tree = DecisionTreeClassifier(min_samples_leaf=BASELINE_MIN_LEAF_SIZE)
    bagged = BaggingClassifier(tree, BAGGING_TREE_COUNT, random_state=seed, n_jobs=-1)
    with parallel_config("threading"):
        bagged.fit(features, classes)
    return bagged.set_params(n_jobs=1)


def compute_vote_fractions(bagged: SklearnClassifier, features: Array) -> Array:
    """Return the fraction of the trees in `bagged` that votes for each class, shape (rows, classes)."""
    votes = np.array([tree.predict(features) for tree in bagged.estimators_])
    return np.stack([(votes == code).mean(axis=0) for code in range(len(bagged.classes_))], axis=1)


def fit_random_forest(features: Array, classes: Array, seed: int) -> SklearnClassifier:
    """Fit a random forest to `features` and `classes`, whose predictions are reproducible for `seed`."""
    forest = RandomForestClassifier(
        FOREST_TREE_COUNT, min_samples_leaf=BASELINE_MIN_LEAF_SIZE, random_state=seed, n_jobs=-1
    ).fit(features, classes)
    return forest.set_params(n_jobs=1)  # threads would sum the predictions in a nondeterministic order


def get_forest_split_features(forest: SklearnClassifier) -> Array:
    """Return the feature index of every node of every tree in `forest`, in preorder."""
    return np.concatenate([tree.tree_.feature for tree in forest.estimators_])


@dataclass(frozen=True, eq=False)
class MethodFit:
    survival: dict[str, Array]  # by method; NaN for a patient without a prediction
    importance: Mapping[str, float] = field(default_factory=dict)  # fractions by input name
    split_features: Array | None = None  # each node's feature, in preorder
    feature_names: tuple[str, ...] = ()


MethodRunner = Callable[[Cohort, Patients, Progress | None], MethodFit]


def build_method_runners(settings: TrainingSettings) -> list[MethodRunner]:
    """Return one runner per method, configured from `settings`. The default model is first."""
    single = replace(settings, method="single-tree", trees=None)
    return [
        partial(_run_bayesian_method, TREE_SUMS_LABEL, settings),
        partial(_run_bayesian_method, SINGLE_TREES_LABEL, single),
        partial(_run_bayesian_method, "Single tree, sweeping", replace(single, strategy="published")),
        partial(_run_bayesian_method, "Single tree, restarting", replace(single, strategy="restarting")),
        partial(_run_forest_method, settings.seed),
        partial(_run_bagging_method, settings.seed),
        partial(_run_cart_method, settings.seed),
    ]


def get_variable_label(feature: str) -> str:
    """Return the label of the input of `feature`, or the feature's label if it combines several inputs."""
    first, *others = FEATURE_INPUTS[feature]
    return FEATURE_LABELS[feature] if others else FIELDS[first].label


def _run_bayesian_method(
    name: str, settings: TrainingSettings, training: Cohort, patients: Patients, progress: Progress | None
) -> MethodFit:
    model = train_on_cohort(training, settings, progress=progress)
    survival = {name: model.predict(patients).survival}
    if name not in (TREE_SUMS_LABEL, SINGLE_TREES_LABEL):
        return MethodFit(survival)
    importance = model.compute_split_fractions()
    return MethodFit(survival, importance, model.ensemble.feature, tuple(model.feature_names))


def _run_forest_method(seed: int, training: Cohort, patients: Patients, _: Progress | None) -> MethodFit:
    matrix, names = build_feature_matrix(patients)
    forest = fit_random_forest(*_build_baseline_dataset(training), seed)
    gini = dict.fromkeys(SCREENING_NAMES, 0.0)
    for name, importance in zip(names, forest.feature_importances_, strict=True):
        for input_name in FEATURE_INPUTS[name]:
            gini[input_name] += importance / len(FEATURE_INPUTS[name])
    survival = {FOREST_LABEL: _extract_clipped_survival(forest.predict_proba(matrix))}
    return MethodFit(survival, gini, get_forest_split_features(forest), tuple(names))


def _run_bagging_method(seed: int, training: Cohort, patients: Patients, _: Progress | None) -> MethodFit:
    bagged = fit_bagged_trees(*_build_baseline_dataset(training), seed)
    matrix = build_feature_matrix(patients)[0]
    averaged = _extract_clipped_survival(bagged.predict_proba(matrix))
    by_vote = _extract_clipped_survival(compute_vote_fractions(bagged, matrix))
    return MethodFit({"Bagging, averaged": averaged, "Bagging, by vote": by_vote})


def _run_cart_method(seed: int, training: Cohort, patients: Patients, _: Progress | None) -> MethodFit:
    tree = fit_pruned_tree(*_build_baseline_dataset(training), seed)
    matrix = build_feature_matrix(patients)[0]
    return MethodFit({"CART, pruned": _extract_clipped_survival(tree.predict_proba(matrix))})


def _build_baseline_dataset(cohort: Cohort) -> tuple[Array, Array]:
    return build_feature_matrix(cohort.patients)[0], cohort.survived.astype(int)


def _extract_clipped_survival(probabilities: Array) -> Array:
    return probabilities[:, 1].clip(BASELINE_EPSILON, 1 - BASELINE_EPSILON)
