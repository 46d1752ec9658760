import os
import re
import subprocess
import sys
import threading

import pytest
from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QLabel, QMessageBox, QTextBrowser

from traumasurv import INTENDED_USE
from traumasurv.charts.base import DARK_THEME
from traumasurv.errors import InputError
from traumasurv.model import store
from traumasurv.model.registry import SHIPPED_MODELS
from traumasurv.model.store import load_model, save_model
from traumasurv.reports.patient import PatientDetails
from traumasurv.window import launch
from traumasurv.window.jobs import Job
from traumasurv.window.patient.patient_file import write_patient_file


def test_values_entered_during_model_load_are_assessed(open_window, qtbot):
    window = open_window(wait=False)
    qtbot.keyClicks(window.patient_view.form.editors["age"], "30")
    assert "Loading" in window.patient_view.predictions_panel.cards[0].sentence_label.text()
    qtbot.waitUntil(lambda: window.is_ready, timeout=120_000)
    assert window.patient_view.result.patient == {"age": 30}
    assert [text.text() for text in window.findChildren(QLabel)].count(INTENDED_USE) == 1


def test_model_selection_and_settings_persist(filled_window, open_window, qtbot, click_menu):
    selector = filled_window.model_selector
    assert [selector.itemData(index) for index in range(1, selector.count() - 1)] == list(SHIPPED_MODELS)
    with qtbot.waitSignal(filled_window.session.models_changed):
        qtbot.keyClick(selector, Qt.Key.Key_Down)
    for option in (("TRISS", "1987"), ("Interval", "80%"), ("Theme", "Dark")):
        click_menu(filled_window, "Settings", *option)
    (card,) = filled_window.patient_view.predictions_panel.cards
    assert "80% credible" in card.interval_label.text()
    assert filled_window.patient_view.scores_panel.scale_chart.rows[-1].name == "TRISS (1987)"
    assert card.density_chart.theme is DARK_THEME
    filled_window.close()
    session = open_window().session
    assert (session.model.card.name, session.triss_set, session.level, session.theme) == (
        "india",
        "1987",
        0.8,
        DARK_THEME,
    )


def test_dropped_model_is_selected_and_its_corruption_is_reported_on_restart(
    window, open_window, qtbot, tmp_path, get_messages, drop_on
):
    path = tmp_path / "ours.pkl"
    save_model(window.session.models[1], path)
    with qtbot.waitSignal(window.session.models_changed):
        drop_on(window, path)
    assert window.model_selector.currentData() == str(path)
    window.close()
    path.write_bytes(b"broken")
    new_window = open_window(wait=False)
    qtbot.waitUntil(lambda: new_window.is_ready)
    assert "ours.pkl" in get_messages(new_window)[0]
    assert len(new_window.session.models) == 2


def test_dropped_cohort_replaces_the_demo_cohort(window, qtbot, tmp_path, drop_on, click_menu):
    (tmp_path / "ward.csv").write_text("id,age,head,outcome\n007,61,4,dead\n")
    with qtbot.waitSignal(window.session.cohort_changed):
        drop_on(window, tmp_path / "ward.csv")
    click_menu(window, "Edit", "Random patient")
    assert re.match("Patient 007 of ward.* died", window.patient_view.sampler_label.text())


def test_file_dropped_on_a_text_field_is_opened_not_inserted(window, tmp_path, drop_on, click_by_text):
    write_patient_file(tmp_path / "saved.json", {"age": 61}, PatientDetails())
    view = window.patient_view
    click_by_text(view, "Report")
    for field in (view.form.editors["sbp"], view.export_panel.reference_edit, view.export_panel.note_edit):
        view.clear_patient()
        assert drop_on(field, tmp_path / "saved.json")
        assert {name: text for name, text in view.form_state.texts.items() if text} == {"age": "61"}
    assert not drop_on(view.scores_panel, "not a file")


