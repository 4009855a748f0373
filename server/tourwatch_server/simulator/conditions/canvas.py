"""A frame under construction with its labels, and the random fields that effects are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Image, Mask, Plane, Size

OBJECT_LABEL = 255
IGNORED_LABEL = 85


class Cause(IntEnum):
    """What disturbs a background pixel."""

    NONE = 0
    ILLUMINATION = 1
    DYNAMIC_BACKGROUND = 2
    WEATHER = 3


@dataclass
class Canvas:
    image: Plane  # height x width x 3, BGR, in grey levels; not clipped
    labels: Mask  # height x width, CDnet labels
    causes: Mask  # height x width, ``Cause`` values

    @classmethod
    def from_image(cls, image: Image, labels: Mask | None = None) -> Canvas:
        empty = np.zeros(image.shape[:2], np.uint8)
        return cls(image.astype(np.float32), empty.copy() if labels is None else labels.copy(), empty)

    @property
    def size(self) -> Size:
        return Size(*self.image.shape[1::-1])

    def blend_layer(self, color: Plane | float, alpha: Plane, cause: Cause = Cause.NONE) -> None:
        """Composite ``color`` (a level, a BGR triple or an image) with ``alpha`` (height x width, 0 to 1)."""
        self.image += (np.asarray(color, np.float32) - self.image) * to_bgr(alpha)
        self.mark_cause(alpha > 0.1, cause)

    def apply_gain(self, gain: Plane, weight: Plane) -> None:
        """Multiply the image by ``gain`` (BGR) where ``weight`` (height x width) is 1."""
        self.image *= cv2.merge([1 + weight * np.float32(channel - 1) for channel in gain])
        self.mark_cause(weight > 0.1, Cause.ILLUMINATION)

    def mark_cause(self, region: Mask, cause: Cause) -> None:
        if cause:
            self.causes[region] = cause

    def to_image(self) -> Image:
        return cv2.convertScaleAbs(np.maximum(self.image, 0))


type Effect = Callable[[Canvas, float], None]
"""Changes a canvas for a time in seconds."""

type EffectFactory = Callable[[Generator, Size], Effect]


def to_bgr(plane: Plane) -> Plane:
    return np.asarray(cv2.cvtColor(np.asarray(plane, np.float32), cv2.COLOR_GRAY2BGR))


def sample_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def sample_color(random: Generator, level: float, saturation: float = 0.1) -> Plane:
    """BGR around ``level``; ``saturation`` is the deviation of each channel's log gain."""
    return np.asarray(level * np.exp(random.normal(0, saturation, 3)), np.float32)


def generate_noise_field(random: Generator, size: Size, period: float, aspect: float = 1, octaves: int = 1) -> Plane:
    """Height x width with a deviation near 1. Features are ``period`` pixels high and ``aspect`` times as wide."""
    field = np.zeros(size[::-1], np.float32)
    for octave in range(octaves):
        step = max(period / 2**octave, 1)
        knots = random.standard_normal((int(size.height / step) + 2, int(size.width / step / aspect) + 2), np.float32)
        field += cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC) * np.float32(0.55**octave)
    return field


def create_drifting_field(
    random: Generator, size: Size, period: float, seconds: float, aspect: float = 1, octaves: int = 1
) -> Callable[[float], Plane]:
    """A noise field, as a function of time, that is renewed about every ``seconds``."""
    fields = np.stack([generate_noise_field(random, size, period, aspect, octaves) for _ in range(4)])
    frequencies, phases = random.uniform(0.5, 2, 4) / seconds, random.uniform(0, 2 * np.pi, 4)
    return lambda time: np.tensordot((0.7 * np.sin(frequencies * time + phases)).astype(np.float32), fields, 1)


def compute_squared_distance(size: Size, x: float, y: float, aspect: float = 1) -> Plane:
    """Height x width: the squared distance in pixels from (x, y), with columns divided by ``aspect``."""
    rows, columns = np.arange(size.height) - y, (np.arange(size.width) - x) / aspect
    return np.add.outer((rows**2).astype(np.float32), (columns**2).astype(np.float32))


def blur_plane(plane: Image, sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(np.asarray(plane, np.float32), (0, 0), max(sigma, 0.2)))
