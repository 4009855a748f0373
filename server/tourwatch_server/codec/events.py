"""Converts events to and from the API's ``Event``, which is also their stored form."""

from typing import cast

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models.masks.blobs import Box
from tourwatch_models.types import Size
from tourwatch_server.codec.values import decode_timestamp, encode_timestamp
from tourwatch_server.domain.events import (
    CrossingDirection,
    EndReason,
    Event,
    EventBlob,
    EventFrame,
    EventKind,
    EventPhase,
    WatchSignal,
    WatchUpdate,
)
from tourwatch_server.domain.responses import EventImage


def encode_event(event: Event) -> pb.Event:
    message = pb.Event(
        event_id=event.event_id,
        kind=cast(pb.EventKind, event.kind),
        phase=cast(pb.EventPhase, event.phase),
        camera_id=event.camera_id,
        preset_id=event.preset_id,
        zone=event.zone,
        time=encode_timestamp(event.time),
        blobs=map(_encode_blob, event.blobs),
        end_reason=cast(pb.EndReason, event.end_reason),
        detail=event.detail,
        preset_name=event.preset_name,
        tripwire=event.tripwire,
        direction=cast(pb.CrossingDirection, event.direction),
        has_image=event.has_image,
    )
    if event.frame:
        message.frame_id, message.capture_time_seconds, (message.width, message.height) = event.frame
    return message


def serialize_event(event: Event) -> bytes:
    return encode_event(event).SerializeToString()


def parse_event(data: bytes) -> Event:
    """The inverse of ``serialize_event``."""
    message = pb.Event.FromString(data)
    frame = None
    if message.HasField("capture_time_seconds"):
        frame = EventFrame(message.frame_id, message.capture_time_seconds, Size(message.width, message.height))
    return Event(
        event_id=message.event_id,
        kind=EventKind(message.kind),
        phase=EventPhase(message.phase),
        camera_id=message.camera_id,
        preset_id=message.preset_id,
        zone=message.zone,
        time=decode_timestamp(message.time),
        frame=frame,
        blobs=tuple(map(_decode_blob, message.blobs)),
        end_reason=EndReason(message.end_reason),
        detail=message.detail,
        preset_name=message.preset_name,
        tripwire=message.tripwire,
        direction=CrossingDirection(message.direction),
        has_image=message.has_image,
    )


def serialize_event_image(image: EventImage) -> bytes:
    """Return a serialised ``GetEventImageResponse``."""
    message = pb.GetEventImageResponse(jpeg=image.jpeg, blobs=map(_encode_blob, image.blobs))
    message.frame_id, message.capture_time_seconds, (message.width, message.height) = image.frame
    return message.SerializeToString()


def serialize_watch_update(update: WatchUpdate) -> bytes:
    """Return a serialised ``WatchEventsResponse``."""
    match update.content:
        case WatchSignal.HEARTBEAT:
            message = pb.WatchEventsResponse(cursor=update.cursor, heartbeat=pb.Heartbeat())
        case WatchSignal.EVENTS_MISSED:
            message = pb.WatchEventsResponse(cursor=update.cursor, missed=pb.EventsMissed())
        case event:
            message = pb.WatchEventsResponse(cursor=update.cursor, event=encode_event(event))
    return message.SerializeToString()


def _encode_blob(blob: EventBlob) -> pb.Blob:
    box, (center_x, center_y) = blob.box, blob.center
    return pb.Blob(
        box=pb.Box(x=box.x, y=box.y, width=box.width, height=box.height),
        area_pixels=blob.area_pixels,
        centre=pb.Point(x=center_x, y=center_y),
        score=blob.score,
        stationary=blob.stationary,
        zones=blob.zones,
        track_id=blob.track_id,
    )


def _decode_blob(message: pb.Blob) -> EventBlob:
    box, center = message.box, message.centre
    return EventBlob(
        Box(box.x, box.y, box.width, box.height),
        message.area_pixels,
        (center.x, center.y),
        message.score,
        message.stationary,
        tuple(message.zones),
        message.track_id,
    )
