"""The kernel K_h: a Gaussian of bandwidth h, truncated at a radius of 2h, where h follows each pixel's noise."""

import math
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.mode_tracking.planes import UINT16_MAX, subtract_colors, sum_squares
from tourwatch_models.jit.decorators import jit_inline
from tourwatch_models.jit.vector import (
    Vector,
    absolute_difference,
    convert,
    maximum,
    minimum,
    multiply_high,
    saturating_add,
    split_channels,
    where,
)
from tourwatch_models.jit.vector_memory import load
from tourwatch_models.types import Plane

MIN_RADIUS_LEVELS = 36  # 21 per channel; more tracks larger illumination steps, and absorbs more low-contrast objects
RADIUS_PER_NOISE = 5  # in median frame differences, which are about one sigma; less lets noise trigger snaps
MAX_NOISE = 200  # in 1/8 levels; keeps a difference inside the kernel within int8
MAX_SAMPLE_WEIGHT = 255  # one sample's contribution to a density, at the kernel's centre

_MIN_SQUARED_RADIUS = MIN_RADIUS_LEVELS**2 // 4


class Kernel(NamedTuple):
    squared_radius: Vector
    reciprocal: Vector  # 2**24 / squared_radius


@jit_inline
def compute_noise_radius(noise: Vector) -> Vector:
    """Return RADIUS_PER_NOISE * ``noise`` as a squared distance."""
    widened = convert(noise, np.uint16)
    return multiply_high(widened * widened, RADIUS_PER_NOISE**2 * 2**16 // (8**2 * 4))


@jit_inline
def create_kernel(noise: Vector) -> Kernel:
    squared_radius = maximum(compute_noise_radius(noise), _MIN_SQUARED_RADIUS)
    return Kernel(squared_radius, convert(convert(2**24 / convert(squared_radius, np.float32), np.int32), np.uint16))


@jit_inline
def evaluate_kernel(kernel: Kernel, squared_distance: Vector) -> Vector:
    """Return equation 7 times 2**16: exp(-2 u) with u = (distance / radius)**2, as (1 - 0.49 u + 0.097 u**2)**4."""
    u = multiply_high(minimum(squared_distance, kernel.squared_radius) << 4, kernel.reciprocal) << 4
    fourth_root = UINT16_MAX - multiply_high(u, int(0.49 * UINT16_MAX) - multiply_high(u, int(0.097 * UINT16_MAX)))
    square_root = multiply_high(fourth_root, fourth_root)
    return where(squared_distance < kernel.squared_radius, multiply_high(square_root, square_root), 0)


@jit_inline
def compute_sample_weight(kernel: Kernel, color: Vector, sample: Vector) -> Vector:
    """Return the contribution of ``sample`` to the density at ``color``, up to MAX_SAMPLE_WEIGHT."""
    return evaluate_kernel(kernel, sum_squares(subtract_colors(color, sample))) >> 8


@jit_inline
def compute_density(kernel: Kernel, color: Vector, samples: Plane, sample_count: int, tile: int) -> Vector:
    """Return equation 1 as a sum of weights, over the first ``sample_count`` samples."""
    density = convert(0, np.uint16)
    for slot in range(sample_count):
        density = density + compute_sample_weight(kernel, color, load(samples, (tile, slot)))
    return density


@jit_inline
def count_nearby_samples(noise: Vector, color: Vector, samples: Plane, sample_count: int, tile: int) -> Vector:
    """Count the samples in the L1 ball that contains the kernel. This replaces the paper's stored histogram."""
    noise_radius = convert(noise, np.uint16) * math.ceil(math.sqrt(3) * RADIUS_PER_NOISE * 2) >> 4
    radius = maximum(convert(noise_radius, np.uint8), math.ceil(math.sqrt(3) * MIN_RADIUS_LEVELS))
    count = convert(0, np.uint8)
    for slot in range(sample_count):
        blue, green, red = split_channels(absolute_difference(color, load(samples, (tile, slot))))
        count = where(saturating_add(saturating_add(blue, green), red) <= radius, count + 1, count)
    return count
