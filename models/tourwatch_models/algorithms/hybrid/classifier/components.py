"""The connected components of a mask, each with the probability of every class."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.cells import CellStatistics
from tourwatch_models.algorithms.hybrid.classifier.component_features import (
    FEATURE_NAMES,
    MIN_AREA_CELLS,
    FrameFeatures,
    measure_components,
)
from tourwatch_models.algorithms.hybrid.classifier.network import Network, evaluate_network
from tourwatch_models.algorithms.hybrid.classifier.patch_network import PatchNetwork, evaluate_patch_network
from tourwatch_models.algorithms.hybrid.classifier.patches import sample_patches
from tourwatch_models.algorithms.hybrid.classifier.weights import KernelWeights
from tourwatch_models.algorithms.hybrid.residuals import ResidualBuffers
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import LANES, popcount
from tourwatch_models.masks.bit_mask import BitMask, get_range_bits, set_run
from tourwatch_models.masks.runs import Runs, measure_boxes
from tourwatch_models.types import BoolArray, Float32Array, Int32Array, Int64Array, Plane


class ComponentClass(IntEnum):
    OBJECT = 0
    GHOST = 1  # the mode has an object that the frame lacks: one that was removed, or was in the first frames
    ILLUMINATION = 2
    DYNAMIC_BACKGROUND = 3
    WEATHER = 4


CLASS_COUNT = len(ComponentClass)
_OBJECT, _GHOST = int(ComponentClass.OBJECT), int(ComponentClass.GHOST)
_ILLUMINATION = int(ComponentClass.ILLUMINATION)
_MODE_GRADIENT, _GRADIENT_CHANGE = FEATURE_NAMES.index("mode_gradient"), FEATURE_NAMES.index("gradient_change")
_SIGN_BALANCE = FEATURE_NAMES.index("luma_sign_balance")
_MIN_LIGHT_LOG_AREA, _MIN_LIGHT_BALANCE = math.log(1000), 0.85
_MIN_LIGHT_GRADIENT, _MAX_LIGHT_GRADIENT_CHANGE = 0.7, 0.55
_LOG_AREA, _LOG_TEXTURE_RATIO = FEATURE_NAMES.index("log_area"), FEATURE_NAMES.index("log_texture_ratio")
_MIN_UNIFORM_LOG_AREA, _MAX_UNIFORM_LOG_TEXTURE_RATIO = math.log(200), math.log(1 / 3)
# Sky that clears or clouds over is rare in training: a wide change along the top edge, in fractions of the image.
_TOP_CONTACT, _BOTTOM_POSITION = FEATURE_NAMES.index("top_contact"), FEATURE_NAMES.index("bottom_position")
_MIN_SKY_WIDTH, _MAX_SKY_BOTTOM, _SKY_LOGIT_PENALTY = 0.25, 0.5, 1.5
# The patch network judges the largest components whose log-odds of being an object are in this range.
_MIN_DOUBTFUL_LOG_ODDS, _MAX_DOUBTFUL_LOG_ODDS = -3.0, 3.0
_MAX_SMALL_AREA_CELLS, _MAX_SMALL_LOG_ODDS = 60, 5.0  # the table of a small component is less reliable
# In an incremental pass, the range is narrower: for an object of the last frame, and for any other component.
_MIN_KNOWN_OVERLAP, _MAX_KNOWN_LOG_ODDS, _MIN_NEW_LOG_ODDS = 0.3, 2.5, 0.0
_MIN_DOUBTFUL_AREA_CELLS, _MAX_DOUBTFUL_COUNT = 6, 16
_PATCH_LOGIT_WEIGHT = 0.7


class Components(NamedTuple):
    runs: Runs
    labels: Int32Array  # the component of each run
    areas: Float32Array  # in cells
    features: Float32Array  # components x FEATURE_NAMES
    probabilities: Float32Array  # ComponentClass x components; all 0 for a component below MIN_AREA_CELLS
    mask_shape: tuple[int, ...]

    def compute_overlap(self, mask: BitMask) -> Float32Array:
        """Return the fraction of each component's area that is in ``mask``."""
        return compute_overlap(self.runs, self.labels, self.areas, mask)

    def get_feature(self, name: str) -> Float32Array:
        """Return one of ``FEATURE_NAMES`` for each component."""
        return self.features[:, FEATURE_NAMES.index(name)]

    def draw_mask(self, selected: BoolArray) -> BitMask:
        """``selected`` has one bool per component."""
        return draw_components(self.runs, self.labels, selected, *self.mask_shape)

    def sample_patches(self, selected: Int64Array, planes: Plane) -> Float32Array:
        """``selected`` holds component indices."""
        boxes = measure_boxes(self.runs, self.labels, len(self.areas))
        return sample_patches(boxes, selected, planes, self.draw_mask(self.areas > 0))

    def draw_class(self, component_class: ComponentClass, min_probability: float) -> BitMask:
        return self.draw_mask(self.probabilities[component_class] > min_probability)


