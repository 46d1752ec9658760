"""Predicting survival for the rows of a cohort."""

import numpy as np
import pandas as pd

from bayestrees.types import Progress
from traumasurv.clinical.inputs import ModelInputs
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.model.scoring import score_cohort
from traumasurv.model.survival import SurvivalModel


def score_rows(
    model: SurvivalModel,
    cohort: Cohort,
    *,
    triss_set: str,
    level: float = 0.95,
    progress: Progress | None = None,
) -> tuple[pd.DataFrame, Cohort]:
    """Return the table of scores, and `cohort` with the custom predictors of `model` and their warnings.

    `triss_set` and `level` are as in `SurvivalModel.score`, and `progress` receives the completed fraction.
    """
    cohort = attach_custom_predictors(cohort, model.inputs)
    return score_cohort(model, cohort, triss_set=triss_set, level=level, progress=progress), cohort


def select_patients(cohort: Cohort, rows: list[int], inputs: ModelInputs) -> Patients:
    """Return the patients in `rows` of `cohort`, with the custom predictors among `inputs`."""
    return attach_custom_predictors(cohort.take(np.array(rows)), inputs).patients
