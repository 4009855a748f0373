"""Exponential backoff with jitter, which logs each cause of a failure once."""

import logging
import random

# A shorter delay recovers sooner from a transient failure, and sends more requests to a peer that is down.
_INITIAL_DELAY_SECONDS = 0.25
_MIN_JITTER_FACTOR = 0.75  # randomises the delays, so that a site's cameras do not all reconnect at once

_log = logging.getLogger(__name__)


class Backoff:
    def __init__(self, subject: str, max_delay_seconds: float) -> None:
        """``subject`` prefixes the log messages. The delay doubles after each failure, up to ``max_delay_seconds``."""
        self._subject = subject
        self._max_delay_seconds = max_delay_seconds
        self._delay_seconds = _INITIAL_DELAY_SECONDS
        self._logged_causes: set[str] = set()

    def record_failure(self, cause: str) -> float:
        """Return the delay before the next attempt, in seconds. ``cause`` is logged, so it must contain no secret."""
        if cause not in self._logged_causes:
            self._logged_causes.add(cause)
            _log.warning("%s: %s; retrying", self._subject, cause)
        delay_seconds = self._delay_seconds
        self._delay_seconds = min(2 * delay_seconds, self._max_delay_seconds)
        return delay_seconds * random.uniform(_MIN_JITTER_FACTOR, 1)

    def record_success(self) -> None:
        """Reset the delay, and log the recovery if there were failures."""
        if self._logged_causes:
            _log.info("%s: recovered", self._subject)
            self._logged_causes.clear()
            self._delay_seconds = _INITIAL_DELAY_SECONDS
