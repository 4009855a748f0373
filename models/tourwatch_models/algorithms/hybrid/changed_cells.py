"""Thresholds on the 3 x 3 mean of the distance, which noise in single cells seldom passes."""

import numpy as np

from tourwatch_models.algorithms.hybrid.cell_arithmetic import DISTANCE_ONE
from tourwatch_models.algorithms.hybrid.tile_gating import TILE_ACTIVE
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, Vector, convert, mask_to_bits
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, dilate_mask, intersect_masks, unite_masks
from tourwatch_models.types import Plane

type Changes = tuple[BitMask, BitMask, BitMask]
"""The cells with a faint, a moderate and a strong change. Each mask is a subset of the one before."""


@jit(hold_gil=True)
def find_changed_cells(
    distance: Plane, tile_states: Plane, thresholds: tuple[float, float, float], tracked: BitMask, is_incremental: bool
) -> tuple[Changes, int]:
    """Return, for each threshold, the cells of the active tiles whose mean distance exceeds it; and the first count.

    In an incremental pass, a faint change counts only near a strong one, or in ``tracked``.
    """
    height, tile_count = tile_states.shape
    masks, sums = np.zeros((3, height, tile_count), np.uint32), np.zeros(tile_count * LANES + 2, np.int16)
    for y in range(height):
        for tile in range(tile_count):
            x, column = tile * LANES, convert(0, np.int16)
            if tile_states[y, tile] == TILE_ACTIVE:
                column = _load_int16(distance, max(y - 1, 0), x) + _load_int16(distance, min(y + 1, height - 1), x)
                column = column + _load_int16(distance, y, x)
            store(sums, x + 1, column)
        for tile in range(tile_count):
            if tile_states[y, tile] == TILE_ACTIVE:
                total = load(sums, tile * LANES) + load(sums, tile * LANES + 1) + load(sums, tile * LANES + 2)
                for index in range(3):
                    masks[index, y, tile] = mask_to_bits(total > int(9 * DISTANCE_ONE * thresholds[index]))
    faint = intersect_masks(masks[0], unite_masks(dilate_mask(masks[2], 2), tracked)) if is_incremental else masks[0]
    return (faint, masks[1], masks[2]), count_set_bits(faint)


@jit_inline
def _load_int16(plane: Plane, y: int, x: int) -> Vector:
    return convert(load(plane, (y, x)), np.int16)
