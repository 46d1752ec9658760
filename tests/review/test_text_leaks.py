from dataclasses import replace

import pytest

from traumasurv.cohorts.messages import WITHHELD
from traumasurv.cohorts.predictors import add_custom_predictors
from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.audit.scope import AuditOptions, RowSelection
from traumasurv.review.cases import CaseEntry, ReviewCase, get_storable_columns
from traumasurv.review.deidentification import Deidentifier, list_optional_columns
from traumasurv.review.text_check import TextChecker, get_text_checker


@pytest.fixture
def cohort(export_frame, read_export):
    export_frame.loc[0, ["Patient name", "Comment"]] = ["José Blood", "the bleed was missed; wife May told"]
    export_frame.loc[1, ["Patient name", "Comment"]] = ["王小明", "friend marthaxx rang"]
    export_frame.loc[2, ["Patient ID", "SBP"]] = ["24-017", "Misplacedname"]
    return read_export(export_frame)


def create_audit(cohort, **options):
    return audit_cohort("triss", cohort, AuditOptions(**options), populations=[])


def test_identifiers_in_typed_text_are_withheld(cohort):
    checker = TextChecker(cohort)
    identifiers = [
        *("OKONKWO", "szabo's", "O’Halloran", "jose", "JOSE\u0301", "Blood", "May", "Marthaxx", "dubois"),
        *("告知王小明家属", "Misplacedname", "7316", "24-017", "8765432", "a.b@example.org", "TEAM a"),
        *("+44 (20) 7946-0958", "14/3/21", "2021-03-14", "3rd of June 2021", "June 3, 2021", "03JUN21"),
    ]
    assert {text: checker.check_text(f"Ask {text}.") for text in identifiers} == dict.fromkeys(
        identifiers, f"Ask {WITHHELD}."
    )


def test_checker_is_reused_until_the_safe_columns_change(cohort):
    checker = get_text_checker(cohort, ("Team",))
    assert get_text_checker(cohort, {"Team"}) is checker
    assert checker.check_text("Kestrel") == "Kestrel"
    assert get_text_checker(cohort, ()).check_text("Kestrel") == WITHHELD


def test_clinical_sentences_are_unchanged(cohort):
    text = "The bleed was missed: GCS 3/15, BP 80/40 at 14:30, lactate 7.5.\nRotem  unused; the wife rang."
    assert TextChecker(cohort).check_text(text) == text


def test_only_safe_columns_are_shown_and_stored(cohort):
    assert not {"Patient ID", "DOB", "SBP", "AIS codes"} & set(list_optional_columns(cohort))
    safe_columns = ["Team", "Patient ID"]
    assert TextChecker(cohort, safe_columns).check_text("Kestrel, 7316") == f"Kestrel, {WITHHELD}"
    assert list(get_storable_columns(cohort, safe_columns)) == ["Team"]
    redact_cell = Deidentifier(create_audit(cohort), safe_columns).redact_cell
    assert redact_cell("Team", "Kestrel") == "Kestrel"
    assert {redact_cell(header, "7") for header in ("Patient ID", "Lactate", "Mechanism")} == {WITHHELD}
    assert redact_cell("AIS codes", "450203.2 Szabo 55501007; 854251.2") == "450203.2; 854251.2"
    assert Deidentifier(create_audit(cohort, funnel="Team"), ["Team"]).redact_cell("Team", "Merlin") in "BCDE"


def test_unchecked_text_is_printed_only_if_its_patient_is_in_the_export(cohort):
    redact_entry = Deidentifier(create_audit(cohort)).redact_entry
    case = ReviewCase(1, "007316", {}, CaseEntry(action="Ask Szabo about Formerpatient"), "2025-01-01")
    assert redact_entry(case, 6) == CaseEntry(action=f"Ask {WITHHELD} about Formerpatient")
    assert redact_entry(case, None) == CaseEntry(action=WITHHELD)
    checked = replace(case, checked_texts={"action": f"Ask Szabo about {WITHHELD}"})
    assert {redact_entry(checked, row).action for row in (6, None)} == {f"Ask {WITHHELD} about {WITHHELD}"}


def test_filter_values_are_shown_only_for_inputs_and_safe_columns(cohort):
    name = "age>=65 and lactate>2 and Team=Red and Mechanism=Fall and SBP=Misplacedname"
    audit = create_audit(cohort, selection=RowSelection(name, cohort.usable))
    assert Deidentifier(audit, ["Lactate"]).redact_audit(audit).options.selection.name == (
        f"age>=65 and lactate>2 and Team={WITHHELD} and Mechanism={WITHHELD} and SBP={WITHHELD}"
    )


def test_predictor_values_are_shown_only_if_they_identify_no_one(export_frame, read_export):
    cohort = read_export(export_frame.assign(Badge=[3201, 2033, 5179] * 20))
    cohort = add_custom_predictors(cohort, ["Lactate", "Badge", "Operateur"], insist=True)
    deidentifier, fields = Deidentifier(create_audit(cohort)), cohort.patients.fields
    texts = [
        deidentifier.redact_predictor(fields[name]).describe_value(cohort.patients[name][0])
        for name in ("Lactate", "Badge", "Operateur")
    ]
    assert texts == ["1.5", WITHHELD, WITHHELD]
