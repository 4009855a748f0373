"""Detects two faults of a client's timestamps that no single interval reveals: bursts, and milliseconds."""

import math
from collections import deque
from itertools import pairwise

from tourwatch_server.errors import InvalidInputError

_MAX_BURST_INTERVAL_SECONDS = 0.01  # frames that are closer were stamped on delivery, not on capture
_MIN_BURST_FRAME_COUNT = 3
_MAX_BURST_PERIOD_SECONDS = 5.0  # bursts that are further apart are separate visits, not one buffered stream

_VIDEO_FRAME_RATES = (1, 2, 3, 4, 5, 6, 7.5, 8, 10, 12, 12.5, 15, 20, 24, 25, 30, 60)
_FRAME_RATE_TOLERANCE = 0.02  # relative; excludes the usual time-lapse intervals of 15, 30, 60, 120 and 180 s
_WINDOW_FRAME_COUNT = 25  # fewer refuses milliseconds sooner, and matches more recordings by chance
_MIN_SPEED_RATIO = 100  # of capture time to arrival time; a live stream in milliseconds has 1000
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 1e9, 4e9  # the years 2001 to 2096


class BurstSmoother:
    """Spaces the frames of a burst by the mean frame interval of the previous burst."""

    def __init__(self) -> None:
        self._input_time = self._output_time = self._burst_start_time = -math.inf
        self._frame_count = 0  # of the current burst
        self._spacing_seconds = 0.0  # 0 unless the previous frames were a burst

    def smooth_time(self, time: float) -> float:
        """Return ``time``, a non-decreasing number of seconds, plus at most _MAX_BURST_PERIOD_SECONDS."""
        if time - self._input_time > _MAX_BURST_INTERVAL_SECONDS:
            period_seconds = time - self._burst_start_time
            is_burst = self._frame_count >= _MIN_BURST_FRAME_COUNT and period_seconds <= _MAX_BURST_PERIOD_SECONDS
            self._spacing_seconds = period_seconds / self._frame_count if is_burst else 0.0
            self._burst_start_time, self._frame_count = time, 0
        # After a burst that was longer than predicted, half steps let the input catch up.
        min_step_seconds = max(self._spacing_seconds, min(time - self._input_time, _MAX_BURST_PERIOD_SECONDS)) / 2
        target_time = max(time, self._burst_start_time + self._frame_count * self._spacing_seconds)
        if target_time <= self._output_time:
            target_time = self._output_time + min_step_seconds
        self._input_time, self._output_time = time, min(target_time, time + _MAX_BURST_PERIOD_SECONDS)
        self._frame_count += 1
        return self._output_time


class MillisecondDetector:
    """Distinguishes video that is stamped in milliseconds from a time-lapse recording, by its standard frame rate."""

    def __init__(self) -> None:
        self._times: deque[tuple[float, float]] = deque(maxlen=_WINDOW_FRAME_COUNT)

    def check_time(self, capture_time: float, arrival_time: float) -> None:
        """Raise InvalidInputError if the recent values of ``capture_time`` are milliseconds."""
        self._times.append((capture_time, arrival_time))
        first_capture_time, first_arrival_time = self._times[0]
        elapsed = capture_time - first_capture_time
        if len(self._times) < _WINDOW_FRAME_COUNT or _MIN_UNIX_SECONDS < capture_time < _MAX_UNIX_SECONDS:
            return
        interval = elapsed / (_WINDOW_FRAME_COUNT - 1)
        if interval < 1 or elapsed < _MIN_SPEED_RATIO * (arrival_time - first_arrival_time):
            return
        is_video_rate = any(abs(interval * rate / 1000 - 1) < _FRAME_RATE_TOLERANCE for rate in _VIDEO_FRAME_RATES)
        # A tour's mean interval can match by chance, but its dwells have short intervals.
        if is_video_rate and all(interval / 2 < later[0] - earlier[0] for earlier, later in pairwise(self._times)):
            raise InvalidInputError(
                f"capture_time_seconds rises by {interval:.0f} per frame, as milliseconds do at {1000 / interval:.0f} "
                "frames per second; give seconds, or for a time-lapse recording give Unix time or set check_time_unit "
                "to false"
            )
