"""The report that compares a candidate model with the current one before the user adopts it."""

from collections.abc import Iterator

from traumasurv.evaluation.paired_comparison import PairedComparison
from traumasurv.evaluation.validation.candidate import (
    CANDIDATE_FOLD_COUNT,
    CURRENT_MODEL_LABEL,
    TRISS_METHOD_LABEL,
    CandidateEvaluation,
)
from traumasurv.reports.paired_comparison import build_method_metrics_table
from traumasurv.reports.provenance import TRISS_LOWER_BOUND_NOTE, build_synthetic_caution
from traumasurv.reports.rendering.document import Block, Heading, NumberCell, Paragraph, ReportDocument
from traumasurv.reports.validation import build_precision_caution


def build_candidate_report(evaluation: CandidateEvaluation) -> ReportDocument:
    """Build the report of `evaluation`, with the verdict as its title."""
    return ReportDocument(describe_candidate_verdict(evaluation), list(_build_candidate_blocks(evaluation)))


def describe_candidate_verdict(evaluation: CandidateEvaluation) -> str:
    """Describe how the candidate in `evaluation` compares with the current model by log loss."""
    if CURRENT_MODEL_LABEL not in evaluation.overall_comparison.methods:
        return "The current model covers none of these patients"
    difference = _describe_candidate_difference(evaluation.overall_comparison, CURRENT_MODEL_LABEL)
    return f"The new model predicts {difference} the current one"


def _build_candidate_blocks(evaluation: CandidateEvaluation) -> Iterator[Block]:
    overall, current = evaluation.overall_comparison, evaluation.current_card
    yield Paragraph(
        f"{CANDIDATE_FOLD_COUNT}-fold cross-validation on {evaluation.cohort_name}: "
        "the new model is judged on patients "
        f"it did not learn from. The current model is {current.name} ({current.population}).",
        "muted",
    )
    yield from build_synthetic_caution(patients=evaluation.model.card.synthetic)
    yield from (Paragraph(warning, "caution") for warning in evaluation.model.card.doubts)
    if evaluation.is_current_in_sample:
        yield Paragraph(
            "The current model learned from these patients, so its figures are too good.", "caution"
        )
    yield from build_precision_caution(overall.patients, overall.deaths)
    if gain := evaluation.gain:
        yield Heading("Your own columns")
        yield Paragraph(gain.description, "" if gain.found else "caution")
    yield from _build_candidate_comparison(
        "Patients whom the models cover", overall, CURRENT_MODEL_LABEL, "the current one"
    )
    if with_triss := evaluation.triss_comparison:
        title = f"Those with a TRISS value ({evaluation.triss_set} coefficients)"
        yield from _build_candidate_comparison(title, with_triss, TRISS_METHOD_LABEL, TRISS_METHOD_LABEL)
        yield Paragraph(TRISS_LOWER_BOUND_NOTE, "muted")
    else:
        yield Paragraph("Too few deaths or survivors have a TRISS value for a comparison with TRISS.")
    yield Paragraph(
        "Log loss measures how far the probabilities are from the outcomes, and decides the finding; "
        "brackets hold 95% intervals. "
        "Lower is better for it and for Hosmer-Lemeshow; higher is better for AUC and accuracy.",
        "muted",
    )


def _build_candidate_comparison(
    title: str, comparison: PairedComparison, baseline: str, display_name: str
) -> Iterator[Block]:
    yield Heading(f"{title}: {comparison.patients:,}, of whom {comparison.deaths:,} died")
    yield build_method_metrics_table(comparison)
    if baseline in comparison.methods:
        delta = comparison.methods[baseline].differences["log_loss"]
        yield Paragraph(
            f"The new model predicts {_describe_candidate_difference(comparison, baseline)} {display_name}, "
            f"and changes log loss by {NumberCell(-delta.value, '+z.3f', -delta.high, -delta.low)}."
        )


def _describe_candidate_difference(comparison: PairedComparison, baseline: str) -> str:
    delta = comparison.methods[baseline].differences["log_loss"]
    if delta.low > 0:
        return "better than"
    return "worse than" if delta.high < 0 else "not clearly better or worse than"
