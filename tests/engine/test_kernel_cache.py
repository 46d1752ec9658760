import importlib
import sys

import numba
import pytest

from bayestrees.jit import kernel_cache
from bayestrees.jit.compile_events import watch_compiler

SOURCES = {
    "__init__": "",
    "constants": "RATE = 2",
    "helper": "from bayestrees.jit.decorators import jit_inline\nfrom toy.constants import RATE\n"
    "@jit_inline\ndef scaled(x): return RATE * x",
    "kernels": "from bayestrees.jit.decorators import jit_kernel\nfrom toy import helper\n"
    "@jit_kernel\ndef answer(x): return helper.scaled(x)",
    "unrelated": "",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / f"toy/{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "user")
    return tmp_path / "toy"


def run_kernel(x=10):
    """Reimport the toy package, and return the kernel's result for `x` and whether it was compiled."""
    for name in ["toy", *(f"toy.{name}" for name in SOURCES)]:
        sys.modules.pop(name, None)
    importlib.import_module("toy.unrelated")
    events = []
    with watch_compiler(events.append):
        result = importlib.import_module("toy.kernels").answer(x)
    assert events in ([], [True, False])
    return result, bool(events)


def test_kernel_is_recompiled_only_when_its_imports_change(package):
    assert run_kernel() == (20, True)
    (package / "unrelated.py").write_text("EDITED = True")
    assert run_kernel() == (20, False)
    (package / "constants.py").write_text("RATE = 3")
    assert run_kernel() == (30, True)
    (package / "helper.py").write_text(SOURCES["helper"] + " + 1")
    assert [run_kernel(), run_kernel(0.5), run_kernel()] == [(31, True), (2.5, True), (31, False)]
    assert len(list(package.rglob("*.nbc"))) == 2


@pytest.mark.parametrize("corrupt", [lambda b: b"", lambda b: b[:900], lambda b: b[:900] + b"?!" + b[902:]])
def test_corrupt_cache_file_is_replaced(package, corrupt):
    run_kernel()
    (cache_file,) = package.rglob("*.nbc")
    cache_file.write_bytes(corrupt(cache_file.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(20, True), (20, False)]


def test_read_only_installation_uses_the_user_cache(package):
    (package / "__pycache__").touch()  # unlike a permission, this stops root too
    assert [run_kernel(), run_kernel()] == [(20, True), (20, False)]


def test_kernel_runs_with_a_warning_if_no_cache_is_writable(package):
    (package / "__pycache__").touch()
    (package.parent / "user").touch()
    kernel_cache._warn_cache_unwritable.cache_clear()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert run_kernel() == (20, True)
