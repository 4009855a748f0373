"""Delivers one camera's events to one sink at least once, from a cursor that the server stores.

The cursor belongs to the pair, not to the sink alone: several ``watch`` processes can then share a server, and the list
of cameras can change between runs, with no name to configure.
"""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable

from tourwatch import AsyncClient, Event, EventPhase, Heartbeat, TourwatchError
from tourwatch_server.connectors.open_events import OpenEvents
from tourwatch_server.connectors.sinks.base import Sink

# The cursor of a camera without events is stored this often. Shorter costs more writes; after longer, a busy server's
# log no longer reaches back to it, and a restart reports ``events_missed`` needlessly.
_IDLE_CHECKPOINT_INTERVAL_SECONDS = 120.0
_MAX_CHECKPOINTS = 1000  # discarding the oldest only delays an acknowledgement


class DurableFeed:
    """``sink_key`` names the sink's table in the config file, so that correcting its URL keeps its backlog."""

    def __init__(self, client: AsyncClient, camera_id: str, sink_key: str, sink: Sink) -> None:
        self.camera_id, self.sink = camera_id, sink
        self.is_caught_up = False
        self._client = client
        self._consumer = "watch-" + hashlib.sha256(f"{camera_id}\n{sink_key}".encode()).hexdigest()[:32]
        self._held_events: list[Event] | None = []  # live events, which must follow the backlog
        self._listed_starts: dict[str, Event] = {}  # by event id, until the sink has them or is caught up
        self._backlog_keys: set[tuple[str, EventPhase]] = set()  # the live stream may repeat these
        # Each is a count of the sink's messages, and the cursor that is safe to store once they are settled.
        self._checkpoints: deque[tuple[int, str]] = deque(maxlen=_MAX_CHECKPOINTS)
        self._next_checkpoint_time = 0.0
        self._stored_cursor = ""

    async def catch_up(self, open_events: Iterable[Event], report_missed_events: Callable[[Sink], None]) -> None:
        """Enqueue the events since the stored cursor. The live stream must be connected already, to leave no gap.

        Args:
            open_events: The camera's open events, for a sink that needs those that were delivered before.
            report_missed_events: Called with the sink, before its backlog is enqueued, if events were lost.
        """
        self._held_events = self._held_events or []
        try:
            backlog, has_missed_events, cursor = await self._read_backlog()
        except TourwatchError:
            self._release_held_events()  # a failing store must not delay live alarms
            raise
        if has_missed_events:
            report_missed_events(self.sink)
        self._backlog_keys = {(event.id, event.phase) for event in backlog}
        for event in (*(open_events if self.sink.needs_open_events else ()), *backlog):
            self._enqueue_event(event)
        self._release_held_events()
        self._listed_starts.clear()
        self.is_caught_up = True
        self.add_checkpoint(cursor)

    def record_listed_start(self, event: Event) -> None:
        """Keep the start of an event that was open when the live stream connected.

        A new consumer's backlog lists it too, unless it ends before the store has created that consumer.
        """
        self._listed_starts[event.id] = event

    def forward_event(self, event: Event, cursor: str) -> None:
        """Enqueue an event of the live stream. ``cursor`` resumes after it, or is empty."""
        if self._held_events is not None:
            self._held_events.append(event)
        elif (event.id, event.phase) in self._backlog_keys:
            self._backlog_keys.remove((event.id, event.phase))
        else:
            self._enqueue_event(event)
            self.add_checkpoint(cursor)
            self.request_checkpoint()  # the cursor of an event can lie before it

    def add_checkpoint(self, cursor: str) -> None:
        if self.is_caught_up and cursor:
            self._checkpoints.append((self.sink.enqueued_count, cursor))
            self._next_checkpoint_time = time.monotonic() + _IDLE_CHECKPOINT_INTERVAL_SECONDS

    def request_checkpoint(self) -> None:
        """Store the cursor of the next heartbeat."""
        self._next_checkpoint_time = 0.0

    def record_heartbeat(self, cursor: str) -> None:
        if time.monotonic() >= self._next_checkpoint_time:
            self.add_checkpoint(cursor)

    async def acknowledge_settled_events(self) -> None:
        """Store the latest cursor before which the sink has received each event, or a report of its loss."""
        if not self._checkpoints or self._checkpoints[0][0] > (settled_count := self.sink.get_settled_count()):
            return
        while len(self._checkpoints) > 1 and self._checkpoints[1][0] <= settled_count:
            self._checkpoints.popleft()
        checkpoint = self._checkpoints[0]
        if (cursor := checkpoint[1]) != self._stored_cursor:
            await self._client.acknowledge_events(self._consumer, cursor)
            self._stored_cursor = cursor
        if self._checkpoints and self._checkpoints[0] is checkpoint:
            self._checkpoints.popleft()

    async def _read_backlog(self) -> tuple[list[Event], bool, str]:
        """Return the events, whether the server has lost some, and the cursor after them."""
        backlog: list[Event] = []
        open_events, has_missed_events = OpenEvents(), False
        async with self._client.watch_events(self.camera_id, consumer=self._consumer, heartbeats=True) as updates:
            async for update in updates:
                if isinstance(update, Heartbeat):
                    return backlog + open_events.create_missing_ends(), has_missed_events, updates.cursor
                if not isinstance(update, Event):
                    open_events.mark_unconfirmed()
                    has_missed_events = True
                elif open_events.record_event(update):
                    backlog.append(update)
        raise asyncio.CancelledError  # the client was closed

    def _enqueue_event(self, event: Event) -> None:
        start_event = self._listed_starts.pop(event.id, None)
        if start_event and event.phase is EventPhase.ENDED:
            self.sink.enqueue_message(start_event)
        self.sink.enqueue_message(event)

    def _release_held_events(self) -> None:
        held_events, self._held_events = self._held_events or [], None
        for event in held_events:
            self.forward_event(event, "")
