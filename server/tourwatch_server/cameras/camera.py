"""One camera and its presets. Every change runs in the camera's scheduler queue, so none needs a lock."""

from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from tourwatch_models import Status
from tourwatch_server.cameras.arming import Arming
from tourwatch_server.cameras.capture_clock import CaptureClock
from tourwatch_server.cameras.context import ServerContext
from tourwatch_server.captions.locator import CaptionLocator
from tourwatch_server.codec.levels import LevelMapper
from tourwatch_server.codec.response import CachedResponse
from tourwatch_server.domain.events import EndReason
from tourwatch_server.errors import LimitError, NotFoundError, quote_value
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.health import HealthMonitor
from tourwatch_server.events.tracking.tracker import TrackIdCounter
from tourwatch_server.presets.config import CameraConfig, Pose, PresetConfig
from tourwatch_server.presets.preset import Preset
from tourwatch_server.settings import Settings
from tourwatch_server.tour.tracker import TourTracker
from tourwatch_server.tour.views import merge_views

RESPONSE_CACHE_SIZE = 64  # responses kept for GetMask and retries; at least as many as the SDK can have in flight
_NEAR_MISS_TOLERANCE_FACTOR = 5  # higher also reports unused presets that the tour passes on its way


class FrameSummary(NamedTuple):
    """The fields of a response that listings, metrics and storage read."""

    status: Status | None = None
    reason: str = ""
    preset_id: str = ""
    foreground_share: float = 0.0
    registration_quality: float | None = None


