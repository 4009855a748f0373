import dataclasses
import inspect
import json
import time
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tourwatch
from tests.client.scene import BOX, FAST_SETTINGS, HEIGHT, WIDTH, render_image, train_preset
from tourwatch import AsyncClient, Client, InvalidArgumentError, NotFoundError, Pose, RawFrame, Zone
from tourwatch._wire import calls, enums
from tourwatch.v1 import background_subtraction_pb2 as pb

TRIANGLE = [(0.0, 0.0), (0.5, 0.0), (0.5, 1.0)]


def test_a_verdict_has_the_object_and_its_mask(sdk):
    train_preset(sdk)
    result = sdk.submit_frame("gate", render_image(BOX), preset="north", timestamp=3.0, with_mask=True)
    assert (result.status, f"{result.status}", result.preset, result.timestamp) == ("ok", "ok", "north", 3.0)
    [blob] = result.blobs
    assert blob.box == pytest.approx(BOX, abs=2)
    assert cv2.boundingRect(np.array(blob.outline)) == pytest.approx(BOX, abs=2)
    assert (result.mask.shape, result.mask.dtype, set(np.unique(result.mask))) == ((HEIGHT, WIDTH), np.uint8, {0, 255})
    assert cv2.boundingRect(result.mask) == blob.box
    assert json.loads(json.dumps(result.to_dict()))["blobs"][0]["box"] == blob.box._asdict()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.status = "moving"

    assert sdk.submit_frame("gate", render_image(), preset="north", timestamp=3.1).mask is None
    assert not sdk.get_mask("gate", "north").array.any()
    assert np.array_equal(sdk.get_mask("gate", frame_id=result.frame_id).array, result.mask)
    png = sdk.get_mask_png("gate", frame_id=result.frame_id)
    assert np.array_equal(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED), result.mask)
    background = sdk.get_background("gate", "north")
    assert cv2.imdecode(np.frombuffer(background.png, np.uint8), 1).shape == (background.height, background.width, 3)


def test_an_unprocessed_frame_has_no_mask(sdk):
    sdk.register_pose("gate", "north", **FAST_SETTINGS)
    result = sdk.submit_frame("gate", render_image(), preset="north", with_mask=True)
    assert (result.status, result.mask, result.blobs) == ("learning", None, [])
    assert result.timestamp == pytest.approx(time.time(), abs=30)
    assert sdk.get_mask("gate", "north").array is None
    assert sdk.get_mask_png("gate", "north") is None


def encode_padded_nv12(image):
    planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    chroma = planes[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2).transpose(1, 2, 0).reshape(HEIGHT // 2, WIDTH)
    data = np.zeros((HEIGHT * 3 // 2 + 8, WIDTH + 32), np.uint8)
    data[:HEIGHT, :WIDTH], data[HEIGHT + 8 :, :WIDTH] = planes[:HEIGHT], chroma
    return RawFrame("nv12", WIDTH, HEIGHT, data, [WIDTH + 32] * 2, [0, (HEIGHT + 8) * (WIDTH + 32)])


def test_every_image_encoding_gives_the_same_blob(sdk):
    train_preset(sdk)
    image = render_image(BOX)
    encodings = {
        "cropped": np.pad(image, ((3, 3), (5, 5), (0, 0)))[3:-3, 5:-5],
        "reversed channels": image[..., ::-1].copy()[..., ::-1],
        "column order": np.asfortranarray(image),
        "bgra": cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        "png": cv2.imencode(".png", image)[1].tobytes(),
        "jpeg": bytearray(
            cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x111111])[1]
        ),
        "rgb": RawFrame("rgb", WIDTH, HEIGHT, memoryview(image[..., ::-1].tobytes())),
        "i420": RawFrame("i420", WIDTH, HEIGHT, cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)),
        "nv12": encode_padded_nv12(image),
    }
    for name, encoded_image in encodings.items():
        result = sdk.submit_frame("gate", encoded_image, preset="north", timestamp=3, learn=False)
        assert result.blobs[0].box == pytest.approx(BOX, abs=2), name


def test_raw_4k_and_8k_frames_return_full_size_masks(sdk):
    for camera, size, grey in (("4k", (3840, 2160), False), ("8k", (7680, 4320), True)):
        sdk.register_pose(camera, "north", **FAST_SETTINGS)
        for index in range(31):
            image = render_image(BOX if index == 30 else None)
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if grey else image
            image = cv2.resize(image, size if index == 30 else (160, 90), interpolation=cv2.INTER_NEAREST_EXACT)
            result = sdk.submit_frame(camera, image, preset="north", timestamp=index / 10, with_mask=True)
        assert result.mask.shape == size[::-1]
        assert result.mask[size[1] // 2, size[0] * 62 // WIDTH] == 255


def test_a_reply_may_exceed_grpcs_default_limit(sdk):
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1600, 3), np.uint8)
    sdk.register_pose("gate", "north", reference=noise, algorithm="keypoint_density", analysis_pixels=0)
    assert len(sdk.get_background("gate", "north").png) > 4 * 2**20


def test_omitted_preset_fields_are_kept_and_none_clears(sdk):
    zones = [Zone("drive", TRIANGLE, sensitivity=0.0), Zone("tree", [(1, 0), (1, 1), (0.6, 1)], "exclude")]
    sdk.register_pose("gate", "north", pan=0.0, tilt=-0.2, name="Gate", zones=zones, analysis_pixels=0, sensitivity=0.9)
    preset = sdk.register_pose("gate", "north", sensitivity=None, algorithm="keypoint_density")
    assert (preset.pose, preset.name, preset.zones) == (Pose(0.0, -0.2), "Gate", zones)
    assert preset.settings == {"analysis_pixels": 0, "algorithm": "keypoint_density"}
    assert preset.effective_settings["sensitivity"] != 0.9
    assert (preset.status, preset.last_frame_time, preset.revisit_seconds) == (None, None, None)
    assert sdk.list_presets("gate") == [preset]
    assert sdk.register_pose("gate", "north", zones=[]).zones == []


