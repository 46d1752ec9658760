"""The keys of `--json` are dataclass field names, so renaming a field would break users' scripts.

json_keys.txt lists the keys of release 2.0.0, one object per line. List indices are left out of the paths,
and `*` stands for keys that depend on the data.
"""

import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from traumasurv.cli.app import app
from traumasurv.cohorts.writing import build_export_frame
from traumasurv.reports.rendering.json_output import render_json

COMMANDS = (  # together they fill every optional object
    "audit {} --model india --from 2024-01-01 --where age>=5 --funnel unit",
    "audit {} --model india --where outcome=dead",
    "validate {} --model india",
    "validate {} --folds 2 --chains 2 --burn-in 20 --samples 20 --thin 1 --trees 5 --with Lactate",
    "survival-tree {} --folds 2",
)


def iter_key_paths(value, path, expected_paths):
    if isinstance(value, list):
        for item in value:
            yield from iter_key_paths(item, path, expected_paths)
    elif isinstance(value, dict):
        for key, item in value.items():
            key_path = f"{path}/*" if f"{path}/*" in expected_paths else f"{path}/{key}"
            yield key_path
            yield from iter_key_paths(item, key_path, expected_paths)


def test_json_key_paths_match_the_release(comparison, comparison_cohort, tmp_path):
    lines = Path(__file__).with_name("json_keys.txt").read_text(encoding="utf-8").splitlines()
    objects = (line.split(": ") for line in lines)
    expected = {f"{path}/{key}" for path, keys in objects for key in keys.split(" | ")}
    table, cohort_path = build_export_frame(comparison_cohort), tmp_path / "synthetic.csv"
    table["Lactate"] = np.random.default_rng(0).uniform(1, 9, len(table)).round(1)
    table.loc[::10, "rr"] = table.loc[::100, "outcome"] = None
    table.to_csv(cohort_path, index=False)

    actual = set(iter_key_paths(json.loads(render_json(comparison)), "compare", expected))
    for command in COMMANDS:
        arguments = [word.format(cohort_path) for word in command.split()]
        result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
        actual.update(iter_key_paths(json.loads(result.stdout), arguments[0], expected))
    assert actual == expected
