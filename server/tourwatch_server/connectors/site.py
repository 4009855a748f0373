"""Creates and supervises the tasks for the cameras and sinks of one config file."""

import asyncio
import contextlib
import importlib.util
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

from tourwatch import AsyncClient, Tls, TourwatchError
from tourwatch_server.connectors.config import (
    LoadedConfig,
    ServerConnectionConfig,
    WatchConfig,
    WatchedCameraConfig,
    is_valid_camera_id,
    load_valid_cameras,
)
from tourwatch_server.connectors.config_reload import watch_config_file
from tourwatch_server.connectors.event_forwarder import EventForwarder
from tourwatch_server.connectors.frame_sender import FrameSender
from tourwatch_server.connectors.messages import STOPPED_REASON, Message
from tourwatch_server.connectors.ptz_poller import PtzPoller
from tourwatch_server.connectors.sinks.base import Sink
from tourwatch_server.connectors.sinks.json_lines import JsonLinesSink
from tourwatch_server.connectors.sinks.webhook import WebhookSink
from tourwatch_server.connectors.status_poller import StatusPoller
from tourwatch_server.connectors.status_tracker import StatusTracker
from tourwatch_server.connectors.tour_driver import TourDriver
from tourwatch_server.connectors.triggers.sink import TriggerSink

# This needs the mqtt extra.
lazy from tourwatch_server.connectors.sinks.mqtt import MqttSink

# For the sinks to deliver their queues at shutdown. Longer delays the exit when a sink is unreachable.
_SHUTDOWN_TIMEOUT_SECONDS = 2.0
_ACKNOWLEDGE_TIMEOUT_SECONDS = 1.0  # at shutdown; after it, the next run repeats some events
_RESTART_DELAY_SECONDS = 5.0  # shorter recovers sooner from an unexpected exception, and floods the log if it recurs

_logger = logging.getLogger(__name__)

type Job = Callable[[], Awaitable[None]]


def check_site(config: WatchConfig) -> None:
    """Raise if ``watch_site`` could not start with ``config``. No connection is opened."""
    _create_client(config.server)
    if config.mqtt and importlib.util.find_spec("paho") is None:
        raise ValueError("the config uses mqtt, which needs an extra: install tourwatch[mqtt]")


async def watch_site(config_file: Path, stop_event: asyncio.Event) -> None:
    """Run the cameras and sinks of ``config_file`` until ``stop_event`` is set, then drain the sinks."""
    content = config_file.read_bytes()  # first, so that a change during loading is noticed
    loaded = load_valid_cameras(config_file)
    check_site(loaded.config)
    async with _create_client(loaded.config.server) as client:
        site = _Site(client, loaded.config)
        await site.apply_config(loaded)
        await site.run(partial(_reload_cameras, site, config_file, content), stop_event)


async def _reload_cameras(site: _Site, config_file: Path, loaded_content: bytes) -> None:
    async for loaded in watch_config_file(config_file, loaded_content):
        try:
            check_site(loaded.config)
        except ValueError as error:
            _logger.error("%s; the cameras are unchanged", error)
        else:
            await site.apply_config(loaded)
            _logger.info("reloaded the cameras of %s", config_file)


