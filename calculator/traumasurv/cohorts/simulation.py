"""Simulation of synthetic patients with a known true probability of survival."""

from dataclasses import replace
from importlib.resources import as_file, files

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayestrees.types import Array
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import BLUNT, BURN, FIELDS, GCS_PARTS, NOT_TESTABLE, PENETRATING, REGIONS
from traumasurv.cohorts.cohort import MAX_PATIENTS, Cohort
from traumasurv.cohorts.diagnostics import Diagnostic, Diagnostics, build_constant_column
from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError

# Region -> (injury probability for blunt, penetrating and burn trauma; mean grade; maximum grade).
_REGION_INJURY_PARAMETERS = {
    "head": ((0.52, 0.12, 0.02), 3.0, 6),
    "face": ((0.22, 0.10, 0.04), 1.3, 4),
    "neck": ((0.04, 0.12, 0.02), 1.7, 5),
    "thorax": ((0.30, 0.42, 0.10), 2.7, 6),
    "spine": ((0.16, 0.05, 0.01), 2.2, 6),
    "abdomen": ((0.16, 0.45, 0.01), 2.5, 5),
    "upper_extremity": ((0.26, 0.22, 0.03), 1.7, 4),
    "lower_extremity": ((0.34, 0.22, 0.03), 2.3, 5),
    "external": ((0.45, 0.55, 1.00), 0.8, 6),
}
_REGION_RISK_WEIGHTS = dict(zip(REGIONS, (1.5, 0.3, 0.9, 1.1, 0.9, 1.2, 0.3, 0.8, 2.2), strict=True))
_UNIT_PROBABILITIES = (0.24, 0.19, 0.16, 0.13, 0.11, 0.08, 0.06, 0.03)
_FIRST_ARRIVAL_DATE, _ARRIVAL_SPAN_DAYS = np.datetime64("2023-01-01"), 1096


def simulate(count: int, seed: int = 0) -> Cohort:
    """Simulate `count` complete, correlated patients from `seed`, with outcomes drawn by `true_survival`."""
    if not 1 <= count <= MAX_PATIENTS:
        raise InputError(
            f"The number of patients must be from 1 to {MAX_PATIENTS:,}, not {count:,}.",
            code="invalid_patient_count",
        )
    rng = np.random.default_rng(seed)
    patients = _simulate_patients(rng, count)
    probabilities = true_survival(patients)
    survived = rng.random(count) < probabilities
    grades = patients.get_rows(REGIONS)
    metadata = {
        "id": pd.array(list(map(str, range(1, count + 1))), dtype="str"),
        "note": build_constant_column("", count),
        "arrival_date": _FIRST_ARRIVAL_DATE + np.sort(rng.integers(_ARRIVAL_SPAN_DAYS, size=count)),
        "days": _simulate_stay_days(rng, probabilities, survived),
        "injuries": ((grades > 0).sum(axis=0) + rng.poisson(0.4 * grades.sum(axis=0))).astype(float),
        "true_survival": probabilities,
    }
    units = [f"Unit {letter}" for letter in "ABCDEFGH"]
    unit = pd.Categorical.from_codes(rng.choice(len(units), count, p=_UNIT_PROBABILITIES), pd.Index(units))
    return Cohort(
        name=f"Synthetic cohort (seed {seed})",
        patients=patients,
        survived=survived.astype(np.float32),
        rejected=np.zeros(count, bool),
        metadata=pd.DataFrame(metadata),
        unmapped_columns=pd.DataFrame({"unit": unit, "synthetic": build_constant_column("yes", count)}),
        diagnostics=Diagnostics([Diagnostic("simulated", values={"count": count})]),
        is_synthetic=True,
    )


def load_demo_cohort() -> Cohort:
    """Load the synthetic cohort that is bundled with the program."""
    with as_file(files("traumasurv_assets") / "synthetic-cohort.csv") as path:
        return replace(read_cohort(path), name="Synthetic demonstration cohort")


def true_survival(patients: Patients) -> Array:
    """Return the simulator's survival probability for each of `patients`, shape (n,).

    It is smooth on the logit scale, has interactions, and depends only on the 17 screening inputs.
    """
    age, injury_type, sbp, rr = patients.get_rows(["age", "injury_type", "sbp", "rr"]).astype(float)
    gcs = sum(np.where(patients[part] == NOT_TESTABLE, 1.5, patients[part]) for part in GCS_PARTS)
    coma = (15 - gcs) / 12
    risk = {region: weight * (patients[region] / 5) ** 2 for region, weight in _REGION_RISK_WEIGHTS.items()}
    anatomy = sum(risk.values())
    frailty = _compute_softplus((age - 45) / 10) / 3
    shock = _compute_softplus((95 - sbp) / 10) / 4
    breathing = np.tanh(((rr - 18) / 16) ** 2)
    death_logit = (
        -4.15
        + 1.0 * anatomy
        + 1.7 * coma
        + 1.1 * frailty
        + 1.0 * shock
        + 0.5 * breathing
        + 0.3 * np.exp(-age / 4)
        + 0.1 * patients["gender"]
        + 0.3 * (injury_type == PENETRATING)
        + (injury_type == BURN) * (0.6 + 0.8 * risk["external"])
        + 0.6 * coma * risk["head"]
        + 0.5 * shock * (risk["thorax"] + risk["abdomen"])
        + 0.3 * frailty * anatomy
    )
    return np.asarray(1 / (1 + np.exp(death_logit)))


