import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from typer.testing import CliRunner

import traumasurv_models
from traumasurv import error_log
from traumasurv.cli import app, outputs
from traumasurv.errors import InputError
from traumasurv.files import write_atomically
from traumasurv.model.store import load_model, save_model

MODELS_DIRECTORY = Path(traumasurv_models.__file__).parent
FILES = {
    "other.csv": b"id,age\n1,45\n",
    "frame.pkl": pickle.dumps({"age": [45]}),
    "model.pkl": (MODELS_DIRECTORY / "us.pkl").read_bytes(),
    "report.pdf": b"%PDF-1.4",
    "mapping.json": b'{"columns": {}, "format": "trauma-survival mapping"}',
}
COMMAND_OUTPUTS = {
    "train absent.csv --out": "model.pkl",
    "adapt absent.csv --model us --out": "model.pkl",
    **{f"{name} absent.csv --model us --pdf": "report.pdf" for name in ("audit", "validate")},
    **{f"{name} absent.csv --pdf": "report.pdf" for name in ("compare", "survival-tree")},
    "predict --age 45 --model absent.pkl --pdf": "report.pdf",
}


def get_error(command, *arguments):
    error = CliRunner().invoke(app.app, [*command.split(), *map(str, arguments)]).exception
    assert isinstance(error, InputError)
    return error


def run_main(script, *arguments, **environment):
    command = [sys.executable, "-c", f"import sys\nfrom traumasurv.cli import app\n{script}\napp.main()"]
    return subprocess.run([*command, *arguments], capture_output=True, env=os.environ | environment)


@pytest.fixture
def work_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    yield tmp_path
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == FILES


@pytest.mark.parametrize("command", COMMAND_OUTPUTS)
def test_output_path_is_validated_before_reading(command, work_directory, qapp):
    for name in FILES:
        error = get_error(command, name)
        if name == COMMAND_OUTPUTS[command]:
            assert "absent" in str(error)
        else:
            assert error.code == "output_not_replaceable"
    assert get_error(command, work_directory).code == "output_not_replaceable"
    assert get_error(command, "nowhere/new").code == "output_directory_missing"
    assert get_error(command, MODELS_DIRECTORY / "us.pkl").code == "output_among_shipped_models"


def test_file_of_another_type_is_never_overwritten(work_directory, has_code):
    with pytest.raises(InputError, match="model", check=has_code("output_not_replaceable")):
        save_model(load_model("us"), work_directory / "other.csv")
    with (
        pytest.raises(InputError, match="patient", check=has_code("output_not_replaceable")),
        write_atomically(work_directory / "mapping.json") as temporary_path,
    ):
        temporary_path.write_text('{"format": "trauma-survival patient"}')


def test_annotated_outputs_are_validated_against_all_other_paths(work_directory, qapp, has_code):
    @outputs.validate_output_paths
    def run_command(
        earlier: list[Path],
        review: Annotated[Path | None, outputs.validate_table_output],
        figures: Annotated[Path | None, outputs.validate_figures_output],
    ):
        pass

    run_command(earlier=[], review=Path("other.csv"), figures=Path("new"))
    for review, figures, code in [
        (Path("other.csv"), None, "output_is_input"),
        (Path("review.txt"), None, "unsupported_output_format"),
        (None, Path("report.pdf"), "not_a_directory"),
        (Path("new.csv"), work_directory / "new.csv", "duplicate_output"),
    ]:
        with pytest.raises(InputError, check=has_code(code)):
            run_command(earlier=[work_directory / "other.csv"], review=review, figures=figures)


def test_missing_qt_library_is_reported_before_reading(work_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "PySide6.QtWidgets", None)
    error = get_error("audit absent.csv --model us --pdf new.pdf")
    assert error.code == "missing_system_library" and "libegl1" in str(error)


def test_library_parameters_in_an_error_are_shown_as_options():
    process = run_main(
        "def raise_error(**_):\n"
        "    raise app.InputError('`insist` `predictors` `first_day` `last` `mapping` `burn_in` `level`')\n"
        "app.app.__class__.__call__ = staticmethod(raise_error)"
    )
    assert process.returncode == 2
    assert process.stderr.split()[1:] == b"--insist --with --from --last --mapping --burn-in `level`".split()


def test_redirected_output_is_utf8_under_a_windows_code_page():
    process = run_main("app.app = lambda **_: print('−0.3 ≤ Łódź')", PYTHONIOENCODING="cp1252")
    assert process.stdout.decode().strip() == "−0.3 ≤ Łódź"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without telling it")
def test_sigterm_during_a_write_leaves_no_files(work_directory):
    process = run_main(
        "import os, pathlib, signal; from traumasurv.files import write_atomically\n"
        "def write(**_):\n"
        "    with write_atomically(pathlib.Path('other.csv')) as scratch:\n"
        "        scratch.with_name('part').write_text('Zoë, 45')\n"
        "        os.kill(os.getpid(), signal.SIGTERM)\n"
        "app.app = write"
    )
    assert process.returncode == -signal.SIGTERM


def test_an_unexpected_error_is_logged_with_its_causes_and_no_value(tmp_path, monkeypatch):
    patient = "-".join(["MRN", "4711"])

    def look_up(**_):
        try:
            {}[patient]
        except KeyError as error:
            error.add_note(patient)
            raise RuntimeError(patient) from error

    monkeypatch.setattr(error_log, "get_log_path", lambda: tmp_path / "logs/errors.log")
    monkeypatch.setattr(app, "app", look_up)
    monkeypatch.setattr(app, "install_cleanup_handlers", lambda: None)
    with pytest.raises(SystemExit) as exit_info:
        app.main()
    assert str(error_log.get_log_path()) in exit_info.value.code
    entry = error_log.get_log_path().read_text()
    assert all(text in entry for text in ("RuntimeError", "KeyError", "in look_up", "{}[patient]"))
    assert patient not in entry


def test_log_entry_is_shown_if_the_log_is_unwritable(tmp_path, monkeypatch):
    monkeypatch.setattr(error_log, "get_log_path", lambda: tmp_path)
    assert "\nZeroDivisionError\n" in error_log.log_unexpected_error(ZeroDivisionError())
