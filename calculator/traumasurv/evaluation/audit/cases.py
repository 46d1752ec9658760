"""Tables of deaths and unexpected survivors for case review."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress
from traumasurv.clinical.estimated_grades import has_estimated_iss
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, AuditData, Benchmark
from traumasurv.evaluation.audit.scope import get_arrival_dates
from traumasurv.model.prediction import build_output_columns
from traumasurv.model.survival import SurvivalModel

UNCOVERED_CASE_NOTE = "The model does not cover this injury type."
_CERTAINTY_BATCH_ROWS = 4096


@dataclass(frozen=True)
class UnexpectedOutcomeCount:
    """The number of unexpected deaths or survivors, and its mean if the probabilities are correct."""

    observed: int
    expected: float


def build_case_tables(
    benchmark: Benchmark,
    audit_data: AuditData,
    scores: ClinicalScores,
    row_numbers: Array,
    threshold: float,
    progress: Progress | None,
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, UnexpectedOutcomeCount]]:
    """Return tables of all deaths and of the unexpected survivors, and the unexpected outcome counts.

    Deaths are in descending order of predicted survival, with those that have no prediction last.
    Survivors are in ascending order. A patient without a model prediction is classified by TRISS.

    Args:
        row_numbers: The 1-based number in the whole cohort of each row of `audit_data`.
        threshold: The probability of survival above which a death is unexpected, as is a survivor below.
    """
    cohort, died = audit_data.cohort, audit_data.died
    raw_columns = build_output_columns(audit_data.benchmark.prediction, scores)
    columns = {name: np.where(cohort.rejected, np.nan, values) for name, values in raw_columns.items()}
    by_model = ~np.isnan(columns["survival"]) & (benchmark != TRISS_BENCHMARK)
    # Each outcome is classified by the TRISS bound that makes it least surprising.
    survival_if_dead = np.where(by_model, columns["survival"], columns["triss"])
    survival_if_alive = np.where(by_model, columns["survival"], columns["triss_high"])
    survival = np.where(died, survival_if_dead, survival_if_alive)
    likely_survivors = cohort.usable & (survival_if_dead > threshold)
    likely_deaths = cohort.usable & (survival_if_alive < threshold)
    unexpected = np.where(died, likely_survivors, likely_deaths)
    counts = {
        "deaths": UnexpectedOutcomeCount(
            int((unexpected & died).sum()), float((1 - survival_if_dead[likely_survivors]).sum())
        ),
        "survivors": UnexpectedOutcomeCount(
            int((unexpected & ~died).sum()), float(survival_if_alive[likely_deaths].sum())
        ),
    }
    rows = np.flatnonzero(died | unexpected)
    rows = rows[np.argsort(np.where(died, -survival, survival)[rows], kind="stable")]
    certainty = np.full(len(cohort), np.nan)
    if benchmark != TRISS_BENCHMARK:
        model_rows = np.flatnonzero(unexpected & by_model)
        certainty[model_rows] = _compute_case_certainty(
            benchmark, audit_data, model_rows, threshold, progress
        )
    uncovered = ~(audit_data.benchmark.is_covered | cohort.rejected)[rows] & (benchmark != TRISS_BENCHMARK)
    notes = cohort.metadata["note"].iloc[rows].fillna("").to_numpy()
    cases = pd.DataFrame(
        {
            "id": cohort.metadata["id"].iloc[rows].to_numpy(),
            "arrival_date": get_arrival_dates(cohort)[rows],
            "age": cohort.patients["age"][rows].astype(float).round(2),
            "gcs_low": scores.gcs_low[rows],
            "gcs_high": scores.gcs_high[rows],
            **{name: values[rows] for name, values in columns.items()},
            "estimated_iss": has_estimated_iss(cohort.patients)[rows],
            "unexpected": unexpected[rows],
            "classed_by": np.select([by_model[rows], ~np.isnan(survival[rows])], ["model", "TRISS"], ""),
            "lacks": _format_missing_items(audit_data.missing_masks, rows),
            "note": np.where(uncovered, UNCOVERED_CASE_NOTE, notes),
            "number": row_numbers[rows],
            "certainty": certainty[rows],
        }
    )
    return cases[died[rows]].reset_index(drop=True), cases[~died[rows]].reset_index(drop=True), counts


def _format_missing_items(missing_masks: dict[str, Array], rows: Array) -> Array:
    texts = np.full(len(rows), "", object)
    for name, mask in missing_masks.items():
        texts[mask[rows]] += f", {name}"
    return np.array([text.removeprefix(", ") for text in texts], object)


def _compute_case_certainty(
    model: SurvivalModel, audit_data: AuditData, rows: Array, threshold: float, progress: Progress | None
) -> Array:
    """Return, for each of `rows`, the fraction of the model's draws under which its outcome is unexpected."""
    fraction_above = np.empty(len(rows))
    for start in range(0, len(rows), _CERTAINTY_BATCH_ROWS):
        if progress:
            progress(start / len(rows))
        batch = slice(start, start + _CERTAINTY_BATCH_ROWS)
        draws = model.predict_draws(audit_data.cohort.patients.take(rows[batch]))
        fraction_above[batch] = (draws > threshold).mean(axis=1)
    return np.where(audit_data.died[rows], fraction_above, 1 - fraction_above)
