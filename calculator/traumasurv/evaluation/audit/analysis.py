"""Audit of a cohort's deaths against a benchmark, with record completeness and unexpected outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.estimated_grades import has_estimated_grades
from traumasurv.clinical.scores import (
    TRISS_INPUT_LABELS,
    compute_clinical_scores,
    compute_triss_band_fractions,
)
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.diagnostics import Diagnostics
from traumasurv.cohorts.predictors import attach_custom_predictors
from traumasurv.errors import InputError
from traumasurv.evaluation import subgroups
from traumasurv.evaluation.audit import trend
from traumasurv.evaluation.audit.cases import UnexpectedOutcomeCount, build_case_tables
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, AuditData, Benchmark, BenchmarkPrediction
from traumasurv.evaluation.audit.funnel import Funnel
from traumasurv.evaluation.audit.scope import AuditOptions, AuditScope, find_date_range
from traumasurv.evaluation.audit.subgroups import compare_subgroup_deaths
from traumasurv.evaluation.audit.verdict import (
    BenchmarkResult,
    Verdict,
    VerdictBlocker,
    adapt_on_earlier_rows,
    detect_missingness_bias,
    evaluate_other_benchmarks,
    get_benchmark_checksum,
)
from traumasurv.evaluation.statistics.calibration import CalibrationCurve, compute_calibration_curve
from traumasurv.evaluation.statistics.observed_expected import ObservedExpected
from traumasurv.formatting import format_brief_repr, format_list
from traumasurv.model.card import ModelCard
from traumasurv.model.survival import SurvivalModel

MIN_M_STATISTIC = 0.88  # below this, two case mixes are a poor match
MAX_AUDIT_CALIBRATION_GROUPS = 10
_CALIBRATION_GROUP_SIZE = 20
_NO_TRISS_REASON = "without a TRISS value"


@dataclass(frozen=True)
class RecordCounts:
    records: int
    deaths: int


@dataclass(frozen=True)
class RecordCompleteness:
    """Completeness of the readable rows that have an outcome and that the benchmark covers."""

    everyone: RecordCounts
    incomplete: RecordCounts
    deaths_gather: bool  # deaths are overrepresented among the incomplete records
    to_complete: dict[str, RecordCounts]  # by missing item, in descending order of deaths
    estimated: int  # records whose injury grades come from ICD-10 codes
    without_outcome: list[int]  # the row numbers of the other rows, whose outcome is missing or unreadable

    @classmethod
    def from_audit_data(cls, audit_data: AuditData, row_numbers: Array) -> Self:
        """Count the incomplete records in `audit_data`. `row_numbers` holds each row's 1-based number."""
        rows = audit_data.cohort.usable & audit_data.benchmark.is_covered

        def count_records(mask: Array) -> RecordCounts:
            return RecordCounts(int((rows & mask).sum()), int(audit_data.died[rows & mask].sum()))

        counts = {name: count_records(mask) for name, mask in audit_data.missing_masks.items()}
        incomplete = [(name, count) for name, count in counts.items() if count.records]
        return cls(
            count_records(rows),
            count_records(~audit_data.is_complete),
            detect_missingness_bias(audit_data.died, rows, audit_data.is_complete) == "above",
            dict(sorted(incomplete, key=lambda item: (-item[1].deaths, -item[1].records))),
            count_records(has_estimated_grades(audit_data.cohort.patients)).records,
            row_numbers[audit_data.cohort.missing_outcome].tolist(),
        )


