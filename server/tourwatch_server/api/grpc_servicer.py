"""gRPC handlers. Each authorises, decodes, delegates and encodes; errors become status codes in one place."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

import grpc

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.api.accepted_kinds import KindFilter
from tourwatch_server.api.auth import TokenAuthorizer
from tourwatch_server.codec.events import serialize_watch_update
from tourwatch_server.codec.frame_request import parse_frame_request
from tourwatch_server.codec.methods import decode_request, encode_response, parse_request_message
from tourwatch_server.codec.response import serialize_stream_error, serialize_stream_response
from tourwatch_server.domain.frames import FrameRequest
from tourwatch_server.errors import (
    InvalidInputError,
    LimitError,
    NotReadyError,
    RequestError,
    UnavailableError,
    quote_value,
    to_request_error,
)
from tourwatch_server.service import Service

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["BackgroundSubtraction"].full_name

_READ_AHEAD_FRAMES = 4  # per stream; beyond this, flow control blocks the sender instead of filling memory
_DISCARD_TIMEOUT_SECONDS = 0.1
_FLUSH_POLL_SECONDS = 0.01

type _Context = grpc.aio.ServicerContext[Any, Any]
type _Handler = Callable[[Any, _Context], Awaitable[bytes | None]]


class _Headers(NamedTuple):
    authorization: str | None
    camera_id: str | None


class _PendingFrame(NamedTuple):
    frame_id: str
    response: asyncio.Future[bytes] | RequestError


type _FrameQueue = asyncio.Queue[_PendingFrame | None]  # None marks the end of the stream


class Servicer:
    """Handlers receive and return serialised messages, so that ``codec`` can avoid copying pixels."""

    def __init__(self, service: Service, authorizer: TokenAuthorizer) -> None:
        self._service, self._authorizer = service, authorizer
        self._open_stream_count = 0
        self._responding_stream_count = 0

    def create_handlers(self) -> dict[str, grpc.RpcMethodHandler[Any, Any]]:
        """Return the handler of each method, by name."""
        methods: list[tuple[str, Callable[..., Any], _Handler]] = [
            ("SubmitFrame", grpc.unary_unary_rpc_method_handler, self._submit_frame),
            ("StreamFrames", grpc.stream_stream_rpc_method_handler, self._stream_frames),
            ("WatchEvents", grpc.unary_stream_rpc_method_handler, self._watch_events),
        ]
        for name in self._service.methods:
            methods.append((name, grpc.unary_unary_rpc_method_handler, partial(self._call_method, name)))
        return {name: create_handler(self._map_errors(name, handler)) for name, create_handler, handler in methods}

    async def wait_for_pending_responses(self) -> None:
        """Return once no frame stream has a response left to write."""
        while self._responding_stream_count:
            await asyncio.sleep(_FLUSH_POLL_SECONDS)

    def _map_errors(self, method_name: str, handler: _Handler) -> _Handler:
        async def handle_call(request: Any, context: _Context) -> bytes | None:
            try:
                return await handler(request, context)
            except grpc.aio.BaseError:  # the caller has disconnected
                raise
            except Exception as error:
                request_error = self._record_error(method_name, error)
                delay = request_error.retry_after_seconds
                trailers = () if delay is None else (("retry-after-ms", str(round(delay * 1000))),)
                await context.abort(request_error.code, str(request_error), trailers)

        return handle_call

    async def _call_method(self, method_name: str, data: bytes, context: _Context) -> bytes:
        method = self._service.methods[method_name]
        headers = self._authorize(context, write=method.writes)
        if method.targets_camera:
            self._require_camera_header(headers)
        request = decode_request(method_name, data)
        _check_camera_header(headers, request.camera_id)
        return encode_response(method_name, await method.call(request))

    async def _submit_frame(self, data: bytes, context: _Context) -> bytes:
        headers = self._authorize(context, write=True)
        self._service.scheduler.call_intake.record_call()
        self._require_camera_header(headers)
        request = parse_frame_request(data)
        _check_camera_header(headers, request.camera_id)
        return await self._service.submit_frame(request)

    async def _watch_events(self, data: bytes, context: _Context) -> None:
        headers = self._authorize(context, write=False)
        request: pb.WatchEventsRequest = parse_request_message("WatchEvents", data)
        if request.consumer:  # a new consumer is stored for good, and counts against the server's limit
            self._authorizer.authorize(headers.authorization, write=True)
        _check_camera_header(headers, request.camera_id)
        kind_filter = KindFilter(request.accepted_kinds)
        with self._reserve_stream():
            updates = self._service.watch_events(request.camera_id, request.cursor, request.consumer)
            async with contextlib.aclosing(updates):
                async for update in updates:
                    self._authorizer.authorize(headers.authorization, write=False)  # a revoked token ends the stream
                    if accepted_update := kind_filter.convert_update(update):
                        await context.write(serialize_watch_update(accepted_update))

    async def _stream_frames(self, messages: AsyncIterator[bytes], context: _Context) -> None:
        with contextlib.ExitStack() as exit_stack:
            try:
                headers = self._authorize(context, write=True)
                self._require_camera_header(headers)
                exit_stack.enter_context(self._reserve_stream())
            except RequestError:
                await _discard_messages(messages)
                raise
            queue: _FrameQueue = asyncio.Queue(_READ_AHEAD_FRAMES)
            reader = asyncio.create_task(self._read_frames(messages, headers, queue))
            try:
                await self._write_responses(queue, context)
                await reader
            finally:
                reader.cancel()
                while not queue.empty():
                    if (frame := queue.get_nowait()) and isinstance(frame.response, asyncio.Future):
                        frame.response.cancel()

    async def _read_frames(self, messages: AsyncIterator[bytes], headers: _Headers, queue: _FrameQueue) -> None:
        start_time, camera_id = time.monotonic(), headers.camera_id or ""
        try:
            async for data in messages:
                self._authorizer.authorize(headers.authorization, write=True)  # a revoked token ends the stream
                frame_id = ""
                try:
                    request = parse_frame_request(data)
                    frame_id, camera_id = request.frame_id, camera_id or request.camera_id
                    frame = _PendingFrame(frame_id, self._submit_stream_frame(request, camera_id, start_time))
                except RequestError as error:
                    # Without its traceback, which would keep the frame's pixels in a reference cycle.
                    frame = _PendingFrame(frame_id, error.with_traceback(None))
                await queue.put(frame)
        except Exception:
            await queue.put(None)
            raise
        await queue.put(None)

    def _submit_stream_frame(self, request: FrameRequest, camera_id: str, start_time: float) -> asyncio.Future[bytes]:
        if request.camera_id not in ("", camera_id):
            raise InvalidInputError(
                f"this stream carries camera {quote_value(camera_id)}, by its x-camera-id header or its first frame, "
                f"but the frame names {quote_value(request.camera_id)}; open a stream for each camera"
            )
        request.camera_id = camera_id
        return self._service.submit_frame(request, start_time)

    async def _write_responses(self, queue: _FrameQueue, context: _Context) -> None:
        while frame := await queue.get():
            self._responding_stream_count += 1
            try:
                await context.write(await self._get_stream_response(frame))
            finally:
                self._responding_stream_count -= 1

    async def _get_stream_response(self, frame: _PendingFrame) -> bytes:
        if isinstance(frame.response, RequestError):
            return self._serialize_frame_error(frame.frame_id, frame.response)
        try:
            return serialize_stream_response(await frame.response)
        except Exception as error:
            return self._serialize_frame_error(frame.frame_id, error)

    def _serialize_frame_error(self, frame_id: str, error: Exception) -> bytes:
        if isinstance(error, UnavailableError):
            raise error  # ends the stream, so that the caller reconnects
        return serialize_stream_error(frame_id, self._record_error("StreamFrames", error))

    def _authorize(self, context: _Context, *, write: bool) -> _Headers:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        authorization, camera_id = metadata.get("authorization"), metadata.get("x-camera-id")
        self._authorizer.authorize(authorization, write=write)
        return _Headers(authorization, None if camera_id is None else unquote(camera_id))

    def _require_camera_header(self, headers: _Headers) -> None:
        if not headers.camera_id and self._service.context.config.require_camera_header:
            raise NotReadyError(
                "this call lacks the x-camera-id header, by which it is routed among replicas; send the camera's id "
                "in it, percent-encoded"
            )

    @contextlib.contextmanager
    def _reserve_stream(self) -> Iterator[None]:
        if self._open_stream_count >= (limit := self._service.context.config.max_streams):
            raise LimitError(f"the server has reached max_streams ({limit}); close a stream first")
        self._open_stream_count += 1
        try:
            yield
        finally:
            self._open_stream_count -= 1

    def _record_error(self, method_name: str, error: Exception) -> RequestError:
        """Count ``error`` in the metrics, and return the error to report to the caller."""
        request_error = to_request_error(method_name, error)
        self._service.context.metrics.errors.labels(method_name, request_error.code.name.lower()).inc()
        return request_error


def _check_camera_header(headers: _Headers, camera_id: str) -> None:
    if headers.camera_id is not None and camera_id and headers.camera_id != camera_id:
        raise InvalidInputError(
            f"the x-camera-id header says {quote_value(headers.camera_id)} but the request says "
            f"{quote_value(camera_id)}; send the request's camera id, percent-encoded"
        )


async def _discard_messages(messages: AsyncIterator[bytes]) -> None:
    """Rejecting a stream resets it. If HAProxy is still sending a frame at that time, it drops the status message."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_TIMEOUT_SECONDS):
            async for _ in messages:
                pass
