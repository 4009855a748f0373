"""The service's methods, independent of the transport. gRPC and the console call them on the event loop."""

import asyncio
import concurrent.futures
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.memory_limits import get_memory_budget
from tourwatch_server.cameras.methods import CAMERA_METHODS, CameraMethod
from tourwatch_server.cameras.registry import CameraRegistry
from tourwatch_server.domain.events import WatchUpdate
from tourwatch_server.domain.frames import FrameRequest
from tourwatch_server.domain.requests import AcknowledgeEventsRequest, CameraRequest, ListEventsRequest
from tourwatch_server.domain.responses import CameraSummary, EventImage, EventPage, Limits, PresetListing
from tourwatch_server.errors import OverloadedError, check_id
from tourwatch_server.events.cursor import mark_events_missed, parse_cursor
from tourwatch_server.events.history import parse_page_query
from tourwatch_server.metrics import StageDuration, Stopwatch
from tourwatch_server.pipeline import ArrivalTime, process_frame
from tourwatch_server.scheduler import CameraScheduler


class ServiceMethod(NamedTuple):
    """A unary method of the API other than SubmitFrame. ``codec.methods`` converts its request and response."""

    call: Callable[[Any], Awaitable[Any]]  # takes a CameraRequest, or the method's subclass of it
    writes: bool = False  # whether it needs the write token
    targets_camera: bool = True  # whether a proxy must route it by camera


