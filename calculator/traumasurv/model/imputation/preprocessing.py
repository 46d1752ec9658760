"""Preprocessing of patients before imputation."""

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.consistency import drop_conflicting_totals
from traumasurv.clinical.inputs import ModelInputs
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import GCS_PARTS, NOT_TESTABLE
from traumasurv.clinical.totals import TOTAL_COMPONENTS, get_recorded_gcs


def mask_unsupported_inputs(patients: Patients, ignored: list[str], untestable: list[str]) -> Patients:
    """Return `patients` with unsupported values and conflicting totals set to missing.

    Args:
        ignored: Names of the inputs to mask.
        untestable: GCS parts whose "not testable" values are kept. Those of other parts are masked.
    """
    unlearned = [part for part in GCS_PARTS if part not in untestable]
    changes = {part: np.where(patients[part] == NOT_TESTABLE, np.nan, patients[part]) for part in unlearned}
    changes["gcs_total"] = get_recorded_gcs(patients)
    unused_totals = [total for total, parts in TOTAL_COMPONENTS.items() if set(parts) <= set(ignored)]
    masked = patients.replace(changes | dict.fromkeys(ignored + unused_totals, np.nan))
    drop_conflicting_totals(masked)
    return masked


def impute_presumed_coma(patients: Patients, parts: list[str]) -> Patients:
    """Set missing GCS `parts` to 1 for `patients` in arrest or with a maximal injury.

    The copula underestimates such tail dependence.
    """
    in_arrest = (patients["sbp"] == 0) & (patients["rr"] == 0)
    has_ais_6 = (patients.get_rows(["head", "neck", "thorax", "abdomen"]) == 6).any(axis=0)
    presumed = (in_arrest | has_ais_6) & np.isnan(patients["gcs_total"])
    changes = {part: np.where(presumed & np.isnan(patients[part]), 1, patients[part]) for part in parts}
    return patients.replace(changes)


def order_by_missingness(patients: Patients, inputs: ModelInputs) -> Array:
    """Argsort `patients` by missing `inputs` and injury type, so that neighbors share a regression."""
    pattern = np.zeros(len(patients), np.int64)
    for name in reversed(list(inputs)):
        pattern = 2 * pattern + np.isnan(patients[name])
    return np.lexsort((patients["injury_type"], pattern))
