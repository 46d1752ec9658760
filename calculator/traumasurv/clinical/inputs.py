"""Model inputs: the screening inputs and custom predictors. Each model lists the inputs that it takes."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bayestrees.errors import InvalidModelError
from bayestrees.types import Array
from traumasurv.clinical.normalization import to_header_key
from traumasurv.clinical.screening import GCS_PARTS, REGIONS, SCREENING_FIELDS, Field
from traumasurv.errors import InputError
from traumasurv.formatting import format_list

INCREASING, UNCONSTRAINED, DECREASING = 1, 0, -1  # the effect of a higher value on survival
MAX_LEVEL = 255  # trees split on uint8 levels
ADULT_AGE = 15  # survival is non-increasing in age from this value
SBP_KNOT = 130  # survival is non-decreasing in systolic pressure up to this value
MAX_CUSTOM_PREDICTORS = 20
UNSEEN_CATEGORY = -2  # the value of a category that was absent from the training data
NO_YES_CATEGORIES = ("no", "yes")
_BOOLEAN_ALIASES = dict.fromkeys(["n", "false", "0"], "no") | dict.fromkeys(["y", "true", "1"], "yes")
_CUSTOM_NUMBER_PATTERN = r"[-+]?(\d+(\.\d*|,\d\d?)?|\.\d+)"


@dataclass(frozen=True)
class ModelInput(Field):
    """A field with the monotone direction that a model guarantees for it."""

    direction: int = UNCONSTRAINED
    monotone_range: tuple[int, int] = (0, MAX_LEVEL)  # the levels between which the direction holds

    @property
    def kind(self) -> str:
        return "choice" if self.is_categorical else "grade" if self.value_labels else "number"

    @property
    def grid(self) -> Array:
        """The values that a model distinguishes, in ascending order."""
        return np.arange(self.low, self.high + 1.0)

    def encode_values(self, values: Array) -> Array:
        """Map `values` to the levels that the trees split on."""
        return values

    def decode_levels(self, levels: Array) -> Array:
        """Map `levels` back to values. This is the inverse of `encode_values`."""
        return levels

    def to_dict(self) -> dict[str, Any]:
        """Serialize for a model file. A screening input's text belongs to the program, so it is omitted."""
        return {
            "name": self.name,
            "kind": self.kind,
            "range": [self.low, self.high],
            "direction": self.direction,
            "directed": list(self.monotone_range),
        }


ModelInputs = Mapping[str, ModelInput]  # by name

_SCREENING_DIRECTIONS = (
    {"age": DECREASING, "sbp": INCREASING}
    | dict.fromkeys(GCS_PARTS, INCREASING)
    | dict.fromkeys(REGIONS, DECREASING)
)
_MONOTONE_RANGES = {"age": (ADULT_AGE, MAX_LEVEL), "sbp": (0, SBP_KNOT)}

SCREENING_INPUTS: ModelInputs = {
    spec.name: ModelInput(
        **vars(spec),
        direction=_SCREENING_DIRECTIONS.get(spec.name, UNCONSTRAINED),
        monotone_range=_MONOTONE_RANGES.get(spec.name, (0, MAX_LEVEL)),
    )
    for spec in SCREENING_FIELDS
}


def normalize_category(text: str) -> str:
    """Return `text` with case and whitespace normalized, and any boolean spelling as 'yes' or 'no'."""
    normalized = " ".join(text.split()).casefold()
    return _BOOLEAN_ALIASES.get(normalized.removesuffix(".0"), normalized)


