"""Measures blobs for the tracker: their boxes in the coordinates of the background, and their colors."""

import numpy as np

from tourwatch_models.geometry import project_point
from tourwatch_models.jit.decorators import jit, jit_inline
from tourwatch_models.types import Homography, Image, Int64Array, Mask
from tourwatch_server.events.tracking.colors import measure_color, sample_frame_color
from tourwatch_server.events.tracking.records import DETECTION_DTYPE, Records

_MAX_DETECTIONS = 48  # bounds the time per frame in heavy snow; blobs are sorted largest first
_PROFILE_ROW_COUNT, _PROFILE_COLUMN_COUNT = 12, 16  # samples that locate the body within a blob
_BORDER_MARGIN = 0.02  # of the frame; after pose error, the mask may end short of the border


@jit(hold_gil=True)
def measure_blobs(
    boxes: Int64Array, frame_width: int, frame_height: int, frame_to_model: Homography, mask: Mask, image: Image
) -> Records:
    """Return a ``DETECTION_DTYPE`` record for each of the first ``_MAX_DETECTIONS`` boxes.

    Args:
        boxes: Shape (blob count, 4): x, y, width and height in frame pixels.
        frame_to_model: In frame pixels.
        mask: The foreground, at any size.
        image: The frame in BGR, at any size.
    """
    detections = np.zeros(min(len(boxes), _MAX_DETECTIONS), DETECTION_DTYPE)
    frame_color = sample_frame_color(image)
    for index in range(len(detections)):
        detection = detections[index]
        x, y, width, height = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        center_x, center_y = project_point(frame_to_model, x + (width - 1) / 2, y + (height - 1) / 2)
        detection.center = complex(center_x + 0.5, center_y + 0.5) / frame_width
        detection.size, detection.track_index = complex(width, height) / frame_width, -1
        detection.border_normal = complex(
            _find_border_side(x, width, frame_width), _find_border_side(y, height, frame_height)
        )
        corner, size = complex(x / frame_width, y / frame_height), complex(width / frame_width, height / frame_height)
        corner, size = _find_body(mask, corner, size)
        measure_color(detection.color, image, mask, corner, size, frame_color)
    return detections


@jit_inline
def _find_border_side(start: int, length: int, frame_length: int) -> int:
    """Return -1 if an interval reaches only the low border of the frame, 1 if only the high one, else 0."""
    margin = _BORDER_MARGIN * frame_length
    return int(start + length >= frame_length - margin) - int(start <= margin)


@jit
def _find_body(mask: Mask, corner: complex, size: complex) -> tuple[complex, complex]:
    """Return the box of a blob's tall columns, without an attached shadow. Boxes are in fractions of ``mask``."""
    counts, step = np.zeros(_PROFILE_COLUMN_COUNT, np.int64), size.real / _PROFILE_COLUMN_COUNT
    max_count = 0
    for column in range(_PROFILE_COLUMN_COUNT):
        x = int((corner.real + step * (column + 0.5)) * mask.shape[1])
        for row in range(_PROFILE_ROW_COUNT):
            y = corner.imag + size.imag * (row + 0.5) / _PROFILE_ROW_COUNT
            counts[column] += mask[int(y * mask.shape[0]), x] > 0
        max_count = max(max_count, counts[column])
    first, last = 0, _PROFILE_COLUMN_COUNT - 1
    while 2 * counts[first] < max_count:
        first += 1
    while 2 * counts[last] < max_count:
        last -= 1
    left, width, height = corner.real + step * first, step * (last + 1 - first), size.imag
    x, row_height = int((left + width / 2) * mask.shape[1]), 1 / mask.shape[0]
    start, end = int(left * mask.shape[1]), max(int((left + width) * mask.shape[1]), x + 1)
    while height > max(size.imag / 2, row_height):
        y, set_count = int((corner.imag + height - row_height / 2) * mask.shape[0]), 0
        for x in range(start, end):
            set_count += mask[y, x] > 0
        if set_count:
            break
        height -= row_height
    return complex(left, corner.imag), complex(width, height)
