"""The `compare`, `survival-tree` and `validate` commands."""

from typing import Annotated

from typer import Option, echo

from traumasurv.cli import options
from traumasurv.cli.console import read_with_progress, show_progress_bar
from traumasurv.errors import InputError

FoldsOption = Annotated[int, Option("--folds", min=2, help="The number of cross-validation folds.")]
HorizonOption = Annotated[
    float, Option("--horizon", help="Days to which a patient discharged alive counts as alive.")
]


def run_compare_command(
    cohort: options.CohortArgument,
    folds: FoldsOption = 3,
    seed: options.SeedOption = 0,
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
    json: options.JsonOption = False,
    pdf: options.PdfOption = None,
) -> None:
    """Cross-validate Bayesian trees beside TRISS, CART, bagging and a forest."""
    from traumasurv.evaluation.comparison import analysis as comparison
    from traumasurv.reports.comparison import build_comparison_report
    from traumasurv.reports.rendering.json_output import render_json
    from traumasurv.workflows.fit import TrainingSettings

    patients = read_with_progress(cohort, injuries, mapping)
    with show_progress_bar("Comparing") as progress:
        result = comparison.compare(patients, folds, TrainingSettings(seed=seed), progress)
    report = build_comparison_report(result)
    echo(render_json(result) if json else report.text())
    if pdf:
        from traumasurv.charts.base import PRINT_THEME
        from traumasurv.charts.comparison import build_comparison_charts
        from traumasurv.reports.rendering.pagination import build_printable_report
        from traumasurv.reports.rendering.pdf import write_pdf

        write_pdf(build_printable_report(report, build_comparison_charts(result, PRINT_THEME)), pdf)


def run_survival_tree_command(
    cohort: options.CohortArgument,
    horizon: HorizonOption = 30,
    folds: FoldsOption = 10,
    seed: options.SeedOption = 0,
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
    json: options.JsonOption = False,
    pdf: options.PdfOption = None,
) -> None:
    """Show who dies early, as a tree with a Kaplan-Meier curve for each leaf."""
    from traumasurv.evaluation import early_deaths
    from traumasurv.reports.rendering.json_output import render_json
    from traumasurv.reports.survival_tree import build_survival_tree_report

    patients = read_with_progress(cohort, injuries, mapping)
    result = early_deaths.survival_tree(patients, horizon, folds, seed)
    echo(render_json(result) if json else build_survival_tree_report(result, paper=False).text())
    if pdf:
        from traumasurv.charts.base import PRINT_THEME
        from traumasurv.charts.survival_tree import build_survival_tree_charts
        from traumasurv.reports.rendering.pagination import build_printable_report
        from traumasurv.reports.rendering.pdf import write_pdf

        report = build_survival_tree_report(result, paper=True)
        write_pdf(build_printable_report(report, build_survival_tree_charts(result, PRINT_THEME)), pdf)


def run_validate_command(
    cohort: options.CohortArgument,
    model: options.ModelOption = None,
    folds: Annotated[
        int | None, Option(min=2, help="Without --model: cross-validate in this many folds (3 by default).")
    ] = None,
    method: options.MethodOption = None,
    strategy: options.StrategyOption = None,
    seed: options.SeedOption = 0,
    trees: options.TreesOption = None,
    chains: options.ChainsOption = None,
    burn_in: options.BurnInOption = None,
    samples: options.SamplesOption = None,
    thin: options.ThinOption = None,
    predictors: options.PredictorsOption = None,
    insist: options.InsistOption = False,
    triss_set: options.TrissSetOption = "1995",
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
    json: options.JsonOption = False,
    pdf: options.PdfOption = None,
    figures: options.FiguresOption = None,
    identify: Annotated[
        bool, Option("--identify", help="Quote the cohort's cells and categories in the files written.")
    ] = False,
) -> None:
    """Test a model on a cohort, or cross-validate training, beside TRISS and other published scores."""
    from traumasurv.model.store import load_model
    from traumasurv.reports.rendering.json_output import render_json
    from traumasurv.reports.validation import validation_summary
    from traumasurv.workflows.validate import cross_validate, validate

    training_options = options.drop_unset_options(
        folds=folds,
        predictors=predictors,
        method=method,
        strategy=strategy,
        trees=trees,
        chains=chains,
        burn_in=burn_in,
        samples=samples,
        thin=thin,
    )
    if model is not None and training_options:
        raise InputError(
            "--model tests a finished model, "
            "while --folds and the options of train make new ones. Give one or the other.",
            "conflicting_options",
        )
    loaded_model = None if model is None else load_model(model)
    patients = read_with_progress(cohort, injuries, mapping)
    with show_progress_bar("Validating") as progress:
        if loaded_model:
            result = validate(loaded_model, patients, triss_set=triss_set, seed=seed, progress=progress)
        else:
            result = cross_validate(
                patients, insist=insist, triss_set=triss_set, seed=seed, progress=progress, **training_options
            )
    if pdf:
        from traumasurv.reports.validation_pdf import write_validation_pdf

        write_validation_pdf(result, pdf, identified=identify)
    if figures:
        from traumasurv.reports.validation_pdf import write_validation_figures

        write_validation_figures(result, figures, identified=identify)
    echo(render_json(result) if json else validation_summary(result, paper=False).text())
