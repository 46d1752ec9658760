from dataclasses import replace
from datetime import date

from traumasurv.cohorts.simulation import simulate
from traumasurv.evaluation.audit.scope import AuditOptions
from traumasurv.review.database import AuditDefaults
from traumasurv.workflows.audit import resolve_audit_defaults

COHORT = simulate(100)
SAVED_VALUES = {"against_earlier": True, "funnel": "year", "threshold": 0.75, "triss_set": "1987"}
DEFAULTS, SAVED_OPTIONS = AuditDefaults("us", "quarter", **SAVED_VALUES), AuditOptions(**SAVED_VALUES)


def test_saved_defaults_apply_unless_overridden():
    assert resolve_audit_defaults(DEFAULTS, COHORT) == (SAVED_OPTIONS, "quarter")
    overrides = {"threshold": 0.25, "last_day": date(2024, 1, 1)}
    assert resolve_audit_defaults(DEFAULTS, COHORT, **overrides) == (
        replace(SAVED_OPTIONS, **overrides),
        None,
    )


def test_saved_funnel_is_dropped_if_the_cohort_lacks_its_column():
    assert resolve_audit_defaults(replace(DEFAULTS, funnel="team"), COHORT)[0].funnel is None


def test_another_benchmark_is_not_adapted_by_default():
    assert not resolve_audit_defaults(DEFAULTS, COHORT, is_saved_benchmark=False)[0].against_earlier
