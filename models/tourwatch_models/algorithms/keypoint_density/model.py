"""The ``keypoint_density`` model: foreground is where keypoints do not match the background's (Guillot et al.)."""

from functools import cached_property

import cv2
import numpy as np

from tourwatch_models.algorithms.base import Model, ModelInput, ModelOutput
from tourwatch_models.algorithms.keypoint_density.background import KeypointBackground
from tourwatch_models.algorithms.keypoint_density.change_detection import Changes, detect_changes
from tourwatch_models.algorithms.keypoint_density.matching import Features, compute_threshold_map
from tourwatch_models.algorithms.keypoint_density.segmentation import Segmentation
from tourwatch_models.algorithms.keypoint_density.warped_frame import View, WarpedFrame
from tourwatch_models.geometry import IDENTITY, Registration, compute_max_shift
from tourwatch_models.illumination import match_illumination
from tourwatch_models.registration import ImageRegistrar, RegistrationFailure, warp_to_model
from tourwatch_models.result import Status
from tourwatch_models.settings import ModelSettings
from tourwatch_models.types import Image, Mask, Size, State

_MIN_UPDATE_INTERVAL_SECONDS = 0.95  # shorter costs CPU time, and makes the update smaller than uint8 rounding
_VISIT_GAP_SECONDS = 1  # after such a gap, the camera may have moved
_NEGLIGIBLE_SHIFT_PIXELS = 0.3  # at any corner; during a dwell, a smaller pose is the identity, which needs no warp
# The last pose is reused while the fraction of aligned cells exceeds this ratio to the last registered frame's. Lower
# saves registrations, and tolerates more jitter before it is corrected.
_MIN_ALIGNMENT_RATIO = 0.8
_ALIGNED_FRACTION_RANGE = 0.1, 0.5  # of that threshold


class _BackgroundCache:
    """Derived data, valid until the background or ``screen_mask`` changes."""

    def __init__(self, background: KeypointBackground, screen_mask: Mask | None) -> None:
        self.screen_mask, self._previous_grey = screen_mask, background.previous_grey
        self.grey = cv2.cvtColor(background.image, cv2.COLOR_BGR2GRAY)
        self.min_aligned_fraction = _ALIGNED_FRACTION_RANGE[1]  # above it, a frame needs no registration
        self._view: View | None = None

    @cached_property
    def registrar(self) -> ImageRegistrar:
        return ImageRegistrar(self.grey, self.screen_mask)

    @cached_property
    def expected(self) -> Features:
        """The background in the illumination of the last update's frame."""
        return Features(match_illumination(self.grey, self._previous_grey))

    def get_view(self, registration: Registration) -> View:
        if self._view is None or self._view.registration is not registration:
            self._view = View.from_registration(registration, Size(*self.grey.shape[::-1]), self.screen_mask)
        return self._view

    def detect_changes(self, frame: WarpedFrame) -> Changes:
        return detect_changes(frame.padded, self.expected.padded, self.grey.shape[1])

    def record_alignment(self, aligned_fraction: float) -> None:
        """Adapt to a registered frame, since noise and water keep cells from being aligned at any pose."""
        lowest, highest = _ALIGNED_FRACTION_RANGE
        self.min_aligned_fraction = min(max(_MIN_ALIGNMENT_RATIO * aligned_fraction, lowest), highest)

    @property
    def memory_bytes(self) -> int:
        parts = (vars(self).get(name) for name in ("registrar", "expected"))
        return self.grey.nbytes + sum(part.memory_bytes for part in parts if part)


