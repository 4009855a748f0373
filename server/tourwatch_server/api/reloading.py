"""Credentials that can be rotated while the server runs."""

import logging
import time
from collections.abc import Callable

_RELOAD_INTERVAL_SECONDS = 1.0  # how long revoked credentials remain valid, against file reads on the event loop

_log = logging.getLogger(__name__)


class ReloadingValue[Value]:
    """Caches the result of ``load`` for one second. If a reload fails, the last valid value remains in use."""

    def __init__(self, load: Callable[[], Value]) -> None:
        self._load = load
        self._value = load()
        self._load_time = time.monotonic()
        self._is_failing = False

    def get_value(self) -> Value:
        if time.monotonic() - self._load_time > _RELOAD_INTERVAL_SECONDS:
            self._load_time = time.monotonic()
            try:
                self._value, self._is_failing = self._load(), False
            except (OSError, ValueError) as error:
                if not self._is_failing:
                    _log.warning("cannot reload the credentials, so the previous ones remain in use: %s", error)
                self._is_failing = True
        return self._value
