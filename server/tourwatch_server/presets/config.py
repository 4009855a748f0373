"""Immutable configuration of cameras and presets. The field names are the keys of the stored JSON."""

import re
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from tourwatch_server.domain.limits import MAX_POLYGON_VERTICES, MAX_SCHEDULE_PERIODS
from tourwatch_server.domain.responses import ArmingOverride
from tourwatch_server.settings import Overrides, check_area_range

_PAN_PERIOD = 2.0  # pan wraps from 1 to -1


def _check_polygon_area(vertices: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if np.linalg.matrix_rank(np.subtract(vertices, vertices[0]), tol=1e-9) < 2:
        raise ValueError("its vertices lie on one line")
    return vertices


def _check_line_length(vertices: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if len(set(vertices)) < 2:
        raise ValueError("its points are all equal")
    return vertices


def _check_time_of_day(text: str) -> str:
    if not re.fullmatch(r"([01][0-9]|2[0-3]):[0-5][0-9]|24:00", text):
        raise ValueError('write a time as "HH:MM", from "00:00" to "24:00"')
    return text


def _check_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError('there is no such time zone; use an IANA name, such as "Europe/Paris"') from None
    return name


Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)  # indexed by ``datetime.weekday``
TimeOfDay = Annotated[str, AfterValidator(_check_time_of_day)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[
    tuple[tuple[Fraction, Fraction], ...],  # (x, y), as fractions of the image's width and height
    Field(min_length=3, max_length=MAX_POLYGON_VERTICES),
    AfterValidator(_check_polygon_area),
]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Pose(_FrozenModel):
    """A PTZ position in ONVIF's generic units. An axis that the camera lacks is None."""

    pan: float | None = Field(None, ge=-1, le=1)
    tilt: float | None = Field(None, ge=-1, le=1)
    zoom: float | None = Field(None, ge=0, le=1)

    def compute_distance(self, other: Pose) -> float:
        """Return the Chebyshev distance over the axes that both poses have, or infinity if there is no such axis."""
        differences = [
            abs(first - second)
            for first, second in ((self.tilt, other.tilt), (self.zoom, other.zoom))
            if first is not None and second is not None
        ]
        if self.pan is not None and other.pan is not None:
            pan_difference = abs(self.pan - other.pan)
            differences.append(min(pan_difference, _PAN_PERIOD - pan_difference))
        return max(differences, default=float("inf"))


class SchedulePeriod(_FrozenModel):
    """Starts on each of ``days``. An ``end`` that is not after ``start`` is on the next day."""

    days: tuple[Weekday, ...] = Field(min_length=1, max_length=len(WEEKDAYS))
    start: TimeOfDay
    end: TimeOfDay

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.start == "24:00":
            raise ValueError('start is "24:00"; use "00:00" on the next day')
        return self


class Schedule(_FrozenModel):
    """The weekly periods in which a camera or a zone is armed."""

    time_zone: Annotated[str, AfterValidator(_check_time_zone)]
    periods: tuple[SchedulePeriod, ...] = Field(min_length=1, max_length=MAX_SCHEDULE_PERIODS)


class Tripwire(_FrozenModel):
    """A polyline in model coordinates. Left and right are as seen in the image, facing along the line."""

    name: str
    points: Annotated[
        tuple[tuple[Fraction, Fraction], ...],
        Field(min_length=2, max_length=MAX_POLYGON_VERTICES),
        AfterValidator(_check_line_length),
    ]
    direction: Literal["both", "left_to_right", "right_to_left"] = "both"


class Zone(_FrozenModel):
    """A polygon in model coordinates. A setting that is None is inherited from the preset."""

    name: str
    kind: Literal["include", "exclude"]
    polygon: Polygon
    sensitivity: Fraction | None = None
    min_object_area: Fraction | None = None
    max_object_area: Fraction | None = None
    min_duration_seconds: float | None = Field(None, ge=0)
    anchor: Literal["overlap", "foot"] = "overlap"
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _check_areas(self) -> Self:
        check_area_range(self.min_object_area or 0, 1 if self.max_object_area is None else self.max_object_area)
        return self

    @model_validator(mode="after")
    def _check_exclude_options(self) -> Self:
        if self.kind == "exclude" and (self.schedule or self.anchor != "overlap"):
            raise ValueError("an exclude zone always excludes its pixels; set schedule and anchor on an include zone")
        return self


class PresetConfig(_FrozenModel):
    preset_id: str
    name: str = ""
    pose: Pose | None = None
    settings: Overrides = Field(default_factory=dict)
    zones: tuple[Zone, ...] = ()
    zones_suspended: bool = False
    discovered: bool = False  # created by discovery and never registered since, so it can expire
    tripwires: tuple[Tripwire, ...] = ()
    version: int = 1

    def suspend_zones(self) -> Self:
        """Return a copy whose zones and tripwires, if there are any, are suspended."""
        return self.model_copy(update={"zones_suspended": bool(self.zones or self.tripwires)})


class CameraConfig(_FrozenModel):
    camera_id: str
    settings: Overrides = Field(default_factory=dict)
    screen_masks: tuple[Polygon, ...] = ()
    views_discovered: int = 0  # the number in the latest discovered preset's id, so that no id is reused
    schedule: Schedule | None = None
    arming_override: ArmingOverride | None = None
    hold_expires: float | None = None  # Unix time in seconds
    version: int = 1
