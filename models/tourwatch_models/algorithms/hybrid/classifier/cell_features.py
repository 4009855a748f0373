"""The input of the cell network: each feature plane at the cell, and statistics of a small and a large window."""

import numpy as np

from tourwatch_models.algorithms.hybrid.feature_planes import (
    CHROMA_RESIDUAL,
    EDGE_SCORE,
    FEATURE_ONE,
    FRAME_GRADIENT,
    LUMA_RESIDUAL,
    LUMA_SCORE,
    MARGIN_COLUMNS,
    MARGIN_ROWS,
    MODE_GRADIENT,
    PLANE_COUNT,
)
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES, Vector, absolute, convert, maximum
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.types import Float32Array, Int64Array, Plane

_WINDOWED_PLANES = MODE_GRADIENT + 1  # the scores and gradients
_LARGE_RADIUS = 5  # columns; the large window takes every second row within MARGIN_ROWS
_LARGE_CELL_COUNT = (2 * _LARGE_RADIUS + 1) * (MARGIN_ROWS + 1)
_TALL_CELL_COUNT = 3 * (MARGIN_ROWS + 1)

# The window statistics, which follow the planes in the feature vector.
_SMALL_MEANS = 0  # 3 x 3, of each windowed plane
_LARGE_MEANS = _SMALL_MEANS + _WINDOWED_PLANES
_EDGE_ASYMMETRY = _LARGE_MEANS + _WINDOWED_PLANES  # upper half minus lower half: a shadow lies below its object
_GRADIENT_ASYMMETRY = _EDGE_ASYMMETRY + 1
_LARGE_LUMA_MAGNITUDE = _GRADIENT_ASYMMETRY + 1
_PEAK_EXCESS = _LARGE_LUMA_MAGNITUDE + 1  # the 3 x 3 maximum of the residual over the cell's: high beside an edge
STATISTIC_COUNT = _PEAK_EXCESS + 1
_TALL_MEANS = PLANE_COUNT + STATISTIC_COUNT  # of each score, over 3 columns of the large window: for thin figures
CELL_FEATURE_COUNT = _TALL_MEANS + EDGE_SCORE + 1
SMALL_EDGE_MEAN = PLANE_COUNT + _SMALL_MEANS + EDGE_SCORE
LARGE_LUMA_MAGNITUDE = PLANE_COUNT + _LARGE_LUMA_MAGNITUDE
PADDED_FEATURE_COUNT = CELL_FEATURE_COUNT + CELL_FEATURE_COUNT % 2

# A feature is an int16 sum over its window, shifted so that all have about the range of the large window's.
_CELL_SHIFT, _SMALL_SHIFT, _TALL_SHIFT = 6, 3, 2
CELL_FEATURE_ONES = FEATURE_ONE * np.repeat(
    np.array(
        [1 << _CELL_SHIFT, 9 << _SMALL_SHIFT, _LARGE_CELL_COUNT, 1 << _CELL_SHIFT, _TALL_CELL_COUNT << _TALL_SHIFT],
        np.float32,
    ),
    [PLANE_COUNT, _LARGE_MEANS, _PEAK_EXCESS - _LARGE_MEANS, 1, EDGE_SCORE + 1],
)
"""The integer that represents 1.0 in each feature."""


def compute_cell_features(planes: Plane, tiles: Int64Array) -> Float32Array:
    """Return tiles x features x 32, for the (row, tile index) pairs in ``tiles``."""
    return np.asarray(_compute_fixed_features(planes, tiles) / CELL_FEATURE_ONES[:, None], np.float32)


@jit
def _compute_fixed_features(planes: Plane, tiles: Int64Array) -> Plane:
    features = np.empty((len(tiles), CELL_FEATURE_COUNT, LANES), np.int16)
    columns = np.empty((STATISTIC_COUNT, planes.shape[2]), np.int16)
    for index in range(len(tiles)):
        compute_tile_features(planes, tiles[index, 0], tiles[index, 1] * LANES, False, columns, features[index])
    return features


