import cv2
import numpy as np
import pytest

from tests.server.scenes import FrameFeeder, render_image
from tourwatch import (
    Client,
    FailedPreconditionError,
    InvalidArgumentError,
    LimitExceededError,
    NotFoundError,
    Pose,
    Zone,
)
from tourwatch.v1 import background_subtraction_pb2 as pb
from tourwatch_server.settings import Settings

TRIANGLE = [(0, 0), (1, 0), (0, 1)]
OBJECT = (100, 100, 30, 40)


def get_first_preset(client):
    return client.list_presets("gate")[0]


def test_the_api_has_exactly_the_declared_settings():
    assert set(pb.Settings.DESCRIPTOR.fields_by_name) == set(Settings.model_fields)


def test_registering_again_keeps_the_model_and_omitted_fields(client):
    FrameFeeder(client, pan=0.1, tilt=0.2, sensitivity=0.6, name="North", zones=[Zone("lawn", TRIANGLE)]).train_models()
    before = get_first_preset(client)
    client.register_pose("gate", "north", pan=0.1)
    assert get_first_preset(client) == before
    assert before.frames_learnt >= 25


def test_a_moved_pose_relearns(client):
    FrameFeeder(client, pan=0.999).train_models()
    assert client.register_pose("gate", "north", pan=-0.999).frames_learnt > 0  # across the wrap
    assert client.register_pose("gate", "north", pan=0.5).frames_learnt == 0


def test_a_pose_finds_the_nearest_preset_across_the_wrap(client):
    client.register_pose("gate", "back", pan=0.998, tilt=0, zoom=0)
    client.register_pose("gate", "near", pan=-0.988, tilt=0, zoom=0)
    assert client.submit_frame("gate", render_image(), pose=Pose(-0.997, 0, 0)).preset == "back"
    assert client.submit_frame("gate", render_image(view=1), pose=Pose(0.3, 0, 0)).status == "unknown_view"


def test_the_most_specific_setting_wins_until_it_is_cleared(start_server):
    with Client(start_server(defaults={"sensitivity": 0.3}).address) as client:
        feeder = FrameFeeder(client).train_models()
        sensitivities = [get_first_preset(client).effective_settings["sensitivity"]]
        for change in (
            lambda: client.configure_camera("gate", sensitivity=0.4),
            lambda: client.register_pose("gate", "north", sensitivity=0.6),
            lambda: client.register_pose("gate", "north", sensitivity=None),
            lambda: client.configure_camera("gate", sensitivity=None),
        ):
            change()
            sensitivities.append(get_first_preset(client).effective_settings["sensitivity"])
            assert feeder.send_frame().status == "ok"
    assert sensitivities == [0.3, 0.4, 0.6, 0.4, 0.3]


def test_a_reference_image_is_the_first_background(client):
    client.register_pose("gate", "north", reference=render_image())
    background = cv2.imdecode(np.frombuffer(client.get_background("gate", "north").png, np.uint8), cv2.IMREAD_COLOR)
    assert cv2.absdiff(background, render_image()).mean() < 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pan": float("nan")}, "pan is nan"),
        ({"pan": 90}, r"pan is 90.*degrees divided by 180"),
        ({"sensitivity": 7}, r"sensitivity is 7.*less than or equal to 1"),
        ({"min_object_area": 0.5, "max_object_area": 0.1}, "nothing could"),
        ({"discover_presets": True}, "ConfigureCamera"),
        ({"reference": b"junk"}, "neither JPEG nor PNG"),
        ({"zones": [Zone("a", [(0, 0), (320, 0), (0, 240)])]}, r"320.*fractions"),
        ({"zones": [Zone("a", [(0, 0), (0.5, 0.5), (1, 1)])]}, "one line"),
        ({"zones": [Zone("a", TRIANGLE, sensitivity=7)]}, r"sensitivity is 7.*less than or equal to 1$"),
        ({"zones": [Zone("a", TRIANGLE, min_object_area=0.5, max_object_area=0.1)]}, "could raise an event$"),
        ({"zones": [Zone("a", TRIANGLE)] * 2}, "two zones are called 'a'"),
        ({"zones": [Zone(str(index), TRIANGLE) for index in range(65)]}, "limit of 64"),
    ],
)
def test_an_invalid_registration_names_its_cause_and_changes_nothing(client, options, message):
    before = client.register_pose("gate", "north", pan=0.1)
    for camera in ("gate", "new"):
        with pytest.raises(InvalidArgumentError, match=message):
            client.register_pose(camera, "north", name="changed", **options)
    assert client.list_presets("gate") == [before]
    assert [camera.id for camera in client.list_cameras()] == ["gate"]


def test_limit_errors_name_the_setting(start_server):
    with Client(start_server(max_cameras=1, max_presets=1).address) as client:
        client.register_pose("gate", "north")
        with pytest.raises(LimitExceededError, match=r"max_presets \(1\)"):
            client.register_pose("gate", "south")
        with pytest.raises(LimitExceededError, match=r"max_cameras \(1\)"):
            client.configure_camera("dock")
        with pytest.raises(InvalidArgumentError, match="128"):
            client.register_pose("gate", "x" * 129)


@pytest.mark.parametrize("name", ["../../etc", "'; DROP TABLE cameras; --", "<b>ñ 門</b>", "100%25 a+b", " "])
def test_ids_are_opaque_text(client, name):
    client.register_pose(name, name)
    assert client.submit_frame(name, render_image(), preset=name, frame_id=name).frame_id == name
    assert [(preset.camera, preset.id) for preset in client.list_presets(name)] == [(name, name)]


def test_get_mask_returns_the_latest_frame_or_one_by_id(client):
    feeder = FrameFeeder(client)
    with pytest.raises(FailedPreconditionError, match="no frame yet"):
        client.get_mask("gate", "north")
    first = feeder.send_frame()
    assert client.get_mask("gate", "north").status == "learning"
    with_object = feeder.train_models().send_frame(OBJECT, with_mask=True)
    without_object = feeder.send_frame()
    assert client.get_mask("gate", "north").frame_id == without_object.frame_id
    assert with_object.mask[120, 115] == 255
    assert np.array_equal(client.get_mask("gate", "north", frame_id=with_object.frame_id).array, with_object.mask)
    feeder.send_dwell(4)
    with pytest.raises(NotFoundError, match="64 most recent"):
        client.get_mask("gate", "north", frame_id=first.frame_id)


def test_reset_keeps_the_settings_and_delete_keeps_nothing(client):
    feeder = FrameFeeder(client, sensitivity=0.6).train_models()
    client.reset_preset("gate", "north")
    assert (get_first_preset(client).frames_learnt, get_first_preset(client).settings) == (0, {"sensitivity": 0.6})
    assert feeder.send_frame(view=0).status == "learning"
    client.delete_preset("gate", "north")
    with pytest.raises(NotFoundError, match=r"no preset 'north'.*RegisterPose"):
        feeder.send_frame()
    client.delete_camera("gate")
    with pytest.raises(NotFoundError, match="no camera 'gate'"):
        feeder.send_frame()
