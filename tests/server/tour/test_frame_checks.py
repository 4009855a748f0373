"""Detection of moving, corrupted, obscured and frozen frames."""

import av
import cv2
import numpy as np
import pytest

from tests.server.tour.harness import ACCEPTED, A, B, CameraHarness, get_statuses
from tourwatch_server.simulator import Lighting, Tour


@pytest.fixture
def harness(client):
    harness = CameraHarness(client, "yard")
    harness.send_dwell(A, frame_count=10)
    return harness


@pytest.mark.parametrize("algorithm", ["hybrid", "mode_tracking", "keypoint_density"])
@pytest.mark.parametrize("step", [(0.03, 0, 0), (0, -0.03, 0), (0, 0, 0.03), (0.2, 0, 0)])
def test_unannounced_move_is_reported_and_not_learnt(client, algorithm, step):
    harness = CameraHarness(client, "yard", algorithm=algorithm)
    harness.send_dwell(A, frame_count=3)
    harness.send_frame(harness.camera.offset_pose(A, *step))  # a single unblurred step is classified as jitter
    frames_learnt = harness.get_frames_learnt()
    verdicts = [harness.send_frame(harness.camera.offset_pose(A, *np.multiply(step, count))) for count in range(2, 8)]
    assert get_statuses(verdicts) == {"moving"}
    assert not any(verdict.blobs for verdict in verdicts)
    assert harness.get_frames_learnt() == frames_learnt


def test_motion_blur_marks_a_move_from_its_first_frame(harness):
    poses = [harness.camera.offset_pose(A, right=0.04 * step) for step in (1, 2, 3, 2, 1)]
    images = [harness.render_image(pose, blur_to=harness.camera.offset_pose(pose, right=0.04)) for pose in poses]
    assert get_statuses(map(harness.send_frame, images[:3])) == {"moving"}
    assert get_statuses(map(harness.send_frame, images[3:])) == {"moving"}
    assert harness.send_dwell(A, frame_count=2)[-1].status == "ok"


def test_blurred_frame_at_the_start_of_a_tour_move_is_moving(client):
    harness = CameraHarness(client, discover_presets=True)
    for frame in Tour(harness.camera, {"a": A, "b": B}, 6, 4, 4).render_frames(rounds=2):
        harness.send_frame(frame.image, gap_seconds=0.25)
    assert harness.send_dwell(A, gap_seconds=0.25)[-1].status == "ok"
    assert harness.send_frame(cv2.blur(harness.render_image(A), (7, 1)), gap_seconds=0.25).status == "moving"
    assert harness.send_frame(A, gap_seconds=0.25).status == "ok"


def test_jitter_is_not_camera_motion(harness):
    jitter = np.random.default_rng(0).uniform(-0.012, 0.012, (30, 2))
    oscillation = [(0.01 * np.sin(step / 2), 0.005 * np.cos(step / 3)) for step in range(30)]
    assert get_statuses(
        harness.send_frame(harness.camera.offset_pose(A, *offset), gap_seconds=0.04)
        for offset in [*jitter, *oscillation]
    ) == {"ok"}


