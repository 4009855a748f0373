"""The per-pixel state, in the memory layout of the SIMD kernels.

Pixels are grouped in tiles of 32. A plane is tiles x 32, and a colour plane is tiles x 3 x 32 unless the model is grey.

All *squared distances* and thresholds are the squared Euclidean distance in BGR levels divided by 4, to fit 16 bits.
Grey counts as three equal channels.
"""

from typing import NamedTuple

import numpy as np

from tourwatch_models.image.layout import get_vector_start
from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, convert, split_channels
from tourwatch_models.jit.vector_memory import load, store_pixels
from tourwatch_models.types import Image, Plane, Size

HALF_LEVEL = 128  # the offset in ``mode_fraction``: its value for an integer mode
UINT16_MAX = 2**16 - 1  # represents a factor of 1 in ``multiply_high``


class PixelPlanes(NamedTuple):
    """The symbols are those of Ianasi et al."""

    mode: Plane  # colour plane: b, rounded to the nearest level
    mode_fraction: Plane  # colour plane: the remainder of b in 1/256 levels, plus HALF_LEVEL
    cumulative_error: Plane  # colour plane: d_cum
    samples: Plane  # the ring buffer: tiles x N, then as a colour plane
    density: Plane  # 256 N p(b); 0 after a snap, until it is recomputed
    previous_luma: Plane  # of the last tracked frame
    noise: Plane  # the running median of the absolute change in luma, in 1/8 levels
    previous_foreground: Plane  # the mask of the last tracked frame
    variance_threshold: Plane  # squared distance: a multiple of the mean contrast, excluding persistent foreground
    threshold: Plane  # squared distance: the contrast above which a pixel is foreground

    @classmethod
    def from_image(cls, background: Image, sample_count: int) -> PixelPlanes:
        """Create planes whose modes are ``background`` (BGR or grey). The samples and thresholds are not set."""
        mode = to_tiles(background)
        shape = (len(mode), LANES)
        return cls(
            mode=mode,
            mode_fraction=np.full_like(mode, HALF_LEVEL),
            cumulative_error=np.zeros(mode.shape, np.int8),
            samples=np.empty((len(mode), sample_count, *mode.shape[1:]), np.uint8),
            density=np.zeros(shape, np.uint16),
            previous_luma=np.zeros(shape, np.uint8),
            noise=np.zeros(shape, np.uint8),
            previous_foreground=np.zeros(shape, np.uint8),
            variance_threshold=np.zeros(shape, np.uint16),
            threshold=np.zeros(shape, np.uint16),
        )


def to_tiles(image: Image) -> Plane:
    """Return a height x width (x 3) array as a plane. The last tile may overlap the previous one."""
    pixels = image.reshape(-1, *image.shape[2:])
    if remainder := len(pixels) % LANES:
        pixels = np.concatenate([pixels[:-remainder], pixels[-LANES:]])
    return pixels.reshape(-1, LANES, *image.shape[2:]).swapaxes(1, -1).copy()


def to_image(plane: Plane, size: Size) -> Image:
    """Invert ``to_tiles`` for an image of ``size``."""
    image = np.empty((*size[::-1], *plane.shape[1:-1]), plane.dtype)
    pixels = image.reshape(-1, *image.shape[2:])
    if plane.ndim == 3:
        _interleave_channels(plane, pixels)
    else:
        pixels[:-LANES], pixels[-LANES:] = plane.ravel()[: size.pixel_count - LANES], plane[-1]
    return image


@jit_no_alloc
def _interleave_channels(plane: Plane, pixels: Image) -> None:
    for tile in range(len(plane)):
        blue, green, red = split_channels(load(plane, tile))
        store_pixels(pixels, get_vector_start(tile, len(pixels)), blue, green, red)


@jit_inline
def sum_channels(color: Vector) -> Vector:
    blue, green, red = split_channels(color)
    return blue + green + red


@jit_inline
def subtract_colors(color: Vector, other: Vector) -> Vector:
    return convert(color, np.int16) - convert(other, np.int16)


@jit_inline
def sum_squares(differences: Vector) -> Vector:
    """Return the squared distance for int16 channel differences."""
    return sum_channels(convert(differences * differences, np.uint16) >> 2)
