import numpy as np
import pandas as pd

from traumasurv.clinical.scores import compute_iss_range
from traumasurv.cohorts.reading import read_cohort
from traumasurv.cohorts.writing import build_export_frame


def compute_iss_agreement(patients):
    low, high = compute_iss_range(patients.replace({"iss": np.nan}))
    return ((low == patients["iss"]) & (high == low))[~np.isnan(patients["iss"])].mean()


def test_titco_regions_reproduce_its_iss(titco):
    assert (len(titco), titco.usable.sum(), (titco.survived == 0).sum()) == (12_844, 12_843, 2_928)
    assert compute_iss_agreement(titco.patients) >= 0.999


def test_titco_official_layout_is_read_without_its_hospitals(reference):
    cohort = read_cohort(reference / "data/titco/titco-official-layout.csv")
    assert cohort.usable.sum() == 200
    assert compute_iss_agreement(cohort.patients) == 1
    assert "hos" not in build_export_frame(cohort)


def test_nass_is_read_completely(nass):
    assert (nass.usable.sum(), (nass.survived == 0).sum()) == (23_809, 1_918)
    assert nass.metadata["injuries"].between(11, 15).sum() == 3_037


def test_nass_injury_codes_reproduce_its_iss(reference, tmp_path):
    injuries = reference / "data/nass/nass-injuries-2012-2015.csv"
    recorded = pd.read_csv(reference / "data/nass/nass-development.csv")
    recorded = recorded[recorded["id"].isin(pd.read_csv(injuries)["id"])]
    recorded[["id", "age"]].to_csv(tmp_path / "ages.csv", index=False)
    cohort = read_cohort(tmp_path / "ages.csv", injuries=injuries)
    # fmax falls back to the lower bound where ISS has no upper bound.
    assert (np.fmax(*compute_iss_range(cohort.patients)) == recorded["iss"]).mean() >= 0.98
    assert cohort.metadata["injuries"].tolist() == recorded["injuries"].tolist()
