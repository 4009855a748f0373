from operator import attrgetter

import numpy as np
import pytest

from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch import Zone

STATIONARY_BOX = (200, 150, 50, 30)


@pytest.fixture
def fixed_camera(client):
    return FrameFeeder(client, stationary_seconds=2).train_models(), EventCollector(client)


@pytest.fixture
def touring_camera(client):
    return FrameFeeder(client, presets=("north", "south")).train_models(), EventCollector(client)


def test_moving_object_is_one_event_despite_a_gap(fixed_camera):
    feeder, collector = fixed_camera
    feeder.send_moving_object(1, 20, 100)
    feeder.send_dwell(1)
    feeder.send_moving_object(1, 80, 100)
    feeder.send_dwell(3.5)
    start, end = collector.read_events()
    assert (start.kind, start.phase, end.phase, end.end_reason) == ("motion", "started", "ended", "cleared")
    assert start.id == end.id
    assert start.blobs[0].box == pytest.approx((26, 100, 16, 40), abs=4)


def test_event_has_the_frame_and_blobs_of_its_response(client):
    zones = [Zone("left", [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]), Zone("right", [(0.5, 0), (1, 0), (1, 1), (0.5, 1)])]
    feeder, collector = FrameFeeder(client, zones=zones).train_models(), EventCollector(client)
    verdicts = [feeder.send_frame((20 + 3 * index, 100, 16, 40)) for index in range(6)]
    (event,) = collector.read_events()
    (verdict,) = (verdict for verdict in verdicts if verdict.frame_id == event.frame_id)
    get_fields = attrgetter("box", "area", "centre", "score", "stationary", "zones")
    assert list(map(get_fields, event.blobs)) == list(map(get_fields, verdict.blobs))
    assert (event.zone, list(event.blobs[0].zones)) == ("left", ["left"])


def test_object_on_three_visits_is_one_event(touring_camera):
    feeder, collector = touring_camera
    for visit in range(3):
        feeder.send_moving_object(1, 20 + 90 * visit, 100)
        feeder.time += 10
        feeder.send_dwell(1, view=1)
    assert collector.read_summaries() == ["motion started north"]
    feeder.send_dwell(1)
    feeder.send_dwell(0.3, view=1)
    assert collector.read_summaries() == ["motion ended north cleared"]


def test_single_frame_visits_start_and_end_events(client):
    feeder, collector = FrameFeeder(client), EventCollector(client)
    summaries = []
    for boxes in [(), (), (), (), [(50, 100, 16, 40)], [(150, 100, 16, 40)], ()]:
        feeder.time += 30
        feeder.send_frame(*boxes)
        summaries.append(collector.read_summaries())
    assert summaries == [[], [], [], [], ["motion started north"], [], ["motion ended north cleared"]]


def test_blob_in_one_frame_raises_no_event(fixed_camera):
    feeder, collector = fixed_camera
    assert feeder.send_frame((100, 60, 50, 50)).blobs
    feeder.send_dwell(1)
    assert collector.read_summaries() == []


@pytest.mark.parametrize("flake_count", [3, 15, 80])
def test_snow_raises_no_event_but_an_object_in_snow_does(fixed_camera, flake_count):
    feeder, collector = fixed_camera
    rng = np.random.default_rng(flake_count)

    def create_snow_boxes():
        return [(rng.integers(310), rng.integers(230), 6, 8) for _ in range(flake_count)]

    assert sum(len(feeder.send_frame(*create_snow_boxes()).blobs) for _ in range(60)) > 30 * flake_count
    assert collector.read_summaries() == []
    for step in range(10):
        feeder.send_frame(*create_snow_boxes(), (20 + 3 * step, 100, 20, 50))
    assert collector.read_summaries() == ["motion started north"]


def test_stationary_object_is_reported_once_and_the_next_object_gets_a_new_event(fixed_camera):
    feeder, collector = fixed_camera
    feeder.send_dwell(7, STATIONARY_BOX)
    assert collector.read_summaries() == ["motion started north", "stationary started north"]
    for step in range(5):
        feeder.send_frame(STATIONARY_BOX, (20 + 3 * step, 100, 16, 40))
    assert collector.read_summaries() == ["motion ended north cleared", "motion started north"]
    feeder.send_dwell(3.5)
    assert collector.read_summaries() == ["stationary ended north cleared", "motion ended north cleared"]


