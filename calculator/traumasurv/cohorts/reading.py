"""Entry points for reading a cohort: `read_cohort`, or `CohortFile` for stepwise mapping with a preview."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bayestrees.types import Progress
from traumasurv.clinical.normalization import normalize_cell
from traumasurv.cohorts.cohort import MAX_PATIENTS, Cohort
from traumasurv.cohorts.conversion import build_raw_columns, convert_sheet
from traumasurv.cohorts.diagnostics import Diagnostic, Diagnostics
from traumasurv.cohorts.io.reader import convert_frame_to_sheet, read_sheet
from traumasurv.cohorts.mapping import (
    ColumnMapping,
    MappingNeededError,
    convert_dict_to_mapping,
    load_mapping,
)
from traumasurv.cohorts.parsers.columns import RawColumns
from traumasurv.cohorts.schema import presets
from traumasurv.cohorts.schema.inference import InferredSchema, infer_schema, is_known_header
from traumasurv.cohorts.schema.overview import find_overlooked_columns, list_column_requirements
from traumasurv.cohorts.schema.presets import TITCO_PRESET, RegistryPreset, detect_registry_preset
from traumasurv.errors import InputError

CohortSource = pd.DataFrame | str | Path | Cohort


def _ignore_progress(fraction: float) -> None:
    pass


def read_cohort(
    path: str | Path | pd.DataFrame,
    *,
    injuries: str | Path | None = None,
    mapping: str | Path | dict[str, Any] | ColumnMapping | None = None,
) -> Cohort:
    """Read every row of a file or DataFrame into a cohort.

    Args:
        path: A CSV, TSV, xlsx, xls or ods file, or a DataFrame.
        injuries: A file with one row per injury, joined to the patients by id.
        mapping: Overrides the inferred schema: the path of a mapping file, a dict in that file's shape,
            a dict of header -> role, or a `ColumnMapping`.

    Raises:
        MappingNeededError: A column's role or codes are ambiguous.
    """
    if isinstance(mapping, dict):
        mapping = convert_dict_to_mapping(mapping)
    overrides = load_mapping(Path(mapping)) if isinstance(mapping, str | Path) else mapping or ColumnMapping()
    if isinstance(path, pd.DataFrame):
        file = CohortFile.from_sheet(Path("DataFrame"), convert_frame_to_sheet(path))
    else:
        file = CohortFile.from_path(Path(path), overrides)
    return file.to_cohort(overrides, Path(injuries) if injuries else None)


def coerce_cohort(patients: CohortSource) -> Cohort:
    """Return `patients` as a cohort, reading it if necessary and emitting parse problems as a warning."""
    if isinstance(patients, Cohort):
        return patients
    cohort = read_cohort(patients)
    if cohort.problems:
        warnings.warn("\n".join(cohort.problems), stacklevel=2)
    return cohort


@dataclass(frozen=True, eq=False)
class CohortFile:
    """A file's cells as text, which can be converted under any mapping."""

    path: Path
    sheet: pd.DataFrame
    preset: RegistryPreset
    diagnostics: Diagnostics  # about the file as a whole
    encoding: str = ""  # as specified by the mapping; "" if detected

    @classmethod
    def from_path(
        cls, path: Path, mapping: ColumnMapping | None = None, progress: Progress = _ignore_progress
    ) -> Self:
        """Read the file at `path`. `mapping` supplies the encoding and further headers to recognize."""
        mapping = mapping or ColumnMapping()
        mapped_headers = set(map(normalize_cell, mapping.columns))
        sheet = read_sheet(
            path,
            lambda cell: normalize_cell(cell) in mapped_headers or is_known_header(cell),
            MAX_PATIENTS,
            encoding=mapping.encoding,
            progress=progress,
        )
        return replace(cls.from_sheet(path, sheet), encoding=mapping.encoding)

    @classmethod
    def from_sheet(cls, path: Path, sheet: pd.DataFrame) -> Self:
        """Wrap `sheet`, as `read_sheet` returns it, and detect its preset. `path` names it in messages."""
        diagnostics = sheet.attrs["diagnostics"]
        if presets.is_titco_sheet(sheet):
            return cls(path, presets.convert_titco_sheet(sheet), TITCO_PRESET, diagnostics)
        return cls(path, sheet, detect_registry_preset(sheet.columns), diagnostics)

    @cached_property
    def raw_columns(self) -> RawColumns:
        return build_raw_columns(self.sheet)

    def infer_schema(self, mapping: ColumnMapping, progress: Progress = _ignore_progress) -> InferredSchema:
        """Infer the roles and codes that `mapping` does not specify."""
        return infer_schema(self.raw_columns, mapping, self.preset, progress)

    def to_cohort(
        self, mapping: ColumnMapping, injury_path: Path | None = None, progress: Progress = _ignore_progress
    ) -> Cohort:
        """Convert all rows under `mapping`, with the optional injury table at `injury_path`.

        Raise `MappingNeededError` if questions remain, and `InputError` if every row is rejected.
        """
        schema = self.infer_schema(mapping, progress)
        if schema.questions:
            raise MappingNeededError(self.path.name, schema.questions, mapping)
        cohort = convert_sheet(self.path.name, self.sheet, self.raw_columns, schema, injury_path, progress)
        if cohort.rejected.all():
            raise InputError(
                " ".join([f"No row of {self.path.name} can be read.", *cohort.problems[:3]]),
                code="no_readable_rows",
            )
        not_found = [
            Diagnostic(
                "required_column_absent",
                values={"label": requirement.label, "headers": requirement.candidate_headers},
            )
            for requirement in list_column_requirements(self.raw_columns, schema.roles)
            if requirement.candidate_headers and not (injury_path and requirement.label == "Injuries")
        ]
        headline, *rest = cohort.diagnostics
        records = [headline]
        if self.preset.summary:
            records.append(Diagnostic("registry_preset", values={"description": self.preset.summary}))
        records += [*self.diagnostics, *not_found, *find_overlooked_columns(cohort), *rest]
        return replace(cohort, diagnostics=Diagnostics(records))

    def preview_rows(self, schema: InferredSchema, row_count: int) -> Cohort:
        """Convert the first `row_count` rows under `schema`, with the suggested answers to its questions."""
        sheet = self.sheet.head(row_count).astype(str)
        return convert_sheet(self.path.name, sheet, build_raw_columns(sheet), schema, None, _ignore_progress)
