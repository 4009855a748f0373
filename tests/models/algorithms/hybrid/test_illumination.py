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
from tests.models.scenes import SIZE, change_illumination, make_texture, to_infrared, to_uint8
from tourwatch_models.algorithms.hybrid.grid import Grid
from tourwatch_models.algorithms.hybrid.illumination import IlluminationTables
from tourwatch_models.illumination import LOG_OFFSET, IlluminationModel
from tourwatch_models.types import Size


def test_empty_tour_has_no_blobs_from_the_second_visit():
    assert are_ok_and_empty(*SubtractorHarness().submit_visits(SCENE, 40)[1:])


@pytest.mark.parametrize(
    "illuminate",
    [
        lambda image: change_illumination(image, cloud=0.5),
        lambda image: draw_light_patch(image, (1.3, 1.45, 1.5), (170, 120), 70, edge_pixels=60),
        lambda image: draw_light_patch(image, 1.45, (170, 120), 70, edge_pixels=2),
        lambda image: draw_light_patch(image, 0.7, (170, 120), 90, edge_pixels=2),
        lambda image: draw_light_patch(image, (0.45, 0.4, 0.38), (170, 120), 90, edge_pixels=2),
    ],
    ids=["cloud", "lamp", "spotlight", "shadow", "deep shadow"],
)
def test_person_is_detected_and_the_illumination_change_is_not(illuminate):
    harness = train_on_stream()
    for index in range(6):
        box = (140 + 5 * index, *PERSON_BOX[1:])
        result = harness.submit_frame(illuminate(draw_box(SCENE, box)))
        assert len(result.blobs) == 1
        assert harness.compute_iou(result, box) > 0.75
    assert are_ok_and_empty(*harness.submit_frames(SCENE, 5))


def test_cast_shadow_is_excluded_from_the_mask():
    shaded = SCENE.copy()
    shaded[124:144, 166:230] = to_uint8(SCENE[124:144, 166:230] * 0.7)
    harness = train_on_tour()
    assert harness.submit_visit(draw_box(shaded, PERSON_BOX)).mask[128:140, 185:220].mean() < 64


def test_headlights_on_a_parked_car_are_not_detected_or_learnt():
    parked = draw_box(SCENE, CAR_BOX)
    harness = train_on_stream(parked)
    sweep = [
        harness.submit_frame(draw_light_patch(parked, 4, (x, 170), 35, edge_pixels=50)) for x in range(20, 200, 12)
    ]
    assert are_ok_and_empty(*sweep, *harness.submit_frames(parked, 2))
    assert np.percentile(np.abs(harness.subtractor.get_background_image().astype(int) - parked), 99) < 25


def test_each_day_night_switch_gives_one_scene_change_and_no_blobs():
    harness, results = train_on_stream(), []
    for image in (to_infrared(SCENE), SCENE) * 3:
        results += harness.submit_frames(image, 5)
    assert are_ok_and_empty(*results)
    assert [index for index, result in enumerate(results) if result.scene_change] == list(range(0, 30, 5))
    assert results[0].scene_change.endswith("to infrared")
    assert results[5].scene_change.endswith("to colour")


def test_person_is_detected_across_day_night_switches():
    harness, person = train_on_stream(), draw_box(SCENE, PERSON_BOX, upper=(20, 240, 240))
    for image in (to_infrared(person), person):
        assert all(harness.compute_iou(result, PERSON_BOX) > 0.7 for result in harness.submit_frames(image, 3))
    assert are_ok_and_empty(*harness.submit_frames(SCENE, 8)[-3:])


def test_car_parked_at_night_is_detected_after_reload_and_dawn_and_leaves_no_ghost():
    harness, parked = train_on_stream(), draw_box(SCENE, CAR_BOX, upper=(20, 240, 240))
    harness.submit_frames(to_infrared(SCENE), 10), harness.submit_frames(to_infrared(parked), 10)
    harness.subtractor.load_state(harness.subtractor.get_state())
    assert all(harness.compute_iou(result, CAR_BOX) > 0.85 for result in harness.submit_frames(parked, 30))
    assert are_ok_and_empty(*harness.submit_frames(SCENE, 5))


@pytest.mark.parametrize("pixels_per_visit", [1, 3])
def test_moving_shadow_edge_is_not_detected(pixels_per_visit):
    def render_shadow(edge):
        y, x = np.indices(SCENE.shape[:2])
        return to_uint8(SCENE * (1 - (x + y / 2 - edge).clip(0, 1)[..., None] * (0.45, 0.52, 0.55)))

    harness = train_on_tour(render_shadow(230))
    assert are_ok_and_empty(
        *(harness.submit_visit(render_shadow(230 - pixels_per_visit * visit)) for visit in range(20))
    )


def test_initially_clipped_sky_is_not_detected_when_exposure_falls():
    scene = SCENE.copy()
    scene[:70] = to_uint8(225 + 8 * make_texture(SIZE, 1, 8)[:70, :, None] + (10, 0, -10))
    assert are_ok_and_empty(*train_on_stream(to_uint8(scene * 2.6)).submit_frames(scene, 120))


def test_day_night_switch_is_reported_once_with_learning_off():
    harness = train_on_stream()
    assert [bool(harness.submit_frame(to_infrared(SCENE), learn=False).scene_change) for _ in range(3)] == [
        True,
        False,
        False,
    ]


def test_colored_object_in_a_grey_scene_is_not_a_day_night_switch():
    grey = SCENE[..., [1, 1, 1]]
    harness, box = train_on_stream(grey), (40, 60, 200, 130)
    results = harness.submit_frames(draw_box(grey, box), 3)
    assert not any(result.scene_change for result in results)
    assert harness.compute_iou(results[-1], box) > 0.9


def test_black_frames_do_not_overwrite_the_background():
    harness, dark = train_on_tour(), np.full_like(SCENE, 3)
    assert are_ok_and_empty(*(harness.submit_frame(dark, 30) for _ in range(30)))
    assert harness.compute_iou(harness.submit_visit(draw_box(SCENE, PERSON_BOX)), PERSON_BOX) > 0.8


def test_model_initialized_in_darkness_is_replaced_when_the_scene_is_lit():
    harness = train_on_stream(np.full_like(SCENE, 3))
    assert are_ok_and_empty(*harness.submit_frames(SCENE, 10))
    assert harness.compute_iou(harness.submit_frame(draw_box(SCENE, PERSON_BOX)), PERSON_BOX) > 0.8


@pytest.mark.parametrize("gamma", [0.4, 0.7, 1, 1.3, 1.8, 2.5])
def test_tone_polynomial_is_within_a_fraction_of_a_grey_level(gamma):
    illumination = IlluminationModel(gamma, np.zeros((1, 1, 3), np.float32))
    polynomial = IlluminationTables.from_model(illumination, Grid.from_pixel_size(Size(64, 48))).tone_polynomial
    levels = np.arange(256.0) + LOG_OFFSET
    assert np.polyval(polynomial, np.sqrt(levels)) ** (1 / gamma) == pytest.approx(levels, abs=0.25)
