"""Maps images of more than 8 bits to 8 bits. Thermal cameras use so few of their levels that the high byte is flat."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from tourwatch_models.types import Image

_SAMPLES_PER_SIDE = 64
_PERCENTILES = (2, 25, 75, 98)  # the outer two ignore dead pixels and small hot objects
_HEADROOM = 2.0  # the window's width over the scene's range; more clips fewer objects, and lowers the contrast
_MAX_WIDTH_RATIO = 8.0  # the window is refitted when it is this many times wider than the scene needs
_MIN_INTEGER_WIDTH = 255.0  # a gain above 1 would only amplify noise
_MIN_FLOAT_WIDTH = 1e-6
_UINT16_WIDTH = 65535.0


class LevelMapper:
    """Maps the frames of one camera through one window of levels, so that an object cannot change the background.

    The window is refitted only when a quarter of a frame is on one side of it, or when the scene's range collapses.
    """

    def __init__(self) -> None:
        self._min_level = self._width = 0.0

    def convert_to_uint8(self, pixels: NDArray[Any]) -> Image:
        """Return ``pixels`` as uint8 of the same shape: (height, width) or (height, width, channels)."""
        if pixels.dtype == np.uint8:
            return pixels
        self._update_window(pixels)
        gain = 255 / self._width
        return np.asarray(cv2.addWeighted(pixels, gain, pixels, 0, -self._min_level * gain, dtype=cv2.CV_8U), np.uint8)

    def _update_window(self, pixels: NDArray[Any]) -> None:
        row_step, column_step = (max(length // _SAMPLES_PER_SIDE, 1) for length in pixels.shape[:2])
        samples = np.nan_to_num(pixels[::row_step, ::column_step], posinf=0, neginf=0)
        low, lower_quartile, upper_quartile, high = np.percentile(samples, _PERCENTILES).tolist()
        width = max(_HEADROOM * (high - low), _MIN_FLOAT_WIDTH if pixels.dtype.kind == "f" else _MIN_INTEGER_WIDTH)
        is_inside = self._min_level <= lower_quartile and upper_quartile <= self._min_level + self._width
        if is_inside and 0 < self._width <= _MAX_WIDTH_RATIO * width:
            return
        self._min_level, self._width = (low + high - width) / 2, width
        if pixels.dtype == np.uint16 and width > _UINT16_WIDTH / _HEADROOM:  # an ordinary image, in full range
            self._min_level, self._width = 0.0, _UINT16_WIDTH
