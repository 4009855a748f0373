"""Commands that change a camera, in two phases.

A ``plan_*`` function validates a command and computes its ``Changes`` without modifying the camera. A store can commit
those before ``apply_changes``, which raises no request error, makes them visible.
"""

import copy
from dataclasses import dataclass

from tourwatch_models import FrameImage
from tourwatch_models.views.template import ViewTemplate
from tourwatch_server.cameras.camera import Camera, get_max_analysis_pixels
from tourwatch_server.cameras.memory_limits import check_model_size
from tourwatch_server.domain.events import EndReason
from tourwatch_server.errors import InvalidInputError, NotReadyError, quote_value
from tourwatch_server.presets.config import CameraConfig, Polygon, PresetConfig
from tourwatch_server.presets.model_handle import ModelHandle
from tourwatch_server.presets.preset import Preset
from tourwatch_server.presets.zone_validation import check_zones, create_zone_context
from tourwatch_server.presets.zones import ZoneSet
from tourwatch_server.settings import Settings
from tourwatch_server.tour.views import create_thumbnail, create_view, invalidate_zones, merge_views


@dataclass(frozen=True)
class PresetChange:
    """The new state of a preset, which is created if it does not exist."""

    config: PresetConfig
    view: ViewTemplate | None
    new_model: ModelHandle | None = None  # None keeps the current model
    is_reset: bool = False  # its status is cleared and its motion events end


@dataclass(frozen=True)
class Changes:
    camera_config: CameraConfig | None = None  # None keeps the current one
    preset_changes: tuple[PresetChange, ...] = ()
    removed_preset: Preset | None = None
    merge_target: Preset | None = None  # takes the place of removed_preset in the tour
    deletes_camera: bool = False


def plan_register_preset(camera: Camera, config: PresetConfig, reference: FrameImage | None) -> Changes:
    """Create or update a preset. ``reference`` becomes its first frame, unless it keeps a model that has learnt."""
    camera.check_preset_limit(config.preset_id)
    settings = camera.resolve_preset_settings(config)
    preset = camera.presets.get(config.preset_id)
    _check_zones(camera, config, camera.config, settings)
    view = preset.view if preset else None
    has_moved = preset is not None and _has_pose_moved(preset.config, config, camera.settings.pose_tolerance)
    if preset and preset.is_initialized and not has_moved and settings.is_model_compatible(preset.settings):
        return Changes(preset_changes=(PresetChange(config, view),))

    if preset and view and _have_zones_changed(preset.config, config):
        view = copy.copy(view)
        view.anchors_zones = False  # the new zones refer to the view that replaces it
    if has_moved:
        config = invalidate_zones(config, view)
    screen_masks = camera.config.screen_masks
    if reference:
        check_model_size(config.preset_id, settings, reference.frame_size, camera.context.config)
        other_settings = (other.settings for other in camera.presets.values() if other is not preset)
        analysis_pixels = get_max_analysis_pixels([camera.settings, settings, *other_settings])
        config, view = create_view(config, view, create_thumbnail(reference, analysis_pixels, screen_masks))
    model = _create_model(config, screen_masks, settings)
    if reference:
        model.apply(reference)
    return Changes(preset_changes=(PresetChange(config, view, model, is_reset=has_moved),))


def plan_configure_camera(camera: Camera, config: CameraConfig) -> Changes:
    """Replace the camera's configuration, and discard the models that are incompatible with the new settings."""
    _, preset_settings = camera.resolve_settings(config)
    for preset in camera.presets.values():
        _check_zones(camera, preset.config, config, preset_settings[preset.id])
    preset_changes = tuple(
        PresetChange(preset.config, preset.view, _create_model(preset.config, config.screen_masks, settings))
        for preset in camera.presets.values()
        if not (settings := preset_settings[preset.id]).is_model_compatible(preset.settings)
    )
    return Changes(config, preset_changes)


def plan_reset_preset(camera: Camera, preset: Preset) -> Changes:
    """The view stays until the next frame, to recognise the preset and to transfer its zones."""
    model = _create_model(preset.config, camera.config.screen_masks, preset.settings)
    return Changes(preset_changes=(PresetChange(preset.config, preset.view, model, is_reset=True),))


def plan_delete_preset(preset: Preset) -> Changes:
    return Changes(removed_preset=preset)


def plan_merge_presets(target: Preset, duplicate: Preset) -> Changes:
    if target is duplicate:
        raise InvalidInputError(f"preset_id and duplicate_id are both {quote_value(target.id)}; name two presets")
    if duplicate.config.zones or duplicate.config.tripwires:
        noun = "zones" if duplicate.config.zones else "tripwires"
        raise NotReadyError(f"preset {quote_value(duplicate.id)} has {noun} that would be lost; remove them first")
    model = None
    if target.view is None and duplicate.is_initialized and target.settings.is_model_compatible(duplicate.settings):
        model = duplicate.model.create_copy()  # a copy, since the duplicate's may be evicted under its own id
        model.configure(target.settings, target.zones.regions)
    change = PresetChange(target.config, merge_views(target.view, duplicate.view), model)
    return Changes(preset_changes=(change,), removed_preset=duplicate, merge_target=target)


def plan_delete_camera() -> Changes:
    return Changes(deletes_camera=True)


def apply_changes(camera: Camera, changes: Changes) -> None:
    """Apply changes that were planned for the camera's current state. The caller removes a deleted camera."""
    if changes.deletes_camera:
        camera.events.end_all_events(EndReason.DELETED)
    if changes.camera_config:
        camera.set_config(changes.camera_config)
    if changes.removed_preset:
        camera.remove_preset(changes.removed_preset, changes.merge_target)
    for change in changes.preset_changes:
        preset = camera.presets.get(change.config.preset_id)
        if preset is None or preset.config is not change.config:
            preset = camera.put_preset(change.config)
        if change.is_reset:
            camera.reset_preset(preset)
        preset.view, preset.model = change.view, change.new_model or preset.model
    if not changes.deletes_camera:
        camera.update_monitors()


def _check_zones(camera: Camera, config: PresetConfig, camera_config: CameraConfig, settings: Settings) -> None:
    """Compare a preset's planned ``config``, ``camera_config`` and effective ``settings`` with the current ones."""
    preset = camera.presets.get(config.preset_id)
    old = create_zone_context(preset.config, camera.config.screen_masks, preset.settings) if preset else None
    check_zones(config.preset_id, create_zone_context(config, camera_config.screen_masks, settings), old)


def _create_model(config: PresetConfig, screen_masks: tuple[Polygon, ...], settings: Settings) -> ModelHandle:
    model = ModelHandle(settings)
    model.configure(settings, ZoneSet(config, screen_masks, settings).regions)
    return model


def _has_pose_moved(old: PresetConfig, new: PresetConfig, tolerance: float) -> bool:
    return bool(old.pose and new.pose and old.pose.compute_distance(new.pose) > tolerance)


def _have_zones_changed(old: PresetConfig, new: PresetConfig) -> bool:
    return (old.zones, old.tripwires, old.zones_suspended) != (new.zones, new.tripwires, new.zones_suspended)
