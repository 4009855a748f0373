"""Locates captions in grey images: a clock by its changing digit, and any text by its edges in different views."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import cv2
import numpy as np

from tourwatch_models.masks.blobs import Box
from tourwatch_models.types import Image, Mask

BORDER_FRACTION = 0.2  # of the height: a caption is within this distance of the top or the bottom
MAX_HEIGHT_FRACTION = 0.1  # of a line of text
_MIN_HEIGHT_PIXELS = 5
_MIN_EDGE_CONTRAST = 45  # gray levels between a pixel's left and right neighbors
_MIN_CLOCK_CONTRAST = 90  # likewise, for the strongest edge of the seconds
_MIN_DIGIT_CONTRAST = 40  # gray levels by which a digit's pixels change
_MAX_MOVING_FRACTION = 0.3  # of a digit's box; compression noise and objects behind it cause some
_MAX_CHANGED_FRACTION = 0.1  # of the frame; more is a change of the view or of the lighting
_MAX_SHARED_EDGE_FRACTION = 0.5  # between two different views
_MAX_TEXT_CHANGE_FRACTION = 0.02  # of the pixels of the hours and minutes
_MIN_EDGE_DENSITY = 0.1  # in a line of text
_MIN_LINE_ASPECT_RATIO, _MIN_LINE_WIDTH_FRACTION = 2.0, 0.06  # the edges of two views can coincide in a smaller box
# In heights of the digits.
_MAX_DIGITS_WIDTH, _MAX_WORD_GAP, _MAX_LINE_WIDTH = 3, 2, 24
_MAX_JOINED_HEIGHT, _MAX_LINE_GAP = 1.3, 5
_PRECEDING_CELL_COUNT = 4  # squares to the left of the seconds, which the hours and minutes fill


class ClockSearch:
    """Finds a digit that changes every second, at the end of a line of static text."""

    REQUIRED_SECOND_COUNT = 3  # more rejects more moving objects, and delays the first events near the border

    def __init__(self) -> None:
        self.second_count = 0
        self._moving: Mask | None = None  # changed in every step of some second, which a digit does not
        self._always_changed: Mask | None = None
        self._ever_changed: Mask | None = None

    def add_second(self, images: Sequence[Image]) -> None:
        """Add images of one view that span at least a second. If there are more than two, a clock rests in one step."""
        changed = _threshold_image(cv2.absdiff(images[0], images[-1]), _MIN_DIGIT_CONTRAST)
        if cv2.countNonZero(changed) <= _MAX_CHANGED_FRACTION * changed.size:
            side = 2 * _get_stroke_gap(changed) + 1
            if len(images) > 2:
                steps = (_threshold_image(cv2.absdiff(*pair), _MIN_DIGIT_CONTRAST) for pair in pairwise(images))
                moving = reduce(np.bitwise_and, (_dilate_mask(step, side) for step in steps))
                self._moving = moving if self._moving is None else self._moving | moving
            near_change = _dilate_mask(changed, side)
            self._always_changed = near_change if self._always_changed is None else self._always_changed & near_change
            self._ever_changed = changed if self._ever_changed is None else self._ever_changed | changed
            self.second_count += 1

    def find_lines(self, grey: Image) -> list[Box]:
        """``grey`` is the latest image."""
        assert self._always_changed is not None
        assert self._ever_changed is not None
        lines = []
        for box in _find_text_boxes(_close_gaps(self._ever_changed, _get_stroke_gap(grey))):
            region = np.s_[box.y : box.y + box.height, box.x : box.x + box.width]
            is_digit = box.width <= _MAX_DIGITS_WIDTH * box.height and self._always_changed[region].any()
            is_moving = self._moving is not None and self._moving[region].mean() > _MAX_MOVING_FRACTION
            if is_digit and not is_moving and (line := _extend_digits_to_line(grey, self._ever_changed, box)):
                lines.append(line)
        return lines


class EdgeHistory:
    """Finds text whose edges stay in position while the view changes."""

    MAX_VIEW_COUNT = 4

    def __init__(self) -> None:
        self.view_count = 0
        self._bits: Image | None = None  # bit n is set where the nth latest view has an edge

    def add_view(self, grey: Image) -> bool:
        """Return False, and ignore ``grey``, if it shows the same view as the previous image."""
        edges = _threshold_image(_compute_gradient(grey), _MIN_EDGE_CONTRAST)
        if self._bits is not None:
            # The middle rows decide, since a caption may have most of the edges.
            middle = slice(start := round(BORDER_FRACTION * len(grey)), -start)
            shared_count = np.count_nonzero(edges[middle] & self._bits[middle])
            if shared_count > _MAX_SHARED_EDGE_FRACTION * cv2.countNonZero(edges[middle]):
                return False
            edges |= self._bits + self._bits & 2**self.MAX_VIEW_COUNT - 1
        self._bits, self.view_count = edges, min(self.view_count + 1, self.MAX_VIEW_COUNT)
        return True

    def find_lines(self) -> list[Box]:
        if self._bits is None or self.view_count < 2:
            return []
        # One view may hide the text, as a bright sky does. Two presets in turn cannot give 3 of 4 alone.
        fixed = (np.bitwise_count(self._bits) >= min(self.view_count, self.MAX_VIEW_COUNT - 1)).view(np.uint8)
        gap = _get_stroke_gap(fixed)
        window = 6 * gap + 1, 2 * gap - 1
        is_dense = _threshold_image(cv2.blur(fixed * 255, window), round(255 * _MIN_EDGE_DENSITY))
        return [
            box
            for box in _find_text_boxes(_close_gaps(fixed & is_dense, 5 * gap, gap))
            if box.width >= max(_MIN_LINE_ASPECT_RATIO * box.height, _MIN_LINE_WIDTH_FRACTION * fixed.shape[1])
            and fixed[box.y : box.y + box.height, box.x : box.x + box.width].mean() >= _MIN_EDGE_DENSITY
        ]


def join_lines(lines: list[Box]) -> list[Box]:
    """Join the boxes that are parts of one line, whose other glyphs had too little contrast to be found."""
    joined: list[Box] = []
    for line in sorted(lines):
        for index, other in enumerate(joined):
            top, bottom = min(line.y, other.y), max(line.y + line.height, other.y + other.height)
            height = max(line.height, other.height)
            if bottom - top <= _MAX_JOINED_HEIGHT * height and line.x - other.x - other.width <= _MAX_LINE_GAP * height:
                joined[index] = Box(other.x, top, max(other.width, line.x + line.width - other.x), bottom - top)
                break
        else:
            joined.append(line)
    return joined


def _extend_digits_to_line(grey: Image, changed: Mask, digits: Box) -> Box | None:
    """Return the line of text that ``digits`` belong to, or None if no static text precedes them."""
    x, y, width, height = digits
    gradient = _compute_gradient(grey[y : y + height])
    contrast = int(gradient[:, x : x + width].max())
    edges = gradient >= max(_MIN_EDGE_CONTRAST, 0.3 * contrast)
    start = x - _PRECEDING_CELL_COUNT * height
    if (
        start < 0
        or contrast < _MIN_CLOCK_CONTRAST
        or changed[y : y + height, start:x].mean() > _MAX_TEXT_CHANGE_FRACTION
    ):
        return None
    cells = edges[:, start:x].reshape(height, _PRECEDING_CELL_COUNT, height)
    if np.median(cells.mean(axis=(0, 2))) < _MIN_EDGE_DENSITY:
        return None
    is_text = edges.mean(axis=0) >= 2 * _MIN_EDGE_DENSITY
    is_text[start : x + width] = True
    columns = np.flatnonzero(is_text)
    words = np.split(columns, np.flatnonzero(np.diff(columns) > _MAX_WORD_GAP * height) + 1)
    line = next(word for word in words if word[-1] >= x)
    left, right = max(line[0], x - _MAX_LINE_WIDTH * height), min(line[-1] + 1, x + _MAX_LINE_WIDTH * height // 2)
    return Box(int(left), y, int(right - left), height)


def _find_text_boxes(mask: Mask) -> list[Box]:
    """Return the components of ``mask`` that have the height and the position of a caption."""
    frame_height = len(mask)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        Box(x, y, width, height)
        for x, y, width, height in map(cv2.boundingRect, contours)
        if _MIN_HEIGHT_PIXELS <= height <= MAX_HEIGHT_FRACTION * frame_height
        and min(y + height, frame_height - y) <= BORDER_FRACTION * frame_height
    ]


def _get_stroke_gap(image: Image) -> int:
    """Return the usual distance between a glyph's strokes, in pixels."""
    return max(round(len(image) / 100), 2)


def _compute_gradient(grey: Image) -> Image:
    """Return the magnitude of the horizontal gradient, which a horizon or a roof does not have."""
    return cv2.convertScaleAbs(cv2.Sobel(grey, cv2.CV_16S, 1, 0, ksize=1))


def _threshold_image(image: Image, min_value: int) -> Mask:
    """Return 1 where ``image`` is at least ``min_value``, and 0 elsewhere."""
    return (image >= min_value).view(np.uint8)


def _dilate_mask(mask: Mask, side: int) -> Mask:
    return np.asarray(cv2.dilate(mask, np.ones((side, side), np.uint8)))


def _close_gaps(mask: Mask, width: int, height: int | None = None) -> Mask:
    kernel = np.ones(((height or width) | 1, width | 1), np.uint8)
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, kernel))
