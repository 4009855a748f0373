import tracemalloc

import cv2
import numpy as np
import pytest

from tests.models.algorithms.hybrid.harness import (
    CAR_BOX,
    PERSON_BOX,
    SCENE,
    SubtractorHarness,
    are_ok_and_empty,
    are_states_equal,
    draw_box,
    draw_light_patch,
    train_on_stream,
    train_on_tour,
)
from tests.models.scenes import make_scene, make_transform, to_infrared, to_uint8, warp_scene
from tourwatch_models import FrameImage, ModelSettings, Regions, Status, create_subtractor
from tourwatch_models.algorithms.base import ModelInput
from tourwatch_models.algorithms.hybrid.model import Hybrid
from tourwatch_models.algorithms.hybrid.parameters import ClassifierParameters, HybridParameters
from tourwatch_models.types import Size


def submit_mixed_sequence(harness):
    """Yield the results of four visits and a dwell, with one stopped object and one moving object."""
    for index in range(12):
        image = draw_box(draw_box(SCENE, CAR_BOX), (100 + 11 * index, 60, 16, 44))
        yield (
            harness.submit_visit(image)
            if index < 4
            else harness.submit_frame(warp_scene(image, harness.model_to_frame), 0.05)
        )


@pytest.mark.parametrize(
    "image",
    [
        draw_box(SCENE, CAR_BOX),
        to_infrared(SCENE),
        draw_light_patch(SCENE, 0.5, (99, 99), 90, 2),
        warp_scene(SCENE, make_transform(zoom=1.07)),
    ],
    ids=["object", "infrared", "shadow", "zoom"],
)
@pytest.mark.parametrize("seconds", [0.01, 1000])
def test_state_is_unchanged_with_learning_off(image, seconds):
    harness = train_on_stream()
    before = harness.subtractor.get_state()
    assert harness.submit_frame(image, seconds, learn=False).status is Status.OK
    assert are_states_equal(harness.subtractor.get_state(), before)


def test_results_are_deterministic_and_independent_of_release_buffers():
    retained, released = train_on_tour(), train_on_tour()
    for index, (expected, actual) in enumerate(
        zip(submit_mixed_sequence(retained), submit_mixed_sequence(released), strict=True)
    ):
        if index < 3:
            released.subtractor.release_buffers()
        assert np.array_equal(expected.mask, actual.mask)
    assert are_states_equal(retained.subtractor.get_state(), released.subtractor.get_state())


def test_frame_with_learning_off_does_not_affect_later_masks():
    reference, probed = train_on_stream(), train_on_stream()
    for x in range(100, 130, 3):
        probed.subtractor.apply(draw_box(SCENE, CAR_BOX), probed.timestamp + 0.01, learn=False)
        expected, actual = (
            harness.submit_frame(draw_box(SCENE, (x, 60, 16, 44)), 0.04) for harness in (reference, probed)
        )
        assert expected.blobs
        assert np.array_equal(expected.mask, actual.mask)


def test_object_is_detected_and_cleared_without_latency():
    harness = train_on_stream()
    for box in [(151, 101, 5, 12), (60, 20, 10, 12), (300, 220, 16, 16)] * 3:
        assert harness.compute_iou(harness.submit_frame(draw_box(SCENE, box), 0.04), box) > 0.45
        assert are_ok_and_empty(harness.submit_frame(SCENE, 0.04))


def test_loaded_state_continues_like_the_original():
    original, restored = train_on_tour(), train_on_tour()
    for harness in (original, restored):
        harness.submit_visit(draw_box(SCENE, CAR_BOX))
    restored.subtractor = create_subtractor()
    restored.subtractor.load_state(original.subtractor.get_state())
    for expected, actual in zip(submit_mixed_sequence(original), submit_mixed_sequence(restored), strict=True):
        assert np.count_nonzero(expected.mask != actual.mask) < 0.02 * np.count_nonzero(expected.mask)
        assert [blob.stationary for blob in actual.blobs] == [True, False]


def test_memory_at_640_by_480():
    scene = make_scene(Size(640, 480))
    train_on_stream(frame_count=3)  # excludes imports and compilation from the measurement
    tracemalloc.start()
    harness = train_on_stream(scene, frame_count=3)
    active_bytes = tracemalloc.get_traced_memory()[0]
    harness.subtractor.release_buffers()
    released_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert active_bytes < 16e6
    assert released_bytes < 4e6
    assert harness.subtractor.memory_bytes == pytest.approx(released_bytes, rel=0.2)


