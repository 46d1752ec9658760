"""No text is clipped and no prediction is hidden, at any allowed window size."""

import pytest
from PySide6.QtCore import QPoint, QPointF, QRect
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QLabel, QPushButton, QScrollArea

from traumasurv.clinical.screening import NOT_TESTABLE, REGIONS, SCREENING_NAMES
from traumasurv.formatting import format_percent
from traumasurv.reports.patient import PatientDetails


def make_patient(*arrival_values, **grades):
    uninjured = dict.fromkeys(REGIONS, 0) if grades else {}
    return dict(zip(SCREENING_NAMES, arrival_values, strict=False)) | uninjured | grades


PATIENTS = {
    "faller": make_patient(85, 0, 0, 150, 18, 4, 4, 6, head=2, lower_extremity=3),
    "gunshot": make_patient(24, 1, 1, 70, 32, 3, 4, 6, thorax=3, abdomen=4),
    "arrest": make_patient(30, 1, 0, 0, 0, 1, 1, 1, head=6, thorax=5),
    "intubated rider": make_patient(22, 1, 0, 110, 16, 1, NOT_TESTABLE, 4),
    "burned child": make_patient(4, 0, 2, 90, 34, 4, 5, 6, external=4),
    "ranges": make_patient(22, 1, 0, 110, 16, *[NOT_TESTABLE] * 3, head=4, thorax=2, spine=3),
}


def show_patient(window, name):
    window.patient_view.form_state.replace_patient(PATIENTS[name], PatientDetails())
    for _ in range(6):  # each pass propagates the layout request to one more ancestor
        QApplication.processEvents()
    return window.patient_view


def is_fully_visible(widget):
    return widget.visibleRegion().boundingRect() == widget.rect()


def iter_clipped_texts(view):
    """Yield the texts in `view` that are clipped or overlap a sibling widget."""
    for widget in (*view.findChildren(QLabel), *view.findChildren(QPushButton)):
        if widget.isVisible() and widget.text():
            wraps = widget.hasHeightForWidth()
            too_short = wraps and widget.height() < widget.heightForWidth(widget.width())
            too_narrow = not wraps and widget.width() < widget.sizeHint().width()
            siblings = [
                w
                for w in widget.parent().children()
                if w.isWidgetType() and w.isVisible() and w is not widget
            ]
            overlaps = any(sibling.geometry().intersects(widget.geometry()) for sibling in siblings)
            if too_short or too_narrow or overlaps or not widget.parent().rect().contains(widget.geometry()):
                yield widget.text()
    for box in filter(QComboBox.isVisible, view.form.findChildren(QComboBox)):
        items = map(box.itemText, range(box.count()))
        yield from (item for item in items if box.fontMetrics().horizontalAdvance(item) > box.width() - 30)


@pytest.mark.parametrize("size", [(1, 1), (1008, 652), (1350, 720), (1, 1000), (1900, 1)])
def test_predictions_are_visible_and_no_text_is_clipped(window, size):
    window.resize(*size)
    for name in PATIENTS:
        view = show_patient(window, name)
        assert list(iter_clipped_texts(view)) == [], name
        assert not any(area.horizontalScrollBar().isVisible() for area in view.findChildren(QScrollArea))
        for card, answer in zip(view.predictions_panel.cards, view.result.answers, strict=True):
            if answer.estimate:
                assert card.survival_label.text() == format_percent(answer.estimate.survival)
                assert all(
                    map(is_fully_visible, (card.survival_label, card.interval_label, card.density_chart))
                ), name
                assert card.density_chart.height() >= 100
        if window.height() >= 652:
            assert is_fully_visible(view.scores_panel), name
            assert all(is_fully_visible(view.form.editors[input_name]) for input_name in SCREENING_NAMES)


def test_every_tab_fits_the_minimum_window_size(window, qtbot):
    window.resize(1, 1)
    view = show_patient(window, "faller")
    tabs, bar = view.explanation_tabs, view.explanation_tabs.tabBar()
    for index in range(tabs.count()):
        tabs.setCurrentIndex(index)
        qtbot.waitUntil(lambda: not tabs.is_busy, timeout=120_000)
        qtbot.wait(20)
        assert list(iter_clipped_texts(view)) == []
        assert bar.width() >= bar.sizeHint().width()
        assert all(pane.chart.height() >= pane.min_chart_height for pane in tabs.current_panes)


def test_minimum_window_fits_full_hd_at_200_percent_and_scrolls_to_the_focus(window, type_keys):
    window.resize(1, 1)
    view = show_patient(window, "faller")
    assert QRect(0, 0, 960, 500).contains(window.rect())
    assert not is_fully_visible(view.form.editors["external"])
    type_keys("\n" * 16)
    assert is_fully_visible(view.form.editors["external"])


def test_card_without_a_prediction_collapses(window):
    view = show_patient(window, "gunshot")
    india, us = view.predictions_panel.cards
    assert india.width() == view.predictions_panel.width()
    assert us.height() < india.height() / 2
    assert "blunt" in us.sentence_label.text()
    show_patient(window, "faller")
    assert (india.height(), india.y()) == (us.height(), us.y())


def test_the_populations_and_triss_share_one_scale(window):
    view = show_patient(window, "faller")
    scale, result = view.scores_panel.scale_chart, view.result
    values = [*(answer.estimate.survival for answer in result.answers), result.triss.low]
    assert [mark.point for mark in scale.rows] == values
    image = scale.grab().toImage()
    marker_pixels = [
        [x for x in range(image.width()) if image.pixelColor(x, 8 + 17 * row).name() == mark.color]
        for row, mark in enumerate(scale.rows)
    ]
    india, us, triss = (sum(pixels) / len(pixels) for pixels in marker_pixels)
    width = (us - india) / (values[1] - values[0])
    assert width > 300
    assert triss == pytest.approx(india + width * (values[2] - values[0]), abs=2)


def test_each_warning_is_shown_once_on_the_card_of_its_model(window):
    view = show_patient(window, "intubated rider")
    visible_text = " ".join(text.text() for text in view.findChildren(QLabel) if text.isVisible())
    notes = [note for answer in view.result.answers for note in answer.notes]
    assert notes
    assert all(visible_text.count(note) == notes.count(note) for note in notes)
    for card, answer in zip(view.predictions_panel.cards, view.result.answers, strict=True):
        assert all(note in card.warnings_label.text() for note in answer.notes)
    assert "draw" not in visible_text.replace("withdrawal", "")
    assert "choices" not in visible_text


def test_wheel_event_over_a_chart_scrolls_the_results(window):
    window.resize(1, 1)
    view = show_patient(window, "faller")
    density = view.predictions_panel.cards[0].density_chart
    position = QPointF(density.mapTo(window, density.rect().center()))
    assert not is_fully_visible(view.explanation_tabs.tabBar())
    for _ in range(3):
        QTest.wheelEvent(window.windowHandle(), position, QPoint(0, -120))
    assert is_fully_visible(view.explanation_tabs.tabBar())
