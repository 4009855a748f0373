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
    train_on_stream,
    train_on_tour,
)
from tests.models.scenes import draw_water
from tourwatch_models import Status
from tourwatch_models.masks.blobs import MAX_BLOBS


def test_only_the_new_car_among_parked_cars_is_detected():
    car_park = SCENE
    for x in (10, 110, 210):
        car_park = draw_box(car_park, (x, 30, 80, 40), upper=(200, 90 + x // 2, 30))
    harness = train_on_tour(car_park, visit_count=1)
    result = harness.submit_visit(draw_box(car_park, CAR_BOX))
    assert len(result.blobs) == 1
    assert harness.compute_iou(result, CAR_BOX) > 0.9
    assert result.blobs[0].score > 0.5


@pytest.mark.parametrize(
    ("box", "min_iou"),
    [((151, 101, 5, 12), 0.45), ((40, 50, 130, 90), 0.95), ((0, 0, 160, 240), 0.9)],
    ids=["12 pixels tall", "uniform interior", "half of the image"],
)
def test_objects_of_any_size_are_detected(box, min_iou):
    harness = train_on_tour()
    assert harness.compute_iou(harness.submit_visit(draw_box(SCENE, box)), box) > min_iou


@pytest.mark.parametrize("level", [60, 80, 170])
def test_uniform_box_on_uniform_background_is_detected(level):
    ground = np.full_like(SCENE, 120)
    harness = train_on_stream(ground)
    assert harness.compute_iou(harness.submit_frame(draw_box(ground, CAR_BOX, level, level)), CAR_BOX) > 0.9


def test_first_frame_ghosts_are_removed_within_a_few_visits():
    harness = train_on_tour(draw_box(draw_box(SCENE, PERSON_BOX), CAR_BOX), visit_count=1)
    assert are_ok_and_empty(*harness.submit_visits(SCENE, 4)[1:])
    assert harness.compute_iou(harness.submit_visit(draw_box(SCENE, PERSON_BOX)), PERSON_BOX) > 0.8


def test_object_that_moves_from_the_first_frame_leaves_no_ghost():
    harness = SubtractorHarness()
    for x in range(100, 160, 3):
        result = harness.submit_frame(draw_box(SCENE, (x, *PERSON_BOX[1:])))
    assert harness.compute_iou(result, (x, *PERSON_BOX[1:])) > 0.8


def test_parked_car_is_stationary_then_absorbed_and_leaves_no_ghost():
    harness, parked = train_on_tour(), draw_box(SCENE, CAR_BOX)
    absorb_seconds, start = harness.subtractor.settings.absorb_seconds, harness.timestamp + 30
    assert [blob.stationary for blob in harness.submit_visit(parked).blobs] == [False]
    while harness.timestamp + 30 < start + absorb_seconds:
        result = harness.submit_visit(parked)
        assert [blob.stationary for blob in result.blobs] == [True]
        assert harness.compute_iou(result, CAR_BOX) > 0.9
    assert are_ok_and_empty(*harness.submit_visits(parked, 8)[2:], *harness.submit_visits(SCENE, 3))


@pytest.mark.parametrize("frame_seconds", [0.04, 0.5])
def test_timers_are_independent_of_the_frame_rate(frame_seconds):
    harness, image = train_on_stream(stationary_seconds=2, absorb_seconds=5), draw_box(SCENE, PERSON_BOX)
    blobs = [harness.submit_frame(image, frame_seconds).blobs for _ in range(round(6.5 / frame_seconds))]
    assert sum(map(len, blobs)) * frame_seconds == pytest.approx(5, abs=0.6)
    assert sum(blob.stationary for frame_blobs in blobs for blob in frame_blobs) * frame_seconds == pytest.approx(
        3, abs=0.6
    )


def test_different_objects_at_one_position_are_not_stationary():
    harness = train_on_tour(absorb_seconds=90)
    for color in [(250, 250, 250), (20, 20, 220), (220, 30, 20), (10, 10, 10), (20, 230, 20)] * 2:
        assert [blob.stationary for blob in harness.submit_visit(draw_box(SCENE, CAR_BOX, color, color)).blobs] == [
            False
        ]


def test_threshold_is_raised_only_on_water_and_a_person_there_is_detected():
    harness = SubtractorHarness()
    results = [harness.submit_frame(draw_water(SCENE, 140, seed)) for seed in range(30)]
    assert are_ok_and_empty(*results[8:])
    threshold_map = harness.subtractor.get_threshold_map()
    assert threshold_map[150:].mean() > 100 > 40 > threshold_map[:130].mean()
    box = (150, 160, 16, 44)
    assert harness.compute_iou(harness.submit_frame(draw_box(draw_water(SCENE, 140, 99), box)), box) > 0.7


def test_branch_that_starts_to_sway_becomes_background():
    def render_branch(phase):
        image = SCENE.copy()
        image[20:100, 200:300] = np.roll(SCENE, (round(3 * np.sin(phase)), round(4 * np.sin(1.7 * phase))), (0, 1))[
            20:100, 200:300
        ]
        return image

    harness = train_on_stream()
    results = [harness.submit_frame(render_branch(index), 0.2) for index in range(120)]
    assert are_ok_and_empty(*results[-20:])


def test_blobs_are_limited_to_the_largest_and_the_mask_is_not():
    background = np.full((480, 640, 3), 120, np.uint8)
    image = background.copy()
    # The rows are staggered, since boxes in a close column join as the parts of one person do.
    corners = [(x + y // 18 % 2 * 8, y) for y in range(12, 460, 18) for x in range(12, 620, 18)]
    for index, (x, y) in enumerate(corners):
        side = 8 if index % 2 else 6
        image[y : y + side, x : x + side] = (40, 40, 210)
    result = train_on_stream(background, frame_count=3).submit_frames(image, 3)[-1]  # specks need confirmation
    component_areas = cv2.connectedComponentsWithStats(result.mask)[2][1:, cv2.CC_STAT_AREA]
    assert len(component_areas) == len(corners) > MAX_BLOBS
    assert [blob.area for blob in result.blobs] == sorted(component_areas, reverse=True)[:MAX_BLOBS]


def test_snow_is_not_learnt():
    harness, rng = train_on_stream(), np.random.default_rng(0)
    for _ in range(10):
        snowy = SCENE.copy()
        for center in rng.integers(0, (320, 240), (900, 2)).tolist():
            cv2.circle(snowy, center, 1, (255, 255, 255), cv2.FILLED)
        result = harness.submit_frame(snowy)
        assert result.status is Status.OK
        assert len(result.blobs) < 90  # of 900 flakes
    assert are_ok_and_empty(harness.submit_frame(SCENE))
    assert harness.compute_iou(harness.submit_frame(draw_box(SCENE, PERSON_BOX)), PERSON_BOX) > 0.8


def test_uniform_object_with_the_mean_luma_of_the_background_is_not_a_ghost():
    gravel = np.random.default_rng(0).integers(40, 195, (60, 80, 1), np.uint8).repeat(4, 0).repeat(4, 1).repeat(3, 2)
    harness, box = train_on_stream(gravel), (157, 60, 163, 180)
    assert all(
        harness.compute_iou(result, box) > 0.9 for result in harness.submit_frames(draw_box(gravel, box, 128, 128), 30)
    )
    assert are_ok_and_empty(*harness.submit_frames(gravel, 5))


def test_blurred_dark_car_is_detected():
    ground = np.full_like(SCENE, 150)
    blurred = cv2.GaussianBlur(draw_box(ground, CAR_BOX, 40, 20), (0, 0), 5)
    harness = train_on_stream(ground)
    assert harness.compute_iou(harness.submit_frame(blurred), CAR_BOX) > 0.6
