"""The explanation tabs below the result. Only the visible tab is computed, in the background."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QSizePolicy, QTabWidget, QVBoxLayout, QWidget

from bayestrees.types import Progress
from traumasurv.charts.base import Theme, apply_opacity
from traumasurv.charts.contributions import ContributionsChart
from traumasurv.charts.explanation import IconArray, TreeOutline, WhatIfChart, compute_what_if_height
from traumasurv.clinical.inputs import ModelInputs
from traumasurv.clinical.patients import Patient
from traumasurv.clinical.screening import FIELDS
from traumasurv.formatting import format_list, format_percent
from traumasurv.model.explanation.local_effects import (
    Contributions,
    WhatIfCurve,
    compute_contributions,
    compute_what_if,
)
from traumasurv.model.explanation.surrogate_tree import (
    SURROGATE_MAX_LEAVES,
    SurrogateTree,
    fit_surrogate_tree,
)
from traumasurv.model.result import Estimate, Result
from traumasurv.reports.patient import (
    CONTRIBUTIONS_LEGEND,
    format_credible_interval,
    format_per_hundred,
    format_population,
)
from traumasurv.window.jobs import Job, describe_exception
from traumasurv.window.session import Session
from traumasurv.window.widgets import MinHeightContainer, create_label, create_scroll_area

if TYPE_CHECKING:
    from traumasurv.model.survival import SurvivalModel

_get_cached_summary_tree = lru_cache(maxsize=4)(fit_surrogate_tree)
EXPLANATION_DELAY_MS = 20  # lets the result paint before the explanation job starts
BUSY_MESSAGE = "Working it out…"


@dataclass(frozen=True)
class ExplanationRequest:
    model: SurvivalModel
    patient: Patient
    estimate: Estimate
    input_name: str  # the input that the What if pane varies


class ExplanationPane(QWidget):
    """Base class for one kind of explanation for one model: a caption above a chart."""

    title: str
    chart_type: Any
    min_chart_height = 100  # pixels
    legend_text = ""  # shown once above the charts of all models

    def __init__(self, model: SurvivalModel, theme: Theme, color: str) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.population = format_population(model.card)
        self.caption_label = create_label(role="muted", wrap=True)
        self.chart = self.chart_type(theme, color)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.caption_label)
        self._chart_container = MinHeightContainer(self.chart, self.min_chart_height)
        layout.addWidget(self._chart_container, 1)

    @staticmethod
    def compute_explanation(request: ExplanationRequest) -> Any:
        """Compute the explanation for `request`. This runs in a worker thread."""

    def draw_chart(self, request: ExplanationRequest, explanation: Any) -> str:
        """Draw `explanation`, the result of `compute_explanation(request)`, and return the caption."""
        raise NotImplementedError

    def show_explanation(self, request: ExplanationRequest, explanation: Any) -> None:
        """Show the chart and caption of `explanation`, which was computed for `request`."""
        caption = self.draw_chart(request, explanation)
        self.caption_label.setText(": ".join(filter(None, [self.population, caption])))
        self.chart.show()

    def show_placeholder(self, reason: str = "") -> None:
        """Hide the chart, and show `reason` as the caption if it is not empty."""
        self.caption_label.setText(f"{self.population}: {reason}" if reason else "")
        self.chart.hide()


class ContributionsPane(ExplanationPane):
    chart: ContributionsChart
    title, chart_type = "Why", ContributionsChart
    min_chart_height, legend_text = 90, CONTRIBUTIONS_LEGEND

    @staticmethod
    def compute_explanation(request: ExplanationRequest) -> Contributions:
        return compute_contributions(request.model, request.patient)

    def draw_chart(self, request: ExplanationRequest, contributions: Contributions) -> str:
        self.chart.show_contributions(contributions, request.patient, {**FIELDS, **request.model.inputs})
        return f"against its average patient ({format_percent(contributions.baseline)})."


class WhatIfPane(ExplanationPane):
    chart: WhatIfChart
    title, chart_type = "What if", WhatIfChart
    legend_text = (
        "An association, not the effect of treatment. The band is the interval, and the ring this patient."
    )

    @staticmethod
    def compute_explanation(request: ExplanationRequest) -> WhatIfCurve:
        return compute_what_if(request.model, request.patient, request.input_name, request.estimate.level)

    def draw_chart(self, request: ExplanationRequest, curve: WhatIfCurve) -> str:
        field = request.model.inputs[request.input_name]
        value = None if curve.ignored_totals else request.patient.get(request.input_name)
        self._chart_container.setMinimumHeight(compute_what_if_height(field))
        self.chart.show_curve(curve, field, value, request.estimate.survival)
        if curve.ignored_totals:
            labels = [FIELDS[name].label for name in curve.ignored_totals]
            return f"the recorded {format_list(labels)} is set aside."
        if request.input_name in request.model.card.ignored_tests:
            return f"this model ignores {field.label}, which its cohort did not record."
        return ""


class IconArrayPane(ExplanationPane):
    chart: IconArray
    title, chart_type = "100 patients", IconArray

    def draw_chart(self, request: ExplanationRequest, explanation: None) -> str:
        survival = request.estimate.survival
        legend = [f"{format_per_hundred(survival)} survive", f"{format_per_hundred(1 - survival)} die"]
        self.chart.show_survival(survival, legend)
        return f"100 patients like this one ({format_credible_interval(request.estimate)})."


class SummaryTreePane(ExplanationPane):
    chart: TreeOutline
    title, chart_type = "Tree", TreeOutline
    min_chart_height = 13 * (2 * SURROGATE_MAX_LEAVES - 1)

    @staticmethod
    def compute_explanation(request: ExplanationRequest) -> SurrogateTree:
        return _get_cached_summary_tree(request.model)

    def draw_chart(self, request: ExplanationRequest, tree: SurrogateTree) -> str:
        path = tree.trace_path(request.patient)
        self.chart.show_tree(tree, path.node_indices)
        survival = format_percent(request.estimate.survival)
        note = path.note or f"This patient's path is bold; the full model gives {survival}."
        return f"{tree.fidelity_text} {note}"


PANE_TYPES = (ContributionsPane, WhatIfPane, IconArrayPane, SummaryTreePane)


class BusyOverlay(QWidget):
    """A translucent overlay that dims a stale chart, or shows a message while there is no chart."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self._session = session
        self._text = ""
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_over(self, page: QWidget, text: str) -> None:
        """Cover `page`, with `text` in the center."""
        if text != self._text:
            self._text = text
            self.update()
        offset = page.mapTo(self.parentWidget() or page, page.rect().topLeft())
        self.setGeometry(page.rect().translated(offset))
        self.raise_()
        self.show()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), apply_opacity(self._session.theme.surface, 0.6))
            painter.setPen(self._session.theme.muted)
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self._text)


