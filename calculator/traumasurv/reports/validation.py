"""The report of a validation, under the headings of the TRIPOD+AI reporting guideline."""

from collections.abc import Iterable, Iterator, Mapping

from traumasurv import INTENDED_USE, __version__
from traumasurv.clinical.screening import FIELDS
from traumasurv.evaluation.metrics import ConfusionMetrics
from traumasurv.evaluation.statistics.bootstrap import RESAMPLE_COUNT, PairedDifference
from traumasurv.evaluation.subgroups import ALL_PATIENTS
from traumasurv.evaluation.validation.analysis import (
    MAX_INJURY_COUNT,
    DescriptiveStatistics,
    InjuryCountCalibration,
    SubgroupResult,
    Validation,
)
from traumasurv.evaluation.validation.performance import (
    DecisionCurve,
    IntervalCoverage,
    PerformanceMetrics,
    TrissComparison,
)
from traumasurv.formatting import format_count, format_list, format_percent
from traumasurv.reports import provenance
from traumasurv.reports.audit import build_death_cells, format_range_cells
from traumasurv.reports.paired_comparison import (
    build_estimate_cell,
    build_ranking_blocks,
    describe_log_loss_difference,
    describe_ranking,
)
from traumasurv.reports.rendering.document import (
    FOUR_DIGIT_FORMAT,
    MISSING_CELL,
    P_VALUE_FORMAT,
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
    format_metric,
)

MIN_EVENTS_FOR_PRECISION = 100
METRIC_LABELS = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
}
CONFUSION_LABELS = {
    "accuracy": "Accuracy",
    "true_positive": "TP",
    "false_negative": "FN",
    "true_negative": "TN",
    "false_positive": "FP",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}


def build_methods_section(validation: Validation) -> Iterator[Block]:
    """Yield the methods table of `validation`, which only the PDF includes."""
    card = validation.cards[0]
    missing = [
        f"{validation.labels[name]} {format_percent(fraction) if fraction < 1 else '100%'}"
        for name, fraction in validation.unknown.items()
        if fraction
    ]
    ignored = format_list([validation.labels[name] for name in card.ignored_tests])
    custom = format_list([label for name, label in validation.labels.items() if name not in FIELDS])
    if validation.folds:
        training = (
            "Folds were stratified by outcome, and each was predicted by a model trained on the others."
        )
    else:
        training = (
            f"{card.description} It learned from {card.patients:,} patients, of whom {card.deaths:,} died."
        )
    items = {
        "Objective": "To measure how well the model predicts survival after injury in these patients.",
        "Data and participants": " ".join([f"{validation.cohort}.", *validation.reading]),
        "Outcome": f"Death, as the file records it. The model's own outcome: {card.outcome.rstrip('.')}.",
        "Predictors": "Age, gender, injury type, blood pressure, respiration rate, "
        "the three GCS parts, and the "
        f"worst AIS in nine regions.{f' Also: {custom}.' if custom else ''}"
        f"{f' The model ignores: {ignored}.' if ignored else ''}",
        "Sample size": "Every usable row of the file; no size was planned. Classes were not rebalanced.",
        "Missing data": f"Unknown: {', '.join(missing) or 'none'}. "
        "The model averages over what a blank could be. " + provenance.COMPLETE_RECORD_NOTE,
        "Model": f"{provenance.METHOD_DESCRIPTIONS[card.method]}. {training}",
        "Model output": "A probability of survival with a 95% credible interval.",
        "Analytical methods": f"Figures have 95% intervals from {RESAMPLE_COUNT:,} bootstrap resamples (seed "
        f"{validation.seed}) of the predictions, without retraining. "
        f"Tests against TRISS ({validation.triss_set} "
        "coefficients) are paired. Hosmer-Lemeshow uses 30 equal groups, fewer where predictions tie.",
        "Fairness": "Observed and expected deaths are compared for women, children and older patients.",
    }
    yield Heading("Methods")
    yield ReportTable(["Item", "As done"], list(items.items()), text_columns=(0, 1), column_widths=(20, 80))


