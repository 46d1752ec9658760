import gc
import re
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from pypdf import PdfReader
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog
from typer.testing import CliRunner

import traumasurv
from traumasurv.charts.export import encode_svg
from traumasurv.cli.app import app
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame, write_table
from traumasurv.evaluation.validation.candidate import (
    CURRENT_MODEL_LABEL,
    NEW_MODEL_LABEL,
    TRISS_METHOD_LABEL,
)
from traumasurv.model.store import load_model
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort
from traumasurv.reports.validation import validation_summary
from traumasurv.window import dialogs
from traumasurv.window.model.view import ModelView, format_time_remaining
from traumasurv.window.session import ALL_POPULATIONS, Session
from traumasurv.workflows import fit

FAST_SETTINGS = TrainingSettings(chains=2, burn_in=50, samples=50, thin=1, trees=10)
TIMEOUT_MS = 120_000


@pytest.fixture
def session(qtbot, tmp_path, shipped_models):
    new_session = Session()
    new_session.shipped_models = shipped_models
    select_model(qtbot, new_session, "india")
    new_session.set_cohort(simulate(700, seed=5), tmp_path / "cohort.csv")
    yield new_session
    new_session.load_job.close()


@pytest.fixture
def view(qtbot, session, monkeypatch):
    monkeypatch.setattr(
        fit,
        "train_on_cohort",
        lambda cohort, _, progress: train_on_cohort(cohort, FAST_SETTINGS, progress=progress),
    )
    model_view = ModelView(session)
    qtbot.addWidget(model_view, before_close_func=lambda widget: widget.job.close())
    model_view.show()
    return model_view


def select_model(qtbot, session, choice):
    with qtbot.waitSignal(session.models_changed, timeout=TIMEOUT_MS):
        session.select_model(choice)


def click_and_wait(qtbot, view, button):
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: not view.job.is_busy, timeout=TIMEOUT_MS)


def get_page_text(view):
    return view.tabs.currentWidget().text_browser.toPlainText()


def test_card_page_shows_the_selected_model(qtbot, session, view):
    assert f"{session.model.card.patients:,}" in get_page_text(view)
    assert session.model.card.limits[0] in get_page_text(view)
    assert view.card_page.charts[0].accessibleName() == "Importance of each test"
    assert not view.model_combo.isVisible()
    select_model(qtbot, session, ALL_POPULATIONS)
    qtbot.keyClick(view.model_combo, Qt.Key.Key_Down)
    assert session.shipped_models["us"].checksum[:12] in get_page_text(view)


def test_validation_is_cleared_when_the_cohort_changes(qtbot, session, view):
    click_and_wait(qtbot, view, view.validate_button)
    assert f"{view.validation.groups['All patients'].auc.value:.3f}" in get_page_text(view)
    session.set_cohort(simulate(50))
    assert view.validation is None
    assert not view.validation_page.charts


def test_trained_model_is_evaluated_and_selected_only_after_saving(
    qtbot, session, view, monkeypatch, tmp_path
):
    click_and_wait(qtbot, view, view.train_button)
    new_model = view.candidate.model
    assert list(view.candidate.triss_comparison.methods) == [
        NEW_MODEL_LABEL,
        CURRENT_MODEL_LABEL,
        TRISS_METHOD_LABEL,
    ]
    assert "The new model predicts" in get_page_text(view)
    assert session.model_choice == "india"
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: tmp_path / "ours.pkl")
    qtbot.keyClicks(view.name_edit, "St Elsewhere")
    with qtbot.waitSignal(session.models_changed, timeout=TIMEOUT_MS):
        click_and_wait(qtbot, view, view.save_button)
    assert session.model.card.population == "St Elsewhere (synthetic)"
    patients = session.cohort.patients
    assert np.array_equal(session.model.predict(patients).survival, new_model.predict(patients).survival)
    assert load_model(tmp_path / "ours.pkl").card.performance == new_model.card.performance
    assert "Cross-validated on its own cohort" in get_page_text(view)


def test_failed_save_keeps_the_candidate_and_discard_clears_it(qtbot, session, view):
    (source := session.cohort_paths[0]).write_text("rows")
    click_and_wait(qtbot, view, view.train_button)
    with qtbot.waitSignal(session.error_occurred):
        view.save_candidate(source)
    assert source.read_text() == "rows"
    assert view.candidate
    click_and_wait(qtbot, view, view.discard_button)
    assert (view.candidate, session.model_choice) == (None, "india")


def test_adapted_model_outperforms_the_base_model_on_a_shifted_cohort(qtbot, session, view):
    cohort = simulate(200, seed=6)
    truth = cohort.metadata["true_survival"].to_numpy()
    session.set_cohort(
        replace(cohort, survived=(np.random.default_rng(0).random(200) < 0.4 * truth).astype("f4"))
    )
    click_and_wait(qtbot, view, view.adapt_button)
    assert get_page_text(view).startswith("The new model predicts better than the current one")


