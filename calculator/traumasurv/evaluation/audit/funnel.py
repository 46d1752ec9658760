"""Funnel comparison of units (the values of a column, such as teams) with their pooled death rate."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.column_kinds import ColumnKind, infer_column_kind, is_provider_header
from traumasurv.cohorts.predictors import get_source_columns
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.data import AUDIT_LEVEL, AuditData
from traumasurv.evaluation.audit.scope import PERIOD_FREQUENCIES
from traumasurv.evaluation.statistics.distributions import clip_probability, from_log_odds, to_log_odds
from traumasurv.evaluation.statistics.observed_expected import DeathCountDistribution, ObservedExpected

FUNNEL_FALSE_ALARM_RATE = 0.02  # maximum probability that any unit is flagged by chance
MAX_FUNNEL_UNITS = 200
MISSING_UNIT_LABEL = "(blank)"
_MIN_FUNNEL_LEVEL = 0.998
_MAX_UNIT_LABEL_LENGTH = 12
_MAX_NUMERIC_UNITS = 12  # a column with more distinct numbers holds measurements
_FUNNEL_ROLES = ("", "mechanism")  # the roles of the columns that may be compared
_FUNNEL_INPUTS = ("gender", "injury_type")
_SLOPE_GRID = np.geomspace(0.1, 3, 25)
_LOG_SLOPE_PRIOR_SD = 0.5
_SLOPE_SAMPLE_SIZE = 20_000  # maximum number of patients used to fit the slope
_UNIT_SD_GRID = np.linspace(0, 2, 81)[1:]  # standard deviation of the units' log-odds shifts
_UNIT_SD_PRIOR_SCALE = 0.5  # of the half-normal prior on that standard deviation


def recalibrate_risks(risks: Array, died: Array) -> Array:
    """Return `risks` with the best-fitting log-odds slope, shifted so that they sum to the count of `died`.

    Without the slope, an overconfident model would make the units' ranges too narrow.
    """
    log_odds = to_log_odds(risks)
    sample = np.lexsort([died, log_odds])[:: len(risks) // _SLOPE_SAMPLE_SIZE + 1]

    def compute_loss(slope: float) -> float:
        fitted = _shift_to_observed(slope * log_odds[sample], died[sample])
        penalty = (np.log(slope) / _LOG_SLOPE_PRIOR_SD) ** 2 / 2
        return float(np.sum(np.logaddexp(0, fitted) - died[sample] * fitted) + penalty)

    best_slope = min(_SLOPE_GRID, key=compute_loss)
    return clip_probability(from_log_odds(_shift_to_observed(best_slope * log_odds, died)))


def shrink_unit_shifts(shifts: Array, variances: Array) -> Array:
    """Return the posterior means of the units' true shifts, given estimated `shifts` and their `variances`.

    The prior is normal with mean 0 and a standard deviation that is inferred from the units.
    """
    total = _UNIT_SD_GRID[:, None] ** 2 + variances
    log_likelihood = -(np.log(total) + shifts**2 / total).sum(axis=1) / 2
    log_weights = log_likelihood - (_UNIT_SD_GRID / _UNIT_SD_PRIOR_SCALE) ** 2 / 2
    shrinkage = np.average(1 - variances / total, axis=0, weights=np.exp(log_weights - log_weights.max()))
    return np.asarray(shrinkage * shifts)


def _shift_to_observed(log_odds: Array, died: Array) -> Array:
    """Shift `log_odds` so that the expected deaths match `died`. Zero deaths or survivors count as 0.5."""
    death_count = float(np.clip(died.sum(), 0.5, len(died) - 0.5))
    clipped = to_log_odds(from_log_odds(log_odds))
    return np.asarray(clipped + DeathCountDistribution(from_log_odds(clipped)).solve_shift(death_count))


@dataclass(frozen=True)
class FunnelUnit(ObservedExpected):
    """One unit, with expected deaths recalibrated to all the audited patients."""

    shrunk_ratio: float  # shrunk toward 1, more strongly for a small unit and for similar units


@dataclass(frozen=True, eq=False)
class Funnel:
    column: str
    level: float
    units: dict[str, FunnelUnit]

    @classmethod
    def from_audit_data(cls, audit_data: AuditData, column: str) -> Self:
        """Compare the units of `column` in `audit_data` with each other."""
        codes, names = pd.factorize(_get_unit_names(audit_data.cohort, column), sort=True)
        if len(names) > MAX_FUNNEL_UNITS:
            raise InputError(
                f"'{column}' has {len(names):,} different values, "
                f"and a funnel plot takes {MAX_FUNNEL_UNITS} at most. "
                "Choose a column that groups patients, such as a team or a ward.",
                code="too_many_units",
            )
        totals = _compare_units(audit_data, audit_data.is_included, codes)
        level, units = max(_MIN_FUNNEL_LEVEL, 1 - FUNNEL_FALSE_ALARM_RATE / len(totals)), {}
        complete_rows = audit_data.is_included & audit_data.is_complete
        get_complete_totals = cache(lambda: _compare_units(audit_data, complete_rows, codes))

        def is_confirmed(code: int, deaths: ObservedExpected) -> bool:
            """Return whether unit `code` stays an outlier with unresolved rows and among complete records.

            Unresolved deaths in other units lower the pooled rate, which inflates this unit's ratio.
            """
            in_unit = codes == code
            hidden_deaths = np.sum(audit_data.is_unresolved & (audit_data.cohort.survived != 1) & ~in_unit)
            total_expected = sum(distribution.mean for distribution, _ in totals.values())
            margin = round(hidden_deaths * deaths.expected / total_expected)
            is_robust = audit_data.is_robust_outlier(replace(deaths, most=deaths.most + margin), in_unit)
            complete = get_complete_totals().get(code) if is_robust else None
            return complete is not None and complete[0].find_tail(complete[1], AUDIT_LEVEL) == deaths.tail

        for code, shrunk in zip(totals, _compute_shrunk_ratios(list(totals.values())), strict=True):
            deaths = ObservedExpected.from_distribution(*totals[code], level)
            deaths = deaths if is_confirmed(code, deaths) else replace(deaths, outside=None)
            units[str(names[code])] = FunnelUnit(**vars(deaths), shrunk_ratio=float(shrunk))
        return cls(column, level, units)

    @property
    def labels(self) -> dict[str, str]:
        """Each unit's plot label: its name, or its row number in the table if any name is long."""
        names_fit = max(map(len, self.units)) <= _MAX_UNIT_LABEL_LENGTH
        return {name: name if names_fit else f"#{number}" for number, name in enumerate(self.units, start=1)}


