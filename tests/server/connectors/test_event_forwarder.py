"""Replays SDK output for a server that crashes or whose store fails, which an in-process server cannot do."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from tests.server.connectors.helpers import make_event, run_in_background, wait_until_async
from tourwatch import EventPhase, EventsMissed, Heartbeat, UnavailableError
from tourwatch_server.connectors.event_forwarder import EventForwarder
from tourwatch_server.connectors.sinks.base import QueuedSink
from tourwatch_server.connectors.status_tracker import StatusTracker


class FakeStream:
    """An event's cursor is its id and phase."""

    def __init__(self, *items):
        self.items, self.cursor = list(items), ""

    def __aiter__(self):
        return self

    async def __anext__(self):
        await wait_until_async(lambda: self.items)
        if isinstance(item := self.items.pop(0), Exception):
            raise item
        self.cursor = item.cursor if isinstance(item, Heartbeat) else format_message(item)
        return item


class FakeClient:
    def __init__(self, *backlog):
        self.live, self.backlog, self.cursors = FakeStream(Heartbeat("h0")), FakeStream(*backlog), []

    def watch_events(self, camera=None, *, heartbeats, cursor=None, consumer=None):
        return contextlib.nullcontext(self.backlog if consumer else self.live)

    async def acknowledge_events(self, consumer, cursor):
        self.cursors.append(cursor)


class RecordingSink(QueuedSink):
    def __init__(self, capacity):
        super().__init__("test", capacity)
        self.messages, self.semaphore = [], asyncio.Semaphore(100)

    async def deliver_message(self, message):
        await self.semaphore.acquire()
        self.messages.append(format_message(message))


def format_message(message):
    fields = message.to_dict()
    return f"{fields['id']} {fields['phase']}" if "id" in fields else fields["kind"]


@contextlib.asynccontextmanager
async def run_forwarder(client, capacity=100):
    sink = RecordingSink(capacity)
    forwarder = EventForwarder(client, {"test": sink})
    forwarder.add_camera("gate", StatusTracker("gate", lambda _: None))
    async with run_in_background(sink), run_in_background(forwarder):
        yield sink, forwarder


async def send_live_items(client, *items):
    client.live.items += items
    await wait_until_async(lambda: not client.live.items)


def test_after_missed_events_starts_are_deduplicated_and_lost_events_end():
    async def run_scenario():
        client = FakeClient(Heartbeat("h0"))
        async with run_forwarder(client) as (sink, _):
            await wait_until_async(lambda: client.cursors)
            await send_live_items(client, make_event("lost"), make_event("resent"), make_event("x", camera="other"))
            await send_live_items(
                client,
                UnavailableError("down"),
                EventsMissed(),
                make_event("resent"),
                make_event("new"),
                Heartbeat("h1"),
            )
            await sink.drain_queue(20)
            assert sink.messages == ["lost started", "resent started", "events_missed", "new started", "lost ended"]

    asyncio.run(run_scenario())


def test_loss_in_the_backlogs_of_several_cameras_is_reported_once():
    async def run_scenario():
        client = FakeClient()
        async with run_forwarder(client) as (sink, forwarder):
            forwarder.add_camera("roof", StatusTracker("roof", lambda _: None))
            for feed_count in (1, 2):
                client.backlog.items += [EventsMissed(), make_event(f"e{feed_count}"), Heartbeat("h1")]
                await wait_until_async(lambda count=feed_count: len(client.cursors) == count)
            assert sink.messages == ["events_missed", "e1 started", "e2 started"]

    asyncio.run(run_scenario())


def test_backlog_precedes_live_events_without_duplicates_and_its_lost_events_end():
    async def run_scenario():
        client = FakeClient()
        async with run_forwarder(client) as (sink, _):
            await send_live_items(client, make_event("both"), make_event("live"))
            client.backlog.items += [make_event("old"), EventsMissed(), make_event("both"), Heartbeat("h1")]
            await wait_until_async(lambda: client.cursors)
            assert sink.messages == ["events_missed", "old started", "both started", "old ended", "live started"]

    asyncio.run(run_scenario())


@pytest.mark.parametrize("backlog_content", ["nothing", "end", "start and end", "error"])
def test_open_event_that_ends_before_a_new_consumer_is_created_has_its_start_delivered(backlog_content):
    async def run_scenario():
        client, start = FakeClient(), make_event("early")
        end = replace(start, phase=EventPhase.ENDED)
        backlogs = {"nothing": [], "end": [end], "start and end": [start, end], "error": [UnavailableError("slow")]}
        client.live.items.insert(0, start)
        async with run_forwarder(client) as (sink, _):
            await send_live_items(client, end)
            client.backlog.items += [*backlogs[backlog_content], Heartbeat("h1")]
            await wait_until_async(lambda: "early ended" in sink.messages)
            await sink.drain_queue(20)
            assert sink.messages == ["early started", "early ended"]

    asyncio.run(run_scenario())


def test_failing_store_delays_no_live_event_and_skips_no_backlog():
    async def run_scenario():
        client = FakeClient(UnavailableError("the store is failing"))
        async with run_forwarder(client) as (sink, forwarder):
            await wait_until_async(lambda: not client.backlog.items)
            await send_live_items(client, make_event("live"))
            await wait_until_async(lambda: sink.messages == ["live started"])
            await forwarder.acknowledge_settled_events()
            assert not client.cursors
            client.backlog.items += [make_event("old"), make_event("live"), Heartbeat("h2")]
            await send_live_items(client, Heartbeat("h1"))
            await wait_until_async(lambda: client.cursors == ["h2"])
            assert sink.messages == ["live started", "old started", "live started"]

    asyncio.run(run_scenario())


def test_cursor_passes_a_dropped_event_only_after_its_report_is_delivered():
    async def run_scenario():
        client = FakeClient(Heartbeat("h0"))
        async with run_forwarder(client, capacity=1) as (sink, forwarder):
            await wait_until_async(lambda: client.cursors)
            sink.semaphore = asyncio.Semaphore(0)
            for name in ("e1", "e2", "e3"):
                await send_live_items(client, make_event(name))
            for count, expected_cursor in enumerate(("h0", "e2 started", "e3 started"), 1):
                sink.semaphore.release()
                await wait_until_async(lambda: len(sink.messages) == count)  # noqa: B023
                await forwarder.acknowledge_settled_events()
                assert client.cursors[-1] == expected_cursor
            assert sink.messages == ["e1 started", "dropped", "e3 started"]

    asyncio.run(run_scenario())
