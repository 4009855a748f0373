"""The faults of single presets: not seen, never processed, or with suspended zones."""

import math
from collections.abc import Mapping
from typing import Protocol

from tourwatch_models import Status
from tourwatch_server.domain.events import EndReason
from tourwatch_server.domain.frames import FrameInfo
from tourwatch_server.domain.health import HealthState
from tourwatch_server.errors import quote_value
from tourwatch_server.events.health_states import FAULT_STATES, HealthStates
from tourwatch_server.events.overdue import TourTimeouts, VisitedPreset
from tourwatch_server.events.preset_events import PresetEvents
from tourwatch_server.events.stalls import UnprocessedRun

_SUSPENDED_REASON = "the view changed and the zones could not be transferred to it; set them again"
_OUTAGE_STATES = (HealthState.SILENT, HealthState.OBSCURED, HealthState.FROZEN, HealthState.HELD)


class _Model(Protocol):
    is_ready: bool


class _Config(Protocol):
    @property
    def discovered(self) -> bool: ...

    @property
    def zones_suspended(self) -> bool: ...


class MonitoredPreset(VisitedPreset, Protocol):
    """The attributes of a preset that the monitor uses."""

    id: str
    motion_events: PresetEvents

    @property
    def config(self) -> _Config: ...

    @property
    def model(self) -> _Model: ...

    @property
    def expects_visits(self) -> bool: ...


def exclude_revisit_intervals(presets: Mapping[str, MonitoredPreset], state: HealthState, preset_id: str) -> None:
    """Keep a ``state`` that interrupts the tour from lengthening its timeouts. ``preset_id`` is "" for the camera."""
    if not preset_id or state is HealthState.VIEW_LOST:
        for preset in presets.values():
            preset.visits.record_fault(is_outage=state in _OUTAGE_STATES)


class PresetMonitor:
    """Times are camera times, in seconds. ``presets`` is the camera's own mapping, by id, oldest first."""

    def __init__(self, states: HealthStates, presets: Mapping[str, MonitoredPreset]) -> None:
        self._states, self._presets = states, presets
        self._runs: dict[str, UnprocessedRun] = {}  # of presets that are learning, or have never been recognised
        self._watching_ids: set[str] = set()

    def is_watching(self, preset: MonitoredPreset) -> bool:
        """Return whether the model of ``preset`` can detect an intruder in its next frame."""
        return preset.id in self._watching_ids

    def update_presets(self) -> None:
        """Apply changes to the set of presets, to their configuration and to their models."""
        states, presets = self._states, self._presets
        for removed_id in states.preset_health.keys() - presets.keys():
            self._runs.pop(removed_id, None)
            for state in FAULT_STATES:
                states.clear_fault(state, removed_id, end_reason=EndReason.DELETED)
        for preset in presets.values():
            if preset.config.zones_suspended:
                states.set_fault(HealthState.ZONES_SUSPENDED, preset.id, _SUSPENDED_REASON)
            else:
                states.clear_fault(HealthState.ZONES_SUSPENDED, preset.id)
        self._watching_ids = {key for key, preset in presets.items() if preset.model.is_ready}

    def record_frame(self, frame: FrameInfo, time: float, preset_id: str) -> None:
        """``preset_id`` is the preset that ``frame`` shows or should show, or ""."""
        if (preset := self._presets.get(preset_id)) is None:
            return
        states, is_ok = self._states, frame.status is Status.OK
        if is_ok or frame.status is Status.LEARNING:
            states.clear_fault(HealthState.VIEW_LOST, preset_id, frame)
            if is_ok != (preset_id in self._watching_ids):
                self._watching_ids ^= {preset_id}
                states.is_stale = True
        if is_ok:
            self._runs.pop(preset_id, None)
            states.clear_fault(HealthState.STALLED, preset_id, frame)
        elif frame.status is Status.LEARNING or not preset.visits.visit_count:
            if frame.status is Status.LEARNING and preset.visits.visit_count == preset.visits.frame_count == 1:
                self._runs.pop(preset_id, None)  # the wait for its first frame is over
                states.is_stale = True
            self._runs.setdefault(preset_id, UnprocessedRun(time)).add_frame(frame)

    def check_timeouts(
        self, frame: FrameInfo, time: float, resume_time: float, timeouts: TourTimeouts, is_held: bool
    ) -> float:
        """Set the faults of overdue presets, and return the time at which the next one is due, or infinity.

        Args:
            resume_time: No timeout starts before it.
            is_held: Whether the tour is on hold, so that overdue presets are no fault.
        """
        next_due_time = math.inf
        for preset in self._presets.values():
            visits, timeout = preset.visits, timeouts.get_timeout(preset)
            due_time = max(visits.last_seen_time, resume_time) + timeout if visits.visit_count else math.inf
            if time >= due_time:
                preset.motion_events.end_all_events(EndReason.NO_LONGER_OBSERVED)
                if not is_held:
                    self._set_view_lost(preset, frame, timeout, has_event=timeouts.is_established(preset))
            elif not is_held:
                next_due_time = min(
                    next_due_time, due_time, self._check_stall(preset, frame, time, resume_time, timeouts)
                )
        return next_due_time

    def _set_view_lost(self, preset: MonitoredPreset, frame: FrameInfo, timeout: float, *, has_event: bool) -> None:
        if self._states.has_fault(HealthState.VIEW_LOST, preset.id, with_event=has_event):
            return
        reason = f"not seen for {timeout:.0f} s"
        if frame.status is not Status.OK:
            reason += f"; the latest frame is {frame.status.value}"
        elif frame.preset_id:
            reason += f"; the camera is at preset {quote_value(frame.preset_id)}"
        self._states.set_fault(HealthState.VIEW_LOST, preset.id, reason, frame, has_event=has_event)

    def _check_stall(
        self, preset: MonitoredPreset, frame: FrameInfo, time: float, resume_time: float, timeouts: TourTimeouts
    ) -> float:
        """Return the time at which the timeout expires, or infinity if it is not running."""
        states, is_visited = self._states, bool(preset.visits.visit_count)
        if not is_visited and preset.expects_visits:
            self._runs.setdefault(preset.id, UnprocessedRun(time))
        run = self._runs.get(preset.id)
        if run is None or states.has_fault(HealthState.STALLED) or states.has_fault(HealthState.OBSCURED):
            return math.inf  # the camera's fault covers its presets
        if is_visited and not (run.has_enough_frames and timeouts.is_established(preset)):
            return math.inf
        timeout = timeouts.get_timeout(preset) if is_visited else timeouts.unvisited_seconds
        if time < (due_time := max(run.start_time, resume_time) + timeout):
            return due_time
        reason = run.describe_cause() if run.has_enough_frames else "the camera has never been seen at this preset"
        states.set_fault(HealthState.STALLED, preset.id, reason, frame)
        return math.inf
