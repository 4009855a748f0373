"""The timeout after which a model is reinitialized, so that a camera that was moved does not fail indefinitely."""

_MIN_FAILURE_COUNT = 3  # consecutive frames; fewer would let a brief occlusion replace an unconfirmed model


class RelearnTimeout:
    """Measures a run of consecutive frames that fail to register, or that do not fit the model's size."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._failure_count = 0
        self._failure_seconds = self._last_elapsed_seconds = 0.0

    def record_interval(self, interval_seconds: float) -> None:
        """Count a frame that was learnt, ``interval_seconds`` after the previous one."""
        self._failure_seconds += interval_seconds if self._failure_count else 0.0
        self._failure_count += 1

    def record_failure(self, elapsed_seconds: float) -> None:
        """Count a frame that failed to register, ``elapsed_seconds`` after the last learnt frame."""
        if self._failure_count:
            # elapsed_seconds increases with each failure, except without timestamps: then it is one frame interval.
            increase = elapsed_seconds - self._last_elapsed_seconds
            self._failure_seconds += increase if increase > 0 else elapsed_seconds
        self._failure_count += 1
        self._last_elapsed_seconds = elapsed_seconds

    def get_state(self) -> list[float]:
        return [self._failure_count, self._failure_seconds, self._last_elapsed_seconds]

    def load_state(self, state: list[float]) -> None:
        self._failure_count, self._failure_seconds, self._last_elapsed_seconds = int(state[0]), state[1], state[2]

    def has_expired(self, timeout_seconds: float) -> bool:
        return self._failure_count >= _MIN_FAILURE_COUNT and self._failure_seconds >= timeout_seconds