def build_discussion_section(validation: Validation) -> Iterator[Block]:
    """Yield the limitations and open science notes of `validation`, which only the PDF includes."""
    card = validation.cards[0]
    yield Heading("Discussion: limitations and usability")
    if validation.folds:
        yield Paragraph(
            "Cross-validation speaks for patients like these. It does not test another hospital or period."
        )
    elif not validation.in_sample:
        yield Paragraph(provenance.NO_OVERLAP_NOTE)
    yield from map(Paragraph, [*card.limits, INTENDED_USE])
    yield Heading("Open science")
    checksums = format_list([checksum[:12] for checksum in validation.checksums])
    yield Paragraph(
        f"Trauma survival calculator {__version__} (MIT licence). Model checksum: {checksums}. {card.credit}"
    )
    yield Paragraph(
        "For the authors of a study to add: setting and dates, eligibility, "
        "ethical approval, funding, conflicts "
        "of interest, protocol and registration, data sharing, and patient and public involvement.",
        "muted",
    )


def build_characteristics_table(
    characteristics: Mapping[str, Mapping[str, DescriptiveStatistics]],
) -> ReportTable:
    """Tabulate `characteristics[input_label][group]`, with one row per numeric input or category."""

    def build_cell(stats: DescriptiveStatistics, category: str) -> Cell:
        if not stats.known:
            return MISSING_CELL
        if category:
            return f"{stats.counts[category]:,} ({stats.counts[category] / stats.known:.1%})"
        low, median, high = stats.quartiles
        return NumberCell(median, FOUR_DIGIT_FORMAT, low, high)

    groups = next(iter(characteristics.values()))
    rows = [
        ["Patients", *build_count_cells(*(stats.known + stats.missing for stats in groups.values())), "", ""]
    ]
    for label, group_stats in characteristics.items():
        missing = build_count_cells(group_stats["All"].missing, group_stats["Died"].missing)
        for category in group_stats["All"].counts or [""]:
            name = f"{label}: {category}" if category else label
            rows.append([name, *(build_cell(stats, category) for stats in group_stats.values()), *missing])
            missing = ["", ""]
    return ReportTable(["", *groups, "Missing", "of whom died"], rows, sheet_name="Patient characteristics")


def build_performance_table(
    columns: Mapping[str, PerformanceMetrics], differences: Mapping[str, PairedDifference] | None = None
) -> ReportTable:
    """Tabulate the metrics in `columns`, keyed by column header.

    `differences` maps metric names to the first column minus the second, and adds two columns for them.
    """
    groups = columns.values()

    def build_row(label: str, cells: Iterable[Cell], metric: str = "") -> list[Cell]:
        if not differences:
            return [label, *cells]
        if delta := differences.get(metric):
            p_value = NumberCell(delta.p_value, P_VALUE_FORMAT)
            return [label, *cells, build_estimate_cell(delta, "+z.3f"), p_value]
        return [label, *cells, "", ""]

    rows = [
        build_row("Patients", build_count_cells(*(group.patients for group in groups))),
        build_row(
            "Died / expected", (f"{group.deaths:,} / {group.expected_deaths:,.1f}" for group in groups)
        ),
        *(
            build_row(label, (build_estimate_cell(getattr(group, name)) for group in groups), name)
            for name, label in METRIC_LABELS.items()
        ),
        build_row(
            "Hosmer-Lemeshow",
            (f"{group.hosmer_lemeshow:,.1f} ({len(group.calibration.patients)} groups)" for group in groups),
        ),
        build_row("Its p value", (NumberCell(group.hosmer_lemeshow_p, P_VALUE_FORMAT) for group in groups)),
    ]
    if differences:
        return ReportTable(["", *columns, "Difference", "p"], rows, sheet_name="Against TRISS")
    return ReportTable(["", *columns], rows, sheet_name="Performance")


