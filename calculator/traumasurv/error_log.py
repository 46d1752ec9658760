"""The log of unexpected errors. It holds tracebacks without messages, which may quote patient data."""

import platform
import traceback
from datetime import datetime
from pathlib import Path

from traumasurv import __version__

_MAX_LOG_BYTES = 2**20  # a larger log is rotated


def get_log_path() -> Path:
    from platformdirs import user_log_path

    return user_log_path("trauma-survival", appauthor=False) / "errors.log"


def log_unexpected_error(error: BaseException) -> str:
    """Log the traceback of `error`, and return the message to show to the user."""
    message = f"Something unexpected went wrong ({type(error).__name__}: {error})."
    if isinstance(error, MemoryError):
        message = "The computer ran out of memory. Close other programs, or use a smaller file."
    timestamp = datetime.now().astimezone().isoformat(timespec="seconds")
    entry = f"{timestamp} version {__version__}, Python {platform.python_version()}, {platform.platform()}\n"
    entry += "caused by\n".join(map(_format_traceback, _list_exception_chain(error)))
    path = get_log_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > _MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old.log"))
        with path.open("a", encoding="utf-8", errors="backslashreplace") as log:
            print(entry, file=log)
    except OSError:
        return f"{message} The log cannot be written, so here is its entry.\n{entry}"
    return f"{message} To report it, send {path}, which holds no patient data."


def _list_exception_chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _format_traceback(error: BaseException) -> str:
    return "".join([f"{type(error).__name__}\n", *traceback.format_tb(error.__traceback__)])
