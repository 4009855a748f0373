"""Night, weather and slow or distant objects. Each input is built here, independently of the training sequences."""

import cv2
import numpy as np
import pytest

from tests.models.algorithms.hybrid.harness import (
    CAR_BOX,
    PERSON_BOX,
    SCENE,
    SubtractorHarness,
    are_ok_and_empty,
    draw_box,
    draw_light_patch,
    train_on_stream,
    train_on_tour,
)
from tests.models.scenes import SIZE, make_texture, to_infrared, to_uint8
from tourwatch_models import Algorithm


def add_fog(image, transmission):
    return to_uint8(image * transmission + 170 * (1 - transmission))


def to_night(image):
    return to_uint8(image.mean(axis=2, keepdims=True).repeat(3, axis=2) * 0.3 + 8)


def count_frames_with_blobs(results):
    return sum(bool(result.blobs) for result in results)


@pytest.mark.parametrize(
    ("transmission", "box", "min_iou"), [(0.3, CAR_BOX, 0.7), (0.3, PERSON_BOX, 0.7), (0.15, PERSON_BOX, 0.25)]
)
def test_object_in_fog_is_detected(transmission, box, min_iou):
    """In the densest fog, the lighter half of the object differs by only three times the noise."""
    harness = train_on_stream(add_fog(SCENE, transmission))
    assert are_ok_and_empty(*harness.submit_frames(add_fog(SCENE, transmission), 10))
    result = harness.submit_frame(add_fog(draw_box(SCENE, box, (70, 70, 70), (30, 30, 30)), transmission))
    assert harness.compute_iou(result, box) > min_iou


@pytest.mark.parametrize("luma_ratio", [0.5, 0.65])
def test_dark_clothes_at_night_are_detected(luma_ratio):
    night = to_night(SCENE)
    x, y, width, height = PERSON_BOX
    level = luma_ratio * np.median(night[y : y + height, x : x + width])
    harness = train_on_stream(night)
    assert harness.compute_iou(harness.submit_frame(draw_box(night, PERSON_BOX, level, level)), PERSON_BOX) > 0.6


def test_beacon_is_suppressed_and_does_not_hide_a_person():
    y, x = np.indices(SCENE.shape[:2])
    distance = np.hypot(x - 80, y - 60)[..., None]
    dusk = SCENE * 0.6
    lit = dusk + (0.2, 0.6, 1) * (SCENE * 0.7 / (1 + (distance / 22) ** 2) + 500 * np.exp(-((distance / 4) ** 2)))
    harness = train_on_stream(to_uint8(dusk))
    results = [harness.submit_frame(to_uint8(lit if index % 10 >= 6 else dusk)) for index in range(300)]
    assert count_frames_with_blobs(results[200:]) == 0
    assert harness.compute_iou(harness.submit_frame(draw_box(to_uint8(lit), PERSON_BOX)), PERSON_BOX) > 0.7


def test_busy_lane_does_not_become_insensitive():
    harness = train_on_stream()
    initial = harness.subtractor.get_threshold_map()[100:130].mean()
    for index in range(300):
        image = SCENE
        for left in range(index * 7 % 90, 280, 90):
            image = draw_box(image, (left, 100, 40, 30), (70, 70, 70), (40, 40, 40))
        harness.submit_frame(image)
    assert harness.subtractor.get_threshold_map()[100:130].mean() < initial + 10


def test_hunting_exposure_gives_no_blobs():
    harness = train_on_stream()
    assert are_ok_and_empty(*(harness.submit_frame(SCENE * (1 + 0.25 * np.sin(index / 2))) for index in range(60)))


def test_droplets_on_the_dome_are_not_reported_for_long():
    alpha = np.zeros(SCENE.shape[:2], np.float32)
    for center in np.random.default_rng(1).integers(20, (300, 220), (8, 2)).tolist():
        cv2.circle(alpha, center, 14, 1, cv2.FILLED)
    alpha = cv2.GaussianBlur(alpha, (0, 0), 3)[..., None]
    wet = to_uint8(SCENE * (1 - alpha) + (cv2.GaussianBlur(SCENE, (0, 0), 6) * 0.9 + 25) * alpha)
    assert count_frames_with_blobs(train_on_stream().submit_frames(wet, 80)[30:]) == 0


def test_rain_streaks_in_infrared_are_rarely_reported():
    night, rng = to_uint8(to_infrared(SCENE) * 0.5), np.random.default_rng(2)
    harness, results = train_on_stream(night), []
    for _ in range(40):
        streaks = np.zeros(night.shape[:2], np.float32)
        for x, y in rng.integers(0, (320, 200), (4, 2)).tolist():
            cv2.line(streaks, (x, y), (x + 12, y + 70), rng.uniform(40, 110), 3)
        streaks = cv2.GaussianBlur(streaks, (0, 0), 1.2)
        results.append(harness.submit_frame(night + (streaks if night.ndim == 2 else streaks[..., None])))
    assert count_frames_with_blobs(results) <= 2


def test_passing_clouds_are_rarely_reported():
    def draw_sky(seed):
        image, cover = SCENE.copy(), (make_texture(SIZE, seed, 14)[:80, :, None] * 0.6).clip(0, 1)
        image[:80] = to_uint8(np.array((215, 170, 130)) * (1 - cover) + 235 * cover)
        return image

    harness = SubtractorHarness()
    assert count_frames_with_blobs([harness.submit_visit(draw_sky(seed)) for seed in range(40)][8:]) <= 1


