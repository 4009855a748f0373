"""The memory and CPU time of this process and its workers together."""

import contextlib
import math
import time
from collections.abc import Iterable, Sequence

import psutil
from prometheus_client import Metric, ProcessCollector

_SHARED_MEMORY_INTERVAL_SECONDS = 30.0  # a measurement walks a worker's page tables, at about 10 ms per GB


class ProcessGroup:
    def __init__(self, worker_pids: Sequence[int] = (), main_pid: int | None = None) -> None:
        self._process = psutil.Process(main_pid)
        self._workers = list(map(psutil.Process, worker_pids))
        self._shared_bytes: dict[psutil.Process, tuple[int, float]] = {}  # with the time of its measurement

    def read_resident_bytes(self) -> int:
        """Pages that a worker shares with this process, such as the compiled kernels, count once."""
        return int(self._process.memory_info().rss) + sum(map(self._read_private_bytes, self._workers))

    def read_worker_cpu_seconds(self) -> float:
        return sum(sum(worker.cpu_times()[:2]) for worker in self._workers)

    def _read_private_bytes(self, worker: psutil.Process) -> int:
        shared_bytes, measured_at = self._shared_bytes.get(worker, (0, -math.inf))
        with contextlib.suppress(psutil.NoSuchProcess):
            if time.monotonic() - measured_at > _SHARED_MEMORY_INTERVAL_SECONDS:
                memory = worker.memory_full_info()
                self._shared_bytes[worker] = memory.rss - memory.uss, time.monotonic()
                return int(memory.uss)
            return max(int(worker.memory_info().rss) - shared_bytes, 0)
        return 0


class ProcessGroupCollector(ProcessCollector):
    """The standard ``process_*`` metrics, whose CPU time and resident memory include the workers."""

    def __init__(self, group: ProcessGroup) -> None:
        super().__init__(registry=None)
        self._group = group

    def collect(self) -> Iterable[Metric]:
        for family in super().collect():
            sample = family.samples[0]
            if sample.name == "process_cpu_seconds_total":
                family.samples = [sample._replace(value=sample.value + self._group.read_worker_cpu_seconds())]
            elif sample.name == "process_resident_memory_bytes":
                family.samples = [sample._replace(value=self._group.read_resident_bytes())]
            yield family
