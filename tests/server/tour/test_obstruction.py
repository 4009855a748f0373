"""Partial covers, lost focus and fades, and the large objects and dim scenes that resemble them."""

import cv2
import numpy as np
import pytest

from tests.benchmarks import lens_effects
from tests.server.tour.harness import ACCEPTED, A, B, C, CameraHarness, get_statuses
from tourwatch import Client
from tourwatch_server.simulator import Tour


def add_noise(image, rng, sigma=2):
    return (image + rng.normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)


def cover_image(image, fraction, level):
    """Cover the left ``fraction`` with a shaded surface whose edge is out of focus."""
    x = np.linspace(0, 1, image.shape[1])[:, None]
    alpha = ((fraction - x) / 0.03 + 0.5).clip(0, 1)
    return image * (1 - alpha) + (level + 15 * x) * alpha


def cover_with_cloth(image, fraction):
    """Cover the left ``fraction`` with a pattern that is out of focus."""
    cloth = 120 + 20 * cv2.resize(lens_effects.generate_texture(np.random.default_rng(1), 7), image.shape[1::-1])
    return np.where(np.linspace(0, 1, image.shape[1])[:, None] < fraction, cloth[..., None], image)


def cover_with_pattern(image, fraction):
    pattern = 120 + 40 * cv2.resize(lens_effects.generate_texture(np.random.default_rng(1), 2), image.shape[1::-1])
    return np.where(np.linspace(0, 1, image.shape[1])[:, None] < fraction, pattern[..., None], image)


def blur_image(image, fraction):
    return cv2.GaussianBlur(image, (0, 0), max(fraction * image.shape[1], 0.01))


@pytest.fixture
def harness(client):
    harness = CameraHarness(client, discover_presets=True)
    harness.send_dwell(A, frame_count=12, gap_seconds=0.5)
    return harness


def send_ramp(harness, transform, ramp_seconds, hold_seconds=10):
    """Send ``transform(image, progress)`` at one frame per second, as ``progress`` rises to 1 and stays there."""
    image, rng = harness.render_image(A), np.random.default_rng(int(harness.time))
    progresses = (min(second / ramp_seconds, 1) for second in range(1, ramp_seconds + hold_seconds))
    return [harness.send_frame(add_noise(transform(image, progress), rng), gap_seconds=1) for progress in progresses]


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, _: cover_image(image, 0.35, 15),
        lambda image, _: cover_image(image, 0.6, 235),
        lambda image, _: cover_image(image, 0.8, 110),
        lambda image, _: cv2.circle(image.copy(), (128, 96), 85, (30, 30, 30), -1),
        lambda image, _: cv2.circle(image.copy(), (128, 96), 63, (220, 220, 220), -1),
        lambda image, _: cover_with_cloth(image, 0.4),
        lambda image, _: blur_image(image, 0.012),
    ],
    ids=["dark", "bright", "grey", "sticker", "small sticker", "cloth", "defocus"],
)
def test_sudden_obstruction_is_obscured_and_never_learnt(harness, transform):
    verdicts = send_ramp(harness, transform, 1, 40)
    assert get_statuses(verdicts[5:]) == {"obscured"}
    assert harness.get_frames_learnt() == {"view-1": 12}
    assert ((verdict := harness.send_dwell(A, frame_count=3)[-1]).status, verdict.blobs) == ("ok", [])
    assert harness.read_events("obscured") == ["obscured started", "obscured ended cleared"]


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, progress: image * (1 - progress),
        lambda image, progress: image * (1 - progress) + 255 * progress,
        lambda image, progress: image * (1 - 0.97 * progress) + 8 * progress,
        lambda image, progress: image * (1 - 0.97 * progress) + 240 * progress,
        lambda image, progress: blur_image(image, 0.015 * progress),
        lambda image, progress: cover_image(image, 0.6 * progress, 20),
        lambda image, progress: cover_image(image, 0.27 * progress, 20),
        lambda image, progress: cover_with_cloth(image, 0.35 * progress),
    ],
    ids=["black", "white", "nearly black", "nearly white", "defocus", "cover", "small cover", "cloth"],
)
def test_obstruction_over_a_minute_is_obscured(harness, transform):
    assert get_statuses(send_ramp(harness, transform, 60, 40)[-30:]) == {"obscured"}
    assert list(harness.get_presets()) == ["view-1"]


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, progress: image * (1 - 0.9 * progress),
        lambda image, progress: image * (1 - 0.85 * progress) + 170 * progress,
        lambda image, progress: image * (1 - 0.9 * progress * (np.arange(256) < 150)[:, None]),
    ],
    ids=["dusk", "fog", "dusk with a lit area"],
)
def test_faint_scene_is_processed(harness, transform):
    assert get_statuses(send_ramp(harness, transform, 60)) <= ACCEPTED


