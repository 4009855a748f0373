"""A file that tells a standalone server whether its previous process exited with events that it had not stored."""

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

import psutil

_FILE_NAME = "event-log-status"
_STATUS_BYTES = 32  # the file is overwritten in place, which works on a full disk
_CLOSED, _UNSTORED = "closed", "unstored"


class LossFlag:
    """Updates are not synced to disk: they survive the process, and after a reboot only "closed" is trusted."""

    def __init__(self, directory: Path, has_unstored_events: Callable[[], bool]) -> None:
        self._has_unstored_events = has_unstored_events
        self._descriptor: int | None = os.open(directory / _FILE_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        self._lock = threading.Lock()
        self._stored_status = f"stored {psutil.boot_time():.0f}"
        self._status = os.pread(self._descriptor, _STATUS_BYTES, 0).decode(errors="replace").strip()
        self.has_lost_events = self._status not in ("", _CLOSED, self._stored_status)
        self._write_status(_UNSTORED if self.has_lost_events else self._stored_status)
        with contextlib.suppress(OSError):
            os.fsync(self._descriptor)

    def update(self) -> None:
        """Call it after publishing an event, and after storing events."""
        with self._lock:
            self._write_status(_UNSTORED if self._has_unstored_events() else self._stored_status)

    def close(self) -> None:
        with self._lock:
            self._write_status(_UNSTORED if self._has_unstored_events() else _CLOSED)
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    def _write_status(self, status: str) -> None:
        if status != self._status and self._descriptor is not None:
            with contextlib.suppress(OSError):  # the store reports a failing disk; the next update retries
                os.pwrite(self._descriptor, status.ljust(_STATUS_BYTES).encode(), 0)
                self._status = status
