"""Text and tables that compare several methods, or a model with published scores, on the same patients."""

from collections.abc import Iterator

from traumasurv.clinical.comparators import COMPARATORS
from traumasurv.clinical.screening import FIELDS
from traumasurv.evaluation.paired_comparison import PairedComparison
from traumasurv.evaluation.ranking import (
    MIN_RANKING_CLASS_SIZE,
    RANKED_MODEL_LABEL,
    RankedComparison,
    ScoreRanking,
)
from traumasurv.evaluation.refitted_triss import REFITTED_TRISS_LABEL
from traumasurv.evaluation.statistics.bootstrap import BootstrapEstimate, PairedDifference
from traumasurv.formatting import format_list
from traumasurv.reports.rendering.document import (
    MISSING_CELL,
    P_VALUE_FORMAT,
    Block,
    Cell,
    ChartRow,
    NumberCell,
    Paragraph,
    ReportTable,
    build_count_cells,
)

_METHOD_TABLE_HEADER = ("Method", "AUC", "Log loss", "Hosmer-Lemeshow", "Accuracy")
_METHOD_METRIC_FORMATS = {"auc": "z.3f", "log_loss": "z.3f", "hosmer_lemeshow": "z,.0f", "accuracy": "z.3f"}
_AUC_COMPARISON_PHRASES = {1: "higher than", 0: "not clearly different from", -1: "lower than"}


def build_estimate_cell(estimate: BootstrapEstimate | PairedDifference, number_format: str = "z.3f") -> Cell:
    """Return a cell with the value and the interval of `estimate`, in `number_format`."""
    return NumberCell(estimate.value, number_format, estimate.low, estimate.high)


def describe_ranking(ranking: ScoreRanking | None) -> str:
    """Summarize `ranking` by whether each paired 95% interval excludes zero. None means too few outcomes."""
    if ranking is None:
        return (
            f"A ranking among published scores needs {MIN_RANKING_CLASS_SIZE} deaths and as many survivors."
        )
    joint = ranking.together
    names_by_sign: dict[int, list[str]] = {}
    for name, method in joint.entrants.items():
        if delta := method.differences.get("auc"):
            sign = (delta.low > 0) - (delta.high < 0)
            names_by_sign.setdefault(sign, []).append(_format_inline_score_name(name))
    if not names_by_sign:
        return "The file allows no published score."
    clauses = [
        f"{phrase} that of {format_list(names_by_sign[sign])}"
        for sign, phrase in _AUC_COMPARISON_PHRASES.items()
        if sign in names_by_sign
    ]
    text = f"On {joint.patients:,} patients who have each score, the model's AUC was {'; '.join(clauses)}."
    if refitted := joint.entrants.get(REFITTED_TRISS_LABEL):
        model_loss = joint.entrants[RANKED_MODEL_LABEL].figures["log_loss"].value
        triss_loss = refitted.figures["log_loss"].value
        relation = describe_log_loss_difference(refitted.differences["log_loss"])
        losses = f"{model_loss:.3f} against {triss_loss:.3f}"
        text += f" Its log loss was {relation} that of refitted TRISS ({losses})."
    return text


def describe_log_loss_difference(difference: PairedDifference) -> str:
    """Return a comparative phrase for the interval of `difference`, the model's log loss minus another's."""
    if difference.high < 0:
        return "better than"
    return "worse than" if difference.low > 0 else "not clearly different from"


def build_ranking_blocks(ranking: ScoreRanking, fold_description: str) -> Iterator[Block]:
    """Yield the tables, notes and ROC chart of `ranking`. TRISS is refitted on `fold_description`."""
    joint = ranking.together
    yield Paragraph(
        f"Ranked by AUC on the same {joint.patients:,} patients, of whom {joint.deaths:,} died, "
        "with 95% intervals. A difference is the model's figure less the score's."
    )
    yield _build_joint_ranking_table(joint)
    if ranking.apart:
        yield Paragraph("Each score on all the patients who have it.")
        yield _build_pairwise_table(ranking.apart)
    yield Paragraph(" ".join(_iter_ranking_notes(ranking, fold_description)), "small")
    yield ChartRow(["roc"], 480, width=440)


