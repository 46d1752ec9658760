"""The values of any number of patients, as one array."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traumasurv.clinical.screening import FIELDS, GRADE_CDF_FIELDS, Field
from traumasurv.errors import InputError

Patient = Mapping[str, float]  # one patient's values by field name; an absent field is missing


@dataclass(frozen=True, eq=False)
class Patients:
    """`values` has shape (fields, patients), with rows in the order of `fields`. NaN means missing."""

    values: NDArray[np.float32]
    fields: Mapping[str, Field] = field(default_factory=lambda: FIELDS)

    @classmethod
    def from_columns(cls, columns: Mapping[str, ArrayLike], inputs: Mapping[str, Field] = FIELDS) -> Self:
        """Build from `columns`, arrays or scalars by field name. Raise `InputError` for an invalid value.

        The result has `FIELDS`, any other fields of `inputs`, and the `GRADE_CDF_FIELDS` in `columns`.
        """
        cdf_fields = {spec.name: spec for spec in GRADE_CDF_FIELDS.values() if spec.name in columns}
        fields = {**FIELDS, **inputs, **cdf_fields}
        patient_count = max((np.size(column) for column in columns.values()), default=1)
        patients = cls(np.full((len(fields), patient_count), np.nan, np.float32), fields)
        for name, column in columns.items():
            if name not in fields:
                raise InputError(
                    f"There is no field '{name}'. The fields are {', '.join(fields)}.", code="unknown_field"
                )
            spec, values = fields[name], patients[name]
            values[:] = column
            if (invalid := spec.find_invalid(values)).any():
                raise InputError(
                    f"{spec.label} must be in {spec.accepted}, not {values[invalid][0]:g}.",
                    code="invalid_value",
                )
        return patients

    @cached_property
    def _row_indices(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.fields)}

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        return self.values[self._row_indices[name], :]

    def get_rows(self, names: Iterable[str]) -> NDArray[np.float32]:
        """Return a copy of the values of the fields `names`, with shape (names, patients)."""
        return self.values[[self._row_indices[name] for name in names]]

    def take(self, selector: slice | NDArray[Any]) -> Self:
        """Return the patients that `selector` selects: a slice, a mask or indices."""
        return type(self)(np.ascontiguousarray(self.values[:, selector]), self.fields)

    def replace(self, columns: Mapping[str, ArrayLike]) -> Self:
        """Return a copy with the values of `columns`, arrays or scalars by field name."""
        values = self.values.copy()
        for name, column in columns.items():
            values[self._row_indices[name]] = column
        return type(self)(values, self.fields)

    def add_fields(self, columns: Mapping[str, ArrayLike], fields: Mapping[str, Field]) -> Self:
        """Return a copy that also has `fields`, each missing unless `columns` supplies its values."""
        all_fields = {**self.fields, **fields}
        new_rows = np.full((len(all_fields) - len(self.fields), len(self)), np.nan, np.float32)
        extended = type(self)(np.vstack([self.values, new_rows]), all_fields)
        return extended.replace(dict.fromkeys(fields, np.nan) | dict(columns))

    def get_patient(self, index: int) -> Patient:
        """Return the non-missing values of the patient at `index`."""
        values = zip(self.fields, self.values[:, index], strict=True)
        return {name: float(str(value)) for name, value in values if not np.isnan(value)}
