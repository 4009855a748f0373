"""The input of the patch network: the feature planes around a component, resampled to a small square.

The table of features says little about shape, which is what tells a faint person from a wisp of cloud or a rain streak.
"""

import numpy as np

from tourwatch_models.algorithms.hybrid import feature_planes as plane
from tourwatch_models.algorithms.hybrid.feature_planes import FEATURE_ONE, MARGIN_COLUMNS, MARGIN_ROWS
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.masks.bit_mask import BitMask, is_bit_set
from tourwatch_models.types import Float32Array, Int32Array, Int64Array, Plane

PATCH_SIDE = 20
_PLANES = (plane.LUMA_RESIDUAL, plane.CHROMA_RESIDUAL, plane.FRAME_GRADIENT, plane.MODE_GRADIENT, plane.FRAME_LUMA)
PATCH_CHANNEL_COUNT = len(_PLANES) + 1  # the last is 1 in the mask, and -1 outside the image
PATCH_SHAPE = (PATCH_SIDE, PATCH_SIDE, PATCH_CHANNEL_COUNT)
_MARGIN_FRACTION, _MARGIN_CELLS = 0.15, 3  # on each side of the bounding box
_MIN_RESIDUAL, _MIN_GRADIENT = 0.5, 0.75  # added to the means by which a patch is normalized


@jit
def sample_patches(boxes: Int32Array, selected: Int64Array, planes: Plane, mask: BitMask) -> Float32Array:
    """Return ``selected`` x rows x columns x channels. ``selected`` indexes ``boxes``, from ``measure_boxes``."""
    patches = np.empty((len(selected), PATCH_SIDE, PATCH_SIDE, PATCH_CHANNEL_COUNT), np.float32)
    for index in range(len(selected)):
        _sample_patch(planes, mask, boxes[selected[index]], patches[index])
        _normalize_patch(patches[index])
    return patches


@jit_inline
def _sample_patch(planes: Plane, mask: BitMask, box: Int32Array, patch: Float32Array) -> None:
    height, width = planes.shape[1] - 2 * MARGIN_ROWS, planes.shape[2] - 2 * MARGIN_COLUMNS
    for row in range(PATCH_SIDE):
        y, y_fraction = _locate_sample(row, box[0], box[1], height)
        for column in range(PATCH_SIDE):
            x, x_fraction = _locate_sample(column, box[2], box[3], width)
            top, left = np.uint32(y + MARGIN_ROWS), np.uint32(x + MARGIN_COLUMNS)
            bottom, right = top + np.uint32(1), left + np.uint32(1)
            for channel in range(len(_PLANES)):
                values = planes[_PLANES[channel]]
                upper = _interpolate_linearly(np.float32(values[top, left]), np.float32(values[top, right]), x_fraction)
                lower = _interpolate_linearly(
                    np.float32(values[bottom, left]), np.float32(values[bottom, right]), x_fraction
                )
                patch[row, column, channel] = _interpolate_linearly(upper, lower, y_fraction) * np.float32(
                    1 / FEATURE_ONE
                )
            y_nearest, x_nearest = y + int(y_fraction > 0.5), x + int(x_fraction > 0.5)
            is_inside = 0 <= y_nearest < height and 0 <= x_nearest < width
            patch[row, column, -1] = is_bit_set(mask, y_nearest, x_nearest) if is_inside else -1


@jit_inline
def _normalize_patch(patch: Float32Array) -> None:
    """Scale the residuals and the gradients by their means in the middle, so that fog does not change a shape."""
    residual = gradient = np.float32(0)
    for row in range(PATCH_SIDE // 4, PATCH_SIDE * 3 // 4):
        for column in range(PATCH_SIDE // 4, PATCH_SIDE * 3 // 4):
            values = patch[row, column]
            residual, gradient = residual + abs(values[0]) + values[1], gradient + values[2] + values[3]
    residual_gain = np.float32(1 / (residual * (4 / PATCH_SIDE**2) + _MIN_RESIDUAL))
    gradient_gain = np.float32(1 / (gradient * (4 / PATCH_SIDE**2) + _MIN_GRADIENT))
    for row in range(PATCH_SIDE):
        for column in range(PATCH_SIDE):
            for channel in range(4):
                patch[row, column, channel] *= residual_gain if channel < 2 else gradient_gain


@jit_inline
def _locate_sample(index: int, start: int, end: int, length: int) -> tuple[int, np.float32]:
    """Return the cell before sample ``index`` along one axis, and the fraction of the way to the next."""
    margin = (end - start) * _MARGIN_FRACTION + _MARGIN_CELLS
    position = start - margin + (index + 0.5) * (end - start + 2 * margin) * (1 / PATCH_SIDE) + 0.5
    position = min(max(position, 0.0), length + 1.0)  # offset by one, so that truncation rounds down
    return int(position) - 1, np.float32(position - int(position))


@jit_inline
def _interpolate_linearly(first: np.float32, second: np.float32, fraction: np.float32) -> np.float32:
    return first + (second - first) * fraction
