"""The report of an audit, for the review meeting."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from traumasurv import __version__
from traumasurv.evaluation.audit.analysis import MIN_M_STATISTIC, Audit
from traumasurv.evaluation.audit.funnel import FUNNEL_FALSE_ALARM_RATE
from traumasurv.evaluation.audit.subgroups import SUBGROUP_DEFINITIONS
from traumasurv.evaluation.audit.verdict import BenchmarkResult
from traumasurv.evaluation.statistics.observed_expected import ObservedExpected
from traumasurv.evaluation.subgroups import ALL_PATIENTS, PATIENTS_WITH_TRISS
from traumasurv.formatting import format_count, format_list, format_percent_range
from traumasurv.reports import provenance
from traumasurv.reports.rendering.document import (
    MISSING_CELL,
    PROBABILITY_FORMAT,
    Block,
    Cell,
    ChartRow,
    Heading,
    MetricTiles,
    NumberCell,
    Paragraph,
    ReportDocument,
    ReportTable,
    build_count_cells,
)

AUDIT_TITLE = "Audit of trauma outcomes"
UNCONFIRMED_LABEL = "unconfirmed"
MAX_PDF_CASES = 5000
MAX_TEXT_CASES = 25
MODEL_COLUMN_HEADER = "Model (95% interval)"
CASE_TABLE_HEADER = ("No.", "Id", "Arrival", "Age", "GCS", "ISS", MODEL_COLUMN_HEADER, "TRISS", "Lacks")
PREVENTABILITY_NOTE = (
    "Unexpected does not mean preventable: a probability rests on a few tests, not on the whole patient."
)
_ESTIMATED_ISS_NOTE = "An ISS marked ~ is estimated from ICD-10 codes, and so is its TRISS. "
_MULTIPLICITY_NOTE = (
    "The intervals and ranges are widened so that chance marks any {} in at most 5% of audits."
)
_MAX_LISTED_PATIENTS = 10
_VERDICT_LABELS = {
    "more": "More deaths",
    "fewer": "Fewer deaths",
    "as expected": "As expected",
    "cannot tell": "Cannot tell",
}
_VERDICT_HEADLINES = {
    "more": "More patients died than expected",
    "fewer": "Fewer patients died than expected",
    "as expected": "The number of deaths is within the expected range",
    "cannot tell": "Cannot tell whether more or fewer patients died than expected",
}


def build_death_cells(deaths: ObservedExpected) -> list[Cell]:
    """Return the patient count and the observed and expected death counts of `deaths`."""
    return [*build_count_cells(deaths.patients, deaths.observed), NumberCell(deaths.expected, ",.1f")]


def format_expected_range(deaths: ObservedExpected) -> str:
    """Format the range of death counts that `deaths` expects, such as '12–25'."""
    return f"{deaths.fewest:,}–{deaths.most:,}"


def format_range_cells(deaths: ObservedExpected) -> list[str]:
    """Format the expected range of `deaths` and its status: 'above', 'below', 'unconfirmed' or empty."""
    status = deaths.outside or ("" if deaths.is_in_range else UNCONFIRMED_LABEL)
    return [format_expected_range(deaths), status]


def _build_ratio_cell(deaths: ObservedExpected) -> NumberCell:
    return NumberCell(deaths.ratio, ",.2f", deaths.ratio_low, deaths.ratio_high)


def format_confidence_level(deaths: ObservedExpected) -> str:
    """Format the confidence level of `deaths`, such as '99.4%'."""
    return f"{round(100 * deaths.level, 1 if deaths.level < 0.999 else 2):g}%"


def build_deaths_table(group_header: str, groups: Mapping[str, ObservedExpected]) -> ReportTable:
    """Tabulate observed against expected deaths for `groups`, which must have one confidence level.

    `group_header` is the header of the first column.
    """
    level = format_confidence_level(next(iter(groups.values())))
    header = [group_header, "Patients", "Died", "Expected", f"Ratio ({level} interval)", "Range", "Outside"]
    rows = [
        [name, *build_death_cells(deaths), _build_ratio_cell(deaths), *format_range_cells(deaths)]
        for name, deaths in groups.items()
    ]
    return drop_empty_table_columns(ReportTable(header, rows))


def drop_empty_table_columns(table: ReportTable) -> ReportTable:
    """Return `table` without the columns in which every cell is empty or `MISSING_CELL`."""
    indices = [
        index
        for index in range(len(table.header))
        if any(str(row[index]) not in ("", MISSING_CELL) for row in table.rows)
    ]
    return replace(
        table,
        header=[table.header[index] for index in indices],
        rows=[[row[index] for index in indices] for row in table.rows],
        text_columns=[indices.index(index) for index in table.text_columns if index in indices],
    )


def build_subgroup_section(audit: Audit) -> Iterator[Block]:
    """Yield the deaths by subgroup, if `audit` has subgroups."""
    if not audit.subgroups:
        return
    yield Heading("By subgroup", new_page=True)
    yield ChartRow(["subgroups"], 70 + 20 * len(audit.subgroups))
    yield build_deaths_table("Subgroup", audit.subgroups)
    yield from _build_unconfirmed_note(audit, audit.subgroups.values())
    yield Paragraph(f"{_MULTIPLICITY_NOTE.format('subgroup')} {SUBGROUP_DEFINITIONS}", "muted")


def build_period_section(audit: Audit) -> Iterator[Block]:
    """Yield the deaths by period and the CUSUM chart, if `audit` has a CUSUM."""
    if not (cusum := audit.cusum):
        return
    yield Heading("Over time")
    if len(audit.periods) > 1:
        yield build_deaths_table("Period", audit.periods)
        yield from _build_unconfirmed_note(audit, audit.periods.values())
        yield Paragraph(_MULTIPLICITY_NOTE.format("period"), "muted")
    yield ChartRow(["cusum"], 180)
    yield Paragraph(
        "The CUSUM gathers evidence that the odds of death have doubled. It reached "
        f"{cusum.values.max():.1f}, and its limit is {cusum.limit:.1f}. Where deaths are as expected, it "
        f"passes that limit in {cusum.false_alarms:.0%} of such audits.",
        "muted",
    )


def build_unit_section(audit: Audit) -> Iterator[Block]:
    """Yield the funnel plot and the deaths by unit, if `audit` has a funnel."""
    if not (funnel := audit.funnel):
        return
    yield Heading(f"By {funnel.column}", new_page=True)
    yield ChartRow(["funnel"], 320)
    rows = []
    for name, label in funnel.labels.items():
        unit = funnel.units[name]
        title = name if label == name else f"{label} {name}"
        ratios = NumberCell(unit.ratio, ",.2f"), NumberCell(unit.shrunk_ratio, ",.2f")
        rows.append([title, *build_death_cells(unit), *ratios, *format_range_cells(unit)])
    level = format_confidence_level(unit)
    header = [funnel.column, "Patients", "Died", "Expected", "Ratio", "Shrunk", f"{level} range", "Outside"]
    yield drop_empty_table_columns(ReportTable(header, rows))
    yield from _build_unconfirmed_note(audit, funnel.units.values())
    yield Paragraph(
        "These groups are compared with each other: deaths are expected at the level of all the patients "
        "audited. The shrunk ratio is the better estimate, as it draws small groups toward that level. "
        f"Chance marks any group in at most {FUNNEL_FALSE_ALARM_RATE:.0%} of audits. "
        "Recording and case mix may differ.",
        "muted",
    )


def _build_unconfirmed_note(audit: Audit, groups: Iterable[ObservedExpected]) -> Iterator[Paragraph]:
    if any(deaths.tail != deaths.outside for deaths in groups):
        cause = (
            "the audit has no verdict" if audit.obstacles else "incomplete or unread records may be the cause"
        )
        yield Paragraph(f"{UNCONFIRMED_LABEL.capitalize()}: outside the range, but not marked, as {cause}.")


def format_unexpected_count(audit: Audit, outcome: str) -> str:
    """Format the count of unexpected `outcome`, "deaths" or "survivors", in `audit` with its expectation."""
    count = audit.unexpected_counts[outcome]
    expected = f"{count.expected:,.{0 if count.expected >= 9.95 else 1}f}"
    return f"{count.observed:,}, where the benchmark itself predicts about {expected}"


def describe_case_lists(audit: Audit) -> str:
    """Describe how `audit` classifies a death or a survivor as unexpected."""
    by_triss = audit.card and (audit.deaths["classed_by"] == "TRISS").any()
    return (
        f"Probabilities are of survival. A death is unexpected above {100 * audit.options.threshold:g}%, and "
        f"a survivor below it{', by TRISS where the model gives no number' if by_triss else ''}. "
        f"{_ESTIMATED_ISS_NOTE if audit.records.estimated else ''}{PREVENTABILITY_NOTE}"
    )


def format_case_row(case: Any) -> list[str]:
    """Format `case`, a row of `Audit.deaths` or `Audit.unexpected_survivors`, as in `CASE_TABLE_HEADER`."""
    return list(map(str, _build_case_cells(case)))


def _build_case_cells(case: Any) -> list[Cell]:
    gcs, iss = NumberCell(case.gcs_low, "g"), NumberCell(case.iss, "g")
    return [
        NumberCell(case.number, ".0f") if case.number else "",  # de-identification may withhold it
        str(case.id),
        MISSING_CELL if pd.isna(case.arrival_date) else f"{case.arrival_date:%Y-%m-%d}",
        NumberCell(case.age, "g"),
        f"{gcs}–{case.gcs_high:g}" if case.gcs_high > case.gcs_low else gcs,
        f"~{iss}" if case.estimated_iss else iss,
        NumberCell(case.survival, PROBABILITY_FORMAT, case.lower, case.upper)
        if case.classed_by == "model"
        else MISSING_CELL,
        format_percent_range(case.triss, case.triss_high)
        if case.triss_high > case.triss
        else NumberCell(case.triss, PROBABILITY_FORMAT),
        case.lacks,
    ]


def build_case_lists(audit: Audit, paper: bool) -> Iterator[Block]:
    """Yield the tables of cases to review in `audit`.

    If `paper` is true, each has a verdict column and up to `MAX_PDF_CASES` rows, else `MAX_TEXT_CASES`.
    """
    deaths, is_unclassified = audit.deaths, audit.deaths["classed_by"] == ""
    case_lists = {
        "Unexpected deaths": deaths[deaths["unexpected"]],
        "Deaths without a probability": deaths[is_unclassified],
        "Other deaths": deaths[~deaths["unexpected"] & ~is_unclassified],
        "Unexpected survivors": audit.unexpected_survivors,
    }
    if not (case_lists := {name: cases for name, cases in case_lists.items() if len(cases)}):
        return
    yield Heading("Cases for review")
    yield Paragraph(describe_case_lists(audit))
    max_cases = MAX_PDF_CASES if paper else MAX_TEXT_CASES
    for name, cases in case_lists.items():
        outcome = name.removeprefix("Unexpected ")
        if outcome not in audit.unexpected_counts:
            yield Heading(f"{name}: {len(cases):,}")
        else:  # without a verdict the expected count is unreliable, so neither count is given
            yield Heading(name if audit.obstacles else f"{name}: {format_unexpected_count(audit, outcome)}")
        if len(cases) > max_cases:
            hint = "Audit a shorter period for the rest." if paper else "The PDF and JSON list the rest."
            yield Paragraph(f"The first {max_cases:,} follow. {hint}", "caution" if paper else "")
        yield replace(_build_case_table(cases.head(max_cases), paper), sheet_name=name)


def _build_case_table(cases: pd.DataFrame, paper: bool) -> ReportTable:
    rows = [
        [*_build_case_cells(case), "" if case.classed_by else str(case.note)] for case in cases.itertuples()
    ]
    header = [*CASE_TABLE_HEADER, "Note"]
    table = drop_empty_table_columns(ReportTable(header, rows, text_columns=(1, 2, 6, 8, 9)))
    if not paper:
        return table
    has_tall_rows = bool((cases["unexpected"] | (cases["classed_by"] == "")).any())
    verdicts = cases["verdict"] if "verdict" in cases else [""] * len(cases)
    rows = [[*row, verdict] for row, verdict in zip(table.rows, verdicts, strict=True)]
    return ReportTable([*table.header, "Verdict"], rows, has_tall_rows=has_tall_rows)


def build_findings_section(audit: Audit) -> Iterator[Block]:
    """Yield the first page of the report on `audit`: a short summary that assumes no statistical training."""
    yield Paragraph(describe_audit_scope(audit))
    yield from build_verdict_blocks(audit)
    if not audit.obstacles:
        yield from build_trend_blocks(audit)
    yield Heading("What limits this")
    yield from build_limitation_blocks(audit)


def describe_audit_scope(audit: Audit) -> str:
    """Describe the file, the period and the patient selection of `audit`."""
    options, (first, last) = audit.options, audit.arrivals or (None, None)
    period = f", arrivals from {options.first_day or first} to {options.last_day or last}" if first else ""
    return f"{audit.cohort}{period}." + (f" Only: {options.selection.name}." if options.selection else "")


def build_verdict_blocks(audit: Audit) -> Iterator[Block]:
    """Yield the verdict of `audit` with its cautions and headline counts."""
    benchmark, overall = audit.standing, audit.groups[ALL_PATIENTS]
    yield Paragraph(f"{_VERDICT_HEADLINES[audit.verdict]}. Compared with: {benchmark.against}.", "lead")
    yield from (Paragraph(f"{blocker.reason} {blocker.cure}", "caution") for blocker in audit.obstacles)
    yield from provenance.build_in_sample_caution(audit.in_sample)
    is_model_synthetic = bool(audit.card and audit.card.synthetic)
    yield from provenance.build_synthetic_caution(patients=audit.synthetic, model=is_model_synthetic)
    tiles = [(f"{overall.patients:,}", "Patients counted"), (f"{overall.observed:,}", "Deaths")]
    if basis := _select_verdict_basis(benchmark):
        is_subset = basis.patients < overall.patients
        if is_subset:
            tiles += [(f"{basis.patients:,}", "Complete records"), (f"{basis.observed:,}", "Their deaths")]
        tiles.append((format_expected_range(basis), "Expected range"))
    yield MetricTiles(tiles)
    if basis:
        subject = "The complete records had" if is_subset else "There were"
        yield Paragraph(
            f"{subject} {format_count(basis.observed, 'death')}, "
            f"where about {basis.expected:,.0f} would be expected of patients so injured: a ratio of "
            f"{basis.ratio:,.2f}. The true ratio is likely to lie between {basis.ratio_low:,.2f} and "
            f"{basis.ratio_high:,.2f}."
        )
        yield Paragraph(
            f"Unexpected deaths: {format_unexpected_count(audit, 'deaths')}. These patients had a "
            f"probability of survival above {100 * audit.options.threshold:g}%, and some such patients die."
        )
    if audit.records.deaths_gather:
        yield Paragraph(
            f"Deaths gather in the incomplete records. {_describe_incomplete_records(audit)}", "caution"
        )


def build_benchmark_blocks(audit: Audit) -> Iterator[Block]:
    """Yield a table of the verdict of `audit` against each benchmark."""
    rows = []
    for benchmark in audit.benchmarks:
        suffix = " (learned from these patients)" if benchmark.own_patients else ""
        cells: list[Cell] = [MISSING_CELL] * 3
        if basis := _select_verdict_basis(benchmark):
            cells = [*build_count_cells(basis.patients, basis.observed), format_expected_range(basis)]
        rows.append([benchmark.against + suffix, _VERDICT_LABELS[benchmark.verdict], *cells])
    yield Heading("Against each benchmark", new_page=True)
    header = ["Compared with", "Finding", "Patients compared", "Died", "Expected range"]
    yield drop_empty_table_columns(ReportTable(header, rows, (0, 1)))
    note = "Deaths from like injuries differ about threefold between populations."
    if not audit.options.against_earlier:
        note += " Your own earlier patients are the fairest comparison."
    yield Paragraph(note, "muted")


def build_trend_blocks(audit: Audit) -> Iterator[Block]:
    """Yield a summary of the outlying periods, subgroups and units of `audit`."""
    yield Heading("Over time and by subgroup" if audit.periods else "By subgroup")
    sentences = [_describe_outliers("period", audit.periods)] if len(audit.periods) > 1 else []
    if audit.cusum:
        alarm = f"raised an alarm on {audit.cusum.alarm}" if audit.cusum.alarm else "raised no alarm"
        sentences.append(f"A running check for a rise in deaths {alarm}.")
    sentences.append(_describe_outliers("subgroup", audit.subgroups))
    if audit.funnel:
        outlier_count = sum(bool(unit.outside) for unit in audit.funnel.units.values())
        subject = f"{outlier_count or 'none'} of {len(audit.funnel.units)}"
        verb = "differ" if outlier_count > 1 else "differs"
        sentences.append(f"By {audit.funnel.column}, {subject} {verb} from the rest by more than chance.")
    yield Paragraph(" ".join(sentences))
    if len(audit.earlier_periods | audit.periods) > 1:
        yield ChartRow(["periods"], 200)


def build_limitation_blocks(audit: Audit) -> Iterator[Paragraph]:
    """Yield the limitations of `audit`: exclusions and estimated grades, and where the details are."""
    yield Paragraph(
        "This counts deaths, and does not say why they happened. Differences can come from recording, or "
        "from what the tests miss about a patient. Only a review of the cases can tell."
    )
    if exclusions := _describe_audit_exclusions(audit):
        yield Paragraph(exclusions)
    if estimated_count := audit.records.estimated:
        yield Paragraph(
            f"The injury grades of {format_count(estimated_count, 'patient')} are estimated from "
            "ICD-10 codes. An error in that would move the expected deaths of all of them alike, "
            "which the range does not allow for."
        )
    if audit.card and audit.card.doubts:
        yield Paragraph(f"From fitting the model: {' '.join(audit.card.doubts)}")
    if len({benchmark.verdict for benchmark in audit.benchmarks} - {"cannot tell"}) > 1:
        yield Paragraph("The finding depends on the benchmark: see 'Against each benchmark'.")
    counts = {"incomplete record": audit.records.incomplete.records, "warning": len(audit.doubts)}
    if details := [format_count(count, noun) for noun, count in counts.items() if count]:
        yield Paragraph(f"See 'Model and file' for {format_list(details)}.")


def _select_verdict_basis(benchmark: BenchmarkResult) -> ObservedExpected | None:
    """Return the more conservative of the counts for all and for complete records; None without a verdict."""
    if benchmark.obstacles or not (benchmark.everyone and benchmark.complete):
        return None
    if benchmark.everyone.is_in_range:
        return benchmark.everyone
    candidates = benchmark.everyone, benchmark.complete
    return min(candidates, key=lambda deaths: (not deaths.is_in_range, abs(deaths.ratio - 1)))


def _describe_outliers(noun: str, groups: Mapping[str, ObservedExpected]) -> str:
    sentences = [
        f"{quantifier} died than expected in: {'; '.join(names)}."
        for quantifier, side in (("More", "above"), ("Fewer", "below"))
        if (names := [name for name, deaths in groups.items() if deaths.outside == side])
    ]
    return " ".join(sentences) or f"No {noun} stands out."


def _describe_incomplete_records(audit: Audit) -> str:
    records = audit.records
    incomplete, total = records.incomplete, records.everyone
    missing = [
        f"{name} ({format_count(counts.records, 'record')}, {format_count(counts.deaths, 'death')})"
        for name, counts in records.to_complete.items()
    ]
    return (
        f"Incomplete: {incomplete.records:,} of {format_count(total.records, 'record')}, with "
        f"{incomplete.deaths:,} of {format_count(total.deaths, 'death')}. A difference counts only if "
        f"it shows both with and without them. To complete: {format_list(missing)}."
    )


def _describe_audit_exclusions(audit: Audit) -> str:
    sentences = [provenance.describe_row_counts(audit.rows, audit.left_out)] if audit.left_out else []
    if unscored := len(audit.deaths) - audit.groups[ALL_PATIENTS].observed:
        sentences.append(f"That leaves out {format_count(unscored, 'death')}, still listed for review.")
    if audit.undated:
        undated = format_count(audit.undated, "row")
        sentences.append(f"The period leaves out {undated} without an arrival date.")
    return " ".join(sentences)


def _build_record_warnings(audit: Audit) -> Iterator[Paragraph]:
    if audit.records.incomplete.records and not audit.records.deaths_gather:
        yield Paragraph(_describe_incomplete_records(audit))
    if numbers := audit.records.without_outcome:
        labels = [str(number) for number in numbers[:_MAX_LISTED_PATIENTS]]
        if len(numbers) > _MAX_LISTED_PATIENTS:
            labels.append("others")
        yield Paragraph(f"Outcomes to fill in, by patient number: {format_list(labels)}.")
    yield from provenance.build_parse_warnings(audit.doubts)


def build_statistics_section(audit: Audit) -> Iterator[Block]:
    """Yield each benchmark's verdict on `audit`, W, Z and M, and the VLAD and calibration charts."""
    groups = {
        name: deaths
        for name, deaths in audit.groups.items()
        if name != PATIENTS_WITH_TRISS or deaths.patients < audit.groups[ALL_PATIENTS].patients
    }
    if audit.card and audit.triss:
        groups[f"By TRISS ({audit.options.triss_set})"] = audit.triss
    rows = [
        [
            name,
            *build_death_cells(group),
            format_expected_range(group),
            _build_ratio_cell(group),
            NumberCell(group.w, "+z.1f"),
            NumberCell(group.z, "+z.2f"),
        ]
        for name, group in groups.items()
    ]
    header = ["", "Patients", "Died", "Expected", "95% range", "Ratio (95% interval)", "W", "Z"]
    yield from build_benchmark_blocks(audit)
    yield Heading("Observed against expected deaths")
    if audit.obstacles:
        yield Paragraph("The audit has no verdict, and these figures give none: see its findings.", "caution")
    yield drop_empty_table_columns(ReportTable(header, rows))
    yield Paragraph(
        f"Ranges and intervals allow for chance{' and for the model’s uncertainty' if audit.card else ''}. "
        "W and Z are the classical figures, on which no verdict rests: W is survivors above expected per 100 "
        "patients, and Z allows for chance alone. TRISS covers those with a value and a testable GCS.",
        "muted",
    )
    if not math.isnan(audit.m):
        relation = "differs from" if audit.m < MIN_M_STATISTIC else "matches"
        yield Paragraph(
            f"M = {audit.m:.3f}: by TRISS band, the case mix {relation} that of the model's own patients."
        )
    yield ChartRow(
        ["vlad", "calibration"],
        260,
        caption="The running total falls with each death and rises with each survivor, by how surprising it "
        "was. Its band is the 95% range at each point, which it may leave for a while by chance. "
        "Calibration points below the diagonal are groups in which fewer survived than predicted.",
    )


