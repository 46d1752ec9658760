"""Outcomes and benchmark predictions, from which all audit statistics are computed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from bayestrees.parallel import scale_progress
from bayestrees.types import Array, Progress
from traumasurv.clinical.completeness import ESSENTIAL_ITEMS, RECORD_ITEM_INPUTS
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.clinical.screening import BURN
from traumasurv.cohorts.cohort import Cohort
from traumasurv.evaluation.statistics.distributions import clip_probability
from traumasurv.evaluation.statistics.observed_expected import (
    DeathCountDistribution,
    DistributionTail,
    ObservedExpected,
)
from traumasurv.evaluation.subgroups import compute_complete_mask, find_missing_items
from traumasurv.model.card import ModelCard
from traumasurv.model.prediction import Prediction, predict_joint_draws
from traumasurv.model.survival import SurvivalModel

TRISS_BENCHMARK: Literal["triss"] = "triss"
Benchmark = SurvivalModel | Literal["triss"]
AUDIT_LEVEL = 0.95
_SUBGROUP_PRIOR_SD = 0.7  # of the log-odds shift of a subgroup that is absent from the training data


@dataclass(frozen=True, eq=False)
class BenchmarkPrediction:
    """The predictions of a benchmark, either a model or TRISS, for a set of patients."""

    card: ModelCard | None  # None for TRISS
    prediction: Prediction  # NaN for patients to whom the benchmark gives no probability
    is_covered: Array  # patients who have a probability, or would with a complete record
    draw_deviations: Array  # (patients, draws): each draw minus the patient's mean
    parent_row_count: int = 0  # in a subgroup analysis, the row count of all subgroups; otherwise 0

    @classmethod
    def from_benchmark(
        cls,
        benchmark: Benchmark,
        patients: Patients,
        scores: ClinicalScores,
        progress: Progress | None = None,
    ) -> Self:
        """Predict survival for `patients` with `benchmark`. For TRISS, the values come from `scores`."""
        if benchmark == TRISS_BENCHMARK:  # its coefficients count as exact
            survival = scores.testable_triss
            covered = (patients["injury_type"] != BURN) & ~(scores.gcs_low < scores.gcs_high)
            return cls(None, Prediction(survival, survival, survival), covered, np.zeros((len(patients), 1)))
        prediction = benchmark.predict(patients, progress=scale_progress(progress, 0, 0.8))
        deviations = predict_joint_draws(benchmark, patients, scale_progress(progress, 0.8, 1))
        deviations -= deviations.mean(axis=1, keepdims=True)
        return cls(benchmark.card, prediction, ~np.isnan(prediction.survival), deviations)

    def take_rows(self, rows: Array) -> Self:
        """Return the predictions for `rows`, a mask or an index array."""
        prediction = Prediction(*(values[rows] for values in self.prediction))
        covered, deviations = self.is_covered[rows], self.draw_deviations[rows]
        return replace(self, prediction=prediction, is_covered=covered, draw_deviations=deviations)

    def scale_death_odds(self, factor: float) -> Self:
        """Return a copy with every patient's odds of death multiplied by `factor`."""
        return replace(self, prediction=Prediction(*(x / (x + factor * (1 - x)) for x in self.prediction)))

    def mark_as_subgroup(self, parent_row_count: int) -> Self:
        """Return a copy with `parent_row_count` set, unless it is already nonzero."""
        return replace(self, parent_row_count=self.parent_row_count or parent_row_count)

    @cached_property
    def risks(self) -> Array:
        """Each patient's risk of death. Missing risks are imputed with the mean, for sensitivity analysis."""
        risks = 1 - self.prediction.survival
        known = risks[~np.isnan(risks)]
        return clip_probability(np.nan_to_num(risks, nan=known.mean() if known.size else 0.5))

    def build_distribution(self, rows: Array) -> DeathCountDistribution:
        """Return the distribution of the death count among `rows`, including model uncertainty."""
        shared_sd = math.hypot(self.compute_shared_sd(rows), self._compute_subgroup_sd(rows))
        return DeathCountDistribution(self.risks[rows], shared_sd)

    def compute_shared_shift(self, rows: Array) -> Array:
        """Return the shift in the log odds of survival that `rows` share in each draw, shape (draws,)."""
        return np.asarray(self.draw_deviations[rows].sum(axis=0, dtype=float) / self._compute_variance(rows))

    def compute_shared_sd(self, rows: Array, baseline_shift: Array | float = 0) -> float:
        """Return the standard deviation over draws of the shared shift of `rows` minus `baseline_shift`.

        Each patient's individual variance is subtracted, because the sampling variance already includes it.
        """
        individual_variance = self._patient_variances[rows].sum() / self._compute_variance(rows) ** 2
        total_variance = np.var(self.compute_shared_shift(rows) - baseline_shift)
        return math.sqrt(max(total_variance - individual_variance, 0))

    def _compute_subgroup_sd(self, rows: Array) -> float:
        """Return the uncertainty, absent from the draws, due to the model's pooling across subgroups.

        This is the posterior standard deviation of a free log-odds shift for `rows`, assuming that they
        make up the same fraction of the training cohort. It matters for a model adapted on few patients.
        """
        if not (self.card and self.parent_row_count):
            return 0
        information = self._compute_variance(rows) * self.card.patients / self.parent_row_count
        return float((_SUBGROUP_PRIOR_SD**-2 + information) ** -0.5)

    def _compute_variance(self, rows: Array) -> float:
        risks = self.risks[rows]
        return float(risks @ (1 - risks))

    @cached_property
    def _patient_variances(self) -> Array:
        deviations = self.draw_deviations
        return np.asarray(np.einsum("ij,ij->i", deviations, deviations) / deviations.shape[1])


