"""The one-page risk report."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from traumasurv.charts.base import PRINT_THEME
from traumasurv.charts.contributions import MIN_BAR_ROW_HEIGHT, ContributionsChart
from traumasurv.charts.density import DensityChart, describe_threshold_probability
from traumasurv.charts.forest_plot import ForestPlot, compute_forest_plot_height
from traumasurv.clinical.screening import FIELDS
from traumasurv.model.explanation.local_effects import Contributions, compute_contributions
from traumasurv.model.result import Result
from traumasurv.reports import patient
from traumasurv.reports.patient import PatientDetails
from traumasurv.reports.patient_chart import build_forest_plot_rows
from traumasurv.reports.rendering.pdf import PrintableChart, PrintableReport, count_pages

if TYPE_CHECKING:
    from traumasurv.model.survival import SurvivalModel

REGULAR_CHART_SIZES = {"density_height": 150, "max_bar_count": 8}
COMPACT_CHART_SIZES = {"density_height": 104, "max_bar_count": 5}
MAX_NOTE_CHARS = 6000  # more than fits on any page


def compute_report_contributions(
    models: Sequence[SurvivalModel], result: Result
) -> list[Contributions | None]:
    """Compute the contributions for each of `models`, or None where `result` has no estimate from it.

    `result` must come from `models`. This is the slow step of a report, and may run on any thread.
    """
    pairs = zip(models, result.answers, strict=True)
    return [
        compute_contributions(model, result.patient) if answer.estimate else None for model, answer in pairs
    ]


def build_patient_report(
    contributions: Sequence[Contributions | None],
    result: Result,
    details: PatientDetails,
    threshold: float = 0.5,
) -> PrintableReport:
    """Build the one-page report of `result`, with every model in one color to suit grayscale printing.

    `contributions` comes from `compute_report_contributions`. `threshold` is the survival probability
    marked on each density chart.
    """
    forest_plot = ForestPlot(PRINT_THEME)
    colors = [PRINT_THEME.accent] * len(result.answers)
    forest_plot.show_rows(build_forest_plot_rows(result, colors, PRINT_THEME.triss))
    charts: dict[str, PrintableChart] = {"forest_plot": forest_plot}
    columns = []
    for index, (effects, answer) in enumerate(zip(contributions, result.answers, strict=True)):
        if answer.estimate and effects:
            charts[f"density{index}"] = density = DensityChart(PRINT_THEME, PRINT_THEME.accent)
            density.show_threshold(threshold)
            density.show_estimate(answer.estimate, result.triss)
            charts[f"why{index}"] = bar_chart = ContributionsChart(PRINT_THEME, PRINT_THEME.accent)
            bar_chart.show_contributions(effects, result.patient, {**FIELDS, **result.inputs})
            column = {
                "answer": answer,
                "model_index": index,
                "threshold_text": describe_threshold_probability(answer.estimate.draws, threshold),
                "baseline": effects.baseline,
                "bar_count": max(len(bar_chart.get_rows()), 1),
            }
            columns.append(column)
    context = {
        "result": result,
        "details": details,
        "columns": columns,
        "forest_plot_height": compute_forest_plot_height(len(forest_plot.rows)),
        "bar_height": MIN_BAR_ROW_HEIGHT,
        "patient_text": patient,
        "date": f"{datetime.now():%Y-%m-%d %H:%M}",
    }
    report = PrintableReport("Trauma survival report", "patient.html", context, charts)
    return _fit_note_to_page(report, details.note.strip())


def _fit_note_to_page(report: PrintableReport, note: str) -> PrintableReport:
    """Add as much of `note` as fits on one page, with compact charts if needed, and the omitted length."""

    def truncate_note(length: int, sizes: dict[str, int] = COMPACT_CHART_SIZES) -> PrintableReport:
        note_context = {"note": note[:length], "omitted_char_count": len(note[length:])}
        return replace(report, context={**report.context, **sizes, **note_context})

    max_length = min(len(note), MAX_NOTE_CHARS)
    for sizes in (REGULAR_CHART_SIZES, COMPACT_CHART_SIZES):
        if count_pages(candidate := truncate_note(max_length, sizes)) == 1:
            return candidate
    overflow_length = bisect_left(
        range(max_length), True, key=lambda length: count_pages(truncate_note(length)) > 1
    )
    return truncate_note(overflow_length - 1 if overflow_length else max_length)
