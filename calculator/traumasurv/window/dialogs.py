"""File, message, confirmation and progress dialogs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox, QProgressDialog, QWidget

from bayestrees.types import Progress
from traumasurv.window.jobs import Job, JobCancelledError

WINDOW_TITLE = "Trauma survival calculator"
COHORT_FILE_FILTER = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods)"
_REPAINT_INTERVAL_SECONDS = 0.03


@Job.defer_results()
def ask_open_path(parent: QWidget, title: str, file_filter: str) -> Path | None:
    """Ask for an existing file, offering the Qt name filter `file_filter`. Return None if cancelled."""
    name, _ = QFileDialog.getOpenFileName(parent, title, "", f"{file_filter};;All files (*)")
    return Path(name) if name else None


@Job.defer_results()
def ask_save_path(parent: QWidget, title: str, default_path: Path) -> Path | None:
    """Ask for an output path, or return None if cancelled.

    The suffix of `default_path` is the default suffix, which is appended before the overwrite prompt.
    """
    suffix = default_path.suffix
    dialog = QFileDialog(parent, title, "", f"{suffix[1:].upper()} files (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(str(default_path))
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return path


def show_message(parent: QWidget, message: str, icon: QMessageBox.Icon = QMessageBox.Icon.Warning) -> None:
    """Show `message` as plain text without blocking, unless an identical message is already visible."""
    if any(box.isVisible() and box.text() == message for box in parent.findChildren(QMessageBox)):
        return
    box = QMessageBox(icon, WINDOW_TITLE, message, QMessageBox.StandardButton.Ok, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def confirm_discard(
    parent: QWidget, unsaved: list[str], on_discard: Callable[[], object], verb: str = "Quit"
) -> None:
    """Ask, without blocking, whether to discard unsaved work. Enter and Escape both decline.

    Args:
        unsaved: One sentence for each item that would be discarded.
        on_discard: Called if the user confirms.
        verb: The action named in the prompt and on the button.
    """
    message = "\n".join([*unsaved, "", f"{verb} anyway?"])
    box = QMessageBox(QMessageBox.Icon.Question, WINDOW_TITLE, message, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    discard_button = box.addButton(f"&{verb} and discard", QMessageBox.ButtonRole.DestructiveRole)
    box.setDefaultButton(box.addButton("&Go back", QMessageBox.ButtonRole.RejectRole))
    discard_button.clicked.connect(lambda: QTimer.singleShot(0, parent, on_discard))
    box.open()


def detach_from_parent(dialog: QWidget) -> None:
    """Make `dialog` a non-transient window, so that its parent can be raised above it."""
    dialog.setWindowFlags(Qt.WindowType.Window)
    dialog.winId()
    dialog.windowHandle().setTransientParent(None)  # type: ignore[arg-type]


def raise_window(window: QWidget) -> None:
    """Restore `window` if it is minimized, then raise and activate it."""
    window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
    window.raise_()
    window.activateWindow()


@contextmanager
def show_modal_progress(parent: QWidget, text: str) -> Iterator[Progress]:
    """Show a modal progress dialog labelled `text`, for work that paints and so cannot run in a Job.

    The yielded callback processes pending events, and raises JobCancelledError if the user has cancelled.
    """
    dialog = QProgressDialog(text, "Cancel", 0, 100, parent, autoReset=False)
    dialog.setWindowTitle(WINDOW_TITLE)
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    dialog.show()
    next_repaint_time = 0.0

    def report_progress(fraction: float) -> None:
        nonlocal next_repaint_time
        if time.monotonic() < next_repaint_time:
            return
        dialog.setValue(round(100 * fraction))
        QApplication.processEvents()
        next_repaint_time = time.monotonic() + _REPAINT_INTERVAL_SECONDS
        if dialog.wasCanceled():
            raise JobCancelledError

    try:
        with Job.defer_results():
            report_progress(0)
            yield report_progress
    finally:
        dialog.reset()
        dialog.hide()
        dialog.deleteLater()
