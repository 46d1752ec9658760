import gc
import threading

import pytest
from PySide6.QtCore import QCoreApplication, QEvent, QMimeData, QPointF, QSettings, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu

TIMEOUT_MS = 120_000  # a new installation compiles its kernels


@pytest.fixture(autouse=True)
def settings_directory(tmp_path):
    directory = tmp_path / "settings"
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(directory))
    return directory


@pytest.fixture(autouse=True)
def check_for_leaks(qapp):
    """Fail a test that leaves a thread or timer running. GC is disabled so that it never runs in a worker."""
    before = set(threading.enumerate())
    gc.disable()
    yield
    threads = [t for t in set(threading.enumerate()) - before if "Pool" not in t.name]  # pools are reused
    timers = [t for w in qapp.topLevelWidgets() for t in w.findChildren(QTimer) if t.isActive()]
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.enable()
    gc.collect(0)
    assert not threads, "a thread is still running"
    assert not timers, "a timer is still running"


@pytest.fixture(scope="session")
def shipped_models():
    from traumasurv.model.registry import SHIPPED_MODELS
    from traumasurv.model.store import load_model

    return {name: load_model(name) for name in SHIPPED_MODELS}


@pytest.fixture(scope="session")
def demo_cohort():
    from traumasurv.cohorts.simulation import load_demo_cohort

    return load_demo_cohort()


@pytest.fixture
def open_window(qtbot, shipped_models, demo_cohort, monkeypatch):
    """Return a function that opens a new main window on each call."""
    from traumasurv.window.main_window import MainWindow

    monkeypatch.setattr("traumasurv.cohorts.simulation.load_demo_cohort", lambda: demo_cohort)

    def create_window(wait=True):
        window = MainWindow()
        window.session.shipped_models = shipped_models
        qtbot.addWidget(window, before_close_func=MainWindow.force_close)
        window.resize(1366, 700)
        window.show()
        window.activateWindow()
        if wait:
            qtbot.waitUntil(lambda: window.is_ready and window.isActiveWindow(), timeout=TIMEOUT_MS)
        return window

    return create_window


@pytest.fixture
def window(open_window):
    return open_window()


@pytest.fixture
def type_keys(qtbot):
    r"""Return a function that types into the focus widget. \t, \n and \x7f are Tab, Enter and Delete."""
    special_keys = {"\t": Qt.Key.Key_Tab, "\n": Qt.Key.Key_Return, "\x7f": Qt.Key.Key_Delete}

    def send_keys(text):
        for key in text:
            qtbot.keyClick(QApplication.focusWidget(), special_keys.get(key, key))

    return send_keys


@pytest.fixture
def press_shortcut(qtbot):
    return lambda sequence: qtbot.keySequence(QApplication.focusWidget(), sequence)


@pytest.fixture
def click_by_text(qtbot):
    """Return a function that clicks the visible button or tab with the specified text."""
    from PySide6.QtWidgets import QPushButton, QTabBar

    def click_match(parent, text):
        for button in parent.findChildren(QPushButton):
            if button.isVisible() and button.text() == text:
                return qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        for bar in parent.findChildren(QTabBar):
            for index in range(bar.count()):
                if bar.isVisible() and bar.tabText(index) == text:
                    return qtbot.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(index).center())
        raise AssertionError(f"nothing to click says {text!r}")

    return click_match


@pytest.fixture
def filled_window(window, type_keys, press_shortcut):
    """A window with a 45-year-old man with head, chest and leg injuries, entered by keyboard."""
    type_keys("45\nm\nb\n96\n24\n3\n4\n6\n4\n\n\n3\n\n\n\n3")
    press_shortcut("Ctrl+0")
    return window


@pytest.fixture
def mock_save_path(monkeypatch, tmp_path):
    """Return a function that makes save dialogs return the named file in `tmp_path`."""

    def set_file_name(name):
        monkeypatch.setattr("traumasurv.window.dialogs.ask_save_path", lambda *_: tmp_path / name)
        return tmp_path / name

    return set_file_name


