"""A scripted session in the real window, for the end-to-end test, the smoke test and the benchmark.

It opens cohort.xlsx from its directory, and writes settings, a screenshot, outputs and scenario.json there.
"""

import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QSettings, Qt, QTimer
from PySide6.QtGui import QContextMenuEvent, QKeyEvent
from PySide6.QtWidgets import QApplication, QMenu, QMessageBox, QTabWidget, QWidget

from traumasurv.window import dialogs, main_window
from traumasurv.window.jobs import Job

Steps = Iterator[None]  # each `yield` returns control to the event loop


def install_scenario(directory: str, *, fits_models: bool = True) -> None:
    """Patch the main window to run the scenario in `directory`, with training only if `fits_models`."""

    class ScriptedWindow(main_window.MainWindow):
        def show(self) -> None:
            self.scenario = GuiScenario(self, Path(directory), fits_models)
            super().show()

    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory)
    dialogs.ask_save_path = lambda parent, title, suggestion: Path(directory, f"window{suggestion.suffix}")
    main_window.MainWindow = ScriptedWindow  # type: ignore[misc]


def _type_text(window: QWidget, text: str) -> None:
    for character in text:
        key_press = QKeyEvent(QEvent.Type.KeyPress, ord(character), Qt.KeyboardModifier.NoModifier, character)
        QApplication.sendEvent(window.focusWidget(), key_press)


def _choose_from_context_menu(widget: QWidget, text: str) -> None:
    position = widget.mapTo(widget.window(), widget.rect().center())
    right_click = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, position)
    QApplication.sendEvent(widget.window(), right_click)
    (menu,) = (menu for menu in widget.findChildren(QMenu) if menu.isVisible())
    menu.close()
    next(action for action in menu.actions() if action.text() == text).trigger()


class GuiScenario:
    """Runs one step per timer tick, and exits with status 1 on an exception or a message box."""

    def __init__(self, window: Any, directory: Path, fits_models: bool) -> None:
        self.window, self.directory, self._fits_models = window, directory, fits_models
        self.record: dict[str, Any] = {}
        self._steps = self._run_steps()
        self._timer = QTimer(window, singleShot=True, interval=10)
        self._timer.timeout.connect(self._run_next_step)
        self._timer.start()

    def _run_next_step(self) -> None:
        try:
            if messages := [box.text() for box in self.window.findChildren(QMessageBox)]:
                raise RuntimeError(f"The window showed {messages}")
            next(self._steps)
            self._timer.start()
        except StopIteration:
            (self.directory / "scenario.json").write_text(json.dumps(self.record))
            self.window.close()
        except Exception:
            print(traceback.format_exc(), file=sys.stderr, flush=True)
            os._exit(1)

    def _run_steps(self) -> Steps:
        yield from self._enter_patient()
        yield from self._sample_patient()
        yield from self._visit_all_tabs()
        yield from self._open_workbook()
        if self._fits_models:
            yield from self._run_model_jobs()
        yield from self._run_audit()

    def _enter_patient(self) -> Steps:
        while not self.window._has_painted:
            yield
        self.record["shown"] = time.time()
        _type_text(self.window, "40")
        while not self.window.patient_view.result:
            yield
        self.record["answered"] = time.time()
        self.record["typed_patient"] = dict(self.window.patient_view.form_state.patient)

    def _sample_patient(self) -> Steps:
        view = self.window.patient_view
        while not self.window.is_ready:
            yield
        view.sample_patient()
        yield from self._wait_until_idle()
        self.record["random_patient"] = dict(view.form_state.patient)
        self.window.grab().save(str(self.directory / "window.png"))
        view.export_pdf(self.directory / "window.pdf")
        if sys.platform == "linux":
            self.record["status_after_patient"] = Path("/proc/self/status").read_text()

    def _visit_all_tabs(self) -> Steps:
        views = self.window.tabs
        for view_index in range(views.count()):
            views.setCurrentIndex(view_index)
            yield from self._wait_until_idle()
            for tabs in views.widget(view_index).findChildren(QTabWidget):
                for page_index in range(tabs.count()):
                    tabs.setCurrentIndex(page_index)
                    yield from self._wait_until_idle()

    def _open_workbook(self) -> Steps:
        self.window.open_file(self.directory / "cohort.xlsx")
        yield from self._wait_until_idle()
        self.record["cohort"] = self.window.session.cohort.name

    def _run_model_jobs(self) -> Steps:
        view = self.window.show_view("Model")
        for button in (view.validate_button, view.adapt_button, view.train_button):
            button.click()
            yield from self._wait_until_idle()
        view.save_candidate(self.directory / "window.pkl")
        yield from self._wait_until_idle()

    def _run_audit(self) -> Steps:
        from traumasurv.charts.base import Chart
        from traumasurv.window.audit.dialog import AuditDialog
        from traumasurv.window.audit.review_dialog import ReviewDialog

        view = self.window.show_view("Cohort")
        yield from self._wait_until_idle()
        view.audit_button.click()
        yield from self._wait_until_idle()
        dialog = self.window.findChild(AuditDialog)
        if not self._fits_models:  # otherwise the fitted model is the benchmark
            dialog.options_panel.benchmark_combo.setCurrentIndex(0)
            yield from self._wait_until_idle()
        dialog.review_button.click()
        review_dialog = dialog.findChild(ReviewDialog)
        review_dialog.create_file_button.click()
        review_dialog.form.fields.judgement_group.buttons()[-1].click()
        review_dialog.close()
        yield from self._wait_until_idle()
        dialog.export_panel.save_pdf(self.directory / "window-audit.pdf")
        dialog.result_tabs.setCurrentWidget(dialog.result_tabs.pages["Subgroups"])
        yield from self._wait_until_idle()
        _choose_from_context_menu(dialog.result_tabs.currentWidget().findChild(Chart), "Save as SVG…")
        dialog.reject()

    def _wait_until_idle(self) -> Steps:
        """Yield until no job is running or scheduled."""
        yield
        while self.window.patient_view.explanation_tabs.is_busy or any(
            job.is_busy for job in self.window.findChildren(Job)
        ):
            yield
        yield
