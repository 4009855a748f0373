"""Upright SURF at one scale, and matching within a search window (section 3.2 of Guillot et al.).

Registered images need no estimate of orientation or scale. A descriptor holds the sums of dx, dy, |dx| and |dy| over
each of 4 x 4 cells, with Gaussian weights, normalised to unit length.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tourwatch_models.algorithms.keypoint_density.corners import Points
from tourwatch_models.algorithms.keypoint_density.tiles import GRID_CELL_PIXELS, TileMask, sum_neighbours
from tourwatch_models.jit.cell_vectors import (
    CELL_LANES,
    EVEN_CELLS,
    dot_product,
    interleave_cells,
    select_even_cells,
    stack_rows,
)
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, Vector, absolute, convert, multiply_high
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array, Image

type CellSums = NDArray[np.int16]
"""The sums of dx, dy, |dx| and |dy| over the cell around each pixel, interleaved in its row.

The image's outermost pixels are 0, as is a margin of ``TABLE_MARGIN_PIXELS`` or more around it.
"""

DESCRIPTOR_RADIUS_PIXELS = 5  # of the pixels that affect a descriptor
TABLE_MARGIN_PIXELS = 4

_CELL_PIXELS = 3  # larger cells tolerate more misregistration, and dilate objects
_CELL_OFFSETS = (-3, -1, 1, 3)  # pixels; adjacent cells overlap, so that a descriptor changes smoothly with position
_WEIGHT_SIGMA_PIXELS = 3.0
_NOISE_GRADIENT = 3.0  # grey levels per pixel; weaker texture counts as uniform, or two noise patches would never match

_AXIS_WEIGHTS = np.exp(-0.5 * (np.array(_CELL_OFFSETS) / _WEIGHT_SIGMA_PIXELS) ** 2)
_WEIGHTS = np.repeat([_AXIS_WEIGHTS[row] * _AXIS_WEIGHTS[column] for row, column in EVEN_CELLS], CELL_LANES)
_FIXED_POINT_WEIGHTS = np.rint(_WEIGHTS * 2**15).astype(np.int16)  # a descriptor's energy stays below 1.6e9
_NOISE_ENERGY = float((_NOISE_GRADIENT * 8 * _CELL_PIXELS**2) ** 2 * (_WEIGHTS**2).sum() / 4)  # Sobel's gain is 8


@jit
def compute_cell_sums(dx: Image, dy: Image, width: int, tiles: TileMask) -> CellSums:
    """Return the table that gives any descriptor in four loads, from the output of ``compute_gradients``.

    The result is valid from 1 pixel inside ``tiles``.
    """
    height, tile_count, margin = len(dx), tiles.shape[1], TABLE_MARGIN_PIXELS
    sums = np.empty((height + 2 * margin, CELL_LANES * (tile_count * LANES + 2 * margin)), np.int16)
    sums[: margin + 1] = sums[-margin - 1 :] = 0
    columns = np.zeros((CELL_LANES, (tile_count + 2) * LANES), np.int16)  # column 0 is at index LANES
    for y in range(1, height - 1):
        row_tiles, row = tiles[y // GRID_CELL_PIXELS], sums[y + margin]
        for tile in range(tile_count):
            if row_tiles[tile]:
                _sum_columns(dx, y, tile * LANES, columns, 0)
                _sum_columns(dy, y, tile * LANES, columns, 1)
        for tile in range(tile_count):
            if row_tiles[tile]:
                index = (tile + 1) * LANES
                sum_x, sum_y = sum_neighbours(columns, 0, index), sum_neighbours(columns, 1, index)
                cells = interleave_cells(
                    sum_x, sum_y, sum_neighbours(columns, 2, index), sum_neighbours(columns, 3, index)
                )
                store(row, CELL_LANES * (tile * LANES + margin), cells)
        row[: CELL_LANES * (margin + 1)] = row[CELL_LANES * (margin + width - 1) :] = 0
    return sums


@jit
def compute_match_distances(
    frame: CellSums, background: CellSums, points: Points, search_radius: int, stop_distance: float
) -> Float32Array:
    """Return the distance, 0 to 2, from each point's ``frame`` descriptor to the most similar one in ``background``.

    The search covers ``search_radius`` pixels along each axis. It starts at the point itself, and ends early at a
    distance below ``stop_distance``. A descriptor's norm ranges from 0 on a uniform area to 1 on strong texture.
    """
    squares, stop_square = np.empty(len(points), np.float32), np.float32(stop_distance * stop_distance)
    products = np.empty((3, len(points)), np.int32)
    for i in range(len(points)):  # without the branches and square roots, consecutive points overlap in the CPU
        descriptor = _load_descriptor(frame, points[i, 0], points[i, 1])
        other = _load_descriptor(background, points[i, 0], points[i, 1])
        products[0, i], products[1, i] = dot_product(descriptor, descriptor), dot_product(other, other)
        products[2, i] = dot_product(descriptor, other)
    for i in range(len(points)):
        squares[i] = _compute_square_distance(products[0, i], products[1, i], products[2, i])
    max_x = background.shape[1] // CELL_LANES - 2 * TABLE_MARGIN_PIXELS - 1
    max_y = len(background) - 2 * TABLE_MARGIN_PIXELS - 1
    for i in range(len(points) if search_radius else 0):
        min_square, x, y = squares[i], points[i, 0], points[i, 1]
        if min_square < stop_square:
            continue
        descriptor, energy = _load_descriptor(frame, x, y), products[0, i]
        for step in range(2 * search_radius + 1):
            other_y = min(max(y + (step + 1) // 2 * (1 if step & 1 else -1), 0), max_y)
            for other_x in range(max(x - search_radius, 0), min(x + search_radius, max_x) + 1):
                if step or other_x != x:
                    other = _load_descriptor(background, other_x, other_y)
                    square = _compute_square_distance(energy, dot_product(other, other), dot_product(descriptor, other))
                    min_square = min(min_square, square)
            if min_square < stop_square:
                break
        squares[i] = min_square
    for i in range(len(points)):
        squares[i] = math.sqrt(max(squares[i], np.float32(0)))
    return squares


@jit_inline
def _sum_columns(gradients: Image, y: int, x: int, columns: Image, axis: int) -> None:
    total = absolute_total = convert(0, np.int16)
    for row in range(y - 1, y + 2):
        values = load(gradients, (row, x))
        total, absolute_total = total + values, absolute_total + absolute(values)
    store(columns, (axis, x + LANES), total)
    store(columns, (axis + 2, x + LANES), absolute_total)


@jit_inline
def _load_descriptor(sums: CellSums, x: int, y: int) -> Vector:
    """Return the weighted sums of the 16 cells, which are not normalised."""
    row, index = y + TABLE_MARGIN_PIXELS + _CELL_OFFSETS[0], CELL_LANES * (x + TABLE_MARGIN_PIXELS + _CELL_OFFSETS[0])
    cells = select_even_cells(
        load(sums, (row, index)),
        load(sums, (row + 2, index)),
        load(sums, (row + 4, index)),
        load(sums, (row + 6, index)),
    )
    return multiply_high(cells + cells, stack_rows(load(_FIXED_POINT_WEIGHTS, 0), load(_FIXED_POINT_WEIGHTS, LANES)))


@jit_inline
def _compute_square_distance(energy: int, other_energy: int, dot: int) -> np.float32:
    """Return |a' - b'|^2 from |a|^2, |b|^2 and a.b, where a' = a / sqrt(|a|^2 + noise), and b' likewise."""
    noise = np.float32(_NOISE_ENERGY)
    total, other_total = np.float32(energy) + noise, np.float32(other_energy) + noise
    inverse = np.float32(1) / (total * other_total)
    half_square = np.float32(1) - np.float32(dot) * math.sqrt(inverse)
    return np.float32(half_square + half_square - noise * (total + other_total) * inverse)
