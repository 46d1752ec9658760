"""A model with custom predictors, in the Patient view and in `predict`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.clinical.inputs import CustomPredictor
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.predictors import add_custom_predictors
from traumasurv.cohorts.simulation import simulate
from traumasurv.model.store import save_model
from traumasurv.model.training.trainer import TrainingSettings, train_on_cohort
from traumasurv.window.patient.form_state import PatientFormState

LONG_HEADER = "Anticoagulant <b>or</b> antiplatelet drug taken before the injury"


@pytest.fixture(scope="module")
def custom_cohort():
    """A synthetic cohort with custom columns. "source" is also the name of a `PatientDetails` field."""
    cohort, rng = simulate(500), np.random.default_rng(0)
    columns = {
        "Lactate": np.exp(rng.normal(1.4 - 0.7 * cohort.survived, 0.5)).round(1).astype(str),
        LONG_HEADER: rng.choice(["Y", "n"], 500),
        "source": rng.choice(["Scene", "Transfer", "Walk-in"], 500),
    }
    return replace(cohort, unmapped_columns=cohort.unmapped_columns.assign(**columns))


@pytest.fixture(scope="module")
def model_path(custom_cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("added") / "ours.pkl"
    cohort = add_custom_predictors(custom_cohort, ["Lactate:worse", LONG_HEADER, "source"])
    save_model(train_on_cohort(cohort, TrainingSettings(trees=20, chains=2)), path)
    return path


@pytest.fixture
def select_model(filled_window, qtbot):
    def select_and_wait(model):
        with qtbot.waitSignal(filled_window.session.models_changed, timeout=120_000):
            filled_window.session.select_model(model)

    return select_and_wait


@pytest.fixture
def view(filled_window, select_model, model_path, type_keys, qtbot):
    select_model(model_path)
    qtbot.waitUntil(filled_window.patient_view.form.editors["+Lactate"].isVisible)
    filled_window.patient_view.form.codes_editor.setFocus()
    type_keys("\t6.5\ny\nt")
    return filled_window.patient_view


def test_custom_inputs_are_entered_explained_and_reported(view, click_by_text, qtbot, tmp_path):
    assert [view.result.patient[name] for name in ("Lactate", LONG_HEADER, "source")] == [6.5, 1, 1]
    assert view.form_state.details.source == ""
    tabs = view.explanation_tabs
    qtbot.waitUntil(lambda: not tabs.is_busy, timeout=120_000)
    assert dict(tabs.current_panes[0].chart.get_rows())["Lactate: 6.5"] < 0

    click_by_text(tabs, "What if")
    qtbot.keyClicks(tabs.input_combo, "Lactate")
    qtbot.waitUntil(lambda: not tabs.is_busy, timeout=120_000)
    values, survival = tabs.current_panes[0].chart.plotItem.listDataItems()[0].getData()
    assert survival[0] > survival[-1]
    assert survival[abs(values - 6.5).argmin()] == pytest.approx(view.result.answers[0].estimate.survival)

    view.export_pdf(tmp_path / "report.pdf")
    qtbot.waitUntil((tmp_path / "report.pdf").exists, timeout=60_000)
    (page,) = PdfReader(tmp_path / "report.pdf").pages
    text = " ".join(page.extract_text().split())
    assert all(phrase in text for phrase in ("Lactate 6.5", f"{LONG_HEADER} yes", "source Transfer"))


def test_custom_values_persist_across_model_change_and_save(view, select_model, model_path, tmp_path):
    before = view.result
    select_model("india")
    assert view.form.editors.keys() <= FIELDS.keys()
    assert "Lactate" not in view.result.patient
    assert "not used by this model: " in view.unused_inputs_label.text()
    view.save_patient(tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text())["added"]["Lactate"] == "6.5"
    view.clear_patient()
    assert view.form_state.nonempty_texts == {}
    view.open_patient(tmp_path / "saved.json")
    select_model(model_path)
    assert view.result.patient == before.patient
    assert view.form.editors["+source"].currentText() == "Transfer"


def test_cohort_row_loads_its_custom_values(filled_window, view, custom_cohort):
    filled_window.session.set_cohort(custom_cohort)
    view.open_row(7)
    assert view.form.editors["+Lactate"].text() == custom_cohort.unmapped_columns["Lactate"][7].removesuffix(
        ".0"
    )
    assert view.form.editors["+source"].currentText() == custom_cohort.unmapped_columns["source"][7]


def invoke_predict(model, *options):
    return CliRunner().invoke(app, ["predict", "--model", str(model), "--json", *options])


def test_predict_accepts_custom_inputs_and_matches_the_window(view, model_path):
    texts = {name: text for name, text in view.form_state.nonempty_texts.items() if name in FIELDS}
    options = [f"--{name.replace('_', '-')}={text}" for name, text in texts.items()]
    options += ["--set", "lactate=6.5", "--set", f"{LONG_HEADER} = Y", "--set", "source=transfer"]
    (row,) = json.loads(invoke_predict(model_path, *options).stdout)
    assert row["survival"] == view.result.answers[0].estimate.survival
    (row,) = json.loads(invoke_predict(model_path, "--set", "lactate=900", "--set", "source=air").stdout)
    assert all(phrase in row["note"] for phrase in ("outside the range learned", "source counts as unknown"))


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        (["lactate"], "invalid_assignment"),
        (["lactate=high"], "invalid_value"),
        (["pulse=80"], "unknown_input"),
        (["lactate=1", "lactate=2"], "duplicate_value"),
        (["lactate=1", "Lactate=2"], "duplicate_value"),
    ],
)
def test_predict_rejects_an_invalid_set_option(model_path, settings, code):
    error = invoke_predict(model_path, *(f"--set={setting}" for setting in settings)).exception
    assert error.code == code
    assert settings[0].partition("=")[0] in str(error).lower()


def test_missing_code_of_a_custom_input_is_an_error(qapp):
    lactate = CustomPredictor.from_definition("Lactate", "Lactate", 0, (1.0, 9.0), missing_codes=(999,))
    form_state = PatientFormState(None)
    form_state.set_inputs({"Lactate": lactate})
    assert not form_state.errors
    form_state.set_text("+Lactate", "999")
    assert "999" in form_state.errors["+Lactate"]
