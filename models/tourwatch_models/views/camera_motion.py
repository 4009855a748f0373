"""Classifies the camera as moving or static. A *step* is its displacement between frames, in thumbnail pixels."""

import math
from enum import Enum, auto

import numpy as np

from tourwatch_models.views.frame_quality import has_motion_blur
from tourwatch_models.views.motion_estimation import Displacement, estimate_displacement
from tourwatch_models.views.static_check import MIN_STEP_PIXELS, StaticCameraCheck
from tourwatch_models.views.template import MAX_SHIFT_PIXELS, ViewTemplate
from tourwatch_models.views.thumbnail import LOW_CONTRAST_LEVELS, Thumbnail

MAX_FRAME_GAP_SECONDS = 1.5  # in a longer gap, the camera can complete a whole move

_RESOLUTION_PIXELS = 0.04  # the shortest measurable step
_MIN_DRIFT_PIXELS = 0.5  # a smaller total offset is the mount settling
_MAX_SWAY_PIXELS = 0.8  # a mount can sway this far in pan and tilt, but not in zoom; registration corrects it
_REFERENCE_LIFETIME_SECONDS = 0.5  # longer detects slower moves, and lets more of the scene change meanwhile
_MIN_BLURRING_STEP_PIXELS = 0.8  # a shorter step cannot cause motion blur
_MAX_STOPPING_STEP_PIXELS = MAX_SHIFT_PIXELS / 2  # a motor slows from a frame width per step to this only to stop
_MAX_ZOOM_OFFSET_PIXELS = 0.8  # nearly 2% of zoom, which jitter cannot cause
_MIN_TEXTURED_FRACTION = 0.75  # of the cells; less texture on a textureless view is an object

_JITTER_ALLOWANCE_PIXELS = 3.0  # the offset that wind can cause before any jitter has been measured
_JITTER_MARGIN = 2.0  # multiple of the measured jitter that a move must exceed
_JITTER_DECAY_SECONDS = 4.0  # time constant of the jitter estimates and of the offset

_BLUR_ONSET_RATIO = 0.8  # of the sharpness of the adjacent frame, along either axis
_RESIDUAL_BLUR_RATIO = 0.88  # of the sharpness before the move, along either axis
_DECELERATING_RATIO = 0.8  # of the previous step's length
_DECELERATED_RATIO = 0.45  # below it, a constant deceleration ends before the next frame
# A motor's consecutive steps agree this closely in direction and length. Lower values take more jitter for moves.
_MIN_MOTOR_COSINE, _MIN_MOTOR_STEP_RATIO = 0.9, 0.7
_MIN_CONTINUATION_COSINE = 0.5  # between consecutive steps of a move in progress
_UNTRACKED_TIMEOUT_SECONDS = 1.0  # a move is assumed to continue this long without overlap, as across blank sky
_BLURRED_TIMEOUT_SECONDS = 5.0  # the same for blurred frames; not longer, as waves resemble motion blur


class FrameTransition(Enum):
    """The relation of a frame to the previous one."""

    GAP = auto()  # unknown: the first frame, a gap in the timestamps, or a new frame size
    CUT = auto()  # the frames do not overlap
    SHIFT = auto()  # the frames overlap, and the camera has moved
    STATIC = auto()  # the same view, apart from jitter