class KeypointDensity(Model):
    """Registers each frame, segments it by keypoint density, and updates one background image."""

    _background: KeypointBackground

    def __init__(self, size: Size, settings: ModelSettings) -> None:
        super().__init__(size, settings)
        self._cache: _BackgroundCache | None = None
        self._registration = IDENTITY  # of the last learnt frame
        self._seconds_since_update = 0.0

    def initialize(self, model_input: ModelInput) -> None:
        self._background = KeypointBackground.from_frame(model_input.image.to_bgr(self.size))
        self._cache, self._registration, self._seconds_since_update = None, IDENTITY, 0.0

    def process_frame(self, model_input: ModelInput) -> ModelOutput:
        cache, paper_update = self._get_cache(model_input.screen_mask), model_input.settings.paper_update
        seconds_since_update = self._seconds_since_update + model_input.elapsed_seconds
        is_update = model_input.learn and (paper_update or seconds_since_update >= _MIN_UPDATE_INTERVAL_SECONDS)
        aligned = self._align_frame(cache, model_input, can_reuse_pose=not is_update)
        if isinstance(aligned, RegistrationFailure):
            return ModelOutput(Status.UNKNOWN_VIEW, aligned.value)
        frame, changes = aligned
        if changes and changes.has_same_illumination:
            expected, changes = cache.expected, None if is_update else changes
        else:
            expected, changes = Features(cache.grey if paper_update else frame.match_illumination(cache.grey)), None
        registration = frame.view.registration
        segmentation = Segmentation(model_input, frame, expected, self._background.median_distances, changes)
        if model_input.learn:
            self._registration, self._seconds_since_update = registration, seconds_since_update
        if is_update:
            self._update_background(model_input, segmentation)
        score_map = segmentation.render_score_map()
        mask = cv2.threshold(score_map, 0, 255, cv2.THRESH_BINARY, np.empty_like(score_map))[1]
        return ModelOutput(Status.OK, mask=mask, score_map=score_map, registration=registration)

    @property
    def is_confirmed(self) -> bool:
        return bool(self._background.visit_count[0] > 1 or self._seconds_since_update)

    def get_background_image(self) -> Image:
        return self._background.image.copy()

    def get_threshold_map(self) -> Image:
        return cv2.resize(compute_threshold_map(self._background.median_distances), self.size)

    def release_buffers(self) -> None:
        self._cache = None

    def get_state(self) -> State:
        return {
            "frame_to_model": self._registration.frame_to_model.copy(),
            "progress": np.array([self._registration.quality, self._seconds_since_update]),
            **self._background.get_state(),
        }

    def load_state(self, state: State) -> None:
        quality, self._seconds_since_update = state["progress"].tolist()
        self._registration = Registration(state["frame_to_model"].copy(), quality)
        self._background, self._cache = KeypointBackground.from_state(state), None

    @property
    def memory_bytes(self) -> int:
        return self._background.memory_bytes + (self._cache.memory_bytes if self._cache else 0)

    def _get_cache(self, screen_mask: Mask | None) -> _BackgroundCache:
        if self._cache is None or self._cache.screen_mask is not screen_mask:
            self._cache = _BackgroundCache(self._background, screen_mask)
        return self._cache

    def _align_frame(
        self, cache: _BackgroundCache, model_input: ModelInput, can_reuse_pose: bool
    ) -> tuple[WarpedFrame, Changes | None] | RegistrationFailure:
        """Return the registered frame, and during a dwell its changes from the cache's expected image."""
        grey, is_new_visit = model_input.image.to_grey(self.size), model_input.starts_visit(_VISIT_GAP_SECONDS)
        is_dwell = not (is_new_visit or model_input.settings.paper_update)
        frame = None
        if is_dwell and can_reuse_pose and self._registration.quality:
            frame = WarpedFrame(grey, cache.get_view(self._registration))
            changes = cache.detect_changes(frame)
            if changes.aligned_fraction > cache.min_aligned_fraction:
                return frame, changes
        registration = self._register_frame(cache.registrar, model_input, is_new_visit)
        if isinstance(registration, RegistrationFailure):
            return registration
        if frame is None or registration is not self._registration:
            frame = WarpedFrame(grey, cache.get_view(registration))
            if not is_dwell:
                return frame, None
            changes = cache.detect_changes(frame)
        if model_input.learn:
            cache.record_alignment(changes.aligned_fraction)
        return frame, changes

    def _register_frame(
        self, registrar: ImageRegistrar, model_input: ModelInput, is_new_visit: bool
    ) -> Registration | RegistrationFailure:
        """A featureless scene is not a failure: it gets the initial transform, with quality 0."""
        grey = model_input.image.to_grey(self.size)
        if is_new_visit:
            initial = model_input.initial_registration
            result = registrar.register(grey, initial, model_input.screen_mask)
        else:
            initial = self._registration
            result = registrar.register_incremental(grey, initial, model_input.screen_mask)
        if isinstance(result, RegistrationFailure):
            return Registration(initial.frame_to_model, 0.0) if result is RegistrationFailure.FEATURELESS else result
        if (
            is_new_visit
            or result is initial
            or compute_max_shift(result, IDENTITY, self.size) >= _NEGLIGIBLE_SHIFT_PIXELS
        ):
            return result
        return Registration(IDENTITY.frame_to_model, result.quality)

    def _update_background(self, model_input: ModelInput, segmentation: Segmentation) -> None:
        settings, frame = model_input.settings, warp_to_model(model_input.image.to_bgr(self.size), self._registration)
        if settings.paper_update:
            self._background.apply_paper_update(frame, segmentation)
        else:
            self._background.update_background(frame, segmentation, self._seconds_since_update, settings.absorb_seconds)
        self._cache, self._seconds_since_update = None, 0.0
