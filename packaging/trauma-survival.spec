# The PyInstaller spec for both systems. build.py runs it.
import sys
from pathlib import Path

sys.path.insert(0, SPECPATH)
import contents
import notices
from layout import ASSETS, IS_WINDOWS, NAME, PACKAGES, PACKAGING, TITLE, VERSION, WORK_DIR

project_files = contents.collect_project_files(PACKAGING / "runtime", PACKAGING / "runtime")
for package in PACKAGES:
    project_files |= contents.collect_project_files(package, package.parent)

# PyInstaller analyzes only the external imports, so its cached analysis stays valid until they change.
stub_script = Path(workpath, "start.py")
if not stub_script.exists():
    stub_script.write_text("__import__('entry')")
imported = contents.find_external_imports(project_files)
excluded = contents.list_excluded_modules(imported)
analysis = Analysis([str(stub_script)], hiddenimports=contents.HIDDEN_MODULES + imported, excludes=excluded)
binaries = [
    (name, str(copy), kind)
    for name, source, kind in analysis.binaries
    if contents.is_used(name) and (copy := contents.find_portable_copy(Path(source), Path(sys.prefix)))
]
datas = [entry for entry in analysis.datas if contents.is_used(entry[0])]
datas += [(name, str(path), "DATA") for name, path in project_files.items()]
analysis.pure[:] = [entry for entry in analysis.pure if contents.is_used_module(entry[0])]
sources = [Path(source) for _, source, _ in (*binaries, *analysis.pure) if source]
(WORK_DIR / "THIRD-PARTY-NOTICES.txt").write_text(notices.format_notices(sources), encoding="utf-8")


def build_windows_resources(name):
    from PyInstaller.utils.win32 import versioninfo as info

    version_tuple = (*map(int, VERSION.split(".")), 0)
    strings = {
        "ProductName": TITLE,
        "FileDescription": TITLE,
        "ProductVersion": VERSION,
        "FileVersion": VERSION,
        "OriginalFilename": f"{name}.exe",
        "LegalCopyright": "MIT licence",
    }
    table = info.StringTable("040904B0", [info.StringStruct(*pair) for pair in strings.items()])
    translation = info.VarFileInfo([info.VarStruct("Translation", [0x409, 1200])])
    fixed_info = info.FixedFileInfo(version_tuple, version_tuple)
    version = info.VSVersionInfo(fixed_info, [info.StringFileInfo([table]), translation])
    return {"icon": str(ASSETS / "icon.ico"), "version": version}


def build_executable(name, console):
    utf8 = [("X utf8", None, "OPTION")]  # UTF-8 mode, regardless of locale or code page
    resources = build_windows_resources(name) if IS_WINDOWS else {}
    return EXE(pyz, analysis.scripts, utf8, name=name, console=console, exclude_binaries=True, **resources)


pyz = PYZ(analysis.pure)
executables = [build_executable(NAME, console=True)]
if IS_WINDOWS:
    executables.append(build_executable(TITLE, console=False))
COLLECT(*executables, binaries, datas, name=NAME)
