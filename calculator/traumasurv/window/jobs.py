"""Background jobs that keep the UI thread responsive."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from bayestrees.jit.compile_events import watch_compiler
from bayestrees.types import Progress
from traumasurv.error_log import log_unexpected_error
from traumasurv.errors import InputError

_UI_IDLE_TIMEOUT_SECONDS = 0.1  # maximum wait for the UI thread after a progress report


class JobCancelledError(Exception):
    """Raised inside a cancelled task at its next progress report."""


def describe_exception(error: BaseException) -> str:
    """Return the user-facing message for `error`, and log it unless it is an InputError."""
    if isinstance(error, InputError):
        return re.sub(r"`(\w+)`", r"\1", str(error))  # backticks mark library parameters
    return f"{log_unexpected_error(error)} Your entries are kept."


@dataclass
class _JobTask:
    function: Callable[[Progress], Any]
    on_success: Callable[[Any], object]
    on_error: Callable[[Exception], object] | None
    result: Any = None
    error: Exception | None = None


class Job(QObject):
    """Runs one background task at a time. Starting a new task discards the result of the previous one.

    Callbacks and signals are delivered in the UI thread. The main window closes all descendant jobs.
    """

    progressed = Signal(float)
    busy_changed = Signal(bool)
    compiling_changed = Signal(bool)  # around each JIT compilation, on a first run from source
    failed = Signal(str)  # the error message of a task that was started without `on_error`
    _progress_reported = Signal(object)
    _task_finished = Signal(object)
    _deferral_count = 0

    @classmethod
    @contextmanager
    def defer_results(cls) -> Iterator[None]:
        """Defer the callbacks of all jobs, so that none changes the state that a blocking dialog uses."""
        cls._deferral_count += 1
        try:
            yield
        finally:
            cls._deferral_count -= 1

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._current_task: _JobTask | None = None
        self._thread: threading.Thread | None = None
        self._ui_idle_event = threading.Event()
        self._progress_reported.connect(self._on_progress_reported, Qt.ConnectionType.QueuedConnection)
        self._task_finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return self._current_task is not None

    def start[T](
        self,
        function: Callable[[Progress], T],
        on_success: Callable[[T], object],
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        """Run `function(progress)` in a worker thread, where it must not access any widget.

        Its result goes to `on_success`. An exception goes to `on_error`, or else to the `failed` signal.
        """
        self._set_current_task(_JobTask(function, on_success, on_error))
        self._start_thread()

    def cancel(self) -> None:
        self._set_current_task(None)

    def close(self) -> None:
        """Cancel the task and join its thread."""
        self.cancel()
        if self._thread:
            self._thread.join()

    def _set_current_task(self, task: _JobTask | None) -> None:
        was_busy, self._current_task = self.is_busy, task
        if self.is_busy != was_busy:
            self.busy_changed.emit(self.is_busy)

    def _start_thread(self) -> None:
        if self._current_task and not self._thread:
            self._thread = threading.Thread(target=self._run_task, args=[self._current_task], name="job")
            self._thread.start()

    def _run_task(self, task: _JobTask) -> None:
        def report_progress(fraction: float) -> None:
            if task is not self._current_task:
                raise JobCancelledError
            self._wait_for_ui_idle(fraction)

        if sys.platform == "linux":  # there, `nice` affects only this thread and the threads that it starts
            os.nice(10)
        self._wait_for_ui_idle(None)
        try:
            with watch_compiler(self.compiling_changed.emit):
                task.result = task.function(report_progress)
        except Exception as error:
            task.error = error
        self._task_finished.emit(task)

    def _wait_for_ui_idle(self, fraction: float | None) -> None:
        """Report `fraction` and wait for the UI thread to idle. GIL contention slows repaints severalfold."""
        self._ui_idle_event.clear()
        self._progress_reported.emit(fraction)
        self._ui_idle_event.wait(_UI_IDLE_TIMEOUT_SECONDS)

    def _on_progress_reported(self, fraction: float | None) -> None:
        if fraction is not None:
            self.progressed.emit(fraction)
        QTimer.singleShot(0, self, self._ui_idle_event.set)  # runs after any pending repaint

    def _deliver_result(self, task: _JobTask) -> None:
        if self._deferral_count:
            QTimer.singleShot(50, self, lambda: self._deliver_result(task))
            return
        if self._thread:
            self._thread.join()
        self._thread = None
        if task is not self._current_task:
            self._start_thread()
            return
        self._set_current_task(None)
        if task.error is None:
            task.on_success(task.result)
        elif task.on_error:
            task.on_error(task.error)
        else:
            self.failed.emit(describe_exception(task.error))
