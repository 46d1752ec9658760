"""The export controls of the audit dialog."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QHBoxLayout,
    QPushButton,
    QWidget,
)

from bayestrees.parallel import scale_progress
from bayestrees.types import Progress
from traumasurv.errors import InputError
from traumasurv.files import validate_output_path
from traumasurv.reports.review import ReviewReport, write_verdicts
from traumasurv.reports.review_pdf import write_review_pdf
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.deidentification import create_deidentifier
from traumasurv.window import dialogs
from traumasurv.window.audit.export_preview import ExportPreviewDialog
from traumasurv.window.jobs import JobCancelledError, describe_exception
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_dialog_button
from traumasurv.workflows.audit import Audit

_MAX_STATUS_LENGTH = 400  # characters


class AuditExportPanel(QWidget):
    """Exports the audit report as a PDF and the review's verdicts as a workbook.

    Each export rereads the review file. The state of `identify_checkbox` is never persisted.
    """

    safe_columns_changed = Signal()

    def __init__(self, session: Session, show_status: Callable[[str], None]) -> None:
        super().__init__()
        self._session, self._show_status = session, show_status
        self._audit: Audit | None = None
        self._unsaved_safe_columns: tuple[str, ...] = ()  # used while no review is open
        self.preview_button = create_dialog_button("What i&s printed…", self._open_preview_dialog)
        self.identify_checkbox = QCheckBox("With &ids and names")
        self.identify_checkbox.setToolTip("Otherwise patients appear as numbers, and units as letters.")
        self.pdf_button = QPushButton("&Export PDF…", autoDefault=False)
        self.verdicts_button = QPushButton("Export &verdicts…", autoDefault=False)
        self.pdf_button.clicked.connect(
            lambda: self._ask_export_path("Export the papers", "audit.pdf", self.save_pdf)
        )
        self.verdicts_button.clicked.connect(
            lambda: self._ask_export_path("Export verdicts", "verdicts.xlsx", self.save_verdicts)
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.identify_checkbox, self.preview_button, self.pdf_button, self.verdicts_button):
            layout.addWidget(widget)

    @property
    def safe_columns(self) -> tuple[str, ...]:
        """The headers that the user ticked as free of identifiers."""
        review = self._session.review
        return review.settings.safe_columns if review else self._unsaved_safe_columns

    def set_audit(self, audit: Audit | None) -> None:
        """Set the `audit` to export. None disables the panel."""
        self._audit = audit
        self.setEnabled(audit is not None)
        self.verdicts_button.setVisible(self._session.review is not None)

    def save_pdf(self, path: Path) -> None:
        """Write the audit report to `path`, with the cases of the open review if there is one."""

        def write_file(audit: Audit, progress: Progress) -> list[str]:
            case_index = CaseIndex(review, audit.source) if (review := self._session.review) else None
            identified = self.identify_checkbox.isChecked()
            report = ReviewReport.from_audit(
                audit,
                case_index,
                identified=identified,
                safe_columns=self.safe_columns,
                progress=scale_progress(progress, 0, 0.5),
            )
            write_review_pdf(report, path, lambda fraction: progress(0.5 + fraction / 2))
            return report.deidentifier.describe_pseudonyms()

        self._run_export(path, write_file)

    def save_verdicts(self, path: Path) -> None:
        """Write the verdicts of the open review to `path`."""

        def write_file(audit: Audit, progress: Progress) -> list[str]:
            deidentifier = create_deidentifier(
                audit, identified=self.identify_checkbox.isChecked(), safe_columns=self.safe_columns
            )
            write_verdicts(CaseIndex(self._session.review, audit.source), deidentifier, path)
            return []

        self._run_export(path, write_file)

    def close_preview_dialog(self) -> None:
        if dialog := self.findChild(ExportPreviewDialog):
            dialog.close()

    def _open_preview_dialog(self) -> None:
        if self._audit:
            dialog = ExportPreviewDialog(self._session, self._audit, self.safe_columns, self)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.finished.connect(partial(self._on_preview_finished, dialog, self.safe_columns))
            dialog.open()

    def _on_preview_finished(
        self, dialog: ExportPreviewDialog, previous: tuple[str, ...], _result: int
    ) -> None:
        if dialog.safe_columns != previous:
            self._unsaved_safe_columns = () if self._session.review else dialog.safe_columns
            self.safe_columns_changed.emit()

    def _run_export(self, path: Path, write_file: Callable[[Audit, Progress], list[str]]) -> None:
        """Run `write_file` under a progress dialog. It returns notes to append to the status message."""
        if not self._audit:
            return
        try:
            validate_output_path(path, *self._session.cohort_paths, Path(self._session.model_choice))
            with dialogs.show_modal_progress(self.window(), f"Writing {path.name}…") as progress:
                notes = write_file(self._audit, progress)
            self._show_status(" ".join([f"Saved {path}.", *notes])[:_MAX_STATUS_LENGTH])
        except JobCancelledError:
            self._show_status("Cancelled. No file was written.")
        except InputError as error:
            self._show_status(describe_exception(error))

    def _ask_export_path(self, title: str, default_name: str, save: Callable[[Path], None]) -> None:
        if path := dialogs.ask_save_path(self, title, Path(default_name)):
            save(path)
