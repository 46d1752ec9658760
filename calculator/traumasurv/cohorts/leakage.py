"""Detection of target leakage: predictors that are recorded after arrival or that reveal the outcome."""

import re

import numpy as np

from bayestrees.types import Array
from traumasurv.clinical.inputs import CustomPredictor
from traumasurv.clinical.normalization import split_header_words

LEAKAGE_REASONS = {
    "post_arrival": "it is known only later in the stay, or tells how the stay ended",
    "separating_missingness": "whether it was recorded nearly tells who died",
    "excluding_value": "one of its values rules death out",
    "separating_value": "its value nearly tells who died",
}
_POST_ARRIVAL_PATTERN = (
    r"\b(h|i|icu|hosp|hospital|total)? ?los\b|length ?of ?stay|\bstay\b|\bi[ct]u|intensive|dispo|discharg"
    r"|(vent\w*|hospital|bed|ward|free) ?(days?|hours?|hrs)|days? (in|on|to|until)\b|^days$|\bdc\b"
    r"|death|\bdied\b|\bdead\b|deceas|expire|mortal|surviv|\balive\b|outcome|autops|post ?mortem"
    r"|complicat|readmi|withdraw\w* (of )?(care|life|supp)|palliat|hospice|organ don|follow ?up|\bgose?\b"
    r"|\bcosts?\b|\bcharges\b|\b[dl]?ama\b|against (medical )?advice"
)
_MIN_SEPARATION_AUC = 0.95
_MIN_TAIL_PURITY, _MIN_TAIL_DEATH_FRACTION, _MIN_TAIL_DEATHS = 0.97, 0.25, 10
_MIN_RULED_OUT_DEATHS = 40  # expected deaths, at the cohort's rate, in a category that has none


def detect_leakage(predictor: CustomPredictor, role: str, values: Array, survived: Array) -> str:
    """Return the reason why `predictor` leaks the outcome, or "" if it does not.

    `role` is the role of its column, or "". `values` and `survived` (1 or 0) are float arrays of shape (n,).
    """
    words = re.sub(r"\W+", " ", split_header_words(predictor.label))
    if re.search(_POST_ARRIVAL_PATTERN, words) or re.search(_POST_ARRIVAL_PATTERN, role.replace("_", " ")):
        return LEAKAGE_REASONS["post_arrival"]
    died, levels = survived == 0, predictor.encode_values(values)
    missing = np.isnan(levels)
    if _has_outcome_separation(missing.astype(int), died):
        return LEAKAGE_REASONS["separating_missingness"]
    ranks = np.where(missing, 0, levels + 1).astype(int)
    if predictor.is_categorical:
        rates = np.bincount(ranks, died) / np.bincount(ranks).clip(1)
        if ((rates == 0) * np.bincount(ranks)).max() * died.mean() >= _MIN_RULED_OUT_DEATHS:
            return LEAKAGE_REASONS["excluding_value"]
        ranks = rates.argsort().argsort()[ranks]
    if _has_outcome_separation(ranks, died) or _has_outcome_separation(ranks[~missing], died[~missing]):
        return LEAKAGE_REASONS["separating_value"]
    return ""


def _has_outcome_separation(ranks: Array, died: Array) -> bool:
    """Return whether `ranks` nearly separate the outcomes, or one tail has many deaths and few survivors."""
    dead, alive = (np.bincount(ranks[mask], minlength=ranks.max(initial=0) + 1) for mask in (died, ~died))
    if not (dead.any() and alive.any()):
        return False
    auc = dead @ (np.cumsum(alive) - alive / 2) / (dead.sum() * alive.sum())
    deaths, totals = (np.cumsum([counts, counts[::-1]], axis=1) for counts in (dead, dead + alive))
    enough_deaths = deaths >= max(_MIN_TAIL_DEATH_FRACTION * dead.sum(), _MIN_TAIL_DEATHS)
    return bool(
        max(auc, 1 - auc) >= _MIN_SEPARATION_AUC
        or (enough_deaths & (deaths >= _MIN_TAIL_PURITY * totals)).any()
    )
