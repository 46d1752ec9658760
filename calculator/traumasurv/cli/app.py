"""The `trauma-survival` command."""

import io
import os
import re
import sys
from functools import cache
from typing import Annotated

import typer

from bayestrees.jit.compile_events import watch_compiler
from traumasurv import INTENDED_USE, __version__
from traumasurv.cli import audit, evaluate, predict, tables, train
from traumasurv.cli.outputs import CommandFunction, validate_output_paths
from traumasurv.errors import InputError
from traumasurv.files import install_cleanup_handlers

app = typer.Typer(
    help="How likely an injured patient is to survive, and how sure that figure is. "
    "Without a command, the window opens.",
    epilog=INTENDED_USE,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_COMMANDS: dict[str, CommandFunction] = {
    "predict": predict.run_predict_command,
    "score": tables.run_score_command,
    "train": train.run_train_command,
    "adapt": train.run_adapt_command,
    "validate": evaluate.run_validate_command,
    "audit": audit.run_audit_command,
    "compare": evaluate.run_compare_command,
    "survival-tree": evaluate.run_survival_tree_command,
    "simulate": tables.run_simulate_command,
}
for name, command in _COMMANDS.items():
    app.command(name)(validate_output_paths(command))


@app.callback(invoke_without_command=True)
def run_root_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and the log's place.")
    ] = False,
) -> None:
    if version:
        from traumasurv.error_log import get_log_path

        typer.echo(f"trauma-survival {__version__}\nUnexpected errors are logged in {get_log_path()}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from traumasurv.window.launch import run_gui

        raise typer.Exit(run_gui())


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle OpenBLAS threads busy-wait on needed cores
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows code pages cannot encode all of the output
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    install_cleanup_handlers()
    try:
        with watch_compiler(lambda _: _print_compile_notice()):
            # With expansion, the argument "export [1].csv" would open "export 1.csv" on Windows.
            app(prog_name="trauma-survival", windows_expand_args=False)
    except InputError as error:
        print(f"Error: {_rewrite_parameters(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        from traumasurv.error_log import log_unexpected_error

        sys.exit(f"Error: {log_unexpected_error(error)}")


def _rewrite_parameters(message: str) -> str:
    """Replace each library parameter that `message` names in backticks with the option of that name."""
    commands = typer.main.get_group(app).commands.values()
    parameters = (parameter for command in commands for parameter in command.params)
    options = {p.name: p.opts[0] for p in parameters if p.param_type_name == "option"}
    return re.sub(r"`(\w+)`", lambda match: options.get(match[1], match[0]), message)


@cache
def _print_compile_notice() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("Compiling for this computer. Later runs start faster.", file=sys.stderr)
