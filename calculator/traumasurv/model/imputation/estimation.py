"""Fitting the imputer's Gaussian copula, and extending it with new inputs or injury types.

The fit uses neither the outcome nor which patients have missing values. Variable j is x_j = F_j⁻¹(Φ(z_j)),
where F_j is its distribution in the cohort and z ~ N(0, R). Its normal score s_j = E[z_j | x_j] is a step
function of z_j. With a_jk that function's coefficients on the orthonormal Hermite polynomials, Mehler's
formula gives

    cov(s_i, s_j) = Σ_k a_ik a_jk R_ij^k,

which is solved for each R_ij: a method-of-moments polychoric correlation, which ties do not attenuate.
"""

import itertools
from dataclasses import replace

import numpy as np

from bayestrees.ensemble import PROBIT_SCALE, to_probability, to_probit
from bayestrees.types import Array
from traumasurv.clinical.inputs import MAX_LEVEL, ModelInput, ModelInputs
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.totals import TOTAL_COMPONENTS
from traumasurv.model.imputation.conditional import LATENT_GRID_LIMIT, LATENT_GRID_SIZE
from traumasurv.model.imputation.imputer import (
    INJURY_TYPE_COUNT,
    CopulaVariables,
    Imputer,
    build_stratified_quantiles,
)
from traumasurv.model.imputation.totals import add_derived_totals

_HERMITE_TERM_COUNT = 60
_MIN_COPULA_VALUES = 100
_MIN_NEW_TYPE_VALUES = 30
_MTP2_ITERATIONS = 20
_MIN_EIGENVALUE = 0.02
_TOTAL_NOISE_VARIANCE = 0.05
_GRID_MIDPOINTS = (np.arange(LATENT_GRID_SIZE) + 0.5) / LATENT_GRID_SIZE


def fit_imputer(variables: CopulaVariables, patients: Patients, draw_count: int) -> Imputer:
    """Fit an imputer of `variables` to `patients`, with `draw_count` stratified draws.

    The correlation comes from the injury type that most of the patients have, or else from all of them.
    """
    patients = add_derived_totals(variables.convert_to_levels(patients))
    by_type = [patients.take(patients["injury_type"] == code) for code in range(INJURY_TYPE_COUNT)]
    distributions = [_fit_type_distributions(variables, subset, patients) for subset in by_type]
    scores, conditional = zip(*distributions, strict=True)
    marginal = [
        _compute_level_quantiles(patients[name], spec, _GRID_MIDPOINTS)
        for name, spec in variables.inputs.items()
    ]
    majority = next((subset for subset in by_type if 2 * len(subset) > len(patients)), patients)
    correlation = estimate_latent_correlation(variables, majority)
    return Imputer(
        variables,
        _enforce_total_positivity(variables, correlation),
        np.array(scores),
        np.array(conditional),
        np.array(marginal),
        build_stratified_quantiles(variables, draw_count),
    )


def _fit_type_distributions(
    variables: CopulaVariables, subset: Patients, patients: Patients
) -> tuple[list[Array], list[Array]]:
    """Return each variable's normal scores and each monotone input's level table, for one injury type.

    Each is estimated from `subset` if that has enough values, otherwise from all `patients`.
    """
    probits = np.rint((2 * _GRID_MIDPOINTS - 1) * LATENT_GRID_LIMIT * PROBIT_SCALE).astype(int)
    cdf = to_probability(probits)
    scores, tables = [], []
    for name, descending, subset_row, pooled_row in zip(
        variables.names,
        variables.lower_is_worse,
        variables.build_observed_matrix(subset),
        variables.build_observed_matrix(patients),
        strict=True,
    ):
        has_enough = np.count_nonzero(~np.isnan(subset_row)) >= _MIN_COPULA_VALUES
        scores.append(_compute_normal_scores(subset_row if has_enough else pooled_row, descending)[0])
        if name in variables.monotone_ranges:
            values, (low, high) = (subset if has_enough else patients)[name], variables.monotone_ranges[name]
            in_range = values[(values >= low) & (values <= high)]
            probabilities = 1 - cdf if descending else cdf
            table = _compute_level_quantiles(in_range, variables.inputs[name], probabilities)
            tables.append(table.clip(low, high))
    return scores, tables


