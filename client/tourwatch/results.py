"""The SDK's result types. The .proto file explains every field."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tourwatch.enums import CrossingDirection, EndReason, EventKind, EventPhase, HealthState, Status
from tourwatch.errors import TourwatchError
from tourwatch.inputs import Point, Polygon, Pose, Schedule, Settings, Tripwire, Zone


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Blob:
    """One connected component of foreground, in the frame's pixels."""

    box: Box
    area: int
    centre: Point
    outline: tuple[tuple[int, int], ...] = field(repr=False)  # empty in an event
    score: float  # 0 to 1
    stationary: bool
    zones: tuple[str, ...]
    track_id: int = 0  # the same for as long as one object is tracked; 0 if it has no track

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for ``json.dumps``."""
        return {
            "box": self.box._asdict(),
            "area": self.area,
            "centre": {"x": round(self.centre.x, 2), "y": round(self.centre.y, 2)},
            "outline": [list(vertex) for vertex in self.outline],
            "score": round(self.score, 4),
            "stationary": self.stationary,
            "zones": list(self.zones),
            "track_id": self.track_id,
        }


@dataclass(frozen=True)
class Registration:
    """The transform from a frame to its preset's background."""

    frame_to_model: tuple[tuple[float, ...], ...]  # the three rows of a homography
    quality: float  # 0 to 1

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for ``json.dumps``."""
        return {"frame_to_model": [list(row) for row in self.frame_to_model], "quality": round(self.quality, 4)}


@dataclass(frozen=True)
class Verdict:
    """The result for one frame. Check ``status`` first: no blobs means "no motion" only if it is "ok"."""

    camera: str
    frame_id: str
    status: Status
    reason: str  # why the status is not "ok", as human-readable text
    preset: str | None
    timestamp: float  # the capture time, in seconds
    width: int
    height: int
    blobs: list[Blob]  # largest first
    foreground_share: float
    registration: Registration | None
    # Height x width, 255 for foreground and 0 for background. None unless it was asked for and the status is "ok".
    mask: NDArray[np.uint8] | None = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for ``json.dumps``, without the mask."""
        return {
            "camera": self.camera,
            "frame_id": self.frame_id,
            "status": self.status.value,
            "reason": self.reason,
            "preset": self.preset,
            "timestamp": self.timestamp,
            "width": self.width,
            "height": self.height,
            "blobs": [blob.to_dict() for blob in self.blobs],
            "foreground_share": round(self.foreground_share, 6),
            "registration": self.registration.to_dict() if self.registration else None,
        }


@dataclass(frozen=True)
class MaskVerdict(Verdict):
    """The result of ``get_mask``."""

    @property
    def array(self) -> NDArray[np.uint8] | None:
        """The mask: height x width, 0 or 255. None unless the status is "ok"."""
        return self.mask


@dataclass(frozen=True)
class RefusedFrame:
    """A stream's outcome for a frame for which ``submit_frame`` would have raised ``error``."""

    frame_id: str
    error: TourwatchError


@dataclass(frozen=True)
class Background:
    """A preset's background image, at its model's analysis size."""

    png: bytes = field(repr=False)
    width: int
    height: int


@dataclass(frozen=True)
class Limits:
    """The server options of these names, and the settings of a camera that sets none."""

    max_cameras: int
    max_presets: int
    max_pixels: int
    max_message_bytes: int
    default_settings: Settings
    memory_budget: int  # in bytes


@dataclass(frozen=True)
class Health:
    """Whether a camera or a preset could detect an intruder now. It does not depend on arming."""

    state: HealthState
    reason: str  # empty while watching
    since: datetime


@dataclass(frozen=True)
class ArmingOverride:
    """What ``set_armed`` has put in place of a camera's schedule."""

    armed: bool
    expires: datetime | None


@dataclass(frozen=True)
class Camera:
    id: str
    settings: Settings  # only those set on this camera
    effective_settings: Settings
    screen_masks: list[Polygon]
    preset_count: int
    preset_in_view: str | None
    status: Status | None  # of the latest frame
    reason: str
    last_frame_time: datetime | None
    frames_per_second: float
    health: Health | None = None  # None if the server does not report it
    armed: bool = True
    arming_override: ArmingOverride | None = None
    schedule: Schedule | None = None
    hold_expires: datetime | None = None
    version: int = 0


@dataclass(frozen=True)
class Preset:
    camera: str
    id: str
    name: str
    pose: Pose | None
    settings: Settings  # only those set on this preset
    effective_settings: Settings
    zones: list[Zone]
    zones_suspended: bool
    discovered: bool
    status: Status | None  # of its latest frame
    reason: str
    last_frame_time: datetime | None
    frames_learnt: int
    revisit_seconds: float | None
    health: Health | None = None  # None if the server does not report it
    tripwires: list[Tripwire] = field(default_factory=list)
    version: int = 0


@dataclass(frozen=True)
class Event:
    """A motion or camera health event. Its start and its end have the same ``id``."""

    id: str
    kind: EventKind
    phase: EventPhase
    camera: str
    preset: str | None
    zone: str | None
    time: datetime  # by the server's clock, in UTC
    frame_id: str | None  # the frame that caused this phase, which the next four fields describe
    timestamp: float | None
    width: int
    height: int
    blobs: list[Blob]
    end_reason: EndReason | None
    detail: str
    preset_name: str = ""
    tripwire: str | None = None
    direction: CrossingDirection | None = None
    has_image: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for ``json.dumps``."""
        return {
            "id": self.id,
            "kind": self.kind.value,
            "phase": self.phase.value,
            "camera": self.camera,
            "preset": self.preset,
            "zone": self.zone,
            "time": self.time.isoformat(timespec="milliseconds"),
            "frame_id": self.frame_id,
            "timestamp": self.timestamp,
            "width": self.width,
            "height": self.height,
            "blobs": [blob.to_dict() for blob in self.blobs],
            "end_reason": self.end_reason.value if self.end_reason else None,
            "detail": self.detail,
            "preset_name": self.preset_name,
            "tripwire": self.tripwire,
            "direction": self.direction.value if self.direction else None,
            "has_image": self.has_image,
        }


@dataclass(frozen=True)
class EventFrame:
    """An event's best frame, and its blobs in that frame."""

    jpeg: bytes = field(repr=False)
    frame_id: str
    timestamp: float  # the capture time, in seconds
    width: int
    height: int
    blobs: list[Blob]


class EventPage(list[Event]):
    """A list of events, newest first. ``next_page_token`` is None on the last page."""

    next_page_token: str | None = None


@dataclass(frozen=True)
class _WatchSignal:
    kind: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for ``json.dumps``."""
        return {"kind": self.kind}


@dataclass(frozen=True)
class EventsMissed(_WatchSignal):
    """Some events were lost to this watcher. The open events follow: treat any other as ended."""

    kind: ClassVar[str] = "events_missed"


@dataclass(frozen=True)
class Heartbeat(_WatchSignal):
    """The watcher is up to date."""

    kind: ClassVar[str] = "heartbeat"
    cursor: str  # resumes from here
