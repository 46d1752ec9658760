"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from traumasurv.cli import outputs
from traumasurv.model.registry import SHIPPED_MODELS

MODEL_HELP = f"A shipped model ({', '.join(SHIPPED_MODELS)}) or the path of a model file."

CohortArgument = Annotated[Path, Argument(metavar="COHORT", help="Patients: CSV, TSV, xlsx, xls or ods.")]
InjuriesOption = Annotated[Path | None, Option("--injuries", help="A second table, one row per injury.")]
MappingOption = Annotated[Path | None, Option("--mapping", help="A saved mapping of columns and codes.")]
RequiredModelOption = Annotated[str, Option("--model", help=MODEL_HELP)]
ModelOption = Annotated[str | None, Option("--model", help=MODEL_HELP)]
ModelOutputOption = Annotated[
    Path, Option("--out", help="The model file to write."), outputs.validate_model_output
]
TableOutputOption = Annotated[
    Path, Option("--out", help="The .csv or .xlsx file to write."), outputs.validate_table_output
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
PdfOption = Annotated[
    Path | None, Option("--pdf", help="Also write a PDF report."), outputs.validate_pdf_output
]
FiguresOption = Annotated[
    Path | None,
    Option("--figures", metavar="FOLDER", help="Also write the charts as SVG and PNG, and tables.xlsx."),
    outputs.validate_figures_output,
]
SeedOption = Annotated[int, Option("--seed", min=0, help="The same seed gives the same result.")]
TrissSetOption = Annotated[Literal["1995", "1987"], Option("--triss-set", help="The coefficients of TRISS.")]
PredictorsOption = Annotated[
    list[str] | None,
    Option(
        "--with",
        metavar="COLUMN",
        help="Also learn from this column; up to 20. Add :worse or :better for what a higher value is.",
    ),
]
InsistOption = Annotated[
    bool,
    Option(
        "--insist",
        help="Accept a --with column that is known only later, reveals the outcome or could name someone.",
    ),
]

# Sampler options. The default of an omitted option depends on the cohort size.
MethodOption = Annotated[
    Literal["sum", "single-tree"] | None, Option(help="Monotone sums (the default), or the paper's trees.")
]
StrategyOption = Annotated[
    Literal["default", "published", "restarting"] | None, Option(help="How single trees are sampled.")
]
TreesOption = Annotated[int | None, Option(min=1, help="Trees in a sum.")]
ChainsOption = Annotated[int | None, Option(min=1, help="Independent Markov chains.")]
BurnInOption = Annotated[int | None, Option(min=0, help="Steps per chain that are discarded.")]
SamplesOption = Annotated[int | None, Option(min=1, help="Steps per chain after the burn-in.")]
ThinOption = Annotated[int | None, Option(min=1, help="Keep one sample in this many.")]


def drop_unset_options(**values: Any) -> dict[str, Any]:
    """Return the `values` that are not None."""
    return {name: value for name, value in values.items() if value is not None}
