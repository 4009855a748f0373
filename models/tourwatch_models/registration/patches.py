"""Selection of small patches around an image's strongest corners."""

from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models.jit.decorators import jit
from tourwatch_models.types import Float32Array, Image, Mask

PATCH_SIZE = 12  # pixels of a pyramid level; larger patches match more reliably, and are occluded more often
PATCH_AREA = PATCH_SIZE * PATCH_SIZE
PATCH_RADIUS = (PATCH_SIZE - 1) / 2  # pixels from the centre to the outermost pixel's centre

_STRIDE = 4  # pixels between candidate positions
_EDGE_WEIGHT = 0.03  # fraction of the gradient energy added to a score, so that edges serve where there is no corner
_MIN_SCORE = 0.25  # (grey levels per pixel) squared; lower registers darker scenes, and takes more noise for texture


class Patches(NamedTuple):
    centres: Float32Array  # patches x 2: x, y
    pixels: Image  # patches x (PATCH_SIZE + 2) x (PATCH_SIZE + 2), including a border for gradients
    cell_count: int  # the patch count of an image with texture everywhere

    def subsample(self, step: int) -> Patches:
        return Patches(self.centres[::step].copy(), self.pixels[::step].copy(), self.cell_count // step)


def select_patches(grey: Image, ignore_mask: Mask | None, target_count: int) -> Patches:
    """Select the best Harris corner in each cell of a grid, so that no one region, such as a caption, dominates.

    Args:
        grey: height x width.
        ignore_mask: height x width. No patch overlaps a nonzero pixel.
        target_count: The approximate number of grid cells. A cell without texture has no patch.
    """
    scores = _compute_corner_scores(grey)
    if ignore_mask is not None:
        footprint = np.ones((PATCH_SIZE + 2,) * 2, np.uint8)
        overlaps = cv2.dilate(ignore_mask, footprint, anchor=(0, 0))[::_STRIDE, ::_STRIDE]
        scores[overlaps[: scores.shape[0], : scores.shape[1]] > 0] = 0
    cell_size = max(2, round((scores.size / target_count) ** 0.5))
    row_count, column_count = (max(1, round(length / cell_size)) for length in scores.shape)
    return Patches(*_extract_best_patches(grey, scores, row_count, column_count), row_count * column_count)


@jit
def _compute_corner_scores(grey: Image) -> Float32Array:
    """Return det / trace of the gradient covariance, plus the edge term, for the patch at each candidate position."""
    row_count, column_count = max(grey.shape[0] - 2, 0) // _STRIDE, max(grey.shape[1] - 2, 0) // _STRIDE
    span, width = PATCH_SIZE // _STRIDE, column_count * _STRIDE
    block_sums = np.zeros((row_count, column_count, 5), np.float32)
    column_sums = np.empty((5, width), np.float32)
    for row in range(row_count):
        column_sums[:] = 0
        for y in range(row * _STRIDE, (row + 1) * _STRIDE):
            above, below, left, right = grey[y, 1:], grey[y + 2, 1:], grey[y + 1], grey[y + 1, 2:]
            for x in range(width):
                dx, dy = np.float32(right[x]) - np.float32(left[x]), np.float32(below[x]) - np.float32(above[x])
                column_sums[0, x] += dx
                column_sums[1, x] += dy
                column_sums[2, x] += dx * dx
                column_sums[3, x] += dx * dy
                column_sums[4, x] += dy * dy
        for moment in range(5):
            for column in range(column_count):
                for x in range(_STRIDE):
                    block_sums[row, column, moment] += column_sums[moment, column * _STRIDE + x]
    scores = np.zeros((max(row_count - span + 1, 0), max(column_count - span + 1, 0)), np.float32)
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            sum_x = sum_y = xx = xy = yy = 0.0
            for row_offset in range(span):
                for column_offset in range(span):
                    sums = block_sums[row + row_offset, column + column_offset]
                    sum_x, sum_y = sum_x + sums[0], sum_y + sums[1]
                    xx, xy, yy = xx + sums[2], xy + sums[3], yy + sums[4]
            xx -= sum_x * sum_x / PATCH_AREA
            xy -= sum_x * sum_y / PATCH_AREA
            yy -= sum_y * sum_y / PATCH_AREA
            scores[row, column] = ((xx * yy - xy * xy) / (xx + yy + 1) + _EDGE_WEIGHT * (xx + yy)) / (4 * PATCH_AREA)
    return scores


@jit
def _extract_best_patches(
    grey: Image, scores: Float32Array, row_count: int, column_count: int
) -> tuple[Float32Array, Image]:
    centres = np.empty((row_count * column_count, 2), np.float32)
    pixels = np.empty((row_count * column_count, PATCH_SIZE + 2, PATCH_SIZE + 2), np.uint8)
    height, width = scores.shape
    patch_count = 0
    for row in range(row_count):
        for column in range(column_count):
            best_score, top, left = _MIN_SCORE, -1, -1
            for y in range(row * height // row_count, (row + 1) * height // row_count):
                for x in range(column * width // column_count, (column + 1) * width // column_count):
                    if scores[y, x] > best_score:
                        best_score, top, left = scores[y, x], y * _STRIDE, x * _STRIDE
            if top >= 0:
                centres[patch_count, 0], centres[patch_count, 1] = left + 1 + PATCH_RADIUS, top + 1 + PATCH_RADIUS
                for y in range(PATCH_SIZE + 2):
                    for x in range(PATCH_SIZE + 2):
                        pixels[patch_count, y, x] = grey[top + y, left + x]
                patch_count += 1
    return centres[:patch_count], pixels[:patch_count]
