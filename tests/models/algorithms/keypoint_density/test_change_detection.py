import numpy as np
import pytest

from tests.models.scenes import SIZE, add_noise, draw_object, make_scene, make_transform, to_uint8, warp_scene
from tourwatch_models.algorithms.keypoint_density.change_detection import detect_changes
from tourwatch_models.algorithms.keypoint_density.matching import MAX_MATCH_DISTANCE, Features, KeypointMatches
from tourwatch_models.algorithms.keypoint_density.tiles import pad_image
from tourwatch_models.masks.bit_mask import count_set_bits
from tourwatch_models.types import Size


def get_grey(image):
    return image[..., 1].copy()


def compare_images(frame, expected):
    return detect_changes(pad_image(frame), pad_image(expected), frame.shape[1])


@pytest.mark.parametrize("size", [SIZE, Size(301, 203)])
@pytest.mark.parametrize("corner", [(0, 0), (0.1, 0.3), (0.49, 0.53), (1, 1)])
def test_changed_cells_have_the_distances_of_whole_images_and_nearly_all_unmatched_keypoints(size, corner):
    scene = make_scene(size)
    x, y = np.multiply(corner, np.subtract(size, (40, 50))).astype(int)
    frame, expected = get_grey(add_noise(draw_object(scene, x, y), 0)), get_grey(scene)
    changes, whole_features = compare_images(frame, expected), (Features(frame), Features(expected))
    tiled = KeypointMatches(Features(frame, tiles=changes.tiles), whole_features[1], changes.pixels, search_radius=1)
    masked = KeypointMatches(*whole_features, changes.pixels, search_radius=1)
    assert np.array_equal(tiled.points, masked.points)
    assert np.array_equal(tiled.distances, masked.distances)
    whole = KeypointMatches(*whole_features, changes.pixels | ~changes.pixels, search_radius=1)
    assert (tiled.distances > MAX_MATCH_DISTANCE).sum() > 0.9 * (whole.distances > MAX_MATCH_DISTANCE).sum() > 20
    assert count_set_bits(changes.pixels) < 0.3 * size.pixel_count


def test_shift_and_gain_are_detected_but_an_object_is_neither():
    scene = make_scene()
    with_object = compare_images(get_grey(draw_object(scene, 100, 100)), get_grey(scene))
    assert with_object.aligned_fraction > 0.9
    assert with_object.has_same_illumination
    assert compare_images(get_grey(warp_scene(scene, make_transform(1, 1))), get_grey(scene)).aligned_fraction < 0.3
    assert not compare_images(get_grey(to_uint8(scene * 0.9)), get_grey(scene)).has_same_illumination
