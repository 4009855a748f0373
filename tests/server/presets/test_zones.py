import contextlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.scenes import EventCollector, FrameFeeder, render_image
from tourwatch import Zone
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_models import Regions
from tourwatch_models.types import Size
from tourwatch_server.cameras.updates import update_preset_config
from tourwatch_server.codec.methods import decode_request
from tourwatch_server.codec.values import encode_zone
from tourwatch_server.errors import InvalidInputError
from tourwatch_server.presets.config import PresetConfig

LEFT = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
RIGHT = [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]
LEFT_BOX, RIGHT_BOX, CENTRE_BOX = (40, 100, 30, 40), (240, 100, 30, 40), (120, 170, 80, 40)


def test_zones_apply_only_to_their_preset(client):
    feeder = FrameFeeder(client, presets=("north", "south")).train_models()
    client.register_pose("gate", "north", zones=[Zone("road", LEFT, "exclude")])
    assert len(feeder.send_dwell(0.3, LEFT_BOX, RIGHT_BOX, view=0).blobs) == 1
    assert len(feeder.send_dwell(0.3, LEFT_BOX, RIGHT_BOX, view=1).blobs) == 2


def test_zones_use_model_coordinates_and_screen_masks_use_frame_coordinates(client):
    feeder = FrameFeeder(client, zones=[Zone("road", LEFT, "exclude")]).train_models()
    feeder.time += 30
    assert abs(feeder.send_frame(CENTRE_BOX, right=0.025).blobs[0].box.x - 152) <= 1
    client.register_pose("gate", "north", zones=[])
    client.configure_camera("gate", screen_masks=[LEFT])
    assert abs(feeder.send_frame(CENTRE_BOX, right=0.025).blobs[0].box.x - 160) <= 1


def test_blobs_list_the_zones_that_they_intersect(client):
    feeder = FrameFeeder(client, zones=[Zone("left", LEFT), Zone("right", RIGHT)]).train_models()
    blobs = sorted(feeder.send_frame(LEFT_BOX, RIGHT_BOX, CENTRE_BOX).blobs, key=lambda blob: blob.box.x)
    assert [blob.zones for blob in blobs] == [("left",), ("left", "right"), ("right",)]


def test_foreground_outside_include_zones_is_suppressed(client):
    verdict = (
        FrameFeeder(client, zones=[Zone("left", LEFT)]).train_models().send_frame(LEFT_BOX, RIGHT_BOX, with_mask=True)
    )
    assert verdict.mask[:, :160].any()
    assert not verdict.mask[:, 161:].any()


def test_each_zone_has_its_own_sensitivity(client):
    def count_foreground(sensitivities):
        zones = [Zone(str(index), side, sensitivity=sensitivities[index]) for index, side in enumerate((LEFT, RIGHT))]
        client.register_pose("gate", "north", zones=zones)
        mask = client.submit_frame("gate", low_contrast, timestamp=feeder.time + 0.1, learn=False, with_mask=True).mask
        return np.count_nonzero(mask[:, :160]), np.count_nonzero(mask[:, 160:])

    feeder, low_contrast = FrameFeeder(client).train_models(), render_image()
    for x in (40, 240):
        low_contrast[170:210, x : x + 30] = (
            0.8 * low_contrast[170:210, x : x + 30] + 0.2 * render_image((x, 170, 30, 40))[170:210, x : x + 30]
        )
    (high_left, low_right), (low_left, high_right) = count_foreground((1, 0)), count_foreground((0, 1))
    assert high_left > low_left + 100
    assert high_right > low_right + 100


def test_each_zone_has_its_own_area_limits_and_duration(client):
    zones = [
        Zone("any", LEFT),
        Zone("big", LEFT, min_object_area=0.05),
        Zone("small", LEFT, max_object_area=0.001),
        Zone("loiter", LEFT, min_duration_seconds=2),
    ]
    feeder, collector = FrameFeeder(client, zones=zones).train_models(), EventCollector(client)
    feeder.send_moving_object(1.5, 20, 100)
    assert collector.read_summaries() == ["motion started north any"]
    feeder.send_moving_object(1, 65, 100)
    assert collector.read_summaries() == ["motion started north loiter"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.floats(0, 1) | st.sampled_from([float("nan"), -0.1, 2])] * 2), max_size=6))
def test_valid_polygon_round_trips_and_partitions_the_image(vertices):
    zone = pb.Zone(name="z", kind=pb.ZONE_KIND_INCLUDE, polygon={"points": [{"x": x, "y": y} for x, y in vertices]})
    serialized = pb.RegisterPoseRequest(zones={"zones": [zone]}).SerializeToString()
    with contextlib.suppress(InvalidInputError):
        (decoded,) = update_preset_config(PresetConfig(preset_id="p"), decode_request("RegisterPose", serialized)).zones
        zone.anchor = pb.ZONE_ANCHOR_OVERLAP
        assert encode_zone(dict(decoded)) == zone
        inside = Regions(include=(decoded.polygon,)).draw_detection_mask(Size(40, 30), None)
        outside = Regions(exclude=(decoded.polygon,)).draw_detection_mask(Size(40, 30), None)
        assert np.array_equal(inside, ~outside)
