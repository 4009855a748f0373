"""A camera's faults, and everything that is derived from them: health events, and each listing's ``Health``."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from tourwatch_server.clock import Clock
from tourwatch_server.domain.events import EndReason, EventKind
from tourwatch_server.domain.frames import FrameInfo
from tourwatch_server.domain.health import Health, HealthState
from tourwatch_server.errors import quote_value
from tourwatch_server.events.emitter import EventEmitter

# Most severe first. A cause precedes its consequences.
_EVENT_KINDS = {
    HealthState.SILENT: EventKind.STREAM_SILENT,
    HealthState.OBSCURED: EventKind.OBSCURED,
    HealthState.FROZEN: EventKind.STREAM_FROZEN,
    HealthState.STALLED: EventKind.DETECTION_STALLED,
    HealthState.VIEW_LOST: EventKind.VIEW_LOST,
    HealthState.ZONES_SUSPENDED: EventKind.ZONES_SUSPENDED,
}
_RANKS = {state: rank for rank, state in enumerate(_EVENT_KINDS)}
FAULT_STATES = tuple(_EVENT_KINDS)

type Baseline = tuple[HealthState, str]
"""The state and the reason that apply in the absence of a fault."""


class _Fault(NamedTuple):
    state: HealthState
    preset_id: str  # "" for the whole camera
    reason: str
    has_event: bool  # otherwise it affects only its preset's state
    is_view_unknown: bool  # of a stall: a lost view is its cause, and outranks it


class HealthStates:
    """``camera_health`` and ``preset_health`` are replaced, never modified, so any thread may read them.

    ``on_fault_start`` receives the state and the preset id of each new fault that has an event.
    """

    def __init__(
        self,
        emitter: EventEmitter,
        clock: Clock,
        baseline: Baseline,
        on_fault_start: Callable[[HealthState, str], None],
    ) -> None:
        self.camera_health = Health(*baseline, clock.wall())
        self.preset_health: Mapping[str, Health] = {}
        self.revision = 0  # incremented at each derivation
        self.is_stale = False  # an input has changed since ``derive_health``
        self._emitter, self._clock, self._on_fault_start = emitter, clock, on_fault_start
        self._faults: dict[tuple[HealthState, str], _Fault] = {}

    def has_fault(self, state: HealthState, preset_id: str = "", *, with_event: bool = False) -> bool:
        """``with_event`` ignores a fault that was set without an event."""
        fault = self._faults.get((state, preset_id))
        return fault is not None and (fault.has_event or not with_event)

    def set_fault(
        self,
        state: HealthState,
        preset_id: str,
        reason: str,
        frame: FrameInfo | None = None,
        *,
        has_event: bool = True,
        is_view_unknown: bool = False,
    ) -> None:
        """Add a fault and start its event, or update the reason of an existing one. ``frame`` is its cause."""
        fault = _Fault(state, preset_id, reason, has_event, is_view_unknown)
        if self._faults.get((state, preset_id)) != fault:
            if has_event and not self.has_fault(state, preset_id, with_event=True):
                self._on_fault_start(state, preset_id)
            self._faults[state, preset_id], self.is_stale = fault, True
            self._start_event(fault, frame)

    def clear_fault(
        self,
        state: HealthState,
        preset_id: str = "",
        frame: FrameInfo | None = None,
        end_reason: EndReason = EndReason.CLEARED,
    ) -> None:
        """Remove a fault and end its event, if it exists."""
        if (state, preset_id) in self._faults:
            del self._faults[state, preset_id]
            self.is_stale = True
            self._emitter.end_event(_EVENT_KINDS[state], preset_id, frame=frame, reason=end_reason)

    def has_unreported_faults(self) -> bool:
        """Return whether a restart or a handover has ended the event of a fault. Safe to call from any thread."""
        return any(
            fault.has_event and not self._emitter.is_open(_EVENT_KINDS[fault.state], fault.preset_id)
            for fault in self._faults.copy().values()
        )

    def report_faults(self) -> None:
        """Start the events that ``has_unreported_faults`` finds missing."""
        for fault in self._faults.values():
            self._start_event(fault, None)

    def derive_health(self, camera_baseline: Baseline, preset_baselines: Mapping[str, Baseline]) -> None:
        """Recompute every ``Health``. ``preset_baselines`` has all of the camera's presets, by id."""
        now = self._clock.wall()
        faults = sorted(self._faults.values(), key=_get_rank)

        def select_health(old: Health | None, applicable: Iterable[Baseline], baseline: Baseline) -> Health:
            state, reason = next(iter(applicable), baseline)
            return Health(state, reason, old.since if old and old.state is state else now)

        self.preset_health = {
            preset_id: select_health(
                self.preset_health.get(preset_id),
                ((fault.state, fault.reason) for fault in faults if fault.preset_id in ("", preset_id)),
                baseline,
            )
            for preset_id, baseline in preset_baselines.items()
        }
        reported = ((fault.state, _format_camera_reason(fault)) for fault in faults if fault.has_event)
        self.camera_health = select_health(self.camera_health, reported, camera_baseline)
        self.revision, self.is_stale = self.revision + 1, False

    def get_state(self) -> dict[str, Any]:
        """Return the state as JSON values. Their keys and order are a stored format."""
        scopes = {"": self.camera_health, **self.preset_health}
        return {
            "faults": [[fault.state.name, *fault[1:]] for fault in self._faults.values()],
            "states": {key: [health.state.name, health.reason, health.since] for key, health in scopes.items()},
        }

    def load_state(self, state: dict[str, Any]) -> None:
        """Faults that are already set take precedence. Call ``report_faults`` to start the events of the others."""
        for name, preset_id, *values in state["faults"]:
            if preset_id in self.preset_health or not preset_id:
                self._faults.setdefault((HealthState[name], preset_id), _Fault(HealthState[name], preset_id, *values))
        scopes = {key: Health(HealthState[name], *values) for key, (name, *values) in state["states"].items()}
        self.camera_health = scopes[""]
        self.preset_health = {key: scopes.get(key, health) for key, health in self.preset_health.items()}

    def _start_event(self, fault: _Fault, frame: FrameInfo | None) -> None:
        if fault.has_event:
            self._emitter.start_event(_EVENT_KINDS[fault.state], fault.preset_id, frame=frame, detail=fault.reason)


def _get_rank(fault: _Fault) -> tuple[int, bool]:
    return _RANKS[HealthState.VIEW_LOST if fault.is_view_unknown else fault.state], fault.is_view_unknown


def _format_camera_reason(fault: _Fault) -> str:
    return f"preset {quote_value(fault.preset_id)}: {fault.reason}" if fault.preset_id else fault.reason
