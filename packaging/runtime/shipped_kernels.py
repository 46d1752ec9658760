"""Selection of the precompiled kernels for this CPU. Must run before numba is imported."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

BASELINE_LEVEL, AVX2_LEVEL = "x86-64-v2", "x86-64-v3"  # numpy requires v2; v3 adds AVX2
TARGET_LEVEL_VARIABLE = "TRAUMA_SURVIVAL_COMPILE_FOR"  # set only by the build, to the target CPU level


def select_cpu_level(features: Mapping[str, bool]) -> str:
    """Return the highest shipped x86-64 level that numpy's CPU `features` support."""
    return AVX2_LEVEL if features.get("X86_V3") else BASELINE_LEVEL


def report_compiling(started: bool) -> None:
    """Warn when a compilation has `started` at run time. That only costs time, but fails the smoke test."""
    if started and not os.environ.get(TARGET_LEVEL_VARIABLE):
        print("Compiling a kernel that this build lacks.", file=sys.stderr)


def use_shipped_kernels() -> None:
    # numpy checks both CPUID and operating system support for the AVX registers.
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]  # these settings are for the user's Python installation
    os.environ["NUMBA_CPU_NAME"] = os.environ.get(TARGET_LEVEL_VARIABLE) or select_cpu_level(__cpu_features__)
    os.environ["NUMBA_CPU_FEATURES"] = ""
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).with_name("kernels"))
