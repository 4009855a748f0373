import json
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import tourwatch
from tests.client.scene import BOX, train_preset, trigger_motion
from tests.programs import wait_until
from tourwatch import EventsMissed, Heartbeat
from tourwatch._transport import events
from tourwatch._transport.retries import RetryPolicy
from tourwatch.v1 import background_subtraction_pb2 as pb


def read_next_event(watch):
    return next(item for item in watch if not isinstance(item, Heartbeat))


def test_an_event_starts_and_ends_and_a_cursor_resumes(sdk):
    train_preset(sdk)
    trigger_motion(sdk)
    with sdk.watch_events("gate", heartbeats=True) as watch:
        started = next(watch)
        assert next(watch).cursor == watch.cursor
    assert (started.kind, started.phase, started.camera, started.preset) == ("motion", "started", "gate", "north")
    assert started.blobs[0].box == pytest.approx(BOX, abs=2)
    sdk.delete_camera("gate")
    ended = next(sdk.watch_events(cursor=watch.cursor))
    line = json.loads(json.dumps(ended.to_dict()))
    assert (line["id"], line["phase"], line["end_reason"], line["zone"]) == (started.id, "ended", "deleted", None)
    assert line["time"].endswith("+00:00")


def test_nothing_is_lost_while_the_connection_is_down(server, proxy, client, connect):
    train_preset(client)
    watch = connect(proxy.address).watch_events(heartbeats=True, timeout=0.3)
    assert isinstance(next(watch), Heartbeat)
    proxy.upstream = None
    proxy.drop_connections()
    trigger_motion(client)
    client.delete_camera("gate")
    with pytest.raises(tourwatch.UnavailableError):
        next(watch)
    proxy.upstream = server.address
    time.sleep(1.3)  # longer than the channel's maximum reconnect backoff
    assert [read_next_event(watch).phase for _ in range(2)] == ["started", "ended"]


def test_an_unknown_cursor_yields_events_missed(start_server, proxy, connect):
    watch = connect(proxy.address).watch_events(heartbeats=True)
    next(watch)
    proxy.upstream = start_server().address
    proxy.drop_connections()
    assert next(watch) == EventsMissed()


def test_heartbeat_timeout_raises_unavailable(proxy, connect, monkeypatch):
    watch = connect(proxy.address, retry=False).watch_events(heartbeats=True)
    next(watch)
    monkeypatch.setattr(events, "HEARTBEAT_TIMEOUT_SECONDS", 0.2)
    proxy.drop_responses = True
    with pytest.raises(tourwatch.UnavailableError, match="no heartbeat"):
        next(watch)


@pytest.mark.parametrize("is_unavailable", [False, True])
def test_another_thread_can_stop_a_watch(server, closed_address, connect, is_unavailable):
    sdk = connect(closed_address if is_unavailable else server.address, timeout=float("inf"))
    watches = sdk.watch_events(), sdk.watch_events()
    with ThreadPoolExecutor() as pool:
        first, second = (pool.submit(list, watch) for watch in watches)
        time.sleep(0.2)
        watches[0].close()
        assert first.result(10) == []
        assert not second.done()
        sdk.close()
        assert second.result(10) == []


def test_an_interrupted_open_event_listing_yields_events_missed():
    state = events.WatchState(None, None, False, RetryPolicy(1, retry=True))
    event = pb.Event(event_id="a", kind=pb.EVENT_KIND_MOTION, phase=pb.EVENT_PHASE_STARTED)
    listed = pb.WatchEventsResponse(event=event).SerializeToString()
    state.build_request()
    assert [item.kind for item in state.parse_response(listed)] == ["motion"]
    state.build_request()
    assert [item.kind for item in state.parse_response(listed) + state.parse_response(listed)] == [
        "events_missed",
        "motion",
        "motion",
    ]


def test_a_consumer_resumes_after_what_it_acknowledged(sdk):
    train_preset(sdk)
    with sdk.watch_events(consumer="vms", heartbeats=True) as watch:
        assert next(watch).kind == "heartbeat"
    trigger_motion(sdk)
    sdk.reset_preset("gate", "north")
    with sdk.watch_events(consumer="vms") as watch:
        started = next(watch)
        sdk.acknowledge_events("vms", watch.cursor)
    with sdk.watch_events(consumer="vms") as watch:
        ended = next(watch)
    assert (started.phase, ended.phase, ended.id) == ("started", "ended", started.id)


def test_a_stored_event_has_its_image_and_track(sdk):
    train_preset(sdk)
    [blob] = trigger_motion(sdk).blobs
    wait_until(lambda: sdk.list_events("gate"))
    [event] = sdk.list_events("gate", kinds=["motion"], since=time.time() - 600)
    frame = sdk.get_event_frame(event.id)
    assert event.blobs[0].track_id == frame.blobs[0].track_id == blob.track_id > 0
    assert frame.blobs[0].box == pytest.approx(BOX, abs=2)
    image = cv2.imdecode(np.frombuffer(sdk.get_event_image(event.id), np.uint8), cv2.IMREAD_COLOR)
    assert image.shape == (frame.height, frame.width, 3)
