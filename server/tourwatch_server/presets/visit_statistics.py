"""Counts a preset's visits and estimates its revisit interval. Times are on the capture clock, in seconds."""

from collections import deque
from statistics import median_high
from typing import Any

from tourwatch_server.events.overdue import MAX_REGULAR_RATIO, MAX_USUAL_DWELL_SECONDS, MIN_ABSENCE_SECONDS

_INTERVAL_WINDOW_SIZE = 5  # revisit intervals; more is less noisy, and slower to adapt to a changed tour


class VisitStatistics:
    def __init__(self) -> None:
        self.visit_count = 0
        self.arrival_time = 0.0  # of the current visit
        self.frame_count = 0  # of the current visit
        self.last_seen_time = 0.0
        self.revisit_seconds: float | None = None
        self._previous_frame_count = 0
        self._was_loaded = False  # since the last frame
        self._previous_dwell_seconds = self._previous_interval = 0.0
        self._revisit_intervals: deque[float] = deque(maxlen=_INTERVAL_WINDOW_SIZE)
        self._dwell_durations: deque[float] = deque(maxlen=_INTERVAL_WINDOW_SIZE)  # one for each of those intervals
        self._has_fault = self._has_outage = False  # since the latest arrival
        self._had_estimate = False  # of revisit_seconds, at any time
        self._overdue_samples: list[tuple[float, float]] = []  # interval and dwell of consecutive overdue revisits

    @property
    def usual_dwell_seconds(self) -> float:
        """The duration of the visits from which ``revisit_seconds`` was estimated, or 0 if it is unknown."""
        return median_high(self._dwell_durations or [0.0])

    @property
    def is_single_frame_visit(self) -> bool:
        """Whether the current visit is expected to have only one frame, because the previous visit had."""
        return self.frame_count == self._previous_frame_count == 1

    @property
    def dwell_seconds(self) -> float:
        """The duration of the current visit so far, or of the last one."""
        return self.last_seen_time - self.arrival_time

    def add_frame(self, time: float, *, is_same_preset: bool) -> bool:
        """Count a frame that the preset's model has processed, and return whether it starts a visit.

        ``is_same_preset`` is whether the camera's previous accepted frame was also of this preset.
        """
        starts_visit = not (is_same_preset and self.visit_count and time - self.last_seen_time <= MIN_ABSENCE_SECONDS)
        if starts_visit:
            if self.visit_count and not self._was_loaded:  # a restart or a handover is no revisit
                self._record_interval(time - self.arrival_time, is_same_preset)
            self._previous_frame_count, self._has_fault, self._has_outage = self.frame_count, False, False
            self.visit_count, self.arrival_time, self.frame_count = self.visit_count + 1, time, 0
        self.frame_count += 1
        self.last_seen_time, self._was_loaded = time, False
        if self.dwell_seconds > max(MAX_USUAL_DWELL_SECONDS, 2 * self._previous_dwell_seconds):
            self._revisit_intervals.clear()  # the camera no longer follows the schedule that they describe
            self._dwell_durations.clear()
            self.revisit_seconds = None
        return starts_visit

    def record_fault(self, *, is_outage: bool) -> None:
        """Exclude the current interval from the estimate. ``is_outage`` means that no slower tour explains it."""
        self._has_fault = True
        self._has_outage |= is_outage

    def get_state(self) -> list[Any]:
        """Return the state as JSON values. Their order is a stored format."""
        counts = [self.visit_count, self.frame_count, self._previous_frame_count]
        times = [self.arrival_time, self.last_seen_time, self.revisit_seconds]
        return [*counts, *times, list(self._revisit_intervals), *self._dwell_durations]

    def load_state(self, state: list[Any]) -> None:
        self.visit_count, self.frame_count, self._previous_frame_count = state[:3]
        self.arrival_time, self.last_seen_time, self.revisit_seconds, intervals, *dwell_durations = state[3:]
        self._dwell_durations = deque(dwell_durations, _INTERVAL_WINDOW_SIZE)
        self._revisit_intervals = deque(intervals, _INTERVAL_WINDOW_SIZE)
        self._previous_dwell_seconds = self._previous_interval = 0.0
        self._was_loaded, self._had_estimate = True, bool(intervals)
        if len(self._revisit_intervals) > 2:  # confirmed, so a long dwell is part of the schedule
            self._previous_dwell_seconds = min(self._revisit_intervals)

    def _record_interval(self, interval: float, is_same_preset: bool) -> None:
        """A pause, a restart or a hold also separates two visits, but does not recur at a regular interval."""
        is_regular = interval / MAX_REGULAR_RATIO < self._previous_interval < interval * MAX_REGULAR_RATIO
        is_long_dwell = self.dwell_seconds > MAX_USUAL_DWELL_SECONDS
        is_pause = is_same_preset and (is_long_dwell or not is_regular)
        if not is_pause and (is_regular or not is_long_dwell):
            # Until there is an estimate, the default timeouts can report a healthy tour in every round.
            if not self._has_fault or (is_regular and not self._had_estimate):
                self._add_samples([(interval, self.dwell_seconds)])
            elif not self._has_outage:
                self._overdue_samples.append((interval, self.dwell_seconds))
                if len(self._overdue_samples) == _INTERVAL_WINDOW_SIZE:  # the tour was reprogrammed
                    self._add_samples(self._overdue_samples)
        self._previous_interval = interval
        self._previous_dwell_seconds = 0.0 if is_pause else self.dwell_seconds

    def _add_samples(self, samples: list[tuple[float, float]]) -> None:
        for interval, dwell_seconds in samples:
            self._revisit_intervals.append(interval)
            self._dwell_durations.append(dwell_seconds)
        # The high median is robust to both a skipped round and a visit that was split in two.
        self.revisit_seconds = median_high(self._revisit_intervals)
        self._overdue_samples, self._had_estimate = [], True
