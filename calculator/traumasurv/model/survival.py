"""`SurvivalModel`, the public interface of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from traumasurv.clinical.parsing import parse_patient
from traumasurv.clinical.scores import DEFAULT_TRISS_SET
from traumasurv.model.assessment import assess
from traumasurv.model.prediction import PredictiveModel
from traumasurv.model.result import Result

if TYPE_CHECKING:  # assessing one patient must not import pandas
    import pandas as pd

    from traumasurv.cohorts.reading import CohortSource


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalModel(PredictiveModel):
    """A model that also parses its input: one patient's values, or a table of patients."""

    def assess(
        self,
        values: Mapping[str, object] | None = None,
        /,
        *,
        no_other_injuries: bool = False,
        triss_set: str = DEFAULT_TRISS_SET,
        level: float = 0.95,
        **keyword_values: object,
    ) -> Result:
        """Predict one patient's survival, as in `model.assess(age=45, gender="male", head=4).survival`.

        Args:
            values: Values by their names in `inputs`, which may also be passed as keywords: numbers, labels
                for categories, "NT" for an untestable GCS part, or notations such as "120/80" and "E4V5M6".
                Omitted, None or NaN means missing.
            no_other_injuries: Treat omitted regions as uninjured instead of missing.
            triss_set: Name of the TRISS coefficient set.
            level: Probability mass of the credible interval, in (0, 1).
        """
        values = keyword_values if values is None else {**values, **keyword_values}
        patient = parse_patient(values, self.inputs, no_other_injuries)
        return assess([self], patient, triss_set=triss_set, level=level)

    def score(
        self, patients: CohortSource, *, triss_set: str = DEFAULT_TRISS_SET, level: float = 0.95
    ) -> pd.DataFrame:
        """Return the table that the `score` command writes.

        `patients` is a DataFrame (whose index is kept), a path or a cohort. See `assess` for `triss_set`
        and `level`.
        """
        from traumasurv.model.scoring import score_patients  # imports pandas

        return score_patients(self, patients, triss_set, level)
