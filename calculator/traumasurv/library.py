"""The public functions of `traumasurv`, which validate their arguments and call the workflows.

`patients` is a DataFrame, a file path, or the `Cohort` that `read_cohort` returns for either. `model` is a
model, a shipped model's name or a model file's path. `progress` is called with the completed fraction.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from bayestrees.types import Progress
from traumasurv.arguments import validate_arguments
from traumasurv.cohorts import reading, simulation
from traumasurv.cohorts.reading import CohortSource, coerce_cohort
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.scope import AuditOptions
from traumasurv.model import store
from traumasurv.model.survival import SurvivalModel
from traumasurv.reports.audit import build_audit_report
from traumasurv.reports.validation import validation_summary
from traumasurv.workflows import validate as validation
from traumasurv.workflows.audit import Audit, PeriodUnit, resolve_benchmark, run_audit
from traumasurv.workflows.fit import TrainingSettings, adapt_model, label_model, train_model
from traumasurv.workflows.predict import ModelSource

load_model, save_model = validate_arguments(store.load_model), validate_arguments(store.save_model)
read_cohort, simulate = validate_arguments(reading.read_cohort), validate_arguments(simulation.simulate)
validate = validate_arguments(validation.validate)
cross_validate = validate_arguments(validation.cross_validate)


@validate_arguments
def train(
    patients: CohortSource,
    *,
    predictors: Collection[str] = (),
    insist: bool = False,
    name: str | None = None,
    population: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> SurvivalModel:
    """Train a new model on `patients`.

    Args:
        predictors: Additional columns to learn from, each optionally ending in ":worse" or ":better". The
            card's first limit states their gain.
        insist: Accept a predictor that appears to be known only after arrival, or that could hold
            names or record numbers, which the model then stores.
        name: The model's short name in tables and reports. The command uses its output file's stem.
        population: The name shown beside the model's results; by default the file's name.
        settings: `method`, `strategy`, `seed`, `trees`, `chains`, `burn_in`, `samples` and `thin`.
    """
    training = validate_arguments(TrainingSettings)(**settings)
    candidate = train_model(patients, training, predictors=predictors, insist=insist, progress=progress)
    return label_model(candidate.model, name, population)


@validate_arguments
def adapt(
    model: ModelSource,
    patients: CohortSource,
    *,
    predictors: Collection[str] = (),
    insist: bool = False,
    name: str | None = None,
    population: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> SurvivalModel:
    """Adapt `model` to one hospital from a few hundred of its `patients`. Options are as in `train`.

    The card has cross-validated metrics, unless the patients are too few for that.
    """
    candidate = adapt_model(
        model, patients, predictors=predictors, insist=insist, seed=seed, progress=progress
    )
    return label_model(candidate.model, name, population)


@validate_arguments
def audit(
    model: ModelSource,
    patients: CohortSource,
    *,
    first_day: date | str | None = None,
    last_day: date | str | None = None,
    last: PeriodUnit | None = None,
    where: Collection[str] = (),
    progress: Progress | None = None,
    **options: Any,
) -> Audit:
    """Compare the deaths among `patients` with those that `model` expects, which may be "triss".

    Args:
        first_day, last_day: The period of arrival, as dates or as YYYY-MM-DD.
        last: Instead of those, the file's last complete calendar quarter or year.
        where: Conditions that the rows must meet, such as "age>=65".
        options: `against_earlier`, `funnel`, `threshold` and `triss_set`.
    """
    settings, benchmark = validate_arguments(AuditOptions)(**options), resolve_benchmark(model)
    start, end = _parse_date_argument("first_day", first_day), _parse_date_argument("last_day", last_day)
    settings = replace(settings, first_day=start, last_day=end)
    return run_audit(benchmark, coerce_cohort(patients), settings, last=last, where=where, progress=progress)


@validate_arguments
def summary(result: Audit | validation.Validation) -> str:
    """Return the text that the command prints for `result`, an audit or a validation."""
    if isinstance(result, Audit):
        return build_audit_report(result).text()
    return validation_summary(result, paper=False).text()


def _parse_date_argument(name: str, day: date | str | None) -> date | None:
    try:
        parsed = datetime.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"`{name}` must be a date as YYYY-MM-DD, not '{day}'.", "invalid_argument") from None
    return parsed.date() if isinstance(parsed, datetime) else parsed