class ComponentClassifier(NamedTuple):
    """Classifies masks of the frame in ``residuals``."""

    weights: KernelWeights
    residuals: ResidualBuffers
    cells: CellStatistics
    frame_features: FrameFeatures
    previous_objects: BitMask  # of the last frame
    is_incremental: bool  # the patch network then judges fewer components

    def classify_mask(self, mask: BitMask, background: BitMask, *, is_part: bool = False) -> Components:
        """Boundaries are measured only against ``background``. ``is_part`` says that proposals were split."""
        color, planes = self.residuals.color, self.residuals.features
        frame_features = (*self.frame_features[:-1], float(is_part))
        runs, labels, areas, features = measure_components(
            mask, background, color, planes, self.cells[:], frame_features
        )
        probabilities = _classify_components(
            runs, labels, areas, features, mask, planes, self.previous_objects, self.is_incremental, *self.weights[1:]
        )
        return Components(runs, labels, areas, features, probabilities, mask.shape)


@jit(hold_gil=True)
def draw_components(runs: Runs, labels: Int32Array, selected: BoolArray, height: int, word_count: int) -> BitMask:
    mask = np.zeros((height, word_count), np.uint32)
    for run in range(len(runs)):
        if selected[labels[run]]:
            set_run(mask, runs[run, 0], runs[run, 1], runs[run, 2])
    return mask


