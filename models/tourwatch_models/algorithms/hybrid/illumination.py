"""Illumination compensation from a frame to the model.

The model stores colors in its own illumination, which follows that of the frames with a lag, but not into darkness.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.cell_arithmetic import COLOR_ONE, MID_GREY_LEVEL, load_fixed, store_fixed
from tourwatch_models.algorithms.hybrid.cells import ARRIVAL_SECONDS, CellStatistics
from tourwatch_models.algorithms.hybrid.grid import Grid, TiledImage
from tourwatch_models.algorithms.hybrid.parameters import IlluminationParameters
from tourwatch_models.illumination import LOG_OFFSET, IlluminationModel, fit_thumbnails, get_gain_rows, make_thumbnail
from tourwatch_models.jit.decorators import jit, jit_inline, jit_no_alloc
from tourwatch_models.jit.vector import (
    LANES,
    Vector,
    approx_reciprocal,
    approx_reciprocal_sqrt,
    approx_sqrt,
    mask_to_bits,
    stack_channels,
)
from tourwatch_models.jit.vector_memory import load
from tourwatch_models.masks.bit_mask import BitMask, unpack_bits
from tourwatch_models.types import Float32Array, Image, Plane

_MEAN_ROW_STRIDE = 8  # the mean level of a frame is estimated from one row in this many
# A polynomial in the square root of the level is exact for a gamma of 0.5, 1, ... 2.5, and faster than a table.
_TONE_COEFFICIENT_COUNT = 6
_ROOT_LEVELS = np.sqrt(np.arange(256.0) + LOG_OFFSET)
_FIT_WEIGHTS = _ROOT_LEVELS**-1.25  # balances the errors of low and high gammas
_TONE_FIT = np.linalg.pinv(np.vander(_ROOT_LEVELS, _TONE_COEFFICIENT_COUNT) * _FIT_WEIGHTS[:, None]) * _FIT_WEIGHTS


class IlluminationTables(NamedTuple):
    """An ``IlluminationModel`` in the layout of the kernels."""

    tone_polynomial: Float32Array  # see ``apply_tone_curve``
    gain: Float32Array  # the rows of the model's thumbnail x 3 x padded columns

    @classmethod
    def from_model(cls, illumination: IlluminationModel, grid: Grid) -> IlluminationTables:
        return cls(
            (_TONE_FIT @ illumination.compute_tone_curve()).astype(np.float32), _compute_gain_rows(illumination, grid)
        )


class Exposure(NamedTuple):
    is_model_underexposed: bool  # it is black and the frame is not, as when a lamp lights a view learnt in darkness
    is_frame_black: bool  # the reverse


NORMAL_EXPOSURE = Exposure(is_model_underexposed=False, is_frame_black=False)


def find_comparable_cells(visible: BitMask, cells: CellStatistics) -> BitMask:
    """Return the cells to fit the illumination on. Stopped objects and overrange modes would bias every update."""
    return _find_comparable_cells(visible, cells.mode, cells.weight, cells.stationary_seconds)


@jit
def _find_comparable_cells(visible: BitMask, mode: TiledImage, weight: Plane, stationary_seconds: Plane) -> BitMask:
    comparable = np.empty(visible.shape, np.uint32)
    for y in range(len(visible)):
        for tile in range(visible.shape[1]):
            cell = y, tile * LANES
            is_usable = (load(weight, cell) > 0) & (load(mode, (y, tile, 1)) <= 255 * COLOR_ONE)
            comparable[y, tile] = visible[y, tile] & mask_to_bits(
                is_usable & (load(stationary_seconds, cell) <= ARRIVAL_SECONDS)
            )
    return comparable


def estimate_illumination(image: Image, mode_thumbnail: Image, comparable: BitMask, grid: Grid) -> IlluminationModel:
    """Fit the change from ``image``, padded BGR cells in model coordinates, to the mode."""
    thumbnail, valid = (make_thumbnail(grid.remove_padding(each)) for each in (image, unpack_bits(comparable)))
    return IlluminationModel(*fit_thumbnails(thumbnail, mode_thumbnail, valid))


def adapt_model_illumination(
    cells: CellStatistics, illumination: IlluminationModel, image: Image, grid: Grid, parameters: IlluminationParameters
) -> IlluminationModel:
    """Move the colors of ``cells`` towards the illumination of ``image``. Return the remainder of ``illumination``."""
    grey = cv2.cvtColor(make_thumbnail(image), cv2.COLOR_BGR2GRAY)
    non_black = (grey / np.float32(parameters.black_level) - 1).clip(0, 1)
    log_lag = illumination.log_gain + (illumination.gamma - 1) * math.log(MID_GREY_LEVEL)
    step = IlluminationModel(1.0, log_lag * (cv2.blur(non_black, (5, 5))[..., None] * -parameters.adaptation_rate))
    gain = _compute_gain_rows(step, grid)
    power = illumination.gamma ** (-parameters.gamma_adaptation_rate * cv2.mean(non_black)[0])  # about mid grey
    _apply_power_and_gain(cells.mode, cells.weight, power, gain)
    _apply_power_and_gain(cells.candidate_mode, cells.candidate_weight, power, gain)
    log_gain = illumination.log_gain * power + step.log_gain + (1 - power) * math.log(MID_GREY_LEVEL)
    return IlluminationModel(illumination.gamma * power, log_gain)


def measure_exposure(illumination: IlluminationModel, image: Image, parameters: IlluminationParameters) -> Exposure:
    """Compare the mean levels of ``image`` and of the model."""
    frame_level = _compute_mean(image[::_MEAN_ROW_STRIDE]) + LOG_OFFSET
    model_level = frame_level**illumination.gamma * math.exp(_compute_mean(illumination.log_gain))
    black_level, gain = parameters.black_level + LOG_OFFSET, parameters.min_reveal_gain
    return Exposure(
        model_level < min(black_level, frame_level / gain), frame_level < min(black_level, model_level / gain)
    )


@jit_inline
def apply_tone_curve(levels: Vector, polynomial: Float32Array) -> Vector:
    """Return ``(levels + LOG_OFFSET) ** gamma`` for float32 levels."""
    offset_levels = levels + LOG_OFFSET
    root = offset_levels * approx_reciprocal_sqrt(offset_levels)
    value = root * polynomial[0] + polynomial[1]
    for index in range(2, _TONE_COEFFICIENT_COUNT):
        value = value * root + polynomial[index]
    return value


@jit_inline
def interpolate_gain(gain: Float32Array, rows: tuple[int, int, np.float32], tile: int) -> Vector:
    """``rows`` is the result of ``get_gain_rows``."""
    upper = _load_gain(gain, rows[0], tile * LANES)
    return upper + (_load_gain(gain, rows[1], tile * LANES) - upper) * rows[2]


@jit_inline
def _load_gain(gain: Float32Array, row: int, x: int) -> Vector:
    return stack_channels(load(gain, (row, 0, x)), load(gain, (row, 1, x)), load(gain, (row, 2, x)))


def _compute_gain_rows(illumination: IlluminationModel, grid: Grid) -> Float32Array:
    """Interpolate horizontally only: the kernels interpolate vertically."""
    row_count, column_count, _ = illumination.log_gain.shape
    channel_rows = np.exp(illumination.log_gain).transpose(0, 2, 1).reshape(-1, column_count)
    resized = grid.add_padding(cv2.resize(channel_rows, (grid.size.width, len(channel_rows))))
    return np.asarray(resized.reshape(row_count, 3, -1), np.float32)


def _compute_mean(image: Image) -> float:
    return float(sum(cv2.mean(image))) / 3


@jit_no_alloc
def _apply_power_and_gain(image: TiledImage, weight: Plane, power: float, gain: Float32Array) -> None:
    """``power`` is near 1, so the logarithm (of an eighth root) and the exponential are Pade approximants."""
    for y in range(image.shape[0]):
        rows = get_gain_rows(y, len(image), len(gain))
        for tile in range(image.shape[1]):
            if not mask_to_bits(load(weight, (y, tile * LANES)) > 0):
                continue
            levels = load_fixed(image, (y, tile), COLOR_ONE) + LOG_OFFSET
            root = approx_sqrt(approx_sqrt(approx_sqrt(levels * (1 / MID_GREY_LEVEL))))
            half_log = (root - 1) * (8 * (power - 1)) * approx_reciprocal(root + 1)
            levels = levels + levels * half_log * 2 * approx_reciprocal(1 - half_log)
            store_fixed(image, (y, tile), COLOR_ONE, levels * interpolate_gain(gain, rows, tile) - LOG_OFFSET)
