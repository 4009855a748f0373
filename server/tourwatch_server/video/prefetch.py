"""Decodes frames on a background thread, ahead of the consumer."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import Self

from tourwatch_server.video.frame import FrameSource, SourceFrame

_BUFFER_FRAMES = 8  # a larger buffer absorbs longer stalls of the consumer, and costs memory and latency
_REFILL_FRAMES = 2  # a full buffer is refilled only at this level, since frames cost less to decode in a batch
_POLL_INTERVAL_SECONDS = 0.1  # the delay in noticing ``stop_event``


class FramePrefetcher:
    """A context manager that reads ``source`` into a bounded buffer. Iterating over it yields the frames.

    Iteration ends when ``stop_event`` is set, even while a read is blocked. It also ends when the source fails; the
    error is then raised on exiting the context, so that the consumer can first finish the earlier frames.
    When the buffer is full, a real-time source drops its oldest frame, which leaves a gap in the frame numbers.
    Any other source blocks.
    """

    def __init__(self, source: FrameSource, stop_event: threading.Event) -> None:
        self._source, self._stop_event = source, stop_event
        self._buffer: deque[SourceFrame] = deque(maxlen=_BUFFER_FRAMES)
        self._condition = threading.Condition()
        self._is_closed = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._fill_buffer, name="tourwatch-prefetch", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        error = None if self._buffer else self._error  # ignore a failure beyond the last frame that was consumed
        self._close()
        # A stalled camera blocks the thread until the read timeout, which is too long to wait for.
        self._thread.join(timeout=1)
        if error:
            raise error

    def __iter__(self) -> Iterator[SourceFrame]:
        while not self._stop_event.is_set():
            with self._condition:
                if not self._condition.wait_for(lambda: self._buffer or self._is_closed, _POLL_INTERVAL_SECONDS):
                    continue
                if not self._buffer:
                    return
                frame = self._buffer.popleft()
                if len(self._buffer) <= _REFILL_FRAMES:
                    self._condition.notify()
            yield frame

    def _fill_buffer(self) -> None:
        try:
            with closing(self._source.read_frames()) as frames:
                for frame in frames:
                    with self._condition:
                        self._condition.wait_for(lambda: self._is_closed or self._can_append())
                        if self._is_closed:
                            return
                        self._buffer.append(frame)
                        self._condition.notify()
        except Exception as error:
            self._error = error
        finally:
            self._close()

    def _can_append(self) -> bool:
        return self._source.is_real_time or len(self._buffer) < _BUFFER_FRAMES

    def _close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()
