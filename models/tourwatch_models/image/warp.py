"""Bilinear warping by a homography that is close to a translation, optionally with downscaling by 2.

Such a warp translates each segment of a row as a whole, which vectors do several times as fast as OpenCV.
Throughout, (x, y) is an output position and (u, v) a source position.
"""

import numpy as np

from tourwatch_models.geometry import project_point
from tourwatch_models.image.layout import as_byte_rows
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, average, select_even_pixels
from tourwatch_models.jit.vector_memory import load, prefetch, store
from tourwatch_models.types import Homography, Image, Size

_MAX_BORDER_COPIES = 8  # of a border pixel, outside the source, before the border is sampled again
_SUBPIXEL_BITS = 3  # source positions are rounded to 1/8 pixel for interpolation
_FRACTION_BITS = 16  # of fixed-point source positions
_MAX_COORDINATE_PIXELS = 1e6  # prevents overflow in fixed point
_PADDING_BYTES = 2 * LANES


def warp_image(
    image: Image, width: int, factor: int, output_to_image: Homography, size: Size, max_error: float = 0.06
) -> Image:
    """Warp an image, replicating its border.

    Args:
        image: Grey or BGR.
        width: The number of valid columns of ``image``; any others are padding.
        factor: 1, or for BGR also 2. An output pixel is the mean of the ``factor`` x ``factor`` source pixels whose
            top left one it maps to.
        output_to_image: Maps output pixels to pixels of ``image``, so it includes the scaling by ``factor``.
        size: The output size in pixels.
        max_error: In output pixels, at the ends of a segment. Less makes segments shorter, and is slower.
    """
    pixel_shape = image.shape[2:]
    output = _warp_rows(as_byte_rows(image), width, 3 if pixel_shape else 1, factor, output_to_image, max_error, *size)
    return output.reshape(size.height, size.width, *pixel_shape)


@jit
def _warp_rows(
    rows: Image,
    width: int,
    channels: int,
    factor: int,
    h: Homography,
    max_error: float,
    output_width: int,
    output_height: int,
) -> Image:
    # Vectors access more bytes than they use, so the output is padded and the last rows are read from a padded copy.
    output, source = np.empty(output_height * output_width * channels + LANES, np.uint8), rows.reshape(-1)
    tail = np.zeros(min(3 * rows.shape[1] + _PADDING_BYTES, len(source)) + _PADDING_BYTES, np.uint8)
    for index in range(len(tail) - _PADDING_BYTES):
        tail[index] = source[len(source) - len(tail) + _PADDING_BYTES + index]
    for y in range(output_height):
        output_row = output[y * output_width * channels :]
        _warp_row(source, tail, rows.shape, width, channels, factor, h, max_error, y, output_width, output_row)
    return output[:-LANES]


@jit_no_alloc
def _warp_row(
    source: Image,
    tail: Image,
    shape: tuple[int, int],
    width: int,
    channels: int,
    factor: int,
    h: Homography,
    max_error: float,
    y: int,
    output_width: int,
    output: Image,
) -> None:
    """Each segment is translated as its midpoint is."""
    (height, stride), vector_length = shape, LANES // (factor * channels)
    step, max_u, max_v = factor << _FRACTION_BITS, width - factor << _FRACTION_BITS, height - factor << _FRACTION_BITS
    distortion = max(_compute_distortion(h, 0, y, step), _compute_distortion(h, output_width, y, step), 1)
    max_length, x = int(2 * max_error * step / distortion) + 1, 0
    max_length -= max_length % vector_length if max_length > vector_length else 0
    while x < output_width:
        length, copy_count = min(max_length, output_width - x), 0
        u, v = _project_fixed_point(h, x + (length - 1) / 2, y)
        u -= step * (length - 1) >> 1
        if u < 0 or u > max_u:
            length, copy_count = 1, min(_MAX_BORDER_COPIES, output_width - x - 1)
            copy_count = min(copy_count, -u // step - 1) if u < 0 else copy_count
        elif u + step * length > max_u:
            length = min(length, (max_u - u) // step + 1)
        sub_u, sub_v = _round_to_subpixels(min(max(u, 0), max_u)), _round_to_subpixels(min(max(v, 0), max_v))
        source_offset = (sub_v >> _SUBPIXEL_BITS) * stride + (sub_u >> _SUBPIXEL_BITS) * channels
        tail_offset = source_offset - (len(source) - len(tail) + _PADDING_BYTES)
        pixels, offset = (source, source_offset) if tail_offset < 0 else (tail, tail_offset)
        output_offset, x = x * channels, x + length
        while output_offset < x * channels:
            prefetch(source, offset + (factor + 1) * stride)  # the rows that the next output row adds
            prefetch(source, offset + 2 * factor * stride)
            store(output, output_offset, _interpolate(pixels, offset, stride, channels, factor, sub_u, sub_v))
            output_offset, offset = output_offset + vector_length * channels, offset + vector_length * factor * channels
        for _ in range(copy_count):
            for index in range(x * channels, (x + 1) * channels):
                output[index] = output[index - channels]
            x += 1


@jit_inline
def _project_fixed_point(h: Homography, x: float, y: int) -> tuple[int, int]:
    u, v = project_point(h, float(x), float(y))
    is_in_range = abs(u) + abs(v) < _MAX_COORDINATE_PIXELS
    return (int(u * 2**_FRACTION_BITS), int(v * 2**_FRACTION_BITS)) if is_in_range else (0, 0)


@jit_inline
def _compute_distortion(h: Homography, x: int, y: int, step: int) -> int:
    """Return by how much one step along an output row differs from (``step``, 0) in the source, in fixed point."""
    (u, v), (next_u, next_v) = _project_fixed_point(h, x, y), _project_fixed_point(h, x + 1, y)
    return max(abs(next_u - u - step), abs(next_v - v))


@jit_inline
def _round_to_subpixels(position: int) -> int:
    return (position >> _FRACTION_BITS - _SUBPIXEL_BITS - 1) + 1 >> 1


@jit_inline
def _interpolate(pixels: Image, offset: int, stride: int, channels: int, factor: int, sub_u: int, sub_v: int) -> Vector:
    """``average`` rounds up, so the horizontal pass works on the complement, which cancels the vertical pass's bias."""
    row_step = factor * stride
    left = _interpolate_vertically(pixels, offset, row_step, factor, sub_v)
    right = _interpolate_vertically(pixels, offset + factor * channels, row_step, factor, sub_v)
    levels = left
    for bit in range(_SUBPIXEL_BITS):
        levels = average(levels, right if sub_u >> bit & 1 else left)
    if factor == 2:
        middle = _interpolate_vertically(pixels, offset + channels, row_step, factor, sub_v)
        return select_even_pixels(average(levels, middle) ^ 255)
    return levels ^ 255


@jit_inline
def _interpolate_vertically(pixels: Image, offset: int, row_step: int, factor: int, sub_v: int) -> Vector:
    """Return the complement of a weighted mean of rows. Each bit of ``sub_v`` averages with the first or last row.

    With a ``factor`` of 2, the row in between has a weight of one half.
    """
    levels = load(pixels, offset)
    for bit in range(_SUBPIXEL_BITS):
        levels = average(levels, load(pixels, offset + row_step * (sub_v >> bit & 1)))
    return (average(levels, load(pixels, offset + row_step // 2)) if factor == 2 else levels) ^ 255
