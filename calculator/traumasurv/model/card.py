"""The model card: a model's provenance, limitations and performance."""

from dataclasses import dataclass, field

from traumasurv.formatting import format_brief_repr

MetricValues = dict[str, float]
RunDigests = dict[str, int]  # digest of a run of consecutive patients -> index of its first row


@dataclass(frozen=True)
class ModelCard:
    """Metadata of a model. `file_format.CARD_ATTRIBUTES` maps its stored keys to these fields."""

    name: str  # short, as in `--model india`
    population: str  # displayed beside every prediction
    description: str
    outcome: str
    method: str  # "sum" or "single-tree"
    patients: int
    deaths: int
    settings: dict[str, int | float | str]
    injury_types: list[str]  # the model makes no prediction for other types
    ignored_tests: list[str]  # names of the inputs that the training cohort did not record well enough
    untestable_tests: list[str]  # names of the GCS parts with a learned "not testable" effect
    limits: list[str]
    credit: str
    fingerprints: list[str]  # one per training or adaptation cohort
    triss_bands: list[float]  # fraction of the cohort in each band of the M statistic; empty without TRISS
    convergence: MetricValues
    log_likelihood: list[list[float]]  # traces of the first chains, including burn-in
    synthetic: bool = False
    borrowed_tests: list[str] = field(default_factory=list)  # inputs whose effect comes from a donor cohort
    borrowed_untestable: list[str] = field(default_factory=list)  # GCS parts with a borrowed "not testable"
    external: dict[str, MetricValues] = field(default_factory=dict)  # metrics on external cohorts
    performance: dict[str, MetricValues] = field(default_factory=dict)  # cross-validated, by patient group
    calibration: list[list[float]] = field(default_factory=list)  # cross-validated [predicted, observed]
    run_digests: list[RunDigests] = field(default_factory=list, repr=False)  # see training_overlap.py
    mostly_absent: list[str] = field(default_factory=list)  # among age, GCS and injuries, in the last cohort
    predictors: dict[str, str] = field(default_factory=dict)  # custom predictor descriptions, by header
    doubts: list[str] = field(default_factory=list)  # warnings from training/diagnostics.py

    __repr__ = format_brief_repr
