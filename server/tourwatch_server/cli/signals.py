"""SIGINT (Ctrl-C) and SIGTERM, handled as a request for graceful shutdown."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
lazy import asyncio

INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT, as shells report it

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def exit_on_stop_signal() -> None:
    """Until ``set_stop_handler``, SIGINT and SIGTERM exit at once: ``sys.exit`` would wait for the JIT compiler."""
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: os._exit(0))


def set_stop_handler(handler: Callable[[], object]) -> None:
    """Makes the running event loop call ``handler`` on every SIGINT or SIGTERM, in place of any earlier handler."""
    for signal_number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(signal_number, handler)


@contextmanager
def catch_stop_signal() -> Iterator[threading.Event]:
    """Yields an event that the first SIGINT or SIGTERM sets. A second signal goes to the previous handler."""
    stop_event = threading.Event()

    def restore_handlers() -> None:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

    def request_stop(*_: object) -> None:
        stop_event.set()
        restore_handlers()

    previous_handlers = {signal_number: signal.signal(signal_number, request_stop) for signal_number in _STOP_SIGNALS}
    try:
        yield stop_event
    finally:
        restore_handlers()
