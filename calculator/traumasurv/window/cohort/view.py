"""The Cohort view: every patient of the open file, with predictions beside outcomes."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QPlainTextEdit, QProgressBar, QVBoxLayout, QWidget

from bayestrees.types import Progress
from traumasurv.cohorts.predictors import describe_absent_predictors
from traumasurv.cohorts.writing import write_table
from traumasurv.files import validate_output_path
from traumasurv.formatting import format_count, label_synthetic
from traumasurv.window.cohort.browser import CohortBrowser
from traumasurv.window.cohort.loader import CohortLoader
from traumasurv.window.cohort.table_data import CohortTableData
from traumasurv.window.dialogs import ask_save_path, raise_window
from traumasurv.window.jobs import Job
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_button, create_label

_COHORT_TABLE_HINT = "Double-click a row to open that patient. Click a heading to sort."
_MAX_SUMMARY_LINES = 6  # a longer summary scrolls
_SUMMARY_LINE_LENGTH = 190  # estimated characters per wrapped line


class CohortView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._is_stale = True  # scoring is deferred until the view is visible
        self.loader = CohortLoader(session, self)
        self.scoring_job, self.export_job = Job(self), Job(self)
        self._job_descriptions = {
            self.loader.review_job: "Reading the review",
            self.loader.cohort_job: "Reading",
            self.export_job: "Exporting",
            self.scoring_job: "Scoring",
        }
        self.title_label = create_label(role="score")
        self.status_label = create_label(_COHORT_TABLE_HINT, wrap=True)
        self.summary_edit = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.summary_edit.setAccessibleName("How the file was read")
        self.browser = CohortBrowser()
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedWidth(220)
        self.cancel_button = create_button("Cancel", self._cancel_active_job)
        self.score_button = create_button("Score", self._start_scoring)
        self.open_button = create_button("Open cohort…", self.loader.ask_open_cohort)
        self.mapping_button = create_button("Columns and injuries…", self.loader.edit_mapping)
        self.export_button = create_button("Export…", self._show_export_menu)
        self.audit_button = create_button("Audit…", self._open_audit_dialog, "primary")
        self._build_layout()
        self._connect_signals()
        self._apply_theme()
        self._update_controls()

    def _build_layout(self) -> None:
        layout = QVBoxLayout(self)
        buttons = (self.open_button, self.mapping_button, self.export_button, self.audit_button)
        layout.addLayout(_create_row_layout(self.title_label, self.score_button, *buttons))
        layout.addWidget(self.summary_edit)
        layout.addWidget(self.browser, 1)
        layout.addLayout(_create_row_layout(self.status_label, self.progress_bar, self.cancel_button))

    def _connect_signals(self) -> None:
        session = self.session
        for signal in (session.cohort_changed, session.models_changed, session.settings_changed):
            signal.connect(self._invalidate_scores)
        session.cohort_changed.connect(self.browser.reset_filters)
        session.review_changed.connect(self._update_summary)
        session.theme_changed.connect(self._apply_theme)
        self.browser.row_opened.connect(session.row_requested)
        self.browser.note_changed.connect(lambda note: self.status_label.setText(note or _COHORT_TABLE_HINT))
        self.browser.filter_job.failed.connect(session.error_occurred)
        for job in self._job_descriptions:
            job.failed.connect(session.error_occurred)
            job.busy_changed.connect(self._update_controls)
            job.progressed.connect(self._show_progress)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._is_stale:
            self._start_scoring()

    def describe_unsaved_work(self) -> list[str]:
        """Return one sentence for each item that quitting would discard."""
        messages = {
            self.loader.cohort_job: "A cohort is still being read.",
            self.export_job: "An export is still running.",
        }
        return [message for job, message in messages.items() if job.is_busy]

    def export_rows(self, path: Path, model_name: str) -> None:
        """Write the visible rows, scored by `model_name`, to `path` in the background.

        The rows are in display order, and the columns are those of the `score` command.
        """
        if (table_data := self.browser.table_data) is None:
            return
        rows, source_paths = self.browser.table.table_model.row_indices, self.session.cohort_paths

        def write_rows(progress: Progress) -> str:
            validate_output_path(path, *source_paths)
            write_table(table_data.scores_by_model[model_name].iloc[rows], path, progress=progress)
            return f"Wrote {format_count(len(rows), 'row')} to {path}."

        self.export_job.start(write_rows, self.status_label.setText)

    def _invalidate_scores(self) -> None:
        """Clear the scores of the previous cohort, model or settings, and rescore if the view is visible."""
        self.scoring_job.cancel()
        self.browser.clear_table()
        self._is_stale = True
        self._update_controls()
        if self.isVisible():
            self._start_scoring()

    def _start_scoring(self) -> None:
        """Show the unscored rows first, then add the predictions when they are ready."""
        session = self.session
        if (cohort := session.cohort) is None or not session.models:
            return
        self._is_stale = False
        score = partial(CohortTableData.from_models, cohort, session.models, session.triss_set, session.level)

        def show_and_score(table_data: CohortTableData) -> None:
            self._show_table_data(table_data)
            self.scoring_job.start(score, self._show_table_data)

        self.scoring_job.start(lambda _: CohortTableData.from_cohort(cohort), show_and_score)

    def _show_table_data(self, table_data: CohortTableData) -> None:
        self.browser.set_table_data(table_data)
        self._update_controls()

    def _update_controls(self) -> None:
        cohort, table_data = self.session.cohort, self.browser.table_data
        activity = next((text for job, text in self._job_descriptions.items() if job.is_busy), "")
        is_scored = table_data is not None and bool(table_data.scores_by_model)
        self.status_label.setText(f"{activity}…" if activity else _COHORT_TABLE_HINT)
        self.progress_bar.setRange(0, 0)
        self.progress_bar.setVisible(bool(activity))
        self.cancel_button.setVisible(bool(activity))
        self.score_button.setVisible(not (self._is_stale or is_scored or activity))
        self.export_button.setEnabled(is_scored and not activity)
        self.mapping_button.setEnabled(bool(self.session.cohort_paths))
        self.audit_button.setEnabled(cohort is not None)
        self._update_summary()

    def _update_summary(self) -> None:
        cohort, lines, title = self.session.cohort, [], "No cohort is open"
        if cohort is not None:
            title = label_synthetic(cohort.name, cohort.is_synthetic)
            model_lines = [
                f"Model {model.card.name}: {model.card.population}." for model in self.session.models
            ]
            lines = [
                " ".join(cohort.summary),
                *cohort.problems,
                *describe_absent_predictors(cohort, self.session.inputs),
                "  ".join(model_lines),
            ]
        if review := self.session.review:
            lines.insert(0, f"The review {review.path} is open. Its mapping serves each file that you open.")
        self.title_label.setText(title)
        self.summary_edit.setPlainText("\n".join(lines))
        line_count = min(sum(len(line) // _SUMMARY_LINE_LENGTH + 1 for line in lines), _MAX_SUMMARY_LINES)
        self.summary_edit.setFixedHeight(self.fontMetrics().lineSpacing() * line_count + 20)

    def _apply_theme(self) -> None:
        self.browser.table.set_colors(self.session.theme)

    def _show_progress(self, fraction: float) -> None:
        self.progress_bar.setRange(0, 100)
        self.progress_bar.setValue(round(100 * fraction))

    def _cancel_active_job(self) -> None:
        if busy_jobs := [job for job in self._job_descriptions if job.is_busy]:
            busy_jobs[0].cancel()

    def _show_export_menu(self) -> None:
        """Offer an export for each model and format, because a file holds one model's predictions."""
        menu = QMenu(self)
        for model_name in self.browser.table_data.scores_by_model if self.browser.table_data else ():
            for format_name, suffix in (("a workbook", "xlsx"), ("CSV", "csv")):
                text = f"The rows shown, scored by {model_name.replace('&', '&&')}, as {format_name}…"
                menu.addAction(text, partial(self._ask_export_path, model_name, suffix))
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(self.export_button.mapToGlobal(self.export_button.rect().bottomLeft()))

    def _ask_export_path(self, model_name: str, suffix: str) -> None:
        if path := ask_save_path(self, "Export the rows shown", Path(f"scored.{suffix}")):
            self.export_rows(path, model_name)

    def _open_audit_dialog(self) -> None:
        """Open the single audit dialog, or raise the open one if it has the same filter or cannot close."""
        from traumasurv.window.audit.dialog import AuditDialog

        selection = self.browser.selection
        for open_dialog in filter(QWidget.isVisible, self.findChildren(AuditDialog)):
            if open_dialog.options_panel.has_selection(selection) or not open_dialog.close():
                raise_window(open_dialog)
                return
        if (cohort := self.session.cohort) is not None:
            dialog = AuditDialog(self.session, cohort, self, selection)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.show()


def _create_row_layout(stretched: QWidget, *others: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.addWidget(stretched, 1)
    for widget in others:
        layout.addWidget(widget)
    return layout
