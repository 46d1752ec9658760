"""Decorators that compile functions with numba."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from bayestrees.jit import compile_events
from bayestrees.jit.kernel_cache import KernelCache

to_signed = cast(Callable[[Any], int], np.int64)  # in a kernel, int() keeps an unsigned type unsigned

# No kernel allocates, so reference counting, which costs more than a small kernel's work, is off.
_NUMBA_OPTIONS = {"error_model": "numpy", "_nrt": False}
_FASTMATH_FLAGS = {"contract", "reassoc", "nnan", "ninf", "nsz"}


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        compile_events.update_compile_depth(+1)

    def on_end(self, _: object) -> None:
        compile_events.update_compile_depth(-1)


event.register("numba:compile", _CompileListener())


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as an entry point from Python, which is cached on disk and releases the GIL."""
    dispatcher = numba.njit(nogil=True, **_NUMBA_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for inlining into kernels. It cannot be called from Python."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_NUMBA_OPTIONS)(function))


def jit_fastmath[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_inline`, but let `function` fuse and reorder float operations so that loops vectorize.

    All of its floats must be finite.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "fastmath": _FASTMATH_FLAGS, **_NUMBA_OPTIONS}
    return cast(Function, numba.njit(**options)(function))
