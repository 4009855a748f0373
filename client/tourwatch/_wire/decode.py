"""Messages to the SDK's types."""

from datetime import datetime, timezone
from typing import Any, TypeVar, cast

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from tourwatch._wire.enums import (
    ALGORITHM,
    CROSSING_DIRECTION,
    END_REASON,
    EVENT_KIND,
    EVENT_PHASE,
    HEALTH_STATE,
    STATUS,
    WEEKDAY,
    ZONE_ANCHOR,
    ZONE_KIND,
)
from tourwatch.inputs import Period, Point, Polygon, Pose, Schedule, Settings, Tripwire, Zone
from tourwatch.results import (
    ArmingOverride,
    Blob,
    Box,
    Camera,
    Event,
    EventFrame,
    EventPage,
    Health,
    Limits,
    Preset,
    Registration,
    Verdict,
)
from tourwatch.v1 import background_subtraction_pb2 as pb

V = TypeVar("V", bound=Verdict)


def decode_verdict(verdict_type: type[V], camera: str, message: pb.SubmitFrameResponse) -> V:
    return verdict_type(
        camera=camera,
        frame_id=message.frame_id,
        status=STATUS.decode(message.status),
        reason=message.reason,
        preset=message.preset_id or None,
        timestamp=message.capture_time_seconds,
        width=message.width,
        height=message.height,
        blobs=[_decode_blob(blob) for blob in message.blobs],
        foreground_share=message.foreground_share,
        registration=_decode_registration(message.registration) if message.HasField("registration") else None,
        mask=_decode_mask(message.mask) if message.HasField("mask") else None,
    )


def _decode_mask(message: pb.Mask) -> NDArray[np.uint8]:
    lengths = np.array(message.run_lengths, np.intp)
    values = np.zeros(len(lengths), np.uint8)
    values[1::2] = 255
    return np.repeat(values, lengths).reshape(message.height, message.width)


def _decode_blob(message: pb.Blob) -> Blob:
    """A frame can have hundreds of blobs, so this bypasses the named tuples' constructors and keyword arguments."""
    box, centre, coordinates = message.box, message.centre, iter(message.outline_xy[:])
    return Blob(
        tuple.__new__(Box, (box.x, box.y, box.width, box.height)),
        message.area_pixels,
        tuple.__new__(Point, (centre.x, centre.y)),
        tuple(zip(coordinates, coordinates, strict=True)),
        message.score,
        message.stationary,
        tuple(message.zones[:]),
        message.track_id,
    )


def _decode_registration(message: pb.Registration) -> Registration:
    values = tuple(message.frame_to_model)
    return Registration((values[:3], values[3:6], values[6:]), message.quality)


def decode_camera(message: pb.Camera) -> Camera:
    return Camera(
        id=message.camera_id,
        settings=_decode_settings(message.settings),
        effective_settings=_decode_settings(message.effective_settings),
        screen_masks=[_decode_polygon(polygon) for polygon in message.screen_masks],
        preset_count=message.preset_count,
        preset_in_view=message.preset_in_view or None,
        status=STATUS.decode_optional(message.status),
        reason=message.reason,
        last_frame_time=_decode_time(message, "last_frame_time"),
        frames_per_second=message.frames_per_second,
        health=_decode_health(message.health),
        armed=message.armed or not message.HasField("armed"),
        arming_override=_decode_arming_override(message),
        schedule=_decode_schedule(message.schedule),
        hold_expires=_decode_time(message, "hold_expires"),
        version=message.version,
    )


def decode_preset(message: pb.Preset) -> Preset:
    return Preset(
        camera=message.camera_id,
        id=message.preset_id,
        name=message.name,
        pose=Pose(**_get_present_fields(message.pose)) if message.HasField("pose") else None,
        settings=_decode_settings(message.settings),
        effective_settings=_decode_settings(message.effective_settings),
        zones=[_decode_zone(zone) for zone in message.zones],
        zones_suspended=message.zones_suspended,
        discovered=message.discovered,
        status=STATUS.decode_optional(message.status),
        reason=message.reason,
        last_frame_time=_decode_time(message, "last_frame_time"),
        frames_learnt=message.frames_learnt,
        revisit_seconds=message.revisit_seconds if message.HasField("revisit_seconds") else None,
        health=_decode_health(message.health),
        tripwires=[_decode_tripwire(tripwire) for tripwire in message.tripwires],
        version=message.version,
    )


