"""Resizing by area averaging. OpenCV's ``INTER_AREA`` is fast only for a factor of 2."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from tourwatch_models.image.layout import as_byte_rows
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, average, convert, multiply_high, select_even_pixels
from tourwatch_models.jit.vector_memory import load, prefetch, store
from tourwatch_models.types import Image, Int64Array, Size, UInt16Array

# Downscaling by up to this factor averages every pixel. Beyond it, each output pixel samples this many evenly spaced
# rows and columns: a thumbnail then reads a fraction of the frame, and keeps a quarter of its noise.
_MAX_TAPS = 4


def resize_plane(plane: Image, size: Size) -> Image:
    """Resize to ``size``. The result is contiguous, and is ``plane`` itself if that needs no change.

    Args:
        plane: uint8, height x width with an optional channel axis. Rows may be padded.
        size: The output size in pixels.
    """
    if plane.shape[1::-1] == size:
        return np.ascontiguousarray(plane)
    source_size = Size(*plane.shape[1::-1])
    if plane.shape[2:] == (3,) and source_size == (2 * size.width, 2 * size.height):
        return halve_bgr(plane)
    if plane.ndim == 2 and source_size == (4 * size.width, 4 * size.height):
        return resize_plane(resize_plane(plane, Size(2 * size.width, 2 * size.height)), size)
    if source_size == (2 * size.width, 2 * size.height) or source_size.width < LANES:
        return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
    if source_size.width < 2 * size.width or source_size.height < 2 * size.height:
        return cv2.resize(plane, size, interpolation=cv2.INTER_LINEAR)
    return _downscale(plane, source_size, size)


def halve_bgr(bgr: Image) -> Image:
    """Return the mean of each 2 x 2 block, to within 1 level. An odd last row or column is replicated."""
    return _halve_bgr(as_byte_rows(bgr))


def upsample_chroma(plane: Image, size: Size) -> Image:
    """Replicate each pixel of a one-channel plane to 2 x 2, and crop the result to ``size``."""
    widened = cv2.merge([plane, plane]).reshape(len(plane), -1)
    return widened[:, : size.width].repeat(2, 0)[: size.height]


def _downscale(plane: Image, source_size: Size, size: Size) -> Image:
    if not plane[0].flags.c_contiguous or plane.strides[0] < 0:
        plane = np.ascontiguousarray(plane)
    channel_count, row_bytes = plane[0, 0].size, plane[0].size
    source = as_strided(plane, ((source_size.height - 1) * plane.strides[0] + row_bytes,), (1,), writeable=False)
    output = np.empty(size.pixel_count * channel_count + LANES, np.uint8)
    _average_taps(
        source,
        *_compute_taps(source_size.height, size.height, plane.strides[0]),
        *_compute_taps(source_size.width, size.width, channel_count),
        np.zeros(2 * row_bytes + LANES, np.uint16),
        np.empty(row_bytes + 2 * LANES, np.uint8),
        channel_count,
        output,
    )
    return output[:-LANES].reshape(*size[::-1], *plane.shape[2:])


@lru_cache(maxsize=256)
def _compute_taps(source_length: int, output_length: int, stride: int) -> tuple[Int64Array, Int64Array]:
    """Return byte offsets along one axis: of each output pixel's first tap, and of every tap from the first."""
    factor = source_length / output_length
    tap_count = min(round(factor), _MAX_TAPS)
    offsets = np.rint(np.arange(tap_count) * factor / tap_count)
    centres = (np.arange(output_length) + 0.5) * factor - 0.5
    starts = np.rint(centres - offsets.mean()).clip(0, source_length - 1 - offsets[-1])
    return starts.astype(np.int64) * stride, offsets.astype(np.int64) * stride


@jit_no_alloc
def _average_taps(
    source: Image,
    row_starts: Int64Array,
    row_taps: Int64Array,
    column_starts: Int64Array,
    column_taps: Int64Array,
    sums: UInt16Array,
    means: Image,
    channel_count: int,
    output: Image,
) -> None:
    """Average at every byte of a row, which needs no shuffle for any channel count, then gather the output pixels."""
    row_bytes, tap_count = len(means) - 2 * LANES, len(row_taps) * len(column_taps)
    weight = -(-(2**16) // tap_count)
    for y, row_start in enumerate(row_starts):
        for start in range(0, row_bytes, LANES):
            offset = min(start, row_bytes - LANES)
            store(sums, offset, _sum_taps(source, row_start + offset, row_taps))
        for offset in range(0, row_bytes, LANES):
            mean = multiply_high(_sum_taps(sums, offset, column_taps) + tap_count // 2, weight)
            store(means, offset, convert(mean, np.uint8))
        offset = y * len(column_starts) * channel_count
        for column_start in column_starts:  # each store is longer than a pixel; the next overwrites the excess
            store(output, offset, load(means, column_start))
            offset += channel_count


@jit_inline
def _sum_taps(values: Image, offset: int, taps: Int64Array) -> Vector:
    """Unrolled, because a loop of two to four iterations costs more than its additions."""
    total = convert(load(values, offset), np.uint16) + convert(load(values, offset + taps[1]), np.uint16)
    if len(taps) > 2:
        total = total + convert(load(values, offset + taps[2]), np.uint16)
    if len(taps) > 3:
        total = total + convert(load(values, offset + taps[3]), np.uint16)
    return total


@jit
def _halve_bgr(rows: Image) -> Image:
    height, width = (len(rows) + 1) // 2, (rows.shape[1] // 3 + 1) // 2
    output = np.empty(height * width * 3 + LANES, np.uint8)
    for y in range(height):
        _halve_row_pair(rows[2 * y], rows[min(2 * y + 1, len(rows) - 1)], width, output[y * width * 3 :])
    return output[:-LANES].reshape(height, width, 3)


@jit_no_alloc
def _halve_row_pair(upper: Image, lower: Image, width: int, output: Image) -> None:
    """Each vector yields five pixels; the next store overwrites the excess."""
    x = 0
    while 6 * x + 3 + LANES <= len(upper):
        prefetch(upper, 2 * len(upper) + 12 * x)  # the next two rows: a frame is seldom in the CPU's cache
        left = average(load(upper, 6 * x), load(lower, 6 * x))
        right = average(load(upper, 6 * x + 3), load(lower, 6 * x + 3))
        # Averaging the complements rounds down, which cancels the bias of the two averages above.
        store(output, 3 * x, select_even_pixels(average(left ^ 255, right ^ 255) ^ 255))
        x += LANES // 6
    for tail_x in range(x, width):
        left, right = 6 * tail_x, min(6 * tail_x + 3, len(upper) - 3)
        for channel in range(3):
            total = upper[left + channel] + upper[right + channel] + lower[left + channel] + lower[right + channel]
            output[3 * tail_x + channel] = np.int64(total) + 2 >> 2
