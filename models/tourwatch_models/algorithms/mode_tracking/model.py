"""The ``mode_tracking`` model: the background is each pixel's most frequent colour (Ianasi et al.)."""

import cv2
import numpy as np

from tourwatch_models.algorithms.base import Model, ModelInput, ModelOutput
from tourwatch_models.algorithms.mode_tracking.background import ModeBackground
from tourwatch_models.geometry import IDENTITY, Registration
from tourwatch_models.registration import (
    ImageRegistrar,
    RegistrationFailure,
    compute_visible_mask,
    warp_to_frame,
    warp_to_model,
)
from tourwatch_models.result import Status
from tourwatch_models.settings import ModelSettings
from tourwatch_models.types import Image, Mask, Size, State

_VISIT_GAP_SECONDS = 1  # after such a gap, the camera may have moved


class ModeTracking(Model):
    """Segments each frame against the tracked modes, after registering it if ``register_frames`` is set."""

    _background: ModeBackground

    def __init__(self, size: Size, settings: ModelSettings) -> None:
        super().__init__(size, settings)
        self._buffer_samples, self._is_color = settings.buffer_samples, settings.colour
        self._is_confirmed = False
        self._score_map: Image | None = None
        self._registrar: ImageRegistrar | None = None  # valid until the next sample
        self._registration = IDENTITY  # of the last learnt frame

    def initialize(self, model_input: ModelInput) -> None:
        self._background = ModeBackground(self._convert_frame(model_input), self._buffer_samples)
        self._is_confirmed, self._registrar, self._registration = False, None, IDENTITY

    def process_frame(self, model_input: ModelInput) -> ModelOutput:
        frame = self._convert_frame(model_input)
        if model_input.settings.register_frames:
            return self._process_with_registration(frame, model_input)
        mask, score_map = self._segment_and_learn(frame, model_input)
        return ModelOutput(Status.OK, mask=mask, score_map=score_map)

    @property
    def is_confirmed(self) -> bool:
        return self._is_confirmed

    def get_background_image(self) -> Image:
        image = self._background.get_image()
        return image if self._is_color else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)

    def get_threshold_map(self) -> Image:
        return self._background.get_threshold_map()

    def release_buffers(self) -> None:
        self._score_map = None

    def get_state(self) -> State:
        return self._background.get_state()

    def load_state(self, state: State) -> None:
        expected_shape = (self.size.height, self.size.width, *([3] if self._is_color else []))
        if state["mode"].shape != expected_shape:
            raise ValueError(
                f"colour={self._is_color} requires a background of shape {expected_shape}, not {state['mode'].shape}"
            )
        self._background, self._is_confirmed = ModeBackground.from_state(state, self._buffer_samples), True

    @property
    def memory_bytes(self) -> int:
        score_bytes = 0 if self._score_map is None else self._score_map.nbytes
        return self._background.memory_bytes + score_bytes + (self._registrar.memory_bytes if self._registrar else 0)

    def _convert_frame(self, model_input: ModelInput) -> Image:
        return model_input.image.to_bgr(self.size) if self._is_color else model_input.image.to_grey(self.size)

    def _segment_and_learn(self, frame: Image, model_input: ModelInput) -> tuple[Mask, Image]:
        if self._score_map is None:
            self._score_map = np.empty(self.size[::-1], np.uint8)
        mask = self._background.segment_frame(frame, model_input.threshold_scale, self._score_map)
        if model_input.learn:
            self._is_confirmed, self._registrar = True, None
            self._background.learn_frame(frame, mask, model_input.elapsed_seconds, model_input.settings.buffer_seconds)
        return mask, self._score_map

    def _process_with_registration(self, frame: Image, model_input: ModelInput) -> ModelOutput:
        background, screen_mask = self._background.get_image(), model_input.screen_mask
        registrar = self._registrar or ImageRegistrar(background, screen_mask)
        registration = self._register_frame(registrar, frame, model_input)
        if isinstance(registration, RegistrationFailure):
            return ModelOutput(Status.UNKNOWN_VIEW, registration.value)

        # Pixels outside the frame are filled with the background, so that they are not foreground and keep their mode.
        visible_mask = compute_visible_mask(registration, self.size, screen_mask)
        warped = cv2.copyTo(warp_to_model(frame, registration), visible_mask, background)
        previous_sample_count = self._background.total_sample_count
        mask, score_map = self._segment_and_learn(warped, model_input)
        if model_input.learn:
            self._registration = registration
            if self._background.total_sample_count == previous_sample_count:
                self._registrar = registrar
        mask, score_map = warp_to_frame(mask, registration), warp_to_frame(score_map, registration)
        return ModelOutput(Status.OK, mask=mask, score_map=score_map, registration=registration)

    def _register_frame(
        self, registrar: ImageRegistrar, frame: Image, model_input: ModelInput
    ) -> Registration | RegistrationFailure:
        """Start from the caller's transform on a new visit, if there is one, and otherwise from the last transform.

        A featureless scene is not a failure: it gets that initial transform, with quality 0.
        """
        initial = model_input.initial_registration
        if initial is IDENTITY or not model_input.starts_visit(_VISIT_GAP_SECONDS):
            initial = self._registration
        result = registrar.register_incremental(frame, initial, model_input.screen_mask)
        return Registration(initial.frame_to_model, 0.0) if result is RegistrationFailure.FEATURELESS else result
