"""Predictions for every row of a cohort."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayestrees.types import Progress
from traumasurv.arguments import validate_arguments
from traumasurv.clinical.estimated_grades import list_estimate_notes
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import (
    DEFAULT_TRISS_SET,
    ClinicalScores,
    compute_clinical_scores,
    describe_missing_triss,
)
from traumasurv.clinical.screening import FIELDS, NOT_TESTABLE, SCREENING_NAMES
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.conversion import NOT_TESTABLE_COLUMNS
from traumasurv.cohorts.diagnostics import RowNotes, build_constant_column, build_row_notes, join_row_notes
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.cohorts.reading import CohortSource, coerce_cohort
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.formatting import format_list
from traumasurv.model.caveats import find_model_caveats
from traumasurv.model.prediction import Prediction, PredictiveModel, build_output_columns

_SCORING_BATCH_SIZE = 20_000  # rows; bounds memory use and cancellation latency


@validate_arguments
def score_patients(
    model: PredictiveModel, patients: CohortSource, triss_set: str, level: float
) -> pd.DataFrame:
    """Read `patients` and call `score_cohort`. The result for a DataFrame keeps that frame's index.

    Measurements, grades and GCS parts are floats. A GCS part that is not testable is NaN, so that it passes
    for neither a low nor a high score, and is True in a column such as `gcs_verbal_not_testable`.
    """
    cohort = coerce_cohort(patients)
    table = _convert_numeric_inputs(
        score_cohort(model, cohort, triss_set=triss_set, level=level), cohort.patients
    )
    if isinstance(patients, pd.DataFrame) and cohort.row_numbers is not None:
        table.index = patients.index[cohort.row_numbers - 1]
    return table


def _convert_numeric_inputs(table: pd.DataFrame, patients: Patients) -> pd.DataFrame:
    """Replace the categorical columns that `table` has for the numeric fields of `patients` by floats."""
    for name, field in FIELDS.items():
        is_exported = name in SCREENING_NAMES or not np.isnan(patients[name]).all()
        if is_exported and not field.is_categorical and table[name].dtype == "category":
            numbers = pd.to_numeric(table[name].cat.categories.to_numpy(), errors="coerce")
            table[name] = np.append(numbers, np.nan)[table[name].cat.codes]
    return table.assign(
        **{flag: patients[name] == NOT_TESTABLE for flag, name in NOT_TESTABLE_COLUMNS.items()}
    )


def score_cohort(
    model: PredictiveModel,
    cohort: Cohort,
    *,
    triss_set: str = DEFAULT_TRISS_SET,
    level: float = 0.95,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return one row per patient of `cohort`, in order: the results, then the cohort's columns.

    The `note` column explains each missing result. `triss_set` names the TRISS coefficients, `level` is the
    mass of the credible interval, and `progress` receives the completed fraction.
    """
    cohort = attach_custom_predictors(cohort, model.inputs)
    no_patients = cohort.patients.take(slice(0))
    columns = build_output_columns(Prediction(*np.empty((3, 0))), compute_clinical_scores(no_patients))
    outputs = {name: np.full(len(cohort), np.nan) for name in columns}
    note_codes = np.zeros(len(cohort), np.int32)
    note_texts = [""]
    valid_rows = np.flatnonzero(~cohort.rejected)
    for start in range(0, len(valid_rows), _SCORING_BATCH_SIZE):
        if progress:
            progress(start / len(valid_rows))
        rows = valid_rows[start : start + _SCORING_BATCH_SIZE]
        patients = cohort.patients.take(rows)
        scores = compute_clinical_scores(patients, triss_set)
        for name, values in build_output_columns(model.predict(patients, level=level), scores).items():
            outputs[name][rows] = values
        notes = join_row_notes(len(rows), _iter_scoring_notes(model, patients, scores))
        note_codes[rows] = notes.codes.astype(np.int32) + len(note_texts)
        note_texts += notes.categories.tolist()
    parse_notes = pd.Categorical(cohort.metadata["note"])
    sources: list[RowNotes] = [(parse_notes.codes, parse_notes.categories.tolist()), (note_codes, note_texts)]
    results = {
        "model": build_constant_column(model.card.name, len(cohort)),
        **outputs,
        "note": join_row_notes(len(cohort), sources),
        "triss_set": build_constant_column(triss_set, len(cohort)),
        "level": np.full(len(cohort), level),
    }
    return build_export_frame(cohort, results)


def _iter_scoring_notes(
    model: PredictiveModel, patients: Patients, scores: ClinicalScores
) -> Iterator[RowNotes]:
    for mask, note in list_estimate_notes(patients) + find_model_caveats(model, patients):
        yield build_row_notes(mask, note)
    bitmasks = sum(np.isnan(patients[name]).astype(np.int64) << bit for bit, name in enumerate(model.inputs))
    patterns, codes = np.unique(bitmasks, return_inverse=True)
    yield codes, [_describe_missing_pattern(model, pattern) for pattern in patterns]
    flag_sets, codes = np.unique(scores.triss_missing_flags, return_inverse=True)
    yield codes, [f"{describe_missing_triss(int(flags))}." if flags else "" for flags in flag_sets]
    yield build_row_notes(
        scores.gcs_low < scores.gcs_high, "A GCS part is not testable: rts and triss are the lowest."
    )
    yield build_row_notes(scores.iss_low < scores.iss_high, "The spine level is unknown: iss is the highest.")


def _describe_missing_pattern(model: PredictiveModel, pattern: int) -> str:
    """List the missing inputs. Bit i of `pattern` is set if input i of `model` is missing."""
    names = [name for bit, name in enumerate(model.inputs) if pattern >> bit & 1]
    return f"Unknown: {format_list(names)}." if names else ""
