"""Compiles groups of kernels in worker processes, which fill Numba's cache. Numba compiles on one core per process.

A worker runs this module. It reads the ``module:name`` of one group per line, and answers each with a line.
"""

import gc
import logging
import os
import pkgutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue

from tourwatch_models.jit.shared_cache import install_cache_locks
from tourwatch_models.warmup import KernelGroup
from tourwatch_server.app.compiler_tuning import tune_compiler

_GC_THRESHOLD = 200_000  # allocations between collections; the compiler creates many long-lived objects

_log = logging.getLogger(__name__)


def compile_in_workers(groups: Sequence[KernelGroup], worker_count: int) -> Iterator[KernelGroup]:
    """Start ``groups`` in order, and yield each once it is in the cache or its worker has failed."""
    pending_groups, finished_groups = deque(groups), SimpleQueue[KernelGroup | None]()

    def run_worker() -> None:
        try:
            _feed_worker(pending_groups, finished_groups)
        except OSError as error:
            _log.warning("a compiler process failed, so this process compiles its kernels: %s", error)
        finally:
            finished_groups.put(None)

    for _ in range(worker_count):
        threading.Thread(target=run_worker, name="compiler pool", daemon=True).start()
    for _ in range(worker_count):
        yield from iter(finished_groups.get, None)
    yield from pending_groups  # not empty only if every worker failed


def _feed_worker(pending_groups: deque[KernelGroup], finished_groups: SimpleQueue[KernelGroup | None]) -> None:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        process_group=0,  # Ctrl-C goes to this process alone, whose exit ends the worker
    ) as worker:
        assert worker.stdin and worker.stdout
        with suppress(IndexError):
            while group := pending_groups.popleft():
                try:
                    worker.stdin.write(f"{group.run.__module__}:{group.run.__name__}\n".encode())
                    if not worker.stdout.readline():
                        raise ChildProcessError(f"exit status {worker.wait()}")
                finally:
                    finished_groups.put(group)


def _serve_requests() -> None:
    names = SimpleQueue[str]()

    def read_requests() -> None:
        for line in sys.stdin:
            names.put(line.strip())
        os._exit(0)  # the parent has finished or was killed; sys.exit would wait for the compiler

    gc.set_threshold(_GC_THRESHOLD)
    install_cache_locks()
    tune_compiler()
    responses = os.dup(1)
    os.dup2(2, 1)  # Numba's debug options print to standard output
    threading.Thread(target=read_requests, daemon=True).start()
    while True:
        name = names.get()
        try:
            pkgutil.resolve_name(name)()
        except Exception:
            os._exit(1)  # the parent runs the group again, and raises the error
        os.write(responses, b"\n")


if __name__ == "__main__":
    _serve_requests()