@pytest.mark.parametrize("pixels_per_frame", [2, 16, 128])
def test_object_over_half_the_image_is_foreground(harness, pixels_per_frame):
    texture = np.random.default_rng(0).integers(0, 255, (24, 64, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    verdicts = []
    for step in range(1, 12):
        image, width = harness.render_image(A), min(max(step * pixels_per_frame, 100), 128)
        image[:, :width] = np.roll(texture, step * min(pixels_per_frame, 16), axis=1)[:, :width]
        verdicts.append(harness.send_frame(image))
    assert get_statuses(verdicts) == {"ok"}
    assert verdicts[-1].foreground_share > 0.3


def smear_rows(image):
    image[120:] = image[119]


def fill_half_grey(image):
    image[96:] = 128


def fill_green(image):
    image[:] = (0, 135, 0)


def fill_bottom_green(image):
    image[150:] = (0, 135, 0)


@pytest.mark.parametrize("corrupt_image", [smear_rows, fill_half_grey, fill_green, fill_bottom_green])
def test_corrupted_frame_is_not_learnt_and_the_next_is_accepted(client, corrupt_image):
    harness = CameraHarness(client, "yard")
    corrupt_image(image := harness.render_image(A))
    jpeg = cv2.imdecode(cv2.imencode(".jpg", image)[1], cv2.IMREAD_COLOR)
    assert harness.send_frame(image).status == "bad_frame"
    harness.send_dwell(A, frame_count=10)
    assert get_statuses(
        [harness.send_frame(image), harness.send_frame(jpeg), harness.send_frame(image, gap_seconds=30)]
    ) == {"bad_frame"}
    assert harness.get_frames_learnt() == {"yard": 10}
    assert ((verdict := harness.send_frame(A)).status, verdict.blobs) == ("ok", [])


def test_persistent_smear_pattern_is_accepted_as_background(client):
    harness = CameraHarness(client, "yard")
    smear_rows(image := harness.render_image(A))
    assert get_statuses(harness.send_dwell(image, frame_count=20, gap_seconds=0.5)[12:]) <= ACCEPTED


def add_noise(image, sigma=3):
    return (image + np.random.default_rng().normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("discover", [False, True])
@pytest.mark.parametrize(
    "obscure_image",
    [
        lambda image: add_noise(np.full_like(image, 12)),
        lambda image: np.full_like(image, 128),
        lambda image: np.full_like(image, 255),
        lambda image: add_noise(cv2.GaussianBlur(image, (0, 0), 6) * 0.6 + 70, 1),
    ],
    ids=["hand", "tape", "torch", "spray"],
)
def test_obscured_lens_raises_an_event_and_is_not_learnt(client, obscure_image, discover):
    harness = CameraHarness(client, "yard", discover_presets=discover)
    harness.send_dwell(A, frame_count=10)
    verdicts = [
        harness.send_frame(obscure_image(harness.render_image(A)), gap_seconds=gap) for gap in [0.1] * 5 + [100] * 8
    ]
    assert get_statuses(verdicts) == {"obscured"}
    assert harness.get_frames_learnt() == {"yard": 10}
    assert harness.send_frame(A).status == "ok"
    assert harness.read_events("obscured") == ["obscured started", "obscured ended cleared"]


@pytest.mark.parametrize("discover", [False, True])
@pytest.mark.parametrize(("level", "noise"), [(8, 6), (128, 0), (200, 2)])
def test_dark_or_blank_scene_is_accepted(client, level, noise, discover):
    harness = CameraHarness(client, *["wall"] * (not discover), discover_presets=discover)
    verdicts = []
    for step in range(26):
        image = add_noise(np.full((192, 256, 3), level), noise)
        if step >= 20:
            image[60:150, 8 * step - 100 : 8 * step - 70] = (20, 90, 250)
        verdicts.append(harness.send_frame(image))
    assert get_statuses(verdicts) <= ACCEPTED
    assert verdicts[-1].blobs
    assert len(harness.get_presets()) == 1


def test_exposure_drop_is_accepted(harness):
    assert (
        get_statuses(harness.send_frame(harness.render_image(A, lighting=Lighting(exposure=0.12))) for _ in range(5))
        <= ACCEPTED
    )


def test_frozen_stream_raises_an_event_despite_a_masked_clock(client):
    harness = CameraHarness(client, "yard", screen_masks=[[(0, 0), (0.4, 0), (0.4, 0.15), (0, 0.15)]])
    harness.send_dwell(A)
    image = harness.render_image(A)
    frozen_frames = [cv2.putText(image.copy(), f"12:{second}", (4, 20), 0, 0.6, (255,) * 3, 2) for second in range(35)]
    assert get_statuses(harness.send_frame(frame, gap_seconds=1) for frame in frozen_frames) == {"ok"}
    assert harness.read_events() == ["stream_frozen started"]
    harness.send_frame(A)
    assert harness.read_events() == ["stream_frozen ended cleared"]


@pytest.mark.parametrize("is_frozen", [True, False])
def test_frozen_input_of_an_encoder_is_reported_despite_its_key_frames(harness, is_frozen):
    image, decoder = harness.render_image(A), av.CodecContext.create("h264", "r")
    for quantiser in ("30", "28"):  # as rate control does
        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = *harness.camera.size, "yuv420p"
        encoder.options = {"qp": quantiser, "g": "8", "tune": "zerolatency", "threads": "1"}
        for _ in range(32):
            image = image if is_frozen else harness.render_image(A)
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(image, "bgr24"))
            (frame,) = decoder.decode(packet)
            harness.send_frame(frame.to_ndarray(format="bgr24"), gap_seconds=1)
    assert harness.read_events() == (["stream_frozen started"] if is_frozen else [])


@pytest.mark.parametrize(
    ("options", "fps"),
    [({"qp": "30", "g": "8"}, 1), ({"qp": "24", "g": "20"}, 2), ({"crf": "23", "g": "8"}, 4), ({"b": "200k"}, 4)],
    ids=["fixed quantiser", "long key frame interval", "constant quality", "constant bit rate"],
)
def test_frozen_input_of_an_encoder_is_reported_within_silence_seconds(harness, options, fps):
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = *harness.camera.size, "yuv420p", fps
    encoder.options = {"g": "8", "preset": "veryfast", "tune": "zerolatency", "threads": "1"} | options

    def send_images(images):
        for image in images:
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(image, "bgr24"))
            harness.send_frame(decoder.decode(packet)[0].to_ndarray(format="bgr24"), gap_seconds=1 / fps)
        return harness.read_events()

    frozen_image = harness.render_image(A)
    assert send_images(harness.render_image(A) for _ in range(19)) == []
    assert send_images([frozen_image] * 10 * fps) == []
    assert send_images([frozen_image] * (20 * fps + 1)) == ["stream_frozen started"]
    assert send_images([frozen_image] * 15 * fps) == []


def test_static_scene_that_changes_only_at_key_frames_is_not_frozen(harness):
    for seconds in (20, 25, 45, 60):
        harness.send_dwell(harness.render_image(A), frame_count=seconds // 5 + 1, gap_seconds=5)
    assert harness.read_events() == []


def test_cut_is_not_camera_motion(client):
    harness = CameraHarness(client, "a", "b")
    overlapping = harness.camera.offset_pose(B, right=0.3)
    assert get_statuses(harness.send_frame(*visit) for visit in [(A, "a"), (B, "b")] * 5) <= ACCEPTED
    assert get_statuses(harness.send_dwell(overlapping, frame_count=3)) == {"unknown_view"}


def test_green_object_is_not_corruption(harness):
    image = harness.render_image(A)
    image[90:, 16:240] = (20, 170, 20)
    assert harness.send_frame(image).status == "ok"


def test_large_blank_object_in_a_sparse_scene_is_not_obscured(client):
    harness, scene = CameraHarness(client, "yard"), np.full((192, 256, 3), 100, np.uint8)
    for x, y in [(30, 20), (180, 30), (20, 130), (110, 120), (190, 140)]:
        scene[y : y + 25, x : x + 30] = 200
    for _ in range(10):
        harness.send_frame(add_noise(scene, 1))
    scene[96:] = 60
    assert harness.send_frame(add_noise(scene, 1)).status == "ok"


def test_large_first_step_is_not_jitter(harness):
    assert harness.send_frame(harness.camera.offset_pose(A, right=0.07)).status == "moving"
