"""Resolution of each patient's outcome from all outcome-related columns."""

import numpy as np

from bayestrees.types import Array
from traumasurv.cohorts.diagnostics import ParseDiagnostics
from traumasurv.cohorts.parsers.columns import MappedColumn, MappedColumns
from traumasurv.cohorts.parsers.dates import DATE_ORDER_KEY, parse_date_texts
from traumasurv.cohorts.vocabulary import EXCLUDED_OUTCOMES, OUTCOME_ROLES, ROLE_CATEGORIES

OUTCOME_PRECEDENCE_NOTE = (
    "Dead on arrival comes first, then a death or a date of death in any column, then the hospital's "
    "outcome, then the emergency department's. A hospice counts as alive."
)
# Key in `ColumnMapping.codes` for the outcome of a patient who has a death date but is recorded as alive.
DEATH_DATE_CONFLICT_KEY = "date beside a live discharge"
STATE_DEAD, STATE_ALIVE, STATE_DEAD_ON_ARRIVAL, STATE_TRANSFERRED, STATE_ADMITTED, STATE_HOSPICE = range(
    len(ROLE_CATEGORIES["outcome"])
)
_STATE_MISSING = -1


def read_outcomes(
    columns: MappedColumns, died_after_discharge: Array, diagnostics: ParseDiagnostics
) -> tuple[Array, Array]:
    """Return `survived` (float32: 1, 0 or NaN) and the mask of excluded rows, both of shape (n,).

    `columns` are combined as `OUTCOME_PRECEDENCE_NOTE` describes. A death date is not counted for the rows in
    the mask `died_after_discharge`.
    """
    row_count = len(diagnostics.row_numbers)
    hospital, emergency = (
        [column.read_values(diagnostics) for column in columns.filter_roles(role)] for role in OUTCOME_ROLES
    )
    state = np.full(row_count, _STATE_MISSING, np.int8)
    for source in (emergency, hospital):  # later assignments take precedence
        for code in (STATE_ALIVE, STATE_HOSPICE, STATE_TRANSFERRED, STATE_ADMITTED):
            state[_find_rows_with_state(source, code, row_count)] = code
    dead = _find_rows_with_state(hospital + emergency, STATE_DEAD, row_count)
    conflicting = dead & _find_rows_with_state(hospital, STATE_ALIVE, row_count)
    diagnostics.report_rows(conflicting, "conflicting_outcomes")
    if column := columns.find_role("death_date"):
        dated_death = has_death_date(column) & ~died_after_discharge
        if column.codes.get(DEATH_DATE_CONFLICT_KEY) == "alive":
            dated_death &= (state != STATE_ALIVE) & (state != STATE_HOSPICE)
        uncounted = has_death_date(column) & ~dated_death & ~dead
        diagnostics.report_rows(uncounted, "death_after_discharge")
        dead |= dated_death
        if "alive" in column.decoded_texts:
            left_alive = column.match_rows("alive") | died_after_discharge
            state[(state == _STATE_MISSING) & left_alive] = STATE_ALIVE
    state[dead] = STATE_DEAD
    dead_on_arrival = _find_rows_with_state(hospital + emergency, STATE_DEAD_ON_ARRIVAL, row_count)
    state[dead_on_arrival] = STATE_DEAD_ON_ARRIVAL
    if column := columns.find_role("signs_of_life"):
        state[column.match_rows("no signs of life") & (state <= STATE_DEAD)] = STATE_DEAD_ON_ARRIVAL

    diagnostics.report_rows(state == STATE_HOSPICE, "hospice_discharge")
    for name in EXCLUDED_OUTCOMES:
        excluded = state == ROLE_CATEGORIES["outcome"].index(name)
        diagnostics.report_rows(excluded, "excluded_outcome", outcome=name.capitalize())
    if len(columns.filter_roles(*OUTCOME_ROLES, "death_date", "signs_of_life")) > 1:
        diagnostics.report("several_outcome_columns", precedence=OUTCOME_PRECEDENCE_NOTE)
    alive = (state == STATE_ALIVE) | (state == STATE_HOSPICE)
    survived = np.select([state == STATE_DEAD, alive], [0, 1], np.nan)
    return survived.astype(np.float32), (state >= STATE_DEAD_ON_ARRIVAL) & (state <= STATE_ADMITTED)


def has_death_date(column: MappedColumn) -> Array:
    """Return a mask of the rows where `column` has 'dead' or a date, except placeholders like 1900-01-01."""
    days = parse_date_texts([text.upper() for text in column.decoded_texts], column.codes.get(DATE_ORDER_KEY))
    valid = (days > np.datetime64("1970-01-01")) & (days < np.datetime64("2999"))
    return np.asarray(valid[column.raw.text_indices] | column.match_rows("dead"))


def _find_rows_with_state(columns: list[Array], state: int, row_count: int) -> Array:
    return np.asarray(np.any([np.zeros(row_count, bool), *(values == state for values in columns)], axis=0))
