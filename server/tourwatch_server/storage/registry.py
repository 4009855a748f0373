"""The ``CameraRegistry`` of a server with a store, standalone or among other replicas."""

import asyncio
import contextlib
import logging
import math
import random
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import sqlalchemy as sa

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.memory_limits import get_memory_budget
from tourwatch_server.cameras.methods import CameraMethod
from tourwatch_server.cameras.registry import CameraNotFoundError, end_events_for_restart, summarize_cameras
from tourwatch_server.cameras.summaries import list_presets
from tourwatch_server.codec.summaries import parse_camera_summary
from tourwatch_server.domain.requests import CameraRequest
from tourwatch_server.domain.responses import CameraSummary, PresetListing
from tourwatch_server.errors import UnavailableError, quote_value
from tourwatch_server.events.consumers import ConsumerStore
from tourwatch_server.events.history import EventHistory
from tourwatch_server.processes.host import Host, LocalHost
from tourwatch_server.processes.usage import ProcessGroup
from tourwatch_server.processes.worker import WorkerExitedError
from tourwatch_server.scheduler import CameraScheduler
from tourwatch_server.storage import gaps, memory, rows, tables
from tourwatch_server.storage.camera_hosts import CameraWorker
from tourwatch_server.storage.camera_store import CameraStore
from tourwatch_server.storage.camera_table import CameraTable
from tourwatch_server.storage.database import READ, StoreError, convert_to_os_error, open_database
from tourwatch_server.storage.engines import get_state_location
from tourwatch_server.storage.periodic_task import PeriodicTask
from tourwatch_server.storage.replication.call_forwarder import CallForwarder
from tourwatch_server.storage.replication.coordinator import ReplicaCoordinator
from tourwatch_server.storage.replication.leases import CameraMovedError, LeaseConflictError

_ACQUIRE_RETRY_SECONDS = 0.1  # shorter lowers the latency after a handover, and raises the load on the database
# For this many attempts, a call leaves a released camera to the replica whose frame requested it. More delays the call
# if that frame has timed out.
_MAX_DEFERRED_ATTEMPTS = 10
_HANDOVER_TIMEOUT_SECONDS = 2.0  # how long a call waits for its camera, beyond the expiry of a dead owner's lease
_BUDGET_INTERVAL_SECONDS = 0.25  # longer lets loaded models overshoot the memory budget further
_SHUTDOWN_RETRY_SECONDS = 0.25  # between attempts to store the last events
_STOP_TIMEOUT_SECONDS = 1.0  # for each periodic task; longer delays the exit when the database hangs
_IDLE_TIMEOUT_FRACTION = 2 / 3  # of a lease: a frozen replica's locks must end before another may acquire its cameras

_log = logging.getLogger(__name__)


