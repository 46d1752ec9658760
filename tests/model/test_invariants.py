"""Invariants of every tree-sum model, for any patient and any pattern of missing inputs."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import (
    BLUNT,
    BURN,
    FIELDS,
    GCS_PARTS,
    NOT_TESTABLE,
    REGIONS,
    SCREENING_FIELDS,
)

WORSENING = {
    "age": np.arange(15, 121, 3),
    "sbp": np.arange(130, -1, -2),
    **{part: np.arange(FIELDS[part].high, 0, -1) for part in GCS_PARTS},
    **{region: np.arange(7) for region in REGIONS},
}


def list_values(field):
    values = list(range(field.low, field.high + 1))
    return [*values, NOT_TESTABLE] if field.untestable_aliases else values


patients = st.fixed_dictionaries(
    {}, optional={field.name: st.sampled_from(list_values(field)) for field in SCREENING_FIELDS}
)


def make_supported(model, patient):
    is_supported = model.supports_injury_type(Patients.from_columns(patient))[0]
    return patient if is_supported else patient | {"injury_type": BLUNT}


@settings(max_examples=25)
@given(patient=patients)
def test_getting_worse_never_raises_survival_or_its_interval(monotone_model, patient):
    for name, values in WORSENING.items():
        prediction = monotone_model.predict(
            Patients.from_columns(make_supported(monotone_model, patient) | {name: values})
        )
        assert (np.diff(prediction, axis=1) <= 0).all(), name


@settings(max_examples=60)
@given(patient=patients, field=st.sampled_from(SCREENING_FIELDS))
@example(patient={"injury_type": BURN, "gcs_eye": 3}, field=FIELDS["upper_extremity"])  # nearly always 0
@example(
    patient={"injury_type": BURN, "age": 113, "head": 0, "spine": 0, "external": 0}, field=FIELDS["face"]
)
def test_prediction_with_a_missing_input_lies_within_its_completions(monotone_model, patient, field):
    others = {
        name: value for name, value in make_supported(monotone_model, patient).items() if name != field.name
    }
    filled = monotone_model.predict(Patients.from_columns(others | {field.name: list_values(field)})).survival
    imputed = monotone_model.predict(Patients.from_columns(others)).survival[0]
    assert np.nanmin(filled) - 0.005 <= imputed <= np.nanmax(filled) + 0.005


def test_single_and_batch_predictions_are_equal(monotone_model, incomplete_cohort):
    batch = incomplete_cohort.patients.take(slice(500))
    batched = np.array(monotone_model.predict(batch))
    for index in range(0, 500, 25):
        single = monotone_model.predict(Patients.from_columns(batch.get_patient(index)))
        np.testing.assert_array_equal(np.ravel(single), batched[:, index])
