"""Auditing a cohort, with the options that a review saves as defaults."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import Any, Literal

from bayestrees.types import Progress
from traumasurv.clinical.normalization import to_header_key
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.analysis import Audit as Audit
from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, Benchmark
from traumasurv.evaluation.audit.funnel import list_funnel_columns
from traumasurv.evaluation.audit.scope import AuditOptions, RowSelection, find_last_period
from traumasurv.model.survival import SurvivalModel
from traumasurv.review.database import AuditDefaults
from traumasurv.review.deidentification import list_optional_columns
from traumasurv.workflows.predict import ModelSource, resolve_model, select_models

PeriodUnit = Literal["quarter", "year"]


def resolve_benchmark(model: ModelSource) -> Benchmark:
    """Return `TRISS_BENCHMARK` if `model` is "triss" in any case, and otherwise the loaded model."""
    is_triss = isinstance(model, str) and model.lower() == TRISS_BENCHMARK
    return TRISS_BENCHMARK if is_triss else resolve_model(model)


def resolve_audit_defaults(
    defaults: AuditDefaults, cohort: Cohort, *, is_saved_benchmark: bool = True, **overrides: Any
) -> tuple[AuditOptions, PeriodUnit | None]:
    """Return the `options` and `last` for `run_audit` that the saved `defaults` give for `cohort`.

    Args:
        defaults: Its funnel column is dropped if `cohort` lacks it.
        is_saved_benchmark: False if the user chose the benchmark, which is then not adapted by default.
        overrides: Fields of `AuditOptions` that the user set. A first or last day replaces the saved period.
    """
    saved = AuditOptions(
        funnel=defaults.funnel
        if defaults.funnel and defaults.funnel in list_funnel_columns(cohort)
        else None,
        threshold=defaults.threshold,
        triss_set=defaults.triss_set,
        against_earlier=defaults.against_earlier and is_saved_benchmark,
    )
    options = replace(saved, **overrides)
    return options, None if options.first_day or options.last_day else defaults.last or None


def resolve_safe_columns(cohort: Cohort, names: Collection[str]) -> list[str]:
    """Return the headers of `cohort` that `names` denote, ignoring letter case and punctuation.

    Raise `InputError` for a name that is not an optional column, such as that of the ids.
    """
    headers = list_optional_columns(cohort)
    headers_by_key = {to_header_key(header): header for header in headers}
    for name in names:
        if to_header_key(name) not in headers_by_key:
            raise InputError(
                f"There is no column '{name}' to mark as safe. Choose from: {', '.join(headers) or 'none'}.",
                code="unknown_column",
            )
    return [name if name in headers else headers_by_key[to_header_key(name)] for name in names]


def run_audit(
    benchmark: Benchmark,
    cohort: Cohort,
    options: AuditOptions,
    *,
    last: PeriodUnit | None = None,
    where: Collection[str] = (),
    loaded: Mapping[str, SurvivalModel] | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Compare the deaths in `cohort` with those that `benchmark` expects, as set by `options`.

    Args:
        last: Audit the cohort's last complete calendar quarter or year. `options` must then have no days.
        where: Conditions that the rows must meet, such as "age>=65".
        loaded: Shipped models that are already loaded, by name.
    """
    if last and (options.first_day or options.last_day):
        raise InputError("Give `last`, or `first_day` and `last_day`, but not both.", "conflicting_options")
    if last:
        first_day, last_day = find_last_period(cohort, last, date.today())
        options = replace(options, first_day=first_day, last_day=last_day)
    if where:
        conditions = [where] if isinstance(where, str) else where
        options = replace(options, selection=RowSelection.from_conditions(cohort, *conditions))
    populations = select_models(None, loaded) if loaded else None
    return audit_cohort(benchmark, cohort, options, populations=populations, progress=progress)
