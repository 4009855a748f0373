"""The event log while its store lags, which real databases do too briefly to test."""

import asyncio
import contextlib
import random

import pytest

from tourwatch_server.domain.events import Event, EventKind, EventPhase, WatchSignal
from tourwatch_server.events.log import EventLog, LogEntry


def create_stored_log(*entries):
    log = EventLog()
    log.on_publish = lambda: None
    log.load_stored_log("origin", len(entries), list(entries), [])
    return log


def publish_events(log, *event_ids, phase=EventPhase.HAPPENED):
    for event_id in event_ids:
        log.publish_event(Event(event_id=event_id, kind=EventKind.MOTION, phase=phase, camera_id="gate"))


def read_events(log, cursor):
    """The ids of the events after a cursor, with "missed" for a gap, and the cursor after them."""

    async def read_until_heartbeat():
        event_ids = []
        async for update in log.watch_events("", cursor):
            if update.content is WatchSignal.HEARTBEAT:
                return event_ids, update.cursor
            event_ids.append("missed" if update.content is WatchSignal.EVENTS_MISSED else update.content.event_id)
        raise AssertionError("the watch ended")

    return asyncio.run(read_until_heartbeat())


@pytest.fixture
def unstored_log():
    """A log that has sent a watcher two events and stored neither, and that watcher's cursor."""
    log = create_stored_log()
    publish_events(log, "a", "b")
    event_ids, cursor = read_events(log, "origin-0")
    assert event_ids == ["a", "b"]
    return log, cursor


def test_events_delivered_before_they_were_stored_are_not_repeated_on_any_replica(unstored_log):
    log, cursor = unstored_log
    other_log = create_stored_log()
    publish_events(other_log, "x")
    publish_events(log, "c")
    entries = [*other_log.get_unstored_entries(9), *log.get_unstored_entries(9)]
    log.append_stored_entries(entries)
    for replica_log in (log, create_stored_log(*entries)):
        assert read_events(replica_log, cursor) == (["x", "c"], "origin-4")


def test_a_cursor_past_events_that_were_never_stored_reports_missed_events(unstored_log):
    log, cursor = unstored_log
    assert read_events(create_stored_log(*log.get_unstored_entries(1)), cursor) == (["missed"], "origin-1")


def test_a_long_outage_keeps_memory_bounded_and_retains_unpaired_starts_and_ends(monkeypatch):
    monkeypatch.setattr("tourwatch_server.events.log.MAX_RETAINED_EVENTS", 10)
    log = create_stored_log()
    publish_events(log, "still open", phase=EventPhase.STARTED)
    publish_events(log, "stored as open", phase=EventPhase.ENDED)
    _, cursor = read_events(log, "origin-0")
    for number in range(100):
        for phase in (EventPhase.STARTED, EventPhase.ENDED):
            publish_events(log, str(number), phase=phase)
    entries = log.get_unstored_entries(999)
    assert len(entries) <= 30
    assert [entry.event and entry.event.event_id for entry in entries[:3]] == ["still open", "stored as open", None]
    for replica_log in (log, create_stored_log(*entries[:10])):
        assert "missed" in read_events(replica_log, cursor)[0]
    assert read_events(log, cursor)[0][-4:] == ["99", "99", "missed", "still open"]


def test_no_cursor_passes_a_gap_before_the_watcher_is_told_of_it():
    log = create_stored_log()
    publish_events(log, "before")
    log.publish_event(None)
    publish_events(log, "after")
    log.append_stored_entries(log.get_unstored_entries(9))

    async def read_cursors():
        updates = log.watch_events("", "origin-0")
        return [(await anext(updates)).cursor for _ in range(4)]

    assert asyncio.run(read_cursors()) == ["origin-1", "origin-1", "", "origin-3"]
    assert read_events(log, "origin-1") == (["after", "missed"], "origin-3")
    assert read_events(log, "origin-3") == ([], "origin-3")


class SimulatedSite:
    """Two replicas that share a stored log, and one watcher that may disconnect after any update."""

    def __init__(self):
        self.entries, self.logs = [], [create_stored_log(), create_stored_log()]
        self.cursor, self.published_ids, self.received_ids = "origin-0", set(), set()
        self.lost_ids, self.unreported_ids = set(), set()

    def publish_event(self, index):
        self.published_ids.add(event_id := str(len(self.published_ids)))
        publish_events(self.logs[index], event_id)

    def store_entries(self, index, max_count):
        log = self.logs[index]
        self.entries += log.get_unstored_entries(max_count)
        log.append_stored_entries(self.entries[log.position :])

    def kill_replica(self, index):
        lost_ids = {entry.event.event_id for entry in self.logs[index].get_unstored_entries(999)}
        self.lost_ids |= lost_ids
        self.unreported_ids |= lost_ids
        self.entries.append(LogEntry("-", 0, None))
        self.logs[index] = create_stored_log(*self.entries)

    async def read_updates(self, index, max_count):
        self.store_entries(index, 0)
        async with contextlib.aclosing(self.logs[index].watch_events("", self.cursor)) as updates:
            for _ in range(max_count):
                cursor, content = await anext(updates)
                self.cursor = cursor or self.cursor
                if content is WatchSignal.HEARTBEAT:
                    return
                if content is WatchSignal.EVENTS_MISSED:
                    self.unreported_ids.clear()
                else:
                    self.received_ids.add(content.event_id)


def test_under_random_kills_and_disconnections_every_stored_event_arrives_and_every_loss_is_reported():
    async def run_scenario(rng):
        site = SimulatedSite()
        for _ in range(60):
            index, choice = rng.randrange(2), rng.random()
            if choice < 0.4:
                site.publish_event(index)
            elif choice < 0.65:
                site.store_entries(index, rng.randrange(1, 4))
            elif choice < 0.7:
                site.kill_replica(index)
            else:
                await site.read_updates(index, rng.randrange(1, 6))
        for index in (0, 1):
            site.store_entries(index, 999)
        await site.read_updates(0, 999)
        return site

    for seed in range(300):
        site = asyncio.run(run_scenario(random.Random(seed)))
        assert site.published_ids - site.lost_ids <= site.received_ids, seed
        assert site.unreported_ids <= site.received_ids, seed
