"""The ordered log of recent events, and its watchers. Publishing never blocks on a watcher or on storage.

An event gets its *position* in the log when it is stored. This server's watchers receive it earlier, when it is
published, with a cursor that holds the server's *run id* and the event's *serial* number within that run. On another
server, such a cursor skips the events that the watcher has received, or reports a miss if they were never stored.

A *gap* is an entry without an event. It stands for events that may have been lost, and watchers get it as a miss.
"""

import asyncio
import contextlib
import threading
import uuid
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from tourwatch_server.domain.events import Event, EventPhase, WatchSignal, WatchUpdate
from tourwatch_server.errors import UnavailableError
from tourwatch_server.events.cursor import Cursor, parse_cursor
from tourwatch_server.events.image_buffer import ImageBuffer

MAX_RETAINED_EVENTS = 20_000
HEARTBEAT_SECONDS = 5.0
_COMPACTION_FACTOR = 3  # unstored entries are compacted when they exceed this multiple of MAX_RETAINED_EVENTS


class LogEntry(NamedTuple):
    run_id: str
    serial: int
    event: Event | None  # None for a gap


class EventLog:
    """Thread-safe, except that ``watch_events`` runs on an event loop."""

    def __init__(self) -> None:
        self.run_id = uuid.uuid4().hex[:12]
        self.position = 0  # of the last stored entry
        self.on_publish: Callable[[], None] = self._store_in_memory  # persistent storage replaces this callback
        self.images = ImageBuffer()  # an event's image is added before the event is published
        self._origin = self.run_id  # distinguishes this log's cursors from those of other logs
        self._lock = threading.Lock()
        self._stored: deque[LogEntry] = deque(maxlen=MAX_RETAINED_EVENTS)
        self._unstored: deque[LogEntry] = deque()
        self._open_events: dict[str, Event] = {}
        self._serial = 0
        self._is_closed = False
        self._watchers: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    @property
    def is_watched(self) -> bool:
        return bool(self._watchers)

    @property
    def has_unstored_entries(self) -> bool:
        return bool(self._unstored)

    def has_unstored_gap(self) -> bool:
        with self._lock:
            return any(entry.event is None for entry in self._unstored)

    def get_end_cursor(self) -> str:
        """Return the cursor after the latest event."""
        with self._lock:
            return str(self._get_end_cursor())

    def publish_event(self, event: Event | None) -> None:
        """Append ``event`` to the log, or a gap if it is None."""
        with self._lock:
            self._serial += 1
            self._unstored.append(LogEntry(self.run_id, self._serial, event))
            self._update_open_events(event)
            if len(self._unstored) > _COMPACTION_FACTOR * MAX_RETAINED_EVENTS:
                self._compact_unstored()
        self.on_publish()
        self._notify_watchers()

    def get_unstored_entries(self, max_count: int) -> list[LogEntry]:
        """Return the oldest entries that this server has published but not stored."""
        with self._lock:
            return list(islice(self._unstored, max_count))

    def append_stored_entries(self, entries: Iterable[LogEntry], settled_serial: int = 0) -> None:
        """Append the next entries of the stored log.

        Each of this server's entries up to ``settled_serial`` is either among ``entries`` or will never be stored.
        """
        with self._lock:
            for entry in entries:
                self._stored.append(entry)
                self.position += 1
                if entry.run_id == self.run_id:
                    settled_serial = max(settled_serial, entry.serial)
                else:
                    self._update_open_events(entry.event)
            while self._unstored and self._unstored[0].serial <= settled_serial:
                self._unstored.popleft()
        self._notify_watchers()

    def load_stored_log(self, origin: str, position: int, entries: list[LogEntry], open_events: list[Event]) -> None:
        """Replace the stored entries with ``entries``, which end at ``position`` in the log ``origin``."""
        stored_serial = max((entry.serial for entry in entries if entry.run_id == self.run_id), default=0)
        with self._lock:
            self._origin, self.position, self._stored = origin, position, deque(entries, MAX_RETAINED_EVENTS)
            self._unstored = deque(entry for entry in self._unstored if entry.serial > stored_serial)
            self._open_events = {}
            for event in (*open_events, *(entry.event for entry in self._unstored)):
                self._update_open_events(event)
        self._notify_watchers()

    def get_stored_events(self) -> list[tuple[int, Event]]:
        """Return each retained event with its position."""
        with self._lock:
            entries, first_position = list(self._stored), self.position - len(self._stored) + 1
        return [(position, entry.event) for position, entry in enumerate(entries, first_position) if entry.event]

    def get_recent_events(self, camera_id: str, preset_id: str, max_count: int) -> list[Event]:
        """Return the events of a preset and of its camera as a whole, latest first."""
        with self._lock:
            entries = [*self._stored, *self._unstored]
        events = (entry.event for entry in reversed(entries) if entry.event)
        matching = (event for event in events if event.camera_id == camera_id and event.preset_id in ("", preset_id))
        return list(islice(matching, max_count))

    def close(self) -> None:
        """End each watcher's stream with UnavailableError, after it has received the remaining events."""
        self._is_closed = True
        self._notify_watchers()

    async def watch_events(
        self, camera_id: str, cursor_text: str, *, list_open_events: bool = False
    ) -> AsyncGenerator[WatchUpdate]:
        """Yield events and heartbeats until the log is closed.

        Args:
            camera_id: The camera to watch; empty for all cameras.
            cursor_text: The cursor after which to resume; empty to start with the open events.
            list_open_events: Whether to start with the events that were open at ``cursor_text`` and still are.
        """
        cursor = parse_cursor(cursor_text) if cursor_text else None
        loop, log_changed = asyncio.get_running_loop(), asyncio.Event()
        self._watchers[log_changed] = loop
        try:
            next_heartbeat_time = 0.0
            while True:
                log_changed.clear()
                was_closed = self._is_closed
                updates, cursor = self._read_updates(cursor, camera_id, list_open_events)
                list_open_events = False
                for update in updates:
                    yield update
                if was_closed:
                    raise UnavailableError("the server is stopping; watch again with your cursor")
                now = loop.time()
                if now >= next_heartbeat_time or any(not update.cursor for update in updates):
                    yield WatchUpdate(str(cursor), WatchSignal.HEARTBEAT)
                    next_heartbeat_time = now + HEARTBEAT_SECONDS
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(log_changed.wait(), next_heartbeat_time - now)
        finally:
            del self._watchers[log_changed]

    def _read_updates(
        self, cursor: Cursor | None, camera_id: str, list_open_events: bool
    ) -> tuple[list[WatchUpdate], Cursor]:
        """Return the updates after ``cursor``, and the cursor of the log's end."""
        with self._lock:
            updates, has_missed_events = self._find_updates_after(cursor) if cursor else ([], False)
            if has_missed_events:
                updates.append(WatchUpdate("", WatchSignal.EVENTS_MISSED))
            if has_missed_events or cursor is None:
                updates += [WatchUpdate("", event) for event in self._open_events.values()]
            elif list_open_events:
                new_ids = {update.content.event_id for update in updates if isinstance(update.content, Event)}
                updates[:0] = [WatchUpdate("", event) for key, event in self._open_events.items() if key not in new_ids]
            end_cursor = self._get_end_cursor()
        return [
            update
            for update in updates
            if not isinstance(update.content, Event) or camera_id in ("", update.content.camera_id)
        ], end_cursor

    def _get_end_cursor(self) -> Cursor:
        unstored_position = (self.run_id, self._serial) if self._unstored else ()
        return Cursor(self._origin, self.position, *unstored_position)

    def _find_updates_after(self, cursor: Cursor) -> tuple[list[WatchUpdate], bool]:
        """Return the retained events after ``cursor``, and whether others may have been lost."""
        if cursor.origin != self._origin or not 0 <= self.position - cursor.position <= len(self._stored):
            return [], True
        updates, has_gap = [], False
        for next_cursor, event in self._iterate_entries_after(cursor):
            has_gap |= event is None
            if not has_gap:  # the cursor stays before a gap, so that a watcher which disconnects now is still told
                cursor = next_cursor
            if event:
                updates.append(WatchUpdate(str(cursor), event))
        return updates, has_gap

    def _iterate_entries_after(self, cursor: Cursor) -> Iterator[tuple[Cursor, Event | None]]:
        """Yield each event or gap that the watcher with ``cursor`` has not received, with the cursor after it."""
        origin, position, run_id, serial = cursor
        for entry in list(islice(reversed(self._stored), self.position - position))[::-1]:
            position += 1
            is_received = entry.run_id == run_id and entry.serial <= serial
            if entry.run_id == run_id and entry.serial >= serial:
                run_id, serial = "", 0  # everything that the watcher received early has been stored, or never will be
            if not is_received:
                yield Cursor(origin, position, run_id, serial), entry.event
        if run_id not in ("", self.run_id):  # another server has not stored events that the watcher received
            yield cursor, None
            serial = 0
        for entry in list(takewhile(lambda entry: entry.serial > serial, reversed(self._unstored)))[::-1]:
            yield Cursor(origin, position, self.run_id, entry.serial), entry.event

    def _update_open_events(self, event: Event | None) -> None:
        if event is None:
            return
        if event.phase == EventPhase.STARTED:
            self._open_events[event.event_id] = event
        else:
            self._open_events.pop(event.event_id, None)

    def _compact_unstored(self) -> None:
        """Bound memory during a storage outage: beyond the retention limit, a gap replaces all but unpaired phases."""
        unpaired: dict[str, LogEntry] = {}
        gap_serial = 0
        for _ in range(len(self._unstored) - MAX_RETAINED_EVENTS):
            entry = self._unstored.popleft()
            event = entry.event
            if event and not unpaired.pop(event.event_id, None) and event.phase != EventPhase.HAPPENED:
                unpaired[event.event_id] = entry
            else:
                gap_serial = entry.serial
        gaps = [LogEntry(self.run_id, gap_serial, None)] if gap_serial else []
        self._unstored.extendleft(sorted([*unpaired.values(), *gaps], key=lambda entry: -entry.serial))

    def _store_in_memory(self) -> None:
        with self._lock:
            self.position += len(self._unstored)
            self._stored.extend(self._unstored)
            self._unstored.clear()

    def _notify_watchers(self) -> None:
        for log_changed, loop in self._watchers.copy().items():
            if not log_changed.is_set():
                loop.call_soon_threadsafe(log_changed.set)
