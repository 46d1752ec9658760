"""Names and paths shared by the build steps."""

import re
import sys
import tomllib
from pathlib import Path

PACKAGING = Path(__file__).absolute().parent
ROOT = PACKAGING.parent
BUILD, DIST = ROOT / "build", ROOT / "dist"
_TOOL_CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]
PACKAGES = [ROOT / package for package in _TOOL_CONFIG["hatch"]["build"]["targets"]["wheel"]["packages"]]
ASSETS = ROOT / "assets/traumasurv_assets"
IMPORT_PATH = [str(path) for path in (*(package.parent for package in PACKAGES), PACKAGING / "runtime")]

IS_WINDOWS = sys.platform == "win32"
SYSTEM = "windows" if IS_WINDOWS else "linux"
NAME, TITLE = "trauma-survival", "Trauma survival calculator"
(VERSION,) = re.findall(
    r'__version__ = "(.+)"', (ROOT / _TOOL_CONFIG["hatch"]["version"]["path"]).read_text("utf-8")
)

CONSOLE_EXE = f"{NAME}.exe" if IS_WINDOWS else NAME
GUI_EXE = f"{TITLE}.exe" if IS_WINDOWS else NAME
WORK_DIR = BUILD / SYSTEM
BUNDLE_DIR = WORK_DIR / NAME
ARTIFACT_STEM = f"{NAME}-{VERSION}-{SYSTEM}-x64"
ARCHIVE = DIST / (f"{ARTIFACT_STEM}.zip" if IS_WINDOWS else f"{ARTIFACT_STEM}.tar.gz")
INSTALLER = DIST / f"{ARTIFACT_STEM}-setup.exe"
ARTIFACTS = [ARCHIVE, INSTALLER] if IS_WINDOWS else [ARCHIVE]
