"""The `train` and `adapt` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from traumasurv.cli import options
from traumasurv.cli.console import print_cohort_summary, read_with_progress, show_progress_bar

if TYPE_CHECKING:
    from traumasurv.model.survival import SurvivalModel

PopulationOption = Annotated[
    str | None, Option(help="The name shown beside its numbers. Default: the file's.")
]


def run_train_command(
    cohort_file: options.CohortArgument,
    out: options.ModelOutputOption,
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
    population: PopulationOption = None,
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
) -> None:
    """Train a model on a cohort. Settings left out follow the size of the cohort."""
    from traumasurv.workflows.fit import TrainingSettings, train_model

    settings = TrainingSettings(
        seed=seed,
        trees=trees,
        chains=chains,
        burn_in=burn_in,
        samples=samples,
        thin=thin,
        **options.drop_unset_options(method=method, strategy=strategy),
    )
    cohort = read_with_progress(cohort_file, injuries, mapping)
    print_cohort_summary(cohort)
    with show_progress_bar("Training") as progress:
        trained = train_model(cohort, settings, predictors=predictors or (), insist=insist, progress=progress)
    _save_and_describe_model(trained.model, out, population)


def run_adapt_command(
    cohort_file: options.CohortArgument,
    model: options.RequiredModelOption,
    out: options.ModelOutputOption,
    seed: options.SeedOption = 0,
    predictors: options.PredictorsOption = None,
    insist: options.InsistOption = False,
    population: PopulationOption = None,
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
) -> None:
    """Fit an existing model to one hospital, from a few hundred of its patients."""
    from traumasurv.model.store import load_model
    from traumasurv.workflows.fit import adapt_model

    base = load_model(model)
    cohort = read_with_progress(cohort_file, injuries, mapping)
    print_cohort_summary(cohort)
    with show_progress_bar("Adapting") as progress:
        adapted = adapt_model(
            base, cohort, predictors=predictors or (), insist=insist, seed=seed, progress=progress
        )
    _save_and_describe_model(adapted.model, out, population)


def _save_and_describe_model(model: SurvivalModel, path: Path, population: str | None) -> None:
    from traumasurv.model.store import save_model
    from traumasurv.reports.provenance import build_technical_section
    from traumasurv.reports.rendering.document import ReportDocument
    from traumasurv.workflows.fit import label_model

    model = label_model(model, path.stem, population)
    save_model(model, path)
    card = model.card
    echo(f"Wrote {path}: {card.population}, {card.patients:,} patients, {card.deaths:,} deaths.")
    columns = [f"Read '{header}' as {description}." for header, description in card.predictors.items()]
    echo("\n".join([*columns, *card.limits, *(f"Doubt: {warning}" for warning in card.doubts)]))
    echo(ReportDocument("", list(build_technical_section([card]))).text())