@pytest.mark.parametrize("size", [Size(16, 16), Size(17, 33), Size(97, 61), Size(241, 427), Size(321, 239)])
@pytest.mark.parametrize("channels", [np.s_[:], 1], ids=["colour", "grey"])
def test_any_size_in_color_or_grey(size, channels):
    scene = cv2.resize(SCENE, size, interpolation=cv2.INTER_AREA)
    box = (size.width // 4, size.height // 4, size.width // 3, size.height // 3)
    harness = train_on_stream(scene[..., channels], frame_count=10)
    assert are_ok_and_empty(harness.submit_frame(scene[..., channels]))
    assert harness.compute_iou(harness.submit_frame(draw_box(scene, box, (250, 250, 250))[..., channels]), box) > 0.7
    assert harness.subtractor.get_background_image().shape == scene.shape
    assert harness.subtractor.get_threshold_map().shape == scene.shape[:2]


def test_row_padding_does_not_affect_the_mask():
    padded, reference = create_subtractor(), create_subtractor()
    for image in (SCENE, SCENE, draw_box(SCENE, PERSON_BOX)):
        results = padded.apply(np.pad(image, ((0, 0), (0, 7), (0, 0)))[:, :320]), reference.apply(image)
    assert len(results[0].blobs) == 1
    assert np.array_equal(results[0].mask, results[1].mask)


def test_background_image_is_sharp_and_excludes_moving_objects():
    harness = SubtractorHarness()
    for x in range(20, 260, 8):
        harness.submit_frame(draw_box(SCENE, (x, *PERSON_BOX[1:])))
    errors = np.abs(harness.subtractor.get_background_image().astype(int) - SCENE)
    assert errors.mean() < 2.5
    assert np.percentile(errors, 99.9) < 30


def test_region_sensitivity_applies_only_in_its_polygon():
    ground = np.full_like(SCENE, 120)
    faint = draw_box(draw_box(ground, (40, 100, 30, 40), 143, 143), (240, 100, 30, 40), 143, 143)
    harness = train_on_stream(ground, sensitivity=0)
    assert are_ok_and_empty(harness.submit_frame(faint, learn=False))
    left = ((0, 0), (0.5, 0), (0.5, 1), (0, 1))
    harness.subtractor.configure(harness.subtractor.settings, Regions(sensitivities=((left, 1.0),)))
    assert harness.compute_iou(harness.submit_frame(faint), (40, 100, 30, 40)) > 0.85


def test_sensor_noise_gives_no_blobs():
    harness, rng = SubtractorHarness(), np.random.default_rng(0)
    assert are_ok_and_empty(
        *[harness.submit_frame(to_uint8(SCENE + rng.normal(0, 12, SCENE.shape))) for _ in range(15)][1:]
    )


def test_state_has_the_array_names_of_snapshot_version_1():
    harness = train_on_stream()
    harness.submit_frame(to_infrared(SCENE))
    cell_keys = ["mode", "clipped", "votes", "spread", "rival", "rival_votes", "still_seconds"]
    model_keys = ["flags", "course", "numbers", "frame_to_model", "light_field", "detail", "colours", *cell_keys]
    assert harness.subtractor.get_state().keys() == {
        "size",
        "progress",
        "size_timeouts",
        *(f"model.{key}" for key in model_keys),
    }


@pytest.mark.parametrize(("min_object_odds", "is_detected"), [(2.0, True), (1e9, False)])
def test_parameters_reach_the_kernels(min_object_odds, is_detected):
    def make_input(image):
        return ModelInput(FrameImage.from_array(image), 30.0, True, ModelSettings(), 1.0, None)

    parameters = HybridParameters(classifier=ClassifierParameters(min_object_odds=min_object_odds))
    model = Hybrid(Size(320, 240), ModelSettings(), parameters)
    model.initialize(make_input(SCENE))
    assert (
        model.process_frame(make_input(draw_box(SCENE, CAR_BOX, (240, 240, 40), (40, 240, 240)))).mask.any()
        == is_detected
    )
