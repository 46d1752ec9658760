"""Fitting the table from ICD-10 stems to AIS grade distributions. Outcomes are not used.

A stem's prior comes from the crosswalk to AIS, and is updated from patients who have both kinds of code. A
region's coded grade is modeled as the maximum of its diagnoses' grades, which EM treats as latent.
The rows of `icd_corrections.csv` replace the crosswalk's grades before the fit, and the fitted ones after it.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrees.types import Array
from traumasurv.clinical import injury_codes
from traumasurv.clinical.grading import CodedInjuries, extract_icd_codes, select_injury_diagnoses
from traumasurv.clinical.patients import Patients
from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.injuries import extract_injury_codes

_ICD_TABLE_HEADER = """\
# Written by models/build.py: the percentage of each AIS grade, by the first characters of an ICD-10 code.
# Fitted to TITCO-I (the TITCO research consortium, 2020, doi 10.5281/zenodo.7832819, CC BY 4.0) and to the
# ICD-10-CM crosswalk of icdpicr (Clark and Black, MIT licence), with the model-labelled corrections in
# models/model_build/icd_corrections.csv.
place,1,2,3,4,5,6,stems
"""
# The region or spine level of a stem, following ICD anatomy. The first match wins.
_STEM_SITE_PATTERNS = {
    "neck": r"S11[0-2]|S128|S135|S14[3-6]|S1[5-9]",
    "thorax": r"S21[34]|S22[2-9]|S23[245]|S24[3-6]|S2[5-9]|T27|T751",
    "abdomen": r"S316|S34[4-68]|S3[5-9]",
    "external": r"S\d[01]|S08[08]|T0[01]|T(09|1[134])[01]|T2[0-59]|T3[0-5]|T68|T75[04]",
    "face": r"S02[2-68]|S03[0-24]|S05|S070|S081|S092|T26",
    "head": r"S0|T060|T71",
    "cervical": r"S1",
    "thoracic": r"S2",
    "lumbar": r"S32[07]|S33[015]|S34",
    "spine": r"T061|T08|T09[34]",
    "upper_extremity": r"S[456]|T02[24]|T0[34]2|T05[0-2]|T1[01]",
    "lower_extremity": r"S[3789]|T02[356]|T0[34][34]|T05[3-6]|T1[23]",
}
# AIS defines a burn's grade by its extent, which the fourth character gives in tenths of the body.
_BURN_EXTENT_GRADES = (1, 2, 3, 4, 5, 5, 5, 5, 5, 6)
_UNGRADED_STEM_PRIOR = np.array([0.4, 0.3, 0.18, 0.08, 0.04, 0])  # for stems not in the crosswalk
_ADJACENT_GRADE_WEIGHT = 0.12  # probability that a crosswalk grade passes to each adjacent grade
_UNCODED_INJURY_PRIOR = np.array([0.9, 0.04, 0.03, 0.02, 0.01, 0])
_GRADE_PRIOR_STRENGTH, _EM_ITERATIONS = 10, 30


class IcdCorrection(NamedTuple):
    pattern: re.Pattern[str]  # matched at the start of a stem
    site: str  # a region or spine level; empty to keep that of `_STEM_SITE_PATTERNS`
    distribution: Array  # (6,): the probabilities of grades 1 to 6


def read_corrections(path: Path) -> tuple[IcdCorrection, ...]:
    """Read the corrections in the CSV file at `path`, in order of precedence."""
    lines = path.read_text(encoding="utf-8").splitlines()
    _, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    return tuple(
        IcdCorrection(re.compile(pattern), site, np.array(percentages, int) / 100)
        for pattern, site, *percentages, _reason in rows
    )


ICD_CORRECTIONS = read_corrections(Path(__file__).with_name("icd_corrections.csv"))


def rebuild_icd_table(titco: Cohort, directory: Path) -> None:
    """Fit the table to `titco` and the crosswalk in `directory`, and write it to `ICD_TABLE_PATH`."""
    text = fit_icd_table(titco.patients, extract_titco_diagnoses(titco), read_crosswalk(directory))
    injury_codes.ICD_TABLE_PATH.write_text(text, encoding="utf-8", newline="\n")


def extract_titco_diagnoses(titco: Cohort) -> CodedInjuries:
    """Extract the ICD-10 codes of `titco`, except 999, which means that a report found no injury."""
    columns = [column for header, column in titco.unmapped_columns.items() if str(header).endswith("_icd")]
    return extract_injury_codes(
        columns, lambda cell: [code for code in extract_icd_codes(cell) if code != "999"]
    )


def read_crosswalk(directory: Path) -> dict[str, Array]:
    """Read the crosswalk in `directory`, as a grade distribution of shape (6,) per six-character code.

    Each is a smoothed uniform distribution from the code's lowest grade to its highest. A code that spans
    nearly every grade is merely unspecific, and keeps its lowest.
    """
    lowest, highest = (
        pd.read_csv(directory / f"icd10cm-{end}-grade.csv", index_col="dx")["severity"].dropna()
        for end in ("lowest", "highest")
    )
    return {
        str(code)[:6]: _smooth_grade_range(int(low), int(high if high - low < 4 else low))
        for code, low, high in zip(lowest.index, lowest, highest[lowest.index], strict=True)
        if not re.match(r"S06..[5-8]", str(code))  # these codes leak the outcome
    }


def _smooth_grade_range(low: int, high: int) -> Array:
    """Return a smoothed distribution over grades `low` to `high`. Smoothing adds no mass to grade 6."""
    uniform = np.isin(np.arange(1, 7), range(low, high + 1)).astype(float)
    kernel = [_ADJACENT_GRADE_WEIGHT, 1 - 2 * _ADJACENT_GRADE_WEIGHT, _ADJACENT_GRADE_WEIGHT]
    weights = np.convolve(uniform, kernel, "same")
    weights[5] *= uniform[5]
    return np.asarray(weights / weights.sum())


def fit_icd_table(
    patients: Patients,
    diagnoses: CodedInjuries,
    crosswalk: dict[str, Array],
    corrections: Sequence[IcdCorrection] = ICD_CORRECTIONS,
) -> str:
    """Return the CSV text of the table.

    Args:
        patients: Patients whose regions were graded by a coder.
        diagnoses: Their ICD-10 codes.
        crosswalk: From `read_crosswalk`.
        corrections: From `read_corrections`. The first that matches a stem applies.
    """
    crosswalk = _apply_corrections(crosswalk, corrections)
    by_stem = defaultdict(list)
    for code, distribution in crosswalk.items():
        for stem in injury_codes.list_icd_stems(code):
            by_stem[stem].append(distribution)
    diagnoses = select_injury_diagnoses(diagnoses, len(patients))
    blocks = [f"{letter}{number:02}" for letter in "ST" for number in range(100)]
    candidates = ["S06A", *(block + digit for block in blocks for digit in ("", *"0123456789"))]
    stems = {stem: site for stem in candidates if (site := _find_stem_site(stem, corrections))}
    priors = _apply_corrections({stem: _compute_stem_prior(stem, by_stem) for stem in stems}, corrections)
    prior = np.array(list(priors.values()))
    fitted = dict(zip(stems, _fit_grades_by_em(prior, stems, patients, diagnoses), strict=True))
    for stem, stem_prior in priors.items():
        if injury_codes.BURN_EXTENT_PATTERN.match(stem):
            fitted[stem] = stem_prior
        # An ICD-10-CM code's distribution is its crosswalk one, times the stem's posterior-to-prior ratio.
        # "Unspecified" (9) is far milder in CM than in TITCO, so those codes keep the crosswalk values.
        for code in (code for code in by_stem if len(code) == 6 and code[:4] == stem):
            weights = crosswalk[code] * (1 if stem[3] == "9" else fitted[stem] / stem_prior.clip(1e-9))
            fitted[code] = weights / weights.sum()
    return _format_icd_table(_apply_corrections(fitted, corrections), corrections)


def find_correction(stem: str, corrections: Sequence[IcdCorrection]) -> IcdCorrection | None:
    """Return the first of `corrections` that matches `stem`, or None."""
    return next((correction for correction in corrections if correction.pattern.match(stem)), None)


def _apply_corrections(
    distributions: dict[str, Array], corrections: Sequence[IcdCorrection]
) -> dict[str, Array]:
    """Return `distributions` by stem, each replaced by that of its correction if it has one."""
    return {
        stem: correction.distribution if (correction := find_correction(stem, corrections)) else distribution
        for stem, distribution in distributions.items()
    }


def _find_stem_site(stem: str, corrections: Sequence[IcdCorrection]) -> str | None:
    if (correction := find_correction(stem, corrections)) and correction.site:
        return correction.site
    return next((site for site, pattern in _STEM_SITE_PATTERNS.items() if re.match(pattern, stem)), None)


def _compute_stem_prior(stem: str, by_stem: dict[str, list[Array]]) -> Array:
    if injury_codes.BURN_EXTENT_PATTERN.match(stem):
        grade = _BURN_EXTENT_GRADES[int(stem[3])]
        return _smooth_grade_range(grade, grade)
    if re.match(r"T0[01]|T(09|1[134])[01]|T2[0-59][15]|T30[15]", stem):  # superficial or first degree
        return _smooth_grade_range(1, 1)
    distributions = by_stem.get(stem) or by_stem.get(stem[:3]) or [_UNGRADED_STEM_PRIOR]
    return np.asarray(np.mean(distributions, axis=0))


def _fit_grades_by_em(
    prior: Array, stems: dict[str, str], patients: Patients, diagnoses: CodedInjuries
) -> Array:
    """Return the grade distribution of each of `stems`, with the shape of `prior`: (stems, 6).

    `stems` maps each stem to its site. Each region has an extra pseudo-stem for uncoded injuries, so that
    they are not attributed to any code.
    """
    stem_indices = {stem: index for index, stem in enumerate(stems)}
    stem = np.array([stem_indices.get(code[:4], -1) for code in diagnoses.codes], int)[diagnoses.code_indices]
    patient, stem = diagnoses.patient_indices[stem >= 0], stem[stem >= 0]
    sites = ["spine" if site in injury_codes.SPINE_LEVEL_CODES else site for site in stems.values()]
    regions, region = np.unique(np.array(sites, str), return_inverse=True)
    groups, group = np.unique(patient * len(regions) + region[stem], return_inverse=True)
    group_patient, group_region = np.divmod(groups, len(regions))
    coded_grades = np.nan_to_num(patients.get_rows(regions)[group_region, group_patient]).astype(int)
    group, stem = np.r_[group, np.arange(len(groups))], np.r_[stem, len(stems) + group_region]
    group, stem = group[coded_grades[group] > 0], stem[coded_grades[group] > 0]
    grade, rows = coded_grades[group] - 1, np.arange(len(group))
    prior = np.vstack([prior, np.tile(_UNCODED_INJURY_PRIOR, (len(regions), 1))]) + 1e-3
    pmf = prior / prior.sum(axis=1, keepdims=True)
    for _ in range(_EM_ITERATIONS):
        cdf = np.c_[np.full(len(pmf), 1e-12), pmf.cumsum(axis=1)]
        at_most, below = (_compute_product_of_others(cdf[stem, grade + k], group) for k in (1, 0))
        weights = pmf[stem] * (np.arange(6) < grade[:, None]) * (at_most - below)[:, None]
        weights[rows, grade] = pmf[stem, grade] * at_most
        counts = _GRADE_PRIOR_STRENGTH * prior
        np.add.at(counts, stem, weights / weights.sum(axis=1, keepdims=True))
        pmf = counts / counts.sum(axis=1, keepdims=True)
    return np.asarray(pmf[: len(stems)])


def _compute_product_of_others(probabilities: Array, group: Array) -> Array:
    """Return, per diagnosis, the product of the other `probabilities` in its (patient, region) `group`."""
    logs = np.log(probabilities)
    return np.asarray(np.exp(np.bincount(group, logs)[group] - logs))


def _format_icd_table(fitted: dict[str, Array], corrections: Sequence[IcdCorrection]) -> str:
    """Format `fitted` as CSV. Equal distributions share a line; a stem equal to its parent is omitted."""
    row_by_stem, lines = dict[str, str](), defaultdict(list)
    for stem in sorted(fitted):
        percentages = np.diff(np.rint(100 * fitted[stem].cumsum()), prepend=0).astype(int)
        row_by_stem[stem] = ",".join([_find_stem_site(stem, corrections) or "", *map(str, percentages)])
        if row_by_stem[stem] != row_by_stem.get(stem[:4] if len(stem) == 6 else stem[:3]) or len(stem) == 3:
            lines[row_by_stem[stem]].append(stem)
    return _ICD_TABLE_HEADER + "".join(f"{line},{' '.join(stems)}\n" for line, stems in lines.items())