@dataclass(frozen=True)
class CustomPredictor(ModelInput):
    """A hospital's own predictor: numeric, yes/no or categorical. Its label is its column's header.

    A number is rounded to the nearest of `quantiles`, which bounds the influence of outliers.
    """

    quantiles: tuple[float, ...] = ()  # if numeric: quantiles of the training cohort, ascending
    missing_codes: tuple[float, ...] = ()  # if numeric: the cohort's codes for missing, such as 999
    leakage_reason: str = field(default="", compare=False)  # a leakage rejection that the user overrode

    @classmethod
    def from_definition(
        cls,
        name: str,
        label: str,
        direction: int,
        quantiles: tuple[float, ...] = (),
        categories: tuple[str, ...] = (),
        missing_codes: tuple[float, ...] = (),
    ) -> Self:
        """Create a numeric predictor from `quantiles`, or a categorical one from `categories`.

        Exactly one must be supplied, with 2 to `MAX_LEVEL` entries. Raise `InvalidModelError` otherwise.
        """
        is_ascending = np.isfinite(quantiles).all() and (np.diff(quantiles) > 0).all()
        is_text = all(isinstance(text, str) for text in (name, label, *categories))
        has_valid_size = not (quantiles and categories) and 2 <= len(quantiles or categories) <= MAX_LEVEL
        if not (
            is_ascending
            and is_text
            and has_valid_size
            and direction in (INCREASING, UNCONSTRAINED, DECREASING)
        ):
            raise InvalidModelError(
                f"predictor {name!r} has invalid text, quantiles, categories or direction"
            )
        low, high = (quantiles[0], quantiles[-1]) if quantiles else (0, len(categories) - 1)
        definition = f"The column '{label}' of the file that the model learned from."
        return cls(
            *(name, label, low, high, definition),
            value_labels=dict(enumerate(categories)),
            is_categorical=not quantiles,
            integer_only=not quantiles,
            direction=direction,
            quantiles=quantiles,
            missing_codes=tuple(map(float, missing_codes)),
        )

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Deserialize `stored`, a result of `to_dict`."""
        lists = (tuple(stored[key]) for key in ("steps", "categories", "blank_codes"))
        return cls.from_definition(stored["name"], stored["label"], stored["direction"], *lists)

    def to_dict(self) -> dict[str, Any]:
        lists = {
            "steps": self.quantiles,
            "categories": self.value_labels.values(),
            "blank_codes": self.missing_codes,
        }
        return super().to_dict() | {"label": self.label} | {key: list(items) for key, items in lists.items()}

    @property
    def kind(self) -> str:
        return "yes/no" if tuple(self.value_labels.values()) == NO_YES_CATEGORIES else super().kind

    @property
    def accepted(self) -> str:
        return super().accepted if self.is_categorical else f"{self.low:g} to {self.high:g}"

    @property
    def description(self) -> str:
        """The accepted values and direction, such as 'a number from 0.5 to 12; higher is worse'."""
        kinds = {"yes/no": "yes or no", "number": f"a number from {self.accepted}"}
        kind = kinds.get(self.kind, f"one of {self.accepted}")
        if not self.direction:
            return kind
        subject = "yes" if self.is_categorical else "higher"
        effect = "better" if self.direction == INCREASING else "worse"
        return f"{kind}; {subject} is {effect}"

    @property
    def grid(self) -> Array:
        return super().grid if self.is_categorical else np.array(self.quantiles)

    def encode_values(self, values: Array) -> Array:
        """Map `values` to category codes or nearest-quantile indices; NaN if missing or unseen."""
        if self.is_categorical:
            return np.where(values == UNSEEN_CATEGORY, np.nan, values)
        midpoints = (self.grid[1:] + self.grid[:-1]) / 2
        return np.where(np.isnan(values), np.nan, np.searchsorted(midpoints, values))

    def decode_levels(self, levels: Array) -> Array:
        return np.asarray(self.grid.take(levels.astype(int), mode="clip"))

    def find_unseen(self, values: Array) -> tuple[Array, str]:
        """Return the mask of the `values` outside the training data, and a note on how they are treated."""
        if self.is_categorical:
            note = f"{self.label} counts as unknown: the model knows only {self.accepted}."
            return values == UNSEEN_CATEGORY, note
        outside = (values < np.float32(self.low)) | (values > np.float32(self.high))
        note = f"{self.label} is outside the range learned ({self.accepted}), and counts as the nearer end."
        return outside, note

    def find_invalid(self, values: Array) -> Array:
        if self.is_categorical:
            return np.asarray(super().find_invalid(values) & (values != UNSEEN_CATEGORY))
        return np.asarray(np.isinf(values))

    def parse_value(self, text: str) -> float:
        """Parse `text`; NaN if it is empty or a missing code, and `UNSEEN_CATEGORY` for a new category."""
        token = normalize_category(text) if self.is_categorical else text.strip()
        if not token:
            return math.nan
        if self.is_categorical:
            codes = (code for code, label in self.value_labels.items() if normalize_category(label) == token)
            return next(codes, UNSEEN_CATEGORY)
        if not re.fullmatch(_CUSTOM_NUMBER_PATTERN, token) or len(token) > 20:
            raise InputError(f"{self.label} must be a number, not '{token}'.", code="invalid_value")
        value = float(token.replace(",", "."))
        return math.nan if value in self.missing_codes else value

    def format_value(self, value: float) -> str:
        if math.isnan(value):
            return ""
        if self.is_categorical:
            return self.value_labels.get(int(value), "(another)")
        return np.format_float_positional(np.float32(value), trim="-")

    def describe_value(self, value: float) -> str:
        return self.format_value(value) or "unknown"


def get_custom_predictors(inputs: Mapping[str, Field]) -> dict[str, CustomPredictor]:
    """Return the custom predictors among `inputs`, by name."""
    return {name: spec for name, spec in inputs.items() if isinstance(spec, CustomPredictor)}


def find_custom_predictor(inputs: ModelInputs, header: str) -> CustomPredictor:
    """Return the custom predictor in `inputs` whose label or name is `header`, or raise `InputError`.

    An exact match takes precedence over one that ignores case and punctuation.
    """
    predictors = get_custom_predictors(inputs).values()
    for to_key in (str, to_header_key):
        for predictor in predictors:
            if to_key(header) in (to_key(predictor.label), to_key(predictor.name)):
                return predictor
    labels = [predictor.label for predictor in predictors]
    hint = f"It has {format_list(labels)}." if labels else "It takes the 17 tests alone."
    raise InputError(f"The model has no predictor '{header}'. {hint}", code="unknown_input")
