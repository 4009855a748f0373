"""Debounces a detection across frames and visits."""

_MIN_MISSED_FRAMES = 2  # the first frame of a visit cannot confirm an object, so it cannot clear one either


class Debouncer:
    """Whether one kind of object is present in one zone. Times are camera times, in seconds."""

    def __init__(self) -> None:
        self.start_time: float | None = None  # None while inactive
        self._first_miss_time: float | None = None
        self._missed_frame_count = 0
        self._was_detected_in_visit = False

    @property
    def is_active(self) -> bool:
        return self.start_time is not None

    def record_detection(self, start_time: float) -> float:
        """Record a frame with an object that appeared at ``start_time``, and return when the activity started."""
        if self.start_time is None:
            self.start_time = start_time
        self._first_miss_time, self._was_detected_in_visit = None, True
        return self.start_time

    def record_miss(self, time: float, clear_seconds: float, *, is_single_frame_visit: bool) -> None:
        """Record a frame without an object. Deactivates after ``clear_seconds``, or at once in a single-frame visit."""
        if self._first_miss_time is None:
            self._first_miss_time = time
        self._missed_frame_count += 1
        has_cleared = time - self._first_miss_time >= clear_seconds and self._missed_frame_count >= _MIN_MISSED_FRAMES
        if is_single_frame_visit or has_cleared:
            self.start_time = None

    def end_visit(self) -> None:
        """Deactivate if the whole visit had no detection."""
        if not self._was_detected_in_visit and self._missed_frame_count >= _MIN_MISSED_FRAMES:
            self.start_time = None
        self._first_miss_time, self._missed_frame_count, self._was_detected_in_visit = None, 0, False
