"""Minimum accuracy on real cohorts, with short chains. tests/benchmarks measures the default settings."""

import numpy as np

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.evaluation.folds import cross_predict
from traumasurv.evaluation.metrics import compute_metrics
from traumasurv.model.store import load_model
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort
from traumasurv.model.training_overlap import find_training_rows


def test_cross_validated_tree_sums_beat_triss_on_titco(titco):
    settings = TrainingSettings(trees=60, chains=4, burn_in=300, samples=200, thin=8)
    survival = cross_predict(titco, lambda subset, _: train_on_cohort(subset, settings)).survival
    rows = titco.usable & ~np.isnan(compute_clinical_scores(titco.patients).triss_low)
    metrics = compute_metrics(survival[rows], titco.survived[rows])
    assert metrics["auc"] > 0.857
    assert metrics["log_loss"] < 0.339
    assert 0.9 < metrics["slope"] < 1.1


def test_shipped_models_detect_their_training_cohorts(titco, nass):
    for name, cohort, other in (
        ("india", titco, nass),
        ("india-single-tree", titco, nass),
        ("us", nass, titco),
    ):
        card = load_model(name).card
        assert find_training_rows(card, cohort).sum() > 0.999 * card.patients
        assert not find_training_rows(card, other).any()


def test_us_model_is_calibrated_on_complete_records_without_vital_signs(nass):
    complete = nass.take(np.flatnonzero(~np.isnan(nass.patients["gcs_total"]))[::2])
    expected = np.sum(1 - load_model("us").predict(complete.patients).survival)
    assert 0.9 < expected / np.sum(complete.survived == 0) < 1.1
