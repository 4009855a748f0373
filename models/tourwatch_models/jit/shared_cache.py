"""Lets several processes fill Numba's disk cache. No kernel imports this module, so a change to it recompiles none."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher


class CacheMissError(Exception):
    """A kernel is not compiled. ``is_cacheable`` is False if no cache directory is writable."""

    def __init__(self, *, is_cacheable: bool) -> None:
        self.is_cacheable = is_cacheable


@cache
def install_cache_locks() -> None:
    """Make this process lock each kernel's cache entry while it loads or compiles that kernel.

    A second process then waits and loads the kernel, instead of compiling it too. Numba itself updates an index without
    a lock, so two signatures can get the same data file. Locks nest in call order, which has no cycles.
    """
    compile_kernel = Dispatcher.compile

    def compile_with_lock(kernel: Any, signature: Any) -> Any:
        if (directory := kernel.stats.cache_path) is None:
            return compile_kernel(kernel, signature)
        path = Path(directory, f"{kernel.__module__}.{kernel.__name__}.lock")
        with global_compiler_lock, _lock_file(path):  # in this order, or two threads could deadlock
            return compile_kernel(kernel, signature)

    Dispatcher.compile = compile_with_lock  # type: ignore[assignment]


@contextmanager
def forbid_compilation() -> Iterator[None]:
    """On this thread, a call of a kernel that is in neither memory nor the cache raises ``CacheMissError``."""
    with event.install_listener("numba:compile", _MissListener()):
        yield


class _MissListener(event.Listener):
    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, event: Any) -> None:
        if threading.current_thread() is self._thread:
            raise CacheMissError(is_cacheable=event.data["dispatcher"].stats.cache_path is not None)

    def on_end(self, event: Any) -> None:
        pass


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
