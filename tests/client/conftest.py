import asyncio
import contextlib
import inspect
import socket
import threading
from collections.abc import AsyncIterator

import pytest

from tests.client.tcp_proxy import TcpProxy
from tourwatch import AsyncClient, AsyncEventWatch, AsyncFrameStream, Client


class BlockingAdapter:
    """Drives an asyncio object from the test's thread, so that one test serves both clients."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *args, **options: self._run(lambda: value(*args, **options))) if callable(value) else value

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._run(lambda: anext(self._target))
        except StopAsyncIteration:
            raise StopIteration from None

    def __repr__(self):
        return repr(self._target)

    def _run(self, call):
        async def run():
            result = call()
            return await result if inspect.isawaitable(result) else result

        result = asyncio.run_coroutine_threadsafe(run(), self._loop).result(60)
        is_stream = isinstance(result, AsyncIterator | AsyncFrameStream | AsyncEventWatch)
        return BlockingAdapter(result, self._loop) if is_stream else result


@pytest.fixture(scope="session")
def client_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, client_loop):
    """A client factory, parametrized over the blocking and the asyncio client."""

    def create_client(target, **options):
        if request.param == "blocking":
            return clients.enter_context(Client(target, **options))
        return clients.enter_context(BlockingAdapter(AsyncClient(target, **options), client_loop))

    with contextlib.ExitStack() as clients:
        yield create_client


@pytest.fixture
def sdk(server, connect):
    return connect(server.address)


@pytest.fixture
def proxy(server):
    with TcpProxy(server.address) as proxy:
        yield proxy


@pytest.fixture
def closed_address():
    """A reserved loopback address that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
