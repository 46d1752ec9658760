"""Validation of a command's output paths, and of the libraries that write them, before it runs.

Annotate the option, as in `Annotated[Path | None, Option("--pdf"), outputs.validate_pdf_output]`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

from traumasurv import files
from traumasurv.errors import InputError

CommandFunction = Callable[..., None]


@dataclass(frozen=True)
class OutputValidator:
    validate: Callable[[Path, list[Path]], None]  # takes the output path and the command's input paths


@OutputValidator
def validate_table_output(path: Path, inputs: list[Path]) -> None:
    """Check that a table can be written to `path` without overwriting any of `inputs`."""
    from traumasurv.cohorts.writing import validate_table_format

    validate_table_format(path)
    files.validate_output_path(path, *inputs, kind=files.OTHER_KIND)


@OutputValidator
def validate_model_output(path: Path, inputs: list[Path]) -> None:
    """Check that a model can be written to `path` without overwriting any of `inputs`."""
    files.validate_output_path(path, *inputs, kind=files.MODEL_KIND)


@OutputValidator
def validate_pdf_output(path: Path, inputs: list[Path]) -> None:
    """Check that a PDF can be written to `path` without overwriting any of `inputs`, and that Qt starts."""
    files.validate_output_path(path, *inputs, kind=files.PDF_KIND)
    _start_offscreen_qt()


@OutputValidator
def validate_figures_output(directory: Path, inputs: list[Path]) -> None:
    """Check `directory`, which need not exist yet, against `inputs`, and check that Qt starts."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. Name a folder for the figures.", "not_a_directory")
    files.validate_output_path(directory / "tables.xlsx" if directory.exists() else directory, *inputs)
    _start_offscreen_qt()


def validate_output_paths(command: CommandFunction) -> CommandFunction:
    """Wrap `command` so that it first validates the parameters annotated with an `OutputValidator`.

    Its inputs are all other `Path` values, and the strings of parameters whose name contains "model".
    """
    validators = {
        name: marker
        for name, parameter in inspect.signature(command, eval_str=True).parameters.items()
        for marker in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(marker, OutputValidator)
    }

    @wraps(command)
    def run_command(**values: Any) -> None:
        outputs = {name: values[name] for name in validators if values[name] is not None}
        if len({path.resolve() for path in outputs.values()}) < len(outputs):
            raise InputError("Two outputs have the same name. Give each its own.", "duplicate_output")
        inputs = [
            Path(item)
            for name, value in values.items()
            for item in (value if isinstance(value, list) else [value])
            if name not in validators
            if isinstance(item, Path) or ("model" in name and isinstance(item, str))
        ]
        for name, path in outputs.items():
            validators[name].validate(path, inputs)
        command(**values)

    return run_command


def _start_offscreen_qt() -> None:
    from traumasurv.window.launch import guard_qt_startup

    with guard_qt_startup("offscreen"):
        from traumasurv.charts.base import ensure_qt_application

        ensure_qt_application()
