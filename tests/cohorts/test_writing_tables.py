import csv
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from traumasurv.cohorts.writing import validate_table_format, write_table
from traumasurv.errors import InputError

TEXTS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "{=A1}", "-5", "007"]
STALLED_SAVE_SCRIPT = """
import pathlib, sys, time
import pandas as pd
from traumasurv.cohorts.writing import write_table

def stall(fraction):
    if fraction > 0.5:
        print("midway", flush=True)
        time.sleep(60)

write_table(pd.DataFrame({"id": range(50_000)}), pathlib.Path(sys.argv[1]), progress=stall)
"""
FULL_DISK_SCRIPT = """
import pathlib, resource, sys
import pandas as pd
from traumasurv.cohorts.writing import InputError, write_table

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
try:
    write_table(pd.DataFrame({"id": range(int(sys.argv[2]))}), pathlib.Path(sys.argv[1]))
except InputError as error:
    print(error.code)
"""


def test_text_in_a_csv_never_becomes_a_formula(tmp_path):
    write_table(pd.DataFrame({"=heading": TEXTS}), tmp_path / "out.csv")
    cells = [cell for (cell,) in csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())]
    assert cells == ["'=heading", "'=1+1", "'+SUM(A1)", "'-2+3", "'@cmd", "{=A1}", "-5", "007"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("sign", "=+-@\uff1d\uff0b\uff0d\uff20")
def test_no_csv_cell_is_a_formula_under_any_list_separator(tmp_path, separator, sign):
    texts = [f"{prefix}{sign}SUM(1)" for prefix in ("", " ", "x;", "x; ", 'x;"', "x\t", "x\n", "x\r", "x,")]
    write_table(pd.DataFrame({"id": "a", "text": texts}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert sum(cell.count("SUM") for cell in cells) == len(texts)
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(sign)]


def test_csv_starts_with_a_utf8_bom(tmp_path):
    write_table(pd.DataFrame({"id": ["Zoë"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"\xef\xbb\xbfid\r\nZo\xc3\xab\r\n"


def test_text_in_a_workbook_never_becomes_a_formula(tmp_path):
    write_table(pd.DataFrame({"=heading": TEXTS}), tmp_path / "out.xlsx")
    cells = [cell for (cell,) in openpyxl.load_workbook(tmp_path / "out.xlsx").active]
    assert [cell.value for cell in cells] == ["=heading", *TEXTS[:5], -5, "007"]
    assert "f" not in {cell.data_type for cell in cells}


def test_numbers_have_seven_digits_in_both_formats(tmp_path):
    frame = pd.DataFrame({"id": list("abcde"), "value": [0.123456789, 25.0, 1.5e-9, None, float("inf")]})
    for suffix in ("csv", "xlsx"):
        write_table(frame, tmp_path / f"out.{suffix}")
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    assert lines[1:] == ["a,0.1234568", "b,25", "c,1.5e-09", "d,", "e,inf"]
    cells = [cell.value for _, cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active]
    assert cells[1:] == [0.1234568, 25, 1.5e-9, None, "inf"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_killed_save_leaves_the_existing_file_intact(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_table(pd.DataFrame({"id": ["earlier"]}), path)
    original = path.read_bytes()
    with subprocess.Popen(
        [sys.executable, "-c", STALLED_SAVE_SCRIPT, path], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline().strip() == b"midway"
        process.kill()
    assert path.read_bytes() == original


def test_cancelled_save_leaves_no_files(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_table(pd.DataFrame({"id": ["a"]}), tmp_path / "out.csv", progress=lambda fraction: 1 / 0)
    assert not list(tmp_path.iterdir())


def test_unsupported_format_or_row_count_is_rejected(tmp_path, has_code):
    with pytest.raises(InputError, check=has_code("unsupported_output_format")):
        validate_table_format(tmp_path / "out.pdf")
    with pytest.raises(InputError, match="1,048,575", check=has_code("too_many_worksheet_rows")):
        validate_table_format(tmp_path / "out.xlsx", 1_048_576)


def test_worksheet_above_the_zip64_limit_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 20_000)  # in place of 2 GiB
    write_table(pd.DataFrame({"id": range(2000)}), tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active.max_row == 2001


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(("row_count", "max_bytes"), [(5000, 20_000), (3, 2000)], ids=["rows", "packing"])
def test_full_disk_reports_an_error_and_leaves_no_files(tmp_path, row_count, max_bytes):
    command = [
        sys.executable,
        "-B",
        "-c",
        FULL_DISK_SCRIPT,
        tmp_path / "out.xlsx",
        str(row_count),
        str(max_bytes),
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.stdout.strip(), process.stderr) == ("write_failed", "")
    assert not list(tmp_path.iterdir())


def test_text_above_the_worksheet_cell_limit_is_rejected(tmp_path, has_code):
    with pytest.raises(InputError, match="Row 1 ", check=has_code("worksheet_row_too_large")):
        write_table(pd.DataFrame({"story": ["a" * 40_000]}), tmp_path / "out.xlsx")
