"""Submits frames and collects their verdicts for one run of the element. It does not depend on GStreamer.

One thread submits frames and another collects their verdicts. Only this module's own thread ever waits for the network,
so that on a live source neither of them waits longer than the element's latency.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from tourwatch import Client, Frame, NotFoundError, OverloadedError, RefusedFrame, TourwatchError, Verdict

# Frames in flight. More hides a longer round trip, and holds more of the decoder's buffers.
MAX_IN_FLIGHT = 4
# Seconds between a live pipeline's attempts to reach an unavailable server.
RECONNECT_DELAY_SECONDS = 0.5
# A verdict that takes more than this fraction of the latency halves the frames in flight, before verdicts come late.
CONGESTION_LATENCY_FRACTION = 0.75
# Consecutive verdicts that clear the error state. Fewer lets a server that barely keeps up flood the bus with warnings.
RECOVERY_VERDICT_COUNT = 10
# Seconds that setting up a camera or a preset may take before skipped frames cause a warning.
SETUP_GRACE_SECONDS = 1.0


class StatusReporter(Protocol):
    def report_connected(self) -> None:
        """The camera is set up. Called on the submitter's thread, before any frame is sent."""

    def report_error(self, message: str, fatal: bool) -> None: ...

    def report_recovered(self) -> None: ...


@dataclass
class PendingResult:
    """The result of one submitted frame. ``no_verdict_reason`` says why it has no verdict."""

    submit_time: float
    verdict: Verdict | None = None
    no_verdict_reason: str = "the server takes longer than the latency"
    suppress_warning: bool = False  # the frame was skipped during setup
    is_done: bool = False


