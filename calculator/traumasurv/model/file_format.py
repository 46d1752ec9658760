"""The schema of a model file in each format version, and the migrations from one version to the next.

A file is validated against its schema before any of its content is used.
"""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from pydantic import JsonValue, NonNegativeInt, TypeAdapter, ValidationError

from bayestrees.errors import InvalidModelError
from traumasurv.model.training_coverage import suppress_small_counts

# Stored key -> attribute. The order is part of the format, because the checksum depends on it.
_CARD_KEYS = """
    name population description outcome method patients deaths settings injury_types ignored_tests
    untestable_tests limits credit fingerprints triss_bands convergence log_likelihood synthetic
    borrowed_tests borrowed_untestable external performance calibration runs mostly_absent predictors
    doubts
"""
CARD_ATTRIBUTES = {key: key for key in _CARD_KEYS.split()} | {"runs": "run_digests"}
ENSEMBLE_ARRAYS = {f"ensemble.{name}": name for name in ("feature", "threshold", "value", "intercept")}
IMPUTER_ARRAYS = {
    "filler.correlation": "correlation",
    "filler.scores": "normal_scores",
    "filler.guided": "conditional_tables",
    "filler.marginal": "marginal_tables",
    "filler.quantiles": "quantiles",
}
MODEL_ARRAYS = {"experience": "coverage_counts", "origin": "base_model_bytes"}

_get_adapter = cache(TypeAdapter)

ModelPayload = dict[str, Any]  # the unpickled content of a model file
type StoredDtype = Literal["|u1", "<i2", "<i4", "<i8", "<f8"]


class StoredModel(TypedDict):
    checksum: str
    description: str  # a `StoredDescription`, as JSON
    arrays: dict[str, bytes]


class StoredInput(TypedDict):
    name: str
    direction: int
    label: NotRequired[str]  # this key and the following ones exist for custom predictors only
    steps: NotRequired[list[float]]
    categories: NotRequired[list[str]]
    blank_codes: NotRequired[list[float]]


class StoredDescription(TypedDict):
    card: dict[str, Any]
    inputs: list[StoredInput]
    totals: list[str]
    features: list[str]
    arrays: dict[str, tuple[StoredDtype, list[NonNegativeInt]]]


class StoredArrayV1(TypedDict):
    dtype: StoredDtype
    shape: Any
    bytes: bytes


class StoredModelV1(TypedDict):
    checksum: str
    card: dict[str, JsonValue]
    features: list[str]
    arrays: dict[str, StoredArrayV1]


def compute_model_checksum(description: str, arrays: dict[str, bytes]) -> str:
    """Return the hexadecimal SHA-256 of `description` followed by the bytes of `arrays`, in order."""
    digest = hashlib.sha256(description.encode())
    for array in arrays.values():
        digest.update(array)
    return digest.hexdigest()


def is_coma_presumed(feature_names: tuple[str, ...]) -> bool:
    """Return `presumes_coma` for a stored model with `feature_names`.

    Release 1 had neither that rule nor the feature "arrest". The file's version cannot tell them apart,
    because a release 1 model that is saved again has version 2.
    """
    return "arrest" in feature_names


def validate_checksum(description: str, arrays: dict[str, bytes], expected: str) -> None:
    """Raise `InvalidModelError` unless `description` and `arrays` have the `expected` checksum."""
    if (actual := compute_model_checksum(description, arrays)) != expected:
        raise InvalidModelError(f"the stored checksum {expected[:12]!r} does not match {actual[:12]!r}")


def validate_stored(stored: str | dict[str, Any], schema: type) -> None:
    """Raise `InvalidModelError` unless `stored`, a dict or JSON text, has the structure of `schema`."""
    adapter = _get_adapter(schema)
    try:
        if isinstance(stored, str):
            adapter.validate_json(stored, strict=True)
        else:
            adapter.validate_python(stored, strict=True)
    except ValidationError as error:
        detail = error.errors()[0]
        raise InvalidModelError(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}") from error


_V1_REGIONS = "head face neck thorax spine abdomen upper_extremity lower_extremity external"
# The inputs of every version 1 model: name, kind, range, direction and monotone range.
_V1_INPUTS = [
    ("age", "number", [0, 120], -1, [15, 255]),
    ("gender", "choice", [0, 1], 0, [0, 255]),
    ("injury_type", "choice", [0, 2], 0, [0, 255]),
    ("sbp", "number", [0, 300], 1, [0, 130]),
    ("rr", "number", [0, 100], 0, [0, 255]),
    ("gcs_eye", "grade", [1, 4], 1, [0, 255]),
    ("gcs_verbal", "grade", [1, 5], 1, [0, 255]),
    ("gcs_motor", "grade", [1, 6], 1, [0, 255]),
    *((region, "grade", [0, 6], -1, [0, 255]) for region in _V1_REGIONS.split()),
]
_V1_TOTALS = ["gcs_total", "iss", "iss_head_neck", "iss_chest", "iss_abdomen", "iss_extremities"]


def _migrate_model_v1(payload: ModelPayload) -> ModelPayload:
    """Convert a version 1 `payload` to version 2.

    Version 1 stores neither its inputs nor a base model, and does not suppress small coverage counts. Its
    checksum covers the card, the features and the arrays.
    """
    validate_stored(payload, StoredModelV1)
    arrays = {name: array["bytes"] for name, array in payload["arrays"].items()}
    validate_checksum(
        json.dumps([payload["card"], payload["features"]], sort_keys=True), arrays, payload["checksum"]
    )
    counts = suppress_small_counts(
        np.frombuffer(arrays["experience"], payload["arrays"]["experience"]["dtype"])
    )
    arrays |= {"experience": counts.tobytes(), "origin": b""}
    keys = ("name", "kind", "range", "direction", "directed")
    description = json.dumps(
        {
            "card": payload["card"],
            "inputs": [dict(zip(keys, values, strict=True)) for values in _V1_INPUTS],
            "totals": _V1_TOTALS,
            "features": payload["features"],
            "arrays": {name: [array["dtype"], array["shape"]] for name, array in payload["arrays"].items()}
            | {"origin": ["|u1", [0]]},
        }
    )
    checksum = compute_model_checksum(description, arrays)
    return {"version": 2, "checksum": checksum, "description": description, "arrays": arrays}


MODEL_MIGRATIONS: dict[int, Callable[[ModelPayload], ModelPayload]] = {1: _migrate_model_v1}
