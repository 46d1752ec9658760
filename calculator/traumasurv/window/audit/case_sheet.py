"""The case sheet pane of the review dialog."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import (
    QFrame,
    QVBoxLayout,
)

from traumasurv.charts.base import Theme
from traumasurv.charts.contributions import ContributionsChart
from traumasurv.reports.rendering.document import Paragraph, ReportDocument
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.reports.review import (
    build_case_sheet_blocks,
    deidentify_chart_inputs,
    format_case_title,
    format_contribution_caption,
)
from traumasurv.review.case_details import CaseDetails
from traumasurv.review.case_index import CaseIndex, CaseMatch
from traumasurv.review.deidentification import NullDeidentifier
from traumasurv.window.context_menus import ReportBrowser
from traumasurv.window.jobs import Job
from traumasurv.window.widgets import create_label
from traumasurv.workflows.audit import Audit

_MAX_ROUNDING_OVERFLOW = 4  # pixels by which a table's rounded column widths can exceed the viewport


class CaseSheetPane(QFrame):
    """Shows the case sheet of one patient. Like all on-screen views, it is not de-identified."""

    def __init__(self, audit: Audit, case_index: CaseIndex, theme: Theme) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._audit, self._case_index, self._theme = audit, case_index, theme
        self._details: CaseDetails | None = None
        self.job = Job(self)
        self.text_browser = ReportBrowser(openLinks=False)
        self.text_browser.setFrameShape(QFrame.Shape.NoFrame)
        self.text_browser.setWordWrapMode(QTextOption.WrapMode.WordWrap)
        self.text_browser.horizontalScrollBar().rangeChanged.connect(self._update_scroll_bar_policy)
        self.text_browser.setAccessibleName("Case sheet")
        self.contributions_chart = ContributionsChart(theme, theme.accent)
        self._legend_label = create_label(role="muted", wrap=True)
        self.contributions_chart.setFixedHeight(108)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        for widget in (self.text_browser, self._legend_label, self.contributions_chart):
            layout.addWidget(widget)
        self.job.failed.connect(self.text_browser.setPlainText)

    def show_item(self, item: CaseMatch | None) -> None:
        """Show `item` at once, clearing the previous patient, and compute its details in the background."""

        def on_success(details: CaseDetails) -> None:
            self._details = details
            self.render_sheet(item)

        self.job.cancel()
        self._details = None
        self.render_sheet(item)
        if item and (row := item.row) is not None:
            self.job.start(lambda _: CaseDetails.from_audit(self._audit, row), on_success)

    def _update_scroll_bar_policy(self, _minimum: int, maximum: int) -> None:
        """Show the horizontal scroll bar only if `maximum`, the overflow in pixels, hides text."""
        policies, is_clipped = Qt.ScrollBarPolicy, maximum > _MAX_ROUNDING_OVERFLOW
        policy = policies.ScrollBarAsNeeded if is_clipped else policies.ScrollBarAlwaysOff
        self.text_browser.setHorizontalScrollBarPolicy(policy)

    def render_sheet(self, item: CaseMatch | None) -> None:
        """Render `item` with the details computed so far, keeping the scroll position."""
        details, deidentifier = self._details, NullDeidentifier()
        if item:
            blocks = list(build_case_sheet_blocks(self._case_index, item, details, deidentifier))
            document = ReportDocument(format_case_title(item), blocks)
        else:
            document = ReportDocument("", [Paragraph("No case is listed.")])
        scroll_position = self.text_browser.verticalScrollBar().value()
        self.text_browser.setHtml(build_printable_report(document, {}, self._theme).render_html())
        self.text_browser.verticalScrollBar().setValue(scroll_position)
        for widget in (self._legend_label, self.contributions_chart):
            widget.setVisible(bool(details and details.contributions))
        if details and details.contributions:
            caption = format_contribution_caption(details.contributions)
            self._legend_label.setText(f"Why this probability. {caption}")
            patient, fields = deidentify_chart_inputs(details, deidentifier)
            self.contributions_chart.show_contributions(details.contributions, patient, fields)
