"""The measured noise and local contrast, to which the minimum tolerances of the residuals are proportional."""

from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.cell_arithmetic import DARK_OFFSET_LEVELS
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.parameters import ToleranceParameters
from tourwatch_models.illumination import CLIPPED_LEVEL
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.masks.bit_mask import BitMask, is_bit_set
from tourwatch_models.types import Image, Plane

_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + np.float32(DARK_OFFSET_LEVELS))
_DETAIL_WINDOW, _CONTRAST_WINDOW = (5, 5), (17, 17)  # in thumbnail pixels; the first excludes cloud shadows
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 24, 32
_BINS_PER_LEVEL = 6
_TRIMMED_MEAN_PER_SIGMA = 2 * 0.535  # of the lowest three quarters of |a - b - c + d|, for Gaussian noise


class ToleranceFactors(NamedTuple):
    noise: float  # of the frame, in grey levels
    contrast: Plane  # float32, thumbnail rows x padded columns: 1 in a clear scene, less in fog or on a plain surface


def measure_noise(image: Image, mode: Image, valid: BitMask, parameters: ToleranceParameters) -> float:
    """``image`` and ``mode`` are padded uint8 BGR cells in model coordinates, and comparable within ``valid``."""
    noise = _estimate_noise(image, mode, valid) * parameters.noise_factor
    return min(max(noise, parameters.min_noise), parameters.max_noise)


def measure_contrast(mode_thumbnail: Image, grid: Grid, parameters: ToleranceParameters) -> Plane:
    log_luma = cv2.LUT(cv2.cvtColor(mode_thumbnail, cv2.COLOR_BGR2GRAY), _LOG_LEVELS)
    detail = cv2.blur(cv2.absdiff(log_luma, cv2.blur(log_luma, _DETAIL_WINDOW)), _CONTRAST_WINDOW)
    contrast = ((detail + cv2.mean(detail)[0]) / parameters.full_contrast).clip(parameters.min_contrast, 1)
    return grid.add_padding(cv2.resize(contrast, (grid.size.width, len(contrast))))


@jit(hold_gil=True)
def _estimate_noise(image: Image, mode: Image, valid: BitMask) -> float:
    """Return the deviation of the noise, from mixed second differences, which cancel illumination and most edges."""
    height, width, _ = image.shape
    histogram, sample_count = np.zeros(128, np.int32), 0
    for y in range(2, height - 2, max(height // _SAMPLE_ROWS, 1)):
        for x in range(2 + y % 5, width - 2, max(width // _SAMPLE_COLUMNS, 1)):
            if is_bit_set(valid, y, x) and 3 < image[y, x, 1] < CLIPPED_LEVEL:
                (detail, level), (mode_detail, mode_level) = _measure_block(image, y, x), _measure_block(mode, y, x)
                histogram[min(int(abs(detail - mode_detail * level / mode_level) * _BINS_PER_LEVEL), 127)] += 1
                sample_count += 1
    used_count, total = 0, 0.0
    for index in range(len(histogram)):
        count = min(histogram[index], sample_count * 3 // 4 - used_count)
        used_count, total = used_count + count, total + count * (index + 0.25)
    return total / (max(used_count, 1) * _BINS_PER_LEVEL * _TRIMMED_MEAN_PER_SIGMA)


@jit_inline
def _measure_block(image: Image, y: int, x: int) -> tuple[float, float]:
    """Return the mixed second difference of a 2 x 2 block, averaged over the channels, and a measure of its level."""
    diagonal = antidiagonal = 0.0
    for channel in range(3):
        diagonal += float(image[y, x, channel]) + float(image[y + 1, x + 1, channel])
        antidiagonal += float(image[y, x + 1, channel]) + float(image[y + 1, x, channel])
    return (diagonal - antidiagonal) / 3, diagonal + 16
