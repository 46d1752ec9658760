"""Smoke test of the Windows installer."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import exercise
from exercise import require
from layout import CONSOLE_EXE, GUI_EXE, INSTALLER, NAME, TITLE, VERSION

assert sys.platform == "win32"

import winreg  # noqa: E402

import pefile  # noqa: E402

_REGISTRY_ROOT = r"Software\Microsoft\Windows\CurrentVersion"
_GUI_SUBSYSTEM, _CONSOLE_SUBSYSTEM = 2, 3  # PE subsystem codes


def _read_registry_value(key: str, name: str) -> str | None:
    try:
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, rf"{_REGISTRY_ROOT}\{key}") as handle:
            return str(winreg.QueryValueEx(handle, name)[0])
    except FileNotFoundError:
        return None


def _get_installed_version() -> str | None:
    return _read_registry_value(rf"Uninstall\{NAME}", "DisplayVersion")


def _read_subsystem(executable: Path) -> int:
    return int(pefile.PE(data=executable.read_bytes(), fast_load=True).OPTIONAL_HEADER.Subsystem)


def check_installer(directory: Path, home: Path, run_options: dict[str, Any]) -> None:
    """Install into `directory`, run a prediction in `home` with `run_options`, and uninstall."""
    require(not _get_installed_version(), "no installed copy is in the way of testing the installer")
    program = directory / NAME
    subprocess.run(f'"{INSTALLER}" /S /D={program}', check=True)  # NSIS takes this path unquoted
    try:
        shortcut = Path(str(_read_registry_value(r"Explorer\Shell Folders", "Programs")), f"{TITLE}.lnk")
        require(
            shortcut.exists() and _get_installed_version() == VERSION,
            "a Start menu entry, and one under Apps",
        )
        subsystems = _read_subsystem(program / GUI_EXE), _read_subsystem(program / CONSOLE_EXE)
        require(
            subsystems == (_GUI_SUBSYSTEM, _CONSOLE_SUBSYSTEM),
            "the window has no console, and the command line has one",
        )
        exercise.run([program / CONSOLE_EXE], f"predict {exercise.PATIENT_OPTIONS}", home, **run_options)
        (program / "my model.pkl").touch()
    finally:
        subprocess.run([program / "Uninstall.exe", "/S"], check=True)
        for _ in range(600):  # the uninstaller spawns a copy of itself and returns immediately
            if not _get_installed_version():
                break
            time.sleep(0.1)
    remaining = [path.name for path in program.iterdir()]
    require(
        remaining == ["my model.pkl"] and not shortcut.exists(), "uninstalling left only the user's own file"
    )
