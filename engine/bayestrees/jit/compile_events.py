"""Notifications of kernel compilation, which makes a first run slow. This module does not import numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

CompileCallback = Callable[[bool], object]
_compile_callbacks: list[CompileCallback] = []
_compile_depth = 0  # compilations nest, in one thread at a time


@contextmanager
def watch_compiler(callback: CompileCallback) -> Iterator[None]:
    """Within the block, call `callback` with True when compilation starts in any thread, and False after."""
    _compile_callbacks.append(callback)
    try:
        if _compile_depth:
            callback(True)
        yield
    finally:
        _compile_callbacks.remove(callback)


def update_compile_depth(delta: int) -> None:
    """Add `delta` (+1 or -1) to the nesting depth, and run the callbacks if it leaves or reaches zero."""
    global _compile_depth
    previous_depth, _compile_depth = _compile_depth, _compile_depth + delta
    if not previous_depth or not _compile_depth:
        for callback in _compile_callbacks.copy():
            callback(bool(_compile_depth))
