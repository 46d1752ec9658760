"""The pages of the Model view: three reports with charts, and the selection of custom predictors."""

import html
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QScrollArea,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from traumasurv.charts.base import Chart, Theme
from traumasurv.charts.calibration import build_calibration_chart
from traumasurv.charts.validation import build_card_charts, build_validation_charts
from traumasurv.clinical.inputs import MAX_CUSTOM_PREDICTORS
from traumasurv.cohorts.predictors import PREDICTOR_DIRECTIONS, PredictorCandidate, list_predictor_candidates
from traumasurv.evaluation.validation.candidate import CandidateEvaluation
from traumasurv.model.survival import SurvivalModel
from traumasurv.reports.candidate import build_candidate_report
from traumasurv.reports.card import build_card_report
from traumasurv.reports.rendering.document import ChartRow, Paragraph, ReportDocument
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.reports.validation import validation_summary
from traumasurv.window.context_menus import ReportBrowser
from traumasurv.window.jobs import Job
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_label
from traumasurv.workflows.validate import Validation

_VALIDATION_PLACEHOLDER = ReportDocument(
    "Does this model fit your patients?",
    [
        Paragraph(
            "Validate tests this model on the outcomes of the open cohort, beside TRISS and other scores."
        )
    ],
)
_CANDIDATE_PLACEHOLDER = ReportDocument(
    "A model for your hospital",
    [
        Paragraph("Adapt adjusts this model to the open cohort, and suits a hundred patients or more."),
        Paragraph("Train builds a model from the open cohort alone, and suits several thousand."),
        Paragraph("Either can also learn from your own columns, such as heart rate or lactate."),
        Paragraph(
            "The new model is then tested here against this one and TRISS. Nothing changes until you save it."
        ),
    ],
)
_MIN_PAGE_CHART_HEIGHT = 340
_PREDICTORS_HINT = (
    f"Tick up to {MAX_CUSTOM_PREDICTORS} columns that are known when a patient arrives, then press Adapt or "
    "Train. The new model is tested with and without them before you save it. A direction that you choose is "
    "guaranteed."
)
_HEADER_SECTION, _DESCRIPTION_SECTION, _DIRECTION_SECTION = range(3)


class ModelReportPage(QWidget):
    """Report text on the left, which takes `text_width_percent` of the width, and charts on the right."""

    def __init__(self, name: str, text_width_percent: int) -> None:

        super().__init__()
        self.text_browser = ReportBrowser(openLinks=False)
        self.text_browser.setFrameShape(QFrame.Shape.NoFrame)
        self.text_browser.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text_browser.setAccessibleName(name)
        self.text_browser.document().setDocumentMargin(16)
        self.charts: list[Chart] = []
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll_area.setAccessibleName(f"{name}: charts")
        self._scroll_area.setWidget(container := QWidget())
        self._chart_layout, row = QVBoxLayout(container), QHBoxLayout(self)
        for layout in (self._chart_layout, row):
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(0)
        row.addWidget(self.text_browser, text_width_percent)
        row.addWidget(self._scroll_area, 100 - text_width_percent)

    def set_content(self, document: ReportDocument, charts: Sequence[Chart], theme: Theme) -> None:
        """Show the text blocks of `document` beside `charts`, and delete the previous charts."""
        text_blocks = [block for block in document.blocks if not isinstance(block, ChartRow)]
        report = build_printable_report(ReportDocument(document.title, text_blocks), {}, theme)
        self.text_browser.setHtml(report.render_html())
        for chart in self.charts:
            self._chart_layout.removeWidget(chart)
            chart.hide()
            chart.deleteLater()
        self.charts = list(charts)
        self._scroll_area.setVisible(bool(charts))
        for chart in charts:
            chart.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            chart.setMinimumHeight(max(_MIN_PAGE_CHART_HEIGHT, chart.minimumHeight()))
            self._chart_layout.addWidget(chart)


class ModelCardPage(ModelReportPage):
    def __init__(self) -> None:
        super().__init__("Card", 56)

    def show_model(self, model: SurvivalModel, theme: Theme) -> None:
        """Show the card and charts of `model`."""
        document = build_card_report(model.card, model.checksum)
        self.set_content(document, build_card_charts(model, theme), theme)


class ValidationPage(ModelReportPage):
    def __init__(self) -> None:
        super().__init__("Validation", 64)

    def show_validation(self, validation: Validation | None, theme: Theme) -> None:
        """Show the report and charts of `validation`, or a placeholder if it is None."""
        if validation:
            charts = list(build_validation_charts(validation, theme).values())
            self.set_content(validation_summary(validation, paper=False), charts, theme)
        else:
            self.set_content(_VALIDATION_PLACEHOLDER, [], theme)


class CandidatePage(ModelReportPage):
    def __init__(self) -> None:
        super().__init__("New model", 54)

    def show_candidate(self, evaluation: CandidateEvaluation | None, theme: Theme) -> None:
        """Show the report and calibration chart of `evaluation`, or a placeholder if it is None."""
        if evaluation:
            comparison = evaluation.triss_comparison or evaluation.overall_comparison
            curves = {name: metrics.calibration for name, metrics in comparison.methods.items()}
            chart = build_calibration_chart(theme, curves, f"Calibration on {comparison.patients:,} patients")
            self.set_content(build_candidate_report(evaluation), [chart], theme)
        else:
            self.set_content(_CANDIDATE_PLACEHOLDER, [], theme)


