"""Samples a camera's frames to keep the positions of its captions up to date. Times are camera times, in seconds."""

from itertools import pairwise
from math import inf

from tourwatch_models import FrameImage
from tourwatch_models.geometry import compute_analysis_size
from tourwatch_models.masks.blobs import Box
from tourwatch_models.types import Image, Size
from tourwatch_server.captions.clock_history import ClockHistory
from tourwatch_server.captions.detection import ClockSearch, EdgeHistory, join_lines

_TICK_SECONDS = 1.0  # in which a clock changes at least once
_MIN_STEP_SECONDS, _MAX_STEP_SECONDS = 0.3, 0.5  # between samples; a clock may change in each of two longer steps
# Shorter finds a caption sooner after it is switched on, and costs more time. With a whole minute, every search would
# meet the change of the minutes if the first one did.
_SEARCH_INTERVAL_SECONDS = 45.0
_EAGER_SEARCH_COUNT = 3  # the first searches follow each other at once, until one finds a clock
_MAX_CONSECUTIVE_SEARCH_COUNT = 6  # without an interval; foliage could otherwise keep requesting a verification
_MAX_ATTEMPT_COUNT = 7  # for each search; an attempt is a second, or ends early with its visit
_MAX_START_SECONDS = 10.0  # with sparse frames, a clock's false alarm is better than a long wait with missed ones
_MAX_ANALYSIS_PIXELS, _MAX_SAMPLE_PIXELS = 960 * 540, 640 * 360


class CaptionLocator:
    """``lines`` are boxes in an image of ``size``."""

    def __init__(self) -> None:
        self._size_count = -1  # frame sizes in succession
        self._start_time, self._latest_time = inf, -inf
        self._reset(Size(0, 0))

    def _reset(self, size: Size) -> None:
        self.size, self._size_count = size, self._size_count + 1
        self.lines: list[Box] = []
        self._clock_lines: list[Box] = []
        self._fixed_lines: list[Box] = []
        self._search, self._clocks, self._edges = ClockSearch(), ClockHistory(), EdgeHistory()
        self._samples: list[tuple[float, Image]] = []  # of the current second, with their times
        self._view_preset_id = self._sample_preset_id = ""
        self._next_sample_time = self._next_view_time = -inf
        self._attempt_count = self._search_count = self._consecutive_search_count = 0

    @property
    def is_starting(self) -> bool:
        """Whether too few frames have arrived to have found a caption.

        A change of the frame size ends it, because alternating sizes would restart the search indefinitely.
        """
        is_recent = self._latest_time - self._start_time < _MAX_START_SECONDS
        return is_recent and self._size_count <= 1 and not self._search_count and self._edges.view_count < 2

    def process_frame(self, image: FrameImage, preset_id: str, time: float) -> None:
        """Call for each frame whose status is OK. Few of them are sampled."""
        self._start_time, self._latest_time = min(self._start_time, time), time
        is_view_due = preset_id != self._view_preset_id and time >= self._next_view_time
        if not is_view_due and time < self._next_sample_time:
            return
        grey = _convert_to_grey(image)
        if grey.shape[::-1] != self.size:
            self._reset(Size(*grey.shape[::-1]))
            is_view_due = True
        if is_view_due:
            self._add_view(grey, preset_id, time)
        if time >= self._next_sample_time:
            self._add_sample(grey, preset_id, time)
        self.lines = join_lines(self._clock_lines + self._fixed_lines)

    def _add_view(self, grey: Image, preset_id: str, time: float) -> None:
        self._view_preset_id = preset_id
        if self._edges.add_view(grey):
            self._fixed_lines = self._edges.find_lines()
        if self._edges.view_count == EdgeHistory.MAX_VIEW_COUNT:
            self._next_view_time = time + _SEARCH_INTERVAL_SECONDS

    def _add_sample(self, grey: Image, preset_id: str, time: float) -> None:
        if self._samples and preset_id != self._sample_preset_id:
            self._samples, self._attempt_count = [], self._attempt_count + 1
        self._samples.append((time, grey.copy()))
        self._sample_preset_id, self._next_sample_time = preset_id, time + _MIN_STEP_SECONDS
        if time - self._samples[0][0] >= _TICK_SECONDS:
            times, images = zip(*self._samples, strict=True)
            has_short_steps = all(end - start <= _MAX_STEP_SECONDS for start, end in pairwise(times))
            self._search.add_second(images if has_short_steps else (images[0], images[-1]))
            self._samples, self._attempt_count = self._samples[-1:], self._attempt_count + 1
        is_complete = self._search.second_count == ClockSearch.REQUIRED_SECOND_COUNT
        if is_complete or self._attempt_count >= _MAX_ATTEMPT_COUNT:
            self._end_search(self._search.find_lines(grey) if is_complete else [], time)

    def _end_search(self, lines: list[Box], time: float) -> None:
        self._clocks.add_search(lines)
        confirmed, unconfirmed = (self._clocks.get_lines(is_confirmed=value) for value in (True, False))
        self._search, self._attempt_count, self._search_count = ClockSearch(), 0, self._search_count + 1
        self._consecutive_search_count += 1
        needs_search = unconfirmed or (not confirmed and self._search_count < _EAGER_SEARCH_COUNT)
        if not needs_search or self._consecutive_search_count >= _MAX_CONSECUTIVE_SEARCH_COUNT:
            self._consecutive_search_count = 0
            self._samples, self._next_sample_time = [], time + _SEARCH_INTERVAL_SECONDS
        # Only before the first interval is a line used while it is verified, so that a clock raises no event at all.
        self._clock_lines = confirmed + (unconfirmed if self._consecutive_search_count == self._search_count else [])


def _convert_to_grey(image: FrameImage) -> Image:
    size = compute_analysis_size(image.frame_size, _MAX_ANALYSIS_PIXELS)
    if size.pixel_count <= _MAX_SAMPLE_PIXELS:
        return image.to_grey(size)
    half_size_image = FrameImage.from_array(image.to_half_size_bgr(size))  # which the hybrid needs too
    return half_size_image.to_grey(half_size_image.frame_size)
