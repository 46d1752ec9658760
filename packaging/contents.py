"""Rules for which modules, data files and shared libraries a build includes."""

import ast
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

HIDDEN_MODULES = ["numba._devicearray", "numba.mviewbuf"]  # imported from C
EXCLUDED_PACKAGES = ("sklearn", "joblib")  # for `compare` and the library's classifiers only
_UNUSED_MODULES = [  # excluded unless the project imports them
    *("scipy", "setuptools", "pkg_resources", "pip", "PyInstaller", "pytest"),
    *("tkinter", "sqlite3", "ssl", "_ssl", "_hashlib", "readline", "curses", "pydoc_data", "_wmi"),
    *("numba.cuda", "numba.tests", "numba.pycc", "numpy.f2py", "pyqtgraph.examples", "pyqtgraph.opengl"),
    *("PySide6.QtNetwork", "PySide6.QtDBus", "PySide6.QtUiTools"),
    "__main__",  # PyInstaller would add it, which invalidates its cached analysis
]
_UNUSED_FILES = re.compile(
    r"""
    PySide6/(Qt/)?translations/
    | plugins/(egldeviceintegrations|generic|networkinformation|tls|xcbglintegrations|wayland-graphics-.*)/
    | plugins/imageformats/(?!(lib)?q(svg|ico)\.)
    | plugins/platforms/(?!(lib)?q(xcb|wayland|windows|offscreen)\.)
    | qtvirtualkeyboard | libqgtk3 | opengl32sw
    | Qt6(Qml|Quick|Network|Pdf|VirtualKeyboard|EglF|WlShell) | wl-shell-plugin
    | numba/np/ufunc/(omp|tbb)pool | pyqtgraph/icons/peegee/
    | ^(ucrtbase|api-ms-win-|libstdc\+\+|libgcc_s)  # provided by every supported system
    """,
    re.VERBOSE,
)
# Small dependencies of Qt that many desktops lack, and that a user may not have permission to install.
_BUNDLED_SYSTEM_LIBRARIES = re.compile(r"libxcb-(cursor|icccm|image|keysyms|render-util|util)\.so")

# The highest symbol versions that the oldest supported Linux (RHEL 9) provides.
MAX_SYMBOL_VERSIONS = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13)}


def collect_project_files(directory: Path, root: Path) -> dict[str, Path]:
    """Map the path relative to `root` of each file under `directory` to its path, excluding __pycache__."""
    return {
        str(path.relative_to(root)): path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def find_external_imports(files: dict[str, Path]) -> list[str]:
    """Return the external modules that `files` import, at module level or inside functions."""
    names: set[str] = set()
    for path in files.values():
        for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                names.update([node.module], filter(_is_module, members))
    project_modules = {Path(name).parts[0].removesuffix(".py") for name in files}
    return sorted(
        name for name in names if name.partition(".")[0] not in project_modules | set(EXCLUDED_PACKAGES)
    )


def list_excluded_modules(imported: list[str]) -> list[str]:
    """Return the modules that PyInstaller must exclude, except those in `imported` and their parents."""
    required = {name.rsplit(".", depth)[0] for name in imported for depth in range(name.count(".") + 1)}
    return [*EXCLUDED_PACKAGES, *(name for name in _UNUSED_MODULES if name not in required)]


def _is_module(name: str) -> bool:
    """Search sys.path by directory listing, because importing the parent packages of `name` would be slow."""
    *parents, leaf = name.split(".")
    directories = [Path(root, *parents) for root in sys.path]
    return any(
        entry.name.partition(".")[0] == leaf
        for directory in directories
        for entry in _list_module_paths(directory)
    )


@cache
def _list_module_paths(directory: Path) -> list[Path]:
    return [entry for entry in directory.glob("*") if entry.suffix in ("", ".py", ".so", ".pyd")]


def is_used(name: str) -> bool:
    """Return whether to include the binary or data file whose path in the bundle is `name`."""
    return not _UNUSED_FILES.search(name.replace("\\", "/"))


def is_used_module(name: str) -> bool:
    """Return False if `name` is a Pygments lexer: rich imports Pygments, but no code is highlighted."""
    return not name.startswith("pygments.lexers.") or name == "pygments.lexers._mapping"


def find_portable_copy(library: Path, environment: Path) -> Path | None:
    """Return the copy of `library` to ship, or None to omit it.

    A system library would tie the build to this machine, so the copy in the Python `environment` is used
    instead. Only those matching `_BUNDLED_SYSTEM_LIBRARIES` are shipped from the system.
    """
    if library.is_relative_to(environment) or _BUNDLED_SYSTEM_LIBRARIES.match(library.name):
        return library
    candidate = environment / "lib" / library.name
    return candidate if candidate.exists() else None


def find_unsupported_symbols(symbol_table: str) -> set[str]:
    """Return the versions in `symbol_table` (`objdump -p` output) that the oldest supported Linux lacks."""
    required = re.findall(r"\b(GLIBC|GLIBCXX|CXXABI)_(\d[\d.]*|ABI_\w+)", symbol_table)
    return {
        f"{library}_{version}"
        for library, version in required
        if version.startswith("ABI") or tuple(map(int, version.split("."))) > MAX_SYMBOL_VERSIONS[library]
    }


def check_symbol_versions(files: Iterable[Path]) -> None:
    """Exit if any executable or shared library in `files` needs a symbol above `MAX_SYMBOL_VERSIONS`."""
    for path in files:
        if path.is_file() and (".so" in path.suffixes or path.stat().st_mode & 0o100):
            table = subprocess.run(["objdump", "-p", path], capture_output=True, text=True).stdout
            if versions := find_unsupported_symbols(table):
                raise SystemExit(f"{path} needs {', '.join(sorted(versions))}.")
