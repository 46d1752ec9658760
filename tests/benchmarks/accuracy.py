"""The tables of docs/measurements.md: accuracy, calibration, coverage, repeatability and adaptation."""

import edge_cases
import numpy as np
from peers import fit_lightgbm
from sklearn.model_selection import StratifiedKFold

from model_build.borrowing import train_with_borrowed_vitals
from traumasurv.clinical.inputs import UNCONSTRAINED
from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import REGIONS
from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation import subgroups
from traumasurv.evaluation.folds import cross_predict
from traumasurv.evaluation.metrics import compute_metrics
from traumasurv.evaluation.refitted_triss import predict_refitted_triss
from traumasurv.evaluation.statistics.observed_expected import ObservedExpected
from traumasurv.model.features import FEATURES, build_feature_matrix
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort

TREE_SUMS, SINGLE_TREES = TrainingSettings(), TrainingSettings(method="single-tree")
PUBLISHED_TREES = TrainingSettings(method="single-tree", strategy="published")
SURVIVAL_BANDS = {"under 50%": 0.5, "50–90%": 0.9, "90–97%": 0.97, "over 97%": 1}


def find_complete_nass(nass):
    return ~np.isnan(nass.patients.get_rows(["age", "gender", "gcs_total", *REGIONS])).any(axis=0)


def cross_validate_methods(cohort, scored_mask, title):
    """Yield the metric and subgroup tables of a 3-fold cross-validation.

    Every method trains on all rows of two folds and is evaluated on the `scored_mask` rows of the third.
    """
    folds = np.zeros(len(cohort), int)
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    for fold, (_, rows) in enumerate(splitter.split(folds, 1 - cohort.survived)):
        folds[rows] = fold
    features, names = build_feature_matrix(cohort.patients)
    directions = [FEATURES[name].direction if name in FEATURES else UNCONSTRAINED for name in names]

    def predict_bayesian(settings):
        return cross_predict(cohort, lambda training, _: train_on_cohort(training, settings), folds).survival

    def predict_baseline(fit, features, **settings):
        predicted = np.zeros(len(cohort))
        for held_out in (folds == fold for fold in range(3)):
            predicted[held_out] = fit(features[~held_out], cohort.survived[~held_out], **settings)(
                features[held_out]
            )
        return predicted

    scores = compute_clinical_scores(cohort.patients)
    methods = {
        "Tree sums": predict_bayesian(TREE_SUMS),
        "Single trees": predict_bayesian(SINGLE_TREES),
        "Single trees, as published": predict_bayesian(PUBLISHED_TREES),
        "LightGBM, monotone": predict_baseline(fit_lightgbm, features, monotone_constraints=directions),
        "LightGBM, free": predict_baseline(fit_lightgbm, features),
        "TRISS, refitted": predict_refitted_triss(cohort, folds),
        "TRISS 1995": scores.triss_low,
    }
    rows = [[f"{title} ({scored_mask.sum():,})", "AUC", "Log loss", "Hosmer-Lemeshow", "Slope"]]
    for name, survival in methods.items():
        if not np.isnan(survival[scored_mask]).all():
            metrics = compute_metrics(survival[scored_mask], cohort.survived[scored_mask])
            formats = {"auc": ".4f", "log_loss": ".4f", "hosmer_lemeshow": ",.0f", "slope": ".2f"}
            rows.append([name, *(format(metrics[key], spec) for key, spec in formats.items())])
    yield rows

    rows = [["Subgroup", "Patients", "Deaths", "Expected", "99% range"]]
    max_grade = cohort.patients.get_rows(REGIONS).max(axis=0)
    complete = subgroups.find_complete_records(cohort, scores)
    by_grade = {f"Worst AIS {grade}, no blanks": complete & (max_grade == grade) for grade in range(1, 7)}
    for name, mask in (subgroups.build_validation_masks(cohort, scores, scored_mask) | by_grade).items():
        mask = mask if title.startswith("TITCO") else mask & scored_mask
        if mask.any() and "complete" not in name:
            survival = methods["Tree sums"][mask]
            deaths = ObservedExpected.from_predictions(survival, cohort.survived[mask], 0.99)
            counts = mask.sum(), deaths.observed, deaths.expected
            rows.append([name, *(f"{x:,.0f}" for x in counts), f"{deaths.fewest:,.0f}–{deaths.most:,.0f}"])
    yield rows


