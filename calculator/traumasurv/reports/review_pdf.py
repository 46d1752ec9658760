"""Export of a review report as a PDF or as figures. Creates chart widgets, so use the GUI thread."""

from pathlib import Path

from bayestrees.types import Progress
from traumasurv.charts.audit import build_audit_charts
from traumasurv.charts.base import PRINT_THEME, Theme
from traumasurv.charts.contributions import ContributionsChart
from traumasurv.reports.audit import build_audit_report
from traumasurv.reports.rendering.figures import write_figures
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.reports.rendering.pdf import PrintableChart, write_pdf
from traumasurv.reports.review import ReviewReport, deidentify_chart_inputs, get_case_chart_name
from traumasurv.review.case_details import CaseDetails
from traumasurv.review.deidentification import NullDeidentifier


def write_review_pdf(report: ReviewReport, path: Path, progress: Progress = lambda fraction: None) -> None:
    """Write `report` to the PDF file `path`. `progress` receives the completed fraction."""
    charts: dict[str, PrintableChart] = {**build_audit_charts(report.audit, PRINT_THEME)}
    for match, details in report.case_sheets:
        charts[get_case_chart_name(match)] = build_case_chart(details, report.deidentifier, PRINT_THEME)
    write_pdf(build_printable_report(report.build_document(), charts), path, progress)


def write_audit_figures(report: ReviewReport, directory: Path) -> None:
    """Write the audit charts and tables of `report` to `directory`."""
    write_figures(build_audit_report(report.audit), build_audit_charts(report.audit, PRINT_THEME), directory)


def build_case_chart(
    details: CaseDetails, deidentifier: NullDeidentifier, theme: Theme
) -> ContributionsChart:
    """Build the contributions chart for the case `details`, with labels redacted by `deidentifier`."""
    chart = ContributionsChart(theme, theme.accent)
    if details.contributions:
        chart.show_contributions(details.contributions, *deidentify_chart_inputs(details, deidentifier))
    return chart
