"""Loads patients from the open cohort into the form, and shows outcomes and running scores against TRISS."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from bayestrees.types import Array, Progress
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.errors import InputError
from traumasurv.formatting import format_percent
from traumasurv.model.result import ModelAnswer, Result
from traumasurv.reports import patient
from traumasurv.window.jobs import Job
from traumasurv.window.patient.form_state import PatientFormState
from traumasurv.window.session import Session

if TYPE_CHECKING:
    from traumasurv.cohorts.cohort import Cohort

OUTCOME_VERBS = {1.0: "survived", 0.0: "died"}


def _format_prediction(answer: ModelAnswer) -> str:
    survival = format_percent(answer.estimate.survival) if answer.estimate else "no number"
    return f"{answer.card.name} {survival}"


class CohortSamplerLabel(QLabel):
    def __init__(self, session: Session, form_state: PatientFormState) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.setAccessibleName("Patient from the cohort")
        self.setProperty("role", "caution")
        self.setMargin(4)
        self.hide()
        self._session, self._form_state = session, form_state
        self.rng = np.random.default_rng()
        self.sampled_rows: list[int] = []
        self._outcomes: dict[str, str] = {}  # outcome phrase by the `source` of each opened row
        self._training_masks: list[Array] = []  # per model, a bool mask of the cohort rows it was trained on
        self._result: Result | None = None
        self._is_sample_pending = False  # a sample was requested before any cohort had loaded
        self._job = Job(self)
        self._job.failed.connect(session.error_occurred)
        session.cohort_changed.connect(self._on_cohort_changed)
        session.models_changed.connect(self._find_training_rows)
        form_state.undo_stack.indexChanged.connect(self._cancel_pending_sample)

    def sample_patient(self) -> None:
        """Open a random patient, with a known outcome if any has one, sampling without replacement.

        Sampling restarts once every eligible patient has been drawn.
        """
        cohort = self._session.cohort
        if cohort is None:
            self._is_sample_pending = True
            self.show_result(self._result)
            return
        eligible = cohort.usable if cohort.usable.any() else ~cohort.rejected
        if len(self.sampled_rows) == eligible.sum():
            self.sampled_rows.clear()
        eligible[self.sampled_rows] = False
        if not eligible.any():
            raise InputError(f"{cohort.name} has no readable patient.")
        self.sampled_rows.append(int(self.rng.choice(np.flatnonzero(eligible))))
        self.open_row(self.sampled_rows[-1])

    def open_row(self, row: int) -> None:
        """Load cohort row `row` into the form. Raises InputError if the row is invalid."""
        cohort = self._session.cohort
        if cohort is None:
            return
        patient_id = cohort.metadata["id"].iloc[row]
        if cohort.rejected[row]:
            raise InputError(
                f"Patient {patient_id} has an unreadable cell: {cohort.metadata['note'].iloc[row]}"
            )
        source = (
            f"Synthetic patient {patient_id}"
            if cohort.is_synthetic
            else f"Patient {patient_id} of {cohort.name}"
        )
        self._outcomes[source] = OUTCOME_VERBS.get(float(cohort.survived[row]), "has no recorded outcome")
        values = self._select_patients(cohort, [row]).get_patient(0)
        self._form_state.replace_patient(values, patient.PatientDetails(source=source))
        self.show_result(self._result)

    def show_result(self, result: Result | None) -> None:
        """Show the outcome beside the predictions of `result`, provided that the patient is unedited."""
        self._result = result
        source = self._form_state.texts["source"]
        self.setVisible(bool(source) or self._is_sample_pending)
        if self._is_sample_pending:
            self.setText("A random patient will appear once the cohort has loaded.")
        elif source in self._outcomes and result:
            predictions = ", ".join(map(_format_prediction, result.answers))
            triss = patient.format_triss(result) or "no value"
            outcome = f"{source} {self._outcomes[source]}. Predicted survival: {predictions}, TRISS {triss}."
            self.setText("\n".join([outcome, *self._describe_running_scores()]))
        else:
            self.setText(f"{source}.")

    def _select_patients(self, cohort: Cohort, rows: list[int]) -> Patients:
        """Return the patients in `rows` of `cohort`, with the custom inputs of the selected models."""
        from traumasurv.workflows.score import select_patients

        return select_patients(cohort, rows, self._session.inputs)

    def _describe_running_scores(self) -> list[str]:
        """Compare each model with TRISS on the sampled patients for whom both have a prediction."""
        session, cohort = self._session, self._session.cohort
        if cohort is None or cohort.is_synthetic or not self.sampled_rows or not self._training_masks:
            return []
        patients = self._select_patients(cohort, self.sampled_rows)
        survived = cohort.survived[self.sampled_rows]
        triss = compute_clinical_scores(patients, session.triss_set).testable_triss
        lines = []
        for model, training_mask in zip(session.models, self._training_masks, strict=True):
            predictions = np.array([model.predict(patients).survival, triss])
            scored = ~np.isnan(predictions.sum(axis=0) + survived)
            if scored.any():
                correct_counts = ((predictions >= 0.5) == survived)[:, scored].sum(axis=1)
                brier = ((predictions - survived)[:, scored] ** 2).mean(axis=1)
                in_sample = " (in-sample)" if training_mask[self.sampled_rows][scored].any() else ""
                lines.append(
                    f"Running score of {scored.sum()}, {model.card.name}{in_sample} against TRISS: "
                    f"{correct_counts[0]} and {correct_counts[1]} right at 50%; "
                    f"Brier score {brier[0]:.3f} and {brier[1]:.3f}."
                )
        return lines

    def _find_training_rows(self) -> None:
        models, cohort = self._session.models, self._session.cohort

        def compute_masks(progress: Progress) -> list[Array]:
            from traumasurv.model.training_overlap import find_training_rows

            return [find_training_rows(model.card, cohort) for model in models] if cohort is not None else []

        def on_success(masks: list[Array]) -> None:
            self._training_masks = masks
            self.show_result(self._result)

        self._job.cancel()
        self._training_masks = []
        if cohort is not None and not cohort.is_synthetic:
            self._job.start(compute_masks, on_success)

    def _on_cohort_changed(self) -> None:
        self.sampled_rows, self._outcomes = [], {}
        self._find_training_rows()
        self.show_result(self._result)
        if self._is_sample_pending:
            self._cancel_pending_sample()
            with self._session.report_input_errors():
                self.sample_patient()

    def _cancel_pending_sample(self) -> None:
        """Cancel a deferred sample. Every edit calls this, so that a sample never overwrites typed input."""
        if self._is_sample_pending:
            self._is_sample_pending = False
            self.show_result(self._result)
