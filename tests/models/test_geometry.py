import numpy as np
import pytest

from tourwatch_models.geometry import (
    IDENTITY,
    Registration,
    compute_analysis_size,
    has_same_aspect_ratio,
    invert_homography,
    multiply_homographies,
)
from tourwatch_models.types import Size


@pytest.mark.parametrize(
    ("frame_size", "expected"),
    [((768, 576), (768, 576)), ((1280, 720), (640, 360)), ((2560, 1440), (853, 480)), ((3840, 2160), (960, 540))],
)
def test_analysis_size_divides_frame_size_by_integer(frame_size, expected):
    assert compute_analysis_size(Size(*frame_size), 960 * 540) == expected


def test_aspect_ratio_tolerates_codec_padding_only():
    assert has_same_aspect_ratio(Size(1920, 1088), Size(1280, 720))
    assert not has_same_aspect_ratio(Size(1280, 1024), Size(640, 480))


def test_matrix_functions_match_numpy():
    left, right = np.eye(3) + np.random.default_rng(0).uniform(-0.2, 0.2, (2, 3, 3))
    assert multiply_homographies(left, right) == pytest.approx(left @ right)
    assert invert_homography(left) == pytest.approx(np.linalg.inv(left))
    assert not invert_homography(np.ones((3, 3))).any()


def test_rescale_preserves_pixel_centres():
    zoom_about_top_left_edge = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    shift = np.array([[0, 0, 3], [0, 0, -1], [0, 0, 0]])
    rescaled = Registration(zoom_about_top_left_edge + shift, 0.7).rescale(Size(100, 50), Size(400, 100))
    assert rescaled.frame_to_model == pytest.approx(zoom_about_top_left_edge + shift * [[4], [2], [1]])
    assert rescaled.quality == 0.7


def test_rescale_does_not_share_identity_matrix():
    assert not np.shares_memory(IDENTITY.rescale(Size(16, 16), Size(32, 32)).frame_to_model, IDENTITY.frame_to_model)
