"""Compares each stage with a direct transcription of Guillot et al., at the paper's h and s."""

import cv2
import numpy as np
import pytest

from tests.models.scenes import SIZE, add_noise, draw_object, make_scene, make_transform, to_uint8, warp_scene
from tourwatch_models import create_subtractor
from tourwatch_models.algorithms.keypoint_density.density import blend_by_density, compute_density
from tourwatch_models.algorithms.keypoint_density.descriptors import TABLE_MARGIN_PIXELS, compute_match_distances
from tourwatch_models.algorithms.keypoint_density.matching import MAX_MATCH_DISTANCE, Features, KeypointMatches
from tourwatch_models.masks.bit_mask import pack_bits, unpack_bits
from tourwatch_models.types import Size

H, S = 11, 0.08
GREY = cv2.cvtColor(make_scene(), cv2.COLOR_BGR2GRAY)
UNIFORM = np.full_like(GREY, 100)


def evaluate_kernel(x):
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)  # equation 2


def estimate_density(points, size):
    x, y = np.meshgrid(np.arange(size.width), np.arange(size.height))
    return sum(evaluate_kernel(np.hypot(x - px, y - py) / H) for px, py in points) / (len(points) * H)  # equation 1


def compute_unmatched_fraction(frame, background, radius=0):
    interior = cv2.rectangle(np.zeros_like(GREY), (10, 10), (309, 229), 255, cv2.FILLED)
    return np.mean(
        KeypointMatches(Features(frame), Features(background), pack_bits(interior), radius).distances
        > MAX_MATCH_DISTANCE
    )


def test_density_follows_equations_1_and_2():
    size = Size(150, 100)
    points = np.random.default_rng(0).integers(0, size, (40, 2), np.int32)
    density = compute_density(points, size, H)
    assert density[:, : size.width] == pytest.approx(len(points) * estimate_density(points, size), abs=1e-4)
    assert not density[:, size.width :].any()


@pytest.mark.parametrize(("count", "foreground"), [(0, False), (2, False), (3, True)])
def test_threshold_requires_three_keypoints(count, foreground):
    assert (compute_density(np.full((count, 2), 50, np.int32), SIZE, H).max() > S) == foreground


def test_blend_follows_equations_3_and_4():
    background, frame = make_scene(seed=1), make_scene(seed=2)
    points = np.random.default_rng(0).integers(60, 180, (30, 2), np.int32)
    density = len(points) * estimate_density(points, SIZE)[..., None]
    expected = np.where(density > S, background, background * density / S + frame * (1 - density / S))
    assert density.min() < S / 100 < S < density.max()
    assert np.abs(blend_by_density(background, frame, compute_density(points, SIZE, H) / S) - expected).max() < 0.6


def test_paper_update_keeps_the_background_under_objects_and_copies_the_rest():
    settings = {"paper_update": True, "density_bandwidth_pixels": H, "density_threshold": S}
    subtractor, background = create_subtractor("keypoint_density", **settings), make_scene()
    frame = draw_object(background + 20, 60, 60)
    subtractor.apply(background, 0)
    assert subtractor.apply(frame, 30).mask[60:110, 60:100].all()
    assert np.array_equal(subtractor.get_background_image()[60:110, 60:100], background[60:110, 60:100])
    assert cv2.absdiff(subtractor.get_background_image(), frame)[170:230, 170:310].max() <= 2


def test_keypoints_include_the_harris_maxima():
    response = cv2.cornerHarris(GREY, 3, 3, 0.04)
    peaks = (response == cv2.dilate(response, None)) & (response > 1e-3 * response.max())
    interior = np.s_[3:-3, 3:-3]
    assert peaks[interior].sum() > 100
    assert unpack_bits(Features(GREY).keypoints)[interior][peaks[interior]].all()
    assert not Features(UNIFORM).keypoints.any()


def test_descriptor_holds_signed_and_absolute_gradient_sums():
    ramp = to_uint8(np.add.outer(-5 * np.arange(16), 10 * np.arange(16)) + 90)
    sums = Features(ramp).fine_sums
    cells = sums.reshape(len(sums), -1, 4)[TABLE_MARGIN_PIXELS:, TABLE_MARGIN_PIXELS:][2:14, 2:14]
    assert (cells == 8 * 9 * np.array([10, -5, 10, 5])).all()  # Sobel's gain, over 3 x 3 pixels


def compute_descriptor(grey, x, y):
    dx, dy = (gradient / 8 for gradient in cv2.spatialGradient(grey))
    means = cv2.blur(np.dstack([dx, dy, abs(dx), abs(dy)]), (3, 3))[y - 3 : y + 4 : 2, x - 3 : x + 4 : 2]
    axis_weights = np.exp(-(np.arange(-3, 4, 2) ** 2) / (2 * 3**2))
    weights = np.outer(axis_weights, axis_weights)[..., None]
    return (weights * means).ravel() / np.sqrt(((weights * means) ** 2).sum() + ((3 * weights) ** 2).sum())


@pytest.mark.parametrize("radius", [0, 2])
@pytest.mark.parametrize("contrast", [0.3, 1, 20])
def test_match_distance_is_the_minimum_over_the_search_window(radius, contrast):
    frame, background = (to_uint8((make_scene(seed=seed)[:60, :75, 1] - 128.0) * contrast + 128) for seed in (1, 2))
    points = np.random.default_rng(0).integers(8, (67, 52), (30, 2), np.int32)
    offsets = [(dx, dy) for dx in range(-radius, radius + 1) for dy in range(-radius, radius + 1)]
    expected = [
        min(
            np.linalg.norm(compute_descriptor(frame, x, y) - compute_descriptor(background, x + dx, y + dy))
            for dx, dy in offsets
        )
        for x, y in points
    ]
    distances = compute_match_distances(Features(frame).fine_sums, Features(background).fine_sums, points, radius, 0.0)
    assert distances == pytest.approx(expected, abs=0.01)


def test_descriptors_are_invariant_to_illumination_and_noise_but_not_content():
    assert compute_unmatched_fraction(add_noise(GREY * 1.3 - 20, 0), GREY) < 0.01
    assert compute_unmatched_fraction(add_noise(UNIFORM, 0, 3), add_noise(UNIFORM, 1, 3)) < 0.01
    assert compute_unmatched_fraction(GREY[::-1].copy(), GREY) > 0.7


def test_keypoints_of_both_images_are_matched():
    assert compute_unmatched_fraction(GREY, UNIFORM) == compute_unmatched_fraction(UNIFORM, GREY) > 0.5


def test_search_radius_tolerates_a_shift_of_that_size():
    shifted = warp_scene(GREY, make_transform(3, -3))
    assert compute_unmatched_fraction(shifted, GREY, radius=0) > 0.5
    assert compute_unmatched_fraction(shifted, GREY, radius=3) == 0
