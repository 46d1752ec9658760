"""Freeze the program, precompile its kernels and archive it. Run by linux.sh, wine.sh and windows.cmd."""

import compileall
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from py_compile import PycInvalidationMode

import contents
import exercise
import layout
import notices
from layout import ARCHIVE, ASSETS, BUNDLE_DIR, DIST, IS_WINDOWS, NAME, PACKAGING, ROOT, WORK_DIR
from runtime.shipped_kernels import AVX2_LEVEL, BASELINE_LEVEL, TARGET_LEVEL_VARIABLE


def freeze_program() -> None:
    shutil.rmtree(WORK_DIR, ignore_errors=True)
    WORK_DIR.mkdir(parents=True)
    cache_directory = Path(sys.prefix, "pyinstaller")  # reused by the next build
    path_options = ["--distpath", str(WORK_DIR), "--workpath", str(cache_directory)]
    spec = PACKAGING / f"{NAME}.spec"
    command = [sys.executable, "-m", "PyInstaller", "--log-level", "WARN", *path_options, str(spec)]
    subprocess.run(command, cwd=sys.prefix, check=True)
    unchecked = PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(BUNDLE_DIR, quiet=1, stripdir=str(BUNDLE_DIR), invalidation_mode=unchecked):
        raise SystemExit("The project's code does not compile.")
    if not IS_WINDOWS:
        unstripped = ("llvmlite/binding/*.so", "libpython*", "python3*/lib-dynload/*.so")
        libraries = [path for pattern in unstripped for path in BUNDLE_DIR.glob(f"_internal/{pattern}")]
        subprocess.run(["strip", *libraries], check=True)


def compile_kernels() -> None:
    def compile_for(level: str) -> None:
        with tempfile.TemporaryDirectory() as directory:
            environment = os.environ | {TARGET_LEVEL_VARIABLE: level}
            exercise.make_inputs([BUNDLE_DIR / layout.CONSOLE_EXE], Path(directory), env=environment)
            for command in exercise.COMMANDS:
                exercise.run([BUNDLE_DIR / layout.CONSOLE_EXE], command, Path(directory), env=environment)

    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_for, (BASELINE_LEVEL, AVX2_LEVEL)))


def add_notices() -> None:
    shutil.copy(ROOT / "LICENSE", BUNDLE_DIR / "LICENSE.txt")
    shutil.copy(WORK_DIR / "THIRD-PARTY-NOTICES.txt", BUNDLE_DIR)
    (BUNDLE_DIR / "DATA-CREDITS.txt").write_text(notices.format_data_credits(), encoding="utf-8")


def pack_for_linux() -> None:
    def normalize_member(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        return member.replace(uid=0, gid=0, uname="root", gname="root", mode=mode, deep=False)

    shutil.copytree(PACKAGING / "linux", BUNDLE_DIR, dirs_exist_ok=True)
    shutil.copy(ASSETS / "icon.png", BUNDLE_DIR / f"{NAME}.png")
    contents.check_symbol_versions(BUNDLE_DIR.rglob("*"))
    with tarfile.open(ARCHIVE.with_suffix(""), "w") as archive:
        archive.add(BUNDLE_DIR, NAME, filter=normalize_member)
    subprocess.run(["libdeflate-gzip", "-10", "-f", ARCHIVE.with_suffix("")], check=True)  # 3% smaller


def pack_for_windows() -> None:
    """Write the zip, and build.nsh with the version and the exact paths that the uninstaller may delete."""
    shutil.make_archive(str(DIST / layout.ARTIFACT_STEM), "zip", WORK_DIR, NAME)
    deletions = [
        f'{"RMDir /r" if path.is_dir() else "Delete"} "$INSTDIR\\{path.name}"'
        for path in BUNDLE_DIR.iterdir()
    ]
    lines = [f"!define VERSION {layout.VERSION}", "!macro DeleteProgram", *deletions, "!macroend\n"]
    (WORK_DIR / "build.nsh").write_text("\n".join(lines))


if __name__ == "__main__":
    sys.path[:0] = layout.IMPORT_PATH  # for the models' credits
    DIST.mkdir(exist_ok=True)
    for step in (
        freeze_program,
        compile_kernels,
        add_notices,
        pack_for_windows if IS_WINDOWS else pack_for_linux,
    ):
        print(f"Build: {step.__name__.replace('_', ' ')}", flush=True)
        step()
