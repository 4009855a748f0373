"""Distinguishes a fixed camera that is often interrupted from a tour of which only one preset is known."""

import math
from collections import deque
from statistics import median_high

from tourwatch_models import Status
from tourwatch_server.events.overdue import MAX_REGULAR_RATIO, MIN_ABSENCE_SECONDS
from tourwatch_server.events.stalls import UnprocessedRun

TRANSIT_STATUSES = (Status.MOVING, Status.UNKNOWN_VIEW)
_WINDOW_SIZE = 5  # departures; more tolerates more irregular rounds, and is slower to recognise a tour


class DepartureStatistics:
    """A *departure* is a run of frames in which the camera moves or shows unknown views. Times are camera times."""

    def __init__(self) -> None:
        self._durations: deque[float] = deque(maxlen=_WINDOW_SIZE)
        self._stream_start_time = self._return_time = self._last_frame_time = self._last_ok_time = -math.inf

    def record_frame(self, time: float) -> None:
        if time - self._last_frame_time > MIN_ABSENCE_SECONDS:
            self._stream_start_time = time
        self._last_frame_time = time

    def record_ok_frame(self, run: UnprocessedRun | None, time: float, silence_seconds: float) -> None:
        """Call after ``record_frame``. ``run`` is the run that this frame ends, if any."""
        self._last_ok_time = time
        if run and time - run.start_time > MIN_ABSENCE_SECONDS:
            self._return_time = time
            if run.dominant_status in TRANSIT_STATUSES:
                self._durations.append(time - run.start_time)
        elif self._durations and time - max(self._return_time, self._stream_start_time) >= silence_seconds:
            self._durations.clear()  # the camera has stayed, so they describe no current schedule

    def is_absence_scheduled(self, silence_seconds: float) -> bool:
        """Return whether a schedule may explain the time since the last OK frame.

        It may if the camera departs at regular intervals, or if it has paused, as a sender of short bursts does, and
        has not streamed for ``silence_seconds`` since.
        """
        has_paused = self._stream_start_time > self._last_ok_time
        if has_paused and self._last_frame_time - self._stream_start_time < silence_seconds:
            return True
        median = median_high(self._durations or [0.0])
        regular_count = sum(
            median / MAX_REGULAR_RATIO < value < median * MAX_REGULAR_RATIO for value in self._durations
        )
        return regular_count > max(1, len(self._durations) / 2)

    def get_state(self) -> list[float]:
        return list(self._durations)

    def load_state(self, state: list[float]) -> None:
        self._durations = deque(state, _WINDOW_SIZE)