@pytest.mark.parametrize("is_covered", [False, True])
def test_night_noise_over_a_faint_scene_is_obscured_only_under_a_cover(client, is_covered):
    harness, rng = CameraHarness(client, "field"), np.random.default_rng(0)

    def transform_image(image, progress):
        grey = image.mean(axis=2, keepdims=True)
        contrast = 0.1 - progress * (0.1 if is_covered else 0.045)
        return (70 + contrast * (grey - 128) + rng.normal(0, 9 * progress, grey.shape)).repeat(3, 2)

    send_ramp(harness, lambda image, _: transform_image(image, 0), 1)
    statuses = [verdict.status.value for verdict in send_ramp(harness, transform_image, 20, 60)[-50:]]
    if is_covered:
        assert "ok" not in statuses
    else:
        assert "obscured" not in statuses
        assert harness.client.list_cameras()[0].health.state == "watching"


@pytest.mark.parametrize("level", [15, 235])
def test_cover_that_grows_for_half_an_hour_is_obscured(harness, level):
    image, rng = harness.render_image(A), np.random.default_rng(0)
    images = (add_noise(cover_image(image, 0.35 * step / 150, level), rng) for step in range(150))
    verdicts = [harness.send_frame(image, gap_seconds=12) for image in images]
    assert get_statuses(verdicts[:50]) == {"ok"}
    assert get_statuses(verdicts[-10:]) == {"obscured"}
    assert harness.send_dwell(A, frame_count=3)[-1].status == "ok"


def cover_plain_ground(image, progress):
    image = image.copy()
    image[:, :120] = 150
    return cover_image(image, 0.33 * progress - 0.03, 20)


def send_plain_ground(harness, seconds, *, is_covered):
    return send_ramp(harness, lambda image, _: cover_plain_ground(image, is_covered), 1, seconds)


@pytest.mark.parametrize(("ramp_seconds", "step_seconds"), [(1, 1), (60, 1), (1, 50)])
def test_cover_over_plain_ground_is_obscured_until_it_is_removed(client, ramp_seconds, step_seconds):
    harness = CameraHarness(client, "yard")
    send_plain_ground(harness, 15, is_covered=False)
    verdicts = send_ramp(harness, cover_plain_ground, ramp_seconds, 20)[-10:]
    for _ in range(15):  # with the longer step, the baseline's renewal becomes overdue
        harness.time += step_seconds
        verdicts += send_plain_ground(harness, 1, is_covered=True)
    assert get_statuses(verdicts) == {"obscured"}
    assert get_statuses(send_plain_ground(harness, 20, is_covered=False)) == {"ok"}


def test_cover_over_plain_ground_is_obscured_after_each_restart(start_server, tmp_path):
    server = start_server(state=str(tmp_path))
    with Client(server.address) as client:
        harness = CameraHarness(client, "yard")
        send_plain_ground(harness, 15, is_covered=False)
        assert send_plain_ground(harness, 10, is_covered=True)[-1].status == "obscured"
    for is_covered, expected in ((True, "obscured"), (True, "obscured"), (False, "ok"), (False, "ok")):
        server.stop()
        server = start_server(state=str(tmp_path))
        with Client(server.address) as harness.client:
            assert get_statuses(send_plain_ground(harness, 15, is_covered=is_covered)[5:]) == {expected}


def test_car_park_that_empties_is_not_obscured(client):
    harness, rng = CameraHarness(client, "yard"), np.random.default_rng(0)
    image = harness.render_image(A)
    image[112:] = rng.integers(0, 2, (10, 32, 1), np.uint8).repeat(8, 0).repeat(8, 1) * 60
    verdicts = []
    for left in range(0, 257, 32):
        image[112:, :left] = 150
        verdicts += [harness.send_frame(add_noise(image, rng), gap_seconds=8) for _ in range(15)]
    assert get_statuses(verdicts) <= ACCEPTED


