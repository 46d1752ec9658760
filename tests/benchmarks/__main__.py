"""Print the benchmark results of docs/measurements.md as Markdown tables.

python tests/benchmarks titco.csv nass.csv [peers] [everyday] [sizes] [large] [accuracy]
"""

import argparse
import tempfile
from pathlib import Path

import accuracy
import commands
import library
import mixing
import sizes
from timing import format_duration, run_script

from traumasurv.cohorts.reading import read_cohort
from traumasurv.reports.rendering.document import ReportTable, render_markdown_block


def measure_common_tasks(titco_path):
    with tempfile.TemporaryDirectory() as directory:
        yield commands.measure_common_commands(Path(directory), titco_path)
    library_times = {f"`{name}`": seconds for name, seconds in library.measure_one_patient().items()}
    for title, times in (("Library", library_times), ("Window", run_script("window_latency.py"))):
        yield [[f"{title}, one patient", "Time"], *([name, format_duration(s)] for name, s in times.items())]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("titco", type=Path)
    parser.add_argument("nass", type=Path)
    parser.add_argument("parts", nargs="*", default=["peers", "everyday", "sizes", "large", "accuracy"])
    args = parser.parse_args()
    sections = {
        "peers": lambda: mixing.compare_samplers(read_cohort(args.titco), read_cohort(args.nass)),
        "everyday": lambda: measure_common_tasks(args.titco),
        "sizes": lambda: sizes.measure_interfaces([1_000, 15_000, 200_000]),
        "large": lambda: sizes.measure_training([15_000, 200_000, 2_000_000]),
        "accuracy": lambda: accuracy.build_tables(read_cohort(args.titco), read_cohort(args.nass)),
    }
    for section in args.parts:
        for header, *rows in sections[section]():
            print(render_markdown_block(ReportTable(header, rows)), end="\n\n", flush=True)


main()
