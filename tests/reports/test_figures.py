import csv
import html
import io
import math
import re
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from PySide6.QtGui import QImage

from traumasurv.charts.base import PRINT_THEME, Chart
from traumasurv.charts.calibration import merge_sparse_bins, to_smoothed_logit
from traumasurv.charts.export import JOURNAL_COLUMN_SIZE, encode_png, encode_svg
from traumasurv.errors import InputError
from traumasurv.evaluation.statistics.calibration import compute_calibration_curve
from traumasurv.reports.rendering.document import (
    COUNT_FORMAT,
    FOUR_DIGIT_FORMAT,
    P_VALUE_FORMAT,
    PROBABILITY_FORMAT,
    Heading,
    NumberCell,
    Paragraph,
    ReportDocument,
    ReportTable,
)
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.reports.rendering.spreadsheet import format_tsv, write_report_workbook

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def chart(qapp):
    figure = Chart(PRINT_THEME, title="Level")
    figure.add_line([-5000, 5000], [0.5, 0.5], "#ff0000", width=2)
    figure.add_text("A&E \x1b<b>", 500, 0.8)
    figure.plotItem.setRange(xRange=(0, 1000), yRange=(0, 1), padding=0)
    return figure


def test_png_has_300_dpi_and_scaled_line_widths(chart):
    for _ in range(2):  # the first export must leave the pens as they were
        image = QImage.fromData(encode_png(chart, JOURNAL_COLUMN_SIZE))
        column = [image.pixelColor(600, y) for y in range(image.height())]
        assert sum(color.red() - color.green() for color in column) / 255 == pytest.approx(6.25, rel=0.1)
    assert (image.width(), round(image.dotsPerMeterX() * 0.0254)) == (1125, 300)


def test_svg_has_text_elements_and_clipped_lines_in_page_coordinates(chart):
    content = encode_svg(chart, JOURNAL_COLUMN_SIZE)
    root = ElementTree.fromstring(content)
    assert "A&E <b>" in [text.text for text in root.iter(f"{SVG}text")]
    assert b"vector-effect" not in content
    assert b"<image" not in content
    (line,) = [group for group in root.iter(f"{SVG}g") if group.get("stroke") == "#ff0000"]
    frame = chart.plotItem.vb.sceneBoundingRect()
    heights = [float(y) for y in re.findall(r",([-\d.]+)", line[0].get("d"))]
    assert heights == pytest.approx([frame.center().y()] * 2, abs=1)
    assert (line.get("clip-path"), line.get("stroke-width")) == ("url(#frame)", "2")


def test_labels_that_would_overlap_are_thinned(chart):
    chart.plotItem.getAxis("bottom").setTicks([[(50 * step, f"2023-{step:02}") for step in range(1, 20)]])
    texts = ElementTree.fromstring(encode_svg(chart, JOURNAL_COLUMN_SIZE)).iter(f"{SVG}text")
    x_positions = [float(text.get("x")) for text in texts if text.text.startswith("2023")]
    assert len(x_positions) >= 4
    assert np.diff(x_positions).min() > 40


def write_and_load_sheet(directory, header, rows):
    write_report_workbook(ReportDocument("Title", [ReportTable(header, rows)]), directory / "t.xlsx")
    return openpyxl.load_workbook(directory / "t.xlsx").worksheets[0]


@pytest.mark.parametrize(
    ("cell", "text", "excel_format"),
    [
        (NumberCell(0.860412345), "0.860", "0.000"),
        (NumberCell(1186, COUNT_FORMAT), "1,186", "#,##0"),
        (NumberCell(-0.01549, "+z.3f"), "-0.015", "+0.000;-0.000"),
        (NumberCell(0.23456, ".1%"), "23.5%", "0.0%"),
        (NumberCell(12346.0, FOUR_DIGIT_FORMAT), "12350", "General"),
        (NumberCell(2e-7, P_VALUE_FORMAT), "<0.001", '[<0.001]"<0.001";0.000'),
        (NumberCell(0.99996, PROBABILITY_FORMAT), ">99.9%", '[>0.999]">99.9%";[<0.001]"<0.1%";0.0%'),
    ],
)
def test_number_is_rounded_in_text_and_unrounded_in_a_workbook(tmp_path, cell, text, excel_format):
    document = ReportDocument("Title", [ReportTable(["Value"], [[cell]])])
    assert document.text().splitlines()[-1] == text
    assert document.to_markdown().splitlines()[-1] == f"| {text} |"
    assert f">{html.escape(text)}</td>" in build_printable_report(document, {}).render_html()
    written = write_and_load_sheet(tmp_path, ["Value"], [[cell]])["A2"]
    assert (written.value, written.number_format) == (cell.value, excel_format)


