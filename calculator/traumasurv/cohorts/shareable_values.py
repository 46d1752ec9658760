"""The allow list of predictor values that a model may store, because they identify no one."""

import re
import string

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.inputs import CustomPredictor
from traumasurv.cohorts.common_words import COMMON_WORDS

IDENTIFIER_REASON = "its values could be names or record numbers"
_CATEGORY_WORDS = COMMON_WORDS | frozenset(
    """
    ab amber animal antiplatelet apixaban asa aspirin belt bicycle bicyclist bike blast blue brisk bus
    clopidogrel constricted copd current cyclist dabigatran dependent diabetes dilated doac domestic drowning
    east equal explosion female firearm former green gsw gun harm heparin ii iii independent indirect
    intentional machinery male mcc medium middle moderate motorbike motorcycle motorcyclist neither north
    occupant partial private public railway reactive red restrained rivaroxaban rta rtc rural self sluggish
    smoker south sport struck taxi ten third unequal unintentional unreactive unrestrained unspecified urban
    west yellow
    """.split()  # noqa: SIM905
)
_PERSONAL_TITLES = frozenset({"dr", "miss", "mr", "mrs", "ms", "prof"})
_MIN_RECORD_NUMBER = 1000
_MIN_DISTINCT_SAMPLE_SIZE, _MAX_DISTINCT_FRACTION = 50, 0.9


def has_shareable_values(predictor: CustomPredictor, values: Array) -> bool:
    """Return whether `predictor` is a measurement, or has only shareable categories.

    `values` holds its value for each patient, NaN if missing. Whole numbers count as measurements only if
    they repeat, and numbers of four or more digits only if they are rounded, as platelet counts are.
    """
    if predictor.is_categorical:
        return all(map(is_shareable_category, predictor.value_labels.values()))
    if not len(known := np.abs(values[~np.isnan(values)])):
        return True
    if np.median(known) >= _MIN_RECORD_NUMBER:
        return bool(np.mean(known % 10 == 0) > 0.5 and len(np.unique(known)) < len(known))
    is_distinct = len(np.unique(known)) > _MAX_DISTINCT_FRACTION * len(known)
    return not (is_distinct and len(known) >= _MIN_DISTINCT_SAMPLE_SIZE and (known % 1 == 0).all())


def is_shareable_category(category: str) -> bool:
    """Return whether `category` consists of common words, single letters and numbers of up to 3 digits."""
    text = category.casefold()
    words = set(re.findall(r"[^\W\d_]+", text)) - set(string.ascii_lowercase)
    return words <= _CATEGORY_WORDS and words.isdisjoint(_PERSONAL_TITLES) and not re.search(r"\d{4}", text)
