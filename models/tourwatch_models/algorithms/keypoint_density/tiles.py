"""The padded layout in which the kernels read a grey image, and the tiles to which they can limit their work."""

import cv2
import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, Vector, convert
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Image, UInt32Array

type PaddedImage = Image
"""Grey, with a reflected border of ``BORDER_PIXELS``, and wider by as much as makes the interior whole tiles."""

type TileMask = UInt32Array
"""Rows of cells x tiles: nonzero to process the tile. A tile is one cell high and ``LANES`` pixels wide."""

GRID_CELL_PIXELS = 8
BORDER_PIXELS = 1


def pad_image(grey: Image) -> PaddedImage:
    border, extra_columns = BORDER_PIXELS, -grey.shape[1] % LANES
    padded = np.empty((len(grey) + 2 * border, grey.shape[1] + 2 * border + extra_columns), np.uint8)
    return cv2.copyMakeBorder(grey, border, border, border, border + extra_columns, cv2.BORDER_REFLECT_101, padded)


def select_all_tiles(grey: Image) -> TileMask:
    return np.ones((-(-len(grey) // GRID_CELL_PIXELS), -(-grey.shape[1] // LANES)), np.uint32)


@jit_inline
def load_levels(image: PaddedImage, y: int, x: int) -> Vector:
    """Return the pixels from column ``x`` of row ``y`` as int16. The coordinates are those of the unpadded image."""
    return convert(load(image, (y + BORDER_PIXELS, x + BORDER_PIXELS)), np.int16)


@jit_inline
def sum_neighbours(rows: Image, row: int, index: int) -> Vector:
    """Return the sum of each value from ``rows[row, index]`` on with its left and right neighbours."""
    return load(rows, (row, index - 1)) + load(rows, (row, index)) + load(rows, (row, index + 1))


@jit
def compute_gradients(image: PaddedImage, tiles: TileMask) -> tuple[Image, Image]:
    """Return the int16 Sobel gradients dx and dy, as height x whole tiles. They are undefined outside ``tiles``."""
    shape = len(image) - 2 * BORDER_PIXELS, tiles.shape[1] * LANES
    dx, dy = np.empty(shape, np.int16), np.empty(shape, np.int16)
    for y in range(len(dx)):
        for tile in range(tiles.shape[1]):
            if tiles[y // GRID_CELL_PIXELS, tile]:
                x = tile * LANES
                falling = load_levels(image, y + 1, x + 1) - load_levels(image, y - 1, x - 1)
                rising = load_levels(image, y - 1, x + 1) - load_levels(image, y + 1, x - 1)
                horizontal = load_levels(image, y, x + 1) - load_levels(image, y, x - 1)
                vertical = load_levels(image, y + 1, x) - load_levels(image, y - 1, x)
                store(dx, (y, x), falling + rising + horizontal + horizontal)
                store(dy, (y, x), falling - rising + vertical + vertical)
    return dx, dy
