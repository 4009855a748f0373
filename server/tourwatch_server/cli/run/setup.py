"""One camera's configuration: the file of ``run --setup``, a run's ``presets.json``, and each file of a site directory.

The field names of the models here are the file's keys.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
)
from pydantic_core import to_jsonable_python

from tourwatch import Camera, Client, Preset, Schedule, Tripwire, Zone
from tourwatch_models import Algorithm
from tourwatch_server.errors import InvalidInputError, check_id
from tourwatch_server.presets import config
from tourwatch_server.settings import Settings
from tourwatch_server.validation import read_toml, validate_model


def _validate_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Checks names and bounds, and converts strings to numbers and booleans."""
    try:
        settings = validate_model(Settings, values, "settings").model_dump(include=set(values), mode="json")
    except InvalidInputError as error:
        raise ValueError(str(error)) from None
    # In Settings, None means the frame's own size. The SDK expresses that as 0, and reads None as the default.
    return {name: 0 if value is None else value for name, value in settings.items()}


_SettingValues = Annotated[dict[str, Any], AfterValidator(_validate_settings)]


def _convert_integer_id(value: object) -> object:
    return str(value) if type(value) is int else value


def _validate_id(value: str, info: ValidationInfo) -> str:
    try:
        return check_id(f"the {info.field_name}", value)
    except InvalidInputError as error:
        raise ValueError(str(error)) from None


def _normalize_day(value: object) -> object:
    """Accepts "Monday" and "mon" for "monday"."""
    return next((day for day in config.WEEKDAYS if str(value).lower() in (day, day[:3])), value)


def _normalize_time(value: object) -> object:
    """Accepts "7:00", and TOML's unquoted 07:00, for "07:00"."""
    if isinstance(value, time):
        return value.isoformat().removesuffix(":00")
    return value.zfill(5) if isinstance(value, str) and value[1:2] == ":" else value


def _normalize_separators(value: object) -> object:
    return value.replace("\\", "/") if isinstance(value, str) else value


def _convert_sdk_value(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return {name: item for name, item in asdict(value).items() if name != "armed"}
    return value


_Id = Annotated[str, BeforeValidator(_convert_integer_id), AfterValidator(_validate_id)]
_TimeOfDay = Annotated[config.TimeOfDay, BeforeValidator(_normalize_time)]
_AcceptsSdkValue = BeforeValidator(_convert_sdk_value)


class PeriodSetup(config.SchedulePeriod):
    days: tuple[Annotated[config.Weekday, BeforeValidator(_normalize_day)], ...] = Field(min_length=1)
    start: _TimeOfDay
    end: _TimeOfDay

    @field_validator("days")
    @classmethod
    def _remove_repeated_days(cls, days: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(days))


class ScheduleSetup(config.Schedule):
    periods: tuple[PeriodSetup, ...] = Field(min_length=1)


class ZoneSetup(config.Zone):
    name: _Id
    kind: Literal["include", "exclude"] = "include"
    schedule: ScheduleSetup | None = None


class TripwireSetup(config.Tripwire):
    name: _Id


_Zones = list[Annotated[ZoneSetup, _AcceptsSdkValue]]
_Tripwires = list[Annotated[TripwireSetup, _AcceptsSdkValue]]
_SDK_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    "zones": TypeAdapter(list[Zone]),
    "tripwires": TypeAdapter(list[Tripwire]),
    "schedule": TypeAdapter(Schedule),
}


def convert_to_sdk(key: str, value: object) -> Any:
    """Returns the SDK's form of the ``value`` of the key "zones", "tripwires" or "schedule". None stays None."""
    return None if value is None else _SDK_ADAPTERS[key].validate_python(to_jsonable_python(value))


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class PresetSetup(_StrictModel):
    """One entry of ``presets``."""

    id: _Id
    name: Annotated[str, BeforeValidator(_convert_integer_id)] | None = None
    pose: Annotated[config.Pose, _AcceptsSdkValue] | None = None
    reference: Annotated[Path, BeforeValidator(_normalize_separators)] | None = None
    """The image by which the view is recognized. In a file, the path is relative to that file."""
    settings: _SettingValues = {}
    zones: _Zones | None = None
    tripwires: _Tripwires | None = None

    @classmethod
    def from_preset(cls, preset: Preset) -> PresetSetup:
        """Returns the configuration of a server's ``preset``, without a reference."""
        return cls.model_validate({name: getattr(preset, name) for name in cls.model_fields if name != "reference"})

    def register_preset(self, client: Client, camera_id: str) -> None:
        """Creates or updates this preset of the camera ``camera_id``."""
        client.register_pose(
            camera_id,
            self.id,
            **dict(self.pose or {}),
            name=self.name,
            reference=self.reference.read_bytes() if self.reference else None,
            zones=convert_to_sdk("zones", self.zones),
            tripwires=convert_to_sdk("tripwires", self.tripwires),
            **self.settings,
        )


