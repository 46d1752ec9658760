"""End-to-end audits of synthetic hospitals whose deaths are drawn from the benchmark itself."""

import json
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import GCS_PARTS, PENETRATING, REGIONS
from traumasurv.cohorts.diagnostics import Diagnostics
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, AuditData, BenchmarkPrediction
from traumasurv.evaluation.audit.funnel import Funnel
from traumasurv.evaluation.audit.scope import AuditOptions, RowSelection, find_last_period
from traumasurv.evaluation.audit.subgroups import AUDIT_SUBGROUPS
from traumasurv.evaluation.audit.verdict import determine_verdict
from traumasurv.evaluation.subgroups import ALL_PATIENTS, COMPLETE_RECORDS, select_subgroups
from traumasurv.evaluation.validation.analysis import validate
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.reports.audit import build_audit_report
from traumasurv.reports.rendering.json_output import render_json
from traumasurv.reports.validation import validation_summary

CASES = Path(__file__).parents[1] / "cases"
audit = partial(audit_cohort, populations=())


@pytest.fixture(scope="module")
def india():
    return load_model("india")


@pytest.fixture(scope="module")
def registry():
    return simulate(1000, 1)


@pytest.fixture(scope="module")
def prediction(india, registry):
    return BenchmarkPrediction.from_benchmark(
        india, registry.patients, compute_clinical_scores(registry.patients)
    )


@pytest.fixture(scope="module")
def draw_cohort(registry, prediction):
    """Return a function that redraws the outcomes with `odds_ratio` times the model's odds of death."""

    def draw_outcomes(odds_ratio=1, seed=0):
        odds = odds_ratio * prediction.risks / (1 - prediction.risks)
        survived = np.random.default_rng(seed).random(len(odds)) < 1 / (1 + odds)
        return replace(registry, survived=survived.astype(np.float32))

    return draw_outcomes


def build_audit_data(cohort, prediction):
    return AuditData.from_cohort(cohort, compute_clinical_scores(cohort.patients), prediction)


def mask_inputs(cohort, input_names, rows=True):
    return replace(
        cohort,
        patients=cohort.patients.replace(
            {name: np.where(rows, np.nan, cohort.patients[name]) for name in input_names}
        ),
    )


def select_half(rows):
    return rows & (np.cumsum(rows) % 2 == 0)


def get_blocker_codes(result):
    return [blocker.code for blocker in result.obstacles]


def format_report(result):
    return " ".join(build_audit_report(result).text().split())


def test_verdict_has_a_low_false_positive_rate_and_high_power(draw_cohort, prediction):
    def simulate_verdicts(odds_ratio, repeat_count):
        return np.array(
            [
                determine_verdict(build_audit_data(draw_cohort(odds_ratio, seed), prediction))[0]
                for seed in range(repeat_count)
            ]
        )

    assert np.mean(simulate_verdicts(1, 200) != "as expected") <= 0.08
    assert np.mean(simulate_verdicts(2, 30) == "more") >= 0.9
    assert np.mean(simulate_verdicts(0.5, 30) == "fewer") >= 0.9


def test_subgroup_flags_have_a_low_false_positive_rate(draw_cohort, registry, prediction):
    groups = select_subgroups(AUDIT_SUBGROUPS, registry, compute_clinical_scores(registry.patients))
    ranges = build_audit_data(draw_cohort(), prediction).compare_groups(groups)
    died = np.array([draw_cohort(1, seed).survived == 0 for seed in range(500)])
    counts = {name: died[:, groups[name]].sum(axis=1) for name in ranges}
    assert (
        np.mean(np.any([(counts[n] < d.fewest) | (counts[n] > d.most) for n, d in ranges.items()], axis=0))
        <= 0.06
    )
    burns = audit_cohort(load_model("india"), draw_cohort(np.where(groups["Burn"], 20, 1)), populations=())
    assert burns.subgroups["Burn"].outside == "above"
    assert "More died than expected in: Burn" in format_report(burns)