def decode_event(message: pb.Event) -> Event:
    return Event(
        id=message.event_id,
        kind=EVENT_KIND.decode(message.kind),
        phase=EVENT_PHASE.decode(message.phase),
        camera=message.camera_id,
        preset=message.preset_id or None,
        zone=message.zone or None,
        time=message.time.ToDatetime(timezone.utc),
        frame_id=message.frame_id or None,
        timestamp=message.capture_time_seconds if message.HasField("capture_time_seconds") else None,
        width=message.width,
        height=message.height,
        blobs=[_decode_blob(blob) for blob in message.blobs],
        end_reason=END_REASON.decode_optional(message.end_reason),
        detail=message.detail,
        preset_name=message.preset_name,
        tripwire=message.tripwire or None,
        direction=CROSSING_DIRECTION.decode_optional(message.direction),
        has_image=message.has_image,
    )


def decode_limits(message: pb.GetLimitsResponse) -> Limits:
    settings = _decode_settings(message.default_settings)
    return Limits(
        message.max_cameras,
        message.max_presets,
        message.max_pixels,
        message.max_message_bytes,
        settings,
        message.memory_budget,
    )


def decode_event_page(message: pb.ListEventsResponse) -> EventPage:
    page = EventPage(map(decode_event, message.events))
    page.next_page_token = message.next_page_token or None
    return page


def decode_event_frame(message: pb.GetEventImageResponse) -> EventFrame:
    blobs = [_decode_blob(blob) for blob in message.blobs]
    return EventFrame(
        message.jpeg, message.frame_id, message.capture_time_seconds, message.width, message.height, blobs
    )


def _get_present_fields(message: Message) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields()}


def _decode_settings(message: pb.Settings) -> Settings:
    values = _get_present_fields(message)
    if "algorithm" in values:
        values["algorithm"] = ALGORITHM.decode(message.algorithm)
    return cast(Settings, values)


def _decode_polygon(message: pb.Polygon | pb.Tripwire) -> Polygon:
    return [Point(point.x, point.y) for point in message.points]


def _decode_zone(message: pb.Zone) -> Zone:
    values = _get_present_fields(message)
    values.update(
        kind=ZONE_KIND.decode(message.kind),
        polygon=_decode_polygon(message.polygon),
        anchor=ZONE_ANCHOR.decode(message.anchor or pb.ZONE_ANCHOR_OVERLAP),
        schedule=_decode_schedule(message.schedule),
    )
    return Zone(**values)


def _decode_tripwire(message: pb.Tripwire) -> Tripwire:
    direction = CROSSING_DIRECTION.decode(message.direction or pb.CROSSING_DIRECTION_BOTH)
    return Tripwire(message.name, _decode_polygon(message), direction)


def _decode_schedule(message: pb.Schedule) -> Schedule | None:
    periods = [Period(list(map(WEEKDAY.decode, period.days)), period.start, period.end) for period in message.periods]
    return Schedule(message.time_zone, periods) if periods else None


def _decode_health(message: pb.Health) -> Health | None:
    state = HEALTH_STATE.decode_optional(message.state)
    return Health(state, message.reason, message.since.ToDatetime(timezone.utc)) if state else None


def _decode_arming_override(camera: pb.Camera) -> ArmingOverride | None:
    override = camera.arming_override
    return (
        ArmingOverride(override.armed, _decode_time(override, "expires"))
        if camera.HasField("arming_override")
        else None
    )


def _decode_time(message: Message, field_name: str) -> datetime | None:
    return getattr(message, field_name).ToDatetime(timezone.utc) if message.HasField(field_name) else None