class Setup(_StrictModel):
    """A camera's configuration. A field that is None leaves the server's value unchanged."""

    id: _Id | None = None
    """The camera's id in a site directory. ``run`` ignores it."""
    screen_masks: list[list[tuple[float, float]]] | None = None
    settings: _SettingValues = {}
    schedule: Annotated[ScheduleSetup, _AcceptsSdkValue] | None = None
    zones: _Zones | None = None
    """The zones of the preset that ``--preset`` names."""
    tripwires: _Tripwires | None = None
    """The tripwires of the preset that ``--preset`` names."""
    presets: list[PresetSetup] = []

    @classmethod
    def from_camera(cls, camera: Camera, presets: Iterable[Preset]) -> Setup:
        """Returns the configuration of a server's ``camera`` and its ``presets``, without references."""
        values = {name: getattr(camera, name) for name in ("id", "screen_masks", "settings", "schedule")}
        return cls(**values, presets=list(map(PresetSetup.from_preset, presets)))

    @classmethod
    def from_file(cls, path: Path) -> Setup:
        """Reads ``path`` as TOML if it ends in ``.toml``, and otherwise as JSON. Raises ValueError if it is invalid."""
        values = read_toml(path) if path.suffix.lower() == ".toml" else _read_json(path)
        try:
            setup = validate_model(cls, values, f"{path} is not a valid setup file")
        except InvalidInputError as error:
            raise ValueError(str(error)) from None
        for preset in setup.presets:
            preset.reference = preset.reference and path.parent / preset.reference
        return setup

    def add_fixed_preset(self, preset_id: str | None) -> None:
        """Adds the preset of ``--preset``, with the top-level zones and tripwires, which need a ``preset_id``."""
        if preset_id is not None:
            self.presets.append(PresetSetup(id=preset_id, zones=self.zones, tripwires=self.tripwires))
        elif self.zones or self.tripwires:
            key = "zones" if self.zones else "tripwires"
            raise ValueError(f"{key} need a preset: add --preset NAME for a fixed camera, or list them under presets")

    def list_algorithms(self) -> set[Algorithm]:
        """Returns the algorithms that a new camera with this setup can use."""
        camera_algorithm = self.settings.get("algorithm", Settings().algorithm)
        preset_algorithms = (preset.settings.get("algorithm", camera_algorithm) for preset in self.presets)
        return {Algorithm(str(name)) for name in (camera_algorithm, *preset_algorithms)}

    def configure_camera(self, client: Client, camera_id: str) -> None:
        """Sends the settings, screen masks and presets to the camera ``camera_id``, creating it if necessary."""
        schedule = convert_to_sdk("schedule", self.schedule)
        client.configure_camera(camera_id, screen_masks=self.screen_masks, schedule=schedule, **self.settings)
        for preset in self.presets:
            preset.register_preset(client, camera_id)


def parse_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """Returns the validated, typed values of ``assignments``, each of the form NAME=VALUE."""
    settings = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not value:
            raise ValueError(f"--set takes NAME=VALUE, such as sensitivity=0.7, not {assignment!r}")
        settings[name.replace("-", "_")] = value
    return _validate_settings(settings)


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values and values[key] != value:
            raise ValueError(f"the key {key!r} has two values")
        values[key] = value
    return values


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_reject_repeated_keys)
    except ValueError as error:
        raise ValueError(f"{path} is not JSON (a TOML file's name must end in .toml): {error}") from None