def test_sharp_pattern_that_hides_most_of_a_fixed_view_is_obscured(harness):
    verdicts = send_ramp(harness, lambda image, _: cover_with_pattern(image, 0.75), 1, 30)
    assert get_statuses(verdicts[23:]) == {"obscured"}
    assert harness.send_dwell(A, frame_count=3)[-1].status == "ok"


@pytest.mark.parametrize(
    ("transform", "max_preset_count"),
    # Until the next preset reveals it, a sharp pattern conceals the camera's motion, so one move may be discovered.
    [(lambda image: cover_image(image, 0.55, 20), 3), (lambda image: cover_with_pattern(image, 0.3), 4)],
    ids=["plain", "sharp pattern"],
)
def test_cover_on_a_tour_is_obscured_at_every_preset(client, transform, max_preset_count):
    harness, rng = CameraHarness(client, discover_presets=True), np.random.default_rng(0)
    tour, statuses = Tour(harness.camera, {"a": A, "b": B, "c": C}, 6, 4, 5), set()
    for frame in tour.render_frames(rounds=6):
        image = frame.image if frame.visit_index < 9 else add_noise(transform(frame.image), rng)
        verdict = harness.send_frame(image, gap_seconds=0.2)
        if frame.visit_index >= 12 and frame.preset:
            statuses.add(verdict.status.value)
    assert statuses - {"moving"} == {"obscured"}
    assert 3 <= len(harness.get_presets()) <= max_preset_count


def test_lost_focus_at_one_preset_is_obscured_although_its_visits_are_short(client):
    harness = CameraHarness(client, "a", "b")
    for _ in range(2):
        harness.send_visit(A, "a")
        harness.send_visit(B, "b")
    blurred = blur_image(harness.render_image(A), 0.012)
    verdicts = [harness.send_visit(view, preset) for _ in range(3) for view, preset in ((blurred, "a"), (B, "b"))]
    assert [verdict.status for verdict in verdicts[2:]] == ["obscured", "ok"] * 2
    assert harness.send_visit(A, "a").status == "ok"


@pytest.mark.parametrize("seed", range(3))
def test_parked_lorry_with_a_plain_side_is_no_cover(harness, seed):
    _, draw_lorry = lens_effects.create_plain_lorry(np.random.default_rng(seed))

    def transform_image(image, progress):
        return cv2.resize(draw_lorry(cv2.resize(image, lens_effects.SIZE), progress), image.shape[1::-1])

    assert get_statuses(send_ramp(harness, transform_image, 4, 50)) == {"ok"}


@pytest.mark.parametrize(("level", "right"), [(235, 210), (20, 150)])
def test_plain_object_that_drives_in_and_stays_is_no_cover(harness, level, right):
    def draw_object(image, progress):
        x = int(right * progress)
        return cv2.rectangle(image.copy(), (x - 160, 70), (x, 165), (level,) * 3, -1)

    assert get_statuses(send_ramp(harness, draw_object, 5, 40)) == {"ok"}


def test_plain_object_at_one_preset_of_a_tour_is_no_cover(client):
    harness, rng, verdicts = CameraHarness(client, "a", "b"), np.random.default_rng(0), []
    parked = cv2.rectangle(harness.render_image(A), (50, 70), (210, 165), (235,) * 3, -1)
    for image in [harness.render_image(A)] * 2 + [parked] * 3:
        verdicts += [harness.send_frame(add_noise(image, rng), "a", gap_seconds=1) for _ in range(8)]
        harness.send_visit(B, "b", gap_seconds=3)
        harness.time += 3
    assert get_statuses(verdicts) <= ACCEPTED


def test_close_person_in_plain_clothes_who_stays_is_no_cover(harness):
    image, rng, verdicts = harness.render_image(A), np.random.default_rng(0), []
    for index in range(100):
        x = int(128 + max(200 - 25 * index, 0) + 5 * np.sin(index * 0.65))
        frame = cv2.ellipse(image.copy(), (x, 192), (85, 170), 0, 0, 360, (25, 25, 25), -1)
        verdicts.append(harness.send_frame(add_noise(frame, rng), gap_seconds=0.5))
    assert get_statuses(verdicts) == {"ok"}


