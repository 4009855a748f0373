import cv2
import numpy as np
import pytest

from tourwatch_models.masks.bit_mask import (
    count_above,
    count_set_bits,
    dilate_mask,
    erode_mask,
    pack_bits,
    threshold_above,
    threshold_below,
    unpack_bits,
)

SQUARE = np.ones((3, 3), np.uint8)


@pytest.mark.parametrize("shape", [(1, 32), (3, 64), (41, 160)])
@pytest.mark.parametrize("radius", [1, 2, 5])
def test_morphology_matches_opencv(shape, radius):
    sparse_mask = (np.random.default_rng(0).random(shape) < 0.02) * np.uint8(255)
    assert np.array_equal(
        unpack_bits(dilate_mask(pack_bits(sparse_mask), radius)), cv2.dilate(sparse_mask, SQUARE, iterations=radius)
    )
    for from_border in (False, True):
        expected = cv2.erode(~sparse_mask, SQUARE, iterations=radius, borderValue=0 if from_border else 255)
        assert np.array_equal(
            unpack_bits(erode_mask(pack_bits(~sparse_mask), radius, from_border=from_border)), expected
        )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.float32])
def test_thresholds_match_numpy(dtype):
    plane = np.random.default_rng(0).integers(-100, 100, (5, 96)).astype(dtype)
    assert np.array_equal(unpack_bits(threshold_above(plane, 40.0)) > 0, plane > 40)
    assert np.array_equal(unpack_bits(threshold_below(plane, 40.0)) > 0, plane < 40)
    assert count_set_bits(threshold_above(plane, 40.0)) == count_above(plane, 40.0) == np.count_nonzero(plane > 40)


def test_pack_bits_zero_pads_strided_mask():
    mask = np.random.default_rng(0).integers(0, 2, (9, 150), np.uint8)[:, ::2] * 255
    unpacked = unpack_bits(pack_bits(np.asfortranarray(mask)))
    assert np.array_equal(unpacked, np.pad(mask, ((0, 0), (0, 21))))
