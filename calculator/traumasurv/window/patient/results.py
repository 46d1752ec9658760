"""The result panels: a prediction card per model, and a forest plot with the published scores."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QSizePolicy, QSpinBox, QVBoxLayout, QWidget

from traumasurv.charts.base import Theme
from traumasurv.charts.density import DensityChart, describe_threshold_probability
from traumasurv.charts.forest_plot import ForestPlot, ForestPlotRow, compute_forest_plot_height
from traumasurv.formatting import format_percent
from traumasurv.model.result import Estimate, ModelAnswer, Result
from traumasurv.reports import patient
from traumasurv.reports.patient_chart import build_forest_plot_rows
from traumasurv.window.session import Session
from traumasurv.window.widgets import create_label, set_label_text

EMPTY_VALUE_TEXT = "–"
MIN_DENSITY_HEIGHT = 104  # pixels


class PredictionCard(QFrame):
    """One model's survival probability, interval, density and warnings. The density fills spare height."""

    def __init__(self, population: str, theme: Theme, color: str) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._estimate: Estimate | None = None
        self.title_label = create_label(population, "heading", wrap=True)
        self.survival_label = create_label(EMPTY_VALUE_TEXT, "figure")
        self.survival_label.setStyleSheet(f"color: {color}")
        self.interval_label = create_label(wrap=True)
        self.sentence_label = create_label(role="small", wrap=True)
        self.interval_label.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        self.fractions_label = create_label(role="muted", wrap=True)
        self.warnings_label = create_label(role="caution", wrap=True)
        self.fractions_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.density_chart = DensityChart(theme, color)
        self.density_chart.setToolTip(f"{patient.DENSITY_LEGEND}\nThe dashed line can be dragged.")
        self.density_chart.setMinimumHeight(MIN_DENSITY_HEIGHT)

        headline = QHBoxLayout()
        headline.setSpacing(10)
        headline.addWidget(self.survival_label)
        headline.addWidget(self.interval_label, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 6, 10, 6)
        layout.setSpacing(1)
        layout.addWidget(self.title_label)
        layout.addLayout(headline)
        layout.addWidget(self.sentence_label)
        layout.addWidget(self.density_chart, 1000)
        layout.addWidget(self.fractions_label)
        layout.addWidget(self.warnings_label)
        layout.addStretch(1)

    def show_prediction(self, answer: ModelAnswer, result: Result) -> None:
        """Show `answer`, which is one of `result.answers`."""
        estimate, warnings = answer.estimate, " ".join(patient.collect_model_notes(answer))
        self.survival_label.setVisible(estimate is not None)
        if not estimate:
            self._clear_estimate(warnings)
            return
        self._estimate = estimate
        self.survival_label.setText(format_percent(estimate.survival))
        outcome = patient.format_model_outcome(answer.card) + (", provisional" if result.provisional else "")
        interval = patient.format_credible_interval(estimate)
        interval = interval.replace(" to ", "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}")
        set_label_text(self.interval_label, f"{outcome}\n{interval}")
        set_label_text(self.sentence_label, patient.describe_estimate(estimate))
        set_label_text(self.warnings_label, warnings)
        self.density_chart.show_estimate(estimate, result.triss)
        self.density_chart.show()
        self._update_fractions()

    def show_placeholder(self, reason: str) -> None:
        """Show `reason` instead of a prediction."""
        self.survival_label.show()
        self._clear_estimate(reason)

    def set_threshold(self, threshold: float) -> None:
        """Move the density's threshold line to the survival probability `threshold`."""
        self.density_chart.show_threshold(threshold)
        self._update_fractions()

    def _clear_estimate(self, reason: str) -> None:
        self._estimate = None
        self.survival_label.setText(EMPTY_VALUE_TEXT)
        set_label_text(self.sentence_label, reason)
        self.density_chart.hide()
        for label in (self.interval_label, self.fractions_label, self.warnings_label):
            set_label_text(label, "")

    def _update_fractions(self) -> None:
        if self._estimate:
            text = describe_threshold_probability(self._estimate.draws, self.density_chart.threshold)
            set_label_text(self.fractions_label, text)


