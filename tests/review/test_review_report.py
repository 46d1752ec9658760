import json
import re
from dataclasses import replace

import openpyxl
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.cohorts.mapping import ColumnMapping
from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.audit.funnel import list_funnel_columns
from traumasurv.evaluation.audit.scope import AuditOptions, RowSelection
from traumasurv.evaluation.validation.analysis import validate
from traumasurv.model.store import load_model
from traumasurv.reports.review import ReviewReport, write_verdicts
from traumasurv.reports.review_pdf import write_review_pdf
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.database import CUSTOM_BENCHMARK, AuditDefaults
from traumasurv.review.deidentification import WITHHELD, Deidentifier, NullDeidentifier, withhold_quoted_cells

IDENTIFIER_PATTERN = (
    r"73\d\d|5550\d{4}|Quill|Okonkwo|Halloran|Szabo|19\d\d-03-14|14/03/19|Zebedee|\b8\d\.\d+ years"
    r"|Team A\b|Kestrel|Merlin|Osprey|Dubois|Lefevre|Garnier|Hakimi"
)


def render_page_texts(report, path):
    write_review_pdf(report, path)
    return [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]


def load_cells(path):
    return [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row if cell.value]


def test_report_is_deidentified_by_default(qapp, export_frame, read_export, review, tmp_path):
    export_frame.loc[12, "SBP"] = "O'Halloran 55501084"  # identifiers in the wrong column
    export_frame.loc[18, "Arrival date"] = "Szabo"
    cohort = read_export(export_frame)
    case_index = CaseIndex(review, cohort)
    for row in (6, 12):
        case_index.update_entry(case_index.get_by_row(row), is_selected=True)
    case_index.update_entry(
        case_index.get_by_row(6),
        opportunities="Mrs OKONKWO (7316, MRN 55501042, born 14/03/1937) awaited Kestrel, like 55501007.",
        action="Merlin to drill the call-out for 007316",
        owner="Dr Abara",
    )
    export_frame.loc[6, ["Team", "Operateur", "RR"]] = ["Osprey", "Garnier", "20"]
    cohort = read_export(export_frame)
    options = AuditOptions(
        funnel="Team", selection=RowSelection.from_conditions(cohort, "Team!=Kestrel", "age>=18")
    )
    result = audit_cohort(load_model("india"), cohort, options, populations=[])
    case_index = CaseIndex(review, cohort)

    review.update_settings(safe_columns=("Mechanism",))
    report = ReviewReport.from_audit(result, case_index, safe_columns=["Lactate"])
    pages = render_page_texts(report, tmp_path / "papers.pdf")
    write_verdicts(case_index, report.deidentifier, tmp_path / "verdicts.xlsx")
    all_text = " ".join([*pages, *(str(cell.value) for cell in load_cells(tmp_path / "verdicts.xlsx"))])
    assert not re.findall(IDENTIFIER_PATTERN, all_text, re.IGNORECASE)
    assert pages[0].startswith("St Elsewhere") and "Confidential" in pages[0] and "age>=18" in pages[0]
    first, second = (page for page in pages if re.match(r"Case \d", page))
    for phrase in ("Fall", "450203.2", "Lactate: 7.5", "Why", "Dr Abara", "changed"):
        assert phrase in first
    assert f"{WITHHELD}." in second and "'SBP'" in second and "%" not in second

    identified_text = " ".join(
        render_page_texts(
            ReviewReport.from_audit(result, case_index, identified=True), tmp_path / "named.pdf"
        )
    )
    assert all(
        phrase in identified_text
        for phrase in ("007316", "Quillg Okonkwo", "Osprey", "It identifies patients")
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Any column: okonk", "Any column: [withheld]"),
        ("Deaths, Id: 007316", "Deaths, Id: [withheld]"),
        ("operateur=dubois and Lactate>2", "operateur=[withheld] and Lactate>2"),
        ("Any column: fall", "Any column: [withheld]"),
        ("Mechanism=fall", "Mechanism=fall"),
        ("Age: 16-24", "Age: 16-24"),
    ],
)
def test_selection_name_is_redacted_only_where_identifying(export_frame, read_export, name, expected):
    cohort = read_export(export_frame)
    result = audit_cohort(
        "triss", cohort, AuditOptions(selection=RowSelection(name, cohort.usable)), populations=[]
    )
    deidentifier = Deidentifier(result, ["Lactate", "Mechanism"])
    assert deidentifier.redact_audit(result).options.selection.name == expected


@pytest.mark.parametrize("cell", ["Szabo", "Team", "a' Szabo \"b"])  # the second is also a header
def test_invalid_cells_are_withheld_from_audit_and_validation(export_frame, read_export, cell):
    export_frame.loc[12, "SBP"] = cell
    export_frame.loc[6, "Mechanism"] = "Burn"
    cohort, model = read_export(export_frame), load_model("us")
    result = audit_cohort(model, cohort, populations=[])
    redacted = Deidentifier(result).redact_audit(result)
    assert redacted.deaths["note"].tolist() == [
        x.replace(repr(cell), WITHHELD) for x in result.deaths["note"]
    ]
    validation = validate(model, cohort)
    for identified, withheld in ((result, redacted), (validation, withhold_quoted_cells(validation))):
        assert repr(cell) in identified.doubts[0]
        assert withheld.doubts == tuple(text.replace(repr(cell), WITHHELD) for text in identified.doubts)
        assert not any(cell in record.cells for record in withheld.diagnostics)


