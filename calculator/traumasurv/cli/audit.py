"""The `audit` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from traumasurv.cli import options, outputs
from traumasurv.cli.console import read_with_progress, show_progress_bar

if TYPE_CHECKING:
    from traumasurv.reports.review import ReviewReport

_DATE_FORMATS = ["%Y-%m-%d"]


def run_audit_command(
    cohort: options.CohortArgument,
    model: Annotated[
        str | None, Option("--model", help=f"{options.MODEL_HELP} Or triss, for TRISS alone.")
    ] = None,
    review: Annotated[
        Path | None, Option(help="A review file, for its hospital, mapping, model, choices and verdicts.")
    ] = None,
    first_day: Annotated[
        datetime | None,
        Option("--from", formats=_DATE_FORMATS, metavar="YYYY-MM-DD", help="First day of arrival to audit."),
    ] = None,
    last_day: Annotated[
        datetime | None,
        Option("--to", formats=_DATE_FORMATS, metavar="YYYY-MM-DD", help="Last day of arrival to audit."),
    ] = None,
    last: Annotated[
        Literal["quarter", "year"] | None,
        Option("--last", help="Audit the file's last calendar quarter or year that is over."),
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Audit only rows such as team=Red or 'age>=65'. May be repeated."),
    ] = None,
    against_earlier: Annotated[
        bool, Option("--against-earlier", help="Adapt the model on the rows before the period, and use that.")
    ] = False,
    funnel: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Compare the values of a column, or year, quarter or month."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            help="A death above this probability of survival is unexpected, as is a survivor below.",
            show_default="0.5",
        ),
    ] = None,
    triss_set: Annotated[
        Literal["1995", "1987"] | None, Option(help="The coefficients of TRISS.", show_default="1995")
    ] = None,
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
    json: options.JsonOption = False,
    pdf: options.PdfOption = None,
    figures: options.FiguresOption = None,
    verdicts: Annotated[
        Path | None,
        Option(help="Also write the review's verdicts and actions as xlsx."),
        outputs.validate_table_output,
    ] = None,
    safe: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Show this column, which names no one, in the files. May be repeated."),
    ] = None,
    identify: Annotated[
        bool, Option("--identify", help="Put patients' ids and units' names in the files written.")
    ] = False,
) -> None:
    """Compare deaths with those expected, and list them for review."""
    from traumasurv.reports.audit import build_audit_report
    from traumasurv.reports.rendering.document import Paragraph, ReportDocument
    from traumasurv.reports.rendering.json_output import render_json
    from traumasurv.reports.review import ReviewReport, format_follow_up, validate_verdicts_export
    from traumasurv.review.case_index import CaseIndex
    from traumasurv.review.database import ReviewDatabase, ReviewSettings
    from traumasurv.workflows.audit import (
        resolve_audit_defaults,
        resolve_benchmark,
        resolve_safe_columns,
        run_audit,
    )

    database = ReviewDatabase.open(review) if review else None
    settings = database.settings if database else ReviewSettings()
    if not (benchmark_name := model or settings.benchmark):
        raise typer.BadParameter("Say what to compare with, or give --review.", param_hint="--model")
    if verdicts:
        validate_verdicts_export(database, verdicts)
    benchmark = resolve_benchmark(benchmark_name)
    patients = read_with_progress(cohort, injuries, mapping or settings.mapping)
    safe_columns = resolve_safe_columns(patients, safe or ())
    overrides = options.drop_unset_options(
        first_day=first_day and first_day.date(),
        last_day=last_day and last_day.date(),
        against_earlier=against_earlier or None,
        funnel=funnel or None,
        threshold=threshold,
        triss_set=triss_set,
    )
    audit_options, saved_last = resolve_audit_defaults(
        settings.audit_defaults, patients, is_saved_benchmark=not model, **overrides
    )
    with show_progress_bar("Auditing") as progress:
        result = run_audit(
            benchmark, patients, audit_options, last=last or saved_last, where=where or (), progress=progress
        )
    case_index = CaseIndex(database, patients) if database else None
    if pdf or figures or verdicts:
        report = ReviewReport.from_audit(result, case_index, identified=identify, safe_columns=safe_columns)
        _write_audit_outputs(report, pdf, figures, verdicts)
        if pseudonyms := report.deidentifier.describe_pseudonyms():
            document = ReportDocument("Key to the papers", list(map(Paragraph, pseudonyms)))
            typer.echo(document.text() + "\n", err=True)
    typer.echo(render_json(result) if json else build_audit_report(result).text())
    if case_index:
        typer.echo(format_follow_up(case_index, result), err=json)


def _write_audit_outputs(
    report: ReviewReport, pdf_path: Path | None, figures_directory: Path | None, verdicts_path: Path | None
) -> None:
    if verdicts_path and report.case_index:
        from traumasurv.reports.review import write_verdicts

        write_verdicts(report.case_index, report.deidentifier, verdicts_path)
    if pdf_path:
        from traumasurv.reports.review_pdf import write_review_pdf

        with show_progress_bar("Writing") as progress:
            write_review_pdf(report, pdf_path, progress)
    if figures_directory:
        from traumasurv.reports.review_pdf import write_audit_figures

        write_audit_figures(report, figures_directory)