def _compute_level_quantiles(values: Array, spec: ModelInput, probabilities: Array) -> Array:
    """Return the uint8 quantiles of `values` at `probabilities`, or a constant if none is recorded."""
    values = np.sort(values[values >= 0]) if (values >= 0).any() else spec.encode_values(spec.grid[:1])
    indices = (probabilities * len(values)).astype(int).clip(max=len(values) - 1)
    return np.asarray(values[indices].clip(max=MAX_LEVEL), np.uint8)


def _compute_normal_scores(values: Array, descending: bool) -> tuple[Array, Array]:
    """Return the latent normal's mean at each level, and that step function's Hermite coefficients."""
    order = slice(None, None, -1 if descending else 1)
    counts = np.bincount(values[~np.isnan(values)].astype(int), minlength=MAX_LEVEL + 1)[order]
    levels = np.flatnonzero(counts)
    if len(levels) < 2:
        return np.zeros(MAX_LEVEL + 1), np.zeros(_HERMITE_TERM_COUNT)
    fractions = counts[levels] / counts.sum()
    cuts = to_probit(np.cumsum(fractions)[:-1]) / PROBIT_SCALE
    density = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
    means = np.maximum.accumulate(-np.diff(density, prepend=0, append=0) / fractions)
    hermite = [np.zeros_like(cuts), np.ones_like(cuts)]
    for degree in range(1, _HERMITE_TERM_COUNT):
        hermite.append((cuts * hermite[-1] - np.sqrt(degree - 1) * hermite[-2]) / np.sqrt(degree))
    degrees = np.arange(1, _HERMITE_TERM_COUNT + 1)
    coefficients = np.array(hermite[1:]) @ (np.diff(means) * density) / np.sqrt(degrees)
    return np.interp(np.arange(MAX_LEVEL + 1), levels, means)[order], coefficients


def estimate_latent_correlation(variables: CopulaVariables, patients: Patients) -> Array:
    """Estimate the latent correlation matrix of `variables` by inverting Mehler's formula.

    The values of `patients` must already be levels. The result has shape (variables, variables).
    """
    observed = variables.build_observed_matrix(patients)
    expansions = map(_compute_normal_scores, observed, variables.lower_is_worse, strict=True)
    scores, hermite = map(np.array, zip(*expansions, strict=True))
    is_known = (~np.isnan(observed)).astype(float)
    values = is_known * np.take_along_axis(scores, np.nan_to_num(observed).astype(int), axis=1)
    pair_counts = np.maximum(is_known @ is_known.T, 1)
    means = values @ is_known.T / pair_counts
    covariance = values @ values.T / pair_counts - means * means.T
    candidates = np.arange(-90, 97) / 100
    implied = (hermite[:, None] * hermite) @ candidates ** np.arange(1, _HERMITE_TERM_COUNT + 1)[:, None]
    errors = abs(implied - covariance[:, :, None]) + 1e-4 * abs(candidates)  # ties go to the weaker one
    correlation = np.where(pair_counts >= _MIN_COPULA_VALUES, candidates[errors.argmin(axis=2)], 0)
    np.fill_diagonal(correlation, 1)
    return correlation