class FrameSubmitter:
    """``latency`` is the seconds that a live frame may wait for its verdict. None (a file) is no limit."""

    def __init__(
        self,
        client: Client,
        camera: str,
        reporter: StatusReporter,
        *,
        latency: float | None,
        discover: bool,
        with_mask: bool,
    ) -> None:
        self._client = client
        self._camera = camera
        self._reporter = reporter
        self._latency = latency
        self._discover = discover
        self._condition = threading.Condition()
        self._open_stream = partial(client.open_stream, camera, with_mask=with_mask, max_in_flight=MAX_IN_FLIGHT)
        self._stream = self._open_stream()
        self._in_flight: deque[PendingResult] = deque()
        self._window_size = MAX_IN_FLIGHT
        self._registered_presets: set[str | None] = (
            set()
        )  # presets that are registered on the server; None is "no preset"
        self._pending_presets: dict[str | None, float] = {}  # with the monotonic time of the first request
        self._backoff_deadline = 0.0
        self._error_message = ""
        self._consecutive_verdict_count = 0
        self._flushing = False
        self._stopped = False
        self.failed = False
        self._thread = threading.Thread(target=self._run, name="tourwatch-submitter", daemon=True)
        self._thread.start()

    def submit_frame(self, frame: Frame) -> PendingResult:
        """Sends the frame. If the window is full, a file source blocks and a live frame is skipped."""
        with self._condition:
            if frame.preset not in self._registered_presets:
                self._pending_presets.setdefault(frame.preset, time.monotonic())
                self._condition.notify_all()
            if self._latency is None:
                self._condition.wait_for(lambda: self._can_send(frame) or self.interrupted)
            pending = PendingResult(time.monotonic())
            if self._can_send(frame) and not self.interrupted:
                self._stream.send(frame)
                self._in_flight.append(pending)
                self._condition.notify_all()
            else:
                pending.is_done = True
                pending.suppress_warning = (
                    pending.submit_time - self._pending_presets.get(frame.preset, -math.inf) < SETUP_GRACE_SECONDS
                )
                pending.no_verdict_reason = self._error_message or (
                    "setting up" if pending.suppress_warning else "the server cannot keep up"
                )
            return pending

    def wait_for_verdict(self, pending: PendingResult) -> Verdict | None:
        with self._condition:
            timeout = None if self._latency is None else pending.submit_time + self._latency - time.monotonic()
            self._condition.wait_for(lambda: pending.is_done or self.interrupted, timeout)
            verdict = pending.verdict
        if verdict is not None:
            self._consecutive_verdict_count += 1
            if self._error_message and self._consecutive_verdict_count >= RECOVERY_VERDICT_COUNT:
                self._error_message = ""
                self._reporter.report_recovered()
        elif not (pending.suppress_warning or self.interrupted):
            self._report_error(pending.no_verdict_reason)
        return verdict

    def set_flushing(self, flushing: bool) -> None:
        """While flushing, nothing waits."""
        with self._condition:
            self._flushing = flushing
            self._condition.notify_all()

    def stop(self) -> None:
        """Also closes the client."""
        with self._condition:
            self._stopped = True
            self._condition.notify_all()
        self._client.close()
        self._thread.join()

    @property
    def interrupted(self) -> bool:
        return self._flushing or self._stopped or self.failed

    def _can_send(self, frame: Frame) -> bool:
        return (
            frame.preset in self._registered_presets
            and len(self._in_flight) < self._window_size
            and time.monotonic() > self._backoff_deadline
        )

    def _run(self) -> None:
        while self._wait_until(lambda: bool(self._in_flight or self._pending_presets)):
            try:
                if self._pending_presets:
                    self._register_preset()
                if self._in_flight:
                    self._receive_outcome()
            except TourwatchError as error:
                self._handle_error(error)

    def _wait_until(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """Returns False once the submitter has stopped or failed."""
        with self._condition:
            self._condition.wait_for(lambda: condition() or self._stopped or self.failed, timeout)
            return not (self._stopped or self.failed)

    def _register_preset(self) -> None:
        with self._condition:
            preset = next(iter(self._pending_presets))
        if preset is not None:
            self._client.register_pose(self._camera, preset)
        elif self._discover:
            self._client.configure_camera(self._camera, discover_presets=True)
        self._reporter.report_connected()
        with self._condition:
            self._registered_presets.add(preset)
            del self._pending_presets[preset]
            self._condition.notify_all()

    def _receive_outcome(self) -> None:
        outcome = self._stream.receive()
        if isinstance(outcome, RefusedFrame) and (self._latency is None or isinstance(outcome.error, NotFoundError)):
            raise outcome.error
        with self._condition:
            pending = self._in_flight.popleft()
            pending.is_done = True
            if isinstance(outcome, RefusedFrame):
                pending.no_verdict_reason = str(outcome.error)
                if isinstance(outcome.error, OverloadedError):
                    self._backoff_deadline = time.monotonic() + outcome.error.retry_after
            else:
                pending.verdict = outcome
                self._adjust_window(time.monotonic() - pending.submit_time)
            self._condition.notify_all()

    def _adjust_window(self, round_trip_seconds: float) -> None:
        if self._latency is not None:
            is_congested = round_trip_seconds > CONGESTION_LATENCY_FRACTION * self._latency
            self._window_size = (
                max(self._window_size // 2, 1) if is_congested else min(self._window_size + 1, MAX_IN_FLIGHT)
            )

    def _handle_error(self, error: TourwatchError) -> None:
        """A file source fails. A live source reconnects and registers again, since the server may lose its state."""
        if self._stopped:
            return
        self._report_error(str(error))
        with self._condition:
            for pending in self._in_flight:
                pending.no_verdict_reason, pending.is_done = str(error), True
            self._in_flight.clear()
            self._registered_presets.clear()
            self._stream.close()
            self.failed = self._latency is None
            if not self._stopped:
                self._stream = self._open_stream()
            self._condition.notify_all()
        self._wait_until(lambda: False, RECONNECT_DELAY_SECONDS)

    def _report_error(self, message: str) -> None:
        """Reports only the first error until the next recovery."""
        with self._condition:
            is_new, self._error_message = not self._error_message, message
            self._consecutive_verdict_count = 0
        if is_new:
            self._reporter.report_error(message, fatal=self._latency is None)
