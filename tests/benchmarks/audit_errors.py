"""Audit error rates over simulated and resampled hospitals: the table of docs/measurements.md.

python tests/benchmarks/audit_errors.py titco.csv nass.csv [--hospitals 300] [--only PART ...]

Each model is fitted once. Its predictions for a patient pool are reused by every hospital sampled from it.
"""

import argparse
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.clinical.screening import GCS_PARTS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.audit import trend
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, AuditData, BenchmarkPrediction
from traumasurv.evaluation.audit.funnel import Funnel
from traumasurv.evaluation.audit.subgroups import compare_subgroup_deaths
from traumasurv.evaluation.audit.verdict import determine_verdict
from traumasurv.evaluation.statistics.distributions import from_log_odds, to_log_odds
from traumasurv.model.registry import POPULATIONS
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.model.training.trainer import train_on_cohort
from traumasurv.reports.rendering.document import ReportTable, render_markdown_block

TEAM_COUNT = 8
HOSPITALS_PER_FIT = 3  # simulated hospitals per adapted model


@dataclass
class Pool:
    """A cohort with a benchmark's predictions for its rows."""

    cohort: Cohort
    benchmark: BenchmarkPrediction

    @classmethod
    def from_benchmark(cls, benchmark, cohort):
        scores = compute_clinical_scores(cohort.patients)
        return cls(cohort, BenchmarkPrediction.from_benchmark(benchmark, cohort.patients, scores))

    def sample(self, rng, size):
        rows = rng.choice(len(self.cohort), size, replace=False)
        return Pool(self.cohort.take(rows), self.benchmark.take_rows(rows))

    def to_audit_data(self, **changes):
        cohort = replace(self.cohort, **changes)
        return AuditData.from_cohort(cohort, compute_clinical_scores(cohort.patients), self.benchmark)


def sample_outcomes(rng, risks):
    return (rng.random(len(risks)) >= risks).astype(np.float32)


def scale_odds(risks, factor):
    return from_log_odds(to_log_odds(risks) + np.log(factor))


def format_rate(flags):
    return f"{np.mean(flags):.1%}"


def build_verdict_row(label, datasets):
    counts = Counter(determine_verdict(audit_data)[0] for audit_data in datasets)
    verdicts = "more", "fewer", "as expected", "cannot tell"
    return [label, *(f"{counts[verdict] / counts.total():.1%}" for verdict in verdicts)]


@cache
def cross_fit_halves(path):
    """Return (model, pool) for each half of the cohort at `path`. The model is trained on the other."""
    cohort = read_cohort(path)
    order = np.random.default_rng(0).permutation(len(cohort))
    subsets = [cohort.take(np.sort(rows)) for rows in np.array_split(order, 2)]
    return [
        (model := train_on_cohort(training), Pool.from_benchmark(model, test))
        for test, training in (subsets, subsets[::-1])
    ]


