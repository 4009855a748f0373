"""Times a hold: a period in which a tour is paused on purpose."""

import math

from tourwatch_server.clock import Clock


class HoldTimer:
    """A hold ends by the server's clock or by camera time, whichever is first, so recordings behave like streams."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._expires: float | None = None  # Unix time in seconds
        self._end_time: float | None = None  # in camera time; None until the first frame of the hold
        self._time = -math.inf  # of the latest frame

    def set_expiry(self, expires: float | None) -> None:
        """``expires`` is Unix time in seconds, or None if there is no hold."""
        if expires != self._expires:
            self._expires, self._end_time = expires, None

    def is_active(self) -> bool:
        """Safe to call from any thread."""
        expires, end_time = self._expires, self._end_time
        return expires is not None and self._clock.wall() < expires and (end_time is None or self._time < end_time)

    def advance_time(self, time: float) -> bool:
        """Record a frame at camera time ``time``, in seconds, and return whether the hold is active."""
        if self._expires is None:
            return False
        self._time = time
        if self._end_time is None:
            self._end_time = time + self._expires - self._clock.wall()
        return self.is_active()

    def get_state(self) -> list[float] | None:
        """Return the state as JSON values. Their order is a stored format."""
        return None if self._expires is None or self._end_time is None else [self._expires, self._end_time, self._time]

    def load_state(self, state: list[float] | None) -> None:
        """Call after ``set_expiry``. The state of another hold is ignored."""
        if state and state[0] == self._expires:
            self._end_time, self._time = state[1:]