def _format_inline_score_name(name: str) -> str:
    return "refitted TRISS" if name == REFITTED_TRISS_LABEL else name


def _build_ranking_cells(comparison: RankedComparison, name: str, metric: str) -> list[Cell]:
    """Return the `metric` of the method `name`, and the model's value minus it."""
    method = comparison.entrants[name]
    cell: Cell = MISSING_CELL
    if estimate := method.figures.get(metric):
        cell = build_estimate_cell(estimate) if metric == "auc" else NumberCell(estimate.value)
    delta = method.differences.get(metric)
    return [cell, build_estimate_cell(delta, "+z.3f") if delta else ""]


def _build_joint_ranking_table(joint: RankedComparison) -> ReportTable:
    rows = [
        [name, *_build_ranking_cells(joint, name, "auc"), *_build_ranking_cells(joint, name, "log_loss")]
        for name in joint.entrants
    ]
    header = ["", "AUC", "Difference", "Log loss", "Difference"]
    return ReportTable(header, rows, sheet_name="Published scores")


def _build_pairwise_table(comparisons: dict[str, RankedComparison]) -> ReportTable:
    rows = [
        [
            name,
            *build_count_cells(comparison.patients, comparison.deaths),
            NumberCell(comparison.entrants[RANKED_MODEL_LABEL].figures["auc"].value),
            *_build_ranking_cells(comparison, name, "auc"),
            NumberCell(comparison.entrants[name].differences["auc"].p_value, P_VALUE_FORMAT),
        ]
        for name, comparison in comparisons.items()
    ]
    header = ["", "Patients", "Died", "Model's AUC", "Score's AUC", "Difference", "p"]
    return ReportTable(header, rows, sheet_name="Each score on its patients")


def _iter_ranking_notes(ranking: ScoreRanking, fold_description: str) -> Iterator[str]:
    yield "Where a record allows a range, a score takes its worst value. Only a probability has a log loss."
    if REFITTED_TRISS_LABEL not in ranking.absent:
        yield (
            "Refitted TRISS learns its coefficients from this file, "
            f"and is cross-validated on {fold_description}."
        )
        if ranking.unrecorded:
            missing = format_list([FIELDS[name].inline_label for name in ranking.unrecorded])
            yield f"It does without {missing}, which no row has."
    if ranking.absent:
        absent = format_list([_format_inline_score_name(name) for name in ranking.absent])
        yield f"Left out, as too few deaths or survivors have a value: {absent}."
    yield from (
        f"{name} needs {COMPARATORS[name].required_inputs}." for name in ranking.absent if name in COMPARATORS
    )


def build_method_metrics_table(
    comparison: PairedComparison, seconds: dict[str, float] | None = None
) -> ReportTable:
    """Tabulate the metrics of each method in `comparison`, with its run time if `seconds` is supplied."""
    rows: list[list[Cell]] = []
    for name, method in comparison.methods.items():
        cells = [NumberCell(method.figures[key].value, spec) for key, spec in _METHOD_METRIC_FORMATS.items()]
        rows.append([name, *cells, NumberCell(seconds[name], ".1f")] if seconds else [name, *cells])
    return ReportTable([*_METHOD_TABLE_HEADER, "Seconds"] if seconds else _METHOD_TABLE_HEADER, rows)


def build_differences_table(comparison: PairedComparison) -> ReportTable:
    """Tabulate each method in `comparison` minus the reference method, with paired 95% intervals."""
    rows = [
        [name, *(build_estimate_cell(deltas[key], spec) for key, spec in _METHOD_METRIC_FORMATS.items())]
        for name, method in comparison.methods.items()
        if (deltas := method.differences)
    ]
    return ReportTable(_METHOD_TABLE_HEADER, rows)
