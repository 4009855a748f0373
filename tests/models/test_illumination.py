import numpy as np
import pytest

from tests.models.scenes import add_noise, change_illumination, make_scene
from tourwatch_models.illumination import match_illumination

SCENE = make_scene()


def compute_abs_difference(first, second):
    return np.abs(first.astype(int) - second)


def test_equal_illumination_leaves_image_unchanged():
    assert np.array_equal(match_illumination(SCENE, SCENE), SCENE)


@pytest.mark.parametrize("channels", [np.s_[:], 1], ids=["colour", "grey"])
@pytest.mark.parametrize("change", [{}, {"gain": 1.5, "gamma": 0.8, "cloud": 0}, {"gain": 0.3, "gamma": 1}])
def test_fit_recovers_gain_gamma_and_soft_shadow(change, channels):
    target = change_illumination(SCENE, **change)[..., channels]
    assert compute_abs_difference(match_illumination(SCENE[..., channels], target), target).mean() < 1.5


def test_fit_ignores_foreground_object():
    background = change_illumination(SCENE)
    target = background.copy()
    target[60:180, 190:280] = 200
    assert np.percentile(compute_abs_difference(match_illumination(SCENE, target), background), 99) < 8


def test_fit_uses_only_valid_pixels():
    target, valid_mask = SCENE // 2, np.zeros(SCENE.shape[:2], np.uint8)
    target[:, 100:], valid_mask[:, :100] = SCENE[:, 100:], 255
    assert compute_abs_difference(match_illumination(SCENE, target, valid_mask), SCENE // 2).mean() < 1.5


def test_repeated_matching_preserves_contrast():
    background = SCENE
    for visit in range(15):
        background = match_illumination(background, add_noise(SCENE, visit, 10))
    assert background.std() == pytest.approx(SCENE.std(), rel=0.03)


@pytest.mark.parametrize(("source_level", "target_level"), [(0, 0), (0, 255), (255, 30), (100, 140)])
@pytest.mark.parametrize("valid_level", [0, 255])
def test_uniform_images_match_exactly(source_level, target_level, valid_level):
    source, target, valid_mask = (
        np.full((16, 17), level, np.uint8) for level in (source_level, target_level, valid_level)
    )
    assert np.array_equal(match_illumination(source, target, valid_mask), target)
