"""Tracks how one camera in memory differs from its rows, and produces the writes that remove the difference."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from tourwatch_models.types import State
from tourwatch_models.views.template import ViewTemplate
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.cameras.commands import Changes
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.presets.config import PresetConfig
from tourwatch_server.presets.model_handle import Residency
from tourwatch_server.presets.preset import Preset
from tourwatch_server.storage import rows
from tourwatch_server.storage.snapshot_loader import (
    ModelReader,
    SnapshotLoader,
    StoredModel,
    create_model_row,
    create_view_row,
)
from tourwatch_server.storage.write_buffer import Row, RowKey, RowKind, RowWrites

_CAMERA_KEY = RowKey(RowKind.CAMERA)


@dataclass(slots=True)
class _WrittenPreset:
    """What a preset's rows hold, or will once the write buffer is committed. None means unknown."""

    config: PresetConfig | None = None
    view: ViewTemplate | None = None
    baseline_state: State | None = None
    last_frame_time: float | None = None
    model_generation: int | None = None
    has_snapshot: bool = False
    is_snapshot_ready: bool = False  # of a model that had returned Status.OK
    snapshot_due_time: float | None = None  # by the server's monotonic clock

    def copy_from(self, preset: Preset) -> None:
        self.config, self.view, self.last_frame_time = preset.config, preset.view, preset.last_frame_time
        self.model_generation = preset.model.generation
        self.baseline_state = preset.view.baseline_state if preset.view else None

    def has_config_and_view_of(self, preset: Preset) -> bool:
        has_same_baseline = preset.view is None or preset.view.baseline_state is self.baseline_state
        return has_same_baseline and (self.config, self.view) == (preset.config, preset.view)

    def set_snapshot(self, *, exists: bool, is_ready: bool = False) -> None:
        self.has_snapshot, self.is_snapshot_ready, self.snapshot_due_time = exists, is_ready, None


