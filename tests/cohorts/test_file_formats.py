"""File-level parsing: worksheets, headers, quoting, encodings and size limits."""

import threading
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traumasurv.cohorts.io import workbook
from traumasurv.cohorts.io.reader import read_sheet
from traumasurv.cohorts.reading import read_cohort
from traumasurv.errors import InputError

CASES = Path(__file__).parents[1] / "cases"
KNOWN_HEADERS = {"id", "age", "sbp", "rr", "gcs", "gcs e", "gcs v", "gcs m", "ed sbp", "ed rr", "outcome"}


def load_sheet(path, **options):
    return read_sheet(path, lambda cell: cell.lower() in KNOWN_HEADERS, **options)


@pytest.fixture
def parse_text(tmp_path):
    def parse(text, name="a.csv"):
        (tmp_path / name).write_text(text, newline="")
        return load_sheet(tmp_path / name)

    return parse


def save_workbook(path, merges=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merges:
            sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize(("name", "patient_count"), [("stray-quote.tsv", 5), ("ditto-marks.csv", 100)])
def test_stray_quotation_marks_lose_no_row(name, patient_count):
    cohort = read_cohort(CASES / name)
    assert cohort.metadata["id"].tolist() == [str(number + 1) for number in range(patient_count)]
    assert cohort.usable.all()


@pytest.mark.parametrize("last_rows", ['4,20,6" blade\n', "4,20,none\n", "4,20,none\n" * 20_000], ids=len)
def test_unbalanced_quote_error_names_the_line(parse_text, last_rows, has_code):
    with pytest.raises(InputError, match="line 3 ", check=has_code("unclosed_quote")):
        parse_text(f'id,age,story\n1,30,"fell, twice"\n2,40,"found\n3,50,fall\n{last_rows}')


@given(st.lists(st.tuples(*[st.text('"a ', max_size=3)] * 2), min_size=1, max_size=5))
def test_quotation_marks_typed_anywhere_lose_no_row(tmp_path_factory, cell_pairs):
    path = tmp_path_factory.getbasetemp() / "quotes.csv"
    lines = [f"{index},{first},40,120,{last}\n" for index, (first, last) in enumerate(cell_pairs)]
    path.write_text("id,ward,age,sbp,story\n" + "".join(lines))
    assert load_sheet(path)["id"].tolist() == [str(index) for index in range(len(cell_pairs))]


def test_a_quoted_cell_may_hold_lines_and_separators(parse_text):
    sheet = parse_text('id,age,story\n1,30,"fell,\nthen, we hear, ran"\n2,40,""""\n')
    assert sheet["story"].tolist() == ["fell,\nthen, we hear, ran", '"']


def test_a_hidden_worksheet_is_not_read(find_diagnostic):
    cohort = read_cohort(CASES / "hidden-sheet.xlsx")
    assert cohort.survived.tolist() == [0, 1, 1]
    assert find_diagnostic(cohort, "hidden_worksheets").cells == ["Old copy"]
    assert "'Old copy'" in cohort.problems[0]


def test_patients_on_another_worksheet_are_reported(tmp_path):
    rows = [["id", "age"], [1, 30]]
    sheet = load_sheet(save_workbook(tmp_path / "a.xlsx", Spring=rows, Autumn=rows, Key=[["words"]]))
    diagnostics = sheet.attrs["diagnostics"]
    assert ("similar_worksheets", ["Autumn"]) in [(record.code, record.cells) for record in diagnostics]
    assert "'Autumn'" in diagnostics.problems[0]


def test_two_header_rows_in_a_workbook():
    cohort = read_cohort(CASES / "two-row-heading.xlsx")
    assert cohort.usable.tolist() == [True] * 4
    assert cohort.patients.get_rows(["gcs_eye", "gcs_verbal", "gcs_motor"])[:, 0].tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("header_rows", "expected"),
    [
        ("ID,Age,GCS,,,Outcome\n,,E,V,M,", "ID,Age,GCS E,GCS V,GCS M,Outcome"),
        (",,GCS,,,\nID,Age,E,V,M,Outcome", "ID,Age,GCS E,GCS V,GCS M,Outcome"),
        ("Patient,,Scene,,ED,\nID,Age,SBP,RR,SBP,RR", "ID,Age,Scene SBP,Scene RR,ED SBP,ED RR"),
        ("Patient,,Scene,,Ward,\nID,Age,SBP,RR,GCS,Outcome", "ID,Age,Scene SBP,Scene RR,GCS,Outcome"),
        ("ID,Age,SBP,RR,GCS,Team\n,months,mmHg,,,", "ID,Age months,SBP mmHg,RR,GCS,Team"),
        ("ID,Age,SBP,RR,GCS,Team\n--,---,---,--,---,----", "ID,Age,SBP,RR,GCS,Team"),
        ("Exported,today,,,,\nID,Age,SBP,RR,GCS,Team", "ID,Age,SBP,RR,GCS,Team"),
        ("ICU audit,,,,,\nID,Age,SBP,RR,GCS,Team", "ID,Age,SBP,RR,GCS,Team"),
    ],
)
def test_two_header_rows_in_text(parse_text, header_rows, expected):
    sheet = parse_text(f"{header_rows}\n1,2,3,4,5,6\n")
    assert (",".join(sheet.columns), sheet.index.tolist()) == (expected, [3])