def sample_hospitals(path, size, hospital_count):
    rng = np.random.default_rng(size)
    for model, pool in cross_fit_halves(path):
        yield from ((model, pool.sample(rng, size)) for _ in range(hospital_count // 2))


def double_death_odds(hospital, rng):
    """Return audit data with doubled death odds: a survivor at risk p dies with probability p / (1 + p)."""
    risks = hospital.benchmark.risks
    survived = hospital.cohort.survived * sample_outcomes(rng, risks / (1 + risks))
    return hospital.to_audit_data(survived=survived)


def mask_gcs(model, hospital, outcome, rng):
    """Return audit data in which half of the patients with `outcome` have a missing GCS."""
    patients = hospital.cohort.patients
    missing = (hospital.cohort.survived == outcome) & (rng.random(len(patients)) < 0.5)
    patients = patients.replace(
        {name: np.where(missing, np.nan, patients[name]) for name in (*GCS_PARTS, "gcs_total")}
    )
    return Pool.from_benchmark(model, replace(hospital.cohort, patients=patients)).to_audit_data()


def measure_real_hospitals(args):
    """Return the verdict rates of hospitals resampled from the real cohorts, unchanged and perturbed."""
    rows, rng = [], np.random.default_rng(1)
    for name, path in (("NASS", args.nass), ("TITCO", args.titco)):
        for size in (300, 1000, 5000):
            datasets = (pool.to_audit_data() for _, pool in sample_hospitals(path, size, args.hospitals))
            rows.append(build_verdict_row(f"{size:,} {name} patients, unchanged", datasets))
    perturbations = {
        "odds of death doubled": lambda model, hospital: double_death_odds(hospital, rng),
        "half of deaths' GCS blanked": lambda model, hospital: mask_gcs(model, hospital, 0, rng),
        "half of survivors' GCS blanked": lambda model, hospital: mask_gcs(model, hospital, 1, rng),
    }
    for label, perturb in perturbations.items():
        datasets = (perturb(*hospital) for hospital in sample_hospitals(args.nass, 1000, args.hospitals))
        rows.append(build_verdict_row(f"1,000 NASS patients, {label}", datasets))
    return ReportTable(["Hospital", "More", "Fewer", "As expected", "Cannot tell"], rows)


def measure_adapted_models(args):
    """Return the alert rates of simulated hospitals against an adapted model, and against the true model."""
    india, results = load_model("india"), defaultdict(list)
    for earlier_count, seed in product((300, 500), range(args.hospitals // HOSPITALS_PER_FIT)):
        model = adapt_to_cohort(india, simulate(earlier_count, 10_000 * earlier_count + seed), seed=seed)
        later = Pool.from_benchmark(model, simulate(2000, seed))
        rng = np.random.default_rng([earlier_count, seed])
        changes = [("unchanged", 1)] * HOSPITALS_PER_FIT
        if earlier_count == 500:
            age_factor = np.where(later.cohort.patients["age"] >= 65, 4, 1)
            changes += [("odds doubled", 2), ("older patients' odds quadrupled", age_factor)]
        for change, factor in changes:
            risks = scale_odds(1 - later.cohort.metadata["true_survival"].to_numpy(), factor)
            audit_data = later.to_audit_data(survived=sample_outcomes(rng, risks))
            label = f"`india` adapted on their earlier {earlier_count}; {change}"
            results[label].append(compute_flags(audit_data))
    pool, rng = Pool.from_benchmark(india, simulate(2000, 0)), np.random.default_rng(5)
    results["`india`, with deaths drawn from it"] = [
        compute_flags(pool.to_audit_data(survived=sample_outcomes(rng, sample_risks(pool.benchmark, rng))))
        for _ in range(args.hospitals)
    ]
    header = [
        "2,000 simulated patients, against",
        "More or fewer",
        "As expected",
        "A subgroup",
        "A quarter",
        "CUSUM",
    ]
    rows = [[name, *map(format_rate, np.transpose(flags))] for name, flags in results.items()]
    return ReportTable(header, rows)


def sample_risks(benchmark, rng):
    """Return the risks of one random posterior draw of `benchmark`."""
    return (benchmark.risks - rng.choice(benchmark.draw_deviations, axis=1)).clip(0, 1)


def compute_flags(audit_data):
    """Return flags for an outlier verdict, "as expected", a subgroup alert, a quarter alert and CUSUM."""
    cohort = audit_data.cohort
    breakdowns = (
        compare_subgroup_deaths(audit_data, compute_clinical_scores(cohort.patients)),
        audit_data.compare_groups(trend.group_by_period(cohort, "quarter")),
    )
    flagged = (any(deaths.outside for deaths in groups.values()) for groups in breakdowns)
    verdict = determine_verdict(audit_data)[0]
    has_alarm = bool(trend.CusumCurve.from_audit_data(audit_data).alarm)
    return verdict in ("more", "fewer"), verdict == "as expected", *flagged, has_alarm


def measure_interval_coverage(args):
    """Return the coverage of the 95% ratio interval when every risk is multiplied by a known ratio."""
    rng, rows = np.random.default_rng(2), []
    for benchmark, name in ((TRISS_BENCHMARK, "TRISS"), (load_model("india"), "`india`")):
        pool = Pool.from_benchmark(benchmark, simulate(20_000, 3)).benchmark
        eligible = np.flatnonzero(pool.prediction.survival > 0.75)  # keeps 4 * risk below 1
        for death_count in (20, 100):
            covered = {ratio: [] for ratio in (0.5, 1, 2, 4)}
            for _ in range(args.hospitals // 30):
                size = round(death_count / pool.risks[eligible].mean())
                sample = pool.take_rows(rng.choice(eligible, size, replace=False))
                compute_interval = cache(sample.build_distribution(np.arange(size)).compute_ratio_interval)
                for ratio, _ in product(covered, range(300)):
                    risks = ratio * sample_risks(sample, rng)
                    low, high = compute_interval(int((1 - sample_outcomes(rng, risks)).sum()), 0.95)
                    covered[ratio].append(low <= ratio <= high)
            rows.append([f"{name}, {death_count} deaths expected", *map(format_rate, covered.values())])
    return ReportTable(["Intervals that hold a true ratio of", "0.5", "1", "2", "4"], rows)


def measure_funnel_alarms(args):
    """Return the funnel plot's false alarm rates, and its detection rate for one team with tripled odds."""
    rng, rows = np.random.default_rng(3), []
    cohorts = {
        "simulated": simulate(20_000, 4),
        "NASS": read_cohort(args.nass),
        "TITCO": read_cohort(args.titco),
    }
    teams = pd.DataFrame({"team": np.arange(2000) % TEAM_COUNT})  # `Pool.sample` shuffles the patients
    for benchmark in (*POPULATIONS, TRISS_BENCHMARK):
        model, false_alarms = TRISS_BENCHMARK if benchmark == TRISS_BENCHMARK else load_model(benchmark), []
        for cohort in cohorts.values():
            pool = Pool.from_benchmark(model, cohort)
            datasets = (
                pool.sample(rng, 2000).to_audit_data(unmapped_columns=teams) for _ in range(args.hospitals)
            )
            is_scored = (pool.benchmark.prediction.survival > 0).any()
            false_alarms.append(
                format_rate([any(get_team_flags(data)) for data in datasets]) if is_scored else "–"
            )
        pool, detected = Pool.from_benchmark(model, cohorts["simulated"]), []
        for _ in range(args.hospitals):
            hospital = pool.sample(rng, 2000)
            risks = scale_odds(
                1 - hospital.cohort.metadata["true_survival"], np.where(teams["team"] == 0, 3, 1)
            )
            audit_data = hospital.to_audit_data(unmapped_columns=teams, survived=sample_outcomes(rng, risks))
            detected.append(get_team_flags(audit_data)[0] == "above")
        rows.append([f"`{benchmark}`", *false_alarms, format_rate(detected)])
    return ReportTable(
        ["8 teams of 250, against", *(f"Any marked: {name}" for name in cohorts), "Tripled odds marked"], rows
    )


def get_team_flags(audit_data):
    return [unit.outside for unit in Funnel.from_audit_data(audit_data, "team").units.values()]


SECTIONS = {
    "adapted": measure_adapted_models,
    "real": measure_real_hospitals,
    "intervals": measure_interval_coverage,
    "teams": measure_funnel_alarms,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("titco", type=Path)
    parser.add_argument("nass", type=Path)
    parser.add_argument("--hospitals", type=int, default=300)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    args = parser.parse_args()
    with ProcessPoolExecutor(2) as executor:
        for table in [executor.submit(SECTIONS[section], args) for section in args.only]:
            print(render_markdown_block(table.result()), end="\n\n", flush=True)
