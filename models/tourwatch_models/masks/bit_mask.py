"""Masks with one bit per pixel, on which thresholds, logic and small morphology are very cheap.

A ``plane`` parameter must be contiguous, with a width that is a multiple of ``LANES``. A ``threshold`` is cast to the
plane's dtype.
"""

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline, jit_macro, jit_no_alloc
from tourwatch_models.jit.vector import LANES, bits_to_mask, convert, mask_to_bits, minimum, popcount, where
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Mask, Plane, UInt32Array

type BitMask = UInt32Array
"""height x words: 32 pixels to a word, with the leftmost pixel in the least significant bit."""

# Numba compiles a kernel once more for each literal argument. NumPy scalars and results of ``int`` are not literal.
_NO_BITS, _ALL_BITS = np.int64(0), np.int64(2**LANES - 1)


@jit(hold_gil=True)
def pack_bits(mask: Mask) -> BitMask:
    """Set a bit for each nonzero pixel of a mask of any width. Bits past the end of a row are 0."""
    mask, (height, width) = np.ascontiguousarray(mask), mask.shape
    bit_mask = np.zeros((height, -(-width // LANES)), np.uint32)
    for y in range(height):
        for word_index in range(width // LANES):
            bit_mask[y, word_index] = mask_to_bits(load(mask, (y, word_index * LANES)) > 0)
        for x in range(width - width % LANES, width):
            bit_mask[y, -1] |= int(mask[y, x] > 0) << x % LANES
    return bit_mask


@jit(hold_gil=True)
def unpack_bits(bit_mask: BitMask) -> Mask:
    """Invert ``pack_bits``. The result's width is a multiple of ``LANES``."""
    mask = np.empty((len(bit_mask), bit_mask.shape[1] * LANES), np.uint8)
    for y in range(len(bit_mask)):
        for word_index in range(bit_mask.shape[1]):
            pixels = where(bits_to_mask(bit_mask[y, word_index]), 255, convert(0, np.uint8))
            store(mask, (y, word_index * LANES), pixels)
    return mask


@jit(hold_gil=True)
def threshold_above(plane: Plane, threshold: float) -> BitMask:
    """Return ``plane > threshold``."""
    bit_mask = np.empty((len(plane), plane.shape[1] // LANES), np.uint32)
    for y in range(len(bit_mask)):
        for word_index in range(bit_mask.shape[1]):
            bit_mask[y, word_index] = mask_to_bits(load(plane, (y, word_index * LANES)) > threshold)
    return bit_mask


@jit(hold_gil=True)
def threshold_below(plane: Plane, threshold: float) -> BitMask:
    """Return ``plane < threshold``."""
    bit_mask = np.empty((len(plane), plane.shape[1] // LANES), np.uint32)
    for y in range(len(bit_mask)):
        for word_index in range(bit_mask.shape[1]):
            bit_mask[y, word_index] = mask_to_bits(load(plane, (y, word_index * LANES)) < threshold)
    return bit_mask


@jit_no_alloc(hold_gil=True)
def count_set_bits(bit_mask: BitMask) -> int:
    total = 0
    for word in bit_mask.flat:
        total += popcount(word)
    return total


@jit_no_alloc(hold_gil=True)
def count_above(plane: Plane, threshold: float) -> int:
    """Count the pixels where ``plane > threshold``."""
    total = 0
    for y in range(len(plane)):
        for x in range(0, plane.shape[1], LANES):
            total += popcount(mask_to_bits(load(plane, (y, x)) > threshold))
    return total


@jit_macro
def dilate_mask(bit_mask: BitMask, radius: int = 1) -> BitMask:
    """Dilate by a square of side ``2 * radius + 1`` pixels. ``radius`` is at most 16."""
    return _dilate(bit_mask, int(radius), _NO_BITS, _NO_BITS)


@jit_macro
def erode_mask(bit_mask: BitMask, radius: int = 1, from_border: bool = False) -> BitMask:
    """Erode by the square of ``dilate_mask``. With ``from_border``, pixels outside the mask count as unset."""
    return _dilate(bit_mask, int(radius), _ALL_BITS, _ALL_BITS if from_border else _NO_BITS)


# Operators on whole arrays are slow to compile, so kernels use these three.


@jit_macro
def intersect_masks(first: BitMask, second: BitMask) -> BitMask:
    return _combine_masks(first, second, _NO_BITS, _NO_BITS)


@jit_macro
def subtract_masks(first: BitMask, second: BitMask) -> BitMask:
    return _combine_masks(first, second, _NO_BITS, _ALL_BITS)


@jit_macro
def unite_masks(first: BitMask, second: BitMask) -> BitMask:
    return _combine_masks(first, second, _ALL_BITS, _ALL_BITS)


@jit_inline
def is_bit_set(bit_mask: BitMask, y: int, x: int) -> bool:
    return bool(bit_mask[y, x // LANES] >> x % LANES & 1)


@jit_inline
def get_range_bits(word_index: int, start: int, end: int) -> int:
    """Return the bits of a row's word whose columns are in ``range(start, end)``, which must overlap the word."""
    return (1 << min(end - word_index * LANES, LANES)) - (1 << max(start - word_index * LANES, 0))


@jit_inline
def set_run(bit_mask: BitMask, y: int, start: int, end: int) -> None:
    """Set the columns ``range(start, end)`` of row ``y``."""
    for word_index in range(start // LANES, (end - 1) // LANES + 1):
        bit_mask[y, word_index] |= get_range_bits(word_index, start, end)


@jit(hold_gil=True)
def _combine_masks(first: BitMask, second: BitMask, invert_first: np.int64, invert_second: np.int64) -> BitMask:
    """Return the intersection after the inversions. The result is inverted as ``first`` is."""
    result = np.empty(first.shape, np.uint32)
    for index in range(first.size):
        result.flat[index] = (first.flat[index] ^ invert_first) & (second.flat[index] ^ invert_second) ^ invert_first
    return result


@jit(hold_gil=True)
def _dilate(bit_mask: BitMask, radius: int, invert_bits: np.int64, border_bits: np.int64) -> BitMask:
    """Return ``dilate(bit_mask ^ invert_bits) ^ invert_bits``. The dilation pads its input with ``border_bits``."""
    height, stride = bit_mask.shape
    word_count, margin = height * stride, radius * stride
    words, padded = bit_mask.reshape(-1), np.full(word_count + 2 * margin + LANES, border_bits, np.uint32)
    interior = padded[margin:]
    for index in range(word_count):
        interior[index] = words[index] ^ invert_bits
    dilated_rows = np.empty(word_count + LANES + 2, np.uint32)  # offset by one word, for the left neighbours
    for index in range(0, word_count, LANES):
        union = load(padded, index)
        for row_offset in range(1, 2 * radius + 1):
            union = union | load(padded, index + row_offset * stride)
        store(dilated_rows, index + 1, union)
    for lane in range(LANES):
        padded[lane] = lane % stride
    columns = load(padded, 0)  # of each lane's word
    for index in range(0, word_count, LANES):
        middle = union = load(dilated_rows, index + 1)
        left = where(columns > 0, load(dilated_rows, index), border_bits)
        right = where(columns < stride - 1, load(dilated_rows, index + 2), border_bits)
        for shift in range(1, radius + 1):
            union = union | middle << shift | left >> LANES - shift | middle >> shift | right << LANES - shift
        store(padded, index, union ^ invert_bits)
        columns = columns + LANES % stride
        columns = minimum(columns, columns - stride)  # unsigned, so this is the remainder
    return padded[:word_count].reshape(height, stride)