def test_swaying_mount_on_a_tour_is_not_camera_motion(client):
    harness = CameraHarness(client, discover_presets=True)
    for frame in Tour(harness.camera, {"a": A, "b": B}, 6, 4, 5, pose_error=0, lighting_change=0).render_frames(2):
        harness.send_frame(frame.image, gap_seconds=0.2)
    harness.send_dwell(A, gap_seconds=0.2)
    poses = [harness.camera.offset_pose(A, down=offset) for offset in (0.003, 0.004, 0.005, 0.0055)]
    assert get_statuses(harness.send_frame(pose, gap_seconds=0.2) for pose in poses) == {"ok"}


@pytest.mark.parametrize("contrast", [0, 60], ids=["black coat", "patterned coat"])
def test_close_person_is_foreground_and_no_preset(harness, contrast):
    rng, background = np.random.default_rng(0), harness.render_image(A)
    coat = 15 + cv2.resize(rng.uniform(0, contrast, (48, 64, 3)), (256, 192))
    person = np.dstack([coat, cv2.ellipse(np.zeros((192, 256)), (128, 150), (125, 170), 0, 0, 360, 1, -1)])
    verdicts = []
    for index in range(80):
        offset = max(200 - 20 * index, 0) + 3 * np.sin(index / 3)  # walks in, then sways
        layer = cv2.warpAffine(person, np.float32([[1, 0, offset], [0, 1, 0]]), (256, 192))
        verdicts.append(
            harness.send_frame(add_noise(background * (1 - layer[..., 3:]) + layer[..., :3] * layer[..., 3:], rng))
        )
    assert list(harness.get_presets()) == ["view-1"]
    assert get_statuses(verdicts) == {"ok"}
    assert verdicts[10].foreground_share > 0.5


def test_camera_that_is_turned_behind_a_lorry_leaves_its_preset(client):
    harness = CameraHarness(client, "yard")
    harness.send_dwell(A, frame_count=12, gap_seconds=0.5)
    image = harness.render_image(A)
    image[:, :140] = np.random.default_rng(0).integers(0, 255, (24, 20, 3), np.uint8).repeat(8, 0).repeat(7, 1)
    assert get_statuses(harness.send_dwell(image, frame_count=20, gap_seconds=0.5)) == {"ok"}
    assert not get_statuses(harness.send_dwell(B)) & ACCEPTED


def test_car_on_bare_asphalt_is_not_camera_motion(client):
    harness, rng = CameraHarness(client, "road", "street"), np.random.default_rng(0)
    asphalt = 100 + cv2.resize(rng.normal(0, 2.5, (48, 64)), (256, 192))[..., None].repeat(3, 2)
    car = cv2.resize(rng.integers(0, 2, (10, 6, 1), np.uint8) * 255, (72, 120), interpolation=cv2.INTER_NEAREST)
    for _ in range(2):
        harness.send_visit(B, "street")
        harness.send_visit(add_noise(asphalt, rng, 1), "road")
    verdicts = []
    for left in range(4, 180, 16):
        image = add_noise(asphalt, rng, 1)
        image[36:156, left : left + 72] = car[..., None]
        verdicts.append(harness.send_frame(image, "road"))
    assert get_statuses(verdicts) == {"ok"}
    assert all(verdict.blobs for verdict in verdicts)


def test_exposure_change_caused_by_a_car_on_bare_asphalt_is_compensated(client):
    harness, rng = CameraHarness(client, "road"), np.random.default_rng(0)
    asphalt = 120 + cv2.resize(rng.normal(0, 4, (48, 64)), (256, 192))[..., None].repeat(3, 2)
    car = cv2.resize(rng.integers(0, 2, (10, 6, 1), np.uint8) * 255, (72, 120), interpolation=cv2.INTER_NEAREST)
    for _ in range(60):
        harness.send_frame(add_noise(asphalt, rng, 1), "road")
    for index in range(30):
        image, left = asphalt.copy(), 4 + 6 * index
        image[36:156, left : left + 72] = car[..., None]
        verdict = harness.send_frame(add_noise(image * (1 - 0.015 * index), rng, 1), "road")
        assert verdict.status == "ok"
        assert verdict.foreground_share == pytest.approx(car.size / asphalt[..., 0].size, abs=0.06)
