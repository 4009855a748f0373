"""``tourwatch serve``: runs the service until SIGINT or SIGTERM."""

import gc
from collections.abc import Sequence
lazy import asyncio
lazy import logging

import typer
lazy import uvloop

lazy from tourwatch_server.app.lifecycle import load_kernels, run_server
lazy from tourwatch_server.app.process_tuning import enable_batch_scheduling
lazy from tourwatch_server.app.workers import fork_workers, set_exit_handler
lazy from tourwatch_server.cli.signals import exit_on_stop_signal, set_stop_handler
lazy from tourwatch_server.cli.terminal import configure_logging
lazy from tourwatch_server.config import ServerConfig, load_config
lazy from tourwatch_server.storage.camera_hosts import CameraWorker

CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
"""Passes all arguments on unparsed: ``ServerConfig`` declares them, and is too slow to import for ``--help``."""

# Allocations between two garbage collections. Start-up allocates many long-lived objects, and a response with many
# blobs allocates many short-lived ones.
_STARTUP_GC_THRESHOLD = 200_000
_SERVING_GC_THRESHOLD = 5000


def run_service(context: typer.Context) -> None:
    """Run the gRPC service, with metrics and the console."""
    gc.set_threshold(_STARTUP_GC_THRESHOLD)
    configure_logging()
    enable_batch_scheduling()
    config = load_config(context.args)
    exit_on_stop_signal()  # there is no state to save yet
    uvloop.run(load_kernels(config))
    gc.set_threshold(_SERVING_GC_THRESHOLD)
    with fork_workers(config) as workers:
        uvloop.run(_serve_until_signal(config, workers))
    logging.getLogger(__name__).info("stopped")


async def _serve_until_signal(config: ServerConfig, workers: Sequence[CameraWorker]) -> None:
    logger, stop_event = logging.getLogger(__name__), asyncio.Event()
    set_exit_handler(workers, stop_event.set)
    async with run_server(config, workers=workers) as server:
        set_stop_handler(stop_event.set)
        gc.freeze()  # so that a full collection, which stalls this process's cameras, skips what start-up allocated
        http_suffix = f", http{'s' if config.tls_cert else ''}://{server.http_address}" if server.http_address else ""
        logger.info("ready: gRPC on %s%s", server.address, http_suffix)
        await stop_event.wait()
        logger.info("draining")
    if server.service.context.events.has_unstored_entries:
        raise OSError("the latest events could not be stored; watchers will be told that they missed some")
