from compression import zstd

import cv2
import numpy as np
import pytest

from tests.models.scenes import (
    SIZE,
    add_noise,
    change_illumination,
    draw_object,
    draw_timestamp,
    draw_water,
    make_scene,
    make_transform,
    to_uint8,
    warp_scene,
)
from tourwatch_models import Regions, Status, create_subtractor
from tourwatch_models.registration import ImageRegistrar
from tourwatch_models.types import Size

SCENE = make_scene()
SCENE_WITH_OBJECT = draw_object(SCENE, 140, 100)
OBJECT_REGION = np.s_[100:150, 140:180]


class SubtractorHarness:
    def __init__(self, interval_seconds=30, **settings):
        self.subtractor = create_subtractor("keypoint_density", **settings)
        self.interval_seconds, self.frame_count = interval_seconds, 0

    def send_frame(self, image, repeat_count=1, **options):
        for _ in range(repeat_count):
            self.frame_count += 1
            result = self.subtractor.apply(
                add_noise(image, self.frame_count), self.frame_count * self.interval_seconds, **options
            )
        return result

    def send_visit(self, image):
        """Send a frame with a small pose error and random illumination."""
        random = np.random.default_rng(self.frame_count)
        illuminated = change_illumination(
            image, random.uniform(0.7, 1.2, 3), random.uniform(0.85, 1.2), random.uniform(0, 0.4)
        )
        return self.send_frame(
            warp_scene(illuminated, make_transform(*random.uniform(-6, 6, 2), random.uniform(0.99, 1.01)))
        )


def compute_iou(result, region=OBJECT_REGION):
    assert result.status is Status.OK
    expected = np.zeros(result.mask.shape, bool)
    expected[region] = True
    return (expected & (result.mask > 0)).sum() / (expected | (result.mask > 0)).sum()


def is_empty(result):
    return result.status is Status.OK and not result.mask.any()