def test_model_load_failure_is_reported(open_window, qtbot, monkeypatch, get_messages, tmp_path):
    monkeypatch.setattr(store, "load_model", lambda name: load_model(tmp_path / f"{name}.pkl"))
    window = open_window(wait=False)
    window.session.shipped_models = {}
    qtbot.waitUntil(lambda: bool(get_messages(window)))
    assert "india.pkl" in get_messages(window)[0]
    qtbot.keyClicks(window.patient_view.form.editors["age"], "30")
    assert "could not be loaded" in window.patient_view.predictions_panel.cards[0].sentence_label.text()
    qtbot.waitUntil(lambda: window.session.cohort is not None)
    assert not window.show_view("Cohort").export_button.isEnabled()
    assert not window.show_view("Model").train_button.isEnabled()


def test_unexpected_error_is_shown_and_form_values_are_kept(filled_window, qtbot, monkeypatch, get_messages):
    view = filled_window.patient_view
    before = dict(view.form_state.texts)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "excepthook", filled_window.show_error)
        patch.setattr("traumasurv.workflows.predict.assess", lambda *_, **__: 1 / 0)
        qtbot.keyClick(view.form.editors["age"], Qt.Key.Key_End)
        qtbot.keyClick(view.form.editors["age"], Qt.Key.Key_Backspace)
    (message,) = get_messages(filled_window)
    assert "ZeroDivisionError" in message
    assert (view.form_state.texts, view.result) == (before | {"age": "4"}, None)
    qtbot.keyClick(filled_window.findChild(QMessageBox), Qt.Key.Key_Return)
    qtbot.keyClick(view.form.editors["age"], "5")
    assert (view.form_state.texts, view.result.patient["age"], get_messages(filled_window)) == (
        before,
        45,
        [],
    )


def test_help_and_about_open(window, press_shortcut, click_menu):
    press_shortcut("F1")
    click_menu(window, "Help", "About")
    pages = {page.accessibleName(): page.toPlainText() for page in window.findChildren(QTextBrowser)}
    assert "Ctrl+0" in pages["How to use it"]
    assert window.session.models[0].card.credit in pages["About"]


def test_job_discards_stale_results_and_reports_errors(qtbot):
    owner, release, delivered = QObject(), threading.Event(), []
    job = Job(owner)
    job.start(lambda progress: release.wait(), delivered.append)
    job.start(lambda progress: "skipped", delivered.append)
    job.start(lambda progress: progress(0.5) or "latest", delivered.append)
    with qtbot.waitSignal(job.progressed):
        release.set()
    qtbot.waitUntil(lambda: not job.is_busy)
    assert delivered == ["latest"]

    def raise_input_error(progress):
        raise InputError("Say so with `insist`.")

    with qtbot.waitSignal(job.failed) as failure:
        job.start(raise_input_error, delivered.append)
    assert failure.args == ["Say so with insist."]


def test_window_is_created_without_importing_numba_or_pandas(tmp_path):
    script = (
        "import sys; from traumasurv.charts.base import ensure_qt_application; ensure_qt_application();"
        "from traumasurv.window.main_window import MainWindow; window = MainWindow();"
        "print({'numba', 'pandas'} & set(sys.modules))"
    )
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=environment) == "set()\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_missing_display_error_suggests_predict(tmp_path):
    environment = {"HOME": str(tmp_path), "QT_QPA_PLATFORM": "xcb"}
    process = subprocess.run(
        [sys.executable, "-m", "traumasurv"], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 1
    assert "no display" in process.stderr
    assert "predict" in process.stderr


def test_missing_qt_library_error_names_the_packages(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "PySide6.QtWidgets", None)
        assert launch.run_gui() == 1
    stderr = capsys.readouterr().err
    assert "sudo apt install libegl1" in stderr
    assert "predict" in stderr


def test_qt_core_import_failure_is_reported():
    script = "import sys; sys.modules['PySide6.QtCore'] = None; from traumasurv.cli.app import main; main()"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr[:25]) == (1, "Qt lacks a system library")


def test_missing_plugin_library_is_not_reported_as_a_missing_display(monkeypatch):
    def fail_to_load(path):
        raise OSError("libxcb-cursor.so.0: cannot open shared object file")

    monkeypatch.setenv("DISPLAY", "unused")
    monkeypatch.setattr(launch.ctypes, "CDLL", fail_to_load)
    assert "lacks a system library (libxcb-cursor.so.0" in launch._diagnose_qt_failure("xcb", "")
