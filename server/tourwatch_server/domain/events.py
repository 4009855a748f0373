"""Events, as the API defines them."""

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple, Self

from tourwatch_models.masks.blobs import Box
from tourwatch_models.types import Size


class _OpenEnum(IntEnum):
    """Has the values of the API's enum, and accepts others: a newer replica may write them to the shared log."""

    @classmethod
    def _missing_(cls, value: Any) -> Self:
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_{value}", value
        return member


class EventKind(_OpenEnum):
    MOTION = 1
    STATIONARY = 2
    SCENE_CHANGED = 3
    OBSCURED = 4
    VIEW_LOST = 5
    STREAM_FROZEN = 6
    STREAM_SILENT = 7
    ZONES_SUSPENDED = 8
    DETECTION_STALLED = 9
    LINE_CROSSED = 10
    OBJECT_LEFT = 11
    OBJECT_REMOVED = 12


INSTANT_KINDS = frozenset({EventKind.SCENE_CHANGED, EventKind.LINE_CROSSED, EventKind.OBJECT_REMOVED})
"""The kinds whose only phase is HAPPENED. No other kind has that phase."""


class EventPhase(_OpenEnum):
    STARTED = 1
    ENDED = 2
    HAPPENED = 3


class EndReason(_OpenEnum):
    UNSPECIFIED = 0
    CLEARED = 1
    NO_LONGER_OBSERVED = 2
    DELETED = 3
    RESTART = 4


class CrossingDirection(_OpenEnum):
    UNSPECIFIED = 0
    BOTH = 1
    LEFT_TO_RIGHT = 2
    RIGHT_TO_LEFT = 3


class EventFrame(NamedTuple):
    """The frame that caused a phase of an event."""

    frame_id: str
    capture_time_seconds: float
    size: Size

    @classmethod
    def from_capture_time(cls, seconds: float) -> Self:
        """For a phase that no frame caused."""
        return cls("", seconds, Size(0, 0))


class EventBlob(NamedTuple):
    """A blob without its outline, in frame pixels."""

    box: Box
    area_pixels: int
    center: tuple[float, float]
    score: float
    stationary: bool
    zones: tuple[str, ...]
    track_id: int = 0  # 0 if it has no track


@dataclass(frozen=True, slots=True)
class Event:
    """One phase of an event. The start and the end have the same ``event_id``."""

    event_id: str
    kind: EventKind
    phase: EventPhase
    camera_id: str
    preset_id: str = ""
    zone: str = ""
    time: float = 0.0  # Unix time in seconds, by the server's clock
    frame: EventFrame | None = None
    blobs: tuple[EventBlob, ...] = ()
    end_reason: EndReason = EndReason.UNSPECIFIED
    detail: str = ""
    preset_name: str = ""
    tripwire: str = ""
    direction: CrossingDirection = CrossingDirection.UNSPECIFIED
    has_image: bool = False

    def create_end_event(self, reason: EndReason, time: float, frame: EventFrame | None = None) -> Event:
        """Return the ENDED phase of this event, at Unix time ``time``. ``frame`` defaults to an estimated time."""
        if frame is None:
            clock_offset = self.frame.capture_time_seconds - self.time if self.frame else 0.0
            frame = EventFrame.from_capture_time(time + clock_offset)
        return replace(self, phase=EventPhase.ENDED, time=time, frame=frame, blobs=(), end_reason=reason, detail="")


class WatchSignal(Enum):
    HEARTBEAT = auto()  # the watcher is up to date
    EVENTS_MISSED = auto()  # events after the watcher's cursor are no longer retained


class WatchUpdate(NamedTuple):
    """One item of an event stream."""

    cursor: str  # resumes the stream after this item; empty while the open events are listed
    content: Event | WatchSignal
