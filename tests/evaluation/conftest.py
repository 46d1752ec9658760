import pytest

from traumasurv.cohorts.simulation import simulate
from traumasurv.model.training.trainer import TrainingSettings

SMALL_BASELINE_SIZES = {
    "FOREST_TREE_COUNT": 20,
    "BAGGING_TREE_COUNT": 10,
    "PRUNING_FOLD_COUNT": 2,
    "PRUNING_PENALTY_COUNT": 4,
}


@pytest.fixture(scope="session")
def quick_settings():
    return TrainingSettings(chains=2, burn_in=50, samples=50, thin=1, trees=10)


@pytest.fixture(scope="session")
def comparison_cohort():
    return simulate(900, seed=3)


@pytest.fixture(scope="session")
def comparison(comparison_cohort, quick_settings):
    from traumasurv.evaluation.comparison import compare, methods

    with pytest.MonkeyPatch.context() as patch:
        for name, size in SMALL_BASELINE_SIZES.items():
            patch.setattr(methods, name, size)
        return compare(comparison_cohort, 2, quick_settings)