@jit(hold_gil=True)
def compute_overlap(runs: Runs, labels: Int32Array, areas: Float32Array, mask: BitMask) -> Float32Array:
    overlaps = np.zeros(len(areas), np.float32)
    for run in range(len(runs)):
        y, start, end = runs[run, 0], runs[run, 1], runs[run, 2]
        for word in range(start // LANES, (end - 1) // LANES + 1):
            overlaps[labels[run]] += popcount(mask[y, word] & get_range_bits(word, start, end)) / areas[labels[run]]
    return overlaps


@jit
def _classify_components(
    runs: Runs,
    labels: Int32Array,
    areas: Float32Array,
    features: Float32Array,
    mask: BitMask,
    planes: Plane,
    previous_objects: BitMask,
    is_incremental: bool,
    component_network: Network,
    patch_network: PatchNetwork,
) -> Float32Array:
    """Return ``Components.probabilities``."""
    logits, doubtful = evaluate_network(component_network, features), np.empty(_MAX_DOUBTFUL_COUNT, np.int64)
    known_overlaps = compute_overlap(runs, labels, areas, previous_objects)
    doubtful = doubtful[: _select_doubtful(logits, areas, known_overlaps, is_incremental, doubtful)]
    if len(doubtful) and len(patch_network[0]):
        patches = sample_patches(measure_boxes(runs, labels, len(areas)), doubtful, planes, mask)
        for index in range(len(doubtful)):
            row = logits[doubtful[index]]
            patch_logits = evaluate_patch_network(patch_network, patches[index], features[doubtful[index]])
            for column in range(CLASS_COUNT):
                row[column] += (patch_logits[column] - row[column]) * _PATCH_LOGIT_WEIGHT
    probabilities = np.zeros((CLASS_COUNT, len(areas)), np.float32)
    for label in range(len(areas)):
        if areas[label] >= MIN_AREA_CELLS:
            _store_probabilities(logits[label], features[label], probabilities, label)
    return probabilities


@jit_inline
def _select_doubtful(
    logits: Float32Array, areas: Float32Array, known_overlaps: Float32Array, is_incremental: bool, doubtful: Int64Array
) -> int:
    """Write the labels of the largest doubtful components to ``doubtful``, largest first. Return their count."""
    count = 0
    for label in range(len(areas)):
        if areas[label] < _MIN_DOUBTFUL_AREA_CELLS:
            continue
        max_log_odds = _MAX_SMALL_LOG_ODDS if areas[label] <= _MAX_SMALL_AREA_CELLS else _MAX_DOUBTFUL_LOG_ODDS
        min_log_odds = _MIN_DOUBTFUL_LOG_ODDS
        if is_incremental and known_overlaps[label] > _MIN_KNOWN_OVERLAP:
            max_log_odds = _MAX_KNOWN_LOG_ODDS
        elif is_incremental:
            min_log_odds = _MIN_NEW_LOG_ODDS
        other_odds = 0.0
        for index in range(_OBJECT + 1, CLASS_COUNT):
            other_odds += _compute_odds(logits[label], index)
        if not min_log_odds < -math.log(other_odds) < max_log_odds:
            continue
        index, count = count, min(count + 1, len(doubtful))
        while index and areas[doubtful[index - 1]] <= areas[label]:
            doubtful[min(index, len(doubtful) - 1)] = doubtful[index - 1]
            index -= 1
        if index < len(doubtful):
            doubtful[index] = label
    return count


@jit_inline
def _store_probabilities(logits: Float32Array, features: Float32Array, probabilities: Float32Array, label: int) -> None:
    if _interrupts_texture(features):
        _merge_class(logits, _GHOST, _OBJECT)
    elif _preserves_texture(features):
        _merge_class(logits, _OBJECT, _ILLUMINATION)
    if features[_TOP_CONTACT] > _MIN_SKY_WIDTH and features[_BOTTOM_POSITION] < _MAX_SKY_BOTTOM:
        logits[_OBJECT] -= _SKY_LOGIT_PENALTY
    total = 0.0
    for index in range(CLASS_COUNT):
        probabilities[index, label] = _compute_odds(logits, index)
        total += probabilities[index, label]
    for index in range(CLASS_COUNT):
        probabilities[index, label] /= total


@jit_inline
def _compute_odds(logits: Float32Array, index: int) -> float:
    """Return the odds of class ``index`` against the object class, in a form that cannot overflow."""
    return math.exp(min(max(logits[index] - logits[_OBJECT], np.float32(-40)), np.float32(40)))


@jit_inline
def _interrupts_texture(features: Float32Array) -> bool:
    """A large, uniform object loses contrast as a ghost does, and would be learnt. But texture runs through a ghost."""
    return bool(
        features[_LOG_AREA] > _MIN_UNIFORM_LOG_AREA and features[_LOG_TEXTURE_RATIO] < _MAX_UNIFORM_LOG_TEXTURE_RATIO
    )


@jit_inline
def _preserves_texture(features: Float32Array) -> bool:
    """A large patch of sun or shadow has an object's sharp outline, but the background's texture shows through it."""
    gradient, is_large = features[_MODE_GRADIENT], features[_LOG_AREA] > _MIN_LIGHT_LOG_AREA
    is_unchanged = gradient > _MIN_LIGHT_GRADIENT and features[_GRADIENT_CHANGE] < _MAX_LIGHT_GRADIENT_CHANGE * gradient
    return bool(is_large and is_unchanged and abs(features[_SIGN_BALANCE]) > _MIN_LIGHT_BALANCE)


@jit_inline
def _merge_class(logits: Float32Array, source: int, target: int) -> None:
    logits[target], logits[source] = max(logits[target], logits[source]), logits[target] - 20
