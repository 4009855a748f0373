"""Removes the blobs that a camera's captions cause in one preset."""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from tourwatch_models import Result
from tourwatch_models.geometry import IDENTITY_MATRIX
from tourwatch_models.masks.blobs import BlobColumns, Blobs, Box
from tourwatch_models.types import Homography
from tourwatch_server.captions.detection import BORDER_FRACTION, MAX_HEIGHT_FRACTION
from tourwatch_server.captions.locator import CaptionLocator
from tourwatch_server.domain.frames import ZonedBlobs

type _Region = tuple[float, float, float, float, float]  # left, top, right, bottom, and a glyph's maximum height

_MARGIN_X, _MARGIN_Y = 2.5, 0.3  # in heights of a line; the seconds are often missing from its box
_MARGIN_PIXELS = 2  # of the locator's image, since the model's cells extend a blob
_MIN_UPRIGHT_RATIO, _MAX_UPRIGHT_RATIO = 1.7, 4.5  # height over width of a person, who must be taller than a glyph
_MIN_WIDE_RATIO, _MAX_WIDE_PROTRUSION = 4, 0.25  # a whole line's blob can grow into similar colors beside it
_POSE_HISTORY_SIZE = 16


class CaptionFilter:
    """The background has a caption wherever earlier poses put it, so those positions cause blobs too."""

    def __init__(self) -> None:
        self._poses: deque[Homography] = deque([IDENTITY_MATRIX], _POSE_HISTORY_SIZE)  # from frame to model
        self._lines: list[Box] = []
        self._regions: list[_Region] | None = None  # for ``_lines`` and the latest pose, in frame pixels

    def filter_result(self, result: Result, locator: CaptionLocator) -> Result:
        """Return ``result`` without the blobs that lie within a caption. Its mask is unchanged."""
        if not locator.lines:
            return result
        pose, previous = result.registration.frame_to_model if result.registration else IDENTITY_MATRIX, self._poses[-1]
        if abs(pose.item(2) - previous.item(2)) + abs(pose.item(5) - previous.item(5)) > 1:
            self._poses.append(pose)
            self._regions = None
        if not result.blobs and not result.removed:
            return result
        if self._regions is None or self._lines is not locator.lines:
            self._lines, self._regions = locator.lines, self._compute_regions(result, locator)
        blobs, removed = _remove_blobs(result.blobs, self._regions), _remove_blobs(result.removed, self._regions)
        is_unchanged = blobs is result.blobs and removed is result.removed
        return result if is_unchanged else replace(result, blobs=blobs, removed=removed)

    def _compute_regions(self, result: Result, locator: CaptionLocator) -> list[_Region]:
        scale, regions = result.frame_size.height / locator.size.height, []
        model_to_frame = np.linalg.inv(self._poses[-1])
        transforms = [model_to_frame @ pose for pose in (IDENTITY_MATRIX, *self._poses)]
        for x, y, width, height in locator.lines:
            corners = scale * np.array([[(x, y), (x + width, y), (x, y + height), (x + width, y + height)]], float)
            points = np.hstack([cv2.perspectiveTransform(corners, transform) for transform in transforms])[0]
            margins = scale * (np.array([_MARGIN_X, _MARGIN_Y]) * height + _MARGIN_PIXELS)
            (left, top), (right, bottom) = (points.min(0) - margins).tolist(), (points.max(0) + margins).tolist()
            # The model fills a narrow gap between a blob and the frame's border.
            line_height, frame_height = scale * height, result.frame_size.height
            top, bottom = top * (top > line_height), bottom if bottom < frame_height - line_height else frame_height
            regions.append((left, top, right, bottom, line_height + 2 * margins.item(1)))
        return regions


def exclude_possible_captions(blobs: ZonedBlobs, frame_height: int) -> ZonedBlobs:
    """Return ``blobs`` with no zones for those of a caption's height and position, so that they raise no event yet."""
    tops, heights = blobs.columns.boxes[:, 1::2].T / frame_height
    is_near_border = np.minimum(tops + heights, 1 - tops) <= BORDER_FRACTION
    return blobs._replace(membership=blobs.membership & ~(is_near_border & (heights <= MAX_HEIGHT_FRACTION)))


def _remove_blobs(blobs: Blobs, regions: list[_Region]) -> Blobs:
    """Return ``blobs`` itself if none of them is within a region."""
    columns = blobs.columns
    is_kept = [not _is_within_region(box, regions) for box in columns.boxes.tolist()]
    if all(is_kept):
        return blobs
    if not any(is_kept):
        return Blobs(Blobs.empty().columns, blobs.runs)
    kept, corner_counts = np.array(is_kept), np.diff(columns.corner_ends, prepend=0)
    return Blobs(
        BlobColumns(
            boxes=columns.boxes[kept],
            areas=columns.areas[kept],
            centres=columns.centres[kept],
            corners=columns.corners[kept.repeat(corner_counts)],
            corner_ends=corner_counts[kept].cumsum(dtype=np.int32),
            scores=columns.scores[kept],
            stationary=columns.stationary[kept],
        ),
        blobs.runs,
    )


def _is_within_region(box: list[int], regions: list[_Region]) -> bool:
    x, y, width, height = box
    is_upright = _MIN_UPRIGHT_RATIO <= height / width <= _MAX_UPRIGHT_RATIO and y > 0
    slack = _MAX_WIDE_PROTRUSION * height * (width >= _MIN_WIDE_RATIO * height)
    return any(
        top - slack <= y <= bottom + slack - height
        and left <= x <= right - width
        and (height <= glyph_height or not is_upright)
        for left, top, right, bottom, glyph_height in regions
    )
