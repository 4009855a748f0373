"""The background of tracked modes, and the schedule of its updates."""

from typing import Self

import cv2
import numpy as np

from tourwatch_models.algorithms.mode_tracking.detection import SCORE_AT_THRESHOLD, compute_scores
from tourwatch_models.algorithms.mode_tracking.planes import PixelPlanes, to_image, to_tiles
from tourwatch_models.algorithms.mode_tracking.tracking import (
    TrackingParameters,
    add_sample,
    find_highest_modes,
    track_modes,
)
from tourwatch_models.image.layout import flatten_pixels
from tourwatch_models.masks.postprocessing import clean_mask
from tourwatch_models.types import Float32Array, Image, Mask, Size, State

# Every frame is segmented, but the modes are updated at most five times per second. The tracking speed is then nearly
# independent of the frame rate, and a low-contrast object does not snap into the background within three frames.
_UPDATE_INTERVAL_SECONDS = 0.19
_ALPHA = 0.02  # the paper's learning rate

_NO_SCALES = np.empty(0, np.float32)
_INITIAL_NOISE_STEP = 32  # in 1/8 levels; divided by the update count, down to 1
_MIN_OBJECT_SCORE = 2.5 * SCORE_AT_THRESHOLD  # more rejects local illumination changes, and low-contrast objects too


class ModeBackground:
    """All frames are contiguous, in model coordinates, and either all BGR or all grey.

    ``buffer_samples`` is the capacity of each pixel's ring buffer.
    """

    def __init__(self, frame: Image, buffer_samples: int) -> None:
        self._size = Size(*frame.shape[1::-1])
        self._planes = PixelPlanes.from_image(frame, buffer_samples)
        self._update_count = self.total_sample_count = 1
        self._age_seconds = self._seconds_since_update = self._seconds_since_sample = 0.0
        self._initialize_thresholds(frame)
        add_sample(flatten_pixels(frame), self._planes, 0)

    @classmethod
    def from_state(cls, state: State, buffer_samples: int) -> Self:
        """Invert ``get_state``. The ring buffer is large and incompressible, so it is refilled with the modes."""
        background = cls(state["mode"], buffer_samples)
        planes = background._planes
        background._age_seconds, update_count, total_sample_count = state["progress"].tolist()
        background._update_count, background.total_sample_count = int(update_count), int(total_sample_count)
        planes.samples[:] = planes.mode[:, None]
        planes.noise[:] = to_tiles(state["noise"])
        planes.variance_threshold[:] = to_tiles(state["unrest"]).astype(np.uint16) ** 2
        background._initialize_thresholds(state["mode"])
        return background

    def get_state(self) -> State:
        """Return new arrays. The keys and the order of "progress" are the stored snapshot format."""
        variance_threshold = to_image(self._planes.variance_threshold, self._size)
        return {
            "mode": self.get_image(),
            "noise": to_image(self._planes.noise, self._size),
            "unrest": np.sqrt(variance_threshold).round().clip(0, 255).astype(np.uint8),
            "progress": np.array([self._age_seconds, self._update_count, self.total_sample_count]),
        }

    def get_image(self) -> Image:
        """Return the modes as a new image, with the channels of the frames."""
        return to_image(self._planes.mode, self._size)

    def get_threshold_map(self) -> Image:
        """Return 255 times the fraction of each pixel's threshold that is due to noise and variance."""
        min_threshold = ModeBackground(self.get_image(), 1)._planes.threshold
        fractions = 1 - np.sqrt(min_threshold / np.maximum(self._planes.threshold, min_threshold), dtype=np.float32)
        return cv2.convertScaleAbs(to_image(fractions, self._size), alpha=255)

    @property
    def memory_bytes(self) -> int:
        return sum(plane.nbytes for plane in self._planes)

    def segment_frame(self, frame: Image, threshold_scale: float | Float32Array, score_map: Image) -> Mask:
        """Return the foreground mask, and write ``score_map`` (height x width uint8).

        ``threshold_scale`` is a scalar or height x width.
        """
        if isinstance(threshold_scale, np.ndarray):
            scales, min_scale = threshold_scale.ravel(), float(threshold_scale.min())
        else:
            scales, min_scale = _NO_SCALES, float(threshold_scale)
        modes, thresholds = self._planes.mode, self._planes.threshold
        compute_scores(flatten_pixels(frame), modes, thresholds, scales, min_scale, score_map.ravel())
        return clean_mask(score_map, _MIN_OBJECT_SCORE)

    def learn_frame(self, frame: Image, foreground_mask: Mask, elapsed_seconds: float, buffer_seconds: float) -> None:
        """Advance by ``elapsed_seconds``, and update the modes and the buffer if they are due.

        ``buffer_seconds`` is the time that a full buffer spans.
        """
        self._age_seconds += elapsed_seconds
        self._seconds_since_update += elapsed_seconds
        self._seconds_since_sample += elapsed_seconds
        capacity = self._planes.samples.shape[1]
        if self._seconds_since_update >= min(_UPDATE_INTERVAL_SECONDS, buffer_seconds / capacity):
            self._update_modes(frame, foreground_mask)
            # A new model samples more often, so that the objects of the first frame are soon replaced.
            if self._seconds_since_sample >= min(buffer_seconds, 2 * self._age_seconds) / capacity:
                self._add_sample(frame)

    def _update_modes(self, frame: Image, foreground_mask: Mask) -> None:
        self._update_count, self._seconds_since_update = self._update_count + 1, 0.0
        alpha, noise_step = max(_ALPHA, 0.5 / self._update_count), max(1, _INITIAL_NOISE_STEP // self._update_count)
        parameters = TrackingParameters(alpha, noise_step)
        track_modes(flatten_pixels(frame), foreground_mask.ravel(), self._planes, parameters, self._update_count)

    def _add_sample(self, frame: Image) -> None:
        add_sample(flatten_pixels(frame), self._planes, self.total_sample_count)
        self.total_sample_count, self._seconds_since_sample = self.total_sample_count + 1, 0.0
        if self.total_sample_count == self._planes.samples.shape[1]:
            find_highest_modes(self._planes)

    def _initialize_thresholds(self, frame: Image) -> None:
        """Tracking with zero rates only stores the frame's luma and computes the thresholds."""
        empty_mask = np.zeros(self._size.pixel_count, np.uint8)
        track_modes(flatten_pixels(frame), empty_mask, self._planes, TrackingParameters(0.0, 0), 0)
