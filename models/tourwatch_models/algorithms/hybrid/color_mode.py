"""Detection of a day/night switch between color and infrared, and comparison of images across it."""

from enum import IntEnum

import cv2
import numpy as np

from tourwatch_models.illumination import CLIPPED_LEVEL, make_thumbnail
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.jit.vector import popcount
from tourwatch_models.types import Image, Mask, allocate_like

_SAMPLE_GRID_SIZE = (32, 24)
_BLOCKS_PER_SIDE = 4
_MIN_SAMPLE_LEVEL = 16  # a darker sample has no measurable chroma
_MIN_VALID_FRACTION = 0.25  # of the samples
_MIN_CONTRAST_LEVELS = 3  # standard deviation; a uniform image is inconclusive
_MIN_CHROMA_LEVELS = 3  # between two channels, after the global color cast is removed
# The hysteresis between these two prevents a switch in a desaturated scene, or for a colored truck in a grey one.
_MAX_GREY_CHROMATIC_FRACTION = 0.005  # of the samples
_MIN_COLOR_BLOCK_FRACTION = 0.8  # of the blocks
_MIX_ITERATIONS = 3  # of reweighted least squares, which rejects outliers such as objects


class ColorMode(IntEnum):
    """The values are stored in snapshots."""

    UNKNOWN = 0
    COLOR = 1
    GREY = 2


SWITCH_DESCRIPTIONS = {
    ColorMode.GREY: "the picture went from colour to infrared",
    ColorMode.COLOR: "the picture went from infrared to colour",
}
"""The ``scene_change`` of a day/night switch, by the new mode."""


def is_day_night_switch(previous: ColorMode, current: ColorMode) -> bool:
    return bool(previous and current and previous is not current)


def detect_color_mode(image: Image) -> ColorMode:
    """Classify a BGR image of any size."""
    return ColorMode(_classify_samples(cv2.resize(image, _SAMPLE_GRID_SIZE, allocate_like(image, _SAMPLE_GRID_SIZE))))


def mix_to_grey(color_image: Image, grey_image: Image, mask: Mask) -> Image:
    """Return the affine mix of ``color_image``'s channels that best fits ``grey_image`` in ``mask``. All are BGR."""
    channels, target = make_thumbnail(color_image).reshape(-1, 3), make_thumbnail(grey_image)[..., 1].ravel()
    design_matrix = np.column_stack([channels, np.ones(len(channels))])
    weights = mask_weights = (make_thumbnail(mask).ravel() == 255).astype(float)
    for _ in range(_MIX_ITERATIONS):
        coefficients = np.linalg.lstsq(design_matrix * weights[:, None], target * weights, rcond=None)[0]
        errors = np.abs(design_matrix @ coefficients - target)
        weights = mask_weights / (1 + (errors / (2 * np.median(errors) + 1)) ** 2)
    return cv2.transform(color_image, np.tile(coefficients, (3, 1)))


@jit(hold_gil=True)
def _classify_samples(samples: Image) -> int:
    height, width, _ = samples.shape
    is_valid, sums, square_sums, valid_count = np.zeros((height, width), np.bool_), np.zeros(3), np.zeros(3), 0
    for y in range(height):
        for x in range(width):
            levels = samples[y, x, 0], samples[y, x, 1], samples[y, x, 2]
            if min(levels) >= _MIN_SAMPLE_LEVEL and max(levels) < CLIPPED_LEVEL:
                is_valid[y, x], valid_count = True, valid_count + 1
                for channel in range(3):
                    sums[channel] += levels[channel]
                    square_sums[channel] += float(levels[channel]) ** 2
    variance, divisor = 0.0, max(valid_count, 1)
    for channel in range(3):
        variance = max(variance, (square_sums[channel] - sums[channel] ** 2 / divisor) / divisor)
    if valid_count < _MIN_VALID_FRACTION * is_valid.size or variance < _MIN_CONTRAST_LEVELS**2:
        return ColorMode.UNKNOWN.value
    return _classify_chroma(samples, is_valid, valid_count, sums[0] / sums[1], sums[2] / sums[1])


@jit_inline
def _classify_chroma(samples: Image, is_valid: Mask, valid_count: int, blue_cast: float, red_cast: float) -> int:
    """The casts are the ratios of each channel's mean to that of green."""
    height, width, _ = samples.shape
    chromatic_count = valid_blocks = color_blocks = 0  # the last two have one bit per block
    for y in range(height):
        for x in range(width):
            blue, green, red = float(samples[y, x, 0]), float(samples[y, x, 1]), float(samples[y, x, 2])
            block_index = y * _BLOCKS_PER_SIDE // height * _BLOCKS_PER_SIDE + x * _BLOCKS_PER_SIDE // width
            block_bit = int(is_valid[y, x]) << block_index
            valid_blocks |= block_bit
            if block_bit and max(abs(blue - blue_cast * green), abs(red - red_cast * green)) > _MIN_CHROMA_LEVELS:
                chromatic_count += 1
                # A colored object shifts the global cast, but the samples around it still have equal channels.
                color_blocks |= block_bit if max(abs(blue - green), abs(red - green)) > 1 else 0
    if chromatic_count <= _MAX_GREY_CHROMATIC_FRACTION * valid_count:
        return ColorMode.GREY.value
    is_color = popcount(color_blocks) >= _MIN_COLOR_BLOCK_FRACTION * popcount(valid_blocks)
    return ColorMode.COLOR.value if is_color else ColorMode.UNKNOWN.value
