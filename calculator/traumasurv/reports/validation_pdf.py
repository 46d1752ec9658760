"""Export of a validation as a PDF or as figures. Creates chart widgets, so use the GUI thread."""

from pathlib import Path

from traumasurv.charts.base import PRINT_THEME
from traumasurv.charts.validation import build_validation_charts
from traumasurv.evaluation.validation.analysis import Validation
from traumasurv.reports.rendering.figures import write_figures
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.reports.rendering.pdf import write_pdf
from traumasurv.reports.validation import validation_summary
from traumasurv.review.deidentification import redact_validation


def write_validation_pdf(validation: Validation, path: Path, *, identified: bool = False) -> None:
    """Write the report of `validation` to the PDF file `path`, de-identified unless `identified`."""
    validation = validation if identified else redact_validation(validation)
    document = validation_summary(validation, paper=True)
    write_pdf(build_printable_report(document, build_validation_charts(validation, PRINT_THEME)), path)


def write_validation_figures(validation: Validation, directory: Path, *, identified: bool = False) -> None:
    """Write the charts and tables of `validation` to `directory`, de-identified unless `identified`."""
    validation = validation if identified else redact_validation(validation)
    document = validation_summary(validation, paper=False)
    write_figures(document, build_validation_charts(validation, PRINT_THEME), directory)
