"""Completion of proposals with large uniform areas, which the cell network cannot tell from light or shadow locally.

A changed area that is not proposed joins the proposals if it hides the mode's texture, or if they and a sharp edge
outline it. The component network then classifies the whole.
"""

import numpy as np

from tourwatch_models.algorithms.hybrid import feature_planes as plane
from tourwatch_models.algorithms.hybrid.classifier.components import draw_components
from tourwatch_models.algorithms.hybrid.feature_planes import get_feature
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import LANES
from tourwatch_models.masks.bit_mask import (
    BitMask,
    count_set_bits,
    dilate_mask,
    erode_mask,
    intersect_masks,
    is_bit_set,
    subtract_masks,
    unite_masks,
)
from tourwatch_models.masks.runs import Runs, find_bit_mask_runs, label_runs
from tourwatch_models.types import Float32Array, Int32Array, Plane

_MIN_CORE_CELLS = 24  # inside the areas' outer cells; belief propagation fills thinner ones
_MIN_AREA_CELLS = 60
_MIN_RESIDUAL = 0.7  # mean, in the unit of the luma residual plane: about 6% of the luma
_MAX_TEXTURE_RATIO = 0.45  # of the frame's gradient to the mode's, for an area that hides the texture
_MIN_MODE_GRADIENT = 0.8
_MIN_EDGE_SCORE = 1.0  # mean, where the area adjoins unchanged cells
# The fraction of an area's outline that adjoins proposals. An object's own shadow is darker, and adjoins it at one end.
_MIN_ENCLOSURE, _MIN_DARK_ENCLOSURE, _FULL_ENCLOSURE = 0.15, 0.55, 0.8
_MAX_SHADOW_CELLS = 2500

_AREA, _RESIDUAL, _MAGNITUDE, _FRAME_GRADIENT, _MODE_GRADIENT, _ENCLOSED, _EXPOSED, _EDGE_SCORE = range(_SUM_COUNT := 8)


@jit(hold_gil=True)
def fill_interiors(planes: Plane, changed: BitMask, foreground: BitMask, known: BitMask) -> tuple[BitMask, BitMask]:
    """Return ``foreground`` with such areas added, and the background: the rest of ``known``."""
    background = subtract_masks(known, foreground)
    areas = intersect_masks(changed, background)
    cores = erode_mask(areas)
    if count_set_bits(cores) < _MIN_CORE_CELLS:
        return foreground, background
    near_unchanged = dilate_mask(subtract_masks(background, areas), 2)
    interiors = _select_interiors(dilate_mask(cores), dilate_mask(foreground, 2), near_unchanged, planes)
    # The 3 x 3 mean extends an area by one cell.
    interiors = intersect_masks(interiors, erode_mask(dilate_mask(unite_masks(areas, foreground)), 2))
    return unite_masks(foreground, interiors), subtract_masks(background, interiors)


@jit
def _select_interiors(mask: BitMask, near_foreground: BitMask, near_unchanged: BitMask, planes: Plane) -> BitMask:
    runs = find_bit_mask_runs(mask, mask.shape[1] * LANES)
    labels, count = label_runs(runs)
    sums, is_interior = np.zeros((count, _SUM_COUNT), np.float32), np.empty(count, np.bool_)
    _sum_areas(runs, labels, near_foreground, near_unchanged, planes, sums)
    for label in range(count):
        is_interior[label] = _is_interior(sums[label])
    return draw_components(runs, labels, is_interior, mask.shape[0], mask.shape[1])


@jit_no_alloc
def _sum_areas(
    runs: Runs,
    labels: Int32Array,
    near_foreground: BitMask,
    near_unchanged: BitMask,
    planes: Plane,
    all_sums: Float32Array,
) -> None:
    """Every second cell is sampled."""
    for run in range(len(runs)):
        y, sums = runs[run, 0], all_sums[labels[run]]
        for x in range(runs[run, 1] + y % 2, runs[run, 2], 2):
            residual = get_feature(planes, plane.LUMA_RESIDUAL, (y, x))
            sums[_AREA] += 1
            sums[_RESIDUAL] += residual
            sums[_MAGNITUDE] += abs(residual)
            sums[_ENCLOSED] += is_bit_set(near_foreground, y, x)
            if is_bit_set(near_unchanged, y, x):
                sums[_EXPOSED] += 1
                sums[_EDGE_SCORE] += get_feature(planes, plane.EDGE_SCORE, (y, x))
            else:
                sums[_FRAME_GRADIENT] += get_feature(planes, plane.FRAME_GRADIENT, (y, x))
                sums[_MODE_GRADIENT] += get_feature(planes, plane.MODE_GRADIENT, (y, x))


@jit_inline
def _is_interior(sums: Float32Array) -> bool:
    if 2 * sums[_AREA] < _MIN_AREA_CELLS or sums[_MAGNITUDE] < _MIN_RESIDUAL * sums[_AREA]:
        return False
    is_textured = sums[_MODE_GRADIENT] > _MIN_MODE_GRADIENT * (sums[_AREA] - sums[_EXPOSED])
    hides_texture = is_textured and sums[_FRAME_GRADIENT] < _MAX_TEXTURE_RATIO * sums[_MODE_GRADIENT]
    enclosure = sums[_ENCLOSED] / (sums[_ENCLOSED] + sums[_EXPOSED] + 1)
    may_be_shadow = sums[_RESIDUAL] < 0 and 2 * sums[_AREA] < _MAX_SHADOW_CELLS
    is_sharp = sums[_EDGE_SCORE] > _MIN_EDGE_SCORE * sums[_EXPOSED]
    is_outlined = is_sharp and enclosure > (_MIN_DARK_ENCLOSURE if may_be_shadow else _MIN_ENCLOSURE)
    return bool(hides_texture or is_outlined or enclosure > _FULL_ENCLOSURE)
