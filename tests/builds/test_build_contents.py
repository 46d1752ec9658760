import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def test_imported_libraries_are_declared_and_pinned_to_compatible_versions(import_script):
    layout, contents = import_script("layout"), import_script("contents")
    lines = (layout.PACKAGING / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((layout.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    specifiers = {canonicalize_name(r.name): r.specifier for r in map(Requirement, project["dependencies"])}
    files = {
        k: v
        for package in layout.PACKAGES
        for k, v in contents.collect_project_files(package, package.parent).items()
    }
    imported = contents.find_external_imports(files)
    libraries = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
    wheels = packages_distributions()
    assert {"numba", "PySide6"} < libraries
    for library in libraries - {"llvmlite", "shiboken6"}:  # dependencies of numba and PySide6
        (wheel,) = specifiers.keys() & set(map(canonicalize_name, wheels[library]))
        assert pins[wheel] in specifiers[wheel]


def test_module_is_excluded_only_if_not_imported(import_script):
    list_excluded_modules = import_script("contents").list_excluded_modules
    assert set(list_excluded_modules([])) - set(
        list_excluded_modules(["sqlite3.dbapi2", "numba", "sklearn"])
    ) == {"sqlite3"}


def test_project_files_include_modules_and_data_but_not_pycache(import_script, tmp_path):
    package = tmp_path / "thing"
    for name in ("__init__.py", "part/__init__.py", "part/new.py", "part/page.html", "__pycache__/walk.nbc"):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).touch()
    contents = import_script("contents")
    collected = contents.collect_project_files(package, tmp_path).values()
    assert sorted(path.name for path in collected) == ["__init__.py", "__init__.py", "new.py", "page.html"]


def test_imports_are_found_at_module_level_and_in_functions(import_script, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import mine, sklearn.tree\n"
        "from pathlib import Path\n"
        "def later():\n"
        "    from importlib import resources\n"
        "    from PySide6 import QtSvg\n"
    )
    imports = import_script("contents").find_external_imports({"mine.py": tmp_path / "mine.py"})
    assert imports == ["PySide6", "PySide6.QtSvg", "importlib", "importlib.resources", "pathlib"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PySide6/Qt/plugins/platforms/libqxcb.so", True),
        (r"PySide6\plugins\platforms\qwindows.dll", True),
        (r"PySide6\plugins\imageformats\qsvg.dll", True),
        ("PySide6/Qt/plugins/printsupport/libcupsprintersupport.so", True),
        ("traumasurv/translations/french.json", True),
        ("PySide6/Qt/plugins/platforms/libqvnc.so", False),
        ("PySide6/Qt/lib/libQt6Network.so.6", False),
        (r"PySide6\opengl32sw.dll", False),
        ("ucrtbase.dll", False),
    ],
)
def test_file_filter_keeps_display_and_print_plugins(import_script, name, expected):
    assert import_script("contents").is_used(name) == expected


def test_build_host_libraries_are_excluded(import_script, tmp_path):
    find_portable_copy = import_script("contents").find_portable_copy
    environment = tmp_path / "env"
    system = tmp_path / "usr"
    (environment / "lib").mkdir(parents=True)
    (environment / "lib/libffi.so.8").touch()
    assert find_portable_copy(system / "libglib-2.0.so.0", environment) is None
    assert find_portable_copy(system / "icuuc.dll", environment) is None
    assert find_portable_copy(system / "libffi.so.8", environment) == environment / "lib/libffi.so.8"
    assert find_portable_copy(system / "libxcb-cursor.so.0", environment) == system / "libxcb-cursor.so.0"


def test_symbol_versions_are_compared_as_numbers(import_script):
    table = "GLIBC_2.4 GLIBC_2.2.5 GLIBC_2.34 GLIBC_2.35 GLIBCXX_3.4.9 GLIBCXX_3.4.30 GLIBC_ABI_DT_RELR"
    assert import_script("contents").find_unsupported_symbols(table) == {
        "GLIBC_2.35",
        "GLIBCXX_3.4.30",
        "GLIBC_ABI_DT_RELR",
    }


@pytest.mark.parametrize(
    ("features", "level"),
    [({"X86_V3": True}, "x86-64-v3"), ({"X86_V3": False, "AVX2": True}, "x86-64-v2"), ({}, "x86-64-v2")],
)
def test_x86_64_v3_requires_all_its_cpu_features(import_script, features, level):
    assert import_script("shipped_kernels").select_cpu_level(features) == level


def test_user_numba_variables_are_overridden(import_script, monkeypatch):
    monkeypatch.setattr(os, "environ", {"NUMBA_CPU_NAME": "znver5", "NUMBA_DISABLE_JIT": "1"})
    import_script("shipped_kernels").use_shipped_kernels()
    assert os.environ["NUMBA_CPU_NAME"] in ("x86-64-v2", "x86-64-v3")
    assert "NUMBA_DISABLE_JIT" not in os.environ


def test_missing_kernel_is_compiled_and_reported(import_script, packaging_directory, tmp_path):
    shutil.copytree(packaging_directory / "runtime", tmp_path, dirs_exist_ok=True)
    (tmp_path / "new.py").write_text(
        "from traumasurv.cli import app\n"
        "def compile_one(**_): import bayestrees.jit.decorators, numba; numba.njit(lambda: 1)()\n"
        "app.app = compile_one; import entry"
    )
    with pytest.raises(SystemExit, match="status 0:\nCompiling a kernel"):
        import_script("exercise").run([sys.executable], "new.py", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="desktop entries are Linux-only")
def test_desktop_entry_escapes_its_directory(packaging_directory, tmp_path):
    directory = shutil.copytree(packaging_directory / "linux", tmp_path / "Hôpital $5 100%")
    subprocess.run(
        ["sh", directory / "add-to-menu.sh"], env=os.environ | {"XDG_DATA_HOME": tmp_path}, check=True
    )
    entry = (tmp_path / "applications/trauma-survival.desktop").read_text("utf-8").splitlines()
    assert [line for line in entry if line.startswith("Exec=")] == [
        rf'Exec="{tmp_path}/Hôpital \\$5 100%%/trauma-survival"'
    ]
