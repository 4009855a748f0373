"""Follows a stream of events so that, across a loss, each starts once and each started event ends."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from tourwatch import EndReason, Event, EventPhase


class OpenEvents:
    def __init__(self) -> None:
        self._events: dict[str, Event] = {}
        self._unconfirmed_ids: set[str] = set()  # open before EventsMissed, and not yet resent by the server

    def record_event(self, event: Event) -> bool:
        """Return False if ``event`` repeats the start of an open event."""
        self._unconfirmed_ids.discard(event.id)
        if event.phase is EventPhase.STARTED:
            return self._events.setdefault(event.id, event) is event
        self._events.pop(event.id, None)
        return True

    def mark_unconfirmed(self) -> None:
        """Call on EventsMissed, after which the server resends the starts of the events that are still open."""
        self._unconfirmed_ids = set(self._events)

    def create_missing_ends(self) -> list[Event]:
        """Return an end for each event that the server has not resent. Call on a heartbeat."""
        return [_create_end_event(event) for event in self._events.values() if event.id in self._unconfirmed_ids]

    def iterate_events(self, camera_id: str) -> Iterator[Event]:
        """Yield the starts of the camera's events that are open when the iteration begins."""
        yield from [event for event in self._events.values() if event.camera == camera_id]


def _create_end_event(start_event: Event) -> Event:
    now = datetime.now(UTC)
    without_frame = replace(start_event, frame_id=None, timestamp=now.timestamp(), width=0, height=0, blobs=[])
    return replace(without_frame, phase=EventPhase.ENDED, end_reason=EndReason.NO_LONGER_OBSERVED, time=now, detail="")
