"""The fixed-point formats of the hybrid's arrays, and the inline functions that its kernels share."""

import numpy as np

from tourwatch_models.algorithms.hybrid.grid import TiledImage
from tourwatch_models.jit.decorators import jit_inline
from tourwatch_models.jit.vector import LANES, Vector, clamp, convert, maximum, split_channels, to_float32
from tourwatch_models.jit.vector_memory import load, load_pixels, store
from tourwatch_models.types import Image, Plane

# The integer that represents 1.0 in each format.
COLOR_ONE = 64  # one grey level; uint16 then reaches four times white
RESIDUAL_SCALE_ONE = 2**15
WEIGHT_ONE = 256
DISTANCE_ONE = 16  # also for the unary and pairwise costs

MID_GREY_LEVEL = 128
DARK_OFFSET_LEVELS = 20.0  # added to a luma before dividing by it, since ratios of dark values are mostly noise


# Clamping an integer to the exact range of the narrower type compiles to one pack instruction.


@jit_inline
def load_fixed(array: TiledImage | Plane, index: tuple[int, int], one: float) -> Vector:
    """Load fixed point as float32."""
    return to_float32(load(array, index)) * (1 / one)


@jit_inline
def store_fixed(array: TiledImage | Plane, index: tuple[int, int], one: float, value: Vector) -> None:
    """Store float32 as uint16 fixed point, with rounding and saturation."""
    store(array, index, convert(clamp(convert(value * one + 0.5, np.int32), 0, 0xFFFF), np.uint16))


@jit_inline
def load_float_pixels(image: Image, cell: tuple[int, int]) -> Vector:
    return to_float32(load_pixels(image, cell))


@jit_inline
def saturate_to_uint8(value: Vector) -> Vector:
    return convert(clamp(convert(value, np.int32), 0, 255), np.uint8)


@jit_inline
def quantize_cost(cost: Vector) -> Vector:
    return convert(clamp(convert(cost * DISTANCE_ONE, np.int32), -0x8000, 0x7FFF), np.int16)


@jit_inline
def compute_luma(color: Vector) -> Vector:
    blue, green, red = split_channels(color)
    return blue * 0.15 + green * 0.55 + red * 0.3


@jit_inline
def compute_channel_max(color: Vector) -> Vector:
    blue, green, red = split_channels(color)
    return maximum(maximum(blue, green), red)


@jit_inline
def get_cell_value(image: TiledImage, cell: tuple[int, int], channel: int) -> np.float32:
    y, x = np.uint32(cell[0]), np.uint32(cell[1])  # unsigned, so that Numba omits its negative-index check
    return np.float32(image[y, x // np.uint32(LANES), channel, x % np.uint32(LANES)])


@jit_inline
def compute_contrast(image: TiledImage, first_cell: tuple[int, int], second_cell: tuple[int, int]) -> float:
    """Return the RMS over the channels of the difference between two (y, x) cells, relative to their mean."""
    square_sum = np.float32(0)
    for channel in range(3):
        first, second = get_cell_value(image, first_cell, channel), get_cell_value(image, second_cell, channel)
        ratio = (first - second) / (first + second + np.float32(2 * DARK_OFFSET_LEVELS * COLOR_ONE))
        square_sum += ratio * ratio
    return float(np.sqrt(square_sum * np.float32(4 / 3)))
