"""Detects frames that carry no new image, from which the health monitor infers a frozen stream."""

import cv2
from isal import isal_zlib

from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_server.domain.frames import Repetition

_MAX_CYCLE_FRAME_COUNT = 300  # between two key frames
_MAX_CODEC_ERROR_LEVELS = 48  # between two encodings of one thumbnail; an object in a looped recording exceeds it
_TOLERATED_CYCLE_COUNT = 4  # after an exact repetition; rate control can change the quantiser, which starts a new cycle


class DuplicateDetector:
    """An encoder with a frozen input decodes to a cycle: a key frame, a few refinements, and exact duplicates."""

    def __init__(self) -> None:
        self._previous: Thumbnail | None = None
        self._frame_index = 0
        self._frame_indices: dict[int, int] = {}  # by image hash, oldest first
        self._hash_end_index = 0  # a stream without exact duplicates is never hashed
        self._cycle_end_index = 0
        self._was_repeated = False  # the latest hashed image

    def check_frame(self, thumbnail: Thumbnail) -> Repetition:
        """Compare the image with the previous ones, outside its screen masks."""
        previous, self._previous = self._previous, thumbnail
        index = self._frame_index = self._frame_index + 1
        if previous is not None and thumbnail.is_identical(previous):
            self._hash_end_index = index + _MAX_CYCLE_FRAME_COUNT
            return Repetition.CYCLE if index <= self._cycle_end_index else Repetition.DUPLICATE
        if previous is None or index > self._hash_end_index:
            return Repetition.CHANGED
        mask = None if thumbnail.overlay_mask is None else ~thumbnail.overlay_mask
        if cv2.norm(thumbnail.grey, previous.grey, cv2.NORM_INF, mask) > _MAX_CODEC_ERROR_LEVELS:
            self._frame_indices.clear()
            self._hash_end_index = self._cycle_end_index = 0
            return Repetition.CHANGED
        image_hash = isal_zlib.crc32((thumbnail.grey if mask is None else thumbnail.grey[mask > 0]).data)
        cycle_length = index - self._frame_indices.pop(image_hash, index)
        is_repeated = 0 < cycle_length <= _MAX_CYCLE_FRAME_COUNT
        if is_repeated and self._was_repeated:  # one image may recur by chance
            self._cycle_end_index = index + _TOLERATED_CYCLE_COUNT * cycle_length
        self._frame_indices[image_hash], self._was_repeated = index, is_repeated
        if len(self._frame_indices) > _MAX_CYCLE_FRAME_COUNT:
            del self._frame_indices[next(iter(self._frame_indices))]
        if index <= self._cycle_end_index:
            return Repetition.CYCLE
        return Repetition.DUPLICATE if is_repeated else Repetition.SIMILAR
