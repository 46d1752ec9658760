"""The audit dialog, which reruns the audit whenever an option changes."""

from dataclasses import replace

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from bayestrees.types import Progress
from traumasurv.cohorts.cohort import Cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.scope import RowSelection
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.deidentification import NullDeidentifier, create_deidentifier
from traumasurv.review.text_check import get_text_checker
from traumasurv.window import dialogs
from traumasurv.window.audit.entry_text import describe_alerts
from traumasurv.window.audit.export_panel import AuditExportPanel
from traumasurv.window.audit.options_panel import AuditOptionsPanel
from traumasurv.window.audit.results import AuditResultTabs
from traumasurv.window.audit.review_dialog import ReviewDialog
from traumasurv.window.context_menus import install_context_menus
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_label, set_label_text
from traumasurv.workflows.audit import Audit, run_audit

_NO_BENCHMARK_MESSAGE = (
    "Choose the population to compare with.\n\n"
    "Deaths from like injuries differ about threefold between populations, so none is chosen for you.\n"
    "The findings show all of them side by side."
)
_AUDIT_DIALOG_SIZE = QSize(1240, 690)


class AuditDialog(QDialog):
    """Audits `cohort`, the session's open cohort, and closes when another is opened."""

    def __init__(
        self,
        session: Session,
        cohort: Cohort,
        parent: QWidget | None = None,
        selection: RowSelection | None = None,
    ) -> None:
        """Create the dialog. `selection` holds the rows that pass the Cohort view's filter, if any is set."""
        super().__init__(parent)
        self.setWindowTitle(f"Audit of {cohort.name}")
        install_context_menus(self)
        dialogs.detach_from_parent(self)
        self.session, self.cohort = session, cohort
        self.audit: Audit | None = None
        self.case_index: CaseIndex | None = None
        self._deidentifier = NullDeidentifier()  # that of `audit`, once there is one
        self._review_dialog: ReviewDialog | None = None
        self.audit_job, self.review_job = Job(self), Job(self)
        self.options_panel = AuditOptionsPanel(session, cohort, selection)
        self.result_tabs = AuditResultTabs()
        self.message_label = create_label(wrap=True)
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.status_label = create_label(wrap=True)
        self.alerts_label = create_label(role="caution", wrap=True)
        self.alerts_label.setMargin(6)
        self.export_panel = AuditExportPanel(session, self._show_status)
        self.review_button = QPushButton("&Review the deaths…", autoDefault=False)
        self.review_button.setProperty("role", "primary")
        self._progress_bar = QProgressBar(textVisible=False)
        self._progress_bar.setMaximumWidth(220)
        self._progress_bar.hide()
        self._page_stack = QStackedWidget()
        self._build_layout()

        self.audit_job.progressed.connect(self._show_progress)
        self.audit_job.busy_changed.connect(self._progress_bar.setVisible)
        self.audit_job.failed.connect(self._show_message)
        self.options_panel.options_changed.connect(self.run_audit)
        self.export_panel.safe_columns_changed.connect(self._load_case_index)
        self.export_panel.safe_columns_changed.connect(self.run_audit)
        self.review_job.failed.connect(lambda message: set_label_text(self.alerts_label, message))
        self.review_job.busy_changed.connect(self._update_controls)
        self.review_button.clicked.connect(self._open_review_dialog)
        for table in (self.result_tabs.deaths_table, self.result_tabs.survivors_table):
            table.row_requested.connect(self._open_patient)
        session.settings_changed.connect(self.run_audit)
        session.theme_changed.connect(self._render_results)
        session.cohort_changed.connect(self.reject)
        session.review_changed.connect(self._on_review_changed)
        self._load_case_index()
        self.run_audit()

    def run_audit(self) -> None:
        """Clear the displayed results and start an audit with the current options."""
        self.audit_job.cancel()
        try:
            options = self.options_panel.options
        except InputError as error:
            self._show_message(describe_exception(error))
            return
        self._show_message("Auditing…" if (model := self.options_panel.benchmark) else _NO_BENCHMARK_MESSAGE)
        if not model:
            return
        shipped_models, safe_columns = self.session.shipped_models, self.export_panel.safe_columns
        has_review = self.session.review is not None

        def compute_audit(progress: Progress) -> tuple[Audit, NullDeidentifier]:
            audit = run_audit(model, self.cohort, options, loaded=shipped_models, progress=progress)
            deidentifier = create_deidentifier(audit, identified=False, safe_columns=safe_columns)
            if has_review:
                get_text_checker(audit.source, safe_columns)  # so that no autosave waits for the scan
            return audit, deidentifier

        self.audit_job.start(compute_audit, lambda output: self._apply_audit(*output))

    def done(self, result: int) -> None:
        if self._close_review_dialog():
            self.export_panel.close_preview_dialog()
            for job in (self.audit_job, self.review_job):
                job.close()
            super().done(result)

    def _close_review_dialog(self) -> bool:
        """Close the review dialog, if any. Return False if a change that cannot be saved keeps it open."""
        return self._review_dialog is None or self._review_dialog.close()

    def _build_layout(self) -> None:
        self._page_stack.addWidget(self.message_label)
        self._page_stack.addWidget(self.result_tabs)
        close_button = QPushButton("Close", autoDefault=False)
        close_button.clicked.connect(self.reject)
        bottom_row = QHBoxLayout()
        bottom_row.addStretch()
        for widget in (self._progress_bar, self.export_panel, self.review_button, close_button):
            bottom_row.addWidget(widget)
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        layout.addWidget(self.options_panel)
        layout.addWidget(self.alerts_label)
        layout.addWidget(self._page_stack, 1)
        layout.addWidget(self.status_label)
        layout.addLayout(bottom_row)
        self.resize((self.screen().availableSize() - QSize(20, 50)).boundedTo(_AUDIT_DIALOG_SIZE))

    def _show_status(self, text: str) -> None:
        set_label_text(self.status_label, text)

    def _show_message(self, message: str) -> None:
        self.audit = None
        self._update_controls()
        self._show_status("")
        self.message_label.setText(message)
        self._page_stack.setCurrentWidget(self.message_label)

    def _apply_audit(self, audit: Audit, deidentifier: NullDeidentifier) -> None:
        self.audit, self._deidentifier = audit, deidentifier
        self._render_results()
        self._update_controls()
        self._page_stack.setCurrentWidget(self.result_tabs)
        try:
            self.options_panel.save_defaults()
        except InputError as error:
            self._show_status(f"These choices were not saved. {describe_exception(error)}")

    def _update_controls(self) -> None:
        self.export_panel.set_audit(self.audit)
        self.review_button.setEnabled(bool(self.audit and not self.review_job.is_busy))

    def _render_results(self) -> None:
        if self.audit:
            self.result_tabs.show_audit(
                self.audit, self.session.theme, self._deidentifier.describe_pseudonyms()
            )

    def _load_case_index(self) -> None:
        def on_success(case_index: CaseIndex) -> None:
            self.case_index = case_index
            set_label_text(self.alerts_label, describe_alerts(case_index) if case_index.cases else "")

        self.case_index, review = None, self.session.review
        set_label_text(self.alerts_label, "")
        self.review_job.start(lambda _: CaseIndex(review, self.cohort), on_success)

    def _on_review_changed(self) -> None:
        """Reload for the new review, unless it was just created here and so already has these options."""
        if not (self._review_dialog and self.case_index and self.case_index.database is self.session.review):
            self._close_review_dialog()
            self.export_panel.close_preview_dialog()
            self.options_panel.restore_defaults()
            self._load_case_index()
            self.run_audit()

    def _open_review_dialog(self) -> None:
        if not (self.audit and self.case_index):
            self._load_case_index()  # retry a failed load, such as of a locked file
            return
        settings = replace(self.options_panel.review_setup, safe_columns=self.export_panel.safe_columns)
        dialog = self._review_dialog = ReviewDialog(
            self.session, self.audit, self.case_index, self._deidentifier, settings, self
        )
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.finished.connect(self._on_review_finished)
        dialog.open()
        dialog.select_case(self.result_tabs.deaths_table.currentIndex().row())

    def _on_review_finished(self) -> None:
        self._review_dialog = None
        if self.session.cohort is self.cohort:
            self._load_case_index()
        else:
            self.hide()

    def _show_progress(self, fraction: float) -> None:
        self._progress_bar.setValue(round(100 * fraction))

    def _open_patient(self, row: int) -> None:
        if self.cohort.rejected[row]:
            self._show_status(self.cohort.metadata["note"].iloc[row])
            return
        self.session.row_requested.emit(row)
        self._show_status(f"Patient no. {row + 1} is open in the main window.")
