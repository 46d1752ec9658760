"""Explanations of one patient's prediction: Shapley contributions and what-if curves.

Shapley values are estimated by weighted regression on about 2,000 coalitions, paired with their complements.
Sampling alone is too noisy where the probability saturates. So a logistic surrogate game, cheap enough to
solve exactly, accounts for most of the payoff, and the regression estimates only the residual.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.patients import Patient, Patients
from traumasurv.clinical.screening import GRADE_CDF_FIELDS, PARENT_REGIONS
from traumasurv.clinical.totals import TOTAL_COMPONENTS, is_total_informative
from traumasurv.errors import InputError

if TYPE_CHECKING:
    from traumasurv.model.survival import SurvivalModel


COALITION_PAIR_COUNT = 1024  # (coalition, complement) pairs; exhaustive for up to 11 players
MAX_INTERACTION_PLAYERS = 9  # three-way effects are fitted among this many of the strongest players


def build_coalitions(player_count: int) -> Array:
    """Return the coalitions to evaluate, from empty to full: bool of shape (coalitions, `player_count`)."""
    half = np.vstack([np.zeros((1, player_count), bool), _build_coalition_design(player_count)[0]])
    return np.vstack([half, ~half[::-1]])


def compute_shapley_values(payoffs: Array, player_count: int) -> Array:
    """Return Shapley values from `payoffs`, which has one value per row of `build_coalitions(player_count)`.

    They sum to `payoffs[-1] - payoffs[0]`, and are exact if every coalition was evaluated.
    """
    if player_count < 2:
        return np.full(player_count, payoffs[-1] - payoffs[0])
    coalitions = build_coalitions(player_count)
    surrogate = _fit_surrogate_game(coalitions, payoffs)
    estimates = _compute_exact_shapley(surrogate, player_count)
    triples = combinations(np.argsort(-np.abs(estimates))[:MAX_INTERACTION_PLAYERS], 3)
    residuals = payoffs - surrogate[coalitions @ (1 << np.arange(player_count))]
    return np.asarray(estimates + _estimate_kernel_shapley(residuals, player_count, triples))


def _fit_surrogate_game(coalitions: Array, payoffs: Array) -> Array:
    """Fit main and pairwise effects to the logits of `payoffs`. Return all payoffs, indexed by bitmask."""
    player_count, clipped = coalitions.shape[1], payoffs.clip(1e-4, 1 - 1e-4)
    first, second = np.tril_indices(player_count)
    terms = np.column_stack([coalitions[:, first] & coalitions[:, second], np.ones(len(coalitions))])
    weighted = terms.T * (clipped * (1 - clipped))
    ridge = 1e-6 * np.eye(len(weighted))
    logits = np.log(clipped / (1 - clipped))
    *effects, intercept = np.linalg.solve(weighted @ terms + ridge, weighted @ logits)
    log_odds = np.array([intercept])
    for player in range(player_count):
        *interactions, main_effect = np.array(effects)[first == player]
        log_odds = np.r_[log_odds, log_odds + main_effect + _compute_subset_sums(interactions)]
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def _compute_subset_sums(values: list[float]) -> Array:
    """Return the sum of every subset of `values`, indexed by bitmask."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def _compute_exact_shapley(payoffs: Array, player_count: int) -> Array:
    """Apply Shapley's formula to the `payoffs` of all coalitions, indexed by bitmask."""
    by_size = np.array(
        [1 / (player_count * math.comb(player_count - 1, size)) for size in range(player_count)]
    )
    weights = by_size[np.bitwise_count(np.arange(len(payoffs) // 2))]
    gains = (np.diff(payoffs.reshape(-1, 2, 1 << player), axis=1).ravel() for player in range(player_count))
    return np.array([(weights * gain).sum() for gain in gains])


def _estimate_kernel_shapley(payoffs: Array, player_count: int, triples: Iterable[Sequence[int]]) -> Array:
    """Estimate Shapley values by weighted regression on the contrasts of complementary coalitions.

    A contrast contains only effects of odd order, so the terms are single players and `triples`.
    """
    coalitions, weights = _build_coalition_design(player_count)
    total, contrasts = payoffs[-1] - payoffs[0], (payoffs - payoffs[::-1])[1 : len(coalitions) + 1]
    singletons = np.eye(player_count)
    effects = np.vstack([singletons, *(singletons[list(triple)].sum(axis=0) for triple in triples)])
    signs = 1 - 2 * (~coalitions @ effects.T % 2)
    design = signs[:, 1:] - signs[:, :1]  # constrains the effects to sum to `total`
    weighted = design.T * weights
    coefficients = np.linalg.solve(weighted @ design, weighted @ (contrasts - total * signs[:, 0]))
    return np.asarray(np.r_[total - coefficients.sum(), coefficients] / effects.sum(axis=1) @ effects)


@cache
def _build_coalition_design(player_count: int) -> tuple[Array, Array]:
    """Return coalitions of shape (pairs, players), stratified by size, and their Shapley kernel weights."""
    rng = np.random.default_rng(0)
    sizes = range(1, player_count // 2 + 1)
    coalitions: list[Array] = []
    weights: list[float] = []
    for size in sizes:
        quota = (COALITION_PAIR_COUNT - len(coalitions)) // (sizes.stop - size)
        group = _sample_coalitions(player_count, size, quota, rng)
        kernel = (1 if 2 * size == player_count else 2) / (size * (player_count - size))
        coalitions.extend(group)
        weights.extend([kernel / len(group)] * len(group))
    return np.array(coalitions, bool).reshape(len(coalitions), player_count), np.array(weights)


def _sample_coalitions(player_count: int, size: int, quota: int, rng: np.random.Generator) -> Array:
    """Return all coalitions of `size` players, or `quota` distinct ones if there are more."""
    if math.comb(player_count, size) <= quota:
        members = np.array(list(combinations(range(player_count), size)))
        return np.asarray(np.eye(player_count, dtype=bool)[members].any(axis=1))
    samples = rng.permuted(np.tile(np.arange(player_count) < size, (4 * quota, 1)), axis=1)
    first_indices = np.unique(samples @ (1 << np.arange(player_count)), return_index=True)[1]
    return samples[np.sort(first_indices)[:quota]]


@dataclass(frozen=True)
class Contributions:
    """An additive decomposition of a probability: `baseline + sum(by_input.values())` is `survival`."""

    baseline: float  # survival with every input missing
    survival: float
    by_input: dict[str, float]  # each known input, and each total that stands in for missing inputs


@dataclass(frozen=True, eq=False)
class WhatIfCurve:
    """Survival and its credible interval at each supported value of one input."""

    values: Array
    survival: Array
    lower: Array
    upper: Array
    ignored_totals: tuple[str, ...] = ()  # recorded totals that the varied input would contradict


def compute_contributions(model: SurvivalModel, patient: Patient) -> Contributions:
    """Return the Shapley contribution of each known input of `patient` to the survival under `model`.

    An input outside a coalition is treated as missing. The result is exact for up to 11 known inputs.
    """
    original = Patients.from_columns(patient, model.inputs)
    input_names = _list_informative_inputs(original)
    players = [name for name in input_names if name not in model.card.ignored_tests]
    coalitions = build_coalitions(len(players))

    membership = dict(zip(players, coalitions.T, strict=True))
    absent = np.zeros(len(coalitions), bool)
    present = np.array([membership.get(PARENT_REGIONS.get(name, name), absent) for name in original.fields])
    present[:, -1] = True
    masked = Patients(np.where(present, original.values, np.nan), original.fields)
    survival = model.predict(masked).survival.astype(float)
    _require_supported_type(model, not np.isnan(survival[-1]))

    effects = compute_shapley_values(survival, len(players))
    by_input = dict.fromkeys(input_names, 0.0) | dict(zip(players, effects.tolist(), strict=True))
    return Contributions(float(survival[0]), float(survival[-1]), by_input)


def compute_what_if(
    model: SurvivalModel, patient: Patient, input_name: str, level: float = 0.95
) -> WhatIfCurve:
    """Predict the survival of `patient` at every grid value of `input_name`, with `level` intervals.

    The curve shows an association, not a treatment effect.
    """
    original = Patients.from_columns(patient, model.inputs)
    contradicted = [total for total, parts in TOTAL_COMPONENTS.items() if input_name in parts]
    if input_name in GRADE_CDF_FIELDS and GRADE_CDF_FIELDS[input_name].name in patient:
        contradicted.append(GRADE_CDF_FIELDS[input_name].name)
    values = model.inputs[input_name].grid
    cleared = dict.fromkeys(contradicted, math.nan)
    varied = Patients.from_columns({**patient, **cleared, input_name: values}, model.inputs)
    prediction = model.predict(varied, level=level)
    supported = ~np.isnan(prediction.survival)
    _require_supported_type(model, bool(supported.any()))
    survival, lower, upper = (curve[supported] for curve in prediction)
    ignored_totals = tuple(name for name in _list_informative_inputs(original) if name in contradicted)
    return WhatIfCurve(values[supported], survival, lower, upper, ignored_totals)


def _list_informative_inputs(patients: Patients) -> list[str]:
    """List the first patient's known inputs, and the totals that are informative about a missing one."""
    redundant = {total for total in TOTAL_COMPONENTS if not is_total_informative(patients, total)[0]}
    return [name for name in patients.get_patient(0) if name not in redundant and name not in PARENT_REGIONS]


def _require_supported_type(model: SurvivalModel, is_supported: bool) -> None:
    if not is_supported:
        raise InputError(
            f"The model for {model.card.population} does not cover this type of injury.",
            code="unsupported_injury_type",
        )
