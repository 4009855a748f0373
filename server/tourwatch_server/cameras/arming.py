"""Whether a camera and its zones are armed, by the server's wall clock."""

import math
from collections.abc import Mapping

from tourwatch_server.clock import Clock
from tourwatch_server.domain.responses import ArmingOverride
from tourwatch_server.presets.config import CameraConfig, Zone
from tourwatch_server.presets.preset import Preset
from tourwatch_server.presets.schedules import is_scheduled

_SCHEDULE_RESOLUTION_SECONDS = 60


class Arming:
    """Safe to read from any thread. ``presets`` is the camera's own mapping, by id."""

    def __init__(self, config: CameraConfig, presets: Mapping[str, Preset], clock: Clock) -> None:
        self.config = config
        self.revision = 0  # incremented at each check
        self._presets, self._clock = presets, clock
        self._unchanged_interval = (-math.inf, math.inf)  # in Unix time, around the latest check

    def is_camera_armed(self) -> bool:
        return is_camera_armed(self.config, self._clock.wall())

    def is_zone_armed(self, zone: Zone) -> bool:
        return self.is_camera_armed() and is_scheduled(zone.schedule, self._clock.wall())

    def is_armed(self, preset_id: str, zone_name: str) -> bool:
        """Return whether objects raise events in a zone, or outside of any if ``zone_name`` is ""."""
        preset = self._presets.get(preset_id)
        zone = next((zone for zone in preset.config.zones if zone.name == zone_name), None) if preset else None
        return self.is_zone_armed(zone) if zone else self.is_camera_armed()

    def is_check_due(self) -> bool:
        """Return whether time alone may have armed or disarmed something since ``record_check``."""
        start_time, end_time = self._unchanged_interval
        return not start_time <= self._clock.wall() < end_time

    def record_check(self) -> None:
        now = self._clock.wall()
        start_time, end_time = -math.inf, math.inf
        zones = (zone for preset in self._presets.values() for zone in preset.config.zones)
        if self.config.schedule or any(zone.schedule for zone in zones):
            start_time = now - now % _SCHEDULE_RESOLUTION_SECONDS
            end_time = start_time + _SCHEDULE_RESOLUTION_SECONDS
        if (override := get_active_override(self.config, now)) and override.expires is not None:
            end_time = min(end_time, override.expires)
        self._unchanged_interval, self.revision = (start_time, end_time), self.revision + 1


def get_active_override(config: CameraConfig, wall_time: float) -> ArmingOverride | None:
    """Return the camera's override unless it has expired at Unix time ``wall_time``, in seconds."""
    override = config.arming_override
    return override if override and (override.expires is None or wall_time < override.expires) else None


def is_camera_armed(config: CameraConfig, wall_time: float) -> bool:
    override = get_active_override(config, wall_time)
    return override.armed if override else is_scheduled(config.schedule, wall_time)
