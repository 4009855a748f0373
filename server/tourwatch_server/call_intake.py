"""Keeps unary calls from queueing inside gRPC, where they can be neither measured nor shed.

gRPC hands over one call at a time with a round trip between two threads for each. While frames occupy every core, each
of those threads waits for a time slice, and only a few hundred calls a second get through. So one worker regularly
leaves its core to them. They then handle the calls in a batch, which also costs less than one at a time.
"""

import math
import threading
import time

_INTERVAL_SECONDS = 0.05  # between pauses; longer adds latency under overload, and shorter idles a core more often
_POLL_SECONDS = 0.002  # a pause ends when no call has arrived for this long
_MAX_PAUSE_SECONDS = 0.5  # so that a flood of calls cannot stop a server that has one worker
_AVERAGING_SECONDS = 1.0  # of the paused fraction


class CallIntake:
    def __init__(self) -> None:
        self._has_new_calls = False
        self._pause_lock = threading.Lock()
        self._paused_fraction, self._polled_at = 0.0, 0.0  # as of the last poll of a pause

    @property
    def is_pause_due(self) -> bool:
        return self._has_new_calls and time.monotonic() > self._polled_at + _INTERVAL_SECONDS

    def get_paused_fraction(self) -> float:
        """Return the recent fraction of the time for which a worker was paused."""
        return self._paused_fraction * math.exp((self._polled_at - time.monotonic()) / _AVERAGING_SECONDS)

    def record_call(self) -> None:
        self._has_new_calls = True

    def pause_for_calls(self) -> None:
        """Call it on a worker, between jobs, while all workers are busy."""
        if self.is_pause_due and self._pause_lock.acquire(blocking=False):
            deadline = (now := time.monotonic()) + _MAX_PAUSE_SECONDS
            while self._has_new_calls and now < deadline:
                self._has_new_calls, start_time = False, now
                time.sleep(_POLL_SECONDS)
                weight = 1 - math.exp((start_time - (now := time.monotonic())) / _AVERAGING_SECONDS)
                self._paused_fraction, self._polled_at = self.get_paused_fraction() + weight, now
            self._pause_lock.release()
