"""One preset of a camera: its configuration, its model and its latest result."""

from tourwatch_models import FrameImage, Status
from tourwatch_models.views.template import ViewTemplate
from tourwatch_server.captions.locator import CaptionLocator
from tourwatch_server.codec.response import CachedResponse
from tourwatch_server.domain.events import EndReason
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.preset_events import PresetEvents
from tourwatch_server.events.tracking.tracker import TrackIdCounter
from tourwatch_server.presets.config import Polygon, PresetConfig
from tourwatch_server.presets.model_handle import ModelHandle
from tourwatch_server.presets.visit_statistics import VisitStatistics
from tourwatch_server.presets.zones import ZoneSet
from tourwatch_server.settings import Settings


class PreviewBuffer:
    """Holds a preset's latest frame while the console displays it."""

    latest_frame: tuple[FrameImage, CachedResponse] | None = None


class Preset:
    def __init__(
        self,
        config: PresetConfig,
        settings: Settings,
        screen_masks: tuple[Polygon, ...],
        events: EventEmitter,
        track_id_counter: TrackIdCounter,
        created_at: float,
        caption_locator: CaptionLocator,
    ) -> None:
        self.id = config.preset_id
        self.created_at = created_at  # wall-clock seconds
        self.model = ModelHandle(settings)
        self.view: ViewTemplate | None = None  # stored with the model, but never evicted from memory
        self.visits = VisitStatistics()
        self.motion_events = PresetEvents(self.id, events, track_id_counter, caption_locator)
        self.preview_buffer: PreviewBuffer | None = None

        # Of the latest frame. All but the response are stored, so they survive a restart.
        self.latest_response: CachedResponse | None = None
        self.status: Status | None = None
        self.reason = ""
        self.last_frame_time: float | None = None  # wall-clock seconds
        self.set_config(config, settings, screen_masks)

    @property
    def is_initialized(self) -> bool:
        """Whether the model has learnt at least one frame."""
        return self.model.frames_learnt > 0

    @property
    def expects_visits(self) -> bool:
        """False for a bare pose, which may be one of a camera's many stored positions that its tour omits."""
        return bool(self.config.pose is None or self.config.zones or self.config.tripwires or self.view)

    def set_config(self, config: PresetConfig, settings: Settings, screen_masks: tuple[Polygon, ...]) -> None:
        """``settings`` are the camera's with ``config.settings`` applied; ``screen_masks`` are the camera's."""
        self.config, self.settings = config, settings
        self.zones = ZoneSet(config, screen_masks, settings)
        self.model.configure(settings, self.zones.regions)
        self.motion_events.set_rules(self.zones, settings)

    def reset_model(self, end_reason: EndReason) -> None:
        """Discard the model and its latest result, and end its open motion events with ``end_reason``."""
        self.model.reset()
        self.latest_response, self.status, self.reason = None, None, ""
        self.motion_events.end_all_events(end_reason)

    def record_response(self, response: CachedResponse, image: FrameImage, wall_time: float) -> None:
        self.latest_response, self.last_frame_time = response, wall_time
        self.status, self.reason = response.frame.status, response.frame.reason
        if preview_buffer := self.preview_buffer:
            preview_buffer.latest_frame = image, response