class PersistentRegistry:
    def __init__(
        self,
        context: ServerContext,
        scheduler: CameraScheduler,
        workers: Sequence[CameraWorker],
        processes: ProcessGroup,
    ) -> None:
        self.cameras: dict[str, Camera] = {}
        self.budget = memory.MemoryBudget(get_memory_budget(context.config), processes)
        self._context, self._scheduler, self._workers = context, scheduler, workers
        self._resources = contextlib.ExitStack()
        self._is_open = False
        self._checkpoint_times: dict[str, float] = {}  # when each camera is next due

    async def open(self, address: str) -> None:
        await asyncio.to_thread(self._open_store, address)
        self._is_open = True
        self._scheduler.get_process = self._get_camera_table

    def start(self) -> None:
        self._coordinator.reconcile_task.start()

    def acquire_camera(self, camera_id: str, call_start_time: float) -> Host[Camera]:
        camera = self.store.get_if_owned(camera_id)
        if call_start_time < self.store.released_at.get(camera_id, -math.inf):  # or it would be requested straight back
            raise CameraMovedError(camera_id)
        if camera:
            return camera
        for _ in self._retry_until_timeout():
            with contextlib.suppress(LeaseConflictError):
                if camera := self.store.acquire_camera(camera_id, request_handover=True):
                    return camera
                raise CameraNotFoundError(camera_id)
        raise _create_timeout_error(camera_id)

    def read_camera(self, camera_id: str) -> Host[Camera]:
        if camera := self.store.get_if_owned(camera_id):
            return camera
        stored = self.store.database.run(partial(self.store.read_rows, camera_id))
        return LocalHost(self.store.load_read_only(camera_id, stored))

    def find_camera(self, camera_id: str) -> Host[Camera] | None:
        return self.store.owned_cameras.get(camera_id)

    def map_cameras[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        return self.store.hosts.map_tables(CameraTable.call_on_cameras, function, *args)

    def execute(self, method: CameraMethod, request: CameraRequest) -> Any:
        deferral_count = 0
        for _ in self._retry_until_timeout():
            try:
                should_defer = deferral_count < _MAX_DEFERRED_ATTEMPTS
                if camera := self.store.acquire_camera(request.camera_id, defer_to_requester=should_defer):
                    return self.store.execute(camera, method, request)
                if method.creates_camera:
                    return self.store.create_camera(method, request)
                raise CameraNotFoundError(request.camera_id)
            except LeaseConflictError as conflict:
                if conflict.owner is None:
                    deferral_count += 1
                elif (response := self._forwarder.forward_call(conflict.owner, method, request)) is not None:
                    return response
        raise _create_timeout_error(request.camera_id)

    async def list_cameras(self) -> list[CameraSummary]:
        summaries = await self.store.database.run_async(self._read_summaries)
        owned_summaries = chain(*await asyncio.to_thread(self.map_cameras, summarize_cameras))
        summaries |= {summary.camera_id: summary for summary in owned_summaries}
        return list(summaries.values())

    async def list_presets(self, camera_id: str) -> PresetListing:
        if camera := self.find_camera(camera_id):
            with contextlib.suppress(CameraNotFoundError):  # it has just been unloaded
                return await asyncio.to_thread(camera.call, list_presets)
        return await self.store.database.run_async(partial(self._read_listing, camera_id))

    async def refresh_events(self) -> None:
        database = self.store.database
        if database.is_shared and not database.failures:
            with contextlib.suppress(StoreError):
                await database.wait_for_async(self.store.event_sync.task.request_run())

    async def has_open_gap(self, camera_id: str) -> bool:
        database = self.store.database

        def read_gaps() -> bool:
            with database.begin_read(READ) as connection:
                return gaps.has_open_gap(connection, camera_id)

        if database.is_shared and not database.failures:
            with contextlib.suppress(StoreError):  # a failing store must not block this server's own events
                return await database.run_async(read_gaps)
        return False

    def run_periodic_tasks(self) -> None:
        store, now = self.store, self._context.clock.monotonic()
        store.database.detect_stall()
        previous_times, self._checkpoint_times = self._checkpoint_times, {}
        changed_ids = set(chain(*store.hosts.map_tables(CameraTable.list_changed_cameras)))
        for camera_id in list(store.owned_cameras):
            due_time = previous_times.get(camera_id, now)
            if due_time <= now and camera_id in changed_ids:
                self._scheduler.post(camera_id, "checkpoint a camera", partial(store.checkpoint_camera, camera_id))
                due_time = now + store.checkpoint_seconds * random.uniform(0.5, 1)  # jitter desynchronises the cameras
            self._checkpoint_times[camera_id] = due_time

    async def close(self) -> None:
        if not self._is_open:
            return
        store = self.store
        try:
            await asyncio.to_thread(self.map_cameras, end_events_for_restart)
            await self._store_remaining_events()
            await self._release_all_cameras()
            if store.owned_cameras:
                _log.error("the latest changes of %d cameras could not be stored", len(store.owned_cameras))
        finally:
            await asyncio.to_thread(self._close_store)

    def _open_store(self, address: str) -> None:
        config = self._context.config
        with contextlib.ExitStack() as resources, convert_to_os_error("open the state"):
            location, idle_timeout_seconds = get_state_location(config), _IDLE_TIMEOUT_FRACTION * config.lease_seconds
            database = resources.enter_context(open_database(location, idle_timeout_seconds, self._scheduler.wait_for))
            replica_id = config.replica_id or f"{socket.gethostname()}/{address}"  # unique among live servers
            self.store = store = CameraStore(self._context, database, replica_id, self.cameras, self._workers)
            self._forwarder = CallForwarder(database, store.leases.token, self._sleep)
            self._coordinator = ReplicaCoordinator(self._context, self._scheduler, store, self._forwarder)
            store.metrics.memory_budget_bytes.set(self.budget.total_bytes)
            if database.is_shared:
                store.leases.register_replica()
            store.event_sync.load_log()
            resources.callback(store.event_sync.close)
            self.consumers: ConsumerStore = store.event_sync.consumers
            self.history: EventHistory = store.history
            budget_task = PeriodicTask("memory budget", self._enforce_budget, lambda: _BUDGET_INTERVAL_SECONDS)
            tasks = store.event_sync.task, store.writer.task, store.history.retention_task, budget_task
            for task in (*tasks, *self._coordinator.replication_tasks):
                task.start()
                resources.callback(task.stop, _STOP_TIMEOUT_SECONDS)
            self._resources = resources.pop_all()

    def _close_store(self) -> None:
        for task in (self._coordinator.reconcile_task, *self._coordinator.replication_tasks):
            task.stop(_STOP_TIMEOUT_SECONDS)
        database = self.store.database
        if database.is_shared and not database.failures and not self.store.event_sync.has_unstored_changes():
            with contextlib.suppress(StoreError):
                database.run(self.store.leases.unregister_replica)
        self._resources.close()

    async def _store_remaining_events(self) -> None:
        """Retry until this replica's leases have expired, so that the next replica to start reports a loss at once."""
        deadline = time.monotonic() + self._context.config.lease_seconds
        while self.store.event_sync.has_unstored_changes() or self._context.events.images:
            try:
                await self.store.database.wait_for_async(self.store.event_sync.task.request_run())
            except StoreError:
                if time.monotonic() > deadline:
                    return
                await asyncio.sleep(_SHUTDOWN_RETRY_SECONDS)

    async def _release_all_cameras(self) -> None:
        """Requested cameras go first. Stops at the first failure, since every other camera would time out too."""
        remaining = self.store.owned_cameras.copy()

        async def release_remaining() -> None:
            while remaining:
                requested_ids = [key for key in self._coordinator.requested_camera_ids if key in remaining]
                camera = remaining.pop(next(iter(requested_ids or remaining)))
                try:
                    await asyncio.to_thread(self.store.release_camera, camera)
                except WorkerExitedError:
                    with contextlib.suppress(UnavailableError):  # the writes that were collected before it exited
                        await asyncio.to_thread(self.store.writer.flush, camera.buffer)
                except StoreError:
                    remaining.clear()

        await asyncio.gather(*(release_remaining() for _ in range(self._context.config.workers + 1)))

    def _get_camera_table(self, camera_id: str) -> Host[CameraTable] | None:
        return camera.table if (camera := self.store.owned_cameras.get(camera_id)) else None

    def _retry_until_timeout(self) -> Iterator[None]:
        deadline = time.monotonic() + self._context.config.lease_seconds + _HANDOVER_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            yield
            self._sleep(_ACQUIRE_RETRY_SECONDS)

    def _sleep(self, seconds: float) -> None:
        """Sleep inside a job, without delaying other cameras."""
        self._scheduler.release_worker()
        time.sleep(seconds)

    def _enforce_budget(self) -> None:
        model_bytes = sum(self.map_cameras(memory.sum_model_bytes))
        self.budget.measure_processes(model_bytes, partial(self.map_cameras, memory.trim_heap))
        if excess_bytes := self.budget.get_excess_bytes(model_bytes):
            candidates = chain(*self.map_cameras(memory.list_eviction_candidates, self._context.clock.wall()))
            evictions: dict[str, dict[str, float | None]] = defaultdict(dict)
            for candidate in memory.select_evictions(candidates, excess_bytes):
                evictions[candidate.camera_id][candidate.preset_id] = candidate.last_frame_time
            for camera_id, presets in evictions.items():
                self._scheduler.post(camera_id, "evict models", partial(self.store.evict_models, camera_id, presets))

    def _read_summaries(self, *conditions: sa.ColumnElement[bool]) -> dict[str, CameraSummary]:
        leases, columns = self.store.leases, tables.cameras.c
        with self.store.database.begin_read(READ) as connection:
            other_tokens = leases.read_live_tokens(connection) - {leases.token}
            camera_rows = connection.execute(sa.select(columns.summary, columns.owner).where(*conditions)).all()
        summaries = {}
        for data, owner in camera_rows:
            summary = parse_camera_summary(data)
            # The stored frame rate is current only while another live replica owns the camera.
            summaries[summary.camera_id] = summary if owner in other_tokens else replace(summary, frames_per_second=0)
        return summaries

    def _read_listing(self, camera_id: str) -> PresetListing:
        stored = self.store.read_rows(camera_id)
        listing = list_presets(self.store.load_read_only(camera_id, stored and stored._replace(views={})))
        assert stored
        frame_counts = rows.decode_frame_counts(stored)
        stored_summary = self._read_summaries(tables.cameras.c.camera_id == camera_id).get(camera_id, listing.camera)
        return PresetListing(
            replace(listing.camera, frames_per_second=stored_summary.frames_per_second),
            [replace(preset, frames_learnt=frame_counts[preset.preset_id]) for preset in listing.presets],
        )


def _create_timeout_error(camera_id: str) -> UnavailableError:
    return UnavailableError(f"another replica owns camera {quote_value(camera_id)} and has not responded; try again")
