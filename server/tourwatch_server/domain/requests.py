"""The requests of the unary methods other than SubmitFrame, not yet validated. None means "field absent"."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tourwatch_server.domain.events import EventKind, EventPhase
from tourwatch_server.domain.frames import ImageData, MaskEncoding
from tourwatch_server.settings import Overrides

type Vertices = Sequence[tuple[float, float]]
"""The (x, y) vertices of a polygon, in fractions of the image's width and height."""


@dataclass(frozen=True)
class CameraRequest:
    """DeleteCamera and ListPresets; ListCameras, with an empty ``camera_id``; and the base of the other requests."""

    camera_id: str
    serialized: bytes = field(default=b"", kw_only=True, repr=False)  # as received, for forwarding to another replica


@dataclass(frozen=True)
class PresetRequest(CameraRequest):
    """GetBackground, ResetPreset and DeletePreset."""

    preset_id: str


@dataclass(frozen=True)
class RegisterPoseRequest(PresetRequest):
    pose: dict[str, float] | None = None  # by axis name
    settings: Overrides = field(default_factory=dict)
    clear_settings: Sequence[str] = ()
    reference: ImageData | None = None
    name: str | None = None
    zones: list[dict[str, Any]] | None = None  # each has the fields of a Zone
    tripwires: list[dict[str, Any]] | None = None  # each has the fields of a Tripwire
    expected_version: int | None = None


@dataclass(frozen=True)
class ConfigureCameraRequest(CameraRequest):
    settings: Overrides = field(default_factory=dict)
    clear_settings: Sequence[str] = ()
    screen_masks: list[Vertices] | None = None
    schedule: dict[str, Any] | None = None  # the fields of a Schedule; empty to remove it
    expected_version: int | None = None


@dataclass(frozen=True)
class GetMaskRequest(PresetRequest):
    frame_id: str = ""
    encoding: int = MaskEncoding.UNSPECIFIED


@dataclass(frozen=True)
class MergePresetsRequest(PresetRequest):
    duplicate_id: str


@dataclass(frozen=True)
class SetArmedRequest(CameraRequest):
    armed: bool | None  # None clears the override
    duration_seconds: float | None = None


@dataclass(frozen=True)
class HoldTourRequest(CameraRequest):
    duration_seconds: float


@dataclass(frozen=True)
class ListEventsRequest(CameraRequest):
    """An empty filter, ``camera_id`` included, matches everything."""

    preset_id: str = ""
    zone: str = ""
    kinds: Sequence[EventKind] = ()
    phases: Sequence[EventPhase] = ()
    since: float | None = None  # Unix time in seconds, inclusive
    until: float | None = None  # exclusive
    page_size: int = 0
    page_token: str = ""


@dataclass(frozen=True)
class GetEventImageRequest(CameraRequest):
    """``camera_id`` is empty."""

    event_id: str


@dataclass(frozen=True)
class AcknowledgeEventsRequest(CameraRequest):
    """``camera_id`` is empty."""

    consumer: str
    cursor: str
