import pytest

from tests.server.scenes import EventCollector, FrameFeeder
from tourwatch import Client, InvalidArgumentError, Tripwire, Zone

IMAGE = [(0, 0), (1, 0), (1, 1), (0, 1)]
SQUARE = [(0.2, 0.2), (0.4, 0.2), (0.4, 0.4), (0.2, 0.4)]
TRIANGLE = [(0.13, 0.2), (0.77, 0.31), (0.4, 0.93)]
LEFT_HALF, RIGHT_HALF = ([(x, 0), (x + 0.5, 0), (x + 0.5, 1), (x, 1)] for x in (0, 0.5))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"zones": [Zone("z", IMAGE * 2)]}, "encloses no area"),
        ({"zones": [Zone("z", TRIANGLE * 2)]}, "encloses no area"),
        ({"zones": [Zone("z", TRIANGLE + TRIANGLE[1::-1])]}, "encloses no area"),
        ({"zones": [Zone("z", SQUARE * 2, "exclude")]}, "encloses no area"),
        ({"zones": [Zone("z", IMAGE, min_object_area=0.02)], "max_object_area": 0.01}, "max_object_area 0.01"),
        ({"zones": [Zone("z", IMAGE, max_object_area=0.01)], "min_object_area": 0.02}, "min_object_area is 0.02"),
        ({"zones": [Zone("z", SQUARE, min_object_area=0.05)]}, "cover 0.04"),
        ({"zones": [Zone("z", TRIANGLE), Zone("x", TRIANGLE, "exclude")]}, "cover all of it"),
        (
            {"zones": [Zone("z", TRIANGLE), Zone("x", LEFT_HALF, "exclude"), Zone("y", RIGHT_HALF, "exclude")]},
            "cover all of it",
        ),
    ],
)
def test_ineffective_zone_is_refused_with_the_cause(client, options, cause):
    with pytest.raises(InvalidArgumentError, match=f"zone 'z' of preset 'north' could never .*{cause}"):
        client.register_pose("gate", "north", **options)
    assert client.list_cameras() == []


@pytest.mark.parametrize("options", [{"screen_masks": [LEFT_HALF]}, {"max_object_area": 0.005}])
def test_camera_change_that_disables_a_zone_is_refused(client, options):
    client.register_pose("gate", "north", zones=[Zone("z", SQUARE, min_object_area=0.01)])
    with pytest.raises(InvalidArgumentError, match="zone 'z' of preset 'north' could never raise an event"):
        client.configure_camera("gate", **options)


@pytest.mark.parametrize(
    "polygon",
    [
        [*SQUARE, SQUARE[0]],
        [(0, 0), (1, 1), (1, 0), (0, 1)],
        [(0, 0.5), (1, 0.5), (1, 0.503), (0, 0.503)],
        [(0.5, 0.5), (0.51, 0.5), (0.5, 0.51)],
    ],
    ids=["closed ring", "self-intersecting", "thin", "small"],
)
def test_unusual_polygon_with_an_area_is_accepted(client, polygon):
    assert len(client.register_pose("gate", "north", zones=[Zone("z", polygon)]).zones) == 1


@pytest.mark.parametrize(("anchor", "tripwires"), [("foot", []), ("overlap", [Tripwire("line", SQUARE[:2])])])
def test_object_may_be_larger_than_a_zone_that_does_not_clip_it(client, anchor, tripwires):
    zone = Zone("z", SQUARE, min_object_area=0.05, anchor=anchor)
    assert len(client.register_pose("gate", "north", zones=[zone], tripwires=tripwires).zones) == 1


def test_stored_ineffective_zone_loads_and_blocks_no_other_change(start_server, tmp_path, monkeypatch):
    server = start_server(state=str(tmp_path))
    zones = [Zone("stored", SQUARE * 2), Zone("yard", IMAGE)]
    with (
        monkeypatch.context() as patch,
        Client(server.address) as client,
    ):
        patch.setattr("tourwatch_server.cameras.commands.check_zones", lambda *_: None)
        client.register_pose("gate", "north", zones=zones)
    server.stop()
    with Client(start_server(state=str(tmp_path)).address) as client:
        assert client.register_pose("gate", "north", zones=zones, max_object_area=0.5).zones[0].name == "stored"
        feeder, collector = FrameFeeder(client).train_models(), EventCollector(client)
        feeder.send_moving_object(1, 200, 150)
        assert collector.read_summaries() == ["motion started north yard"]
