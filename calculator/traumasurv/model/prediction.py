"""The prediction core of a model, on which assessment and scoring build."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayestrees.ensemble import Ensemble, summarize_draws
from bayestrees.errors import InvalidModelError
from bayestrees.parallel import map_blocks
from bayestrees.types import Array, Progress
from traumasurv.clinical.inputs import ModelInputs, get_custom_predictors
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import ClinicalScores
from traumasurv.clinical.screening import GCS_PARTS
from traumasurv.clinical.totals import TOTAL_COMPONENTS
from traumasurv.errors import InputError
from traumasurv.formatting import format_list
from traumasurv.model.card import ModelCard
from traumasurv.model.features import Feature, encode_features, get_available_features
from traumasurv.model.file_format import (
    CARD_ATTRIBUTES,
    ENSEMBLE_ARRAYS,
    IMPUTER_ARRAYS,
    MODEL_ARRAYS,
    compute_model_checksum,
)
from traumasurv.model.imputation.imputer import Imputer, build_stratified_quantiles
from traumasurv.model.imputation.preprocessing import (
    impute_presumed_coma,
    mask_unsupported_inputs,
    order_by_missingness,
)
from traumasurv.model.training_coverage import COVERAGE_SHAPE, compute_coverage_indices, compute_match_counts

_IMPORTANCE_SAMPLE_SIZE, _IMPORTANCE_DRAW_COUNT = 2000, 64
_MAX_JOINT_DRAWS, _MIN_JOINT_DRAWS = 256, 32
_MAX_JOINT_VALUES = 20_000_000  # patients × draws held in memory; `_MIN_JOINT_DRAWS` takes precedence


class Prediction(NamedTuple):
    """Mean survival and credible interval, each of shape (patients,). NaN for unsupported injury types."""

    survival: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class PredictiveModel:
    """A tree ensemble with its features, imputer, training coverage and card."""

    card: ModelCard
    feature_names: tuple[str, ...]
    ensemble: Ensemble
    imputer: Imputer
    coverage_counts: Array
    # The serialized model that this one was adapted from; empty if it was not adapted.
    base_model_bytes: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    presumes_coma: bool = True  # whether `impute_presumed_coma` applies; False for a model from release 1

    def __post_init__(self) -> None:
        self.ensemble.validate_feature_count(len(self.feature_names))
        card, totals = self.card, self.imputer.variables.totals
        components = [name for total in totals for name in TOTAL_COMPONENTS[total]]
        for category, names, valid_names in (
            ("feature", self.feature_names, get_available_features(self.inputs)),
            ("input", [*card.ignored_tests, *card.borrowed_tests, *components], self.inputs),
            ("GCS part", card.untestable_tests + card.borrowed_untestable, GCS_PARTS),
            ("injury type", card.injury_types, self.inputs["injury_type"].value_labels.values()),
        ):
            if unknown := set(names) - set(valid_names):
                raise InvalidModelError(f"{category} {min(unknown)!r} does not exist")
        if (actual := self.imputer.draw_count) != (expected := self.ensemble.draw_count):
            raise InvalidModelError(
                f"imputer.draw_count ({actual}) must equal ensemble.draw_count ({expected})"
            )
        if (shape := self.coverage_counts.shape) != COVERAGE_SHAPE:
            raise InvalidModelError(f"coverage_counts must have shape {COVERAGE_SHAPE}, got {shape}")

    def __repr__(self) -> str:
        card = self.card
        warnings = "".join(f". Doubt: {warning}" for warning in card.doubts)
        return f"<{type(self).__name__} {card.name}: {card.population}, {card.patients:,} patients{warnings}>"

    @property
    def inputs(self) -> ModelInputs:
        """The model's inputs, by name."""
        return self.imputer.variables.inputs

    @cached_property
    def feature_definitions(self) -> dict[str, Feature]:
        """The model's features by name, in the order of the ensemble's feature indices."""
        available = get_available_features(self.inputs)
        return {name: available[name] for name in self.feature_names}

    def serialize_parts(self) -> tuple[str, dict[str, bytes]]:
        """Return the JSON description and the bytes of each array, as stored in a model file."""
        parts = ((self.ensemble, ENSEMBLE_ARRAYS), (self.imputer, IMPUTER_ARRAYS), (self, MODEL_ARRAYS))
        arrays = {key: getattr(part, attribute) for part, keys in parts for key, attribute in keys.items()}
        description = {
            "card": {key: getattr(self.card, attribute) for key, attribute in CARD_ATTRIBUTES.items()},
            "inputs": [spec.to_dict() for spec in self.inputs.values()],
            "totals": self.imputer.variables.totals,
            "features": self.feature_names,
            "arrays": {name: [array.dtype.str, array.shape] for name, array in arrays.items()},
        }
        return json.dumps(description), {name: array.tobytes() for name, array in arrays.items()}

    @cached_property
    def checksum(self) -> str:
        """The checksum of the file that the model was loaded from, or else would be saved to."""
        return compute_model_checksum(*self.serialize_parts())

    def thin_draws(self, draw_count: int) -> Self:
        """Return a copy of the model with at most `draw_count` draws."""
        draw_count = min(draw_count, self.ensemble.draw_count)
        imputer = replace(
            self.imputer, quantiles=build_stratified_quantiles(self.imputer.variables, draw_count)
        )
        return replace(self, ensemble=self.ensemble.thin_draws(draw_count), imputer=imputer)

    def supports_injury_type(self, patients: Patients) -> Array:
        """Return a boolean mask of the `patients` whose injury type is supported or missing."""
        codes, spec = patients["injury_type"], self.inputs["injury_type"]
        return np.isnan(codes) | np.isin(codes, [spec.parse_value(label) for label in self.card.injury_types])

    def predict_draws(self, patients: Patients) -> Array:
        """Return equally likely survival probabilities of `patients`, with shape (patients, draws).

        Rows with an unsupported injury type are NaN.
        """
        prepared = self.preprocess_patients(patients)
        draws = map_blocks(lambda rows: self._compute_draws(prepared.take(rows)).T, len(prepared)).T
        draws[~self.supports_injury_type(patients)] = np.nan
        return draws

    def predict(
        self, patients: Patients, *, level: float = 0.95, progress: Progress | None = None
    ) -> Prediction:
        """Return the mean survival of `patients` and its credible interval of probability mass `level`."""
        prepared = self.preprocess_patients(patients)
        order = order_by_missingness(prepared, self.inputs)
        summary = np.empty((3, len(prepared)))
        summary[:, order] = map_blocks(
            lambda rows: compute_credible_interval(self._compute_draws(prepared.take(order[rows])), level),
            len(prepared),
            progress,
        )
        summary[:, ~self.supports_injury_type(patients)] = np.nan
        return Prediction(*summary)

    def _compute_draws(self, prepared: Patients) -> Array:
        codes = encode_features(self.imputer.impute_levels(prepared), self.feature_definitions)
        return self.ensemble.predict_draws(codes)

    def preprocess_patients(self, patients: Patients) -> Patients:
        """Mask the values of `patients` that the model does not use, and impute presumed coma.

        Raises `InputError` if `patients` was not read with the model's custom predictors.
        """
        predictors = get_custom_predictors(self.inputs)
        if mismatched := [name for name in predictors if patients.fields.get(name) != predictors[name]]:
            raise InputError(
                f"These patients were not read with the model's own {format_list(mismatched)}.",
                code="predictors_not_attached",
            )
        masked = mask_unsupported_inputs(patients, self.card.ignored_tests, self.card.untestable_tests)
        parts = [part for part in GCS_PARTS if part not in self.card.ignored_tests]
        return impute_presumed_coma(masked, parts) if self.presumes_coma else masked

    def count_similar_patients(self, patients: Patients) -> Array:
        """Count the training patients similar to each of `patients`. Cells of under ten count as 0."""
        masked = patients.replace(dict.fromkeys(self.card.ignored_tests, np.nan))
        return np.asarray(self._match_counts[compute_coverage_indices(masked)])

    @cached_property
    def _match_counts(self) -> Array:
        return compute_match_counts(self.coverage_counts)

    def compute_importance(self) -> dict[str, float]:
        """Return each input's permutation importance on synthetic patients, normalized to sum to 1."""
        sample = self.sample_patients(_IMPORTANCE_SAMPLE_SIZE)
        levels = self.imputer.select_first_draw().impute_levels(sample)
        thinned = self.ensemble.thin_draws(_IMPORTANCE_DRAW_COUNT)

        def predict_mean(overrides: dict[str, Array]) -> Array:
            codes = encode_features({**levels, **overrides}, self.feature_definitions)
            return np.asarray(thinned.predict_draws(codes).mean(axis=1))

        baseline = predict_mean({})
        effects = {
            name: float(abs(predict_mean({name: np.roll(levels[name], 1)}) - baseline).mean())
            for name in self.inputs
        }
        return {name: effect / (sum(effects.values()) or 1) for name, effect in effects.items()}

    def compute_split_fractions(self) -> dict[str, float]:
        """Return each input's fraction of all splits, which is the paper's measure of importance.

        A split on a derived score is divided equally among that score's inputs.
        """
        fractions = dict.fromkeys(self.inputs, 0.0)
        counts = self.ensemble.count_splits(len(self.feature_names))
        feature_fractions = counts / max(counts.sum(), 1)
        for feature, fraction in zip(self.feature_definitions.values(), feature_fractions, strict=True):
            names = [name for name in feature.input_names if name not in self.card.ignored_tests]
            for name in names:
                fractions[name] += float(fraction) / len(names)
        return fractions

    def sample_patients(self, count: int, seed: int = 0) -> Patients:
        """Sample `count` synthetic patients from the imputer's distribution, using `seed`.

        They resemble the training cohort, and have a value for every input that the model uses.
        """
        all_missing = Patients.from_columns({}, self.inputs)
        levels = self.imputer.resample_draws(count, np.random.default_rng(seed)).impute_levels(all_missing)
        values = {name: spec.decode_levels(levels[name][:, 0]) for name, spec in self.inputs.items()}
        return self.preprocess_patients(Patients.from_columns(values, self.inputs))


