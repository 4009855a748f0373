"""Photometric effects: cloud shadows, exposure, tone curve, white balance and infrared mode."""

from dataclasses import dataclass

import cv2
import numpy as np

from tourwatch_models.types import Homography, Image

_CLOUD_WAVE_VECTORS = np.array([[0.0071, 0.0032], [-0.0043, 0.0083], [0.0127, -0.0058]])
"""In radians per world pixel. They give shadows about half a view wide."""
_CLOUD_GRID_SIZE = (24, 18)
"""The shadows are computed at this many points of the frame, and interpolated between them."""
_INFRARED_WEIGHTS = np.array([[-0.15, 0.55, 0.5]])
"""For blue, green and red. They differ from luma weights, so that some contrasts invert, as they do in infrared."""


@dataclass(frozen=True)
class Lighting:
    """The photometric parameters of a frame. The defaults leave an image unchanged."""

    exposure: float = 1.0
    """The gain on every value."""
    gamma: float = 1.0
    """The exponent of the tone curve: above 1 darkens the midtones."""
    warmth: float = 0.0
    """White balance: red has a gain of 1 + ``warmth``, and blue of 1 - ``warmth``."""
    cloud: float = 0.0
    """The fraction of light that the darkest cloud shadow removes."""
    cloud_drift: float = 0.0
    """The phase of the shadow pattern, in radians. A change of 3 gives a different pattern."""
    infrared: bool = False

    @classmethod
    def sample_random(cls, rng: np.random.Generator, strength: float = 1.0) -> Lighting:
        """At ``strength`` 1, the range is that of half a minute of broken cloud and automatic exposure."""
        log_exposure, log_gamma, warmth, cloud = (
            strength * rng.uniform((-0.25, -0.15, -0.06, 0), (0.15, 0.15, 0.06, 0.35))
        ).tolist()
        return cls(np.exp(log_exposure), np.exp(log_gamma), warmth, min(cloud, 0.9), rng.uniform(0, 100))

    def apply_to(self, image: Image, world_to_frame: Homography) -> Image:
        """Returns a copy of the BGR ``image`` under this lighting. ``world_to_frame`` positions the cloud shadows."""
        if self.cloud:
            image = cv2.multiply(image, self._compute_cloud_gain(image, world_to_frame), scale=1 / 255)
        gains = self.exposure * np.array([1 - self.warmth, 1, 1 + self.warmth])
        tone_curve = 255 * np.linspace(0, 1, 256)[:, None, None] ** self.gamma * gains
        image = cv2.LUT(image, tone_curve.round().clip(0, 255).astype(np.uint8))
        if self.infrared:
            image = cv2.cvtColor(cv2.transform(image, _INFRARED_WEIGHTS), cv2.COLOR_GRAY2BGR)
        return image

    def _compute_cloud_gain(self, image: Image, world_to_frame: Homography) -> Image:
        """255 is a gain of 1. The pattern is in world coordinates, so it does not move with the camera."""
        height, width = image.shape[:2]
        xs, ys = np.meshgrid(np.linspace(0, width, _CLOUD_GRID_SIZE[0]), np.linspace(0, height, _CLOUD_GRID_SIZE[1]))
        world_points = cv2.transform(np.dstack([xs, ys]), np.linalg.inv(world_to_frame)[:2])
        phases = world_points @ _CLOUD_WAVE_VECTORS.T + self.cloud_drift * np.array([1.0, 0.73, 1.31])
        gain = (255 * (1 - self.cloud * (1 + np.tanh(np.sin(phases).sum(axis=2))) / 2)).astype(np.uint8)
        return np.asarray(cv2.cvtColor(cv2.resize(gain, (width, height)), cv2.COLOR_GRAY2BGR))
