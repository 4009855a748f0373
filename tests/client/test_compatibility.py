"""An old client with this server, and this client with a newer server."""

import json
import pickle

import grpc
import pytest

import tourwatch
from tourwatch._wire import calls, decode, encode
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.domain.events import Event, EventKind, EventPhase


@pytest.fixture
def cursor(server, client):
    """A cursor that is followed by one event of each newer kind, and a motion event."""
    with client.watch_events(heartbeats=True) as watch:
        cursor = next(watch).cursor
    for event_id, kind, phase, preset_id in [
        ("camera", EventKind.DETECTION_STALLED, EventPhase.STARTED, ""),
        ("preset", EventKind.DETECTION_STALLED, EventPhase.STARTED, "north"),
        ("line", EventKind.LINE_CROSSED, EventPhase.HAPPENED, "north"),
        ("left", EventKind.OBJECT_LEFT, EventPhase.STARTED, "north"),
        ("removed", EventKind.OBJECT_REMOVED, EventPhase.HAPPENED, "north"),
        ("motion", EventKind.MOTION, EventPhase.STARTED, "north"),
        ("camera", EventKind.DETECTION_STALLED, EventPhase.ENDED, ""),
    ]:
        server.service.context.events.publish_event(Event(event_id, kind, phase, "gate", preset_id))
    return cursor


def read_backlog(server, **fields):
    """Return the id and kind of each event that a raw WatchEvents request gets before its first heartbeat."""
    with grpc.insecure_channel(server.address) as channel:
        request, events = pb.WatchEventsRequest(**fields).SerializeToString(), []
        for data in channel.unary_stream(calls.get_method_path("WatchEvents"))(request, timeout=20):
            response = pb.WatchEventsResponse.FromString(data)
            if response.HasField("heartbeat"):
                break
            events.append((response.event.event_id, decode.decode_event(response.event).kind))
    return events


def test_a_watcher_without_accepted_kinds_gets_only_the_original_kinds(server, cursor):
    open_events = [("preset", "view_lost"), ("motion", "motion")]
    assert read_backlog(server) == open_events
    stalled = ("camera", "stream_silent")
    assert read_backlog(server, cursor=cursor) == [stalled, *open_events, stalled]


def test_accepted_kinds_filter_the_stream(server, cursor):
    accepted_kinds = [pb.EVENT_KIND_LINE_CROSSED, 99]
    assert read_backlog(server, cursor=cursor, accepted_kinds=accepted_kinds) == [("line", "line_crossed")]


def test_the_sdk_accepts_every_kind(sdk, cursor):
    with sdk.watch_events(cursor=cursor) as watch:
        kinds = [next(watch).kind for _ in range(5)]
    assert kinds == ["detection_stalled", "detection_stalled", "line_crossed", "object_left", "object_removed"]


def test_unknown_enum_values_are_decoded():
    event = decode.decode_event(pb.Event(kind=99, phase=98, end_reason=97, direction=96))
    fields = json.loads(json.dumps(event.to_dict()))
    assert [fields[name] for name in ("kind", "phase", "end_reason", "direction")] == [
        f"unknown_{number}" for number in (99, 98, 97, 96)
    ]
    assert pickle.loads(pickle.dumps(event)) == event
    assert decode.decode_verdict(tourwatch.Verdict, "gate", pb.SubmitFrameResponse(status=50)).status == "unknown_50"
    camera = decode.decode_camera(pb.Camera(status=50, health={"state": 51}, settings={"algorithm": 52}))
    assert (camera.health.state, camera.settings["algorithm"]) == ("unknown_51", "unknown_52")
    with pytest.raises(ValueError, match="moton"):
        tourwatch.EventKind("moton")


def test_a_zone_with_unknown_enum_values_is_written_back_unchanged():
    zone = pb.Zone(name="a", kind=7, anchor=8, polygon={}, schedule={"periods": [{"days": [9]}]})
    assert encode.encode_zone(decode.decode_preset(pb.Preset(zones=[zone])).zones[0]) == zone