class ChangeTracker:
    """Use it in the camera's queue, unless a method says otherwise."""

    def __init__(self, camera: Camera, read_model: ModelReader) -> None:
        self.camera = camera
        self._loader = SnapshotLoader(camera.id, read_model)
        self._camera_row: Row = {}
        self._written: dict[str, _WrittenPreset] = defaultdict(_WrittenPreset)
        self._is_clean = False  # the last collection found nothing to write, and no dirty model
        self._collected_frame_time: float | None = None  # the camera's last_frame_time at that collection
        self._collected_revisions = (0, 0)  # those of its health and its arming

    @classmethod
    def from_rows(cls, stored: rows.StoredCamera, context: ServerContext, read_model: ModelReader) -> Self:
        """Build a camera from its rows, with every model evicted."""
        tracker = cls(rows.decode_camera(stored.row, context), read_model)
        tracker._camera_row = stored.row
        for preset, is_ready in rows.decode_presets(tracker.camera, stored.preset_rows):
            tracker._load_snapshots(preset, stored, is_ready)
        rows.load_health(tracker.camera, stored.row)
        return tracker

    def needs_checkpoint(self) -> bool:
        """Cheap, and safe outside the camera's queue."""
        has_new_frames = self.camera.last_frame_time != self._collected_frame_time
        has_new_state = self._get_revisions() != self._collected_revisions
        return not self._is_clean or has_new_frames or has_new_state or bool(self._loader.quarantined_rows)

    def has_snapshot(self, preset: Preset) -> bool:
        written = self._written[preset.id]
        return written.has_snapshot and written.model_generation == preset.model.generation

    def is_snapshot_due(self, preset: Preset, now: float, interval_seconds: float) -> bool:
        """Each preset has its own phase in the interval. A model that has just become ready is due at once."""
        written = self._written[preset.id]
        if written.snapshot_due_time is None:
            phase_seconds = zlib.crc32(f"{self.camera.id}/{preset.id}".encode()) / 2**32 * interval_seconds
            written.snapshot_due_time = now + (phase_seconds - now) % interval_seconds
        has_ready_snapshot = self.has_snapshot(preset) and written.is_snapshot_ready
        return now >= written.snapshot_due_time or (preset.model.is_ready and not has_ready_snapshot)

    def collect_writes(self, should_snapshot: Callable[[Preset], bool]) -> RowWrites:
        """The writes for what changed since the last call. ``should_snapshot`` selects among the dirty models."""
        presets = self.camera.presets
        writes: RowWrites = {}
        if removed_ids := self._written.keys() - presets.keys():  # a removed view may have been merged into another
            writes |= {RowKey(RowKind.VIEW, preset.id): create_view_row(preset.view) for preset in presets.values()}
        for preset_id in removed_ids:
            writes |= _create_deletions(preset_id)
            del self._written[preset_id]
        for preset in presets.values():
            self._collect_preset_writes(preset, preset.model.is_dirty and should_snapshot(preset), writes)
        if (row := rows.encode_camera_row(self.camera)) != self._camera_row:
            writes[_CAMERA_KEY] = self._camera_row = row
        writes |= {key: row for key, row in self._loader.quarantined_rows.items() if key.preset_id in presets}
        self._loader.quarantined_rows, self._collected_frame_time = {}, self.camera.last_frame_time
        self._collected_revisions = self._get_revisions()
        self._is_clean = not writes and not any(preset.model.is_dirty for preset in presets.values())
        return writes

    def plan_writes(self, changes: Changes) -> RowWrites:
        """The writes for changes that are not applied yet. Follow with ``mark_clean`` or ``mark_dirty``."""
        writes: RowWrites = {_CAMERA_KEY: rows.encode_camera_row(self.camera, changes)}
        if changes.removed_preset:
            writes |= _create_deletions(changes.removed_preset.id)
        for change in changes.preset_changes:
            preset_id, model = change.config.preset_id, change.new_model
            if model:
                row = create_model_row(model, is_deferrable=False) if model.frames_learnt else None
                writes[RowKey(RowKind.MODEL, preset_id)] = row
            is_ready = not model and self._written[preset_id].is_snapshot_ready
            writes[RowKey(RowKind.VIEW, preset_id)] = create_view_row(change.view)
            writes[RowKey(RowKind.PRESET, preset_id)] = rows.encode_planned_preset_row(self.camera, change, is_ready)
        return writes

    def mark_clean(self, changes: Changes) -> None:
        """The planned writes were committed, and ``changes`` were applied."""
        self._camera_row, self._is_clean = {}, False
        if changes.removed_preset:
            self._written.pop(changes.removed_preset.id, None)
        for change in changes.preset_changes:
            preset = self.camera.presets[change.config.preset_id]
            self._written[preset.id].copy_from(preset)
            if change.new_model:
                self._written[preset.id].set_snapshot(exists=preset.is_initialized)
                preset.model.is_dirty = False

    def mark_dirty(self, keys: Iterable[RowKey]) -> None:
        """It is unknown whether these rows were committed, so overwrite them with the state in memory."""
        self._camera_row, self._is_clean = {}, False
        for preset_id in {key.preset_id for key in keys if key != _CAMERA_KEY}:
            written = self._written[preset_id]
            written.config = None
            if preset := self.camera.presets.get(preset_id):
                preset.model.is_dirty = preset.is_initialized and preset.model.residency is not Residency.EVICTED
                if not preset.is_initialized:
                    written.model_generation = None

    def evict_model(self, preset: Preset) -> None:
        """Free a model whose snapshot is in the write buffer or the database."""
        preset.model.evict(StoredModel(self._loader, preset.id), preset.model.frames_learnt)

    def _get_revisions(self) -> tuple[int, int]:
        return self.camera.health.revision, self.camera.arming.revision

    def _load_snapshots(self, preset: Preset, stored: rows.StoredCamera, is_ready: bool) -> None:
        written = self._written[preset.id]
        if preset.id in stored.snapshot_frame_counts:
            preset.model.evict(StoredModel(self._loader, preset.id), stored.snapshot_frame_counts[preset.id])
            preset.model.is_ready = is_ready
            written.set_snapshot(exists=True, is_ready=is_ready)
        if preset.id in stored.views:
            preset.view = self._loader.load_view(preset.id, stored.views[preset.id])
        written.copy_from(preset)
        if preset.id in stored.views and preset.view is None:
            preset.model.reset()  # a view and its model must start from the same frame

    def _collect_preset_writes(self, preset: Preset, with_snapshot: bool, writes: RowWrites) -> None:
        model, written = preset.model, self._written[preset.id]
        is_new_generation = written.model_generation != model.generation
        if with_snapshot:
            # Deferring the first snapshot of a generation would pair the previous model with the new view.
            writes[RowKey(RowKind.MODEL, preset.id)] = create_model_row(model, is_deferrable=not is_new_generation)
            written.set_snapshot(exists=True, is_ready=model.is_ready)
            model.is_dirty = False
        elif is_new_generation:
            writes[RowKey(RowKind.MODEL, preset.id)] = None
            written.set_snapshot(exists=False)
        has_changed = with_snapshot or is_new_generation or not written.has_config_and_view_of(preset)
        if has_changed:
            writes[RowKey(RowKind.VIEW, preset.id)] = create_view_row(preset.view)
        if has_changed or written.last_frame_time != preset.last_frame_time:
            writes[RowKey(RowKind.PRESET, preset.id)] = rows.encode_preset_row(preset, written.is_snapshot_ready)
        written.copy_from(preset)


def _create_deletions(preset_id: str) -> RowWrites:
    return dict.fromkeys(RowKey(kind, preset_id) for kind in RowKind if kind is not RowKind.CAMERA)
