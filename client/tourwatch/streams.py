"""The streams of ``Client``."""

import queue
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import grpc

from tourwatch._transport import events
from tourwatch._transport.connection import Connection
from tourwatch._transport.events import WatchItem, WatchState
from tourwatch._transport.frames import InFlightFrames, Outcome
from tourwatch._wire import calls, status_codes
from tourwatch.errors import ClosedError, TourwatchError
from tourwatch.inputs import Frame, Image


class _FrameCall:
    """One StreamFrames call. Its responses, then its final error, arrive in ``responses``."""

    def __init__(self, channel: grpc.Channel, connection: Connection, camera: str) -> None:
        self.requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.responses: queue.SimpleQueue[bytes | TourwatchError] = queue.SimpleQueue()
        method: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(
            calls.get_method_path("StreamFrames")
        )
        self._call = method(iter(self.requests.get, None), metadata=connection.build_headers(camera))
        threading.Thread(
            target=self._read_responses, args=[connection.target], name="tourwatch-responses", daemon=True
        ).start()

    def _read_responses(self, target: str) -> None:
        try:
            for response in self._call:
                self.responses.put(response)
            self.responses.put(status_codes.create_stream_ended_error(target))
        except grpc.RpcError as rpc_error:
            self.responses.put(status_codes.convert_rpc_error(rpc_error, target))

    def cancel(self) -> None:
        self._call.cancel()
        self.requests.put(None)


class FrameStream(AbstractContextManager["FrameStream"]):
    """A stream of one camera's frames. Each has one outcome, and outcomes come in order.

    One thread may send while another receives. Any thread may close.
    """

    def __init__(
        self,
        channel: grpc.Channel,
        connection: Connection,
        camera: str,
        max_in_flight: int,
        with_mask: bool,
        timeout: float | None,
    ) -> None:
        self._start_call = partial(_FrameCall, channel, connection, camera)
        self._frames = InFlightFrames(
            camera, connection.create_retry_policy(timeout), max_in_flight, with_mask, self._cancel_call
        )
        self._call: _FrameCall | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    @property
    def in_flight(self) -> int:
        """The number of frames whose outcomes have not been received."""
        return len(self._frames)

    @property
    def full(self) -> bool:
        """An outcome must be received before the next frame is sent."""
        return self._frames.is_full

    def send(self, frame: Frame | Image) -> str:
        """Copies the frame and returns its id at once."""
        with self._lock:
            frame_id, request = self._frames.add_frame(frame)
            if self._call is None:
                self._connect()
            elif request is not None:
                self._call.requests.put(request)
            return frame_id

    def receive(self, wait: float | None = None) -> Outcome | None:
        """The outcome of the oldest frame in flight, or None if ``wait`` seconds pass first.

        An error that is raised here, rather than returned in a ``RefusedFrame``, has closed the stream.
        """
        with self._frames.track_wait(wait):
            while True:
                with self._lock:
                    if refused_frame := self._frames.pop_encoding_failure():
                        return refused_frame
                    call = self._call or self._connect()
                response = self._poll_response(call)
                with self._lock:
                    if response is None and self._frames.check_wait_expired():
                        return None
                    if response is not None and (outcome := self._frames.handle_response(response)):
                        return outcome

    def close(self) -> None:
        """Discards the frames in flight."""
        with self._lock:
            self._frames.close()
        self._closed.set()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self) -> _FrameCall | None:
        if not self._frames.is_backing_off:
            self._call = self._start_call()
            for request in self._frames.get_pending_requests():
                self._call.requests.put(request)
        return self._call

    def _poll_response(self, call: _FrameCall | None) -> bytes | TourwatchError | None:
        poll_timeout = self._frames.get_poll_timeout(connected=call is not None)
        if call is None:
            self._closed.wait(poll_timeout)
            return None
        try:
            return call.responses.get(timeout=poll_timeout)
        except queue.Empty:
            return None

    def _cancel_call(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None


class EventWatch(AbstractContextManager["EventWatch"], Iterator[WatchItem]):
    """An iterator of events that reconnects by itself. After an error, iterating again resumes from the cursor."""

    def __init__(self, channel: grpc.Channel, connection: Connection, state: WatchState) -> None:
        self._method: grpc.UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream(
            calls.get_method_path("WatchEvents")
        )
        self._connection = connection
        self._state = state
        self._buffered_items: list[WatchItem] = []
        self._call: Any = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    @property
    def cursor(self) -> str:
        """Give this to ``watch_events`` to resume after the last item that was returned."""
        return "" if self._buffered_items else self._state.cursor

    def __next__(self) -> WatchItem:
        while not self._buffered_items:  # items before the cursor are returned even after closing
            if self._closed.is_set():
                raise StopIteration
            try:
                self._buffered_items = self._state.parse_response(self._receive_response())
            except TourwatchError as error:
                self._cancel_call()
                if not self._closed.is_set():
                    self._closed.wait(self._state.get_reconnect_delay(error))
        return self._buffered_items.pop(0)

    def close(self) -> None:
        """Ends the iteration. Any thread may call it."""
        self._closed.set()
        self._cancel_call()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _receive_response(self) -> bytes:
        with self._lock:
            if self._closed.is_set():
                raise ClosedError("the watch is closed")
            if self._call is None:
                self._call = self._method(
                    self._state.build_request(), metadata=self._connection.build_headers(self._state.camera)
                )
            call = self._call
        heartbeat_timer = threading.Timer(events.HEARTBEAT_TIMEOUT_SECONDS, self._cancel_call)
        heartbeat_timer.daemon = True
        heartbeat_timer.start()
        try:
            response: bytes = next(call)
        except StopIteration:
            raise status_codes.create_stream_ended_error(self._connection.target) from None
        except grpc.RpcError as rpc_error:
            target = self._connection.target
            raise (
                status_codes.convert_rpc_error(rpc_error, target)
                if self._call
                else events.create_heartbeat_timeout_error(target)
            ) from None
        finally:
            heartbeat_timer.cancel()
        return response

    def _cancel_call(self) -> None:
        with self._lock:
            call, self._call = self._call, None
        if call is not None:
            call.cancel()
