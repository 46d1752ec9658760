"""The result tabs of the audit dialog, with the same findings, charts and case lists as the PDF."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QTabWidget, QVBoxLayout, QWidget

from traumasurv.charts.audit import get_audit_chart_builders
from traumasurv.charts.base import Chart, Theme
from traumasurv.reports.audit import AUDIT_SECTIONS, describe_case_lists
from traumasurv.reports.rendering.document import Block, ChartRow, Paragraph, ReportDocument
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.window.audit.case_table import CaseTableView
from traumasurv.window.context_menus import ReportBrowser
from traumasurv.workflows.audit import Audit


class AuditResultTabs(QTabWidget):
    """One tab per non-empty report section, with the two case tables after the first."""

    def __init__(self) -> None:
        super().__init__()
        self.pages = {name: _AuditSectionPage(name) for name in AUDIT_SECTIONS}
        self.deaths_table = CaseTableView("Deaths")
        self.survivors_table = CaseTableView("Unexpected survivors")
        self._note_labels = [QLabel(wordWrap=True), QLabel(wordWrap=True)]
        for name, section_page in self.pages.items():
            self.addTab(section_page, name)
        tables = (self.deaths_table, self.survivors_table)
        for index, (table, note_label) in enumerate(zip(tables, self._note_labels, strict=True), start=1):
            page = QWidget()
            layout = QVBoxLayout(page)
            layout.addWidget(note_label)
            layout.addWidget(table)
            self.insertTab(index, page, table.accessibleName())

    def show_audit(self, audit: Audit, theme: Theme, unit_legend: list[str]) -> None:
        """Show `audit`. `unit_legend` lists the pseudonyms that exported reports use for the units."""
        builders = get_audit_chart_builders(audit)
        for name, page in self.pages.items():
            blocks = list(AUDIT_SECTIONS[name](audit))
            if blocks and name == "Units":
                blocks += map(Paragraph, unit_legend)
            page.set_content(blocks, builders, theme)
            self.setTabVisible(self.indexOf(page), bool(blocks))
        self.deaths_table.show_cases(audit.deaths, theme.died)
        self.survivors_table.show_cases(audit.unexpected_survivors, theme.survived)
        self.setTabText(1, f"Deaths ({len(audit.deaths):,})")
        for note_label in self._note_labels:
            note_label.setText(f"{describe_case_lists(audit)} Double-click a row to open the patient.")


class _AuditSectionPage(QWidget):
    """Text on the left and charts on the right. The charts are created when the page is first shown."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.text_browser = ReportBrowser(openLinks=False)
        self.text_browser.setFrameShape(QFrame.Shape.NoFrame)
        self.text_browser.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text_browser.setAccessibleName(name)
        self.text_browser.document().setDocumentMargin(14)
        self.charts: list[Chart] = []
        self._pending_charts: list[Callable[[], Chart]] = []
        self._chart_layout = QVBoxLayout()
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.text_browser, 7)
        layout.addLayout(self._chart_layout, 5)

    def set_content(
        self, blocks: Iterable[Block], builders: Mapping[str, Callable[[Theme], Chart]], theme: Theme
    ) -> None:
        """Show `blocks`. `builders` maps each chart name in a ChartRow to the function that creates it."""
        text_blocks: list[Block] = []
        self._pending_charts = []
        for block in blocks:
            if isinstance(block, ChartRow):
                self._pending_charts += [partial(builders[name], theme) for name in block.names]
            text_blocks.append(Paragraph(block.caption, "muted") if isinstance(block, ChartRow) else block)
        report = build_printable_report(ReportDocument("", text_blocks), {}, theme)
        self.text_browser.setHtml(report.render_html())
        while self.charts:
            self._chart_layout.removeWidget(chart := self.charts.pop())
            chart.hide()
            chart.deleteLater()
        if self.isVisible():
            self._create_pending_charts()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._create_pending_charts()

    def _create_pending_charts(self) -> None:
        while self._pending_charts:
            self.charts.append(self._pending_charts.pop(0)())
            self._chart_layout.addWidget(self.charts[-1], 1)
