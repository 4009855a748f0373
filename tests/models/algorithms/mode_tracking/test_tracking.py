"""Compares the kernels with the equations and experiments of Ianasi et al."""

import numpy as np
import pytest

from tests.models.algorithms.mode_tracking.reference_tracker import ReferenceTracker
from tourwatch_models.algorithms.mode_tracking.kernel_function import MIN_RADIUS_LEVELS, RADIUS_PER_NOISE
from tourwatch_models.algorithms.mode_tracking.planes import HALF_LEVEL, PixelPlanes, to_image
from tourwatch_models.algorithms.mode_tracking.tracking import (
    TrackingParameters,
    add_sample,
    find_highest_modes,
    track_modes,
)
from tourwatch_models.image.layout import flatten_pixels
from tourwatch_models.types import Size

SIZE = Size(41, 25)  # the pixel count is not a multiple of the tile size
SAMPLE_COUNT = 16
ALPHA = 0.02


class TrackerHarness:
    """Tracks and samples every frame. The bandwidth is constant if ``noise_step`` is 0."""

    def __init__(self, frames, radius=0, snap_enabled=True, noise_step=0):
        self.planes, self.parameters = (
            PixelPlanes.from_image(frames[0], SAMPLE_COUNT),
            TrackingParameters(ALPHA, noise_step, snap_enabled),
        )
        self.planes.noise[:] = round(8 * radius / RADIUS_PER_NOISE)
        for self.sample_index, frame in enumerate(frames):
            add_sample(flatten_pixels(frame), self.planes, self.sample_index)
        if len(frames) == SAMPLE_COUNT:
            find_highest_modes(self.planes)

    def learn_frame(self, frame):
        self.sample_index += 1
        track_modes(
            flatten_pixels(frame), np.zeros(SIZE.pixel_count, np.uint8), self.planes, self.parameters, self.sample_index
        )
        add_sample(flatten_pixels(frame), self.planes, self.sample_index)

    @property
    def mode(self):
        return to_image(self.planes.mode, SIZE) + (to_image(self.planes.mode_fraction, SIZE) - float(HALF_LEVEL)) / 256


def add_noise(levels, sigma, rng):
    return np.rint(levels + rng.normal(0, sigma, levels.shape)).clip(0, 255).astype(np.uint8)


def generate_frames(channels):
    """Yield noisy frames with an illumination step and ramp, a moving object, one that stops and one that leaves."""
    rng = np.random.default_rng(1)
    scene = rng.uniform(60, 120, (*SIZE[::-1], *channels))
    for index in range(160):
        frame = scene + 12 * (index >= 40) + 0.6 * np.clip(index - 90, 0, 50)
        frame[2:9, index % 41 : index % 41 + 6] = 250
        frame[12:20, 3:15] += 90 * (index >= 60)
        frame[12:20, 22:36] += 90 * (index < 5 or 100 <= index < 125)
        yield add_noise(frame, 3, rng)


def to_color_list(image):
    return np.broadcast_to(image.reshape(SIZE.pixel_count, -1), (SIZE.pixel_count, 3))


@pytest.mark.parametrize("channels", [(3,), ()], ids=["colour", "grey"])
@pytest.mark.parametrize("radius", [MIN_RADIUS_LEVELS, 60])
def test_kernels_agree_with_the_reference_tracker(channels, radius):
    frames = list(generate_frames(channels))
    tracker = TrackerHarness(frames[:SAMPLE_COUNT], radius * (radius > MIN_RADIUS_LEVELS))
    oracle = ReferenceTracker([to_color_list(frame) for frame in frames[:SAMPLE_COUNT]], radius, ALPHA)
    actual, expected = [], []
    for frame in frames[SAMPLE_COUNT:]:
        actual.append(np.linalg.norm(to_color_list(frame - tracker.mode), axis=1) >= radius)
        expected.append(oracle.learn_frame(to_color_list(frame)))
        tracker.learn_frame(frame)
    assert np.mean(expected) > 0.05
    assert np.mean(np.equal(actual, expected)) >= 0.995
    assert np.abs(to_color_list(tracker.mode) - oracle.b).mean() < 3


