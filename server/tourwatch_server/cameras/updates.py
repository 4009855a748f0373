"""Validates a request's changes and merges them into a camera's or a preset's configuration."""

from collections.abc import Sequence
from typing import Any

from tourwatch_server.domain.limits import MAX_POLYGON_VERTICES
from tourwatch_server.domain.requests import ConfigureCameraRequest, RegisterPoseRequest
from tourwatch_server.errors import InvalidInputError, check_id, quote_value
from tourwatch_server.presets.config import CameraConfig, Pose, PresetConfig, Tripwire, Zone
from tourwatch_server.settings import CAMERA_ONLY_SETTINGS, Overrides, Settings
from tourwatch_server.validation import validate_model

_POSE_HINT = "pan and tilt range from -1 to 1 (degrees divided by 180), zoom from 0 to 1"
_POLYGON_HINT = f"a polygon has 3 to {MAX_POLYGON_VERTICES} vertices, in fractions of the image from 0 to 1"
_LINE_HINT = f"a tripwire has 2 to {MAX_POLYGON_VERTICES} points, in fractions of the image from 0 to 1"


def parse_pose(axes: dict[str, float], old: Pose | None = None) -> Pose:
    """Validate a pose given by axis name. Axes that are absent keep their values from ``old``."""
    if not axes:
        raise InvalidInputError("the pose has no axis; set pan, tilt or zoom, or omit the pose")
    return validate_model(Pose, (old.model_dump() if old else {}) | axes, "pose", dict.fromkeys(axes, _POSE_HINT))


def update_preset_config(old: PresetConfig, request: RegisterPoseRequest) -> PresetConfig:
    """Return ``old`` with the request's changes. The values of settings are validated when they are resolved."""
    settings = _update_settings(old.settings, request.settings, request.clear_settings)
    if camera_only := CAMERA_ONLY_SETTINGS.intersection(settings):
        raise InvalidInputError(f"{min(camera_only)} is a setting of the whole camera; set it with ConfigureCamera")
    changes: dict[str, Any] = {"settings": settings, "discovered": False}
    if request.pose is not None:
        changes["pose"] = parse_pose(request.pose, old.pose)
    if request.name is not None:
        changes["name"] = request.name and check_id("name", request.name)
    if request.zones is not None:
        changes |= {"zones": _parse_named_items(Zone, request.zones), "zones_suspended": False}
    if request.tripwires is not None:
        changes["tripwires"] = _parse_named_items(Tripwire, request.tripwires)
        if not old.zones:  # otherwise the suspension lasts until the zones are set
            changes["zones_suspended"] = False
    return old.model_copy(update=changes)


def update_camera_config(old: CameraConfig, request: ConfigureCameraRequest) -> CameraConfig:
    """Return ``old`` with the request's changes. The values of settings are validated when they are resolved."""
    values = dict(old, settings=_update_settings(old.settings, request.settings, request.clear_settings))
    if request.screen_masks is not None:
        values["screen_masks"] = request.screen_masks
    if request.schedule is not None:
        values["schedule"] = request.schedule or None
    return validate_model(CameraConfig, values, "camera", {"screen_masks": _POLYGON_HINT})


def _update_settings(old: Overrides, new: Overrides, cleared_names: Sequence[str]) -> Overrides:
    for name in cleared_names:
        if name not in Settings.model_fields:
            raise InvalidInputError(f"clear_settings contains {quote_value(name)}; use the name of a field of Settings")
        if name in new:
            raise InvalidInputError(f"{name} is both set and cleared; remove it from settings or from clear_settings")
    return {name: value for name, value in old.items() if name not in cleared_names} | new


def _parse_named_items[Item: (Zone, Tripwire)](
    model: type[Item], item_fields: Sequence[dict[str, Any]]
) -> tuple[Item, ...]:
    noun, hints = model.__name__.lower(), {"polygon": _POLYGON_HINT, "points": _LINE_HINT}
    items: dict[str, Item] = {}
    for fields in item_fields:
        name = check_id(f"a {noun}'s name", fields.get("name", ""))
        if name in items:
            raise InvalidInputError(f"two {noun}s are called {quote_value(name)}; {noun} names must be unique")
        items[name] = validate_model(model, fields, f"{noun} {quote_value(name)}", hints)
    return tuple(items.values())
