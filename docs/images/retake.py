"""Regenerate the screenshots in this directory. Usage: python docs/images/retake.py"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageQt
from pypdf import PdfReader
from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QApplication

from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame, write_table
from traumasurv.reports.patient import PatientDetails
from traumasurv.review.database import ReviewDatabase
from traumasurv.window.audit.dialog import AuditDialog
from traumasurv.window.audit.review_dialog import ReviewDialog
from traumasurv.window.jobs import Job
from traumasurv.window.main_window import MainWindow

IMAGE_DIRECTORY = Path(__file__).resolve().parent
PATIENT = {"age": 45, "gender": "male", "injury_type": "blunt", "sbp": 96, "rr": 24, "head": 4, "thorax": 3}
PATIENT |= {"gcs_eye": 3, "gcs_verbal": 4, "gcs_motor": 6, "lower_extremity": 3}


def save_image(image, name):
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        IMAGE_DIRECTORY / f"{name}.png", optimize=True
    )


def wait_until_idle(window):
    """Process events until the window has been idle for five consecutive iterations."""
    idle_count = 0
    while idle_count < 5:
        QApplication.processEvents()
        time.sleep(0.01)
        is_busy = window.patient_view.explanation_tabs.is_busy or any(
            job.is_busy for job in window.findChildren(Job)
        )
        idle_count = 0 if is_busy else idle_count + 1


def take_screenshot(window, name, widget=None):
    wait_until_idle(window)
    save_image(ImageQt.fromqpixmap((widget or window).grab()), name)


def render_pdf_page(pdf_path, page_number):
    page_options = ["-f", str(page_number), "-singlefile"]
    subprocess.run(
        ["pdftoppm", "-png", "-r", "90", *page_options, pdf_path, pdf_path.with_suffix("")], check=True
    )
    return Image.open(pdf_path.with_suffix(".png"))


def capture_patient_view(window, directory):
    view = window.patient_view
    patient = {name: FIELDS[name].parse_value(str(value)) for name, value in PATIENT.items()}
    view.form_state.replace_patient(
        patient, PatientDetails("Example", "", "A typed example, not a real patient.")
    )
    view.form_state.mark_no_other_injuries()
    take_screenshot(window, "patient")

    window.session.set_option("theme", "dark")
    view.explanation_tabs.setCurrentIndex(1)
    view.explanation_tabs.input_combo.setCurrentIndex(view.explanation_tabs.input_combo.findData("sbp"))
    take_screenshot(window, "patient-what-if")
    window.session.set_option("theme", "light")

    view.export_pdf(directory / "report.pdf")
    wait_until_idle(window)
    save_image(render_pdf_page(directory / "report.pdf", 1), "patient-report")


def write_export(path):
    """Write synthetic patients in a registry's export format, with one invalid age."""
    cohort = simulate(1500, seed=1)
    table = build_export_frame(cohort, {}).drop(columns="true_survival")
    table["gender"] = np.where(table["gender"] == "female", "2", "1")
    table["age"] = table["age"].astype(object)
    table.loc[3, "age"] = 450
    rng = np.random.default_rng(0)
    table["Lactate"] = rng.lognormal(1.2 - 0.6 * cohort.survived, 0.5).round(1)
    table["Anticoagulants"] = np.where(rng.random(len(table)) < 0.1, "yes", "no")
    write_table(table.rename(columns={"gender": "Sex", "sbp": "Pressure"}), path)


def capture_review(window, audit, directory):
    settings = replace(audit.options_panel.review_setup, hospital="Example Hospital")
    window.session.set_review(ReviewDatabase.create(directory / "deaths.review", settings))
    wait_until_idle(window)
    audit.review_button.click()
    dialog = audit.findChild(ReviewDialog)
    dialog.select_unexpected_button.click()
    dialog.form.fields.judgement_group.button(2).click()
    dialog.form.fields.opportunities_edit.setPlainText(
        "An example: the CT scan came two hours after arrival."
    )
    dialog.form.fields.action_edit.setPlainText("Time each scan for a month.")
    dialog.form.fields.owner_edit.setText("Trauma lead")
    dialog.form.save_changes()
    dialog.path_label.setText(dialog.path_label.text().replace(f"{directory.resolve()}{os.sep}", ""))
    take_screenshot(window, "review", dialog)
    dialog.close()

    audit.export_panel.save_pdf(directory / "papers.pdf")
    texts = [page.extract_text() for page in PdfReader(directory / "papers.pdf").pages]
    first_case = next(page for page, text in enumerate(texts, start=1) if text.startswith("Case"))
    page = render_pdf_page(directory / "papers.pdf", first_case)
    save_image(page.crop((0, 0, page.width, 0.64 * page.height)), "review-page")
    window.session.set_review(None)


def capture_registry_workflow(window, directory):
    write_export(directory / "synthetic-registry.xlsx")
    window.session.select_model("india")
    window.open_file(directory / "synthetic-registry.xlsx")
    wait_until_idle(window)
    cohort_view = window.show_view("Cohort")
    mapping = cohort_view.loader.mapping_dialog
    for key, choice in {("Pressure", None): "Systolic BP", ("Sex", "1"): "male"}.items():
        mapping.mapping_tree.editors[key].setCurrentText(choice)
        wait_until_idle(window)
    take_screenshot(window, "mapping", mapping)
    mapping.mapping_tree.editors["Sex", "2"].setCurrentText("female")
    wait_until_idle(window)
    mapping.open_button.click()
    take_screenshot(window, "cohort")

    cohort_view.audit_button.click()
    audit = window.findChild(AuditDialog)
    audit.resize(1240, 690)
    audit.options_panel.period_selector.preset_combo.setCurrentText("Last quarter")
    audit.options_panel.against_earlier_checkbox.click()
    audit.options_panel.funnel_combo.setCurrentText("unit")
    take_screenshot(window, "audit", audit)
    capture_review(window, audit, directory)
    audit.reject()

    model_view = window.show_view("Model")
    take_screenshot(window, "model-card")
    model_view.adapt_button.click()
    take_screenshot(window, "model-adapted")
    page = model_view.predictors_page
    model_view.tabs.setCurrentWidget(page)
    wait_until_idle(window)
    lactate = page.column_tree.findItems("Lactate", Qt.MatchFlag.MatchExactly)[0]
    lactate.setCheckState(0, Qt.CheckState.Checked)
    page.column_tree.itemWidget(lactate, 2).setCurrentText("Higher is worse")
    window.resize(1100, 500)
    take_screenshot(window, "own-columns")


def main():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    gc.disable()  # Qt crashes if a worker thread garbage-collects a widget
    application = QApplication([])
    application.setStyle("Fusion")
    with tempfile.TemporaryDirectory() as directory:
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory)
        window = MainWindow()
        window.session.error_occurred.connect(lambda message: print(message, file=sys.stderr) or os._exit(1))
        window.session.set_option("theme", "light")
        window.resize(1346, 720)
        window.show()
        while not window.is_ready:
            wait_until_idle(window)
        capture_patient_view(window, Path(directory))
        window.statusBar().clearMessage()
        capture_registry_workflow(window, Path(directory))
        window.force_close()


if __name__ == "__main__":
    main()