def test_first_row_without_numbers_is_not_a_header(parse_text):
    assert len(parse_text("id,age,outcome,\nabc,,dead,see notes\nd,40,alive,\n")) == 2


def test_repeated_header_rows_are_skipped(parse_text):
    assert parse_text("id,age\n1,30\nid,age\n2,40\n").index.tolist() == [2, 4]


def test_merged_cell_is_copied_to_each_row(tmp_path):
    rows = [[], [None, "id", "age", "outcome"], [None, 1, 30, "alive"], [None, 2, 40], [None, 3, 50, "dead"]]
    sheet = load_sheet(save_workbook(tmp_path / "a.xlsx", ["D3:D4"], Sheet=rows))
    assert sheet.to_dict("list") == {
        "id": ["1", "2", "3"],
        "age": ["30", "40", "50"],
        "outcome": ["alive", "alive", "dead"],
    }


def test_error_and_boolean_cells_keep_their_text(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", Sheet=[["id", "sbp"], [1, 0], [2, False], [3, "#REF!"]])
    assert load_sheet(path)["sbp"].tolist() == ["0", "False", "#REF!"]


@pytest.mark.parametrize(
    ("name", "encoding", "word"), [("windows-1250", "cp1250", "Łódź"), ("gbk", "gbk", "急诊")]
)
def test_a_named_encoding_is_used(name, encoding, word):
    assert word in load_sheet(CASES / f"{name}.csv", encoding=encoding).iloc[0].tolist()


def test_uncertain_encoding_is_reported(tmp_path, has_code):
    diagnostics = load_sheet(CASES / "windows-1250.csv").attrs["diagnostics"]
    assert diagnostics[0].code == "assumed_encoding" and "'£ódŸ'" in diagnostics.summary[0]
    for options in ({}, {"encoding": "utf-8"}, {"encoding": "none such"}):
        with pytest.raises(InputError, check=has_code("unknown_encoding")):
            load_sheet(CASES / "gbk.csv", **options)


def test_encoding_is_detected_from_a_late_non_ascii_byte(tmp_path):
    (tmp_path / "a.csv").write_bytes(
        b"id,age,by\n" + b"1,30,%s\n" % (b"x" * 100) * 12_000 + b"2,40,Pe\xf1a\n"
    )
    assert load_sheet(tmp_path / "a.csv")["by"].iloc[-1] == "Peña"


def test_format_is_detected_from_content_not_extension(tmp_path, parse_text, has_code):
    with pytest.raises(InputError, check=has_code("markup_file")):
        read_cohort(CASES / "html-named-xls.xls")
    assert len(parse_text("id\tage\n1\t30\n", "a.xls")) == 1
    assert len(load_sheet(save_workbook(tmp_path / "b.csv", Sheet=[["id", "age"], [1, 30]]))) == 1


def test_oversized_workbook_is_rejected_before_loading(tmp_path, monkeypatch, has_code):
    monkeypatch.setattr(workbook, "_open_workbook", lambda *_: pytest.fail("loaded"))
    with pytest.raises(InputError, match="CP1048576", check=has_code("distant_cell")):
        read_cohort(CASES / "far-stray-cell.xlsx")
    path = save_workbook(tmp_path / "a.xlsx", Sheet=[["id", "age"], {"XFD": "x"}, *[[1, 30]] * 400])
    with pytest.raises(InputError, match="XFD2", check=has_code("distant_cell")):
        read_cohort(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, check=has_code("workbook_too_large")):
        read_cohort(path)


def test_distant_cell_in_an_ods_file_is_reported(tmp_path, has_code):
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    gap, cell = (
        '<table:table-cell table:number-columns-repeated="27"/>',
        '<table:table-cell office:value-type="string"/>',
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", row(1, cell) + row(999_998, gap) + row(1, gap + cell))
    with pytest.raises(InputError, match="AB1000000", check=has_code("distant_cell")):
        read_cohort(tmp_path / "a.ods")


def test_numbers_under_a_merged_header_are_headers(tmp_path):
    rows = [["id", "age", "AIS"], [None, None, 1, 2], [1, 30, 140602.3, 450202.2]]
    sheet = load_sheet(save_workbook(tmp_path / "a.xlsx", ["A1:A2", "B1:B2", "C1:D1"], Sheet=rows))
    assert (sheet.columns.tolist(), len(sheet)) == (["id", "age", "AIS 1", "AIS 2"], 1)


def test_two_ditto_marks_on_a_line_shift_no_value(read_csv):
    cohort = read_csv('id,ward,bed,age,sbp,pulse\n1,East,4,30,120,80\n2,",",40,110,90\n')
    assert cohort.rejected.tolist() == [False, True]


def test_a_cancel_does_not_wait_for_a_workbook_to_load(monkeypatch):
    loading, released = threading.Event(), threading.Event()

    def cancel(fraction):
        if loading.is_set():
            raise KeyboardInterrupt

    monkeypatch.setattr(workbook, "_load_worksheet", lambda *_: (loading.set(), released.wait(60)))
    with pytest.raises(KeyboardInterrupt):
        load_sheet(CASES / "hidden-sheet.xlsx", progress=cancel)
    released.set()
