"""Accuracy with ICD-10 codes instead of a coder's AIS. The ICD table and the model are fitted within folds.

Each figure is given without and with the table's corrections. ICD_DIRECTORY has the crosswalk and
ciren-pairs.csv.

python tests/benchmarks/icd.py titco.csv ICD_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from model_build.icd_table import ICD_CORRECTIONS, extract_titco_diagnoses, fit_icd_table, read_crosswalk
from traumasurv.clinical import injury_codes
from traumasurv.clinical.grading import CodedInjuries, estimate_grades
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.scores import compute_clinical_scores, compute_iss_range
from traumasurv.clinical.screening import REGIONS
from traumasurv.cohorts.reading import read_cohort
from traumasurv.evaluation.folds import assign_stratified_folds, fit_fold_models
from traumasurv.model.training.trainer import train_on_cohort
from traumasurv.reports.rendering.document import ReportTable, render_markdown_block

CORRECTIONS_BY_LABEL = {"ICD-10, uncorrected": (), "ICD-10": ICD_CORRECTIONS}


def fit_tables(titco, crosswalk):
    """Return the ICD tables fitted to `titco` and `crosswalk`, keyed like `CORRECTIONS_BY_LABEL`."""
    diagnoses = extract_titco_diagnoses(titco)
    return {
        label: injury_codes.parse_icd_table(
            fit_icd_table(titco.patients, diagnoses, crosswalk, corrections).splitlines()
        )
        for label, corrections in CORRECTIONS_BY_LABEL.items()
    }


def build_ciren_table(path, tables):
    """Compare each injury's AIS grade at `path` with the median grade of its first ICD-10 code."""
    pairs = pd.read_csv(path, dtype=str).dropna(subset="icd_1")
    injuries = map(injury_codes.parse_ais_code, pairs["ais_code"])
    coded = np.array([injury.grade if injury else None for injury in injuries], float)
    indices = np.arange(len(pairs))
    diagnoses = CodedInjuries(indices, indices, pairs["icd_1"].tolist())
    ungraded = Patients.from_columns({"age": np.full(len(pairs), np.nan)})
    lines = [["CIREN", "Injuries", "Same grade", "Within 1", "Coded 3 or more", "Same grade among those"]]
    for label, table in tables.items():
        errors = abs(estimate_grades(ungraded, diagnoses, table).get_rows(REGIONS).max(axis=0) - coded)
        serious_errors, errors = errors[~np.isnan(errors) & (coded >= 3)], errors[~np.isnan(errors)]
        lines.append(
            [label, f"{len(errors):,}", f"{(errors == 0).mean():.1%}", f"{(errors <= 1).mean():.1%}"]
        )
        lines[-1] += [f"{len(serious_errors):,}", f"{(serious_errors == 0).mean():.1%}"]
    return lines


def build_tables(titco, crosswalk, models):
    coded = titco.patients
    ungraded = coded.replace(dict.fromkeys([*REGIONS, "iss", "niss", "spine_level"], np.nan))
    labels = ("No injuries", *CORRECTIONS_BY_LABEL, "Coder's AIS")
    results = {label: np.full((4, len(titco)), np.nan) for label in labels}
    for held_out, model in models:
        tables = fit_tables(titco.take(~held_out), crosswalk).values()
        estimated = [estimate_grades(ungraded, extract_titco_diagnoses(titco), table) for table in tables]
        for result, patients in zip(results.values(), (ungraded, *estimated, coded), strict=True):
            test_patients = patients.take(held_out)
            result[:, held_out] = *model.predict(test_patients), compute_iss_range(test_patients)[1]
    has_both_codes = titco.usable & ~np.isnan(results["ICD-10"][3] + results["Coder's AIS"][3])
    complete = titco.usable & ~np.isnan(compute_clinical_scores(coded).triss_low)
    for title, mask in {
        "With a TRISS value": complete,
        "With both kinds of code": has_both_codes,
        "All": titco.usable,
    }.items():
        survived = titco.survived[mask] == 1
        lines = [[f"{title}: {mask.sum():,}, {(~survived).sum():,} deaths", "Log loss", "Expected deaths"]]
        lines[0] += ["Mean interval", "ISS within 5"]
        for name, result in results.items():
            survival, lower, upper, iss = result[:, mask]
            loss = -np.log(np.where(survived, survival, 1 - survival)).mean()
            iss_agreement = (abs(iss - results["Coder's AIS"][3, mask]) <= 5).mean()
            lines.append([name, f"{loss:.4f}", f"{(1 - survival).sum():,.0f}"])
            lines[-1] += [f"{(upper - lower).mean():.3f}", f"{iss_agreement:.1%}"]
        yield lines


if __name__ == "__main__":
    titco, icd_directory = read_cohort(Path(sys.argv[1])), Path(sys.argv[2])
    crosswalk = read_crosswalk(icd_directory)
    ciren_table = build_ciren_table(icd_directory / "ciren-pairs.csv", fit_tables(titco, crosswalk))
    models = fit_fold_models(titco, lambda cohort, _: train_on_cohort(cohort), assign_stratified_folds(titco))
    for header, *rows in (ciren_table, *build_tables(titco, crosswalk, models)):
        print(render_markdown_block(ReportTable(header, rows)), end="\n\n")
