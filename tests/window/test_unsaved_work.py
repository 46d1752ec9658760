import threading

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFileDialog, QMessageBox

from bayestrees.jit import compile_events
from traumasurv.window import dialogs
from traumasurv.window.audit.dialog import AuditDialog
from traumasurv.window.jobs import Job


def get_message_box(window):
    (box,) = [box for box in window.findChildren(QMessageBox) if box.isVisible()]
    return box


def test_quit_requires_confirmation_while_a_note_is_unsaved(filled_window, qtbot, press_shortcut, tmp_path):
    window = filled_window
    window.patient_view.form_state.set_text("note", "Fell from a roof.")
    press_shortcut("Ctrl+Q")
    assert "has a note" in get_message_box(window).text()
    qtbot.keyClick(get_message_box(window), Qt.Key.Key_Return)
    qtbot.wait(10)
    assert window.isVisible()
    window.patient_view.save_patient(tmp_path / "saved.json")
    assert window.close()


def test_quit_during_export_requires_confirmation(window, qtbot, click_by_text):
    release = threading.Event()
    window.show_view("Cohort").export_job.start(lambda progress: release.wait(60), print)
    closed = window.close()
    release.set()
    assert not closed
    assert "export is still running" in get_message_box(window).text()
    click_by_text(get_message_box(window), "&Quit and discard")
    qtbot.waitUntil(lambda: not window.isVisible())


def test_random_patient_requested_during_startup_loads_unless_the_form_is_edited(
    open_window, qtbot, get_messages
):
    for age_text in ("", "61"):
        window = open_window(wait=False)
        view = window.patient_view
        view.sample_patient()
        assert "will appear" in view.sampler_label.text()
        qtbot.keyClicks(view.form.editors["age"], age_text)
        qtbot.waitUntil(lambda window=window: window.is_ready, timeout=120_000)
        assert get_messages(window) == []
        assert view.result.patient == (
            {"age": 61}
            if age_text
            else window.session.cohort.patients.get_patient(*view.sampler_label.sampled_rows)
        )


def test_cohort_load_is_deferred_while_a_save_dialog_is_open(window, qtbot, tmp_path):
    session, view = window.session, window.show_view("Cohort")
    before, load_job = session.cohort, Job(window)
    view.audit_button.click()
    audit = window.findChild(AuditDialog)

    def accept_dialog():
        box = window.findChild(QFileDialog)
        box.selectFile(str(tmp_path / "audit.pdf"))
        box.accept()

    load_job.start(lambda progress: before.take(slice(50)), session.set_cohort)
    load_job._task_finished.connect(
        lambda: QTimer.singleShot(30, window, accept_dialog), Qt.ConnectionType.QueuedConnection
    )
    assert dialogs.ask_save_path(audit, "Export", tmp_path / "audit.pdf") == tmp_path / "audit.pdf"
    assert session.cohort is before
    qtbot.waitUntil(lambda: session.cohort is not before)


def test_compile_indicator_updates_for_each_kernel(window, qtbot):
    indicator = window.compile_indicator
    qtbot.waitUntil(lambda: not indicator.isVisible())
    texts = set()
    for _ in range(2):
        compile_events.update_compile_depth(1)
        texts.add(indicator.status_label.text())
        compile_events.update_compile_depth(-1)
        assert indicator.isVisible()
    assert len(texts) == 2
    qtbot.waitUntil(lambda: not indicator.isVisible())