def test_branches_against_bright_sky_are_rarely_reported():
    rng = np.random.default_rng(3)
    twigs = np.cumsum(rng.normal((9, 2), 6, (14, 8, 2)), axis=1) + rng.uniform((120, 10), (200, 60), (14, 1, 2))

    def draw_tree(phase):
        image = SCENE.copy()
        image[:100] = 240
        for index, twig in enumerate(twigs):
            sway = np.arange(8)[:, None] * np.array([0.3, 0.7]) * np.sin(phase * (1 + index / 20) + index)
            cv2.polylines(image, [(16 * (twig + sway)).astype(np.int32)], False, (30, 50, 40), 3, cv2.LINE_AA, 4)
        return image

    harness = SubtractorHarness()
    results = [harness.submit_frame(draw_tree(index / 3)) for index in range(200)]
    assert count_frames_with_blobs(results[100:]) <= 5
    assert harness.compute_iou(harness.submit_frame(draw_box(draw_tree(0), CAR_BOX)), CAR_BOX) > 0.7


@pytest.mark.parametrize("level_ratio", [0.3, 0.7])
def test_creeping_object_is_detected(level_ratio):
    """At half a pixel a second, each cell changes more slowly than the mode follows."""
    harness, color = train_on_stream(), np.median(SCENE[100:144, 120:170], axis=(0, 1)) * level_ratio
    sprite = np.zeros(SCENE.shape[:2], np.float32)
    sprite[100:144, :16] = 1
    overlaps = []
    for index in range(160):
        alpha = cv2.warpAffine(sprite, np.array([[1, 0, index / 4 - 16], [0, 1, 0]]), SIZE)[..., None]
        result = harness.submit_frame(SCENE * (1 - alpha) + color * alpha, 0.5)
        overlaps.append(harness.compute_iou(result, (index // 4 - 16, 100, 16, 44)) if index >= 80 else 1)
    assert np.mean(overlaps[80:]) > 0.6


def test_ghost_at_the_frame_edge_clears_within_three_seconds():
    harness = train_on_stream(draw_box(SCENE, (0, 90, 14, 70)), frame_count=5)
    assert are_ok_and_empty(*harness.submit_frames(SCENE, 40)[30:])


def test_dark_trousers_before_dark_furniture_leave_no_ghost():
    room = draw_box(SCENE, (110, 125, 110, 70), (34, 30, 30), (28, 26, 26))
    standing = draw_box(room, (150, 70, 24, 110), (190, 150, 60), (20, 17, 15))
    harness = train_on_stream(room)
    assert all(harness.submit_frame(standing, 0.5).blobs for _ in range(120))
    assert count_frames_with_blobs(harness.submit_frames(room, 40)[10:]) == 0


@pytest.mark.parametrize("algorithm", Algorithm)
@pytest.mark.parametrize("gain", [1.04, 1.08, 1.12])
def test_person_who_arrives_with_an_exposure_step_is_detected(algorithm, gain):
    harness, (x, y, width, height) = train_on_stream(frame_count=40, algorithm=algorithm), PERSON_BOX
    result = harness.submit_frame(draw_box(to_uint8(SCENE * gain), PERSON_BOX))
    assert result.mask[y : y + height, x : x + width].mean() > 128


def test_score_is_the_probability_of_an_object():
    harness = train_on_tour()
    (blob,) = harness.submit_visit(draw_box(SCENE, PERSON_BOX)).blobs
    assert 0.9 < blob.score <= 1


@pytest.mark.parametrize("train", [train_on_tour, lambda image: train_on_stream(image, frame_count=320)])
def test_removed_background_is_reported_apart_from_objects(train):
    harness = train(draw_box(SCENE, CAR_BOX))
    result = harness.submit_frame(SCENE, 30)
    assert not result.blobs
    (removed,) = result.removed
    assert removed.box == pytest.approx(CAR_BOX, abs=10)


def test_ghosts_of_the_first_frame_and_light_are_not_removed_objects():
    harness = train_on_tour(draw_box(SCENE, CAR_BOX), visit_count=1)
    results = harness.submit_visits(SCENE, 10)
    results += harness.submit_visits(draw_light_patch(SCENE, 1.5, (170, 120), 60, 20), 10)
    assert not any(result.removed for result in [*results, *harness.submit_visits(SCENE, 3)])


def test_object_of_eight_pixels_is_detected():
    harness = train_on_stream(np.full_like(SCENE, 150))
    results = [
        harness.submit_frame(draw_box(np.full_like(SCENE, 150), (100 + index, 80, 3, 8), 40, 30)) for index in range(10)
    ]
    assert count_frames_with_blobs(results) >= 8


def test_first_frames_vehicle_is_not_restored_from_the_long_term_reference():
    harness = train_on_stream(draw_box(SCENE, CAR_BOX), frame_count=12)
    harness.submit_frames(SCENE, 150)
    for index in range(200):
        harness.submit_frame(draw_box(SCENE, (40 + index * 3 % 110, 135, 50, 30), (230, 230, 230), (60, 60, 60)))
    assert are_ok_and_empty(*harness.submit_frames(SCENE, 10)[2:])
    x, y, width, height = CAR_BOX
    error = cv2.absdiff(harness.subtractor.get_background_image(), SCENE)[y : y + height, x : x + width]
    assert error.mean() < 6


def test_small_object_beside_a_large_one_is_reported_if_it_is_distinct():
    harness, boxes = train_on_stream(), [(60, 60, 120, 100), (200, 110, 16, 44)]
    result = harness.submit_frame(draw_box(draw_box(SCENE, boxes[0]), boxes[1]))
    assert len(result.blobs) == 2
    assert harness.compute_iou(result, *boxes) > 0.85
