"""Poses and transforms. The *world* is a flat panorama, in its own pixels, whose period is one full pan rotation."""

import math
from typing import NamedTuple

import numpy as np

from tourwatch_models.types import Homography, Size

BLOCK_SIZE = Size(768, 896)
"""The world is a row of blocks of this size, in world pixels. One block is about one view."""
BLOCK_COUNT = 60
_WORLD_SIZE = Size(BLOCK_SIZE.width * BLOCK_COUNT, BLOCK_SIZE.height)
_MAX_FIELD_PIXELS = 1024
"""World pixels along the frame's longer side at zoom 0."""
_ZOOM_RATIO = 4
"""The magnification at zoom 1, relative to zoom 0."""


class Pose(NamedTuple):
    """In ONVIF's generic units: pan -1 to 1 (rightwards, wrapping), tilt -1 to 1 (upwards), zoom 0 to 1."""

    pan: float = 0.0
    tilt: float = 0.0
    zoom: float = 0.2

    @classmethod
    def from_world_point(cls, x: float, y: float, field_pixels: float) -> Pose:
        """Returns the pose centered on (``x``, ``y``) with that field of view. All three are in world pixels."""
        zoom = math.log(_MAX_FIELD_PIXELS / field_pixels, _ZOOM_RATIO)
        return cls(_wrap_pan(2 * x / _WORLD_SIZE.width), 1 - 2 * y / _WORLD_SIZE.height, zoom)

    @property
    def center(self) -> tuple[float, float]:
        """The point at the center of the frame, in world pixels."""
        return self.pan % 2 * _WORLD_SIZE.width / 2, (1 - self.tilt) * _WORLD_SIZE.height / 2

    @property
    def field_pixels(self) -> float:
        """The field of view: world pixels along the frame's longer side."""
        return _MAX_FIELD_PIXELS / math.pow(_ZOOM_RATIO, self.zoom)

    def interpolate_to(self, other: Pose, fraction: float) -> Pose:
        """Interpolates linearly from this pose (``fraction`` 0) to ``other`` (1), panning in the shorter direction."""
        return Pose(
            _wrap_pan(self.pan + fraction * _wrap_pan(other.pan - self.pan)),
            self.tilt + fraction * (other.tilt - self.tilt),
            self.zoom + fraction * (other.zoom - self.zoom),
        )


def compute_world_to_frame(pose: Pose, size: Size, roll_degrees: float = 0.0) -> Homography:
    """Returns the similarity transform from world pixels to the pixels of a frame of ``size`` at ``pose``."""
    scale = max(size) / pose.field_pixels
    cos, sin = scale * math.cos(math.radians(roll_degrees)), scale * math.sin(math.radians(roll_degrees))
    x, y = pose.center
    centered_to_frame = np.array([[cos, -sin, (size.width - 1) / 2], [sin, cos, (size.height - 1) / 2], [0, 0, 1]])
    return np.asarray(centered_to_frame @ create_transform(-x, -y))


def create_transform(x: float, y: float, scale: float = 1.0) -> Homography:
    """Returns the transform that scales by ``scale``, then translates by (``x``, ``y``)."""
    return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]], np.float64)


def compute_scale(transform: Homography) -> float:
    """Returns the linear magnification of the affine ``transform``."""
    return math.sqrt(abs(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0]))


def compute_bounds(transform: Homography, size: Size) -> tuple[int, int, int, int]:
    """Returns left, top, right and bottom of an image of ``size`` after the affine ``transform``."""
    xs, ys = transform[:2] @ [[0, size.width, 0, size.width], [0, 0, size.height, size.height], [1, 1, 1, 1]]
    return math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)), math.ceil(max(ys))


def unwrap_x(x: float, reference_x: float) -> float:
    """Shifts ``x`` by the multiple of the world's width that brings it nearest to ``reference_x``."""
    return x + _WORLD_SIZE.width * round((reference_x - x) / _WORLD_SIZE.width)


def _wrap_pan(pan: float) -> float:
    return (pan + 1) % 2 - 1