class _Site:
    """The sinks and the server are those of ``config``. ``apply_config`` sets the cameras."""

    def __init__(self, client: AsyncClient, config: WatchConfig) -> None:
        self._client, self._initial_config = client, config
        # By camera id. The sinks and the poller hold references to the first two.
        self._trackers: dict[str, StatusTracker] = {}
        self._stream_ids: dict[str, str] = {}
        self._cameras: dict[str, WatchedCameraConfig] = {}
        self._camera_tasks: dict[str, list[asyncio.Task[None]]] = {}
        self._triggers = {name: TriggerSink(name, trigger) for name, trigger in config.triggers.items()}
        self._sinks = self._create_sinks(config)
        self._forwarder = EventForwarder(client, self._sinks)

    async def run(self, reload_job: Job, stop_event: asyncio.Event) -> None:
        async with _run_jobs(sink.run for sink in self._sinks.values()):
            async with _run_jobs([self._forwarder.run, StatusPoller(self._client, self._trackers).run, reload_job]):
                await stop_event.wait()
            await asyncio.gather(*map(self._stop_camera, list(self._cameras)))
            for tracker in self._trackers.values():
                tracker.set_failure("process", STOPPED_REASON)
            await asyncio.gather(*(sink.drain_queue(_SHUTDOWN_TIMEOUT_SECONDS) for sink in self._sinks.values()))
            with contextlib.suppress(TourwatchError, TimeoutError):
                await asyncio.wait_for(self._forwarder.acknowledge_settled_events(), _ACKNOWLEDGE_TIMEOUT_SECONDS)

    async def apply_config(self, loaded: LoadedConfig) -> None:
        """Start, restart or stop the cameras that have changed. An invalid one keeps its previous config, if any."""
        config, camera_errors, target_errors = loaded
        for error in loaded.find_unknown_trigger_cameras():
            _logger.error("%s", error)
        for error in target_errors.values():
            _logger.error("%s; it keeps its previous value, if it has one", error)
        if _dump_fixed_tables(config) != _dump_fixed_tables(self._initial_config):
            _logger.warning("changes to the server and the sinks apply only after a restart")
        for name in self._triggers.keys() & config.triggers.keys():
            invalid_ids = [camera_id for trigger_name, camera_id in target_errors if trigger_name == name]
            self._triggers[name].set_targets(config.triggers[name].cameras, invalid_ids)
        for camera_id in self._trackers.keys() - config.cameras.keys() - camera_errors.keys():
            await self._stop_camera(camera_id)
            self._forwarder.remove_camera(camera_id)
            self._trackers.pop(camera_id).publish_removal()
        for camera_id, error in camera_errors.items():
            is_running = camera_id in self._cameras
            _logger.error("%s; %s", error, "it keeps its previous config" if is_running else "it is not started")
            if not is_running and is_valid_camera_id(camera_id):
                self._ensure_tracker(camera_id, "invalid_config")
        for camera_id, camera in config.cameras.items():
            if self._cameras.get(camera_id) != camera:
                await self._stop_camera(camera_id)
                self._start_camera(camera_id, camera)

    def _create_sinks(self, config: WatchConfig) -> dict[str, Sink]:
        """The keys are part of the consumer names that the server stores."""
        sinks: dict[str, Sink] = {"json_lines": JsonLinesSink(config.json_lines)}
        for name, webhook in config.webhooks.items():
            sinks[f"webhooks.{name}"] = WebhookSink(name, webhook, self._stream_ids, self._client)
        if config.mqtt:
            sinks["mqtt"] = MqttSink(config.mqtt, self._client, self._trackers)
        return sinks | {f"triggers.{name}": trigger for name, trigger in self._triggers.items()}

    def _publish_message(self, message: Message) -> None:
        for sink in self._sinks.values():
            sink.enqueue_message(message)

    def _ensure_tracker(self, camera_id: str, failure: str | None) -> StatusTracker:
        is_new = camera_id not in self._trackers
        tracker = self._trackers.setdefault(camera_id, StatusTracker(camera_id, self._publish_message))
        tracker.set_failure("process", failure)
        if is_new:
            self._forwarder.add_camera(camera_id, tracker)
        return tracker

    def _start_camera(self, camera_id: str, camera: WatchedCameraConfig) -> None:
        tracker = self._ensure_tracker(camera_id, None)
        tracker.set_failure("frames", "starting")
        self._cameras[camera_id], self._stream_ids[camera_id] = camera, camera.source_stream_id or camera_id
        jobs = _create_camera_jobs(self._client, camera_id, camera, tracker)
        self._camera_tasks[camera_id] = [asyncio.create_task(_supervise_job(job)) for job in jobs]

    async def _stop_camera(self, camera_id: str) -> None:
        self._cameras.pop(camera_id, None)
        await _cancel_tasks(self._camera_tasks.pop(camera_id, []))


def _dump_fixed_tables(config: WatchConfig) -> object:
    """Return the parts of ``config`` that a reload does not apply."""
    triggers = {name: trigger.model_copy(update={"cameras": None}) for name, trigger in config.triggers.items()}
    return config.server, config.json_lines, config.mqtt, config.webhooks, triggers


def _create_client(server: ServerConnectionConfig) -> AsyncClient:
    """Retries are disabled: a retried frame would be stale, and an unreachable server must be reported at once."""
    token = server.token.get_secret_value() if server.token else None
    tls = Tls(**server.tls.model_dump()) if server.tls else False
    return AsyncClient(server.target, token=token, tls=tls, retry=False)


def _create_camera_jobs(
    client: AsyncClient, camera_id: str, camera: WatchedCameraConfig, tracker: StatusTracker
) -> list[Job]:
    jobs: list[Job] = []
    poller = None
    if camera.onvif and (endpoint := camera.onvif_endpoint):
        poller = PtzPoller(camera_id, endpoint, camera.onvif.profile, camera.tls.to_camera_tls())
        jobs.append(poller.run)
        if camera.onvif.tour:
            jobs.append(TourDriver(client, camera_id, camera.onvif.tour, poller).run)
    jobs.append(FrameSender(client, camera_id, camera, tracker, poller).run)
    return jobs


@contextlib.asynccontextmanager
async def _run_jobs(jobs: Iterable[Job]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(_supervise_job(job)) for job in jobs]
    try:
        yield
    finally:
        await _cancel_tasks(tasks)


async def _cancel_tasks(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _supervise_job(job: Job) -> None:
    """Restart ``job`` after an unexpected exception, so that one camera or sink cannot stop the others."""
    while True:
        try:
            await job()
        except Exception:
            _logger.exception("a task failed; restarting it in %g s", _RESTART_DELAY_SECONDS)
        await asyncio.sleep(_RESTART_DELAY_SECONDS)
