"""The `predict` command."""

import inspect
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from traumasurv.cli.options import JsonOption, ModelOption, PdfOption, TrissSetOption
from traumasurv.clinical.screening import FIELDS, Field
from traumasurv.errors import InputError

if TYPE_CHECKING:
    from traumasurv.model.result import ModelAnswer, Result
    from traumasurv.model.survival import SurvivalModel
    from traumasurv.reports.patient import PatientDetails

PREDICT_INTERVAL_LEVEL = 0.95


def run_predict_command(
    *,
    no_other_injuries: Annotated[
        bool, Option("--no-other-injuries", help="Set the regions that are left out to none.")
    ] = False,
    codes: Annotated[str, Option(help="AIS or ICD-10 codes, which fill the regions.")] = "",
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="COLUMN=VALUE", help="A predictor that was added to the model. Repeatable."),
    ] = None,
    model: ModelOption = None,
    triss_set: TrissSetOption = "1995",
    as_json: JsonOption = False,
    pdf: PdfOption = None,
    reference: Annotated[str, Option(help="A patient reference for the report.")] = "",
    author: Annotated[str, Option(help="The report's author.")] = "",
    note: Annotated[str, Option(help="A note for the report.")] = "",
    **field_texts: str | None,
) -> None:
    """Estimate one patient's survival.

    A value that is left out is unknown. Without --model, it answers for each population.
    """
    from traumasurv.clinical.parsing import parse_patient
    from traumasurv.reports.patient import PatientDetails, format_patient_report
    from traumasurv.workflows.predict import predict_patient, select_models

    models = select_models(model, loaded={})
    supplied = {name: text for name, text in field_texts.items() if text and text.strip()}
    for assignment in assignments or ():
        column, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(
                f"--set takes COLUMN=VALUE, such as --set lactate=4.2, not '{assignment}'.",
                "invalid_assignment",
            )
        if column in supplied:
            raise InputError(f"{column} is given twice.", "duplicate_value")
        supplied[column] = text
    patient = parse_patient(supplied, models[0].inputs, no_other_injuries, codes)
    result = predict_patient(models, patient, triss_set=triss_set, level=PREDICT_INTERVAL_LEVEL)
    details = PatientDetails(reference, author, note, codes=codes)
    if pdf:
        _write_prediction_pdf(pdf, models, result, details)
    rows = [_build_prediction_row(answer, result, details) for answer in result.answers]
    echo(json.dumps(rows, indent=2) if as_json else format_patient_report(result, details))


def _build_prediction_row(answer: ModelAnswer, result: Result, details: PatientDetails) -> dict[str, object]:
    """Return `answer` as a JSON object with the same keys as a row of the `score` command."""
    from traumasurv.reports.patient import PROVISIONAL_NOTE, collect_patient_notes, describe_missing_inputs

    notes = [PROVISIONAL_NOTE] if result.provisional else []
    notes += [*answer.notes, *collect_patient_notes(result, details)]
    return {
        "id": details.reference or None,
        "model": answer.card.name,
        **answer.output_row,
        "level": PREDICT_INTERVAL_LEVEL,
        "triss_set": result.triss_set,
        "note": " ".join(notes + describe_missing_inputs(result)),
        "outcome": None,
        "population": answer.card.population,
    }


def _write_prediction_pdf(
    path: Path, models: Sequence[SurvivalModel], result: Result, details: PatientDetails
) -> None:
    from traumasurv.reports.patient_pdf import build_patient_report, compute_report_contributions
    from traumasurv.reports.rendering.pdf import write_pdf

    write_pdf(build_patient_report(compute_report_contributions(models, result), result, details), path)


def _build_field_parameter(field: Field) -> inspect.Parameter:
    accepted = field.accepted.replace(", ", "|") + ("|NT" if field.untestable_aliases else "")
    option = Option(f"--{field.name.replace('_', '-')}", metavar=accepted, help=field.definition)
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, kind, default=None, annotation=Annotated[str | None, option])


# Typer reads the signature, so replace **field_texts in it with one option per field.
*_fixed_parameters, _ = inspect.signature(run_predict_command, eval_str=True).parameters.values()
run_predict_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [*map(_build_field_parameter, FIELDS.values()), *_fixed_parameters]
)