def test_interval_bounds_have_their_own_worksheet_columns(tmp_path):
    estimates = [
        NumberCell(0.86041, low=0.85072, high=0.87349),
        NumberCell(0.771, PROBABILITY_FORMAT, 0.702, 0.834),
        NumberCell(2.0, ".1f", 0.5, math.inf),
        NumberCell(math.nan),
    ]
    assert list(map(str, estimates)) == ["0.860 (0.851 to 0.873)", "77% (70–83%)", "2.0", "–"]
    sheet = write_and_load_sheet(tmp_path, ["AUC", "Note"], [[cell, "x"] for cell in estimates])
    assert list(sheet.values) == [
        ("AUC", "AUC: from", "AUC: to", "Note"),
        (0.86041, 0.85072, 0.87349, "x"),
        (0.771, 0.702, 0.834, "x"),
        (2, None, None, "x"),
        ("–", None, None, "x"),
    ]


def test_text_that_looks_like_a_number_or_formula_stays_text_in_a_workbook(tmp_path):
    texts = ["0.860", "1,186", "23.5%", "42", "007", "=1+1", "1234567890123456"]
    row = write_and_load_sheet(tmp_path, texts, [texts])[2]
    assert [(cell.value, cell.data_type) for cell in row] == [(text, "s") for text in texts]
    assert all(cell.alignment.wrap_text for cell in row)


def test_text_above_the_cell_limit_is_rejected_and_leaves_no_files(tmp_path, has_code):
    with pytest.raises(InputError, check=has_code("worksheet_row_too_large")):
        write_and_load_sheet(tmp_path, ["Action"], [["a" * 40_000]])
    assert not list(tmp_path.iterdir())


def test_workbook_has_a_sheet_for_each_table_and_one_for_the_notes(tmp_path):
    blocks = [Heading("Results: a/b [c]"), Paragraph("Synthetic.", "caution"), ReportTable(["a"], [["b"]])]
    appendix = [ReportTable(["id"], [], sheet_name="Deaths")]
    write_report_workbook(ReportDocument("Title", blocks, appendix), tmp_path / "t.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert workbook.sheetnames == ["1 Results a b c", "2 Deaths", "3 Notes"]
    assert workbook["3 Notes"]["B2"].value == "Synthetic."


def test_tsv_keeps_cell_boundaries_and_escapes_formulas():
    row = ["=HYPERLINK(1)", "-1+cmd|x", "a\tb", "-0.015 (-0.021 to -0.010)", "+3"]
    (parsed,) = csv.reader(io.StringIO(format_tsv([row])), "excel-tab")
    assert parsed == ["'=HYPERLINK(1)", "'-1+cmd|x", *row[2:]]


@pytest.mark.parametrize("patient_count", [20, 600, 50_000])
def test_calibration_points_are_separated_when_most_survival_exceeds_95_percent(patient_count):
    rng = np.random.default_rng(0)
    survival = 1 / (1 + np.exp(-rng.normal(4, 1.8, patient_count)))
    survived = (rng.random(patient_count) < survival).astype(float)
    curve = merge_sparse_bins(compute_calibration_curve(survival, survived))
    assert curve.patients.sum() == patient_count
    assert curve.patients @ curve.observed == pytest.approx(survived.sum())
    assert curve.patients @ curve.predicted == pytest.approx(survival.sum())
    if patient_count > 20:
        assert 4 <= len(curve.patients) <= 12
        assert (curve.patients * (1 - curve.predicted)).min() >= 2.5
        assert np.diff(to_smoothed_logit(curve.predicted)).min() > 0.3
