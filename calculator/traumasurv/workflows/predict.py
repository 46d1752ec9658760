"""Selecting models, and predicting one patient's survival with them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from traumasurv.clinical.patients import Patient
from traumasurv.clinical.scores import DEFAULT_TRISS_SET
from traumasurv.model.assessment import assess
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.result import Result
from traumasurv.model.store import load_model
from traumasurv.model.survival import SurvivalModel

ModelSource = SurvivalModel | str | Path


def resolve_model(model: ModelSource) -> SurvivalModel:
    """Return `model`, loading it if it is a shipped model's name or a path."""
    return model if isinstance(model, SurvivalModel) else load_model(model)


def select_models(choice: str | None, loaded: Mapping[str, SurvivalModel]) -> tuple[SurvivalModel, ...]:
    """Return the model `choice`, or one per population if it is None, reusing those already `loaded`."""
    names = POPULATIONS if choice is None else [choice]
    return tuple(resolve_model(loaded.get(name, name)) for name in names)


def predict_patient(
    models: Sequence[SurvivalModel],
    patient: Patient,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    level: float = 0.95,
) -> Result:
    """Assess `patient` with each of `models`. `triss_set` and `level` are as in `SurvivalModel.assess`."""
    return assess(models, patient, triss_set=triss_set, level=level)
