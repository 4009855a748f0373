"""Starts and stops the worker processes of ``tourwatch serve``."""

import asyncio
import contextlib
import gc
import os
import resource
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tourwatch_server.cgroups import read_cpu_limit
from tourwatch_server.config import ServerConfig
from tourwatch_server.processes.worker import WorkerProcess
from tourwatch_server.storage.camera_hosts import MIN_WORKERS_FOR_DEDICATED_MAIN, CameraWorker, create_worker_table


def get_worker_process_count(config: ServerConfig) -> int:
    """Return how many processes to fork. A small server's main process holds cameras too, which saves copies."""
    core_count = min(os.process_cpu_count() or 1, read_cpu_limit()) if sys.platform == "linux" else 1
    process_count = config.processes or int(min(config.workers, core_count))
    return process_count if process_count > MIN_WORKERS_FOR_DEDICATED_MAIN else process_count - 1


@contextlib.contextmanager
def fork_workers(config: ServerConfig) -> Iterator[Sequence[CameraWorker]]:
    """Call it after loading the kernels, whose memory the workers then share, and before starting gRPC or any thread.

    Raises ChildProcessError on exit if a worker has failed.
    """
    workers: list[CameraWorker] = []
    gc.freeze()  # otherwise a full collection traverses the compiler's objects, and copies the pages that hold them
    with contextlib.suppress(ValueError):  # each blocked call holds a socket; macOS rejects its own hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        for _ in range(get_worker_process_count(config)):
            workers.append(WorkerProcess(partial(create_worker_table, config), workers))
        yield workers
    finally:
        exit_codes = [worker.close() for worker in workers]
    if code := next(filter(None, exit_codes), 0):
        cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        raise ChildProcessError(f"a worker process {cause}; its cameras' models will resume from their last snapshots")


def set_exit_handler(workers: Sequence[CameraWorker], handler: Callable[[], object]) -> None:
    """Makes the running event loop call ``handler`` when a worker exits."""
    loop = asyncio.get_running_loop()

    def handle_exit(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        handler()

    for descriptor in (worker.control_socket.fileno() for worker in workers):
        loop.add_reader(descriptor, handle_exit, descriptor)
