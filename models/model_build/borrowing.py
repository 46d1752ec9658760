"""Training on a cohort without vital signs or untestable GCS, by borrowing their effects from a donor."""

from dataclasses import replace

import numpy as np

from bayestrees.bart.sampler import TreeGroup
from bayestrees.chains import Schedule
from bayestrees.ensemble import PROBIT_SCALE, Ensemble, to_probability, to_probit
from bayestrees.parallel import map_blocks
from bayestrees.splits import LEAF
from bayestrees.types import Array
from traumasurv.clinical.inputs import SCREENING_INPUTS
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.cohort import Cohort
from traumasurv.model.features import FEATURES, encode_features
from traumasurv.model.imputation.estimation import fit_imputer
from traumasurv.model.imputation.imputer import Imputer
from traumasurv.model.survival import SurvivalModel
from traumasurv.model.training.data import InputAvailability, TrainingData
from traumasurv.model.training.diagnostics import fit_with_diagnostics
from traumasurv.model.training.priors import build_training_groups, get_feature_indices
from traumasurv.model.training.sampling import assign_draw_segments, fit_tree_sum
from traumasurv.model.training.trainer import DEFAULT_TRAINING_SETTINGS, TrainingSettings, assemble_model

BORROWED_VITALS = ["sbp", "rr"]
BORROWED_EFFECT_SD = 0.3  # of an effect between populations, on the log scale (probit scale for arrest)
_BORROWED_TREES, _BORROWED_SCALE = 20, 0.8
_ARREST_EFFECT_GRID = np.arange(-3 * PROBIT_SCALE, 1, PROBIT_SCALE // 32)
_ARREST_SCALE = 0.7  # of the half-normal prior on the arrest effect


def train_with_borrowed_vitals(
    cohort: Cohort, donor: Cohort, settings: TrainingSettings = DEFAULT_TRAINING_SETTINGS
) -> SurvivalModel:
    """Train a model on `cohort` with `settings`, on top of trees fitted to `donor`.

    Vital signs are imputed from the donor's distribution given the injuries, so that the shock which severe
    injuries already imply is not counted twice.
    """
    cohort, donor = cohort.take(cohort.usable), donor.take(donor.usable)
    tree_count, schedule = settings.resolve_size(len(cohort))
    donor_inputs = InputAvailability.from_patients(donor.patients, SCREENING_INPUTS)
    donor_patients, donor_imputer = donor_inputs.mask_inputs(donor.patients), donor_inputs.build_imputer(1)
    donor_data = TrainingData(donor_patients, donor.survived == 1, donor_imputer, settings.seed)

    def fit_model(patients: Patients) -> SurvivalModel:
        recorded = InputAvailability.from_patients(patients, SCREENING_INPUTS)
        rng = np.random.default_rng(settings.seed)
        skipped_parts = recorded.untestable_parts + recorded.ignored_inputs
        parts = [part for part in donor_inputs.untestable_parts if part not in skipped_parts]
        borrowed_names = [
            name
            for name in donor_inputs.usable_features
            if {*FEATURES[name].input_names} <= {*BORROWED_VITALS}
        ]
        borrowed_names += [f"{part}_untestable" for part in parts]
        local_names = [
            name
            for name in recorded.usable_features
            if name not in borrowed_names and {*FEATURES[name].input_names}.isdisjoint(BORROWED_VITALS)
        ]

        sample = _impute_vitals(recorded.patient_sample, donor_imputer)
        imputer = fit_imputer(donor_imputer.variables, sample, schedule.draw_count)
        training = TrainingData(recorded.mask_inputs(patients), cohort.survived == 1, imputer, settings.seed)
        reference = encode_features(imputer.select_first_draw().impute_levels(sample), donor_data.features)
        borrowed = _fit_donor_effects(donor_data, borrowed_names, local_names, tree_count, schedule)
        borrowed = borrowed.shift_sums(-borrowed.compute_sums(reference[:, :, :5000]).mean(axis=1))
        segments = assign_draw_segments(schedule, len(cohort)).ravel()
        scales = rng.lognormal(-(BORROWED_EFFECT_SD**2) / 2, BORROWED_EFFECT_SD, segments.max() + 1)
        borrowed = borrowed.scale_sums(scales[segments])

        base = borrowed.shift_sums(to_probit(training.survived.mean()))
        groups = build_training_groups(training, local_names, tree_count)
        fitted = fit_tree_sum(training, groups, schedule, None, base)
        ignored = [name for name in recorded.ignored_inputs if name not in BORROWED_VITALS]
        combined = replace(
            recorded, ignored_inputs=ignored, untestable_parts=recorded.untestable_parts + parts
        )
        model = assemble_model(cohort, combined, settings, training, fitted)
        card = replace(model.card, borrowed_tests=BORROWED_VITALS, borrowed_untestable=parts)
        return replace(model, card=card, ensemble=model.ensemble + _fit_arrest_tree(model, donor, rng))

    return fit_with_diagnostics(fit_model, cohort.patients, cohort.survived == 0, SCREENING_INPUTS)


def _fit_donor_effects(
    donor: TrainingData,
    borrowed_names: list[str],
    local_names: list[str],
    tree_count: int,
    schedule: Schedule,
) -> Ensemble:
    """Fit trees on the features `borrowed_names`, adjusted by trees on `local_names` that are discarded."""
    groups = [TreeGroup(_BORROWED_TREES, get_feature_indices(donor, borrowed_names), _BORROWED_SCALE)]
    groups += build_training_groups(donor, local_names, tree_count)
    return fit_tree_sum(donor, groups, schedule, None).ensemble.select_trees(slice(_BORROWED_TREES))


def _fit_arrest_tree(model: SurvivalModel, donor: Cohort, rng: np.random.Generator) -> Ensemble:
    """Fit the additional effect that makes `model` match the outcomes of `donor` patients in arrest.

    Cardiac arrest is nearly always fatal in every population. So the absolute outcome is transferred, and not
    its difference from that of other patients, which varies between populations.
    """
    arrest_index, patients = model.feature_names.index("arrest"), model.preprocess_patients(donor.patients)
    is_recorded = ~np.isnan(patients.get_rows([*BORROWED_VITALS, "gcs_motor"])).any(axis=0)
    levels = model.imputer.select_first_draw().impute_levels(patients)
    in_arrest = encode_features(levels, model.feature_definitions)[arrest_index, 0].view(bool)
    mask = is_recorded & model.supports_injury_type(patients) & in_arrest
    sums = to_probit(model.predict_draws(donor.patients.take(mask)))
    sign = np.where(donor.survived[mask, None], 1, -1)
    log_posterior = np.array(
        [np.log(to_probability(sign * (sums + x))).sum(axis=0) for x in _ARREST_EFFECT_GRID]
    )
    log_posterior -= (_ARREST_EFFECT_GRID[:, None] / PROBIT_SCALE / _ARREST_SCALE) ** 2 / 2
    effects = _ARREST_EFFECT_GRID[(log_posterior + rng.gumbel(size=log_posterior.shape)).argmax(axis=0)]
    effects = (effects + rng.normal(0, BORROWED_EFFECT_SD * PROBIT_SCALE, len(effects))).clip(max=0)
    return Ensemble(
        feature=np.tile(np.array([arrest_index, LEAF, LEAF], np.int16), len(effects)),
        threshold=np.zeros(3 * len(effects), np.uint8),
        value=np.outer(effects, [0, 0, 1]).astype(np.int16).ravel(),
        intercept=np.zeros(len(effects), np.int32),
    )


def _impute_vitals(patients: Patients, imputer: Imputer, draw_count: int = 64) -> Patients:
    def impute_block(rows: slice) -> Array:
        rng, block = np.random.default_rng(rows.start), patients.take(rows)
        levels = imputer.resample_draws(draw_count, rng).impute_levels(block)
        picks = rng.integers(draw_count, size=len(block))
        # An input that the whole block records has one row of levels instead of `draw_count`.
        vitals = [np.broadcast_to(levels[name], (draw_count, len(block))) for name in BORROWED_VITALS]
        return np.array(vitals)[:, picks, np.arange(len(block))]

    return patients.replace(dict(zip(BORROWED_VITALS, map_blocks(impute_block, len(patients)), strict=True)))