def _compute_softplus(values: Array) -> Array:
    """Return log(1 + exp(`values`))."""
    return np.asarray(np.logaddexp(0, values))


def _simulate_patients(rng: Generator, count: int) -> Patients:
    group = rng.choice(3, count, p=(0.12, 0.68, 0.20))  # children, adults, the elderly
    ages = (rng.uniform(0, 16, count), 16 + rng.gamma(2, 10, count), rng.normal(75, 9, count))
    age = np.floor(np.choose(group, ages)).clip(0, 104)
    types = rng.choice([BLUNT, PENETRATING, BURN], count, p=(0.82, 0.12, 0.06))
    types[(types == PENETRATING) & (group != 1) & (rng.random(count) < 0.7)] = BLUNT
    grades = _simulate_grades(rng, types)
    vitals = _simulate_vitals(rng, age, grades)
    level = np.where(grades["spine"] > 0, rng.choice(3, count, p=(0.36, 0.28, 0.36)), np.nan)
    gender = rng.random(count) < np.take((0.62, 0.76, 0.48), group)
    columns = {"age": age, "gender": gender, "injury_type": types, "spine_level": level}
    return Patients.from_columns(columns | grades | vitals | _simulate_gcs(rng, grades["head"], **vitals))


def _simulate_grades(rng: Generator, injury_types: Array) -> dict[str, Array]:
    """Draw at least one injury per patient. A latent severity raises both injury count and grades."""
    severity = rng.standard_normal(len(injury_types))
    rate_ratio = np.exp(0.35 * severity)
    grades = {}
    for region, (probabilities, mean_grade, max_grade) in _REGION_INJURY_PARAMETERS.items():
        injured = rng.random(len(injury_types)) < np.take(probabilities, injury_types) * rate_ratio
        grade = rng.normal(mean_grade + 0.4 * severity, 0.8)
        if region == "external":
            grade = np.where(injury_types == BURN, grade + 2.3 + 0.7 * severity, grade.clip(max=2))
        grades[region] = (injured * np.rint(grade).clip(1, max_grade)).astype(np.float32)
    grades["external"][(sum(grades.values()) == 0) | (injury_types == BURN) & (grades["external"] == 0)] = 1
    return grades


def _simulate_vitals(rng: Generator, age: Array, grades: dict[str, Array]) -> dict[str, Array]:
    bleeding = grades["thorax"] ** 2 + 1.4 * grades["abdomen"] ** 2 + 0.8 * grades["lower_extremity"] ** 2
    years_under_15 = np.maximum(15 - age, 0)
    sbp_drop = bleeding * rng.exponential(1.1, len(age))
    sbp = np.rint(rng.normal(122 + 0.3 * np.maximum(age - 30, 0) - 1.6 * years_under_15 - sbp_drop, 17))
    sbp = np.where(sbp < 35, 0, sbp.clip(max=260))
    rr = np.rint(rng.normal(17 + 0.8 * years_under_15 + 1.3 * grades["thorax"] + 0.05 * sbp_drop, 3.5))
    respiratory_failure = (sbp == 0) | (grades["head"] >= 5) & (rng.random(len(age)) < 0.2)
    return {"sbp": sbp, "rr": np.where(respiratory_failure, rng.integers(0, 10, len(age)), rr.clip(6, 70))}


def _simulate_gcs(rng: Generator, head: Array, sbp: Array, rr: Array) -> dict[str, Array]:
    """Draw the three GCS components, which decrease together with `head` grade and with shock."""
    impairment = rng.normal(0.036 * head**2 + np.maximum(80 - sbp, 0) / 90 - 0.12, 0.14 + 0.05 * head)
    parts, unconscious = {}, (sbp == 0) | (rr == 0) | (head == 6)
    for part, offset, coma_max in zip(GCS_PARTS, (0.03, -0.03, 0.12), (2, 2, 4), strict=True):
        max_score = FIELDS[part].high
        response = np.rint(max_score - (max_score - 1) * rng.normal(impairment - offset, 0.09))
        parts[part] = response.clip(1, np.where(unconscious, coma_max, max_score))
    parts["gcs_verbal"][(impairment > 0.55) & (rng.random(len(head)) < 0.3)] = NOT_TESTABLE
    return parts


def _simulate_stay_days(rng: Generator, probabilities: Array, survived: Array) -> Array:
    """Draw days to discharge or death. Lower survival `probabilities` delay discharge and hasten death."""
    median = np.where(survived, 5 + 22 * (1 - probabilities), 1 + 6 * probabilities)
    return np.asarray((median * rng.lognormal(0, np.where(survived, 0.6, 1.1))).round(1).clip(0.1, 365))
