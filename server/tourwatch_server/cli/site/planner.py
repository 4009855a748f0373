"""Plans the calls that make one camera of a server equal to its file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from operator import methodcaller
from typing import Any

from pydantic_core import to_jsonable_python

from tourwatch import Client, Schedule
from tourwatch_server.cli.run.setup import PresetSetup, Setup, convert_to_sdk
from tourwatch_server.cli.site.differences import describe_differences
from tourwatch_server.cli.site.live import LiveCamera
from tourwatch_server.cli.site.references import ReferenceMatcher

_CAMERA_KEYS = ("settings", "screen_masks", "schedule")
_PRESET_KEYS = ("name", "settings", "zones", "tripwires")
_DISPLACED_PREFIX = "displaced-"  # of a discovered preset whose id the file gives to another view
_TRANSFER_TOLERANCE = 0.005  # in fractions of the image; less would report the error of the alignment as a change


@dataclass
class Plan:
    calls: list[Callable[[Client], object]] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # what the calls change, one line each
    retained: list[str] = field(default_factory=list)  # what pruning would delete
    warnings: list[str] = field(default_factory=list)


def plan_camera(camera_id: str, setup: Setup, live: LiveCamera | None, *, prune: bool) -> Plan:
    """``live`` is None if the server lacks the camera. ``prune`` also deletes whatever ``setup`` omits."""
    return _Planner(camera_id, setup, live, prune).create_plan()


def plan_camera_deletion(camera_id: str, *, prune: bool) -> Plan:
    line = f"- {_format_scope(camera_id)}"
    return Plan([methodcaller("delete_camera", camera_id)], [line]) if prune else Plan(retained=[line])


class _Planner:
    def __init__(self, camera_id: str, setup: Setup, live: LiveCamera | None, prune: bool) -> None:
        self._camera_id, self._setup, self._prune = camera_id, setup, prune
        self._is_new = live is None
        self._live = live or LiveCamera(Setup(), {}, {})
        self._live_setups = {preset.id: preset for preset in self._live.setup.presets}  # as of the calls so far
        self._presets = {preset.id: preset for preset in setup.presets}
        self._matcher = ReferenceMatcher(setup, self._live.backgrounds)
        self._plan = Plan()

    def create_plan(self) -> Plan:
        sources = self._find_sources()
        new_ids = self._displace_presets(sources)
        used_ids = self._presets.keys() | {new_ids.get(source_id, source_id) for source_id in sources.values()}
        for preset_id in sorted(self._live_setups.keys() - used_ids):
            line = f"- {_format_scope(self._camera_id, preset_id)}"
            (self._plan.changes if self._prune else self._plan.retained).append(line)
            if self._prune:
                self._add_call("delete_preset", preset_id)
        self._plan_camera_update()
        for preset in self._presets.values():
            source_id = sources.get(preset.id)
            if source_id:
                self._plan.changes.append(f"~ {_format_scope(self._camera_id, source_id)}: renamed to {preset.id}")
                self._plan_rename(new_ids.get(source_id, source_id), preset)
            self._plan_preset_update(preset, source_id)
        return self._plan

    def _find_sources(self) -> dict[str, str]:
        """Maps the id of a preset in the file to that of another preset on the server, whose model it must take."""
        live_ids = {
            preset.id
            for preset in self._live.presets.values()
            if preset.discovered
            or (preset.id not in self._presets and (self._prune or preset.id.startswith(_DISPLACED_PREFIX)))
        }
        learnt_ids = {preset.id for preset in self._live.presets.values() if preset.frames_learnt}
        matches = self._matcher.match_presets(self._presets.keys() - (learnt_ids - live_ids), live_ids)
        return {file_id: live_id for file_id, live_id in matches.items() if file_id != live_id}

    def _displace_presets(self, sources: dict[str, str]) -> dict[str, str]:
        """Frees the ids that the file gives to other views: two servers number the views that they discover alike."""
        new_ids = {}
        free_ids = (
            name
            for number in count(1)
            if (name := f"{_DISPLACED_PREFIX}{number}") not in self._live.presets | self._presets
        )
        for preset in self._presets.values():
            if preset.id not in self._live.presets or not self._live.presets[preset.id].discovered:
                continue
            is_configured = preset.name or preset.zones or preset.tripwires
            if (
                preset.id in sources
                or preset.id in sources.values()
                or (is_configured and self._matcher.is_other_view(preset.id))
            ):
                new_id = new_ids[preset.id] = next(free_ids)
                self._plan_rename(preset.id, PresetSetup(id=new_id))
        return new_ids

    def _plan_rename(self, old_id: str, preset: PresetSetup) -> None:
        """A preset that has learnt nothing takes the model of one that is merged into it."""
        old = self._live_setups.pop(old_id)
        if old.zones or old.tripwires:  # only when pruning
            self._add_call("register_pose", old_id, zones=[], tripwires=[])
        if preset.id not in self._live_setups:
            self._live_setups[preset.id] = PresetSetup(id=preset.id, settings=preset.settings)
            self._add_call("register_pose", preset.id, **preset.settings)
        self._add_call("merge_presets", preset.id, old_id)

    def _plan_camera_update(self) -> None:
        scope = _format_scope(self._camera_id)
        if self._is_new:
            self._plan.changes.append(f"+ {scope}")
        arguments = self._compare_keys(scope, _CAMERA_KEYS, self._live.setup, self._setup, is_new=self._is_new)
        if arguments or self._is_new:
            self._add_call("configure_camera", **arguments)

    def _plan_preset_update(self, preset: PresetSetup, source_id: str | None) -> None:
        """``source_id`` is the preset whose model it takes, if any."""
        scope, old = _format_scope(self._camera_id, preset.id), self._live_setups.get(preset.id)
        if old is None:
            self._plan.changes.append(f"+ {scope}")
            self._plan.calls.append(lambda client: preset.register_preset(client, self._camera_id))
            return
        live_preset = self._live.presets[source_id or preset.id]
        new = self._matcher.transfer_geometry(preset, live_preset.id)
        tolerance = _TRANSFER_TOLERANCE if new and new is not preset else 0.0
        arguments = self._compare_keys(scope, _PRESET_KEYS, old, new or preset, tolerance=tolerance)
        pose = preset.pose.model_dump(exclude_none=True) if preset.pose else {}
        old_pose = old.pose.model_dump(include=set(pose)) if old.pose else {}  # the API cannot remove an axis
        if lines := list(describe_differences(f"{scope}: pose", old_pose, pose)):
            self._plan.changes += lines
            arguments |= pose
        if preset.reference and not live_preset.frames_learnt:
            self._plan.changes.append(f"+ {scope}: reference")
            arguments |= {
                key: convert_to_sdk(key, getattr(preset, key)) for key in ("zones", "tripwires") if key not in arguments
            }
            arguments["reference"] = preset.reference.read_bytes()
        if live_preset.zones_suspended and not (arguments.get("zones") or arguments.get("tripwires")):
            self._plan.warnings.append(f"{scope}: its zones are suspended; draw them again on its current background")
        elif new is None:
            self._plan.warnings.append(
                f"{scope}: its zones and tripwires cannot be transferred from {preset.reference} to its background, "
                "so their coordinates are used unchanged"
            )
        if arguments:
            self._add_call("register_pose", preset.id, **arguments)

    def _compare_keys(
        self,
        scope: str,
        keys: tuple[str, ...],
        old: Setup | PresetSetup,
        new: Setup | PresetSetup,
        *,
        tolerance: float = 0.0,
        is_new: bool = False,
    ) -> dict[str, Any]:
        """Records the differences, and returns the SDK's keyword arguments that remove them."""
        arguments: dict[str, Any] = {}
        for key in keys:
            old_value, new_value = getattr(old, key), getattr(new, key)
            old_json, new_json = (to_jsonable_python(value, exclude_none=True) for value in (old_value, new_value))
            lines = list(describe_differences(f"{scope}: {key}", old_json, new_json, tolerance))
            if not self._prune and (key not in new.model_fields_set or new_value is None):
                self._plan.retained += lines
            elif lines:
                self._plan.changes += [] if is_new else lines
                arguments |= _create_arguments(key, old_value, new_value)
        return arguments

    def _add_call(self, method_name: str, *arguments: object, **keywords: object) -> None:
        self._plan.calls.append(methodcaller(method_name, self._camera_id, *arguments, **keywords))


def _create_arguments(key: str, old_value: Any, new_value: Any) -> dict[str, Any]:
    match key:
        case "settings":
            return {**dict.fromkeys(old_value), **new_value}
        case "name":
            return {key: new_value or ""}
        case "screen_masks":
            return {key: new_value or []}
        case "schedule":
            return {key: convert_to_sdk(key, new_value) or Schedule()}
        case _:
            return {key: convert_to_sdk(key, new_value or [])}


def _format_scope(*ids: str) -> str:
    return "/".join(json.dumps(item_id, ensure_ascii=False) if "/" in item_id else item_id for item_id in ids)
