"""Finds the covers that a view template misses: they grow slowly enough to be learnt, or hide no static detail."""

from typing import Self

import cv2
import numpy as np

from tourwatch_models.types import BoolArray, Float32Array, State
from tourwatch_models.views.blocks import (
    BLOCK_GRID,
    BLOCK_PIXELS,
    TextureComparison,
    average_blocks,
    compute_fraction,
    dilate_blocks,
    erode_blocks,
    find_region,
    spans_border,
)
from tourwatch_models.views.obstruction import MAX_OPAQUE_CORRELATION, is_part_of_object
from tourwatch_models.views.template import ViewMatch, ViewTemplate
from tourwatch_models.views.thumbnail import SIZE, Thumbnail

_LEVEL_OFFSET = 10  # added to grey levels, so that ratios are stable in black blocks
_MIN_CHANGE_LEVELS, _MIN_CHANGE_RATIO = 15, 0.15  # a changed block exceeds both
_MAX_EXPOSURE_RATIO = 1.4  # the response of automatic exposure to a cover
_MIN_UNCHANGED_FRACTION = 0.1  # of the frame; with less, the illumination has changed
_MAX_RELIT_FRACTION = 0.3  # of the frame, beyond the opaque blocks: changed but visible, as in a cover's soft edge
_MIN_OPAQUE_FRACTION, _MIN_OUTLINED_FRACTION = 0.11, 0.21  # of the frame: a cover, and a cover with its changed edge
_MIN_CHANGED_FRACTION = 0.1  # of the frame, in a cover; shadows that fade remove detail, but change few levels
_MIN_HIDDEN_FRACTION = 0.25  # of a cover's blocks that had detail; with less, it must be a fast and strong change
_MIN_STRONG_CHANGE_LEVELS, _MIN_STRONG_CHANGE_RATIO = 50, 1.6  # more than clouds change the sky
_MIN_GROWTH_FRACTION = 0.03  # of the frame per _RENEWAL_SECONDS, with which a region postpones the renewal
_RENEWAL_SECONDS = 600.0  # longer finds a cover that grows more slowly, and compares with older shadows
_RECENT_SECONDS = 150.0  # an abrupt change that is no cover by then, such as a car that has left, is adopted
_MIN_ABRUPT_RATIO = 0.75  # of a block's deviation, in one step
_MEAN_RATE = 0.1  # per update, as for the view
_MIN_UPDATE_COUNT = 5  # before it, moving objects dominate the mean
_MAX_ENTRY_SECONDS = 20.0  # in which a vehicle drives into the view
_MIN_ENTRY_FRACTION = 0.25  # of an object's blocks, whose levels stepped as it entered
_MIN_ENTRY_CORRELATION = 0.75  # of the times at which blocks changed with their positions along an axis
_TEXTURE_SCALE = 60  # to int8
_GRID_SHAPE = BLOCK_GRID[::-1]


