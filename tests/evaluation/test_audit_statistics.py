import json
import re
from dataclasses import replace
from datetime import date
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError
from traumasurv.evaluation.audit import data
from traumasurv.evaluation.audit.analysis import audit_cohort, compute_m_statistic
from traumasurv.evaluation.audit.cases import build_case_tables
from traumasurv.evaluation.audit.funnel import list_funnel_columns
from traumasurv.evaluation.audit.scope import AuditOptions
from traumasurv.evaluation.subgroups import ALL_PATIENTS, COMPLETE_RECORDS, INCOMPLETE_RECORDS
from traumasurv.model.prediction import Prediction
from traumasurv.model.store import load_model
from traumasurv.reports.audit import build_audit_report
from traumasurv.reports.provenance import build_in_sample_caution
from traumasurv.reports.rendering.json_output import render_json

audit = partial(audit_cohort, populations=())

SYNTHETIC_REGISTRY = """\
id,arrival_date,age,gender,injury_type,sbp,rr,gcs_total,iss,outcome,team
001,2024-03-01,10,male,blunt,120,18,15,9,dead,red
002,2024-01-01,20,male,blunt,120,18,15,9,alive,red
003,2024-02-01,80,male,blunt,120,18,15,9,alive,blue
004,2025-01-01,70,male,blunt,,18,15,9,dead,blue
005,,40,male,blunt,120,18,15,9,alive,
006,2024-04-01,30,male,burn,120,18,15,9,dead,red
007,2024-05-01,30,male,blunt,high,18,15,9,dead,red
008,2024-06-01,30,male,blunt,120,18,15,9,,red
"""


@pytest.fixture
def registry(tmp_path):
    path = tmp_path / "synthetic.csv"
    path.write_text(SYNTHETIC_REGISTRY)
    return read_cohort(path)


@pytest.fixture
def age_model(monkeypatch):
    """Return a stub model whose risk of death is age / 100 and that does not support burns."""

    def predict(patients, progress=None):
        survival = np.where(patients["injury_type"] == 2, np.nan, 1 - patients["age"].astype(float) / 100)
        return Prediction(survival, survival - 0.05, survival + 0.05)

    def predict_draws(patients):
        return predict(patients).survival[:, None] + [-0.05, -0.01, 0.01, 0.05]

    india = load_model("india")
    card = replace(
        india.card,
        fingerprints=[],
        run_digests=[],
        injury_types=["blunt"],
        triss_bands=[0, 0, 0, 0, 0.5, 0.5],
    )
    monkeypatch.setattr(
        data, "predict_joint_draws", lambda model, patients, progress: predict_draws(patients)
    )
    return SimpleNamespace(
        predict=predict, predict_draws=predict_draws, card=card, inputs=india.inputs, checksum="0" * 64
    )


def mark_trained_on(model, cohort):
    training_rows = cohort.usable & (cohort.patients["injury_type"] != 2)
    card = replace(model.card, fingerprints=[cohort.compute_fingerprint()], patients=int(training_rows.sum()))
    return SimpleNamespace(**vars(model) | {"card": card})


def test_m_statistic_sums_the_smaller_fraction_of_each_band():
    assert compute_m_statistic(
        np.array([0.1, 0.6, 0.99, 0.99]), [0.1, 0.1, 0.1, 0.1, 0, 0.6]
    ) == pytest.approx(0.7)
    assert np.isnan(compute_m_statistic(np.array([0.5]), []))


def test_only_patients_with_a_probability_and_an_outcome_count(age_model, registry):
    result = audit(age_model, registry)
    actual = {name: (d.patients, d.observed, round(d.expected, 6)) for name, d in result.groups.items()}
    assert [actual[ALL_PATIENTS], actual[COMPLETE_RECORDS], actual[INCOMPLETE_RECORDS]] == [
        (5, 2, 2.2),
        (4, 1, 1.5),
        (1, 1, 0.7),
    ]
    assert list(result.left_out.values()) == [1, 1, 1]
    assert (result.triss.patients, result.triss.observed) == (4, 1)


def test_every_death_is_listed_with_the_unexpected_first(age_model, registry):
    result = audit(age_model, registry)
    assert result.deaths["id"].tolist() == ["001", "004", "006", "007"]
    assert result.deaths["unexpected"].tolist() == [True, False, False, False]
    assert result.deaths[["survival", "triss"]].iloc[2:].isna().all(axis=None)
    assert "high" in result.deaths["note"][3]
    assert result.unexpected_survivors["id"].tolist() == ["003"]
    text = build_audit_report(result).text()
    assert "does not mean preventable" in text
    assert "does not cover this injury type" in text


def test_threshold_sets_unexpected_outcomes_and_their_certainty(age_model, registry):
    result = audit(age_model, registry, AuditOptions(threshold=0.27))
    assert result.deaths["certainty"].tolist()[:2] == [1, 0.75]
    assert result.unexpected_survivors["certainty"].tolist() == [1]


def test_vlad_runs_in_date_order_with_undated_patients_last(age_model, registry):
    assert np.diff(audit(age_model, registry).vlad.model) == pytest.approx([0.2, 0.8, -0.9, -0.3, 0.4])
    undated = replace(registry, metadata=registry.metadata.drop(columns="arrival_date"))
    assert np.diff(audit(age_model, undated).vlad.model) == pytest.approx([-0.9, 0.2, 0.8, -0.3, 0.4])


