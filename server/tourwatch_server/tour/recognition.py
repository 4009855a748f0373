"""Compares one thumbnail with the view templates of a camera's presets."""

from collections.abc import Iterable
from functools import cached_property

from tourwatch_models.views.template import Candidate, ViewMatch, rank_views
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_server.presets.preset import Preset

# A score is the fraction of a view's detail that the thumbnail shows.
_CONCLUSIVE_SCORE = 0.85  # no other view can exceed this by _OVERRIDE_MARGIN
_OVERRIDE_MARGIN = 0.15  # by which another preset must outscore a hint to override it
_TIE_MARGIN = 0.03  # about one cell; views whose scores are closer cannot be distinguished
_SHARED_VIEW_SIMILARITY = 0.8  # two presets whose views are this similar show the same scene


class ViewMatcher:
    """Matches lazily and caches the results, because most frames of a dwell need no match.

    ``expected_preset``, from a hint or from the tour's order, is accepted at a lower score if it ranks first.
    """

    def __init__(self, thumbnail: Thumbnail, presets: Iterable[Preset], expected_preset: Preset | None) -> None:
        self.thumbnail, self.presets, self.expected_preset = thumbnail, presets, expected_preset
        self._matches: dict[Preset, ViewMatch] = {}

    @cached_property
    def candidates(self) -> list[Candidate[Preset]]:
        """The few most similar presets, by descending score."""
        candidates = rank_views({preset: preset.view for preset in self.presets if preset.view}, self.thumbnail)
        self._matches.update((candidate.key, candidate.match) for candidate in candidates)
        return candidates

    @cached_property
    def accepted_candidates(self) -> list[Candidate[Preset]]:
        """The candidates that pass their view's threshold, by descending score."""
        return [candidate for candidate in self.candidates if self._is_accepted(candidate)]

    def exclude_preset(self, preset: Preset) -> None:
        self.presets = [other for other in self.presets if other is not preset]
        for cached_name in ("candidates", "accepted_candidates"):
            vars(self).pop(cached_name, None)

    def get_best_presets(self) -> list[Preset]:
        """Return the best accepted preset, and any that tie with it."""
        accepted = self.accepted_candidates
        return [preset for preset, _, match in accepted if match.score > accepted[0].match.score - _TIE_MARGIN]

    def match_view(self, preset: Preset) -> ViewMatch | None:
        """Return the alignment of the thumbnail with the view of ``preset``, or None if it has no view."""
        if preset.view and preset not in self._matches:
            self._matches[preset] = preset.view.match_frame(self.thumbnail)
        return self._matches.get(preset)

    def verify_preset(self, preset: Preset) -> bool:
        """Return whether the thumbnail passes the lower threshold that applies to an expected preset."""
        match = self.match_view(preset)
        return bool(preset.view and match and preset.view.is_match(self.thumbnail, match, is_expected=True))

    def find_override(self, hint: Preset, pose_tolerance: float) -> Candidate[Preset] | None:
        """Return a preset that matches clearly better than ``hint``, and is not known to share its view."""
        if all(preset is hint for preset in self.presets):
            return None
        hint_match = self.match_view(hint)
        hint_score = hint_match.score if hint_match else 0.0
        if hint_score >= _CONCLUSIVE_SCORE and self.verify_preset(hint):
            return None
        for candidate in self.candidates:
            preset, _, match = candidate
            if preset is hint or match.score < _OVERRIDE_MARGIN or not self._is_accepted(candidate):
                continue
            if match.score < hint_score + _OVERRIDE_MARGIN and self.verify_preset(hint):
                continue
            if not _is_shared_view(hint, candidate, pose_tolerance):
                return candidate
        return None

    def _is_accepted(self, candidate: Candidate[Preset]) -> bool:
        is_expected = candidate is self.candidates[0] and candidate.key is self.expected_preset
        return candidate.view.is_match(self.thumbnail, candidate.match, is_expected=is_expected)


def _is_shared_view(preset: Preset, other: Candidate[Preset], pose_tolerance: float) -> bool:
    pose, other_pose = preset.config.pose, other.key.config.pose
    if pose and other_pose and pose.compute_distance(other_pose) <= pose_tolerance:
        return True
    return bool(preset.view and preset.view.compute_similarity(other.view) >= _SHARED_VIEW_SIMILARITY)
