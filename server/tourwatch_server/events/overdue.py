"""The rules for when a periodic occurrence, such as a frame or a visit to a preset, is overdue."""

from collections.abc import Iterable
from typing import Protocol

# No tour leaves a preset and returns within this time, so a shorter gap between its frames does not split a visit.
# Lower makes each frame of a slow stream a visit of its own, which raises events without confirmation.
MIN_ABSENCE_SECONDS = 2.5
MAX_REGULAR_RATIO = 1.25  # between two intervals of a periodic schedule
MAX_USUAL_DWELL_SECONDS = 120.0  # a longer visit is a hold or a fixed camera's uptime, unless it recurs
_OVERDUE_INTERVAL_COUNT = 3  # fewer reports a failure sooner, but also reports a tour that skips a round
# Until a preset has been revisited, a tour's timeout is this margin plus the duration of the round so far.
_FIRST_ROUND_MARGIN_SECONDS = 300.0
_MAX_FIRST_ROUND_SECONDS = 3600.0  # bounds the timeout of a camera that never returns to any view


class _Visits(Protocol):
    visit_count: int
    frame_count: int
    arrival_time: float
    last_seen_time: float
    revisit_seconds: float | None

    @property
    def usual_dwell_seconds(self) -> float: ...

    def record_fault(self, *, is_outage: bool) -> None: ...


class _DiscoveryConfig(Protocol):
    @property
    def discovered(self) -> bool: ...


class VisitedPreset(Protocol):
    """The attributes of a preset that ``TourTimeouts`` uses."""

    @property
    def config(self) -> _DiscoveryConfig: ...

    @property
    def visits(self) -> _Visits: ...


def compute_overdue_timeout(interval_seconds: float | None, min_seconds: float) -> float:
    """Return the time since the last occurrence, in seconds, after which the next one is overdue.

    Args:
        interval_seconds: The expected time between occurrences, or None if it is unknown.
        min_seconds: The lower bound of the result.
    """
    return max(min_seconds, _OVERDUE_INTERVAL_COUNT * (interval_seconds or 0))


class TourTimeouts:
    """How long each preset of a camera may go unseen, given the visits so far. Times are camera times, in seconds.

    Args:
        presets: All of the camera's presets, oldest first.
        time: The current time.
        silence_seconds: The lower bound of every timeout.
        is_absence_scheduled: Whether a schedule may explain why a camera with one preset does not show it now.
    """

    def __init__(
        self, presets: Iterable[VisitedPreset], time: float, silence_seconds: float, *, is_absence_scheduled: bool
    ) -> None:
        visited = [preset for preset in presets if preset.visits.visit_count]
        self._first_preset = visited[0] if visited else None
        self._silence_seconds = silence_seconds
        self._is_fixed = _is_fixed_camera(visited, time, silence_seconds, list(filter(self.is_established, visited)))
        self._is_fixed |= len(visited) == 1 and not is_absence_scheduled
        round_seconds = 0 if self._is_fixed else max(map(_get_revisit_seconds, visited), default=0)
        self.unvisited_seconds = compute_overdue_timeout(round_seconds, silence_seconds)  # for a preset never seen
        self.stall_seconds = self._default_seconds = self.unvisited_seconds  # for the whole camera; for other presets
        if not round_seconds:
            elapsed_seconds = 0.0 if self._is_fixed else _measure_first_round(visited)
            self.stall_seconds = compute_overdue_timeout(elapsed_seconds, silence_seconds)
            self.unvisited_seconds = max(silence_seconds, _FIRST_ROUND_MARGIN_SECONDS + elapsed_seconds)
            if len(visited) > 1 and not self._is_fixed:
                self._default_seconds = self.unvisited_seconds

    def is_established(self, preset: VisitedPreset) -> bool:
        """A view discovered on a single visit may be an operator's manual move, unless it is the camera's first."""
        return not preset.config.discovered or preset.visits.visit_count > 1 or preset is self._first_preset

    def get_timeout(self, preset: VisitedPreset) -> float:
        if self._is_fixed or not (revisit_seconds := _get_revisit_seconds(preset)):
            return self._default_seconds
        return compute_overdue_timeout(revisit_seconds, self._silence_seconds)


def _is_fixed_camera(
    visited: list[VisitedPreset], time: float, silence_seconds: float, established: list[VisitedPreset]
) -> bool:
    """Return whether the camera streams one view and has never toured, so that no revisit interval applies."""
    if len(established) != 1:
        return False
    if len(visited) == 1:  # otherwise it sends short bursts, which are visits
        visits = visited[0].visits
        return max(visits.last_seen_time - visits.arrival_time, visits.usual_dwell_seconds) >= silence_seconds
    # A camera that keeps arriving at new views is in the first round of a tour. One that was turned away stays.
    # If it has reached only one, part of the timeout is allowed for the turn, so that the event is not delayed by it.
    dwell_seconds = time - max(preset.visits.arrival_time for preset in visited)
    new_view_count = sum(preset.visits.arrival_time > established[0].visits.last_seen_time for preset in visited)
    if new_view_count <= 1:
        return dwell_seconds >= silence_seconds / 2
    first_visits = established[0].visits
    has_uptime = first_visits.last_seen_time - first_visits.arrival_time > MAX_USUAL_DWELL_SECONDS
    return dwell_seconds >= compute_overdue_timeout(0 if has_uptime else _measure_first_round(visited), silence_seconds)


def _get_revisit_seconds(preset: VisitedPreset) -> float:
    """Return the revisit interval, or 0 if it is unknown or may be the uptime of a camera that was then turned."""
    seconds = preset.visits.revisit_seconds or 0
    return seconds if seconds <= _MAX_FIRST_ROUND_SECONDS or preset.visits.visit_count > _OVERDUE_INTERVAL_COUNT else 0


def _measure_first_round(visited: list[VisitedPreset]) -> float:
    """Return the seconds from the departure from the first preset to the arrival at the latest."""
    arrival_time = max((preset.visits.arrival_time for preset in visited), default=0)
    departure_time = min((preset.visits.last_seen_time for preset in visited), default=0)
    return min(max(arrival_time - departure_time, 0), _MAX_FIRST_ROUND_SECONDS)
