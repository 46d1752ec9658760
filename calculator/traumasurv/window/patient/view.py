"""The Patient view, which computes one Result from the form and passes it to its panels."""

from pathlib import Path

from PySide6.QtCore import QSize, Signal
from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from traumasurv.errors import InputError
from traumasurv.files import validate_output_path
from traumasurv.formatting import format_list
from traumasurv.model.result import Result
from traumasurv.reports.patient import PatientDetails
from traumasurv.window import dialogs
from traumasurv.window.patient.cohort_sampler import CohortSamplerLabel
from traumasurv.window.patient.explanations import ExplanationTabs
from traumasurv.window.patient.form import PatientForm
from traumasurv.window.patient.form_state import CUSTOM_KEY_PREFIX, PatientFormState
from traumasurv.window.patient.patient_file import read_patient_file, write_patient_file
from traumasurv.window.patient.report_export import ReportExportPanel
from traumasurv.window.patient.results import PredictionsPanel, ScoresPanel
from traumasurv.window.session import Session
from traumasurv.window.widgets import (
    MinHeightContainer,
    create_button,
    create_card_frame,
    create_label,
    create_scroll_area,
    set_label_text,
)

MODELS_LOADING_MESSAGE = "Loading the models. You can type meanwhile."
LOAD_FAILED_MESSAGE = "The models could not be loaded. Install the program again."
EMPTY_FORM_MESSAGE = "Enter what is known about the patient. Anything left blank counts as unknown."
INVALID_FORM_MESSAGE = "No result until the marked value is corrected."
FORM_WIDTH = 386
MIN_PATIENT_VIEW_SIZE = QSize(950, 400)  # fits a 1920x1080 screen at 200% scaling


