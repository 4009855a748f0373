"""The background image and its update (section 3.4 of Guillot et al.).

Equations 3 and 4 alone freeze a foreground region at its old illumination. Its border then creates new corners, so it
is never updated again. The default update matches the illumination first, averages several visits, and absorbs
stationary foreground after a timeout.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tourwatch_models.algorithms.keypoint_density.density import blend_by_density
from tourwatch_models.algorithms.keypoint_density.segmentation import Segmentation
from tourwatch_models.algorithms.keypoint_density.tiles import GRID_CELL_PIXELS
from tourwatch_models.algorithms.keypoint_density.warped_frame import unpack_mask
from tourwatch_models.illumination import match_illumination
from tourwatch_models.types import Float32Array, Image, Mask, State

_AVERAGED_VISIT_COUNT = 6  # more gives a less noisy background that follows shadows more slowly
_VISIT_SECONDS = 2  # the duration of a stream that counts as one visit
_FREEZE_MARGIN = 2  # pixels from 1 / this of the density threshold are not updated, to exclude the borders of objects
# Stationary foreground is absorbed after this multiple of the time for which the background was confirmed. Lower
# removes the ghosts of the first frame sooner, but also absorbs real objects sooner in a new model.
_ABSORB_TIME_RATIO = 4
_MIN_ABSORB_SECONDS = 25  # less would absorb a person who pauses at the start of a stream; below a tour's period
_GHOST_ABSORB_SECONDS = 1
_CELL_KERNEL = np.ones((GRID_CELL_PIXELS + 1,) * 2, np.uint8)

# The keys are the stored snapshot format.
_FIELDS_BY_STATE_KEY = {
    "picture": "image",
    "last_frame": "previous_grey",
    "usual": "median_distances",
    "confirmed_seconds": "confirmed_seconds",
    "standing_seconds": "stationary_seconds",
    "visits": "visit_count",
}


@dataclass
class KeypointBackground:
    """The learnt arrays, in model coordinates. The ``frame`` parameters are BGR, in model coordinates too."""

    image: Image  # BGR, at the mean illumination of the last few visits
    previous_grey: Image  # the last learnt frame
    median_distances: Float32Array  # (fine, coarse) x grid cells
    confirmed_seconds: Float32Array  # per grid cell: the total time for which frames have matched ``image``
    stationary_seconds: Float32Array  # per grid cell: the duration of the current stationary foreground
    visit_count: Float32Array  # one element

    @classmethod
    def from_frame(cls, frame: Image) -> Self:
        grids = np.zeros((4, *(-(-length // GRID_CELL_PIXELS) for length in frame.shape[:2])), np.float32)
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        return cls(frame.copy(), grey, grids[:2], grids[2], grids[3], np.ones(1, np.float32))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**{field: state[key].copy() for key, field in _FIELDS_BY_STATE_KEY.items()})

    def get_state(self) -> State:
        return {key: getattr(self, field).copy() for key, field in _FIELDS_BY_STATE_KEY.items()}

    @property
    def memory_bytes(self) -> int:
        return sum(getattr(self, field).nbytes for field in _FIELDS_BY_STATE_KEY.values())

    def apply_paper_update(self, frame: Image, segmentation: Segmentation) -> None:
        """Apply equations 3 and 4 only."""
        blended = blend_by_density(self.image, frame, segmentation.density_ratio[:, : frame.shape[1]])
        cv2.copyTo(blended, segmentation.frame.visible_mask, self.image)
        self.visit_count += 1

    def update_background(
        self, frame: Image, segmentation: Segmentation, elapsed_seconds: float, absorb_seconds: float
    ) -> None:
        """Learn a frame ``elapsed_seconds`` after the last update. ``absorb_seconds`` is the maximum absorb timeout."""
        width, visible_mask = frame.shape[1], segmentation.frame.visible_mask
        background_mask = unpack_mask(segmentation.frame.view.visible & ~segmentation.foreground, width)
        stationary = segmentation.find_stationary_foreground(self.previous_grey)
        stationary_mask = unpack_mask(stationary, width)
        visit_fraction = min(elapsed_seconds / _VISIT_SECONDS, 1)
        self.visit_count += visit_fraction
        visit_count = float(self.visit_count[0])
        sample_mask = ~(stationary | segmentation.ghosts)
        segmentation.matches.update_medians(self.median_distances, sample_mask, visit_count, visit_fraction)

        self._update_timers(background_mask, stationary_mask, elapsed_seconds)
        if stationary.any():
            timeouts = np.maximum(_ABSORB_TIME_RATIO * self.confirmed_seconds, _MIN_ABSORB_SECONDS)
            expired_mask = self._find_expired_pixels(np.minimum(timeouts, absorb_seconds))
            expired_mask |= unpack_mask(segmentation.ghosts, width) & self._find_expired_pixels(_GHOST_ABSORB_SECONDS)
            self._absorb_region(frame, stationary_mask & expired_mask, visible_mask, background_mask)

        freeze_ratio = segmentation.density_ratio[:, :width] * _FREEZE_MARGIN
        freeze_ratio[background_mask == 0] = 1
        object_free = blend_by_density(match_illumination(self.image, frame, background_mask), frame, freeze_ratio)
        rate = visit_fraction / min(visit_count, _AVERAGED_VISIT_COUNT)
        self.image = cv2.addWeighted(self.image, 1 - rate, object_free, rate, 0)
        cv2.copyTo(segmentation.frame.grey, visible_mask, self.previous_grey)

    def _update_timers(self, background_mask: Mask, stationary_mask: Mask, elapsed_seconds: float) -> None:
        self.confirmed_seconds[self._resize_to_grid(background_mask) == 255] += elapsed_seconds
        advanced = self.stationary_seconds + np.float32(elapsed_seconds)
        self.stationary_seconds = np.where(self._resize_to_grid(stationary_mask) > 0, advanced, np.float32(0))

    def _find_expired_pixels(self, timeout_seconds: Float32Array | float) -> Mask:
        expired_cells = (self.stationary_seconds > timeout_seconds) * np.uint8(255)
        return cv2.resize(expired_cells, self.previous_grey.shape[::-1], interpolation=cv2.INTER_NEAREST)

    def _absorb_region(self, frame: Image, region_mask: Mask, visible_mask: Mask, background_mask: Mask) -> None:
        if cv2.countNonZero(region_mask):
            region_mask = cv2.dilate(region_mask, _CELL_KERNEL) & visible_mask
            cv2.copyTo(match_illumination(frame, self.image, background_mask), region_mask, self.image)
            self.confirmed_seconds[self._resize_to_grid(region_mask) > 127] = 0

    def _resize_to_grid(self, mask: Mask) -> Image:
        return cv2.resize(mask, self.stationary_seconds.shape[::-1], interpolation=cv2.INTER_AREA)
