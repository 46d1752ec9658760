"""The forest plot rows of one patient's result, shared by the window and the PDF."""

from collections.abc import Sequence

from traumasurv.charts.forest_plot import ForestPlotRow
from traumasurv.formatting import format_percent
from traumasurv.model.result import Result, ScoreRange
from traumasurv.reports import patient


def build_forest_plot_rows(result: Result, colors: Sequence[str], triss_color: str) -> list[ForestPlotRow]:
    """Build a row with a point and an interval for each model in `result`, in `colors`, then one for TRISS.

    The TRISS row has a point only if its value is exact.
    """
    rows = []
    for answer, color in zip(result.answers, colors, strict=False):
        name = patient.format_population(answer.card)
        if estimate := answer.estimate:
            interval = ScoreRange(estimate.lower, estimate.upper)
            text = format_percent(estimate.survival)
            rows.append(ForestPlotRow(name, text, color, interval, estimate.survival))
        else:
            rows.append(ForestPlotRow(name, "no number", color))
    triss = result.triss
    triss_point = triss.low if triss and triss.low == triss.high else None
    text = patient.format_triss(result) or "no value"
    return [*rows, ForestPlotRow(f"TRISS ({result.triss_set})", text, triss_color, triss, triss_point)]
