"""No value of an unread column, and no identifier in typed text, reaches a default output."""

import dataclasses
import random
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from pypdf import PdfReader
from PySide6.QtCore import QSettings
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget
from typer.testing import CliRunner

import traumasurv
from traumasurv.cli.app import app
from traumasurv.cohorts.mapping import ColumnMapping
from traumasurv.cohorts.predictors import add_custom_predictors, list_predictor_candidates
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.error_log import get_log_path, log_unexpected_error
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.reports.rendering.document import ReportDocument
from traumasurv.reports.rendering.figures import write_figures
from traumasurv.reports.validation_pdf import write_validation_pdf
from traumasurv.review.case_index import CaseIndex
from traumasurv.review.cases import TEXT_FIELDS
from traumasurv.review.database import ReviewDatabase, ReviewSettings
from traumasurv.window.cohort.loader import CohortLoader
from traumasurv.window.session import Session

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"
ROW_COUNT = 160
HEADER_WORDS = ["Triage", "Cause", "Airway", "Procedure", "Surgeon", "Chart", "Remarks", "Transport", "Unit"]
LEAK_FILE_PATTERN = (
    r"zorba|quill|okaforx|lindqvistx|nakamurax|abelardx|brontex|mbekix|rossix|tanakax|marthx|peterx|elm rd"
    r"|\bhiv\b|tr7\d{4}|\b2033\b|1941|0770 09"
)


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def run_audit(export_path, directory, *options):
    directory.mkdir()
    outputs = ["--pdf", directory / "a.pdf", "--verdicts", directory / "v.xlsx"]
    run_command("audit", export_path, *outputs, *options)


def copy_leak_review(directory):
    return shutil.copy(CASES_DIRECTORY / "leak.review", directory)


def adapt_and_save_model(cohort, path):
    traumasurv.save_model(model := adapt_to_cohort(traumasurv.load_model("india"), cohort), path)
    return model


def extract_text(path):
    """Return the lower-case text of the file `path`, or of all files under that directory except images."""
    if path.is_dir():
        return "\n".join(extract_text(child) for child in path.iterdir() if child.suffix != ".png")
    if path.suffix == ".pdf":
        return " ".join(" ".join(page.extract_text().split()) for page in PdfReader(path).pages).lower()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content = b" ".join(map(archive.read, archive.namelist()))
    else:
        content = path.read_bytes()
    text = content.decode(errors="replace").lower()
    return re.sub(r"<[^<>]*>", " ", text) if path.suffix in (".svg", ".xlsx") else text


@dataclasses.dataclass
class TokenFactory:
    rng: random.Random
    tokens: set[str] = dataclasses.field(default_factory=set)

    def create_word(self):
        self.tokens.add(word := "".join(self.rng.choices("bcdfghjklmnpqrstvwxz", k=9)))
        return self.rng.choice([str.lower, str.upper, str.capitalize])(word)

    def create_number(self):
        self.tokens.add(number := str(self.rng.randrange(10**6, 10**7)))
        return number

    def find_tokens(self, text):
        return self.tokens.intersection(
            re.findall(r"(?=([a-z]{9}))", text) + re.findall(r"(?<![\d.])\d+", text)
        )


def build_planted_export(factory):
    """Return an export with tokens in its ids and under random headers, and those headers."""
    rng, rows = factory.rng, range(ROW_COUNT)
    names, numbers = ([create() for _ in range(3)] for create in (factory.create_word, factory.create_number))
    columns = [
        [rng.choice(names) for _ in rows],
        [rng.choice(numbers) for _ in rows],
        [factory.create_number() for _ in rows],
        [f"{factory.create_word()} {factory.create_word()}" for _ in rows],
        [f"the bleed was seen by {factory.create_word()} in the night" for _ in rows],
    ]
    headers = [f"{rng.choice(HEADER_WORDS)} {rng.choice('qxz')}{index}" for index in range(len(columns))]
    planted = dict(zip(headers, columns, strict=True)) | {
        factory.create_word(): [rng.choice(names) for _ in rows],  # the header itself is an identifier
        "Mechanism": [f"fall near {factory.create_word()}" for _ in rows],
        "id": [factory.create_word() for _ in rows],
    }
    frame = build_export_frame(simulate(ROW_COUNT, seed=rng.randrange(100))).astype(object)
    frame = frame.drop(columns=["unit", "synthetic", "true_survival"]).assign(**planted)
    frame.loc[frame.index[frame["outcome"] == "dead"][-1], "sbp"] = factory.create_word()
    return frame, list(planted)