class ViewBaseline:
    """The block levels and the texture that a view had minutes ago, under the same illumination. About 16 kB.

    Times are in seconds. The attributes describe the latest frame, in its coordinates. All else is in the view's.

    Attributes:
        opaque_blocks: Smooth blocks that have lost the baseline's detail or its level.
        cover_blocks: Those of them that form a cover, or None.
    """

    def __init__(self) -> None:
        self.opaque_blocks = np.zeros(_GRID_SHAPE, np.bool_)
        self.cover_blocks: BoolArray | None = None
        self._update_count = self._texture_index = 0
        self._texture = np.zeros(SIZE[::-1], np.int8)
        self._levels, self._mean_levels, self._deviations, self._max_steps = np.zeros((4, *_GRID_SHAPE), np.float32)
        self._change_times = np.full(_GRID_SHAPE, np.inf)  # infinite in unchanged blocks
        self._previous_levels = np.zeros(_GRID_SHAPE, np.float32)
        self._step_times = np.full(_GRID_SHAPE, np.inf)  # of each block's latest change from one frame to the next
        self._has_detail = np.ones(_GRID_SHAPE, np.bool_)  # false in adopted blocks
        self._block_shift = 0j  # from the view to the frame
        self._renewal_time = self._renewal_fraction = 0.0
        self._was_covered = False  # in the previous frame

    def get_state(self) -> State:
        """Return new arrays for ``from_state``. The keys are the stored format."""
        return {
            "texture": self._texture.copy(),
            "texture_index": np.array([self._texture_index]),
            "levels": self._levels.copy(),
            "has_detail": self._has_detail.astype(np.uint8),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Create a baseline from the output of ``get_state``. Every block that differs from it is a recent change."""
        baseline = cls()
        baseline._texture, baseline._texture_index = state["texture"].copy(), int(state["texture_index"][0])
        baseline._levels, baseline._mean_levels, baseline._previous_levels = np.stack([state["levels"]] * 3)
        baseline._has_detail, baseline._update_count = state["has_detail"] > 0, _MIN_UPDATE_COUNT
        baseline._was_covered = True
        return baseline

    def compare_frame(
        self, thumbnail: Thumbnail, smooth: BoolArray, view: ViewTemplate, match: ViewMatch, time: float, *, learn: bool
    ) -> None:
        """Update the attributes. ``smooth`` is the frame's ``find_smooth_blocks``. ``learn`` is false under a cover."""
        matrix = match.transform.reference_to_frame if match.is_plausible else np.eye(2, 3)
        self._block_shift = match.transform.shift / BLOCK_PIXELS if match.is_plausible else 0j
        levels = average_blocks(_warp_to_view(thumbnail.grey, matrix, cv2.BORDER_REPLICATE)) + _LEVEL_OFFSET
        self._update_count = self._update_count + 1 if match.texture_index == self._texture_index else 1
        if self._update_count > 1:
            self._step_times[np.abs(levels - self._previous_levels) > _MIN_CHANGE_LEVELS] = time
        self._previous_levels = levels
        # A mean that retained a removed cover would make the ground behind it the next cover.
        rate = 1.0 if self._was_covered else max(1 / self._update_count, _MEAN_RATE)
        self._mean_levels += rate * (levels - self._mean_levels)
        self.opaque_blocks, self.cover_blocks = np.zeros_like(smooth), None
        if self._update_count <= _MIN_UPDATE_COUNT:
            self._renew_baseline(view, match, time)
            return
        ratios = levels / self._levels
        unchanged_ratios = np.sort(ratios[(ratios < _MAX_EXPOSURE_RATIO) & (ratios > 1 / _MAX_EXPOSURE_RATIO)])
        is_relit = len(unchanged_ratios) < _MIN_UNCHANGED_FRACTION * ratios.size
        gain = 1.0 if is_relit else float(unchanged_ratios[len(unchanged_ratios) // 2])
        changed, stepped = self._update_deviations(levels / gain - self._levels, time)
        smooth, region = _shift_blocks(smooth, -self._block_shift), np.zeros_like(smooth)
        if (
            not learn
            or compute_fraction(changed & smooth) >= _MIN_GROWTH_FRACTION
            or compute_fraction(changed) > _MAX_RELIT_FRACTION
        ):
            texture = _warp_to_view(thumbnail.texture, matrix, cv2.BORDER_CONSTANT)
            comparison = TextureComparison(self._texture * np.float32(1 / _TEXTURE_SCALE), texture)
            blank = comparison.find_uncorrelated_blocks(smooth)
            opaque = blank & ((changed & ~stepped) | (comparison.has_detail & self._has_detail))
            region = find_region(blank, opaque) & opaque
            relit = changed & ~comparison.find_uncorrelated_blocks(changed)
            is_relit |= bool(compute_fraction(relit) > _MAX_RELIT_FRACTION + compute_fraction(region))
            self.opaque_blocks = _shift_blocks(opaque, self._block_shift)
            if not is_relit and self._is_cover(region, smooth, comparison, time):
                self.cover_blocks = _shift_blocks(region, self._block_shift)
        self._was_covered = not learn or self.cover_blocks is not None
        if self._was_covered:
            return
        if is_relit:
            self._mean_levels = levels
            self._levels *= gain
            self._renew_blocks(~dilate_blocks(region & self._find_strong_changes(), 1), view, match)
        if time < self._renewal_time:
            self._adopt_abrupt_changes(time)
        elif compute_fraction(region) < self._renewal_fraction + _MIN_GROWTH_FRACTION:
            self._renew_baseline(view, match, time)
        else:
            self._renewal_time, self._renewal_fraction = time + _RENEWAL_SECONDS, compute_fraction(region)

    def has_driven_in(self, blocks: BoolArray) -> bool:
        """Return whether ``blocks`` changed one after another in one direction, unlike a spot that appears or grows."""
        rows, columns = np.nonzero(_shift_blocks(blocks, -self._block_shift) & np.isfinite(self._step_times))
        times = self._step_times[rows, columns]
        is_entry = np.abs(times - np.median(times)) < _MAX_ENTRY_SECONDS / 2 if len(times) else times > 0
        if is_entry.sum() <= _MIN_ENTRY_FRACTION * blocks.sum():
            return False
        samples = np.array([times, rows, columns])[:, is_entry]
        samples[0] = samples[0].clip(*np.quantile(samples[0], (0.1, 0.9)))
        return bool(
            np.ptp(samples, axis=1).all() and np.abs(np.corrcoef(samples)[0, 1:]).max() > _MIN_ENTRY_CORRELATION
        )

    def _update_deviations(self, deviations: Float32Array, time: float) -> tuple[BoolArray, BoolArray]:
        """Return the blocks that differ from the baseline, and those of them that have changed again in this frame."""
        thresholds = np.maximum(_MIN_CHANGE_RATIO * self._levels, _MIN_CHANGE_LEVELS)
        changed, steps = np.abs(deviations) > thresholds, np.abs(deviations - self._deviations)
        stepped = (steps > 2 * thresholds) & (self._change_times < time - _RECENT_SECONDS)
        self._deviations, self._max_steps = deviations, np.maximum(self._max_steps, steps) * changed
        self._change_times = np.where(changed, np.minimum(self._change_times, time), np.inf)
        return changed, stepped

    def _is_cover(self, region: BoolArray, smooth: BoolArray, comparison: TextureComparison, time: float) -> bool:
        changed = dilate_blocks(region, 1) & np.isfinite(self._change_times)
        is_large = (
            compute_fraction(region) >= _MIN_OPAQUE_FRACTION
            and compute_fraction(region | changed) >= _MIN_OUTLINED_FRACTION
        )
        if not is_large or compute_fraction(changed) < _MIN_CHANGED_FRACTION:
            return False
        filled_region = erode_blocks(dilate_blocks(region, 1), 1)  # with the road markings in a shadow
        if comparison.compute_correlation(filled_region) > MAX_OPAQUE_CORRELATION:
            return False
        if (comparison.has_detail & self._has_detail)[region].mean() < _MIN_HIDDEN_FRACTION:
            recent = changed & (self._change_times > time - _RECENT_SECONDS)
            if (recent & self._find_strong_changes()).mean() < _MIN_CHANGED_FRACTION:
                return False
        return spans_border(changed) or not is_part_of_object(region, smooth, comparison)

    def _find_strong_changes(self) -> BoolArray:
        min_deviations = (_MIN_STRONG_CHANGE_RATIO - 1) * (self._levels + np.minimum(self._deviations, 0))
        return np.asarray(np.abs(self._deviations) > np.maximum(min_deviations, _MIN_STRONG_CHANGE_LEVELS))

    def _adopt_abrupt_changes(self, time: float) -> None:
        is_abrupt = self._max_steps > _MIN_ABRUPT_RATIO * np.abs(self._deviations)
        if (adopted := is_abrupt & (self._change_times < time - _RECENT_SECONDS)).any():
            self._levels += self._deviations * adopted
            self._has_detail &= ~adopted

    def _renew_baseline(self, view: ViewTemplate, match: ViewMatch, time: float) -> None:
        self._renew_blocks(np.ones(_GRID_SHAPE, np.bool_), view, match)
        self._texture_index = match.texture_index
        self._renewal_time, self._renewal_fraction = time + _RENEWAL_SECONDS, 0.0

    def _renew_blocks(self, blocks: BoolArray, view: ViewTemplate, match: ViewMatch) -> None:
        pixels = blocks.repeat(BLOCK_PIXELS, 0).repeat(BLOCK_PIXELS, 1)
        np.copyto(self._texture, view.get_texture(match) * _TEXTURE_SCALE, "unsafe", pixels)
        self._levels[blocks], self._has_detail[blocks] = self._mean_levels[blocks], True
        self._deviations[blocks], self._max_steps[blocks], self._change_times[blocks] = 0, 0, np.inf


def _warp_to_view(plane: Float32Array, view_to_frame: cv2.typing.MatLike, border_mode: int) -> Float32Array:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(plane, view_to_frame, SIZE, flags=flags, borderMode=border_mode), np.float32)


def _shift_blocks(blocks: BoolArray, shift: complex) -> BoolArray:
    """``shift`` is x + iy in blocks, and is rounded."""
    x, y = round(shift.real), round(shift.imag)
    if not (x or y):
        return blocks
    matrix = np.array([[1.0, 0, x], [0, 1, y]])
    return np.asarray(cv2.warpAffine(blocks.view(np.uint8), matrix, BLOCK_GRID, borderMode=cv2.BORDER_REPLICATE) > 0)
