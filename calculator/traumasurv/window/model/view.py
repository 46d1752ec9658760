"""The Model view, with its validation export and job progress panels."""

import re
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QMessageBox,
    QProgressBar,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from bayestrees.parallel import scale_progress
from bayestrees.types import Progress
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.validation.candidate import Candidate, CandidateEvaluation, evaluate_candidate
from traumasurv.files import validate_output_path
from traumasurv.model.store import save_model
from traumasurv.model.survival import SurvivalModel
from traumasurv.reports.validation_pdf import write_validation_figures, write_validation_pdf
from traumasurv.window import dialogs
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.model.pages import CandidatePage, ModelCardPage, PredictorsPage, ValidationPage
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_button, create_label
from traumasurv.workflows.fit import adapt_model, label_model, train_model
from traumasurv.workflows.validate import Validation, validate

PROGRESS_BAR_STEPS = 1000
ETA_WARMUP_SECONDS = 1
_NO_COHORT_MESSAGE = "Open a cohort with outcomes in the Cohort view to validate, adapt or train on it."
_INVALID_FILENAME_PATTERN = r'[\\/:*?"<>|]'
_PREDICTORS_TAB_TITLE = "Your own columns"


class ValidationExportPanel(QWidget):
    """Exports the result of `get_validation` as a PDF report or as figures for publication.

    Each export gets the validation before its file dialog opens, because the cohort may change meanwhile.
    """

    def __init__(self, session: Session, get_validation: Callable[[], Validation | None]) -> None:
        super().__init__()
        self._session, self._get_validation = session, get_validation
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_button("Save figures…", self._save_figures))
        layout.addWidget(create_button("Export PDF…", self._export_pdf, "primary"))

    def _export_pdf(self) -> None:
        validation, source_paths = self._get_validation(), self._session.cohort_paths
        default_path = Path("validation.pdf")
        if validation and (path := dialogs.ask_save_path(self, "Export the validation", default_path)):
            with self._session.report_input_errors():
                validate_output_path(path, *source_paths)
                write_validation_pdf(validation, path)

    def _save_figures(self) -> None:
        """Write the figures to a new numbered directory, because the dialog has no overwrite prompt."""
        validation, title = self._get_validation(), "Where to put the folder of figures"
        if validation and (parent_directory := QFileDialog.getExistingDirectory(self, title)):
            paths = (Path(parent_directory, f"validation-figures-{number}") for number in count(1))
            directory = next(path for path in paths if not path.exists())
            with self._session.report_input_errors():
                write_validation_figures(validation, directory)
                dialogs.show_message(self, f"The figures are in {directory}.", QMessageBox.Icon.Information)


def format_time_remaining(seconds: float) -> str:
    """Format an estimate of `seconds`, rounded up to 5 seconds or, from 55, to the nearest minute."""
    if seconds < 55:
        return f"About {5 * int(seconds / 5 + 1)} seconds left"
    minutes = round(seconds / 60)
    return "About a minute left" if minutes == 1 else f"About {minutes} minutes left"


class JobProgressPanel(QWidget):
    """A progress bar, time estimate and Cancel button, visible while `job` is busy."""

    def __init__(self, job: Job) -> None:
        super().__init__(visible=False)
        self.progress_bar = QProgressBar(maximum=PROGRESS_BAR_STEPS, textVisible=False)
        self.progress_bar.setAccessibleName("Progress")
        self.progress_bar.setFixedSize(220, 10)
        self.eta_label = create_label(role="muted")
        self.eta_label.setMinimumWidth(140)
        self.cancel_button = create_button("Cancel", job.cancel)
        self._first_sample: tuple[float, float] | None = None  # (time, fraction) at first nonzero progress
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.progress_bar, self.eta_label, self.cancel_button):
            layout.addWidget(widget)
        job.busy_changed.connect(self._on_busy_changed)
        job.progressed.connect(self._on_progress)

    def _on_busy_changed(self, is_busy: bool) -> None:
        self._first_sample = None
        self.progress_bar.setValue(0)
        self.eta_label.setText("Starting…")
        self.setVisible(is_busy)

    def _on_progress(self, fraction: float) -> None:
        """Estimate the time left from the first nonzero `fraction` on, to exclude loading and compiling."""
        now = time.monotonic()
        self.progress_bar.setValue(round(PROGRESS_BAR_STEPS * fraction))
        if self._first_sample is None:
            self._first_sample = (now, fraction) if fraction else None
            return
        start_time, start_fraction = self._first_sample
        if now - start_time > ETA_WARMUP_SECONDS and fraction > start_fraction:
            seconds = (1 - fraction) * (now - start_time) / (fraction - start_fraction)
            self.eta_label.setText(format_time_remaining(seconds))


