"""Downscaling of a frame to a grey thumbnail, and the filters that extract its texture.

In this package, a float32 array is one channel of HEIGHT x WIDTH unless stated otherwise.
"""

import cv2
import numpy as np

from tourwatch_models.image.blur import box_blur_columns
from tourwatch_models.image.layout import get_vector_start, transpose_plane
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, convert, multiply_high, to_float32
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array, Image, UInt16Array

WIDTH, HEIGHT = 128, 96  # for any aspect ratio; "pixels" in this package are thumbnail pixels
TEXTURE_LIMIT = 2.0  # in local mean amplitudes; clipping keeps one strong edge from dominating its cell

# Stored view templates hold textures that were computed with these values.
_NOISE_FLOOR_LEVELS = 0.25  # lower amplitudes are attenuated
_RELATIVE_FLOOR = 0.15  # fraction of the mean amplitude that is added to the noise floor
_LINE_RADIUS_PIXELS = 12  # horizontal and vertical lines of twice this length are suppressed
_CONTRAST_RADIUS_PIXELS = 4  # of the window for the local mean amplitude
FINE_TAPS = np.array([0.25, 0.5, 0.25], np.float32)
_COARSE_TAPS = cv2.getGaussianKernel(11, 2.2).astype(np.float32).ravel()

BOX_TAPS = np.full(3, 1 / 3, np.float32)
_MAX_RADIUS_PIXELS = len(_COARSE_TAPS) // 2


