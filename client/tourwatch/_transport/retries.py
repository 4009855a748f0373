"""Retry policy. Every RPC is idempotent; frames are deduplicated by id."""

import math
import random
import time

from tourwatch.errors import InvalidArgumentError, OverloadedError, TourwatchError, UnavailableError

# Seconds between attempts, doubling up to the maximum. Shorter recovers sooner and loads the server more.
INITIAL_DELAY_SECONDS = 0.05
MAX_DELAY_SECONDS = 1.0
# An attempt with fewer seconds left than this would only replace the real cause with a timeout error.
MIN_ATTEMPT_SECONDS = 0.1
_MAX_JITTER_FACTOR = 1.25  # jitter, so that a site's cameras do not all reconnect at once


class RetryPolicy:
    """The deadline and the exponential backoff of one request."""

    def __init__(self, timeout: float, retry: bool) -> None:
        if not hasattr(timeout, "__float__") or math.isnan(timeout):
            raise InvalidArgumentError(f"timeout must be a number of seconds, not {timeout!r}")
        self._timeout = float(timeout)
        self._retry = retry
        self.reset_deadline()

    def reset_deadline(self) -> None:
        self._deadline = time.monotonic() + self._timeout
        self._delay = INITIAL_DELAY_SECONDS

    def extend_deadline(self, seconds: float) -> None:
        self._deadline += seconds

    def get_remaining_seconds(self) -> float | None:
        """Seconds, or None for no limit."""
        return None if self._deadline == math.inf else max(self._deadline - time.monotonic(), 0.0)

    def get_retry_delay(self, error: TourwatchError) -> float | None:
        """Seconds to wait before the next attempt, or None if ``error`` is not retried."""
        if not self._retry or not isinstance(error, UnavailableError | OverloadedError):
            return None
        delay = error.retry_after if isinstance(error, OverloadedError) else self._delay
        delay *= random.uniform(1, _MAX_JITTER_FACTOR)
        self._delay = min(2 * self._delay, MAX_DELAY_SECONDS)
        return delay if time.monotonic() + delay + MIN_ATTEMPT_SECONDS < self._deadline else None
