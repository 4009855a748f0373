"""The SDK's enums to and from their numbers in the API."""

from typing import Any, Generic, TypeVar

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from tourwatch import enums
from tourwatch.errors import InvalidArgumentError
from tourwatch.v1 import background_subtraction_pb2 as pb

E = TypeVar("E", bound=enums.StringEnum)


class EnumCodec(Generic[E]):
    def __init__(self, members: type[E], proto_enum: EnumTypeWrapper) -> None:
        self._prefix = proto_enum.Name(0).removesuffix("UNSPECIFIED")
        self._label = self._prefix.lower().replace("_", " ").strip()
        self._enum_type = members
        self._members = {proto_enum.Value(self._prefix + member.name): member for member in members}

    def encode(self, name: E | str) -> Any:
        """The value's full name, or the number of an unknown value. A message's constructor takes either."""
        for member in self._members.values():
            if member == name:
                return self._prefix + member.name
        if isinstance(name, self._enum_type):
            return int(name.removeprefix("unknown_"))
        raise InvalidArgumentError(f"unknown {self._label} {name!r}; use one of {', '.join(self._members.values())}")

    def decode(self, number: int) -> E:
        return self._members.get(number) or self._enum_type(f"unknown_{number}")

    def decode_optional(self, number: int) -> E | None:
        return self.decode(number) if number else None


ALGORITHM = EnumCodec(enums.Algorithm, pb.Algorithm)
CROSSING_DIRECTION = EnumCodec(enums.CrossingDirection, pb.CrossingDirection)
END_REASON = EnumCodec(enums.EndReason, pb.EndReason)
EVENT_KIND = EnumCodec(enums.EventKind, pb.EventKind)
EVENT_PHASE = EnumCodec(enums.EventPhase, pb.EventPhase)
HEALTH_STATE = EnumCodec(enums.HealthState, pb.HealthState)
PIXEL_FORMAT = EnumCodec(enums.PixelFormat, pb.PixelFormat)
STATUS = EnumCodec(enums.Status, pb.Status)
WEEKDAY = EnumCodec(enums.Weekday, pb.Weekday)
ZONE_ANCHOR = EnumCodec(enums.ZoneAnchor, pb.ZoneAnchor)
ZONE_KIND = EnumCodec(enums.ZoneKind, pb.ZoneKind)