def test_period_is_inclusive_and_counts_undated_rows(age_model, registry):
    result = audit(age_model, registry, AuditOptions(date(2024, 2, 1), date(2024, 3, 1)))
    assert (result.rows, result.undated) == (2, 1)
    assert result.unexpected_survivors["number"].tolist() == [3]


def test_a_period_without_deaths_is_reported(age_model, registry):
    result = audit(age_model, registry, AuditOptions(last_day=date(2024, 1, 1)))
    assert json.loads(render_json(result))["groups"][ALL_PATIENTS]["z"] is None
    assert "Unexpected deaths: 0" in build_audit_report(result).text()


def test_expected_counts_of_unexpected_outcomes_match_simulated_means(age_model):
    cohort, rng = simulate(3000, seed=1), np.random.default_rng(0)
    scores = compute_clinical_scores(cohort.patients)
    prediction = data.BenchmarkPrediction.from_benchmark(age_model, cohort.patients, scores)
    survival, row_numbers = prediction.prediction.survival, cohort.get_row_numbers()
    counts = []
    for _ in range(20):
        survived = np.where(np.isnan(survival), np.nan, rng.random(len(cohort)) < survival)
        survived[::3] = np.nan  # rows without an outcome count in neither number
        audit_data = data.AuditData.from_cohort(replace(cohort, survived=survived), scores, prediction)
        deaths, survivors, result = build_case_tables(age_model, audit_data, scores, row_numbers, 0.6, None)
        assert [count.observed for count in result.values()] == [deaths["unexpected"].sum(), len(survivors)]
        counts.append([(count.observed, count.expected) for count in result.values()])
    for observed, expected in np.mean(counts, axis=0):
        assert observed == pytest.approx(expected, abs=3 * np.sqrt(expected / len(counts)))


def test_unexpected_counts_are_reported_only_with_their_expectation(age_model, registry):
    result = audit(age_model, registry, AuditOptions(first_day=date(2024, 1, 1), last_day=date(2024, 3, 1)))
    lines = [line for line in build_audit_report(result).text().splitlines() if line.startswith("Unexpected")]
    numbers = [re.findall(r"\d+(?:\.\d)?", line)[:2] for line in lines]
    assert list(filter(None, numbers)) == [["1", "0.3"], ["1", "0.3"], ["1", "0.2"]]


def test_the_funnel_groups_by_a_column_or_by_year(age_model, registry):
    def count_by_unit(column):
        funnel = audit(age_model, registry, AuditOptions(funnel=column)).funnel
        return {name: (unit.patients, unit.observed) for name, unit in funnel.units.items()}

    assert count_by_unit("Team") == {"(blank)": (1, 0), "blue": (2, 1), "red": (2, 1)}
    assert count_by_unit("year") == {"(blank)": (1, 0), "2024": (3, 1), "2025": (1, 1)}


def test_training_patients_are_detected_in_a_period_and_an_extended_file(age_model, registry):
    period = AuditOptions(date(2024, 2, 1), date(2024, 3, 1))
    assert not audit(age_model, registry).in_sample
    assert audit(mark_trained_on(age_model, registry), registry, period).in_sample
    duplicated = registry.take(np.r_[:8, :2])
    assert audit(mark_trained_on(age_model, registry), duplicated).in_sample
    extended = audit(mark_trained_on(age_model, registry.take(np.arange(4))), registry)
    (caution,) = build_in_sample_caution(True)
    assert caution in build_audit_report(extended).blocks


@pytest.mark.parametrize(
    ("options", "code", "named_value"),
    [
        (AuditOptions(threshold=50), "invalid_threshold", "50"),
        (AuditOptions(date(2030, 1, 1)), "empty_period", r"2024-01-01.*2025-01-01"),
        (AuditOptions(date(2025, 1, 1), date(2024, 1, 1)), "reversed_period", "2025-01-01"),
        (AuditOptions(date(2024, 6, 1), date(2024, 6, 1)), "no_outcomes", "synthetic"),
        (AuditOptions(date(2024, 4, 1), date(2024, 4, 1)), "no_covered_patients", "synthetic"),
        (AuditOptions(against_earlier=True), "period_required", None),
        (AuditOptions(date(2020, 1, 1), against_earlier=True), "no_earlier_patients", "2020-01-01"),
        (AuditOptions(funnel="ward"), "unknown_column", r"'ward'.*team"),
    ],
)
def test_invalid_options_are_rejected(age_model, registry, has_code, options, code, named_value):
    with pytest.raises(InputError, check=has_code(code), match=named_value):
        audit(age_model, registry, options)


def test_funnel_column_of_unique_values_is_rejected(age_model, has_code):
    cohort = replace(simulate(300), unmapped_columns=pd.DataFrame({"name": map(str, range(300))}))
    with pytest.raises(InputError, check=has_code("too_many_units"), match=r"'name'.* 300 "):
        audit(age_model, cohort, AuditOptions(funnel="name"))


def test_titco_is_never_split_by_hospital(age_model, reference, has_code):
    cohort = read_cohort(reference / "data/titco/titco-official-layout.csv")
    assert "hos" not in list_funnel_columns(cohort)
    with pytest.raises(InputError, check=has_code("unknown_column"), match="'hos'"):
        audit(age_model, cohort, AuditOptions(funnel="hos"))
