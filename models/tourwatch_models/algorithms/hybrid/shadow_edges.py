"""The edge of a sun shadow creeps between visits, and leaves a long, thin change. Its fragments resemble objects."""

import math

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.components import ComponentClass, Components, draw_components
from tourwatch_models.jit.decorators import jit
from tourwatch_models.jit.vector import LANES
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.masks.runs import find_bit_mask_runs, label_runs, measure_boxes

_MIN_LENGTH_CELLS = 50
_MAX_WIDTH_FRACTION = 0.08  # of the length
_MIN_OVERLAP = 0.7  # of a component with such a change
_DOUBTFUL_PROBABILITIES = (0.5, 0.95)  # a more certain object may be crossing the edge


def suppress_shadow_edges(components: Components, changed: BitMask) -> None:
    """Move the object probability of doubtful components in thin parts of ``changed`` to the illumination class."""
    objects = components.probabilities[ComponentClass.OBJECT]
    is_edge = (objects > _DOUBTFUL_PROBABILITIES[0]) & (objects < _DOUBTFUL_PROBABILITIES[1])
    if is_edge.any():
        is_edge &= components.compute_overlap(find_thin_components(changed)) > _MIN_OVERLAP
        components.probabilities[ComponentClass.ILLUMINATION, is_edge] += objects[is_edge]
        objects[is_edge] = 0


@jit(hold_gil=True)
def find_thin_components(mask: BitMask) -> BitMask:
    runs = find_bit_mask_runs(mask, mask.shape[1] * LANES)
    labels, count = label_runs(runs)
    boxes, areas, is_thin = measure_boxes(runs, labels, count), np.zeros(count, np.int32), np.empty(count, np.bool_)
    for run in range(len(runs)):
        areas[labels[run]] += runs[run, 2] - runs[run, 1]
    for label in range(count):
        length = math.hypot(boxes[label, 1] - boxes[label, 0], boxes[label, 3] - boxes[label, 2])
        is_thin[label] = length > _MIN_LENGTH_CELLS and areas[label] < _MAX_WIDTH_FRACTION * length**2
    return draw_components(runs, labels, is_thin, mask.shape[0], mask.shape[1])
