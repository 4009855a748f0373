import numpy as np
import pytest

from tests.server.scenes import FrameFeeder, render_image
from tourwatch import InvalidArgumentError, Pose, RawFrame
from tourwatch_models import Algorithm, create_subtractor
from tourwatch_server.simulator import Street, Tour, VirtualCamera, create_street_presets

OBJECT_BOX = (100, 100, 30, 40)


def get_model_summary(client):
    return client.list_presets("gate")[0].frames_learnt, client.get_background("gate", "north").png


@pytest.mark.parametrize("algorithm", Algorithm)
def test_interleaved_presets_match_library_masks(client, algorithm):
    camera, presets = VirtualCamera(Street(seed=2), size=(320, 240)), create_street_presets(3)
    camera.add_traffic(presets.values(), start=0, end=60)
    subtractors = {name: create_subtractor(algorithm) for name in presets}
    for name in presets:
        client.register_pose("gate", name, algorithm=algorithm.value)
    blob_count, preset_id = 0, None
    for frame in Tour(camera, presets).render_frames(rounds=6):
        if frame.preset in (None, preset_id):
            continue
        preset_id = frame.preset
        expected = subtractors[preset_id].apply(frame.image, frame.time * 5)
        verdict = client.submit_frame("gate", frame.image, preset=preset_id, timestamp=frame.time * 5, with_mask=True)
        assert verdict.status == expected.status
        assert np.array_equal(verdict.mask, expected.mask)
        assert [(blob.box, blob.area) for blob in verdict.blobs] == [(blob.box, blob.area) for blob in expected.blobs]
        blob_count += len(verdict.blobs)
    assert blob_count > 0


def test_retried_frame_is_not_learnt_twice(client):
    feeder = FrameFeeder(client).train_models()
    first = feeder.send_frame(OBJECT_BOX, frame_id="once", with_mask=True)
    before = get_model_summary(client)
    retried = feeder.send_frame(frame_id="once", with_mask=True)
    assert (retried.timestamp, retried.blobs) == (first.timestamp, first.blobs)
    assert np.array_equal(retried.mask, first.mask)
    assert get_model_summary(client) == before


@pytest.mark.parametrize("scope", ["frame", "preset"])
def test_model_is_unchanged_with_learning_off(client, scope):
    feeder = FrameFeeder(client).train_models()
    before = get_model_summary(client)
    if scope == "preset":
        client.register_pose("gate", "north", learn=False)
    assert len(feeder.send_dwell(2, OBJECT_BOX, learn=scope == "preset").blobs) == 1
    assert get_model_summary(client) == before


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (b"\xff\xd8 junk", {"preset": "north"}, "JPEG of 7 bytes is damaged"),
        (RawFrame("nv12", 320, 240, bytes(1000)), {"preset": "north"}, r"1000 bytes.*115200"),
        (render_image(), {"pose": Pose(float("nan"), 0, 0)}, "pan is nan"),
        (render_image(), {"preset": "north", "timestamp": 1.7e12}, "not milliseconds"),
    ],
    ids=["image", "length", "pose", "time"],
)
def test_invalid_frame_is_rejected_without_side_effects(client, image, options, message):
    FrameFeeder(client).send_dwell(0.5)
    before = get_model_summary(client)
    with pytest.raises(InvalidArgumentError, match=message):
        client.submit_frame("gate", image, **options)
    assert get_model_summary(client) == before


def test_raw_4k_results_are_in_frame_coordinates(client):
    client.register_pose("gate", "north")
    for visit, boxes in enumerate([(), (), (), (OBJECT_BOX,)]):
        image = render_image(*boxes, noise=visit)[:180].repeat(12, 0).repeat(12, 1)
        verdict = client.submit_frame("gate", image, preset="north", timestamp=30 * visit, with_mask=True)
    assert verdict.mask.shape == (2160, 3840)
    assert verdict.blobs[0].box == pytest.approx([12 * side for side in OBJECT_BOX], abs=24)
    assert verdict.blobs[0].area == pytest.approx(np.count_nonzero(verdict.mask), rel=0.02)
