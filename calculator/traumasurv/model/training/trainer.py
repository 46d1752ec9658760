"""Training a model on a cohort."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from bayestrees.bart.sampler import choose_bart_defaults
from bayestrees.cart.sampler import CART_STRATEGIES
from bayestrees.chains import Schedule
from bayestrees.types import Progress
from traumasurv.clinical.inputs import SCREENING_INPUTS, ModelInputs, get_custom_predictors
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores, compute_triss_band_fractions
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.shareable_values import IDENTIFIER_REASON
from traumasurv.errors import InputError
from traumasurv.formatting import format_list, label_synthetic
from traumasurv.model.card import ModelCard
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training.data import InputAvailability, TrainingData, find_mostly_missing
from traumasurv.model.training.diagnostics import fit_with_diagnostics
from traumasurv.model.training.priors import build_training_groups, get_feature_indices, is_coma_undergraded
from traumasurv.model.training.sampling import SamplingResult, fit_single_tree, fit_tree_sum
from traumasurv.model.training_coverage import count_coverage
from traumasurv.model.training_overlap import compute_run_digests

TRAINING_METHODS = ("sum", "single-tree")
MIN_TRAINING_COUNTS = (300, 30)  # (patients, patients with the rarer outcome)
MIN_ADAPTATION_COUNTS = (50, 5)
MAX_TRAINING_DRAWS, MAX_TRAINING_TREES = 10_000, 1_000


def add_predictors_to_card(card: ModelCard, inputs: ModelInputs) -> ModelCard:
    """Return `card` with the custom predictors among `inputs`, and any overridden leakage warnings."""
    custom = get_custom_predictors(inputs).values()
    warnings = [
        _describe_insistence(spec.label, spec.leakage_reason) for spec in custom if spec.leakage_reason
    ]
    predictors = card.predictors | {spec.label: spec.description for spec in custom}
    return replace(card, predictors=predictors, limits=[*warnings, *card.limits])


def _describe_insistence(label: str, reason: str) -> str:
    sentences = [f"'{label}' was included at the user's insistence, although {reason}."]
    if reason != IDENTIFIER_REASON:
        sentences.append("The model may look better than it is, and may excuse deaths in an audit.")
    if IDENTIFIER_REASON in reason:
        sentences.append("The model file holds those values, so protect it like the export.")
    return " ".join(sentences)


@dataclass(frozen=True)
class TrainingSettings:
    """Training options. The default for a None value depends on `method` and the cohort size."""

    method: str = "sum"
    seed: int = 0
    trees: int | None = None
    chains: int | None = None
    burn_in: int | None = None
    samples: int | None = None
    thin: int | None = None
    strategy: str = "default"  # single trees only; "published" and "restarting" are from the paper

    def resolve_size(self, patient_count: int) -> tuple[int, Schedule]:
        """Return the tree count and schedule for `patient_count` rows. Raise `InputError` if invalid."""
        if self.method not in TRAINING_METHODS or self.strategy not in CART_STRATEGIES:
            methods, strategies = format_list(TRAINING_METHODS), format_list(list(CART_STRATEGIES))
            raise InputError(
                f"The methods are {methods}, the strategies {strategies}.", code="invalid_settings"
            )
        if self.method == "sum" and self.strategy != "default":
            raise InputError(
                f"The {self.strategy} strategy needs the method single-tree.", code="invalid_settings"
            )
        tree_count, schedule = (
            choose_bart_defaults(patient_count)
            if self.method == "sum"
            else (1, CART_STRATEGIES[self.strategy][1])
        )
        max_trees = MAX_TRAINING_TREES if self.method == "sum" else 1
        if self.trees is not None and not 1 <= self.trees <= max_trees:
            raise InputError(
                f"The method {self.method} takes from 1 to {max_trees:,} trees, not {self.trees}.",
                code="invalid_settings",
            )
        try:
            schedule = schedule.apply_overrides(self.chains, self.burn_in, self.samples, self.thin)
        except ValueError as error:
            raise InputError(f"Cannot train: {error}.", code="invalid_settings") from error
        if schedule.draw_count > MAX_TRAINING_DRAWS:
            raise InputError(
                f"That would keep {schedule.draw_count:,} draws; the limit is {MAX_TRAINING_DRAWS:,}. "
                "Thin more.",
                code="too_many_draws",
            )
        return self.trees or tree_count, schedule


DEFAULT_TRAINING_SETTINGS = TrainingSettings()


def train_on_cohort(
    cohort: Cohort,
    settings: TrainingSettings = DEFAULT_TRAINING_SETTINGS,
    *,
    inputs: ModelInputs = SCREENING_INPUTS,
    progress: Progress | None = None,
) -> SurvivalModel:
    """Train a model on the usable rows of `cohort`, using `settings`.

    The model takes `inputs` and the cohort's custom predictors. `progress` receives the completed fraction.
    """
    cohort = require_training_rows(cohort, MIN_TRAINING_COUNTS, "train a model")
    tree_count, schedule = settings.resolve_size(len(cohort))
    inputs = {**inputs, **get_custom_predictors(cohort.patients.fields)}

    def fit_model(patients: Patients) -> SurvivalModel:
        availability = InputAvailability.from_patients(patients, inputs)
        if len(availability.ignored_inputs) == len(inputs):
            raise InputError(
                f"{cohort.name} records none of the 17 tests, so there is nothing to train on.",
                code="no_recorded_inputs",
            )
        imputer, masked = availability.build_imputer(schedule.draw_count), availability.mask_inputs(patients)
        training = TrainingData(masked, cohort.survived == 1, imputer, settings.seed)
        if settings.method == "sum":
            groups = build_training_groups(training, availability.usable_features, tree_count)
            fitted = fit_tree_sum(training, groups, schedule, progress)
        else:
            feature_indices = get_feature_indices(training, availability.usable_features)
            strategy = CART_STRATEGIES[settings.strategy][0]
            fitted = fit_single_tree(training, feature_indices, strategy, schedule, progress)
        return assemble_model(cohort, availability, settings, training, fitted)

    return fit_with_diagnostics(fit_model, cohort.patients, cohort.survived == 0, inputs)


def assemble_model(
    cohort: Cohort,
    availability: InputAvailability,
    settings: TrainingSettings,
    training: TrainingData,
    fitted: SamplingResult,
) -> SurvivalModel:
    """Build a `SurvivalModel` from the `fitted` ensemble, with a card describing `cohort` and `settings`."""
    _, schedule = settings.resolve_size(len(cohort))
    card_settings = {"seed": settings.seed, "trees": fitted.ensemble.tree_count, **asdict(schedule)}
    if settings.method == "single-tree":
        card_settings["strategy"] = settings.strategy
    card = ModelCard(
        name=cohort.name,
        population=label_synthetic(cohort.name, cohort.is_synthetic),
        description=f"Trained on the patients of {cohort.name} who have an outcome.",
        outcome="Survival as that file records it",
        method=settings.method,
        patients=len(cohort),
        deaths=int(np.sum(cohort.survived == 0)),
        settings=card_settings,
        injury_types=availability.injury_types,
        ignored_tests=availability.ignored_inputs,
        untestable_tests=availability.untestable_parts,
        limits=_describe_training_limits(availability, training, settings),
        credit=f"Data: {cohort.name}.",
        fingerprints=[cohort.compute_fingerprint()],
        run_digests=compute_run_digests(cohort),
        mostly_absent=find_mostly_missing(training.patients),
        triss_bands=compute_cohort_triss_bands(cohort),
        convergence=fitted.convergence,
        log_likelihood=fitted.log_likelihood,
        synthetic=cohort.is_synthetic,
    )
    return SurvivalModel(
        add_predictors_to_card(card, availability.inputs),
        tuple(training.features),
        fitted.ensemble,
        training.imputer,
        count_coverage(training.patients),
    )


def require_training_rows(cohort: Cohort, min_counts: tuple[int, int], purpose: str) -> Cohort:
    """Return the usable rows of `cohort`, or raise `InputError` if there are too few.

    Args:
        min_counts: Minimum numbers of patients, and of patients with each outcome.
        purpose: Verb phrase for the error message, such as "train a model".
    """
    cohort = cohort if cohort.usable.all() else cohort.take(cohort.usable)
    death_count = int(np.sum(cohort.survived == 0))

    def has_enough_rows(min_patients: int, min_per_outcome: int) -> bool:
        return len(cohort) >= min_patients and min(death_count, len(cohort) - death_count) >= min_per_outcome

    if not has_enough_rows(*min_counts):
        can_adapt = has_enough_rows(*MIN_ADAPTATION_COUNTS)
        remedy = "Adapt a shipped model to them, or add" if can_adapt else "Add"
        raise InputError(
            f"{cohort.name} has {len(cohort):,} usable patients with an outcome, of whom {death_count:,} "
            f"died. To {purpose} takes at least {min_counts[0]} patients, with {min_counts[1]} deaths and "
            f"{min_counts[1]} survivors. {remedy} more patients.",
            code="too_few_patients_to_train" if can_adapt else "too_few_patients",
        )
    return cohort


def compute_cohort_triss_bands(cohort: Cohort) -> list[float]:
    """Return the fraction of `cohort` in each TRISS band, or an empty list if no row has TRISS."""
    sample = cohort.patients.take(slice(None, None, max(len(cohort) // 200_000, 1)))
    triss = compute_clinical_scores(sample).testable_triss
    known = triss[~np.isnan(triss)]
    return [float(fraction) for fraction in compute_triss_band_fractions(known)] if len(known) else []


def _describe_training_limits(
    availability: InputAvailability, training: TrainingData, settings: TrainingSettings
) -> list[str]:
    def format_labels(names: list[str]) -> str:
        return format_list([availability.inputs[name].label for name in names])

    limits = ["It describes its own cohort. Validate it before use on other patients."]
    if ignored := availability.ignored_inputs:
        limits.append(f"Not recorded well enough in the cohort, and so ignored: {format_labels(ignored)}.")
    if availability.total_only_inputs:
        limits.append(f"Recorded only as part of a total: {format_labels(availability.total_only_inputs)}.")
    if settings.method == "sum" and is_coma_undergraded(training):
        limits.append(
            "Patients with GCS 3 died more often with slight injuries than with serious ones, as when death "
            "comes before the injuries are found. So at GCS 3 the model tells no grade up to 4 from another."
        )
    if settings.method == "single-tree":
        limits.append("Single trees are not monotone: a worse injury can raise the predicted survival.")
    if settings.strategy == "published":
        limits.append("It explores only one family of trees, so its intervals are far too narrow.")
    return limits
