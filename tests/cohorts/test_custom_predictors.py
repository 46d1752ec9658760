from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from traumasurv.clinical.inputs import MAX_CUSTOM_PREDICTORS, UNSEEN_CATEGORY
from traumasurv.cohorts.leakage import LEAKAGE_REASONS
from traumasurv.cohorts.predictors import (
    add_custom_predictors,
    attach_custom_predictors,
    drop_custom_predictors,
    list_predictor_candidates,
)
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.shareable_values import IDENTIFIER_REASON
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError

ROW_COUNT = 600
COHORT = simulate(ROW_COUNT, seed=4)
DIED = COHORT.survived == 0
NOISE = np.random.default_rng(0).normal(size=ROW_COUNT)


def make_cohort(**columns):
    cells = {header: np.resize(values, ROW_COUNT).astype(str) for header, values in columns.items()}
    return replace(COHORT, unmapped_columns=pd.DataFrame(cells, dtype="str"))


def add_column(header, values, suffix="", **options):
    patients = add_custom_predictors(make_cohort(**{header: values}), [header + suffix], **options).patients
    return patients.fields[header], patients[header]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["4,2", "1.5", " 3 ", "<0.5", "*NA", "7%"], "number", [4.2, 1.5, 3, 0.5, np.nan, 7]),
        (["-1", "-2", "-7.5", "3", "−4"], "number", [-1, -2, -7.5, 3, -4]),
        (["80", "95", "120", "999", "-1", "99"], "number", [80, 95, 120, np.nan, np.nan, 99]),
        (["Y", "no", "TRUE", "", "N"], "yes/no", [1, 0, 1, np.nan, 0]),
        (["0", "1", "1.0"], "yes/no", [0, 1, 1]),
        (["Both", "one", "both ", "Fixed", "unknown"], "choice", [0, 2, 0, 1, np.nan]),
    ],
)
def test_predictor_kind_is_inferred_from_values(cells, kind, expected):
    predictor, values = add_column("extra", cells)
    assert predictor.kind == kind
    np.testing.assert_allclose(values[: len(expected)], expected, rtol=1e-6)


def test_outlier_is_clipped_and_not_stored():
    predictor, values = add_column("hb", np.r_[139, (13 + NOISE[1:]).round(1)])
    assert predictor.high < 16
    assert predictor.encode_values(values)[0] == len(predictor.quantiles) - 1
    assert predictor.find_unseen(values)[0][0]


def test_a_category_of_under_ten_patients_is_not_stored():
    predictor, values = add_column("ward", ["Rare"] * 9 + ["Ten"] * 10 + ["Usual"] * (ROW_COUNT - 19))
    assert "Rare" not in str(predictor.to_dict())
    assert list(predictor.value_labels.values()) == ["Ten", "Usual"]
    assert values[0] == UNSEEN_CATEGORY
    assert np.isnan(predictor.encode_values(values)[0])


@pytest.mark.parametrize(
    ("header", "cells", "code"),
    [
        ("MRN", np.arange(ROW_COUNT) + 4_000_000, "id_predictor"),
        ("serial", np.arange(ROW_COUNT) + 1, "id_predictor"),
        ("Patient name", ["Ann", "Bo"], "name_predictor"),
        ("seen", pd.date_range("2024-01-01", periods=ROW_COUNT).strftime("%d/%m/%Y"), "date_predictor"),
        (
            "remarks",
            [f"fell from step {a}{b}" for a in "abcdefghijklmnopqrstuvwxyz" for b in "uvwxyzabcdefghi"],
            "text_predictor",
        ),
        ("constant", ["5"], "constant_predictor"),
    ],
)
def test_unusable_column_is_rejected_even_with_insist(header, cells, code, has_code):
    with pytest.raises(InputError, match=header, check=has_code(code)):
        add_column(header, cells, insist=True)


