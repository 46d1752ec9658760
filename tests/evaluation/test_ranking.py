from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from traumasurv.clinical.comparators import COMPARATORS, Comparator
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.metrics import RocCurve
from traumasurv.evaluation.ranking import RANKED_MODEL_LABEL, rank_against_scores
from traumasurv.evaluation.refitted_triss import REFITTED_TRISS_LABEL
from traumasurv.evaluation.validation.analysis import compute_characteristics
from traumasurv.reports.paired_comparison import build_ranking_blocks, describe_ranking
from traumasurv.reports.rendering.document import ReportDocument


@pytest.fixture(scope="module")
def cohort():
    """Return a synthetic cohort with `rr` missing for a third, and ISS copied to `niss` for a quarter."""
    complete = simulate(3000, seed=4)
    rows, iss = np.arange(len(complete)), compute_clinical_scores(complete.patients).iss_high
    changes = {
        "rr": np.where(rows % 3, complete.patients["rr"], np.nan),
        "niss": np.where(rows % 4, np.nan, iss),
    }
    return replace(complete, patients=complete.patients.replace(changes))


def rank_cohort(cohort):
    return rank_against_scores(
        cohort.metadata["true_survival"].to_numpy(float), cohort, compute_clinical_scores(cohort.patients)
    )


def test_scores_are_ranked_on_the_same_patients_each_in_its_own_direction(cohort):
    together, scores = rank_cohort(cohort).together, compute_clinical_scores(cohort.patients)
    rows = ~np.isnan(scores.triss_low)
    aucs = {name: method.figures["auc"].value for name, method in together.entrants.items()}
    assert set(aucs) == {RANKED_MODEL_LABEL, "TRISS", REFITTED_TRISS_LABEL, "RTS", "ISS", "GAP", "MGAP"}
    assert list(aucs.values()) == sorted(aucs.values(), reverse=True)
    assert together.patients == rows.sum()
    assert aucs["ISS"] == pytest.approx(roc_auc_score(1 - cohort.survived[rows], scores.iss_high[rows]))
    assert aucs["RTS"] == pytest.approx(roc_auc_score(cohort.survived[rows], scores.rts_low[rows]))
    assert together.entrants["ISS"].differences["auc"].value == pytest.approx(
        aucs[RANKED_MODEL_LABEL] - aucs["ISS"]
    )
    with_log_loss = {name for name, method in together.entrants.items() if "log_loss" in method.figures}
    assert with_log_loss == {RANKED_MODEL_LABEL, "TRISS", REFITTED_TRISS_LABEL}


def test_sparse_score_is_ranked_separately(cohort):
    ranking = rank_cohort(cohort)
    niss = ranking.apart["NISS"]
    assert niss.patients == np.isfinite(cohort.patients["niss"]).sum() < ranking.together.patients
    assert niss.entrants["NISS"].figures["auc"].value > 0.6
    assert ranking.apart["GAP"].patients > ranking.together.patients
    assert "TRISS" not in ranking.apart


def test_report_lists_the_inputs_of_each_unavailable_score(cohort):
    ranking = rank_cohort(replace(cohort, patients=cohort.patients.replace({"sbp": np.nan, "rr": np.nan})))
    assert set(ranking.together.entrants) == {RANKED_MODEL_LABEL, "ISS", REFITTED_TRISS_LABEL}
    text = " ".join(ReportDocument("", list(build_ranking_blocks(ranking, "three folds"))).text().split())
    assert "GAP needs GCS, age and" in text
    assert "It does without" in text


def test_new_comparator_is_ranked_and_reported(cohort, monkeypatch):
    age = Comparator("Age", "", "", "", lambda p, _: (p["age"], p["age"]), higher_is_worse=True)
    truth = cohort.survived.astype(float)
    monkeypatch.setitem(COMPARATORS, "Age", age)
    monkeypatch.setitem(COMPARATORS, "Oracle", Comparator("Oracle", "", "", "", lambda *_: (truth, truth)))
    better, worse = describe_ranking(rank_cohort(cohort)).split("lower than")
    assert "Age" in better.split(";")[0]
    assert "Oracle" in worse


def test_a_model_that_ranks_well_but_is_miscalibrated_loses_to_refitted_triss(cohort):
    pessimistic = cohort.metadata["true_survival"].to_numpy(float) ** 6
    text = describe_ranking(
        rank_against_scores(pessimistic, cohort, compute_clinical_scores(cohort.patients))
    )
    assert "log loss was worse than that of refitted TRISS" in text


def test_too_few_deaths_give_no_ranking(cohort):
    assert rank_cohort(cohort.take(np.argsort(cohort.survived, kind="stable")[np.r_[:4, -100:0]])) is None


@pytest.mark.parametrize("decimals", [1, 9])
def test_roc_curve_matches_scikit_learn(cohort, decimals):
    survival = cohort.metadata["true_survival"].to_numpy(float).round(decimals)
    roc = RocCurve.from_scores(survival, cohort.survived)
    x, y, _ = roc_curve(1 - cohort.survived, -survival, drop_intermediate=False)
    points = set(zip(roc.false_positive_rate.round(9), roc.sensitivity.round(9), strict=True))
    assert {(0, 0), (1, 1)} <= points <= set(zip(x.round(9), y.round(9), strict=True))
    area = np.trapezoid(roc.sensitivity, roc.false_positive_rate)
    assert area == pytest.approx(roc_auc_score(cohort.survived, survival), abs=5e-4)


def test_characteristics_are_those_of_the_counted_patients_by_outcome(cohort):
    counted = np.arange(len(cohort)) >= 500
    actual = compute_characteristics(cohort, compute_clinical_scores(cohort.patients), counted)
    frame = pd.DataFrame({name: cohort.patients[name] for name in ("rr", "gender", "head")})
    died = frame[counted & (cohort.survived == 0)]
    rr_summary = next(summaries["Died"] for label, summaries in actual.items() if label.startswith("Respir"))
    assert rr_summary.quartiles == died["rr"].quantile([0.25, 0.5, 0.75]).tolist()
    assert (rr_summary.known, rr_summary.missing) == (died["rr"].count(), died["rr"].isna().sum())
    assert actual["Gender"]["Died"].counts["male"] == (died["gender"] == 1).sum()
    assert actual["Head"]["Died"].counts == {"AIS 3+": (died["head"] >= 3).sum()}
