from pathlib import Path

import pytest
from numpy.testing import assert_equal
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QInputDialog, QPushButton, QWidget

from traumasurv.window.cohort.loader import CohortLoader
from traumasurv.window.jobs import Job
from traumasurv.window.session import Session

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"


class LoaderDriver:
    def __init__(self, qtbot, directory):
        self.qtbot, self.path, self.widget = qtbot, directory / "export.csv", QWidget()
        qtbot.addWidget(self.widget)
        self.session = Session()
        self.loader = CohortLoader(self.session, self.widget)

    def wait_for_jobs(self):
        self.qtbot.waitUntil(
            lambda: not any(job.is_busy for job in self.widget.findChildren(Job)), timeout=60_000
        )
        return self.loader.mapping_dialog

    def open_cohort(self, source):
        if isinstance(source, str):
            self.path.write_text(source)
        self.loader.open_cohort(self.path if isinstance(source, str) else source)
        return self.wait_for_jobs()

    def type_text(self, key, text):
        """Type `text` into the editor for `key`, waiting for the preview after each character."""
        editor = self.loader.mapping_dialog.mapping_tree.editors[key]
        for character in text:
            self.qtbot.keyClicks(editor, character)
            self.wait_for_jobs()

    def accept_mapping(self):
        self.loader.mapping_dialog.open_button.click()
        assert self.wait_for_jobs() is None
        return self.session.cohort


@pytest.fixture
def driver(qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr("traumasurv.window.cohort.mapping_dialog._TYPEAHEAD_TIMEOUT_SECONDS", 60)
    loader_driver = LoaderDriver(qtbot, tmp_path)
    yield loader_driver
    for job in loader_driver.widget.findChildren(Job):
        job.close()


@pytest.mark.parametrize("name", ["export-first", "export-icd-only"])
def test_recognized_export_skips_the_mapping_dialog(driver, name):
    assert driver.open_cohort(CASES_DIRECTORY / f"{name}.xlsx") is None
    assert (len(driver.session.cohort), (driver.session.cohort.survived == 0).sum()) == (600, 48)


def test_typeahead_selects_the_matching_choice(driver):
    dialog = driver.open_cohort("age,outcome\n30,1\n40,2\n50,3\n")
    assert not dialog.open_button.isEnabled()
    for code, text in {"1": "dead", "2": "dead on", "3": "alive"}.items():
        driver.type_text(("outcome", code), text)
    cohort = driver.accept_mapping()
    assert_equal(cohort.survived, [0, float("nan"), 1])
    assert cohort.excluded[1]


def test_requirement_labels_update_with_the_mapping(driver):
    dialog = driver.open_cohort("Alter,gcs,sbp,rr\n30,15,997,997\n70,14,120,16\n")
    assert "found" in dialog.requirement_labels["GCS"].text()
    assert (
        "MISSING" in dialog.requirement_labels["Age"].text()
        and "Alter" in dialog.requirement_labels["Age"].text()
    )
    driver.type_text(("Alter", None), "age")
    assert "found" in dialog.requirement_labels["Age"].text()
    assert driver.accept_mapping().patients.get_patient(0) == {"age": 30, "gcs_total": 15}


def test_any_code_can_be_mapped_to_a_number(driver):
    dialog = driver.open_cohort("age,sex,sbp\n30,1,120\n0,1,90\n")
    driver.type_text(("sex", "1"), "m")
    new_code_combo = dialog.mapping_tree.new_code_combos["age"]
    new_code_combo.setCurrentText("0")
    new_code_combo.activated.emit(new_code_combo.currentIndex())
    driver.type_text(("age", "0"), "0.5")
    driver.qtbot.keyClick(dialog.mapping_tree.editors["age", "0"], Qt.Key.Key_Return)
    driver.wait_for_jobs()
    assert driver.accept_mapping().patients["age"].tolist() == [30, 0.5]


def test_saved_mapping_is_reused_and_stores_no_identifying_cell(driver):
    text = "Name,sex,age,Arrived\nMiller,1,30,01/02/2024\nNg,2,40,09/09/1999\n"
    dialog = driver.open_cohort(text)
    driver.type_text(("sex", "1"), "m")
    driver.type_text(("sex", "2"), "f")
    dialog.mapping_tree.answered.emit("Arrived", "09/09/1999", "unknown")
    dialog.mapping_tree.answered.emit("Name", "miller", "unknown")
    driver.wait_for_jobs()
    driver.accept_mapping()
    driver.session.settings.sync()
    stored = Path(driver.session.settings.fileName()).read_text().lower()
    assert "date order" in stored and "1999" not in stored and "miller" not in stored
    dialog = driver.open_cohort("NAME,Sex,age,Arrived\nLi,2,50,03/04/2024\n")
    assert "last file with the same headings" in dialog.message_label.text()
    assert driver.accept_mapping().patients["gender"] == [0]


def test_invalid_saved_mapping_can_be_corrected(driver):
    driver.open_cohort("age,Arrival\n30,01/02/2024\n")
    driver.accept_mapping()
    key = next(key for key in driver.session.settings.allKeys() if key.startswith("mappings"))
    driver.session.settings.setValue(key, driver.session.settings.value(key).replace("day first", "noon"))
    dialog = driver.open_cohort("age,Arrival\n30,01/02/2024\n")
    assert "'noon'" in dialog.message_label.text() and dialog.open_button.isEnabled()


def test_encoding_is_prompted_for_and_can_be_changed(driver, monkeypatch):
    choices = iter(["Simplified Chinese (GBK)", "Central European"])
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_, **__: (next(choices), True))
    assert driver.open_cohort(CASES_DIRECTORY / "gbk.csv") is None
    assert "急诊" in driver.session.cohort.unmapped_columns.to_numpy()
    driver.open_cohort(CASES_DIRECTORY / "windows-1250.csv")
    driver.loader.edit_mapping()
    next(b for b in driver.wait_for_jobs().findChildren(QPushButton) if b.text() == "Encoding…").click()
    driver.wait_for_jobs()
    assert "Łódź" in driver.accept_mapping().unmapped_columns.to_numpy()