def list_funnel_columns(cohort: Cohort) -> list[str]:
    """Return the custom columns of `cohort` that group patients but identify none, then the standard ones."""

    def is_grouping_column(cells: pd.Series[str]) -> bool:
        kind, is_provider = infer_column_kind(cells), is_provider_header(str(cells.name))
        if kind is ColumnKind.NUMBER or (is_provider and kind is not ColumnKind.DATE):
            return cells.nunique() <= (MAX_FUNNEL_UNITS if is_provider else _MAX_NUMERIC_UNITS)
        return kind is ColumnKind.CATEGORY

    custom = [name for name, cells in _get_custom_unit_columns(cohort).items() if is_grouping_column(cells)]
    return list(dict.fromkeys([*custom, *_list_standard_unit_columns(cohort)]))


def _get_custom_unit_columns(cohort: Cohort) -> dict[str, pd.Series[str]]:
    columns = get_source_columns(cohort)
    return {name: cells for name, cells in columns.items() if cohort.roles.get(name, "") in _FUNNEL_ROLES}


def _list_standard_unit_columns(cohort: Cohort) -> list[str]:
    return [*(PERIOD_FREQUENCIES if "arrival_date" in cohort.metadata else ()), *_FUNNEL_INPUTS]


def _compare_units(
    audit_data: AuditData, rows: Array, codes: Array
) -> dict[int, tuple[DeathCountDistribution, int]]:
    """Return the death distribution and observed deaths of each unit in `codes`, among `rows`.

    Only the model uncertainty that differs between units is included.
    """
    if not rows.any():
        return {}
    benchmark, died = audit_data.benchmark, audit_data.died[rows]
    codes, rows = codes[rows], np.flatnonzero(rows)
    risks, pooled_shift = recalibrate_risks(benchmark.risks[rows], died), benchmark.compute_shared_shift(rows)
    variances = risks * (1 - risks)
    units = {}
    for code in np.unique(codes).tolist():
        mask = codes == code
        sd = benchmark.compute_shared_sd(rows[mask], pooled_shift)
        fraction = variances[mask].sum() / variances.sum()
        units[code] = DeathCountDistribution(risks[mask], sd, fraction), int(died[mask].sum())
    return units


def _compute_shrunk_ratios(units: list[tuple[DeathCountDistribution, int]]) -> Array:
    """Return shrunk observed / expected ratios. Excess deaths / variance approximates a log-odds shift."""
    moments = [(distribution.mean, distribution.variance, deaths) for distribution, deaths in units]
    expected, variance, observed = np.array(moments).T
    shifts = shrink_unit_shifts((observed - expected) / variance, 1 / variance)
    return np.asarray(1 + shifts * variance / expected)


def _get_unit_names(cohort: Cohort, column: str) -> pd.Series[str]:
    custom = _get_custom_unit_columns(cohort)
    available = [*custom, *_list_standard_unit_columns(cohort)]
    name = column if column in available else {name.lower(): name for name in available}.get(column.lower())
    if name is None:
        choices = ", ".join(list_funnel_columns(cohort))
        raise InputError(
            f"There is no column '{column}' to plot by. Choose from: {choices}.", code="unknown_column"
        )
    if name in custom:
        values = custom[name]
    elif name in PERIOD_FREQUENCIES:
        values = cohort.metadata["arrival_date"].dt.to_period(PERIOD_FREQUENCIES[name])
    else:
        values = pd.Series(cohort.patients[name]).map(dict(FIELDS[name].value_labels))
    return values.astype("str").str.strip().fillna("").replace("", MISSING_UNIT_LABEL)
