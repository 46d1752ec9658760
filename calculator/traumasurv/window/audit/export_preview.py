"""The dialog in which the user ticks safe columns and previews the de-identified typed texts."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtWidgets import QDialog, QHBoxLayout, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from bayestrees.types import Progress
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.io.text_columns import factorize_column
from traumasurv.cohorts.predictors import get_source_columns
from traumasurv.errors import InputError
from traumasurv.formatting import format_count
from traumasurv.reports.rendering.document import Block, Paragraph, ReportDocument, ReportTable
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.deidentification import create_deidentifier, list_optional_columns
from traumasurv.window.audit.entry_text import describe_printed_texts, get_entry_label
from traumasurv.window.context_menus import ReportBrowser, install_context_menus
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_dialog_button, create_label
from traumasurv.workflows.audit import Audit

_MAX_EXAMPLE_COUNT = 6
_MAX_EXAMPLE_LENGTH = 80  # characters
_COLUMN_TREE_WIDTHS = (200, 90)
_PREVIEW_DIALOG_SIZE = QSize(960, 640)
_COLUMNS_HINT = (
    "These columns are left out of the papers. Tick one only if none of its values could name a patient "
    "or a member of staff. Its words are then no longer removed from typed text."
)
_TEXTS_HINT = "Read it before you export: a name that is not in the export cannot be recognised."


class ExportPreviewDialog(QDialog):
    """Edits `safe_columns`, and saves each change in the session's review, if one is open."""

    def __init__(
        self, session: Session, audit: Audit, safe_columns: tuple[str, ...], parent: QWidget
    ) -> None:
        """Create the dialog for the source of `audit`, with the headers `safe_columns` ticked."""
        super().__init__(parent)
        self.setWindowTitle("What is printed without ids and names")
        install_context_menus(self)
        self._review, self._theme, self._audit = session.review, session.theme, audit
        self.safe_columns = safe_columns
        self.columns_job, self.texts_job = Job(self), Job(self)
        self.column_tree = QTreeWidget()
        self.column_tree.setRootIsDecorated(False)
        self.column_tree.setAlternatingRowColors(True)
        self.column_tree.setAccessibleName("Columns that are safe to print")
        self.column_tree.setHeaderLabels(["Column", "Holds", "Examples"])
        self.text_browser = ReportBrowser(openLinks=False)
        self.text_browser.setAccessibleName("Typed text, as it is printed")
        self.status_label = create_label(wrap=True)
        self._build_layout()

        self.column_tree.itemChanged.connect(self._on_item_changed)
        self.columns_job.failed.connect(self.status_label.setText)
        self.texts_job.failed.connect(self.text_browser.setPlainText)
        self.columns_job.start(lambda _: _describe_optional_columns(audit.source), self._show_columns)
        self._load_texts()

    def done(self, result: int) -> None:
        for job in (self.columns_job, self.texts_job):
            job.close()
        super().done(result)

    def _show_columns(self, rows: list[list[str]]) -> None:
        for cells in rows:
            item = QTreeWidgetItem(cells)
            self._update_check_state(item)
            self.column_tree.addTopLevelItem(item)

    def _update_check_state(self, item: QTreeWidgetItem) -> None:
        is_safe = item.text(0) in self.safe_columns
        with QSignalBlocker(self.column_tree):
            item.setCheckState(0, Qt.CheckState.Checked if is_safe else Qt.CheckState.Unchecked)

    def _on_item_changed(self, item: QTreeWidgetItem) -> None:
        """Save the check state of `item`. Safe columns that are absent from this export are kept."""
        safe_columns = tuple(header for header in self.safe_columns if header != item.text(0))
        if item.checkState(0) == Qt.CheckState.Checked:
            safe_columns += (item.text(0),)
        try:
            if self._review:
                self._review.update_settings(safe_columns=safe_columns)
        except InputError as error:
            self._update_check_state(item)
            self.status_label.setText(f"Not saved. {describe_exception(error)}")
            return
        self.safe_columns = safe_columns
        self.status_label.setText(
            f"Saved in {self._review.path.name}."
            if self._review
            else "Start a review file to remember these."
        )
        self._load_texts()

    def _load_texts(self) -> None:
        review, audit, safe_columns = self._review, self._audit, self.safe_columns

        def build_rows(_progress: Progress) -> list[list[str]]:
            deidentifier = create_deidentifier(audit, identified=False, safe_columns=safe_columns)
            return [
                [str(match.case.number), get_entry_label(field), text]
                for match in CaseIndex(review, audit.source).cases
                for field, text in describe_printed_texts(match, deidentifier).items()
                if match.case
            ]

        self.text_browser.setPlainText("Checking…")
        self.texts_job.start(build_rows, self._show_texts)

    def _show_texts(self, rows: list[list[str]]) -> None:
        table = ReportTable(["Case", "Field", "Printed as"], rows, range(3), (6, 24, 70))
        blocks: list[Block] = [table if rows else Paragraph("Nothing has been typed.")]
        report = build_printable_report(ReportDocument("", blocks), {}, self._theme)
        self.text_browser.setHtml(report.render_html())

    def _build_layout(self) -> None:
        for column, width in enumerate(_COLUMN_TREE_WIDTHS):
            self.column_tree.setColumnWidth(column, width)
        layout, bottom_row = QVBoxLayout(self), QHBoxLayout()
        for heading, hint, view in (
            ("Columns that are safe to print", _COLUMNS_HINT, self.column_tree),
            ("What the panel typed", _TEXTS_HINT, self.text_browser),
        ):
            layout.addWidget(create_label(heading, "heading"))
            layout.addWidget(create_label(hint, "muted", wrap=True))
            layout.addWidget(view, 1)
        bottom_row.addWidget(self.status_label, 1)
        bottom_row.addWidget(create_dialog_button("Close", self.reject))
        layout.addLayout(bottom_row)
        self.resize((self.screen().availableSize() - QSize(20, 50)).boundedTo(_PREVIEW_DIALOG_SIZE))


def _describe_optional_columns(cohort: Cohort) -> list[list[str]]:
    """Return the header, the distinct value count and examples for each optional column of `cohort`."""
    columns, rows = get_source_columns(cohort), []
    for header in list_optional_columns(cohort):
        values = [text for text in factorize_column(columns[header])[1] if text.strip()]
        rows.append([header, format_count(len(values), "value"), _format_examples(values)])
    return rows


def _format_examples(values: Sequence[str]) -> str:
    """Format some of `values`. The longest comes first, since it is the most likely to be free text."""
    examples = dict.fromkeys([max(values, key=len, default=""), *values[:_MAX_EXAMPLE_COUNT]])
    return "; ".join(" ".join(text.split())[:_MAX_EXAMPLE_LENGTH] for text in examples)
