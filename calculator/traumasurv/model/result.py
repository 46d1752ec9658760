"""One patient's result, as displayed by the window, the PDF and the command line."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from traumasurv.clinical.inputs import ModelInputs
from traumasurv.clinical.patients import Patient
from traumasurv.formatting import format_brief_repr, format_percent, format_percent_range
from traumasurv.model.card import ModelCard


@dataclass(frozen=True)
class ScoreRange:
    """Bounds of a clinical score. The score is exact if `low` equals `high`."""

    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """One model's posterior mean survival, with its credible interval of probability mass `level`."""

    survival: float
    lower: float
    upper: float
    level: float
    draws: NDArray[np.float32]  # equally likely probabilities of survival, shape (draws,)
    is_bimodal: bool
    # Training patients with the same age band, injury type, worst region and grade. None if age or a
    # region is missing, or if the count is below `MIN_SIMILAR_PATIENTS`.
    similar_patients: int | None
    is_extrapolated: bool

    __repr__ = format_brief_repr


@dataclass(frozen=True, eq=False)
class ModelAnswer:
    card: ModelCard
    checksum: str
    estimate: Estimate | None  # None if the model does not support the injury type
    output_row: dict[str, float | None]  # the numeric columns that `score` writes for this patient
    notes: tuple[str, ...]  # model caveats: unsupported injury type, ignored inputs, extrapolation

    def __repr__(self) -> str:
        summary = "not given"
        if estimate := self.estimate:
            interval = format_percent_range(estimate.lower, estimate.upper)
            summary = f"{format_percent(estimate.survival)} ({100 * estimate.level:g}% interval {interval})"
        return " ".join([f"{self.card.name}: survival {summary}.", *self.notes])


@dataclass(frozen=True, eq=False)
class Result:
    patient: Patient
    inputs: ModelInputs  # union over all assessed models
    answers: tuple[ModelAnswer, ...]
    gcs: ScoreRange | None
    rts: ScoreRange | None
    gap: ScoreRange | None
    mgap: ScoreRange | None
    iss: ScoreRange | None
    iss_lower_bound: int  # ISS of the known regions, for use when `iss` is None
    triss: ScoreRange | None
    triss_set: str
    missing_triss_reason: str
    unknown: tuple[str, ...]  # names of the missing inputs
    provisional: bool  # True if any region is missing
    notes: tuple[str, ...]  # model-independent notes, such as on burns, children and untestable GCS

    def __repr__(self) -> str:
        suffix = ", so this is provisional" if self.provisional else ""
        unknown = f"Tests unknown: {len(self.unknown)}{suffix}."
        return f"<Result {' '.join([*map(repr, self.answers), *self.notes, unknown])}>"

    @property
    def survival(self) -> float | None:
        """The probability of survival of a single-model result, or None for an unsupported injury type."""
        return self._get_single_value("survival")

    @property
    def lower(self) -> float | None:
        return self._get_single_value("lower")

    @property
    def upper(self) -> float | None:
        return self._get_single_value("upper")

    def _get_single_value(self, column: str) -> float | None:
        if len(self.answers) != 1:
            raise AttributeError(
                f"{column} needs 1 model, but {len(self.answers)} were assessed: use `answers`"
            )
        return self.answers[0].output_row[column]
