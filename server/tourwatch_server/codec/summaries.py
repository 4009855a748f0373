"""Converts camera and preset summaries to the API's ``Camera`` and ``Preset``."""

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.codec.values import (
    decode_optional_timestamp,
    decode_schedule,
    decode_screen_masks,
    decode_settings,
    decode_status,
    decode_timestamp,
    encode_polygon,
    encode_schedule,
    encode_settings,
    encode_status,
    encode_timestamp,
    encode_tripwire,
    encode_zone,
)
from tourwatch_server.domain.health import Health, HealthState
from tourwatch_server.domain.responses import ArmingOverride, CameraSummary, PresetSummary

_HEALTH_STATES = {pb.HealthState.Value(f"HEALTH_STATE_{state.name}"): state for state in HealthState}


def encode_camera_summary(summary: CameraSummary) -> pb.Camera:
    return pb.Camera(
        camera_id=summary.camera_id,
        settings=encode_settings(summary.settings),
        effective_settings=encode_settings(summary.effective_settings),
        screen_masks=map(encode_polygon, summary.screen_masks),
        preset_count=summary.preset_count,
        preset_in_view=summary.preset_in_view,
        status=encode_status(summary.status),
        reason=summary.reason,
        last_frame_time=encode_timestamp(summary.last_frame_time),
        frames_per_second=summary.frames_per_second,
        health=_encode_health(summary.health),
        armed=summary.armed,
        arming_override=_encode_arming_override(summary.arming_override),
        schedule=encode_schedule(summary.schedule),
        hold_expires=encode_timestamp(summary.hold_expires),
        version=summary.version,
    )


def encode_preset_summary(summary: PresetSummary) -> pb.Preset:
    return pb.Preset(
        camera_id=summary.camera_id,
        preset_id=summary.preset_id,
        name=summary.name,
        pose=summary.pose,
        settings=encode_settings(summary.settings),
        effective_settings=encode_settings(summary.effective_settings),
        zones=map(encode_zone, summary.zones),
        zones_suspended=summary.zones_suspended,
        discovered=summary.discovered,
        status=encode_status(summary.status),
        reason=summary.reason,
        last_frame_time=encode_timestamp(summary.last_frame_time),
        frames_learnt=summary.frames_learnt,
        revisit_seconds=summary.revisit_seconds,
        health=_encode_health(summary.health),
        tripwires=map(encode_tripwire, summary.tripwires),
        version=summary.version,
    )


def serialize_camera_summary(summary: CameraSummary) -> bytes:
    """Return the stored form of ``summary``: a serialised ``Camera``."""
    return encode_camera_summary(summary).SerializeToString()


def parse_camera_summary(data: bytes) -> CameraSummary:
    """The inverse of ``serialize_camera_summary``."""
    message = pb.Camera.FromString(data)
    return CameraSummary(
        camera_id=message.camera_id,
        settings=decode_settings(message.settings),
        effective_settings=decode_settings(message.effective_settings),
        screen_masks=decode_screen_masks(message.screen_masks),
        preset_count=message.preset_count,
        preset_in_view=message.preset_in_view,
        status=decode_status(message.status),
        reason=message.reason,
        last_frame_time=decode_optional_timestamp(message, "last_frame_time"),
        frames_per_second=message.frames_per_second,
        health=_decode_health(message.health),
        armed=message.armed or not message.HasField("armed"),
        arming_override=_decode_arming_override(message),
        schedule=decode_schedule(message.schedule) or None,
        hold_expires=decode_optional_timestamp(message, "hold_expires"),
        version=message.version or 1,
    )


def _encode_health(health: Health | None) -> pb.Health | None:
    if health is None:
        return None
    return pb.Health(
        state=f"HEALTH_STATE_{health.state.name}", reason=health.reason, since=encode_timestamp(health.since)
    )


def _decode_health(message: pb.Health) -> Health | None:
    state = _HEALTH_STATES.get(message.state)
    return Health(state, message.reason, decode_timestamp(message.since)) if state else None


def _encode_arming_override(override: ArmingOverride | None) -> pb.ArmingOverride | None:
    return pb.ArmingOverride(armed=override.armed, expires=encode_timestamp(override.expires)) if override else None


def _decode_arming_override(camera: pb.Camera) -> ArmingOverride | None:
    if not camera.HasField("arming_override"):
        return None
    return ArmingOverride(camera.arming_override.armed, decode_optional_timestamp(camera.arming_override, "expires"))
