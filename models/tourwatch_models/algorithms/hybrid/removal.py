"""Removed objects: ghosts of background that the model had learnt for long, unlike those of its first frames."""

import numpy as np

from tourwatch_models.algorithms.base import INITIAL_GHOST_LEVEL
from tourwatch_models.algorithms.hybrid.cell_arithmetic import WEIGHT_ONE
from tourwatch_models.algorithms.hybrid.classifier.component_features import FEATURE_NAMES
from tourwatch_models.algorithms.hybrid.classifier.components import ComponentClass
from tourwatch_models.algorithms.hybrid.segmentation import SegmentationResult
from tourwatch_models.jit.decorators import jit
from tourwatch_models.masks.bit_mask import threshold_above, unpack_bits
from tourwatch_models.types import Float32Array, Image

_OBJECT, _GHOST = int(ComponentClass.OBJECT), int(ComponentClass.GHOST)
_LOG_CONTRAST_RATIO, _LOST_EDGE_FRACTION, _NEW_EDGE_FRACTION = map(
    FEATURE_NAMES.index, ("log_contrast_ratio", "lost_edge_fraction", "new_edge_fraction")
)
_MAX_LOG_CONTRAST_RATIO = -1.4  # of the boundary's gained contrast to its lost contrast
_MIN_LOST_EDGE_FRACTION = 0.15  # of the boundary; low, since a component often extends a cell beyond the outline
_MIN_LOST_TO_NEW_EDGE_RATIO = 5
_MIN_SOLID_PROBABILITY = 0.45  # of an object or a ghost; a patch of light loses its edges too
_MIN_CERTAIN_AREA_CELLS = 24  # a shorter boundary passes these tests by chance


def draw_removed_map(result: SegmentationResult) -> Image | None:
    """Return ``ModelOutput.removed_map``, in the frame at the analysis size; or None if it is empty."""
    if not result.detection:
        return None
    background, components = result.background, result.detection.components
    grid, parameters = background.grid, background.parameters
    probabilities, max_probability = compute_ghost_probabilities(*components[2:5])
    if max_probability <= parameters.classifier.min_static_ghost_probability:
        return None
    is_ghost = probabilities > parameters.classifier.min_static_ghost_probability
    established = threshold_above(result.cells.weight, parameters.update.provisional_weight * WEIGHT_ONE)
    is_removed = is_ghost & (components.compute_overlap(established) > 0.5)
    is_removed &= background.pose_tracker.age_seconds >= parameters.classifier.min_removal_age_seconds
    levels = np.where(is_removed, 255 * probabilities, INITIAL_GHOST_LEVEL * (probabilities == 1)).astype(np.uint8)
    if not levels.any():
        return None
    removed_map = np.zeros(grid.pixel_size[::-1], np.uint8)
    for index in np.flatnonzero(levels):  # several at once are rare
        mask = unpack_bits(components.draw_mask(np.arange(len(levels)) == index))
        mask = grid.upsample_plane(grid.warp_bytes_to_frame(mask, result.pose), 128)
        np.maximum(removed_map, mask & levels[index], out=removed_map)
    return removed_map


@jit(hold_gil=True)
def compute_ghost_probabilities(
    areas: Float32Array, features: Float32Array, probabilities: Float32Array
) -> tuple[Float32Array, float]:
    """Return the classifier's probabilities, or 1 where an object's outline has disappeared; and their maximum."""
    ghost_probabilities, max_probability = np.empty(len(areas), np.float32), 0.0
    for label in range(len(areas)):
        row, probability = features[label], probabilities[_GHOST, label]
        is_certain = (
            row[_LOG_CONTRAST_RATIO] < _MAX_LOG_CONTRAST_RATIO
            and row[_LOST_EDGE_FRACTION]
            > max(_MIN_LOST_EDGE_FRACTION, _MIN_LOST_TO_NEW_EDGE_RATIO * row[_NEW_EDGE_FRACTION])
            and probability + probabilities[_OBJECT, label] > _MIN_SOLID_PROBABILITY
            and areas[label] >= _MIN_CERTAIN_AREA_CELLS
        )
        ghost_probabilities[label] = 1 if is_certain else probability
        max_probability = max(max_probability, ghost_probabilities[label])
    return ghost_probabilities, max_probability
