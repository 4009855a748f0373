"""Parses ONVIF positions and presets, and filters out the invalid entries that cameras list."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tourwatch import Pose

# Recalling one of these entries runs a command on the camera. Its listed position is meaningless.
_COMMAND_NAME_PATTERN = re.compile(
    r"remote reboot|auto[ -]?flip|back to origin|(call|save|exit) (osd )?menu|call (patrol|pattern|cruise) ?\d*"
    r"|(day|night|day/night auto) mode|(set|save) manual limits|(start|stop)( \w+)? scan(ning)?"
    r"|one-touch (patrol|park)|(wiper|fan|heater|defog|light) (on|off)",
    re.IGNORECASE,
)
_DEFAULT_NAME_PATTERN = re.compile(r"(preset|预置点)?[ _-]*\d*", re.IGNORECASE)
_GENERIC_SPACE_SUFFIX = "/PositionGenericSpace"
_MIN_EMPTY_SLOT_COUNT = 3  # this many entries with an identical position are slots that were never set
_POSE_TOLERANCE = 0.002  # the noise of a stationary camera's reported position, per axis, in generic units
_RANGE_TOLERANCE = 0.01  # a value this far outside its range is a rounding error, and is clamped


class PresetEntry(NamedTuple):
    """As the camera lists it."""

    token: str
    name: str
    pose: Pose | None


class OnvifPreset(NamedTuple):
    token: str
    name: str
    pose: Pose


def parse_pose(vector: Element | None) -> Pose | None:
    """Convert a ``tt:PTZVector``, or return None unless it is in the generic space (pan and tilt -1..1, zoom 0..1).

    Other units, such as degrees, would match the wrong preset.
    """
    if vector is None:
        return None
    pan_tilt, zoom = vector.find("{*}PanTilt"), _parse_coordinate(vector.find("{*}Zoom"), "x", 0)
    if pan_tilt is None:
        return None if zoom is None else Pose(zoom=zoom)
    pan, tilt = _parse_coordinate(pan_tilt, "x", -1), _parse_coordinate(pan_tilt, "y", -1)
    return None if pan is None or tilt is None else Pose(pan, tilt, zoom)


def parse_preset_entry(element: Element) -> PresetEntry:
    """Convert a ``tt:PTZPreset``."""
    name = " ".join(element.findtext("{*}Name", "").split())
    return PresetEntry(element.get("token", ""), name, parse_pose(element.find("{*}PTZPosition")))


def is_same_pose(first: Pose, second: Pose, tolerance: float = _POSE_TOLERANCE) -> bool:
    """Compare the axes that both poses have. ``tolerance`` is per axis, in generic units."""
    axes = ((first.pan, second.pan), (first.tilt, second.tilt), (first.zoom, second.zoom))
    return all(a is None or b is None or abs(a - b) <= tolerance for a, b in axes)


def select_valid_presets(entries: Iterable[PresetEntry]) -> list[OnvifPreset]:
    """Return one preset per stored position, without commands and empty slots."""
    presets_by_pose: defaultdict[Pose, list[OnvifPreset]] = defaultdict(list)
    for token, name, pose in entries:
        if token and pose and not _COMMAND_NAME_PATTERN.fullmatch(name):
            presets_by_pose[pose].append(OnvifPreset(token, name, pose))
    valid_presets = []
    for pose, presets in presets_by_pose.items():
        named_presets = [preset for preset in presets if not _DEFAULT_NAME_PATTERN.fullmatch(preset.name)]
        if len(presets) < _MIN_EMPTY_SLOT_COUNT and any((pose.pan, pose.tilt, pose.zoom)):
            valid_presets.append((named_presets or presets)[0])
        elif len(named_presets) == 1:
            valid_presets += named_presets
    return valid_presets


def _parse_coordinate(axis: Element | None, attribute: str, minimum: float) -> float | None:
    if axis is None or not (axis.get("space") or _GENERIC_SPACE_SUFFIX).endswith(_GENERIC_SPACE_SUFFIX):
        return None
    try:
        value = float(axis.get(attribute, ""))
    except ValueError:
        return None
    clamped = min(max(value, minimum), 1.0)
    return clamped if math.isclose(value, clamped, abs_tol=_RANGE_TOLERANCE) else None
