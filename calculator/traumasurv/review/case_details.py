"""The details of one death, as shown to the review panel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from traumasurv.cohorts.diagnostics import Diagnostics
from traumasurv.evaluation.audit.analysis import Audit
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK
from traumasurv.model.assessment import assess
from traumasurv.model.explanation.local_effects import Contributions, compute_contributions
from traumasurv.model.result import Result
from traumasurv.review.cases import format_record_cell, get_supplementary_columns


@dataclass(frozen=True, eq=False)
class CaseDetails:
    result: Result  # from the audit's benchmark; no prediction is shown unless `is_readable`
    contributions: Contributions | None
    is_readable: bool
    parse_note: Diagnostics  # from parsing the row
    supplementary_cells: dict[str, str]  # non-empty cells of the supplementary columns, by header

    @classmethod
    def from_audit(cls, audit: Audit, row: int) -> Self:
        """Assess and explain the patient at index `row` of `audit.source`."""
        cohort = audit.source.take(np.array([row]))
        is_readable, patient = not cohort.rejected[0], cohort.patients.get_patient(0)
        models = [] if audit.model == TRISS_BENCHMARK else [audit.model]
        result = assess(models, patient, triss_set=audit.options.triss_set)
        has_estimate = is_readable and models and result.answers[0].estimate
        columns = get_supplementary_columns(cohort)
        cells = {header: format_record_cell(column.iloc[0]) for header, column in columns.items()}
        return cls(
            result,
            compute_contributions(models[0], result.patient) if has_estimate else None,
            is_readable,
            cohort.diagnostics.select_row(cohort.get_row_numbers()[0]),
            {header: text for header, text in cells.items() if text},
        )
