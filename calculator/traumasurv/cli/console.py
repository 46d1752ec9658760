"""Progress bars and cohort reading for the commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

if TYPE_CHECKING:
    from traumasurv.cohorts.cohort import Cohort
    from traumasurv.cohorts.mapping import ColumnMapping


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Show a bar labeled `title` on standard error, and yield a callback for the completed fraction."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def read_with_progress(path: Path, injuries: Path | None, mapping: Path | ColumnMapping | None) -> Cohort:
    """Read the cohort at `path`, with an optional `injuries` table and column `mapping`, showing a bar."""
    from traumasurv.cohorts.reading import read_cohort

    with show_progress_bar("Reading"):
        return read_cohort(path, injuries=injuries, mapping=mapping)


def print_cohort_summary(cohort: Cohort) -> None:
    """Print the summary and warnings from reading `cohort`."""
    echo("\n".join(cohort.summary + cohort.problems))
