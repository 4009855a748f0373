"""Reconnects to a camera whenever its stream disconnects."""

import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from tourwatch_server.backoff import Backoff
from tourwatch_server.video.frame import FrameSource, SourceError, SourceFrame

# Some cameras block an address that tries a wrong password more often than this.
_MAX_RETRY_DELAY_SECONDS = 30.0
# A connection must last this long to reset the backoff, so that a flapping stream is not retried at full rate.
_MIN_STABLE_SECONDS = 3.0


def read_with_reconnect[FrameT](
    connect: Callable[[], Generator[FrameT]],
    subject: str,
    stop_event: threading.Event,
    reconnect_timeout: float = math.inf,
) -> Generator[FrameT | None]:
    """Yield the frames of successive connections, and None after each connection fails or ends.

    Args:
        connect: Opens a connection and returns its frames.
        subject: Identifies the camera in the log.
        stop_event: Ends the generator when set.
        reconnect_timeout: Seconds without a frame after a disconnection, after which ``SourceError`` is raised.
    """
    backoff, retry_delay = Backoff(subject, _MAX_RETRY_DELAY_SECONDS), 0.0
    disconnect_time = None
    while not stop_event.wait(retry_delay):
        cause, first_frame_time = "the stream ended", None
        try:
            with closing(connect()) as frames:
                for frame in frames:
                    if stop_event.is_set():
                        return
                    yield frame
                    disconnect_time, first_frame_time = None, first_frame_time or time.monotonic()
                    if time.monotonic() - first_frame_time > _MIN_STABLE_SECONDS:
                        backoff.record_success()
        except SourceError as error:
            cause = str(error)
        except Exception as error:  # retry whatever a camera sends; omit the message, which may include the URL
            cause = f"cannot read the video ({type(error).__name__})"
        yield None
        disconnect_time = disconnect_time or time.monotonic()
        if (remaining_seconds := disconnect_time + reconnect_timeout - time.monotonic()) <= 0:
            raise SourceError(f"the stream disconnected and did not reconnect within {reconnect_timeout:g} s: {cause}")
        if not stop_event.is_set():
            retry_delay = min(backoff.record_failure(cause), remaining_seconds)


class ReconnectingSource:
    """A real-time source whose frame numbers and times continue across connections. An outage is a gap in the times.

    Args:
        source: The first connection, already open.
        reopen: Opens each later connection.
        reconnect_timeout: As in ``read_with_reconnect``.
    """

    is_live = is_real_time = True
    frame_count: int | None = None
    max_frame_number: int | None = None

    def __init__(self, source: FrameSource, reopen: Callable[[], FrameSource], reconnect_timeout: float) -> None:
        self.name = source.name
        self._initial_source: FrameSource | None = source
        self._reopen = reopen
        self._reconnect_timeout = reconnect_timeout

    def read_frames(self) -> Generator[SourceFrame]:
        time_offset, frame_time, arrival_time = 0.0, 0.0, None
        frames = read_with_reconnect(self._connect, "camera", threading.Event(), self._reconnect_timeout)
        with closing(frames):
            for number, frame in enumerate(filter(None, frames), start=1):
                if frame.number == 1 and arrival_time is not None:
                    time_offset = frame_time + time.monotonic() - arrival_time
                frame_time, arrival_time = time_offset + frame.time, time.monotonic()
                yield replace(frame, number=number, time=round(frame_time, 6))

    def _connect(self) -> Generator[SourceFrame]:
        source, self._initial_source = self._initial_source, None
        return (source or self._reopen()).read_frames()
