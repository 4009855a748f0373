"""Encodes the caller's values as messages. Only unencodable values are rejected; the server validates ranges."""

import reprlib
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from tourwatch._wire.enums import ALGORITHM, CROSSING_DIRECTION, WEEKDAY, ZONE_ANCHOR, ZONE_KIND
from tourwatch._wire.images import encode_image_field
from tourwatch.errors import InvalidArgumentError
from tourwatch.inputs import Frame, Image, Period, Polygon, Pose, Schedule, Tripwire, Zone
from tourwatch.v1 import background_subtraction_pb2 as pb

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_CONVERSION_ERRORS = (TypeError, ValueError, OverflowError, AttributeError)
_PARAMETER_BY_FIELD = {"camera_id": "camera", "preset_id": "preset", "duplicate_id": "duplicate", "page_size": "limit"}
_TYPE_DESCRIPTIONS = {
    FieldDescriptor.CPPTYPE_STRING: "text",
    FieldDescriptor.CPPTYPE_BOOL: "True or False",
    FieldDescriptor.CPPTYPE_DOUBLE: "a number",
    FieldDescriptor.CPPTYPE_INT32: "a 32-bit integer",
    FieldDescriptor.CPPTYPE_INT64: "a 64-bit integer",
}


@contextmanager
def translate_errors(description: str) -> Iterator[None]:
    """Turns protobuf's errors, which name no field, into an InvalidArgumentError that names ``description``."""
    try:
        yield
    except InvalidArgumentError:
        raise
    except _CONVERSION_ERRORS as error:
        raise InvalidArgumentError(f"bad {description}: {error}") from error


def check_type(parameter: str, value: object, expected_type: type) -> None:
    if not isinstance(value, expected_type):
        raise InvalidArgumentError(f"{parameter} must be a {expected_type.__name__}, not {reprlib.repr(value)}")


def build_message(message_type: type[M], **fields: Any) -> M:
    """Raises an InvalidArgumentError that names the parameter whose value the message rejects."""
    try:
        return message_type(**fields)
    except _CONVERSION_ERRORS:
        for name, value in fields.items():
            _check_field(message_type, name, value)
        raise


def _check_field(message_type: type[Message], name: str, value: object) -> None:
    try:
        message_type(**{name: value})
    except _CONVERSION_ERRORS:
        expected = _TYPE_DESCRIPTIONS.get(message_type.DESCRIPTOR.fields_by_name[name].cpp_type, "a valid value")
        parameter = _PARAMETER_BY_FIELD.get(name, name)
        raise InvalidArgumentError(f"{parameter} must be {expected}, not {reprlib.repr(value)}") from None


def generate_frame_id() -> str:
    return uuid.uuid4().hex


def encode_frame(camera: str, frame: Frame, frame_id: str, with_mask: bool) -> bytes:
    """A serialised SubmitFrameRequest."""
    if frame.preset is not None and frame.pose is not None:
        raise InvalidArgumentError("a frame names a preset or gives a pose, not both")
    request = build_message(
        pb.SubmitFrameRequest,
        camera_id=camera,
        preset_id=frame.preset,
        pose=None if frame.pose is None else encode_pose(frame.pose),
        capture_time_seconds=time.time() if frame.timestamp is None else _encode_seconds("timestamp", frame.timestamp),
        frame_id=frame_id,
        learn=frame.learn,
        mask_encoding=pb.MASK_ENCODING_RUN_LENGTHS if with_mask else None,
    )
    return serialize_with_image(request, request.IMAGE_FIELD_NUMBER, frame.image)


def serialize_with_image(request: Message, field_number: int, image: Image, parameter: str = "image") -> bytes:
    """The request as it would serialise with the image in that field."""
    with translate_errors(parameter):
        return b"".join([request.SerializeToString(), *encode_image_field(field_number, image)])


def _encode_seconds(parameter: str, value: float | datetime) -> float:
    with translate_errors(f"{parameter} (seconds or a datetime)"):
        return value.timestamp() if isinstance(value, datetime) else float(value)


def encode_time(parameter: str, value: float | datetime | None) -> Timestamp | None:
    """``value`` is a datetime or Unix time in seconds."""
    if value is None:
        return None
    with translate_errors(f"{parameter} (seconds or a datetime)"):
        message = Timestamp()
        message.FromMicroseconds(round(_encode_seconds(parameter, value) * 1e6))
        return message


def encode_list(parameter: str, items: Iterable[T], encode_item: Callable[[T], Any]) -> list[Any]:
    """Encodes each item. An error names ``parameter`` and the item's index."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidArgumentError(f"{parameter} must be a list, not {type(items).__name__}")
    messages = []
    for index, item in enumerate(items):
        try:
            messages.append(encode_item(item))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{parameter}[{index}]: {error}") from None
    return messages


def encode_pose(pose: Pose) -> pb.Pose:
    check_type("pose", pose, Pose)
    return build_message(pb.Pose, pan=pose.pan, tilt=pose.tilt, zoom=pose.zoom)


def encode_polygon(vertices: Polygon, parameter: str = "polygon") -> pb.Polygon:
    try:
        return pb.Polygon(points=[pb.Point(x=x, y=y) for x, y in vertices])
    except _CONVERSION_ERRORS:
        raise InvalidArgumentError(
            f"{parameter} must be a list of (x, y) pairs, not {reprlib.repr(vertices)}"
        ) from None


def encode_zone(zone: Zone) -> pb.Zone:
    check_type("a zone", zone, Zone)
    return build_message(
        pb.Zone,
        name=zone.name,
        kind=ZONE_KIND.encode(zone.kind),
        polygon=encode_polygon(zone.polygon),
        sensitivity=zone.sensitivity,
        min_object_area=zone.min_object_area,
        max_object_area=zone.max_object_area,
        min_duration_seconds=zone.min_duration_seconds,
        anchor=ZONE_ANCHOR.encode(zone.anchor),
        schedule=encode_schedule(zone.schedule),
    )


def encode_tripwire(tripwire: Tripwire) -> pb.Tripwire:
    check_type("a tripwire", tripwire, Tripwire)
    points, direction = encode_polygon(tripwire.points, "points").points, CROSSING_DIRECTION.encode(tripwire.direction)
    return build_message(pb.Tripwire, name=tripwire.name, points=points, direction=direction)


def encode_schedule(schedule: Schedule | None) -> pb.Schedule | None:
    if schedule is None:
        return None
    check_type("schedule", schedule, Schedule)
    periods = encode_list("periods", schedule.periods, _encode_period)
    return build_message(pb.Schedule, time_zone=schedule.time_zone, periods=periods)


def _encode_period(period: Period) -> pb.Period:
    check_type("a period", period, Period)
    days = encode_list("days", period.days, WEEKDAY.encode)
    return build_message(pb.Period, days=days, start=period.start, end=period.end)


def encode_settings(values: Mapping[str, Any]) -> tuple[pb.Settings, list[str]]:
    """The settings to set, and the names of those to clear."""
    message, known_fields = pb.Settings(), pb.Settings.DESCRIPTOR.fields_by_name
    for name, value in values.items():
        if name not in known_fields:
            raise InvalidArgumentError(f"unknown setting {name!r}; the settings are {', '.join(sorted(known_fields))}")
        if value is not None:
            fields = {name: ALGORITHM.encode(value) if name == "algorithm" else value}
            message.MergeFrom(build_message(pb.Settings, **fields))
    return message, [name for name, value in values.items() if value is None]
