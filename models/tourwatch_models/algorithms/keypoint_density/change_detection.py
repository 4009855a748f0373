"""A cheap comparison of a frame with its expected image, by grid cell, which finds where keypoints can be unmatched.

A cell's *texture* is its mean absolute gradient in the expected image, and its *change* is that of the difference.
Both are in grey levels, between pixels that are two apart, and summed over the two axes.
"""

from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.keypoint_density.tiles import (
    BORDER_PIXELS,
    GRID_CELL_PIXELS,
    PaddedImage,
    TileMask,
    load_levels,
)
from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.jit.vector import LANES, absolute, convert
from tourwatch_models.jit.vector_memory import store
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.types import Image

# A cell has changed above this fraction of its texture, plus this offset. Higher is faster, and loses faint keypoints.
_MIN_CHANGE_RATIO, _MIN_CHANGE_LEVELS = 0.25, 3.0
_MIN_TEXTURE_LEVELS = 12.0  # a cell with less does not show a shift
_MAX_ALIGNED_CHANGE_RATIO = 0.35  # to the texture; roughly the shift in pixels
_MAX_MEAN_DIFFERENCE_LEVELS = 4.0  # of a cell whose illumination is unchanged
_CELLS_PER_TILE = LANES // GRID_CELL_PIXELS
_CELL_BITS = 2**GRID_CELL_PIXELS - 1
_CELL_AREA = GRID_CELL_PIXELS**2


class Changes(NamedTuple):
    pixels: BitMask  # the changed cells
    tiles: TileMask  # those that contain a changed cell or one of its neighbours
    aligned_fraction: float  # of the textured cells; 0 if there are none
    has_same_illumination: bool  # most cells have the expected mean


def detect_changes(frame: PaddedImage, expected: PaddedImage, width: int) -> Changes:
    """Compare two registered images of ``width`` columns."""
    return Changes(*_compare_cells(frame, expected, width))


@jit
def _compare_cells(frame: PaddedImage, expected: PaddedImage, width: int) -> tuple[BitMask, TileMask, float, bool]:
    height, tile_count, column_count = len(frame) - 2 * BORDER_PIXELS, -(-width // LANES), -(-width // GRID_CELL_PIXELS)
    row_count = -(-height // GRID_CELL_PIXELS)
    pixels, tiles = np.zeros((height, tile_count), np.uint32), np.zeros((row_count, tile_count), np.uint32)
    sums = np.empty((3, tile_count * LANES), np.int16)
    textured_count = aligned_count = same_mean_count = 0
    for row in range(row_count):
        top = row * GRID_CELL_PIXELS
        _sum_cell_columns(frame, expected, min(top, height - GRID_CELL_PIXELS), sums)
        for column in range(column_count):
            change = texture = difference = 0
            for offset in range(GRID_CELL_PIXELS):
                x = np.uint32(column * GRID_CELL_PIXELS + offset)
                change, texture, difference = change + sums[0, x], texture + sums[1, x], difference + sums[2, x]
            is_textured = texture > _MIN_TEXTURE_LEVELS * _CELL_AREA
            textured_count += is_textured
            aligned_count += is_textured & (change < _MAX_ALIGNED_CHANGE_RATIO * texture)
            same_mean_count += abs(difference) < _MAX_MEAN_DIFFERENCE_LEVELS * _CELL_AREA
            is_changed = change > _MIN_CHANGE_RATIO * texture + _MIN_CHANGE_LEVELS * _CELL_AREA
            pixels[top, column // _CELLS_PER_TILE] |= is_changed * _CELL_BITS << column * GRID_CELL_PIXELS % LANES
        for tile in range(tile_count):
            word = np.int64(pixels[top, tile])
            if word:
                pixels[top : top + GRID_CELL_PIXELS, tile] = word
                first, last = max(tile - (word & 1), 0), tile + (word >> LANES - 1)
                tiles[max(row - 1, 0) : row + 2, first : last + 1] = 1
    return pixels, tiles, aligned_count / max(textured_count, 1), 2 * same_mean_count > row_count * column_count


@jit_no_alloc
def _sum_cell_columns(frame: PaddedImage, expected: PaddedImage, top: int, sums: Image) -> None:
    """Write the change, the texture and the difference of each column of the cells that start at row ``top``."""
    for x in range(0, sums.shape[1], LANES):
        change = texture = difference = convert(0, np.int16)
        for y in range(top, top + GRID_CELL_PIXELS):
            expected_dx = load_levels(expected, y, x + 1) - load_levels(expected, y, x - 1)
            expected_dy = load_levels(expected, y + 1, x) - load_levels(expected, y - 1, x)
            frame_dx = load_levels(frame, y, x + 1) - load_levels(frame, y, x - 1)
            frame_dy = load_levels(frame, y + 1, x) - load_levels(frame, y - 1, x)
            change = change + absolute(frame_dx - expected_dx) + absolute(frame_dy - expected_dy)
            texture = texture + absolute(expected_dx) + absolute(expected_dy)
            difference = difference + load_levels(frame, y, x + 1) - load_levels(expected, y, x + 1)
        store(sums, (0, x), change)
        store(sums, (1, x), texture)
        store(sums, (2, x), difference)