def build_confusion_table(paired: TrissComparison | None, overall: PerformanceMetrics) -> ReportTable:
    """Tabulate the classification metrics of `paired`, and of `overall` if it has additional patients."""

    def build_row(name: str, confusion: ConfusionMetrics) -> list[Cell]:
        values = (getattr(confusion, metric).value for metric in CONFUSION_LABELS)
        return [name, NumberCell(confusion.threshold), *map(NumberCell, values)]

    def build_p_value_row(differences: Mapping[str, PairedDifference]) -> list[Cell]:
        cells = (NumberCell(differences[metric].p_value, P_VALUE_FORMAT) for metric in CONFUSION_LABELS)
        return ["p against TRISS", "", *cells]

    rows = []
    if paired:
        rows += [build_row("TRISS", paired.triss.confusion), build_row("Model", paired.model.confusion)]
        rows.append(build_p_value_row(paired.confusion_differences))
        if paired.matched:
            rows.append(build_row("Model, as sensitive", paired.matched))
            rows.append(build_p_value_row(paired.matched_differences))
    if not paired or paired.model.patients < overall.patients:
        rows.append(build_row("Model, all patients", overall.confusion))
    return ReportTable(["", "Threshold", *CONFUSION_LABELS.values()], rows, sheet_name="Classification")


def build_subgroup_table(subgroups: Mapping[str, SubgroupResult]) -> ReportTable:
    """Tabulate the observed deaths in `subgroups` against those that the model expects."""
    rows = [
        [name, *build_death_cells(group.model), *format_range_cells(group.model)]
        for name, group in subgroups.items()
    ]
    header = ["", "Patients", "Died", "Expected", "99% range", "Outside"]
    return ReportTable(header, rows, sheet_name="Subgroups")


def build_triss_subgroup_table(subgroups: Mapping[str, SubgroupResult]) -> ReportTable:
    """Tabulate the deaths expected by the model and by TRISS, for the `subgroups` that have both."""
    rows = []
    for name, group in subgroups.items():
        if (model := group.model_with_triss) and (triss := group.triss):
            triss_cells: list[Cell] = [NumberCell(triss.expected, ",.1f"), *format_range_cells(triss)]
            rows.append([name, *build_death_cells(model), *format_range_cells(model), *triss_cells])
    header = ["Patients with TRISS", "Patients", "Died", "Model", "99% range", "", "TRISS", "99% range", ""]
    return ReportTable(header, rows, (0, 5, 8), sheet_name="Subgroups with TRISS")


def build_injury_count_table(calibration: InjuryCountCalibration) -> ReportTable:
    """Tabulate the observed and predicted survival in `calibration` by number of injuries."""
    columns: dict[str, Iterable[Cell]] = {
        calibration.counted.capitalize(): build_count_cells(*calibration.counts),
        "Patients": build_count_cells(*calibration.model.patients),
        "Survived": [NumberCell(fraction, ".1%") for fraction in calibration.model.observed],
    }
    for name, curve in (("Model", calibration.model), ("TRISS", calibration.triss)):
        if curve:
            columns[name] = [NumberCell(survival, PROBABILITY_FORMAT) for survival in curve.predicted]
    rows = list(zip(*columns.values(), strict=True))
    return ReportTable(list(columns), rows, text_columns=(), sheet_name="Number of injuries")


def build_net_benefit_table(curve: DecisionCurve) -> ReportTable:
    """Tabulate the net benefit in `curve` at risk thresholds of 5, 10, 20, 30 and 50%."""
    indices = [index for index, risk in enumerate(curve.risks) if round(100 * risk) in (5, 10, 20, 30, 50)]
    series = {"Model": curve.model, "TRISS": curve.triss, "Act on all": curve.everyone}
    rows: list[list[Cell]] = [
        [name, *map(NumberCell, values[indices])] for name, values in series.items() if values is not None
    ]
    header = ["Net benefit at a risk of", *map(format_percent, curve.risks[indices])]
    return ReportTable(header, rows, sheet_name="Net benefit")


