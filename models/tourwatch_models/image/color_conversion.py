"""Conversions from YUV, which is limited-range BT.601 as in OpenCV.

    B = 255/219 (Y - 16) + 2.018 (U - 128)
    G = 255/219 (Y - 16) - 0.391 (U - 128) - 0.813 (V - 128)
    R = 255/219 (Y - 16) + 1.596 (V - 128)

The kernels work in int16 with 4 fractional bits. That is within 1 level of ``cvtColor``, which is as fast at some
widths and up to 4 times slower at others, such as 320, 352 and 704.
"""

import numpy as np

from tourwatch_models.image.layout import as_byte_rows, flatten_pixels, get_vector_start
from tourwatch_models.jit.decorators import jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import (
    LANES,
    Vector,
    convert,
    duplicate_even_lanes,
    duplicate_odd_lanes,
    maximum,
    minimum,
    multiply_high,
)
from tourwatch_models.jit.vector_memory import load, load_as, prefetch, store, store_pixels
from tourwatch_models.types import Image

_EVEN_BYTES = 0x00FF00FF
_PREFETCH_BYTES = 128  # the two cache lines that one call of ``prefetch`` covers


def yuv_to_bgr(luma: Image, chroma_u: Image, chroma_v: Image) -> Image:
    """Convert three planes, each height x width, to BGR."""
    if not luma.shape == chroma_u.shape == chroma_v.shape:
        raise ValueError(f"the chroma planes are too small for an image of shape {luma.shape}")
    bgr = np.empty((*luma.shape, 3), np.uint8)
    _convert_yuv(flatten_pixels(luma), flatten_pixels(chroma_u), flatten_pixels(chroma_v), bgr.reshape(-1, 3))
    return bgr


