"""The algorithm in figure 1 of Ianasi et al., vectorised over pixels. ``pixels`` is a flattened frame."""

from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.mode_tracking.detection import compute_contrast, update_threshold
from tourwatch_models.algorithms.mode_tracking.kernel_function import (
    MAX_NOISE,
    MAX_SAMPLE_WEIGHT,
    Kernel,
    compute_density,
    compute_sample_weight,
    count_nearby_samples,
    create_kernel,
    evaluate_kernel,
)
from tourwatch_models.algorithms.mode_tracking.planes import HALF_LEVEL, PixelPlanes, subtract_colors, sum_squares
from tourwatch_models.image.layout import get_vector_start
from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import (
    Vector,
    absolute_difference,
    convert,
    mask_to_bits,
    maximum,
    minimum,
    multiply_high,
    saturating_add,
    saturating_subtract,
    split_channels,
    where,
)
from tourwatch_models.jit.vector_memory import load, load_pixels, prefetch, store
from tourwatch_models.types import Image, Mask

# One sample adds at most 2 exp(-1/2) of the maximum weight to two colours that are outside each other's kernels. So a
# mode with a mean weight of exp(-1/2) has the highest density.
_DOMINANT_MEAN_WEIGHT = int(0.61 * MAX_SAMPLE_WEIGHT)
_MIN_NEARBY_FRACTION = 1 / 3  # of the samples, around a candidate mode: the paper's histogram threshold
_DITHER_STEP = 157  # about 256 / the golden ratio, so that its multiples modulo 256 are evenly distributed
_PREFETCH_TILES = 8  # about as many tiles as are processed during one memory access


class TrackingParameters(NamedTuple):
    alpha: float  # the learning rate of equation 14 at the kernel's centre; below 0.5
    noise_step: int  # of the running median, in 1/8 levels
    snap_enabled: bool = True  # equation 17, which sets a lagging mode to the pixel; False is the paper's baseline


@jit_no_alloc
def track_modes(
    pixels: Image, foreground_mask: Mask, planes: PixelPlanes, parameters: TrackingParameters, update_count: int
) -> None:
    """Move each mode towards its pixel if that is inside the kernel, and update the bandwidth and the threshold.

    ``foreground_mask`` is flattened. ``update_count`` selects the dither.
    """
    alpha = int(parameters.alpha * 2**16)
    dither = update_count * _DITHER_STEP % 256 - HALF_LEVEL
    for tile in range(len(planes.mode)):
        start = get_vector_start(tile, len(pixels))
        color, mode = load_pixels(pixels, start), load(planes.mode, tile)
        kernel = create_kernel(load(planes.noise, tile))
        distance = sum_squares(subtract_colors(color, mode))
        _update_noise(planes, tile, color, parameters.noise_step)
        update_threshold(planes, tile, compute_contrast(color, mode), load(foreground_mask, start), alpha)
        exact_mode = _shift_mode(planes, tile, color, multiply_high(evaluate_kernel(kernel, distance), alpha))

        # Equation 17, with a threshold of 3h, or 3/2 of the radius. The sum is in whole levels, so the mode is
        # dithered: a constant rounding error would accumulate to a snap.
        mode = convert((exact_mode + dither) >> 8, np.uint8)
        error = where(distance < kernel.squared_radius, convert(color - mode, np.int8), 0)
        cumulative_error = saturating_add(load(planes.cumulative_error, tile), error)
        store(planes.cumulative_error, tile, cumulative_error)
        is_lagging = sum_squares(convert(cumulative_error, np.int16)) > kernel.squared_radius * 9 >> 2
        if parameters.snap_enabled:
            _replace_mode(planes, tile, is_lagging, color)
            store(planes.density, tile, where(is_lagging, 0, load(planes.density, tile)))


@jit_no_alloc
def add_sample(pixels: Image, planes: PixelPlanes, sample_index: int) -> None:
    """Store a frame in the ring buffer after ``sample_index`` earlier ones, and test each pixel as a candidate mode."""
    capacity = planes.samples.shape[1]
    slot, sample_count = sample_index % capacity, min(sample_index + 1, capacity)
    refresh_slot = 0  # tile % capacity, without the division
    for tile in range(len(planes.mode)):
        prefetch(planes.samples, (min(tile + _PREFETCH_TILES, len(planes.mode) - 1), slot))
        color, mode = load_pixels(pixels, get_vector_start(tile, len(pixels))), load(planes.mode, tile)
        kernel = create_kernel(load(planes.noise, tile))

        # Equation 13 accumulates error as the mode and the bandwidth change, so tiles are recomputed round-robin.
        density = saturating_add(load(planes.density, tile), compute_sample_weight(kernel, mode, color))
        if sample_index >= capacity:
            evicted_weight = compute_sample_weight(kernel, mode, load(planes.samples, (tile, slot)))
            density = saturating_subtract(density, evicted_weight)
        store(planes.samples, (tile, slot), color)
        if refresh_slot == slot and sample_index >= capacity:
            density = compute_density(kernel, mode, planes.samples, sample_count, tile)
        refresh_slot = refresh_slot + 1 if refresh_slot + 1 < capacity else 0
        store(planes.density, tile, density)
        _compare_densities(planes, tile, kernel, color, sample_count)