@dataclass(frozen=True, eq=False)
class Audit:
    cohort: str
    synthetic: bool
    options: AuditOptions
    verdict: Verdict
    obstacles: list[VerdictBlocker]  # why the verdict is "cannot tell"
    benchmarks: list[BenchmarkResult]  # the chosen one, then the other populations and TRISS
    in_sample: bool
    rows: int  # in the period and the selection
    arrivals: tuple[date, date] | None  # the first and last arrival dates of those rows
    undated: int  # rows excluded from a period because they have no date
    left_out: dict[str, int]
    records: RecordCompleteness
    groups: dict[str, ObservedExpected]  # against the chosen benchmark, as are the fields after `m`
    triss: ObservedExpected | None  # all patients with a TRISS value, covered by the model or not
    m: float  # the M statistic; NaN unless both the audited and training patients have TRISS values
    subgroups: dict[str, ObservedExpected]
    periods: dict[str, ObservedExpected]
    earlier_periods: dict[str, ObservedExpected]  # the periods just before the audited ones
    cusum: trend.CusumCurve | None
    vlad: trend.VladCurve
    calibration: CalibrationCurve  # of all included patients
    triss_calibration: CalibrationCurve | None
    funnel: Funnel | None
    deaths: pd.DataFrame  # all deaths, in descending order of survival, then those without a probability
    unexpected_survivors: pd.DataFrame
    unexpected_counts: dict[str, UnexpectedOutcomeCount]  # of "deaths" and of "survivors"
    card: ModelCard | None  # None with TRISS alone, as is the checksum
    checksum: str | None
    reading: tuple[str, ...]
    doubts: tuple[str, ...]  # warnings from reading the whole file
    diagnostics: Diagnostics = field(repr=False)  # the records behind `reading`, `doubts` and case notes
    model: Benchmark = field(repr=False)  # the adapted model, if `options.against_earlier`
    source: Cohort = field(repr=False)  # the whole cohort; case numbers are its 1-based row numbers

    __repr__ = format_brief_repr

    @property
    def standing(self) -> BenchmarkResult:
        """The result against the chosen benchmark."""
        return self.benchmarks[0]


