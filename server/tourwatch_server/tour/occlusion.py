"""Tells a large object from a move of the camera, by the part of the view that stays in position."""

import math

from tourwatch_models.views.blocks import compute_fraction
from tourwatch_models.views.camera_motion import CameraMotionDetector, FrameTransition
from tourwatch_models.views.obstruction import compute_inner_score, count_intact_cells
from tourwatch_models.views.template import ViewMatch
from tourwatch_models.views.thumbnail_kernels import HEIGHT
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.recognition import ViewMatcher

_MAX_OFFSET_PIXELS = 0.5  # between two alignments of a static camera with its view
_MAX_OFFSET_RATIO = 0.25  # of the measured step; the alignment of a camera that moves follows the step
_MIN_INTACT_CELL_COUNT = 3  # either this many intact cells, or _MIN_INNER_SCORE, shows that the view is in position
_MIN_INNER_SCORE = 0.3
_START_SCORE_RATIO, _END_SCORE_RATIO = 0.6, 0.85  # of the view's typical score, at which an occlusion starts and ends
_MIN_VISIBLE_CORRELATION = 0.25  # of a cell that still shows the view
_MIN_VISIBLE_CELL_FRACTION = 0.4  # with fewer such cells, a model cannot estimate pose or illumination
_MAX_OBJECT_TRAVEL_PIXELS = HEIGHT  # an object that fills the frame has left it after this distance
_MAX_CUT_COUNT = 2  # consecutive frames without overlap that an object can cause
_HIDDEN_TIMEOUT_SECONDS = 25.0  # a view that stays completely hidden for longer is reported as unknown
_DISCOVERY_TIMEOUT_SECONDS = 300.0  # and after this long, what hides it may become a preset
_VIEW_FREEZE_SECONDS = 60.0  # an object that stays longer, such as a parked lorry, becomes part of the view


class OcclusionTracker:
    """An occlusion starts when much of a fixed camera's view disappears while the rest stays in position."""

    def __init__(self, motion: CameraMotionDetector) -> None:
        self._motion = motion
        self._preset: Preset | None = None
        self._match: ViewMatch | None = None  # the latest one that located the view of _preset
        self._start_time: float | None = None  # of the occlusion
        self._visible_time = self._time = 0.0
        self._visible_displacement = motion.total_displacement
        self._cut_count = 0

    @property
    def is_occluded(self) -> bool:
        """Whether the camera is assumed to be at its view, however little of it is visible."""
        return self._start_time is not None and self._time - self._visible_time < _HIDDEN_TIMEOUT_SECONDS

    @property
    def is_hidden(self) -> bool:
        """Whether the view is occluded, and the latest frame showed too little of it to locate it."""
        return self.is_occluded and self._visible_time < self._time

    @property
    def blocks_discovery(self) -> bool:
        return self._start_time is not None and self._time - self._visible_time < _DISCOVERY_TIMEOUT_SECONDS

    @property
    def blocks_view_update(self) -> bool:
        return self._start_time is not None and self._time - self._start_time < _VIEW_FREEZE_SECONDS

    def is_mostly_occluded(self, matcher: ViewMatcher) -> bool:
        """Return whether the object covers most of the view's cells.

        The view's score does not tell: on bare ground, one car lowers it as much as a person who fills the frame.
        """
        if not (self.is_occluded and self._preset):
            return False
        if (match := matcher.match_view(self._preset)) is None:
            return True
        return compute_fraction(match.alignment.correlations > _MIN_VISIBLE_CORRELATION) < _MIN_VISIBLE_CELL_FRACTION

    def check_frame(self, matcher: ViewMatcher, current: Preset | None, time: float, *, is_tour: bool) -> bool:
        """Return whether the camera has stayed at a view, even if the motion detector has measured a step.

        ``current`` is the preset of the previous frame, if that was accepted.
        """
        was_hidden, self._time, motion = self.is_hidden, time, self._motion
        preset = current or (self._preset if self.blocks_discovery else None)
        preset = preset or next((candidate.key for candidate in matcher.accepted_candidates), None)
        match = matcher.match_view(preset) if preset else None
        if preset is not self._preset or motion.transition is FrameTransition.GAP:
            self.reset()
        if not (preset and preset.view and match):
            return False
        is_located = (
            count_intact_cells(match) >= _MIN_INTACT_CELL_COUNT or compute_inner_score(match) > _MIN_INNER_SCORE
        )
        if not is_located:
            # An object hides the rest of a view gradually, whereas a cut replaces all of it at once.
            was_visible = not was_hidden and self._match is not None and self._match.is_confident
            is_cut = was_visible and motion.transition is FrameTransition.CUT and not match.is_plausible
            if self._start_time is None or is_cut or self._has_camera_moved(matcher, preset):
                self.reset()
            return self.is_occluded
        offset = (
            math.dist(match.transform.displacement, self._match.transform.displacement) if self._match else math.inf
        )
        step_pixels = math.inf if motion.transition is FrameTransition.STATIC else motion.step_pixels
        is_in_position = offset < min(_MAX_OFFSET_PIXELS, _MAX_OFFSET_RATIO * step_pixels)
        score_ratio = _START_SCORE_RATIO if self._start_time is None else _END_SCORE_RATIO
        is_partial = (
            not is_tour and preset.view.is_established and match.score < score_ratio * preset.view.typical_score
        )
        if is_partial and not is_in_position and self._start_time is not None and not match.is_confident:
            return self.is_occluded  # too little is visible for an accurate alignment
        if not (is_partial and is_in_position):
            self._start_time = None
        elif self._start_time is None:
            self._start_time = time
        self._preset, self._match, self._cut_count = preset, match, 0
        self._visible_time, self._visible_displacement = time, motion.total_displacement
        return is_in_position

    def reset(self) -> None:
        self._preset, self._match, self._start_time = None, None, None

    def _has_camera_moved(self, matcher: ViewMatcher, preset: Preset) -> bool:
        motion = self._motion
        self._cut_count = self._cut_count + 1 if math.isinf(motion.step_pixels) else 0
        return (
            self._cut_count > _MAX_CUT_COUNT
            or math.dist(motion.total_displacement, self._visible_displacement) > _MAX_OBJECT_TRAVEL_PIXELS
            or any(candidate.key is not preset for candidate in matcher.accepted_candidates)
        )
