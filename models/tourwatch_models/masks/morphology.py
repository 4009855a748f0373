"""Dilation and erosion of a bit mask by a disc. The cost is per word and disc row, where OpenCV's is per pixel."""

from functools import cache

import cv2
import numpy as np

from tourwatch_models.jit.decorators import jit
from tourwatch_models.jit.vector import LANES, convert
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Int32Array

_ALL_BITS = 2**LANES - 1


def dilate_by_disc(bit_mask: BitMask, width: int, radius: int) -> BitMask:
    """Dilate by a disc of ``radius`` < 32 pixels. Columns from ``width`` on are ignored, and are 0 in the result."""
    return _dilate_by_rows(bit_mask, width, _compute_half_widths(radius), 0)


def erode_by_disc(bit_mask: BitMask, width: int, radius: int) -> BitMask:
    """Erode by the disc of ``dilate_by_disc``, but not from the border. Columns from ``width`` on are treated alike."""
    return _dilate_by_rows(bit_mask, width, _compute_half_widths(radius), _ALL_BITS)


@cache
def _compute_half_widths(radius: int) -> Int32Array:
    """Return the half width of the disc's rows, from the centre outwards."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return np.asarray(disc[radius:].sum(1) // 2, np.int32)


@jit
def _dilate_by_rows(bit_mask: BitMask, width: int, half_widths: Int32Array, invert_bits: int) -> BitMask:
    """Return ``dilate(bit_mask ^ invert_bits) ^ invert_bits``.

    As in Horner's scheme, each pair of rows is added to the union of the wider ones, which is then widened by the
    difference to the next half width. The rows are flat, with a zero word between them.
    """
    (height, word_count), radius = bit_mask.shape, len(half_widths) - 1
    stride, last_word_bits = word_count + 1, _ALL_BITS >> -width % LANES
    origin = radius * stride + 1
    words = np.zeros(2 * origin + height * stride + LANES, np.uint32)
    for y in range(height):
        source_row, row = bit_mask[y], words[origin + y * stride :]
        for index in range(word_count):
            row[index] = source_row[index] ^ invert_bits
        row[word_count - 1] &= last_word_bits
    dilated = np.empty(height * stride + LANES, np.uint32)
    for start in range(0, height * stride, LANES):
        left = middle = right = convert(0, np.uint32)
        for distance in range(radius + 1):
            above, below = origin + start - distance * stride, origin + start + distance * stride
            left = left | load(words, above - 1) | load(words, below - 1)
            middle = middle | load(words, above) | load(words, below)
            right = right | load(words, above + 1) | load(words, below + 1)
            for _ in range(half_widths[distance] - (half_widths[distance + 1] if distance < radius else 0)):
                middle = middle | middle << 1 | middle >> 1 | left >> LANES - 1 | right << LANES - 1
                left, right = left | left << 1, right | right >> 1
        store(dilated, start, middle ^ invert_bits)
    result = np.empty_like(bit_mask)
    for y in range(height):
        result_row, row = result[y], dilated[y * stride :]
        for index in range(word_count):
            result_row[index] = row[index]
        result_row[word_count - 1] &= last_word_bits
    return result
