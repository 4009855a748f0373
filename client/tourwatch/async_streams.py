"""The streams of ``AsyncClient``. They behave as those in ``streams`` do."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

import grpc

from tourwatch._transport import events
from tourwatch._transport.connection import Connection
from tourwatch._transport.events import WatchItem, WatchState
from tourwatch._transport.frames import InFlightFrames, Outcome
from tourwatch._wire import calls, status_codes
from tourwatch.errors import InvalidArgumentError, NotFoundError, TourwatchError
from tourwatch.inputs import Frame, Image
from tourwatch.v1 import background_subtraction_pb2 as pb

# When a call ends during a write, grpc.aio reports this in place of the status that ended it.
_FAILED_WRITE = "Internal error from Core"


class _FrameCall:
    """One StreamFrames call. Each response, and the final error, goes to ``responses`` and sets ``response_event``."""

    def __init__(
        self, channel: grpc.aio.Channel, connection: Connection, camera: str, response_event: asyncio.Event
    ) -> None:
        self.responses: list[bytes | TourwatchError] = []
        self._write_queue: asyncio.Queue[bytes] = asyncio.Queue()
        self._pending_requests: deque[bytes] = deque()
        self._channel = channel
        self._target = connection.target
        self._headers = connection.build_headers(camera)
        self._response_event = response_event
        method: grpc.aio.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(
            calls.get_method_path("StreamFrames")
        )
        self._call = method(metadata=self._headers)
        self._tasks = [asyncio.create_task(self._write_requests()), asyncio.create_task(self._read_responses())]

    def send(self, request: bytes) -> None:
        self._write_queue.put_nowait(request)
        self._pending_requests.append(request)

    async def _write_requests(self) -> None:
        with suppress(grpc.RpcError, asyncio.InvalidStateError):  # the read task reports the cause
            while True:
                await self._call.write(await self._write_queue.get())

    async def _read_responses(self) -> None:
        error: TourwatchError = status_codes.create_stream_ended_error(self._target)
        try:
            async for response in self._call:
                self._pending_requests.popleft()
                self._publish_response(response)
        except grpc.RpcError as rpc_error:
            is_status_hidden = rpc_error.details() == _FAILED_WRITE and self._pending_requests
            error = (
                await self._recover_status()
                if is_status_hidden
                else status_codes.convert_rpc_error(rpc_error, self._target)
            )
        finally:
            self._publish_response(error)

    async def _recover_status(self) -> TourwatchError:
        """Resends the oldest frame as a unary call, which is idempotent, to get the real error status."""
        method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            calls.get_method_path("SubmitFrame")
        )
        try:
            verdict = pb.SubmitFrameResponse.FromString(await method(self._pending_requests[0], metadata=self._headers))
        except grpc.RpcError as rpc_error:
            error = status_codes.convert_rpc_error(rpc_error, self._target)
            if not isinstance(error, InvalidArgumentError | NotFoundError):  # those end no stream
                return error
        else:
            self._publish_response(pb.StreamFramesResponse(verdict=verdict).SerializeToString())
        return status_codes.create_stream_ended_error(self._target)

    def _publish_response(self, response: bytes | TourwatchError) -> None:
        self.responses.append(response)
        self._response_event.set()

    def cancel(self) -> None:
        self._call.cancel()
        for task in self._tasks:
            task.cancel()


class AsyncFrameStream(AbstractAsyncContextManager["AsyncFrameStream"]):
    """A stream of one camera's frames. One task may send while another receives."""

    def __init__(
        self,
        channel: grpc.aio.Channel,
        connection: Connection,
        camera: str,
        max_in_flight: int,
        with_mask: bool,
        timeout: float | None,
    ) -> None:
        self._response_event = asyncio.Event()
        self._start_call = partial(_FrameCall, channel, connection, camera, self._response_event)
        self._frames = InFlightFrames(
            camera, connection.create_retry_policy(timeout), max_in_flight, with_mask, self._cancel_call
        )
        self._call: _FrameCall | None = None

    @property
    def in_flight(self) -> int:
        """The number of frames whose outcomes have not been received."""
        return len(self._frames)

    @property
    def full(self) -> bool:
        """An outcome must be received before the next frame is sent."""
        return self._frames.is_full

    async def send(self, frame: Frame | Image) -> str:
        """Copies the frame and returns its id at once."""
        frame_id, request = self._frames.add_frame(frame)
        if self._call is None:
            self._connect()
        elif request is not None:
            self._call.send(request)
        await asyncio.sleep(0)  # lets the write task run, even if the caller awaits nothing else
        return frame_id

    async def receive(self, wait: float | None = None) -> Outcome | None:
        """The outcome of the oldest frame in flight, or None if ``wait`` seconds pass first."""
        with self._frames.track_wait(wait):
            while True:
                if refused_frame := self._frames.pop_encoding_failure():
                    return refused_frame
                call = self._call or self._connect()
                if call is None or not call.responses:
                    self._response_event.clear()
                    await _wait_for_event(
                        self._response_event, self._frames.get_poll_timeout(connected=call is not None)
                    )
                if call is not None and call.responses:
                    if outcome := self._frames.handle_response(call.responses.pop(0)):
                        return outcome
                elif self._frames.check_wait_expired():
                    return None

    async def close(self) -> None:
        """Discards the frames in flight."""
        self._frames.close()
        self._response_event.set()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _connect(self) -> _FrameCall | None:
        if not self._frames.is_backing_off:
            self._call = self._start_call()
            for request in self._frames.get_pending_requests():
                self._call.send(request)
        return self._call

    def _cancel_call(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None


class AsyncEventWatch(AbstractAsyncContextManager["AsyncEventWatch"], AsyncIterator[WatchItem]):
    """An iterator of events that reconnects by itself. After an error, iterating again resumes from the cursor."""

    def __init__(self, channel: grpc.aio.Channel, connection: Connection, state: WatchState) -> None:
        self._channel = channel
        self._connection = connection
        self._state = state
        self._buffered_items: list[WatchItem] = []
        self._call: grpc.aio.UnaryStreamCall[bytes, bytes] | None = None
        self._closed = asyncio.Event()

    @property
    def cursor(self) -> str:
        """Give this to ``watch_events`` to resume after the last item that was returned."""
        return "" if self._buffered_items else self._state.cursor

    async def __anext__(self) -> WatchItem:
        while not self._buffered_items:  # items before the cursor are returned even after closing
            if self._closed.is_set():
                raise StopAsyncIteration
            try:
                self._buffered_items = self._state.parse_response(await self._receive_response())
            except TourwatchError as error:
                self._cancel_call()
                if not self._closed.is_set():
                    await _wait_for_event(self._closed, self._state.get_reconnect_delay(error))
            except asyncio.CancelledError:
                self._cancel_call()
                raise
        return self._buffered_items.pop(0)

    async def close(self) -> None:
        """Ends the iteration. Any task may call it."""
        self._closed.set()
        self._cancel_call()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _receive_response(self) -> bytes:
        if self._call is None:
            method: grpc.aio.UnaryStreamMultiCallable[bytes, bytes]
            method = self._channel.unary_stream(calls.get_method_path("WatchEvents"))
            self._call = method(
                self._state.build_request(), metadata=self._connection.build_headers(self._state.camera)
            )
        # In a task of its own, since gRPC reports a cancelled call by cancelling the task that reads it.
        read_task = asyncio.create_task(self._read_response(self._call))
        await asyncio.wait([read_task], timeout=events.HEARTBEAT_TIMEOUT_SECONDS)
        if not read_task.done() or read_task.cancelled():
            raise events.create_heartbeat_timeout_error(self._connection.target)
        response = read_task.result()
        if isinstance(response, TourwatchError):
            raise response
        return response

    async def _read_response(self, call: "grpc.aio.UnaryStreamCall[bytes, bytes]") -> bytes | TourwatchError:
        try:
            response = await call.read()
        except grpc.RpcError as rpc_error:
            return status_codes.convert_rpc_error(rpc_error, self._connection.target)
        return (
            response if isinstance(response, bytes) else status_codes.create_stream_ended_error(self._connection.target)
        )

    def _cancel_call(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None


async def _wait_for_event(event: asyncio.Event, timeout: float | None) -> None:
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(event.wait(), timeout)
