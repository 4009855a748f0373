"""The acceptance test of a fitted homography, which rejects chance agreement."""

import math

import numpy as np

from tourwatch_models.geometry import project_point
from tourwatch_models.jit.decorators import jit
from tourwatch_models.registration.lucas_kanade import PatchTracks
from tourwatch_models.types import BoolArray, Float32Array, Float64Array, Homography

MIN_INLIERS = 8

_INLIER_ERROR_PIXELS = 0.6  # a patch with a smaller error is an inlier
_MIN_INLIER_FRACTION = 0.2  # lower accepts scenes that are nearly all water, and other views with the same caption
# Inliers that moved in the frame are not a caption, so fewer are enough. Unrelated views reach 0.1 by chance.
_MIN_MOVED_FRACTION = 0.13
_MIN_SPREAD_RATIO = 0.15  # of the inliers to all visible patches


@jit(hold_gil=True)
def check_inliers(tracks: PatchTracks, errors: Float64Array, model_to_frame: Homography) -> tuple[float, bool]:
    """Return the fraction of visible patches that are inliers, and whether the fit is accepted.

    ``errors`` and ``model_to_frame`` are the results of ``fit_homography`` for ``tracks``.
    """
    centres, moved_count = tracks.centres, 0
    is_inlier, is_visible = np.empty(len(errors), np.bool_), np.empty(len(errors), np.bool_)
    for i in range(len(errors)):
        is_inlier[i], is_visible[i] = errors[i] < _INLIER_ERROR_PIXELS, tracks.abs_correlation[i] >= 0
        x, y = project_point(model_to_frame, float(centres[i, 0]), float(centres[i, 1]))
        moved_count += is_inlier[i] and math.hypot(x - centres[i, 0], y - centres[i, 1]) > 2 * _INLIER_ERROR_PIXELS
    inlier_count, inlier_spread = _compute_count_and_spread(centres, is_inlier)
    visible_count, visible_spread = _compute_count_and_spread(centres, is_visible)
    min_moved_count = max(2 * MIN_INLIERS, _MIN_MOVED_FRACTION * visible_count)
    has_consensus = inlier_count >= _MIN_INLIER_FRACTION * visible_count or moved_count >= min_moved_count
    is_accepted = inlier_count >= MIN_INLIERS and inlier_spread >= _MIN_SPREAD_RATIO * visible_spread and has_consensus
    return inlier_count / max(visible_count, 1), is_accepted


@jit
def _compute_count_and_spread(points: Float32Array, is_selected: BoolArray) -> tuple[int, float]:
    """The spread is the standard deviation of the selected points along their minor axis, in pixels."""
    count, sum_x, sum_y, xx, xy, yy = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(points)):
        if is_selected[i]:
            x, y = np.float64(points[i, 0]), np.float64(points[i, 1])
            count, sum_x, sum_y, xx, xy, yy = count + 1, sum_x + x, sum_y + y, xx + x * x, xy + x * y, yy + y * y
    weight = 1 / max(count, 1)
    xx = (xx - sum_x * sum_x * weight) * weight
    xy = (xy - sum_x * sum_y * weight) * weight
    yy = (yy - sum_y * sum_y * weight) * weight
    return count, math.sqrt(max((xx + yy) / 2 - math.hypot((xx - yy) / 2, xy), 0))