class Camera:
    def __init__(self, config: CameraConfig, context: ServerContext) -> None:
        self.id = config.camera_id
        self.context = context
        self.config = config
        self.settings = context.config.defaults.apply_overrides(config.settings, is_stored=True)
        self.analysis_pixels = self.settings.analysis_pixels  # the maximum over the camera and its presets
        self.presets: dict[str, Preset] = {}  # in order of creation
        self.events = EventEmitter(self.id, context.events, context.clock, self._get_preset_name)
        self._track_id_counter, self._caption_locator = TrackIdCounter(), CaptionLocator()
        self.arming = Arming(config, self.presets, context.clock)
        self.events.is_armed = self.arming.is_armed
        self.health = HealthMonitor(self.events, context.clock, self.settings, self.presets)
        self.capture_clock = CaptureClock(check_time_unit=self.settings.check_time_unit)
        self.level_mapper = LevelMapper()
        self.tour_tracker = TourTracker(context.config.max_presets)

        self.response_cache: OrderedDict[str, CachedResponse] = OrderedDict()  # by frame id, oldest first
        self.latest_frame = FrameSummary()
        self.last_frame_time: float | None = None  # wall-clock seconds
        self.frame_counts: Counter[Status] = Counter()

    @property
    def current_preset(self) -> Preset | None:
        """The last preset whose model received a frame."""
        return self.presets.get(self.tour_tracker.current_preset_id)

    def get_preset(self, preset_id: str) -> Preset:
        if preset_id not in self.presets:
            raise NotFoundError(
                f"camera {quote_value(self.id)} has no preset {quote_value(preset_id)}; create it with RegisterPose"
            )
        return self.presets[preset_id]

    def check_preset_limit(self, preset_id: str) -> None:
        """Raise LimitError if ``preset_id`` is new and the camera already has ``max_presets``."""
        if preset_id not in self.presets and len(self.presets) >= (limit := self.context.config.max_presets):
            raise LimitError(f"camera {quote_value(self.id)} has reached max_presets ({limit}); delete a preset first")

    def resolve_settings(self, config: CameraConfig) -> tuple[Settings, dict[str, Settings]]:
        """Return the effective settings of the camera, and of each preset by id, that ``config`` would give.

        Raises InvalidInputError if it changes the overrides to invalid ones.
        """
        is_stored = config.settings == self.config.settings
        settings = self.context.config.defaults.apply_overrides(config.settings, is_stored=is_stored)
        return settings, {
            preset.id: settings.apply_overrides(preset.config.settings, is_stored=is_stored)
            for preset in self.presets.values()
        }

    def resolve_preset_settings(self, config: PresetConfig, *, is_stored: bool = False) -> Settings:
        """Return the effective settings of a preset with ``config``, or raise InvalidInputError.

        Overrides that are unchanged, or ``is_stored``, stay valid even if the server's defaults now conflict with them.
        """
        preset = self.presets.get(config.preset_id)
        is_unchanged = preset is not None and preset.config.settings == config.settings
        return self.settings.apply_overrides(config.settings, is_stored=is_stored or is_unchanged)

    def set_config(self, config: CameraConfig) -> None:
        self.settings, preset_settings = self.resolve_settings(config)
        self.config = config
        self.capture_clock.check_time_unit = self.settings.check_time_unit
        for preset in self.presets.values():
            preset.set_config(preset.config, preset_settings[preset.id], config.screen_masks)
        self._update_analysis_pixels()

    def put_preset(self, config: PresetConfig, *, is_stored: bool = False) -> Preset:
        """Create a preset or replace its config, regardless of ``max_presets``."""
        settings, screen_masks = self.resolve_preset_settings(config, is_stored=is_stored), self.config.screen_masks
        if preset := self.presets.get(config.preset_id):
            preset.set_config(config, settings, screen_masks)
        else:
            preset = Preset(
                config,
                settings,
                screen_masks,
                self.events,
                self._track_id_counter,
                self.context.clock.wall(),
                self._caption_locator,
            )
            self.presets[preset.id] = preset
        self._update_analysis_pixels()
        return preset

    def reset_preset(self, preset: Preset) -> None:
        """Make ``preset`` relearn from its next frame."""
        self.tour_tracker.invalidate_preset(preset)
        preset.reset_model(EndReason.DELETED)

    def remove_preset(self, preset: Preset, merge_target: Preset | None = None) -> None:
        """Delete ``preset``. With a ``merge_target``, frames of its view are matched to that preset from now on."""
        del self.presets[preset.id]
        if merge_target:
            merge_target.view = merge_views(merge_target.view, preset.view)
        self.tour_tracker.forget_preset(preset, merge_target)
        self.events.end_all_events(EndReason.DELETED, preset.id)
        if self.latest_frame.preset_id == preset.id:
            self.latest_frame = self.latest_frame._replace(preset_id="")
        self._update_analysis_pixels()

    def update_monitors(self) -> None:
        """Bring health and arming up to date. Call after changing the configuration, the presets or their models."""
        self.arming.config = self.config
        self.health.apply_config(self.settings, self.config.hold_expires)
        self._apply_arming()

    def is_timer_due(self, now: float) -> bool:
        """Return whether ``run_timers`` has work. Safe to call outside the camera's queue."""
        return self.health.is_check_due(now) or self.arming.is_check_due()

    def run_timers(self, now: float) -> None:
        """Apply what depends on the server's clock alone. ``now`` is its monotonic time, in seconds."""
        self.health.check_server_timeouts(now)
        self._apply_arming()

    def find_missed_preset_id(self, pose: Pose) -> str:
        """Return the id of the nearest preset, if ``pose`` is only just outside of ``pose_tolerance``, or ""."""
        distances = (
            (item.config.pose.compute_distance(pose), key) for key, item in self.presets.items() if item.config.pose
        )
        distance, preset_id = min(distances, default=(0.0, ""))
        return preset_id if distance <= _NEAR_MISS_TOLERANCE_FACTOR * self.settings.pose_tolerance else ""

    def record_response(self, response: CachedResponse, wall_time: float) -> None:
        frame = response.frame
        self.response_cache[frame.frame_id] = response
        if len(self.response_cache) > RESPONSE_CACHE_SIZE:
            self.response_cache.popitem(last=False)
        self.frame_counts[frame.status] += 1
        self.last_frame_time = wall_time
        self.latest_frame = FrameSummary(
            frame.status, frame.reason, frame.preset_id, response.foreground_share, response.registration_quality
        )

    def _apply_arming(self) -> None:
        self.arming.record_check()
        self.events.end_disarmed_events()

    def _get_preset_name(self, preset_id: str) -> str:
        return preset.config.name if (preset := self.presets.get(preset_id)) else ""

    def _update_analysis_pixels(self) -> None:
        preset_settings = (preset.settings for preset in self.presets.values())
        self.analysis_pixels = get_max_analysis_pixels([self.settings, *preset_settings])


def get_max_analysis_pixels(settings: Iterable[Settings]) -> int | None:
    """Return the largest ``analysis_pixels`` of ``settings``. None, which is full resolution, is larger than any."""
    values = {item.analysis_pixels for item in settings}
    return None if None in values else max(filter(None, values))