def test_initial_estimate_is_the_highest_mode_even_without_a_majority():
    levels = [30, 30, 30, 30, 200, 200, 200, 200, 200, 200, 200, 100, 100, 100, 100, 100]
    frames = [np.full(SIZE[::-1], level, np.uint8) for level in levels]
    planes = PixelPlanes.from_image(frames[0], SAMPLE_COUNT)
    planes.samples[:] = np.array(levels)[:, None]
    find_highest_modes(planes)
    assert (planes.mode == 200).all()


@pytest.mark.parametrize("offset", [4, 10, 18, -18])
def test_one_update_follows_equations_14_and_16(offset):
    tracker = TrackerHarness([np.full(SIZE[::-1], 100, np.uint8)])
    tracker.learn_frame(np.full(SIZE[::-1], 100 + offset, np.uint8))
    weight = np.exp(-0.5 * 3 * offset**2 / (MIN_RADIUS_LEVELS / 2) ** 2)
    np.testing.assert_allclose(tracker.mode, 100 + ALPHA * weight * offset, atol=1.5 / 256)


@pytest.mark.parametrize("sigma", [3, 8, 16])
def test_bandwidth_follows_the_median_frame_difference(sigma):
    rng, scene = np.random.default_rng(0), np.full(SIZE[::-1], 128.0)
    tracker = TrackerHarness([add_noise(scene, sigma, rng)], noise_step=1)
    for _ in range(600):
        tracker.learn_frame(add_noise(scene, sigma, rng))
    assert tracker.planes.noise.mean() / 8 / (0.68 * np.sqrt(2)) == pytest.approx(sigma, rel=0.1)


# The experiment of section 3.3. Its unit h is 30 grey levels here, and each pixel is one trial.
UNIT_LEVELS = 30
STEP_INDEX = 200


def compute_step_errors(height, sigma, snap_enabled):
    """Return samples x trials, in units of h."""
    rng = np.random.default_rng(0)
    tracker = TrackerHarness([np.full(SIZE[::-1], 100, np.uint8)], 2 * UNIT_LEVELS * np.sqrt(3), snap_enabled)
    errors = []
    for index in range(400):
        truth = np.full(SIZE[::-1], 100.0 + UNIT_LEVELS * height * (index >= STEP_INDEX))
        tracker.learn_frame(add_noise(truth, sigma * UNIT_LEVELS, rng))
        errors.append((tracker.mode - truth).ravel() / UNIT_LEVELS)
    return np.array(errors)


def count_samples_to_converge(errors):
    """Return, for each trial, the samples from the step until the error is below h / 2; infinite if it never is."""
    has_converged = np.abs(errors[STEP_INDEX:]) < 0.5
    return np.where(has_converged.any(0), has_converged.argmax(0) + 1, np.inf)


def test_mode_snaps_when_the_cumulative_error_exceeds_3h():
    # Three errors of h equal the threshold without exceeding it, so the fourth sample snaps.
    assert (count_samples_to_converge(compute_step_errors(1, 0, snap_enabled=True)) == 4).all()
    assert (count_samples_to_converge(compute_step_errors(1.1, 0, snap_enabled=True)) == 3).all()


@pytest.mark.parametrize("sigma", [0.1, 0.2])
def test_adaptive_tracker_converges_on_a_noisy_step_within_ten_samples(sigma):
    adaptive, baseline = (
        count_samples_to_converge(compute_step_errors(1, sigma, snap_enabled)) for snap_enabled in (True, False)
    )
    assert np.median(adaptive) <= 4
    assert adaptive.max() <= 10
    assert np.median(baseline) > 40
    assert np.isfinite(baseline).all()


@pytest.mark.parametrize("sigma", [0.1, 0.2])
@pytest.mark.parametrize("height", [0.75, 1, 1.25])
def test_adaptive_tracker_has_a_lower_error_on_large_steps(sigma, height):
    adaptive, baseline = (
        np.sqrt(np.mean(compute_step_errors(height, sigma, snap_enabled) ** 2)) for snap_enabled in (True, False)
    )
    assert adaptive < 0.7 * baseline


def test_both_trackers_have_a_low_error_on_a_constant_background():
    adaptive, baseline = (compute_step_errors(0, 0.1, snap_enabled).std() for snap_enabled in (True, False))
    assert baseline <= adaptive < 1.2 * baseline < 0.015
