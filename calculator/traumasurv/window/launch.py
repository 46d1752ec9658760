"""GUI startup, and diagnosis of Qt startup failures."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from traumasurv.errors import InputError

if TYPE_CHECKING:  # even QtCore needs system libraries, and this module must import without them
    from PySide6.QtCore import QMessageLogContext, QtMsgType

    from traumasurv.window.main_window import MainWindow

HEADLESS_HINT = "\n`trauma-survival predict --help` shows how to get the same answers without a window."
NO_DISPLAY_MESSAGE = "The window cannot open, because there is no display."
DEBIAN_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)
FEDORA_PACKAGES = (
    "mesa-libEGL mesa-libGL fontconfig dbus-libs libxkbcommon-x11 xcb-util-cursor xcb-util-wm "
    "xcb-util-keysyms"
)


def _describe_missing_library(error: Exception) -> str:
    return (
        f"Qt lacks a system library ({error}). To install what it needs:\n"
        f"  Debian, Ubuntu: sudo apt install {DEBIAN_PACKAGES}\n"
        f"  Fedora, RHEL:   sudo dnf install {FEDORA_PACKAGES}"
    )


@contextmanager
def guard_qt_startup(plugin: str, hint: str = "") -> Iterator[None]:
    """Import Qt and guard its startup, reporting which system packages to install if it fails.

    A failed import raises InputError. A fatal Qt message exits with status 1 before Qt can abort.

    Args:
        plugin: Name of the Qt platform plugin used on Linux, such as "xcb".
        hint: Text appended to the error message.
    """

    def exit_on_fatal_message(severity: QtMsgType, context: QMessageLogContext, message: str) -> None:
        if severity.name == "QtFatalMsg":
            print(_diagnose_qt_failure(plugin, message) + hint, file=sys.stderr, flush=True)
            os._exit(1)

    try:
        from PySide6.QtCore import qInstallMessageHandler
        from PySide6.QtWidgets import QApplication  # noqa: F401  (it needs the most system libraries)
    except ImportError as error:
        raise InputError(_describe_missing_library(error) + hint, "missing_system_library") from error
    previous_handler = qInstallMessageHandler(exit_on_fatal_message)
    try:
        yield
    finally:
        qInstallMessageHandler(previous_handler)


def run_gui() -> int:
    """Run the window until it is closed, and return the exit status."""
    try:
        with guard_qt_startup("xcb", HEADLESS_HINT):
            from PySide6.QtWidgets import QApplication

            application = QApplication(["trauma-survival"])
    except InputError as error:
        print(error, file=sys.stderr)
        return 1
    application.setDesktopFileName("trauma-survival")
    with open_main_window() as window:
        sys.excepthook = window.show_error
        return application.exec()


@contextmanager
def open_main_window() -> Iterator[MainWindow]:
    """Configure the process for a responsive UI, then show and yield the main window."""
    from pyqtgraph.util.garbage_collector import GarbageCollector
    from PySide6.QtWidgets import QApplication

    from traumasurv.window.main_window import MainWindow

    QApplication.setStyle("Fusion")
    sys.setswitchinterval(0.0002)  # a repaint calls Python hundreds of times, and each may wait this long
    collector = GarbageCollector()  # collect in the UI thread only: freeing a widget elsewhere crashes Qt
    window = MainWindow()
    window.show()
    yield window
    collector.timer.stop()


def _diagnose_qt_failure(plugin: str, message: str) -> str:
    from PySide6.QtCore import QLibraryInfo

    if sys.platform != "linux":
        return message
    if plugin != "xcb" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        plugin_directory = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath))
        try:
            ctypes.CDLL(str(plugin_directory / f"platforms/libq{plugin}.so"))
        except OSError as error:
            return _describe_missing_library(error)
    return NO_DISPLAY_MESSAGE if plugin == "xcb" else message
