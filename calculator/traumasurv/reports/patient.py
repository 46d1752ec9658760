"""Text for one patient's result, shared by the window, the PDF and the terminal. Does not import Qt."""

import math
from dataclasses import dataclass

from traumasurv import INTENDED_USE
from traumasurv.clinical.comparators import COMPARATORS
from traumasurv.clinical.parsing import grade_code_text
from traumasurv.clinical.screening import AUXILIARY_FIELDS, FIELDS, GRADE_CDF_FIELDS, REGIONS
from traumasurv.formatting import (
    format_list,
    format_percent,
    format_percent_range,
    label_synthetic,
    to_lower_initial,
)
from traumasurv.model.card import ModelCard
from traumasurv.model.result import Estimate, ModelAnswer, Result, ScoreRange

PROVISIONAL_NOTE = "Provisional: not every body region is graded yet."
BIMODAL_NOTE = "The density has two peaks: the model sees two outlooks, and its estimate lies between them."
DENSITY_LEGEND = "The taller a bar, the likelier that value. Band: the interval. Dashes: the threshold."
CONTRIBUTIONS_LEGEND = (
    "Points of survival. A plus means above the population's average, not a benefit in itself."
)
SCORE_DESCRIPTIONS = {"GCS": "Glasgow Coma Scale, 3–15. Higher is better."} | {
    score.name: f"{score.title}, {score.scale}. Higher is {'worse' if score.higher_is_worse else 'better'}."
    for score in map(COMPARATORS.__getitem__, ("ISS", "RTS", "GAP", "MGAP"))
}


@dataclass(frozen=True)
class PatientDetails:
    """Free-text metadata about a patient, separate from the model inputs."""

    reference: str = ""
    author: str = ""
    note: str = ""
    source: str = ""  # the cohort and row from which the patient was loaded
    codes: str = ""  # AIS or ICD-10, as typed
    coded_regions: str = ""  # each region filled from `codes`, with its previous text: "head=2 face="


def format_population(card: ModelCard) -> str:
    """Return the population of `card`, with a suffix for a single-tree model and a synthetic label."""
    population = card.population
    if card.method == "single-tree" and "single trees" not in population.lower():
        population += ", single trees"
    return label_synthetic(population, card.synthetic)


def format_credible_interval(estimate: Estimate) -> str:
    """Format the credible interval of `estimate` with its level."""
    bounds = format_percent_range(estimate.lower, estimate.upper)
    return f"{100 * estimate.level:g}% credible interval {bounds}"


def format_per_hundred(probability: float) -> str:
    """Format `probability` as a count out of 100, such as 'about 77', and never as 0 or 100."""
    if probability > 0.99:
        return "more than 99"
    return "fewer than 1" if probability < 0.01 else f"about {100 * probability:.0f}"


def format_model_outcome(card: ModelCard) -> str:
    """Return the outcome of `card` for use within a sentence, such as 'survival to 30 days'."""
    return to_lower_initial(card.outcome.removesuffix("."))


def describe_estimate(estimate: Estimate) -> str:
    """Describe `estimate` as survivors per 100 patients.

    The count of similar patients is omitted for an extrapolated estimate, as the model's notes cover it.
    """
    survivors, similar_count = format_per_hundred(estimate.survival), estimate.similar_patients
    sentence = f"Of 100 patients like this one, {survivors} would survive."
    if estimate.is_extrapolated or not similar_count:
        return sentence
    return f"{sentence} The model saw {similar_count:,} similar patients."


def format_triss(result: Result) -> str:
    """Format the TRISS range of `result`, or return an empty string if it has none."""
    return format_percent_range(result.triss.low, result.triss.high) if result.triss else ""


def format_scores(result: Result) -> dict[str, str]:
    """Format the clinical scores of `result`, with the keys of `SCORE_DESCRIPTIONS`."""
    is_partial_iss = result.iss_lower_bound and not result.iss
    return {
        "GCS": _format_score_range(result.gcs),
        "ISS": f"at least {result.iss_lower_bound}" if is_partial_iss else _format_score_range(result.iss),
        "RTS": _format_score_range(result.rts, ".2f"),
        "GAP": _format_score_range(result.gap),
        "MGAP": _format_score_range(result.mgap),
    }


