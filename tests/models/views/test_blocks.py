import cv2
import numpy as np
import pytest

from tourwatch_models.views.blocks import BLOCK_GRID, TextureComparison, average_blocks
from tourwatch_models.views.thumbnail import SIZE, compute_mean_difference

REFERENCE, NOISE = np.random.default_rng(0).normal(size=(2, *SIZE[::-1])).astype(np.float32)


def resize_to_blocks(plane):
    return cv2.resize(plane, BLOCK_GRID, interpolation=cv2.INTER_AREA)


def test_block_means_match_opencv_area_resize():
    assert average_blocks(NOISE) == pytest.approx(resize_to_blocks(NOISE), abs=1e-5)


def test_mean_difference_matches_numpy():
    assert compute_mean_difference(REFERENCE, NOISE) == pytest.approx(np.abs(REFERENCE - NOISE).mean(), rel=1e-4)


def test_uncorrelated_blocks_pool_only_their_selected_neighbours():
    texture = REFERENCE * np.linspace(0, 0.7, SIZE.width, dtype=np.float32) + NOISE
    blocks = np.random.default_rng(1).random(BLOCK_GRID[::-1]) < 0.7
    reference_energy, product, energy = (
        cv2.blur(resize_to_blocks(plane) * blocks, (3, 3), borderType=cv2.BORDER_CONSTANT)
        for plane in (REFERENCE**2, REFERENCE * texture, texture**2)
    )
    expected = blocks & (product**2 <= 0.3**2 * reference_energy * energy)
    assert 0 < expected.sum() < blocks.sum()
    assert np.array_equal(TextureComparison(REFERENCE, texture).find_uncorrelated_blocks(blocks, 0.3), expected)
