"""Schedules, SetArmed and HoldTour, through a real server."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.programs import wait_until
from tests.server.scenes import EventCollector, FrameFeeder
from tests.server.tour.harness import A, B, CameraHarness, D
from tests.tools import read_doc_examples
from tourwatch import InvalidArgumentError, NotFoundError, Period, Schedule, Tripwire, Zone
from tourwatch_server.domain.events import EventKind

NIGHT = Schedule("Asia/Kolkata", [Period(["friday"], "22:00", "06:00")])
CRATE = (200, 150, 40, 28)
LEFT_HALF, RIGHT_HALF = ([(x, 0), (x + 0.5, 0), (x + 0.5, 1), (x, 1)] for x in (0, 0.5))


def set_local_time(clock, text):
    clock.skip(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(NIGHT.time_zone)).timestamp() - clock.wall())


def test_schedule_arms_and_disarms_while_an_object_is_present(client, clock):
    set_local_time(clock, "2100-01-01 21:59")  # a Friday
    assert not client.configure_camera("gate", schedule=NIGHT, silence_seconds=1e6).armed
    feeder, collector = FrameFeeder(client).train_models(), EventCollector(client)
    assert feeder.send_moving_object(1, 20, 100).blobs
    assert (collector.read_summaries(), client.list_presets("gate")[0].frames_learnt) == ([], 40)
    clock.skip(60)
    feeder.send_moving_object(1, 50, 100)
    assert collector.read_summaries() == ["motion started north"]
    clock.skip(8 * 3600)
    assert wait_until(collector.read_summaries) == ["motion ended north no_longer_observed"]
    assert (client.list_cameras()[0].armed, client.list_cameras()[0].health.state) == (False, "watching")


def test_zone_needs_its_own_schedule_and_its_camera_to_be_armed(client, clock):
    set_local_time(clock, "2100-01-01 12:00")
    client.register_pose("gate", "north", zones=[Zone("yard", LEFT_HALF, schedule=NIGHT), Zone("fence", RIGHT_HALF)])
    feeder, collector = FrameFeeder(client).train_models(), EventCollector(client)
    for step in range(10):
        feeder.send_frame((20 + 3 * step, 100, 16, 40), (200 + 3 * step, 100, 16, 40))
    assert collector.read_summaries() == ["motion started north fence"]
    assert [zone.armed for zone in client.list_presets("gate")[0].zones] == [False, True]
    client.set_armed("gate", False)
    assert collector.read_summaries() == ["motion ended north fence no_longer_observed"]
    assert [zone.armed for zone in client.list_presets("gate")[0].zones] == [False, False]


def test_override_replaces_the_schedule_until_it_expires_or_is_cleared(client, clock):
    set_local_time(clock, "2100-01-01 12:00")
    version = client.configure_camera("gate", schedule=NIGHT).version
    camera = client.set_armed("gate", True, duration_seconds=600)
    assert (camera.armed, camera.version) == (True, version)
    assert camera.arming_override.expires.timestamp() == pytest.approx(clock.wall() + 600, abs=10)
    clock.skip(600)
    assert (client.list_cameras()[0].armed, client.list_cameras()[0].arming_override) == (False, None)
    assert client.set_armed("gate", True).arming_override.expires is None
    assert client.configure_camera("gate", sensitivity=0.6).armed
    assert not client.set_armed("gate", None).armed


@pytest.mark.parametrize(("armed", "expected"), [(True, {"motion", "line_crossed"}), (False, set())])
def test_tripwire_follows_the_arming_of_its_camera(client, armed, expected):
    client.register_pose("gate", "north", tripwires=[Tripwire("line", [(0.25, 0), (0.25, 1)])])
    client.set_armed("gate", armed)
    feeder, collector = FrameFeeder(client).train_models(), EventCollector(client)
    feeder.send_moving_object(3.5, 20, 100)
    assert {event.kind for event in collector.read_events()} == expected


@pytest.mark.parametrize("is_armed", [True, False])
@pytest.mark.parametrize("kind", ["stationary", "object_left"])
def test_events_of_motionless_objects_follow_the_arming_of_their_camera(client, kind, is_armed):
    feeder = FrameFeeder(client, stationary_seconds=1, left_object_seconds=3)
    feeder.train_models()
    client.set_armed("gate", is_armed)
    collector = EventCollector(client)
    feeder.send_dwell(5, CRATE)
    kinds = {event.kind for event in collector.read_events()}
    assert kind in kinds if is_armed else not kinds


@pytest.mark.parametrize(("is_armed", "expected"), [(True, ["object_removed happened north"]), (False, [])])
def test_object_removed_follows_the_arming_of_its_camera(server, client, is_armed, expected):
    client.register_pose("gate", "north")
    client.set_armed("gate", is_armed)
    collector = EventCollector(client)
    server.service.cameras["gate"].events.emit_instant_event(EventKind.OBJECT_REMOVED, "north")
    assert collector.read_summaries() == expected


def test_disarming_ends_the_events_of_a_left_object_and_arming_reports_it_again(client):
    feeder = FrameFeeder(client, stationary_seconds=1, left_object_seconds=3).train_models()
    collector, kinds = EventCollector(client), ("motion", "object_left", "stationary")
    feeder.send_dwell(5, CRATE)
    assert sorted(collector.read_summaries()) == [f"{kind} started north" for kind in kinds]
    client.set_armed("gate", False)
    feeder.send_dwell(1, CRATE)
    assert sorted(collector.read_summaries()) == [f"{kind} ended north no_longer_observed" for kind in kinds]
    client.set_armed("gate", True)
    feeder.send_dwell(1, CRATE)
    assert sorted(collector.read_summaries()) == ["object_left started north", "stationary started north"]


def test_health_events_continue_while_disarmed(client, clock):
    FrameFeeder(client).send_dwell(1)
    client.set_armed("gate", False)
    collector = EventCollector(client)
    clock.skip(30)
    assert wait_until(collector.read_summaries) == ["stream_silent started"]


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), 1e9])
def test_invalid_duration_is_refused(client, seconds):
    client.configure_camera("gate")
    with pytest.raises(InvalidArgumentError, match="duration_seconds is"):
        client.set_armed("gate", False, duration_seconds=seconds)
    with pytest.raises(InvalidArgumentError, match="duration_seconds is"):
        client.hold_tour("gate", seconds)
    assert client.list_cameras()[0].armed


def test_unknown_camera_is_not_created(client):
    with pytest.raises(NotFoundError):
        client.set_armed("gate", False)
    with pytest.raises(NotFoundError):
        client.hold_tour("gate", 60)


@pytest.fixture
def harness(client):
    """A tour of two discovered presets, with a round of 21 s, that is at view-2."""
    harness = CameraHarness(client, discover_presets=True, relearn_seconds=20)
    for view in (A, B) * 3:
        harness.send_visit(view)
    return harness


@pytest.mark.parametrize("view", [B, D], ids=["at a preset", "at an unknown view"])
def test_held_tour_raises_no_event_and_changes_no_preset(client, harness, view):
    assert client.hold_tour("gate", 200).health.state == "held"
    harness.send_dwell(view, frame_count=75, gap_seconds=2)
    assert [preset.health.state for preset in client.list_presets("gate")] == [
        "held",
        "watching" if view is B else "held",
    ]
    assert client.hold_tour("gate", 0).health.state == "watching"
    for pose in (B, A, B, A):
        assert harness.send_visit(pose).status == "ok"
    assert harness.read_events() == []


@pytest.mark.parametrize("expires_by", ["server clock", "capture time"])
def test_tour_that_does_not_resume_is_reported_after_its_hold_expires(client, clock, harness, expires_by):
    client.configure_camera("gate", silence_seconds=60)
    client.hold_tour("gate", 40)
    harness.send_frame(B)
    if expires_by == "server clock":
        clock.skip(40)
    else:
        harness.send_dwell(B, frame_count=20, gap_seconds=2)
    harness.send_dwell(B, frame_count=28, gap_seconds=2)
    assert (harness.read_events(), client.list_cameras()[0].hold_expires) == ([], None)
    harness.send_dwell(B, frame_count=6, gap_seconds=2)
    assert harness.read_events() == ["view_lost started view-1"]


def test_frozen_stream_is_reported_during_a_hold(client, harness):
    client.hold_tour("gate", 200)
    harness.send_dwell(harness.render_image(B), frame_count=18, gap_seconds=2)
    assert (harness.read_events(), client.list_cameras()[0].health.state) == (["stream_frozen started"], "frozen")


def test_documented_examples_run(server, client):
    for code in read_doc_examples("schedules.md", "python"):
        exec(code.replace("127.0.0.1:50051", server.address))
    (camera,) = client.list_cameras()
    assert (camera.schedule.time_zone, camera.arming_override, camera.health.state) == ("Europe/Paris", None, "held")
