"""A thread that calls a function repeatedly."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from tourwatch_server.storage.database import StoreError

_MIN_DELAY_SECONDS = 0.01  # so that a function that outlasts its interval does not run back to back
_COALESCING_SECONDS = 0.05  # wake-ups this soon after the start of a run are delayed, and share the next run

_log = logging.getLogger(__name__)


class PeriodicTask:
    def __init__(
        self, name: str, function: Callable[[], bool | None], get_interval_seconds: Callable[[], float]
    ) -> None:
        """``function`` returns True to run again at once. After an exception it runs at the next interval."""
        self._function, self._get_interval_seconds = function, get_interval_seconds
        self._wake_event, self._urgent_event = threading.Event(), threading.Event()
        self._is_stopped = False
        self._has_failed = False
        self._waiters: list[Future[None]] = []
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Run soon. Ignored after a failure, which limits the rate of retries against an unavailable database."""
        if not self._has_failed:
            self._wake_event.set()

    def request_run(self) -> Future[None]:
        """Run at once. The future is done when a run that started after this call has finished."""
        future: Future[None] = Future()
        self._waiters.append(future)
        self._urgent_event.set()
        self._wake_event.set()
        return future

    def stop(self, timeout_seconds: float) -> None:
        self._is_stopped = True
        self._urgent_event.set()
        self._wake_event.set()
        if self._thread.is_alive():
            self._thread.join(timeout_seconds)

    def _run_loop(self) -> None:
        delay_seconds = coalesce_until = 0.0
        while True:
            if self._wake_event.wait(delay_seconds) and delay_seconds:
                self._urgent_event.wait(coalesce_until - time.monotonic())
            self._wake_event.clear()
            self._urgent_event.clear()
            if self._is_stopped:
                return
            start_time = time.monotonic()
            has_more_work, coalesce_until = self._run_once(), start_time + _COALESCING_SECONDS
            remaining_seconds = self._get_interval_seconds() - (time.monotonic() - start_time)
            delay_seconds = 0 if has_more_work else max(remaining_seconds, _MIN_DELAY_SECONDS)

    def _run_once(self) -> bool:
        waiters = [self._waiters.pop() for _ in range(len(self._waiters))]
        waiters = [future for future in waiters if future.set_running_or_notify_cancel()]
        try:
            has_more_work, self._has_failed = bool(self._function()), False
        except Exception as error:
            if not isinstance(error, StoreError):
                _log.exception("%s failed, and will be retried", self._thread.name)
            self._has_failed = True
            for future in waiters:
                future.set_exception(error)
            return False
        for future in waiters:
            future.set_result(None)
        return has_more_work