@pytest.mark.parametrize(
    "remove",
    [
        lambda client: client.register_pose("gate", "north", zones=[Zone("new", [(0, 0), (1, 0), (0, 1)])]),
        lambda client: client.reset_preset("gate", "north"),
        lambda client: client.delete_preset("gate", "north"),
        lambda client: client.delete_camera("gate"),
    ],
    ids=["zone", "reset", "preset", "camera"],
)
def test_event_ends_when_its_zone_preset_or_camera_is_deleted(client, fixed_camera, remove):
    feeder, collector = fixed_camera
    feeder.send_moving_object(1, 20, 100)
    remove(client)
    assert collector.read_summaries() == ["motion started north", "motion ended north deleted"]


def test_skipped_preset_is_lost_after_three_revisit_intervals(touring_camera):
    feeder, collector = touring_camera

    def send_round(*views):
        for view in views:
            feeder.send_moving_object(0.5, 20, 100) if view == 0 else feeder.send_dwell(0.5, view=view)
        feeder.time += 20

    for _ in range(4):
        send_round(0, 1)
    send_round(1)
    send_round(1)
    assert collector.read_summaries() == ["motion started north"]
    send_round(1)
    send_round(1)
    assert collector.read_summaries() == ["motion ended north no_longer_observed", "view_lost started north"]
    feeder.send_dwell(0.3)
    assert collector.read_summaries() == ["view_lost ended north cleared"]


def test_intruder_gets_its_own_event_while_another_object_moves(fixed_camera):
    feeder, collector = fixed_camera
    for step in range(30):
        second = [(280 - 3 * step, 170, 16, 40)] if step >= 15 else []
        verdict = feeder.send_frame((20 + 3 * step, 60, 16, 40), *second)
    first_start, first_end, second_start = collector.read_events()
    assert (first_end.id, first_end.end_reason) == (first_start.id, "cleared")
    upper, lower = sorted(verdict.blobs, key=lambda blob: blob.box.y)
    assert upper.track_id != lower.track_id
    assert [blob.track_id for blob in first_start.blobs] == [upper.track_id]
    assert [blob.track_id for blob in second_start.blobs] == [lower.track_id]


def test_next_intruder_is_reported_as_promptly_as_the_first(fixed_camera):
    feeder, collector = fixed_camera
    for step in range(20):
        feeder.send_frame((20 + 3 * step, 60, 16, 40), *([(280 - 3 * step, 170, 16, 40)] if step >= 10 else []))
    first_start, _, second_start = collector.read_events()
    assert second_start.timestamp - first_start.timestamp == pytest.approx(1.0, abs=0.01)


def test_busy_road_is_rate_limited_but_an_intruder_beside_it_is_not(fixed_camera):
    feeder, collector = fixed_camera

    def get_car_boxes(step):
        return [(x, 60, 30, 16) for x in range(12 * (step % 10), 290, 120)]  # a car enters every second

    for step in range(300):
        feeder.send_frame(*get_car_boxes(step))
    assert collector.read_summaries().count("motion started north") == 11
    for step in range(5):
        feeder.send_frame(*get_car_boxes(step), (150 + 3 * step, 170, 16, 40))
    _, start = collector.read_events()
    assert [blob.box.y for blob in start.blobs] == [pytest.approx(170, abs=4)]


def test_every_phase_has_a_capture_time_and_the_preset_name(client, touring_camera):
    feeder, collector = touring_camera
    client.register_pose("gate", "north", name="North gate")
    for end_event in (lambda: feeder.send_dwell(1), lambda: client.delete_preset("gate", "north")):
        feeder.send_moving_object(1, 20, 100)
        feeder.send_dwell(1, view=1)
        end_event()
        last_time = feeder.time
        feeder.send_frame(view=1)
        start, end = collector.read_events()
        assert (start.preset_name, end.preset_name) == ("North gate", "North gate")
        assert start.timestamp < end.timestamp == last_time
        assert end.frame_id
