"""Decides when a new view becomes a preset, and when a discovered preset is removed or merged."""

import math
from collections.abc import Iterable, Mapping, Sequence

from tourwatch_models.views.camera_motion import CameraMotionDetector, FrameTransition
from tourwatch_models.views.frame_quality import MAX_MOTION_BLUR_SHARPNESS, has_motion_blur
from tourwatch_models.views.template import Candidate
from tourwatch_server.presets.config import PresetConfig
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.actions import CreatePreset, MergePresets
from tourwatch_server.tour.match import MatchContext, TourFrame

# (frames, seconds): a stop that reaches any of these pairs is a dwell. A shorter one is a change of direction.
_MIN_DWELLS = ((2, 0.4), (3, 0.15), (6, 0.0))
# A camera that sends its moves has gaps where frames were lost, and these can end in mid-move. After this many gaps
# without a frame in motion, it sends only its dwells, so the frame after a gap shows a preset.
_MIN_GAP_COUNT = 5
_MIN_VISIT_GAP_SECONDS = 10.0  # a longer gap is not frame loss, and suffices alone
_DUPLICATE_SIMILARITY = 0.65  # two parts of one car park can reach 0.5 because of their markings
_MIN_EXPIRY_ROUNDS = 3  # on a slow tour, a preset expires no sooner than this many revisit intervals


class PresetDiscovery:
    """Returns the changes to make, and leaves applying them to its caller."""

    def __init__(self, max_presets: int) -> None:
        self._max_presets = max_presets
        self._provisional_id = ""  # a preset created from a single frame, which may prove to be part of a move
        self._gap_count = _MIN_GAP_COUNT  # since the last frame in motion
        self._last_time = 0.0
        self._start_time: float | None = None  # absence before this server's first frame does not count for expiry

    def plan_preset(
        self, context: MatchContext, motion: CameraMotionDetector
    ) -> tuple[CreatePreset, list[Preset]] | None:
        """Return a preset for a frame that matches none, with the presets to evict for it.

        Returns None if the camera is not dwelling, or if too few presets can be evicted.
        """
        frame, is_dwelling = context.frame, _is_dwelling(motion)
        is_new_visit = motion.transition is FrameTransition.GAP and self._gap_count >= _MIN_GAP_COUNT
        if not is_dwelling and (not is_new_visit or has_motion_blur(frame.thumbnail)):
            return None
        evicted = self._select_evictions(context.presets, frame.settings.max_discovered_presets)
        if evicted is None:
            return None
        number = frame.config.views_discovered + 1
        while (preset_id := f"view-{number}") in context.presets:
            number += 1
        self._provisional_id = "" if is_dwelling else preset_id
        return CreatePreset(PresetConfig(preset_id=preset_id, discovered=True), number), evicted

    def review_provisional_preset(
        self, presets: Mapping[str, Preset], motion: CameraMotionDetector, time: float
    ) -> Preset | None:
        """Call for each frame. Return the provisional preset if it has proved to be part of a move, for removal."""
        self._gap_count = 0 if motion.is_moving else self._gap_count + (motion.transition is FrameTransition.GAP)
        if time - self._last_time > _MIN_VISIT_GAP_SECONDS:
            self._gap_count = _MIN_GAP_COUNT
        self._last_time = time
        if not self._provisional_id or (motion.transition is FrameTransition.STATIC and not _is_dwelling(motion)):
            return None
        preset, self._provisional_id = presets.get(self._provisional_id), ""
        if not (preset and preset.config.discovered):
            return None
        if motion.transition is FrameTransition.CUT and preset.view and preset.model.frames_learnt == 1:
            if preset.view.sharpness.min() < MAX_MOTION_BLUR_SHARPNESS:
                return preset
            if math.isfinite(motion.step_pixels):  # one long step is a cut, and a second one makes it a pan
                self._provisional_id = preset.id
        return preset if motion.is_moving and motion.transition is FrameTransition.SHIFT else None

    def find_expired_presets(self, presets: Iterable[Preset], time: float, expiry_seconds: float) -> list[Preset]:
        if self._start_time is None:
            self._start_time = time
        return [
            preset
            for preset in presets
            if preset.config.discovered
            and time - max(preset.visits.last_seen_time, self._start_time)
            > max(expiry_seconds, _MIN_EXPIRY_ROUNDS * (preset.visits.revisit_seconds or 0))
        ]

    def _select_evictions(self, presets: Mapping[str, Preset], max_discovered_presets: int) -> list[Preset] | None:
        """Only discovered presets with one visit are evicted, so that a tour's presets are safe.

        The newest goes first: on a tour that exceeds the limit, the oldest is the next to be revisited.
        """
        discovered = [preset for preset in presets.values() if preset.config.discovered]
        excess_count = max(0, len(discovered) + 1 - max_discovered_presets, len(presets) + 1 - self._max_presets)
        evictable = [preset for preset in reversed(discovered) if preset.visits.visit_count <= 1]
        return evictable[:excess_count] if excess_count <= len(evictable) else None


def may_create_preset(frame: TourFrame) -> bool:
    """Return whether discovery is on, or the camera is declared as fixed and still needs its one preset.

    A camera that only inherits ``discover_presets = false`` may be about to get its presets from a controller.
    """
    is_declared_fixed = frame.config.settings.get("discover_presets") is False and not frame.presets
    return frame.settings.discover_presets or is_declared_fixed


def plan_merge(candidates: Sequence[Candidate[Preset]], presets: Iterable[Preset]) -> MergePresets | None:
    """Return a merge of the two best ``candidates`` if their views have converged, as night and day views do at dawn.

    ``presets`` are in order of creation. The target is the registered preset, or else the older one.
    """
    if len(candidates) < 2:
        return None
    order = list(presets)
    target, duplicate = sorted(candidates[:2], key=lambda item: (item.key.config.discovered, order.index(item.key)))
    if not duplicate.key.config.discovered or target.view.compute_similarity(duplicate.view) < _DUPLICATE_SIMILARITY:
        return None
    return MergePresets(target.key, duplicate.key)


def _is_dwelling(motion: CameraMotionDetector) -> bool:
    is_long = any(
        motion.static_frame_count >= frames and motion.static_seconds >= seconds for frames, seconds in _MIN_DWELLS
    )
    return is_long and not motion.is_drifting