class CameraMotionDetector:
    """Distinguishes motor moves, which keep their direction, from wind-induced jitter, which oscillates."""

    def __init__(self) -> None:
        self.transition = FrameTransition.GAP  # to the latest frame
        self.arrival_transition = FrameTransition.GAP  # the latest one that was not STATIC
        self.is_moving = False
        self.step_pixels = 0.0  # the length of the latest step; infinite if the frames do not overlap
        self.is_unchanged = False  # the latest frame passed the static check, so its motion was not estimated
        self.has_left_view = False  # the current move has exceeded MAX_SHIFT_PIXELS
        self.has_sharpened = False  # the previous frame was blurred relative to the latest
        self.static_frame_count = 0  # since the arrival, including its frame
        self.static_seconds = 0.0  # since the arrival
        self.total_displacement = np.zeros(3)  # the sum of all steps
        self.jitter_pixels = 0.0  # decaying maximum of the steps that were jitter
        self._jitter_offset_pixels = 0.0  # decaying maximum of the offsets that were jitter
        self._static_check = StaticCameraCheck()
        self._reference: Thumbnail | None = None  # the next frame is compared with it
        self._timestamp = self._reference_time = self._last_overlap_time = 0.0
        self._previous_step = np.zeros(3)
        self._offset = np.zeros(3)  # from the last static position
        self._step_ratio = math.nan  # of the latest step's length to the previous one's, within a straight move
        self._has_kept_direction = False  # the latest step continued the previous one
        self._static_sharpness = np.zeros(2)  # of the last frame before the move

    def update_state(
        self, thumbnail: Thumbnail, timestamp: float, *, strict: bool = False, view: ViewTemplate | None = None
    ) -> None:
        """Process the next frame, and update all attributes.

        Args:
            thumbnail: the frame.
            timestamp: its capture time in seconds.
            strict: treat any single step above the measured jitter as a move, as for a camera on a tour.
            view: the view at which the camera was static, if known.
        """
        reference, gap_seconds, self._timestamp = self._reference, timestamp - self._timestamp, timestamp
        self.step_pixels, self.has_sharpened, self.is_unchanged, self._step_ratio = 0.0, False, False, math.nan
        is_consecutive = 0 < gap_seconds <= MAX_FRAME_GAP_SECONDS
        if reference is None or reference.frame_size != thumbnail.frame_size or not is_consecutive:
            self.transition, self.is_moving = FrameTransition.GAP, False
        elif not self.is_moving and self._static_check.is_static(reference, thumbnail, timestamp, strict=strict):
            self.transition, self.is_unchanged = FrameTransition.STATIC, True
        else:
            self._track_motion(reference, thumbnail, strict, view)
        self._update_reference(thumbnail)
        self.has_left_view = self.is_moving and (self.has_left_view or math.hypot(*self._offset) > MAX_SHIFT_PIXELS)
        if self.has_left_view:
            self.jitter_pixels = self._jitter_offset_pixels = 0.0
        if self.transition is FrameTransition.STATIC:
            self._record_static_frame(gap_seconds)
        else:
            self.static_frame_count, self.static_seconds, self.arrival_transition = 1, 0.0, self.transition
        if self.transition is FrameTransition.GAP:
            self.mark_stopped()

    def mark_stopped(self) -> None:
        """End the move, because the caller has identified the latest frame as the first of a dwell."""
        self.is_moving, self._previous_step, self._offset = False, np.zeros(3), np.zeros(3)

    def mark_static(self) -> None:
        """Discard the latest step, because the caller has found that an object caused it."""
        self.mark_stopped()
        self.transition, self.step_pixels, self.has_left_view = FrameTransition.STATIC, 0.0, False

    @property
    def is_scene_unchanged(self) -> bool:
        """Whether most cells are unchanged, and not only the anchor cells."""
        return self.is_unchanged and self._static_check.is_mostly_unchanged

    @property
    def is_drifting(self) -> bool:
        """Whether the recent offset exceeds the jitter, so that the camera may be in a slow move."""
        if self.arrival_transition is FrameTransition.CUT and self.static_frame_count == 2:
            return False  # only a stop explains such a drop in speed
        return math.hypot(*self._offset) > max(self._max_jitter_offset, _MIN_DRIFT_PIXELS)

    @property
    def has_decelerated(self) -> bool:
        return self._step_ratio < _DECELERATED_RATIO

    @property
    def is_decelerating(self) -> bool:
        return _DECELERATED_RATIO <= self._step_ratio < _DECELERATING_RATIO

    @property
    def is_within_jitter(self) -> bool:
        return self.step_pixels < _JITTER_MARGIN * self.jitter_pixels and not self.is_decelerating

    @property
    def _max_jitter_offset(self) -> float:
        return _JITTER_MARGIN * max(self._jitter_offset_pixels, self.jitter_pixels)

    def _update_reference(self, thumbnail: Thumbnail) -> None:
        """Keep an older reference while no motion is measured, so that a slow move accumulates."""
        has_expired = self._timestamp - self._reference_time > _REFERENCE_LIFETIME_SECONDS
        if self.transition is not FrameTransition.STATIC or self.step_pixels or has_expired:
            self._reference, self._reference_time = thumbnail, self._timestamp
            if not self.step_pixels:
                self._previous_step = np.zeros(3)

    def _record_static_frame(self, gap_seconds: float) -> None:
        self.static_frame_count += 1
        self.static_seconds += gap_seconds
        decay = math.exp(-gap_seconds / _JITTER_DECAY_SECONDS)
        self._offset = self._offset * decay
        self._jitter_offset_pixels *= decay
        self.jitter_pixels *= decay

    def _track_motion(self, reference: Thumbnail, current: Thumbnail, strict: bool, view: ViewTemplate | None) -> None:
        self.has_sharpened = _is_blurrier(reference, current)
        has_blurred = _is_blurrier(current, reference)
        if not self.is_moving:
            self._static_sharpness = reference.sharpness
        step = estimate_displacement(reference, current, self.is_moving)
        if step is None:
            self._handle_no_overlap(reference, current, has_blurred, strict)
            return
        if view and not strict and _is_object_on_textureless_view(reference, view):
            step = np.zeros(3)
        self.step_pixels, self._last_overlap_time = math.hypot(*step), self._timestamp
        if not self.step_pixels and not self.is_moving:
            self.transition = FrameTransition.STATIC
            self._static_check.set_anchor_cells(current, self._timestamp)
            return
        strict &= view is not None  # the jitter at a new view has not been measured yet
        if _MAX_STOPPING_STEP_PIXELS < self.step_pixels <= MAX_SHIFT_PIXELS:  # too long for jitter, too short for a cut
            strict |= _is_mostly_textured(reference)  # otherwise it may be a car on a bare road
        self._apply_step(step, has_blurred, strict)

    def _apply_step(self, step: Displacement, has_blurred: bool, strict: bool) -> None:
        self._offset, self.total_displacement = self._offset + step, self.total_displacement + step
        turn_cosine, previous_pixels = _compute_cosine(step, self._previous_step), math.hypot(*self._previous_step)
        if self.is_moving:
            if self._has_kept_direction and turn_cosine > _MIN_CONTINUATION_COSINE:
                self._step_ratio = self.step_pixels / previous_pixels
            self.is_moving = self._continue_move(turn_cosine, previous_pixels)
        else:
            self.is_moving = self._detect_move_start(turn_cosine, previous_pixels, has_blurred, strict)
        self._has_kept_direction = self.step_pixels > MAX_SHIFT_PIXELS or turn_cosine > _MIN_CONTINUATION_COSINE
        self._previous_step = step
        if self.is_moving:
            self.transition = FrameTransition.SHIFT
        elif self.step_pixels > MAX_SHIFT_PIXELS:
            self.transition, self._offset = FrameTransition.CUT, np.zeros(3)
        else:
            self.transition = FrameTransition.STATIC

    def _handle_no_overlap(self, reference: Thumbnail, current: Thumbnail, has_blurred: bool, strict: bool) -> None:
        """The cause is a cut, a fast move, or a lack of texture."""
        self.has_left_view, self._previous_step, self._offset = self.is_moving, np.zeros(3), np.zeros(3)
        is_blurred = has_motion_blur(current)
        is_departure = self.transition is FrameTransition.STATIC and strict and not current.is_textureless
        if not self.is_moving and (is_departure or (is_blurred and has_blurred)):
            self.is_moving, self._last_overlap_time = True, self._timestamp
        if not current.is_textureless:
            is_blurred |= bool((current.sharpness < _RESIDUAL_BLUR_RATIO * self._static_sharpness).any())
        timeout_seconds = _BLURRED_TIMEOUT_SECONDS if is_blurred else _UNTRACKED_TIMEOUT_SECONDS
        self.is_moving &= self._timestamp - self._last_overlap_time < timeout_seconds
        if reference.is_textureless and current.is_textureless and not self.is_moving:
            self.transition, self.step_pixels = FrameTransition.STATIC, 0.0
        else:
            self.transition, self.step_pixels = FrameTransition.CUT, math.inf

    def _detect_move_start(self, turn_cosine: float, previous_pixels: float, has_blurred: bool, strict: bool) -> bool:
        """Return whether the step starts a move: it is abrupt, or it continues a straight path beyond the jitter."""
        if self.transition is FrameTransition.CUT and self.step_pixels < _MAX_STOPPING_STEP_PIXELS:
            return False
        has_reversed = turn_cosine < 0
        min_step_pixels = _MIN_BLURRING_STEP_PIXELS if has_blurred and not strict else MIN_STEP_PIXELS
        jitter_pixels = max(self.jitter_pixels, previous_pixels if has_reversed else 0)
        is_abrupt = (strict or has_blurred) and self.step_pixels > max(_JITTER_MARGIN * jitter_pixels, min_step_pixels)
        is_abrupt &= math.hypot(*self._offset) > _MAX_SWAY_PIXELS or bool(abs(self._offset[2]) > MIN_STEP_PIXELS)
        if has_reversed and not is_abrupt and self.step_pixels < MAX_SHIFT_PIXELS:
            self._record_jitter(previous_pixels)
        is_straight = turn_cosine > _MIN_MOTOR_COSINE and self.step_pixels > _MIN_MOTOR_STEP_RATIO * previous_pixels
        max_offset = max(self._max_jitter_offset, _JITTER_ALLOWANCE_PIXELS)
        exceeds_jitter = math.hypot(*self._offset) > max_offset or abs(self._offset[2]) > _MAX_ZOOM_OFFSET_PIXELS
        return is_abrupt or (is_straight and bool(exceeds_jitter))

    def _continue_move(self, turn_cosine: float, previous_pixels: float) -> bool:
        """Return whether the step continues the move. If not, reset the offset and update the jitter."""
        # An operator may reverse a move, but only jitter reverses after a single step.
        if not self._has_kept_direction and turn_cosine < 0 and self.step_pixels < MAX_SHIFT_PIXELS:
            self.jitter_pixels, self._offset = max(self.jitter_pixels, self.step_pixels, previous_pixels), np.zeros(3)
            self.static_frame_count += 1  # the previous step was jitter too
            return False
        if self.transition is FrameTransition.CUT and self.has_left_view:
            min_step_pixels = _MAX_STOPPING_STEP_PIXELS
        elif turn_cosine > _MIN_CONTINUATION_COSINE or not previous_pixels:
            min_step_pixels = _RESOLUTION_PIXELS
        else:
            min_step_pixels = _JITTER_ALLOWANCE_PIXELS
        if self.step_pixels > max(min_step_pixels, 0 if self.is_decelerating else self.jitter_pixels):
            return True
        if math.hypot(*self._offset) < MAX_SHIFT_PIXELS and self.step_pixels > MIN_STEP_PIXELS:
            self._record_jitter(previous_pixels)
        self._offset = np.zeros(3)
        return False

    def _record_jitter(self, previous_pixels: float) -> None:
        self.jitter_pixels = max(self.jitter_pixels, min(self.step_pixels, _JITTER_MARGIN * previous_pixels))
        offset_pixels = min(math.hypot(*self._offset), MAX_SHIFT_PIXELS / _JITTER_MARGIN)
        self._jitter_offset_pixels = max(self._jitter_offset_pixels, offset_pixels)


def _is_object_on_textureless_view(thumbnail: Thumbnail, view: ViewTemplate) -> bool:
    """In front of a bare wall or road, an object supplies all the texture, so its motion resembles the camera's."""
    has_little_texture = view.is_textureless or view.contrast < min(LOW_CONTRAST_LEVELS, thumbnail.contrast / 2)
    return has_little_texture and (thumbnail.is_textureless or not _is_mostly_textured(thumbnail))


def _is_blurrier(thumbnail: Thumbnail, other: Thumbnail) -> bool:
    (x, y), (other_x, other_y) = thumbnail.sharpness.tolist(), other.sharpness.tolist()
    return bool(x < _BLUR_ONSET_RATIO * other_x or y < _BLUR_ONSET_RATIO * other_y)


def _is_mostly_textured(thumbnail: Thumbnail) -> bool:
    return bool(thumbnail.textured_cells.mean() >= _MIN_TEXTURED_FRACTION)


def _compute_cosine(first: Displacement, second: Displacement) -> float:
    return float(first @ second) / (math.hypot(*first) * math.hypot(*second) + 1e-9)
