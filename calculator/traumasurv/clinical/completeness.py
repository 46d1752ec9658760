"""The items of a complete patient record, and the patients who lack each."""

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.clinical.screening import GCS_PARTS, REGIONS

RECORD_ITEM_INPUTS = {  # the items of a complete record, and the model inputs of each
    "age": ("age",),
    "gender": ("gender",),
    "injury type": ("injury_type",),
    "systolic BP": ("sbp",),
    "respiratory rate": ("rr",),
    "GCS": GCS_PARTS,
    "injuries": REGIONS,
}
ESSENTIAL_ITEMS = ("age", "GCS", "injuries")  # required to assess a patient's severity
MAX_MISSING_FRACTION = 0.5  # an item that more patients lack is "mostly missing"


def compute_missing_masks(patients: Patients, scores: ClinicalScores) -> dict[str, Array]:
    """Return a mask of the `patients` who lack each record item. A total in `scores` replaces its parts."""
    totals = {"GCS": scores.gcs_low, "injuries": scores.iss_high}
    return {
        name: np.isnan(totals.get(name, patients[inputs[0]])) for name, inputs in RECORD_ITEM_INPUTS.items()
    }
