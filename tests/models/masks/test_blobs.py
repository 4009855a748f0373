import cv2
import numpy as np
import pytest

from tourwatch_models import Box, Result, Status
from tourwatch_models.masks.blobs import MAX_BLOBS, find_blobs
from tourwatch_models.masks.run_lengths import encode_run_lengths
from tourwatch_models.masks.runs import find_runs
from tourwatch_models.types import Size

SIZE = Size(67, 45)
FRAME_SIZES = [SIZE, Size(134, 90), Size(203, 137), Size(100, 61), Size(40, 30)]


def make_random_mask(fraction, blur=1):
    noise = cv2.blur(np.random.default_rng(blur).random(SIZE[::-1]), (blur, blur))
    return np.where(noise <= np.quantile(noise, fraction), 255, 0).astype(np.uint8)


MASKS = {
    "empty": np.zeros(SIZE[::-1], np.uint8),
    "full": make_random_mask(1),
    "sparse": make_random_mask(0.1),
    "medium": make_random_mask(0.45),
    "dense": make_random_mask(0.8),
    "clustered": make_random_mask(0.3, blur=7),
    "checkerboard": (np.indices(SIZE[::-1]).sum(0) % 2 * 255).astype(np.uint8),
}
parametrize_masks = pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)


def scale_mask(mask, frame_size):
    return Result(Status.OK, frame_size, analysis_mask=mask).mask


@parametrize_masks
@pytest.mark.parametrize("frame_size", FRAME_SIZES)
def test_mask_is_scaled_by_nearest_neighbour(mask, frame_size):
    columns, rows = (
        (2 * np.arange(frame_length) + 1) * length // (2 * frame_length)
        for length, frame_length in zip(SIZE, frame_size, strict=True)
    )
    assert np.array_equal(scale_mask(mask, frame_size), mask[np.ix_(rows, columns)])


@parametrize_masks
@pytest.mark.parametrize("frame_size", FRAME_SIZES)
def test_run_lengths_decode_to_scaled_mask(mask, frame_size):
    lengths = encode_run_lengths(find_runs(mask), Size(*mask.shape[::-1]), frame_size)
    assert lengths.dtype == np.uint32
    assert lengths[1:].all()
    assert np.array_equal(np.repeat(np.arange(len(lengths)) % 2 * 255, lengths), scale_mask(mask, frame_size).ravel())


@parametrize_masks
@pytest.mark.parametrize("frame_size", FRAME_SIZES[:-1])
def test_blobs_are_the_connected_components_of_the_scaled_mask(mask, frame_size):
    _, _, stats, centres = cv2.connectedComponentsWithStats(scale_mask(mask, frame_size))
    expected = np.hstack([stats, centres])[1:].tolist()
    blobs = find_blobs(mask, mask, None, frame_size)
    actual = [[*blob.box, blob.area, *blob.centre] for blob in blobs]
    np.testing.assert_allclose(sorted(actual), sorted(expected))
    assert [blob.area for blob in blobs] == sorted(stats[1:, cv2.CC_STAT_AREA], reverse=True)


@parametrize_masks
def test_outlines_are_within_one_pixel_of_outer_contour(mask):
    _, labels = cv2.connectedComponents(mask)
    for blob in find_blobs(mask, mask, None, SIZE):
        x, y = blob.outline[0]
        component = (labels == labels[y, x]).astype(np.uint8)
        (contour,), _ = cv2.findContours(component, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        assert component.sum() == blob.area
        assert set(map(tuple, blob.outline)) <= set(map(tuple, contour[:, 0]))
        polygon = np.vstack([blob.outline] * 2)
        assert max(abs(cv2.pointPolygonTest(polygon, point.tolist(), True)) for point in contour[:, 0]) <= 1.001


def test_nested_blob_has_own_score_and_stationary_flag():
    mask, score_map, stationary_mask = np.zeros((3, 40, 60), np.uint8)
    mask[5:35, 10:50], score_map[:] = 255, 51
    mask[10:30, 15:45] = 0
    mask[15:25, 20:30] = score_map[15:25, 20:30] = stationary_mask[15:21, 20:30] = 255
    ring, inner = find_blobs(mask, score_map, stationary_mask, Size(120, 80))
    assert (ring.box, ring.score, ring.stationary) == (Box(20, 10, 80, 60), 0.2, False)
    assert (inner.box, inner.score, inner.stationary) == (Box(40, 30, 20, 20), 1, True)
    assert inner.outline.tolist() == [[41, 31], [59, 31], [59, 49], [41, 49]]


def test_only_the_largest_blobs_are_kept():
    mask = np.zeros((100, 100), np.uint8)
    mask[:90:2, ::2] = mask[95:, 95:] = 255
    blobs = find_blobs(mask, mask, None, Size(100, 100))
    assert [blob.area for blob in blobs] == [25] + [1] * (MAX_BLOBS - 1)


def test_component_with_zero_area_in_frame_is_dropped():
    mask = np.zeros((40, 40), np.uint8)
    mask[0, 0] = 255
    assert find_blobs(mask, mask, None, Size(20, 20)) == []


def test_blobs_do_not_alias_mask():
    mask = np.zeros((20, 20), np.uint8)
    mask[5:10, 5:10] = 255
    blobs = find_blobs(mask, mask, None, Size(20, 20))
    mask[:] = 0
    assert (blobs[0].score, blobs[0].outline.tolist()) == (1, [[5, 5], [9, 5], [9, 9], [5, 9]])
