"""Admission control: decides which frames are queued, and sheds the others fairly under overload."""

import math
import time
from dataclasses import dataclass

from tourwatch_server.errors import OverloadedError, quote_value

MAX_QUEUED_FRAMES = 64  # per camera
_MAX_QUEUED_CALLS = 16 * MAX_QUEUED_FRAMES  # per camera; other calls are small, and must get past a flood of frames

# When the expected wait for other cameras exceeds the first limit, only cameras below their fair usage are admitted.
# At the second limit, none is.
_FAIR_WAIT_SECONDS = 0.15
_MAX_WAIT_SECONDS = 0.6
_MAX_BACKLOG_SECONDS = 0.5  # of one camera's own frames
_STREAM_WINDOW_FRAMES = 6  # a stream's in-flight frames are exempt from the backlog limit, however slow they are
# Usage decays over this time, or over this many frames of every camera. Longer is fairer, and slower to recover.
_USAGE_WINDOW_SECONDS, _USAGE_WINDOW_FRAMES = 5.0, 8
_INITIAL_COST_SECONDS = 0.005
_COST_SMOOTHING, _MEAN_COST_SMOOTHING = 0.2, 0.05  # weight of the latest sample: per camera, and over all cameras
_SIMILAR_COST_RATIO = 2.0
_MIN_RETRY_SECONDS = 0.05


@dataclass(slots=True)
class _CameraLoad:
    cost_seconds: float  # moving average of a frame's processing time
    usage_seconds: float = 0.0  # exponentially decaying sum over the admitted frames


class AdmissionController:
    """Not thread-safe: the scheduler calls it under its lock."""

    def __init__(self, worker_count: int, max_queued_bytes: int) -> None:
        self.queued_frames = 0
        self.queued_bytes = 0
        self._worker_count, self._max_queued_bytes = worker_count, max_queued_bytes
        self._loads: dict[str, _CameraLoad] = {}
        self._mean_cost_seconds = _INITIAL_COST_SECONDS  # also the estimate for a camera without recent frames
        self._task_cost_seconds: dict[str, float] = {}
        self._fair_usage_seconds = 0.0
        self._decayed_at = time.monotonic()

    def admit_frame(
        self, camera_id: str, frame_bytes: int, jobs_ahead: int, ready_count: int, ready_seconds: float
    ) -> None:
        """Count a frame as queued, or raise ``OverloadedError``.

        ``jobs_ahead`` is the length of this camera's queue. ``ready_count`` is the number of cameras that wait for a
        worker, and ``ready_seconds`` the estimated cost of their next jobs.
        """
        self._decay_usage()
        load = self._get_load(camera_id)
        wait_seconds = (jobs_ahead + 1) * ready_seconds / self._worker_count
        backlog_seconds = wait_seconds + jobs_ahead * load.cost_seconds
        if jobs_ahead and ready_count <= 1:
            wait_seconds = 0  # a camera that waits only for itself delays no other
        retry_seconds = min(max(backlog_seconds, _MIN_RETRY_SECONDS), _MAX_BACKLOG_SECONDS)

        is_backlogged = jobs_ahead > _STREAM_WINDOW_FRAMES and backlog_seconds > _MAX_BACKLOG_SECONDS
        if jobs_ahead >= MAX_QUEUED_FRAMES or is_backlogged:
            raise OverloadedError(
                f"camera {quote_value(camera_id)} has reached the limit of {MAX_QUEUED_FRAMES} queued frames, or "
                f"{_MAX_BACKLOG_SECONDS} s of them; slow down",
                retry_seconds,
            )
        # Half of the capacity is reserved for cameras with an empty queue.
        if self.queued_bytes and self.queued_bytes + frame_bytes > self._max_queued_bytes / (2 if jobs_ahead else 1):
            raise OverloadedError(
                f"the queue is at max_queued_bytes ({self._max_queued_bytes}); slow down", retry_seconds
            )
        headroom = (_MAX_WAIT_SECONDS - wait_seconds) / (_MAX_WAIT_SECONDS - _FAIR_WAIT_SECONDS)
        if headroom < 1 and load.usage_seconds > 2 * headroom * self._fair_usage_seconds:
            raise OverloadedError(
                "the server is overloaded and shed this frame; send fewer, or add cores", retry_seconds
            )

        self.queued_frames += 1
        self.queued_bytes += frame_bytes
        load.usage_seconds += self._get_charged_seconds(load)

    def admit_call(self, camera_id: str, jobs_ahead: int) -> None:
        """Raise ``OverloadedError`` if the camera's queue cannot take a call other than a frame."""
        if jobs_ahead >= _MAX_QUEUED_CALLS:
            raise OverloadedError(f"camera {quote_value(camera_id)} has {jobs_ahead} calls waiting; slow down", 1)

    def release_frame(self, frame_bytes: int) -> None:
        self.queued_frames -= 1
        self.queued_bytes -= frame_bytes

    def estimate_frame_seconds(self, camera_id: str) -> float:
        return self._get_load(camera_id).cost_seconds

    def estimate_task_seconds(self, task_name: str) -> float:
        return self._task_cost_seconds.get(task_name, 0)

    def record_frame_cost(self, camera_id: str, seconds: float) -> None:
        load = self._get_load(camera_id)
        load.cost_seconds = _update_average(load.cost_seconds, seconds)
        self._mean_cost_seconds = _update_average(self._mean_cost_seconds, seconds, _MEAN_COST_SMOOTHING)

    def record_task_cost(self, task_name: str, seconds: float) -> None:
        self._task_cost_seconds[task_name] = _update_average(self.estimate_task_seconds(task_name), seconds)

    def _get_load(self, camera_id: str) -> _CameraLoad:
        return self._loads.get(camera_id) or self._loads.setdefault(camera_id, _CameraLoad(self._mean_cost_seconds))

    def _get_charged_seconds(self, load: _CameraLoad) -> float:
        """Timings are noisy, so cameras near the mean cost are charged the mean, and get equal frame rates."""
        is_near_mean = 1 / _SIMILAR_COST_RATIO < load.cost_seconds / self._mean_cost_seconds < _SIMILAR_COST_RATIO
        return self._mean_cost_seconds if is_near_mean else load.cost_seconds

    def _decay_usage(self) -> None:
        now = time.monotonic()
        if now - self._decayed_at < _FAIR_WAIT_SECONDS:
            return
        cycle_seconds = sum(load.cost_seconds for load in self._loads.values()) / self._worker_count
        window_seconds = max(_USAGE_WINDOW_SECONDS, _USAGE_WINDOW_FRAMES * cycle_seconds)
        decay, self._decayed_at = math.exp((self._decayed_at - now) / window_seconds), now
        square_roots = []
        for camera_id, load in list(self._loads.items()):
            load.usage_seconds *= decay
            if load.usage_seconds >= load.cost_seconds / 100:
                square_roots.append(math.sqrt(load.usage_seconds))
            else:
                del self._loads[camera_id]
        # The power mean with exponent 1/2, so that one high-rate camera does not raise every camera's allowance.
        self._fair_usage_seconds = (sum(square_roots) / len(square_roots)) ** 2 if square_roots else 0.0


def _update_average(average: float, sample: float, weight: float = _COST_SMOOTHING) -> float:
    return average + weight * (sample - average)
