"""Converters for the value types that several messages contain."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import Status
from tourwatch_server.domain.frames import ImageData, RawImage
from tourwatch_server.domain.limits import MAX_POLYGON_VERTICES, MAX_SCHEDULE_PERIODS, MAX_ZONES
from tourwatch_server.domain.requests import Vertices
from tourwatch_server.errors import InvalidInputError
from tourwatch_server.settings import Overrides

_STATUS_NUMBERS: dict[Status, pb.Status] = {status: getattr(pb, f"STATUS_{status.name}") for status in Status}
_STATUSES: dict[int, Status] = {number: status for status, number in _STATUS_NUMBERS.items()}


def get_present_fields(message: Message) -> dict[str, Any]:
    """Return the values of the fields that are set, by field name."""
    return {field.name: value for field, value in message.ListFields()}


def encode_status(status: Status | None) -> pb.Status:
    """Return the API's number for ``status``, which is 0 for None."""
    return pb.STATUS_UNSPECIFIED if status is None else _STATUS_NUMBERS[status]


def decode_status(number: int) -> Status | None:
    return _STATUSES.get(number)


def encode_timestamp(unix_time_seconds: float | None) -> Timestamp | None:
    """Rounds to microseconds."""
    if unix_time_seconds is None:
        return None
    seconds, microseconds = divmod(round(unix_time_seconds * 1e6), 10**6)
    return Timestamp(seconds=seconds, nanos=microseconds * 1000)


def decode_timestamp(timestamp: Timestamp) -> float:
    """Return the Unix time in seconds."""
    return timestamp.seconds + timestamp.nanos / 1e9


def decode_optional_timestamp(message: Message, field_name: str) -> float | None:
    """Return the Unix time in seconds of a field of ``message``, or None if it is absent."""
    return decode_timestamp(getattr(message, field_name)) if message.HasField(field_name) else None


def decode_image_data(image: pb.Image) -> ImageData:
    if not image.HasField("raw"):
        return image.encoded
    raw = image.raw
    return RawImage(raw.format, raw.width, raw.height, raw.data, raw.strides, raw.offsets)


def encode_settings(settings: Overrides) -> pb.Settings:
    values: dict[str, Any] = {name: 0 if value is None else value for name, value in settings.items()}
    if "algorithm" in values:
        values["algorithm"] = f"ALGORITHM_{values['algorithm'].upper()}"
    return pb.Settings(**values)


def decode_settings(message: pb.Settings) -> Overrides:
    settings = get_present_fields(message)
    if "algorithm" in settings:
        settings["algorithm"] = _decode_enum(pb.Algorithm, settings["algorithm"], "ALGORITHM_")
    return settings


def encode_polygon(vertices: Vertices) -> pb.Polygon:
    return pb.Polygon(points=[pb.Point(x=x, y=y) for x, y in vertices])


def encode_zone(zone: Mapping[str, Any]) -> pb.Zone:
    """``zone`` has the fields of a Zone, by name."""
    converted: dict[str, Any] = {
        "kind": f"ZONE_KIND_{zone['kind'].upper()}",
        "polygon": encode_polygon(zone["polygon"]),
    }
    converted |= {"anchor": f"ZONE_ANCHOR_{zone['anchor'].upper()}", "schedule": encode_schedule(zone["schedule"])}
    values: dict[str, Any] = {**zone, **converted}
    return pb.Zone(**values)


def decode_zones(messages: Sequence[pb.Zone]) -> list[dict[str, Any]]:
    """Return the fields of each zone. Raises InvalidInputError if there are too many zones or vertices."""
    _check_polygon_count(len(messages), "zones")
    return list(map(_decode_zone, messages))


def encode_tripwire(tripwire: Mapping[str, Any]) -> pb.Tripwire:
    """``tripwire`` has the fields of a Tripwire, by name."""
    return pb.Tripwire(
        name=tripwire["name"],
        points=encode_polygon(tripwire["points"]).points,
        direction=f"CROSSING_DIRECTION_{tripwire['direction'].upper()}",
    )


def decode_tripwires(messages: Sequence[pb.Tripwire]) -> list[dict[str, Any]]:
    """Return the fields of each tripwire. Raises InvalidInputError if there are too many tripwires or points."""
    _check_polygon_count(len(messages), "tripwires")
    return [
        {
            "name": tripwire.name,
            "points": _decode_points(tripwire.points, "tripwire"),
            "direction": _decode_enum(
                pb.CrossingDirection, tripwire.direction or pb.CROSSING_DIRECTION_BOTH, "CROSSING_DIRECTION_"
            ),
        }
        for tripwire in messages
    ]


def encode_schedule(schedule: Mapping[str, Any] | None) -> pb.Schedule | None:
    """``schedule`` has the fields of a Schedule, by name."""
    if not schedule:
        return None
    periods = [
        pb.Period(days=[f"WEEKDAY_{day.upper()}" for day in period["days"]], start=period["start"], end=period["end"])
        for period in schedule["periods"]
    ]
    return pb.Schedule(time_zone=schedule["time_zone"], periods=periods)


def decode_schedule(message: pb.Schedule) -> dict[str, Any]:
    """Return the fields of a schedule, or none if it has no periods. Raises InvalidInputError if it has too many."""
    if len(message.periods) > MAX_SCHEDULE_PERIODS:
        raise InvalidInputError(f"a schedule has {len(message.periods)} periods; the limit is {MAX_SCHEDULE_PERIODS}")
    periods = [
        {
            "days": [_decode_enum(pb.Weekday, day, "WEEKDAY_") for day in dict.fromkeys(period.days)],
            "start": period.start,
            "end": period.end,
        }
        for period in message.periods
    ]
    return {"time_zone": message.time_zone, "periods": periods} if periods else {}


def decode_screen_masks(messages: Sequence[pb.Polygon]) -> list[Vertices]:
    """Raises InvalidInputError if there are too many polygons or vertices."""
    _check_polygon_count(len(messages), "screen masks")
    return [_decode_points(polygon.points, "polygon") for polygon in messages]


def _decode_zone(message: pb.Zone) -> dict[str, Any]:
    fields = get_present_fields(message)
    fields.pop("armed", None)  # output only
    return fields | {
        "kind": _decode_enum(pb.ZoneKind, message.kind, "ZONE_KIND_"),
        "polygon": _decode_points(message.polygon.points, "polygon"),
        "anchor": _decode_enum(pb.ZoneAnchor, message.anchor or pb.ZONE_ANCHOR_OVERLAP, "ZONE_ANCHOR_"),
        "schedule": decode_schedule(message.schedule) or None,
    }


def _check_polygon_count(count: int, subject: str) -> None:
    if count > MAX_ZONES:
        raise InvalidInputError(f"{count} {subject} exceed the limit of {MAX_ZONES}; merge some of them")


def _decode_points(points: Sequence[pb.Point], subject: str) -> Vertices:
    if len(points) > MAX_POLYGON_VERTICES:
        raise InvalidInputError(f"a {subject} has {len(points)} vertices; the limit is {MAX_POLYGON_VERTICES}")
    return [(point.x, point.y) for point in points]


def _decode_enum(enum: Any, number: int, prefix: str) -> str:
    """Return the lower-case name without ``prefix``. An unknown number becomes a string that validation rejects."""
    name = enum.Name(number) if number in enum.values() else str(number)
    return str(name.removeprefix(prefix).lower())