def are_states_equal(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def test_second_visit_is_segmented_in_frame_coordinates():
    harness = SubtractorHarness()
    assert harness.send_frame(SCENE).status is Status.LEARNING
    result = harness.send_frame(warp_scene(change_illumination(SCENE_WITH_OBJECT), make_transform(12, -9)))
    assert compute_iou(result, np.s_[91:141, 152:192]) > 0.75
    assert result.registration.frame_to_model[:2, 2] == pytest.approx([-12, 9], abs=0.2)


def test_area_outside_the_model_is_not_foreground():
    wide, harness = make_scene(Size(360, 260)), SubtractorHarness()
    harness.send_frame(wide[:240, :320])
    assert is_empty(harness.send_frame(wide[12:252, 20:340]))


def test_detection_is_stable_over_a_long_tour_with_changing_illumination():
    harness = SubtractorHarness()
    harness.send_frame(SCENE)
    for index in range(10):
        assert len(harness.send_visit(draw_object(SCENE, 20 + 25 * index, 30 + 70 * (index % 3))).blobs) == 1
        assert is_empty(harness.send_visit(SCENE))
    assert compute_iou(harness.send_frame(SCENE_WITH_OBJECT)) > 0.75


def test_object_in_the_first_frame_leaves_no_ghost():
    harness = SubtractorHarness()
    harness.send_frame(SCENE_WITH_OBJECT)
    assert is_empty(harness.send_frame(SCENE, 2))
    assert cv2.absdiff(harness.subtractor.get_background_image(), SCENE)[OBJECT_REGION].mean() < 5


def test_stationary_object_is_absorbed_after_absorb_seconds_without_a_ghost():
    harness = SubtractorHarness(absorb_seconds=150)
    harness.send_frame(SCENE, 5)
    assert compute_iou(harness.send_frame(SCENE_WITH_OBJECT, 5)) > 0.75
    assert is_empty(harness.send_frame(SCENE_WITH_OBJECT, 4))
    harness.send_frame(SCENE_WITH_OBJECT, 4)
    assert is_empty(harness.send_frame(SCENE))


def test_slow_object_is_detected_in_a_stream_with_jitter():
    harness = SubtractorHarness(interval_seconds=0.04)
    harness.send_frame(SCENE, 15)
    for index in range(40):
        jitter = index % 3
        result = harness.send_frame(warp_scene(draw_object(SCENE, 100 + index, 100), make_transform(0, jitter)))
        assert compute_iou(result, np.s_[100 + jitter : 150 + jitter, 100 + index : 140 + index]) > 0.75


def test_dwell_registers_only_for_an_update_or_after_the_camera_moves(monkeypatch):
    harness, register, calls = SubtractorHarness(interval_seconds=0.1), ImageRegistrar.register_incremental, []
    harness.send_frame(SCENE, 3)
    monkeypatch.setattr(ImageRegistrar, "register_incremental", lambda *args: calls.append(args) or register(*args))
    harness.send_frame(SCENE_WITH_OBJECT, 20)
    assert len(calls) == 2
    result = harness.send_frame(warp_scene(SCENE, make_transform(2, 0)))
    assert is_empty(result)
    assert result.registration.frame_to_model[:2, 2] == pytest.approx([-2, 0], abs=0.2)
    assert harness.send_frame(make_scene(seed=1)).status is Status.UNKNOWN_VIEW


def test_illumination_change_between_updates_is_compensated():
    harness = SubtractorHarness(interval_seconds=0.04)
    harness.send_frame(SCENE, 5)
    assert is_empty(harness.send_frame(to_uint8(SCENE * 0.35)))
    assert compute_iou(harness.send_frame(to_uint8(SCENE_WITH_OBJECT * 0.6))) > 0.75


def test_new_stream_does_not_absorb_an_object_that_pauses():
    harness = SubtractorHarness(interval_seconds=0.5)
    harness.send_frame(SCENE, 3)
    assert compute_iou(harness.send_frame(SCENE_WITH_OBJECT, 30)) > 0.75


def test_water_raises_the_threshold_and_an_object_on_it_is_detected():
    harness = SubtractorHarness()
    masks = [harness.send_frame(draw_water(SCENE, 120, index)).mask for index in range(14)]
    assert np.mean(masks[1][120:] > 0) > 0.9
    assert max(np.mean(mask[120:] > 0) for mask in masks[8:]) < 0.002
    threshold_map = harness.subtractor.get_threshold_map()
    assert threshold_map[:100].max() == 0 < threshold_map[140:220, 20:300].min()
    assert (
        compute_iou(harness.send_frame(draw_object(draw_water(SCENE, 120, 14), 140, 160)), np.s_[160:210, 140:180])
        > 0.4
    )


def test_uniform_object_on_a_uniform_background_is_filled():
    wall, harness = np.full_like(SCENE, 120), SubtractorHarness()
    assert is_empty(harness.send_frame(wall, 3))
    wall[OBJECT_REGION] = 40
    result = harness.send_frame(wall)
    assert compute_iou(result) > 0.75
    assert result.registration.quality == 0


def test_screen_mask_hides_a_timestamp_at_any_pose():
    harness = SubtractorHarness()
    harness.subtractor.configure(
        harness.subtractor.settings, Regions(screen=(((0, 0), (0.75, 0), (0.75, 0.1), (0, 0.1)),))
    )
    harness.send_frame(draw_timestamp(SCENE, 0))
    for index, shift in enumerate([14, -14, 5]):
        assert is_empty(harness.send_frame(draw_timestamp(warp_scene(SCENE, make_transform(shift, shift)), 11 * index)))


def test_sensitivity_applies_only_inside_its_region():
    left = ((0, 0), (0.5, 0), (0.5, 1), (0, 1))
    frame, areas = draw_object(draw_object(SCENE, 60, 100), 220, 100), []
    for regions in (Regions(), Regions(sensitivities=((left, 0.0),))):
        harness = SubtractorHarness(density_threshold=0.4)
        harness.subtractor.configure(harness.subtractor.settings, regions)
        harness.send_frame(SCENE)
        areas.append([np.count_nonzero(half) for half in np.hsplit(harness.send_frame(frame).mask, 2)])
    assert areas[1][0] < 0.9 * areas[0][0]
    assert areas[1][1] == areas[0][1] > 0


def test_other_view_and_unlearnt_frames_do_not_change_the_state():
    harness = SubtractorHarness()
    harness.send_frame(SCENE, 3)
    before = harness.subtractor.get_state()
    assert compute_iou(harness.send_frame(SCENE_WITH_OBJECT, learn=False)) > 0.75
    result = harness.send_frame(make_scene(seed=1), 4)
    assert (result.status, result.mask) == (Status.UNKNOWN_VIEW, None)
    assert "does not match" in result.reason
    assert are_states_equal(before, harness.subtractor.get_state())


@pytest.mark.parametrize(("confirming_visits", "unknown_visits"), [(0, 2), (2, 4)])
def test_other_view_is_learnt_after_the_relearn_timeout(confirming_visits, unknown_visits):
    harness, other_scene = SubtractorHarness(interval_seconds=300), make_scene(seed=1)
    harness.send_frame(SCENE, 1 + confirming_visits)
    assert harness.send_frame(other_scene, unknown_visits).status is Status.UNKNOWN_VIEW
    result = harness.send_frame(other_scene)
    assert result.status is Status.LEARNING
    assert result.scene_change
    assert is_empty(harness.send_frame(other_scene))


@pytest.mark.parametrize("interval_seconds", [0.2, 30])
def test_releasing_buffers_and_loading_state_do_not_change_results(interval_seconds):
    baseline, interrupted = SubtractorHarness(interval_seconds), SubtractorHarness(interval_seconds)
    for index in range(8):
        state = interrupted.subtractor.get_state()
        if index % 2:
            interrupted.subtractor.load_state(state)
        interrupted.subtractor.release_buffers()
        frame = draw_object(SCENE, 30 * index, 100)
        assert np.array_equal(baseline.send_visit(frame).mask, interrupted.send_visit(frame).mask)
    assert are_states_equal(baseline.subtractor.get_state(), interrupted.subtractor.get_state())


@pytest.mark.parametrize("size", [Size(321, 243), Size(181, 333), Size(1920, 1080)])
@pytest.mark.parametrize("channels", [np.s_[:], 1], ids=["colour", "grey"])
def test_object_is_detected_at_any_frame_size(size, channels):
    subtractor, scene = create_subtractor("keypoint_density"), make_scene(size)
    subtractor.apply(scene[..., channels], 0)
    assert (
        compute_iou(subtractor.apply(draw_object(scene, 50, 60, 80, 90)[..., channels], 30), np.s_[60:150, 50:130])
        > 0.75
    )


@pytest.mark.parametrize("size", [Size(16, 16), Size(SIZE.width, 16), Size(17, 200)])
def test_minimum_frame_sizes_have_no_foreground(size):
    assert is_empty(SubtractorHarness().send_frame(SCENE[: size.height, : size.width], 3))


def test_state_has_the_stored_keys_and_shapes():
    harness = SubtractorHarness()
    harness.send_frame(SCENE, 2)
    shapes = {key: array.shape for key, array in harness.subtractor.get_state().items() if key.startswith("model")}
    expected = {
        "frame_to_model": (3, 3),
        "progress": (2,),
        "picture": (240, 320, 3),
        "last_frame": (240, 320),
        "usual": (2, 30, 40),
        "confirmed_seconds": (30, 40),
        "standing_seconds": (30, 40),
        "visits": (1,),
    }
    assert shapes == {f"model.{key}": shape for key, shape in expected.items()}


def test_vga_state_compresses_below_2_mb():
    harness = SubtractorHarness()
    harness.send_frame(add_noise(make_scene(Size(640, 480)), 0, 10), 3)
    assert sum(len(zstd.compress(array.tobytes())) for array in harness.subtractor.get_state().values()) < 2e6
