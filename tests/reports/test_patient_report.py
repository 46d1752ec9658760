import re
from dataclasses import replace

import pytest
from pypdf import PdfReader
from PySide6.QtCore import QLocale

from traumasurv import INTENDED_USE
from traumasurv.clinical.screening import NOT_TESTABLE, REGIONS, SCREENING_FIELDS
from traumasurv.model.assessment import assess
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.store import load_model
from traumasurv.reports.patient import PatientDetails, format_patient_report
from traumasurv.reports.patient_pdf import build_patient_report, compute_report_contributions
from traumasurv.reports.rendering.pdf import write_pdf

HEALTHY = dict.fromkeys(REGIONS, 0) | {"age": 25, "injury_type": 0, "sbp": 130, "rr": 16, "gcs_total": 15}
CRITICAL = HEALTHY | {"age": 90, "sbp": 0, "rr": 0, "gcs_total": 3, "head": 6, "thorax": 5, "abdomen": 5}
UNSCANNED_CHILD = {"age": 3, "gcs_verbal": NOT_TESTABLE, "sbp": 60, "head": 6, "spine": 2, "spine_level": 0}


@pytest.fixture(scope="module")
def models():
    return [load_model(name) for name in POPULATIONS]


@pytest.fixture
def render_page(models, tmp_path):
    def render(patient, details=None):
        result = assess(models, patient)
        write_pdf(
            build_patient_report(
                compute_report_contributions(models, result), result, details or PatientDetails()
            ),
            tmp_path / "report.pdf",
        )
        (pdf_page,) = PdfReader(tmp_path / "report.pdf").pages
        return pdf_page

    return render


def extract_text(pdf_page):
    return " ".join(pdf_page.extract_text().split())


def test_one_page_of_text_and_vectors_holds_the_values_and_the_models(render_page, models):
    pdf_page = render_page(UNSCANNED_CHILD)
    text = extract_text(pdf_page)
    expected = [field.label for field in SCREENING_FIELDS]
    expected += ["Provisional", "not testable", "2 - moderate, cervical"]
    expected += [
        "Probability of survival",
        "Main contributions",
        "Worst AIS",
        "outside this model's experience",
    ]
    for model in models:
        expected += [model.card.population, model.checksum[:12], model.card.credit[:20]]
    assert [phrase for phrase in expected if phrase.lower() not in text.lower()] == []
    assert text.count(INTENDED_USE) == 1
    assert not pdf_page.images


def test_page_uses_the_bundled_font(render_page):
    fonts = render_page(UNSCANNED_CHILD)["/Resources"]["/Font"].values()
    assert {font["/BaseFont"].split("+")[-1].strip("/") for font in fonts} == {
        "LiberationSans",
        "LiberationSans-Bold",
    }


def test_user_text_is_escaped_and_a_long_note_is_truncated_with_a_notice(render_page):
    details = PatientDetails("<b>Zoë</b> & co", "{{ 7*7 }}", '<img src="why0"> ' + "word " * 4000)
    text = extract_text(render_page(UNSCANNED_CHILD, details))
    assert all(value in text for value in (details.reference, details.author, '<img src="why0"> word'))
    assert re.search(r"cut to fit the page: \d+ more characters", text)


@pytest.mark.parametrize("patient", [HEALTHY, CRITICAL])
def test_no_probability_reads_0_or_100_percent(render_page, models, patient):
    text = extract_text(render_page(patient)) + format_patient_report(
        assess(models, patient), PatientDetails()
    )
    assert not re.search(r"(?<![\d.])(0|100)(\.0)?%", text)


@pytest.mark.parametrize(("locale", "width"), [("en_US", 612), ("en_GB", 595)])
def test_page_size_follows_the_locale(render_page, locale, width):
    QLocale.setDefault(QLocale(locale))
    try:
        assert render_page({"injury_type": 2}).mediabox.width == width
    finally:
        QLocale.setDefault(QLocale.system())


def test_bimodal_estimate_is_reported(models):
    result = assess(models[:1], HEALTHY)
    (answer,) = result.answers
    bimodal = replace(result, answers=(replace(answer, estimate=replace(answer.estimate, is_bimodal=True)),))
    assert "two peaks" in format_patient_report(bimodal, PatientDetails())
    assert "two peaks" not in format_patient_report(result, PatientDetails())
