"""Rewrite the tables of docs/measurements.md. Check afterwards that its text still agrees with them.

python tests/benchmarks/comparison_tables.py titco-development.csv nass-development.csv
"""

import re
import sys
from pathlib import Path

from traumasurv.cohorts.reading import read_cohort
from traumasurv.evaluation.comparison.analysis import compare
from traumasurv.evaluation.subgroups import get_injury_counts
from traumasurv.reports.comparison import build_comparison_report
from traumasurv.reports.paired_comparison import build_differences_table, build_method_metrics_table
from traumasurv.reports.rendering.document import ReportTable, render_markdown_block

DOCUMENT_PATH = Path(__file__).parents[2] / "docs/measurements.md"


def build_tables(titco, nass):
    """Return the result tables in document order."""
    counts = get_injury_counts(nass)
    india, us = compare(titco), compare(nass.take((counts >= 11) & (counts <= 15)))
    *_, scores, importance, pairs = (
        b for b in build_comparison_report(india).blocks if isinstance(b, ReportTable)
    )
    india_tables, us_tables = (
        [build_method_metrics_table(c.standings), build_differences_table(c.standings)] for c in (india, us)
    )
    return [*india_tables, scores, *us_tables, importance, pairs]


def main():
    new_tables = iter(build_tables(*(read_cohort(Path(name)) for name in sys.argv[1:])))
    methods, heading, results = DOCUMENT_PATH.read_text(encoding="utf-8").partition(
        "## Comparison with other methods"
    )
    results = re.sub(
        r"(?<=\n\n)(?!\| Finding)(\|.*\n)+", lambda _: render_markdown_block(next(new_tables)) + "\n", results
    )
    DOCUMENT_PATH.write_text(methods + heading + results, encoding="utf-8")


if __name__ == "__main__":
    main()
