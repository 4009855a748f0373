"""The input and the output of the tour tracker for one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tourwatch_models import Status
from tourwatch_models.types import Homography, Size
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_server.domain.frames import Repetition
from tourwatch_server.presets.config import CameraConfig, Pose
from tourwatch_server.presets.preset import Preset
from tourwatch_server.settings import Settings
from tourwatch_server.tour.actions import Action
from tourwatch_server.tour.recognition import ViewMatcher


class TourFrame(NamedTuple):
    """A frame with its hints, and the current configuration of its camera."""

    thumbnail: Thumbnail
    frame_size: Size
    time: float  # on the capture clock, in seconds
    learn: bool
    preset: Preset | None  # from the request's preset_id
    pose: Pose | None
    presets: Mapping[str, Preset]  # in order of creation
    config: CameraConfig
    settings: Settings
    is_held: bool = False  # the tour is paused on purpose, so an unknown view is neither discovered nor relearnt


@dataclass(slots=True)
class MatchContext:
    """The working state of one match, which ``TourTracker.commit_result`` continues from."""

    frame: TourFrame
    matcher: ViewMatcher
    requested_preset: Preset | None  # by id or by pose
    presets: Mapping[str, Preset]  # frame.presets, except those that an action removes
    actions: list[Action]
    is_verified: bool = False  # the frame was compared with the view templates; most frames of a dwell are not

    def get_initial_transform(self, preset_id: str) -> Homography | None:
        """Return the frame-to-model transform of a reliable view match that is far off centre, or else None.

        The model's search around the identity covers a small offset, and then gives exactly the library's masks.
        """
        preset = self.presets.get(preset_id)
        match = self.matcher.match_view(preset) if preset else None
        return match.get_initial_transform(self.frame.frame_size) if match and not match.is_centered() else None

    def exclude_preset(self, preset: Preset) -> None:
        """Match the rest of this frame as if ``preset`` had already been removed."""
        self.presets = {preset_id: other for preset_id, other in self.presets.items() if other is not preset}
        self.matcher.exclude_preset(preset)


class PresetMatch(NamedTuple):
    """Which preset a frame shows, or why no model may process it. Apply ``actions`` before using ``preset_id``."""

    context: MatchContext
    actions: Sequence[Action]
    preset_id: str  # with a rejection: the requested preset, or ""
    repetition: Repetition
    rejection: Status | None = None
    reason: str = ""  # of the rejection
    nearby_preset_id: str = ""  # the preset that a moving camera is approaching or leaving
    is_new_visit: bool = False
    is_occluded: bool = False  # an object hides most of the view, and the camera has not moved
    initial_transform: Homography | None = None  # frame to model in frame pixels, from the view match on a new visit
