"""Detects a stream that repeats one image."""

import math

from tourwatch_server.domain.frames import Repetition

_MIN_DURATION_RATIO = 4  # a freeze must be this many times as long as the stream's longest normal run of duplicates
# Fractions of the timeout:
_REFINEMENT_FRACTION = 0.25  # how long an encoder may refine a frozen image before it sends a duplicate
_MIN_RUN_FRACTION = 0.15  # with less, a static scene may repeat by chance


class FrozenStreamDetector:
    """An encoder repeats a static scene exactly until its next key frame, so the timeout adapts to each stream.

    A *run* is consecutive duplicates. A *series* is consecutive runs with only small changes between them, as an
    encoder produces from a frozen input until its rate control converges. Times are camera times, in seconds.
    """

    def __init__(self) -> None:
        self._is_frozen = False
        self._last_change_time = 0.0
        self._run_seconds = 0.0  # the duration of the current run
        self._max_normal_run_seconds = self._expiry_time = 0.0
        self._timer_start_time: float | None = None
        self._series_start_time: float | None = None  # of its first run
        self._previous_run_end_time = -math.inf

    def detect_freeze(self, repetition: Repetition, time: float, timeout_seconds: float) -> bool:
        """Record a frame at ``time``, and return whether the stream is frozen."""
        if repetition is Repetition.CHANGED or repetition is Repetition.SIMILAR:
            self._end_run(time, timeout_seconds)
            if repetition is Repetition.CHANGED:
                self._series_start_time = None
            return False
        if not self._run_seconds:
            self._start_run(timeout_seconds)
        self._run_seconds = time - self._last_change_time
        if self._timer_start_time is None:
            self._timer_start_time = time
        is_cycle = repetition is Repetition.CYCLE
        if is_cycle or self._run_seconds >= _MIN_DURATION_RATIO * self._max_normal_run_seconds:
            backdated_seconds = self._get_backdated_seconds(timeout_seconds, is_cycle=is_cycle)
            self._is_frozen |= time - self._timer_start_time + backdated_seconds >= timeout_seconds
        return self._is_frozen

    def restart_timer(self) -> None:
        """Measure the timeout from the next frame."""
        self._is_frozen, self._timer_start_time, self._series_start_time = False, None, None

    def _get_backdated_seconds(self, timeout_seconds: float, *, is_cycle: bool) -> float:
        """Return how long before the current run the input of the encoder may have frozen."""
        if self._series_start_time is None or not (series_seconds := self._last_change_time - self._series_start_time):
            return 0.0
        if series_seconds > timeout_seconds and not is_cycle:
            return 0.0  # a static scene, whose encoder may lengthen its key frame interval
        return min(series_seconds + _REFINEMENT_FRACTION * timeout_seconds, (1 - _MIN_RUN_FRACTION) * timeout_seconds)

    def _start_run(self, timeout_seconds: float) -> None:
        has_gap = self._last_change_time - self._previous_run_end_time > _REFINEMENT_FRACTION * timeout_seconds
        if self._series_start_time is None or has_gap:
            self._series_start_time = self._last_change_time

    def _end_run(self, time: float, timeout_seconds: float) -> None:
        if self._last_change_time >= self._expiry_time:  # it has not recurred, so it may have been a short freeze
            self._max_normal_run_seconds = 0.0
        if self._run_seconds < timeout_seconds and not self._is_frozen:  # a freeze must not raise the threshold
            self._max_normal_run_seconds = max(self._max_normal_run_seconds, self._run_seconds)
        if _MIN_DURATION_RATIO * self._run_seconds >= self._max_normal_run_seconds:
            self._expiry_time = time + _MIN_DURATION_RATIO * self._max_normal_run_seconds
        if self._run_seconds:
            self._previous_run_end_time = time
        self._is_frozen, self._run_seconds = False, 0.0
        self._last_change_time = self._timer_start_time = time
