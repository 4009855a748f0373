"""The color descriptor that identifies an object after an occlusion or on a later visit, and its distance."""

import math

import numpy as np

from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.types import Float32Array, Float64Array, Image, Mask
from tourwatch_server.events.tracking.records import COLOR_BAND_COUNT

type Color = tuple[float, float, float]

_SIDE_LENGTH = 3 * COLOR_BAND_COUNT  # values of a descriptor's left side, and of its right side
_ROW_COUNT, _COLUMN_COUNT = 26, 10  # samples of a body
_TORSO_ROWS = (5, 14)  # their centroid divides the sides, since it does not move with the legs
_SIDE_BLEND_WIDTH = 0.16  # in heights of the body; the columns within it are shared between the sides
_FRAME_GRID_SIZE = 20  # samples per side of the frame
# Relative to hue: a band's brightness compared with the body's, and the body's, which cloud shadows change most.
_CONTRAST_WEIGHT, _BRIGHTNESS_WEIGHT = 0.8, 0.17
_MEASURED_HEIGHT = 0.9  # of the body, from the top; the rest mixes with its shadow
_EDGE_INSET, _EDGE_WEIGHT = 0.12, 0.02  # pixels within this fraction of the body's width of its edge mix with others
_BLACK_LEVEL = 16.0  # gray levels added before a ratio is taken, so that noise in dark colors counts little
# The standard deviation of a residual, divided by that of a nuisance parameter: lower lets the parameter explain more.
_OFFSET_PENALTY, _GAMMA_PENALTY = 0.015, 0.15


@jit
def sample_frame_color(image: Image) -> Color:
    """Return the mean BGR of a grid of pixels, plus ``_BLACK_LEVEL``."""
    blue = green = red = 0
    for row in range(_FRAME_GRID_SIZE):
        y = (2 * row + 1) * image.shape[0] // (2 * _FRAME_GRID_SIZE)
        for column in range(_FRAME_GRID_SIZE):
            x = (2 * column + 1) * image.shape[1] // (2 * _FRAME_GRID_SIZE)
            blue, green, red = blue + image[y, x, 0], green + image[y, x, 1], red + image[y, x, 2]
    scale = 1 / _FRAME_GRID_SIZE**2
    return blue * scale + _BLACK_LEVEL, green * scale + _BLACK_LEVEL, red * scale + _BLACK_LEVEL


@jit
def measure_color(
    color: Float32Array, image: Image, mask: Mask, corner: complex, size: complex, frame_color: Color
) -> None:
    """Set ``color`` to the descriptor of the body in a box, which is in fractions of ``image`` and ``mask``.

    It has the logarithm of each band's color relative to ``frame_color``, which cancels exposure and white balance.
    """
    sums, body_brightness = _sum_bands(image, mask, corner, size), 0.0
    for cell in range(2 * COLOR_BAND_COUNT):
        side, band, brightness = cell // COLOR_BAND_COUNT, cell % COLOR_BAND_COUNT + 1, 0.0
        scale = 1 / max(sums[side, band, 3], 1e-9)
        for channel in range(3):
            ratio = (sums[side, band, channel] * scale + _BLACK_LEVEL) / frame_color[channel]
            color[3 * cell + channel] = math.log(np.float32(ratio))
            brightness += color[3 * cell + channel] / 3
        body_brightness += brightness / (2 * COLOR_BAND_COUNT)
        for channel in range(3):
            color[3 * cell + channel] -= (1 - _CONTRAST_WEIGHT) * brightness
    for index in range(2 * _SIDE_LENGTH):
        color[index] -= _CONTRAST_WEIGHT * body_brightness
    color[-1] = _BRIGHTNESS_WEIGHT * body_brightness