class Service:
    def __init__(self, context: ServerContext, scheduler: CameraScheduler, registry: CameraRegistry) -> None:
        self.context, self.scheduler, self.registry = context, scheduler, registry
        self.cameras = registry.cameras
        self.methods = {
            "ListCameras": ServiceMethod(self._list_cameras, targets_camera=False),
            "ListPresets": ServiceMethod(self._list_presets),
            "GetLimits": ServiceMethod(self._get_limits, targets_camera=False),
            "ListEvents": ServiceMethod(self._list_events, targets_camera=False),
            "GetEventImage": ServiceMethod(
                lambda request: self.get_event_image(request.event_id), targets_camera=False
            ),
            "AcknowledgeEvents": ServiceMethod(self._acknowledge_events, writes=True, targets_camera=False),
        }
        for name, method in CAMERA_METHODS.items():
            self.methods[name] = ServiceMethod(partial(self._execute_camera_method, method), method.writes)

    def submit_frame(self, request: FrameRequest, stream_start_time: float | None = None) -> asyncio.Future[bytes]:
        """Enqueue a frame before returning, so that a camera's frames are processed in the order of these calls.

        Args:
            stream_start_time: When the frame's stream opened, by ``time.monotonic``. A stream that opened before its
                camera moved to another replica fails with UnavailableError.

        Returns:
            The serialised ``SubmitFrameResponse``.
        """
        return self._schedule_frame(self.scheduler.submit, request, stream_start_time)

    def submit_frame_threadsafe(self, request: FrameRequest, *, run_inline: bool) -> concurrent.futures.Future[bytes]:
        """``submit_frame`` through ``CameraScheduler.submit_threadsafe``. The pixels must not change afterwards."""
        return self._schedule_frame(partial(self.scheduler.submit_threadsafe, run_inline=run_inline), request, None)

    async def watch_events(self, camera_id: str, cursor: str, consumer: str = "") -> AsyncGenerator[WatchUpdate]:
        """Yield the events of one camera, or of all if ``camera_id`` is empty.

        They follow ``cursor``, or else the stored cursor of ``consumer``. With neither, the open events come first.
        """
        for field_name, value in (("camera_id", camera_id), ("consumer", consumer)):
            if value:
                check_id(field_name, value)
        await self.registry.refresh_events()
        log, has_acknowledged = self.context.events, True
        if consumer and not cursor:
            consumers = self.registry.consumers
            cursor, has_acknowledged = await consumers.get_or_create_consumer(consumer, log.get_end_cursor(), camera_id)
        elif not cursor and await self.registry.has_open_gap(camera_id):
            cursor = mark_events_missed(log.get_end_cursor())
        updates = log.watch_events(camera_id, cursor, list_open_events=not has_acknowledged)
        async with contextlib.aclosing(updates):
            async for update in updates:
                yield update

    async def get_event_image(self, event_id: str) -> EventImage:
        return await self.registry.history.get_image(check_id("event_id", event_id))

    def query_camera[Result](self, camera_id: str, query: Callable[[Camera], Result]) -> asyncio.Future[Result]:
        """Run a read-only ``query`` in the camera's queue, on its stored state if another replica owns the camera.

        Here and below, the function and its result must be picklable, since the camera may be in another process.
        """
        check_id("camera_id", camera_id)
        return self.scheduler.submit(camera_id, lambda: self.registry.read_camera(camera_id).call(query))

    async def inspect_camera[Result](self, camera_id: str, query: Callable[[Camera], Result]) -> Result | None:
        """Run a slow ``query`` outside the camera's queue. Returns None unless this server owns the camera."""
        camera = self.registry.find_camera(camera_id)
        return await asyncio.to_thread(camera.call, query) if camera else None

    def post_camera_task(
        self, camera_id: str, task_name: str, task: Callable[[Camera], object], *, deduplicate: bool = True
    ) -> None:
        """Run ``task`` in the camera's queue, if this server then owns the camera. See ``CameraScheduler.post``."""

        def run_task() -> None:
            if camera := self.registry.find_camera(camera_id):
                camera.call(task)

        self.scheduler.post(camera_id, task_name, run_task, deduplicate=deduplicate)

    def run_periodic_tasks(self) -> None:
        """Start the tasks that are due by the server's clock. It waits for worker processes, so call it on a thread."""
        now = self.context.clock.monotonic()
        for camera_id in chain(*self.registry.map_cameras(_list_due_cameras, now)):
            self.post_camera_task(camera_id, "run timers", partial(Camera.run_timers, now=now))
        self.registry.run_periodic_tasks()

    async def drain(self) -> None:
        """Complete the accepted calls, end all events, and store all changes."""
        await self.scheduler.drain()
        try:
            await self.registry.close()
        finally:
            self.context.events.close()

    def _schedule_frame[Future](
        self,
        submit: Callable[[str, Callable[[], bytes], int], Future],
        request: FrameRequest,
        stream_start_time: float | None,
    ) -> Future:
        camera_id = check_id("camera_id", request.camera_id)
        clock, metrics = self.context.clock, self.context.metrics
        arrival_time, start_time = (clock.wall(), clock.monotonic()), time.monotonic()

        def run_pipeline() -> bytes:
            camera = self.registry.acquire_camera(camera_id, stream_start_time or start_time)
            response, durations = camera.call(_process_timed_frame, request, arrival_time, start_time)
            metrics.stage_seconds.record_durations(durations)
            return response

        try:
            return submit(camera_id, run_pipeline, request.size_bytes)
        except OverloadedError:
            metrics.frames_shed.inc()
            raise

    def _execute_camera_method(self, method: CameraMethod, request: CameraRequest) -> asyncio.Future[Any]:
        camera_id = check_id("camera_id", request.camera_id)
        return self.scheduler.submit(camera_id, partial(self.registry.execute, method, request))

    async def _list_events(self, request: ListEventsRequest) -> EventPage:
        return await self.registry.history.list_events(parse_page_query(request))

    async def _acknowledge_events(self, request: AcknowledgeEventsRequest) -> None:
        consumer, cursor = check_id("consumer", request.consumer), check_id("cursor", request.cursor)
        await self.registry.consumers.store_cursor(consumer, str(parse_cursor(cursor)))

    async def _list_cameras(self, request: CameraRequest) -> list[CameraSummary]:
        return sorted(await self.registry.list_cameras(), key=lambda summary: summary.camera_id)

    async def _list_presets(self, request: CameraRequest) -> PresetListing:
        return await self.registry.list_presets(check_id("camera_id", request.camera_id))

    async def _get_limits(self, request: CameraRequest) -> Limits:
        config = self.context.config
        return Limits(
            config.max_cameras,
            config.max_presets,
            config.max_pixels,
            config.max_message_bytes,
            dict(config.defaults),
            get_memory_budget(config),
        )


def _process_timed_frame(
    camera: Camera, request: FrameRequest, arrival_time: tuple[float, float], start_time: float
) -> tuple[bytes, list[StageDuration]]:
    """Takes and returns built-in types, which are the fastest to pickle."""
    stopwatch = Stopwatch(start_time)
    stopwatch.record_stage("queue")
    return process_frame(camera, request, ArrivalTime(*arrival_time), stopwatch), stopwatch.durations


def _list_due_cameras(cameras: Iterable[Camera], now: float) -> list[str]:
    return [camera.id for camera in cameras if camera.is_timer_due(now)]
