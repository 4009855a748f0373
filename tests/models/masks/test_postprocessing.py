import cv2
import numpy as np
import pytest

from tourwatch_models.masks.postprocessing import clean_mask


@pytest.mark.parametrize("shape", [(16, 16), (50, 64), (45, 131)])
@pytest.mark.parametrize("fraction", [0, 0.25, 0.35, 0.5, 1])
def test_clean_mask_applies_median_then_closing(shape, fraction):
    raw = np.where(np.random.default_rng(0).random(shape) < fraction, 255, 0).astype(np.uint8)
    expected = cv2.morphologyEx(cv2.medianBlur(np.pad(raw, 12), 5), cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    assert np.array_equal(clean_mask(raw, 0), expected[12:-12, 12:-12])


def test_clean_mask_thresholds_mean_score_per_component():
    score_map = np.zeros((40, 100), np.uint8)
    score_map[10:30, 10:30] = score_map[10:30, 50:90] = 40
    score_map[10:30, 70:90] = 200
    mask = clean_mask(score_map, 80)
    assert not mask[:, :50].any()
    assert mask[12:28, 50:90].all()


def test_clean_mask_keeps_a_strong_part_of_a_weak_component():
    score_map = np.full((60, 100), 40, np.uint8)
    score_map[20:40, 45:55] = 200
    mask = clean_mask(score_map, 80)
    assert mask[22:38, 45:55].all()
    assert np.count_nonzero(mask) <= 20 * 10


def test_clean_mask_drops_strong_stripes_in_a_weak_component():
    score_map = np.full((90, 150), 40, np.uint8)
    for x in range(40, 80, 9):
        score_map[20:60, x : x + 4] = 255
    assert not clean_mask(score_map, 80).any()
