"""Tree groups for training and adaptation: their sizes, allowed features and prior scales."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayestrees.bart.sampler import TreeGroup
from traumasurv.clinical.inputs import SCREENING_INPUTS
from traumasurv.clinical.scores import compute_gcs_range
from traumasurv.clinical.screening import REGIONS
from traumasurv.model.features import COMA_FEATURE_NAMES, TYPE_INTERACTIONS
from traumasurv.model.training.data import TrainingData

# Many small leaves cannot sum to a large effect in few patients, so each of these features has a dedicated
# tree. Values are (feature that must be usable, scale of the tree).
_RARE_EFFECT_PRIORS = {
    "ais_6": ("worst_ais", 2.0),
    "ais_6_off_spine": ("worst_ais", 3.0),
    "arrest": ("sbp_to_130", 2.5),
}
# Many shallow monotone trees overestimate the safest patients' survival: uninformative splits all push one
# way, and interactions act as main effects. So fewer trees split than by default, and those grow deeper.
_MAIN_SPLIT_ODDS = (0.25, 1.2, 0.6, 0.4, 0.3, 0.3)
_CUSTOM_TREE_FRACTION = 2 / 3  # of main trees may use custom predictors; more makes useless ones costlier
_MISSINGNESS_TREES, _MISSINGNESS_SCALE = 2, 1.0
_LOCAL_TREES, _LOCAL_SCALE = 40, 0.8
_CUSTOM_TREES, _CUSTOM_SCALE = 8, 0.6  # shared by all custom predictors, so that useless ones cost little
_INJURY_TYPE_TREES, _INJURY_TYPE_SCALE = 3, 0.7
_MIN_COMATOSE_PATIENTS, _ONE_SIDED_CRITICAL_Z = 30, 1.645


def build_training_groups(
    training: TrainingData, usable_features: list[str], tree_count: int
) -> list[TreeGroup]:
    """Build the groups for a new model: `tree_count` main trees on `usable_features`, and auxiliaries."""
    general = usable_features
    if "worst_ais" in usable_features and is_coma_undergraded(training):
        general = [COMA_FEATURE_NAMES.get(name, name) for name in usable_features if name != "outlook"]
    rare = [
        TreeGroup(1, get_feature_indices(training, [name]), scale)
        for name, (required, scale) in _RARE_EFFECT_PRIORS.items()
        if required in usable_features
    ]
    main_indices = [*get_feature_indices(training, general), *training.indicator_indices]
    main = TreeGroup(tree_count, main_indices, split_odds=_MAIN_SPLIT_ODDS)
    custom_indices = get_feature_indices(training, _select_custom_features(training, usable_features))
    return [*_partition_tree_group(main, custom_indices), *rare, *_build_missingness_groups(training)]


def build_adaptation_groups(
    training: TrainingData, usable_features: list[str], new_types: list[str]
) -> list[TreeGroup]:
    """Build the groups for an adaptation: general corrections, custom predictors and `new_types`.

    `usable_features` names the features that the cohort recorded, and `new_types` the added injury types.
    """
    custom = _select_custom_features(training, usable_features)
    local = get_feature_indices(training, (name for name in usable_features if name not in custom))
    groups = [TreeGroup(_LOCAL_TREES, [*local, *training.indicator_indices], _LOCAL_SCALE)]
    if custom:
        groups.append(TreeGroup(_CUSTOM_TREES, get_feature_indices(training, custom), _CUSTOM_SCALE))
    for label in new_types:
        indicators = [label] if label in TYPE_INTERACTIONS else TYPE_INTERACTIONS
        groups.append(TreeGroup(1, get_feature_indices(training, indicators), _INJURY_TYPE_SCALE))
        if label in TYPE_INTERACTIONS and "iss" in usable_features:
            interactions = get_feature_indices(training, TYPE_INTERACTIONS[label])
            groups.append(TreeGroup(_INJURY_TYPE_TREES, interactions, _INJURY_TYPE_SCALE))
    return groups + _build_missingness_groups(training)


def get_feature_indices(training: TrainingData, names: Iterable[str]) -> list[int]:
    """Return the index of each of `names` in `training.features`."""
    return list(map(list(training.features).index, names))


def is_coma_undergraded(training: TrainingData) -> bool:
    """Return whether GCS 3 patients in `training` died more often with slight than with serious injuries.

    Such patients died before their injuries were diagnosed. Monotone trees would underestimate their
    mortality, so the trees then treat every grade at GCS 3 as at least severe.
    """
    is_comatose = compute_gcs_range(training.patients)[1] == 3
    max_grade = np.where(is_comatose, training.patients.get_rows(REGIONS).max(axis=0), np.nan)
    slight, serious = (
        ~training.survived[mask] for mask in (max_grade <= 2, (max_grade > 2) & (max_grade <= 4))
    )
    if min(len(slight), len(serious)) < _MIN_COMATOSE_PATIENTS:
        return False
    standard_error = np.r_[slight, serious].std() * np.sqrt(1 / len(slight) + 1 / len(serious))
    return bool(slight.mean() - serious.mean() > _ONE_SIDED_CRITICAL_Z * standard_error)


def _select_custom_features(training: TrainingData, names: list[str]) -> list[str]:
    return [name for name in names if training.features[name].input_names[0] not in SCREENING_INPUTS]


def _partition_tree_group(group: TreeGroup, custom_indices: list[int]) -> list[TreeGroup]:
    """Split `group` so that only some trees may use `custom_indices`. The per-tree scale is unchanged."""
    if not custom_indices:
        return [group]
    custom_count = max(round(_CUSTOM_TREE_FRACTION * group.tree_count), 1)
    screening = [feature for feature in group.features if feature not in custom_indices]
    return [
        replace(group, tree_count=n, features=features, scale=group.scale * (n / group.tree_count) ** 0.5)
        for n, features in ((group.tree_count - custom_count, screening), (custom_count, group.features))
        if n
    ]


def _build_missingness_groups(training: TrainingData) -> list[TreeGroup]:
    """Build the trees that absorb the effect of missingness, however large. The effect is then discarded."""
    indices = training.indicator_indices
    return [TreeGroup(_MISSINGNESS_TREES, indices, _MISSINGNESS_SCALE)] if indices else []
