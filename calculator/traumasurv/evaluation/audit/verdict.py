"""An audit's verdict against each benchmark, and the data quality checks that can block it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, Self

import numpy as np

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.completeness import MAX_MISSING_FRACTION
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, AuditData, Benchmark, BenchmarkPrediction
from traumasurv.evaluation.audit.scope import AuditOptions, RowSelection
from traumasurv.evaluation.statistics.observed_expected import (
    DeathCountDistribution,
    DistributionTail,
    ObservedExpected,
)
from traumasurv.formatting import format_count, format_list
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.store import load_model
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training_overlap import find_training_rows

Verdict = Literal["more", "fewer", "as expected", "cannot tell"]
_VERDICT_BY_TAIL: dict[DistributionTail, Verdict] = {"above": "more", "below": "fewer", None: "as expected"}
_MIN_COMPLETE_FRACTION = 0.1  # of the records
_UNRESOLVED_TEXTS = {  # blocker code: (description of the rows, remedy)
    "missing_outcomes": ("with a missing or unreadable outcome", "fill in the outcomes or map their words"),
    "unreadable_cells": ("with an unreadable cell", "mend the cells"),
    "missing_triss": ("without a TRISS value", "complete the records"),
}


@dataclass(frozen=True)
class VerdictBlocker:
    """A reason why there is no verdict, and its remedy."""

    code: str = field(repr=False)  # identifies the cause whatever the wording; not in the JSON output
    reason: str
    cure: str


def determine_verdict(
    audit_data: AuditData, selection: RowSelection | None = None, earlier: Cohort | None = None
) -> tuple[Verdict, list[VerdictBlocker]]:
    """Return the verdict for `audit_data`, and the blockers if it is "cannot tell".

    Args:
        selection: The selection of audited rows, which blocks the verdict if it depends on the outcome.
        earlier: The rows that the model was adapted on for this audit.
    """
    rows, died = audit_data.is_included, audit_data.died
    if not rows.any():
        reason = "No patient has a probability."
        return "cannot tell", [VerdictBlocker("no_predictions", reason, "Compare with something else.")]
    verdict = _compute_raw_verdict(audit_data, rows, audit_data.is_complete, died)
    has_one_outcome = len(np.unique(died[rows])) == 1
    if selection and (selection.by_outcome or (has_one_outcome and verdict != "as expected")):
        reason = "The selection goes by the outcome, or holds only one, so its deaths measure nothing."
        remedy = "Select patients by what was known on arrival."
        return "cannot tell", [VerdictBlocker("selection_by_outcome", reason, remedy)]
    blockers = [*_check_completeness(audit_data), *_check_unresolved_rows(audit_data, verdict)]
    if earlier:
        blockers += _check_earlier_rows(audit_data, verdict, earlier)
    if verdict == "cannot tell" and not blockers:
        blockers.append(_build_bias_blocker(audit_data))
    return ("cannot tell" if blockers else verdict), blockers


def detect_missingness_bias(died: Array, rows: Array, complete: Array) -> DistributionTail:
    """Return "above" or "below" if deaths are over- or underrepresented in incomplete records, else None.

    `died`, `rows` (the rows to test) and `complete` are masks of shape (patients,).
    """
    incomplete = died[rows & ~complete]
    if not incomplete.size:
        return None
    risks = np.full(incomplete.size, died[rows].mean())
    null_distribution = DeathCountDistribution(risks, variance_fraction=incomplete.size / rows.sum())
    return null_distribution.find_tail(int(incomplete.sum()))


def _compute_raw_verdict(audit_data: AuditData, rows: Array, complete: Array, died: Array) -> Verdict:
    """Return the verdict on `rows`, ignoring blockers. A difference must show in `complete` and all records.

    Incomplete records of deaths cause a deficit among complete records and an excess among all records.
    Incomplete records of survivors cause the opposite. Neither can move both in the same direction.
    """
    tail = audit_data.find_tail(rows & complete, died)
    if tail is None or tail == audit_data.find_tail(rows, died):
        return _VERDICT_BY_TAIL[tail]
    return "as expected" if detect_missingness_bias(died, rows, complete) in (None, tail) else "cannot tell"


def _build_bias_blocker(audit_data: AuditData) -> VerdictBlocker:
    tail = detect_missingness_bias(audit_data.died, audit_data.is_included, audit_data.is_complete)
    direction, outcome = ("fewer", "deaths") if tail == "above" else ("more", "survivors")
    return VerdictBlocker(
        "missingness_bias",
        f"The complete records show {direction} deaths than expected, but the incomplete ones hold more "
        f"than their share of the {outcome}, which may be the whole cause.",
        f"Complete the records of the {outcome}.",
    )


def _check_completeness(audit_data: AuditData) -> Iterator[VerdictBlocker]:
    rows = audit_data.cohort.usable & audit_data.benchmark.is_covered
    fractions = {name: float(mask[rows].mean()) for name, mask in audit_data.missing_masks.items()}
    if absent := [name for name in audit_data.required_items if fractions[name] > MAX_MISSING_FRACTION]:
        extent = format_list([f"{fractions[name]:.0%} lack {name}" for name in absent])
        yield VerdictBlocker(
            "mostly_missing_items",
            f"Too little is known of how sick the patients were: {extent}.",
            f"Add {format_list(absent)} to the export, or map the column that holds each. If that was never "
            "recorded, compare with your own earlier patients.",
        )
    elif (complete_fraction := audit_data.is_complete[rows].mean()) < _MIN_COMPLETE_FRACTION:
        most_missing = max(fractions, key=lambda name: fractions[name])
        reason = f"Only {complete_fraction:.0%} of the records are complete."
        yield VerdictBlocker("few_complete_records", reason, f"Fill in {most_missing} first.")


def _check_unresolved_rows(audit_data: AuditData, verdict: Verdict) -> Iterator[VerdictBlocker]:
    """Yield a blocker if including the unresolved rows changes `verdict`.

    Missing outcomes are tried as all alive and as all dead. The blocker has the code of its first cause.
    """
    cohort = audit_data.cohort
    if not audit_data.is_unresolved.any():
        return
    rows = audit_data.is_included | audit_data.is_unresolved
    unknown, complete = rows & cohort.missing_outcome, audit_data.is_complete | cohort.rejected
    scenarios = audit_data.died, audit_data.died | unknown
    if all(_compute_raw_verdict(audit_data, rows, complete, died) == verdict for died in scenarios):
        return
    causes = {
        "missing_outcomes": unknown,
        "unreadable_cells": rows & cohort.rejected & ~unknown,
        "missing_triss": rows & cohort.usable & ~audit_data.is_included,
    }
    counts = {code: int(mask.sum()) for code, mask in causes.items() if mask.any()}
    reasons = [f"{format_count(count, 'row')} {_UNRESOLVED_TEXTS[code][0]}" for code, count in counts.items()]
    remedies = [_UNRESOLVED_TEXTS[code][1] for code in counts]
    yield VerdictBlocker(
        next(iter(counts)),
        f"The answer could be changed by {format_list(reasons)}.",
        f"{format_list(remedies).capitalize()}, then audit again.",
    )


def _check_earlier_rows(audit_data: AuditData, verdict: Verdict, earlier: Cohort) -> Iterator[VerdictBlocker]:
    """Yield a blocker if `verdict` changes when the odds include all possible unused deaths in `earlier`."""
    died = earlier.survived == 0
    unusable_count = int(np.sum(earlier.missing_outcome | (died & earlier.rejected)))
    odds_factor = 1 + unusable_count / np.sum(died & earlier.usable)
    adjusted = replace(audit_data, benchmark=audit_data.benchmark.scale_death_odds(odds_factor))
    if _compute_raw_verdict(adjusted, adjusted.is_included, adjusted.is_complete, adjusted.died) != verdict:
        count_text = format_count(unusable_count, "earlier row")
        yield VerdictBlocker(
            "unusable_earlier_rows",
            f"The answer could be changed by {count_text} that could not be used.",
            "Fill in their outcomes and mend their cells, then audit again.",
        )


@dataclass(frozen=True)
class BenchmarkResult:
    """The audited patients' result against one benchmark."""

    name: str  # as in `--model`
    against: str  # the display name
    verdict: Verdict
    obstacles: list[VerdictBlocker]  # why the verdict is "cannot tell"
    everyone: ObservedExpected | None  # all patients with a probability from the benchmark
    complete: ObservedExpected | None  # those of them with a complete record
    own_patients: int  # how many of them the model was trained or adapted on

    @classmethod
    def from_audit_data(
        cls, audit_data: AuditData, options: AuditOptions, earlier: Cohort | None = None
    ) -> Self:
        """Evaluate `audit_data` against its benchmark. `earlier` is as in `determine_verdict`."""
        card = audit_data.benchmark.card
        verdict, blockers = determine_verdict(audit_data, options.selection, earlier)
        audit_data = replace(audit_data, has_verdict=not blockers)
        return cls(
            card.name if card else TRISS_BENCHMARK,
            card.population if card else f"TRISS ({options.triss_set})",
            verdict,
            blockers,
            audit_data.compare_deaths(audit_data.is_included),
            audit_data.compare_deaths(audit_data.is_complete),
            int(find_training_rows(card, audit_data.cohort).sum()) if card else 0,
        )