@pytest.mark.parametrize(
    ("header", "cells", "reason"),
    [
        ("ICU days", (3 + NOISE).round(), "post_arrival"),
        ("HospitalLOS", (9 + NOISE).round(), "post_arrival"),
        ("marker", (NOISE + 4 * DIED).round(1), "separating_value"),
        ("code", np.where(DIED, "m", np.where(NOISE > 0, "a", "z")), "excluding_value"),
        ("flag", np.where(DIED & (NOISE > 0), "yes", "no"), "separating_value"),
        ("left", np.where(~DIED & (NOISE > -0.3), "yes", "no"), "excluding_value"),
        ("walk test", np.where(DIED, "", (50 + NOISE).round(1).astype(str)), "separating_missingness"),
    ],
)
def test_outcome_leakage_is_rejected_unless_insist_is_set(header, cells, reason, has_code):
    with pytest.raises(InputError, match="`insist`", check=has_code("outcome_leakage")) as raised:
        add_column(header, cells)
    expected = LEAKAGE_REASONS[reason]
    assert expected in str(raised.value)
    assert add_column(header, cells, insist=True)[0].leakage_reason == expected
    assert list_predictor_candidates(make_cohort(**{header: cells}))[0].rejection_reason == expected


@pytest.mark.parametrize("header", ["lactate", "Blood loss", "Glucose", "Burn size (%)"])
def test_strong_predictor_without_leakage_is_accepted(header):
    assert not add_column(header, (NOISE + 1.5 * DIED).round(1))[0].leakage_reason


def test_invalid_predictor_requests_name_the_cause(has_code):
    cohort = make_cohort(pupils=["both", "one", "none fixed"], **{f"x{n}": NOISE.round(1) for n in range(21)})
    for columns, code, named in [
        (["pupil"], "unknown_column", "'pupil'.*pupils"),
        (["pupils:worse"], "unordered_predictor", "pupils"),
        (["x1:up"], "invalid_direction", "'up'"),
        ([f"x{n}" for n in range(21)], "too_many_predictors", str(MAX_CUSTOM_PREDICTORS)),
    ]:
        with pytest.raises(InputError, match=named, check=has_code(code)):
            add_custom_predictors(cohort, columns)


def test_attach_matches_headers_and_reports_missing_columns(find_diagnostic):
    inputs = add_custom_predictors(
        make_cohort(heart_rate=90 + 9 * NOISE, ph=NOISE), ["heart_rate", "ph"]
    ).patients.fields
    attached = attach_custom_predictors(make_cohort(**{"Heart Rate": ["88", "clotted"]}), inputs)
    np.testing.assert_array_equal(attached.patients["heart_rate"][:2], [88, np.nan])
    assert np.isnan(attached.patients["ph"]).all()
    assert find_diagnostic(attached, "absent_predictor").column == "ph" and "'ph'" in attached.problems[0]
    record = find_diagnostic(attached, "invalid_predictor_value")
    assert (record.column, record.rows[0], record.cells[0]) == ("Heart Rate", 2, "clotted")
    assert "'clotted'" in attached.problems[1]
    assert attached.metadata["note"][0] == "" and "heart_rate" in attached.metadata["note"][1]


def test_dropping_predictors_keeps_estimated_grade_distributions():
    cohort = read_cohort(Path(__file__).parents[1] / "cases/export-icd-only.xlsx")
    stripped = drop_custom_predictors(add_custom_predictors(cohort, ["Team"])).patients
    assert "head_doubt" in stripped.fields
    assert stripped.fields == cohort.patients.fields
    np.testing.assert_array_equal(stripped.values, cohort.patients.values)


@pytest.mark.parametrize(
    "cells",
    [
        np.random.default_rng(0).integers(1000, 9999, ROW_COUNT),
        np.r_[np.arange(100, 699), 100],
        ["Rossi", "Mbeki", "Tanaka"],
        ["Dr Ward", "Dr Long"],
        ["JS", "KP"],
        ["王伟", "李娜"],
        ["GMC 71234", "GMC 80021"],
    ],
)
def test_possible_identifiers_are_rejected_unless_insist_is_set(cells, has_code):
    with pytest.raises(InputError, match="`insist`", check=has_code("identifying_predictor")):
        add_column("extra", cells)
    assert add_column("extra", cells, insist=True)[0].leakage_reason == IDENTIFIER_REASON


@pytest.mark.parametrize(
    "cells",
    [
        COHORT.unmapped_columns["unit"],
        ["Ambulance", "Private car", "Walk-in"],
        ["Assault", "Burn", "Fall", "Other", "Railway injury"],
        [
            f"Road traffic injury ({user})"
            for user in ("bicyclist", "driver", "motorcyclist", "passenger", "pedestrian", "unspecified")
        ],
        (90 + 20 * NOISE).round(),
        1000 * (250 + 50 * NOISE).round().astype(int),
    ],
)
def test_measurements_and_common_categories_are_accepted(cells):
    assert not add_column("extra", cells)[0].leakage_reason
