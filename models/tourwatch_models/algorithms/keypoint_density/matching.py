"""Finds the unmatched keypoints (section 3.2 of Guillot et al.), with thresholds that adapt to dynamic background.

``median_distances`` is 2 x rows x columns: the running median of the fine and the coarse distance in each grid cell.
"""

from functools import cached_property

import cv2
import numpy as np

from tourwatch_models.algorithms.keypoint_density.corners import Points, detect_keypoints
from tourwatch_models.algorithms.keypoint_density.descriptors import (
    CellSums,
    compute_cell_sums,
    compute_match_distances,
)
from tourwatch_models.algorithms.keypoint_density.tiles import (
    GRID_CELL_PIXELS,
    PaddedImage,
    TileMask,
    compute_gradients,
    pad_image,
    select_all_tiles,
)
from tourwatch_models.jit.decorators import jit
from tourwatch_models.jit.vector import LANES, count_trailing_zeros
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, is_bit_set
from tourwatch_models.types import Float32Array, Image

MAX_MATCH_DISTANCE = 0.55  # between descriptors; lower detects objects of lower contrast, and more shadows

_COARSE_PYRAMID_LEVEL = 2  # on water, fine descriptors never match, but those at this level do
_COARSE_ATTENUATION = 3  # lowers ripples to the noise floor; higher also loses boats of low contrast
_MEDIAN_MARGIN = 1.8  # the threshold in median distances; lower detects more in foliage, with more false positives
_UNRELATED_DISTANCE = 0.9  # typical of unrelated patches: a fine threshold above it would accept anything
_MIN_MEDIAN_DISTANCE = MAX_MATCH_DISTANCE / _MEDIAN_MARGIN  # all smaller distances have the same effect
_MEDIAN_STEP = 0.03  # distance per visit; larger adapts sooner to wind, but also to dense traffic
_INITIAL_MEDIAN_STEP = 1.2  # added, divided by the squared visit count, so that water is learnt within a few visits
_PRIOR_WEIGHT = 0.1  # matching keypoints per cell; without it, a uniform area would be sampled only on passing objects


