"""Converts the thresholded density, whose blobs are dilated and have holes, to object shapes.

``frame`` and ``background`` are registered, and matched in illumination. A mask's bits beyond ``width`` are 0.
"""

import numpy as np

from tourwatch_models.algorithms.keypoint_density.tiles import BORDER_PIXELS, PaddedImage, load_levels
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import (
    LANES,
    Vector,
    absolute_difference,
    bits_to_mask,
    clamp,
    convert,
    count_trailing_zeros,
    mask_to_bits,
    maximum,
    minimum,
    where,
)
from tourwatch_models.jit.vector_memory import load, store
from tourwatch_models.masks.bit_mask import BitMask, dilate_mask, erode_mask, get_range_bits, set_run
from tourwatch_models.masks.morphology import dilate_by_disc, erode_by_disc
from tourwatch_models.masks.runs import find_bit_mask_runs, label_runs
from tourwatch_models.types import Float32Array, Image

_MIN_CHANGE_LEVELS = 15  # a smaller difference is not part of an object's silhouette
_SILHOUETTE_CLOSING_PIXELS = 2
_GHOST_GRADIENT_RATIO = 1.5  # of background to frame, along a contour; lower loses uniform objects on textured ground
_CLOSING_RADIUS_PIXELS = 6  # larger joins the parts of large objects, but also adjacent objects
_MARGIN_PIXELS = 4  # keypoints this far outside an object are unmatched too, as their descriptors overlap it
_FULL_SCORE_RATIO = 4  # the density, in thresholds, at which a blob scores 1


def fill_changed_holes(foreground: BitMask, frame: PaddedImage, background: PaddedImage, width: int) -> None:
    """Fill, in place, the holes in which the image has changed: a uniform part of an object has no keypoints."""
    _fill_holes(foreground, frame, background, width, _MIN_CHANGE_LEVELS)


def find_ghosts(foreground: BitMask, frame: PaddedImage, background: PaddedImage, width: int) -> BitMask:
    """Return the blobs whose contour has a stronger gradient in ``background``, so that their object has left."""
    changed = dilate_mask(_select_changed_pixels(foreground, frame, background), _SILHOUETTE_CLOSING_PIXELS)
    silhouettes = erode_mask(changed, _SILHOUETTE_CLOSING_PIXELS)
    _fill_holes(silhouettes, frame, background, width, -1)
    return _select_ghosts(foreground, silhouettes & ~erode_by_disc(silhouettes, width, 1), frame, background, width)


def postprocess_mask(foreground: BitMask, width: int) -> BitMask:
    """Close gaps, erode the margin that the descriptor size adds, and remove the remaining isolated pixels."""
    dilated = dilate_by_disc(foreground, width, _CLOSING_RADIUS_PIXELS)
    return dilate_mask(erode_mask(erode_by_disc(dilated, width, _CLOSING_RADIUS_PIXELS + _MARGIN_PIXELS)))


@jit
def render_scores(mask: BitMask, density_ratio: Float32Array) -> Image:
    """Return uint8 of the shape of ``density_ratio``: from 1 to 255 inside ``mask``, and 0 outside."""
    scores = np.zeros(density_ratio.shape, np.uint8)
    for y in range(len(mask)):
        for word_index in range(mask.shape[1]):
            word = mask[y, word_index]
            if word:
                levels = clamp(load(density_ratio, (y, word_index * LANES)) * (255 / _FULL_SCORE_RATIO) + 0.5, 1, 255)
                levels = convert(convert(levels, np.int32), np.uint8)
                store(scores, (y, word_index * LANES), where(bits_to_mask(word), levels, 0))
    return scores


@jit
def _fill_holes(mask: BitMask, frame: PaddedImage, background: PaddedImage, width: int, min_levels: int) -> None:
    """Fill the 4-connected holes of ``mask`` whose mean absolute difference exceeds ``min_levels``."""
    gaps = find_bit_mask_runs(~mask, width)
    for run in range(len(gaps)):
        gaps[run, 2] -= 1  # makes diagonal neighbours disjoint
    labels, count = label_runs(gaps)
    is_open, excess_levels = np.zeros(count, np.bool_), np.zeros(count, np.int64)
    for run in range(len(gaps)):
        y, start, end = gaps[run, 0], gaps[run, 1], gaps[run, 2] + 1
        is_open[labels[run]] |= (y == 0) | (y == len(mask) - 1) | (start == 0) | (end >= width)
    for run in range(len(gaps)):
        if not is_open[labels[run]]:
            y = gaps[run, 0] + BORDER_PIXELS
            for x in range(gaps[run, 1] + BORDER_PIXELS, gaps[run, 2] + 1 + BORDER_PIXELS):
                excess_levels[labels[run]] += abs(np.int32(frame[y, x]) - np.int32(background[y, x])) - min_levels
    for run in range(len(gaps)):
        if excess_levels[labels[run]] > 0:
            set_run(mask, gaps[run, 0], gaps[run, 1], gaps[run, 2] + 1)


@jit
def _select_changed_pixels(mask: BitMask, frame: PaddedImage, background: PaddedImage) -> BitMask:
    changed = np.zeros_like(mask)
    for y in range(len(mask)):
        for word_index in range(mask.shape[1]):
            word = mask[y, word_index]
            if word:
                x = word_index * LANES
                difference = absolute_difference(load_levels(frame, y, x), load_levels(background, y, x))
                changed[y, word_index] = word & mask_to_bits(difference > _MIN_CHANGE_LEVELS)
    return changed


@jit
def _select_ghosts(
    foreground: BitMask, contours: BitMask, frame: PaddedImage, background: PaddedImage, width: int
) -> BitMask:
    runs = find_bit_mask_runs(foreground, width)
    labels, count = label_runs(runs)
    totals, gradients = np.zeros((2, count), np.int64), np.empty((2, LANES), np.uint8)
    for run in range(len(runs)):
        y, start, end = runs[run, 0], runs[run, 1], runs[run, 2]
        for word_index in range(start // LANES, (end - 1) // LANES + 1):
            word = np.int64(contours[y, word_index]) & get_range_bits(word_index, start, end)
            if word:
                store(gradients, 0, _compute_gradient(frame, y, word_index * LANES))
                store(gradients, 1, _compute_gradient(background, y, word_index * LANES))
                frame_total = background_total = 0
                while word:
                    lane, word = count_trailing_zeros(word), word & word - 1
                    frame_total, background_total = (
                        frame_total + gradients[0, lane],
                        background_total + gradients[1, lane],
                    )
                totals[0, labels[run]] += frame_total
                totals[1, labels[run]] += background_total
    ghosts = np.zeros_like(foreground)
    for run in range(len(runs)):
        if totals[1, labels[run]] > _GHOST_GRADIENT_RATIO * totals[0, labels[run]]:
            set_run(ghosts, runs[run, 0], runs[run, 1], runs[run, 2])
    return ghosts


@jit_inline
def _compute_gradient(image: PaddedImage, y: int, x: int) -> Vector:
    """Return the morphological gradient: the range of the 3 x 3 pixels around each one."""
    lowest = highest = load(image, (y + BORDER_PIXELS, x + BORDER_PIXELS))
    for row in range(y + BORDER_PIXELS - 1, y + BORDER_PIXELS + 2):
        for column in range(x + BORDER_PIXELS - 1, x + BORDER_PIXELS + 2):
            levels = load(image, (row, column))
            lowest, highest = minimum(lowest, levels), maximum(highest, levels)
    return highest - lowest