@jit
def _sum_bands(image: Image, mask: Mask, corner: complex, size: complex) -> Float64Array:
    """Return the weighted sums of blue, green, red and 1, by side and band, with a padding band at each end.

    A sample is shared between its nearest bands and sides, so that a small error in the box changes the sums little.
    """
    sums, last_x = np.zeros((2, COLOR_BAND_COUNT + 2, 4)), mask.shape[1] - 1
    inset, step = max(round(_EDGE_INSET * size.real * mask.shape[1]), 1), size.real / _COLUMN_COUNT
    center_x = _find_torso_center(mask, corner, size)
    blend_scale = mask.shape[1] / (_SIDE_BLEND_WIDTH * size.imag * mask.shape[0])
    for row in range(_ROW_COUNT):
        fraction = (row + 0.5) / _ROW_COUNT
        y = corner.imag + size.imag * _MEASURED_HEIGHT * fraction
        mask_y, image_y = int(y * mask.shape[0]), int(y * image.shape[0])
        position = 0.5 + fraction * (COLOR_BAND_COUNT + 0.5)
        band = int(position)
        for side in range(2):
            blue = green = red = total = 0.0
            for column in range(_COLUMN_COUNT):
                x = corner.real + step * (column + 0.5)
                weight = min(0.5 + (2 * side - 1) * (x - center_x) * blend_scale, 1.0)
                mask_x, image_x = int(x * mask.shape[1]), int(x * image.shape[1])
                if weight > 0 and mask[mask_y, mask_x]:
                    if not (mask[mask_y, max(mask_x - inset, 0)] and mask[mask_y, min(mask_x + inset, last_x)]):
                        weight *= _EDGE_WEIGHT
                    blue += weight * image[image_y, image_x, 0]
                    green += weight * image[image_y, image_x, 1]
                    red += weight * image[image_y, image_x, 2]
                    total += weight
            for channel, value in enumerate((blue, green, red, total)):
                sums[side, band, channel] += value * (band + 1 - position)
                sums[side, band + 1, channel] += value * (position - band)
    return sums


@jit_inline
def _find_torso_center(mask: Mask, corner: complex, size: complex) -> float:
    column_sum, count = 1e-6 * _COLUMN_COUNT / 2, 1e-6
    for row in range(_TORSO_ROWS[0], _TORSO_ROWS[1]):
        y = int((corner.imag + size.imag * _MEASURED_HEIGHT * (row + 0.5) / _ROW_COUNT) * mask.shape[0])
        for column in range(_COLUMN_COUNT):
            if mask[y, int((corner.real + size.real * (column + 0.5) / _COLUMN_COUNT) * mask.shape[1])]:
                column_sum, count = column_sum + column + 0.5, count + 1
    return corner.real + size.real * column_sum / count / _COLUMN_COUNT


@jit
def compute_color_distance(first: Float32Array, second: Float32Array) -> float:
    """Return the root mean square difference of two descriptors, as a natural logarithm of the colors' ratio.

    The object may have turned around. Errors in the top and bottom of its box, and a change of gamma, are fitted by
    ridge regression on the derivatives of ``first``, and only the residual counts (the tangent distance).
    """
    top_square = bottom_square = gamma_square = top_bottom = top_gamma = bottom_gamma = 0.0
    same = mirrored = (0.0, 0.0, 0.0, 0.0)  # the differences' products with themselves and with each derivative
    for side_start in (0, _SIDE_LENGTH):
        for index in range(_SIDE_LENGTH):
            value, depth = first[side_start + index], index // 3 / (COLOR_BAND_COUNT - 1)
            above, below = index - 3 if index >= 3 else index, index + 3 if index + 3 < _SIDE_LENGTH else index
            slope = (first[side_start + below] - first[side_start + above]) * (0.5 if below - above > 3 else 1.0)
            top, bottom = slope * (1 - depth), slope * depth
            top_square, bottom_square = top_square + top * top, bottom_square + bottom * bottom
            gamma_square, top_bottom = gamma_square + value * value, top_bottom + top * bottom
            top_gamma, bottom_gamma = top_gamma + top * value, bottom_gamma + bottom * value
            same = _add_products(same, second[side_start + index] - value, top, bottom, value)
            mirrored = _add_products(mirrored, second[_SIDE_LENGTH - side_start + index] - value, top, bottom, value)

    # Gaussian elimination of the 3x3 normal equations; each pivot removes a part of the squared difference.
    count = 2 * _SIDE_LENGTH
    top_pivot = top_square + count * _OFFSET_PENALTY**2
    bottom_pivot = bottom_square + count * _OFFSET_PENALTY**2 - top_bottom**2 / top_pivot
    bottom_gamma -= top_bottom * top_gamma / top_pivot
    gamma_pivot = gamma_square + count * _GAMMA_PENALTY**2 - top_gamma**2 / top_pivot - bottom_gamma**2 / bottom_pivot
    residual = 1e9
    for square, top, bottom, gamma in (same, mirrored):
        bottom -= top * top_bottom / top_pivot
        gamma -= top * top_gamma / top_pivot + bottom * bottom_gamma / bottom_pivot
        residual = min(residual, square - top**2 / top_pivot - bottom**2 / bottom_pivot - gamma**2 / gamma_pivot)
    return math.sqrt(max(residual, 0.0) / count + (first[-1] - second[-1]) ** 2)


@jit_inline
def _add_products(
    sums: tuple[float, float, float, float], difference: float, top: float, bottom: float, gamma: float
) -> tuple[float, float, float, float]:
    return (
        sums[0] + difference * difference,
        sums[1] + difference * top,
        sums[2] + difference * bottom,
        sums[3] + difference * gamma,
    )
