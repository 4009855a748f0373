import time

import pytest

from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch import Client, Heartbeat, InvalidArgumentError


def read_next_event(stream):
    return next(item for item in stream if not isinstance(item, Heartbeat))


def test_new_watcher_receives_the_open_events_of_its_camera(client):
    for camera in ("gate", "dock"):
        FrameFeeder(client, camera).train_models().send_moving_object(0.5, 20, 100)
    with client.watch_events("dock", heartbeats=True) as stream:
        event, heartbeat = next(stream), next(stream)
    assert (event.camera, event.kind, event.phase) == ("dock", "motion", "started")
    assert isinstance(heartbeat, Heartbeat)


def test_cursor_from_another_log_reports_missed_events(client, start_server):
    with Client(start_server().address) as other:
        cursor = EventCollector(other).cursor
    FrameFeeder(client).train_models().send_moving_object(0.5, 20, 100)
    with client.watch_events(cursor=cursor) as stream:
        assert [next(stream).kind, next(stream).kind] == ["events_missed", "motion"]


def test_malformed_cursor_is_rejected(client):
    with pytest.raises(InvalidArgumentError, match="'yesterday' is not a cursor"):
        next(client.watch_events(cursor="yesterday"))


def test_silence_starts_an_event_and_ends_the_others(client, clock):
    feeder = FrameFeeder(client).train_models()
    feeder.send_moving_object(0.5, 20, 100)
    with client.watch_events() as stream:
        assert read_next_event(stream).kind == "motion"
        clock.skip(31)
        silent, motion = read_next_event(stream), read_next_event(stream)
        assert (silent.kind, silent.phase, motion.end_reason) == ("stream_silent", "started", "no_longer_observed")
        feeder.send_frame()
        silence_end = read_next_event(stream)
    assert (silence_end.id, silence_end.end_reason) == (silent.id, "cleared")


def test_camera_with_one_frame_per_minute_is_not_silent(client, server, clock):
    feeder, collector = FrameFeeder(client), EventCollector(client)
    for _ in range(3):
        feeder.send_frame()
        clock.skip(60)
        feeder.time += 60
        time.sleep(0.3)  # longer than the interval of the periodic tasks
    assert collector.read_summaries() == []


def test_server_shutdown_ends_every_event(client, server):
    FrameFeeder(client).train_models().send_moving_object(0.5, 20, 100)
    with client.watch_events(timeout=5) as stream:
        start = read_next_event(stream)
        server.stop()
        end = read_next_event(stream)
    assert (end.id, end.end_reason) == (start.id, "restart")
