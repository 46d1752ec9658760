import csv

import numpy as np
import pytest

from traumasurv.clinical import scores
from traumasurv.clinical.injury_codes import parse_ais_code
from traumasurv.clinical.screening import ISS_REGIONS


def read_vectors(reference, name):
    with (reference / "vectors" / name).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows
    return rows


def compute_triss(coefficients, mechanism, age, rts, iss):
    numbers = (np.array(float(value)) for value in (rts, iss, age))
    return scores.compute_triss(*numbers, np.array(mechanism == "penetrating"), coefficients)


def test_every_published_rts(reference):
    for row in read_vectors(reference, "rts.csv"):
        vitals = [np.array([float(row[name])]) for name in ("gcs", "sbp", "rr")]
        assert scores.compute_rts(scores.compute_rts_codes(*vitals)) == pytest.approx(
            float(row["published_rts"]), abs=5e-5
        )
        assert sum(scores.compute_rts_codes(*vitals)) == int(row["published_triage_rts"])


def test_every_published_triss(reference):
    for row in read_vectors(reference, "triss.csv"):
        actual = compute_triss(*(row[name] for name in ("set", "mechanism", "age", "rts", "iss")))
        assert actual == pytest.approx(float(row["published_ps"]), abs=float(row["tolerance"]))


def test_the_published_iss_of_an_injury_list(reference):
    rows = read_vectors(reference, "iss-from-injury-list.csv")
    injuries = [parse_ais_code(row["ais_code"]) for row in rows]
    for row, injury in zip(rows, injuries, strict=True):
        assert injury.iss_region.removeprefix("iss_").replace("ities", "ity") == row["iss_region"]
    max_grades = [
        np.array(max(i.grade for i in injuries if i.iss_region == region)) for region in ISS_REGIONS
    ]
    assert scores.compute_iss(max_grades) == int(rows[0]["published_iss_for_patient"])


def test_triss_of_the_traumar_manual():
    """From the reference page of probability_of_survival in the R package traumar (MIT)."""
    assert compute_triss("1995", "blunt", 30, 7.84, 10) == pytest.approx(0.9936551, abs=5e-8)
    assert compute_triss("1995", "penetrating", 60, 6.9, 25) == pytest.approx(0.8257009, abs=5e-8)


def test_rts_of_the_gdl_test_cases():
    """From RTS.v1.test.yml in gdl-lang/common-clinical-models (Apache-2.0)."""
    gcs, sbp, rr = np.array([[3, 0, 0], [3, 100, 30], [7, 100, 20], [13, 100, 20]]).T
    assert scores.compute_rts(scores.compute_rts_codes(gcs, sbp, rr)) == pytest.approx(
        [0, 3.8028, 5.9672, 7.8408]
    )


@pytest.mark.parametrize(("mechanism", "logit"), [("blunt", 0.6542), ("penetrating", -0.2025)])
def test_1987_coefficients_match_a_manual_calculation(mechanism, logit):
    """-1.2470 + 0.9544 * 6 - 0.0768 * 25 - 1.9052, and -0.6029 + 1.1430 * 6 - 0.1516 * 25 - 2.6676."""
    assert compute_triss("1987", mechanism, 55, 6, 25) == pytest.approx(1 / (1 + np.exp(-logit)))


def test_children_use_the_blunt_equation():
    blunt = compute_triss("1995", "blunt", 14, 6, 25)
    assert (
        compute_triss("1995", "penetrating", 14, 6, 25)
        == blunt
        != compute_triss("1995", "penetrating", 15, 6, 25)
    )
