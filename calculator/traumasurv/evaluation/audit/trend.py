"""Deaths over time: by calendar period, as a variable life-adjusted display (VLAD), and as a CUSUM.

The CUSUM is the risk-adjusted chart of Steiner and others (2000), evaluated at the end of each step
of several patients.
"""

import math
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.cohorts.cohort import Cohort
from traumasurv.evaluation.audit.data import AUDIT_LEVEL, AuditData
from traumasurv.evaluation.audit.scope import PERIOD_FREQUENCIES, get_arrival_dates
from traumasurv.evaluation.statistics.distributions import from_log_odds, to_log_odds

MAX_TREND_QUARTERS = 12  # a longer audit is grouped by year
MAX_EARLIER_PERIODS = 7  # shown in the trend before the audited periods
_VLAD_POINT_COUNT, _VLAD_BAND_POINT_COUNT = 1500, 16
_MAX_CUSUM_STEPS = 750
CUSUM_ODDS_RATIO = 2  # the alternative hypothesis
CUSUM_FALSE_ALARM_RATE = 0.05
_CUSUM_SIMULATION_COUNT = 2000
_CUSUM_LIMIT_EPSILON = 1e-9


def compute_cusum(risks: Array, died: Array, step: Array, included: Array | bool = True) -> Array:
    """Return the CUSUM after each step, shape (steps,).

    `risks`, `died`, the 0-based `step` index and the mask `included` have shape (patients,).
    """
    log_ratios = died * math.log(CUSUM_ODDS_RATIO) - _compute_cusum_penalty(risks)
    return _accumulate_cusum(np.bincount(step, included * log_ratios))


def simulate_cusum_limit(risks: Array, step: Array, shared_sd: float) -> float:
    """Return the limit that simulated in-control hospitals exceed at `CUSUM_FALSE_ALARM_RATE`.

    `risks` and `step` are as in `compute_cusum`. Each hospital's log odds share a normal error with standard
    deviation `shared_sd`. A step's deaths are binomial with the exact mean. The trial count that matches
    the variance is rarely an integer, so it is rounded at random to preserve the variance on average.
    """
    rng = np.random.default_rng(0)
    mean = np.bincount(step, risks)
    exact_trials = mean**2 / np.bincount(step, risks**2)
    min_trials = np.maximum(np.floor(exact_trials), np.ceil(mean))
    round_up = rng.random(len(mean)) < (1 - min_trials / exact_trials) * (min_trials + 1)
    trials = (min_trials + round_up).astype(int)
    shifts = rng.normal(0, shared_sd, (_CUSUM_SIMULATION_COUNT, 1))
    deaths = rng.binomial(trials, from_log_odds(to_log_odds(mean / trials) + shifts))
    log_ratios = deaths * math.log(CUSUM_ODDS_RATIO) - np.bincount(step, _compute_cusum_penalty(risks))
    maxima = _accumulate_cusum(log_ratios).max(axis=1)
    return float(np.quantile(maxima, 1 - CUSUM_FALSE_ALARM_RATE, method="higher")) + _CUSUM_LIMIT_EPSILON


def _compute_cusum_penalty(risks: Array) -> Array:
    """Return what each patient subtracts from the log likelihood ratio. A death adds the log odds ratio."""
    return np.asarray(np.log1p((CUSUM_ODDS_RATIO - 1) * risks))


def _accumulate_cusum(log_ratios: Array) -> Array:
    """Return the cumulative sum of `log_ratios` along the last axis, reset whenever it falls below zero."""
    total = np.cumsum(log_ratios, axis=-1)
    return np.asarray(total - np.minimum.accumulate(np.minimum(total, 0), axis=-1))


def choose_period_unit(cohort: Cohort) -> str:
    """Return "quarter", or "year" if `cohort` has arrivals in more than `MAX_TREND_QUARTERS` quarters."""
    return "quarter" if len(group_by_period(cohort, "quarter")) <= MAX_TREND_QUARTERS else "year"


def group_by_period(cohort: Cohort, unit: str) -> dict[str, Array]:
    """Return a row mask for each calendar `unit` in which `cohort` has arrivals, in chronological order."""
    periods = pd.DatetimeIndex(get_arrival_dates(cohort)).to_period(PERIOD_FREQUENCIES[unit])
    codes, names = pd.factorize(periods, sort=True)
    return {str(name): codes == code for code, name in enumerate(names)}


