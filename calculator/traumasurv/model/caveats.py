"""Notes on how a model handles particular patients."""

from collections.abc import Iterator

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.consistency import MaskedNote
from traumasurv.clinical.inputs import get_custom_predictors
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import BURN, GCS_PARTS, NOT_TESTABLE
from traumasurv.formatting import format_list
from traumasurv.model.prediction import PredictiveModel
from traumasurv.model.training_coverage import MIN_SIMILAR_PATIENTS


def find_model_caveats(model: PredictiveModel, patients: Patients) -> list[MaskedNote]:
    """Return each caveat of `model` as (boolean mask of the affected `patients`, note)."""
    supported, injury_type = model.supports_injury_type(patients), patients["injury_type"]
    scope = f"This model covers {format_list(model.card.injury_types)} injury only"
    rejection = f"{scope}, so it gives no number."
    remedy = "the model on a registry that has such patients."
    type_count = len(model.inputs["injury_type"].value_labels)
    assumed = np.isnan(injury_type) & (len(model.card.injury_types) < type_count)
    return [
        (~supported & (injury_type != BURN), f"{rejection} See TRISS, or adapt {remedy}"),
        (~supported & (injury_type == BURN), f"{rejection} Nor does TRISS for a burn. Adapt {remedy}"),
        (assumed, f"{scope}, and assumes it here."),
        *((mask & supported, note) for mask, note in _iter_value_caveats(model, patients)),
    ]


def _iter_value_caveats(model: PredictiveModel, patients: Patients) -> Iterator[MaskedNote]:
    card, inputs = model.card, model.inputs
    is_rare = model.count_similar_patients(patients) < MIN_SIMILAR_PATIENTS
    yield is_rare, f"Outside this model's experience: under {MIN_SIMILAR_PATIENTS} similar patients."
    if card.ignored_tests:
        ignored = format_list([inputs[name].label for name in card.ignored_tests])
        note = f"Ignored, as this model's cohort did not record them well enough: {ignored}."
        yield _has_any_input(patients, card.ignored_tests), note
    for part in GCS_PARTS:
        if part not in card.untestable_tests + card.ignored_tests:
            note = f"{inputs[part].label} counts as unknown: this model's cohort has no 'not testable'."
            yield patients[part] == NOT_TESTABLE, note
    suffix = "is borrowed from another cohort and unvalidated."
    if borrowed_inputs := [name for name in card.borrowed_tests if name not in card.ignored_tests]:
        labels = format_list([inputs[name].inline_label for name in borrowed_inputs])
        yield _has_any_input(patients, borrowed_inputs), f"The effect of {labels} {suffix}"
    if card.borrowed_untestable:
        is_untestable = (patients.get_rows(card.borrowed_untestable) == NOT_TESTABLE).any(axis=0)
        yield is_untestable, f"What 'not testable' means {suffix}"
    for name, predictor in get_custom_predictors(inputs).items():
        yield predictor.find_unseen(patients[name])


def _has_any_input(patients: Patients, input_names: list[str]) -> Array:
    return np.asarray(~np.isnan(patients.get_rows(input_names)).all(axis=0))
