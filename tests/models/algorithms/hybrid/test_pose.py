import numpy as np
import pytest

from tests.models.algorithms.hybrid.harness import (
    PERSON_BOX,
    SCENE,
    SubtractorHarness,
    are_ok_and_empty,
    are_states_equal,
    draw_box,
    train_on_stream,
    train_on_tour,
)
from tests.models.scenes import draw_timestamp, draw_water, make_scene, make_transform, warp_scene
from tourwatch_models import Regions, Status
from tourwatch_models.types import Size

OTHER_SCENE = make_scene(seed=5)


def compute_center_error(result, model_to_frame):
    center = result.registration.frame_to_model @ model_to_frame @ (160, 120, 1)
    return np.hypot(*(center[:2] / center[2] - (160, 120)))


def test_detection_continues_under_camera_jitter():
    harness, rng = train_on_stream(), np.random.default_rng(0)
    for index in range(20):
        harness.model_to_frame = make_transform(*rng.uniform(-5, 5, 2), degrees=rng.uniform(-0.3, 0.3))
        box = (60 + 8 * index, *PERSON_BOX[1:])
        result = harness.submit_frame(warp_scene(draw_box(SCENE, box), harness.model_to_frame), 0.04)
        assert len(result.blobs) == 1
        assert harness.compute_iou(result, box) > 0.75
        assert compute_center_error(result, harness.model_to_frame) < 0.5


@pytest.mark.parametrize("seconds", [0.01, 30])
def test_another_view_is_unknown_and_does_not_update_the_model(seconds):
    subtractor = (harness := train_on_stream()).subtractor
    before = subtractor.get_state()
    for _ in range(5):
        result = harness.submit_frame(OTHER_SCENE, seconds)
        assert (result.status, result.mask) == (Status.UNKNOWN_VIEW, None)
        assert result.reason
    assert are_states_equal(subtractor.get_state(), before)


def test_persistent_view_change_is_relearnt_after_the_timeout():
    harness = train_on_tour()
    results = harness.submit_visits(OTHER_SCENE, 48)
    assert all(result.status is Status.UNKNOWN_VIEW for result in results[:20])
    assert sum(bool(result.scene_change) for result in results) == 1
    assert are_ok_and_empty(*results[-3:])


def test_unregistrable_view_is_segmented():
    harness = SubtractorHarness()
    results = [harness.submit_frame(draw_water(SCENE, 0, seed)) for seed in range(25)]
    assert are_ok_and_empty(*results[-5:])
    assert harness.compute_iou(harness.submit_frame(draw_box(draw_water(SCENE, 0, 99), PERSON_BOX)), PERSON_BOX) > 0.7


def test_screen_mask_excludes_a_clock_from_detection_and_registration():
    harness = SubtractorHarness()
    clock = ((0, 0), (0.75, 0), (0.75, 0.1), (0, 0.1))
    harness.subtractor.configure(harness.subtractor.settings, Regions(screen=(clock,)))
    harness.submit_frame(draw_timestamp(SCENE, 0))
    for second, offset in enumerate([make_transform(6, 9), make_transform(-7, 14), make_transform(3, -8)], 1):
        result = harness.submit_frame(draw_timestamp(warp_scene(SCENE, offset), second), 30)
        assert are_ok_and_empty(result)
        assert compute_center_error(result, offset) < 0.3


def test_smooth_zoom_is_tracked_and_preserves_the_home_model():
    harness = train_on_stream()
    background = harness.subtractor.get_background_image()
    for index in range(50):
        harness.model_to_frame = make_transform(zoom=1.012**index)
        result = harness.submit_frame(warp_scene(SCENE, harness.model_to_frame), 0.04)
        assert are_ok_and_empty(result)
    result = harness.submit_frame(warp_scene(draw_box(SCENE, PERSON_BOX), harness.model_to_frame))
    assert harness.compute_iou(result, PERSON_BOX) > 0.8
    assert compute_center_error(result, harness.model_to_frame) < 1.5
    assert np.abs(harness.subtractor.get_background_image().astype(int) - background).mean() < 2
    assert harness.compute_iou(harness.submit_visit(draw_box(SCENE, PERSON_BOX)), PERSON_BOX) > 0.8


def test_area_revealed_by_a_pan_is_learnt_without_detections():
    street = make_scene(Size(640, 240))
    harness = train_on_stream(street[:, :320])
    assert are_ok_and_empty(*(harness.submit_frame(street[:, x : x + 320], 0.04) for x in range(0, 300, 5)))
    box = (200, *PERSON_BOX[1:])
    assert harness.compute_iou(harness.submit_frame(draw_box(street[:, 295:615], box)), box) > 0.8


def test_returned_transform_is_a_copy():
    harness = train_on_stream()
    harness.submit_frame(SCENE).registration.frame_to_model[0, 2] = 40
    assert harness.submit_frame(SCENE).registration.frame_to_model.tolist() == np.eye(3).tolist()
