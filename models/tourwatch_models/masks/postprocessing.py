"""Post-processing of a raw score map: a median filter, a morphological closing, and a threshold per component."""

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, convert, mask_to_bits
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, pack_bits, unpack_bits
from tourwatch_models.masks.runs import Runs, fill_row, find_bit_mask_runs, label_runs, sum_components
from tourwatch_models.types import Image, Mask, UInt64Array

type _Windows = UInt64Array
"""Each word of a bit mask between 16 bits of each horizontal neighbour, so that shifts need no carries."""

_CLOSING_RADIUS_PIXELS = 4  # bridges gaps of twice this within an object; more also merges adjacent objects
_STRONG_PART_FACTOR = 3.0  # on the rejected mean; lower also reports the brightest parts of an illumination change
_MIN_STRONG_FRACTION = 0.8  # of a strong part after the closing; lower also reports the edges in a shaking image
_MIN_MEDIAN_PIXELS = 13  # fewer cannot pass the 5 x 5 median
_MARGIN_ROWS = 2 * _CLOSING_RADIUS_PIXELS


@jit
def clean_mask(score_map: Image, min_mean_score: float) -> Mask:
    """Return the foreground mask of a score map.

    Args:
        score_map: uint8, height x width, 0 for background.
        min_mean_score: Components whose mean in ``score_map`` is lower are removed. Their strong parts are kept if they
            are solid, so that an object is not lost with a weak change that surrounds it.
    """
    mask, bit_mask = np.zeros(score_map.shape, np.uint8), pack_bits(score_map)
    rejected_runs = _draw_strong_components(bit_mask, score_map, min_mean_score, mask)
    totals = sum_components(rejected_runs, np.zeros(len(rejected_runs), np.int32), 1, score_map, False)
    min_score = max(_STRONG_PART_FACTOR * totals[1, 0] / max(totals[0, 0], 1), 1.25 * min_mean_score)
    if _mark_strong_pixels(rejected_runs, score_map, min_score, bit_mask):
        _draw_strong_components(bit_mask, unpack_bits(bit_mask), 255 * _MIN_STRONG_FRACTION, mask)
    return mask


@jit
def _draw_strong_components(bit_mask: BitMask, score_map: Image, min_mean_score: float, mask: Mask) -> Runs:
    """Filter ``bit_mask`` in place, draw its strong components into ``mask``, and return the runs of the others."""
    length = bit_mask.size + 2 * _MARGIN_ROWS * bit_mask.shape[1] + LANES
    _apply_median_and_closing(bit_mask, np.zeros(length, np.uint64), np.zeros(length, np.uint64))
    runs = find_bit_mask_runs(bit_mask, mask.shape[1])
    labels, component_count = label_runs(runs)
    totals, rejected_count = sum_components(runs, labels, component_count, score_map, False), 0
    for run in range(len(runs)):
        if totals[1, labels[run]] >= min_mean_score * totals[0, labels[run]]:
            fill_row(mask, runs[run, 0], runs[run, 1], runs[run, 2])
        else:
            for index in range(3):
                runs[rejected_count, index] = runs[run, index]
            rejected_count += 1
    return runs[:rejected_count]


