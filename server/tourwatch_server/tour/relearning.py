"""Decides when to reset a preset whose frames no longer match its view. Times are on the capture clock, in seconds."""

from collections.abc import Iterable
from dataclasses import dataclass

from tourwatch_models.views.template import Candidate, ViewTemplate
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_server.presets.preset import Preset

_MAX_VIDEO_DELAY_SECONDS = 3.0  # by which the video may lag the preset id or pose that accompanies it
_SHORT_VISIT_FRAMES = 5  # a first visit of at most this many frames is weak evidence
_MIN_OBSERVATIONS = 3  # of a candidate view before it is learnt: visits on a tour, frames on a fixed camera


@dataclass
class _CandidateView:
    """A view that recurs where a preset is expected, and may replace that preset's view."""

    view: ViewTemplate
    start_time: float
    is_on_tour: bool
    visit_count: int = 1

    @property
    def observation_count(self) -> int:
        # A manual hold of a touring camera is one long visit, whereas a displaced tour returns repeatedly.
        return self.visit_count if self.is_on_tour else self.view.frame_count

    def is_match(self, thumbnail: Thumbnail) -> bool:
        return self.view.is_match(thumbnail, self.view.match_frame(thumbnail))

    def update_view(self, thumbnail: Thumbnail) -> bool:
        """Learn ``thumbnail`` if it shows this view, and return whether it does."""
        match = self.view.match_frame(thumbnail)
        if not (
            self.view.is_match(thumbnail, match, is_expected=True)
            or (self.view.is_textureless and thumbnail.is_textureless)
        ):
            return False
        self.view.update_mean(thumbnail, match)
        return True


@dataclass
class _Probation:
    """The period in which a preset's first visit may still prove to have been delayed video of another view."""

    start_time: float
    first_visit_number: int
    remaining_mismatches: int  # mismatching visits until a reset, counted while is_short
    is_shared_view: bool  # the first visit showed another preset's view, so further matches confirm nothing
    is_short: bool = True


class RelearningPolicy:
    def __init__(self) -> None:
        self._candidate_views: dict[Preset, _CandidateView] = {}
        self._probations: dict[Preset, _Probation] = {}
        self._conflict_start_times: dict[Preset, float] = {}  # of new presets whose frames show another preset

    def record_conflict(self, preset: Preset, other: Candidate[Preset], time: float, *, has_returned: bool) -> bool:
        """Record that a frame of the uninitialized ``preset`` shows ``other``, and return whether to reject it.

        Delayed video explains a short conflict. If the conflict persists, the two presets share a view.
        """
        if preset not in self._conflict_start_times:
            self._conflict_start_times[preset] = time
            return True
        elapsed_seconds = time - self._conflict_start_times[preset]
        other_preset, view, match = other
        # Two different poses cannot give the same image, so the camera has stalled.
        if preset.config.pose and other_preset.config.pose and match.is_centered() and view.is_strong_match(match):
            return elapsed_seconds < preset.settings.relearn_seconds
        return not has_returned and elapsed_seconds < _MAX_VIDEO_DELAY_SECONDS

    def start_probation(self, preset: Preset, time: float, *, may_be_delayed: bool) -> None:
        is_shared_view = preset in self._conflict_start_times
        self._probations[preset] = _Probation(
            time, preset.visits.visit_count, 1 if may_be_delayed else 2, is_shared_view
        )

    def end_probation(self, preset: Preset) -> None:
        if preset in self._probations and not self._probations[preset].is_shared_view:
            del self._probations[preset]

    def record_match(self, preset: Preset, time: float) -> None:
        self._candidate_views.pop(preset, None)
        self._conflict_start_times.pop(preset, None)
        if probation := self._probations.get(preset):
            elapsed_seconds = time - probation.start_time
            has_enough_frames = probation.remaining_mismatches > 1 and preset.model.frames_learnt > _SHORT_VISIT_FRAMES
            has_returned = preset.visits.visit_count > probation.first_visit_number
            probation.is_short &= not (has_enough_frames or has_returned or elapsed_seconds > _MAX_VIDEO_DELAY_SECONDS)
            if has_returned or elapsed_seconds > preset.settings.relearn_seconds:
                self.end_probation(preset)

    def record_mismatch(
        self,
        preset: Preset,
        presets: Iterable[Preset],
        thumbnail: Thumbnail,
        time: float,
        *,
        has_returned: bool,
        is_after_gap: bool,
    ) -> str:
        """Record that ``thumbnail`` does not match ``preset``. Return the reason to reset its model, or "".

        ``presets`` are all of the camera's. ``has_returned`` means that the camera was at another preset before this
        frame, and ``is_after_gap`` that it may have been.
        """
        candidate = self._candidate_views.get(preset)
        if candidate and candidate.update_view(thumbnail):
            candidate.visit_count += has_returned
        else:
            candidate = _CandidateView(ViewTemplate(thumbnail), time, _is_on_tour(preset, presets))
            self._candidate_views[preset] = candidate

        reason, elapsed_seconds = "", time - candidate.start_time
        if probation := self._probations.get(preset):
            is_new_visit = has_returned or (is_after_gap and preset.model.frames_learnt <= _SHORT_VISIT_FRAMES)
            probation.remaining_mismatches -= probation.is_short and is_new_visit
            # Two consistent visits override even a long first visit.
            if probation.remaining_mismatches <= 0 or candidate.visit_count > 1:
                reason = "its first visit showed another view"
        if candidate.observation_count >= _MIN_OBSERVATIONS and elapsed_seconds >= preset.settings.relearn_seconds:
            reason = f"no frame has matched its view for {elapsed_seconds:.0f} s"
        # One view under several preset ids is a manual hold during which the controller continues its tour.
        others = (other for owner, other in self._candidate_views.items() if owner is not preset)
        return "" if reason and any(other.is_match(thumbnail) for other in others) else reason

    def forget_preset(self, preset: Preset) -> None:
        self._candidate_views.pop(preset, None)
        self._probations.pop(preset, None)
        self._conflict_start_times.pop(preset, None)


def _is_on_tour(preset: Preset, presets: Iterable[Preset]) -> bool:
    """Return whether another preset was visited after, or up to ``relearn_seconds`` before, the last frame of this."""
    min_time = preset.visits.last_seen_time - preset.settings.relearn_seconds
    others = (other.visits for other in presets if other is not preset)
    return any(visits.visit_count and visits.last_seen_time > min_time for visits in others)
