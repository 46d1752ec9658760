"""The features that trees split on: model inputs and scores derived from them, each encoded as uint8.

A feature with a direction is monotone in a patient's severity, and an unconstrained one does not change with
it, so monotone trees satisfy the clinical guarantees. Model files refer to features by name, so the
definition of a name must never change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import itemgetter

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.inputs import (
    ADULT_AGE,
    DECREASING,
    INCREASING,
    SBP_KNOT,
    UNCONSTRAINED,
    ModelInput,
    ModelInputs,
    get_custom_predictors,
)
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import (
    MAX_ISS,
    RTS_WEIGHTS,
    compute_clinical_scores,
    compute_iss_by_spine_level,
    compute_rts_codes,
)
from traumasurv.clinical.screening import BURN, FIELDS, GCS_PARTS, PENETRATING, REGIONS, SCREENING_NAMES

# uint8 or bool arrays that broadcast to (draws, patients). The keys are each input (imputed where missing),
# `<part>_untestable` for each GCS part, and `recorded_iss` (0 unless it stands in for missing regions).
InputLevels = Mapping[str, Array]


@dataclass(frozen=True)
class Feature:
    label: str
    input_names: tuple[str, ...]
    direction: int  # sign of the effect of a higher value on survival
    compute: Callable[[InputLevels], Array]


def _build_input_feature(name: str, direction: int) -> Feature:
    return Feature(FIELDS[name].label, (name,), direction, lambda levels: levels[name])


def _build_untestable_feature(part: str) -> Feature:
    label = f"{FIELDS[part].label} not testable"
    return Feature(label, (part,), UNCONSTRAINED, lambda x: x[f"{part}_untestable"])


def _compute_gcs_feature(levels: InputLevels) -> Array:
    return reduce(np.add, (levels[part] for part in GCS_PARTS))


def _compute_iss_feature(levels: InputLevels) -> Array:
    """Return the maximum ISS over all spine levels, so that it depends on the screening inputs only."""
    max_iss = reduce(np.maximum, compute_iss_by_spine_level(levels))
    return np.asarray(max_iss * (levels["recorded_iss"] == 0).view(np.uint8) + levels["recorded_iss"])


def _compute_rts_feature(levels: InputLevels) -> Array:
    """Return RTS in units of 1/30, which fits in uint8."""
    codes = compute_rts_codes(levels["gcs_total"], levels["sbp"], levels["rr"])
    terms = (code * round(30 * weight) for code, weight in zip(codes, RTS_WEIGHTS, strict=True))
    return reduce(np.add, terms)


def _compute_combined_score(rts: Array, iss: Array, age: Array) -> Array:
    """Combine `rts` (in units of 1/30), `iss` and `age`, so that one split can depend on all three."""
    return np.asarray(110 + rts // 2 - iss // 2 - age.clip(20, 95) // 2)


def _compute_arrest_feature(levels: InputLevels) -> Array:
    return np.asarray((levels["sbp"] == 0) & ((levels["gcs_total"] == 3) | (levels["rr"] == 0)))


def _has_nonspinal_ais_6(levels: InputLevels) -> Array:
    """Flag AIS 6 outside the spine. A high cord injury is the only maximal injury that some survive."""
    return np.asarray(reduce(np.maximum, (levels[region] for region in REGIONS if region != "spine")) == 6)


def _build_coma_feature(name: str) -> Feature:
    """Build a variant of feature `name` that at GCS 3 is at least 4 (a grade) or `MAX_ISS` (ISS)."""
    label, floor = f"{GENERAL_FEATURES[name].label}, or GCS 3", np.uint8(MAX_ISS if name == "iss" else 4)
    names = (*GCS_PARTS, *GENERAL_FEATURES[name].input_names)
    return Feature(label, names, DECREASING, lambda x: np.maximum(x[name], (x["gcs_total"] == 3) * floor))


def _build_type_interaction(injury_type: str, name: str) -> Feature:
    """Build a feature that equals feature `name` for `injury_type`, and 0 for other types."""
    base = GENERAL_FEATURES[name]
    label, input_names = f"{base.label}, if {injury_type}", ("injury_type", *base.input_names)
    return Feature(label, input_names, DECREASING, lambda x: x[name] * x[injury_type])


GENERAL_FEATURES = {
    "age_from_15": Feature("Age", ("age",), DECREASING, lambda x: x["age"].clip(min=ADULT_AGE)),
    "age_to_15": Feature("Age of a child", ("age",), UNCONSTRAINED, lambda x: x["age"].clip(max=ADULT_AGE)),
    "gender": _build_input_feature("gender", UNCONSTRAINED),
    "penetrating": Feature(
        "Penetrating", ("injury_type",), UNCONSTRAINED, lambda x: x["injury_type"] == PENETRATING
    ),
    "burn": Feature("Burn", ("injury_type",), UNCONSTRAINED, lambda x: x["injury_type"] == BURN),
    "sbp_to_130": Feature("Systolic BP", ("sbp",), INCREASING, lambda x: x["sbp"].clip(max=SBP_KNOT)),
    "sbp_from_130": Feature(
        "High blood pressure", ("sbp",), UNCONSTRAINED, lambda x: x["sbp"].clip(min=SBP_KNOT)
    ),
    "rr": _build_input_feature("rr", UNCONSTRAINED),
    **{part: _build_input_feature(part, INCREASING) for part in GCS_PARTS},
    **{f"{part}_untestable": _build_untestable_feature(part) for part in GCS_PARTS},
    **{region: _build_input_feature(region, DECREASING) for region in REGIONS},
    "gcs_total": Feature("GCS total", GCS_PARTS, INCREASING, _compute_gcs_feature),
    "iss": Feature("ISS", REGIONS, DECREASING, _compute_iss_feature),
    "worst_ais": Feature(
        "Worst AIS", REGIONS, DECREASING, lambda x: reduce(np.maximum, (x[r] for r in REGIONS))
    ),
    "rts": Feature("RTS", (*GCS_PARTS, "sbp", "rr"), INCREASING, _compute_rts_feature),
    "outlook": Feature(
        "RTS, ISS and age combined",
        ("age", *GCS_PARTS, "sbp", "rr", *REGIONS),
        INCREASING,
        lambda x: _compute_combined_score(x["rts"], x["iss"], x["age"]),
    ),
}

# The remaining features are reserved for particular tree groups; see training/priors.py.
COMA_FEATURE_NAMES = {name: f"{name}_or_coma" for name in (*REGIONS, "worst_ais", "iss")}
TYPE_INTERACTIONS = {
    injury_type: {f"{name}_if_{injury_type}": name for name in names}
    for injury_type, names in {"penetrating": ("iss", "head"), "burn": ("external",)}.items()
}
SPECIAL_FEATURES = {
    "ais_6": Feature("AIS 6", REGIONS, DECREASING, lambda x: x["worst_ais"] == 6),
    "ais_6_off_spine": Feature("AIS 6 outside the spine", REGIONS, DECREASING, _has_nonspinal_ais_6),
    "arrest": Feature("Cardiac arrest", (*GCS_PARTS, "sbp", "rr"), DECREASING, _compute_arrest_feature),
    **{name: _build_coma_feature(base_name) for base_name, name in COMA_FEATURE_NAMES.items()},
    **{
        name: _build_type_interaction(injury_type, base_name)
        for injury_type, interactions in TYPE_INTERACTIONS.items()
        for name, base_name in interactions.items()
    },
}
FEATURES = GENERAL_FEATURES | SPECIAL_FEATURES

FEATURE_INPUTS: dict[str, tuple[str, ...]] = {name: (name,) for name in SCREENING_NAMES}
FEATURE_INPUTS |= {name: feature.input_names for name, feature in FEATURES.items()}
FEATURE_LABELS = {name: FIELDS[name].label for name in SCREENING_NAMES}
FEATURE_LABELS |= {name: feature.label for name, feature in FEATURES.items()}


def get_available_features(inputs: ModelInputs) -> dict[str, Feature]:
    """Return every feature that can be computed from `inputs`, by name.

    Custom features come first, because `encode_features` lets a feature shadow an input of the same name.
    """
    custom: dict[str, Feature] = {}
    for predictor in get_custom_predictors(inputs).values():
        custom |= _build_custom_features(predictor)
    return custom | {
        name: feature for name, feature in FEATURES.items() if {*feature.input_names} <= {*inputs}
    }


def _build_custom_features(predictor: ModelInput) -> dict[str, Feature]:
    """Build one feature for a numeric or binary `predictor`, otherwise one indicator per category."""
    name, categories = predictor.name, predictor.value_labels
    if not predictor.is_categorical or len(categories) == 2:
        return {f"added {name}": Feature(predictor.label, (name,), predictor.direction, itemgetter(name))}

    def build_indicator(code: int, label: str) -> Feature:
        return Feature(f"{predictor.label}: {label}", (name,), UNCONSTRAINED, lambda x: x[name] == code)

    return {f"added {name} = {label}": build_indicator(code, label) for code, label in categories.items()}


def encode_features(levels: InputLevels, features: Mapping[str, Feature]) -> Array:
    """Compute `features` from `levels`, as uint8 of shape (features, draws or 1, patients).

    Features are computed in order, and each can read the earlier ones by name.
    """
    shape = np.broadcast_shapes(*{level.shape for level in levels.values()})
    codes = np.empty((len(features), *shape), np.uint8)
    computed = dict(levels)
    for row, (name, feature) in zip(codes, features.items(), strict=True):
        row[:] = computed[name] = feature.compute(computed)
    return codes


def build_feature_matrix(patients: Patients) -> tuple[Array, tuple[str, ...]]:
    """Return the screening inputs and derived scores of `patients`, for use by other classifiers.

    Returns:
        A float matrix of shape (patients, features) with NaN for missing values, and its column names.
    """
    scores = compute_clinical_scores(patients)
    grades_only = patients.replace({"iss": np.nan, "spine_level": np.nan})
    iss = compute_clinical_scores(grades_only).iss_high
    derived = {
        "gcs_total": scores.gcs_low,
        "iss": np.where(np.isnan(iss), scores.iss_high, iss),
        "worst_ais": patients.get_rows(REGIONS).max(axis=0),
        "rts": scores.rts_low,
    }
    derived["outlook"] = _compute_combined_score(30 * derived["rts"], derived["iss"], patients["age"])
    return np.vstack([patients.get_rows(SCREENING_NAMES), *derived.values()]).T, (*SCREENING_NAMES, *derived)
