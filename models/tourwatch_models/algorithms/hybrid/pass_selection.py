"""The choice of how much of the last frame's pose, illumination and result is reused."""

from enum import Enum, auto

from tourwatch_models.algorithms.hybrid.background_model import BackgroundModel
from tourwatch_models.algorithms.hybrid.frame_cache import FrameCache


class Pass(Enum):
    INCREMENTAL = auto()
    """Reuses the illumination, evaluates only the active tiles, and updates only the timers."""

    FULL = auto()
    """Fits the illumination, evaluates every tile, and updates the model."""


def select_pass(background: BackgroundModel, frame: FrameCache) -> Pass:
    """Return the cheapest pass that the update schedule permits."""
    if background.tile_gate is None or frame.is_new_visit:
        return Pass.FULL
    seconds_since_update = background.seconds_since_update + frame.elapsed_seconds
    passes = background.parameters.passes
    interval_seconds = passes.stable_interval_seconds if background.is_stable else passes.update_interval_seconds
    return Pass.FULL if seconds_since_update >= interval_seconds else Pass.INCREMENTAL


def can_reuse_pose(background: BackgroundModel, frame: FrameCache, frame_pass: Pass) -> bool:
    """Return whether ``frame_pass`` may be tried at the pose of the last frame, without registration."""
    tracker = background.pose_tracker
    if not tracker.is_steady or frame.is_new_visit:
        return False
    pose_age_seconds = tracker.seconds_since_registration + frame.elapsed_seconds
    return frame_pass is Pass.INCREMENTAL or pose_age_seconds < background.parameters.passes.max_pose_reuse_seconds


def is_discontinuity(background: BackgroundModel, foreground_fraction: float) -> bool:
    """Return whether the foreground has grown so much that a reused pose or illumination is probably wrong."""
    parameters = background.parameters.passes
    limit = background.foreground_fraction * parameters.discontinuity_factor + parameters.discontinuity_margin
    return foreground_fraction > limit