def test_cameras_and_presets_are_edited_and_deleted(sdk):
    camera = sdk.configure_camera("gate", discover_presets=False, screen_masks=[np.array(TRIANGLE)])
    assert (camera.settings, camera.screen_masks) == ({"discover_presets": False}, [TRIANGLE])
    for index, name in enumerate(["a", "b", "c"]):
        sdk.register_pose("gate", name, pan=index / 4, **FAST_SETTINGS)
    capture_time = datetime(2030, 1, 1, tzinfo=UTC)
    result = sdk.submit_frame("gate", render_image(), pose=Pose(pan=0.0), timestamp=capture_time, frame_id="first")
    assert (result.preset, result.timestamp, result.frame_id) == ("a", capture_time.timestamp(), "first")
    [camera] = sdk.list_cameras()
    assert (camera.id, camera.preset_count, camera.preset_in_view, camera.status) == ("gate", 3, "a", "learning")
    assert camera.last_frame_time.timestamp() == pytest.approx(time.time(), abs=30)
    assert sdk.merge_presets("gate", "a", "b").frames_learnt == 1
    sdk.delete_preset("gate", "c")
    sdk.reset_preset("gate", "a")
    assert [(preset.id, preset.frames_learnt) for preset in sdk.list_presets("gate")] == [("a", 0)]
    sdk.delete_camera("gate")
    with pytest.raises(NotFoundError, match="gate"):
        sdk.list_presets("gate")


def test_the_camera_header_is_sent_with_every_call(start_server, connect):
    sdk, camera = connect(start_server(require_camera_header=True).address), " Tor/Süd 100%41+☃ "
    train_preset(sdk, camera)
    assert sdk.get_mask(camera, "north").camera == camera
    assert next(sdk.watch_events(camera, heartbeats=True)).kind == "heartbeat"


def test_errors_name_the_invalid_value(sdk):
    sdk.register_pose("gate", "north")
    for expected_message, call in {
        "float64": lambda: sdk.submit_frame("gate", render_image() / 255),
        r"\(3, 120, 160\)": lambda: sdk.submit_frame("gate", render_image().transpose(2, 0, 1)),
        "not NoneType": lambda: sdk.submit_frame("gate", None),
        "not str": lambda: sdk.submit_frame("gate", "frame.jpg"),
        "JPEG": lambda: sdk.submit_frame("gate", b"junk", preset="north"),
        "0x0|16": lambda: sdk.submit_frame("gate", render_image()[:0, :0], preset="north"),
        "pixel format 'yuyv'": lambda: sdk.submit_frame("gate", RawFrame("yuyv", 16, 16, b"")),
        "not both": lambda: sdk.submit_frame("gate", render_image(), preset="north", pose=Pose(0)),
        "timestamp": lambda: sdk.submit_frame("gate", render_image(), timestamp="noon"),
        "pose must be a Pose": lambda: sdk.submit_frame("gate", render_image(), pose=(0, 0, 0)),
        "nan": lambda: sdk.register_pose("gate", "north", pan=float("nan")),
        "preset must be text, not 1": lambda: sdk.register_pose("gate", 1),
        "bad reference": lambda: sdk.register_pose("gate", "north", reference=RawFrame("grey", 1.5, 16, b"")),
        "'mog2'.*hybrid": lambda: sdk.register_pose("gate", "north", algorithm="mog2"),
        "'sensitivty'.*sensitivity": lambda: sdk.configure_camera("gate", sensitivty=1),
        "sensitivity must be a number, not 'high'": lambda: sdk.configure_camera("gate", sensitivity="high"),
        "polygon": lambda: sdk.configure_camera("gate", screen_masks=TRIANGLE),
        "128": lambda: sdk.configure_camera("x" * 20_000),
    }.items():
        with pytest.raises(InvalidArgumentError, match=expected_message):
            call()


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 200), st.integers(0, 200), st.sampled_from([(), (3,)]))
def test_pixels_serialise_as_protobuf_would(height, width, channels):
    image = np.random.default_rng(0).integers(0, 256, (height, width, *channels), np.uint8)
    request = pb.SubmitFrameRequest.FromString(calls.submit_frame("gate", image).request)
    format = pb.PIXEL_FORMAT_BGR if channels else pb.PIXEL_FORMAT_GREY
    assert request.image.raw == pb.RawImage(format=format, width=width, height=height, data=image.tobytes())


def test_the_sdk_covers_the_whole_api():
    assert set(tourwatch.Settings.__annotations__) == set(pb.Settings.DESCRIPTOR.fields_by_name)
    for name, proto_enum in pb.DESCRIPTOR.enum_types_by_name.items():
        if name != "MaskEncoding":
            codec = getattr(enums, proto_enum.values[0].name.removesuffix("_UNSPECIFIED"))
            assert all(codec.encode(codec.decode(value.number)) == value.name for value in proto_enum.values[1:])
    methods = [name for name in vars(Client) if not name.startswith("_")]
    for rpc in pb.DESCRIPTOR.services_by_name["BackgroundSubtraction"].methods:
        assert rpc.name.lower() in [name.replace("_", "") for name in methods]
    for name in ["__init__", *methods]:
        blocking, asynchronous = (
            inspect.signature(getattr(client_type, name)) for client_type in (Client, AsyncClient)
        )
        assert list(blocking.parameters) == list(asynchronous.parameters)
