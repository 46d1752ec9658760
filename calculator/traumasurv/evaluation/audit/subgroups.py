"""The subgroups of an audit. Their names follow TQIP's reports, but the definitions are this program's."""

from dataclasses import replace

from traumasurv.clinical.scores import ClinicalScores
from traumasurv.evaluation.audit.data import AuditData
from traumasurv.evaluation.statistics.observed_expected import ObservedExpected
from traumasurv.evaluation.subgroups import select_subgroups

AUDIT_SUBGROUPS = {  # label: key in `select_subgroups`
    "Shock": "shock",
    "Severe head injury": "severe_head_injury",
    "Blunt multisystem": "blunt_multisystem",
    "Penetrating": "penetrating",
    "Burn": "burn",
    "Children": "children",
    "Older patients": "older",
    "Older, isolated hip or leg": "older_isolated_leg",
}
SUBGROUP_DEFINITIONS = (
    "Shock: systolic pressure 90 or less. Severe head injury: head AIS 3 or more, and GCS 8 or less. "
    "Blunt multisystem: AIS 3 or more in two regions or more. Children: under 15. Older: 65 and over. "
    "Isolated hip or leg: blunt, lower extremity AIS 3, and no other region above 1."
)


def compare_subgroup_deaths(audit_data: AuditData, scores: ClinicalScores) -> dict[str, ObservedExpected]:
    """Compare observed with expected deaths in each subgroup of `audit_data`.

    A missing value can exclude a death from its subgroup, so an outlier flag is kept only if it also
    holds among all the patients who could belong to the subgroup.
    """
    cohort, results = audit_data.cohort, {}
    audit_data = replace(audit_data, benchmark=audit_data.benchmark.mark_as_subgroup(len(cohort)))
    possible = select_subgroups(AUDIT_SUBGROUPS, cohort, scores, include_missing=True)
    for name, deaths in audit_data.compare_groups(select_subgroups(AUDIT_SUBGROUPS, cohort, scores)).items():
        tail = audit_data.find_tail(possible[name] & audit_data.is_included, audit_data.died, deaths.level)
        results[name] = deaths if deaths.outside == tail else replace(deaths, outside=None)
    return results
