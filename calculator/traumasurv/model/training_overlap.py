"""Detection of the rows that a model was trained on, without storing data on any individual patient.

A card stores one digest per run of ten consecutive patients, in file order, id order and arrival order. A
later file is searched for those runs at every offset, as rsync searches for blocks. Matching a digest
requires all ten patients' records, and neither outcome nor injuries are hashed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from bayestrees.types import Array
from traumasurv.clinical.scores import compute_gcs_range
from traumasurv.clinical.screening import FIELDS
from traumasurv.cohorts.cohort import Cohort
from traumasurv.model.card import ModelCard, RunDigests

RUN_LENGTH = 10
_MIN_DISTINCT_RECORDS = 8  # per run; a less varied run could match an unrelated file
_MAX_AMENDED_ROWS = 20 * RUN_LENGTH  # longest span between two matched runs that also counts as matched
_MAX_CANDIDATE_SUBSETS = 20


def compute_run_digests(cohort: Cohort) -> list[RunDigests]:
    """Return the run digests of the usable rows of `cohort`, one mapping per row ordering."""
    run_digests = []
    for _, records in _iter_row_orderings(cohort):
        starts = np.arange(0, len(records), RUN_LENGTH).clip(max=len(records) - RUN_LENGTH)
        runs = np.sort(sliding_window_view(records, RUN_LENGTH)[starts])
        is_varied = np.count_nonzero(np.diff(runs), axis=1) + 1 >= _MIN_DISTINCT_RECORDS
        digests = (f"{digest:x}" for digest in _hash_integer_rows(runs[is_varied]).tolist())
        run_digests.append(dict(zip(digests, starts[is_varied].tolist(), strict=True)))
    return run_digests


def find_training_rows(card: ModelCard, cohort: Cohort) -> Array:
    """Return a mask of the rows of `cohort` that the model of `card` was trained or adapted on.

    If `cohort` is a selection, its parent cohort is searched too.
    """
    matched = np.zeros(len(cohort), bool)
    if cohort.parent_selection:
        parent, parent_rows = cohort.parent_selection
        matched |= find_training_rows(card, parent)[parent_rows]
    for rows, records in _iter_row_orderings(cohort) if card.run_digests else ():
        digests = _hash_integer_rows(np.sort(sliding_window_view(records, RUN_LENGTH)))
        for runs in card.run_digests:
            matched[rows[_find_rows_in_runs(digests, runs)]] = True
    type_labels = FIELDS["injury_type"].value_labels
    unsupported_codes = [code for code, label in type_labels.items() if label not in card.injury_types]
    supported = ~np.isin(cohort.patients["injury_type"], unsupported_codes)
    for rows in _iter_candidate_subsets(card, cohort, supported):
        matched[rows] |= cohort.take(rows).compute_fingerprint() in card.fingerprints
    return np.asarray(matched & cohort.usable & supported)


def find_inherited_rows(card: ModelCard, last_cohort: Cohort, cohort: Cohort) -> Array:
    """Return a mask of the rows of `cohort` used by a fit of `card` before the one on `last_cohort`."""
    if len(card.fingerprints) < 2:
        return np.zeros(len(cohort), bool)
    last_runs = compute_run_digests(last_cohort)
    earlier_runs = [runs for runs in card.run_digests if runs not in last_runs]
    return find_training_rows(replace(card, run_digests=earlier_runs), cohort)


def _iter_row_orderings(cohort: Cohort) -> Iterator[tuple[Array, Array]]:
    """Yield (usable row indices, record hashes) in each order that a later export may preserve."""
    usable = np.flatnonzero(cohort.usable)
    if len(usable) < RUN_LENGTH:
        return
    patients, metadata = cohort.patients.take(usable), cohort.metadata.iloc[usable].reset_index(drop=True)
    on_arrival = np.vstack(
        [patients.get_rows(["age", "gender", "sbp", "rr"]), compute_gcs_range(patients)[0]]
    )
    records = _hash_integer_rows(np.nan_to_num(on_arrival + 1).astype(np.uint64).T)
    ids = metadata["id"].astype(str)
    by_id = pd.DataFrame({"length": ids.str.len(), "id": ids}).sort_values(["length", "id"]).index.to_numpy()
    orders = [np.arange(len(usable))]
    if (np.diff(by_id) < 0).any():
        orders.append(by_id)
    if "arrival_date" in metadata:
        orders.append(np.lexsort([records, metadata["arrival_date"].to_numpy("datetime64[D]")]))
    yield from ((usable[order], records[order]) for order in orders)


def _hash_integer_rows(rows: Array) -> Array:
    """Hash each of the integer `rows` to uint64. Model files store the results, so never change this."""
    digests = np.ones(len(rows), np.uint64)
    for column in rows.T:
        digests = pd.util.hash_array(pd.util.hash_array(digests) + column)
    return digests


def _find_rows_in_runs(digests: Array, runs: RunDigests) -> Array:
    """Return a mask of the rows inside one of `runs`, or between two whose distance has not grown.

    `digests` holds the digest of the run that starts at each row.
    """
    stored_digests = pd.Index(np.array([int(digest, 16) for digest in runs], np.uint64))
    run_indices = stored_digests.get_indexer(pd.Index(digests))
    starts = np.flatnonzero(run_indices >= 0)
    stored_starts = np.array(list(runs.values()), int)[run_indices[starts]]
    stored_spans = abs(np.diff(stored_starts))
    amended = (np.diff(starts) <= stored_spans) & (stored_spans <= _MAX_AMENDED_ROWS)
    ends = starts + RUN_LENGTH
    ends[:-1][amended] = np.maximum(ends[:-1], starts[1:])[amended]
    size = len(digests) + RUN_LENGTH
    open_runs = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size))
    return np.asarray(open_runs[:-1] > 0)


def _iter_candidate_subsets(card: ModelCard, cohort: Cohort, supported: Array) -> Iterator[Array]:
    """Yield the row subsets that may match a fingerprint.

    These are all usable rows and, if `card` has no run digests, their prefixes and suffixes of matching size.
    """
    usable = np.flatnonzero(cohort.usable)
    yield usable
    for rows in () if any(card.run_digests) else (usable, usable[::-1]):
        for last_index in np.flatnonzero(np.cumsum(supported[rows]) == card.patients)[
            :_MAX_CANDIDATE_SUBSETS
        ]:
            yield rows[: last_index + 1]
