"""Rebuild every shipped model, and its card in docs/cards/."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayestrees.types import Array
from model_build.borrowing import train_with_borrowed_vitals
from model_build.icd_table import rebuild_icd_table
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.reading import read_cohort
from traumasurv.evaluation import subgroups
from traumasurv.evaluation.folds import FitFunction, cross_predict
from traumasurv.evaluation.metrics import compute_metrics
from traumasurv.evaluation.validation.candidate import attach_card_metrics
from traumasurv.model.card import MetricValues
from traumasurv.model.registry import SHIPPED_MODELS
from traumasurv.model.store import save_model
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort
from traumasurv.reports.card import build_card_report

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]

# Longer than the default, so that the chains converge and another seed moves few predictions by a point.
TREE_SUM_SETTINGS = TrainingSettings(chains=8, burn_in=1000, samples=20_480, thin=160)
SINGLE_TREE_SETTINGS = TrainingSettings(method="single-tree", chains=448, thin=3_000)

TITCO_CREDIT = (
    "Data: the Towards Improved Trauma Care Outcomes (TITCO) research consortium (2020), "
    "doi 10.5281/zenodo.7832819, CC BY 4.0. Its funders were the Swedish National Board of Health and "
    "Welfare and the Laerdal Foundation for Acute Care Medicine."
)
NASS_CREDIT = (
    "Data: National Highway Traffic Safety Administration, National Automotive Sampling System, "
    "Crashworthiness Data System (NASS-CDS). Vital signs: the TITCO research consortium (2020), "
    "doi 10.5281/zenodo.7832819, CC BY 4.0, funded by the Swedish National Board of Health and Welfare "
    "and the Laerdal Foundation for Acute Care Medicine."
)
TITCO_LIMITS = [
    "Deaths from like injuries are about three times as common here as among US crash patients.",
    "Seven in ten patients were transfers, and patients with only a limb injury were left out. The 7% who "
    "left against advice count as alive.",
    "The source grades six regions. Neck, spine and the two extremities were split out of them by ICD-10 "
    "codes, which is a heuristic.",
    "No patient had a head injury of AIS 6, and few were over 85.",
]
NASS_LIMITS = [
    "Every patient of the survey was in a towed car or light truck, so it holds only blunt injury.",
    "The survey has no blood pressure, respiration or untestable GCS. Their effects are borrowed from urban "
    "India, and so is the outcome of cardiac arrest. The intervals allow for that.",
    "The survey oversamples severe crashes, and its weights were not used.",
    "Injuries were graded by AIS 90/98, which rates some of them higher than AIS 2008 does.",
    "GCS is missing for a quarter of survivors and half of deaths.",
]
EXTERNAL_COHORT_NAMES = ("CISS 2020", "NHDS 2010")
EXTERNAL_CREDIT = (
    "Validation only: NHTSA's Crash Investigation Sampling System (CISS), which has vital signs and ISS but "
    "few patients in shock; and the CDC's National Hospital Discharge Survey (NHDS), which has no vital "
    "signs or GCS, and so no TRISS, and whose grades are mapped from ICD-9."
)


def build_india_model(titco: Cohort, name: str, settings: TrainingSettings) -> SurvivalModel:
    """Train a model on `titco` with `settings`, and label its card as the shipped model `name`."""
    model = train_on_cohort(titco, settings)
    fold_settings = TrainingSettings(method=settings.method)
    model = add_cross_validation(model, titco, lambda cohort, _: train_on_cohort(cohort, fold_settings))
    card = replace(
        model.card,
        name=name,
        population=SHIPPED_MODELS[name],
        description="Injured patients admitted to four public university hospitals in India (TITCO-I).",
        outcome="Survival to hospital discharge",
        limits=[*TITCO_LIMITS, *model.card.limits],
        credit=TITCO_CREDIT,
    )
    return replace(model, card=card)


def build_us_model(nass: Cohort, titco: Cohort, external: dict[str, Cohort]) -> SurvivalModel:
    """Train the `us` model on `nass`, with vital signs borrowed from `titco`, and score it on `external`."""
    model = train_with_borrowed_vitals(nass, titco, TREE_SUM_SETTINGS)
    model = add_cross_validation(model, nass, lambda cohort, _: train_with_borrowed_vitals(cohort, titco))
    card = replace(
        model.card,
        name="us",
        population=SHIPPED_MODELS["us"],
        description="Car and light-truck occupants who reached a US hospital and were admitted or died.",
        outcome="Survival to 30 days",
        limits=[*NASS_LIMITS, *model.card.limits],
        credit=f"{NASS_CREDIT} {EXTERNAL_CREDIT}" if external else NASS_CREDIT,
        external=dict(row for name in external for row in iter_external_metrics(model, name, external[name])),
    )
    return replace(model, card=card)


def add_cross_validation(model: SurvivalModel, cohort: Cohort, fit: FitFunction) -> SurvivalModel:
    """Add to the card of `model` the metrics from three-fold cross-validation of `fit` on `cohort`."""
    survival, scores = cross_predict(cohort, fit).survival, compute_clinical_scores(cohort.patients)
    has_prediction = ~np.isnan(survival)
    groups = subgroups.group_by_completeness(subgroups.find_complete_records(cohort, scores), has_prediction)
    performance = {name: compute_group_metrics(survival, cohort, mask) for name, mask in groups.items()}
    card = attach_card_metrics(model.card, survival, cohort.survived)
    return replace(model, card=replace(card, performance=performance))


def iter_external_metrics(
    model: SurvivalModel, name: str, cohort: Cohort
) -> Iterator[tuple[str, MetricValues]]:
    """Yield (label, metrics) of `model` on the external `cohort` called `name`.

    All supported patients come first, then both the model and TRISS on those who have TRISS.
    """
    survival = model.predict(cohort.patients).survival
    triss = compute_clinical_scores(cohort.patients).triss_low
    supported = cohort.usable & ~np.isnan(survival)
    yield f"{name}, all", compute_group_metrics(survival, cohort, supported)
    if (has_triss := supported & ~np.isnan(triss)).any():
        yield f"{name}, those with TRISS", compute_group_metrics(survival, cohort, has_triss)
        yield f"TRISS 1995 on those of {name}", compute_group_metrics(triss, cohort, has_triss)


def compute_group_metrics(survival: Array, cohort: Cohort, mask: Array) -> MetricValues:
    """Return the metrics of the predicted `survival`, and the counts, for the rows of `cohort` in `mask`."""
    survival, survived = survival[mask], cohort.survived[mask]
    counts = {"patients": mask.sum(), "deaths": np.sum(1 - survived), "expected deaths": np.sum(1 - survival)}
    return {name: float(value) for name, value in (compute_metrics(survival, survived) | counts).items()}


def write_model_and_card(model: SurvivalModel) -> None:
    """Write `model` to models/traumasurv_models/ and its card to docs/cards/."""
    name = model.card.name
    save_model(model, REPOSITORY_ROOT / "models" / "traumasurv_models" / f"{name}.pkl")
    markdown = build_card_report(model.card, model.checksum).to_markdown()
    (REPOSITORY_ROOT / "docs" / "cards" / f"{name}.md").write_text(markdown, encoding="utf-8")
    print(f"Built {name}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("titco", type=Path)
    parser.add_argument("nass", type=Path)
    help_text = "cohorts that are only scored, for the card of `us`"
    parser.add_argument(
        "--external", type=Path, nargs=2, default=[], metavar=("CISS", "NHDS"), help=help_text
    )
    parser.add_argument(
        "--icd", type=Path, help="the crosswalk's folder, to refit the table of ICD-10 grades"
    )
    args = parser.parse_args()
    titco, nass = read_cohort(args.titco), read_cohort(args.nass)
    external = dict(zip(EXTERNAL_COHORT_NAMES, map(read_cohort, args.external), strict=False))
    if args.icd:
        rebuild_icd_table(titco, args.icd)
    write_model_and_card(build_india_model(titco, "india", TREE_SUM_SETTINGS))
    write_model_and_card(build_us_model(nass, titco, external))
    write_model_and_card(build_india_model(titco, "india-single-tree", SINGLE_TREE_SETTINGS))


if __name__ == "__main__":
    main()