@pytest.mark.parametrize("predictors", [[], ["Lactate"]])
def test_window_command_and_library_adapt_to_the_same_model(qtbot, session, view, tmp_path, predictors):
    cohort, cohort_path, model_path = simulate(200, seed=6), tmp_path / "cohort.csv", tmp_path / "ours.pkl"
    lactate = np.random.default_rng(0).lognormal(0.6 + 0.3 * (cohort.survived == 0), 0.45).round(1)
    write_table(build_export_frame(cohort).assign(Lactate=lactate), cohort_path)
    expected = traumasurv.adapt("india", cohort_path, predictors=predictors, name="ours", population="Ward")
    assert 0.5 < expected.card.performance["All patients"]["auc"] < 1 and expected.card.calibration
    assert list(expected.card.predictors) == predictors

    options = ["--model=india", "--population=Ward", *(f"--with={column}" for column in predictors)]
    CliRunner().invoke(app, ["adapt", str(cohort_path), f"--out={model_path}", *options])
    assert load_model(model_path).checksum == expected.checksum
    model_path.unlink()

    session.set_cohort(traumasurv.read_cohort(cohort_path), cohort_path)
    view.tabs.setCurrentWidget(view.predictors_page)
    for column in predictors:
        find_items = partial(view.predictors_page.column_tree.findItems, column, Qt.MatchFlag.MatchExactly)
        qtbot.waitUntil(lambda find=find_items: bool(find()), timeout=TIMEOUT_MS)
        find_items()[0].setCheckState(0, Qt.CheckState.Checked)
    click_and_wait(qtbot, view, view.adapt_button)
    view.name_edit.setText("Ward")
    with qtbot.waitSignal(session.models_changed, timeout=TIMEOUT_MS):
        view.save_candidate(model_path)
    assert load_model(model_path).checksum == expected.checksum


def test_cancel_stops_training_and_changes_nothing(qtbot, view, monkeypatch):
    stopped = threading.Event()

    def train_until_cancelled(cohort, settings, progress):
        try:
            while not stopped.wait(0.005):
                progress(0.5)
        finally:
            stopped.set()

    monkeypatch.setattr(fit, "train_on_cohort", train_until_cancelled)
    qtbot.mouseClick(view.train_button, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: view.progress_panel.progress_bar.value() > 0)
    assert not view.adapt_button.isEnabled()
    click_and_wait(qtbot, view, view.progress_panel.cancel_button)
    qtbot.waitUntil(stopped.is_set)
    assert (view.candidate, view.train_button.isEnabled(), view.progress_panel.isVisible()) == (
        None,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("row_count", "all_alive", "expected_hint"), [(200, False, "adapt"), (2000, True, "death")]
)
def test_untrainable_cohort_error_suggests_a_remedy(
    qtbot, session, view, row_count, all_alive, expected_hint
):
    cohort = simulate(row_count)
    session.set_cohort(replace(cohort, survived=np.ones(row_count, "f4")) if all_alive else cohort)
    with qtbot.waitSignal(session.error_occurred, timeout=TIMEOUT_MS) as error:
        click_and_wait(qtbot, view, view.train_button)
    assert expected_hint in error.args[0].lower()
    assert view.candidate is None


def test_time_remaining_is_rounded():
    expected = [
        "About 5 seconds left",
        "About 45 seconds left",
        "About a minute left",
        "About 4 minutes left",
    ]
    assert [format_time_remaining(seconds) for seconds in (0.2, 42, 70, 250)] == expected


def test_a_validation_is_exported_as_a_pdf_and_as_figures(
    qtbot, view, click_by_text, mock_save_path, monkeypatch, tmp_path
):
    assert not view.export_panel.isVisible()
    click_and_wait(qtbot, view, view.validate_button)
    path = mock_save_path("validation.pdf")
    click_by_text(view, "Export PDF…")
    auc = view.validation.ranking.together.entrants["GAP"].figures["auc"].value
    assert any(f"GAP ({auc:.3f})" in " ".join(page.extract_text().split()) for page in PdfReader(path).pages)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    for _ in range(2):
        click_by_text(view, "Save figures…")
    assert len(list(tmp_path.glob("validation-figures-?/roc.svg"))) == 2


def test_roc_legend_survives_garbage_collection(qtbot, view):
    click_and_wait(qtbot, view, view.validate_button)
    gc.collect()
    roc = view.validation_page.charts[0]
    assert b">MGAP (" in encode_svg(roc, roc.size())


def test_mcmc_terms_appear_only_in_the_technical_section(qtbot, view):
    click_and_wait(qtbot, view, view.validate_button)
    terms = re.compile(r"acceptance|r-hat|\bchains?\b|\bdraws?\b|burn.in|entropy|converg", re.IGNORECASE)
    pdf_text = validation_summary(view.validation, paper=True).text()
    for text in (view.card_page.text_browser.toPlainText(), get_page_text(view), pdf_text):
        main_text, technical = text.split("Technical details")
        assert not terms.findall(main_text)
        assert "R-hat" in technical
        assert "of death" not in technical


def test_unsaved_work_includes_a_running_job_and_an_unsaved_model(qtbot, view):
    assert view.describe_unsaved_work() == []
    qtbot.mouseClick(view.train_button, Qt.MouseButton.LeftButton)
    assert view.describe_unsaved_work() == ["Training is still running."]
    qtbot.waitUntil(lambda: not view.job.is_busy, timeout=TIMEOUT_MS)
    assert view.describe_unsaved_work() == ["The new model has not been saved."]
