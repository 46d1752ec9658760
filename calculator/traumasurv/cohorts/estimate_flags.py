"""The export column that lists which values were estimated from ICD-10 codes."""

import numpy as np
import pandas as pd

from traumasurv.clinical.estimated_grades import has_estimated_iss, iter_estimated_regions
from traumasurv.clinical.patients import Patients
from traumasurv.clinical.screening import REGIONS
from traumasurv.cohorts.diagnostics import ParseDiagnostics, build_row_notes, join_row_notes
from traumasurv.cohorts.io.text_columns import map_cells

ESTIMATED_COLUMN = "estimated"
_ESTIMABLE_FIELDS = (*REGIONS, "iss", "spine_level")
_ALL_REGIONS_LABEL, _JOINED_REGION_NAMES = "regions", " ".join(REGIONS)


def format_estimate_flags(patients: Patients) -> pd.Categorical[str]:
    """List the estimated fields of each of `patients`: 'regions, iss', or a subset like 'thorax, abdomen'."""
    masks = [*iter_estimated_regions(patients), ("iss", has_estimated_iss(patients))]
    names = join_row_notes(len(patients), [build_row_notes(mask, name) for name, mask in masks])
    return names.rename_categories(
        lambda text: text.replace(_JOINED_REGION_NAMES, _ALL_REGIONS_LABEL).replace(" ", ", ")
    )


def label_estimated_columns(frame: pd.DataFrame) -> dict[str, str]:
    """Map each column of the export `frame` that holds estimates to 'estimated' or 'some estimated'."""
    if ESTIMATED_COLUMN not in frame:
        return {}
    flag_lists = [_parse_estimate_flags(str(text)) for text in frame[ESTIMATED_COLUMN].unique()]
    return {
        name: "estimated" if all(name in flags for flags in flag_lists) else "some estimated"
        for name in _ESTIMABLE_FIELDS
        if any(name in flags for flags in flag_lists)
    }


def _parse_estimate_flags(cell: str) -> list[str]:
    expanded = cell.replace(_ALL_REGIONS_LABEL, _JOINED_REGION_NAMES).replace("spine", "spine spine_level")
    return expanded.replace(",", " ").split()


def clear_flagged_estimates(sheet: pd.DataFrame, patients: Patients, diagnostics: ParseDiagnostics) -> None:
    """Set the values of `patients` that `sheet` flags as estimated to NaN, in place.

    This keeps the estimates of a re-imported export from being treated as coded grades.
    """
    if ESTIMATED_COLUMN not in sheet:
        return

    def parse_bitmask(cell: str) -> int:
        flags = _parse_estimate_flags(cell)
        return sum(1 << index for index, name in enumerate(_ESTIMABLE_FIELDS) if name in flags)

    bitmasks = map_cells(sheet[ESTIMATED_COLUMN], parse_bitmask, int)
    for index, name in enumerate(_ESTIMABLE_FIELDS):
        patients[name][bitmasks >> index & 1 == 1] = np.nan
    if bitmasks.any():
        diagnostics.report("estimates_cleared", ESTIMATED_COLUMN)
