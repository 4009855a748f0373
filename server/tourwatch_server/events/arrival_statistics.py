"""The rate at which a camera's frames arrive, and the timeout after which the camera is silent."""

import math

from tourwatch_server.events.overdue import compute_overdue_timeout

_MAX_GAP_DECAY_SECONDS = 600.0  # the time constant with which a long gap stops extending the timeout
_RATE_DECAY_SECONDS = 5.0  # the time constant of the frame rate's moving average
_MAX_RECURRING_RATIO = 1.25  # between two consecutive silences of a sender that pauses on a schedule


class ArrivalStatistics:
    """All times are in seconds, by the server's monotonic clock."""

    def __init__(self) -> None:
        self.last_arrival_time: float | None = None
        self.max_gap_seconds: float | None = None  # None until two frames have arrived
        self._weighted_frame_count = self._weighted_seconds = 0.0
        self._streaming_seconds = self._last_silence_seconds = 0.0  # the time since the last silence, and its duration

    def record_arrival(self, arrival_time: float, silence_seconds: float) -> None:
        if self.last_arrival_time is not None:
            gap, timeout = max(arrival_time - self.last_arrival_time, 0), self.get_silence_timeout(silence_seconds)
            if gap <= timeout:
                self._streaming_seconds += gap
                self._record_gap(gap)
            else:
                if not self._is_outage(gap, silence_seconds):
                    self._record_gap(timeout)
                self._streaming_seconds, self._last_silence_seconds, gap = 0.0, gap, timeout
            decay = math.exp(-gap / _RATE_DECAY_SECONDS)
            self._weighted_frame_count = self._weighted_frame_count * decay + 1
            self._weighted_seconds = self._weighted_seconds * decay + gap
        self.last_arrival_time = arrival_time

    def get_silence_timeout(self, silence_seconds: float) -> float:
        """Return the longest gap between frames that is not silence: at least ``silence_seconds``."""
        expected_gap = silence_seconds if self.max_gap_seconds is None else self.max_gap_seconds
        return compute_overdue_timeout(expected_gap, silence_seconds)

    def get_frame_rate(self, now: float) -> float:
        """Return the recent rate in frames per second, which decays to 0 once frames stop."""
        if self.last_arrival_time is None or not self._weighted_seconds:
            return 0.0
        delay = max(now - self.last_arrival_time - (self.max_gap_seconds or 0), 0)
        return self._weighted_frame_count / self._weighted_seconds * math.exp(-delay / _RATE_DECAY_SECONDS)

    def _record_gap(self, gap: float) -> None:
        self.max_gap_seconds = max(gap, (self.max_gap_seconds or 0) * math.exp(-gap / _MAX_GAP_DECAY_SECONDS))

    def _is_outage(self, gap: float, silence_seconds: float) -> bool:
        """Whether a silence interrupted a continuous stream. If it counted as a gap, it would delay the next alarm."""
        is_recurring = gap / _MAX_RECURRING_RATIO < self._last_silence_seconds < gap * _MAX_RECURRING_RATIO
        return self._streaming_seconds >= silence_seconds and not is_recurring
