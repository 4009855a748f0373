"""Schedules the frames of a dwell that are compared with the view templates, and learnt by them."""

import math

from tourwatch_models.types import Float32Array
from tourwatch_models.views.camera_motion import CameraMotionDetector
from tourwatch_models.views.frame_quality import has_lost_contrast, is_blurred_along_one_axis
from tourwatch_models.views.thumbnail import Thumbnail, compute_mean_difference
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.match import MatchContext, TourFrame

# The interval is a fraction of the dwell so far. Longer saves CPU time, and detects a gradual change later.
_INTERVAL_FRACTION, _MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.2, 1.0, 5.0
_MAX_DRIFT_PIXELS = 1.5  # in thumbnail pixels since the last verification
_MIN_GRADIENT_RATIO = 0.85  # of the mean gradient at the last verification; less may be a cover or lost focus
_MAX_CHANGE_LEVELS = 10  # mean absolute difference from the last verified frame; more may be a close object


class VerificationSchedule:
    def __init__(self, motion: CameraMotionDetector) -> None:
        self.may_have_similar_view = False  # another preset matched at the last verification, or none was tried
        self.is_disturbed = False  # a large change caused the latest verification, so the view must not learn it
        self._motion = motion
        self._due_time, self._verified_drift = -math.inf, motion.total_displacement
        self._verified_grey: Float32Array | None = None
        self._min_gradient = 0.0

    def start_frame(self) -> None:
        self.is_disturbed = False

    def is_due(self, context: MatchContext, preset: Preset) -> bool:
        """Return whether a frame that continues a dwell at ``preset`` must be verified."""
        if preset.view is None or context.frame.time >= self._due_time:
            return True
        self.is_disturbed = self._has_changed(context.frame.thumbnail)
        if self.is_disturbed:
            return True
        drift = self._motion.total_displacement
        if drift is not self._verified_drift and math.dist(drift, self._verified_drift) > _MAX_DRIFT_PIXELS:
            return True
        # Between consecutive frames, a cut to a similar view looks like an object that enters.
        if self.may_have_similar_view and not context.requested_preset:
            return True
        thumbnail = context.frame.thumbnail
        return not self._motion.is_unchanged and (
            has_lost_contrast(thumbnail, preset.view) or is_blurred_along_one_axis(thumbnail, preset.view)
        )

    def record_verification(self, frame: TourFrame) -> None:
        motion, time = self._motion, frame.time
        self._verified_grey = frame.thumbnail.grey
        self._min_gradient = _MIN_GRADIENT_RATIO * frame.thumbnail.mean_gradient
        if self.is_disturbed:
            return
        interval = (
            min(_INTERVAL_FRACTION * motion.static_seconds, _MAX_INTERVAL_SECONDS) if motion.is_scene_unchanged else 0
        )
        self._due_time, self._verified_drift = time + max(interval, _MIN_INTERVAL_SECONDS), motion.total_displacement

    def _has_changed(self, thumbnail: Thumbnail) -> bool:
        if self._verified_grey is None or thumbnail.mean_gradient < self._min_gradient:
            return True
        return compute_mean_difference(thumbnail.grey, self._verified_grey) > _MAX_CHANGE_LEVELS
