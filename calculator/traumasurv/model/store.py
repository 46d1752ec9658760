"""Saving and loading model files: pickles of built-in values, read without resolving any global."""

import io
import json
import math
import pickle
import reprlib
from importlib import resources
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from bayestrees.ensemble import Ensemble
from bayestrees.errors import InvalidModelError
from traumasurv.clinical.inputs import SCREENING_INPUTS, CustomPredictor, ModelInput
from traumasurv.errors import InputError
from traumasurv.files import write_atomically
from traumasurv.model.card import ModelCard
from traumasurv.model.file_format import (
    CARD_ATTRIBUTES,
    ENSEMBLE_ARRAYS,
    IMPUTER_ARRAYS,
    MODEL_ARRAYS,
    MODEL_MIGRATIONS,
    ModelPayload,
    StoredDescription,
    StoredModel,
    compute_model_checksum,
    is_coma_presumed,
    validate_checksum,
    validate_stored,
)
from traumasurv.model.imputation.imputer import CopulaVariables, Imputer
from traumasurv.model.registry import SHIPPED_MODELS
from traumasurv.model.survival import SurvivalModel

MODEL_FORMAT, MODEL_FORMAT_VERSION = "trauma-survival model", 2
MAX_MODEL_BYTES = 500 * 2**20


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"global {module}.{name} is forbidden")


def save_model(model: SurvivalModel, path: str | Path) -> None:
    """Write `model` atomically to `path`, as a file that `load_model` and `--model` accept."""
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(serialize_model(model))


def serialize_model(model: SurvivalModel) -> bytes:
    """Return the content of the model file for `model`."""
    description, arrays = model.serialize_parts()
    checksum = compute_model_checksum(description, arrays)
    header = {"format": MODEL_FORMAT, "version": MODEL_FORMAT_VERSION, "checksum": checksum}
    return pickle.dumps(header | {"description": description, "arrays": arrays}, protocol=4)


def load_model(name_or_path: str | Path) -> SurvivalModel:
    """Load the shipped model or model file `name_or_path`. Raise `InputError` if it is unusable."""
    return deserialize_model(_read_model_bytes(name_or_path), name_or_path)


def deserialize_model(data: bytes, source: str | Path) -> SurvivalModel:
    """Build a model from `data`, the content of a model file. `source` names it in an `InputError`."""
    payload = _unpickle_payload(data, source)
    if not isinstance(payload, dict) or payload.get("format") != MODEL_FORMAT:
        raise InputError(f"{source} is not a trauma-survival model file.", "not_a_model_file")
    if isinstance(payload.get("version"), int) and payload["version"] > MODEL_FORMAT_VERSION:
        raise InputError(
            f"{source} was written by a newer trauma-survival. Update the program to open it.",
            "newer_model_file",
        )
    try:
        model = _restore_model(_migrate_payload(payload))
    except InvalidModelError as error:
        raise InputError(
            f"The model file {source} is damaged ({error}). Get a fresh copy.", "damaged_model_file"
        ) from error
    vars(model)["checksum"] = payload["checksum"]  # reports identify a model by its file's checksum
    return model


def _read_model_bytes(name_or_path: str | Path) -> bytes:
    if name_or_path in SHIPPED_MODELS:
        return (resources.files("traumasurv_models") / f"{name_or_path}.pkl").read_bytes()
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(
            f"There is no model '{name_or_path}'. Give {', '.join(SHIPPED_MODELS)} or a model file.",
            "unknown_model",
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(
            f"{path} is not a model file: it is larger than {MAX_MODEL_BYTES >> 20} MB.", "not_a_model_file"
        )
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "unreadable_file") from error


def _unpickle_payload(data: bytes, source: str | Path) -> Any:
    """Return the object pickled in `data`, or None if it is neither readable nor marked as a model."""
    unpickler = _RestrictedUnpickler(io.BytesIO(data))
    try:
        return unpickler.load()
    except Exception as error:  # a corrupt pickle can raise almost any type, and no project code runs here
        if MODEL_FORMAT.encode() in data[:100]:
            message = f"{source} is cut short or damaged. Get a fresh copy."
            raise InputError(message, "truncated_model_file") from error
        return None


def _migrate_payload(payload: ModelPayload) -> ModelPayload:
    while (version := payload.get("version")) != MODEL_FORMAT_VERSION:
        if version not in list(MODEL_MIGRATIONS):  # a list, because `version` may be unhashable
            raise InvalidModelError(f"format version {reprlib.repr(version)} is unknown")
        payload = MODEL_MIGRATIONS[payload["version"]](payload)
    return payload


def _restore_model(payload: ModelPayload) -> SurvivalModel:
    validate_stored(payload, StoredModel)
    validate_checksum(payload["description"], payload["arrays"], payload["checksum"])
    validate_stored(payload["description"], StoredDescription)
    description = json.loads(payload["description"])
    if description["arrays"].keys() != {*ENSEMBLE_ARRAYS, *IMPUTER_ARRAYS, *MODEL_ARRAYS}:
        raise InvalidModelError(f"arrays has an unexpected set of keys: {', '.join(description['arrays'])}")
    if unknown_keys := description["card"].keys() - CARD_ATTRIBUTES.keys():
        raise InvalidModelError(f"card has the unknown key {min(unknown_keys)!r}")
    card = {CARD_ATTRIBUTES[key]: value for key, value in description["card"].items()}
    validate_stored(json.dumps(card), ModelCard)
    for name, (dtype, shape) in description["arrays"].items():
        if len(payload["arrays"].get(name, b"")) != np.dtype(dtype).itemsize * math.prod(shape):
            raise InvalidModelError(f"the byte count of array {name} does not match its shape {shape}")
    arrays = {
        name: np.frombuffer(payload["arrays"][name], dtype).reshape(shape).copy()
        for name, (dtype, shape) in description["arrays"].items()
    }

    def select_arrays(attributes: dict[str, str]) -> dict[str, Any]:
        return {attribute: arrays[key] for key, attribute in attributes.items()}

    inputs = {stored["name"]: _deserialize_input(stored) for stored in description["inputs"]}
    imputer = Imputer(CopulaVariables(inputs, tuple(description["totals"])), **select_arrays(IMPUTER_ARRAYS))
    ensemble = Ensemble(**select_arrays(ENSEMBLE_ARRAYS))
    features = tuple(description["features"])
    return SurvivalModel(
        ModelCard(**card),
        features,
        ensemble,
        imputer,
        presumes_coma=is_coma_presumed(features),
        **select_arrays(MODEL_ARRAYS),
    )


def _deserialize_input(stored: ModelPayload) -> ModelInput:
    model_input = (
        CustomPredictor.from_dict(stored) if "label" in stored else SCREENING_INPUTS.get(stored["name"])
    )
    if model_input is None or model_input.to_dict() != stored:
        raise InvalidModelError(f"input {stored['name']!r} has an invalid definition")
    return model_input
