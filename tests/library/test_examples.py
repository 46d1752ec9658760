"""Run each page's Python examples in order, in a directory that holds a synthetic registry.csv."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/released/*/examples.md")]
EXAMPLES = {
    page.relative_to(ROOT).as_posix(): examples
    for page in sorted(PAGES)
    if (
        examples := re.findall(
            r"^```py(?:thon)?\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
        )
    )
}


def test_the_examples_are_found():
    assert {
        "docs/reference/library.md",
        "tests/released/1.0.0/examples.md",
        "tests/released/2.0.0/examples.md",
    } <= EXAMPLES.keys()


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("registry.csv").write_bytes((files("traumasurv_assets") / "synthetic-cohort.csv").read_bytes())
    namespace = {}
    for number, example in enumerate(EXAMPLES[page], start=1):
        exec(compile(example, f"{page}, example {number}", "exec"), namespace)
