from datetime import date
from pathlib import Path

from traumasurv.cohorts.reading import read_cohort
from traumasurv.evaluation.audit.analysis import audit_cohort
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK
from traumasurv.evaluation.audit.scope import AuditOptions
from traumasurv.evaluation.subgroups import ALL_PATIENTS
from traumasurv.model.store import load_model
from traumasurv.model.training.adaptation import adapt_to_cohort
from traumasurv.reports.audit import build_audit_report
from traumasurv.reports.provenance import build_in_sample_caution

CASES = Path(__file__).parents[1] / "cases"


def test_no_team_is_flagged_and_only_the_training_period_gets_a_warning():
    first, extended = (read_cohort(CASES / f"export-{name}.xlsx") for name in ("first", "next-quarter"))
    for benchmark, cohort in (
        (load_model("india"), first),
        (load_model("us"), extended),
        (TRISS_BENCHMARK, extended),
    ):
        units = audit_cohort(benchmark, cohort, AuditOptions(funnel="team"), populations=()).funnel.units
        assert [unit.tail for unit in units.values()] == [None] * 5
    adapted = adapt_to_cohort(load_model("us"), first)
    old = audit_cohort(adapted, extended, AuditOptions(last_day=date(2026, 9, 30)), populations=())
    new = audit_cohort(adapted, extended, AuditOptions(date(2026, 10, 1)), populations=())
    assert (old.standing.own_patients, new.standing.own_patients) == (old.groups[ALL_PATIENTS].patients, 0)
    (caution,) = build_in_sample_caution(True)
    assert caution in build_audit_report(old).blocks
    assert caution not in build_audit_report(new).blocks
