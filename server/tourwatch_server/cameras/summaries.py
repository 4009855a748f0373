"""Summarises the current state of a camera and its presets, for responses and stored listings."""

from tourwatch_models import Status
from tourwatch_server.cameras.arming import get_active_override, is_camera_armed
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.domain.responses import CameraSummary, PresetListing, PresetSummary
from tourwatch_server.presets.config import CameraConfig
from tourwatch_server.presets.preset import Preset
from tourwatch_server.settings import Settings


def summarize_camera(
    camera: Camera, config: CameraConfig | None = None, settings: Settings | None = None
) -> CameraSummary:
    """A planned ``config``, with its effective ``settings``, replaces the camera's current one."""
    config, frame, wall_time = config or camera.config, camera.latest_frame, camera.context.clock.wall()
    is_held = config.hold_expires != camera.config.hold_expires or camera.health.hold.is_active()
    return CameraSummary(
        camera_id=camera.id,
        settings=config.settings,
        effective_settings=dict(settings or camera.settings),
        screen_masks=config.screen_masks,
        preset_count=len(camera.presets),
        preset_in_view=frame.preset_id if frame.status in (Status.OK, Status.LEARNING) else "",
        status=frame.status,
        reason=frame.reason,
        last_frame_time=camera.last_frame_time,
        frames_per_second=camera.health.get_frame_rate(camera.context.clock.monotonic()),
        schedule=config.schedule.model_dump() if config.schedule else None,
        health=camera.health.camera_health,
        armed=is_camera_armed(config, wall_time),
        arming_override=get_active_override(config, wall_time),
        hold_expires=config.hold_expires if is_held else None,
        version=config.version,
    )


def summarize_preset(camera: Camera, preset: Preset) -> PresetSummary:
    config = preset.config
    return PresetSummary(
        camera_id=camera.id,
        preset_id=preset.id,
        name=config.name,
        pose=dict(config.pose) if config.pose else None,
        settings=config.settings,
        effective_settings=dict(preset.settings),
        zones=[zone.model_dump() | {"armed": camera.arming.is_zone_armed(zone)} for zone in config.zones],
        zones_suspended=config.zones_suspended,
        discovered=config.discovered,
        status=preset.status,
        reason=preset.reason,
        last_frame_time=preset.last_frame_time,
        frames_learnt=preset.model.frames_learnt,
        revisit_seconds=preset.visits.revisit_seconds,
        health=camera.health.get_preset_health(preset.id),
        tripwires=[tripwire.model_dump() for tripwire in config.tripwires],
        version=config.version,
    )


def list_presets(camera: Camera) -> PresetListing:
    """Return the camera and its presets, ordered by id. Safe to call outside the camera's queue."""
    presets = [summarize_preset(camera, preset) for _, preset in sorted(camera.presets.copy().items())]
    return PresetListing(summarize_camera(camera), presets)