def measure_coverage():
    """Return the interval coverage over five training cohorts, each with a test cohort of equal size.

    None of these cohorts was used to choose the priors.
    """
    rows = [
        [
            "95% intervals",
            "Coverage",
            "By cohort",
            *(f"Survival {band}" for band in SURVIVAL_BANDS),
            "Mean width",
        ]
    ]
    for name, settings in {
        "Tree sums": TREE_SUMS,
        "Single trees": SINGLE_TREES,
        "Single trees, as published": PUBLISHED_TREES,
    }.items():
        covered, truths, widths = [], [], []
        for seed in range(1, 6):
            test_cohort = simulate(14_840, seed + 10)
            prediction = train_on_cohort(simulate(14_840, seed), settings).predict(test_cohort.patients)
            truths.append(truth := test_cohort.metadata["true_survival"].to_numpy())
            covered.append((prediction.lower <= truth) & (truth <= prediction.upper))
            widths.append(prediction.upper - prediction.lower)
        band, by_cohort = np.searchsorted(list(SURVIVAL_BANDS.values()), truths), np.mean(covered, axis=1)
        by_band = [f"{np.array(covered)[band == index].mean():.0%}" for index in range(len(SURVIVAL_BANDS))]
        cohort_range = f"{by_cohort.min():.0%}–{by_cohort.max():.0%}"
        rows.append([name, f"{by_cohort.mean():.1%}", cohort_range, *by_band, f"{np.mean(widths):.3f}"])
    return rows


def measure_adaptation(nass):
    complete, india = nass.take(find_complete_nass(nass)), load_model("india")
    unadapted, results = india.predict(complete.patients).survival, []

    def compute_ratio_and_loss(survival, survived):
        return np.sum(1 - survival) / np.sum(1 - survived), compute_metrics(survival, survived)["log_loss"]

    for seed in range(20):
        order = np.random.default_rng(seed).permutation(len(complete))
        held_out = complete.take(order[500:])
        adapted = adapt_to_cohort(india, complete.take(order[:500]), seed=seed)
        results.append(compute_ratio_and_loss(adapted.predict(held_out.patients).survival, held_out.survived))
    (ratios, losses), (ratio, loss) = (
        np.transpose(results),
        compute_ratio_and_loss(unadapted, complete.survived),
    )
    return [
        ["`india` on complete NASS records", "Expected over observed deaths", "Error", "Log loss"],
        ["As shipped", f"{ratio:.2f}", f"{abs(ratio - 1):.0%}", f"{loss:.3f}"],
        [
            "Adapted on 500 (medians of 20 draws)",
            f"{np.median(ratios):.2f}",
            f"{np.median(abs(ratios - 1)):.0%}",
            f"{np.median(losses):.3f}",
        ],
    ]


def measure_repeatability(titco, nass):
    """Compare each shipped model with a refit from another seed, and `us` with a fit without vital signs."""

    def build_reseeded_settings(name):
        card = load_model(name).card
        schedule = {key: card.settings[key] for key in ("chains", "burn_in", "samples", "thin")}
        return TrainingSettings(card.method, seed=1, **schedule)

    pairs = {
        "`india`, another seed": ("india", train_on_cohort(titco, build_reseeded_settings("india")), titco),
        "`us`, another seed": (
            "us",
            train_with_borrowed_vitals(nass, titco, build_reseeded_settings("us")),
            nass,
        ),
        "`india-single-tree`, another seed": (
            "india-single-tree",
            train_on_cohort(titco, build_reseeded_settings("india-single-tree")),
            titco,
        ),
        "`us` with blank vital signs, a fit to NASS alone": (
            "us",
            train_on_cohort(nass, build_reseeded_settings("us")),
            nass,
        ),
    }
    rows = [["Difference in survival", "Mean", "99th percentile"]]
    for title, (name, refitted, cohort) in pairs.items():
        survival = load_model(name).predict(cohort.patients).survival
        difference = abs(survival - refitted.predict(cohort.patients).survival)
        rows.append([title, f"{difference.mean():.4f}", f"{np.quantile(difference, 0.99):.4f}"])
    return rows


def build_tables(titco, nass):
    titco, nass = titco.take(titco.usable), nass.take(nass.usable)
    has_triss = ~np.isnan(compute_clinical_scores(titco.patients).triss_low)
    yield from cross_validate_methods(titco, has_triss, "TITCO, with TRISS")
    yield from cross_validate_methods(nass, find_complete_nass(nass), "NASS, complete records")
    yield from edge_cases.build_tables()
    yield measure_coverage()
    yield measure_adaptation(nass)
    yield measure_repeatability(titco, nass)
