"""The API's enums. Each member is a string, and compares equal to its name in lower case."""

import re
from enum import Enum
from typing import Any


class StringEnum(str, Enum):
    """``enum.StrEnum``, which Python 3.10 lacks. A value N that only a newer server knows is ``"unknown_N"``."""

    @classmethod
    def _missing_(cls, value: object) -> Any:
        if not isinstance(value, str) or not re.fullmatch(r"unknown_-?[0-9]+", value):
            return None
        member = str.__new__(cls, value)
        member._name_, member._value_ = value.upper(), value
        return cls._value2member_map_.setdefault(value, member)

    def __str__(self) -> str:
        return str(self.value)


class Status(StringEnum):
    """Only ``OK`` has a mask and blobs: any other status means "not processed", never "no motion"."""

    OK = "ok"
    LEARNING = "learning"
    MOVING = "moving"
    UNKNOWN_VIEW = "unknown_view"
    BAD_FRAME = "bad_frame"
    OBSCURED = "obscured"


class Algorithm(StringEnum):
    KEYPOINT_DENSITY = "keypoint_density"
    MODE_TRACKING = "mode_tracking"
    HYBRID = "hybrid"


class ZoneKind(StringEnum):
    INCLUDE = "include"
    EXCLUDE = "exclude"


class PixelFormat(StringEnum):
    """``BGRX`` also stands for BGRA, and ``RGBA`` for RGBx: the fourth byte is ignored."""

    BGR = "bgr"
    RGB = "rgb"
    BGRX = "bgrx"
    RGBA = "rgba"
    GREY = "grey"
    NV12 = "nv12"
    I420 = "i420"


class EventKind(StringEnum):
    MOTION = "motion"
    STATIONARY = "stationary"
    SCENE_CHANGED = "scene_changed"
    OBSCURED = "obscured"
    VIEW_LOST = "view_lost"
    STREAM_FROZEN = "stream_frozen"
    STREAM_SILENT = "stream_silent"
    ZONES_SUSPENDED = "zones_suspended"
    DETECTION_STALLED = "detection_stalled"
    LINE_CROSSED = "line_crossed"
    OBJECT_LEFT = "object_left"
    OBJECT_REMOVED = "object_removed"


class EventPhase(StringEnum):
    STARTED = "started"
    ENDED = "ended"
    HAPPENED = "happened"


class EndReason(StringEnum):
    CLEARED = "cleared"
    NO_LONGER_OBSERVED = "no_longer_observed"
    DELETED = "deleted"
    RESTART = "restart"


class ZoneAnchor(StringEnum):
    OVERLAP = "overlap"
    FOOT = "foot"


class CrossingDirection(StringEnum):
    """Left and right are as seen in the image when travelling from a tripwire's first point to its last."""

    BOTH = "both"
    LEFT_TO_RIGHT = "left_to_right"
    RIGHT_TO_LEFT = "right_to_left"


class Weekday(StringEnum):
    MONDAY = "monday"
    TUESDAY = "tuesday"
    WEDNESDAY = "wednesday"
    THURSDAY = "thursday"
    FRIDAY = "friday"
    SATURDAY = "saturday"
    SUNDAY = "sunday"


class HealthState(StringEnum):
    """Every state but ``WATCHING``, ``LEARNING`` and ``HELD`` is a fault."""

    WATCHING = "watching"
    LEARNING = "learning"
    STALLED = "stalled"
    SILENT = "silent"
    OBSCURED = "obscured"
    FROZEN = "frozen"
    VIEW_LOST = "view_lost"
    ZONES_SUSPENDED = "zones_suspended"
    HELD = "held"
