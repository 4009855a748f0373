import os
import subprocess
import sys
from importlib import import_module

import pytest

from tourwatch_models.jit import source_checksum
from tourwatch_models.jit.decorators import jit, jit_no_alloc

CALLER_SOURCE = """
from tourwatch_models.jit.decorators import jit
import tourwatch_example_callee

@jit
def call():
    return tourwatch_example_callee.get_value()
"""
CALLEE_SOURCE = """
from tourwatch_models.jit.decorators import jit_inline

@jit_inline
def get_value():
    return {}
"""


def test_cached_kernel_is_recompiled_when_imported_module_changes(tmp_path):
    def get_value_and_cache_hits():
        program = "from tourwatch_example import call; print(call(), len(call.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", program], cwd=tmp_path, env=environment).split()

    (tmp_path / "tourwatch_example.py").write_text(CALLER_SOURCE)
    (tmp_path / "tourwatch_example_callee.py").write_text(CALLEE_SOURCE.format(1))
    assert get_value_and_cache_hits() == [b"1", b"0"]
    assert get_value_and_cache_hits() == [b"1", b"1"]
    (tmp_path / "tourwatch_example_callee.py").write_text(CALLEE_SOURCE.format(2))
    assert get_value_and_cache_hits() == [b"2", b"0"]


def test_kernel_runs_without_a_writable_cache_directory(tmp_path):
    (tmp_path / "tourwatch_example.py").write_text(CALLER_SOURCE)
    (tmp_path / "tourwatch_example_callee.py").write_text(CALLEE_SOURCE.format(1))
    (blocker := tmp_path / "__pycache__").touch()  # a file, so that even root cannot create a directory there
    environment = os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocker))
    command = [sys.executable, "-B", "-c", "from tourwatch_example import call; print(call())"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr.count("set NUMBA_CACHE_DIR")) == ("1\n", 1)


@pytest.mark.parametrize(
    "statement",
    [
        "from {package}.inner.constants import VALUE",
        "from {package}.inner.constants import *",
        "from {package}.inner import constants",
        "import {package}.inner.constants",
        "import os, {package}.inner.constants as constants",
        "from .inner.constants import VALUE",
        "from .inner import (\n    constants,\n)",
        "lazy from {package}.inner.constants import VALUE",
        "try:\n    import does_not_exist\nexcept ImportError:\n    from .inner import constants",
        "from .reexports import VALUE",
    ],
)
def test_checksum_follows_every_form_of_import(tmp_path, monkeypatch, statement):
    package = f"tourwatch_{tmp_path.name}"
    sources = {
        "__init__.py": "",
        "kernels.py": statement.format(package=package),
        "unrelated.py": "",
        "reexports/__init__.py": "from ..inner.constants import VALUE",
        "inner/__init__.py": "",
        "inner/constants.py": "from .. import kernels\nVALUE = 1",  # an import cycle
    }
    for name, source in sources.items():
        (tmp_path / package / name).parent.mkdir(exist_ok=True)
        (tmp_path / package / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    import_module(f"{package}.kernels")

    def compute_checksum():
        source_checksum.compute_source_checksum.cache_clear()
        source_checksum._scan_source.cache_clear()
        return source_checksum.compute_source_checksum(f"{package}.kernels")

    original = compute_checksum()
    (tmp_path / package / "unrelated.py").write_text("VALUE = 2")
    assert compute_checksum() == original
    (tmp_path / package / "inner/constants.py").write_text("from .. import kernels\nVALUE = 2")
    assert compute_checksum() != original


@pytest.mark.parametrize("decorator", [jit, jit_no_alloc], ids=["jit", "jit_no_alloc"])
def test_hold_gil_changes_only_the_gil_option(decorator):
    holding, releasing = decorator(hold_gil=True)(lambda: 0), decorator(lambda: 0)
    assert releasing.targetoptions["nogil"]
    assert holding.targetoptions == releasing.targetoptions | {"nogil": False}
