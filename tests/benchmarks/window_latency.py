"""Key press latency of the Patient view, with both populations shown.

python tests/benchmarks/window_latency.py [MODEL]    # MODEL replaces the two populations
"""

import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QEventLoop, QSettings
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from timing import time_call

from traumasurv.charts.base import ensure_qt_application
from traumasurv.clinical.screening import REGIONS
from traumasurv.reports.patient import PatientDetails
from traumasurv.window.launch import open_main_window

PATIENT = dict.fromkeys(REGIONS, 0) | {"age": 45, "gender": 1, "injury_type": 0, "sbp": 96, "rr": 24}
PATIENT |= {"gcs_eye": 3, "gcs_verbal": 4, "gcs_motor": 6, "thorax": 3}
KEY_INTERVAL_SECONDS = 0.1  # between the key presses of a fast typist


def wait_until(condition):
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
        time.sleep(0.001)
    QApplication.processEvents()


def time_key_press(window, index):
    """Return the seconds from key press `index` to the repainted result."""
    start = time.perf_counter()
    QTest.keyClick(window.patient_view.form.editors["head"], str(1 + index % 5))
    QApplication.processEvents()
    QApplication.processEvents()  # the charts schedule their repaint during the first call
    return time.perf_counter() - start


def time_typing(window, key_count):
    """Return the latency of `key_count` key presses while the Why tab computes in the background."""
    times = []
    for index in range(key_count):
        times.append(time_key_press(window, index))
        resume = time.perf_counter() + KEY_INTERVAL_SECONDS
        wait_until(lambda resume=resume: time.perf_counter() > resume)
    return times


def time_explanation(window, tab, key_count):
    tabs, times = window.patient_view.explanation_tabs, []
    tabs.setCurrentIndex(tab)
    for index in range(key_count):
        wait_until(lambda: not tabs.is_busy)
        start = time.perf_counter()
        time_key_press(window, index)
        wait_until(lambda: not tabs.is_busy)
        times.append(time.perf_counter() - start)
    return times


def export_pdf(window, path):
    window.patient_view.export_pdf(path)
    wait_until(lambda: not window.patient_view.export_panel.report_job.is_busy)


@contextmanager
def open_window():
    """Open the main window as the program does, but with temporary settings."""
    with tempfile.TemporaryDirectory() as directory:
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory)
        ensure_qt_application()
        with open_main_window() as window:
            window.resize(1366, 700)
            wait_until(lambda: window.is_ready)
            yield window
            window.force_close()


def measure_latencies(model=None, key_count=100):
    """Return the latencies in seconds, for the model file `model` or else both populations."""
    start = time.perf_counter()
    with open_window() as window, tempfile.TemporaryDirectory() as directory:
        open_seconds = time.perf_counter() - start
        if model:
            window.session.select_model(Path(model))
            wait_until(lambda: not window.session.load_job.is_busy)
        window.patient_view.form_state.replace_patient(PATIENT, PatientDetails())
        why, what_if = (time_explanation(window, tab, key_count // 10) for tab in (0, 1))
        window.patient_view.explanation_tabs.setCurrentIndex(0)
        typing = time_typing(window, key_count)
        wait_until(lambda: not window.patient_view.explanation_tabs.is_busy)
        pdf_seconds, _ = time_call(lambda: export_pdf(window, Path(directory, "patient.pdf")), 3)
    return {
        "Open, and load the models": open_seconds,
        "Key to result, median": statistics.median(typing),
        "Key to result, 95th percentile": statistics.quantiles(typing, n=20)[-1],
        "Why, median": statistics.median(why),
        "What if, median": statistics.median(what_if),
        "Export PDF": pdf_seconds,
    }


if __name__ == "__main__":
    print(json.dumps(measure_latencies(*sys.argv[1:]), indent=2))
