import pickle
from compression import zstd

import cv2
import numpy as np
import pytest

from tourwatch_models import Box, Regions, Status, create_subtractor

OBJECT_REGION = np.s_[40:70, 50:80]
for_each_variant = pytest.mark.parametrize("settings", [{}, {"colour": False}, {"register_frames": True}], ids=str)


def make_block_scene(width=163, height=121, seed=0):
    blocks = np.random.default_rng(seed).integers(70, 150, (height // 6, width // 6, 3), np.uint8)
    return cv2.GaussianBlur(cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST), (3, 3), 0)


class SubtractorHarness:
    def __init__(self, scene=None, interval_seconds=0.2, **settings):
        self.scene = make_block_scene() if scene is None else scene
        self.subtractor = create_subtractor("mode_tracking", **settings)
        self.seconds, self.interval_seconds, self.rng = 0, interval_seconds, np.random.default_rng(0)

    def send_frame(self, region=OBJECT_REGION, contrast=0, learn=True):
        frame = self.scene + self.rng.normal(0, 2, self.scene.shape)
        frame[region] += contrast
        self.seconds += self.interval_seconds
        return self.subtractor.apply(frame.clip(0, 255).astype(np.uint8), self.seconds, learn=learn)

    def send_frames(self, seconds, region=OBJECT_REGION, contrast=0):
        return [self.send_frame(region, contrast) for _ in range(round(seconds / self.interval_seconds))]


def get_boxes(result):
    return [blob.box for blob in result.blobs]


@for_each_variant
@pytest.mark.parametrize("interval_seconds", [0.04, 30])
def test_second_frame_is_segmented(settings, interval_seconds):
    harness = SubtractorHarness(interval_seconds=interval_seconds, **settings)
    assert harness.send_frame().status is Status.LEARNING
    assert get_boxes(harness.send_frame(contrast=80)) == [Box(50, 40, 30, 30)]


def test_hue_change_is_detected_in_color_but_not_in_grey():
    results = {}
    for colour in (True, False):
        harness = SubtractorHarness(colour=colour)
        harness.send_frames(2)
        results[colour] = len(harness.send_frame(contrast=(0, -30, 59)).blobs)
    assert results == {True: 1, False: 0}


def test_object_in_the_first_frames_is_replaced_within_two_seconds():
    harness = SubtractorHarness()
    harness.send_frames(0.6, contrast=80)
    results = harness.send_frames(2)
    assert results[0].blobs
    assert not results[-1].blobs
    assert cv2.absdiff(harness.subtractor.get_background_image(), harness.scene).mean() < 2


@pytest.mark.parametrize("interval_seconds", [0.1, 0.5])
def test_stationary_object_is_absorbed_after_half_the_buffer_at_any_frame_rate(interval_seconds):
    harness = SubtractorHarness(make_block_scene(96, 80), interval_seconds, buffer_seconds=15.9)
    harness.send_frames(20)
    reported = sum(bool(result.blobs) for result in harness.send_frames(12, contrast=80))
    assert 7 <= reported * interval_seconds <= 10


def test_gradual_illumination_change_is_tracked():
    harness = SubtractorHarness()
    harness.send_frames(10)
    assert not any(harness.send_frame(np.s_[:], level).blobs for level in np.arange(0, 80, 1.5))


def measure_slow_object_recall(contrast):
    """The object moves at three pixels per second, so it covers each pixel for seven seconds."""
    harness = SubtractorHarness()
    harness.send_frames(40)
    regions = [np.s_[40:70, left : left + 21] for left in np.arange(10, 60, 0.6).astype(int)]
    return np.mean([harness.send_frame(region, contrast).mask[region].mean() / 255 for region in regions])


def test_slow_low_contrast_object_outside_the_kernel_is_detected():
    assert measure_slow_object_recall(30) > 0.9


def test_object_inside_the_kernel_is_absorbed_without_a_ghost():
    harness = SubtractorHarness()
    harness.send_frames(10)
    harness.send_frames(2, contrast=16)
    assert (
        np.mean(harness.subtractor.get_background_image()[OBJECT_REGION] - harness.scene[OBJECT_REGION].astype(float))
        > 14
    )
    assert not any(result.blobs for result in harness.send_frames(2))


def test_threshold_rises_only_on_dynamic_background():
    harness, water = SubtractorHarness(), np.s_[80:, :]
    results = [harness.send_frame(water, harness.rng.normal(0, 20, (41, 163, 1))) for _ in range(60)]
    assert not any(result.blobs for result in results[20:])
    threshold_map = harness.subtractor.get_threshold_map()
    assert threshold_map[water].mean() > 100
    assert threshold_map[:80].mean() < 2


def test_sensitivity_applies_only_inside_its_region():
    harness = SubtractorHarness()
    harness.send_frames(5)
    pair = np.s_[40:70, [*range(20, 50), *range(110, 140)]]
    assert not harness.send_frame(pair, 18, learn=False).blobs
    left_half = ((0, 0), (0.5, 0), (0.5, 1), (0, 1))
    harness.subtractor.configure(harness.subtractor.settings, Regions(sensitivities=((left_half, 1),)))
    assert get_boxes(harness.send_frame(pair, 18, learn=False)) == [Box(20, 40, 30, 30)]


@for_each_variant
def test_unlearnt_frames_and_released_buffers_do_not_change_the_model(settings):
    baseline, interrupted = SubtractorHarness(**settings), SubtractorHarness(**settings)
    for index in range(25):
        interrupted.subtractor.apply(np.roll(interrupted.scene, 2, 1), learn=False)
        interrupted.subtractor.release_buffers()
        first, second = (harness.send_frame(contrast=80 * (index % 3 == 1)) for harness in (baseline, interrupted))
        assert np.array_equal(first.mask, second.mask)
    assert pickle.dumps(baseline.subtractor.get_state()) == pickle.dumps(interrupted.subtractor.get_state())


@for_each_variant
def test_loaded_model_segments_its_first_frame_and_keeps_its_thresholds(settings):
    harness = SubtractorHarness(**settings)
    for _ in range(30):
        harness.send_frame(np.s_[90:], harness.rng.normal(0, 20, (31, 163, 1)))
    original, harness.subtractor = harness.subtractor, create_subtractor("mode_tracking", **settings)
    harness.subtractor.load_state(original.get_state())
    assert np.array_equal(harness.subtractor.get_background_image(), original.get_background_image())
    assert cv2.absdiff(harness.subtractor.get_threshold_map(), original.get_threshold_map()).mean() < 2
    assert all(get_boxes(result) == [Box(50, 40, 30, 30)] for result in harness.send_frames(1, contrast=80))


def test_vga_noise_state_compresses_below_2_mb():
    subtractor, rng = create_subtractor("mode_tracking"), np.random.default_rng(0)
    for visit in range(5):
        subtractor.apply(rng.integers(0, 256, (480, 640, 3), np.uint8), 30 * visit)
    assert sum(len(zstd.compress(array.tobytes())) for array in subtractor.get_state().values()) < 2e6


def test_registration_compensates_a_shift_and_reports_frame_coordinates():
    wide, results = make_block_scene(360, 280), {}
    for register_frames in (True, False):
        harness = SubtractorHarness(wide[20:260, 20:340], 30, register_frames=register_frames)
        harness.send_frames(90)
        harness.scene = wide[16:256, 27:347]
        results[register_frames] = harness.send_frame(contrast=80)
    np.testing.assert_allclose(results[True].registration.frame_to_model[:2, 2], (7, -4), atol=0.3)
    assert get_boxes(results[True]) == [Box(50, 40, 30, 30)]
    assert results[False].mask.mean() > 10 * results[True].mask.mean()


def test_other_view_is_unknown_until_the_relearn_timeout():
    harness = SubtractorHarness(make_block_scene(320, 240), 300, register_frames=True)
    harness.send_frames(900)
    harness.scene = cv2.resize(harness.rng.integers(0, 256, (22, 29, 3), np.uint8), (320, 240))
    statuses = [result.status for result in harness.send_frames(1800)]
    assert statuses == [Status.UNKNOWN_VIEW] * 4 + [Status.LEARNING, Status.OK]


def test_state_has_the_stored_keys_and_shapes():
    harness = SubtractorHarness()
    harness.send_frames(1)
    shapes = {key: array.shape for key, array in harness.subtractor.get_state().items() if key.startswith("model")}
    expected = {"mode": (121, 163, 3), "noise": (121, 163), "unrest": (121, 163), "progress": (3,)}
    assert shapes == {f"model.{key}": shape for key, shape in expected.items()}


def test_color_model_rejects_a_grey_state():
    harness = SubtractorHarness(colour=False)
    harness.send_frames(1)
    with pytest.raises(ValueError, match=r"shape \(121, 163, 3\), not \(121, 163\)"):
        create_subtractor("mode_tracking").load_state(harness.subtractor.get_state())
