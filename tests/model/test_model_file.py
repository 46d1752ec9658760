import pickle
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traumasurv.clinical.inputs import SCREENING_INPUTS
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.simulation import simulate
from traumasurv.errors import InputError
from traumasurv.model.store import SHIPPED_MODELS, load_model, save_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import train_on_cohort


@pytest.fixture(scope="module")
def model_path(trained_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.pkl"
    save_model(trained_model, path)
    return path


def load_bytes(data, directory):
    (path := directory / "changed.pkl").write_bytes(data)
    return load_model(path)


def test_model_round_trips(trained_model, model_path, incomplete_cohort):
    loaded, patients = load_model(model_path), incomplete_cohort.patients.take(slice(50))
    assert (loaded.card, loaded.checksum) == (trained_model.card, trained_model.checksum)
    np.testing.assert_array_equal(loaded.predict(patients), trained_model.predict(patients))


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_shipped_models_are_small_and_credited(name, tmp_path):
    model = load_model(name)
    save_model(model, tmp_path / "copy.pkl")
    assert (tmp_path / "copy.pkl").stat().st_size < 10e6
    assert model.card.name == name
    assert ("Traffic Safety" if name == "us" else "Laerdal") in model.card.credit


def test_version_1_model_presumes_coma_only_once_adapted_and_saving_keeps_its_answers(tmp_path):
    released = load_model(Path(__file__).parents[1] / "released/1.0.0/trained.pkl")
    in_arrest = Patients.from_columns({"age": 40, "sbp": 0, "rr": 0})
    for model, motor in ((released, np.nan), (adapt_to_cohort(released, simulate(300, seed=7)), 1)):
        save_model(model, tmp_path / "again.pkl")
        reloaded = load_model(tmp_path / "again.pkl")
        np.testing.assert_array_equal(reloaded.preprocess_patients(in_arrest)["gcs_motor"], [motor])
        np.testing.assert_array_equal(reloaded.predict(in_arrest), model.predict(in_arrest))


def test_a_pickle_never_runs_code(tmp_path, has_code):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(InputError, check=has_code("not_a_model_file")):
        load_bytes(pickle.dumps(Payload()), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data", [b"", b"id,age\n1,40\n", pickle.dumps([1]), pickle.dumps({"format": "other"})]
)
def test_non_model_file_is_rejected(data, tmp_path, has_code):
    with pytest.raises(InputError, check=has_code("not_a_model_file")):
        load_bytes(data, tmp_path)


def test_missing_truncated_and_newer_files_get_their_own_messages(model_path, tmp_path, has_code):
    with pytest.raises(InputError, match="india, us"):
        load_model("indai")
    with pytest.raises(InputError, check=has_code("truncated_model_file")):
        load_bytes(model_path.read_bytes()[:5000], tmp_path)
    with pytest.raises(InputError, check=has_code("newer_model_file")):
        load_bytes(pickle.dumps(pickle.loads(model_path.read_bytes()) | {"version": 3}), tmp_path)


@given(position=st.floats(0, 1, exclude_max=True), xor_mask=st.integers(1, 255))
def test_corrupt_byte_is_rejected_or_harmless(trained_model, model_path, position, xor_mask):
    data = bytearray(model_path.read_bytes())
    data[int(position**4 * len(data))] ^= xor_mask
    try:
        assert load_bytes(data, model_path.parent).checksum == trained_model.checksum
    except InputError as error:
        assert "changed.pkl" in str(error)


@pytest.mark.parametrize("error_type", [TypeError, KeyError, AttributeError, ValueError])
def test_a_bug_is_not_reported_as_a_damaged_model(model_path, monkeypatch, error_type):
    monkeypatch.setattr("traumasurv.model.store.Imputer", Mock(side_effect=error_type))
    with pytest.raises(error_type) as raised:
        load_model(model_path)
    assert not isinstance(raised.value, InputError)


def test_indices_are_validated_independently_of_the_checksum(trained_model):
    ensemble = trained_model.ensemble
    with pytest.raises(ValueError, match="features"):
        out_of_range = np.where(ensemble.feature < 0, ensemble.feature, 999)
        replace(trained_model, ensemble=replace(ensemble, feature=out_of_range))
    with pytest.raises(ValueError, match="whole trees"):
        replace(ensemble, feature=np.zeros_like(ensemble.feature))
    with pytest.raises(ValueError, match="shape"):
        replace(trained_model.imputer, conditional_tables=trained_model.imputer.conditional_tables[:, :5])
    with pytest.raises(ValueError, match="draw_count"):
        replace(trained_model, ensemble=ensemble.thin_draws(3))


def test_inputs_are_found_by_name_whatever_their_order(
    incomplete_cohort, quick_settings, trained_model, tmp_path
):
    reversed_inputs = dict(reversed(SCREENING_INPUTS.items()))
    save_model(
        train_on_cohort(incomplete_cohort, quick_settings, inputs=reversed_inputs), tmp_path / "backwards.pkl"
    )
    model, patients = load_model(tmp_path / "backwards.pkl"), incomplete_cohort.patients.take(slice(500))
    assert list(model.inputs) == list(reversed_inputs)
    assert abs(model.predict(patients).survival - trained_model.predict(patients).survival).mean() < 0.015
