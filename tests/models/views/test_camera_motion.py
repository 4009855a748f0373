from typing import NamedTuple

import cv2
import numpy as np
import pytest

from tourwatch_models.views.camera_motion import MAX_FRAME_GAP_SECONDS, CameraMotionDetector, FrameTransition
from tourwatch_models.views.template import ViewTemplate
from tourwatch_models.views.thumbnail import Thumbnail

RANDOM = np.random.default_rng(0)
ASPHALT = 100 + 12 * cv2.GaussianBlur(RANDOM.normal(size=(192, 600)), (0, 0), 2)
CAR = cv2.resize(RANDOM.uniform(0, 255, (12, 8)), (80, 120), interpolation=cv2.INTER_NEAREST)


class Detections(NamedTuple):
    """One element for each frame after the first."""

    is_moving: np.ndarray
    is_unchanged: np.ndarray  # the static check passed, so motion estimation was skipped


def render_road(pan=0, car_top=None):
    """Return a frame of twice the thumbnail's size. ``pan`` and ``car_top`` are in its pixels."""
    image = ASPHALT[:, pan : pan + 256].copy()
    if car_top is not None:
        image[car_top : car_top + 120, 90:170] = CAR
    return image


def draw_markings(image):
    for y, x in ((4, 4), (164, 228), (4, 228)):
        image[y : y + 24, x : x + 24] = np.indices((24, 24)).sum(0) // 6 % 2 * 200
    return image


def make_noise(frame_count):
    return np.random.default_rng(1).normal(0, 3, (frame_count, 192, 256))


def make_thumbnail(image, screen_masks=()):
    return Thumbnail(image.round().clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2), screen_masks)


def run_detector(images, screen_masks=(), **options):
    detector, rows = CameraMotionDetector(), []
    for index, image in enumerate(images):
        detector.update_state(make_thumbnail(image, screen_masks), index / 10, **options)
        rows.append((detector.is_moving, detector.is_unchanged))
    return Detections(*np.transpose(rows[1:]))


def test_exposure_change_passes_the_static_check():
    detections = run_detector(render_road() + 3 * index for index in range(10))
    assert detections.is_unchanged.all()
    assert not detections.is_moving.any()


def test_fog_fails_the_static_check_but_is_not_a_move():
    detections = run_detector(render_road() + (170 - render_road()) * index / 8 for index in range(6))
    assert not detections.is_unchanged.any()
    assert not detections.is_moving.any()


def test_anchor_cells_pass_the_static_check_on_a_noisy_road_until_they_expire():
    detections = run_detector(draw_markings(render_road() + noise) for noise in make_noise(21))
    assert 0.6 < detections.is_unchanged.mean() < 0.9


def test_car_on_a_bare_noisy_road_is_not_a_move():
    images = (draw_markings(render_road(car_top=3 * index) + noise) for index, noise in enumerate(make_noise(21)))
    view = ViewTemplate(make_thumbnail(draw_markings(render_road())))
    assert not run_detector(images, view=view).is_moving.any()


def test_pan_is_detected_despite_valid_anchor_cells():
    ground, pans = ASPHALT.copy(), (0, 0, 0, 2, 8, 16)
    draw_markings(ground[:, :256])
    detections = run_detector(
        ground[:, pan : pan + 256] + noise for pan, noise in zip(pans, make_noise(6), strict=True)
    )
    assert detections.is_unchanged.tolist() == [False, True, False, False, False]
    assert detections.is_moving.tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(
    "screen_masks", [(), (((0, 0), (1, 0), (1, 0.17), (0, 0.17)), ((0.8, 0.8), (1, 0.8), (1, 1), (0.8, 1)))]
)
def test_slow_pan_behind_captions_fails_the_static_check(screen_masks):
    images = (draw_markings(render_road(max(index - 2, 0)) + noise) for index, noise in enumerate(make_noise(12)))
    is_unchanged = run_detector(images, screen_masks).is_unchanged
    assert is_unchanged[:2].tolist() == [False, not screen_masks]
    assert not is_unchanged[3:].any()


def test_move_starts_beyond_the_jitter_allowance_and_ends_at_the_first_static_frame():
    is_moving = run_detector(map(render_road, (0, 0, 4, 8, 12, 16, 16, 16))).is_moving
    assert is_moving.tolist() == [False, False, True, True, True, False, False]


@pytest.mark.parametrize("strict", [False, True])
def test_single_short_step_is_a_move_only_if_strict(strict):
    view = ViewTemplate(make_thumbnail(render_road()))
    is_moving = run_detector(map(render_road, (0, 0, 2, 2)), strict=strict, view=view).is_moving
    assert is_moving.tolist() == [False, strict, False]


def test_oscillation_is_jitter_and_a_pan_with_the_same_steps_is_a_move():
    assert not run_detector(map(render_road, (0, 4) * 5)).is_moving.any()
    assert run_detector(map(render_road, range(0, 40, 4))).is_moving[1:].all()


def test_pan_is_measured_in_thumbnail_pixels_and_ends_at_a_frame_gap():
    detector = CameraMotionDetector()
    for index in range(5):
        detector.update_state(make_thumbnail(render_road(8 * index)), index / 10)
    assert (detector.is_moving, detector.has_left_view, detector.transition) == (True, True, FrameTransition.SHIFT)
    assert detector.step_pixels == pytest.approx(4, abs=0.1)
    assert detector.total_displacement == pytest.approx([-16, 0, 0], abs=0.3)
    detector.update_state(make_thumbnail(render_road(40)), 0.5 + MAX_FRAME_GAP_SECONDS)
    assert (detector.is_moving, detector.transition) == (False, FrameTransition.GAP)