@jit_no_alloc
def compute_tile_features(
    planes: Plane, row: int, x: int, follows_previous: bool, columns: Plane, features: Plane
) -> None:
    """Write int16 features x 32 for the tile at cell (``row``, ``x``).

    ``columns`` is int16 scratch, statistics x the width of ``planes``. With ``follows_previous``, it was last used for
    the tile to the left, which saves half of the vertical pass.
    """
    y = row + MARGIN_ROWS
    for start in range(x + LANES * follows_previous, x + 2 * LANES, LANES):
        _reduce_columns(planes, y, start, columns)
    center = x + MARGIN_COLUMNS
    for plane in range(PLANE_COUNT):
        store(features, plane, _load(planes, plane, y, center) << _CELL_SHIFT)
    for index in range(_LARGE_MEANS):
        store(features, PLANE_COUNT + index, _sum_row(columns, index, center, 1) << _SMALL_SHIFT)
    for index in range(_LARGE_MEANS, _PEAK_EXCESS):
        store(features, PLANE_COUNT + index, _sum_row(columns, index, center, _LARGE_RADIUS))
    for plane in range(EDGE_SCORE + 1):
        store(features, _TALL_MEANS + plane, _sum_row(columns, _LARGE_MEANS + plane, center, 1) << _TALL_SHIFT)
    peak = maximum(load(columns, (_PEAK_EXCESS, center - 1)), load(columns, (_PEAK_EXCESS, center + 1)))
    excess = maximum(peak, load(columns, (_PEAK_EXCESS, center))) - load_residual_magnitude(planes, y, center)
    store(features, PLANE_COUNT + _PEAK_EXCESS, excess << _CELL_SHIFT)


@jit_inline
def _reduce_columns(planes: Plane, y: int, x: int, columns: Plane) -> None:
    """The vertical pass of each separable statistic."""
    for plane in range(_WINDOWED_PLANES):
        center = _load(planes, plane, y, x)
        upper = _load(planes, plane, y - 2, x) + _load(planes, plane, y - 4, x) + _load(planes, plane, y - 6, x)
        lower = _load(planes, plane, y + 2, x) + _load(planes, plane, y + 4, x) + _load(planes, plane, y + 6, x)
        store(
            columns,
            (_SMALL_MEANS + plane, x),
            center + _load(planes, plane, y - 1, x) + _load(planes, plane, y + 1, x),
        )
        store(columns, (_LARGE_MEANS + plane, x), center + upper + lower)
        if plane == EDGE_SCORE:
            store(columns, (_EDGE_ASYMMETRY, x), upper - lower)
        elif plane == FRAME_GRADIENT:
            store(columns, (_GRADIENT_ASYMMETRY, x), upper - lower)
    magnitude = convert(0, np.int16)
    for row in range(y - MARGIN_ROWS, y + MARGIN_ROWS + 1, 2):
        magnitude = magnitude + absolute(_load(planes, LUMA_SCORE, row, x))
    store(columns, (_LARGE_LUMA_MAGNITUDE, x), magnitude)
    peak = maximum(load_residual_magnitude(planes, y - 1, x), load_residual_magnitude(planes, y + 1, x))
    store(columns, (_PEAK_EXCESS, x), maximum(peak, load_residual_magnitude(planes, y, x)))


@jit_inline
def _sum_row(columns: Plane, index: int, center: int, radius: int) -> Vector:
    total = convert(0, np.int16)
    for offset in range(-radius, radius + 1):
        total = total + load(columns, (index, center + offset))
    return total


@jit_inline
def load_residual_magnitude(planes: Plane, y: int, x: int) -> Vector:
    return absolute(_load(planes, LUMA_RESIDUAL, y, x)) + _load(planes, CHROMA_RESIDUAL, y, x)


@jit_inline
def _load(planes: Plane, plane: int, y: int, x: int) -> Vector:
    return convert(load(planes, (plane, y, x)), np.int16)
