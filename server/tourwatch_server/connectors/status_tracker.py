"""Publishes the states of one camera and its presets: the server's health and arming, and its open motion events."""

import time
from collections.abc import Callable, Iterable
from typing import Literal

from tourwatch import Camera, EndReason, Event, EventKind, EventPhase, Health, HealthState, Preset, ZoneKind
from tourwatch_server.connectors.messages import DELETED_REASON, State, StateMessage

# A listing can be this much older than an event. Shorter risks "quiet" for a preset that was just disarmed or covered.
_MAX_LISTING_AGE_SECONDS = 2.5
_SUCCESSOR_TIMEOUT_SECONDS = 0.2  # a new intruder ends a zone's event just before it starts the next
# Where the reason differs from the name of the health state, it is the kind of the event that reports that state.
_REASONS = {
    HealthState.STALLED: EventKind.DETECTION_STALLED.value,
    HealthState.SILENT: EventKind.STREAM_SILENT.value,
    HealthState.FROZEN: EventKind.STREAM_FROZEN.value,
}
_AVAILABLE_CAMERA_STATES = (HealthState.WATCHING, HealthState.LEARNING, HealthState.HELD)

type Component = Literal["process", "events", "frames", "listing"]
"""What can fail between a camera and the sinks: this process, or one of its three kinds of calls to the server."""


class StatusTracker:
    """Consumes listings, events and failures, and publishes each change of state.

    Args:
        camera_id: The camera that it tracks.
        publish: Called with each change.
        clock: Returns monotonic time in seconds.
    """

    def __init__(
        self, camera_id: str, publish: Callable[[StateMessage], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._camera_id, self._publish, self._clock = camera_id, publish, clock
        self._failures: dict[Component, str | None] = {
            "process": None,
            "events": "starting",
            "frames": "starting",
            "listing": "starting",
        }
        self._camera: Camera | None = None
        self._is_missing = False
        self._presets: dict[str, Preset] = {}
        self._motion_events: dict[str, Event] = {}
        # For each preset whose motion has ended: its state stays motion until the first listing after this time.
        self._unconfirmed_until: dict[str | None, float] = {}
        self._published_states: dict[str | None, StateMessage] = {}

    def set_failure(self, component: Component, reason: str | None) -> None:
        """Record why ``component`` is failing. A ``reason`` of None clears the failure."""
        if self._failures[component] != reason:
            self._failures[component] = reason
            self._publish_changes()

    def set_listing(self, camera: Camera, presets: Iterable[Preset]) -> None:
        """Replace the server's view of the camera. Presets that are missing from it are published as deleted."""
        self._camera, self._presets = camera, {preset.id: preset for preset in presets}
        self._failures["listing"] = None
        now = self._clock()
        self._unconfirmed_until = {key: until for key, until in self._unconfirmed_until.items() if until > now}
        self._publish_changes()

    def record_missing_camera(self) -> None:
        """The server does not list the camera: it is not configured yet, or was deleted there."""
        self._is_missing = True
        self.set_failure("listing", "starting")

    def pop_missing_flag(self) -> bool:
        """Return whether a listing has lacked the camera since the last call, so that it must be configured again."""
        is_missing, self._is_missing = self._is_missing, False
        return is_missing

    def needs_presets(self, camera: Camera) -> bool:
        """Whether the presets may have changed since the last listing, given a newer listing of the ``camera``."""
        return (
            self._camera is None
            or _summarize_camera(self._camera) != _summarize_camera(camera)
            or bool(self._failures["listing"] or self._unconfirmed_until)
            # A camera shows only its worst preset, which hides changes of the others.
            or (camera.health is not None and camera.health.state is not HealthState.WATCHING)
            or any(_find_preset_failure(preset) for preset in self._presets.values())
        )

    def record_event(self, event: Event) -> None:
        if event.kind is not EventKind.MOTION:
            return
        if event.phase is EventPhase.STARTED:
            self._motion_events[event.id] = event
        else:
            self._motion_events.pop(event.id, None)
            delay = _SUCCESSOR_TIMEOUT_SECONDS if event.end_reason is EndReason.CLEARED else _MAX_LISTING_AGE_SECONDS
            self._unconfirmed_until[event.preset] = max(
                self._clock() + delay, self._unconfirmed_until.get(event.preset, 0)
            )
        self._publish_changes()

    def publish_removal(self) -> None:
        """Publish the camera and its presets as deleted."""
        self._presets = {}
        self.set_failure("process", DELETED_REASON)

    def _publish_changes(self) -> None:
        for preset_id in self._published_states.keys() - {None, *self._presets}:
            self._publish(StateMessage(self._camera_id, preset_id, "unavailable", DELETED_REASON))
            del self._published_states[preset_id]
        failure = next(filter(None, self._failures.values()), None)
        preset_states = (self._build_preset_state(preset, failure) for preset in self._presets.values())
        for state in (self._build_camera_state(failure), *preset_states):
            if self._published_states.get(state.preset_id) != state:
                self._published_states[state.preset_id] = state
                self._publish(state)

    def _build_camera_state(self, failure: str | None) -> StateMessage:
        health = self._get_current_health(self._camera)
        if not failure and health and health.state not in _AVAILABLE_CAMERA_STATES:
            failure = _get_reason(health)
        armed = self._camera.armed if self._camera else None
        return StateMessage(
            self._camera_id, None, "unavailable" if failure else "available", failure, health=health, armed=armed
        )

    def _build_preset_state(self, preset: Preset, failure: str | None) -> StateMessage:
        failure = failure or _find_preset_failure(preset)
        motion_zones = {event.zone for event in self._motion_events.values() if event.preset == preset.id}
        is_camera_armed = bool(self._camera and self._camera.armed)
        zones = [zone for zone in preset.zones if zone.kind == ZoneKind.INCLUDE]
        published = self._published_states.get(preset.id) if preset.id in self._unconfirmed_until else None

        def select_state(has_motion: bool, is_armed: bool, published_state: State | None) -> State:
            if failure:
                return "unavailable"
            if has_motion:
                return "motion"
            if not is_armed:
                return "disarmed"
            return "motion" if published_state == "motion" else "quiet"

        is_armed = is_camera_armed and (not zones or any(zone.armed for zone in zones))
        return StateMessage(
            self._camera_id,
            preset.id,
            select_state(bool(motion_zones), is_armed, published.state if published else None),
            failure,
            health=self._get_current_health(preset),
            armed=is_armed,
            preset_name=preset.name,
            zone_states={
                zone.name: select_state(
                    zone.name in motion_zones,
                    is_camera_armed and zone.armed,
                    published.zone_states.get(zone.name) if published else None,
                )
                for zone in zones
            },
        )

    def _get_current_health(self, subject: Camera | Preset | None) -> Health | None:
        is_outdated = self._failures["process"] or self._failures["events"] or self._failures["listing"]
        return None if subject is None or is_outdated else subject.health


def _summarize_camera(camera: Camera) -> object:
    return camera.health, camera.armed, camera.preset_count, camera.version


def _get_reason(health: Health) -> str:
    return _REASONS.get(health.state, health.state.value)


def _find_preset_failure(preset: Preset) -> str | None:
    if preset.health is None:
        return "not_seen"
    return None if preset.health.state is HealthState.WATCHING else _get_reason(preset.health)
