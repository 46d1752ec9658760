"""The tables of docs/measurements.md on extreme injuries, sparsely recorded inputs and new injury types."""

import itertools
from dataclasses import replace

import numpy as np

from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import BURN, GCS_PARTS, NOT_TESTABLE, PENETRATING, REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort

LOWEST_RISK = {"age": 15, "gender": [0, 1], "injury_type": 0, "sbp": 130, "rr": 18} | dict.fromkeys(
    REGIONS, 0
)
COMA = dict.fromkeys(GCS_PARTS, 1)
EXTREME_CASES = {
    **{f"{region.capitalize()} AIS 6, GCS 3": COMA | {region: 6} for region in ("head", "thorax", "abdomen")},
    "Head AIS 6, GCS blank": {"head": 6},
    "Pressure 0, respiration 0, GCS 3": COMA | {"sbp": 0, "rr": 0},
    "Head AIS 4, no GCS part testable": dict.fromkeys(GCS_PARTS, NOT_TESTABLE) | {"head": 4},
}


def predict_extreme_cases():
    """Return each extreme case's survival at the lowest risk: age 15, no other injury, either gender."""
    models = [load_model(name) for name in POPULATIONS]
    rows = [["Survival", *(f"`{name}`" for name in POPULATIONS)]]
    for title, values in EXTREME_CASES.items():
        patients = Patients.from_columns(LOWEST_RISK | values)
        rows.append([title, *(f"{model.predict(patients).survival.max():.1%}" for model in models)])
    return rows


def build_card_tables():
    r_hats = [load_model(name).card.convergence["median R-hat of predictions"] for name in POPULATIONS]
    yield [
        ["Model", "Median R-hat"],
        *([name, f"{x:.3f}"] for name, x in zip(POPULATIONS, r_hats, strict=True)),
    ]
    yield [
        ["`us` on other cohorts", "Deaths", "Expected"],
        *(
            [name, f"{metrics['deaths']:.0f}", f"{metrics['expected deaths']:.1f}"]
            for name, metrics in load_model("us").card.external.items()
        ),
    ]


def measure_sparse_inputs():
    """Return the calibration with one group of inputs recorded for 1% to 99% of 3,000 patients.

    A death is 1/5, 1 or 5 times as likely to be recorded as a survivor.
    """
    us = load_model("us")
    short_settings = TrainingSettings(trees=50, chains=2, burn_in=150, samples=256, thin=4)
    fits = {
        "train": lambda cohort: train_on_cohort(cohort, short_settings),
        "adapt `us`": lambda cohort: adapt_to_cohort(us, cohort),
    }
    cases = list(itertools.product([0.01, 0.03, 0.1, 0.3, 0.5, 0.8, 0.99], [0.2, 1, 5]))
    input_groups = [["rr"], GCS_PARTS, ["age"], REGIONS, ["sbp"]]
    rows = [["Expected over observed deaths", "Fits", "Test left out", "Complete records", "Whole cohort"]]
    for name, fit in fits.items():
        complete, overall = [], []
        for seed, ((fraction, odds), sparse_inputs) in enumerate(zip(cases, itertools.cycle(input_groups))):
            cohort = simulate(3000, 100 + seed)
            died = cohort.survived == 0
            keys = np.random.default_rng(seed).exponential(size=len(cohort)) / np.where(died, odds, 1)
            recorded = keys <= np.quantile(keys, fraction)
            patients = cohort.patients.replace(
                {x: np.where(recorded, cohort.patients[x], np.nan) for x in sparse_inputs}
            )
            model = fit(replace(cohort, patients=patients))
            risk = 1 - model.predict(patients).survival
            overall.append(risk.sum() / died.sum())
            if sparse_inputs[0] not in model.card.ignored_tests:
                complete.append(risk[recorded].sum() / died[recorded].sum())
        ranges = [f"{min(ratios):.2f}–{max(ratios):.2f}" for ratios in (complete, overall)]
        rows.append([name, str(len(overall)), str(len(overall) - len(complete)), *ranges])
    return rows


def measure_new_injury_types():
    us, cohort = load_model("us"), simulate(20_000, 200)
    cohort = cohort.take(cohort.patients["injury_type"] > 0)
    truth = cohort.metadata["true_survival"].to_numpy()
    predictions = [
        adapt_to_cohort(us, simulate(1500, 201 + seed), seed=seed).predict(cohort.patients)
        for seed in range(20)
    ]
    rows = [
        ["`us` adapted on 1,500 (20 draws)", "Median expected over true deaths", "Median error", "Coverage"]
    ]
    for name, code in {"Penetrating": PENETRATING, "Burn": BURN}.items():
        mask = cohort.patients["injury_type"] == code
        ratios = np.array([np.sum(1 - p.survival[mask]) / np.sum(1 - truth[mask]) for p in predictions])
        covered = np.mean([((p.lower <= truth) & (truth <= p.upper))[mask] for p in predictions])
        rows.append([name, f"{np.median(ratios):.2f}", f"{np.median(abs(ratios - 1)):.0%}", f"{covered:.0%}"])
    return rows


def build_tables():
    yield predict_extreme_cases()
    yield from build_card_tables()
    yield measure_sparse_inputs()
    yield measure_new_injury_types()