def nv12_to_bgr(luma: Image, chroma: Image, factor: int) -> Image:
    """Downscale by averaging and convert to BGR, in one pass.

    Args:
        luma: height x width. Both are even and divisible by ``factor``, and ``width / factor >= LANES``.
        chroma: height / 2 x width / 2 x 2: U, V.
        factor: 1, 2 or 4, which cover the common frame sizes.
    """
    bgr = np.empty((len(luma) // factor, luma.shape[1] // factor, 3), np.uint8)
    kernel = {1: _convert_nv12, 2: _convert_nv12_half_size, 4: _convert_nv12_quarter_size}[factor]
    kernel(as_byte_rows(luma), as_byte_rows(chroma), bgr)
    return bgr


def luma_to_grey(luma: Image) -> Image:
    """Expand a luma plane from 16..235 to 0..255. ``cvtColor`` would copy it unchanged."""
    grey = np.empty(luma.shape, np.uint8)
    _convert_luma(flatten_pixels(luma), grey.ravel())
    return grey


@jit_no_alloc
def _convert_yuv(luma: Image, chroma_u: Image, chroma_v: Image, bgr: Image) -> None:
    for vector_index in range(-(-len(luma) // LANES)):
        start = get_vector_start(vector_index, len(luma))
        _store_bgr(bgr, start, load(luma, start), load(chroma_u, start), load(chroma_v, start))


@jit_no_alloc
def _convert_nv12(luma: Image, chroma: Image, bgr: Image) -> None:
    height, width, _ = bgr.shape
    for y in range(height):
        for vector_index in range(-(-width // LANES)):
            x = get_vector_start(vector_index, width)
            prefetch(luma, (y + 2, x))
            uv = load(chroma, (y // 2, x))
            _store_bgr(bgr[y], x, load(luma, (y, x)), duplicate_even_lanes(uv), duplicate_odd_lanes(uv))


@jit_no_alloc
def _convert_nv12_half_size(luma: Image, chroma: Image, bgr: Image) -> None:
    height, width, _ = bgr.shape
    for y in range(height):
        for vector_index in range(-(-width // LANES)):
            x = get_vector_start(vector_index, width)
            _prefetch_rows(luma, chroma, y + 2, x, 2)
            upper, lower = load_as(luma, (2 * y, 2 * x), np.uint16), load_as(luma, (2 * y + 1, 2 * x), np.uint16)
            mean = ((upper & 255) + (upper >> 8) + (lower & 255) + (lower >> 8) + 2) >> 2
            uv = load_as(chroma, (y, 2 * x), np.uint16)
            _store_bgr(bgr[y], x, mean, uv & 255, uv >> 8)


@jit_no_alloc
def _convert_nv12_quarter_size(luma: Image, chroma: Image, bgr: Image) -> None:
    height, width, _ = bgr.shape
    for y in range(height):
        for vector_index in range(-(-width // LANES)):
            x = get_vector_start(vector_index, width)
            _prefetch_rows(luma, chroma, y + 1, x, 4)
            upper, lower = _sum_row_pair(luma, 4 * y, 4 * x), _sum_row_pair(luma, 4 * y + 2, 4 * x)
            u_sums, v_sums = _sum_row_pair(chroma, 2 * y, 4 * x)
            mean = _add_halves(upper[0] + upper[1] + lower[0] + lower[1]) + 8 >> 4
            _store_bgr(bgr[y], x, mean, _add_halves(u_sums) + 2 >> 2, _add_halves(v_sums) + 2 >> 2)


@jit_no_alloc
def _convert_luma(luma: Image, grey: Image) -> None:
    for vector_index in range(-(-len(luma) // LANES)):
        start = get_vector_start(vector_index, len(luma))
        store(grey, start, _round_to_uint8(_expand_luma(load(luma, start))))


@jit_inline
def _prefetch_rows(luma: Image, chroma: Image, y: int, x: int, factor: int) -> None:
    """Prefetch the source of output row ``y`` in address order, one vector's share for each ``x``."""
    for offset in range(0, factor * factor * LANES, _PREFETCH_BYTES):
        prefetch(luma, (factor * y, factor * factor * x + offset))
    for offset in range(0, factor * factor * LANES // 2, _PREFETCH_BYTES):
        prefetch(chroma, (factor * y // 2, factor * factor * x // 2 + offset))


@jit_inline
def _sum_row_pair(rows: Image, y: int, x: int) -> tuple[Vector, Vector]:
    """Add rows ``y`` and ``y + 1``: the even bytes, and the odd bytes. Each uint32 lane holds two 16-bit sums."""
    upper, lower = load_as(rows, (y, x), np.uint32), load_as(rows, (y + 1, x), np.uint32)
    return (upper & _EVEN_BYTES) + (lower & _EVEN_BYTES), (upper >> 8 & _EVEN_BYTES) + (lower >> 8 & _EVEN_BYTES)


@jit_inline
def _add_halves(sums: Vector) -> Vector:
    return convert((sums & 0xFFFF) + (sums >> 16), np.uint16)


@jit_inline
def _store_bgr(bgr: Image, start: int, luma: Vector, chroma_u: Vector, chroma_v: Vector) -> None:
    grey, u, v = _expand_luma(luma), convert(chroma_u, np.int16) - 128, convert(chroma_v, np.int16) - 128
    blue = grey + _multiply_fixed_point(u, 2.018)
    green = grey - _multiply_fixed_point(u, 0.391) - _multiply_fixed_point(v, 0.813)
    red = grey + _multiply_fixed_point(v, 1.596)
    store_pixels(bgr, start, _round_to_uint8(blue), _round_to_uint8(green), _round_to_uint8(red))


@jit_inline
def _expand_luma(luma: Vector) -> Vector:
    return _multiply_fixed_point(maximum(convert(luma, np.int16) - 16, 0), 255 / 219)


@jit_inline
def _multiply_fixed_point(levels: Vector, factor: float) -> Vector:
    """Return ``levels * factor`` with 4 fractional bits."""
    return multiply_high(levels << 7, round(factor * 2**13))


@jit_inline
def _round_to_uint8(fixed_point: Vector) -> Vector:
    return convert(minimum(maximum((fixed_point + 8) >> 4, 0), 255), np.uint8)
