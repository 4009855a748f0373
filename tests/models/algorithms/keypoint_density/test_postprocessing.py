import numpy as np
import pytest

from tourwatch_models.algorithms.keypoint_density.postprocessing import fill_changed_holes, find_ghosts
from tourwatch_models.algorithms.keypoint_density.tiles import pad_image
from tourwatch_models.algorithms.keypoint_density.warped_frame import unpack_mask
from tourwatch_models.masks.bit_mask import pack_bits


@pytest.mark.parametrize("width", [96, 101])
def test_only_enclosed_holes_that_have_changed_are_filled(width):
    background, frame = np.full((2, 40, width), 100, np.uint8)
    frame[:, 30:] = 140
    mask = np.zeros_like(frame)
    mask[5:35, 5:] = 255
    mask[10:20, 10:20] = mask[10:20, 40:70] = mask[10:20, 80:] = 0
    mask[5:10, 70] = 0  # reaches the second hole diagonally, which does not open it
    bit_mask = pack_bits(mask)
    fill_changed_holes(bit_mask, pad_image(frame), pad_image(background), width)
    mask[10:20, 40:70] = 255
    assert np.array_equal(unpack_mask(bit_mask, width), mask)


def test_blob_is_a_ghost_if_its_contour_is_in_the_background():
    background, frame = np.full((2, 40, 101), 100, np.uint8)
    background[10:30, 10:40] = frame[10:30, 60:90] = 200
    mask = np.zeros_like(frame)
    mask[6:34, 6:44] = mask[6:34, 56:94] = 255
    ghosts = unpack_mask(find_ghosts(pack_bits(mask), pad_image(frame), pad_image(background), 101), 101)
    mask[:, 50:] = 0
    assert np.array_equal(ghosts, mask)