def build_coverage_table(coverage: Mapping[str, IntervalCoverage]) -> ReportTable:
    """Tabulate the credible interval `coverage`, keyed by band of true risk."""
    rows = [
        (band, *build_count_cells(item.patients), NumberCell(item.covered, ".1%"), NumberCell(item.width))
        for band, item in coverage.items()
    ]
    header = ["True risk of death", "Patients", "Interval holds the truth", "Mean width"]
    return ReportTable(header, rows, sheet_name="Interval coverage")


def validation_summary(validation: Validation, *, paper: bool) -> ReportDocument:
    """Build the report of `validation`.

    If `paper` is true, it includes the methods and the discussion. Otherwise it has tables for the
    injury count and importance charts, which text output cannot show.
    """
    blocks = [
        *_build_abstract_section(validation),
        *(build_methods_section(validation) if paper else ()),
        *_build_participants_section(validation),
        *_build_validation_ranking(validation),
        *_build_performance_section(validation),
        *_build_utility_section(validation, paper),
        *_build_validation_subgroups(validation),
        *_build_uncertainty_section(validation, paper),
        *(build_discussion_section(validation) if paper else ()),
        *_build_validation_technical(validation),
    ]
    return ReportDocument("Validation of a trauma survival model", blocks)


def build_precision_caution(patient_count: int, death_count: int) -> Iterator[Paragraph]:
    """Yield a caution if `death_count`, or the rest of `patient_count`, is too small for precise metrics."""
    if min(death_count, patient_count - death_count) < MIN_EVENTS_FOR_PRECISION:
        text = f"With under {MIN_EVENTS_FOR_PRECISION} deaths or survivors, these figures are imprecise."
        yield Paragraph(text, "caution")


def _build_abstract_section(validation: Validation) -> Iterator[Block]:
    card, overall = validation.cards[0], validation.groups[ALL_PATIENTS]
    folds = validation.folds
    design = f"{folds}-fold cross-validation" if folds else f"{card.name} ({card.population})"
    yield Paragraph(f"{design} on {validation.cohort}.", "muted")
    yield from provenance.build_model_cautions(
        card, in_sample=validation.in_sample, synthetic=validation.synthetic
    )
    yield from build_precision_caution(overall.patients, overall.deaths)
    yield Heading("Abstract")
    yield MetricTiles(
        [
            (f"{overall.patients:,}", "Patients"),
            (f"{overall.deaths:,}", "Deaths"),
            (f"{overall.expected_deaths:,.0f}", "Expected"),
            (format_metric(overall.auc.value), "AUC"),
            (format_metric(overall.slope.value, ".2f"), "Calibration slope"),
        ]
    )
    in_range_count = sum(group.model.is_in_range for group in validation.subgroups.values())
    yield Paragraph(
        f"{_describe_triss_comparison(validation)} {describe_ranking(validation.ranking)} Deaths lay in the "
        f"predicted 99% range in {in_range_count} of {format_count(len(validation.subgroups), 'subgroup')}."
    )
    if validation.gain:
        yield Paragraph(validation.gain.description)
    yield Paragraph(provenance.describe_row_counts(validation.rows, validation.left_out))
    yield from provenance.build_parse_warnings(validation.doubts)


def _describe_triss_comparison(validation: Validation) -> str:
    if not (paired := validation.against_triss):
        return "No patient has a TRISS value, so there is no comparison with TRISS."
    return (
        f"On the {format_count(paired.model.patients, 'patient')} with a TRISS value, the model's log loss "
        f"was {describe_log_loss_difference(paired.differences['log_loss'])} that of TRISS "
        f"({paired.model.log_loss.value:.3f} against {paired.triss.log_loss.value:.3f})."
    )


def _build_participants_section(validation: Validation) -> Iterator[Block]:
    yield Heading("Results: participants", new_page=True)
    yield build_characteristics_table(validation.characteristics)
    yield Paragraph(
        "Median (quartiles), or number (share of those with a value). An untestable GCS part counts as 1, "
        "and ISS is at its highest where the spine level is unknown.",
        "small",
    )


def _build_validation_ranking(validation: Validation) -> Iterator[Block]:
    if validation.ranking:
        yield Heading("Results: against published scores", new_page=True)
        folds = "the model's folds" if validation.folds else "three folds"
        yield from build_ranking_blocks(validation.ranking, folds)


