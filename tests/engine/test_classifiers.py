import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from bayestrees import SingleTreeClassifier, TreeSumClassifier

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["up", "down", "noise"])
LABELS = FRAME["up"] > FRAME["down"]
TREE_SUM = TreeSumClassifier(trees=10, chains=2, burn_in=40, samples=40, thin=1)
SINGLE_TREE = SingleTreeClassifier(chains=2, burn_in=400, samples=400, thin=10)
parametrize_models = pytest.mark.parametrize("model", [TREE_SUM, SINGLE_TREE], ids=["sum", "single"])


@parametrize_models
def test_classifier_passes_scikit_learn_estimator_checks(model):
    results = check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    check_dataframe_column_names_consistency(type(model).__name__, model)


@parametrize_models
def test_reordered_columns_and_missing_labels_are_rejected(model):
    with pytest.raises(ValueError, match="same order"):
        clone(model).fit(FRAME, LABELS).predict_summary(FRAME[["down", "up", "noise"]])
    for labels in (
        LABELS.map({True: 1.0}),
        LABELS.map({True: "yes"}),
        LABELS.astype("boolean").where(LABELS),
    ):
        with pytest.raises(ValueError, match="NaN"):
            clone(model).fit(FRAME, labels)


@parametrize_models
def test_seeded_fit_is_independent_of_thread_count(model):
    first, *others = (clone(model).set_params(n_jobs=n).fit(FRAME, LABELS) for n in (None, -1, -2, 3))
    assert all((other.predict_draws(FRAME) == first.predict_draws(FRAME)).all() for other in others)
    unseeded = clone(model).set_params(random_state=None).fit(FRAME, LABELS)
    assert (unseeded.predict_draws(FRAME) != first.predict_draws(FRAME)).any()


def test_monotone_accepts_feature_names():
    from_dict, from_list = (
        clone(TREE_SUM).set_params(monotone=monotone).fit(FRAME, LABELS).predict_draws(FRAME)
        for monotone in ({"down": -1, "up": 1}, [1, -1, 0])
    )
    assert (from_dict == from_list).all()


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        *((TREE_SUM, {"monotone": invalid}) for invalid in ({"absent": 1}, [1], [2, 0, 0], [0.5, 0, 0])),
        (TREE_SUM, {"trees": 0}),
        (TREE_SUM, {"chains": 2.5}),
        (TREE_SUM, {"n_jobs": 0}),
        (SINGLE_TREE, {"min_samples_leaf": 0}),
        (SINGLE_TREE, {"size_penalty": np.nan}),
        (SINGLE_TREE, {"strategy": "fast"}),
    ],
)
def test_invalid_parameter_error_names_the_parameter(model, setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        clone(model).set_params(**setting).fit(FRAME, LABELS)


def test_trainer_does_not_import_scikit_learn():
    script = "import sys, traumasurv.model.training.trainer; sys.exit('sklearn' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0
