"""Set up a virtual environment beside this file, then run the program or its tests.

python run.py              opens the calculator
python run.py predict ...  any other command of trauma-survival
python run.py test ...     the tests; further arguments go to pytest
"""

from __future__ import annotations  # an older Python must get as far as the version check

import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

MIN_PYTHON_VERSION = (3, 14)
ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
IS_WINDOWS = os.name == "nt"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")


def is_environment_current() -> bool:
    """Return whether `ENVIRONMENT` runs this interpreter, through a symlink except on Windows.

    A copied interpreter loses its library search path, so Qt may load an incompatible system libexpat.
    """
    if not (PYTHON.exists() and (IS_WINDOWS or PYTHON.is_symlink())):
        return False
    probe = "import sys; sys.exit(sys.argv[1:] != [sys.version, sys.base_prefix])"
    return subprocess.call([PYTHON, "-c", probe, sys.version, sys.base_prefix]) == 0


def install_project(extras: str) -> None:
    """Install the project with `extras`, such as "[test]", unless this pyproject.toml is installed."""
    if not is_environment_current():
        venv.create(ENVIRONMENT, clear=True, symlinks=not IS_WINDOWS, with_pip=True)
    stamp = ENVIRONMENT / f"installed{extras}.toml"
    project = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing into {ENVIRONMENT} (needed once) ...", file=sys.stderr)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(project)


def main(arguments: list[str]) -> int:
    """Run the tests or the program with `arguments`, and return the exit status."""
    if sys.version_info < MIN_PYTHON_VERSION:
        required = ".".join(map(str, MIN_PYTHON_VERSION))
        sys.exit(f"This program needs Python {required} or later, but this is {platform.python_version()}.")
    if arguments[:1] == ["test"]:
        install_project("[test]")
        return subprocess.call(
            [PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *arguments[1:]], cwd=ROOT
        )
    install_project("")
    return subprocess.call([PYTHON, "-m", "traumasurv", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