def test_subgroup_is_not_flagged_when_missing_inputs_exclude_its_deaths(india, draw_cohort):
    cohort = draw_cohort()
    masked = (cohort.survived == 0) & (cohort.patients["sbp"] <= 90)
    shock = audit(india, mask_inputs(cohort, ["sbp"], masked)).subgroups["Shock"]
    assert (shock.tail, shock.outside) == ("below", None)


def test_subgroup_rare_in_training_gets_a_wider_range(india, registry):
    def compute_widths(model):
        burns = AuditOptions(selection=RowSelection.from_conditions(registry, "injury_type=burn"))
        results = (
            audit(model, registry).subgroups["Burn"],
            audit(model, registry, burns).groups[ALL_PATIENTS],
        )
        return np.array([deaths.most - deaths.fewest for deaths in results])

    assert all(
        compute_widths(replace(india, card=replace(india.card, patients=100))) > 1.5 * compute_widths(india)
    )


def test_a_model_adapted_on_few_patients_allows_a_wider_range(india, registry):
    deaths = audit(adapt_to_cohort(india, simulate(200, 2)), registry).groups[ALL_PATIENTS]
    sampling_width = 2 * 1.96 * (deaths.expected - deaths.observed) / deaths.z
    assert deaths.most - deaths.fewest > 1.5 * sampling_width


@pytest.mark.parametrize("benchmark", ["india", TRISS_BENCHMARK])
def test_incomplete_records_of_deaths_prevent_a_favorable_verdict(india, draw_cohort, benchmark):
    cohort = draw_cohort(1 if benchmark == "india" else 0.25)
    result = audit(
        india if benchmark == "india" else TRISS_BENCHMARK,
        mask_inputs(cohort, GCS_PARTS, select_half(cohort.survived == 0)),
    )
    assert result.standing.complete.tail == "below"
    assert result.verdict == "cannot tell"
    assert result.records.deaths_gather
    assert next(iter(result.records.to_complete)) == "GCS"
    assert "Deaths gather in the incomplete records" in format_report(result)
    assert "To complete: GCS" in format_report(result)
    assert (result.deaths["lacks"] == "GCS").sum() == (cohort.survived == 0).sum() // 2


def test_incomplete_records_of_survivors_raise_no_flags(india, draw_cohort):
    cohort = draw_cohort()
    result = audit(india, mask_inputs(cohort, GCS_PARTS, select_half(cohort.survived == 1)))
    assert result.groups[COMPLETE_RECORDS].tail == "above"
    assert (result.verdict, get_blocker_codes(result)) == ("cannot tell", ["missingness_bias"])
    assert not any(deaths.outside for deaths in (result.subgroups | result.periods).values())
    assert result.cusum.alarm is None


@pytest.mark.parametrize(
    ("input_names", "name"), [(["age"], "age"), (GCS_PARTS, "GCS"), (REGIONS, "injuries")]
)
def test_no_verdict_when_a_key_input_is_always_missing(india, draw_cohort, input_names, name):
    cohort = mask_inputs(draw_cohort(4), input_names)
    result = audit(india, cohort, AuditOptions(funnel="unit"))
    assert (result.verdict, result.standing.complete) == ("cannot tell", None)
    assert get_blocker_codes(result) == ["mostly_missing_items"]
    blocker = result.obstacles[0]
    assert all(value in blocker.reason for value in ("100%", name))
    assert name in blocker.cure
    assert f"{blocker.reason} {blocker.cure}" in format_report(result)[:600]
    matching_model = replace(india, card=replace(india.card, mostly_absent=[name]))
    assert audit(matching_model, cohort).verdict == "more"


