import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traumasurv.clinical.injury_codes import AisInjury, parse_ais_code
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import (
    compute_clinical_scores,
    compute_iss,
    compute_rts_codes,
    describe_missing_triss,
)
from traumasurv.clinical.screening import (
    BLUNT,
    BURN,
    CERVICAL,
    FIELDS,
    NOT_TESTABLE,
    REGIONS,
    SCREENING_FIELDS,
)
from traumasurv.errors import InputError

HEALTHY = {"age": 40, "injury_type": BLUNT, "sbp": 120, "rr": 16}
HEALTHY |= {"gcs_eye": 4, "gcs_verbal": 5, "gcs_motor": 6}


def compute_scores(**values):
    return compute_clinical_scores(Patients.from_columns(HEALTHY | dict.fromkeys(REGIONS, 0) | values))


@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
def test_field_accepts_its_bounds_and_reports_its_range_in_errors(field, has_code):
    assert [field.parse_value(field.format_value(bound)) for bound in (field.low, field.high)] == [
        field.low,
        field.high,
    ]
    assert np.isnan(field.parse_value(" "))
    with pytest.raises(InputError, match=f"{field.label}.*{field.accepted}", check=has_code("invalid_value")):
        field.parse_value(str(field.high + 1))
    with pytest.raises(InputError, match=field.label, check=has_code("invalid_value")):
        Patients.from_columns({field.name: field.high + 1})


def test_there_are_17_screening_inputs():
    assert len({field.name for field in SCREENING_FIELDS}) == 17


@pytest.mark.parametrize(
    ("index", "codes"),
    [
        (0, {3: 0, 4: 1, 5: 1, 6: 2, 8: 2, 9: 3, 12: 3, 13: 4, 15: 4}),
        (1, {0: 0, 1: 1, 49: 1, 50: 2, 75: 2, 76: 3, 89: 3, 90: 4}),
        (2, {0: 0, 1: 1, 5: 1, 6: 2, 9: 2, 10: 4, 29: 4, 30: 3}),
    ],
)
def test_both_edges_of_every_rts_band(index, codes):
    assert compute_rts_codes(*[np.array(list(codes))] * 3)[index].tolist() == list(codes.values())


@given(st.lists(st.integers(0, 6), min_size=6, max_size=6))
def test_iss_is_the_sum_of_the_three_highest_squares(grades):
    expected = 75 if 6 in grades else sum(grade**2 for grade in sorted(grades)[-3:])
    assert compute_iss(np.array(grades, np.uint8)[:, None]) == [expected]


def test_iss_depends_on_spine_level_and_is_a_range_without_it():
    grades = {"head": 4, "thorax": 2, "spine": 3}
    assert [compute_scores(**grades, spine_level=level).iss_high[0] for level in range(3)] == [20, 25, 29]
    no_level = compute_scores(**grades)
    assert (no_level.iss_low, no_level.iss_high) == (20, 29)
    assert no_level.testable_triss == no_level.triss_low < no_level.triss_high


def test_triss_prefers_the_recorded_iss():
    assert compute_scores(head=4, iss=25).triss_low == compute_scores(head=5).triss_low


def test_untestable_gcs_component_makes_triss_a_range():
    assert {FIELDS["gcs_verbal"].parse_value(text) for text in ("1T", "T", "NT", "1v")} == {NOT_TESTABLE}
    intubated = compute_scores(gcs_verbal=NOT_TESTABLE)
    assert (intubated.gcs_low, intubated.gcs_high) == (11, 15)
    assert intubated.triss_low == compute_scores(gcs_verbal=1).triss_low
    assert intubated.triss_high == compute_scores().triss_high
    assert np.isnan(intubated.testable_triss)


@pytest.mark.parametrize(
    ("values", "reason"),
    [({"injury_type": BURN}, "burns"), ({"sbp": np.nan}, "blood pressure"), ({"neck": np.nan}, "ISS")],
)
def test_missing_triss_has_a_reason(values, reason):
    result = compute_scores(**values)
    assert np.isnan(result.triss_low)
    assert reason in describe_missing_triss(result.triss_missing_flags[0])


def test_zero_vital_signs_are_not_missing():
    assert compute_scores(sbp=0, rr=0).rts_low == pytest.approx(4 * 0.9368)


@pytest.mark.parametrize(
    ("code", "injury"),
    [
        ("544222.2", AisInjury("abdomen", 2, None, "iss_abdomen")),
        ("650216.2", AisInjury("spine", 2, CERVICAL, "iss_head_neck")),
        ("600099.9", AisInjury("spine", None, None, None)),
        ("290402.1", AisInjury("face", 1, None, "external")),
        ("710202.1", AisInjury("upper_extremity", 1, None, "external")),
        ("140602", None),
        ("140602.8", None),
    ],
)
def test_parse_ais_code_decodes_region_grade_and_level(code, injury):
    assert parse_ais_code(code) == injury