def group_input_values(result: Result) -> dict[str, list[tuple[str, str]]]:
    """Return (label, formatted value) for every input of `result`, grouped by heading."""
    patient, inputs = result.patient, result.inputs
    texts = {name: field.describe_value(patient.get(name, math.nan)) for name, field in inputs.items()}
    if "spine_level" in patient:
        texts["spine"] += f", {FIELDS['spine_level'].format_value(patient['spine_level'])}"
    for region, cdf_field in GRADE_CDF_FIELDS.items():
        if cdf_field.name in patient:
            texts[region] += " (estimated)"
    groups: dict[str, list[tuple[str, str]]] = {}
    for name, text in texts.items():
        heading = "Worst AIS" if name in REGIONS else "On arrival" if name in FIELDS else "Added"
        groups.setdefault(heading, []).append((inputs[name].label, text))
    return groups


def collect_patient_notes(result: Result, details: PatientDetails) -> list[str]:
    """Return the notes on `result` that apply to every model.

    They include the recorded totals, the unused injury codes in `details`, and why TRISS is missing.
    """
    totals = [
        f"{total.label} {total.describe_value(result.patient[total.name])}"
        for total in AUXILIARY_FIELDS
        if total.name in result.patient and total.name != "spine_level"
    ]
    notes = list(result.notes)
    if totals:
        notes.append(f"Recorded totals: {format_list(totals)}.")
    if details.codes:
        notes += grade_code_text(details.codes).notes
    return notes if result.triss else [*notes, f"{result.missing_triss_reason}."]


def describe_missing_inputs(result: Result) -> list[str]:
    """Return at most one sentence that lists the missing inputs of `result`, for output that omits them."""
    all_regions_missing = set(REGIONS) <= set(result.unknown)
    names = [name for name in result.unknown if not (all_regions_missing and name in REGIONS)]
    labels = [result.inputs[name].inline_label for name in names]
    if all_regions_missing:
        labels.append("all nine body regions")
    return [f"Unknown: {format_list(labels)}."] if labels else []


def collect_model_notes(answer: ModelAnswer) -> list[str]:
    """Return the notes of `answer`, preceded by `BIMODAL_NOTE` if its estimate is bimodal."""
    is_bimodal = answer.estimate and answer.estimate.is_bimodal
    return [BIMODAL_NOTE, *answer.notes] if is_bimodal else list(answer.notes)


def format_patient_report(result: Result, details: PatientDetails) -> str:
    """Format `result` and `details` as plain text, for a terminal or the medical record."""
    metadata = {
        "Patient": details.reference,
        "Source": details.source,
        "Author": details.author,
        "Note": details.note,
        "Injury codes": details.codes,
    }
    input_lines = [
        f"{heading}: {'; '.join(recorded)}."
        for heading, values in group_input_values(result).items()
        if (recorded := [f"{label} {value}" for label, value in values if value != "unknown"])
    ]
    paragraphs = [
        [f"{label}: {text}" for label, text in metadata.items() if text],
        [PROVISIONAL_NOTE] if result.provisional else [],
        *map(_format_answer_lines, result.answers),
        [
            f"TRISS ({result.triss_set}): {format_triss(result) or 'no value'}",
            "   ".join(f"{name} {value}" for name, value in format_scores(result).items()),
        ],
        input_lines + collect_patient_notes(result, details) + describe_missing_inputs(result),
        [INTENDED_USE],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _format_answer_lines(answer: ModelAnswer) -> list[str]:
    headline, notes = "no number", []
    if estimate := answer.estimate:
        headline = f"survival {format_percent(estimate.survival)} ({format_credible_interval(estimate)})"
        notes = [f"Outcome: {format_model_outcome(answer.card)}.", describe_estimate(estimate)]
    notes += [*collect_model_notes(answer), f"Model {answer.card.name}, checksum {answer.checksum[:12]}."]
    return [f"{format_population(answer.card)}: {headline}", *(f"  {note}" for note in notes)]


def _format_score_range(score: ScoreRange | None, format_spec: str = "g") -> str:
    if not score:
        return "no value"
    return "–".join(dict.fromkeys(format(bound, format_spec) for bound in (score.low, score.high)))