def evaluate_other_benchmarks(
    chosen: Benchmark,
    populations: Sequence[SurvivalModel] | None,
    audit_data: AuditData,
    scores: ClinicalScores,
    options: AuditOptions,
    progress: Progress | None,
) -> Iterator[BenchmarkResult]:
    """Yield the results of the patients in `audit_data` against `populations` and TRISS, except `chosen`.

    If `populations` is None, the shipped population models are used.
    """
    models = _load_population_benchmarks() if populations is None else populations
    others: list[Benchmark] = [*models, TRISS_BENCHMARK]
    others = [other for other in others if get_benchmark_checksum(other) != get_benchmark_checksum(chosen)]
    cohort = audit_data.cohort
    for index, other in enumerate(others):
        other_progress = scale_progress(progress, index / len(others), (index + 1) / len(others))
        prediction = BenchmarkPrediction.from_benchmark(other, cohort.patients, scores, other_progress)
        prediction = prediction.mark_as_subgroup(audit_data.benchmark.parent_row_count)
        yield BenchmarkResult.from_audit_data(AuditData.from_cohort(cohort, scores, prediction), options)


def get_benchmark_checksum(benchmark: Benchmark) -> str | None:
    """Return the checksum of `benchmark`, or None for TRISS."""
    return None if benchmark == TRISS_BENCHMARK else benchmark.checksum


def adapt_on_earlier_rows(
    model: Benchmark, earlier: Cohort, options: AuditOptions, progress: Progress | None
) -> SurvivalModel:
    """Return `model` adapted on `earlier`, the rows before `options.first_day`."""
    from traumasurv.model.training.adaptation import adapt_to_cohort  # the sampler is slow to load

    if model == TRISS_BENCHMARK:
        raise InputError("TRISS cannot be adapted to earlier patients. Start from a model, such as india.")
    if not options.first_day:
        raise InputError(
            "To compare with earlier patients, pick a period, such as the last quarter.",
            code="period_required",
        )
    if not earlier.usable.any():
        raise InputError(
            f"No patient with an outcome arrived before {options.first_day}, to compare with.",
            code="no_earlier_patients",
        )
    training = replace(earlier, name=f"{earlier.name} before {options.first_day}")
    adapted = adapt_to_cohort(model, training, progress=progress)
    population = f"This file's own patients before {options.first_day}"
    return replace(adapted, card=replace(adapted.card, population=population))


@cache
def _load_population_benchmarks() -> list[SurvivalModel]:
    return [load_model(name) for name in POPULATIONS]