@dataclass(frozen=True, eq=False)
class AuditData:
    """A cohort with its benchmark's predictions. Each array has one entry per row of `cohort`."""

    cohort: Cohort
    benchmark: BenchmarkPrediction
    required_items: list[str]  # items that a complete record must have, even if few records do
    missing_masks: dict[str, Array]  # for each item of a complete record, the rows that lack it
    has_verdict: bool = True  # if False, no group is flagged as an outlier

    @classmethod
    def from_cohort(cls, cohort: Cohort, scores: ClinicalScores, prediction: BenchmarkPrediction) -> Self:
        """Combine `cohort` with `prediction`, and find the missing items.

        A complete record need not have the items that the model ignores or was fitted without.
        """
        if not (card := prediction.card):
            required = [name for name in RECORD_ITEM_INPUTS if name != "gender"]
            return cls(cohort, prediction, required, find_missing_items(cohort, scores, required))
        ignored = set(card.ignored_tests)
        used = [name for name, inputs in RECORD_ITEM_INPUTS.items() if not set(inputs) <= ignored]
        required = [name for name in ESSENTIAL_ITEMS if name in used and name not in card.mostly_absent]
        masks = find_missing_items(cohort, scores, required)
        return cls(cohort, prediction, required, {name: mask for name, mask in masks.items() if name in used})

    @cached_property
    def survival(self) -> Array:
        """Predicted survival, with NaN for the rows that are excluded from all statistics."""
        return np.where(self.cohort.usable, self.benchmark.prediction.survival, np.nan)

    @cached_property
    def is_included(self) -> Array:
        return ~np.isnan(self.survival)

    @cached_property
    def died(self) -> Array:
        return np.asarray(self.cohort.survived == 0)

    @cached_property
    def is_complete(self) -> Array:
        return compute_complete_mask(self.missing_masks, len(self.cohort))

    @cached_property
    def is_unresolved(self) -> Array:
        """Mask of the excluded rows that would be included if their data were corrected."""
        return np.asarray(self.benchmark.is_covered & ~self.cohort.excluded & ~self.is_included)

    def compare_deaths(self, rows: Array, level: float = AUDIT_LEVEL) -> ObservedExpected | None:
        """Compare observed with expected deaths among the included `rows` at `level`.

        Return None if no row is included. `outside` is set only for a robust outlier whose complete records
        are in the same tail.
        """
        if not (included := rows & self.is_included).any():
            return None
        distribution = self.benchmark.build_distribution(included)
        deaths = ObservedExpected.from_distribution(distribution, int(self.died[included].sum()), level)
        complete = included & self.is_complete
        if self.is_robust_outlier(deaths, rows) and deaths.tail == self.find_tail(complete, self.died, level):
            return deaths
        return replace(deaths, outside=None)

    def is_robust_outlier(self, deaths: ObservedExpected, rows: Array) -> bool:
        """Return whether `deaths` stays outside its range for any outcomes of the unresolved `rows`."""
        unresolved = rows & self.is_unresolved
        min_deaths = deaths.observed + np.sum(self.died[unresolved] - self.benchmark.risks[unresolved])
        max_deaths = min_deaths + self.cohort.missing_outcome[unresolved].sum()
        is_outside = min_deaths > deaths.most if deaths.tail == "above" else max_deaths < deaths.fewest
        return bool(self.has_verdict and deaths.tail and is_outside)

    def compare_groups(self, groups: Mapping[str, Array]) -> dict[str, ObservedExpected]:
        """Run `compare_deaths` on each non-empty mask in `groups`, Bonferroni-corrected to 5% overall."""
        nonempty = {name: rows for name, rows in groups.items() if (rows & self.is_included).any()}
        level = 1 - (1 - AUDIT_LEVEL) / max(len(nonempty), 1)
        return {
            name: deaths for name, rows in nonempty.items() if (deaths := self.compare_deaths(rows, level))
        }

    def find_tail(self, rows: Array, died: Array, level: float = AUDIT_LEVEL) -> DistributionTail:
        """Return the tail at `level` of the count of `died` among `rows`, or None if in range or empty."""
        if not rows.any():
            return None
        return self.benchmark.build_distribution(rows).find_tail(int(died[rows].sum()), level)
