"""Decides when a camera or a preset cannot detect an intruder. ``HealthStates`` reports the result."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from tourwatch_models import Status
from tourwatch_server.clock import Clock
from tourwatch_server.domain.events import EndReason
from tourwatch_server.domain.frames import FrameInfo, Repetition
from tourwatch_server.domain.health import Health, HealthState
from tourwatch_server.events.arrival_statistics import ArrivalStatistics
from tourwatch_server.events.departures import TRANSIT_STATUSES, DepartureStatistics
from tourwatch_server.events.emitter import EventEmitter
from tourwatch_server.events.frozen_stream import FrozenStreamDetector
from tourwatch_server.events.health_presets import MonitoredPreset, PresetMonitor, exclude_revisit_intervals
from tourwatch_server.events.health_states import Baseline, HealthStates
from tourwatch_server.events.holds import HoldTimer
from tourwatch_server.events.overdue import TourTimeouts
from tourwatch_server.events.stalls import UnprocessedRun
from tourwatch_server.settings import Settings

_MIN_OBSCURED_SECONDS = 1.0  # longer than a bird or a wiper covers the lens
_MAX_CHECK_INTERVAL_SECONDS = 1.0  # keeps the cost per frame independent of the number of presets
_UNOBSCURED_STATUSES = (Status.OK, Status.LEARNING, Status.UNKNOWN_VIEW)

_WATCHING = HealthState.WATCHING, ""
_LEARNING = HealthState.LEARNING, "the background is not learnt yet"
_HELD = HealthState.HELD, "the tour is on hold"
_NO_FRAME_YET = HealthState.LEARNING, "waiting for the first frame"
_NOT_RECONNECTED = HealthState.LEARNING, "waiting for the first frame since the server loaded the camera"
_NO_OK_FRAME_YET = HealthState.LEARNING, "no frame has been processed yet"


class HealthMonitor:
    """Monitors one camera, in its queue unless a method says otherwise.

    ``now`` and ``arrival_time`` are in seconds by the server's monotonic clock, and ``time`` is camera time.

    Args:
        presets: The camera's own mapping of all of its presets, by id, oldest first.
    """

    def __init__(
        self, emitter: EventEmitter, clock: Clock, settings: Settings, presets: Mapping[str, MonitoredPreset]
    ) -> None:
        self._settings = settings
        self.hold = HoldTimer(clock)
        self._presets, self._clock = presets, clock
        self._states = HealthStates(emitter, clock, _NO_FRAME_YET, partial(exclude_revisit_intervals, presets))
        self._preset_monitor = PresetMonitor(self._states, presets)
        self._arrivals = ArrivalStatistics()
        self._departures = DepartureStatistics()
        self._frozen_stream = FrozenStreamDetector()
        self._created_at = clock.monotonic()
        self._waiting_baseline: Baseline | None = _NO_FRAME_YET  # None while frames arrive
        self._was_interrupted = False  # since the last frame, by silence, a hold or a move between servers
        self._was_held = False  # when the states were last derived
        self._preset_in_view = ""  # its id, if a model processed the latest frame
        self._run: UnprocessedRun | None = None
        # In camera time:
        self._obscured_start_time: float | None = None
        self._resume_time = self._next_check_time = -math.inf

    @property
    def camera_health(self) -> Health:
        """Safe to read from any thread."""
        return self._states.camera_health

    @property
    def revision(self) -> int:
        """Changes whenever a ``Health`` may have changed. Safe to read from any thread."""
        return self._states.revision

    def get_preset_health(self, preset_id: str) -> Health:
        """Safe to call from any thread."""
        default = Health(*_NO_FRAME_YET, self.camera_health.since)  # while the preset is being created
        return self._states.preset_health.get(preset_id, default)

    def get_frame_rate(self, now: float) -> float:
        """Return the recent arrival rate, in frames per second."""
        return self._arrivals.get_frame_rate(now)

    def process_frame(
        self, frame: FrameInfo, repetition: Repetition, time: float, arrival_time: float, expected_preset_id: str
    ) -> None:
        """Update the faults for an accepted frame, after ``hold.advance_time``.

        Args:
            expected_preset_id: The preset that the frame shows or should show, or "".
        """
        states, silence_seconds = self._states, self._settings.silence_seconds
        is_held = self.hold.is_active()
        if self._was_interrupted or self._waiting_baseline or (self._was_held and not is_held):
            states.clear_fault(HealthState.SILENT, frame=frame)
            self._resume_time = time  # no preset was observable meanwhile, so every timeout restarts
            self._was_interrupted = self._was_held = False
            self._waiting_baseline, states.is_stale = None, True
        self._arrivals.record_arrival(arrival_time, silence_seconds)
        self._departures.record_frame(time)
        self._update_obscured_fault(frame, time)
        if self._frozen_stream.detect_freeze(repetition, time, silence_seconds):
            states.set_fault(HealthState.FROZEN, "", f"the same image for {silence_seconds:.0f} s", frame)
        else:
            states.clear_fault(HealthState.FROZEN, frame=frame)
        preset_in_view = frame.preset_id if frame.status in (Status.OK, Status.LEARNING) else ""
        states.is_stale |= is_held and preset_in_view != self._preset_in_view
        self._preset_in_view = preset_in_view
        if not (is_held and frame.status in TRANSIT_STATUSES):
            self._record_status(frame, time, expected_preset_id)
        if time >= self._next_check_time:
            self._check_timeouts(frame, time, is_held)
        if states.is_stale:
            self._derive_health()

    def apply_config(self, settings: Settings, hold_expires: float | None) -> None:
        """Call after the camera was configured, or presets were created, removed, configured or reset.

        ``hold_expires`` is Unix time in seconds, or None if there is no hold.
        """
        self._settings = settings
        self.hold.set_expiry(hold_expires)
        self._preset_monitor.update_presets()
        self._derive_health()

    def expect_frames(self, now: float, last_frame_time: float | None) -> None:
        """Start monitoring a camera that this server has acquired, and start the events of its stored faults.

        Args:
            now: When the silence timeout starts.
            last_frame_time: The Unix time of the camera's last frame, or None if it has had none.
        """
        self._created_at = now
        if last_frame_time is not None:
            idle_seconds = self._clock.wall() - last_frame_time
            self._arrivals.last_arrival_time, self._was_interrupted = now, True
            self._waiting_baseline = _NOT_RECONNECTED if idle_seconds > self._get_silence_timeout() else None
        self._states.report_faults()
        self._derive_health()

    def is_check_due(self, now: float) -> bool:
        """Return whether ``check_server_timeouts`` would change anything. Safe to call from any thread."""
        has_hold_changed = self.hold.is_active() != self._was_held
        return has_hold_changed or self._find_missing_frames(now) is not None or self._states.has_unreported_faults()

    def check_server_timeouts(self, now: float) -> None:
        """Apply the timeouts that run on the server's clock: of missing frames, and of a hold."""
        states = self._states
        if fault := self._find_missing_frames(now):
            state, reason = fault
            states.set_fault(state, "", reason)
            if state is HealthState.SILENT:
                self._end_frame_events()
        states.report_faults()
        self._derive_health()

    def get_state(self) -> dict[str, Any]:
        """Return the state as JSON values. Their keys are a stored format."""
        return self._states.get_state() | {
            "max_gap": self._arrivals.max_gap_seconds,
            "hold": self.hold.get_state(),
            "departures": self._departures.get_state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        """Call after the presets are loaded."""
        self._states.load_state(state)
        self._arrivals.max_gap_seconds = state["max_gap"]
        self.hold.load_state(state["hold"])
        self._departures.load_state(state.get("departures", []))

    def _get_silence_timeout(self) -> float:
        return self._arrivals.get_silence_timeout(self._settings.silence_seconds)

    def _find_missing_frames(self, now: float) -> tuple[HealthState, str] | None:
        """Return the state and the reason of a fault that missing frames add, if any."""
        if (last_arrival_time := self._arrivals.last_arrival_time) is None:
            state, start_time, timeout = HealthState.STALLED, self._created_at, self._settings.silence_seconds
        else:
            state, start_time, timeout = HealthState.SILENT, last_arrival_time, self._get_silence_timeout()
        if now - start_time < timeout or self._states.has_fault(state):
            return None
        if last_arrival_time is None:
            return state, "no valid frame has arrived since the camera was configured"
        return state, f"no frame for over {timeout:.0f} s"

    def _end_frame_events(self) -> None:
        """End the events that only frames can confirm."""
        for state in (HealthState.OBSCURED, HealthState.FROZEN, HealthState.STALLED):
            self._states.clear_fault(state, end_reason=EndReason.NO_LONGER_OBSERVED)
        self._was_interrupted, self._obscured_start_time = True, None
        self._frozen_stream.restart_timer()
        for preset in self._presets.values():
            preset.motion_events.end_all_events(EndReason.NO_LONGER_OBSERVED)

    def _update_obscured_fault(self, frame: FrameInfo, time: float) -> None:
        if frame.status in _UNOBSCURED_STATUSES:
            self._obscured_start_time = None
            self._states.clear_fault(HealthState.OBSCURED, frame=frame)
        elif frame.status is Status.OBSCURED:
            if self._obscured_start_time is None:
                self._obscured_start_time = time
            if time - self._obscured_start_time >= _MIN_OBSCURED_SECONDS:
                self._states.set_fault(HealthState.OBSCURED, "", frame.reason, frame)

    def _record_status(self, frame: FrameInfo, time: float, expected_preset_id: str) -> None:
        if frame.status is Status.OK:
            self._departures.record_ok_frame(self._run, time, self._settings.silence_seconds)
            self._run = None
            self._states.clear_fault(HealthState.STALLED, frame=frame)
        else:
            self._run = self._run or UnprocessedRun(time)
            self._run.add_frame(frame)
        self._preset_monitor.record_frame(frame, time, expected_preset_id)

    def _check_timeouts(self, frame: FrameInfo, time: float, is_held: bool) -> None:
        silence_seconds = self._settings.silence_seconds
        is_scheduled = self._departures.is_absence_scheduled(silence_seconds)
        timeouts = TourTimeouts(self._presets.values(), time, silence_seconds, is_absence_scheduled=is_scheduled)
        if is_held and self._run and self._run.dominant_status in TRANSIT_STATUSES:
            self._run = None  # the move that preceded the announcement
        due_time = self._check_stall(frame, time, timeouts.stall_seconds)
        preset_due_time = self._preset_monitor.check_timeouts(frame, time, self._resume_time, timeouts, is_held)
        self._next_check_time = min(time + _MAX_CHECK_INTERVAL_SECONDS, due_time, preset_due_time)

    def _check_stall(self, frame: FrameInfo, time: float, timeout: float) -> float:
        """Return the camera time at which the timeout expires, or infinity if it is not running."""
        states, run = self._states, self._run
        if run is None or not run.has_enough_frames or states.has_fault(HealthState.OBSCURED):
            return math.inf
        if run.dominant_status is Status.BAD_FRAME:  # unlike the other statuses, no tour explains it
            timeout = self._settings.silence_seconds
        due_time = max(run.start_time, self._resume_time) + timeout
        if time < due_time and not states.has_fault(HealthState.STALLED):
            return due_time
        is_view_unknown = run.dominant_status is Status.UNKNOWN_VIEW
        states.set_fault(HealthState.STALLED, "", run.describe_cause(), frame, is_view_unknown=is_view_unknown)
        return math.inf

    def _derive_health(self) -> None:
        is_held = self.hold.is_active()
        self._was_interrupted |= self._was_held and not is_held
        self._was_held = is_held
        if is_held:
            exclude_revisit_intervals(self._presets, HealthState.HELD, "")
        baselines = {preset.id: self._get_preset_baseline(preset) for preset in self._presets.values()}
        is_watching = any(map(self._preset_monitor.is_watching, self._presets.values()))
        baseline = self._waiting_baseline or (_WATCHING if is_watching else _NO_OK_FRAME_YET)
        self._states.derive_health(_HELD if self._was_held else baseline, baselines)

    def _get_preset_baseline(self, preset: MonitoredPreset) -> Baseline:
        if self._was_held and preset.id != self._preset_in_view:
            return _HELD
        if self._waiting_baseline or not preset.visits.visit_count:
            return self._waiting_baseline or _NO_FRAME_YET
        return _WATCHING if self._preset_monitor.is_watching(preset) else _LEARNING
