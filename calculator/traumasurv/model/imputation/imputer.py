"""Multiple imputation of missing inputs, with one imputation per model draw.

When a known input gets worse, no imputed value improves, so monotone trees stay monotone. Values without a
monotonicity guarantee (gender, a child's age, a high blood pressure) therefore depend on the draw only.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import Self

import numpy as np

from bayestrees.ensemble import PROBIT_SCALE, to_probit
from bayestrees.errors import InvalidModelError
from bayestrees.types import Array
from traumasurv.clinical.estimated_grades import (
    compute_median_grade,
    iter_estimated_regions,
    unpack_grade_cdf,
)
from traumasurv.clinical.inputs import INCREASING, MAX_LEVEL, ModelInputs
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import GCS_PARTS, GRADE_CDF_FIELDS, NOT_TESTABLE
from traumasurv.clinical.totals import TOTAL_COMPONENTS
from traumasurv.model.features import InputLevels
from traumasurv.model.imputation.conditional import (
    LATENT_GRID_LIMIT,
    LATENT_GRID_SIZE,
    Copula,
    RegressionWorkspace,
    impute_conditional_levels,
    merge_imputed_levels,
)
from traumasurv.model.imputation.totals import drop_redundant_totals, enforce_totals

INJURY_TYPE_COUNT = 3  # each type has a separate distribution of every variable


def sample_estimated_grades(
    levels: dict[str, Array], patients: Patients, quantiles: Mapping[str, Array]
) -> None:
    """Sample in `levels` one grade per draw for each region of `patients` estimated from ICD-10 codes.

    Each draw takes the grade at its entry of `quantiles[region]`, applied as an offset from the region's
    value. So a higher value or an additional code improves no draw, and monotonicity holds.
    """
    for region, estimated in iter_estimated_regions(patients):
        if len(rows := np.flatnonzero(estimated & (patients[region] > 0))):
            packed_cdfs, cdf_indices = np.unique(
                patients[GRADE_CDF_FIELDS[region].name][rows], return_inverse=True
            )
            cdfs, uniforms = unpack_grade_cdf(packed_cdfs), quantiles[region]
            sampled = 1 + (cdfs[:, None] <= uniforms[:, None]).sum(axis=0)
            offsets = (sampled - compute_median_grade(cdfs)).astype(np.int8)
            grades = np.broadcast_to(levels[region], (len(uniforms), len(patients))).copy()
            grades[:, rows] = (patients[region][rows].astype(np.int8) + offsets[:, cdf_indices]).clip(1, 6)
            levels[region] = grades


@dataclass(frozen=True, eq=False)
class CopulaVariables:
    """The variables of the Gaussian copula: a model's monotone inputs, then the totals of its inputs."""

    inputs: ModelInputs
    totals: tuple[str, ...] = tuple(TOTAL_COMPONENTS)

    @cached_property
    def monotone_ranges(self) -> dict[str, tuple[int, int]]:
        """For each input with a direction, the range of levels within which it is imputed conditionally."""
        return {name: spec.monotone_range for name, spec in self.inputs.items() if spec.direction}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.monotone_ranges, *self.totals)

    @property
    def lower_is_worse(self) -> list[bool]:
        """Whether lower values are worse, per variable. A total has the direction of its components."""
        input_names = (TOTAL_COMPONENTS.get(name, [name])[0] for name in self.names)
        return [self.inputs[name].direction == INCREASING for name in input_names]

    @property
    def quantile_row_count(self) -> int:
        """The number of quantiles per draw: one per input's marginal, then one per monotone input's noise."""
        return len(self.inputs) + len(self.monotone_ranges)

    def convert_to_levels(self, patients: Patients) -> Patients:
        """Return `patients` with each input encoded on the scale that the trees split on."""
        levels = {name: spec.encode_values(patients[name]) for name, spec in self.inputs.items()}
        return patients.replace(levels)

    def build_observed_matrix(self, encoded: Patients) -> Array:
        """Return the variables of `encoded` (see `convert_to_levels`), with shape (variables, patients).

        Values are integers up to `MAX_LEVEL`, or NaN. "Not testable" counts as 1 (no response).
        """
        levels = encoded.get_rows(self.monotone_ranges)
        low, high = np.array(list(self.monotone_ranges.values()), np.float32).T[:, :, None]
        levels = np.where(levels == NOT_TESTABLE, 1, np.floor(levels).clip(low, high))
        return np.vstack([levels, encoded.get_rows(self.totals)])


