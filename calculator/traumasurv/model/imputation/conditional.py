"""The normal distribution of a patient's missing variables (M) given the known ones (K), under the copula.

    z_M = β u_K + L ε,    L Lᵀ = C_MM - β C_KM - C_MK βᵀ + β C_KK βᵀ,    ε ~ N(0, I)

Here u is a normal score divided by its standard deviation λ, and C is the latent correlation with each known
variable's row and column attenuated by its λ. β is the non-negative least-squares regression of z_M on u_K.
If that constraint is inactive, this is the standard conditional normal. Each draw has its own ε.
"""

import math
from typing import NamedTuple

import numpy as np

from bayestrees.jit.decorators import jit_inline, jit_kernel
from bayestrees.types import Array

LATENT_GRID_SIZE, LATENT_GRID_LIMIT = 1024, 4.0  # the grid spans ± the limit, in standard deviations
_CELLS_PER_SD, _MIN_GRID_INDEX, _MAX_GRID_INDEX = np.array(
    [LATENT_GRID_SIZE / (2 * LATENT_GRID_LIMIT), 0, LATENT_GRID_SIZE - 1], np.float32
)
_NNLS_MAX_ITERATIONS, _NNLS_TOLERANCE = 200, 1e-3


class Copula(NamedTuple):
    correlation: Array
    loadings: Array  # (injury types, variables): correlation of an observed value with its latent normal
    # (injury types, monotone inputs). Near-constant inputs come last, so that their noise affects no other.
    variable_order: Array
    normal_scores: Array  # (injury types, variables, levels), with unit variance
    level_tables: Array  # (injury types, monotone inputs, LATENT_GRID_SIZE)
    draw_indices: Array  # (draws,), sorted by the injury type that each draw imputes
    type_offsets: Array  # start of each injury type in `draw_indices`, then the draw count
    noise: Array  # (monotone inputs, draws in the order of `draw_indices`), standard normal


class RegressionWorkspace(NamedTuple):
    """Buffers that are reused while consecutive patients have the same missingness and injury type."""

    known_indices: Array
    missing_indices: Array
    correlation: Array  # of the known variables' scores and the missing variables' latent normals
    slopes: Array  # (missing, known)
    residual_covariance: Array  # (missing, known): of each residual with each known variable
    cholesky_factor: Array  # (missing, missing): of the residuals' covariance matrix
    deviations: Array  # (missing, draws): each draw's deviation from the conditional mean
    grid_indices: Array  # (draws,)

    @classmethod
    def from_copula(cls, copula: Copula) -> RegressionWorkspace:
        """Allocate buffers for the variable and draw counts of `copula`."""
        size = len(copula.correlation)
        known, missing = np.zeros((2, size), np.int64)
        correlation, slopes, covariance, factor = np.zeros((4, size, size))
        cells = np.zeros(len(copula.draw_indices), np.uint32)
        return cls(
            known, missing, correlation, slopes, covariance, factor, np.empty_like(copula.noise), cells
        )


@jit_inline
def _attenuate_correlation(copula: Copula, type_code: int, known: Array, correlation: Array) -> None:
    """Write the copula's correlation to `correlation`, scaled by the loadings of the `known` variables.

    A near-constant grade carries little information about its latent normal, and so about missing values.
    """
    for row in range(len(correlation)):
        for column in range(len(correlation)):
            correlation[row, column] = copula.correlation[row, column]
    for variable in known:
        for other in range(len(correlation)):
            if other != variable:
                correlation[variable, other] *= copula.loadings[type_code, variable]
                correlation[other, variable] = correlation[variable, other]


@jit_inline
def _solve_nnls(correlation: Array, known: Array, target: int, slopes: Array, covariance: Array) -> None:
    """Regress variable `target` on `known` by non-negative least squares, using coordinate descent.

    Writes the coefficients to `slopes`, and the residual's covariance with each regressor to `covariance`.
    """
    for i, variable in enumerate(known):
        slopes[i], covariance[i] = 0, correlation[variable, target]
    for _ in range(_NNLS_MAX_ITERATIONS):
        max_change = 0.0
        for i, variable in enumerate(known):
            step = max(covariance[i], -slopes[i])
            if step:
                slopes[i] += step
                max_change = max(max_change, abs(step))
                for other in range(len(known)):
                    covariance[other] -= step * correlation[variable, known[other]]
        if max_change < _NNLS_TOLERANCE:
            return


@jit_inline
def _compute_indexed_dot(values: Array, indices: Array, weights: Array) -> float:
    """Return `values[indices] @ weights[: len(indices)]` without allocating."""
    total = 0.0
    for i, index in enumerate(indices):
        total += values[index] * weights[i]
    return total


@jit_inline
def _factorize_residuals(work: RegressionWorkspace, known: Array, missing: Array) -> None:
    """Write the Cholesky factor of the `missing` variables' residual covariance to `work`."""
    correlation, slopes, factor = work.correlation, work.slopes, work.cholesky_factor
    for row, variable in enumerate(missing):
        for column in range(row + 1):
            explained = _compute_indexed_dot(correlation[variable], known, slopes[column])
            remainder = correlation[variable, missing[column]] - explained
            for i in range(len(known)):
                remainder -= slopes[row, i] * work.residual_covariance[column, i]
            for j in range(column):
                remainder -= factor[row, j] * factor[column, j]
            factor[row, column] = (
                math.sqrt(max(remainder, 1e-6)) if row == column else remainder / factor[column, column]
            )