def build_sources_section(audit: Audit) -> Iterator[Block]:
    """Yield the provenance of `audit`: its model, how its file was read, and the program version."""
    yield Heading("Model and file")
    credit = f"Trauma survival calculator {__version__}"
    if (card := audit.card) and audit.checksum:
        yield Paragraph(f"{card.name}: {card.description} Outcome: {card.outcome.rstrip('.')}.")
        yield Paragraph(" ".join([*card.limits, *([] if audit.in_sample else [provenance.NO_OVERLAP_NOTE])]))
        credit += f", model {audit.checksum[:12]}. {card.credit.rstrip('.')}"
    else:
        yield Paragraph(f"TRISS with the coefficients of {audit.options.triss_set}, which count as exact.")
    yield Paragraph(" ".join([*audit.reading, provenance.COMPLETE_RECORD_NOTE]))
    yield from _build_record_warnings(audit)
    yield Paragraph(f"{credit}.", "small")


# In report order. The window shows each section in a tab labeled with its key.
AUDIT_SECTIONS: dict[str, Callable[[Audit], Iterator[Block]]] = {
    "Findings": build_findings_section,
    "Subgroups": build_subgroup_section,
    "Over time": build_period_section,
    "Units": build_unit_section,
    "Statistics": build_statistics_section,
    "Model and file": build_sources_section,
}


def build_audit_report(audit: Audit) -> ReportDocument:
    """Build the text report of `audit`, with up to `MAX_TEXT_CASES` cases in each list."""
    blocks = [block for build_section in AUDIT_SECTIONS.values() for block in build_section(audit)]
    return ReportDocument(AUDIT_TITLE, blocks, list(build_case_lists(audit, paper=False)))