@jit
def downscale_to_grey(bgr: Image) -> Float32Array:
    """Return the mean of (B + 2G + R) / 4 over each thumbnail pixel's area. ``bgr`` is contiguous, of any size.

    OpenCV's area resize takes ten times as long at non-integer ratios.
    """
    rows = bgr.reshape(len(bgr), -1)
    padded_length = -(-rows.shape[1] // LANES) * LANES
    row_weights, column_weights = _compute_area_weights(len(bgr), HEIGHT), _compute_area_weights(bgr.shape[1], WIDTH)
    strip, transposed = np.empty((LANES, padded_length), np.uint16), np.empty((padded_length, LANES), np.uint16)
    downscaled, grey = np.empty((WIDTH, LANES), np.float32), np.empty((HEIGHT, WIDTH), np.float32)
    for top in range(0, HEIGHT, LANES):  # one strip fits the CPU cache
        _downscale_vertically(rows, row_weights[top:], strip)
        transpose_plane(strip, transposed)  # also deinterleaves the channels
        _downscale_horizontally(transposed, column_weights, downscaled)
        transpose_plane(downscaled, grey[top:])
    return grey


@jit(hold_gil=True)
def apply_band_pass(grey: Float32Array) -> Float32Array:
    """Return a difference of Gaussians that passes detail of 3 to 10 pixels and rejects illumination gradients."""
    band_pass, rows = np.empty_like(grey), np.empty((2, WIDTH + 2 * _MAX_RADIUS_PIXELS), np.float32)
    for y in range(HEIGHT):
        _filter_vertically(grey, y, FINE_TAPS, rows[0])
        _filter_vertically(grey, y, _COARSE_TAPS, rows[1])
        for x in range(0, WIDTH, LANES):
            fine, coarse = _filter_horizontally(rows[0], x, FINE_TAPS), _filter_horizontally(rows[1], x, _COARSE_TAPS)
            store(band_pass, (y, x), fine - coarse)
    return band_pass


@jit(hold_gil=True)
def blur_plane(plane: Float32Array, taps: Float32Array) -> Float32Array:
    """Filter both axes with ``taps``, such as ``BOX_TAPS`` or ``FINE_TAPS``."""
    blurred, row = np.empty_like(plane), np.empty(WIDTH + 2 * _MAX_RADIUS_PIXELS, np.float32)
    for y in range(HEIGHT):
        _filter_vertically(plane, y, taps, row)
        for x in range(0, WIDTH, LANES):
            store(blurred, (y, x), _filter_horizontally(row, x, taps))
    return blurred


@jit
def compute_texture(band_pass: Float32Array) -> Float32Array:
    """Return ``band_pass`` divided by its local mean amplitude, which is nearly invariant to illumination.

    Long horizontal and vertical lines are suppressed: kerbs, horizons and letterboxes make different views correlate.
    """
    texture, means = np.empty_like(band_pass), np.empty_like(band_pass)
    transposed, transposed_means = np.empty((WIDTH, HEIGHT), np.float32), np.empty((WIDTH, HEIGHT), np.float32)
    transpose_plane(band_pass, transposed)
    box_blur_columns(transposed, WIDTH, _LINE_RADIUS_PIXELS, transposed_means)
    transpose_plane(transposed_means, means)
    _subtract_planes(band_pass, means, texture)
    box_blur_columns(texture, HEIGHT, _LINE_RADIUS_PIXELS, means)
    _subtract_planes(texture, means, texture)

    amplitude, values, total = np.empty_like(band_pass), texture.reshape(-1), np.float32(0)
    amplitudes = amplitude.reshape(-1)
    for index in range(len(amplitudes)):
        amplitudes[index] = abs(values[index])
        total += amplitudes[index]
    box_blur_columns(amplitude, HEIGHT, _CONTRAST_RADIUS_PIXELS, means)
    transpose_plane(means, transposed)
    box_blur_columns(transposed, WIDTH, _CONTRAST_RADIUS_PIXELS, transposed_means)
    transpose_plane(transposed_means, amplitude)
    floor = np.float32(_NOISE_FLOOR_LEVELS + _RELATIVE_FLOOR * total / len(amplitudes))
    limit = np.float32(TEXTURE_LIMIT)
    for index in range(len(amplitudes)):
        values[index] = min(max(values[index] / (amplitudes[index] + floor), -limit), limit)
    return texture


@jit_inline
def _filter_vertically(plane: Float32Array, y: int, taps: Float32Array, padded_row: Float32Array) -> None:
    """Write row ``y``, with ``_MAX_RADIUS_PIXELS`` of padding at each end. Every border is reflected."""
    radius, first, last = len(taps) // 2, _MAX_RADIUS_PIXELS, _MAX_RADIUS_PIXELS + WIDTH - 1
    for x in range(0, WIDTH, LANES):
        total = convert(0, np.float32)
        for tap in range(len(taps)):
            total = total + load(plane, (HEIGHT - 1 - abs(HEIGHT - 1 - abs(y + tap - radius)), x)) * taps[tap]
        store(padded_row, first + x, total)
    for offset in range(1, radius + 1):
        padded_row[first - offset], padded_row[last + offset] = padded_row[first + offset], padded_row[last - offset]


@jit_inline
def _filter_horizontally(padded_row: Float32Array, x: int, taps: Float32Array) -> Vector:
    start, total = _MAX_RADIUS_PIXELS + x - len(taps) // 2, convert(0, np.float32)
    for tap in range(len(taps)):
        total = total + load(padded_row, start + tap) * taps[tap]
    return total


@jit_no_alloc
def _subtract_planes(minuend: Float32Array, subtrahend: Float32Array, output: Float32Array) -> None:
    for y in range(HEIGHT):
        for x in range(0, WIDTH, LANES):
            store(output, (y, x), load(minuend, (y, x)) - load(subtrahend, (y, x)))


@jit
def _compute_area_weights(source_length: int, target_length: int) -> UInt16Array:
    """Return a row per target pixel: the first source index, the source count, and weights that sum to 256."""
    weights = np.empty((target_length, source_length // target_length + 4), np.uint16)
    for target in range(target_length):
        first, count, total = target * source_length // target_length, 0, 0
        while total < 256:
            overlap = (first + count + 1) * target_length - target * source_length
            cumulative = min(int(overlap * (256 / source_length) + 0.5), 256)
            weights[target, 2 + count], count, total = cumulative - total, count + 1, cumulative
        weights[target, 0], weights[target, 1] = first, count
    return weights


@jit_no_alloc
def _downscale_vertically(rows: Image, weights: UInt16Array, strip: UInt16Array) -> None:
    """Write weighted sums of ``rows`` to ``strip``, in 8.8 fixed point."""
    length = rows.shape[1]
    for y in range(len(strip)):
        for tile in range(-(-length // LANES)):
            x, total = get_vector_start(tile, length), convert(0, np.uint16)
            for tap in range(weights[y, 1]):
                total = total + convert(load(rows, (weights[y, 0] + tap, x)), np.uint16) * weights[y, 2 + tap]
            store(strip, (y, x), total)


@jit_no_alloc
def _downscale_horizontally(transposed: UInt16Array, weights: UInt16Array, output: Float32Array) -> None:
    """``transposed`` has three rows (B, G, R) per source column; ``output`` is WIDTH x LANES, in grey levels."""
    for x in range(WIDTH):
        total = convert(0, np.uint16)
        for tap in range(weights[x, 1]):
            row, quarter = 3 * (weights[x, 0] + tap), 64 * weights[x, 2 + tap]
            total = total + multiply_high(load(transposed, (row, 0)), quarter)
            total = total + multiply_high(load(transposed, (row + 1, 0)), 2 * quarter)
            total = total + multiply_high(load(transposed, (row + 2, 0)), quarter)
        store(output, (x, 0), to_float32(total) * np.float32(1 / 256))