@jit_no_alloc
def find_highest_modes(planes: PixelPlanes) -> None:
    """Test every sample as a candidate mode. This is the initial estimate, once the buffer is full."""
    capacity = planes.samples.shape[1]
    for tile in range(len(planes.mode)):
        kernel = create_kernel(load(planes.noise, tile))
        if mask_to_bits(_is_mode_replaceable(planes, tile, capacity)):
            density = compute_density(kernel, load(planes.mode, tile), planes.samples, capacity, tile)
            store(planes.density, tile, density)
        for slot in range(capacity):
            if mask_to_bits(_is_mode_replaceable(planes, tile, capacity)):
                _compare_densities(planes, tile, kernel, load(planes.samples, (tile, slot)), capacity)


@jit_inline
def _is_mode_replaceable(planes: PixelPlanes, tile: int, sample_count: int) -> Vector:
    return load(planes.density, tile) < _DOMINANT_MEAN_WEIGHT * sample_count


@jit_inline
def _shift_mode(planes: PixelPlanes, tile: int, color: Vector, rate: Vector) -> Vector:
    """Apply equation 14. Return the new mode in 8.8 fixed point, plus HALF_LEVEL."""
    mode = convert(load(planes.mode, tile), np.uint16) << 8 | convert(load(planes.mode_fraction, tile), np.uint16)
    difference = convert((convert(color, np.uint16) << 8 | HALF_LEVEL) - mode, np.int16)
    mode = mode + convert(multiply_high(difference, convert(rate, np.int16)), np.uint16)
    store(planes.mode, tile, convert(mode >> 8, np.uint8))
    store(planes.mode_fraction, tile, convert(mode, np.uint8))
    return mode


@jit_inline
def _compare_densities(planes: PixelPlanes, tile: int, kernel: Kernel, color: Vector, sample_count: int) -> None:
    """Replace the mode by a ``color`` outside its kernel that has a higher density. Two cheap tests come first."""
    mode = load(planes.mode, tile)
    is_outside = sum_squares(subtract_colors(color, mode)) >= kernel.squared_radius
    is_candidate = is_outside & _is_mode_replaceable(planes, tile, sample_count)
    if mask_to_bits(is_candidate):
        nearby_count = count_nearby_samples(load(planes.noise, tile), color, planes.samples, sample_count, tile)
        is_candidate = is_candidate & (nearby_count > int(_MIN_NEARBY_FRACTION * sample_count))
    if mask_to_bits(is_candidate):
        mode_density = compute_density(kernel, mode, planes.samples, sample_count, tile)
        color_density = where(is_candidate, compute_density(kernel, color, planes.samples, sample_count, tile), 0)
        _replace_mode(planes, tile, color_density > mode_density, color)
        store(planes.density, tile, maximum(color_density, mode_density))


@jit_inline
def _replace_mode(planes: PixelPlanes, tile: int, condition: Vector, color: Vector) -> None:
    store(planes.mode, tile, where(condition, color, load(planes.mode, tile)))
    store(planes.mode_fraction, tile, where(condition, HALF_LEVEL, load(planes.mode_fraction, tile)))
    store(planes.cumulative_error, tile, where(condition, 0, load(planes.cumulative_error, tile)))


@jit_inline
def _update_noise(planes: PixelPlanes, tile: int, color: Vector, step: int) -> None:
    """Move the noise by at most ``step`` towards the absolute frame difference, which converges to its median."""
    blue, green, red = split_channels(convert(color, np.uint16))
    luma = convert((blue + 2 * green + red) >> 2, np.uint8)
    change = minimum(absolute_difference(luma, load(planes.previous_luma, tile)), MAX_NOISE // 8) << 3
    noise = load(planes.noise, tile)
    store(planes.noise, tile, minimum(maximum(change, saturating_subtract(noise, step)), saturating_add(noise, step)))
    store(planes.previous_luma, tile, luma)
