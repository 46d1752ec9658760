"""The Report tab: the report's details, and export to a PDF, a printer or the clipboard."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFormLayout, QHBoxLayout, QLineEdit, QPlainTextEdit, QWidget

from traumasurv.files import validate_output_path
from traumasurv.model.result import Result
from traumasurv.reports.patient import format_patient_report
from traumasurv.window import dialogs
from traumasurv.window.jobs import Job
from traumasurv.window.patient.form_state import PatientFormState
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_button

if TYPE_CHECKING:
    from traumasurv.model.explanation.local_effects import Contributions
    from traumasurv.reports.rendering.pdf import PrintableReport


class ReportExportPanel(QWidget):
    status_posted = Signal(str)

    def __init__(
        self,
        session: Session,
        form_state: PatientFormState,
        get_result: Callable[[], Result],
        get_threshold: Callable[[], int],
    ) -> None:
        """Create the panel.

        Args:
            get_result: Returns the displayed result, or raises InputError with the reason there is none.
            get_threshold: Returns the density threshold in percent.
        """
        super().__init__()
        self._session, self._form_state = session, form_state
        self._get_result, self._get_threshold = get_result, get_threshold
        self.report_job = Job(self)
        self.report_job.failed.connect(session.error_occurred)
        self.reference_edit, self.author_edit = QLineEdit(maxLength=120), QLineEdit(maxLength=120)
        self.note_edit = QPlainTextEdit(tabChangesFocus=True)
        self.note_edit.setAcceptDrops(False)  # a dropped file is opened, not pasted into the note
        form = QFormLayout(self)
        form.setContentsMargins(12, 12, 12, 10)
        for title, editor in (
            ("Patient reference", self.reference_edit),
            ("Author", self.author_edit),
            ("Note", self.note_edit),
        ):
            editor.setAccessibleName(title)
            editor.setPlaceholderText("optional")
            form.addRow(title, editor)
        self.reference_edit.textEdited.connect(partial(form_state.set_text, "reference"))
        self.author_edit.textEdited.connect(partial(form_state.set_text, "author"))
        self.note_edit.textChanged.connect(lambda: form_state.set_text("note", self.note_edit.toPlainText()))
        form_state.details_changed.connect(self._sync_editors)
        buttons = QHBoxLayout()
        buttons.addStretch()
        buttons.addWidget(create_button("Copy summary", self.copy_summary))
        buttons.addWidget(create_button("Print…", self.ask_print_report))
        buttons.addWidget(create_button("Export PDF…", self.ask_export_pdf))
        form.addRow(buttons)

    def export_pdf(self, path: Path) -> None:
        """Export the current patient's report to `path`. The file is written when `report_job` finishes."""
        from traumasurv.reports.rendering.pdf import write_pdf

        def write_report(report: PrintableReport) -> None:
            write_pdf(report, path)
            self.status_posted.emit(f"Wrote {path.name}.")

        validate_output_path(path, *self._session.cohort_paths)
        self._prepare_report(write_report)

    def ask_export_pdf(self) -> None:
        with self._session.report_input_errors():
            self._get_result()
            if path := dialogs.ask_save_path(self, "Export PDF", Path("survival-report.pdf")):
                self.export_pdf(path)

    def ask_print_report(self) -> None:
        from PySide6.QtPrintSupport import QPrintDialog, QPrinter

        from traumasurv.reports.rendering.pdf import get_local_page_size, print_report

        def show_print_dialog(report: PrintableReport) -> None:
            printer = QPrinter()
            printer.setPageSize(get_local_page_size())
            if QPrintDialog(printer, self).exec():
                printer.setFullPage(True)
                print_report(report, printer)

        with self._session.report_input_errors():
            self._prepare_report(show_print_dialog)

    def copy_summary(self) -> None:
        with self._session.report_input_errors():
            summary = format_patient_report(self._get_result(), self._form_state.details)
            QGuiApplication.clipboard().setText(summary)
            self.status_posted.emit("Copied the summary.")

    def _prepare_report(self, on_ready: Callable[[PrintableReport], None]) -> None:
        """Compute contributions in the background, then build the report for `on_ready` in the UI thread.

        Charts can be painted only in the UI thread.
        """
        from traumasurv.reports.patient_pdf import build_patient_report, compute_report_contributions

        models, result = self._session.models, self._get_result()
        details, threshold = self._form_state.details, self._get_threshold() / 100

        def on_success(contributions: list[Contributions | None]) -> None:
            with self._session.report_input_errors():
                on_ready(build_patient_report(contributions, result, details, threshold))

        self.status_posted.emit("Preparing the report…")
        self.report_job.start(lambda _: compute_report_contributions(models, result), on_success)

    def _sync_editors(self) -> None:
        details = self._form_state.details
        for editor, text in ((self.reference_edit, details.reference), (self.author_edit, details.author)):
            if editor.text() != text:
                editor.setText(text)
        if self.note_edit.toPlainText() != details.note:
            with QSignalBlocker(self.note_edit):
                self.note_edit.setPlainText(details.note)
