"""Flashing lights: the same residual that appears abruptly at the same cells, again and again.

One frame cannot tell a beacon from a vehicle's lamp. But a real object moves into place, and does not do so repeatedly.
"""

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.component_features import FEATURE_NAMES
from tourwatch_models.algorithms.hybrid.classifier.components import ComponentClass, Components, compute_overlap
from tourwatch_models.algorithms.hybrid.feature_planes import LUMA_RESIDUAL, get_feature
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.masks.bit_mask import BitMask
from tourwatch_models.masks.runs import Runs
from tourwatch_models.types import Float32Array, Int32Array, Plane

_OBJECT, _ILLUMINATION = int(ComponentClass.OBJECT), int(ComponentClass.ILLUMINATION)
_LUMA_SCORE, _RING_LUMA_SCORE = FEATURE_NAMES.index("luma_score"), FEATURE_NAMES.index("ring_luma_score")
_MIN_HALO_SCORE = 0.3  # a lamp also changes its surroundings, in the same direction
_MIN_ONSET_COUNT = 4  # fewer suppresses a beacon sooner, and risks an object that comes and goes in one place
_MAX_SPOT_AREA_CELLS, _MIN_SPOT_ONSET_COUNT = 60, 6  # a spot needs no halo, which the tolerances come to hide
_MAX_ONSET_COUNT = 8
_MAX_PREVIOUS_OVERLAP = 0.3  # of a component with the last frame's changed cells, for an abrupt onset
_MIN_FLASH_OVERLAP = 0.6  # of a component with the cells that flash
_RESIDUAL_STEPS = 16  # per unit of the feature plane
_MAX_RESIDUAL_ERROR = 7  # in those steps


class FlashHistory:
    def __init__(self, grid: Grid) -> None:
        self.onset_counts = grid.create_plane(np.int8)  # consecutive onsets with the same residual
        self.residuals = grid.create_plane(np.int8)  # the luma residual at the last onset
        self._max_count = 0  # an upper bound on ``onset_counts``

    def record_onsets(self, components: Components, planes: Plane, previous_changed: BitMask) -> None:
        """Count the components that the last frame, a fraction of a second earlier, did not show."""
        max_count = _record_onsets(*components[:3], planes, previous_changed, self.onset_counts, self.residuals)
        self._max_count = max(self._max_count, max_count)

    def suppress_flashes(self, components: Components, planes: Plane) -> None:
        """Move the object probability of flashing components to the illumination class."""
        if self._max_count >= _MIN_ONSET_COUNT:
            _suppress_flashes(*components[:4], planes, self.onset_counts, self.residuals, components.probabilities)

    def decay_counts(self) -> None:
        if self._max_count:
            np.maximum(self.onset_counts - 1, 0, out=self.onset_counts)
            self._max_count -= 1


@jit(hold_gil=True)
def _record_onsets(
    runs: Runs,
    labels: Int32Array,
    areas: Float32Array,
    planes: Plane,
    previous_changed: BitMask,
    counts: Plane,
    residuals: Plane,
) -> int:
    """Return the highest count that was written."""
    overlaps, max_count = compute_overlap(runs, labels, areas, previous_changed), 0
    for run in range(len(runs)):
        y = runs[run, 0]
        for x in range(runs[run, 1], runs[run, 2] if overlaps[labels[run]] < _MAX_PREVIOUS_OVERLAP else 0):
            counts[y, x] = min(counts[y, x] + 1, _MAX_ONSET_COUNT) if _is_match(planes, residuals, (y, x)) else 1
            residuals[y, x] = get_feature(planes, LUMA_RESIDUAL, (y, x)) * _RESIDUAL_STEPS
            max_count = max(max_count, counts[y, x])
    return max_count


@jit(hold_gil=True)
def _suppress_flashes(
    runs: Runs,
    labels: Int32Array,
    areas: Float32Array,
    features: Float32Array,
    planes: Plane,
    counts: Plane,
    residuals: Plane,
    probabilities: Float32Array,
) -> None:
    flash_areas = np.zeros(len(areas), np.float32)
    for run in range(len(runs)):
        y, row = runs[run, 0], features[labels[run]]
        has_halo = row[_RING_LUMA_SCORE] * np.sign(row[_LUMA_SCORE]) > _MIN_HALO_SCORE
        min_count = _MIN_ONSET_COUNT if has_halo else _MIN_SPOT_ONSET_COUNT
        for x in range(runs[run, 1], runs[run, 2] if has_halo or areas[labels[run]] <= _MAX_SPOT_AREA_CELLS else 0):
            if counts[y, x] >= min_count and _is_match(planes, residuals, (y, x)):
                flash_areas[labels[run]] += 1
    for label in range(len(areas)):
        if flash_areas[label] > _MIN_FLASH_OVERLAP * areas[label]:
            probabilities[_ILLUMINATION, label] += probabilities[_OBJECT, label]
            probabilities[_OBJECT, label] = 0


@jit_inline
def _is_match(planes: Plane, residuals: Plane, cell: tuple[int, int]) -> bool:
    return bool(
        abs(get_feature(planes, LUMA_RESIDUAL, cell) * _RESIDUAL_STEPS - residuals[cell]) <= _MAX_RESIDUAL_ERROR
    )