class PredictorsPage(QWidget):
    """Selects custom predictors for Adapt and Train. The open cohort is scanned when the page is shown."""

    selection_changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._candidates: list[PredictorCandidate] | None = None
        self.scan_job = Job(self)
        self.hint_label = create_label(_PREDICTORS_HINT, wrap=True)
        self.column_tree = QTreeWidget()
        self.column_tree.setRootIsDecorated(False)
        self.column_tree.setAccessibleName("Columns of the open cohort")
        self.column_tree.setFrameShape(QFrame.Shape.NoFrame)
        self.column_tree.setHeaderLabels(["Column", "What it holds", "Direction"])
        self.column_tree.setStyleSheet("QTreeView::item { height: 28px; }")
        header = self.column_tree.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(_DESCRIPTION_SECTION, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(_HEADER_SECTION, 220)
        header.resizeSection(_DIRECTION_SECTION, 170)
        self.insist_checkbox = QCheckBox("&Insist on refused columns. The model's card will say so.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 12, 16, 12)
        for widget in (self.hint_label, self.column_tree, self.insist_checkbox):
            layout.addWidget(widget)

        self.column_tree.itemChanged.connect(self.selection_changed)
        self.insist_checkbox.toggled.connect(self._update_enabled_items)
        self.scan_job.failed.connect(session.error_occurred)
        session.cohort_changed.connect(self._reset_candidates)

    @property
    def selected_predictors(self) -> list[str]:
        """The checked columns, as the `header[:direction]` strings that `add_custom_predictors` takes."""
        specs = []
        for item, candidate in self._get_candidate_items():
            if item.checkState(_HEADER_SECTION) == Qt.CheckState.Checked:
                combo = self.column_tree.itemWidget(item, _DIRECTION_SECTION)
                specs.append(candidate.header + (combo.currentData() if isinstance(combo, QComboBox) else ""))
        return specs

    def showEvent(self, event: QShowEvent) -> None:
        self._scan_columns()

    def _get_candidate_items(self) -> list[tuple[QTreeWidgetItem, PredictorCandidate]]:
        items = (self.column_tree.topLevelItem(row) for row in range(self.column_tree.topLevelItemCount()))
        pairs = zip(items, self._candidates or [], strict=False)
        return [(item, candidate) for item, candidate in pairs if item]

    def _reset_candidates(self) -> None:
        self.scan_job.cancel()
        self._candidates = None
        self.column_tree.clear()
        self.insist_checkbox.setChecked(False)
        self.selection_changed.emit()
        if self.isVisible():
            self._scan_columns()

    def _scan_columns(self) -> None:
        cohort = self._session.cohort
        if cohort is not None and self._candidates is None and not self.scan_job.is_busy:
            self.hint_label.setText(f"Looking through the columns of {cohort.name}…")
            self.scan_job.start(partial(list_predictor_candidates, cohort), self._show_candidates)

    def _show_candidates(self, candidates: list[PredictorCandidate]) -> None:
        self._candidates = sorted(candidates, key=lambda c: (c.predictor is None, bool(c.rejection_reason)))
        self.hint_label.setText(
            _PREDICTORS_HINT if candidates else "The open cohort has no columns beyond the 17 tests."
        )
        for candidate in self._candidates:
            self._add_candidate_item(candidate)
        self.insist_checkbox.setVisible(any(c.predictor and c.rejection_reason for c in candidates))
        self._update_enabled_items()

    def _add_candidate_item(self, candidate: PredictorCandidate) -> None:
        predictor, description = candidate.predictor, candidate.rejection_reason
        if predictor and description:
            description = f"Refused: {description}"
        elif predictor:
            description = predictor.description[0].upper() + predictor.description[1:]
        item = QTreeWidgetItem(self.column_tree, [candidate.header, description])
        item.setToolTip(_DESCRIPTION_SECTION, f"<p>{html.escape(description)}</p>")
        item.setCheckState(_HEADER_SECTION, Qt.CheckState.Unchecked)
        if predictor and predictor.kind != "choice":
            combo = QComboBox()
            combo.setAccessibleName(f"Direction of {candidate.header}")
            combo.addItem("Either way", "")
            for direction in PREDICTOR_DIRECTIONS:
                combo.addItem(
                    f"{'Yes' if predictor.is_categorical else 'Higher'} is {direction}", f":{direction}"
                )
            self.column_tree.setItemWidget(item, _DIRECTION_SECTION, combo)

    def _update_enabled_items(self) -> None:
        insist = self.insist_checkbox.isChecked()
        for item, candidate in self._get_candidate_items():
            is_enabled = candidate.predictor is not None and (insist or not candidate.rejection_reason)
            item.setDisabled(not is_enabled)
            if combo := self.column_tree.itemWidget(item, _DIRECTION_SECTION):
                combo.setEnabled(is_enabled)
            if not is_enabled:
                item.setCheckState(_HEADER_SECTION, Qt.CheckState.Unchecked)