class ModelView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.validation: Validation | None = None
        # Kept until it is saved or discarded, even if another cohort or model is opened.
        self.candidate: CandidateEvaluation | None = None
        self._candidate_paths: tuple[Path, ...] = ()
        self.job = Job(self)
        self._is_validating = False

        self.model_combo = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.model_combo.setAccessibleName("Model shown")
        self.status_label = create_label(wrap=True)
        self.status_label.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        self.progress_panel = JobProgressPanel(self.job)
        self.validate_button = create_button("Validate", self._start_validation)
        self.adapt_button = create_button("Adapt", self._start_adaptation)
        self.train_button = create_button("Train", self._start_training)
        self.validate_button.setToolTip("Test this model on the open cohort")
        self.adapt_button.setToolTip("Adjust this model to the open cohort")
        self.train_button.setToolTip("Build a new model from the open cohort alone")
        self.name_edit = QLineEdit(placeholderText="Name the model, such as St Mary’s 2026", maxLength=80)
        self.name_edit.setAccessibleName("Name of the new model")
        self.name_edit.setMinimumWidth(300)
        self.save_button = create_button("Save and use…", self._ask_save_path, "primary")
        self.discard_button = create_button("Discard", lambda: self._set_candidate(None))
        self.export_panel = ValidationExportPanel(session, lambda: self.validation)
        self.card_page = ModelCardPage()
        self.validation_page = ValidationPage()
        self.candidate_page = CandidatePage()
        self.predictors_page = PredictorsPage(session)
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("About the model")
        self.tabs.tabBar().setAccessibleName("About the model")
        self._build_layout()

        self.job.busy_changed.connect(self._update_controls)
        self.job.failed.connect(self._show_error)
        self.progress_panel.cancel_button.clicked.connect(
            lambda: self.status_label.setText("Cancelled. Nothing has changed.")
        )
        self.model_combo.activated.connect(self._reset_validation)
        self.tabs.currentChanged.connect(self._update_controls)
        self.predictors_page.selection_changed.connect(self._update_predictors_tab)
        session.models_changed.connect(self._populate_models)
        session.cohort_changed.connect(self._reset_validation)
        session.settings_changed.connect(self._reset_validation)
        session.theme_changed.connect(self._render_pages)
        self._populate_models()

    @property
    def model(self) -> SurvivalModel | None:
        """The session's model, or the one selected in `model_combo` if the session has several."""
        return self._session.models[self.model_combo.currentIndex()] if self._session.models else None

    def describe_unsaved_work(self) -> list[str]:
        """Return one sentence for each item that quitting would discard."""
        unsaved = ["The new model has not been saved."] if self.candidate else []
        if self.job.is_busy:
            unsaved.append(f"{'Validation' if self._is_validating else 'Training'} is still running.")
        return unsaved

    def save_candidate(self, path: Path) -> None:
        """Save the candidate to `path`, labeled with its stem and the entered name, and select it."""
        if not self.candidate:
            return
        try:
            validate_output_path(path, *self._candidate_paths, *self._session.cohort_paths)
            save_model(label_model(self.candidate.model, path.stem, self.name_edit.text().strip()), path)
        except InputError as error:
            self._show_error(describe_exception(error))
            return
        self._set_candidate(None)
        self._session.select_model(path)

    def _build_layout(self) -> None:
        for page in (self.card_page, self.validation_page, self.candidate_page):
            self.tabs.addTab(page, page.text_browser.accessibleName())
        self.tabs.addTab(self.predictors_page, _PREDICTORS_TAB_TITLE)
        top_row, bottom_row = QHBoxLayout(), QHBoxLayout()
        top_row.addWidget(self.model_combo)
        top_row.addWidget(self.status_label, 1)
        for widget in (self.progress_panel, self.validate_button, self.adapt_button, self.train_button):
            top_row.addWidget(widget)
        bottom_row.addWidget(create_label("Right-click a chart or a table to copy or save it.", "muted"), 1)
        bottom_row.addWidget(self.export_panel)
        bottom_row.addWidget(self.name_edit)
        bottom_row.addWidget(self.discard_button)
        bottom_row.addWidget(self.save_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 8, 10, 4)
        layout.setSpacing(6)
        layout.addLayout(top_row)
        layout.addWidget(self.tabs, 1)
        layout.addLayout(bottom_row)

    def _populate_models(self) -> None:
        self.model_combo.clear()
        self.model_combo.addItems([model.card.population for model in self._session.models])
        self.model_combo.setVisible(self.model_combo.count() > 1)
        self._reset_validation()

    def _reset_validation(self) -> None:
        """Discard or cancel the validation. Training continues, as its result names its model and cohort."""
        if self._is_validating:
            self.job.cancel()
        if not self.job.is_busy:
            self._show_cohort_status()
        self.validation = None
        self._render_pages()

    def _show_cohort_status(self) -> None:
        status = _NO_COHORT_MESSAGE
        if cohort := self._session.cohort:
            status = f"Open cohort: {cohort.name}, {cohort.usable.sum():,} patients with an outcome."
        self.status_label.setText(status)

    def _update_predictors_tab(self) -> None:
        predictor_count = len(self.predictors_page.selected_predictors)
        suffix = f" ({predictor_count})" if predictor_count else ""
        self.tabs.setTabText(self.tabs.indexOf(self.predictors_page), _PREDICTORS_TAB_TITLE + suffix)

    def _update_controls(self) -> None:
        can_start = self.model is not None and self._session.cohort is not None and not self.job.is_busy
        for button in (self.validate_button, self.adapt_button, self.train_button):
            button.setEnabled(can_start)
        page = self.tabs.currentWidget()
        for widget in (self.name_edit, self.save_button, self.discard_button):
            widget.setVisible(self.candidate is not None and page is self.candidate_page)
        self.export_panel.setVisible(self.validation is not None and page is self.validation_page)

    def _render_pages(self) -> None:
        theme = self._session.theme
        if self.model:
            self.card_page.show_model(self.model, theme)
        self.validation_page.show_validation(self.validation, theme)
        self.candidate_page.show_candidate(self.candidate, theme)
        self._update_controls()

    def _start_job[T](
        self,
        status_prefix: str,
        function: Callable[[SurvivalModel, Cohort, Progress], T],
        on_success: Callable[[T], None],
    ) -> None:
        model, cohort = self.model, self._session.cohort
        if model and cohort is not None:
            self.status_label.setText(f"{status_prefix} {cohort.name}…")
            self.job.start(lambda progress: function(model, cohort, progress), on_success)

    def _start_validation(self) -> None:
        def on_success(validation: Validation) -> None:
            self.validation = validation
            self._show_cohort_status()
            self.validation_page.show_validation(validation, self._session.theme)
            self.tabs.setCurrentWidget(self.validation_page)
            self._update_controls()

        def run_validation(model: SurvivalModel, cohort: Cohort, progress: Progress) -> Validation:
            return validate(model, cohort, triss_set=triss_set, progress=progress)

        triss_set, self._is_validating = self._session.triss_set, True
        self._start_job("Validating on", run_validation, on_success)

    def _start_adaptation(self) -> None:
        if model := self.model:
            self._evaluate_candidate("Adapting to", partial(adapt_model, model))

    def _start_training(self) -> None:
        self._evaluate_candidate("Training on", partial(train_model, cross_validate=True))

    def _evaluate_candidate(self, status_prefix: str, fit: Callable[..., Candidate]) -> None:
        def on_success(evaluation: CandidateEvaluation) -> None:
            self._candidate_paths = source_paths
            self._set_candidate(evaluation)

        def run_evaluation(model: SurvivalModel, cohort: Cohort, progress: Progress) -> CandidateEvaluation:
            fit_progress, last_progress = scale_progress(progress, 0, 0.98), scale_progress(progress, 0.98, 1)
            candidate = fit(cohort, predictors=columns, insist=insist, progress=fit_progress)
            return evaluate_candidate(candidate, model, triss_set=triss_set, progress=last_progress)

        triss_set, source_paths = self._session.triss_set, self._session.cohort_paths
        self._is_validating = False
        columns = self.predictors_page.selected_predictors
        insist = self.predictors_page.insist_checkbox.isChecked()
        self._start_job(status_prefix, run_evaluation, on_success)

    def _set_candidate(self, evaluation: CandidateEvaluation | None) -> None:
        self.candidate = evaluation
        self.name_edit.clear()
        if not self.job.is_busy:
            self._show_cohort_status()
        self.candidate_page.show_candidate(evaluation, self._session.theme)
        self._update_controls()
        self.tabs.setCurrentWidget(self.candidate_page if evaluation else self.card_page)

    def _show_error(self, message: str) -> None:
        self.status_label.setText(message)
        self._session.error_occurred.emit(message)

    def _ask_save_path(self) -> None:
        if self.candidate:
            name = self.name_edit.text().strip() or self.candidate.model.card.name
            default_path = Path(f"{re.sub(_INVALID_FILENAME_PATTERN, '-', name)}.pkl")
            if path := dialogs.ask_save_path(self, "Save the new model", default_path):
                self.save_candidate(path)
