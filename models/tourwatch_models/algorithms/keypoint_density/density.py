"""Equations 1 to 4 of Guillot et al.: the density of unmatched keypoints, and the update that it weights."""

import math
from functools import lru_cache

import numpy as np

from tourwatch_models.algorithms.keypoint_density.corners import Points
from tourwatch_models.image.layout import flatten_pixels, get_vector_start
from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.jit.vector import LANES, convert, mask_to_bits, minimum, split_channels, to_float32
from tourwatch_models.jit.vector_memory import load, load_pixels, store, store_pixels
from tourwatch_models.types import Float32Array, Image, Size

_TRUNCATION_BANDWIDTHS = 4  # beyond this radius, the kernel is below 1/2900 of its peak


def compute_density(points: Points, size: Size, bandwidth: float, scale: float = 1.0) -> Float32Array:
    """Return N d(x) = (1 / h) sum K(|x - p| / h), with K(u) = exp(-u^2 / 2) / sqrt(2 pi): equations 1 and 2, times N.

    ``bandwidth`` is h in pixels. The result is multiplied by ``scale``. It is height x whole tiles, and 0 beyond the
    width. Points in row-major order are fastest.
    """
    return _sum_kernels(points, _sample_kernel(bandwidth), scale / (bandwidth * math.sqrt(2 * math.pi)), *size)


@lru_cache(maxsize=16)
def _sample_kernel(bandwidth: float) -> Float32Array:
    radius = math.ceil(_TRUNCATION_BANDWIDTHS * bandwidth)
    return np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2).astype(np.float32)


def blend_by_density(background: Image, frame: Image, density_ratio: Float32Array) -> Image:
    """Apply equations 3 and 4 to two BGR images: ``frame`` at a ratio of 0, and ``background`` from a ratio of 1.

    ``density_ratio`` is N d(x) / s, height x width.
    """
    blended = np.empty_like(frame)
    _blend_pixels(flatten_pixels(background), flatten_pixels(frame), density_ratio.ravel(), blended.reshape(-1, 3))
    return blended


@jit_no_alloc
def _blend_pixels(background: Image, frame: Image, density_ratio: Float32Array, output: Image) -> None:
    for vector_index in range(-(-len(density_ratio) // LANES)):
        start = get_vector_start(vector_index, len(density_ratio))
        old, new = to_float32(load_pixels(background, start)), to_float32(load_pixels(frame, start))
        blended = new + (old - new) * minimum(load(density_ratio, start), 1) + 0.5
        blue, green, red = split_channels(convert(convert(blended, np.int32), np.uint8))
        store_pixels(output, start, blue, green, red)


@jit
def _sum_kernels(points: Points, kernel: Float32Array, scale: float, width: int, height: int) -> Float32Array:
    """The kernel is separable: the points of a row are summed along x, and each nonzero tile is then spread along y."""
    tile_count, radius = -(-width // LANES), len(kernel) // 2
    density, margin = np.zeros((height, tile_count * LANES), np.float32), -(-radius // LANES) * LANES
    row_sums, taps = (
        np.zeros(density.shape[1] + 2 * margin + LANES, np.float32),
        np.zeros(len(kernel) + LANES, np.float32),
    )
    for tap in range(len(kernel)):
        taps[tap] = kernel[tap] * scale
    for i in range(len(points)):
        y, start = points[i, 1], margin + points[i, 0] - radius
        for tap in range(0, len(kernel), LANES):
            store(row_sums, start + tap, load(row_sums, start + tap) + load(taps, tap))
        if i + 1 < len(points) and points[i + 1, 1] == y:
            continue
        row_sums[margin + width :] = 0
        for x in range(0, width, LANES):
            sums = load(row_sums, margin + x)
            if mask_to_bits(sums > 0):
                store(row_sums, margin + x, convert(0, np.float32))
                for row in range(max(y - radius, 0), min(y + radius + 1, height)):
                    store(density, (row, x), sums * kernel[row - y + radius] + load(density, (row, x)))
    return density
