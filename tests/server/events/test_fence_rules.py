import pytest

from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch import Tripwire, Zone
from tourwatch_server.domain.events import CrossingDirection
from tourwatch_server.events.tripwires import find_crossing

UPWARD_LINE = [(0.5, 0.9), (0.5, 0.5)]  # at x = 160, from y = 216 to y = 120
UPPER_HALF = [(0, 0), (1, 0), (1, 0.5), (0, 0.5)]


def read_crossings(collector):
    return [(event.tripwire, event.direction) for event in collector.read_events() if event.kind == "line_crossed"]


def send_walk(feeder, xs, y=130, **options):
    for x in xs:
        feeder.send_frame((x, y, 16, 40), **options)


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        ("both", ["left_to_right", "right_to_left"]),
        ("left_to_right", ["left_to_right"]),
        ("right_to_left", ["right_to_left"]),
    ],
)
def test_tripwire_reports_each_crossing_in_its_direction(client, direction, expected):
    feeder = FrameFeeder(client, tripwires=[Tripwire("fence", UPWARD_LINE, direction)]).train_models()
    collector = EventCollector(client)
    send_walk(feeder, [*range(120, 180, 4), *range(180, 120, -4)])
    assert read_crossings(collector) == [("fence", value) for value in expected]


@pytest.mark.parametrize(
    ("xs", "y"),
    [(range(120, 190, 4), 50), ([*range(120, 152, 4), *[150, 154] * 10, *range(152, 120, -4)], 130)],
    ids=["past its end", "standing on it"],
)
def test_tripwire_ignores_an_object_that_does_not_cross(client, xs, y):
    feeder = FrameFeeder(client, tripwires=[Tripwire("fence", UPWARD_LINE)]).train_models()
    collector = EventCollector(client)
    send_walk(feeder, xs, y)
    assert collector.read_summaries() == ["motion started north"]


def test_tripwire_follows_the_scene_and_works_outside_the_zones(client):
    options = {"tripwires": [Tripwire("fence", UPWARD_LINE)], "zones": [Zone("roof", UPPER_HALF)]}
    feeder, collector = FrameFeeder(client, **options).train_models(), EventCollector(client)
    feeder.time += 10
    feeder.send_dwell(1, right=0.05)  # the line is now at x = 144
    send_walk(feeder, range(110, 148, 3), right=0.05)  # the foot point stops at x = 154
    assert collector.read_summaries() == ["line_crossed happened north"]


def test_step_across_two_segments_of_a_polyline_is_no_crossing():
    segments = [(0j, 1 + 2j), (1 + 2j, 2 + 0j)]
    assert find_crossing(-1 + 1j, 3 + 1j, segments) is None
    assert find_crossing(1 + 1j, 1 + 3j, segments) is CrossingDirection.LEFT_TO_RIGHT  # through the vertex


@pytest.mark.parametrize(
    ("anchor", "y", "expected_zones"), [("overlap", 100, ["yard"]), ("foot", 100, []), ("foot", 70, ["yard"])]
)
def test_foot_anchor_ignores_a_head_in_front_of_the_zone(client, anchor, y, expected_zones):
    feeder = FrameFeeder(client, zones=[Zone("yard", UPPER_HALF, anchor=anchor)]).train_models()
    collector = EventCollector(client)
    (blob,) = feeder.send_moving_object(1, 20, y).blobs
    assert list(blob.zones) == [event.zone for event in collector.read_events()] == expected_zones
