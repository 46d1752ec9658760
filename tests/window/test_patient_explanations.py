import numpy as np
import pytest
from PySide6.QtCore import QPoint, QRectF, Qt
from PySide6.QtWidgets import QLabel

from traumasurv.charts.density import compute_visible_range, describe_threshold_probability
from traumasurv.model.explanation.local_effects import compute_contributions


@pytest.fixture
def open_panes(filled_window, click_by_text, qtbot):
    def show_tab(tab):
        tabs = filled_window.patient_view.explanation_tabs
        click_by_text(tabs, tab)
        qtbot.waitUntil(lambda: not tabs.is_busy, timeout=120_000)
        assert not tabs.grab().isNull()
        return tabs.current_panes

    return show_tab


def test_contributions_sum_to_the_latest_prediction(filled_window, open_panes, type_keys):
    open_panes("Why")
    filled_window.patient_view.form.editors["head"].setFocus()
    type_keys("125")
    model, result = filled_window.session.models[0], filled_window.patient_view.result
    rows = dict(open_panes("Why")[0].chart.get_rows())
    baseline = compute_contributions(model, {}).baseline
    assert list(rows)[-1].startswith("6 uninjured regions")
    assert not [label for label in rows if "0 - none" in label]
    assert "average patient" in open_panes("Why")[0].caption_label.text()
    assert rows["Head: 5 - critical"] < 0
    assert baseline + sum(rows.values()) == pytest.approx(result.answers[0].estimate.survival, abs=1e-6)


def test_what_if_varies_the_selected_input_and_disclaims_causation(filled_window, open_panes, qtbot):
    open_panes("What if")
    qtbot.keyClicks(filled_window.patient_view.explanation_tabs.input_combo, "Head")
    pane = open_panes("What if")[0]
    grades, survival = pane.chart.plotItem.listDataItems()[0].getData()
    assert grades.tolist() == list(range(7))
    assert survival[4] == pytest.approx(filled_window.patient_view.result.answers[0].estimate.survival)
    assert any("not the effect of treatment" in text.text() for text in pane.parent().findChildren(QLabel))


def test_icon_array_and_tree_show_the_current_patient(filled_window, open_panes, press_shortcut):
    for pane, answer in zip(
        open_panes("100 patients"), filled_window.patient_view.result.answers, strict=True
    ):
        assert abs(pane.chart.survivor_count - 100 * answer.estimate.survival) <= 0.5
    tree = open_panes("Tree")[0]
    assert tree.chart.tree.nodes[tree.chart.decision_path[-1]].question is None
    assert tree.chart.tree.fidelity_text in tree.caption_label.text()
    press_shortcut("Ctrl+N")
    assert not tree.chart.isVisible()


def test_threshold_is_set_by_dragging_or_typing(filled_window, qtbot):
    panel = filled_window.patient_view.predictions_panel
    draws = filled_window.patient_view.result.answers[0].estimate.draws
    card, start = panel.cards[0], round(100 * float(np.median(draws)))
    panel.threshold_spinbox.selectAll()
    qtbot.keyClicks(panel.threshold_spinbox, str(start))
    assert card.fractions_label.text() == describe_threshold_probability(draws, start / 100)

    def map_to_point(percent):
        return QPoint(round(canvas.map_to_x(percent / 100, QRectF(canvas.rect()))), 50)

    canvas = card.density_chart
    qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=map_to_point(start))
    qtbot.mouseMove(canvas, map_to_point(start - 10))
    qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=map_to_point(start - 10))
    qtbot.mouseMove(canvas, map_to_point(start))
    assert panel.threshold_spinbox.value() == pytest.approx(start - 10, abs=1)
    assert panel.cards[1].density_chart.threshold == panel.threshold_spinbox.value() / 100


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(0.992, 0.999, (0.99, 1)), (0.001, 0.04, (0, 0.05)), (0.3, 0.9, (0, 1))]
)
def test_density_range_zooms_near_zero_and_one(low, high, expected):
    assert compute_visible_range(np.linspace(low, high, 1000)) == expected


def test_threshold_probability_is_never_reported_as_certain():
    draws = np.array([0.2, 0.6, 0.7, 0.8])
    assert describe_threshold_probability(draws, 0.5) == "75% sure that survival is above 50%."
    assert describe_threshold_probability(draws, 0.1) == "Over 99% sure that survival is above 10%."
    assert describe_threshold_probability(draws, 0.75) == "75% sure that survival is below 75%."
