"""Tests for frames that no model should process: corrupted, obscured, or captured before a move has ended."""

from tourwatch_models.views.camera_motion import CameraMotionDetector
from tourwatch_models.views.frame_quality import (
    Corruption,
    detect_corruption,
    has_faded,
    has_lost_contrast,
    is_blurred_along_one_axis,
    is_featureless,
    is_hazy,
    is_partly_intact,
)
from tourwatch_models.views.template import MAX_SHIFT_PIXELS
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.recognition import ViewMatcher

_CORRUPTION_TIMEOUT_SECONDS = 5.0  # a key frame has arrived by then, so a band in an unknown view is part of the scene
_MIN_SHARPNESS_RATIO = 0.9  # of the view's mean sharpness, for the first frame of a dwell
_MIN_OBJECT_CONTRAST_RATIO = 2.5  # of the view's contrast; illumination seldom changes it this much between visits
_MAX_BLURRED_FRAME_COUNT = 2  # consecutive; a blur that lasts without a shift is rain or a dirty lens
_MIN_BLURRED_SCORE_RATIO = 0.7  # of the view's typical score; with less, the blur may be that of a fast vehicle


class CorruptionDetector:
    """Detects the green, grey or smeared bands that a decoder produces after packet loss."""

    def __init__(self) -> None:
        self._start_time: float | None = None  # of the current run of frames with a band

    def check_frame(self, matcher: ViewMatcher, hint: Preset | None, time: float) -> Corruption | None:
        """Return the kind of band in the frame, or None. A band that the preset's view also has is not corruption."""
        kind = detect_corruption(matcher.thumbnail)
        if not kind:
            self._start_time = None
            return None
        if self._start_time is None:
            self._start_time = time
        has_hint_view = bool(hint and hint.view)
        preset = hint if has_hint_view else next((candidate.key for candidate in matcher.candidates), None)
        if preset and preset.view and (preset.view.is_textureless or matcher.verify_preset(preset)):
            return detect_corruption(matcher.thumbnail, preset.view)
        is_persistent = not has_hint_view and time - self._start_time > _CORRUPTION_TIMEOUT_SECONDS
        return None if is_persistent and kind is not Corruption.GREEN else kind


class MotionBlurDetector:
    """Detects the first and last frames of a move, which are blurred although they have hardly shifted."""

    def __init__(self) -> None:
        self._frame_count = 0

    def check_frame(self, matcher: ViewMatcher, preset: Preset) -> bool:
        """Return whether the whole view of ``preset`` has motion blur."""
        view, match = preset.view, matcher.match_view(preset)
        is_visible = view and match and match.score >= _MIN_BLURRED_SCORE_RATIO * view.typical_score
        is_blurred = view and is_visible and is_blurred_along_one_axis(matcher.thumbnail, view)
        self._frame_count = self._frame_count + 1 if is_blurred else 0
        return 0 < self._frame_count <= _MAX_BLURRED_FRAME_COUNT


def is_obscured(matcher: ViewMatcher, preset: Preset, *, may_be_new_view: bool, was_obscured: bool) -> bool:
    """Return whether the frame lacks the detail of ``preset``, and neither darkness nor another view explains it."""
    thumbnail = matcher.thumbnail
    if preset.view is None or not has_lost_contrast(thumbnail, preset.view):
        return False
    for _, view, match in matcher.accepted_candidates:
        is_visible = view.is_strong_match(match) or is_partly_intact(thumbnail, view, match)
        is_visible &= match.is_confident or not was_obscured  # a view of water has a strong match at a low score
        is_visible |= match.is_confident and thumbnail.is_textureless  # faint, as at dusk or on bare asphalt
        is_visible &= not has_faded(thumbnail, view)
        if not has_lost_contrast(thumbnail, view) or (is_visible and not is_hazy(thumbnail, view)):
            return False
    return is_featureless(thumbnail) or bool(matcher.accepted_candidates) or not may_be_new_view


def has_arrived(matcher: ViewMatcher, motion: CameraMotionDetector, preset: Preset, *, is_requested: bool) -> bool:
    """Return whether a move ended at ``preset`` with this frame. A false negative delays the dwell by one frame.

    ``is_requested`` is whether the request named the preset, which lowers the evidence that is required.
    """
    match = matcher.match_view(preset)
    if preset.view is None or match is None or not match.is_centered(motion.jitter_pixels):
        return False
    is_sharp = (matcher.thumbnail.sharpness >= _MIN_SHARPNESS_RATIO * preset.view.sharpness).all()
    is_certain = is_requested or preset.view.is_strong_match(match)
    if matcher.thumbnail.contrast > _MIN_OBJECT_CONTRAST_RATIO * preset.view.contrast:
        # An object on bare ground determines the sharpness, and lowers the score.
        is_sharp |= not is_blurred_along_one_axis(matcher.thumbnail, preset.view)
        is_certain |= match.is_confident
    is_abrupt = motion.step_pixels > (
        MAX_SHIFT_PIXELS / 3 if is_requested or motion.has_sharpened else 2 * MAX_SHIFT_PIXELS
    )
    has_stopped = motion.has_decelerated or (is_abrupt and not motion.is_decelerating)
    return bool(is_sharp and has_stopped and is_certain) or motion.is_within_jitter
