"""The SDK's input types."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from tourwatch.enums import Algorithm, CrossingDirection, PixelFormat, Weekday, ZoneAnchor, ZoneKind


class Point(NamedTuple):
    """From the top left corner: in pixels in a blob, in fractions of the image in a zone or a screen mask."""

    x: float
    y: float


Polygon: TypeAlias = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Pose:
    """In ONVIF's generic units: pan and tilt from -1 to 1, zoom from 0 to 1. None is an axis that the camera lacks."""

    pan: float | None = None
    tilt: float | None = None
    zoom: float | None = None


@dataclass(frozen=True)
class Period:
    """From ``start`` on each of ``days`` until ``end``, both "HH:MM". An end not after the start is on the next day."""

    days: Sequence[Weekday | str]
    start: str
    end: str


@dataclass(frozen=True)
class Schedule:
    """The weekly periods in which a camera or a zone is armed. ``Schedule()`` removes a camera's schedule."""

    time_zone: str = ""  # an IANA name, such as "Europe/Paris"
    periods: Sequence[Period] = ()


@dataclass(frozen=True)
class Tripwire:
    """A named line that raises ``line_crossed``, in fractions of its preset's background."""

    name: str
    points: Polygon
    direction: CrossingDirection | str = CrossingDirection.BOTH


@dataclass(frozen=True)
class Zone:
    """A named area, in fractions of its preset's background. Its settings override the preset's."""

    name: str
    polygon: Polygon
    kind: ZoneKind | str = ZoneKind.INCLUDE
    _: KW_ONLY
    sensitivity: float | None = None
    min_object_area: float | None = None
    max_object_area: float | None = None
    min_duration_seconds: float | None = None
    anchor: ZoneAnchor | str = ZoneAnchor.OVERLAP
    schedule: Schedule | None = None
    armed: bool = field(default=True, compare=False)  # reported by the server, and never sent


@dataclass(frozen=True)
class RawFrame:
    """Uncompressed pixels in a decoder's layout.

    ``strides`` and ``offsets`` are in bytes, one for each plane. Without them, rows and planes have no padding.
    """

    format: PixelFormat | str
    width: int
    height: int
    data: bytes | bytearray | memoryview | NDArray[np.uint8] = field(repr=False)
    strides: Sequence[int] = ()
    offsets: Sequence[int] = ()


# An array is grey, BGR or BGRA, as OpenCV has it. Bytes are a JPEG or PNG file.
Image: TypeAlias = NDArray[np.uint8] | bytes | bytearray | memoryview | RawFrame


@dataclass(frozen=True)
class Frame:
    """One frame of a stream. The fields mean what they mean in ``submit_frame``."""

    image: Image = field(repr=False)
    _: KW_ONLY
    preset: str | None = None
    pose: Pose | None = None
    timestamp: float | datetime | None = None
    frame_id: str | None = None
    learn: bool = True


class Settings(TypedDict, total=False):
    """The settings of a camera or a preset, which docs/settings.md explains. As a keyword, None clears one."""

    algorithm: Algorithm | str | None
    analysis_pixels: int | None
    sensitivity: float | None
    learn: bool | None
    stationary_seconds: float | None
    absorb_seconds: float | None
    min_object_area: float | None
    max_object_area: float | None
    min_duration_seconds: float | None
    clear_seconds: float | None
    left_object_seconds: float | None
    relearn_seconds: float | None
    pose_tolerance: float | None
    discover_presets: bool | None
    max_discovered_presets: int | None
    discovery_expiry_seconds: float | None
    silence_seconds: float | None
    check_time_unit: bool | None
    density_bandwidth_pixels: float | None
    density_threshold: float | None
    search_radius_pixels: int | None
    paper_update: bool | None
    buffer_samples: int | None
    buffer_seconds: float | None
    colour: bool | None
    register_frames: bool | None