def find_earlier_periods(earlier: Cohort, unit: str, first_day: date) -> dict[str, Array]:
    """Return masks of `earlier` for its last `MAX_EARLIER_PERIODS` periods before that of `first_day`."""
    current = str(pd.Period(first_day, PERIOD_FREQUENCIES[unit]))
    periods = [(name, rows) for name, rows in group_by_period(earlier, unit).items() if name != current]
    return dict(periods[-MAX_EARLIER_PERIODS:])


@dataclass(frozen=True, eq=False)
class VladCurve:
    """Cumulative observed minus expected survivors, at evenly spaced patient counts."""

    patients: Array
    model: Array
    low: Array  # its 95% range at each point
    high: Array
    triss: Array | None  # constant across patients without a TRISS value
    dates: list[date | None]  # empty if no patient has a date, in which case rows are in file order

    @classmethod
    def from_audit_data(cls, audit_data: AuditData, triss: Array | None) -> Self:
        """Build the curves of `audit_data` and `triss`, if any, in arrival order with undated rows last."""
        arrivals, order = _sort_by_arrival(audit_data)
        counts = np.unique(np.linspace(0, len(order), _VLAD_POINT_COUNT).round().astype(int))

        def accumulate_excess(predicted: Array) -> Array:
            excess = (audit_data.cohort.survived - predicted)[order]
            return np.asarray(np.append(0, np.nancumsum(excess))[counts])

        fractions = np.linspace(0, 1, _VLAD_BAND_POINT_COUNT + 1) ** 2
        knots = np.unique(np.ceil(len(order) * fractions).astype(int))
        distributions = (audit_data.benchmark.build_distribution(order[:knot]) for knot in knots[1:])
        ranges = [d.mean - np.array(d.compute_central_range(AUDIT_LEVEL)) for d in distributions]
        high, low = (np.interp(counts, knots, bounds) for bounds in np.transpose([(0, 0), *ranges]))
        dates = [] if np.isnat(arrivals[0]) else arrivals[np.maximum(counts - 1, 0)].tolist()
        triss_curve = None if triss is None or np.isnan(triss[order]).all() else accumulate_excess(triss)
        return cls(counts, accumulate_excess(audit_data.survival), low, high, triss_curve, dates)


@dataclass(frozen=True, eq=False)
class CusumCurve:
    """The CUSUM for a doubling of the odds of death, at the end of each day or run of days."""

    dates: list[date]
    values: Array  # the minimum of the CUSUM of all records and that of the complete records
    limit: float
    false_alarms: float  # the probability that an in-control hospital exceeds `limit` during this audit
    alarm: date | None  # the first date on which `values` exceeds `limit`

    @classmethod
    def from_audit_data(cls, audit_data: AuditData) -> Self | None:
        """Build the chart of the dated patients in `audit_data`, or return None if there are none.

        The result does not depend on the row order, because a file may be sorted by outcome.
        """
        days, order = _sort_by_arrival(audit_data)
        days, order = days[~np.isnat(days)], order[~np.isnat(days)]
        if not order.size:
            return None
        unique_days, day_indices = np.unique(days, return_inverse=True)
        step = day_indices * min(_MAX_CUSUM_STEPS, len(unique_days)) // len(unique_days)
        risks, died = audit_data.benchmark.risks[order], audit_data.died[order]
        complete = audit_data.is_complete[order]
        values = np.minimum(compute_cusum(risks, died, step), compute_cusum(risks, died, step, complete))
        limit = simulate_cusum_limit(risks, step, audit_data.benchmark.build_distribution(order).shared_sd)
        dates = days[np.cumsum(np.bincount(step)) - 1].tolist()
        alarm = dates[np.argmax(values > limit)] if audit_data.has_verdict and values.max() > limit else None
        return cls(dates, values, limit, CUSUM_FALSE_ALARM_RATE, alarm)


def _sort_by_arrival(audit_data: AuditData) -> tuple[Array, Array]:
    """Return the arrival dates and row indices of the included patients, sorted by date."""
    dates = get_arrival_dates(audit_data.cohort)
    order = np.argsort(dates, kind="stable")
    order = order[audit_data.is_included[order]]
    return dates[order], order