class PatientView(QWidget):
    status_posted = Signal(str)  # a line for the status bar

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.result: Result | None = None
        self.form_state = PatientFormState(self)
        self._saved_texts: dict[str, str] = {}  # the form's texts when last saved or opened
        self.form = PatientForm(self.form_state)
        self.error_label = create_label(role="error", wrap=True)
        self.unused_inputs_label = create_label(role="muted", wrap=True)
        self.sampler_label = CohortSamplerLabel(session, self.form_state)
        self.predictions_panel, self.scores_panel = PredictionsPanel(session), ScoresPanel(session)
        self.export_panel = ReportExportPanel(
            session, self.form_state, self._require_result, self.predictions_panel.threshold_spinbox.value
        )
        self.explanation_tabs = ExplanationTabs(session, self.predictions_panel.threshold_spinbox)
        self.explanation_tabs.addTab(self.export_panel, "Report")
        self._build_layout()

        self.export_panel.status_posted.connect(self.status_posted)
        self.form_state.values_changed.connect(self._assess_patient)
        session.settings_changed.connect(self._assess_patient)
        session.models_changed.connect(self._rebuild_panels)
        session.theme_changed.connect(self._rebuild_panels)
        session.row_requested.connect(self.open_row)
        self._rebuild_panels()

    def describe_unsaved_work(self) -> list[str]:
        """Return one sentence for each item that quitting would discard."""
        unsaved = []
        if self.form_state.details.note.strip() and self.form_state.nonempty_texts != self._saved_texts:
            unsaved.append("The patient has a note, and has not been saved.")
        if self.export_panel.report_job.is_busy:
            unsaved.append("The patient's report is still being prepared.")
        return unsaved

    def clear_patient(self) -> None:
        self.form_state.replace_patient({}, PatientDetails())
        self.form.focus_first_editor()

    def sample_patient(self) -> None:
        with self._session.report_input_errors():
            self.sampler_label.sample_patient()

    def open_row(self, row: int) -> None:
        """Load cohort row `row` into the form, or show the error."""
        with self._session.report_input_errors():
            self.sampler_label.open_row(row)

    def export_pdf(self, path: Path) -> None:
        """Start exporting the current patient's report to `path`."""
        self.export_panel.export_pdf(path)

    def open_patient(self, path: Path) -> None:
        """Load the patient file at `path` into the form, or show the error."""
        with self._session.report_input_errors():
            self.form_state.replace_patient(*read_patient_file(path))
            self._saved_texts = self.form_state.nonempty_texts
            self._session.add_recent_file(path)

    def save_patient(self, path: Path) -> None:
        """Save the patient to `path`. Raises InputError if a value or the path is invalid."""
        self._require_valid_values()
        validate_output_path(path, *self._session.cohort_paths)
        state = self.form_state
        write_patient_file(path, state.patient, state.details, state.custom_texts)
        self._saved_texts = state.nonempty_texts
        self._session.add_recent_file(path)
        self.status_posted.emit(f"Saved {path.name}.")

    def ask_save_patient(self) -> None:
        with self._session.report_input_errors():
            self._require_valid_values()
            if path := dialogs.ask_save_path(self, "Save patient", Path("patient.json")):
                self.save_patient(path)

    def _build_layout(self) -> None:
        buttons = QHBoxLayout()
        buttons.setSpacing(4)
        for text, on_click, role in (
            ("No other injuries", self.form_state.mark_no_other_injuries, ""),
            ("Random patient", self.sample_patient, ""),
            ("Clear", self.clear_patient, ""),
            ("Export PDF", self.export_panel.ask_export_pdf, "primary"),
        ):
            buttons.addWidget(create_button(text, on_click, role))
        form_frame = create_card_frame()
        form_frame.setObjectName("entry")
        form_frame.setFixedWidth(FORM_WIDTH)
        left_column = QVBoxLayout(form_frame)
        left_column.setContentsMargins(10, 6, 8, 6)
        left_column.setSpacing(5)
        left_column.addWidget(create_scroll_area(self.form), 1)
        left_column.addLayout(buttons)
        left_column.addWidget(self.error_label)
        left_column.addWidget(self.unused_inputs_label)
        left_column.addWidget(self.sampler_label)

        results = QWidget()
        right_column = QVBoxLayout(results)
        right_column.setContentsMargins(0, 0, 0, 0)
        right_column.setSpacing(6)
        right_column.addWidget(self.predictions_panel, 6)
        right_column.addWidget(self.scores_panel)
        right_column.addWidget(MinHeightContainer(self.explanation_tabs, 186), 5)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 0)
        layout.setSpacing(6)
        layout.addWidget(form_frame)
        layout.addWidget(create_scroll_area(results), 1)
        self.setMinimumSize(MIN_PATIENT_VIEW_SIZE)

    def _rebuild_panels(self) -> None:
        self.form_state.set_inputs(self._session.inputs)
        self.form.rebuild_custom_rows()
        self.predictions_panel.rebuild_cards()
        self.explanation_tabs.reset_panes(self._session.inputs)
        self._assess_patient()

    def _assess_patient(self) -> None:
        session, state = self._session, self.form_state
        self.result = None
        try:
            if session.models and state.patient and not state.errors:
                from traumasurv.workflows.predict import predict_patient

                self.result = predict_patient(
                    session.models, state.patient, triss_set=session.triss_set, level=session.level
                )
        finally:  # clear the stale result even after an unexpected error
            self._show_result()

    def _show_result(self) -> None:
        state = self.form_state
        set_label_text(self.error_label, next(iter(state.errors.values()), ""))
        unused_names = [name for name in state.custom_texts if CUSTOM_KEY_PREFIX + name not in state.fields]
        unused = format_list(unused_names)
        message = f"Kept, but not used by this model: {unused}." if unused else ""
        set_label_text(self.unused_inputs_label, message)
        if self.result:
            self.predictions_panel.show_result(self.result)
            self.scores_panel.show_result(self.result, self.form_state.details)
        else:
            self.predictions_panel.show_placeholder(self._describe_missing_result())
            self.scores_panel.show_placeholder()
        self.explanation_tabs.show_result(self.result)
        self.sampler_label.show_result(self.result)

    def _describe_missing_result(self) -> str:
        if self.form_state.errors:
            return INVALID_FORM_MESSAGE
        if not self._session.models:
            return LOAD_FAILED_MESSAGE if self._session.has_load_failed else MODELS_LOADING_MESSAGE
        return "No result could be worked out." if self.form_state.patient else EMPTY_FORM_MESSAGE

    def _require_valid_values(self) -> None:
        if self.form_state.errors:
            raise InputError("\n".join(self.form_state.errors.values()))

    def _require_result(self) -> Result:
        self._require_valid_values()
        if not self.result:
            raise InputError(f"There is no result yet. {self._describe_missing_result()}")
        return self.result
