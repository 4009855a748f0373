"""A forked process that holds an object, and runs calls on it.

Each concurrent call has its own channel, with a thread at each end. The caller's thread blocks until the result
arrives, and meanwhile runs the callbacks that the call makes. So a call behaves as if it ran on that thread.
"""

import contextlib
import logging
import os
import signal
import socket
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, NoReturn

from tourwatch_server.errors import RequestError, UnavailableError
from tourwatch_server.processes.channel import Channel

_MAX_IDLE_CHANNELS = 16  # per worker; more are open only while calls block, as during an outage of the store
_RESULT, _ERROR, _CALLBACK = range(3)

_log = logging.getLogger(__name__)

type _Callback = tuple[str, tuple[Any, ...]]  # its name and its arguments


class WorkerExitedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("a worker process has exited, so the server is stopping; try again")


class ParentProxy(threading.local):
    """In a worker, during a call: runs the callbacks of ``WorkerProcess.callbacks`` on the caller's thread."""

    channel: Channel

    def __init__(self) -> None:
        self._posted_callbacks: list[_Callback] = []

    def post_callback(self, name: str, *args: Any) -> None:
        """Run a callback without waiting: in order, and before the current call returns to its caller."""
        self._posted_callbacks.append((name, args))

    def run_callback(self, name: str, *args: Any) -> Any:
        """Return the callback's result, or raise its error."""
        self.send_outcome(_CALLBACK, (name, args))
        return _unwrap_outcome(*self.channel.receive_message())

    def send_outcome(self, kind: int, value: Any) -> None:
        self.channel.send_message((kind, value, self._posted_callbacks))
        self._posted_callbacks = []


class WorkerProcess[State]:
    """The ``Host`` of an object in a worker. Thread-safe. The worker exits when this process closes it, or dies."""

    def __init__(self, create_state: Callable[[ParentProxy], State], siblings: Sequence[WorkerProcess[State]]) -> None:
        """Fork, which requires that this process has no other thread. ``siblings`` are the earlier workers."""
        self.callbacks: Mapping[str, Callable[..., Any]] = {}
        self.control_socket, worker_socket = socket.socketpair()  # becomes readable when the worker exits
        self._idle_channels: list[Channel] = []
        self.pid = os.fork()
        if not self.pid:
            for worker in (self, *siblings):
                worker.control_socket.close()
            _run_worker(worker_socket, create_state)
        worker_socket.close()

    def call[**P, R](self, function: Callable[Concatenate[State, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Raises ``WorkerExitedError`` if the worker has exited."""
        channel = None
        try:
            channel = self._acquire_channel()
            kind, value = self._exchange_messages(channel, (function, args, kwargs))
        except BaseException as error:
            if channel:
                channel.close()
            if isinstance(error, ConnectionError | EOFError):
                raise WorkerExitedError from None
            raise
        if len(self._idle_channels) < _MAX_IDLE_CHANNELS:
            self._idle_channels.append(channel)
        else:
            channel.close()
        result: R = _unwrap_outcome(kind, value)
        return result

    def close(self) -> int:
        """End the worker, and return its exit code, which is negative for a signal."""
        self.control_socket.close()
        while self._idle_channels:
            self._idle_channels.pop().close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def _acquire_channel(self) -> Channel:
        try:
            return self._idle_channels.pop()  # the latest, whose thread is the likeliest to have a warm cache
        except IndexError:
            connection, worker_connection = socket.socketpair()
        with worker_connection:
            channel = Channel(connection)
            with contextlib.suppress(ConnectionError):  # the channel's first message then fails
                socket.send_fds(self.control_socket, [b"\0"], [worker_connection.fileno()])
        return channel

    def _exchange_messages(self, channel: Channel, message: object) -> tuple[int, Any]:
        while True:
            channel.send_message(message)
            kind, value, posted_callbacks = channel.receive_message()
            for name, args in posted_callbacks:
                self.callbacks[name](*args)
            if kind != _CALLBACK:
                return kind, value
            name, args = value
            try:
                message = _RESULT, self.callbacks[name](*args)
            except Exception as error:
                message = _ERROR, _convert_error(error)


def _run_worker(control_socket: socket.socket, create_state: Callable[[ParentProxy], object]) -> NoReturn:
    try:
        # A terminal or systemd signals every process, and the parent needs its workers until it has drained.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_IGN)
        parent = ParentProxy()
        state = create_state(parent)
        while descriptors := socket.recv_fds(control_socket, 1, 1)[1]:
            channel = Channel(socket.socket(fileno=descriptors[0]))
            threading.Thread(target=_serve_channel, args=(channel, state, parent), name="worker", daemon=True).start()
        os._exit(0)
    except BaseException:
        _log.exception("a worker process failed")
        os._exit(1)


def _serve_channel(channel: Channel, state: object, parent: ParentProxy) -> None:
    parent.channel = channel
    with contextlib.closing(channel), contextlib.suppress(ConnectionError, EOFError):
        while True:
            _run_call(state, parent, *channel.receive_message())


def _run_call(
    state: object, parent: ParentProxy, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    try:
        parent.send_outcome(_RESULT, function(state, *args, **kwargs))
    except Exception as error:
        parent.send_outcome(_ERROR, _convert_error(error))


def _convert_error(error: Exception) -> Exception:
    """Return an error that can be pickled. An unexpected one keeps its traceback as text, for the log."""
    return error if isinstance(error, RequestError) else RuntimeError("".join(traceback.format_exception(error)))


def _unwrap_outcome(kind: int, value: Any) -> Any:
    if kind != _ERROR:
        return value
    try:
        raise value
    finally:
        del value  # the traceback references this frame, and the cycle would keep a frame's pixels in memory
