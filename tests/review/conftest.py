import pandas as pd
import pytest

from traumasurv.cohorts.reading import read_cohort
from traumasurv.review.cases import CaseEntry
from traumasurv.review.database import AuditDefaults, ReviewDatabase, ReviewSettings
from traumasurv.review.merging import StoredCase

SURNAMES = ["Okonkwo", "Lindqvist", "Marchetti", "O'Halloran", "Szabo", "Nakamura"]


@pytest.fixture
def export_frame():
    """Sixty synthetic patients, every sixth of whom died, with each kind of identifying column."""
    rows = range(60)
    return pd.DataFrame(
        {
            "Patient ID": [f"00{7310 + row}" for row in rows],
            "MRN": [str(55_501_000 + 7 * row) for row in rows],
            "Patient name": [f"Quill{chr(97 + row % 26)} {SURNAMES[row % 6]}" for row in rows],
            "DOB": [f"{1931 + row}-03-14" for row in rows],
            "Sex": ["female", "male"] * 30,
            "Arrival date": pd.date_range("2025-01-01", periods=60, freq="3D").strftime("%Y-%m-%d"),
            "Mechanism": ["Fall", "MVC", "Fall"] * 20,
            "SBP": [str(90 + row) for row in rows],
            "RR": "18",
            "GCS total": "14",
            "AIS codes": [f"450203.{2 + row % 3}; 854251.2" for row in rows],
            "Outcome": ["dead" if row % 6 == 0 else "alive" for row in rows],
            "Lactate": [f"{1 + row % 7}.5" for row in rows],
            "Team": ["Team A", "Kestrel", "Merlin", "Osprey"] * 15,
            "Operateur": ["Dubois", "Lefevre", "Garnier"] * 20,
            "Intubated by": ["Hakimi", "Brandt"] * 30,
            "Comment": [f"Neighbour Zebedee rang from flat {row}" for row in rows],
        }
    )


@pytest.fixture
def read_export(tmp_path):
    def write_and_read(frame):
        frame.to_csv(tmp_path / "export.csv", index=False)
        return read_cohort(tmp_path / "export.csv")

    return write_and_read


@pytest.fixture
def review(tmp_path):
    return ReviewDatabase.create(
        tmp_path / "our #1 déaths 100%.review",
        ReviewSettings("St Elsewhere", audit_defaults=AuditDefaults("triss")),
    )


@pytest.fixture
def insert_case(review):
    """Return a function that stores a case in `review`, without a record or checked texts."""

    def insert(patient_id, **fields):
        with review.edit_cases() as table:
            return table.save_case(StoredCase(0, patient_id, {}, CaseEntry(**fields), "2025-01-01"))

    return insert
