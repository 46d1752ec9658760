import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def temporary_state_directory(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def reference():
    """Return the directory that holds data/ (real cohorts) and vectors/ (published values)."""
    directory = os.environ.get("TRAUMA_SURVIVAL_REFERENCE")
    if not directory:
        pytest.skip("real cohorts are not in the repository: set TRAUMA_SURVIVAL_REFERENCE to their folder")
    return Path(directory)


@pytest.fixture(scope="session")
def titco(reference):
    from traumasurv.cohorts.reading import read_cohort

    return read_cohort(reference / "data/titco/titco-development.csv")


@pytest.fixture(scope="session")
def nass(reference):
    from traumasurv.cohorts.reading import read_cohort

    return read_cohort(reference / "data/nass/nass-development.csv")


@pytest.fixture(scope="session")
def has_code():
    """Return a factory of predicates, for `pytest.raises(InputError, check=has_code("empty_file"))`."""
    return lambda code: lambda error: error.code == code
