"""A monotonic clock per camera, derived from capture times by removing their discontinuities."""

from collections import deque

from tourwatch_server.cameras.timestamp_patterns import BurstSmoother, MillisecondDetector

_DEFAULT_INTERVAL_SECONDS = 1 / 25  # replaces a jump until a frame interval has been measured
_MAX_REORDER_SECONDS = 1.0  # a step backwards up to this long is frame reordering, not a clock adjustment
_MAX_GAP_SECONDS = 120.0  # one round of a slow tour; a longer gap must be confirmed by the arrival times
_MAX_DROPOUT_SECONDS = 60.0  # the same limit for a stream that has had no long gap
_GAP_TOLERANCE_FACTOR = 3  # gaps within this ratio are similar; higher accepts irregular tours, and more clock jumps
_MAX_STALLED_FRAMES = 64  # a client may give a whole round one timestamp; after more frames its clock has stopped
_MAX_OTHER_CLOCKS = 3  # senders whose clocks differ from the latest sender's


class CaptureClock:
    def __init__(self, *, check_time_unit: bool = True) -> None:
        self.check_time_unit = check_time_unit
        self.current_time = self._start_time = 0.0
        self._offset = 0.0  # zero until the first jump, so that consistent capture times reach the models unchanged
        self._last_arrival_time: float | None = None
        self._last_interval = _DEFAULT_INTERVAL_SECONDS
        self._max_interval = 0.0
        self._outlier_interval = 0.0  # the previous interval if it exceeded the gap limit, else 0
        self._stalled_frame_count = 0
        self._other_offsets: deque[float] = deque(maxlen=_MAX_OTHER_CLOCKS)  # the offsets before the latest jumps
        self._previous_interval = _DEFAULT_INTERVAL_SECONDS  # before _last_interval
        self._bursts, self._milliseconds = BurstSmoother(), MillisecondDetector()

    def advance_time(self, capture_time: float, arrival_time: float) -> float:
        """Return the corrected time of a frame, in seconds.

        ``capture_time`` is the client's timestamp and ``arrival_time`` is the server's monotonic time, both in seconds.
        Raises InvalidInputError if ``check_time_unit`` is set and the capture times are in milliseconds.
        """
        if self.check_time_unit:
            self._milliseconds.check_time(capture_time, arrival_time)
        return self._bursts.smooth_time(self._remove_jumps(capture_time, arrival_time))

    def get_state(self) -> list[float]:
        """Return the state as JSON values. Their order is a stored format."""
        intervals = self._last_interval, self._max_interval, self._outlier_interval
        return [self.current_time, self._offset, self._start_time, *intervals]

    def load_state(self, state: list[float], last_arrival_time: float) -> None:
        """``last_arrival_time`` is that of the last frame before ``get_state``, on this server's monotonic clock."""
        self.current_time, self._offset, self._start_time = state[:3]
        self._last_interval, self._max_interval, self._outlier_interval = state[3:]
        self._last_arrival_time = last_arrival_time

    def _remove_jumps(self, capture_time: float, arrival_time: float) -> float:
        last_arrival_time, self._last_arrival_time = self._last_arrival_time, arrival_time
        if last_arrival_time is None:
            self.current_time = self._start_time = capture_time
            return capture_time
        if self._other_offsets:
            self._select_offset(capture_time)
        time = capture_time + self._offset
        interval, arrival_interval = time - self.current_time, arrival_time - last_arrival_time
        if -_MAX_REORDER_SECONDS <= interval <= 0 and self._stalled_frame_count < _MAX_STALLED_FRAMES:
            self._stalled_frame_count += 1
        elif interval > 0 and self._accept_interval(interval, arrival_interval):
            self._stalled_frame_count = 0
            self._max_interval = max(interval, self._max_interval)
            self._previous_interval = self._last_interval
            self._last_interval, self.current_time = min(interval, _MAX_GAP_SECONDS), time
        else:
            if interval < -_MAX_REORDER_SECONDS:  # the last interval may have been the step to another sender's clock
                self._last_interval = min(self._last_interval, self._previous_interval)
            self.current_time += max(arrival_interval, self._last_interval)
            self._other_offsets.append(self._offset)
            self._offset = self.current_time - capture_time
        return self.current_time

    def _select_offset(self, capture_time: float) -> None:
        """Switch to the known offset that best continues the clock, so that alternating senders cause no jumps."""

        def compute_error(offset: float) -> tuple[bool, float]:
            interval = capture_time + offset - self.current_time
            return interval < -_MAX_REORDER_SECONDS, abs(interval)

        best_offset = min(self._other_offsets, key=compute_error)
        if compute_error(best_offset) < compute_error(self._offset):
            self._other_offsets.remove(best_offset)
            self._other_offsets.append(self._offset)
            self._offset = best_offset

    def _accept_interval(self, interval: float, arrival_interval: float) -> bool:
        """Return whether ``interval`` is elapsed time rather than a clock jump."""
        limit = _MAX_GAP_SECONDS
        if self.current_time - self._start_time > _MAX_GAP_SECONDS:  # _max_interval is representative by now
            limit = min(limit, max(_MAX_DROPOUT_SECONDS, _GAP_TOLERANCE_FACTOR * self._max_interval))
        previous, is_outlier = self._outlier_interval, interval > limit + arrival_interval
        self._outlier_interval = interval if is_outlier else 0.0
        # Two similar outliers in a row are a time-lapse recording.
        return not is_outlier or previous / _GAP_TOLERANCE_FACTOR < interval < previous * _GAP_TOLERANCE_FACTOR
