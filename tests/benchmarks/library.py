"""Time the library API on a cohort written by commands.py, relative to pandas where it has an equivalent.

python tests/benchmarks/library.py SIZE DIRECTORY
"""

import json
import sys
from functools import partial
from pathlib import Path

import pandas as pd
from timing import SEED, time_call

import traumasurv
from traumasurv.cohorts.simulation import simulate
from traumasurv.cohorts.writing import write_table
from traumasurv.model.assessment import assess
from traumasurv.model.explanation.local_effects import compute_contributions, compute_what_if
from traumasurv.model.store import load_model


def measure_one_patient():
    load_seconds, model = time_call(partial(load_model, "india"), 3)
    patient = simulate(1, SEED).patients.get_patient(0)
    calls = {
        "assess": partial(assess, [model], patient),
        "compute_contributions": partial(compute_contributions, model, patient),
        "compute_what_if": partial(compute_what_if, model, patient, "sbp"),
    }
    return {"load_model": load_seconds} | {name: time_call(call, 7)[0] for name, call in calls.items()}


def measure_cohort_calls(size, directory):
    timings, model = {}, load_model("india")

    def record_time(name, function, baseline=None):
        seconds, result = time_call(function)
        timings[name] = seconds, f"{seconds / time_call(baseline)[0]:.1f}× pandas" if baseline else ""
        return result

    csv_path = directory / f"{size}.csv"
    cohort = record_time(
        "read CSV", partial(traumasurv.read_cohort, csv_path), partial(pd.read_csv, csv_path)
    )
    scored = record_time("score a DataFrame", partial(model.score, pd.read_csv(csv_path)))
    output_path = directory / "out.csv"
    record_time(
        "write CSV",
        partial(write_table, scored, output_path),
        partial(scored.to_csv, output_path, index=False),
    )
    record_time("adapt", partial(traumasurv.adapt, model, cohort))
    record_time("validate", partial(traumasurv.validate, model, cohort))
    record_time("audit, with units", partial(traumasurv.audit, model, cohort, funnel="unit"))
    return timings


if __name__ == "__main__":
    print(json.dumps(measure_cohort_calls(int(sys.argv[1]), Path(sys.argv[2]))))
