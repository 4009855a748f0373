"""Tracks a camera's open events, so that each event starts once and ends once."""

import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from tourwatch_server.clock import Clock
from tourwatch_server.domain.events import (
    CrossingDirection,
    EndReason,
    Event,
    EventBlob,
    EventFrame,
    EventKind,
    EventPhase,
)
from tourwatch_server.domain.frames import FrameInfo
from tourwatch_server.events.image_recorder import ImageRecorder
from tourwatch_server.events.log import EventLog

_ARMED_KINDS = frozenset(
    {EventKind.MOTION, EventKind.STATIONARY, EventKind.LINE_CROSSED, EventKind.OBJECT_LEFT, EventKind.OBJECT_REMOVED}
)


class EventEmitter:
    """An open event is identified by ``kind``, ``preset_id`` ("" for the camera) and ``zone`` ("" for the preset).

    In every method, ``frame`` is the frame that caused the change, if there is one. Otherwise an end gets
    ``latest_frame``, and any other phase gets only that frame's capture time.
    """

    def __init__(self, camera_id: str, log: EventLog, clock: Clock, get_preset_name: Callable[[str], str]) -> None:
        self._camera_id, self._log, self._clock = camera_id, log, clock
        self.images = ImageRecorder(log.images)
        self._get_preset_name = get_preset_name
        self.latest_frame: FrameInfo | None = None
        self._open_events: dict[tuple[EventKind, str, str], Event] = {}
        self.is_armed: Callable[[str, str], bool] = lambda preset_id, zone: True  # applies to events about objects

    def is_open(self, kind: EventKind, preset_id: str = "", zone: str = "") -> bool:
        return (kind, preset_id, zone) in self._open_events

    def count_open_events(self) -> Counter[EventKind]:
        """Safe to call from any thread."""
        return Counter(kind for kind, _, _ in self._open_events.copy())

    def start_event(
        self,
        kind: EventKind,
        preset_id: str = "",
        zone: str = "",
        *,
        frame: FrameInfo | None = None,
        blobs: tuple[EventBlob, ...] = (),
        detail: str = "",
    ) -> None:
        """Start an event, unless it is already open or its zone is disarmed."""
        if not self.is_open(kind, preset_id, zone) and not self._is_disarmed(kind, preset_id, zone):
            event = self._create_event(kind, EventPhase.STARTED, preset_id, zone, frame, blobs, detail)
            self._open_events[kind, preset_id, zone] = event
            self._log.publish_event(event)

    def end_event(
        self,
        kind: EventKind,
        preset_id: str = "",
        zone: str = "",
        *,
        frame: FrameInfo | None = None,
        reason: EndReason = EndReason.CLEARED,
    ) -> None:
        """End an event, if it is open."""
        if start := self._open_events.pop((kind, preset_id, zone), None):
            end = start.create_end_event(reason, self._clock.wall(), self._to_event_frame(frame or self.latest_frame))
            end = self.images.record_event(end)
            self._log.publish_event(replace(end, preset_name=self._get_preset_name(preset_id) or start.preset_name))

    def end_all_events(self, reason: EndReason, preset_id: str | None = None) -> None:
        """End the open events of one preset, or all of the camera's if ``preset_id`` is None."""
        for event in list(self._open_events.values()):
            if preset_id in (None, event.preset_id):
                self.end_event(event.kind, event.preset_id, event.zone, reason=reason)

    def end_disarmed_events(self) -> None:
        """The reason is not CLEARED, because the objects may still be there."""
        for key in list(self._open_events):
            if self._is_disarmed(*key):
                self.end_event(*key, reason=EndReason.NO_LONGER_OBSERVED)

    def emit_instant_event(
        self,
        kind: EventKind,
        preset_id: str,
        zone: str = "",
        *,
        frame: FrameInfo | None = None,
        blobs: tuple[EventBlob, ...] = (),
        detail: str = "",
        tripwire: str = "",
        direction: CrossingDirection = CrossingDirection.UNSPECIFIED,
    ) -> None:
        """Publish an event that has no duration, unless its zone is disarmed."""
        if not self._is_disarmed(kind, preset_id, zone):
            event = self._create_event(kind, EventPhase.HAPPENED, preset_id, zone, frame, blobs, detail)
            self._log.publish_event(replace(event, tripwire=tripwire, direction=direction))

    def _is_disarmed(self, kind: EventKind, preset_id: str, zone: str) -> bool:
        return kind in _ARMED_KINDS and not self.is_armed(preset_id, zone)

    def _create_event(
        self,
        kind: EventKind,
        phase: EventPhase,
        preset_id: str,
        zone: str,
        frame: FrameInfo | None,
        blobs: tuple[EventBlob, ...],
        detail: str,
    ) -> Event:
        scope = self._camera_id, preset_id, zone
        time, event_frame, name = self._clock.wall(), self._to_event_frame(frame), self._get_preset_name(preset_id)
        event = Event(uuid.uuid4().hex, kind, phase, *scope, time, event_frame, blobs, detail=detail, preset_name=name)
        return self.images.record_event(event)

    def _to_event_frame(self, frame: FrameInfo | None) -> EventFrame:
        if frame:
            return EventFrame(frame.frame_id, frame.capture_time_seconds, frame.size)
        latest = self.latest_frame
        return EventFrame.from_capture_time(latest.capture_time_seconds if latest else self._clock.wall())
