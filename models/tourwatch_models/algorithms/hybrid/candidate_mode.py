"""The candidate mode of each cell, which is the most frequent recent color other than the mode, and its timer.

This is a majority vote: a frame that differs from the mode adds weight to the candidate if it matches it, and removes
weight otherwise. At zero weight the frame replaces the candidate. So a stopped object survives brief occlusions.
"""

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.cell_arithmetic import (
    COLOR_ONE,
    DARK_OFFSET_LEVELS,
    WEIGHT_ONE,
    compute_channel_max,
    compute_luma,
    load_fixed,
    saturate_to_uint8,
    store_fixed,
)
from tourwatch_models.algorithms.hybrid.cells import ARRIVAL_SECONDS, CellStatistics
from tourwatch_models.algorithms.hybrid.grid import TiledImage
from tourwatch_models.algorithms.hybrid.parameters import CandidateParameters
from tourwatch_models.jit.decorators import jit, jit_no_alloc
from tourwatch_models.jit.vector import LANES, absolute, bits_to_mask, mask_to_bits, maximum, minimum, where
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, count_set_bits, threshold_above, threshold_below
from tourwatch_models.types import Plane, allocate_like

_MATCH_RADIUS_ONE = 64  # fixed point: a difference of one match radius


def match_candidates(
    cells: CellStatistics, color: TiledImage, mask: BitMask, parameters: CandidateParameters
) -> BitMask:
    """Return the cells of ``mask`` where ``color``, the frame in the model's illumination, matches the candidate."""
    differences = np.full(cells.weight.shape, _MATCH_RADIUS_ONE // 2, np.uint8)
    _compute_differences(cells.candidate_mode, color, mask, parameters.match_radius, differences)
    # Averaged over 3 x 3, since the color of an edge cell varies between frames.
    is_near = threshold_below(cv2.blur(differences, (3, 3), allocate_like(differences)), float(_MATCH_RADIUS_ONE))
    return is_near & mask & threshold_above(cells.candidate_weight, 0.0)


def find_stationary_cells(
    cells: CellStatistics, color: TiledImage, objects: BitMask, min_seconds: float, parameters: CandidateParameters
) -> BitMask | None:
    """Return the cells of ``objects`` that match a candidate whose timer has reached ``min_seconds``, or None."""
    expired = _threshold_timers(cells.stationary_seconds, objects, max(min_seconds, ARRIVAL_SECONDS))
    return match_candidates(cells, color, expired, parameters) if count_set_bits(expired) else None


@jit_no_alloc(hold_gil=True)
def reset_timers(
    stationary_seconds: Plane, running: BitMask, distance: Plane, max_distance: float, excluded: BitMask
) -> None:
    """Reset the timers where an incremental pass shows the mode, or successive objects would count as stationary.

    ``distance`` and ``max_distance`` are fixed point. A distance of 0 marks a cell that was not evaluated.
    ``running`` are the cells with a nonzero timer; it is updated in place.
    """
    for y in range(excluded.shape[0]):
        for tile in range(excluded.shape[1]):
            resettable = running[y, tile] & ~excluded[y, tile]
            if not resettable:
                continue
            cell = y, tile * LANES
            distances = load(distance, cell)
            background = mask_to_bits((distances > 0) & (distances < max_distance)) & resettable
            if background:
                running[y, tile] &= ~background
                store(stationary_seconds, cell, where(bits_to_mask(background), 0, load(stationary_seconds, cell)))


@jit_no_alloc
def update_candidates(
    cells: CellStatistics,
    color: TiledImage,
    inliers: BitMask,
    outliers: BitMask,
    matched: BitMask,
    frame_weight: float,
    elapsed_seconds: float,
    provisional_weight: float,
    parameters: CandidateParameters,
) -> None:
    """Update the candidates, their weights and their timers in place.

    ``color`` matches the mode in ``inliers``, and not in ``outliers``. Of those, ``matched`` match the candidate.
    """
    for y in range(color.shape[0]):
        for tile in range(color.shape[1]):
            cell, index = (y, tile * LANES), (y, tile)
            is_outlier, weight = bits_to_mask(outliers[index]), load_fixed(cells.candidate_weight, cell, WEIGHT_ONE)
            if not mask_to_bits(is_outlier | (weight > 0)):
                continue
            is_inlier, is_match = bits_to_mask(inliers[index]), bits_to_mask(matched[index])
            penalized = minimum(weight, parameters.max_unmatched_weight) - frame_weight * parameters.mismatch_penalty
            weight = where(is_match, weight + frame_weight, where(is_outlier, penalized, weight))
            is_new = is_outlier & (weight <= 0)
            is_dropped = is_inlier & (load_fixed(cells.weight, cell, WEIGHT_ONE) > provisional_weight)
            new_weight = where(is_new, frame_weight, where(is_dropped, 0, weight))
            store_fixed(cells.candidate_weight, cell, WEIGHT_ONE, new_weight)

            seconds = load(cells.stationary_seconds, cell)
            advanced = where(is_new | (seconds <= 0), ARRIVAL_SECONDS, seconds + elapsed_seconds)
            store(cells.stationary_seconds, cell, where(is_inlier, 0, where(is_outlier, advanced, seconds)))

            rate = where(is_new, 1, where(is_match, maximum(1 / weight, parameters.min_rate) * frame_weight, 0))
            candidate = load_fixed(cells.candidate_mode, index, COLOR_ONE)
            candidate = candidate + (load_fixed(color, index, COLOR_ONE) - candidate) * rate
            store_fixed(cells.candidate_mode, index, COLOR_ONE, candidate)


@jit(hold_gil=True)
def _threshold_timers(stationary_seconds: Plane, mask: BitMask, min_seconds: float) -> BitMask:
    expired = mask.copy()
    for y in range(len(expired)):
        for tile in range(expired.shape[1]):
            if expired[y, tile]:
                expired[y, tile] &= mask_to_bits(load(stationary_seconds, (y, tile * LANES)) >= min_seconds)
    return expired


@jit_no_alloc(hold_gil=True)
def _compute_differences(
    candidate_mode: TiledImage, color: TiledImage, mask: BitMask, match_radius: float, differences: Plane
) -> None:
    for y in range(candidate_mode.shape[0]):
        for tile in range(candidate_mode.shape[1]):
            if mask[y, tile]:
                levels = load_fixed(color, (y, tile), COLOR_ONE)
                difference = compute_channel_max(absolute(levels - load_fixed(candidate_mode, (y, tile), COLOR_ONE)))
                level = (
                    compute_luma(levels) + compute_channel_max(levels)
                ) * 0.5  # a vivid color varies more than its luma
                radii = difference / ((level + 2 * DARK_OFFSET_LEVELS) * match_radius)
                radii = where(bits_to_mask(mask[y, tile]), minimum(radii, 2), 0.5)
                store(differences, (y, tile * LANES), saturate_to_uint8(radii * _MATCH_RADIUS_ONE))
