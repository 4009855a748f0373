"""The blocking client."""

import threading
from collections.abc import Callable, Generator, Iterable
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

import grpc

from tourwatch._transport.connection import DEFAULT_TARGET, DEFAULT_TIMEOUT, Connection, Tls
from tourwatch._transport.events import WatchState
from tourwatch._transport.frames import DEFAULT_IN_FLIGHT, Outcome
from tourwatch._wire import calls, status_codes
from tourwatch.errors import ClosedError
from tourwatch.inputs import Frame, Image
from tourwatch.streams import EventWatch, FrameStream

P = ParamSpec("P")
T = TypeVar("T")


def _create_method(declaration: Callable[P, calls.Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._send(declaration(*args, **kwargs))

    return calls.copy_signature(method, declaration)


class Client:
    """A connection to a tourwatch server, which many threads may share.

    ``timeout`` is the seconds that a call may take, retries included; ``math.inf`` is no limit, and each call can set
    its own. With ``retry``, a call that finds the server unavailable or overloaded is retried until then.
    ``tls`` is True for a server with a publicly trusted certificate, or a ``Tls``.
    """

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        token: str | None = None,
        tls: Tls | bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        retry: bool = True,
    ) -> None:
        self._connection = connection = Connection(target, token, tls, timeout, retry)
        if connection.credentials is None:
            self._channel = grpc.insecure_channel(target, connection.options)
        else:
            self._channel = grpc.secure_channel(target, connection.credentials, connection.options)
        self._streams: WeakSet[FrameStream | EventWatch] = WeakSet()
        self._lock = threading.Lock()
        self._closed = threading.Event()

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

    def stream_frames(
        self,
        camera: str,
        frames: Iterable[Frame | Image],
        *,
        with_mask: bool = False,
        max_in_flight: int = DEFAULT_IN_FLIGHT,
        timeout: float | None = None,
    ) -> Generator[Outcome, None, None]:
        """Yields one ``Verdict`` or ``RefusedFrame`` for each frame, in order.

        ``frames`` is read in the caller's thread, at most ``max_in_flight`` ahead of the outcomes. If the connection
        breaks, the unanswered frames are sent again under the same ids. ``timeout`` applies to each frame.
        """
        with self.open_stream(camera, with_mask=with_mask, max_in_flight=max_in_flight, timeout=timeout) as stream:
            for frame in frames:
                stream.send(frame)
                while stream.in_flight and (outcome := stream.receive(None if stream.full else 0)):
                    yield outcome
            while stream.in_flight and (outcome := stream.receive()):
                yield outcome

    def open_stream(
        self,
        camera: str,
        *,
        with_mask: bool = False,
        max_in_flight: int = DEFAULT_IN_FLIGHT,
        timeout: float | None = None,
    ) -> FrameStream:
        """``stream_frames`` for a caller that receives frames one at a time, as in a callback."""
        with self._lock:
            self._check_open()
            stream = FrameStream(self._channel, self._connection, camera, max_in_flight, with_mask, timeout)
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
    ) -> EventWatch:
        """The events of one camera or of all: the open ones (or those after ``cursor``), then new ones as they come.

        Each item is an ``Event`` or ``EventsMissed``, or with ``heartbeats`` a ``Heartbeat``. ``timeout`` is how long
        the server may be unavailable before ``UnavailableError`` is raised. A ``consumer`` without a ``cursor`` resumes
        from the cursor that ``acknowledge_events`` last stored under that name.
        """
        state = WatchState(camera, cursor, heartbeats, self._connection.create_retry_policy(timeout), consumer)
        with self._lock:
            self._check_open()
            watch = EventWatch(self._channel, self._connection, state)
            self._streams.add(watch)
            return watch

    def close(self) -> None:
        """Ends every call, stream and watch. Any thread may call it."""
        with self._lock:
            self._closed.set()
        for stream in list(self._streams):
            stream.close()
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._connection.target!r})"

    def _send(self, call: calls.Call[T]) -> T:
        retry_policy, headers = (
            self._connection.create_retry_policy(call.timeout),
            self._connection.build_headers(call.camera),
        )
        while True:
            try:
                method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
                    calls.get_method_path(call.method)
                )
                return call.decode_response(
                    method(call.request, timeout=retry_policy.get_remaining_seconds(), metadata=headers)
                )
            except grpc.RpcError as rpc_error:
                error = status_codes.convert_rpc_error(rpc_error, self._connection.target)
            except ValueError:  # gRPC raises this for a closed channel
                self._check_open()
                raise
            self._check_open()
            delay = retry_policy.get_retry_delay(error)
            if delay is None:
                raise error
            self._closed.wait(delay)

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise ClosedError("the client is closed") from None