def test_planted_tokens_reach_no_default_output(qapp, tmp_path):
    factory, output_directory = TokenFactory(random.Random(1)), tmp_path / "outputs"
    output_directory.mkdir()
    frame, headers = build_planted_export(factory)
    frame.to_csv(export_path := tmp_path / "first.csv", index=False)
    frame[ROW_COUNT // 2 :].to_csv(next_path := tmp_path / "next.csv", index=False)
    cohort = read_cohort(export_path)
    assert factory.find_tokens(extract_text(export_path)) == factory.tokens

    review = ReviewDatabase.create(tmp_path / "our.review", ReviewSettings("St Elsewhere"))
    case_index = CaseIndex(review, cohort)
    for row in frame.index[frame["outcome"] == "dead"][[0, -2, -1]]:
        cells = [frame.loc[index, header].swapcase() for index in (row, 1) for header in headers]
        texts = dict.fromkeys(TEXT_FIELDS, f"Buy a warmer: {', '.join(cells)}")
        match = case_index.update_entry(case_index.get_by_row(row), is_selected=True, **texts)
        assert not factory.find_tokens(f"{match.case.record} {match.case.checked_texts}".lower())

    candidates = [x.header for x in list_predictor_candidates(cohort) if not x.rejection_reason]
    adapt_and_save_model(add_custom_predictors(cohort, candidates), output_directory / "ours.pkl")
    options = ["--review", review.path, "--model", "triss", "--funnel", headers[0]]
    condition = f"{headers[3]}!={frame.loc[1, headers[3]]}"
    figures_option = ["--figures", output_directory / "figures"]
    run_audit(export_path, output_directory / "first", *options, *figures_option, "--where", condition)
    run_audit(next_path, output_directory / "next", *options)
    try:
        int(frame.loc[0, headers[3]])
    except ValueError as error:
        log_unexpected_error(error)

    for path in (*output_directory.iterdir(), get_log_path()):
        assert not factory.find_tokens(extract_text(path)), path.name
    for name in ("first/a.pdf", "next/a.pdf", "next/v.xlsx"):
        assert "buy a warmer" in extract_text(output_directory / name)


def test_planted_tokens_reach_no_settings(qtbot, tmp_path):
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path / "settings"))
    factory = TokenFactory(random.Random(2))
    build_planted_export(factory)[0].to_csv(export_path := tmp_path / "first.csv", index=False)
    qtbot.addWidget(parent := QWidget())
    loader = CohortLoader(session := Session(parent), parent)
    with qtbot.waitSignal(session.cohort_changed, timeout=60_000):
        loader.open_cohort(export_path, ColumnMapping(codes={"gender": {"male": "male"}}))
    session.settings.sync()
    text = extract_text(tmp_path / "settings")
    assert "gender" in text and not factory.find_tokens(text)


def test_insisted_predictors_are_on_the_card_but_not_in_reports(qapp, tmp_path):
    export_path, model_path = CASES_DIRECTORY / "leak.csv", tmp_path / "ours.pkl"
    cohort = add_custom_predictors(read_cohort(export_path), ["Chart", "Surgeon"], insist=True)
    model = adapt_and_save_model(cohort, model_path)
    for header in ("'Chart'", "'Surgeon'"):
        assert any(header in limit and "holds those values" in limit for limit in model.card.limits)
    invalid_path = tmp_path / "invalid.csv"
    invalid_path.write_text(export_path.read_text().replace("female,blunt,97,", "female,blunt,Quillaa,", 1))
    validation = traumasurv.validate(model, read_cohort(invalid_path))
    write_validation_pdf(validation, tmp_path / "named.pdf", identified=True)
    assert {"quill", "rossix"} <= set(re.findall(LEAK_FILE_PATTERN, extract_text(tmp_path / "named.pdf")))
    (directory := tmp_path / "outputs").mkdir()
    write_validation_pdf(validation, directory / "v.pdf")
    run_audit(export_path, directory / "audit", "--review", copy_leak_review(tmp_path), "--model", model_path)
    assert not re.findall(LEAK_FILE_PATTERN, extract_text(directory))


@pytest.mark.parametrize("name", ["leak.csv", "leak-next.csv"])
def test_leak_files_print_no_identifiers(qapp, tmp_path, name):
    run_audit(CASES_DIRECTORY / name, tmp_path / "outputs", "--review", copy_leak_review(tmp_path))
    text = extract_text(tmp_path / "outputs")
    assert not re.findall(LEAK_FILE_PATTERN, text)
    assert ("write to the family of" in text) == (name == "leak.csv")


def test_safe_option_shows_only_that_column(qapp, tmp_path):
    review_path = copy_leak_review(tmp_path)
    command = ["audit", str(CASES_DIRECTORY / "leak.csv"), "--review", review_path, "--model", "triss"]
    run_command(*command, "--pdf", tmp_path / "a.pdf", "--safe", "chart")
    assert set(re.findall(LEAK_FILE_PATTERN, extract_text(tmp_path / "a.pdf"))) == {"2033"}
    assert CliRunner().invoke(app, [*command, "--safe", "id"]).exception.code == "unknown_column"


def test_default_figures_remove_only_our_earlier_funnel(qapp, tmp_path):
    command = ["audit", CASES_DIRECTORY / "leak.csv", "--model", "triss", "--figures", tmp_path]
    run_command(*command, "--funnel", "Surgeon", "--identify")
    assert "rossix" in extract_text(tmp_path / "funnel.svg")
    write_figures(ReportDocument("", []), {}, tmp_path)
    assert not list(tmp_path.glob("funnel.*"))
    assert not re.findall(LEAK_FILE_PATTERN, extract_text(tmp_path))
    (tmp_path / "funnel.svg").write_text("<svg/>")
    QImage(8, 8, QImage.Format.Format_RGB32).save(str(tmp_path / "funnel.png"))
    write_figures(ReportDocument("", []), {}, tmp_path)
    assert len(list(tmp_path.glob("funnel.*"))) == 2
