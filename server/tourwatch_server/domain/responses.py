"""The results of the unary methods other than SubmitFrame. The .proto documents each field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tourwatch_models import Status
from tourwatch_server.domain.events import Event, EventBlob, EventFrame
from tourwatch_server.domain.health import Health
from tourwatch_server.domain.requests import Vertices
from tourwatch_server.settings import Overrides


class ArmingOverride(NamedTuple):
    armed: bool
    expires: float | None  # Unix time in seconds; None if it does not expire


@dataclass(frozen=True)
class CameraSummary:
    """The API's ``Camera``."""

    camera_id: str
    settings: Overrides
    effective_settings: Overrides
    screen_masks: Sequence[Vertices]
    preset_count: int
    preset_in_view: str
    status: Status | None  # None before the first frame
    reason: str
    last_frame_time: float | None  # Unix time in seconds
    frames_per_second: float
    health: Health | None = None
    armed: bool = True
    arming_override: ArmingOverride | None = None
    schedule: dict[str, Any] | None = None  # the fields of a Schedule
    hold_expires: float | None = None  # Unix time in seconds
    version: int = 1


@dataclass(frozen=True)
class PresetSummary:
    """The API's ``Preset``."""

    camera_id: str
    preset_id: str
    name: str
    pose: dict[str, float | None] | None  # by axis name
    settings: Overrides
    effective_settings: Overrides
    zones: list[dict[str, Any]]  # each has the fields of a Zone, and may have "armed"
    zones_suspended: bool
    discovered: bool
    status: Status | None  # None before the first frame
    reason: str
    last_frame_time: float | None  # Unix time in seconds
    frames_learnt: int
    revisit_seconds: float | None
    health: Health | None = None
    tripwires: Sequence[dict[str, Any]] = ()  # each has the fields of a Tripwire
    version: int = 1


@dataclass(frozen=True)
class PresetListing:
    camera: CameraSummary
    presets: list[PresetSummary]


@dataclass(frozen=True)
class MaskResponse:
    serialized_frame_response: bytes  # from ``CachedResponse.serialize``


@dataclass(frozen=True)
class BackgroundResponse:
    png: bytes
    width: int
    height: int


@dataclass(frozen=True)
class EventPage:
    events: Sequence[Event]  # newest first
    next_page_token: str  # empty on the last page


@dataclass(frozen=True)
class EventImage:
    jpeg: bytes
    frame: EventFrame
    blobs: Sequence[EventBlob]


@dataclass(frozen=True)
class Limits:
    max_cameras: int
    max_presets: int
    max_pixels: int
    max_message_bytes: int
    default_settings: Overrides
    memory_budget: int  # in bytes