@dataclass(frozen=True, eq=False)
class Imputer:
    """A fitted Gaussian copula, and the quantiles at which each draw samples it."""

    variables: CopulaVariables
    correlation: Array  # (variables, variables), of latent normals on which higher is worse
    normal_scores: Array  # (injury types, variables, MAX_LEVEL + 1): latent mean at each observed level
    conditional_tables: Array  # (injury types, monotone inputs, LATENT_GRID_SIZE): level at each grid point
    marginal_tables: Array  # (inputs, LATENT_GRID_SIZE): level at each quantile of the cohort
    quantiles: Array  # (inputs + monotone inputs, draws): the uniform variates of each draw

    def __post_init__(self) -> None:
        variables, monotone_count = self.variables, len(self.variables.monotone_ranges)
        size, row_count = len(variables.names), variables.quantile_row_count
        for name, dtype, shape in (
            ("correlation", "float64", (size, size)),
            ("normal_scores", "float64", (INJURY_TYPE_COUNT, size, MAX_LEVEL + 1)),
            ("conditional_tables", "uint8", (INJURY_TYPE_COUNT, monotone_count, LATENT_GRID_SIZE)),
            ("marginal_tables", "uint8", (len(variables.inputs), LATENT_GRID_SIZE)),
            ("quantiles", "float64", (row_count, self.quantiles.size // row_count)),
        ):
            array = getattr(self, name)
            if array.dtype != dtype or array.shape != shape or not np.isfinite(array).all():
                raise InvalidModelError(
                    f"imputer.{name} must be finite {dtype} of shape {shape}, got {array.dtype} {array.shape}"
                )
        if (invalid := self.quantiles[(self.quantiles < 0) | (self.quantiles >= 1)]).size:
            raise InvalidModelError(f"imputer.quantiles must be in [0, 1), got {invalid[0]}")

    @property
    def draw_count(self) -> int:
        return int(self.quantiles.shape[1])

    def select_first_draw(self) -> Self:
        """Return a copy that has only the first draw."""
        return replace(self, quantiles=self.quantiles[:, :1])

    def resample_draws(self, draw_count: int, rng: np.random.Generator) -> Self:
        """Return a copy with `draw_count` independent draws sampled from `rng`."""
        return replace(self, quantiles=rng.random((self.variables.quantile_row_count, draw_count)))

    @cached_property
    def _copula(self) -> Copula:
        noise = (to_probit(self.quantiles[len(self.variables.inputs) :]) / PROBIT_SCALE).astype(np.float32)
        injury_type = self._marginal_levels["injury_type"].clip(max=INJURY_TYPE_COUNT - 1)
        loadings, draws = self._compute_loadings(), np.argsort(injury_type, kind="stable")
        return Copula(
            correlation=self.correlation,
            loadings=loadings,
            variable_order=np.argsort(-loadings[:, : len(self.variables.monotone_ranges)], kind="stable"),
            normal_scores=self.normal_scores / loadings[:, :, None],
            level_tables=self.conditional_tables,
            draw_indices=draws.astype(np.uint32),
            type_offsets=np.searchsorted(injury_type[draws], range(INJURY_TYPE_COUNT + 1)),
            noise=noise.take(draws, axis=1),
        )

    def _compute_loadings(self) -> Array:
        """Return the standard deviation of each graded input's normal score, and 1 for other variables."""
        inputs = self.variables.inputs
        graded = [row for row, name in enumerate(self.variables.monotone_ranges) if inputs[name].value_labels]
        scores = np.take_along_axis(self.normal_scores[:, graded], self.conditional_tables[:, graded], axis=2)
        density = np.exp(-(np.linspace(-LATENT_GRID_LIMIT, LATENT_GRID_LIMIT, LATENT_GRID_SIZE) ** 2) / 2)
        loadings = np.ones(self.normal_scores.shape[:2])
        loadings[:, graded] = np.sqrt(np.average(scores**2, axis=2, weights=density).clip(1e-3, 1))
        return loadings

    @cached_property
    def _marginal_levels(self) -> dict[str, Array]:
        """Each input's level in each draw, sampled from its marginal distribution."""
        cells = (self.quantiles[: len(self.variables.inputs)] * LATENT_GRID_SIZE).astype(int)
        levels = np.take_along_axis(self.marginal_tables, cells, axis=1)
        return dict(zip(self.variables.inputs, levels, strict=True))

    def impute_levels(self, patients: Patients) -> InputLevels:
        """Return the levels of `patients`, with missing values imputed.

        An input that is imputed for any patient has shape (draws, patients), and the others (1, patients).
        """
        inputs = self.variables.inputs
        patients = drop_redundant_totals(self.variables.convert_to_levels(patients))
        values = np.ascontiguousarray(patients.get_rows(inputs))
        missing, untestable = np.isnan(values), values == NOT_TESTABLE
        known = np.where(missing, 0, np.where(untestable, 1, values)).clip(max=MAX_LEVEL).astype(np.uint8)
        conditional = self._impute_conditional(patients) if missing.any() else {}
        levels = {f"{part}_untestable": patients[part][None] == NOT_TESTABLE for part in GCS_PARTS}
        for row, name in enumerate(inputs):
            levels[name] = known[row, None]
            if missing[row].any():
                marginal, shape = self._marginal_levels[name], (self.draw_count, len(patients))
                low, high = self.variables.monotone_ranges.get(name, (1, 0))  # empty if unconstrained
                in_range = (marginal >= low) & (marginal <= high)
                levels[name] = conditional[name] if name in conditional else np.empty(shape, np.uint8)
                merge_imputed_levels(known[row], missing[row], marginal, in_range, levels[name])
        sample_estimated_grades(levels, patients, dict(zip(inputs, self.quantiles, strict=False)))
        enforce_totals(levels, patients)
        return levels

    def _impute_conditional(self, patients: Patients) -> dict[str, Array]:
        matrix = self.variables.build_observed_matrix(patients)
        observed = np.nan_to_num(matrix, nan=-1).T.astype(np.int16, order="C")
        injury_type = np.nan_to_num(patients["injury_type"], nan=-1).astype(np.int16)
        is_new = np.r_[True, np.diff(observed < 0, axis=0).any(axis=1) | (np.diff(injury_type) != 0)]
        levels = np.empty((len(self.variables.monotone_ranges), self.draw_count, len(patients)), np.uint8)
        workspace = RegressionWorkspace.from_copula(self._copula)
        impute_conditional_levels(self._copula, observed, injury_type, is_new, workspace, levels)
        return dict(zip(self.variables.monotone_ranges, levels, strict=True))


def build_stratified_quantiles(variables: CopulaVariables, draw_count: int) -> Array:
    """Return a deterministic Latin hypercube of shape (`variables.quantile_row_count`, `draw_count`).

    Each row has one quantile per stratum, and a lattice ordering spreads each pair of rows evenly.
    """
    primes = (n for n in count(2) if all(n % divisor for divisor in range(2, n)))
    steps = np.sqrt(list(islice(primes, variables.quantile_row_count)))
    lattice = np.outer(steps, np.arange(1, draw_count + 1)) % 1
    return np.asarray((lattice.argsort(axis=1).argsort(axis=1) + 0.5) / draw_count)
