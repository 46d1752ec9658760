"""Bar chart of each input's contribution to one patient's survival probability."""

from collections.abc import Mapping

from PySide6.QtCore import QLineF, QRectF
from PySide6.QtGui import QColor, QPainter

from traumasurv.charts.base import Theme, apply_opacity
from traumasurv.charts.painted_chart import (
    ALIGN_RIGHT,
    PaintedChart,
    draw_text,
    measure_text_width,
    truncate_to_width,
)
from traumasurv.clinical.patients import Patient
from traumasurv.clinical.screening import GRADE_CDF_FIELDS, REGIONS, Field
from traumasurv.formatting import format_count
from traumasurv.model.explanation.local_effects import Contributions

CONTRIBUTION_VALUE_WIDTH, MIN_BAR_ROW_HEIGHT, MAX_BAR_ROW_HEIGHT = 40, 15, 24
MIN_RELATIVE_EFFECT = 0.05  # as a fraction of the largest effect


def format_percentage_points(change: float) -> str:
    """Format a `change` in probability as signed percentage points, such as '−3.2'."""
    return f"{100 * change:+.1f}".replace("-", "−") if round(100 * change, 1) else "0.0"


class ContributionsChart(PaintedChart):
    def __init__(self, theme: Theme, color: str) -> None:
        super().__init__(theme, color, "Contribution of each test")
        self._ranked_rows: list[tuple[str, float]] = []
        self._uninjured_effects: list[float] = []

    def show_contributions(
        self, contributions: Contributions, patient: Patient, fields: Mapping[str, Field]
    ) -> None:
        """Show `contributions`, labeled with the values of `patient` as formatted by `fields`."""
        self._ranked_rows, self._uninjured_effects = [], []
        for name, effect in sorted(contributions.by_input.items(), key=lambda item: -abs(item[1])):
            if name in REGIONS and patient[name] == 0:
                self._uninjured_effects.append(effect)
            else:
                value = fields[name].describe_value(patient[name])
                if name in GRADE_CDF_FIELDS and GRADE_CDF_FIELDS[name].name in patient:
                    value = f"{patient[name]:g}, estimated"
                self._ranked_rows.append((f"{fields[name].label}: {value}", effect))
        self.setAccessibleDescription(
            "; ".join(f"{label} {format_percentage_points(effect)}" for label, effect in self.get_rows())
        )
        self.invalidate_pixmap()

    def get_rows(self, max_rows: int = 100) -> list[tuple[str, float]]:
        """Return (label, effect) rows by decreasing absolute effect.

        Uninjured regions, negligible effects and rows beyond `max_rows` are summed into the last row.
        """
        ranked, uninjured = self._ranked_rows, self._uninjured_effects
        if not uninjured and len(ranked) <= min(max_rows, 2):
            return ranked
        min_effect = max(MIN_RELATIVE_EFFECT * abs(ranked[0][1]), 0.0005) if ranked else 0
        top_rows = [row for row in ranked if abs(row[1]) >= min_effect][: max_rows - 1]
        other_rows = ranked[len(top_rows) :]
        if not uninjured and len(other_rows) <= 1:
            return ranked
        counts = {"uninjured region": len(uninjured), "other" if uninjured else "other test": len(other_rows)}
        label = ", ".join(format_count(count, noun) for noun, count in counts.items() if count)
        return [*top_rows, (label, sum(uninjured) + sum(effect for _, effect in other_rows))]

    def draw_content(self, painter: QPainter, area: QRectF) -> None:
        if not (rows := self.get_rows(max(int(area.height() // MIN_BAR_ROW_HEIGHT), 1))):
            return
        height = min(MAX_BAR_ROW_HEIGHT, area.height() / len(rows))
        label_width = min(max(measure_text_width(label) for label, _ in rows), 0.66 * area.width())
        text_width = label_width + CONTRIBUTION_VALUE_WIDTH + 4
        effects = [0, *(effect for _, effect in rows)]
        scale = (area.width() - text_width - 12) / max(max(effects) - min(effects), 0.02)
        zero_x = area.left() + text_width + 8 - min(effects) * scale
        for index, (label, effect) in enumerate(rows):
            row = QRectF(area.left(), area.top() + index * height, area.width(), height)
            if index % 2 == 0:
                painter.fillRect(row, apply_opacity(self.theme.grid, 0.45))
            text_rect = QRectF(row.left() + 4, row.top(), text_width - 4, height)
            draw_text(painter, text_rect, truncate_to_width(label, label_width), self.theme.text)
            draw_text(painter, text_rect, format_percentage_points(effect), self.theme.text, ALIGN_RIGHT)
            bar = QRectF(zero_x, row.top() + 0.18 * height, effect * scale, 0.64 * height).normalized()
            painter.fillRect(bar, QColor(self.color if effect > 0 else self.theme.died))
        painter.setPen(QColor(self.theme.border))
        painter.drawLine(QLineF(zero_x, area.top(), zero_x, area.top() + height * len(rows)))
