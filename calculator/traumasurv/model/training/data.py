"""Training data: which inputs a cohort recorded, its missingness indicators and its imputations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayestrees.ensemble import Ensemble
from bayestrees.parallel import CACHE_BLOCK_ROWS, map_blocks
from bayestrees.types import Array, Progress
from traumasurv.clinical.completeness import ESSENTIAL_ITEMS, MAX_MISSING_FRACTION, compute_missing_masks
from traumasurv.clinical.inputs import SCREENING_INPUTS, ModelInputs
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import FIELDS, GCS_PARTS, NOT_TESTABLE, REGIONS
from traumasurv.clinical.totals import TOTAL_COMPONENTS
from traumasurv.model.features import SPECIAL_FEATURES, Feature, encode_features, get_available_features
from traumasurv.model.imputation.estimation import fit_imputer
from traumasurv.model.imputation.imputer import CopulaVariables, Imputer
from traumasurv.model.imputation.preprocessing import mask_unsupported_inputs, order_by_missingness
from traumasurv.model.imputation.totals import decompose_totals

MIN_RECORDED_VALUES = 30  # for an input to count as recorded
MIN_CATEGORY_PATIENTS = 10  # for an injury type or "not testable" to be learned
IMPUTATION_CANDIDATES = 64  # candidate imputations per patient
_IMPUTER_SAMPLE_SIZE = 100_000
_MISSINGNESS_GROUPS = dict.fromkeys(GCS_PARTS, "gcs_total") | dict.fromkeys(REGIONS, "iss")


@dataclass(frozen=True)
class InputAvailability:
    """The inputs, injury types and features that a cohort recorded often enough to learn from."""

    inputs: ModelInputs
    ignored_inputs: list[str]
    total_only_inputs: list[str]  # inputs recorded only as part of a total
    untestable_parts: list[str]
    injury_types: list[str]
    usable_features: list[str]  # features that any tree may split on
    patient_sample: Patients  # a sample of the cohort, with totals decomposed into their components

    @classmethod
    def from_patients(cls, patients: Patients, inputs: ModelInputs) -> Self:
        """Determine which of `inputs` are recorded in `patients`, directly or through a total."""

        def find_unrecorded(candidates: Patients) -> list[str]:
            return [
                name
                for name, spec in inputs.items()
                if np.count_nonzero(spec.encode_values(candidates[name]) >= 0) < MIN_RECORDED_VALUES
            ]

        rng, unrecorded = np.random.default_rng(0), find_unrecorded(patients)
        decomposed = decompose_totals(patients, set(unrecorded), rng) if unrecorded else patients
        ignored = find_unrecorded(decomposed)
        total_only = [name for name in unrecorded if name not in ignored]
        untestable = [p for p in GCS_PARTS if np.sum(patients[p] == NOT_TESTABLE) >= MIN_CATEGORY_PATIENTS]
        types = (
            [*inputs["injury_type"].value_labels.values()]
            if "injury_type" in ignored
            else find_common_injury_types(patients)
        )
        # An input decomposed from a GCS total or from ISS alone carries no information beyond that total.
        excluded = set(total_only) & set(GCS_PARTS)
        if set(REGIONS) <= set(total_only) and np.isnan(patients["iss_head_neck"]).all():
            excluded |= {*REGIONS, "worst_ais"}
        elif set(total_only) & set(REGIONS):
            excluded |= set(total_only) & {"neck", "spine", "upper_extremity"}
        features = [
            name
            for name, feature in get_available_features(inputs).items()
            if name not in excluded | SPECIAL_FEATURES.keys() and not set(feature.input_names) <= set(ignored)
        ]
        sample = decomposed.take(rng.permutation(len(decomposed))[:_IMPUTER_SAMPLE_SIZE])
        sample = mask_unsupported_inputs(sample, ignored, untestable)
        return cls(inputs, ignored, total_only, untestable, types, features, sample)

    def build_imputer(self, draw_count: int) -> Imputer:
        """Fit an imputer with `draw_count` draws to `patient_sample`."""
        return fit_imputer(CopulaVariables(self.inputs), self.patient_sample, draw_count)

    def mask_inputs(self, patients: Patients) -> Patients:
        """Return `patients` with ignored inputs and unlearned "not testable" values set to missing."""
        return mask_unsupported_inputs(patients, self.ignored_inputs, self.untestable_parts)


def find_common_injury_types(patients: Patients) -> list[str]:
    """Return the labels of the injury types that at least `MIN_CATEGORY_PATIENTS` of `patients` have."""
    labels = FIELDS["injury_type"].value_labels.items()
    return [
        label for code, label in labels if np.sum(patients["injury_type"] == code) >= MIN_CATEGORY_PATIENTS
    ]


def compute_unrecorded_masks(patients: Patients, inputs: ModelInputs) -> dict[str, Array]:
    """Return, for each of `inputs`, a mask of the `patients` with neither a value nor a total for it.

    Inputs that are never missing, or recorded for fewer than `MIN_CATEGORY_PATIENTS`, are omitted.
    """
    sources = {
        name: [name, *(total for total in TOTAL_COMPONENTS if name in TOTAL_COMPONENTS[total])]
        for name in inputs
    }
    masks = {name: np.isnan(np.fmax.reduce(patients.get_rows(fields))) for name, fields in sources.items()}
    return {name: mask for name, mask in masks.items() if 0 < mask.sum() <= len(mask) - MIN_CATEGORY_PATIENTS}


def find_mostly_missing(patients: Patients) -> list[str]:
    """Return the `ESSENTIAL_ITEMS` that more than `MAX_MISSING_FRACTION` of `patients` lack."""
    masks = compute_missing_masks(patients, compute_clinical_scores(patients))
    return [name for name in ESSENTIAL_ITEMS if masks[name].mean() > MAX_MISSING_FRACTION]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Preprocessed patients, with their outcomes, imputer and random seed."""

    patients: Patients
    survived: Array  # bool
    imputer: Imputer
    seed: int

    @property
    def inputs(self) -> ModelInputs:
        return self.imputer.variables.inputs

    @cached_property
    def features(self) -> dict[str, Feature]:
        return get_available_features(self.inputs)

    @cached_property
    def missing_indicators(self) -> Array:
        """Missingness flags, uint8 (indicators, patients). The GCS parts share one, as do the regions.

        Custom predictors have none: few patients have all of them, and a model of those would misfit others.
        """
        masks: dict[str, Array] = {}
        for input_name, mask in compute_unrecorded_masks(self.patients, SCREENING_INPUTS).items():
            group = _MISSINGNESS_GROUPS.get(input_name, input_name)
            masks[group] = mask | masks.get(group, False)
        common = [mask for mask in masks.values() if mask.sum() >= MIN_CATEGORY_PATIENTS]
        return np.array(common, np.uint8).reshape(-1, len(self.patients))

    @property
    def indicator_indices(self) -> range:
        """The feature indices of the missingness indicators, which follow the model's features."""
        return range(len(self.features), len(self.features) + len(self.missing_indicators))

    def sample_candidates(self, rows: Array, rng: np.random.Generator) -> Array:
        """Encode random imputations of the patients at `rows`, sampled from `rng`.

        Returns uint8 of shape (features + indicators, `IMPUTATION_CANDIDATES` or 1, rows).
        """
        imputer = self.imputer.resample_draws(IMPUTATION_CANDIDATES, rng)
        codes = encode_features(imputer.impute_levels(self.patients.take(rows)), self.features)
        indicators = np.repeat(self.missing_indicators[:, None, rows], codes.shape[1], axis=1)
        return np.concatenate([codes, indicators])

    def sample_imputations(
        self, count: int, pilot: Ensemble | None, progress: Progress | None = None
    ) -> Array:
        """Sample `count` imputations per patient, by sampling-importance-resampling.

        A candidate's weight is the likelihood of the patient's outcome under `pilot`, which keeps missing
        values from diluting an input's effect. Without `pilot` the weights are equal.

        Returns uint8 of shape (features + indicators, `count`, patients).
        """
        order = order_by_missingness(self.patients, self.inputs)
        imputations = np.empty((self.indicator_indices.stop, count, len(order)), np.uint8)

        def impute_block(block: slice) -> Array:
            rows, rng = order[block], np.random.default_rng([self.seed, block.start])
            codes = self.sample_candidates(rows, rng)
            weights = np.ones((len(rows), codes.shape[1]))
            if pilot and codes.shape[1] > 1:
                survival = pilot.predict_draws(codes)
                weights = np.where(self.survived[rows, None], survival, 1 - survival)
            cdf = np.cumsum(weights, axis=1)
            picks = (cdf[:, :-1] < rng.random((count, len(rows), 1)) * cdf[:, -1:]).sum(axis=2)
            imputations[:, :, rows] = codes[:, picks, np.arange(len(rows))]
            return rows

        block_size = 8 * CACHE_BLOCK_ROWS if len(order) > 100_000 else CACHE_BLOCK_ROWS
        map_blocks(impute_block, len(order), progress, block_size=block_size)
        return imputations
