"""Builds a server from its parts, and runs it: bind, compile, serve, drain."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

# The lazy imports are slow, and `tourwatch run` needs neither HTTP nor a store.
lazy from aiohttp.web import Application, AppRunner

from tourwatch_server.api.auth import TokenAuthorizer
from tourwatch_server.api.grpc_listener import GrpcListener
from tourwatch_server.api.service_collector import ServiceCollector
from tourwatch_server.api.tls import TlsCredentials
from tourwatch_server.app.process_tuning import tune_process
from tourwatch_server.app.warmup import WarmUpOptions, warm_up
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.registry import CameraRegistry, InMemoryRegistry
from tourwatch_server.clock import Clock
from tourwatch_server.config import ServerConfig
from tourwatch_server.events.log import EventLog
from tourwatch_server.metrics import Metrics
from tourwatch_server.processes.usage import ProcessGroup, ProcessGroupCollector
from tourwatch_server.scheduler import CameraScheduler
from tourwatch_server.service import Service
lazy from tourwatch_server.api import http
lazy from tourwatch_server.storage.camera_hosts import CameraWorker
lazy from tourwatch_server.storage.registry import PersistentRegistry

_PERIODIC_INTERVAL_SECONDS = 0.25  # the resolution of silence timeouts and checkpoints

_log = logging.getLogger(__name__)


@dataclass
class RunningServer:
    service: Service
    address: str
    http_address: str | None = None
    probes_address: str | None = None
    is_ready: bool = False


async def load_kernels(config: ServerConfig) -> None:
    """Warm up before forking workers. A first start takes a minute, so the probes are served meanwhile."""
    tune_process()
    TokenAuthorizer(config)  # reports an invalid token file without that delay
    tls = TlsCredentials.from_config(config)
    async with contextlib.AsyncExitStack() as listeners:
        for address, ssl_context in ((config.http, tls.create_http_context() if tls else None), (config.probes, None)):
            if address:
                await http.start_listening(
                    _create_runner(http.create_probe_app(lambda: False), listeners), address, ssl_context
                )
        _log.info("loading the kernels")
        await asyncio.to_thread(warm_up, None, config.memory_budget)


@contextlib.asynccontextmanager
async def run_server(
    config: ServerConfig,
    clock: Clock | None = None,
    warm_up_options: WarmUpOptions | None = None,
    workers: Sequence[CameraWorker] | None = None,
) -> AsyncIterator[RunningServer]:
    """The server is ready on entry, and is drained on exit. ``clock`` replaces the system clock, for tests.

    ``workers`` need a store, and imply that ``load_kernels`` has run, even if there are none.
    """
    tune_process()
    authorizer, tls = TokenAuthorizer(config), TlsCredentials.from_config(config)
    async with contextlib.AsyncExitStack() as listeners:
        service = _create_service(config, clock or Clock(), workers or ())
        try:
            grpc_listener = GrpcListener(service, authorizer, tls)
            listeners.push_async_callback(grpc_listener.stop)
            await service.registry.open(grpc_listener.address)
            server = RunningServer(service, grpc_listener.address)
            await _start_http_listeners(server, authorizer, tls, listeners)
            if workers is None:
                await asyncio.to_thread(warm_up, warm_up_options, config.memory_budget)
            await grpc_listener.start()
            service.registry.start()
            periodic_task = asyncio.create_task(_run_periodic_tasks(service))
            server.is_ready = True
            try:
                yield server
            finally:
                server.is_ready = False
                periodic_task.cancel()
                await grpc_listener.announce_shutdown()
        finally:
            await service.drain()


def _create_service(config: ServerConfig, clock: Clock, workers: Sequence[CameraWorker]) -> Service:
    context = ServerContext(config, clock, EventLog(), Metrics())
    processes = ProcessGroup([worker.pid for worker in workers])
    scheduler = CameraScheduler(max(config.workers, config.processes or 0), config.max_queued_bytes)
    registry: CameraRegistry
    if config.state or config.state_file:
        registry = PersistentRegistry(context, scheduler, workers, processes)
    else:
        registry = InMemoryRegistry(context)
    service = Service(context, scheduler, registry)
    context.metrics.registry.register(ServiceCollector(service))
    context.metrics.registry.register(ProcessGroupCollector(processes))
    return service


async def _start_http_listeners(
    server: RunningServer, authorizer: TokenAuthorizer, tls: TlsCredentials | None, listeners: contextlib.AsyncExitStack
) -> None:
    config = server.service.context.config
    if config.http:
        app = http.create_main_app(server.service, authorizer, server.address, lambda: server.is_ready)
        ssl_context = tls.create_http_context() if tls else None
        server.http_address = await http.start_listening(_create_runner(app, listeners), config.http, ssl_context)
    if config.probes:
        app = http.create_probe_app(lambda: server.is_ready)
        server.probes_address = await http.start_listening(_create_runner(app, listeners), config.probes)


def _create_runner(app: Application, listeners: contextlib.AsyncExitStack) -> AppRunner:
    runner = AppRunner(app, access_log=None, shutdown_timeout=1)
    listeners.push_async_callback(runner.cleanup)
    return runner


async def _run_periodic_tasks(service: Service) -> None:
    while True:
        await asyncio.sleep(_PERIODIC_INTERVAL_SECONDS)
        try:
            await asyncio.to_thread(service.run_periodic_tasks)
        except Exception:
            _log.exception("a periodic task failed, and will be retried")
