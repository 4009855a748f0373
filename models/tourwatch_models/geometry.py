"""Image sizes, homographies, and the result of a registration.

The 3 x 3 matrix functions can be called from kernels too, where Numba's own linear algebra would require SciPy.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.types import Homography, Size

MIN_SIDE_PIXELS = 16

_ASPECT_TOLERANCE = 0.03  # of the log ratio: accepts 1920x1088 as 1920x1080, and distinguishes 5:4 from 4:3


@dataclass(frozen=True)
class Registration:
    """The alignment of a frame with the background, when both have the same size."""

    frame_to_model: Homography
    quality: float  # 0 to 1: the fraction of visible patches that are inliers

    def rescale(self, old_size: Size, new_size: Size) -> Registration:
        """Convert from images of ``old_size`` to images of ``new_size``. The result never shares this matrix."""
        if old_size == new_size or self.frame_to_model is IDENTITY_MATRIX:
            return Registration(self.frame_to_model.copy(), self.quality)
        scale_x, scale_y = new_size.width / old_size.width, new_size.height / old_size.height
        old_to_new = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
        old_frame_to_new_model = multiply_homographies(old_to_new, self.frame_to_model)
        return Registration(multiply_homographies(old_frame_to_new_model, invert_homography(old_to_new)), self.quality)


IDENTITY_MATRIX: Homography = np.eye(3)

IDENTITY = Registration(IDENTITY_MATRIX, 0.0)
"""The registration to assume when none can be estimated."""


def is_identity(registration: Registration) -> bool:
    matrix = registration.frame_to_model
    return matrix is IDENTITY_MATRIX or matrix.tobytes() == IDENTITY_MATRIX.tobytes()


def has_same_aspect_ratio(first: Size, second: Size) -> bool:
    """Return whether the aspect ratios are equal to within about 3%."""
    return (
        first == second
        or abs(math.log(first.width * second.height / (first.height * second.width))) < _ASPECT_TOLERANCE
    )


@lru_cache(maxsize=256)  # every frame needs it several times
def compute_analysis_size(frame_size: Size, max_pixels: int | None) -> Size:
    """Divide ``frame_size`` by the smallest integer that leaves at most ``max_pixels`` pixels (None: no limit).

    Integer factors are the fastest to downscale by. No side becomes shorter than ``MIN_SIDE_PIXELS``.
    """
    factor = 1 if max_pixels is None else math.ceil(math.sqrt(frame_size.pixel_count / max_pixels))
    return Size(max(frame_size.width // factor, MIN_SIDE_PIXELS), max(frame_size.height // factor, MIN_SIDE_PIXELS))


def compute_max_shift(first: Registration, second: Registration, size: Size) -> float:
    """Return the largest distance, in pixels, between the two projections of a corner of a frame of ``size``."""
    return _compute_max_shift(first.frame_to_model, second.frame_to_model, size.width - 1.0, size.height - 1.0)


@jit_no_alloc(hold_gil=True)
def _compute_max_shift(first: Homography, second: Homography, right: float, bottom: float) -> float:
    max_shift = 0.0
    for x, y in ((0.0, 0.0), (right, 0.0), (right, bottom), (0.0, bottom)):
        (first_x, first_y), (second_x, second_y) = project_point(first, x, y), project_point(second, x, y)
        shift = math.hypot(first_x - second_x, first_y - second_y)
        max_shift = math.inf if math.isnan(shift) else max(max_shift, shift)
    return max_shift


@jit_inline
def project_point(h: Homography, x: float, y: float) -> tuple[float, float]:
    """Apply the homography ``h`` to the point (x, y). For kernels only."""
    inverse_w = 1 / (h[2, 0] * x + h[2, 1] * y + h[2, 2])
    return (h[0, 0] * x + h[0, 1] * y + h[0, 2]) * inverse_w, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) * inverse_w


@jit(hold_gil=True)
def make_scale_translation(scale: float, x: float, y: float) -> Homography:
    """Return the transform that multiplies by ``scale`` and then translates by (x, y)."""
    h = np.zeros((3, 3))
    h[0, 0], h[1, 1], h[0, 2], h[1, 2], h[2, 2] = scale, scale, x, y, 1
    return h


@jit(hold_gil=True)
def multiply_homographies(left: Homography, right: Homography) -> Homography:
    """Return ``left @ right``, which applies ``right`` first."""
    product = np.zeros((3, 3))
    for row in range(3):
        for column in range(3):
            for k in range(3):
                product[row, column] += left[row, k] * right[k, column]
    return product


@jit(hold_gil=True)
def invert_homography(h: Homography) -> Homography:
    """Return the inverse matrix, or all zeros if ``h`` is singular."""
    adjugate = np.empty((3, 3))
    for row in range(3):
        for column in range(3):
            top, bottom, left, right = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
            adjugate[column, row] = h[top, left] * h[bottom, right] - h[top, right] * h[bottom, left]
    determinant = h[0, 0] * adjugate[0, 0] + h[0, 1] * adjugate[1, 0] + h[0, 2] * adjugate[2, 0]
    for row in range(3):
        for column in range(3):
            adjugate[row, column] = adjugate[row, column] / determinant if determinant else 0
    return adjugate
