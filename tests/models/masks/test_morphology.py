import cv2
import numpy as np
import pytest

from tourwatch_models.masks.bit_mask import pack_bits, unpack_bits
from tourwatch_models.masks.morphology import dilate_by_disc, erode_by_disc


@pytest.mark.parametrize("width", [16, 64, 101])
@pytest.mark.parametrize("radius", [1, 6, 10])
def test_disc_morphology_matches_opencv(width, radius):
    sparse_mask = (np.random.default_rng(width).random((70, width)) < 0.004) * np.uint8(255)
    sparse_mask[0, 0] = sparse_mask[40, -1] = 255
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    dilated = unpack_bits(dilate_by_disc(pack_bits(sparse_mask), width, radius))[:, :width]
    assert np.array_equal(dilated, cv2.dilate(sparse_mask, disc))
    eroded = unpack_bits(erode_by_disc(pack_bits(~sparse_mask), width, radius))[:, :width]
    assert np.array_equal(eroded, cv2.erode(~sparse_mask, disc))