def test_row_numbers_are_omitted_when_equal_to_ids(export_frame, read_export):
    def get_headers(frame):
        result = audit_cohort("triss", read_export(frame), populations=[])
        return ReviewReport.from_audit(result).build_document().appendix[-1].header

    assert "No." in get_headers(export_frame)
    assert not {"No.", "Id"} & set(get_headers(export_frame.assign(**{"Patient ID": range(1, 61)})))
    assert "No." not in get_headers(export_frame.assign(**{"Patient ID": range(20250001, 20250061)}))


def test_pseudonyms_map_to_their_units_and_avoid_letters_in_unit_names(export_frame, read_export):
    result = audit_cohort("triss", read_export(export_frame), AuditOptions(funnel="Team"), populations=[])
    deidentifier = Deidentifier(result)
    units = deidentifier.redact_audit(result).funnel.units
    assert list(units) == ["B", "C", "D", "E"]
    legend = dict(re.findall(r"(\w) is ([\w ]+)", deidentifier.describe_pseudonyms()[0]))
    assert {legend[pseudonym]: unit for pseudonym, unit in units.items()} == result.funnel.units


def test_names_and_birth_dates_are_not_funnel_columns(export_frame, read_export):
    columns = list_funnel_columns(
        read_export(export_frame.assign(**{"Next of kin": "Ann", "Year of birth": "1950"}))
    )
    assert {"Team", "Operateur", "Mechanism", "quarter"} <= set(columns)
    assert not {"MRN", "Patient name", "DOB", "Comment", "Next of kin", "Year of birth"} & set(columns)


def test_free_text_is_escaped_in_pdf_and_xlsx(qapp, export_frame, read_export, review, tmp_path):
    texts = ['=HYPERLINK("x")', "<b>late</b> &amp; {{ 7*7 }}\n<img src=a>", "<r><t>&</r>", "50%", "+1", "@x"]
    cohort = read_export(export_frame)
    case_index = CaseIndex(review, cohort)
    for row, (first, second, third) in {0: texts[:3], 6: texts[3:]}.items():
        case_index.update_entry(
            case_index.get_by_row(row), is_selected=True, opportunities=first, action=second, owner=third
        )
    report = ReviewReport.from_audit(audit_cohort("triss", cohort, populations=[]), case_index)
    pages = " ".join(render_page_texts(report, tmp_path / "papers.pdf"))
    assert all(" ".join(text.split()) in pages for text in texts)
    write_verdicts(case_index, NullDeidentifier(), tmp_path / "verdicts.xlsx")
    assert set(texts) <= {
        cell.value.strip() for cell in load_cells(tmp_path / "verdicts.xlsx") if cell.data_type == "s"
    }


def test_audit_command_uses_the_mapping_model_and_defaults_of_the_review(
    insert_case, export_frame, review, tmp_path
):
    export_frame.assign(Sex=["2", "1"] * 30).to_csv(tmp_path / "coded.csv", index=False)
    india = load_model("india")
    review.update_settings(
        mapping=ColumnMapping(codes={"Sex": {"1": "male", "2": "female"}}),
        model=replace(india, card=replace(india.card, population="Ours")),
        audit_defaults=AuditDefaults(
            CUSTOM_BENCHMARK, "quarter", funnel="Team", threshold=0.75, triss_set="1987"
        ),
    )
    insert_case("404", action="Buy a warmer")
    before = review.path.read_bytes()
    command = ["audit", str(tmp_path / "coded.csv"), "--review", str(review.path), "--json"]
    result = CliRunner().invoke(app, [*command, "--verdicts", str(tmp_path / "verdicts.xlsx")])
    output = json.loads(result.stdout)
    assert output["card"]["population"] == "Ours"
    expected_options = {"first_day": "2025-04-01", "funnel": "Team", "threshold": 0.75, "triss_set": "1987"}
    assert expected_options.items() <= output["options"].items()
    assert all(
        phrase in result.stderr for phrase in ("Buy a warmer", "gone from this export: case 1", "is Kestrel")
    )
    assert WITHHELD in [cell.value for cell in load_cells(tmp_path / "verdicts.xlsx")]  # never checked
    CliRunner().invoke(app, [*command, "--verdicts", str(tmp_path / "verdicts.xlsx"), "--identify"])
    assert "Buy a warmer" in [cell.value for cell in load_cells(tmp_path / "verdicts.xlsx")]
    assert json.loads(CliRunner().invoke(app, [*command, "--model", "triss"]).stdout)["card"] is None
    assert review.path.read_bytes() == before