class Features:
    """The keypoints and the descriptor tables of a grey image.

    Args:
        grey: Height x width.
        padded: ``pad_image(grey)``, if the caller has it.
        tiles: If given, ``keypoints`` and ``fine_sums`` are valid only from 2 pixels inside these tiles.
    """

    def __init__(self, grey: Image, padded: PaddedImage | None = None, tiles: TileMask | None = None) -> None:
        self.grey, self.padded = grey, pad_image(grey) if padded is None else padded
        tiles = select_all_tiles(grey) if tiles is None else tiles
        arguments = *compute_gradients(self.padded, tiles), grey.shape[1], tiles
        self.keypoints, self.fine_sums = detect_keypoints(*arguments), compute_cell_sums(*arguments)

    @cached_property
    def coarse_sums(self) -> CellSums:
        downscaled = self.grey
        for _ in range(_COARSE_PYRAMID_LEVEL):
            downscaled = cv2.pyrDown(downscaled)
        tiles = select_all_tiles(downscaled)
        gradients = compute_gradients(pad_image(downscaled // _COARSE_ATTENUATION), tiles)
        return compute_cell_sums(*gradients, downscaled.shape[1], tiles)

    @property
    def memory_bytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())


class KeypointMatches:
    """The descriptor distances of two registered images, at the keypoints of either that are inside ``mask``.

    ``search_radius`` is in pixels. Without ``is_for_update``, distances below every threshold are only upper bounds,
    which ``update_medians`` cannot use.
    """

    def __init__(
        self, frame: Features, background: Features, mask: BitMask, search_radius: int, is_for_update: bool = False
    ) -> None:
        self._frame, self._background = frame, background
        stop_distance = _MIN_MEDIAN_DISTANCE if is_for_update else MAX_MATCH_DISTANCE
        self.points = list_points((frame.keypoints | background.keypoints) & mask)
        self.distances = compute_match_distances(
            frame.fine_sums, background.fine_sums, self.points, search_radius, stop_distance
        )

    def find_unmatched_keypoints(self, median_distances: Float32Array) -> Points:
        """Return the points whose distance exceeds their cell's threshold."""
        unmatched, dynamic = _apply_thresholds(self.points, self.distances, median_distances[0], _UNRELATED_DISTANCE)
        if not len(dynamic):
            return unmatched
        coarse, _ = _apply_thresholds(dynamic, self._compute_coarse_distances(dynamic), median_distances[1], 1e9)
        return np.concatenate((unmatched, coarse))

    def update_medians(
        self, median_distances: Float32Array, mask: BitMask, visit_count: float, visit_fraction: float
    ) -> None:
        """Move ``median_distances`` in place, by one step towards the local median of the points inside ``mask``.

        ``visit_fraction`` is the weight of this frame, 0 to 1, and ``visit_count`` is the sum of all weights so far.
        """
        step = visit_fraction * (_MEDIAN_STEP + _INITIAL_MEDIAN_STEP / visit_count**2)
        distances_by_scale = self.distances, self._compute_coarse_distances(self.points)
        for medians, distances in zip(median_distances, distances_by_scale, strict=True):
            counts = cv2.GaussianBlur(_count_points(self.points, distances, medians, mask), (0, 0), 1)
            np.maximum(medians + step * (2 * counts[..., 1] / (counts[..., 0] + _PRIOR_WEIGHT) - 1), 0, out=medians)

    def _compute_coarse_distances(self, points: Points) -> Float32Array:
        frame, background = self._frame.coarse_sums, self._background.coarse_sums
        return compute_match_distances(frame, background, points >> _COARSE_PYRAMID_LEVEL, 0, _MIN_MEDIAN_DISTANCE)


def compute_threshold_map(median_distances: Float32Array) -> Image:
    """Return uint8 per grid cell: 0 at the minimum threshold, up to 255 where only coarse descriptors are used."""
    excess = _MEDIAN_MARGIN * median_distances[0] - MAX_MATCH_DISTANCE
    return np.asarray(255 * (excess / (_UNRELATED_DISTANCE - MAX_MATCH_DISTANCE)).clip(0, 1), np.uint8)


@jit
def list_points(bit_mask: BitMask) -> Points:
    """Return the coordinates of the set bits, in row-major order."""
    points, count = np.empty((count_set_bits(bit_mask), 2), np.int32), np.uint32(0)
    for y in range(len(bit_mask)):
        for word_index in range(bit_mask.shape[1]):
            word = np.int64(bit_mask[y, word_index])
            while word:
                points[count, 0], points[count, 1] = word_index * LANES + count_trailing_zeros(word), y
                word, count = word & word - 1, np.uint32(count + 1)
    return points


@jit
def _apply_thresholds(
    points: Points, distances: Float32Array, medians: Float32Array, max_threshold: float
) -> tuple[Points, Points]:
    """Return the unmatched points, and the undecided ones, whose threshold exceeds ``max_threshold``."""
    unmatched, undecided, unmatched_count, undecided_count = np.empty_like(points), np.empty_like(points), 0, 0
    for i in range(len(points)):
        x, y = np.uint32(points[i, 0]), np.uint32(points[i, 1])
        threshold = max(_MEDIAN_MARGIN * medians[y // GRID_CELL_PIXELS, x // GRID_CELL_PIXELS], MAX_MATCH_DISTANCE)
        if threshold > max_threshold:
            undecided[undecided_count, 0], undecided[undecided_count, 1] = x, y
            undecided_count += 1
        else:
            unmatched[unmatched_count, 0], unmatched[unmatched_count, 1] = x, y
            unmatched_count += int(distances[i] > threshold)
    return unmatched[:unmatched_count], undecided[:undecided_count]


@jit
def _count_points(points: Points, distances: Float32Array, medians: Float32Array, mask: BitMask) -> Float32Array:
    """Return rows x columns x 2: each cell's points inside ``mask``, and those of them that are above its median."""
    counts = np.zeros((len(medians), medians.shape[1], 2), np.float32)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        if is_bit_set(mask, y, x):
            row, column = y // GRID_CELL_PIXELS, x // GRID_CELL_PIXELS
            counts[row, column, 0] += 1
            counts[row, column, 1] += distances[i] > max(medians[row, column], _MIN_MEDIAN_DISTANCE)
    return counts