def audit_cohort(
    model: Benchmark,
    cohort: Cohort,
    options: AuditOptions | None = None,
    *,
    populations: Sequence[SurvivalModel] | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Compare the deaths in `cohort` with those that `model` expects.

    Args:
        model: The benchmark: a model, or "triss".
        cohort: The whole cohort. Select its rows with `options`.
        options: The period, selection and other settings.
        populations: Models to report beside `model`. Defaults to the shipped population models.
    """
    options = options or AuditOptions()
    if not 0 < options.threshold < 1:
        raise InputError(
            f"The threshold is a probability between 0 and 1, not {options.threshold:g}.",
            code="invalid_threshold",
        )
    cohort = cohort if model == TRISS_BENCHMARK else attach_custom_predictors(cohort, model.inputs)
    scope = AuditScope.from_cohort(cohort, options)
    audited = cohort if len(scope.rows) == len(cohort) else cohort.take(scope.rows)
    if not audited.usable.any():
        raise InputError(
            f"No readable row of {cohort.name} has an outcome, so there is nothing to audit.",
            code="no_outcomes",
        )
    earlier = cohort.take(scope.earlier_rows) if options.against_earlier else None
    if earlier is not None:
        model = adapt_on_earlier_rows(model, earlier, options, scale_progress(progress, 0, 0.5))
        progress = scale_progress(progress, 0.5, 1)
    scores = compute_clinical_scores(audited.patients, options.triss_set)
    prediction = BenchmarkPrediction.from_benchmark(
        model, audited.patients, scores, scale_progress(progress, 0, 0.3)
    )
    audit_data = AuditData.from_cohort(audited, scores, prediction.mark_as_subgroup(scope.parent_row_count))
    _require_included_rows(audit_data)
    result = BenchmarkResult.from_audit_data(audit_data, options, earlier)
    audit_data = replace(audit_data, has_verdict=not result.obstacles)
    funnel = Funnel.from_audit_data(audit_data, options.funnel) if options.funnel else None
    others_progress = scale_progress(progress, 0.3, 0.8)
    others = list(evaluate_other_benchmarks(model, populations, audit_data, scores, options, others_progress))
    deaths, survivors, unexpected_counts = build_case_tables(
        model, audit_data, scores, scope.rows + 1, options.threshold, scale_progress(progress, 0.8, 1)
    )
    card, unit = prediction.card, trend.choose_period_unit(audited)
    triss = np.where(audited.usable, scores.testable_triss, np.nan)
    has_triss = ~np.isnan(triss)
    case_mix = compute_clinical_scores(
        audited.patients.take(audit_data.is_included & has_triss)
    ).testable_triss
    unscored_reason = subgroups.UNCOVERED_REASON if card else _NO_TRISS_REASON
    return Audit(
        cohort=cohort.name,
        synthetic=cohort.is_synthetic,
        options=options,
        verdict=result.verdict,
        obstacles=result.obstacles,
        benchmarks=[result, *others],
        in_sample=result.own_patients > 0,
        rows=len(audited),
        arrivals=find_date_range(audited),
        undated=scope.undated_count,
        left_out=subgroups.count_excluded_rows(audited, audit_data.survival, unscored_reason),
        records=RecordCompleteness.from_audit_data(audit_data, scope.rows + 1),
        groups=_compute_group_deaths(audit_data, triss),
        triss=ObservedExpected.from_predictions(triss, audited.survived),
        m=compute_m_statistic(case_mix, card.triss_bands if card else []),
        subgroups=compare_subgroup_deaths(audit_data, scores),
        periods=audit_data.compare_groups(trend.group_by_period(audited, unit)),
        earlier_periods=_compute_earlier_deaths(
            model, cohort.take(scope.selected_earlier_rows), unit, options
        ),
        cusum=trend.CusumCurve.from_audit_data(audit_data),
        vlad=trend.VladCurve.from_audit_data(audit_data, triss if card else None),
        calibration=_compute_audit_calibration(audit_data.survival, audited.survived),
        triss_calibration=_compute_audit_calibration(triss, audited.survived) if has_triss.any() else None,
        funnel=funnel,
        deaths=deaths,
        unexpected_survivors=survivors,
        unexpected_counts=unexpected_counts,
        card=card,
        checksum=get_benchmark_checksum(model),
        reading=cohort.summary,
        doubts=cohort.problems,
        diagnostics=cohort.diagnostics,
        model=model,
        source=cohort,
    )


def compute_m_statistic(triss: Array, reference_fractions: list[float]) -> float:
    """Return the overlap, from 0 to 1, of the TRISS band fractions of `triss` with `reference_fractions`.

    Return NaN if either is empty.
    """
    if not (triss.size and reference_fractions):
        return np.nan
    return float(np.minimum(compute_triss_band_fractions(triss), reference_fractions).sum())


def _require_included_rows(audit_data: AuditData) -> None:
    if not audit_data.is_included.any():
        name = audit_data.cohort.name
        raise InputError(
            f"The model covers the injury type of no patient in {name}. Compare with TRISS, or adapt it."
            if audit_data.benchmark.card
            else f"No patient in {name} has a TRISS value, which needs {format_list(TRISS_INPUT_LABELS)}.",
            code="no_covered_patients" if audit_data.benchmark.card else "no_triss_values",
        )


def _compute_group_deaths(audit_data: AuditData, triss: Array) -> dict[str, ObservedExpected]:
    groups = subgroups.group_by_completeness(audit_data.is_complete, audit_data.is_included)
    groups[subgroups.PATIENTS_WITH_TRISS] = ~np.isnan(triss)
    return {name: deaths for name, rows in groups.items() if (deaths := audit_data.compare_deaths(rows))}


def _compute_earlier_deaths(
    model: Benchmark, earlier: Cohort, unit: str, options: AuditOptions
) -> dict[str, ObservedExpected]:
    if not (options.first_day and (periods := trend.find_earlier_periods(earlier, unit, options.first_day))):
        return {}
    in_periods = np.any(list(periods.values()), axis=0)
    cohort = earlier.take(in_periods)
    scores = compute_clinical_scores(cohort.patients, options.triss_set)
    prediction = BenchmarkPrediction.from_benchmark(model, cohort.patients, scores)
    # Earlier periods are only context, so they are never flagged as outliers.
    audit_data = replace(AuditData.from_cohort(cohort, scores, prediction), has_verdict=False)
    return audit_data.compare_groups({name: rows[in_periods] for name, rows in periods.items()})


def _compute_audit_calibration(survival: Array, survived: Array) -> CalibrationCurve:
    known = ~np.isnan(survival)
    group_count = min(MAX_AUDIT_CALIBRATION_GROUPS, int(known.sum()) // _CALIBRATION_GROUP_SIZE + 1)
    return compute_calibration_curve(survival[known], survived[known], group_count)
