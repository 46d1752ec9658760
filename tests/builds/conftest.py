import importlib
from pathlib import Path

import pytest


@pytest.fixture
def packaging_directory():
    return Path(__file__).parents[2] / "packaging"


@pytest.fixture
def import_script(packaging_directory, monkeypatch):
    """Return a function that imports a module from packaging/, which is not a package."""
    monkeypatch.syspath_prepend(packaging_directory)
    monkeypatch.syspath_prepend(packaging_directory / "runtime")
    return importlib.import_module
