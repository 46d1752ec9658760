"""The validated cohort, independent of the source file's schema."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import SCREENING_NAMES
from traumasurv.cohorts.diagnostics import Diagnostics

MAX_PATIENTS = 5_000_000
_HASH_BATCH_ROWS = 10_000
# Model files hold fingerprints of these fields, so the list must never change.
_FINGERPRINT_FIELDS = (
    *SCREENING_NAMES, "spine_level", "gcs_total", "iss",
    "iss_head_neck", "iss_chest", "iss_abdomen", "iss_extremities",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Cohort:
    """All rows of a file, in order. Each array and DataFrame has one entry per row."""

    name: str
    patients: Patients
    survived: NDArray[np.float32]  # 1 alive, 0 dead, NaN where there is no outcome
    rejected: NDArray[np.bool_]  # rows with an invalid cell, which are kept but get no prediction
    metadata: pd.DataFrame  # `id` and `note`; `arrival_date`, `days`, `injuries` and `true_survival` if known
    unmapped_columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # source columns without a role
    diagnostics: Diagnostics = field(default_factory=Diagnostics)  # of the whole file, even after `take`
    is_synthetic: bool = False
    mapped_columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # source columns with a role
    roles: Mapping[str, str] = field(default_factory=dict)  # header -> role, for `mapped_columns`
    has_ids: bool = True  # if False, `id` holds row numbers, which are not stable across exports
    exclusion_mask: NDArray[np.bool_] | None = None  # backs `excluded`; None if no row is excluded
    row_numbers: NDArray[Any] | None = None  # each patient's first row in the source, 1-based
    parent_selection: tuple[Cohort, NDArray[Any]] | None = field(default=None, repr=False)  # set by `take`

    def __repr__(self) -> str:
        return f"<Cohort {self.name}: {len(self):,} rows, {self.usable.sum():,} readable with an outcome>"

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def summary(self) -> tuple[str, ...]:
        """Sentences that describe how the file was read."""
        return self.diagnostics.summary

    @property
    def problems(self) -> tuple[str, ...]:
        """Errors and warnings from reading the file, each with its first row and row count."""
        return self.diagnostics.problems

    @property
    def usable(self) -> NDArray[np.bool_]:
        """Mask of the rows that count in training and in statistics."""
        return ~self.rejected & ~np.isnan(self.survived)

    @property
    def excluded(self) -> NDArray[np.bool_]:
        """Mask of the rows that validly have no outcome: dead on arrival, transferred out, still admitted."""
        return np.zeros(len(self), bool) if self.exclusion_mask is None else self.exclusion_mask

    @property
    def missing_outcome(self) -> NDArray[np.bool_]:
        """Mask of the rows whose outcome is missing or invalid."""
        return np.isnan(self.survived) & ~self.excluded

    def get_row_numbers(self) -> NDArray[Any]:
        """Return the row numbers that `diagnostics` refer to. Without a source file, they count from 1."""
        return np.arange(1, len(self) + 1) if self.row_numbers is None else self.row_numbers

    def take(self, indexer: NDArray[Any]) -> Self:
        """Return the rows selected by `indexer`, a boolean mask or an array of indices."""
        return replace(
            self,
            patients=self.patients.take(indexer),
            survived=self.survived[indexer],
            rejected=self.rejected[indexer],
            exclusion_mask=self.excluded[indexer],
            row_numbers=self.get_row_numbers()[indexer],
            metadata=_take_frame_rows(self.metadata, indexer),
            unmapped_columns=_take_frame_rows(self.unmapped_columns, indexer),
            mapped_columns=_take_frame_rows(self.mapped_columns, indexer),
            parent_selection=(self, np.array(indexer)),
        )

    def compute_fingerprint(self) -> str:
        """Return an order-independent digest of the usable rows, from which no row can be recovered."""
        hashes = np.empty(len(self), np.uint64)
        for start in range(0, len(self), _HASH_BATCH_ROWS):
            rows = slice(start, start + _HASH_BATCH_ROWS)
            values = self.patients.take(rows).get_rows(_FINGERPRINT_FIELDS)
            columns = np.nan_to_num(np.vstack([values, self.survived[rows]]), nan=-9)
            hashes[rows] = pd.util.hash_pandas_object(pd.DataFrame(columns.T), index=False)
        return hashlib.sha256(np.sort(hashes[self.usable]).tobytes()).hexdigest()


def _take_frame_rows(frame: pd.DataFrame, indexer: NDArray[Any]) -> pd.DataFrame:
    return frame.iloc[indexer].reset_index(drop=True) if frame.shape[1] else frame
