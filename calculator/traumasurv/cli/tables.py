"""The `score` and `simulate` commands, which write tables."""

from typing import Annotated

from typer import Argument, echo

from traumasurv.cli import options
from traumasurv.cli.console import print_cohort_summary, read_with_progress, show_progress_bar


def run_score_command(
    cohort_file: options.CohortArgument,
    model: options.RequiredModelOption,
    out: options.TableOutputOption,
    injuries: options.InjuriesOption = None,
    mapping: options.MappingOption = None,
    triss_set: options.TrissSetOption = "1995",
) -> None:
    """Write each patient's probability of survival, its 95% interval and TRISS to a .csv or .xlsx file."""
    from traumasurv.cohorts.writing import validate_table_format, write_table
    from traumasurv.model.store import load_model
    from traumasurv.workflows.score import score_rows

    loaded_model = load_model(model)
    cohort = read_with_progress(cohort_file, injuries, mapping)
    validate_table_format(out, len(cohort))
    with show_progress_bar("Scoring") as progress:
        scored, cohort = score_rows(loaded_model, cohort, triss_set=triss_set, progress=progress)
    print_cohort_summary(cohort)
    with show_progress_bar("Writing") as progress:
        write_table(scored, out, progress=progress)
    scored_count = int(scored["survival"].notna().sum())
    population = loaded_model.card.population
    echo(f"Wrote {out}: {scored_count:,} of {len(cohort):,} rows have a number from {population}.")


def run_simulate_command(
    count: Annotated[int, Argument(metavar="N", help="How many patients.")],
    out: options.TableOutputOption,
    seed: options.SeedOption = 0,
) -> None:
    """Write synthetic patients, whose true probability of survival is known, to a .csv or .xlsx file."""
    from traumasurv.cohorts import simulation
    from traumasurv.cohorts.writing import build_export_frame, validate_table_format, write_table

    validate_table_format(out, count)
    with show_progress_bar("Simulating") as progress:
        write_table(build_export_frame(simulation.simulate(count, seed)), out, progress=progress)
    echo(f"Wrote {out}: {count:,} synthetic patients.")
