"""The per-cell measurements from which both networks take their features: int8, planes x rows x columns, with margins.

A *score* is a residual divided by its tolerance. All planes but ``FRAME_LUMA`` are compressed by x / sqrt(|x| + 1).
"""

import numpy as np

from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.jit.decorators import jit_inline
from tourwatch_models.jit.vector import LANES, Vector, approx_reciprocal_sqrt, clamp, convert
from tourwatch_models.jit.vector_memory import store
from tourwatch_models.types import Plane

(
    LUMA_SCORE,  # signed
    CHROMA_SCORE,
    EDGE_SCORE,
    FRAME_GRADIENT,  # relative to the luma, in edge tolerances of a flat, static background
    MODE_GRADIENT,  # likewise
    LUMA_RESIDUAL,  # signed, in 1/16 of the luma
    CHROMA_RESIDUAL,  # in 1/48 of the luma
    FRAME_LUMA,  # before illumination compensation, in units of 64 grey levels
    RESIDUAL_SCALE,  # of the luma, in halves of LUMA_TOLERANCE: the history of the residual at this cell
    LUMA_TOLERANCE,  # of a flat, static background, in 1/64 of the luma
) = range(PLANE_COUNT := 10)

FEATURE_ONE = 16  # the integer that represents 1.0
MARGIN_ROWS, MARGIN_COLUMNS = 6, LANES // 2  # zeros, so that windows need no bounds checks


def create_feature_planes(grid: Grid) -> Plane:
    return np.zeros(
        (PLANE_COUNT, grid.size.height + 2 * MARGIN_ROWS, grid.padded_size.width + 2 * MARGIN_COLUMNS), np.int8
    )


@jit_inline
def store_feature(planes: Plane, plane: int, cell: tuple[int, int], fixed_value: Vector) -> None:
    """``fixed_value`` is float32, already multiplied by ``FEATURE_ONE``."""
    levels = convert(clamp(convert(fixed_value, np.int32), -128, 127), np.int8)
    store(planes, (plane, cell[0] + MARGIN_ROWS, cell[1] + MARGIN_COLUMNS), levels)


@jit_inline
def compress_magnitude(magnitude: Vector, factor: float) -> Vector:
    """Return the compressed form of ``magnitude * factor``, multiplied by ``FEATURE_ONE``."""
    divisor = (FEATURE_ONE * factor) ** 2
    return magnitude * approx_reciprocal_sqrt(magnitude * (factor / divisor) + 1 / divisor)


@jit_inline
def get_feature(planes: Plane, plane: int, cell: tuple[int, int]) -> np.float32:
    row, column = np.uint32(cell[0] + MARGIN_ROWS), np.uint32(cell[1] + MARGIN_COLUMNS)
    return np.float32(planes[plane, row, column]) * np.float32(1 / FEATURE_ONE)
