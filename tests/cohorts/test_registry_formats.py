"""One synthetic cohort, written with the headers and codes of other registries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from traumasurv.clinical.scores import compute_clinical_scores
from traumasurv.cohorts.simulation import simulate

SOURCE = simulate(300, seed=3)
SOURCE = SOURCE.take(SOURCE.patients["gcs_verbal"] > 0)
TRUTH = {name: SOURCE.patients[name].astype(int) for name in ("age", "gender", "injury_type", "sbp", "rr")}
TRUTH |= {name: SOURCE.patients[name].astype(int) for name in ("gcs_eye", "gcs_verbal", "gcs_motor", "face")}
TRUTH["gcs_total"] = TRUTH["gcs_eye"] + TRUTH["gcs_verbal"] + TRUTH["gcs_motor"]
TRUTH["iss"] = compute_clinical_scores(SOURCE.patients).iss_high.astype(int)
ROWS, DEAD = np.arange(len(SOURCE)), SOURCE.survived == 0
DIED_IN_ED = DEAD & (ROWS % 3 == 0)
ARRIVAL = SOURCE.metadata["arrival_date"]


def to_labels(name, *labels):
    """Return `labels[value]` for each value of `name`. Alternatives separated by "|" rotate by row."""
    options = [labels[int(value)].split("|") for value in (DEAD if name == "dead" else TRUTH[name])]
    return np.array([choices[row % len(choices)] for row, choices in enumerate(options)], object)


def build_who_export():
    return {
        "Facility ID": "F01",
        "Registry Case ID": [f"R-{row:04}" for row in ROWS],
        "Age": TRUTH["age"],
        "IF Unknown --> Age Category": "",
        "Gender": to_labels("gender", "Female", "Male"),
        "Number of Prior Facilities": ROWS % 3,
        "Arrival Date": ARRIVAL.dt.strftime("%d-%b-%y"),
        "Emergency Unit/Facility Arrival Mode": to_labels("dead", "Private car|Taxi|Motorcycle", "Ambulance"),
        "Signs of Life": "Yes",
        "Initial Heart Rate": 70 + ROWS % 50,
        "Initial SBP": TRUTH["sbp"],
        "Initial Spontaneous Respiratory Rate": TRUTH["rr"],
        "Initial GCS - Total": TRUTH["gcs_total"],
        "Injury Event Date": (ARRIVAL - pd.Timedelta(days=1)).dt.strftime("%d-%b-%y"),
        "Mechanism": to_labels(
            "injury_type", "Road Traffic Injury|Fall", "Stab/cut|Gunshot", "Fire, flame or heat"
        ),
        "Condition": to_labels("dead", "Fracture|Contusion|Laceration", "Organ injury"),
        "Injury Anatomic Location": to_labels("dead", "Head|Chest|Pelvis", "Head"),
        "Number of Provider-Defined Serious Injuries": ROWS % 3,
        "Emergency Unit Disposition": np.where(
            DIED_IN_ED, "Morgue or Died", to_labels("dead", "Ward|OT", "ICU")
        ),
        "IF Morgue or Died --> Official Cause of Death": np.where(DEAD, "Haemorrhage", ""),
        "Facility Discharge Date": (ARRIVAL + pd.Timedelta(days=4)).dt.strftime("%d-%b-%y"),
        "Facility Disposition": np.where(
            DIED_IN_ED, "", to_labels("dead", "Discharged home", "Morgue or Died")
        ),
    }


def build_redcap_export():
    return {
        "part_id": ROWS + 1,
        "age": TRUTH["age"],
        "female": 1 - TRUTH["gender"],
        "datearrivekcmc": ARRIVAL.dt.strftime("%Y-%m-%d"),
        "moi": to_labels("injury_type", "0|3", "5", "4"),
        "hr_arred": 70 + ROWS % 50,
        "sbp_arred": TRUTH["sbp"],
        "rr_arred": TRUTH["rr"],
        "avpu_arred": ROWS % 4,
        **{name: TRUTH[name] for name in ("gcs_eye", "gcs_verbal", "gcs_motor")},
        "dispo_loc": ROWS % 4,
        "dc_date": (ARRIVAL + pd.Timedelta(days=4)).dt.strftime("%Y-%m-%d"),
        "discharge_dest": to_labels("dead", "1", "0"),
    }


def build_british_export():
    return {
        "SubmissionID": 881200000 + ROWS,
        "Age": TRUTH["age"],
        "Sex": to_labels("gender", "Female", "Male"),
        "Arvd": ARRIVAL.dt.strftime("%d/%m/%Y"),
        "Mech": to_labels(
            "injury_type",
            "Fall less than 2m|Fall more than 2m|Vehicle incident/collision|Blow(s)|Crush",
            "Stabbing|Shooting",
            "Burn",
        ),
        "PreHosp_GCS": 15,
        "ED_GCS": TRUTH["gcs_total"],
        "ED_SBP": TRUTH["sbp"],
        "ED_RespRate": TRUTH["rr"],
        "ISS": TRUTH["iss"],
        "ISS band": np.where(TRUTH["iss"] > 15, ">15", "1-15"),
        "Most severe injury": to_labels("dead", "Limbs|Chest|Spine", "Head"),
        "CCI": ROWS % 7,
        "Intubvent": to_labels("dead", "0", "1"),
        "LOS": ROWS % 20,
        "LOScc": ROWS % 5,
        "Ps14": 90.5,
        "GOS": to_labels("dead", "5|4|3", "1"),
        "Outcome at 30 days": to_labels("dead", "Alive", "Dead"),
    }


def build_claims_export():
    return {
        "BENE_ID": [f"x{row}Qz" for row in ROWS],
        "SRVC_BGN_DT": ARRIVAL.dt.strftime("%d%b%Y").str.upper(),
        "AGE": TRUTH["age"],
        "SEX": 2 - TRUTH["gender"],
        "TRAUMA_LEVEL": 1 + ROWS % 2,
        "BLOODPT": ROWS % 4,
        "mxaisbr_HeadNeck": SOURCE.patients.get_rows(["head", "neck"]).max(axis=0).astype(int),
        "mxaisbr_Face": TRUTH["face"],
        "mxaisbr_Chest": SOURCE.patients["thorax"].astype(int),
        "mxaisbr_Abdomen": SOURCE.patients["abdomen"].astype(int),
        "mxaisbr_Extremities": SOURCE.patients["lower_extremity"].astype(int),
        "maxais": SOURCE.patients.get_rows(["head", "thorax", "abdomen"]).max(axis=0).astype(int),
        "riss": TRUTH["iss"],
        "fall_ind": ROWS % 2,
        "discharge_death_ind": DEAD.astype(int),
        "thirty_day_death_ind": (DEAD | (ROWS % 11 == 0)).astype(int),
    }


def build_swedish_export():
    return {
        "id": ROWS + 1,
        "Gender": to_labels("gender", "K", "M"),
        "pt_age_yrs": TRUTH["age"],
        "DateTime_ArrivalAtHospital": ARRIVAL.dt.strftime("%Y%m%d 10:15"),
        "inj_dominant": to_labels("injury_type", "1", "2", "999"),
        "inj_mechanism": 1 + ROWS % 12,
        "pre_gcs_sum": 15,
        "pre_sbp_value": 120,
        "pre_sbp_rtscat": 4,
        "ed_gcs_sum": TRUTH["gcs_total"],
        "ed_sbp_value": TRUTH["sbp"],
        "ed_rr_value": TRUTH["rr"],
        "ed_intubated": np.where(TRUTH["gcs_total"] < 9, 1, 2),
        "hosp_vent_days": ROWS % 3,
        "hosp_los_days": ROWS % 20,
        "hosp_dischg_dest": to_labels("dead", "1|2|5", "3"),
        "res_gos_dischg": to_labels("dead", "5|4|3", "1"),
        "res_survival": to_labels("dead", "2", "1"),
        "Deceased": DEAD | (ROWS % 11 == 0),  # includes deaths after discharge
        "ISS": TRUTH["iss"],
        "NumberOfInjuries": 1 + ROWS % 6,
    }


def build_german_export():
    return {
        "Fall-Nr.": ROWS + 1,
        "Alter": TRUTH["age"],
        "Geschlecht": to_labels("gender", "w", "m"),
        "RR": [f"{sbp}/{sbp * 2 // 3}" for sbp in TRUTH["sbp"]],
        "AF": TRUTH["rr"],
        "HF": 70 + ROWS % 50,
        "GCS": TRUTH["gcs_total"],
        "ISS": TRUTH["iss"],
        "verstorben": to_labels("dead", "nein", "ja"),
    }


VITALS = "age sbp rr gcs_total"


@pytest.mark.parametrize(
    ("build_export", "mapping", "question_count", "required_inputs"),
    [
        (build_who_export, {}, 0, f"{VITALS} gender injury_type"),
        (build_redcap_export, {"columns": {"moi": ""}}, 1, "age gender sbp rr gcs_eye gcs_verbal gcs_motor"),
        (build_british_export, {}, 1, f"{VITALS} gender injury_type iss"),
        (build_claims_export, {}, 2, "age gender face"),
        (build_swedish_export, {"codes": {"Gender": {"k": "female"}}}, 0, f"{VITALS} gender iss"),
        (
            build_german_export,
            {
                "columns": {"Alter": "age", "verstorben": "outcome"},
                "codes": {"verstorben": {"ja": "dead", "nein": "alive"}},
            },
            1,
            "age sbp gcs_total iss",
        ),
    ],
)
def test_other_formats_are_parsed_correctly_or_left_missing(
    read_with_defaults, build_export, mapping, question_count, required_inputs
):
    cohort, questions = read_with_defaults(pd.DataFrame(build_export()), **mapping)
    assert len(questions) == question_count and not cohort.rejected.any()
    assert_equal(cohort.survived, SOURCE.survived)
    for name, truth in TRUTH.items():
        known = ~np.isnan(cohort.patients[name]) | (name in required_inputs.split())
        assert_equal(cohort.patients[name][known], truth[known], name)


def test_unmapped_columns_that_could_supply_missing_values_are_reported(read_with_defaults):
    age, outcome = read_with_defaults(pd.DataFrame(build_german_export()))[0].problems
    assert "'Alter'" in age and "'verstorben'" in outcome and "'Alter'" not in outcome
