"""The cameras that this server owns: acquires them from the database, checkpoints them, and releases them."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import batched

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.methods import CameraMethod
from tourwatch_server.cameras.registry import CameraNotFoundError
from tourwatch_server.codec.methods import encode_response
from tourwatch_server.domain.events import EndReason
from tourwatch_server.domain.requests import CameraRequest
from tourwatch_server.errors import quote_value
from tourwatch_server.events.log import EventLog
from tourwatch_server.storage import rows
from tourwatch_server.storage.camera_hosts import CameraHosts, CameraWorker, OwnedCamera
from tourwatch_server.storage.camera_table import CameraTable
from tourwatch_server.storage.change_tracker import ChangeTracker
from tourwatch_server.storage.database import READ, Database, StoreError
from tourwatch_server.storage.event_log_sync import EventLogSync
from tourwatch_server.storage.history import PersistentHistory
from tourwatch_server.storage.metrics import StoreMetrics
from tourwatch_server.storage.replication.leases import CameraMovedError, LeaseManager, create_initial_epoch
from tourwatch_server.storage.write_buffer import RowKey, RowKind, SnapshotRow, WriteBuffer
from tourwatch_server.storage.writer import TransactionHook, Writer

_CHECKPOINT_SECONDS = 2.0  # the age of listings on other replicas, and the delay until a discovered preset is durable
_MAX_BACKLOG_BYTES = 128 * 2**20  # of unwritten snapshots; more tolerates a slower store, outside the models' budget
_SNAPSHOT_BATCH_SIZE = 4  # a snapshot is as large as its model until it is encoded

_log = logging.getLogger(__name__)


class CameraStore:
    """Methods that concern one camera run in its queue."""

    def __init__(
        self,
        context: ServerContext,
        database: Database,
        replica_id: str,
        local_cameras: dict[str, Camera],
        workers: Sequence[CameraWorker],
    ) -> None:
        """``local_cameras`` is kept equal to the cameras that are in this process rather than in ``workers``."""
        self.owned_cameras: dict[str, OwnedCamera] = {}
        self.hosts = CameraHosts(context, self._read_model, local_cameras, workers)
        # When each camera last went to another replica, by time.monotonic. A stream of any age may need this, so only
        # the entries of deleted cameras are removed.
        self.released_at: dict[str, float] = {}
        self.database = database
        self.metrics = StoreMetrics(context.metrics.registry)
        self.leases = LeaseManager(database, replica_id, context.config.lease_seconds)
        self.event_sync = EventLogSync(database, context.events, context.clock, self.leases.token)
        self.history = PersistentHistory(context, database, self.event_sync.task)
        self.writer = Writer(database, self.leases, self.metrics)
        self.checkpoint_seconds = min(_CHECKPOINT_SECONDS, context.config.snapshot_seconds / 3)
        self._context = context
        database.on_failure = self.metrics.errors.inc
        self.metrics.up.set_function(lambda: not database.failures)
        self.metrics.backlog_bytes.set_function(lambda: self.writer.backlog_bytes)

    def get_if_owned(self, camera_id: str) -> OwnedCamera | None:
        """Return a loaded camera. If its lease was lost, unload it and return None."""
        camera = self.owned_cameras.get(camera_id)
        if camera and camera.buffer.is_closed:
            _log.warning("camera %s was acquired by another replica", quote_value(camera_id))
            self.metrics.leases_lost.inc()
            self._unload_released(camera)
            return None
        return camera

    def acquire_camera(
        self,
        camera_id: str,
        *,
        request_handover: bool = False,
        defer_to_requester: bool = False,
        silent_since: float | None = None,
    ) -> OwnedCamera | None:
        """Take the lease and load the camera. Returns None if it does not exist. Raises ``LeaseConflictError``.

        ``silent_since`` starts the camera's silence timeout, by the server's monotonic clock; the default is now. The
        other options are those of ``LeaseManager.acquire_lease``.
        """
        if camera := self.get_if_owned(camera_id):
            return camera

        def acquire_and_read() -> tuple[int | None, rows.StoredCamera | None]:
            epoch = self.leases.acquire_lease(
                camera_id, request_handover=request_handover, defer_to_requester=defer_to_requester
            )
            return epoch, None if epoch is None else self.read_rows(camera_id)

        epoch, stored = self.database.run(acquire_and_read)
        if epoch is None or stored is None:
            return None
        self.event_sync.end_stored_events(stored.open_events, EndReason.RESTART)
        with self._add_camera(camera_id, epoch) as camera:
            camera.table.call(
                CameraTable.load_camera, camera_id, stored, silent_since or self._context.clock.monotonic()
            )
        return camera

    def read_rows(self, camera_id: str) -> rows.StoredCamera | None:
        with self.database.begin_read(READ) as connection:
            return rows.read_camera(connection, camera_id)

    def load_read_only(self, camera_id: str, stored: rows.StoredCamera | None) -> Camera:
        """Build a camera without its lease. Its changes are not written, and its events are not published."""
        if stored is None:
            raise CameraNotFoundError(camera_id)
        context = dataclasses.replace(self._context, events=EventLog())
        return ChangeTracker.from_rows(stored, context, self._read_model).camera

    def create_camera(self, method: CameraMethod, request: CameraRequest) -> bytes:
        """``execute`` on a new camera, which exists only if the method succeeds."""
        with self._add_camera(request.camera_id, create_initial_epoch()) as camera:
            camera.table.call(CameraTable.plan_call, camera.id, method.name, request.serialized)
            insert_row = partial(self.leases.insert_camera, camera.buffer, self._context.config.max_cameras)
            return self._commit_and_apply(camera, insert_row)

    def execute(self, camera: OwnedCamera, method: CameraMethod, request: CameraRequest) -> bytes:
        """Plan, commit and apply, so that memory changes only once that is durable. Returns the serialised response."""
        if not method.plan:
            return camera.table.call(CameraTable.execute_query, camera.id, method.name, request.serialized)
        deletes_camera = camera.table.call(CameraTable.plan_call, camera.id, method.name, request.serialized)
        if deletes_camera:
            camera.table.call(CameraTable.abort_call, camera.id)
            self.history.delete_camera(camera.id, partial(self._commit_deletion, camera))
            return encode_response(method.name, None)
        # The planned writes are relative to the camera in memory, so its earlier changes go first.
        self.writer.enqueue(camera.buffer, camera.table.call(CameraTable.collect_writes, camera.id))
        return self._commit_and_apply(camera)

    def checkpoint_camera(self, camera_id: str) -> None:
        """Queue the writes for what has changed, with the snapshots that are due."""
        if camera := self.get_if_owned(camera_id):
            interval_seconds = self._context.config.snapshot_seconds - 2 * self.checkpoint_seconds
            has_capacity = self._has_backlog_capacity()
            writes = camera.table.call(CameraTable.collect_checkpoint, camera_id, interval_seconds, has_capacity)
            self.writer.enqueue(camera.buffer, writes)

    def evict_models(self, camera_id: str, last_frame_times: Mapping[str, float | None]) -> None:
        """Evict the models of these presets, by id, except those that have had a frame since they were selected."""
        camera = self.get_if_owned(camera_id)
        if camera is None:
            return
        # During a long outage, recent learning is dropped so that the memory budget holds.
        can_buffer = self._has_backlog_capacity() or not self.database.failures
        writes, evicted_count = camera.table.call(CameraTable.evict_models, camera_id, last_frame_times, can_buffer)
        self.metrics.evictions.inc(evicted_count)
        self.writer.enqueue(camera.buffer, writes)
        if not self._has_backlog_capacity() and not self.database.failures:
            with contextlib.suppress(StoreError):  # backpressure: this camera waits for the writer
                self.writer.flush(camera.buffer)

    def hand_over_camera(self, camera_id: str) -> None:
        """End a camera's events and release it. If that fails, this server keeps it."""
        if camera := self.acquire_camera(camera_id):
            self.database.raise_if_stalled()
            camera.call(_end_events_for_handover)
            self.database.wait_for(self.event_sync.task.request_run())
            self.release_camera(camera)
            self.metrics.handovers.inc()

    def release_camera(self, camera: OwnedCamera) -> None:
        """Write all of a camera, release its lease and unload it."""
        for preset_ids in list(batched(camera.call(_list_preset_ids), _SNAPSHOT_BATCH_SIZE, strict=False)) or [()]:
            self.writer.enqueue(camera.buffer, camera.table.call(CameraTable.collect_writes, camera.id, preset_ids))
        try:
            self.writer.flush(camera.buffer, after=partial(self.leases.release_lease, camera.id))
        except CameraMovedError:
            self.metrics.leases_lost.inc()
        self._unload_released(camera)

    def _commit_deletion(self, camera: OwnedCamera, before: TransactionHook) -> None:
        self.writer.commit(camera.buffer, {}, before, partial(self.leases.delete_camera, camera.id))
        self._unload_camera(camera, EndReason.DELETED)

    def _commit_and_apply(self, camera: OwnedCamera, before: TransactionHook | None = None) -> bytes:
        writes = camera.table.call(CameraTable.plan_writes, camera.id)
        try:
            self.writer.commit(camera.buffer, writes, before)
        except Exception as error:
            camera.table.call(CameraTable.abort_call, camera.id, list(writes) if isinstance(error, StoreError) else [])
            raise
        return camera.table.call(CameraTable.apply_call, camera.id)

    def _has_backlog_capacity(self) -> bool:
        return self.writer.backlog_bytes < _MAX_BACKLOG_BYTES

    def _read_model(self, camera_id: str, preset_id: str) -> bytes | None:
        def read_snapshot() -> bytes | None:
            with self.database.begin_read(READ) as connection:
                return rows.read_model_snapshot(connection, camera_id, preset_id)

        camera = self.owned_cameras.get(camera_id)
        if camera and isinstance(row := camera.buffer.get_pending().get(RowKey(RowKind.MODEL, preset_id)), SnapshotRow):
            return row.encode()
        data = self.database.run(read_snapshot)
        self.metrics.restores.inc()
        return data

    @contextlib.contextmanager
    def _add_camera(self, camera_id: str, epoch: int) -> Iterator[OwnedCamera]:
        """Assign a camera to a process. It is owned once the block has loaded it there without an error."""
        camera = OwnedCamera(camera_id, WriteBuffer(camera_id, epoch), self.hosts.reserve_table())
        try:
            yield camera
        except BaseException:
            self.hosts.release_table(camera.table)
            raise
        self.owned_cameras[camera_id] = camera

    def _unload_released(self, camera: OwnedCamera) -> None:
        self.released_at[camera.id] = time.monotonic()
        self._unload_camera(camera, EndReason.RESTART)

    def _unload_camera(self, camera: OwnedCamera, end_reason: EndReason) -> None:
        camera.buffer.is_closed = True
        del self.owned_cameras[camera.id]
        self.hosts.release_table(camera.table)
        camera.table.call(CameraTable.unload_camera, camera.id, end_reason)


def _list_preset_ids(camera: Camera) -> list[str]:
    return list(camera.presets)


def _end_events_for_handover(camera: Camera) -> None:
    for preset in camera.presets.values():
        preset.motion_events.end_all_events(EndReason.RESTART)
    camera.events.end_all_events(EndReason.RESTART)
