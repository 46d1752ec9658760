"""Calibration and convergence checks of a model on its training cohort.

A model describes patients with complete records. If an input is recorded mainly for the sickest patients,
their risk is extrapolated to everyone, and every audit looks too favorable. So a model must predict the
deaths among complete records and not many more than those of the whole cohort, or else exclude that input.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayestrees.ensemble import PROBIT_SCALE, to_probability
from bayestrees.types import Array
from traumasurv.clinical.inputs import SCREENING_INPUTS, ModelInputs
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import GCS_PARTS
from traumasurv.formatting import format_list
from traumasurv.model.card import ModelCard
from traumasurv.model.imputation.preprocessing import mask_unsupported_inputs
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training.data import MIN_RECORDED_VALUES, compute_unrecorded_masks
from traumasurv.model.training.sampling import MEDIAN_ESS_KEY, MEDIAN_R_HAT_KEY, SAMPLING_ERROR_KEY

_CALIBRATION_TOLERANCE = 0.07  # relative to the deaths among complete records
_MAX_EXCESS_FRACTION = 0.12  # relative to the deaths in the whole cohort
_MISFIT_WARNING_FRACTION = 0.15  # relative error above which the card has a warning
_SPARSE_INPUT_FRACTION = 1 / 3  # an input recorded for a smaller fraction of patients may be excluded
_MAX_MISSINGNESS_Z = 3  # standard deviations
_MIN_COMPLETE_DEATHS = 20  # among complete records, for the intercept to be calibrated on them
_INTERCEPT_SHIFTS = np.array(sorted(range(-PROBIT_SCALE, PROBIT_SCALE + 1, PROBIT_SCALE // 128), key=abs))
_MAX_CHECK_PREDICTIONS, _MIN_CHECK_DRAWS = 2_000_000, 16
_MAX_R_HAT, _MIN_EFFECTIVE_DRAWS = 1.1, 100
_MAX_SAMPLING_ERROR = 0.005  # in survival; enough to change a printed percentage


def fit_with_diagnostics(
    fit: Callable[[Patients], SurvivalModel], patients: Patients, died: Array, inputs: ModelInputs
) -> SurvivalModel:
    """Fit a model, refit it without any inputs that bias it, and calibrate its intercept.

    Args:
        fit: Trains a model on `patients`, in which the excluded inputs have been set to missing.
        died: bool of shape (patients,).
        inputs: The inputs that may be excluded.

    Returns:
        The final model, with any warnings in `card.doubts`.
    """
    masks = compute_unrecorded_masks(patients, inputs)
    excluded = [name for name, mask in masks.items() if _is_too_sparse(~mask, died)]
    while True:
        model = fit(mask_unsupported_inputs(patients, excluded, list(GCS_PARTS)) if excluded else patients)
        ignored = [name for name in inputs if name in excluded + model.card.ignored_tests]
        model = replace(model, card=replace(model.card, ignored_tests=ignored))
        check = _CalibrationCheck.from_model(model, patients, died)
        if not (biasing := check.find_biasing_inputs()):
            break
        excluded += biasing
    shift_index = check.find_shift_index()
    warnings = [
        *_describe_excluded_inputs(inputs, {name: masks[name] for name in excluded if name in masks}),
        *check.iter_warnings(shift_index),
        *_iter_convergence_warnings(model.card),
    ]
    ensemble = (
        model.ensemble.shift_sums(np.array(_INTERCEPT_SHIFTS[shift_index])) if shift_index else model.ensemble
    )
    return replace(model, ensemble=ensemble, card=replace(model.card, doubts=warnings))


def _is_too_sparse(recorded: Array, died: Array) -> bool:
    outcome_counts = np.bincount(died[recorded], minlength=2)
    return bool(recorded.mean() < _SPARSE_INPUT_FRACTION and outcome_counts.min() < MIN_RECORDED_VALUES)


@dataclass(frozen=True, eq=False)
class _CalibrationCheck:
    """Expected and observed deaths under each intercept shift in `_INTERCEPT_SHIFTS`."""

    died: Array
    risk: Array
    missing_masks: dict[str, Array]
    is_complete: Array
    expected_deaths: Array  # per intercept shift
    expected_complete_deaths: Array

    @classmethod
    def from_model(cls, model: SurvivalModel, patients: Patients, died: Array) -> Self:
        """Evaluate `model` on the supported `patients`, whose outcomes are the boolean `died`."""
        supported = model.supports_injury_type(patients)
        thinned = model.thin_draws(max(_MAX_CHECK_PREDICTIONS // len(patients), _MIN_CHECK_DRAWS))
        survival, died = thinned.predict_draws(patients)[supported], died[supported]
        card = model.card
        masked = mask_unsupported_inputs(patients.take(supported), card.ignored_tests, card.untestable_tests)
        masks = compute_unrecorded_masks(masked, model.inputs)
        screening_masks = [masks[name] for name in masks if name in SCREENING_INPUTS]
        complete = ~np.any([np.zeros(len(died), bool), *screening_masks], axis=0)

        def compute_expected(draws: Array) -> Array:
            edges = np.arange(-5 * PROBIT_SCALE, 5 * PROBIT_SCALE + 1, PROBIT_SCALE // 128)
            counts = np.histogram(draws, to_probability(edges))[0]
            bin_risks = to_probability(-(edges[1:] + edges[:-1]) // 2 - _INTERCEPT_SHIFTS[:, None])
            return np.asarray(bin_risks @ counts / draws.shape[1])

        risk = 1 - survival.mean(axis=1)
        return cls(
            died, risk, masks, complete, compute_expected(survival), compute_expected(survival[complete])
        )

    def _is_within_excess(self) -> Array:
        return np.asarray(self.expected_deaths <= (1 + _MAX_EXCESS_FRACTION) * self.died.sum())

    def _is_calibrated(self) -> Array:
        observed = self.died[self.is_complete].sum()
        is_allowed = (_INTERCEPT_SHIFTS == 0) | (observed >= _MIN_COMPLETE_DEATHS)
        is_close = abs(self.expected_complete_deaths - observed) <= _CALIBRATION_TOLERANCE * observed
        return np.asarray(self._is_within_excess() & is_allowed & is_close)

    def find_shift_index(self) -> int:
        """Return the index of the smallest shift that is calibrated, or else that predicts no excess."""
        calibrated = self._is_calibrated()
        return int((calibrated if calibrated.any() else self._is_within_excess()).argmax())

    def find_biasing_inputs(self) -> list[str]:
        """If the model is miscalibrated, return the most suspect input and those recorded with it."""
        masks = self.missing_masks
        suspects = [name for name, mask in masks.items() if 1 - mask.mean() < _SPARSE_INPUT_FRACTION]
        if not self._is_calibrated().any():
            suspects += [name for name in masks if self._compute_missingness_z(name) > _MAX_MISSINGNESS_Z]
        elif not self._is_underestimate(self.find_shift_index()):
            return []
        if not suspects:
            return []
        worst = masks[max(suspects, key=self._compute_missingness_z)]
        return [name for name, mask in masks.items() if mask is worst or _are_masks_correlated(mask, worst)]

    def _is_underestimate(self, shift_index: int) -> bool:
        return bool(self.expected_deaths[shift_index] < (1 - _MISFIT_WARNING_FRACTION) * self.died.sum())

    def _compute_missingness_z(self, input_name: str) -> float:
        """Return |z| of the score test for an effect of missing `input_name` on mortality."""
        missing = self.missing_masks[input_name]
        residual, variance = self.died - self.risk, self.risk * (1 - self.risk)
        fraction = variance[missing].sum() / variance.sum()
        return float(
            abs(residual @ (missing - fraction)) / np.sqrt(variance.sum() * fraction * (1 - fraction))
        )

    def iter_warnings(self, shift_index: int) -> Iterator[str]:
        """Yield a warning for each miscalibration that remains at `shift_index`."""
        expected, observed = self.expected_deaths[shift_index], self.died.sum()
        expected_complete = self.expected_complete_deaths[shift_index]
        observed_complete = self.died[self.is_complete].sum()
        tolerance = max(_MISFIT_WARNING_FRACTION * observed_complete, 1)
        misses_complete = abs(expected_complete - observed_complete) > tolerance
        if self._is_underestimate(shift_index):
            note = f"The model expects only {expected:,.0f} deaths in its own cohort, which had {observed:,}."
            cause = "Deaths gather in the incomplete records, and it never reads a blank as a bad sign."
            yield note if misses_complete else f"{note} {cause}"
        if misses_complete and self.missing_masks:
            yield (
                f"Among its cohort's {self.is_complete.sum():,} complete records the model expects "
                f"{expected_complete:,.0f} deaths, where {observed_complete:,} occurred."
            )


def _are_masks_correlated(first: Array, second: Array) -> bool:
    return bool(np.corrcoef(first, second)[0, 1] > 0.9)


def _describe_excluded_inputs(inputs: ModelInputs, masks: dict[str, Array]) -> Iterator[str]:
    counts = {name: int(np.sum(~mask)) for name, mask in masks.items()}
    for count in dict.fromkeys(counts.values()):
        names = [name for name in counts if counts[name] == count]
        yield (
            f"Left out of the model: {format_list([inputs[name].label for name in names])}. The {count:,} of "
            f"{len(masks[names[0]]):,} patients with a value are too few, or too unlike the rest, to "
            "stand for all."
        )


def _iter_convergence_warnings(card: ModelCard) -> Iterator[str]:
    """Yield a warning if the chains did not converge and the Monte Carlo error is noticeable.

    R-hat is ignored for single trees, whose chains each stay in one mode by design. On large cohorts the
    modes differ too little to matter.
    """
    if MEDIAN_R_HAT_KEY not in card.convergence:
        yield "The model's chains kept too few draws to show whether they agree."
        return
    r_hat, ess = card.convergence[MEDIAN_R_HAT_KEY], card.convergence[MEDIAN_ESS_KEY]
    unconverged = ess < _MIN_EFFECTIVE_DRAWS or (card.method == "sum" and r_hat > _MAX_R_HAT)
    if unconverged and card.convergence[SAMPLING_ERROR_KEY] >= _MAX_SAMPLING_ERROR:
        yield (
            f"The model's sampler has not settled (median R-hat {r_hat:.2f}, {ess:,.0f} effective "
            "draws), so another seed may give noticeably different numbers. Longer chains would help."
        )