def compute_credible_interval(draws: Array, level: float) -> Array:
    """Summarize `draws` (patients, draws) as the mean and `level` interval bounds, shape (3, patients)."""
    if not (isinstance(level, float) and 0 < level < 1):
        raise InputError(
            f"`level` must lie between 0 and 1, as 0.95 does, and not be {level!r}.", code="invalid_argument"
        )
    return summarize_draws(draws, level)


def predict_joint_draws(
    model: PredictiveModel, patients: Patients, progress: Progress | None = None
) -> Array:
    """Return survival draws that can be summed over `patients`, as float32 of shape (patients, draws).

    `PredictiveModel.predict_draws` imputes every patient at the same quantile within a draw, which inflates
    the variance of totals. Here each patient cycles through the imputations from a random offset, so the
    patients in a draw share only its trees.
    """
    max_draws = int(np.clip(_MAX_JOINT_VALUES // len(patients), _MIN_JOINT_DRAWS, _MAX_JOINT_DRAWS))
    model = model.thin_draws(max_draws)
    draw_count, prepared = model.ensemble.draw_count, model.preprocess_patients(patients)
    order = _compute_canonical_order(prepared, model)
    offsets = np.random.default_rng(0).integers(draw_count, size=len(prepared))
    draws = np.empty((len(prepared), draw_count), np.float32)

    def predict_block(rows: slice) -> Array:
        block = order[rows]
        indices = (np.arange(draw_count)[:, None] + offsets[rows]) % draw_count * len(block) + np.arange(
            len(block)
        )
        levels = {
            name: level.take(indices) if len(level) > 1 else level
            for name, level in model.imputer.impute_levels(prepared.take(block)).items()
        }
        draws[block] = model.ensemble.predict_draws(encode_features(levels, model.feature_definitions))
        return block

    map_blocks(predict_block, len(prepared), progress)
    return draws


def _compute_canonical_order(patients: Patients, model: PredictiveModel) -> Array:
    """Argsort `patients` by missingness, then by value, so that totals do not depend on row order."""
    weights = np.sqrt(np.arange(len(patients.values)) + np.pi)
    by_values = np.argsort(
        sum(w * np.nan_to_num(row) for w, row in zip(weights, patients.values, strict=True))
    )
    return np.asarray(by_values[order_by_missingness(patients.take(by_values), model.inputs)])


def build_output_columns(prediction: Prediction, scores: ClinicalScores) -> dict[str, Array]:
    """Return the numeric columns shared by `score`, `predict --json` and an audit's case lists.

    Each has one value per patient, from `prediction` or `scores`. A score with a range takes its worst value.
    """
    return prediction._asdict() | {
        "iss": scores.iss_high,
        "rts": scores.rts_low.round(4),
        "triss": scores.triss_low,
        "triss_high": scores.triss_high,
    }
