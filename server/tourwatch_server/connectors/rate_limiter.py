"""Selects which packets of a live stream to decode, and which frames to send."""

from enum import Enum, auto

# A longer backlog is skipped. Shorter keeps the latency lower, and loses frames at every brief network stall.
_MAX_LAG_SECONDS = 2.0
# Reading without decoding clears any backlog in this time. Any remaining lag is an error of the camera's clock.
_BACKLOG_SKIP_SECONDS = 0.5
_CLOCK_DRIFT_TOLERANCE = 0.001  # the fraction by which a camera's clock may run slow without accumulating lag
_MAX_TIMESTAMP_STEP_SECONDS = 10.0  # a longer step between packets is a discontinuity of the camera's clock
_JITTER_TOLERANCE = 0.1  # the fraction of the frame interval by which a frame may be early
_MIN_KEYFRAME_COUNT = 3  # needed to estimate the keyframe interval; until then, every packet is decoded


class DecodeMode(Enum):
    NONE = auto()
    KEYFRAMES = auto()
    ALL = auto()


class FrameRateLimiter:
    """Limits a stream to ``fps`` frames per second. Call ``record_packet``, then read ``decode_mode`` and ``lag``."""

    def __init__(self, fps: float) -> None:
        self.decode_mode = DecodeMode.ALL
        self.lag = 0.0
        """Seconds between when the latest packet was available and when it was read."""
        self._frame_interval = 1 / fps
        self._previous_times: tuple[float | None, float] | None = None  # timestamp and arrival time
        self._stream_time = self._next_frame_time = 0.0  # on the stream's clock, with discontinuities removed
        self._keyframe_count = 0
        self._last_keyframe_time = self._max_keyframe_interval = 0.0
        self._skip_start_time = 0.0

    def record_packet(self, timestamp: float | None, is_keyframe: bool, arrival_time: float) -> None:
        """Times are in seconds: ``timestamp`` on the camera's clock, ``arrival_time`` on the local monotonic clock."""
        self._advance_time(timestamp, arrival_time)
        if self.decode_mode is not DecodeMode.NONE and self.lag > _MAX_LAG_SECONDS:
            self.decode_mode, self._skip_start_time = DecodeMode.NONE, arrival_time
        if is_keyframe:
            self._select_decode_mode(arrival_time)

    def try_acquire(self) -> bool:
        """Return whether a frame is due. If so, the next one is scheduled, and the caller must send this one."""
        if self._stream_time < self._next_frame_time - _JITTER_TOLERANCE * self._frame_interval:
            return False
        slot_time = max(self._next_frame_time, self._stream_time - self._frame_interval / 2)
        self._next_frame_time = slot_time + self._frame_interval
        return True

    def _advance_time(self, timestamp: float | None, arrival_time: float) -> None:
        previous_timestamp, previous_arrival_time = self._previous_times or (timestamp, arrival_time)
        self._previous_times = timestamp, arrival_time
        local_step = arrival_time - previous_arrival_time
        stream_step = 0.0 if timestamp is None or previous_timestamp is None else timestamp - previous_timestamp
        if not 0 < stream_step <= _MAX_TIMESTAMP_STEP_SECONDS:
            stream_step = local_step
        self._stream_time += stream_step
        self.lag = max(self.lag + (1 - _CLOCK_DRIFT_TOLERANCE) * local_step - stream_step, 0)

    def _select_decode_mode(self, arrival_time: float) -> None:
        if self._keyframe_count:
            self._max_keyframe_interval = max(self._max_keyframe_interval, self._stream_time - self._last_keyframe_time)
        self._keyframe_count += 1
        self._last_keyframe_time = self._stream_time
        if self.decode_mode is DecodeMode.NONE:
            if arrival_time - self._skip_start_time < _BACKLOG_SKIP_SECONDS:
                return
            self.lag = 0
        are_keyframes_sufficient = (
            self._keyframe_count >= _MIN_KEYFRAME_COUNT
            and self._max_keyframe_interval <= (1 + _JITTER_TOLERANCE) * self._frame_interval
        )
        self.decode_mode = DecodeMode.KEYFRAMES if are_keyframes_sufficient else DecodeMode.ALL
