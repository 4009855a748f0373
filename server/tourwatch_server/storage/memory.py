"""The memory budget, and the eviction policy that enforces it."""

import ctypes
import math
import platform
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.presets.preset import Preset
from tourwatch_server.processes.usage import ProcessGroup

_TARGET_FRACTION = 0.88  # of the budget; the rest absorbs models that are loaded before others are evicted
# Memory other than models is measured seldom, but often above this fraction of the budget. Each measurement then trims
# the heap, which stalls the process.
_PRESSURE_FRACTION = 0.92
_MEASURE_INTERVAL_SECONDS, _PRESSURE_MEASURE_INTERVAL_SECONDS = 60.0, 2.0
_HYSTERESIS_FRACTION = 0.005  # of the budget, evicted in addition so that models are not ranked at every check
_DEFAULT_REVISIT_SECONDS = 600.0  # long, so that the models of a camera without a completed round are evicted first


class EvictionCandidate(NamedTuple):
    reuse_seconds: float  # the estimated time until the model is needed
    camera_id: str
    preset_id: str
    model_bytes: int
    last_frame_time: float | None


class MemoryBudget:
    """Covers all of a server's processes. The models get what remains after all other memory, which is measured."""

    def __init__(self, total_bytes: int, processes: ProcessGroup) -> None:
        self.total_bytes = total_bytes
        self._read_resident_bytes = processes.read_resident_bytes
        self._other_bytes = 0
        self._measured_at = -math.inf

    def measure_processes(self, model_bytes: int, trim_heaps: Callable[[], object]) -> None:
        """Update the estimate of memory other than models, if it is due."""
        is_under_pressure = self._read_resident_bytes() > _PRESSURE_FRACTION * self.total_bytes
        interval_seconds = _PRESSURE_MEASURE_INTERVAL_SECONDS if is_under_pressure else _MEASURE_INTERVAL_SECONDS
        if time.monotonic() - self._measured_at > interval_seconds:
            if is_under_pressure:
                trim_heaps()  # or evicted models would count as other memory
            self._other_bytes, self._measured_at = max(self._read_resident_bytes() - model_bytes, 0), time.monotonic()

    def get_excess_bytes(self, model_bytes: int) -> float:
        """How many bytes of models to evict."""
        excess_bytes = model_bytes + self._other_bytes - _TARGET_FRACTION * self.total_bytes
        return excess_bytes + _HYSTERESIS_FRACTION * self.total_bytes if excess_bytes > 0 else 0


def trim_heap(_: object) -> None:
    """Return this process's free memory to the system."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def sum_model_bytes(cameras: Iterable[Camera]) -> int:
    """Safe outside the cameras' queues."""
    return sum(preset.model.measured_bytes for camera in cameras for preset in list(camera.presets.values()))


def list_eviction_candidates(cameras: Iterable[Camera], now: float) -> list[EvictionCandidate]:
    """Return the resident models. ``now`` is wall time. Safe outside the cameras' queues."""
    return [
        EvictionCandidate(seconds, camera.id, preset.id, preset.model.measured_bytes, preset.last_frame_time)
        for camera in cameras
        for seconds, preset in _estimate_reuse_seconds(camera, now)
    ]


def select_evictions(candidates: Iterable[EvictionCandidate], excess_bytes: float) -> Iterator[EvictionCandidate]:
    """Yield the models whose next use is furthest away, until they cover ``excess_bytes``.

    LRU would be the worst policy: on a tour, the least recently used model is needed next.
    """
    for candidate in sorted(candidates, key=lambda candidate: -candidate.reuse_seconds):
        if excess_bytes <= 0:
            return
        excess_bytes -= candidate.model_bytes
        yield candidate


def _estimate_reuse_seconds(camera: Camera, now: float) -> Iterator[tuple[float, Preset]]:
    """The time until each resident model is needed. One that is overdue by t seconds is expected in t more."""
    idle_seconds = now - (camera.last_frame_time or 0)
    presets = list(camera.presets.values())
    max_revisit_seconds = max((preset.visits.revisit_seconds or 0 for preset in presets), default=0)
    for preset in presets:
        if preset.model.measured_bytes:
            visits = preset.visits
            revisit_seconds = visits.revisit_seconds or max_revisit_seconds or _DEFAULT_REVISIT_SECONDS
            due_seconds = visits.arrival_time + revisit_seconds - camera.capture_clock.current_time
            if preset is camera.current_preset and not visits.is_single_frame_visit:
                due_seconds = 0
            yield abs(due_seconds - idle_seconds), preset
