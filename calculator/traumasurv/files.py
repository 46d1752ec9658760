"""Atomic file output that neither overwrites unrelated files nor leaves partial ones."""

import os
import re
import secrets
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import traumasurv_models
from traumasurv.errors import InputError

PDF_KIND, MODEL_KIND = "PDF", "model"
OTHER_KIND = "table or picture"  # their writers select the format by the file extension
_FILE_SIGNATURES = {
    PDF_KIND: rb"%PDF",
    MODEL_KIND: rb"\x80.{,200}trauma-survival model",
    "saved patient": rb'\W*\{.*"trauma-survival patient"',
    "review": rb"SQLite format 3",
    "mapping": rb'\W*\{.*"trauma-survival mapping"',
}
_temporary_directories: set[Path] = set()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds.

    It is in a temporary directory, which the writer may also use for its own temporary files.
    """
    target = path.resolve()
    with _create_temporary_directory(path) as directory:
        temporary_path = directory / f"new{target.suffix}"
        temporary_path.touch()
        if target.is_file():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        _require_replaceable(path, _detect_file_kind(temporary_path))
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)


def validate_output_path(output: Path, *inputs: Path | None, kind: str | None = None) -> None:
    """Raise `InputError` if `output` is unwritable or would overwrite data. Call it before long work.

    Args:
        inputs: The files being read, none of which may be `output`.
        kind: If supplied, an existing non-empty `output` must be a file of this kind, such as `PDF_KIND`.
    """
    with _create_temporary_directory(output):
        for source in inputs:
            if source and source.exists() and output.exists() and output.samefile(source):
                raise InputError(
                    f"{output} is also an input. Choose another name for the output.", code="output_is_input"
                )
        if output.resolve().parent.samefile(Path(traumasurv_models.__file__).parent):
            raise InputError(
                f"{output} is among the shipped models. Choose another folder for the output.",
                code="output_among_shipped_models",
            )
        if output.is_file():
            output.open("rb+").close()  # it may be read-only, or locked by a spreadsheet program
        if kind:
            _require_replaceable(output, kind)


def install_cleanup_handlers() -> None:
    """Make termination signals remove the temporary directories, which may hold patient data."""

    def handle_signal(signum: int, _: object) -> None:
        for directory in _temporary_directories.copy():
            shutil.rmtree(directory, ignore_errors=True)
        signal.signal(signum, signal.SIG_DFL)
        signal.raise_signal(signum)

    for signum in signal.Signals:
        if signum.name in ("SIGTERM", "SIGHUP", "SIGBREAK") and signal.getsignal(signum) == signal.SIG_DFL:
            signal.signal(signum, handle_signal)


@contextmanager
def _create_temporary_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory beside `path`, converting any `OSError` in the block to `InputError`."""
    directory = path.resolve().parent / f".trauma-survival-{secrets.token_hex(4)}"
    _temporary_directories.add(directory)
    try:
        if not directory.parent.is_dir():
            raise InputError(
                f"Cannot write {path}: its folder does not exist.", code="output_directory_missing"
            )
        directory.mkdir()
        yield directory
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.", code="write_failed") from error
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        _temporary_directories.discard(directory)


def _require_replaceable(path: Path, kind: str) -> None:
    is_replaceable = path.is_file() and (not path.stat().st_size or _detect_file_kind(path) == kind)
    if path.exists() and not is_replaceable:
        raise InputError(
            f"{path} exists and is not a {kind} file, so it is kept. Choose another name.",
            code="output_not_replaceable",
        )


def _detect_file_kind(path: Path) -> str:
    with path.open("rb") as file:
        prefix = file.read(2**16)
    kinds = (kind for kind, pattern in _FILE_SIGNATURES.items() if re.match(pattern, prefix, re.DOTALL))
    return next(kinds, OTHER_KIND)
