"""Confirms over time that a lens is partly covered or out of focus. Times are on the capture clock, in seconds."""

import math

from tourwatch_models.views.obstruction import is_defocused, match_uncovered_cells
from tourwatch_models.views.template import ViewMatch
from tourwatch_models.views.thumbnail import LOW_CONTRAST_LEVELS, Thumbnail
from tourwatch_server.presets.preset import Preset
from tourwatch_server.tour.covers import CONFIRMATION_SECONDS, PatternCoverTracker, SmoothCoverTracker
from tourwatch_server.tour.recognition import ViewMatcher

_COVERED_REASON = "part of the image has lost its detail: the lens is partly covered"
_PATTERN_REASON = "a static pattern hides the view: the lens is partly covered"
_DEFOCUSED_REASON = "the image is blurred: the lens is out of focus"


class _BlurTimer:
    """Times a blur for each preset, so that it is confirmed even if the dwells are short or only one preset has it."""

    def __init__(self) -> None:
        self.start_time = math.inf  # of the latest frame's blur
        self._start_times: dict[str, float] = {}  # by preset id

    def add_frame(self, thumbnail: Thumbnail, preset: Preset | None, match: ViewMatch | None, time: float) -> None:
        if not (preset and preset.view and match):
            self.start_time = math.inf
            return
        start_time = min(self.start_time, self._start_times.pop(preset.id, math.inf))
        is_blurred = is_defocused(thumbnail, preset.view, match if start_time == math.inf else None)
        # In a faint view, noise resembles sharp detail, so the other presets decide.
        if self.start_time < math.inf and len(self._start_times) > 1 and thumbnail.contrast < LOW_CONTRAST_LEVELS:
            return
        self.start_time = min(start_time, time) if is_blurred else math.inf
        if is_blurred:
            self._start_times[preset.id] = self.start_time


class LensMonitor:
    """While ``is_suspect``, frames are segmented but must not be learnt."""

    def __init__(self) -> None:
        self.is_suspect = False
        self._cover, self._pattern, self._blur = SmoothCoverTracker(), PatternCoverTracker(), _BlurTimer()
        self._last_match: tuple[Preset, ViewMatch] | None = None  # the latest confident one

    def check_frame(self, matcher: ViewMatcher, preset: Preset | None, time: float, *, is_tour: bool) -> str:
        """Return the reason why the lens is obscured, or "". ``preset`` is the one that the frame shows, if known."""
        thumbnail, match = matcher.thumbnail, matcher.match_view(preset) if preset else None
        if preset and match:
            self._last_match = (preset, match) if match.is_confident else self._last_match
        elif self._last_match and (last_view := self._last_match[0].view):  # a large cover prevents recognition
            match = match_uncovered_cells(thumbnail, last_view, self._last_match[1])
            preset = self._last_match[0] if match else None
        self._blur.add_frame(thumbnail, preset, match, time)
        is_covered = self._cover.check_frame(thumbnail, preset, match, time, is_tour=is_tour)
        has_pattern = self._pattern.check_frame(thumbnail, preset.view if preset else None, match, time)
        self.is_suspect = self._blur.start_time < math.inf or is_covered or has_pattern
        if is_covered and self._cover.is_confirmed:
            return _COVERED_REASON
        if self._pattern.is_confirmed:
            return _PATTERN_REASON
        return _DEFOCUSED_REASON if time - self._blur.start_time >= CONFIRMATION_SECONDS else ""

    def check_moving_frame(self, thumbnail: Thumbnail, time: float) -> str:
        """Like ``check_frame``, for a frame in motion, which can only continue a cover."""
        is_covered = self._cover.check_frame(thumbnail, None, None, time, is_tour=True)
        return _COVERED_REASON if is_covered and self._cover.is_confirmed else ""

    def reset(self) -> None:
        self._cover.reset()
        self.is_suspect, self._pattern, self._blur, self._last_match = False, PatternCoverTracker(), _BlurTimer(), None
