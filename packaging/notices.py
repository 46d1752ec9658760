"""Licence notices for the third-party code in a build, and credits for its data."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from layout import ASSETS, PACKAGING

Notice = tuple[str, list[Path]]  # (title, licence files)

QT_NOTICE = (
    "Qt, PySide6 and Shiboken are copyright The Qt Company Ltd. and other contributors, and are used "
    "unmodified under the GNU Lesser General Public License, version 3.\n"
    "They are separate libraries in _internal, which you may replace with your own builds.\n"
    "The source of Qt is at https://download.qt.io/archive/qt/ and that of PySide6 and Shiboken at "
    "https://download.qt.io/official_releases/QtForPython/pyside6/, under the version given for them above.\n"
    "The code that Qt includes in turn, such as ICU, is listed at "
    "https://doc.qt.io/qt-6/licenses-used-in-qt.html."
)
_LICENSE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def format_notices(sources: Iterable[Path]) -> str:
    """Return the notices of every package that owns a file in `sources`, the build's input files."""
    source_paths = {_normalize_path(path) for path in sources}
    notices = [
        *_iter_wheel_notices(source_paths),
        *_iter_conda_notices(source_paths),
        *_iter_debian_notices(source_paths),
    ]
    notices.append((QT_NOTICE, sorted((PACKAGING / "licences").iterdir())))
    notices.append(("Liberation Sans 2.1.5  OFL-1.1", [ASSETS / "font/OFL.txt"]))
    separator = "=" * 100
    return "\n".join(
        "\n".join([separator, title, separator, *(path.read_text("utf-8", "replace") for path in texts), ""])
        for title, texts in notices
    )


def format_data_credits() -> str:
    from traumasurv.clinical import injury_codes
    from traumasurv.model.registry import SHIPPED_MODELS
    from traumasurv.model.store import load_model

    cards = [load_model(name).card for name in SHIPPED_MODELS]
    _, *icd_credit = re.findall(r"^# (.*)", injury_codes.ICD_TABLE_PATH.read_text("utf-8"), re.MULTILINE)
    return "\n\n".join(
        [
            "The shipped models were fitted to the data below. No real patient's record is included.",
            *(f"{card.name}: {card.population}\n{card.credit}" for card in cards),
            "\n".join(["The grades of ICD-10 codes", *icd_credit]),
            "The demonstration cohort is synthetic.\n",
        ]
    )


def _normalize_path(path: object) -> str:
    return os.path.normcase(os.path.normpath(str(path)))


def _iter_wheel_notices(sources: set[str]) -> Iterator[Notice]:
    for wheel in sorted(metadata.distributions(), key=lambda wheel: wheel.name.lower()):
        files = [Path(str(file.locate())) for file in wheel.files or ()]
        if wheel.name == "pyinstaller" or sources.intersection(
            map(_normalize_path, files)
        ):  # its bootloader ships too
            texts = [
                path for path in files if _LICENSE_FILE_PATTERN.search(path.name) and ".py" not in path.suffix
            ]
            license_id = next(iter(wheel.metadata.get_all("License-Expression") or ()), "")
            yield f"{wheel.name} {wheel.version}  {license_id}", texts


def _iter_conda_notices(sources: set[str]) -> Iterator[Notice]:
    """Yield the notices of Python and the libraries that it links."""
    for record in sorted(Path(sys.prefix, "conda-meta").glob("*.json")):
        package = json.loads(record.read_bytes())
        if sources.intersection(_normalize_path(Path(sys.prefix, name)) for name in package["files"]):
            directory = Path(package["extracted_package_dir"], "info")
            if not directory.is_dir():
                raise SystemExit(f"The licence of {package['name']} is gone from {directory}.")
            texts = [path for path in sorted(directory.glob("licenses/**/*")) if path.is_file()]
            yield f"{package['name']} {package['version']}  {package['license']}", texts


def _iter_debian_notices(sources: set[str]) -> Iterator[Notice]:
    for name in sorted(Path(path).name for path in sources if path.startswith(("/lib/", "/usr/lib/"))):
        package = subprocess.check_output(["dpkg", "--search", f"*/{name}"], text=True).partition(":")[0]
        yield package, [Path("/usr/share/doc", package, "copyright")]
