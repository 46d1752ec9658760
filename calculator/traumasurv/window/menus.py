"""The menu bar and its shortcuts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from traumasurv.window import dialogs
from traumasurv.window.help import show_about, show_grading_help, show_help
from traumasurv.window.model_selector import ModelSelector
from traumasurv.window.patient.view import PatientView
from traumasurv.window.session import REVIEW_SUFFIX, SETTING_CHOICES, Session

StandardKey = QKeySequence.StandardKey


class MenuHost(Protocol):
    """The interface that the menus require of their window."""

    session: Session
    patient_view: PatientView
    model_selector: ModelSelector

    def show_view(self, title: str) -> QWidget: ...
    def open_file(self, path: Path) -> None: ...
    def open_cohort(self, path: Path) -> None: ...
    def open_review(self, path: Path) -> None: ...
    def close(self) -> bool: ...


def add_menus(frame: QMainWindow, host: MenuHost) -> None:
    """Populate the menu bar of `frame` with actions that operate on `host`."""
    menu_bar, session = frame.menuBar(), host.session
    _populate_file_menu(menu_bar.addMenu("&File"), frame, host)
    _populate_edit_menu(menu_bar.addMenu("&Edit"), host)
    settings = menu_bar.addMenu("&Settings")
    _add_option_actions(settings.addMenu("&TRISS coefficients"), session, "triss_set", str)
    _add_option_actions(settings.addMenu("&Interval level"), session, "level", lambda level: f"{level:.0%}")
    _add_option_actions(
        settings.addMenu("T&heme"), session, "theme", lambda name: f"&{str(name).capitalize()}"
    )
    help_menu = menu_bar.addMenu("&Help")
    _add_menu_action(help_menu, "&How to use it", lambda: show_help(frame), "F1")
    _add_menu_action(help_menu, "&Grading injuries", lambda: show_grading_help(frame))
    _add_menu_action(help_menu, "&About", lambda: show_about(frame, session))


def _populate_file_menu(menu: QMenu, frame: QWidget, host: MenuHost) -> None:
    def ask_and_open(title: str, file_filter: str, open_path: Callable[[Path], None]) -> None:
        if path := dialogs.ask_open_path(frame, title, file_filter):
            open_path(path)

    view, export_panel = host.patient_view, host.patient_view.export_panel
    _add_patient_action(menu, host, "&New patient", view.clear_patient, StandardKey.New)
    open_patient = partial(ask_and_open, "Open patient", "Patients (*.json)", view.open_patient)
    _add_patient_action(menu, host, "&Open patient…", open_patient, StandardKey.Open)
    _add_patient_action(menu, host, "&Save patient…", view.ask_save_patient, StandardKey.Save)
    menu.addSeparator()
    open_cohort = partial(ask_and_open, "Open cohort", dialogs.COHORT_FILE_FILTER, host.open_cohort)
    _add_menu_action(menu, "Open &cohort…", open_cohort, "Ctrl+Shift+O")
    _add_menu_action(menu, "Open &model…", host.model_selector.ask_open_model)
    open_review = partial(ask_and_open, "Open review", f"Reviews (*{REVIEW_SUFFIX})", host.open_review)
    _add_menu_action(menu, "Open re&view…", open_review)
    close_review = _add_menu_action(menu, "C&lose review", lambda: host.session.set_review(None))
    menu.aboutToShow.connect(lambda: close_review.setEnabled(host.session.review is not None))
    recent_menu = menu.addMenu("&Recent files")
    recent_menu.aboutToShow.connect(partial(_populate_recent_menu, recent_menu, host))
    menu.addSeparator()
    _add_patient_action(menu, host, "&Export patient PDF…", export_panel.ask_export_pdf, "Ctrl+E")
    _add_patient_action(menu, host, "&Print patient…", export_panel.ask_print_report, StandardKey.Print)
    menu.addSeparator()
    _add_menu_action(menu, "&Quit", host.close, "Ctrl+Q")


def _populate_edit_menu(menu: QMenu, host: MenuHost) -> None:
    view, undo_stack = host.patient_view, host.patient_view.form_state.undo_stack
    undo = _add_patient_action(menu, host, "&Undo", undo_stack.undo, StandardKey.Undo)
    redo = _add_patient_action(menu, host, "&Redo", undo_stack.redo)
    redo.setShortcuts([QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")])
    for action, enabled_changed in ((undo, undo_stack.canUndoChanged), (redo, undo_stack.canRedoChanged)):
        action.setEnabled(False)
        enabled_changed.connect(action.setEnabled)
    menu.addSeparator()
    _add_patient_action(menu, host, "No other &injuries", view.form_state.mark_no_other_injuries, "Ctrl+0")
    _add_patient_action(menu, host, "Random &patient", view.sample_patient, "Ctrl+R")
    _add_patient_action(menu, host, "&Copy summary", view.export_panel.copy_summary, "Ctrl+Shift+C")


def _add_patient_action(
    menu: QMenu, host: MenuHost, text: str, callback: Callable[[], object], shortcut: StandardKey | str = ""
) -> QAction:
    """Add an action that switches to the Patient view before `callback` runs, so that its effect shows."""

    def on_triggered() -> None:
        host.show_view("Patient")
        callback()

    return _add_menu_action(menu, text, on_triggered, shortcut)


def _add_menu_action(
    menu: QMenu, text: str, callback: Callable[[], object], shortcut: StandardKey | str = ""
) -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(shortcut))
    action.triggered.connect(lambda: callback())
    return action


def _add_option_actions(
    menu: QMenu, session: Session, name: str, format_label: Callable[[str | float], str]
) -> None:
    group = QActionGroup(menu)
    for value in sorted(SETTING_CHOICES[name]):
        action = _add_menu_action(menu, format_label(value), partial(session.set_option, name, value))
        group.addAction(action)
        action.setCheckable(True)
        action.setChecked(value == session.get_option(name))
        menu.aboutToShow.connect(lambda a=action, v=value: a.setChecked(v == session.get_option(name)))


def _populate_recent_menu(menu: QMenu, host: MenuHost) -> None:
    menu.clear()
    for path in host.session.recent_files:
        _add_menu_action(menu, str(path).replace("&", "&&"), partial(host.open_file, path))
    menu.addSeparator()
    clear_action = _add_menu_action(menu, "&Clear the list", host.session.clear_recent_files)
    clear_action.setEnabled(bool(host.session.recent_files))
