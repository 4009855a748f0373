from dataclasses import replace

import cv2
import numpy as np

from tests.models.scenes import draw_object, make_scene
from tourwatch import Client, Frame, InvalidArgumentError, NotFoundError, RawFrame
from tourwatch_models import Algorithm
from tourwatch_server.cli.run.session import start_private_server


def convert_to_i420(image):
    return RawFrame("i420", *image.shape[1::-1], cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).ravel())


def test_stream_without_grpc_has_the_outcomes_of_one_with_it():
    scene = make_scene()
    images = [
        convert_to_i420(scene),
        b"not an image",
        convert_to_i420(draw_object(scene, 50, 60)),
        scene.astype(np.float32),
        replace(convert_to_i420(scene), height=480),
        draw_object(scene, 150, 60),
        cv2.imencode(".jpg", draw_object(scene, 200, 100))[1].tobytes(),
    ]
    frames = [Frame(image, preset="view", timestamp=30.0 * i, frame_id=str(i)) for i, image in enumerate(images)]
    frames.append(Frame(scene, preset="missing", frame_id="last"))
    with start_private_server(quiet=True, algorithms=[Algorithm.HYBRID]) as client:
        for camera_id in ("direct", "grpc"):
            client.register_pose(camera_id, "view")
        direct = list(client.stream_frames("direct", frames, with_mask=True))
        remote = list(Client.stream_frames(client, "grpc", frames, with_mask=True))
    error_types = {outcome.frame_id: type(outcome.error) for outcome in direct if hasattr(outcome, "error")}
    assert error_types == {**dict.fromkeys("134", InvalidArgumentError), "last": NotFoundError}
    assert [str(direct[index].error) for index in (1, 3, 4)] == [str(remote[index].error) for index in (1, 3, 4)]
    for index in (2, 5, 6):
        assert direct[index].blobs
        assert direct[index] == replace(remote[index], camera="direct")
        assert np.array_equal(direct[index].mask, remote[index].mask)