def test_missing_outcomes_stop_a_verdict_only_if_they_could_change_it(india, draw_cohort):
    def audit_without(cohort, rows, **changes):
        return audit(india, replace(cohort, survived=np.where(rows, np.nan, cohort.survived), **changes))

    cohort, two_rows = draw_cohort(), np.arange(1000) < 2
    deaths = select_half(cohort.survived == 0)
    assert audit_without(cohort, two_rows).verdict == "as expected"
    assert audit_without(draw_cohort(4), np.arange(1000) < 50).verdict == "more"
    assert audit_without(cohort, deaths).verdict == "cannot tell"
    assert get_blocker_codes(audit_without(cohort, deaths)) == ["missing_outcomes"]
    transferred = np.arange(1000) < 100
    assert audit_without(cohort, transferred, exclusion_mask=transferred).verdict == "as expected"
    assert get_blocker_codes(audit(india, replace(cohort, rejected=deaths))) == ["unreadable_cells"]


def test_missing_deaths_in_the_earlier_period_prevent_a_verdict(india, registry):
    last_year = AuditOptions(date(2025, 1, 1), against_earlier=True)
    missing = (
        (registry.metadata["arrival_date"] < "2025") & (registry.survived == 0) & (np.arange(1000) % 3 > 0)
    )
    result = audit(india, replace(registry, survived=np.where(missing, np.nan, registry.survived)), last_year)
    assert (result.groups[ALL_PATIENTS].tail, result.verdict) == ("above", "cannot tell")
    assert get_blocker_codes(result)[0] == "unusable_earlier_rows"
    assert str(missing.sum()) in result.obstacles[0].reason.split()
    assert list(result.earlier_periods)[-1] == "2024Q4"


@pytest.mark.parametrize(("dropped", "expected_count"), [([], 300), (["id"], 340)])
def test_duplicate_rows_are_merged_or_reported(india, draw_cohort, tmp_path, dropped, expected_count):
    table = build_export_frame(draw_cohort()).head(300).drop(columns=dropped)
    pd.concat([table, table.head(40)]).to_csv(tmp_path / "synthetic.csv", index=False)
    cohort = read_cohort(tmp_path / "synthetic.csv")
    result, validation = audit(india, cohort), validate(india, cohort)
    assert result.groups[ALL_PATIENTS].patients == validation.groups[ALL_PATIENTS].patients == expected_count
    (diagnostic,) = (item for item in cohort.diagnostics if item.code in ("merged_rows", "duplicate_row"))
    if dropped:
        assert (diagnostic.code, diagnostic.rows.size) == ("duplicate_row", 40)
    else:
        assert (diagnostic.code, diagnostic.values) == ("merged_rows", {"row_count": 80, "count": 40})
    diagnostics = Diagnostics([diagnostic])
    (message,) = diagnostics.summary + diagnostics.problems
    for report in (
        format_report(result),
        " ".join(validation_summary(validation, paper=True).text().split()),
    ):
        assert message in report


@pytest.mark.parametrize("level", [0.2, 5])
def test_funnel_is_independent_of_overall_calibration(draw_cohort, prediction, level):
    teams = pd.DataFrame({"team": np.arange(1000) % 4})

    def simulate_units(odds_ratio, seed):
        return Funnel.from_audit_data(
            build_audit_data(replace(draw_cohort(odds_ratio, seed), unmapped_columns=teams), prediction),
            "team",
        ).units

    null_runs = [simulate_units(level, seed) for seed in range(20)]
    assert sum(any(unit.outside for unit in run.values()) for run in null_runs) <= 1
    assert sum(unit.expected - unit.observed for unit in null_runs[0].values()) == pytest.approx(0, abs=0.01)
    worse = simulate_units(level * np.where(teams["team"] == 0, 6, 1), 0)["0"]
    assert worse.outside == "above"
    assert 1 < worse.shrunk_ratio < worse.ratio


def test_missing_deaths_in_one_team_flag_no_team(draw_cohort, prediction):
    teams, cohort = pd.DataFrame({"team": np.arange(1000) % 2}), draw_cohort()
    missing = np.where((teams["team"] == 0) & (cohort.survived == 0), np.nan, cohort.survived)
    units = Funnel.from_audit_data(
        build_audit_data(replace(cohort, unmapped_columns=teams, survived=missing), prediction), "team"
    ).units
    assert [(unit.tail, unit.outside) for unit in units.values()] == [("below", None), ("above", None)]


