"""On-disk cache of compiled kernels. This is the only module that relies on numba's private interface.

numba's own cache misses edits outside the kernel's file, fails on a corrupt file or an unwritable
directory, and initializes the whole compiler before it loads anything, which takes 0.4 s.
"""

import ast
import hashlib
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

_DIGEST_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One file per signature and CPU, prefixed with a checksum of its payload and the kernel's sources.

    A stale, empty, corrupt or partly written file fails that checksum, and the kernel is recompiled.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if function.__qualname__ != function.__name__:
            raise TypeError(f"kernel {function.__qualname__} must be defined at module level to be cached")
        self._function_name, self._module_name = function.__name__, function.__module__
        checksums = sorted(_hash_dependencies(self._module_name).items())
        self._source_fingerprint = repr((numba.__version__, checksums)).encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled result for `signature` and the target `context`, or None on a cache miss."""
        for path in self._iter_cache_paths(signature, context.codegen()):
            with suppress(OSError):
                contents = path.read_bytes()
                if contents == self._add_checksum(contents[_DIGEST_BYTES:]):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(contents[_DIGEST_BYTES:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write `compiled` to the first writable cache path for `signature`, or warn if there is none."""
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"kernel {self._function_name} embeds a global's address; pass it as an argument")
        for path in self._iter_cache_paths(signature, compiled.codegen):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._add_checksum(serialize.dumps(compiled._reduce())))
                return
        _warn_cache_unwritable()

    def _add_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._source_fingerprint + payload).digest() + payload

    def _iter_cache_paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        variant = repr((self._module_name, signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        name = f"{self._function_name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"
        if numba.config.CACHE_DIR:
            yield Path(numba.config.CACHE_DIR, name)
        else:
            yield _get_module_path(self._module_name).with_name("__pycache__") / name
            from platformdirs import user_cache_path

            yield user_cache_path("bayestrees", appauthor=False) / name


@cache
def _warn_cache_unwritable() -> None:
    advice = "Set NUMBA_CACHE_DIR to a folder that can be written."
    warnings.warn(f"Compiled code cannot be saved, so every run starts slowly. {advice}", stacklevel=1)


def _hash_dependencies(module: str) -> dict[str, str]:
    """Return checksums of `module` and its transitive imports from its own package or bayestrees, by name."""
    packages = {name.partition(".")[0] for name in (module, __name__)}
    checksums: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in checksums and name.partition(".")[0] in packages and name in sys.modules:
            checksums[name], imports = _inspect_source(_get_module_path(name).read_bytes())
            pending += imports
    return checksums


@cache
def _inspect_source(source: bytes) -> tuple[str, list[str]]:
    """Return the checksum of `source` and the dotted names of its top-level imports, modules or not."""
    names = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            module = str(statement.module)
            names += [module, *(f"{module}.{alias.name}" for alias in statement.names)]
    return hashlib.sha256(source).hexdigest(), names


def _get_module_path(module: str) -> Path:
    return Path(str(sys.modules[module].__file__))
