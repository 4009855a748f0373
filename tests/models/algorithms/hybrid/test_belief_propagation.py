import itertools

import numpy as np
import pytest

from tourwatch_models.algorithms.hybrid.belief_propagation import propagate_beliefs
from tourwatch_models.masks.bit_mask import threshold_above, unpack_bits

CHAIN_LENGTH = 10


def label_cells(unary_cost, right_cost, down_cost):
    return unpack_bits(propagate_beliefs(unary_cost, right_cost, down_cost, threshold_above(unary_cost, 0.0))) > 0


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("is_horizontal", [True, False])
def test_labels_on_a_chain_equal_those_of_an_exhaustive_search(seed, is_horizontal):
    rng = np.random.default_rng(seed)
    chain_unary, chain_pairwise = rng.integers(-64, 64, CHAIN_LENGTH), rng.integers(0, 60, CHAIN_LENGTH - 1)
    unary_cost, right_cost, down_cost = np.zeros((3, 16, 32), np.int16)
    chain = np.s_[3, :CHAIN_LENGTH] if is_horizontal else np.s_[:CHAIN_LENGTH, 3]
    unary_cost[chain] = chain_unary
    (right_cost if is_horizontal else down_cost)[chain][:-1] = chain_pairwise

    labellings = np.array(list(itertools.product((0, 1), repeat=CHAIN_LENGTH)))
    costs = np.abs(np.diff(labellings)) @ chain_pairwise - labellings @ chain_unary
    expected = [costs[labels == 0].min() > costs[labels == 1].min() for labels in labellings.T]
    assert label_cells(unary_cost, right_cost, down_cost)[chain].tolist() == expected


@pytest.mark.parametrize("height", [16, 75, 96])
def test_labels_are_translation_invariant(height):
    def label_patch(y, x):
        unary_cost, pairwise_cost = np.full((height, 128), -40, np.int16), np.full((height, 128), 60, np.int16)
        patch = np.s_[y : y + 8, x : x + 9]
        unary_cost[patch] = np.random.default_rng(0).integers(-10, 64, (8, 9))
        foreground = label_cells(unary_cost, pairwise_cost, pairwise_cost)
        assert foreground.sum() == foreground[patch].sum() > 50
        return foreground[patch].tolist()

    assert all(label_patch(y, x) == label_patch(4, 4) for y in range(4, height - 11, 3) for x in (28, 85))


@pytest.mark.parametrize("seed", range(10))
def test_rectangles_give_the_labels_of_the_whole_plane(seed):
    rng = np.random.default_rng(seed)
    unary_cost, pairwise_cost = np.full((90, 192), -40, np.int16), rng.integers(8, 70, (90, 192), np.int16)
    for y, x, height, width in rng.integers((0, 0, 3, 3), (85, 185, 30, 50), (8, 4)):
        patch = unary_cost[y : y + height, x : x + width]
        patch[:] = rng.integers(-20, 80, patch.shape)
    everywhere = np.full((90, 6), 2**32 - 1, np.uint32)
    expected = unpack_bits(propagate_beliefs(unary_cost, pairwise_cost, pairwise_cost, everywhere)) > 0
    assert np.count_nonzero(label_cells(unary_cost, pairwise_cost, pairwise_cost) != expected) < expected.sum() / 200
