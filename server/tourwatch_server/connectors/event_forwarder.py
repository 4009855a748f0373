"""Forwards the server's events so that, across outages, each starts once and each started event ends."""

import asyncio
from collections.abc import Mapping

from tourwatch import AsyncClient, Event, EventPhase, EventsMissed, TourwatchError
from tourwatch_server.backoff import Backoff
from tourwatch_server.connectors.durable_feed import DurableFeed
from tourwatch_server.connectors.open_events import OpenEvents
from tourwatch_server.connectors.sinks.base import Sink
from tourwatch_server.connectors.status_tracker import StatusTracker

_MAX_RETRY_DELAY_SECONDS = 2.0
_ACKNOWLEDGE_INTERVAL_SECONDS = 0.25  # longer saves writes, and repeats more events after a kill
_MAX_CONCURRENT_CATCH_UPS = 8  # more start a large site sooner, and take more of the server's database connections


class EventForwarder:
    """One live stream serves all cameras and ``sinks``, whose keys name their tables in the config file."""

    def __init__(self, client: AsyncClient, sinks: Mapping[str, Sink]) -> None:
        self._client, self._sinks = client, sinks
        self._trackers: dict[str, StatusTracker] = {}
        self._feeds: dict[str, list[DurableFeed]] = {}
        self._open_events = OpenEvents()  # of all cameras, since one can be added at any time
        self._failure: str | None = "starting"
        self._cursor = ""
        self._catch_up_needed = asyncio.Event()
        self._notified_sinks: set[Sink] = set()  # told of a loss since the last camera was added

    def add_camera(self, camera_id: str, tracker: StatusTracker) -> None:
        self._trackers[camera_id] = tracker
        self._feeds[camera_id] = [DurableFeed(self._client, camera_id, *item) for item in self._sinks.items()]
        for event in self._open_events.iterate_events(camera_id):
            tracker.record_event(event)
        tracker.set_failure("events", self._failure)
        self._notified_sinks.clear()
        self._catch_up_needed.set()

    def remove_camera(self, camera_id: str) -> None:
        del self._trackers[camera_id], self._feeds[camera_id]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._forward_live_events())
            tasks.create_task(self._catch_up_feeds())
            tasks.create_task(self._acknowledge_periodically())

    async def acknowledge_settled_events(self) -> None:
        """Store every cursor that has advanced. Raises ``TourwatchError``."""
        for feed in self._list_feeds():
            await feed.acknowledge_settled_events()

    async def _forward_live_events(self) -> None:
        backoff = Backoff("events", _MAX_RETRY_DELAY_SECONDS)
        async with self._client.watch_events(cursor=self._cursor, heartbeats=True) as updates:
            while True:
                try:
                    update = await anext(updates)
                except TourwatchError as error:
                    self._set_failure("no_server")
                    await asyncio.sleep(backoff.record_failure(str(error)))
                    continue
                if isinstance(update, Event):
                    self._forward_event(update, updates.cursor)
                elif isinstance(update, EventsMissed):
                    self._handle_missed_events()
                else:
                    self._handle_heartbeat(updates.cursor)
                    backoff.record_success()

    def _forward_event(self, event: Event, cursor: str) -> None:
        if self._open_events.record_event(event) and event.camera in self._trackers:
            for feed in self._feeds[event.camera]:
                if self._cursor:
                    feed.forward_event(event, cursor)
                elif event.phase is EventPhase.STARTED:
                    # Before the first heartbeat the server lists the open events, which a sink may have already.
                    feed.record_listed_start(event)
            self._trackers[event.camera].record_event(event)

    def _handle_missed_events(self) -> None:
        self._open_events.mark_unconfirmed()
        if self._cursor:
            for sink in self._sinks.values():
                sink.report_missed_events()
            for feed in self._list_feeds():
                feed.request_checkpoint()

    def _handle_heartbeat(self, cursor: str) -> None:
        """The server sends a heartbeat only after it has resent its open events."""
        for end_event in self._open_events.create_missing_ends():
            self._forward_event(end_event, "")
        self._cursor = cursor
        for feed in self._list_feeds():
            feed.record_heartbeat(cursor)
        self._set_failure(None)
        self._catch_up_needed.set()

    async def _catch_up_feeds(self) -> None:
        backoff = Backoff("stored cursors", _MAX_RETRY_DELAY_SECONDS)
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CATCH_UPS)

        async def catch_up_feed(feed: DurableFeed) -> None:
            async with semaphore:
                try:
                    await feed.catch_up(self._open_events.iterate_events(feed.camera_id), self._report_backlog_loss)
                except TourwatchError as error:  # the next heartbeat retries
                    backoff.record_failure(str(error))

        while await self._catch_up_needed.wait():
            self._catch_up_needed.clear()
            if self._cursor:
                await asyncio.gather(*(catch_up_feed(feed) for feed in self._list_feeds() if not feed.is_caught_up))

    def _report_backlog_loss(self, sink: Sink) -> None:
        """One report covers the backlogs of all cameras, since the live stream reports every later loss."""
        if sink not in self._notified_sinks:
            self._notified_sinks.add(sink)
            sink.report_missed_events()

    async def _acknowledge_periodically(self) -> None:
        backoff = Backoff("acknowledging events", _MAX_RETRY_DELAY_SECONDS)
        while True:
            await asyncio.sleep(_ACKNOWLEDGE_INTERVAL_SECONDS)
            try:
                await self.acknowledge_settled_events()
            except TourwatchError as error:
                await asyncio.sleep(backoff.record_failure(str(error)))
            else:
                backoff.record_success()

    def _list_feeds(self) -> list[DurableFeed]:
        return [feed for feeds in self._feeds.values() for feed in feeds]

    def _set_failure(self, reason: str | None) -> None:
        self._failure = reason
        for tracker in self._trackers.values():
            tracker.set_failure("events", reason)