@jit_inline
def _get_type_draw_range(copula: Copula, type_code: int, patient_type: int) -> tuple[int, int]:
    """Return the (start, stop) of the draws in which a patient of `patient_type` has `type_code`."""
    if patient_type < 0:
        return copula.type_offsets[type_code], copula.type_offsets[type_code + 1]
    return 0, len(copula.draw_indices) if patient_type == type_code else 0


@jit_inline
def _compute_draw_deviations(
    work: RegressionWorkspace, copula: Copula, missing: Array, start: int, stop: int
) -> None:
    for row in range(len(missing)):
        deviations = work.deviations[row, start:stop]
        for draw in range(len(deviations)):
            deviations[draw] = 0
        for column in range(row + 1):
            weight = np.float32(work.cholesky_factor[row, column])
            noise = copula.noise[missing[column], start:stop]
            for draw in range(len(deviations)):
                deviations[draw] += weight * noise[draw]


@jit_inline
def _collect_indices(values: Array, is_known: bool, candidates: Array | range, out: Array) -> int:
    """Write to `out` the `candidates` that are known (or missing, if not `is_known`). Return their count."""
    count = 0
    for index in candidates:
        if (values[index] >= 0) == is_known:
            out[count] = index
            count += 1
    return count


@jit_inline
def _prepare_regression(
    work: RegressionWorkspace, copula: Copula, known: Array, missing: Array, type_code: int
) -> None:
    _attenuate_correlation(copula, type_code, known, work.correlation)
    for row, variable in enumerate(missing):
        _solve_nnls(work.correlation, known, variable, work.slopes[row], work.residual_covariance[row])
    _factorize_residuals(work, known, missing)


@jit_inline
def _map_latent_to_levels(
    table: Array, center: float, deviations: Array, draws: Array, cells: Array, out: Array
) -> None:
    """Write the level in `table` for each latent value `center + deviations` to `out[draws]`.

    The grid indices are computed first, into `cells`, so that their loop vectorizes.
    """
    for i in range(len(deviations)):
        coordinate = (np.float32(center) + deviations[i]) * _CELLS_PER_SD
        # The modulo keeps the index in bounds for NaN, which min and max do not clip.
        cells[i] = np.int32(min(max(coordinate, _MIN_GRID_INDEX), _MAX_GRID_INDEX)) % LATENT_GRID_SIZE
    for i in range(len(deviations)):
        out[draws[i]] = table[cells[i]]


@jit_kernel
def impute_conditional_levels(
    copula: Copula,
    observed: Array,
    injury_type: Array,
    is_new_pattern: Array,
    work: RegressionWorkspace,
    out: Array,
) -> None:
    """Sample each missing monotone input from its conditional distribution.

    Args:
        observed: int16 (patients, variables); -1 is missing.
        injury_type: int16 (patients,); -1 is missing.
        is_new_pattern: bool (patients,); True if missingness or injury type differs from the previous row.
        out: uint8 (monotone inputs, draws, patients). Only the entries of missing values are written.
    """
    for type_code, tables in enumerate(copula.level_tables):
        known, missing = work.known_indices[:0], work.missing_indices[:0]
        for patient, values in enumerate(observed):
            start, stop = _get_type_draw_range(copula, type_code, injury_type[patient])
            if start == stop:
                continue
            if is_new_pattern[patient]:
                known_count = _collect_indices(values, True, range(len(values)), work.known_indices)
                order = copula.variable_order[type_code]
                missing_count = _collect_indices(values, False, order, work.missing_indices)
                known, missing = work.known_indices[:known_count], work.missing_indices[:missing_count]
                _prepare_regression(work, copula, known, missing, type_code)
                _compute_draw_deviations(work, copula, missing, start, stop)
            for row, variable in enumerate(missing):
                center = LATENT_GRID_LIMIT
                for i, other in enumerate(known):
                    center += work.slopes[row, i] * copula.normal_scores[type_code, other, values[other]]
                deviations, draws = work.deviations[row, start:stop], copula.draw_indices[start:stop]
                patient_levels = out[variable, :, patient]
                _map_latent_to_levels(
                    tables[variable], center, deviations, draws, work.grid_indices, patient_levels
                )


@jit_kernel
def merge_imputed_levels(
    known: Array, is_missing: Array, marginal: Array, is_conditional: Array, levels: Array
) -> None:
    """Overwrite the conditional `levels`, uint8 (draws, patients), with known or marginal ones.

    Args:
        known: uint8 (patients,); used where `is_missing`, bool (patients,), is False.
        marginal: uint8 (draws,); used for missing values where `is_conditional`, bool (draws,), is False.
    """
    for draw in range(len(levels)):
        row, fallback, keep = levels[draw], marginal[draw], is_conditional[draw]
        for patient in range(len(row)):
            value, imputed = known[patient], row[patient]
            row[patient] = (imputed if keep else fallback) if is_missing[patient] else value
