"""Removal of an object's cast shadow where that would be a blob of its own, and so raise a second alarm.

Such a piece of the mask is dark, at least as wide as it is tall, and lies at the foot of a larger and much taller one.
"""

import numpy as np

from tourwatch_models.algorithms.hybrid.feature_planes import LUMA_RESIDUAL, get_feature
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES
from tourwatch_models.masks.bit_mask import threshold_above
from tourwatch_models.masks.runs import find_bit_mask_runs, label_runs, measure_boxes
from tourwatch_models.types import Int32Array, Plane

_MIN_PIECE_COVERAGE = 170.0  # a neck of one cell with less does not survive the interpolation to pixels
_MIN_DARK_FRACTION = 0.8  # of the piece's cells
# In heights of the object:
_MAX_HEIGHT, _MAX_GAP = 0.5, 0.5
_MIN_TOP, _MAX_TOP = 0.6, 1.15  # below the object's top


@jit
def remove_cast_shadows(coverage: Plane, planes: Plane) -> None:
    """Clear such pieces in ``coverage``, the plane of ``refine_boundaries``. ``planes`` are the feature planes."""
    pieces = threshold_above(coverage, _MIN_PIECE_COVERAGE)
    runs = find_bit_mask_runs(pieces, pieces.shape[1] * LANES)
    labels, count = label_runs(runs)
    boxes, areas, dark_areas = measure_boxes(runs, labels, count), np.zeros(count, np.int32), np.zeros(count, np.int32)
    for run in range(len(runs)):
        y, start, end, label = runs[run, 0], runs[run, 1], runs[run, 2], labels[run]
        areas[label] += end - start
        dark_areas[label] += (end - start) * (get_feature(planes, LUMA_RESIDUAL, (y, (start + end) // 2)) < 0)
    for label in range(count):
        if dark_areas[label] >= _MIN_DARK_FRACTION * areas[label] and _is_at_foot_of_object(label, boxes, areas):
            areas[label] = -areas[label]
    for run in range(len(runs)):
        if areas[labels[run]] < 0:
            _clear_around_run(coverage, runs[run])


@jit_inline
def _is_at_foot_of_object(label: int, boxes: Int32Array, areas: Int32Array) -> bool:
    top, bottom, left, right = boxes[label, 0], boxes[label, 1], boxes[label, 2], boxes[label, 3]
    for other in range(len(areas) if right - left >= bottom - top else 0):
        height = boxes[other, 1] - boxes[other, 0]
        if bottom - top < _MAX_HEIGHT * height and areas[other] > areas[label]:
            gap = max(left - boxes[other, 3], boxes[other, 2] - right)
            if gap < _MAX_GAP * height and _MIN_TOP * height < top - boxes[other, 0] < _MAX_TOP * height:
                return True
    return False


@jit_inline
def _clear_around_run(coverage: Plane, run: Int32Array) -> None:
    """Clear the run, and its neighbours, which belong to no other piece."""
    for y in range(max(run[0] - 1, 0), min(run[0] + 2, len(coverage))):
        for x in range(max(run[1] - 1, 0), min(run[2] + 1, coverage.shape[1])):
            coverage[y, x] = 0
