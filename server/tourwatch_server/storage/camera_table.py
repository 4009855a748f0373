"""The cameras of one process. ``CameraStore``, which does all of the database's work, calls it through a ``Host``."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.commands import Changes, apply_changes
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.methods import CAMERA_METHODS, CameraMethod, check_camera_creation
from tourwatch_server.cameras.registry import CameraNotFoundError
from tourwatch_server.codec.methods import decode_request, encode_response
from tourwatch_server.domain.events import EndReason
from tourwatch_server.domain.requests import CameraRequest
from tourwatch_server.presets.config import CameraConfig
from tourwatch_server.presets.model_handle import Residency
from tourwatch_server.storage import rows
from tourwatch_server.storage.change_tracker import ChangeTracker
from tourwatch_server.storage.snapshot_loader import ModelReader
from tourwatch_server.storage.write_buffer import RowKey, RowWrites, encode_snapshots


class _PlannedCall(NamedTuple):
    tracker: ChangeTracker
    method: CameraMethod
    request: CameraRequest
    changes: Changes


class CameraTable:
    """Methods that take a ``camera_id`` run in that camera's queue."""

    def __init__(self, context: ServerContext, read_model: ModelReader, cameras: dict[str, Camera]) -> None:
        """``cameras`` is kept equal to the loaded cameras, by id."""
        self._context, self._read_model, self._cameras = context, read_model, cameras
        self._trackers: dict[str, ChangeTracker] = {}
        self._planned_calls: dict[str, _PlannedCall] = {}

    def call_on_cameras[R](self, function: Callable[..., R], *args: Any) -> R:
        return function(list(self._cameras.values()), *args)

    def call_on_camera[R](self, camera_id: str, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        if camera := self._cameras.get(camera_id):
            return function(camera, *args, **kwargs)
        raise CameraNotFoundError(camera_id)

    def load_camera(self, camera_id: str, stored: rows.StoredCamera, silent_since: float) -> None:
        tracker = ChangeTracker.from_rows(stored, self._context, self._read_model)
        tracker.camera.health.expect_frames(silent_since, tracker.camera.last_frame_time)
        self._trackers[camera_id], self._cameras[camera_id] = tracker, tracker.camera

    def unload_camera(self, camera_id: str, end_reason: EndReason) -> None:
        """Remove a camera, and end its open events with ``end_reason``."""
        del self._trackers[camera_id]
        camera = self._cameras.pop(camera_id)
        for preset in camera.presets.values():
            preset.model.reset()  # frees the memory now, whatever still references the camera
        camera.events.end_all_events(end_reason)

    def execute_query(self, camera_id: str, method_name: str, data: bytes) -> bytes:
        """Return the serialised response of a method that changes nothing. ``data`` is its serialised request."""
        response = CAMERA_METHODS[method_name].create_response(
            self._cameras[camera_id], decode_request(method_name, data)
        )
        return encode_response(method_name, response)

    def plan_call(self, camera_id: str, method_name: str, data: bytes) -> bool:
        """Plan a method's changes, on a new camera if none is loaded. Returns whether they delete the camera.

        Follow with ``plan_writes`` and ``apply_call``, or with ``abort_call``.
        """
        method, request = CAMERA_METHODS[method_name], decode_request(method_name, data)
        if (tracker := self._trackers.get(camera_id)) is None:
            request = check_camera_creation(request)
            tracker = ChangeTracker(Camera(CameraConfig(camera_id=camera_id), self._context), self._read_model)
        assert method.plan
        changes = method.plan(tracker.camera, request)
        self._planned_calls[camera_id] = _PlannedCall(tracker, method, request, changes)
        return changes.deletes_camera

    def plan_writes(self, camera_id: str) -> RowWrites:
        call = self._planned_calls[camera_id]
        return call.tracker.plan_writes(call.changes)

    def apply_call(self, camera_id: str) -> bytes:
        """Apply the planned changes, whose writes were committed, and return the serialised response."""
        tracker, method, request, changes = self._planned_calls.pop(camera_id)
        apply_changes(tracker.camera, changes)
        tracker.mark_clean(changes)
        self._trackers[camera_id], self._cameras[camera_id] = tracker, tracker.camera
        return encode_response(method.name, method.create_response(tracker.camera, request))

    def abort_call(self, camera_id: str, uncertain_keys: Collection[RowKey] = ()) -> None:
        """Discard the planned changes. The rows of ``uncertain_keys`` may have been committed."""
        call = self._planned_calls.pop(camera_id)
        if uncertain_keys:
            call.tracker.mark_dirty(uncertain_keys)

    def list_changed_cameras(self) -> list[str]:
        """Return the ids of the cameras that need a checkpoint."""
        return [camera_id for camera_id, tracker in self._trackers.copy().items() if tracker.needs_checkpoint()]

    def collect_writes(self, camera_id: str, snapshot_preset_ids: Collection[str] = ()) -> RowWrites:
        """Return the writes for what has changed, with the dirty models among ``snapshot_preset_ids``, encoded."""
        writes = self._trackers[camera_id].collect_writes(lambda preset: preset.id in snapshot_preset_ids)
        if snapshot_preset_ids:
            encode_snapshots(writes)
        return writes

    def collect_checkpoint(self, camera_id: str, interval_seconds: float, has_capacity: bool) -> RowWrites:
        """Return the writes for what has changed, with the snapshots that are due if the writer ``has_capacity``."""
        tracker, now = self._trackers[camera_id], self._context.clock.monotonic()
        return tracker.collect_writes(
            lambda preset: tracker.is_snapshot_due(preset, now, interval_seconds) and has_capacity
        )

    def evict_models(
        self, camera_id: str, last_frame_times: Mapping[str, float | None], can_buffer: bool
    ) -> tuple[RowWrites, int]:
        """Evict the models of these presets, except those that have had a frame since they were selected.

        Unless ``can_buffer``, a model that has an earlier snapshot loses its recent learning.

        Returns:
            The writes that must be queued before the camera's next frame, and the number of evicted models.
        """
        tracker = self._trackers[camera_id]
        presets = {
            preset
            for preset_id, frame_time in last_frame_times.items()
            if (preset := tracker.camera.presets.get(preset_id))
            and preset.last_frame_time == frame_time
            and preset.is_initialized
            and preset.model.residency is not Residency.EVICTED
        }
        writes = tracker.collect_writes(
            lambda preset: preset in presets and (can_buffer or not tracker.has_snapshot(preset))
        )
        encode_snapshots(writes)  # on this worker, so that workers cannot load models faster than they evict them
        for preset in presets:
            tracker.evict_model(preset)
        return writes, len(presets)
