"""The decision of which classified components are reported as objects, and which are kept out of the model."""

import math
from typing import Any, NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.cells import BORDER_CELLS
from tourwatch_models.algorithms.hybrid.classifier.components import Components, compute_overlap, draw_components
from tourwatch_models.algorithms.hybrid.parameters import ClassifierParameters
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, bits_to_mask, where
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, dilate_mask, erode_mask, get_range_bits
from tourwatch_models.masks.runs import Runs, measure_boxes
from tourwatch_models.types import Float32Array, Int32Array, Plane

_MIN_INTERIOR_OVERLAP = 0.1  # of a component, with the cells that are away from the border of the known area
_EVIDENCE_ONE, _MAX_EVIDENCE = 16, 6
_MIN_PARENT_AREA_RATIO, _MIN_PARENT_PROBABILITY = 6, 0.9
_MAX_SATELLITE_GAP = 0.9  # between the bounding boxes, in square roots of the parent's area


class ObjectSelection(NamedTuple):
    objects: BitMask  # reported
    protected: BitMask  # possible objects, dilated by one cell
    large_rejects: BitMask  # not objects, but large enough to contain one
    has_objects: bool
    has_large_rejects: bool


class ObjectSelector(NamedTuple):
    """Thresholds the components of one frame."""

    known: BitMask  # a component along its border is not an object, since many cameras draw a line there
    previous_objects: BitMask
    is_incremental: bool  # a large reject is then returned only if it holds an object of the last frame
    threshold_scale: Plane  # a plane or one row; its square multiplies the odds that an object needs
    is_dwelling: bool  # this is not the first frame of a visit
    previous_evidence: Plane  # ``evidence`` of the last frame of this dwell, or no rows
    evidence: Plane  # uint8 output: each component's log-odds, plus a fraction of the earlier ones at its cells
    score_map: Plane  # uint8 output: 255 x the probability of each object, at its cells and their neighbours
    parameters: ClassifierParameters

    def select_objects(self, components: Components) -> ObjectSelection:
        runs, labels, areas, _, probabilities, _ = components
        return ObjectSelection(*_select_objects(runs, labels, areas, probabilities, *self[:-1], self.parameters[:]))


@jit(hold_gil=True)
def _select_objects(
    runs: Runs,
    labels: Int32Array,
    areas: Float32Array,
    class_probabilities: Float32Array,
    known: BitMask,
    previous_objects: BitMask,
    is_incremental: bool,
    threshold_scale: Plane,
    is_dwelling: bool,
    previous_evidence: Plane,
    evidence: Plane,
    score_map: Plane,
    parameter_tuple: Any,
) -> tuple[BitMask, BitMask, BitMask, bool, bool]:
    parameters, probabilities = ClassifierParameters(*parameter_tuple), class_probabilities[0]
    scales, log_odds = np.zeros(len(areas), np.float32), np.zeros(len(areas), np.float32)
    for run in range(len(runs)):
        y, start, end, label = runs[run, 0], runs[run, 1], runs[run, 2], labels[run]
        middle, fraction = (start + end) // 2, (end - start) / areas[label]
        scales[label] += threshold_scale[min(y, len(threshold_scale) - 1), middle] * fraction
        if len(previous_evidence):
            log_odds[label] += previous_evidence[y, middle] * fraction * parameters.evidence_retention / _EVIDENCE_ONE
    interior_overlaps = compute_overlap(runs, labels, areas, erode_mask(known, BORDER_CELLS, True))
    previous_overlaps = compute_overlap(runs, labels, areas, previous_objects)
    boxes, selections = measure_boxes(runs, labels, len(areas)), np.empty((3, len(areas)), np.bool_)
    for label in range(len(areas)):
        probability = probabilities[label] * (interior_overlaps[label] > _MIN_INTERIOR_OVERLAP)
        odds = (probability + 1e-6) / (1.000001 - probability) / scales[label] ** 2
        log_odds[label] += math.log(odds)
        dwell_odds = parameters.min_dwell_odds * min(parameters.max_flicker_area / areas[label], 1) * is_dwelling
        is_object = log_odds[label] > math.log(max(parameters.min_object_odds, dwell_odds))
        may_be_satellite = odds < parameters.min_satellite_odds and (is_object or odds > 1)
        is_satellite = may_be_satellite and _is_satellite(label, boxes, areas, probabilities)
        selections[0, label] = is_object and not is_satellite
        selections[1, label] = is_object or odds > parameters.min_possible_odds
        selections[2, label] = not (is_object or is_satellite) and areas[label] >= parameters.min_split_area
        selections[2, label] &= previous_overlaps[label] > 0 or not is_incremental
    for run in range(len(runs)):
        y, start, end, label = runs[run, 0], runs[run, 1], runs[run, 2], labels[run]
        if log_odds[label] > 0:
            _fill_around_run(evidence, y, start, end, int(min(log_odds[label], _MAX_EVIDENCE) * _EVIDENCE_ONE))
        if selections[0, label]:
            _fill_around_run(score_map, y, start, end, int(255 * probabilities[label] + 0.5))
    height, word_count = known.shape
    objects = draw_components(runs, labels, selections[0], height, word_count)
    protected = dilate_mask(draw_components(runs, labels, selections[1], height, word_count))
    large_rejects = draw_components(runs, labels, selections[2], height, word_count)
    return objects, protected, large_rejects, count_set_bits(objects) > 0, count_set_bits(large_rejects) > 0


@jit_inline
def _fill_around_run(plane: Plane, y: int, start: int, end: int, value: int) -> None:
    """Set the cells of a run and their neighbours, a vector at a time."""
    first, last = max(start - 1, 0), min(end + 1, plane.shape[1])
    for tile in range(first // LANES, (last - 1) // LANES + 1):
        is_set = bits_to_mask(get_range_bits(tile, first, last))
        for row in range(max(y - 1, 0), min(y + 2, len(plane))):
            store(plane, (row, tile * LANES), where(is_set, value, load(plane, (row, tile * LANES))))


@jit_inline
def _is_satellite(label: int, boxes: Int32Array, areas: Float32Array, probabilities: Float32Array) -> bool:
    box = boxes[label]
    for parent in range(len(areas)):
        if areas[parent] > _MIN_PARENT_AREA_RATIO * areas[label] and probabilities[parent] > _MIN_PARENT_PROBABILITY:
            other = boxes[parent]
            gap = max(box[0] - other[1], other[0] - box[1], box[2] - other[3], other[2] - box[3])
            if gap < _MAX_SATELLITE_GAP * areas[parent] ** 0.5:
                return True
    return False
