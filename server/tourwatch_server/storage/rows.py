"""Converts cameras and presets to and from rows. The JSON keys written here are part of the stored format."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from tourwatch_server.cameras.camera import Camera, FrameSummary
from tourwatch_server.cameras.commands import Changes, PresetChange
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.cameras.summaries import summarize_camera
from tourwatch_server.codec.summaries import serialize_camera_summary
from tourwatch_server.codec.values import decode_status, encode_status
from tourwatch_server.domain.responses import CameraSummary
from tourwatch_server.presets.config import CameraConfig, PresetConfig
from tourwatch_server.presets.preset import Preset
from tourwatch_server.presets.visit_statistics import VisitStatistics
from tourwatch_server.storage.tables import cameras, open_events, presets, snapshots
from tourwatch_server.storage.write_buffer import Row, RowKind

_FRAME_RATE_DIGITS = 2  # so that the decaying frame rate of a silent camera stops changing its row


class StoredCamera(NamedTuple):
    """All that is stored of a camera, except its models."""

    row: Row
    preset_rows: list[Row]
    views: dict[str, bytes]  # snapshots, by preset id
    snapshot_frame_counts: dict[str, int]  # frames_learnt of each stored model, by preset id
    open_events: list[bytes]


def read_camera(connection: sa.Connection, camera_id: str) -> StoredCamera | None:
    def select_columns(*columns: sa.Column[Any], kind: RowKind | None = None) -> Any:
        query = sa.select(*columns).where(columns[0].table.c.camera_id == camera_id)
        return connection.execute(query.where(snapshots.c.part == kind.value) if kind else query)

    row = select_columns(cameras.c.record, cameras.c.progress, cameras.c.summary).mappings().first()
    if row is None:
        return None
    return StoredCamera(
        dict(row),
        list(map(dict, select_columns(presets.c.preset_id, presets.c.record, presets.c.progress).mappings())),
        dict(select_columns(snapshots.c.preset_id, snapshots.c.data, kind=RowKind.VIEW).all()),
        dict(select_columns(snapshots.c.preset_id, snapshots.c.frames_learnt, kind=RowKind.MODEL).all()),
        list(select_columns(open_events.c.event).scalars()),
    )


def read_model_snapshot(connection: sa.Connection, camera_id: str, preset_id: str) -> bytes | None:
    columns = snapshots.c
    conditions = columns.camera_id == camera_id, columns.preset_id == preset_id, columns.part == RowKind.MODEL.value
    # The cast is needed because SQLite does not enforce column types.
    data: bytes | None = connection.scalar(sa.select(sa.cast(columns.data, sa.LargeBinary)).where(*conditions))
    return data


def encode_camera_row(camera: Camera, changes: Changes | None = None) -> Row:
    """The camera's row; with ``changes``, as it will be once they are applied."""
    config, summary, latest = camera.config, summarize_camera(camera), camera.latest_frame
    if changes:
        config, summary = changes.camera_config or config, _predict_summary(camera, summary, changes)
        if changes.removed_preset and changes.removed_preset.id == latest.preset_id:
            latest, summary = latest._replace(preset_id=""), replace(summary, preset_in_view="")
    summary = replace(summary, frames_per_second=round(summary.frames_per_second, _FRAME_RATE_DIGITS))
    progress = {
        "last_frame_time": camera.last_frame_time,
        "newest": {
            "status": encode_status(latest.status),
            "reason": latest.reason,
            "preset_id": latest.preset_id,
            "foreground_share": latest.foreground_share,
        },
        "clock": camera.capture_clock.get_state(),
        "health": camera.health.get_state(),
    }
    return {
        "record": config.model_dump_json(),
        "progress": json.dumps(progress),
        "summary": serialize_camera_summary(summary),
    }


def decode_camera(row: Row, context: ServerContext) -> Camera:
    """A camera without presets."""
    camera = Camera(CameraConfig.model_validate_json(row["record"]), context)
    progress = json.loads(row["progress"])
    latest = progress["newest"]
    camera.latest_frame = FrameSummary(
        decode_status(latest["status"]), latest["reason"], latest["preset_id"], latest["foreground_share"]
    )
    camera.last_frame_time = progress["last_frame_time"]
    if camera.last_frame_time is not None:
        idle_seconds = max(context.clock.wall() - camera.last_frame_time, 0)
        camera.capture_clock.load_state(progress["clock"], context.clock.monotonic() - idle_seconds)
    return camera


def load_health(camera: Camera, row: Row) -> None:
    """Call after the camera's presets and models are loaded. Version 1 stored no health."""
    camera.update_monitors()
    if state := json.loads(row["progress"]).get("health"):
        camera.health.load_state(state)


def encode_preset_row(preset: Preset, is_snapshot_ready: bool) -> Row:
    return _create_preset_row(preset.config, _get_preset_progress(preset), is_snapshot_ready)


def encode_planned_preset_row(camera: Camera, change: PresetChange, is_snapshot_ready: bool) -> Row:
    """The preset's row as it will be once ``change`` is applied."""
    if preset := camera.presets.get(change.config.preset_id):
        progress = _get_preset_progress(preset)
    else:
        created_at = camera.context.clock.wall()
        progress = {"created_at": created_at, "last_frame_time": None, "visits": VisitStatistics().get_state()}
    if change.is_reset or not preset:
        progress["status"] = encode_status(None), ""
    if change.new_model:
        progress["frames_learnt"] = change.new_model.frames_learnt
    return _create_preset_row(change.config, progress, is_snapshot_ready)


def decode_presets(camera: Camera, preset_rows: list[Row]) -> Iterator[tuple[Preset, bool]]:
    """Add the presets to the camera, oldest first. Yields each with whether its stored model is ready."""
    parsed = [(json.loads(row["progress"]), PresetConfig.model_validate_json(row["record"])) for row in preset_rows]
    for progress, config in sorted(parsed, key=lambda pair: pair[0]["created_at"]):
        preset = camera.put_preset(config, is_stored=True)
        preset.created_at, preset.last_frame_time = progress["created_at"], progress["last_frame_time"]
        status_number, preset.reason = progress["status"]
        preset.status = decode_status(status_number)
        preset.visits.load_state(progress["visits"])
        yield preset, progress["has_judged"]


def decode_frame_counts(stored: StoredCamera) -> dict[str, int]:
    """``frames_learnt`` of the owner's models, which may be ahead of their snapshots, by preset id."""
    return {row["preset_id"]: json.loads(row["progress"])["frames_learnt"] for row in stored.preset_rows}


def _predict_summary(camera: Camera, summary: CameraSummary, changes: Changes) -> CameraSummary:
    if config := changes.camera_config:
        settings, _ = camera.resolve_settings(config)
        summary = summarize_camera(camera, config, settings)
    preset_ids = camera.presets.keys() | {change.config.preset_id for change in changes.preset_changes}
    return replace(summary, preset_count=len(preset_ids) - bool(changes.removed_preset))


def _get_preset_progress(preset: Preset) -> dict[str, Any]:
    return {
        "created_at": preset.created_at,
        "last_frame_time": preset.last_frame_time,
        "status": (encode_status(preset.status), preset.reason),
        "frames_learnt": preset.model.frames_learnt,
        "visits": preset.visits.get_state(),
    }


def _create_preset_row(config: PresetConfig, progress: dict[str, Any], is_snapshot_ready: bool) -> Row:
    return {"record": config.model_dump_json(), "progress": json.dumps(progress | {"has_judged": is_snapshot_ready})}
