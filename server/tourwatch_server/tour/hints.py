"""Resolves a request's preset id or pose to the preset that the frame is expected to show."""

from collections.abc import Iterable

from tourwatch_server.presets.config import Pose
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.match import MatchContext, TourFrame
from tourwatch_server.tour.recognition import ViewMatcher


def create_context(frame: TourFrame, predicted_preset: Preset | None) -> MatchContext:
    """``predicted_preset`` is the next in the tour's order, and is expected if the request identifies no preset."""
    requested = frame.preset
    presets: Iterable[Preset] = frame.presets.values()
    if frame.pose and not requested:
        requested = _find_nearest_preset(presets, frame.pose, frame.settings.pose_tolerance)
        if not requested:  # the pose rules out every preset that has one
            presets = [preset for preset in presets if not preset.config.pose]
    matcher = ViewMatcher(frame.thumbnail, presets, requested or predicted_preset)
    return MatchContext(frame, matcher, requested, frame.presets, [])


def get_hint(context: MatchContext) -> Preset | None:
    """Return the requested preset, or else the camera's only preset unless discovery could add a second."""
    frame = context.frame
    if context.requested_preset or frame.pose or len(frame.presets) != 1:
        return context.requested_preset
    (preset,) = frame.presets.values()
    return None if frame.settings.discover_presets and preset.is_initialized else preset


def _find_nearest_preset(presets: Iterable[Preset], pose: Pose, tolerance: float) -> Preset | None:
    distances = {preset: pose.compute_distance(preset.config.pose) for preset in presets if preset.config.pose}
    nearest = min(distances, key=distances.__getitem__, default=None)
    return nearest if nearest and distances[nearest] <= tolerance else None