@pytest.fixture
def get_messages():
    """Return a function that lists the texts of a window's visible message boxes."""
    from PySide6.QtWidgets import QMessageBox

    return lambda window: [box.text() for box in window.findChildren(QMessageBox) if box.isVisible()]


@pytest.fixture
def click_menu(qtbot):
    """Return a function that clicks a path of menu items, from a window's menu bar or an open menu."""

    def click_actions(menu, *texts):
        menu = menu.menuBar() if isinstance(menu, QMainWindow) else menu
        for text in texts:
            qtbot.waitUntil(menu.isVisible)
            (action,) = [action for action in menu.actions() if text in action.text().replace("&", "")]
            submenu = QMenu.menuInAction(action)
            qtbot.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(action).center())
            menu = submenu

    return click_actions


@pytest.fixture
def drop_on():
    """Return a function that drops a path or text on a widget and returns whether it was accepted."""

    def send_drop_events(widget, item):
        data = QMimeData()
        if isinstance(item, str):
            data.setText(item)
        else:
            data.setUrls([QUrl.fromLocalFile(str(item))])
        top_level = widget.window()
        position = widget.mapTo(top_level, widget.rect().center())
        event_args = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        for event_type in (QDragEnterEvent, QDragMoveEvent, QDropEvent):
            event = event_type(QPointF(position), *event_args)
            QApplication.sendEvent(top_level.windowHandle(), event)
        return event.isAccepted()

    return send_drop_events


@pytest.fixture
def wait_for_jobs(qtbot):
    from traumasurv.window.jobs import Job

    return lambda window: qtbot.waitUntil(
        lambda: not any(job.is_busy for job in window.findChildren(Job)), timeout=TIMEOUT_MS
    )


@pytest.fixture
def open_dialog(qtbot, wait_for_jobs, click_by_text):
    """Return a function that clicks a button and returns the dialog that it opens."""

    def click_and_find(parent, text, dialog_type):
        wait_for_jobs(parent)
        click_by_text(parent, text)
        (dialog,) = [child for child in parent.findChildren(dialog_type) if child.isVisible()]
        dialog.activateWindow()
        qtbot.waitUntil(dialog.isActiveWindow)
        return dialog

    return click_and_find


@pytest.fixture
def small_export(tmp_path):
    """Forty synthetic patients, with a numeric sex coding that requires a mapping."""
    import pandas as pd

    table = pd.DataFrame({"id": [f"T{row}" for row in range(40)], "sex": [1, 2] * 20, "age": range(30, 70)})
    table = table.assign(injury_type="blunt", sbp=120, rr=18, gcs_total=15, iss=9, team=["Red", "Blue"] * 20)
    table = table.assign(surgeon=["Okonkwo", "Lindqvist"] * 20)
    table.assign(outcome=["dead", *["alive"] * 9] * 4).to_csv(tmp_path / "small.csv", index=False)
    return tmp_path / "small.csv"


@pytest.fixture
def open_small_audit(small_export, open_dialog):
    """Return a function that opens `small_export` in a main window and returns its audit dialog."""
    from traumasurv.cohorts.mapping import ColumnMapping
    from traumasurv.window.audit.dialog import AuditDialog

    def open_audit(window):
        mapping = ColumnMapping(codes={"sex": {"1": "female", "2": "male"}})
        window.show_view("Cohort").loader.open_cohort(small_export, mapping)
        audit = open_dialog(window, "Audit…", AuditDialog)
        audit.options_panel.benchmark_combo.setCurrentText("TRISS alone")
        return audit

    return open_audit


@pytest.fixture
def review_dialog(window, open_small_audit, open_dialog, click_by_text, mock_save_path):
    """The review dialog, with a new review file."""
    from traumasurv.window.audit.review_dialog import ReviewDialog

    dialog = open_dialog(open_small_audit(window), "&Review the deaths…", ReviewDialog)
    mock_save_path("small.review")
    click_by_text(dialog, "Start a &review file…")
    return dialog
