"""Reading wide files and files with invalid cells: time relative to pandas, memory and cancel latency.

python tests/benchmarks/hard_files.py
"""

import json
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import SEED, format_duration, run_script, time_call

from traumasurv.cohorts.mapping import ColumnMapping
from traumasurv.cohorts.reading import CohortFile
from traumasurv.reports.rendering.document import ReportTable, render_markdown_block

ROW_COUNT, UNUSED_COLUMN_COUNT = 300_000, 300
HEADERS = "id,age,sbp,rr,gcs_total,head,thorax,outcome"


def iter_test_files():
    """Yield (name, extra headers, function from row index to CSV row) for each test file."""
    integers = np.random.default_rng(SEED).integers
    inputs = integers([1, 60, 8, 3, 0, 0], [90, 180, 40, 16, 6, 6], (1999, 6))
    valid = [",".join([*map(str, values), "alive" if i % 9 else "dead"]) for i, values in enumerate(inputs)]
    unused = [",".join(map(str, integers(0, 1000, UNUSED_COLUMN_COUNT))) for _ in range(4999)]
    yield "Clean", "", lambda i: valid[i % 1999]
    unused_headers = "".join(f",x{i}" for i in range(UNUSED_COLUMN_COUNT))
    yield (
        f"{UNUSED_COLUMN_COUNT} unread columns",
        unused_headers,
        lambda i: f"{valid[i % 1999]},{unused[i % 4999]}",
    )
    yield "A third of the rows bad", "", lambda i: valid[i % 1999] if i % 3 else f"x{i}," * 6 + "alive"


def measure_read(path):
    timestamps = [time.perf_counter()]

    def record_progress(fraction):
        timestamps.append(time.perf_counter())

    CohortFile.from_path(path, progress=record_progress).to_cohort(ColumnMapping(), progress=record_progress)
    record_progress(1)
    seconds = timestamps[-1] - timestamps[0]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    ratio = seconds / time_call(lambda: pd.read_csv(path, low_memory=False))[0]
    return [
        f"{format_duration(seconds)}, {ratio:.1f}× pandas",
        f"{memory:.0f} MB",
        format_duration(float(np.diff(timestamps).max())),
    ]


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(measure_read(Path(sys.argv[1]))))
elif __name__ == "__main__":
    results = []
    with TemporaryDirectory() as directory:
        path = Path(directory, "patients.csv")
        for name, extra_headers, format_row in iter_test_files():
            with path.open("w") as file:
                file.write(f"{HEADERS}{extra_headers}\n")
                file.writelines(f"P{i},{format_row(i)}\n" for i in range(ROW_COUNT))
            results.append([name, *run_script("hard_files.py", path)])
    header = [f"{ROW_COUNT:,} rows", "Time", "Peak memory", "Longest wait for a cancel"]
    print(render_markdown_block(ReportTable(header, results)))
