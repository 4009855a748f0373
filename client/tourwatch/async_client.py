"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

import grpc

from tourwatch._transport.connection import DEFAULT_TARGET, DEFAULT_TIMEOUT, Connection, Headers, Tls
from tourwatch._transport.events import WatchState
from tourwatch._transport.frames import DEFAULT_IN_FLIGHT, Outcome
from tourwatch._wire import calls, status_codes
from tourwatch.async_streams import AsyncEventWatch, AsyncFrameStream
from tourwatch.errors import ClosedError, TourwatchError
from tourwatch.inputs import Frame, Image

P = ParamSpec("P")
T = TypeVar("T")

_CLOSED = "the client is closed"


def _create_method(
    declaration: Callable[P, calls.Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._send(declaration(*args, **kwargs))

    return calls.copy_signature(method, declaration)


class AsyncClient:
    """``Client`` for asyncio, with the same arguments and methods. It belongs to the event loop that first uses it."""

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        token: str | None = None,
        tls: Tls | bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        retry: bool = True,
    ) -> None:
        self._connection = Connection(target, token, tls, timeout, retry)
        self._channel: grpc.aio.Channel | None = None
        self._streams: WeakSet[AsyncFrameStream | AsyncEventWatch] = WeakSet()
        self._closed = False

    register_pose = _create_method(calls.register_pose)
    submit_frame = _create_method(calls.submit_frame)
    get_mask = _create_method(calls.get_mask)
    get_mask_png = _create_method(calls.get_mask_png)
    get_background = _create_method(calls.get_background)
    list_cameras = _create_method(calls.list_cameras)
    list_presets = _create_method(calls.list_presets)
    reset_preset = _create_method(calls.reset_preset)
    delete_preset = _create_method(calls.delete_preset)
    merge_presets = _create_method(calls.merge_presets)
    configure_camera = _create_method(calls.configure_camera)
    delete_camera = _create_method(calls.delete_camera)
    set_armed = _create_method(calls.set_armed)
    hold_tour = _create_method(calls.hold_tour)
    list_events = _create_method(calls.list_events)
    get_event_image = _create_method(calls.get_event_image)
    get_event_frame = _create_method(calls.get_event_frame)
    acknowledge_events = _create_method(calls.acknowledge_events)
    get_limits = _create_method(calls.get_limits)

    async def stream_frames(
        self,
        camera: str,
        frames: AsyncIterable[Frame | Image] | Iterable[Frame | Image],
        *,
        with_mask: bool = False,
        max_in_flight: int = DEFAULT_IN_FLIGHT,
        timeout: float | None = None,
    ) -> AsyncGenerator[Outcome, None]:
        """Yields one ``Verdict`` or ``RefusedFrame`` for each frame, in order. See ``Client.stream_frames``."""
        stream = self.open_stream(camera, with_mask=with_mask, max_in_flight=max_in_flight, timeout=timeout)
        async with stream:
            async for frame in frames if isinstance(frames, AsyncIterable) else _iterate_async(frames):
                await stream.send(frame)
                while stream.in_flight and (outcome := await stream.receive(None if stream.full else 0)):
                    yield outcome
            while stream.in_flight and (outcome := await stream.receive()):
                yield outcome

    def open_stream(
        self,
        camera: str,
        *,
        with_mask: bool = False,
        max_in_flight: int = DEFAULT_IN_FLIGHT,
        timeout: float | None = None,
    ) -> AsyncFrameStream:
        """``stream_frames`` for a caller that receives frames one at a time, as in a callback."""
        stream = AsyncFrameStream(self._open_channel(), self._connection, camera, max_in_flight, with_mask, timeout)
        self._streams.add(stream)
        return stream

    def watch_events(
        self,
        camera: str | None = None,
        *,
        cursor: str | None = None,
        consumer: str | None = None,
        heartbeats: bool = False,
        timeout: float | None = None,
    ) -> AsyncEventWatch:
        """The events of one camera or of all, for ``async for``. See ``Client.watch_events``."""
        state = WatchState(camera, cursor, heartbeats, self._connection.create_retry_policy(timeout), consumer)
        watch = AsyncEventWatch(self._open_channel(), self._connection, state)
        self._streams.add(watch)
        return watch

    async def close(self) -> None:
        """Ends every call, stream and watch."""
        self._closed = True
        for stream in list(self._streams):
            await stream.close()
        if self._channel is not None:
            await self._channel.close(None)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"AsyncClient({self._connection.target!r})"

    def _open_channel(self) -> grpc.aio.Channel:
        if self._closed:
            raise ClosedError(_CLOSED)
        if self._channel is None:  # created lazily, since a channel binds to the loop that is current
            connection = self._connection
            if connection.credentials is None:
                self._channel = grpc.aio.insecure_channel(connection.target, connection.options)
            else:
                self._channel = grpc.aio.secure_channel(connection.target, connection.credentials, connection.options)
        return self._channel

    async def _send(self, call: calls.Call[T]) -> T:
        retry_policy, headers = (
            self._connection.create_retry_policy(call.timeout),
            self._connection.build_headers(call.camera),
        )
        while True:
            # In a task of its own, since gRPC reports a closed channel by cancelling the task that awaits its call.
            attempt = asyncio.create_task(self._send_once(call, retry_policy.get_remaining_seconds(), headers))
            try:
                await asyncio.wait([attempt])
            finally:
                attempt.cancel()
            outcome = ClosedError(_CLOSED) if attempt.cancelled() else attempt.result()
            if isinstance(outcome, bytes):
                return call.decode_response(outcome)
            delay = retry_policy.get_retry_delay(outcome)
            if delay is None:
                raise outcome
            await asyncio.sleep(delay)

    async def _send_once(self, call: calls.Call[T], timeout: float | None, headers: Headers) -> bytes | TourwatchError:
        method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        method = self._open_channel().unary_unary(calls.get_method_path(call.method))
        try:
            return await method(call.request, timeout=timeout, metadata=headers)
        except grpc.RpcError as rpc_error:
            return status_codes.convert_rpc_error(rpc_error, self._connection.target)


async def _iterate_async(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item