def _build_performance_section(validation: Validation) -> Iterator[Block]:
    paired = validation.against_triss
    yield Heading("Results: model performance", new_page=True)
    if paired:
        columns = {"Model": paired.model, f"TRISS ({validation.triss_set})": paired.triss}
        yield Paragraph(
            f"Beside TRISS, on all who have a value, with 95% intervals. {provenance.TRISS_LOWER_BOUND_NOTE}"
        )
        yield build_performance_table(columns, paired.differences)
    yield Paragraph("The model on every patient who counts, with 95% intervals.")
    yield build_performance_table(validation.groups)
    yield Paragraph(
        "The ideal slope is 1 and the ideal intercept 0. "
        "A slope under 1 means predictions that are too extreme; "
        "an intercept under 0, fewer survivors than predicted. Each point of a calibration chart pools "
        "enough patients to expect a few deaths, and has a 95% interval.",
        "small",
    )
    has_records_chart = paired or len(validation.groups) > 1
    yield ChartRow(["calibration", "records"] if has_records_chart else ["calibration"], 290)
    yield Heading("Results: classification")
    yield build_confusion_table(paired, validation.groups[ALL_PATIENTS])
    yield Paragraph(
        "Death is the positive result, predicted where survival is at or under the threshold. "
        "TP, FN, TN and FP are shares of the patients.",
        "small",
    )


def _build_utility_section(validation: Validation, paper: bool) -> Iterator[Block]:
    by_injuries = validation.by_injuries
    yield Heading("Results: clinical utility and number of injuries", new_page=True)
    yield ChartRow(["decision", "injuries"] if by_injuries else ["decision"], 270)
    yield build_net_benefit_table(validation.decision_curve)
    if by_injuries and not paper:
        yield build_injury_count_table(by_injuries)
    notes = [
        "Net benefit is deaths flagged per patient, less survivors flagged weighted by the odds of that risk."
    ]
    if validation.against_triss:
        notes.append("This section is of the patients who have a TRISS value.")
    if by_injuries and by_injuries.counts[-1] == MAX_INJURY_COUNT:
        notes.append(f"The group with {MAX_INJURY_COUNT} injuries includes those with more.")
    yield Paragraph(" ".join(notes), "small")


def _build_validation_subgroups(validation: Validation) -> Iterator[Block]:
    yield Heading("Results: deaths by subgroup")
    yield build_subgroup_table(validation.subgroups)
    if (triss_table := build_triss_subgroup_table(validation.subgroups)).rows:
        yield triss_table
    yield Paragraph(
        "The range holds the number of deaths 99% of the time, if the predicted risks are right.", "small"
    )


def _build_uncertainty_section(validation: Validation, paper: bool) -> Iterator[Block]:
    yield Heading("Results: uncertainty and importance", new_page=True)
    yield Paragraph(f"The 95% intervals are {validation.interval_width:.3f} wide on average.")
    if validation.coverage:
        yield build_coverage_table(validation.coverage)
    yield ChartRow(["importance"], 360, width=440)
    if not paper:
        rows = [
            (validation.labels[name], NumberCell(value, ".1%"))
            for name, value in validation.importance.items()
        ]
        yield ReportTable(["Test", "Share of the effect"], rows, sheet_name="Importance")
    if validation.folds:
        yield Paragraph("Importance is the mean of all folds.", "small")


def _build_validation_technical(validation: Validation) -> Iterator[Block]:
    entropy = validation.entropy
    yield from provenance.build_technical_section(validation.cards)
    yield Paragraph(
        f"The ensemble's entropy is {entropy.total:.3f} bits a patient, of which {entropy.between_draws:.4f} "
        f"is disagreement between its draws (on {format_count(entropy.patients, 'patient')}). "
        f"The chart of the {'first fold' if validation.folds else 'fit'} shows its first chains, "
        "burn-in included."
    )
    yield ChartRow(["traces"], 300)
