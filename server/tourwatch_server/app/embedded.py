"""A real server on a thread of this process, for `tourwatch run`, the demo and tests."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Self

import uvloop

from tourwatch_server.app.lifecycle import RunningServer, run_server
from tourwatch_server.app.warmup import WarmUpOptions
from tourwatch_server.clock import Clock
from tourwatch_server.config import ServerConfig


class EmbeddedServer:
    """A context manager: ready on entry, drained on exit. Give it ``listen="127.0.0.1:0"`` for a free port."""

    def __init__(
        self, config: ServerConfig, clock: Clock | None = None, warm_up_options: WarmUpOptions | None = None
    ) -> None:
        self._config, self._clock, self._warm_up_options = config, clock, warm_up_options
        self._start_future: Future[RunningServer] = Future()
        self._stop_future: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._serve()), name="server", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        server = self._start_future.result()
        self.service = server.service
        self.address, self.http_address = server.address, server.http_address
        self.probes_address = server.probes_address
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if not self._stop_future.done():
            self._stop_future.set_result(None)
        self._thread.join()

    async def _serve(self) -> None:
        try:
            async with run_server(self._config, self._clock, self._warm_up_options) as server:
                self._start_future.set_result(server)
                await asyncio.wrap_future(self._stop_future)
        except Exception as error:
            if self._start_future.done():
                raise
            self._start_future.set_exception(error)