def _enforce_total_positivity(variables: CopulaVariables, correlation: Array) -> Array:
    """Return the closest `correlation` in which no two inputs have a negative partial correlation.

    This is the totally positive (MTP2) estimate of Lauritzen, Uhler and Zwiernik (2019). Because it is one
    joint distribution, the prediction with an input missing is consistent with the predictions at that
    input's values. Each total is modeled as a weighted sum of its components.
    """
    size = len(variables.monotone_ranges)
    eigenvalues, vectors = np.linalg.eigh(correlation[:size, :size])
    observed = _normalize_covariance(vectors * eigenvalues.clip(_MIN_EIGENVALUE) @ vectors.T)
    estimate = observed.copy()
    for _ in range(_MTP2_ITERATIONS):
        for i, j in itertools.combinations(range(size), 2):
            precision = np.linalg.inv(estimate)
            partial = -precision[i, j] / (precision[i, i] * precision[j, j] - precision[i, j] ** 2)
            estimate[i, j] = estimate[j, i] = max(observed[i, j], estimate[i, j] - partial)
    names = list(variables.monotone_ranges)
    is_part = np.array([np.isin(names, TOTAL_COMPONENTS[total]) for total in variables.totals])
    loadings = np.vstack([np.eye(size), is_part * correlation[size:, :size].clip(_MIN_EIGENVALUE)])
    joint = _normalize_covariance(loadings @ estimate @ loadings.T)
    joint[size:, size:] += _TOTAL_NOISE_VARIANCE * np.eye(len(variables.totals))
    return _normalize_covariance(joint)


def _normalize_covariance(covariance: Array) -> Array:
    return np.asarray(covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())))


def extend_imputer_inputs(imputer: Imputer, new_inputs: ModelInputs, patients: Patients) -> Imputer:
    """Add `new_inputs` to `imputer`, without changing the distribution of its existing variables.

    Each new monotone input is modeled as its regression on the existing ones in `patients`, plus noise.
    """
    if not new_inputs:
        return imputer
    old = imputer.variables
    variables = CopulaVariables({**old.inputs, **new_inputs}, old.totals)
    fitted = fit_imputer(variables, patients, imputer.draw_count)
    known = slice(len(old.monotone_ranges))
    new = slice(known.stop, len(variables.monotone_ranges))
    slopes = np.linalg.solve(fitted.correlation[known, known], fitted.correlation[known, new]).T
    new_rows = np.pad(slopes, [(0, 0), (0, len(old.totals))])
    loadings = np.insert(np.eye(len(old.names)), [new.start] * len(slopes), new_rows, axis=0)
    covariance = loadings @ imputer.correlation @ loadings.T
    covariance[new, new] += fitted.correlation[new, new] - slopes @ fitted.correlation[known, new]
    deviations = np.sqrt(covariance.diagonal())
    scores = imputer.normal_scores
    return Imputer(
        variables,
        covariance / np.outer(deviations, deviations),
        np.hstack([scores[:, known], fitted.normal_scores[:, new], scores[:, new.start :]]),
        np.hstack([imputer.conditional_tables, fitted.conditional_tables[:, new]]),
        np.vstack([imputer.marginal_tables, fitted.marginal_tables[len(old.inputs) :]]),
        fitted.quantiles,
    )


def extend_imputer_types(imputer: Imputer, injury_types: list[str], patients: Patients) -> Imputer:
    """Add `injury_types` (labels) to `imputer`.

    The type frequencies are estimated from `patients`, as is each distribution that has enough values.
    """
    if not injury_types:
        return imputer
    variables, spec = imputer.variables, imputer.variables.inputs["injury_type"]
    scores = imputer.normal_scores.copy()
    conditional, marginal = imputer.conditional_tables.copy(), imputer.marginal_tables.copy()
    for code in (int(spec.parse_value(label)) for label in injury_types):
        subset = patients.take(patients["injury_type"] == code)
        fitted = fit_imputer(variables, subset, 1)
        observed = variables.build_observed_matrix(add_derived_totals(variables.convert_to_levels(subset)))
        has_enough = np.count_nonzero(~np.isnan(observed), axis=1) >= _MIN_NEW_TYPE_VALUES
        scores[code, has_enough] = fitted.normal_scores[code, has_enough]
        table_mask = has_enough[: len(variables.monotone_ranges), None]
        np.copyto(conditional[code], fitted.conditional_tables[code], where=table_mask)
    row = list(variables.inputs).index(spec.name)
    marginal[row] = fit_imputer(variables, patients, 1).marginal_tables[row]
    return replace(imputer, normal_scores=scores, conditional_tables=conditional, marginal_tables=marginal)