@jit_no_alloc
def _mark_strong_pixels(runs: Runs, score_map: Image, min_score: float, bit_mask: BitMask) -> bool:
    """Overwrite ``bit_mask`` with the pixels of ``runs`` that reach ``min_score``. Return whether there are enough."""
    bit_mask[:] = 0
    count = 0
    for run in range(len(runs)):
        y = runs[run, 0]
        for x in range(runs[run, 1], runs[run, 2]):
            is_strong = int(score_map[y, x] >= min_score)
            bit_mask[y, x // LANES] |= is_strong << x % LANES
            count += is_strong
    return count >= _MIN_MEDIAN_PIXELS


@jit_no_alloc
def _apply_median_and_closing(bit_mask: BitMask, front: _Windows, back: _Windows) -> None:
    """Filter in place, treating pixels outside the mask as unset. ``front`` and ``back`` are zeroed scratch buffers."""
    height, stride = bit_mask.shape
    origin, margin = _MARGIN_ROWS * stride, _CLOSING_RADIUS_PIXELS * stride
    for row in range(height):
        words, windows = bit_mask[row], front[origin + row * stride :]
        for index in range(stride):
            windows[index] = np.uint64(words[index]) << np.uint64(16)
        for index in range(stride - 1):
            windows[index] |= np.uint64(words[index + 1]) << np.uint64(48)
        for index in range(stride - 1):
            windows[index + 1] |= np.uint64(words[index]) >> np.uint64(16)
    start, end = origin + bit_mask.size, origin  # the nonzero range after the median, which bounds the closing
    for offset in range(origin, origin + bit_mask.size, LANES):
        median = _compute_median(front, offset, stride)
        store(back, offset, median)
        if mask_to_bits(median > 0):
            start, end = min(start, offset), min(offset + LANES, origin + bit_mask.size)
    for offset in range(start - margin, end + margin, LANES):
        store(front, offset, _dilate_windows(back, offset, stride, 0))
    for offset in range(start, end, LANES):
        store(back, offset, _dilate_windows(front, offset, stride, -1) ^ -1)
    for row in range(height):
        words, windows = bit_mask[row], back[origin + row * stride :]
        for index in range(stride):
            words[index] = windows[index] >> np.uint64(16)


@jit_inline
def _dilate_windows(windows: _Windows, offset: int, stride: int, invert_bits: int) -> Vector:
    """Return the dilation of ``windows ^ invert_bits``."""
    result = load(windows, offset) ^ invert_bits
    for distance in range(1, _CLOSING_RADIUS_PIXELS + 1):
        above, below = load(windows, offset - distance * stride), load(windows, offset + distance * stride)
        result = result | (above ^ invert_bits) | (below ^ invert_bits)
    for _ in range(_CLOSING_RADIUS_PIXELS):
        result = result | result << 1 | result >> 1
    return result


@jit_inline
def _compute_median(windows: _Windows, offset: int, stride: int) -> Vector:
    """A 5 x 5 median by bit-sliced addition: count >= 13, tested as count + 3 >= 16. A suffix is a bit's weight."""
    column_1, column_2, column_4 = _add_five_bits(
        load(windows, offset - 2 * stride),
        load(windows, offset - stride),
        load(windows, offset),
        load(windows, offset + stride),
        load(windows, offset + 2 * stride),
    )
    if not mask_to_bits((column_4 | (column_2 & column_1)) > 0):  # no column has 3 set bits
        return convert(0, np.uint64)
    low_1, low_2, low_4 = _add_horizontal_bits(column_1)
    middle_2, middle_4, middle_8 = _add_horizontal_bits(column_2)
    high_4, high_8, high_16 = _add_horizontal_bits(column_4)
    # Adding 1 to a bit carries out that bit. So adding 3 carries low_1 into weight 2, and that sum into weight 4.
    sum_4, carry_4 = _add_three_bits(low_1, low_2, middle_2)
    _, carry_8, carry_16 = _add_five_bits(low_4, middle_4, high_4, sum_4, carry_4)
    return high_16 | carry_16 | _add_three_bits(middle_8, high_8, carry_8)[1]


@jit_inline
def _add_horizontal_bits(windows: Vector) -> tuple[Vector, Vector, Vector]:
    return _add_five_bits(windows << 2, windows << 1, windows, windows >> 1, windows >> 2)


@jit_inline
def _add_five_bits(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the binary digits of the sum at each bit position, least significant first."""
    parity, first_carry = _add_three_bits(a, b, c)
    parity, second_carry = _add_three_bits(parity, d, e)
    return parity, first_carry ^ second_carry, first_carry & second_carry


@jit_inline
def _add_three_bits(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """A full adder: return the sum and the carry."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))