class PredictionsPanel(QWidget):
    """Equally sized cards, one per selected model, which share one threshold.

    The card of a model without an estimate collapses, so that the other cards get its space.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.cards: list[PredictionCard] = []
        self.threshold_spinbox = QSpinBox(minimum=1, maximum=99, value=50, suffix="%")
        self.threshold_spinbox.setAccessibleName("Threshold")
        self.threshold_spinbox.setToolTip("The dashed line on the density. It can also be dragged.")
        self.threshold_spinbox.valueChanged.connect(self._apply_threshold)
        self._card_layout = QHBoxLayout(self)
        self._card_layout.setContentsMargins(0, 0, 0, 0)
        self._card_layout.setSpacing(6)

    def rebuild_cards(self) -> None:
        for card in self.cards:
            card.hide()
            card.deleteLater()
        session = self._session
        titles = [patient.format_population(model.card) for model in session.models] or ["Survival"]
        self.cards = [
            PredictionCard(title, session.theme, session.get_model_color(i)) for i, title in enumerate(titles)
        ]
        for card in self.cards:
            card.density_chart.threshold_dragged.connect(self._on_threshold_dragged)
            card.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            self._card_layout.addWidget(card, 1)
        self._apply_threshold()

    def show_result(self, result: Result) -> None:
        """Show each answer of `result` on its model's card."""
        for card, answer in zip(self.cards, result.answers, strict=True):
            card.show_prediction(answer, result)
        self._arrange_cards([answer.estimate is not None for answer in result.answers])

    def show_placeholder(self, reason: str) -> None:
        """Show `reason` on every card instead of a prediction."""
        for card in self.cards:
            card.show_placeholder(reason)
        self._arrange_cards([True] * len(self.cards))

    def _arrange_cards(self, expanded: list[bool]) -> None:
        direction = QBoxLayout.Direction.LeftToRight if all(expanded) else QBoxLayout.Direction.TopToBottom
        self._card_layout.setDirection(direction)
        for index, is_expanded in enumerate(expanded):
            self._card_layout.setStretch(index, int(is_expanded))

    def _on_threshold_dragged(self, threshold: float) -> None:
        self.threshold_spinbox.setValue(round(100 * threshold))

    def _apply_threshold(self) -> None:
        for card in self.cards:
            card.set_threshold(self.threshold_spinbox.value() / 100)


class ScoresPanel(QFrame):
    """The forest plot, the published scores, and the notes that apply to every model."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setProperty("role", "card")
        self.scale_chart = ForestPlot(session.theme)
        self.scale_chart.setToolTip(
            "Each point is an estimate, and each bar its interval or the range of TRISS."
        )
        self.score_labels = {
            name: create_label(EMPTY_VALUE_TEXT, "heading") for name in patient.SCORE_DESCRIPTIONS
        }
        self.provisional_label = create_label(role="caution", wrap=True)
        self.notes_label = create_label(role="small", wrap=True)
        self.notes_label.setAccessibleName("Notes on this result")

        row = QHBoxLayout()
        row.setSpacing(5)
        for name, score_label in self.score_labels.items():
            if row.count():
                row.addStretch()
            for label in (create_label(name, "muted"), score_label):
                label.setToolTip(patient.SCORE_DESCRIPTIONS[name])
                row.addWidget(label)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 6, 10, 6)
        layout.setSpacing(3)
        layout.addWidget(self.scale_chart)
        layout.addLayout(row)
        layout.addWidget(self.provisional_label)
        layout.addWidget(self.notes_label)

    def show_result(self, result: Result, details: patient.PatientDetails) -> None:
        """Show the estimates and scores of `result`, and the notes on `result` and `details`."""
        theme = self._session.theme
        self._show_plot_rows(build_forest_plot_rows(result, theme.series, theme.triss))
        for name, text in patient.format_scores(result).items():
            self.score_labels[name].setText(text)
        set_label_text(self.provisional_label, patient.PROVISIONAL_NOTE if result.provisional else "")
        set_label_text(self.notes_label, " ".join(patient.collect_patient_notes(result, details)))

    def show_placeholder(self) -> None:
        session = self._session
        names = [patient.format_population(model.card) for model in session.models]
        names.append(f"TRISS ({session.triss_set})")
        self._show_plot_rows([ForestPlotRow(name, EMPTY_VALUE_TEXT, "") for name in names])
        for score_label in self.score_labels.values():
            score_label.setText(EMPTY_VALUE_TEXT)
        for label in (self.provisional_label, self.notes_label):
            set_label_text(label, "")

    def _show_plot_rows(self, rows: list[ForestPlotRow]) -> None:
        if self.scale_chart.theme is not self._session.theme:
            self.scale_chart.theme = self._session.theme
            self.scale_chart.invalidate_pixmap()
        self.scale_chart.setFixedHeight(compute_forest_plot_height(len(rows)))
        self.scale_chart.show_rows(rows)