class ExplanationTabs(QTabWidget):
    panes_updated = Signal()  # the current tab now shows the latest result

    def __init__(self, session: Session, threshold_editor: QWidget) -> None:
        super().__init__()
        self._session = session
        self._result: Result | None = None
        self._job = Job(self)
        self._overlay = BusyOverlay(self, session)
        self._delay_timer = QTimer(self, singleShot=True, interval=EXPLANATION_DELAY_MS)
        self._delay_timer.timeout.connect(self._start_job)
        self._panes_by_tab: dict[int, list[ExplanationPane]] = {}
        self.setAccessibleName("Explanations")
        self.tabBar().setAccessibleName("Explanations")
        self.input_combo = QComboBox(maxVisibleItems=20)
        self.input_combo.setFixedWidth(170)
        self.input_combo.setAccessibleName("Test to vary")
        self.input_combo.currentIndexChanged.connect(self._schedule_update)
        self._pane_layouts = [self._add_page(pane_type) for pane_type in PANE_TYPES]
        self.setCornerWidget(self._create_corner_widget(threshold_editor))
        self.currentChanged.connect(self._schedule_update)

    @property
    def is_busy(self) -> bool:
        return self._delay_timer.isActive() or self._job.is_busy

    @property
    def current_panes(self) -> list[ExplanationPane]:
        """The panes of the current tab, one per model."""
        return self._panes_by_tab.get(self.currentIndex(), [])

    def reset_panes(self, inputs: ModelInputs) -> None:
        """Delete all panes, and list `inputs` in the What if selector, keeping its selection if possible."""
        self.show_result(None)
        selected_name = self.input_combo.currentData()
        self.input_combo.clear()
        for name, model_input in inputs.items():
            self.input_combo.addItem(model_input.label, name)
        self.input_combo.setCurrentIndex(max(self.input_combo.findData(selected_name), 0))
        for panes in self._panes_by_tab.values():
            for pane in panes:
                pane.hide()
                pane.deleteLater()
        self._panes_by_tab.clear()

    def show_result(self, result: Result | None) -> None:
        """Schedule the explanation of `result`. None clears the current panes."""
        self._result = result
        self._schedule_update()

    def hideEvent(self, event: QHideEvent) -> None:
        self._delay_timer.stop()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._schedule_update()

    def _add_page(self, pane_type: type[ExplanationPane]) -> QHBoxLayout:
        page, pane_layout = QWidget(), QHBoxLayout()
        pane_layout.setSpacing(20)
        page_layout = QVBoxLayout(page)
        page_layout.setContentsMargins(10, 5, 10, 4)
        page_layout.setSpacing(2)
        top_row = QHBoxLayout()
        top_row.setSpacing(8)
        page_layout.addLayout(top_row)
        page_layout.addLayout(pane_layout, 1)
        if pane_type is WhatIfPane:
            top_row.addWidget(create_label("Vary"))
            top_row.addWidget(self.input_combo)
        if pane_type.legend_text:
            legend_label = create_label(pane_type.legend_text, "muted", wrap=True)
            legend_label.setAlignment(Qt.AlignmentFlag.AlignVCenter)
            top_row.addWidget(legend_label, 1)
        self.addTab(create_scroll_area(page), pane_type.title)
        return pane_layout

    def _create_corner_widget(self, threshold_editor: QWidget) -> QWidget:
        corner = QWidget()
        layout = QHBoxLayout(corner)
        layout.setContentsMargins(0, 0, 0, 3)
        layout.addWidget(create_label("Density threshold", "muted"))
        layout.addWidget(threshold_editor)
        return corner

    def _schedule_update(self) -> None:
        index = self.currentIndex()
        self._job.cancel()
        if self._result and 0 <= index < len(PANE_TYPES) and self.isVisible():
            has_content = any(pane.caption_label.text() for pane in self.current_panes)
            self._overlay.show_over(self.currentWidget(), "" if has_content else BUSY_MESSAGE)
            self._delay_timer.start()
        else:
            self._delay_timer.stop()
            self._overlay.hide()
            for pane in self.current_panes:
                pane.show_placeholder()

    def _start_job(self) -> None:
        if not self._result:
            return
        session, index, result = self._session, self.currentIndex(), self._result
        pane_type = PANE_TYPES[index]
        if index not in self._panes_by_tab:
            self._panes_by_tab[index] = [
                pane_type(model, session.theme, session.get_model_color(i))
                for i, model in enumerate(session.models)
            ]
            for pane in self.current_panes:
                self._pane_layouts[index].addWidget(pane, 1)
        requests = [
            ExplanationRequest(model, result.patient, answer.estimate, self.input_combo.currentData())
            if answer.estimate
            else None
            for model, answer in zip(session.models, result.answers, strict=True)
        ]
        compute = partial(_compute_pane_results, pane_type, requests)
        self._job.start(compute, partial(self._show_pane_results, requests), self._show_error)

    def _show_pane_results(
        self, requests: list[ExplanationRequest | None], explanations: list[object]
    ) -> None:
        for pane, request, explanation in zip(self.current_panes, requests, explanations, strict=True):
            pane.setVisible(request is not None)
            if request:
                pane.show_explanation(request, explanation)
        self._overlay.hide()
        self.panes_updated.emit()

    def _show_error(self, error: Exception) -> None:
        for pane in self.current_panes:
            pane.show()
            pane.show_placeholder(describe_exception(error))
        self._overlay.hide()


def _compute_pane_results(
    pane_type: type[ExplanationPane], requests: list[ExplanationRequest | None], progress: Progress
) -> list[object]:
    explanations: list[object] = []
    for request in requests:
        progress(len(explanations) / len(requests))
        explanations.append(pane_type.compute_explanation(request) if request else None)
    return explanations
