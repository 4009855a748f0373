"""Sub-cell placement of object boundaries.

Components are proposed at a low threshold, and an edge raises the scores on both of its sides, so they are too large.
A boundary cell's coverage is the lower of two estimates: from the cell network's log-odds, and from the cell's residual
relative to the maximum in its 3 x 3 neighbourhood.
"""

import numpy as np

from tourwatch_models.algorithms.hybrid.cast_shadows import remove_cast_shadows
from tourwatch_models.algorithms.hybrid.cell_arithmetic import saturate_to_uint8
from tourwatch_models.algorithms.hybrid.classifier.cell_features import load_residual_magnitude
from tourwatch_models.algorithms.hybrid.classifier.proposals import LOG_ODDS_ONE, LOG_ODDS_ZERO
from tourwatch_models.algorithms.hybrid.feature_planes import MARGIN_COLUMNS, MARGIN_ROWS
from tourwatch_models.algorithms.hybrid.parameters import BoundaryParameters
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, Vector, bits_to_mask, convert, maximum, minimum, to_float32, where
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask, subtract_masks, unpack_bits
from tourwatch_models.types import Plane

BOUNDARY_LEVEL = 128
_LEVELS_PER_LOG_ODDS = 64


def refine_boundaries(
    objects: BitMask, known: BitMask, log_odds: Plane, planes: Plane, parameters: BoundaryParameters
) -> Plane:
    """Return a uint8 coverage plane whose bilinear interpolation is ``BOUNDARY_LEVEL`` along the object boundaries."""
    return _compute_coverage(objects, known, log_odds, planes, *parameters)


@jit
def _compute_coverage(
    objects: BitMask,
    known: BitMask,
    log_odds: Plane,
    planes: Plane,
    min_log_odds: float,
    min_ratio: float,
    max_outside: float,
    min_thin_excess: float,
    thin_ratio_factor: float,
) -> Plane:
    dilated = dilate_mask(objects)
    # Small holes are closed, and the edge of the known area is no boundary.
    interior = subtract_masks(dilated, dilate_mask(subtract_masks(known, dilated), 2))
    opened = dilate_mask(interior)
    coverage = unpack_bits(interior)
    for y in range(dilated.shape[0]):
        for tile in range(dilated.shape[1]):
            boundary = dilated[y, tile] & ~interior[y, tile]
            if boundary:
                cell = y, tile * LANES
                excess = (to_float32(load(log_odds, cell)) - LOG_ODDS_ZERO) * (1 / LOG_ODDS_ONE) - min_log_odds
                is_thin = bits_to_mask(objects[y, tile] & ~opened[y, tile])  # cutting a neck would split the object
                excess = where(is_thin, maximum(excess, min_thin_excess), excess)
                ratio_level = _compute_residual_ratio(planes, cell) * (BOUNDARY_LEVEL / min_ratio)
                ratio_level = where(is_thin, ratio_level * thin_ratio_factor, ratio_level)
                level = saturate_to_uint8(minimum(excess * _LEVELS_PER_LOG_ODDS + BOUNDARY_LEVEL, ratio_level))
                level = where(bits_to_mask(objects[y, tile]), level, minimum(level, max_outside))
                store(coverage, cell, where(bits_to_mask(boundary), level, load(coverage, cell)))
    remove_cast_shadows(coverage, planes)
    return coverage


@jit_inline
def _compute_residual_ratio(planes: Plane, cell: tuple[int, int]) -> Vector:
    y, x, peak = cell[0] + MARGIN_ROWS, cell[1] + MARGIN_COLUMNS, convert(1, np.int16)
    for index in range(9):
        peak = maximum(peak, load_residual_magnitude(planes, y + index // 3 - 1, x + index % 3 - 1))
    return to_float32(load_residual_magnitude(planes, y, x)) / to_float32(peak)