def test_the_cusum_dates_a_rise_in_deaths(india, draw_cohort, registry):
    late = registry.metadata["arrival_date"] >= "2025-01-01"
    result = audit(india, draw_cohort(np.where(late, 5, 1)))
    assert date(2025, 1, 1) < result.cusum.alarm < date(2025, 7, 1)
    assert len(result.periods) == 12
    assert sum(deaths.observed for deaths in result.periods.values()) == result.groups[ALL_PATIENTS].observed
    assert result.vlad.model[-1] < result.vlad.low[-1] < 0 < result.vlad.high[-1]


def test_all_benchmarks_are_shown_and_triss_covers_unsupported_patients(registry):
    result = audit_cohort(load_model("us"), registry)
    triss_only = audit(TRISS_BENCHMARK, registry)
    assert [benchmark.name for benchmark in result.benchmarks] == ["us", "india", TRISS_BENCHMARK]
    assert result.benchmarks[2] == triss_only.standing
    assert (
        result.triss.patients
        == triss_only.groups[ALL_PATIENTS].patients
        > result.groups["Patients with TRISS"].patients
    )
    penetrating = result.deaths[registry.patients["injury_type"][result.deaths["number"] - 1] == PENETRATING]
    assert set(penetrating["classed_by"]) == {"TRISS"}
    assert penetrating["unexpected"].tolist() == (penetrating["triss"] > 0.5).tolist()
    assert json.loads(render_json(triss_only))["card"] is None


def test_the_interval_of_the_sample_file_is_the_exact_binomial_one(india):
    assert "3.08 (2.23 to 4.12)" in format_report(audit(india, read_cohort(CASES / "ratio-interval.csv")))


def test_a_selection_is_audited_alone_and_named(india, registry):
    selection = RowSelection.from_conditions(registry, "Unit = unit a", "age>=65")
    result = audit(india, registry, AuditOptions(selection=selection))
    assert (
        result.rows
        == ((registry.unmapped_columns["unit"] == "Unit A") & (registry.patients["age"] >= 65)).sum()
    )
    assert "Only: Unit = unit a and age>=65." in format_report(result)
    assert (
        RowSelection.from_conditions(registry, "gender!=male").row_mask.sum()
        == (registry.patients["gender"] == 0).sum()
    )


def test_a_selection_by_outcome_gets_no_verdict(india, registry):
    for selection in (
        RowSelection.from_conditions(registry, "days<3"),
        RowSelection("Home", registry.survived == 1),
    ):
        result = audit(india, registry, AuditOptions(selection=selection))
        assert (result.verdict, get_blocker_codes(result)) == ("cannot tell", ["selection_by_outcome"])


@pytest.mark.parametrize(
    ("condition", "code", "named_value"),
    [
        ("age", "invalid_condition", "'age'"),
        ("ward=3", "unknown_column", "'ward'"),
        ("unit=Z", "unknown_value", "Unit A, Unit B"),
        ("unit>3", "non_numeric_condition", "unit>3"),
    ],
)
def test_invalid_condition_is_rejected_with_the_cause(registry, has_code, condition, code, named_value):
    with pytest.raises(InputError, check=has_code(code), match=named_value):
        RowSelection.from_conditions(registry, condition)


def test_find_last_period_returns_the_latest_completed_period(registry):
    assert find_last_period(registry, "quarter", date(2025, 11, 5)) == (date(2025, 7, 1), date(2025, 9, 30))
    assert find_last_period(registry, "year", date(2025, 11, 5)) == (date(2024, 1, 1), date(2024, 12, 31))
    assert find_last_period(registry, "quarter", date(2030, 1, 1)) == (date(2025, 10, 1), date(2025, 12, 31))
